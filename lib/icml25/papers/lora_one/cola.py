"""The trials of Table 2: T5 on CoLA, frozen, after one step, and after an epoch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icml25.data.pretrained import revision
from icml25.harness import machine
from icml25.harness.trials import Outcome
from icml25.nn import schedules
from icml25.nn.checkpoints import resumable
from icml25.nn.precision import mixed, uses_bfloat16
from icml25.papers.lora_one import data, method, precision, training
from icml25.papers.lora_one.data import PAD, Batch, Benchmark, Sentence
from icml25.papers.lora_one.layers import LowRank

BATCH, WARM_UP, LR = 32, 100, 1e-4  # the authors' settings
GRADIENT_EXAMPLES = 8
OWN_GA, OWN_S = "LoRA-GA at s = 16", 16.0  # the default of LoRA-GA's own authors
SEARCHED_EXAMPLES = 128  # on which the single step's length is chosen
SHRINKAGES = tuple(2.0**power for power in range(2, 10))


def frozen(model: str) -> Outcome:
    """The pretrained model, as it comes."""
    return _scored(model, _load(model))


def single_step(model: str, seed: int) -> Outcome:
    """LoRA-One's start and no training, with the s that does best on other training sentences."""
    job = _load(model)
    order = _shuffled(job, seed)
    adapted = _start(job, "LoRA-One", order, seed)
    held_out = _by_length(job, order[-SEARCHED_EXAMPLES:], 32)
    s, losses = method.line_search(job.model, adapted, method.S, held_out, loss, SHRINKAGES)
    return _scored(model, job, {"s": s}, {"search": np.array(losses)})


def epoch(model: str, name: str, lr: float, steps: int, seed: int) -> Outcome:
    """One method for up to `steps` batches of one epoch. A seed gives all methods the same ones."""
    job = _load(model)
    order = _shuffled(job, seed)
    adapted = _start(job, name, order, seed)
    optimiser = training.adamw(name, job.model, adapted, lr)
    rates = [group["lr"] for group in optimiser.param_groups]
    trained = nn.ParameterList(p for p in job.model.parameters() if p.requires_grad)
    batches = [order[first : first + BATCH] for first in range(0, len(order), BATCH)][:steps]
    warm_up = min(WARM_UP, len(batches) / 2)
    losses: list[float] = []
    torch.manual_seed(seed)
    job.model.train()
    for step, batch in resumable(enumerate(batches), trained, optimiser, log=losses):
        falling = schedules.linear(step / len(batches), last=1 - warm_up / len(batches))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(schedules.warm_up(step, warm_up), falling)
        optimiser.zero_grad()
        losses.append(accumulate(job, batch))
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
    return _scored(model, job, arrays={"losses": np.array(losses, np.float32)})


def accumulate(job: Benchmark, sentences: list[Sentence]) -> float:
    """The batch's mean loss and its gradient. The longest quarter go apart, to spare padding."""
    total = 0.0
    for part in _by_length(job, sentences, 3 * BATCH // 4):
        share = loss(job.model, part) * len(part.tokens) / len(sentences)
        share.backward()
        total += share.item()
    return total


def logits(model: Any, batch: Batch) -> Tensor:
    """[sentence, place in the answer, token of the vocabulary]."""
    shifted = model.prepare_decoder_input_ids_from_labels(batch.answers)
    with mixed(batch.tokens.device.type):
        found = model(batch.tokens, batch.tokens != PAD, shifted, use_cache=False).logits
    return found.float()


def loss(model: Any, batch: Batch) -> Tensor:
    """The mean cross-entropy of the answers' tokens, over the whole vocabulary."""
    return nn.functional.cross_entropy(logits(model, batch).flatten(0, 1), batch.answers.flatten())


def _load(model: str) -> Benchmark:
    job = data.load(model)
    job.model.to(machine.device())
    return job


def _shuffled(job: Benchmark, seed: int) -> list[Sentence]:
    return [job.train[i] for i in np.random.default_rng(seed).permutation(len(job.train))]


def _by_length(job: Benchmark, sentences: list[Sentence], size: int) -> list[Batch]:
    ordered = sorted(sentences, key=lambda sentence: len(sentence[0]))
    return [job.batch(ordered[first : first + size]) for first in range(0, len(ordered), size)]


def _start(job: Benchmark, name: str, order: list[Sentence], seed: int) -> dict[str, LowRank]:
    """Adapt every linear layer but the output's."""
    modules = job.model.named_modules()
    targets = [n for n, layer in modules if isinstance(layer, nn.Linear) and n != "lm_head"]
    first = [job.batch(order[:GRADIENT_EXAMPLES])]
    gradients = method.first_gradients(job.model, targets, first, loss)
    # The authors' plain LoRA scales by α / r, and their gradient starts by α / √r.
    alpha = method.ALPHA / (method.RANK**0.5 if name in ("LoRA", "LoRA+") else 1)
    name, s = ("LoRA-GA", OWN_S) if name == OWN_GA else (name, method.S)
    adapted = training.start(name, job.model, gradients, method.RANK, seed, alpha, s)
    if uses_bfloat16(machine.device()):
        precision.round_frozen(job.model, adapted)
    return adapted


@torch.no_grad()
def _scored(
    model: str,
    job: Benchmark,
    metrics: Mapping[str, Any] | None = None,
    arrays: Mapping[str, np.ndarray] | None = None,
) -> Outcome:
    """The validation scores in percent. As for the authors, the likelier word is the answer."""
    from sklearn.metrics import matthews_corrcoef

    job.model.eval()
    batches, (no, _), (yes, _) = _by_length(job, job.validation, 64), *job.answers
    found = torch.cat([logits(job.model, batch)[:, 0, [no, yes]] for batch in batches])
    margin = found.diff()[:, 0].cpu().numpy()
    truth = torch.cat([batch.answers[:, 0] == yes for batch in batches]).cpu().numpy()
    scores = {
        "accuracy": 100 * np.mean((margin > 0) == truth),
        "matthews": 100 * matthews_corrcoef(truth, margin > 0),
        "acceptable": 100 * np.mean(margin > 0),
        "majority": 100 * max(truth.mean(), 1 - truth.mean()),
        "margin": margin.mean(),
        "revision": "none" if model == "toy" else revision(model),
    }
    shown = {"margins": margin.astype(np.float32), "truth": truth}
    return Outcome(scores | dict(metrics or {}), shown | dict(arrays or {}))
