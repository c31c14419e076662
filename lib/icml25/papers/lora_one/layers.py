"""PEFT's LoRA layers in the paper's notation, and putting them into a model from a given start.

The paper's layer is x ↦ x (W + α/√r · A B), with A [d, r] and B [r, k]. PEFT stores Aᵀ and Bᵀ.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from icml25.extras import needs_models
from icml25.nn.seeding import seeded

LowRank: TypeAlias = Any  # a `peft.tuners.lora.Linear`
NAME = "default"  # of the adapter, within such a layer


def matrix(layer: nn.Module, stored: Tensor | None = None) -> Tensor:
    """A view of the layer's weight, or of a tensor stored like it, as W [d inputs, k outputs]."""
    stored = layer.get_parameter("weight") if stored is None else stored
    return stored.T if isinstance(layer, nn.Linear) else stored  # GPT-2's has the paper's order


def factors(layer: LowRank) -> tuple[nn.Parameter, nn.Parameter]:
    """The parameters Aᵀ [r, d] and Bᵀ [k, r]."""
    return layer.lora_A[NAME].weight, layer.lora_B[NAME].weight


def update(layer: LowRank) -> Tensor:
    """What the adapter adds to W."""
    At, Bt = factors(layer)
    return layer.scaling[NAME] * At.T @ Bt.T


def attach(
    model: Any, starts: Mapping[str, tuple[Tensor, Tensor]], alpha: float, whole: Sequence[str] = ()
) -> dict[str, LowRank]:
    """Freeze `model`, and give each named layer an adapter that starts at its (A, B).

    The modules named in `whole` are trained and saved along with the adapters.
    """
    with needs_models("lora-one"):
        import peft  # which takes seconds, and `icml25 list` imports every paper

    first, (A, _) = next(iter(starts.items()))
    config = peft.LoraConfig(
        r=A.shape[1],
        lora_alpha=alpha,
        use_rslora=True,  # the scale is α / √r
        # A list would be matched by endings, and could catch layers that we leave alone.
        target_modules="|".join(map(re.escape, starts)),
        modules_to_save=list(whole) or None,
        fan_in_fan_out=not isinstance(model.get_submodule(first), nn.Linear),
        auto_mapping={
            "base_model_class": type(model).__name__,
            "parent_library": type(model).__module__,
        },
    )
    with seeded(0), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT sets it for each layer
        if hasattr(model, "add_adapter"):  # so that transformers knows to save the adapters
            model.add_adapter(config, NAME)
        else:
            peft.inject_adapter_in_model(config, model, NAME)
    adapted = {name: model.get_submodule(name) for name in starts}
    for name, layer in adapted.items():
        if layer.training != layer.base_layer.training:
            layer.train(layer.base_layer.training)
        for factor, start in zip(factors(layer), starts[name], strict=True):
            factor.data = start.T.clone(memory_format=torch.contiguous_format)
    return adapted


def detach(model: Any, adapted: Mapping[str, LowRank], whole: Sequence[str] = ()) -> None:
    """Undo `attach`. Adapters that have not been merged are lost."""
    for name, layer in adapted.items():
        model.set_submodule(name, layer.base_layer)
    for name in whole:
        model.set_submodule(name, model.get_submodule(name).modules_to_save[NAME])
    if hasattr(model, "delete_adapter"):
        model.delete_adapter(NAME)
    else:
        del model.peft_config
