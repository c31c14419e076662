"""Starting adapters from one gradient: `lora_one` beside PEFT's LoRA-GA."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn

from benchmarks.timing import Contest
from icml25.papers.lora_one import lora_one

TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def loss(model: nn.Module, tokens: Tensor) -> Tensor:
    return model(tokens, labels=tokens).loss


def leading_input(model: Any) -> Tensor:
    """Both starts put the gradient's first singular vector in A's first row, at some scale."""
    layer = next(layer for name, layer in model.named_modules() if name.endswith("0.mlp.up_proj"))
    return nn.functional.normalize(layer.lora_A["default"].weight[0].detach(), dim=0).abs()


def ours(model: nn.Module, batches: list[Tensor]) -> Tensor:
    return leading_input(lora_one(copy.deepcopy(model), batches, loss, 8, TARGETS).model)


def with_peft(model: Any, batches: list[Tensor]) -> Tensor:
    model = copy.deepcopy(model)
    config = peft.LoraConfig(
        r=8, target_modules=TARGETS, init_lora_weights="lora_ga", lora_ga_config=peft.LoraGAConfig()
    )

    def gradients() -> None:
        for tokens in batches:
            loss(model, tokens).backward()

    peft.preprocess_loraga(model, config, gradients)
    return leading_input(peft.get_peft_model(model, config))


def contests() -> Iterator[Contest]:
    for layers, width, count, length in ((2, 128, 1, 32), (4, 768, 1, 32), (4, 512, 8, 16)):
        torch.manual_seed(0)
        sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_attention_heads": 8}
        config = transformers.LlamaConfig(vocab_size=2000, num_hidden_layers=layers, **sizes)
        job = transformers.LlamaForCausalLM(config), list(torch.randint(50, (count, 8, length)))
        case = (
            f"A Llama of {layers} layers and width {width}, on {8 * count} texts of {length} tokens"
        )
        rounds = 21 if width < 500 else 5
        yield Contest(case, partial(ours, *job), partial(with_peft, *job), 0.05, rounds, True, True)
