"""DPO on one model and one set of pairs: `align` beside TRL's trainer, both in single precision."""

import copy
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import datasets
import numpy as np
import tokenizers
import torch
import transformers
import trl

from benchmarks.timing import Contest
from icml25.papers.door import align

VOCABULARY, RATE, BETA, BATCH = 32_000, 1e-5, 0.5, 4
Triples = list[tuple[str, str, str]]


def words() -> Any:
    numbers = {f"w{number}": number for number in range(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "w1"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    end = {"eos_token": "</s>", "pad_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **end)


def ours(model: Any, tokenizer: Any, triples: Triples, steps: int) -> np.ndarray:
    """With α = 1 and no prefixes this is plain DPO, whose loss is 2 / β times TRL's."""
    plain = {"alpha": 1, "max_prefix": 0, "beta": BETA, "tokenizer": tokenizer, "device": "cpu"}
    sizes = {"steps": steps, "batch_size": BATCH, "learning_rate": RATE}
    return align(model, triples, [triples[0][:2]], "dpo", **plain, **sizes).losses * BETA / 2


def with_trl(model: Any, tokenizer: Any, triples: Triples, steps: int) -> list[float]:
    rows = [dict(zip(("prompt", "chosen", "rejected"), row, strict=True)) for row in triples]
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"max_steps": steps, "per_device_train_batch_size": BATCH, "learning_rate": RATE}
        quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "logging_steps": 1}
        fast = {"gradient_checkpointing": False, "bf16": False, "use_cpu": True}
        trainer = trl.DPOTrainer(
            copy.deepcopy(model),
            copy.deepcopy(model),
            trl.DPOConfig(folder, beta=BETA, **sizes, **quiet, **fast),
            train_dataset=datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def contests() -> Iterator[Contest]:
    datasets.disable_progress_bars()
    torch.manual_seed(0)
    tokenizer, rng = words(), np.random.default_rng(0)
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=6, **sizes)
    model = transformers.LlamaForCausalLM(config)

    def text(length: int) -> str:
        return "".join(f" w{number}" for number in rng.integers(VOCABULARY, size=length))

    for lengths, steps in (((20, 15, 60), 6), ((60, 20, 20), 6), ((20, 40, 40), 1)):
        triples: Any = [tuple(map(text, lengths)) for _ in range(BATCH)]
        job = model, tokenizer, triples, steps
        case = "Prompts of {} tokens, refusals of {} and answers of {}".format(*lengths)
        case += f", for {steps} epochs" if steps > 1 else ", for one step"
        yield Contest(case, partial(ours, *job), partial(with_trl, *job), 0.02, 3, True, True)
