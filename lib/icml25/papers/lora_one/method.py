"""LoRA-One: the first full gradient, the start made from it, and preconditioned gradients."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from icml25.nn.seeding import seeded
from icml25.papers.lora_one.layers import LowRank, factors, matrix

Loss = Callable[[nn.Module, Any], Tensor]  # of a model and a batch

RANK, ALPHA, S = 8, 16.0, 128.0  # the authors' settings
RIDGE = 1e-6
FINE, ROUGH = (4, 4), (2, 2)  # a randomised SVD's columns a rank, and its power iterations
SHRINKAGES = tuple(2.0**power for power in range(15))  # the values of s in a line search


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch dropout off and hold batch statistics still, for this block alone."""
    if training := [module for module in model.modules() if module.training]:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def first_gradients(
    model: nn.Module, names: Sequence[str], batches: Sequence[Any], loss_fn: Loss
) -> dict[str, Tensor]:
    """G [d, k] for each named layer: the negative gradient of the batches' mean loss."""
    layers = [model.get_submodule(name) for name in names]
    weights = [layer.get_parameter("weight") for layer in layers]
    wide = {w: torch.zeros_like(w, dtype=torch.float) for w in weights if w.element_size() < 4}
    with evaluating(model), torch.enable_grad(), contextlib.ExitStack() as undo:
        for parameter in model.parameters():
            undo.callback(parameter.requires_grad_, parameter.requires_grad)
            parameter.requires_grad_(False).grad = None
        for weight in weights:
            weight.requires_grad_(True)
        for batch in batches:
            loss_fn(model, batch).backward()
            for weight, total in wide.items():  # a sum in 16 bits would lose the small terms
                if weight.grad is not None:
                    total.add_(weight.grad)
                    weight.grad = None
        sums = {w: w.grad for w in weights if w.grad is not None} | wide
        for weight in weights:
            weight.grad = None
    for total in sums.values():
        total.div_(-len(batches))
    means = (sums[w] if w in sums else torch.zeros_like(w) for w in weights)
    return {n: matrix(layer, G) for n, layer, G in zip(names, layers, means, strict=True)}


def leading_svd(M: Tensor, rank: int, rough: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """U [d, r], the singular values [r] and V [k, r]. Zeros stand in past the shorter side."""
    columns, niter = ROUGH if rough else FINE
    q = columns * max(rank, 8)
    if min(M.shape) <= max(8 * columns * niter, q):  # so small that the exact one costs no more
        U, values, Vh = torch.linalg.svd(M, full_matrices=False)
        V = Vh.T
    else:
        with seeded(0, M.device):
            U, values, V = torch.svd_lowrank(M, q, niter)
    padding = (0, rank - len(values))  # a negative one cuts
    U, values, V = (nn.functional.pad(part, padding) for part in (U, values, V))
    return U, values, V


def random_factor(like: Tensor, rank: int, generator: torch.Generator) -> Tensor:
    """LoRA's A for a matrix `like`: uniform within ±1/√d."""
    d = len(like)
    return ((2 * torch.rand(d, rank, generator=generator) - 1) / math.sqrt(d)).to(like)


def spectral_start(
    G: Tensor, rank: int, s: float, generator: torch.Generator, rough: bool = False
) -> tuple[Tensor, Tensor]:
    """A and B whose product is the best rank-r copy of G, scaled to operator norm 1/s."""
    U, values, V = leading_svd(G, rank, rough)
    # A direction with no gradient would be zero in both factors, and so stay zero.
    # It starts as in plain LoRA instead: random in A, and zero in B.
    live = values > 1e-6 * values[0]
    root = torch.where(live, values / values[0] / s, 0).sqrt()
    A = torch.where(live, U * root, random_factor(G, rank, generator))  # [d, r]
    B = (V * root).T  # [r, k]
    return A, B


@torch.no_grad()
def precondition(layers: Iterable[LowRank], ridge: float = RIDGE) -> None:
    """Turn each ∇A into ∇A (B Bᵀ)⁻¹, and each ∇B into (Aᵀ A)⁻¹ ∇B."""
    for At, Bt in map(factors, layers):  # PEFT stores the transposes
        if At.grad is not None and Bt.grad is not None:
            A, B = At.T.contiguous(), Bt.T.contiguous()
            small = ridge * torch.eye(len(B)).to(B)
            At.grad.T.copy_(torch.linalg.solve(B @ B.T + small, At.grad.T, left=False))
            Bt.grad.T.copy_(torch.linalg.solve(A.T @ A + small, Bt.grad.T))


@torch.no_grad()
def mean_loss(model: nn.Module, batches: Sequence[Any], loss_fn: Loss) -> float:
    """The batches' mean loss, without dropout."""
    with evaluating(model):
        return sum(float(loss_fn(model, batch)) for batch in batches) / len(batches)


@torch.no_grad()
def line_search(
    model: nn.Module,
    adapted: Mapping[str, LowRank],
    s: float,
    batches: Sequence[Any],
    loss: Loss,
    candidates: Sequence[float] = SHRINKAGES,
) -> tuple[float, list[float]]:
    """Move a start made with `s` to the best of `candidates`. Return that, and all their losses."""
    starts = [(At, Bt, At.clone(), Bt.clone()) for At, Bt in map(factors, adapted.values())]

    def move_to(other: float) -> None:
        for At, Bt, At0, Bt0 in starts:
            scale = torch.where(Bt0.any(dim=0), math.sqrt(s / other), 1.0).to(At)  # live directions
            At.copy_(At0 * scale[:, None])
            Bt.copy_(Bt0 * scale)

    losses = []
    for candidate in candidates:
        move_to(candidate)
        losses.append(mean_loss(model, batches, loss))
    best = candidates[int(torch.tensor(losses).nan_to_num(math.inf).argmin())]
    move_to(best)
    return best, losses
