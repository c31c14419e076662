"""LoRA-One for your own model: checking what you give, and starting the adapters."""

import contextlib
import math
import statistics
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from icml25.data.checks import number, whole_number
from icml25.errors import InputError, warn
from icml25.nn.devices import resolve_device
from icml25.nn.progress import meter, track
from icml25.papers.lora_one import hooks, layers, method
from icml25.papers.lora_one.adapter import Adapter, checksums
from icml25.papers.lora_one.targets import choose_layers, task_head

MAX_BATCHES = 1000
WILD = 100  # a batch whose loss is this many times the median batch's is left out


def lora_one(
    model: nn.Module,
    batches: Iterable[Any],
    loss_fn: Callable[[Any, Any], Tensor],
    rank: int = method.RANK,
    targets: str | Iterable[str] | None = None,
    *,
    alpha: float = method.ALPHA,
    s: float | None = None,
    held_out: Iterable[Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Adapter:
    """Freeze `model`, and give its linear layers PEFT adapters that start one gradient step away.

    `loss_fn(model, batch)` returns a batch's mean loss. The gradient is averaged over `batches`,
    up to the first 1,000: 8 to 64 examples in all are usual. `targets` names `nn.Linear` or GPT-2
    `Conv1D` layers, whole or by their last parts, such as `["query", "value"]`. By default it is
    all that PEFT can adapt: not those with tied weights, or whose weight the model reads directly.
    A transformers model's task head is trained and saved whole. Fit a new head first: the gradient
    through a random one says nothing. The model and the batches' tensors move to `device`, if you
    name one; with `auto` they stay where they are.

    Each layer starts `alpha / (s * sqrt(rank))` away, in operator norm. `s` is the paper's 128,
    unless you give it, or give `held_out` batches, on which the best power of two from 1 to 16,384
    is found. Unlike the paper, we shorten the default step if it raises the loss, leave out a batch
    whose loss is a hundred times the median, and take a rougher SVD. A direction with no gradient
    starts as in LoRA, at random from `seed`. After an error the model is as it was.
    """
    names = choose_layers(model, targets)
    rank, alpha = whole_number("rank", rank, 1), number("alpha", alpha, 0)
    if s is not None and held_out is not None:
        raise InputError("Give either s, or held_out batches to choose it on, but not both.")
    given, s = s is not None, method.S if s is None else number("s", s, 0)
    generator = torch.Generator().manual_seed(whole_number("seed", seed, 0, 2**32 - 1))
    if not callable(loss_fn):
        raise InputError("loss_fn must be a function of the model and a batch.")
    loss, head = _checked(loss_fn), task_head(model)
    body = [name for name in names if not f"{name}.".startswith(tuple(f"{h}." for h in head))]
    names, head = (body, head) if body else (names, [])

    with contextlib.ExitStack() as undo:
        if device != "auto":
            undo.callback(model.to, next(model.parameters()).device)
            model.to(device := resolve_device(device))
            loss = _moving(loss, device)
        for parameter in model.parameters():
            undo.callback(parameter.requires_grad_, parameter.requires_grad)
        handles = [undo.enter_context(hook) for hook in hooks.keep_gradients(model, names + head)]
        listed = _listed("batches", batches)
        judged = listed if held_out is None else _listed("held_out", held_out)
        gradients, losses, called = _gradients(model, names, listed, loss, progress)
        first, losses = _tame(listed, losses)
        if len(first) < len(listed):
            gradients = _gradients(model, names, first, loss, progress)[0]
        gradients = _usable(gradients, called, targets is not None)
        if held_out is None:
            judged = first
        else:
            judged, losses = _tame(judged, [method.mean_loss(model, [b], loss) for b in judged])
        names = list(gradients)
        each = track(names, len(names), "lora-one: factors", progress)
        starts = {
            n: method.spectral_start(gradients.pop(n), rank, s, generator, rough=True) for n in each
        }
        adapted = layers.attach(model, starts, alpha, head)
        undo.callback(layers.detach, model, adapted, head)
        if held_out is not None:
            s, _ = method.line_search(model, adapted, s, judged, loss)
        few = len(judged) if held_out is not None else -(-len(judged) // 4)
        before, after = statistics.fmean(losses[:few]), method.mean_loss(model, judged[:few], loss)
        if not after <= before and few < len(judged):
            before, after = statistics.fmean(losses), method.mean_loss(model, judged, loss)
        if not (after <= before or given):
            shorter = [s * 4**power for power in range(1, 9)]
            s, _ = method.line_search(model, adapted, s, judged, loss, shorter)
            after = method.mean_loss(model, judged, loss)
        if not after <= before and (given or held_out is not None):
            advice = "Give a larger s, or none" if given else "Give more batches"
            warn(f"The start raises the loss from {before:.4g} to {after:.4g}. {advice}.")
        undo.pop_all()
    private = adapted, head, handles, checksums(model)
    return Adapter(model, tuple(names), rank, alpha, s, before, after, *private)


def _tame(batches: list[Any], losses: list[float]) -> tuple[list[Any], list[float]]:
    """The batches but for wild ones, which would be all of the gradient, and their losses."""
    if not (sizes := [abs(value) for value in losses if math.isfinite(value)]):
        raise InputError(
            f"The model's loss is {losses[0]}. Look for NaNs, or a batch with no labels."
        )
    most = WILD * statistics.median_low(sizes) or max(sizes)
    kept = [i for i, value in enumerate(losses) if abs(value) <= most]
    return [batches[i] for i in kept], [losses[i] for i in kept]


def _gradients(
    model: nn.Module, names: list[str], batches: list[Any], loss: method.Loss, progress: bool
) -> tuple[dict[str, Tensor], list[float], set[str]]:
    """The first gradients, each batch's loss, and the layers that the model called."""
    called: set[str] = set()
    losses: list[float] = []
    with contextlib.ExitStack() as watching:
        for name in names:
            note = partial(lambda name, *_: called.add(name), name)
            watching.enter_context(model.get_submodule(name).register_forward_pre_hook(note))
        counting = meter("lora-one: gradient", len(batches), "batches")
        advance = watching.enter_context(counting) if progress else None

        def noted(model: nn.Module, batch: Any) -> Tensor:
            losses.append((value := loss(model, batch)).item())
            if advance:
                advance()
            return value

        return method.first_gradients(model, names, batches, noted), losses, called


def _usable(gradients: dict[str, Tensor], called: set[str], chosen: bool) -> dict[str, Tensor]:
    """The gradient of each layer whose adapter the model would run."""
    largest = {name: max(-G.amin().item(), G.amax().item()) for name, G in gradients.items()}
    if broken := [name for name, size in largest.items() if not math.isfinite(size)]:
        raise InputError(f"The gradient of {broken[0]!r} is not finite. Look for NaNs in batches.")
    passed = [name for name, size in largest.items() if size and name not in called]
    if passed and chosen:
        raise InputError(f"The model reads the weight of {passed[0]!r} directly, past PEFT.")
    if not any(size for name, size in largest.items() if name in called):
        raise InputError("The gradient of every target is zero. Does the loss depend on them?")
    return {name: G for name, G in gradients.items() if name not in passed}


def _listed(name: str, batches: Any) -> list[Any]:
    # Two bare tensors are far more likely to be inputs and labels than two batches.
    parts = batches if isinstance(batches, list | tuple) else []
    bare = all(isinstance(part, Tensor) for part in parts)
    lone = bare and (len(parts) == 2 or len({(part.dtype, part.ndim) for part in parts}) > 1)
    if lone or isinstance(batches, Mapping | Tensor | str) or not hasattr(batches, "__iter__"):
        raise InputError(
            f"{name} looks like one batch, and must be a list or a loader of them: write [batch]. "
            "For two batches that are each a bare tensor, write iter(batches)."
        )
    if not (listed := list(islice(batches, MAX_BATCHES))):
        raise InputError(f"{name} is empty. Give a few batches.")
    for place, batch in enumerate(listed, start=1):
        parts = batch if isinstance(batch, list | tuple) else [batch]
        parts = list(batch.values()) if isinstance(batch, Mapping) else parts
        if not parts or any(0 in (_shape(part) or ()) for part in parts):
            raise InputError(f"Batch {place} of {name} is empty.")
    return listed


def _shape(part: Any) -> tuple[int, ...] | None:
    return tuple(part.shape) if hasattr(part, "shape") else None


def _moving(loss: method.Loss, device: str) -> method.Loss:
    return lambda model, batch: loss(model, send_to_device(batch, device))


def _checked(loss_fn: method.Loss) -> method.Loss:
    def loss(model: nn.Module, batch: Any) -> Tensor:
        value = loss_fn(model, batch)
        if not isinstance(value, Tensor) or value.numel() != 1:
            found = f"of shape {_shape(value)}" if _shape(value) else f"a {type(value).__name__}"
            raise InputError(f"loss_fn must return a tensor of one number. Its result is {found}.")
        if torch.is_grad_enabled() and not value.requires_grad:
            raise InputError("The loss has no gradient: it is detached, or ignores every target.")
        return value

    return loss
