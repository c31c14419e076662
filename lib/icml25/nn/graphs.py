"""Replaying a training step as one CUDA graph.

A small network's step is hundreds of kernels of a few microseconds each, so a GPU spends most of
its time waiting for Python to launch them. A graph launches them all at once.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

Output = TypeVar("Output")

WARM_UP = 3  # calls that run as they are, in which optimisers and libraries set themselves up


def captures(device: torch.device | str) -> bool:
    """Whether `replayed` makes a graph on `device`. Give an optimiser this as `capturable`."""
    return torch.device(device).type == "cuda" and torch.cuda.is_available()


def rate(value: float, device: torch.device | str) -> Any:
    """A step size that `schedules.set_rate` can still change once its optimiser is in a graph."""
    return torch.tensor(value, device=device) if captures(device) else value


def replayed(step: Callable[..., Output], device: torch.device | str) -> Callable[..., Output]:
    """`step`, which on CUDA is recorded once and then replayed without Python.

    So it must take only tensors on the device, each always of one shape. It must not read a
    tensor's value in Python, or depend on a Python value that changes. It may draw from the
    device's global generator. The tensors that it returns are overwritten by the next call.
    """
    if not captures(device):
        return step
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    slots: list[Tensor] = []
    output: list[Output] = []
    calls = 0

    def call(*inputs: Tensor) -> Output:
        nonlocal calls
        calls += 1
        if calls <= WARM_UP:
            stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(stream):
                result = step(*inputs)
            torch.cuda.current_stream(device).wait_stream(stream)
            return result
        if not output:
            slots.extend(torch.empty_like(x) for x in inputs)
            with torch.cuda.device(device), torch.cuda.graph(graph, stream=stream):
                output.append(step(*slots))
        for slot, x in zip(slots, inputs, strict=True):
            slot.copy_(x)
        graph.replay()
        return output[0]

    return call
