"""The precision of PyTorch's arithmetic: bfloat16 where that is faster, and double for pins."""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def uses_bfloat16(device: str) -> bool:
    """Whether to multiply in bfloat16: only on a CPU that has it, since emulation is slower."""
    return device == "cpu" and torch.get_default_dtype() == torch.float32 and _has_bfloat16()


def mixed(device: str) -> contextlib.AbstractContextManager:
    """A block whose matrix products are in bfloat16, where that is faster. Weights may change."""
    if uses_bfloat16(device):
        return torch.autocast(device, torch.bfloat16, cache_enabled=False)
    return contextlib.nullcontext()


@contextlib.contextmanager
def double_precision() -> Iterator[None]:
    """A block in which code that was written for float32 computes in float64.

    In float32, two processors round differently, a ReLU or an argmax flips, and within two steps of
    Adam they differ by a percent. In float64 they agree to many digits.
    """
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widening():
            yield
    finally:
        torch.set_default_dtype(before)


class _Widening(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("__get__", "numpy"):  # an attribute, or a view, of the tensor itself
            return func(*args, **(kwargs or {}))
        func = torch.Tensor.double if func in (torch.Tensor.float, torch.Tensor.bfloat16) else func
        options = {name: _widened(value) for name, value in (kwargs or {}).items()}
        result = func(*map(_widened, args), **options)
        return _widened(result) if isinstance(result, torch.Tensor) else result


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.double() if value.dtype == torch.float32 else value
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    return torch.float64 if value is torch.float32 else value


@cache
def _has_bfloat16() -> bool:
    found = torch.cpu.get_capabilities()
    return any(found.get(name) for name in ("avx512_bf16", "amx_bf16"))
