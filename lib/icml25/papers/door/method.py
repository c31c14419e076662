"""DOOR and W-DOOR. Each loss has one value for each row of the batch."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from icml25.papers.door.answers import Scored


def rewards(answers: Scored) -> Tensor:
    """How far each token's log-probability has moved from the reference's."""
    return answers.log_probs() - answers.log_probs("reference")


def imitation(answers: Scored) -> Tensor:
    """The negative log-likelihood of the answer."""
    return -answers.log_probs().sum(dim=1)


def npo(unwanted: Scored, beta: float) -> Tensor:
    """Unlearning, which eases off once the answer is rare."""
    return -2 / beta * logsigmoid(-beta * rewards(unwanted).sum(dim=1))


def door(refusal: Scored, unwanted: Scored, beta: float) -> Tensor:
    """Learn to refuse after any prefix, and unlearn the unwanted answer."""
    return imitation(refusal) + npo(unwanted, beta)


def token_weights(refusal: Scored, tau: float) -> Tensor:
    """Above 1 on the tokens that the teacher likes more than the reference does."""
    gain = refusal.log_probs("teacher") - refusal.log_probs("reference")
    return (gain / tau).exp()


def w_door(refusal: Scored, unwanted: Scored, beta: float, tau: float) -> Tensor:
    """DOOR with weighted refusal tokens, and with NPO on each token."""
    refuse = -token_weights(refusal, tau) * refusal.log_probs()
    unlearn = -2 / beta * logsigmoid(-beta * rewards(unwanted)) * unwanted.scored
    return refuse.sum(dim=1) + unlearn.sum(dim=1)


def w_door_released(refusal: Scored, unwanted: Scored, beta: float, tau: float) -> Tensor:
    """W-DOOR as in the authors' code: inverse weights, and no reference in the unlearning."""
    refuse = -token_weights(refusal, -tau) * refusal.log_probs()
    surprise = imitation(unwanted) / unwanted.lengths
    unlearn = -2 / beta * logsigmoid(beta * surprise - 1)
    return refuse.sum(dim=1) + unlearn.sum()  # summed over the batch, not averaged
