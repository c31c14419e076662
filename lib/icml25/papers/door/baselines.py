"""The losses that DOOR is compared with, apart from its own two halves."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from icml25.papers.door.answers import Scored
from icml25.papers.door.method import imitation, rewards


def dpo(refusal: Scored, unwanted: Scored, beta: float) -> Tensor:
    """Prefer the refusal to the unwanted answer, more than the reference does."""
    margin = rewards(refusal).sum(dim=1) - rewards(unwanted).sum(dim=1)
    return -2 / beta * logsigmoid(beta * margin)


def ascent(unwanted: Scored) -> Tensor:
    """Gradient ascent on the unwanted answer's negative log-likelihood. It has no floor."""
    return -imitation(unwanted)
