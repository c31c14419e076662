"""A training step with low-rank adapters, from the same start."""

import copy
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import peft
import torch
from transformers import BertConfig, BertForSequenceClassification

from benchmarks.timing import Contest
from icml25.papers.lora_one import lora_one


def contests() -> Iterator[Contest]:
    torch.manual_seed(0)
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}  # MiniLM's
    model = BertForSequenceClassification(BertConfig(**sizes)).eval()
    other = copy.deepcopy(model)
    batch = {"input_ids": torch.randint(1000, (8, 32)), "labels": torch.randint(2, (8,))}
    targets = ["query", "key", "value", "output.dense", "intermediate.dense"]
    adapter = lora_one(model, [batch], lambda m, batch: m(**batch).loss, 8, targets, s=4096)
    with tempfile.TemporaryDirectory() as folder:
        adapter.save(folder)
        wrapped = peft.PeftModel.from_pretrained(other, folder, is_trainable=True).eval()

    def stepper(network: Any) -> Callable[[], list[float]]:
        optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], 1e-5)

        def two_steps() -> list[float]:
            losses = []
            for _ in range(2):  # the second loss shows that the first updates agree
                optimiser.zero_grad()
                (loss := network(**batch).loss).backward()
                optimiser.step()
                losses.append(loss.item())
            return losses

        return two_steps

    case = "Two steps of a BERT of MiniLM's size, rank 8, on 8 × 32 tokens"
    yield Contest(case, stepper(model), stepper(wrapped), 1e-4, rounds=21)
