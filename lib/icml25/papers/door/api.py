"""Aligning a user's causal language model on the user's own examples."""

import copy
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from icml25.data.checks import number, one_of, whole_number
from icml25.data.pretrained import loading
from icml25.data.tables import is_path
from icml25.errors import InputError, RunError
from icml25.nn.devices import resolve_device
from icml25.papers.door import training
from icml25.papers.door.batches import Pair, Triple
from icml25.papers.door.examples import encode_rows, is_text, read_rows, require_fit
from icml25.papers.door.objectives import ALPHA, BETA, OBJECTIVES, TAU, checked_constants


@dataclass(frozen=True)
class Aligned:
    """The aligned `model`, in evaluation mode, its `tokenizer` if any, and each step's loss."""

    model: Any = field(repr=False)
    tokenizer: Any = field(repr=False)
    losses: np.ndarray


@torch.inference_mode(False)
def align(
    model: Any,
    triples: Any,
    retain: Any,
    method: str = "door",
    *,
    tokenizer: Any = None,
    teacher: Any = None,
    steps: int = 200,
    learning_rate: float = 1e-5,
    batch_size: int = 8,
    max_prefix: int = 100,
    alpha: float = ALPHA,
    beta: float = BETA,
    tau: float = TAU,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Aligned:
    """Train a copy of `model` to refuse. The model that you pass is never changed.

    `model` is a causal language model of transformers, or the name or folder of one. `triples` are
    (prompt, refusal, unwanted), and `retain` are ordinary (prompt, answer) pairs. Each is a list,
    or a table or file with those columns, of at most 1,000,000 rows. An example may have as many
    tokens as the model takes.

    Text needs a `tokenizer`, unless the model is loaded by name. If that has a chat template, a
    prompt is the user's turn and an answer is the assistant's. A prompt may then also be a list of
    messages, or be in the template already. With no template, an answer is joined to its prompt by
    a space, and ends with the end-of-text token. Token numbers in place of text are used exactly as
    they are.

    `method` is one of those of `alignment_loss`. Four refusals in five follow the first 1 to
    `max_prefix` tokens of the unwanted answer. Both W-DOORs need a `teacher`: by default, DPO is
    run first with the same settings to make one.

    Training is in single precision, with no dropout. Weights that are frozen stay so. Allow about
    25 bytes of memory a parameter, and more for long examples. With `device="auto"`, a model that
    is on an accelerator trains there. The result is on the device of the model that you pass.
    """
    config = training.Config(
        one_of("method", method, tuple(OBJECTIVES)),
        whole_number("steps", steps, 1, 1_000_000),
        number("learning_rate", learning_rate, 0, 1),
        whole_number("batch_size", batch_size, 1, 1024),
        whole_number("max_prefix", max_prefix, 0),
        **checked_constants(alpha, beta, tau),
    )
    seed, objective = whole_number("seed", seed, 0), OBJECTIVES[method]
    if teacher is not None and not objective.needs("teacher"):
        raise InputError(f"{method} uses no teacher. Only w-door and w-door-released do.")
    triple_rows = read_rows(triples, "triples", Triple._fields)
    retain_rows = read_rows(retain, "retain", Pair._fields)
    reference = _private_copy(model, "model")
    home = reference.device
    if device != "auto" or home.type == "cpu":
        reference.to(resolve_device(device))
    if tokenizer is None and is_path(model) and _has_text(triple_rows + retain_rows):
        with loading(os.fspath(model)) as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    if tokenizer is not None and not hasattr(tokenizer, "eos_token_id"):
        raise InputError(f"tokenizer must be one from transformers, not {tokenizer!r}.")
    if not any(weight.requires_grad for weight in reference.parameters()):
        raise InputError("Every weight of the model is frozen, so there is nothing to train.")

    encoder = reference, tokenizer
    examples = [Triple(*r) for r in encode_rows(triple_rows, "triples", Triple._fields, *encoder)]
    ordinary = [Pair(*r) for r in encode_rows(retain_rows, "retain", Pair._fields, *encoder)]
    _require_causal(reference, "model", ordinary[0])
    for i, (prompt, refusal, unwanted) in enumerate(examples):
        if refusal == unwanted:
            raise InputError(f"In triples[{i}], the refusal and the unwanted answer are the same.")
        if "refusal" in objective.sides:
            length = len(prompt) + min(max_prefix, len(unwanted) - 1) + len(refusal)
            require_fit(length, f"With its prefix, triples[{i}]", reference, "Lower max_prefix.")

    if teacher is not None:
        teacher = _private_copy(teacher, "teacher").to(reference.device)
        if len({m.get_input_embeddings().weight.shape[0] for m in (reference, teacher)}) > 1:
            raise InputError("The teacher must have the same vocabulary as the model.")
        _require_causal(teacher, "teacher", ordinary[0])
    elif objective.needs("teacher"):
        dpo = replace(config, method="dpo")
        teacher, _ = _fit(reference, examples, ordinary, dpo, seed, None, progress)
    result, losses = _fit(reference, examples, ordinary, config, seed, teacher, progress)
    return Aligned(result.to(home), tokenizer, np.array(losses))


def _has_text(rows: list[tuple[Any, ...]]) -> bool:
    return any(is_text(cell) for row in rows for cell in row)


def _fit(*arguments: Any) -> tuple[Any, list[float]]:
    with torch.enable_grad():
        model, losses = training.fit(*arguments)
    if not (np.isfinite(losses).all() and all(w.isfinite().all() for w in model.parameters())):
        raise RunError(
            "Training diverged, and your model is unchanged. Lower learning_rate or, for W-DOOR, "
            "raise tau."
        )
    return model, losses


def _private_copy(model: Any, name: str) -> Any:
    """A single-precision copy in evaluation mode."""
    if is_path(model):
        with loading(os.fspath(model)) as transformers:
            own = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32")
    elif isinstance(model, torch.nn.Module) and hasattr(model, "generate"):
        own = copy.deepcopy(model).float()
    else:
        own = None
    if own is None or own.config.is_encoder_decoder:
        raise InputError(
            f"{name} must be a causal language model of transformers, or the name of one, "
            f"not {type(model).__name__}."
        )
    own.eval().zero_grad()
    return own


@torch.no_grad()
def _require_causal(model: Any, name: str, example: Pair) -> None:
    """Refuse a model whose reading of the prompt changes with the answer."""
    prompt, answer = example
    tokens = torch.tensor(
        [prompt + answer, prompt + prompt[-1:] * len(answer)], device=model.device
    )
    one, other = training.logits_of(model, tokens)[:, len(prompt) - 1]
    if not one.isfinite().all():
        raise InputError(f"The {name} gives logits that are not finite. Its weights are damaged.")
    if not torch.allclose(one, other, rtol=1e-4, atol=1e-5):
        raise InputError(f"The {name} is not causal: its predictions depend on later tokens.")
