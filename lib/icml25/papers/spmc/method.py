"""SPMC's two halves: the server's weights, and the client's purified gradient.

`models` is always [client, parameter]: a row is one client's whole model. The numbers of the
equations are the chapter's.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import cross_entropy

EPSILON = 1e-5


def _with_the_rest(models: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each client's model, and the plain mean of all the others, in double precision."""
    total = models.sum(axis=0, dtype=np.float64)
    for own in models:
        yield own.astype(np.float64), (total - own) / (len(models) - 1)


def margin_scores(models: np.ndarray, euclidean: bool = False) -> np.ndarray:
    """How like the mean of the other clients' models each one is."""
    norm, scores = np.linalg.norm, []
    for own, rest in _with_the_rest(models):
        if euclidean:
            scores.append(-norm(own - rest))
        else:
            scores.append(own @ rest / (norm(own) * norm(rest) + EPSILON))
    return np.array(scores)


def margin_weights(
    models: np.ndarray, euclidean: bool = False, temperature: float = 1.0
) -> np.ndarray:
    """The clients' shares of the next model. SPMC's temperature is 1."""
    return softmax(margin_scores(models, euclidean) / temperature)  # Eq. (3)


def coalitions(merged: np.ndarray, models: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each client's teacher: the `merged` model with that client's share taken out."""
    teachers = np.empty_like(models)
    for i, (own, rest) in enumerate(_with_the_rest(models)):
        left = 1 - weights[i]
        # A client that holds all the weight leaves nothing to rescale.
        teachers[i] = (merged - weights[i] * own) / left if left > EPSILON else rest  # Eq. (6)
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
    gap = (logits.detach().softmax(1) - teacher_probs).abs().max()
    distillation = cross_entropy(logits, teacher_probs) * (gap >= 100 * torch.finfo(gap.dtype).eps)
    references = torch.autograd.grad(distillation, parameters, materialize_grads=True)
    for parameter, h in zip(parameters, references, strict=True):
        if (g := parameter.grad) is not None:
            g.copy_(purify(g, h))
