"""SPMC's two halves: the server's weights, and the client's purified gradient.

`models` is always [client, parameter]: a row is one client's whole model. The numbers of the
equations are the chapter's.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import cross_entropy

from icml25.papers.spmc.baselines import blocks

EPSILON = 1e-5


def margin_scores(models: np.ndarray, euclidean: bool = False) -> np.ndarray:
    """How like the mean of the other clients' models each one is."""
    sums = np.zeros((4, len(models)))
    for block in blocks(models):  # a few parameters at a time, which stay in the cache
        own = models[:, block].astype(np.float64)
        rest = (own.sum(axis=0) - own) / (len(models) - 1)
        gap = own - rest
        sums += [np.vecdot(*pair) for pair in ((own, rest), (own, own), (rest, rest), (gap, gap))]
    dot, (own_norm, rest_norm, distance) = sums[0], np.sqrt(sums[1:])
    return -distance if euclidean else dot / (own_norm * rest_norm + EPSILON)


def margin_weights(
    models: np.ndarray, euclidean: bool = False, temperature: float = 1.0
) -> np.ndarray:
    """The clients' shares of the next model. SPMC's temperature is 1."""
    return softmax(margin_scores(models, euclidean) / temperature)  # Eq. (3)


def coalitions(merged: np.ndarray, models: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each client's teacher: the `merged` model with that client's share taken out."""
    teachers = np.empty_like(models)
    for i, (own, weight) in enumerate(zip(models, weights, strict=True)):
        if 1 - weight > EPSILON:
            teachers[i] = (merged - weight * own.astype(np.float64)) / (1 - weight)  # Eq. (6)
        else:  # a client that holds all the weight leaves nothing to rescale
            teachers[i] = np.delete(models, i, axis=0).mean(axis=0, dtype=np.float64)
    return teachers


def project(g: Tensor, h: Tensor, strength: float = 1.0) -> Tensor:
    """Take from g the part that opposes h. `strength` is λ."""
    opposed = (g.flatten() @ h.flatten()).clamp(max=0)
    length = (h.flatten() @ h.flatten()).clamp(min=torch.finfo(h.dtype).tiny)
    return torch.addcmul(g, opposed / length, h, value=-strength)  # Eq. (7)


def purified_backward(
    parameters: Sequence[Tensor],
    logits: Tensor,
    labels: Tensor,
    teacher_probs: Tensor,
    purify: Callable[[Tensor, Tensor], Tensor] = project,
) -> None:
    """In place of `loss.backward()`: leave each parameter's purified gradient in its `grad`."""
    cross_entropy(logits, labels).backward(retain_graph=True)
    # On the very first batch the teacher is the student, and h is only rounding error.
    if (logits.softmax(1) - teacher_probs).abs().max() < 100 * torch.finfo(logits.dtype).eps:
        return
    distillation = cross_entropy(logits, teacher_probs)
    references = torch.autograd.grad(distillation, parameters, materialize_grads=True)
    for parameter, h in zip(parameters, references, strict=True):
        if (g := parameter.grad) is not None:
            g.copy_(purify(g, h))
