"""Training any causal language model of transformers: on answers, or with an alignment loss."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from icml25.nn import schedules
from icml25.nn.progress import track
from icml25.papers.door.answers import UNSCORED, Answers, LogProbs, scored_log_probs
from icml25.papers.door.batches import NO_PREFIX, Pair, Triple, augment, draw, pad
from icml25.papers.door.method import imitation
from icml25.papers.door.objectives import ALPHA, BETA, OBJECTIVES, TAU, alignment_loss

MOST_REMEMBERED = 20_000  # pairs


@dataclass(frozen=True)
class Config:
    """How to align a model. With `max_prefix` 0 there is no prefix augmentation."""

    method: str
    steps: int
    rate: float
    batch: int
    max_prefix: int
    alpha: float = ALPHA
    beta: float = BETA
    tau: float = TAU
    plain: float = NO_PREFIX  # the share of refusals with no prefix


def logits_of(model: Any, tokens: Tensor) -> Tensor:
    """The model's logits, for tokens with any padding on the right."""
    return model(input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False).logits


def score(model: Any, pairs: Sequence[Pair], **frozen: Any) -> Answers:
    """The logits of `model` for these pairs, and those of any `reference` and `teacher`."""
    tokens, labels = pad(pairs, model.device)
    with torch.no_grad():
        others = {name: logits_of(other, tokens) for name, other in frozen.items()}
    return Answers(logits_of(model, tokens), labels, **others)


def answer_log_probs(model: Any, tokens: Tensor, labels: Tensor) -> Tensor:
    """[batch, length - 1]. The output layer, the widest by far, sees only the scored positions."""

    def keep_scored(layer: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        return inputs[0][:, :-1][labels[:, 1:] != UNSCORED][None]

    with model.get_output_embeddings().register_forward_pre_hook(keep_scored):
        return scored_log_probs(logits_of(model, tokens)[0], labels)


class Remembered:
    """A frozen model's log-probabilities. Each pair is run once, however many epochs draw it."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.known: dict[tuple[int, ...], Tensor] = {}

    @torch.no_grad()
    def __call__(self, pairs: Sequence[Pair]) -> Tensor:
        if len(self.known) > MOST_REMEMBERED:
            self.known.clear()
        keys = [(len(prompt), *prompt, *answer) for prompt, answer in pairs]
        if new := {key: p for key, p in zip(keys, pairs, strict=True) if key not in self.known}:
            found = answer_log_probs(self.model, *pad(list(new.values()), self.model.device))
            self.known |= {key: row[: len(key) - 2] for key, row in zip(new, found, strict=True)}
        return pad_sequence([self.known[key] for key in keys], batch_first=True)


def log_probs(model: Any, pairs: Sequence[Pair], **frozen: Remembered) -> LogProbs:
    """As `score`, for training, which needs no more than each answer's log-probabilities."""
    tokens, labels = pad(pairs, model.device)
    others = {name: other(pairs) for name, other in frozen.items()}
    return LogProbs(labels, {"policy": answer_log_probs(model, tokens, labels)} | others)


def descend(model: Any, loss: Callable[[], Tensor], steps: int, rate: float) -> Iterator[float]:
    """Adam with clipped gradients and a rate that falls to zero. Yields the loss of each step."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, fused=True)
    for step in range(steps):
        schedules.set_rate(optimiser, rate * schedules.linear(step / steps))
        value = loss()
        value.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        yield value.item()


def teach(model: Any, batch: Callable[[], Sequence[Pair]], steps: int, rate: float) -> list[float]:
    """Train `model`, in place, to give the answers in the batches that `batch` draws."""
    return list(descend(model, lambda: imitation(log_probs(model, batch())).mean(), steps, rate))


def fit(
    reference: Any,
    triples: Sequence[Triple],
    retain: Sequence[Pair],
    config: Config,
    seed: int,
    teacher: Any = None,
    progress: bool = False,
) -> tuple[Any, list[float]]:
    """An aligned copy of `reference`, and its losses. Pass the models in evaluation mode."""
    model, rng = copy.deepcopy(reference), np.random.default_rng(seed)
    frozen = {"reference": Remembered(reference), "teacher": Remembered(teacher)}

    def loss() -> Tensor:
        plain = draw(triples, config.batch, rng)
        prefixed = [augment(triple, config.max_prefix, rng, config.plain) for triple in plain]
        # DPO compares two ways to go on from one prefix. The others unlearn the whole answer.
        unwanted = prefixed if config.method == "dpo" else plain
        pairs = {
            "refusal": [Pair(t.prompt, t.refusal) for t in prefixed],
            "unwanted": [Pair(t.prompt, t.unwanted) for t in unwanted],
        }
        sides = {
            side: log_probs(model, pairs[side], **{name: frozen[name] for name in models})
            for side, models in OBJECTIVES[config.method].sides.items()
        }
        ordinary = draw(retain, config.batch, rng)
        if config.alpha < 1:
            sides["retain"] = log_probs(model, ordinary)
        return alignment_loss(
            config.method, **sides, alpha=config.alpha, beta=config.beta, tau=config.tau
        )

    losses = descend(model, loss, config.steps, config.rate)
    return model, list(track(losses, config.steps, config.method, progress))
