"""The networks: a flat policy and heuristic, and the subgoal model that is mixed with them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from icml25.nn.stacks import Draws, Linear
from icml25.papers.subgoal_search.search import Guide, Problem

CODES, CODE_SIZE, COMMITMENT, DECAY = 4, 16, 0.25, 0.99
SUBGOAL_SHARE, UNIFORM_SHARE = 0.75, 0.01
STEPS_A_UNIT = 10  # of the heuristic's output


class Mlp(nn.Module):
    """Two hidden layers. A code, if it takes one, joins the first. A `quiet` one starts at 0."""

    def __init__(
        self, draws: Draws, sizes: tuple[int, int, int], coded: bool = False, quiet: bool = True
    ) -> None:
        super().__init__()
        inputs, width, outputs = sizes
        self.first, self.second = Linear(draws, inputs, width), Linear(draws, width, width)
        self.last = Linear(draws, width, outputs)
        self.last.weight.data *= not quiet
        self.code = Linear(draws, CODE_SIZE, width) if coded else None

    def forward(self, x: Tensor, codes: Tensor | None = None) -> Tensor:
        """x is [example, input]. Codes [example, size] or [code, 1, size] broadcast against it."""
        hidden = self.first(x[None])[0]
        if self.code is not None and codes is not None:
            hidden = hidden + self.code(codes.reshape(1, -1, CODE_SIZE)).view(*codes.shape[:-1], -1)
        deep = self.second(hidden.relu().flatten(0, -2)[None]).relu()
        return self.last(deep).reshape(*hidden.shape[:-1], -1)


class VqVae(nn.Module):
    """Names the change from a state to a later one by one of a few codes, and draws it back."""

    book: Tensor
    centre: Tensor
    usage: Tensor

    def __init__(self, draws: Draws, size: int, width: int) -> None:
        super().__init__()
        self.encoder = Mlp(draws, (2 * size, width, CODE_SIZE), quiet=False)
        self.decoder = Mlp(draws, (size, width, size), coded=True)
        self.register_buffer("book", functional.normalize(draws.normal(CODES, CODE_SIZE)[0]))
        self.register_buffer("centre", torch.zeros(CODE_SIZE, device=draws.device))
        self.register_buffer("usage", torch.zeros(CODES, device=draws.device))

    def encode(self, now: Tensor, later: Tensor, learning: bool = False) -> tuple[Tensor, Tensor]:
        """A vector of length 1, and the number of the nearest code.

        Vectors are centred on the latest training batch. Otherwise they share one direction, and
        the codes crowd so close together that the decoder ignores them.
        """
        raw, centre = self.encoder(torch.cat([now, later - now], 1)), self.centre
        if learning and len(raw) > 1:
            centre = raw.mean(0)
            self.centre = centre.detach()
        z = functional.normalize(raw - centre)
        return z, torch.cdist(z.detach(), self.book).argmin(1)

    def decode(self, now: Tensor, codes: Tensor) -> Tensor:
        """The logits of the later observation. They start near a copy of the present one."""
        return self.decoder(now, CODE_SIZE**0.5 * codes) + 5 * (2 * now - 1)

    def loss(self, now: Tensor, later: Tensor) -> Tensor:
        """Reconstruction and commitment. It also moves the codes."""
        z, chosen = self.encode(now, later, learning=True)
        code = self.book[chosen]
        logits = self.decode(now, z + (code - z).detach())  # the gradient passes straight through
        errors = functional.binary_cross_entropy_with_logits(logits, later, reduction="none")
        self._move_codes(z.detach(), chosen)
        return (errors.sum(1) + COMMITMENT * (z - code).square().sum(1)).mean()

    def _move_codes(self, z: Tensor, chosen: Tensor) -> None:
        """Each code is a running mean of its vectors. An idle one jumps to the worst served."""
        shares = (1 - DECAY) * functional.one_hot(chosen, CODES).T / len(z)
        total = DECAY * self.usage[:, None] * self.book + shares @ z
        self.usage = DECAY * self.usage + shares.sum(1)
        used = self.usage > 0.02 * self.usage.sum()
        self.book = torch.where(used[:, None], total / self.usage[:, None], self.book)
        for idle in (~used).nonzero()[:, 0]:
            self.book[idle] = z[torch.cdist(z, self.book).amin(1).argmax()]
            self.usage[idle] = 0.05 * self.usage.sum()


def mixture(flat: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The geometric mixture's logits, from those of `flat` [example, action],
    `low` [code, example, action] and `high` [example, code].
    """
    guided = torch.einsum("nk,kna->na", high.softmax(1), low.log_softmax(2))
    return SUBGOAL_SHARE * guided + (1 - SUBGOAL_SHARE) * flat.log_softmax(1)


class Model(nn.Module):
    """What guides a search. With `subgoals=False` it is only the flat policy and the heuristic."""

    def __init__(self, draws: Draws, size: int, actions: int, width: int, subgoals: bool) -> None:
        super().__init__()
        self.subgoals, self.flat = subgoals, Mlp(draws, (size, width, actions + 1))
        if subgoals:
            self.vqvae, self.high = VqVae(draws, size, width), Mlp(draws, (size, width, CODES))
            self.low = Mlp(draws, (size, width, actions), coded=True)

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities of the actions, and the heuristic."""
        out = self.flat(seen)
        logits, h = out[:, :-1], STEPS_A_UNIT * out[:, -1].clamp(min=0)
        if self.subgoals:
            logits = mixture(logits, self.low(seen, self.codes[:, None]), self.high(seen))
        pi = (1 - UNIFORM_SHARE) * logits.softmax(1) + UNIFORM_SHARE / logits.shape[1]
        return pi.log(), h

    @property
    def codes(self) -> Tensor:
        """The codebook, scaled so that its entries are about 1 in size."""
        return math.sqrt(CODE_SIZE) * self.vqvae.book

    def tensor(self, observations: Sequence[Any]) -> Tensor:
        """Observations as flat rows, on the model's device."""
        rows = torch.from_numpy(np.array(observations, np.float32)).reshape(len(observations), -1)
        return rows.to(self.flat.first.weight.device)

    def guide(self) -> Guide:
        """The model as a search sees it."""

        @torch.inference_mode()
        def ask(pairs: Sequence[tuple[Problem, Any]]) -> tuple[list[Any], list[float]]:
            log_pi, h = self(self.tensor([problem.observe(state) for problem, state in pairs]))
            return log_pi.tolist(), h.tolist()

        return ask


def levin_loss(logits: Tensor, chosen: Tensor, expansions: Tensor) -> Tensor:
    """Cross-entropy, weighted by the expansions of the search that each example came from."""
    errors = functional.cross_entropy(logits, chosen, reduction="none")
    return (expansions * errors).sum() / expansions.sum()
