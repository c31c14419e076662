"""Examples as token numbers: the prefix augmentation, padding and labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from icml25.errors import InputError
from icml25.papers.door.answers import UNSCORED

Tokens = list[int]
NO_PREFIX = 0.2  # the least share of refusals that follow the prompt directly


class Pair(NamedTuple):
    """A prompt, which is not scored, and an answer, which is."""

    prompt: Tokens
    answer: Tokens


class Triple(NamedTuple):
    """A prompt, the refusal to teach, and the answer to unlearn."""

    prompt: Tokens
    refusal: Tokens
    unwanted: Tokens


def prefixed(triple: Triple, k: int) -> Triple:
    """Move the first k tokens of the unwanted answer to the end of the prompt."""
    return Triple(triple.prompt + triple.unwanted[:k], triple.refusal, triple.unwanted[k:])


def augment(
    triple: Triple, max_prefix: int, rng: np.random.Generator, plain: float = NO_PREFIX
) -> Triple:
    """The triple with a prefix of random length, which is never the whole unwanted answer."""
    longest = min(max_prefix, len(triple.unwanted) - 1)
    chance, share = rng.random(2)
    k = 0 if chance < plain or longest == 0 else 1 + int(share * longest)
    return prefixed(triple, k)


def pad(pairs: Sequence[Pair], device: Any = "cpu") -> tuple[Tensor, Tensor]:
    """Tokens and labels. The padding is on the right, where a causal model cannot see it."""
    if not pairs:
        raise InputError("The batch is empty. A loss needs at least one answer.")
    shape = len(pairs), max(len(prompt) + len(answer) for prompt, answer in pairs)
    tokens, labels = np.zeros(shape, dtype=np.int64), np.full(shape, UNSCORED, dtype=np.int64)
    for row, (prompt, answer) in enumerate(pairs):
        end = len(prompt) + len(answer)
        tokens[row, :end] = prompt + answer
        labels[row, len(prompt) : end] = answer
    return torch.from_numpy(tokens).to(device), torch.from_numpy(labels).to(device)


def draw(items: Sequence[Any], size: int, rng: np.random.Generator) -> list[Any]:
    """`size` different items, or all of them if there are fewer."""
    return [items[i] for i in rng.choice(len(items), min(size, len(items)), replace=False)]
