"""Which layers of a user's model to adapt."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from icml25.errors import InputError
from icml25.papers.lora_one.layers import matrix

HEADS = ("Classification", "QuestionAnswering", "MultipleChoice")  # ends of transformers' classes


def task_head(model: Any) -> list[str]:
    """The modules of a transformers task model that its checkpoint may lack."""
    body = getattr(model, "base_model", model)
    if body is model or not type(model).__name__.endswith(HEADS):
        return []
    outside = [child for child in model.children() if child is not body]
    parts = [*outside, getattr(body, "pooler", None)]
    return [name for name, m in model.named_modules() if m in parts and list(m.parameters())]


def choose_layers(model: nn.Module, targets: str | Iterable[str] | None) -> list[str]:
    """The full names of the layers that `targets` names, whole or by their last parts."""
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    wrappers = nn.DataParallel, nn.parallel.DistributedDataParallel
    if isinstance(model, wrappers) or hasattr(model, "_orig_mod"):
        raise InputError("The model is wrapped or compiled. Adapt the plain one, and then wrap it.")
    if any(hasattr(m, "lora_A") for m in model.modules()):
        raise InputError("The model has adapters already. Merge them first, or load it afresh.")
    uses = Counter(id(p) for _, p in model.named_parameters(remove_duplicate=False))
    faults = {
        name: _fault(model, name, layer, uses) for name, layer in model.named_modules() if name
    }
    usable = [name for name, fault in faults.items() if fault is None]
    if not usable:
        raise InputError(
            "The model has no linear layer that can be adapted. Wrap a lone one in nn.Sequential."
        )
    if targets is None:
        return usable

    if not (wanted := listed_names("targets", targets)):
        raise InputError("targets is empty. Give one or more layer names, or None for all.")
    chosen = set()
    for target in wanted:
        matches = [name for name in faults if f".{name}".endswith(f".{target}")]
        if not (good := set(matches) & set(usable)):
            cause = f"{matches[0]!r} {faults[matches[0]]}" if matches else "No layer has that name"
            endings = list(dict.fromkeys(name.rpartition(".")[2] for name in usable))
            raise InputError(
                f"Cannot adapt the target {target!r}. {cause}. The names of the layers that can "
                f"be adapted end in: {', '.join(endings[:20])}{', …' * (len(endings) > 20)}."
            )
        chosen |= good
    return [name for name in usable if name in chosen]


def listed_names(what: str, names: Any) -> list[str]:
    """One name or several, as a list."""
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"{what} must be one or more layer names, not {names!r}.")
    return listed


def _fault(model: nn.Module, name: str, layer: nn.Module, uses: Counter[int]) -> str | None:
    """Why a module cannot have an adapter, if it cannot."""
    kind = type(layer)
    gpt2 = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
    if not (isinstance(layer, nn.Linear) or gpt2):
        return f"is a {kind.__name__}, not a linear layer"
    if isinstance(model.get_submodule(name.rpartition(".")[0]), nn.MultiheadAttention):
        return "is inside nn.MultiheadAttention, where PEFT would not apply its adapter"
    weight = dict(layer.named_parameters(recurse=False)).get("weight")
    if weight is None or nn.parameter.is_lazy(weight) or not weight.is_floating_point():
        return "has a weight that is quantised, parametrised or not yet made"
    if not gpt2 and kind.forward is not nn.Linear.forward and not _is_linear(layer):
        return f"is a {kind.__name__} that does not compute x W + bias"
    return "shares its weight with another layer" if uses[id(weight)] > 1 else None


@torch.no_grad()
def _is_linear(layer: nn.Module) -> bool:
    """Whether a subclass of `nn.Linear` with its own `forward` still does what that does."""
    W, bias = matrix(layer), getattr(layer, "bias", None)
    x = torch.randn(2, len(W), generator=torch.Generator().manual_seed(0)).to(W)
    expected = nn.functional.linear(x, W.T, bias)
    try:
        return bool((layer(x) - expected).norm() <= 0.02 * expected.norm())
    except Exception:  # it takes other arguments or shapes
        return False
