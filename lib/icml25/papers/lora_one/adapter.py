"""Adapters in a user's model: preconditioning, merging, and saving them for PEFT."""

import copy
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from icml25.atomic import write_atomically
from icml25.data.checks import number
from icml25.errors import InputError, warn
from icml25.papers.lora_one import layers, method
from icml25.papers.lora_one.targets import listed_names

PREFIX = "base_model.model."  # of every tensor in PEFT's file
PEFTS_OWN = {"lora_A", "lora_B", "modules_to_save", "original_module"}  # parts of tensors' names


def checksums(model: nn.Module) -> dict[str, float]:
    """A number for each stored tensor that PEFT does not save, which changes when that does."""
    return {
        name: _checksum(value.float())
        for name, value in model.state_dict().items()
        if isinstance(value, Tensor) and PEFTS_OWN.isdisjoint(name.split("."))
    }


def _checksum(values: Tensor) -> float:
    """The sum of the rows' lengths. Only a tensor with entries that are not finite is copied."""
    if not (total := values.norm(dim=-1).sum()).isfinite():
        total = values.where(values.abs() < 1e15, 0).norm(dim=-1).sum()
    return float(total)


@dataclass(frozen=True)
class Adapter:
    """The PEFT adapters that `lora_one` put into `model`.

    `targets` are the adapted layers' full names. `base_loss` and `start_loss` are the loss without
    the adapters and at their start: on the held-out batches if there were any. If not, they are on
    the first quarter of the batches, or on all of them if that quarter's loss rose. A transformers
    model's `save_pretrained`, and so a `Trainer`, writes the adapters until `merge`, and the whole
    model after it.
    """

    model: Any = field(repr=False)
    targets: tuple[str, ...] = field(repr=False)
    rank: int
    alpha: float
    s: float
    base_loss: float
    start_loss: float
    _layers: Mapping[str, layers.LowRank] = field(repr=False)
    _head: Sequence[str] = field(repr=False)
    _hooks: Sequence[RemovableHandle] = field(repr=False)
    _checksums: Mapping[str, float] = field(repr=False)

    def parameters(self) -> Iterator[nn.Parameter]:
        """Every A and B, and the weights of any task head, for an optimiser."""
        own = [factor for layer in self._attached().values() for factor in layers.factors(layer)]
        heads = [self.model.get_submodule(name).modules_to_save for name in self._head]
        return iter(own + [weight for head in heads for weight in head.parameters()])

    def precondition(self, ridge: float = method.RIDGE) -> None:
        """Precondition the gradients, between `loss.backward()` and the optimiser's step."""
        if all(factor.grad is None for factor in self.parameters()):
            raise InputError("There are no gradients to precondition. Call loss.backward() first.")
        method.precondition(self._layers.values(), number("ridge", ridge, 0))

    @torch.no_grad()
    def merge(self) -> nn.Module:
        """Add the adapters to the weights, put the plain layers back, and return the model.

        This cannot be undone, so `save` first. The model's parameters stay frozen.
        """
        worst, place = 0.0, ""
        for name, layer in self._finite().items():
            update = layers.update(layer)
            before = layers.matrix(layer.base_layer).to(update, copy=True)
            layer.merge()
            lost = (layers.matrix(layer.base_layer) - before - update).norm() / update.norm()
            worst, place = (float(lost), name) if lost > worst else (worst, place)
        layers.detach(self.model, self._layers, self._head)
        for hook in self._hooks:
            hook.remove()
        if worst > 0.05:
            warn(
                f"Rounding to {self._layers[place].weight.dtype} changes the update of {place!r} "
                f"by {worst:.0%}. To avoid that, call model.float() before merging."
            )
        return self.model.requires_grad_(False)

    def save(self, folder: str | PathLike[str], also: str | Iterable[str] = ()) -> Path:
        """Write the adapters in PEFT's format, replacing any that `folder` holds.

        `peft.PeftModel.from_pretrained(base_model, folder)` loads them. A transformers model's task
        head is saved too, and so is whatever has changed since `lora_one`, such as batch
        statistics. `also` gives the full names of more modules to save, such as a head of your own
        that you fitted before `lora_one`.
        """
        import peft

        whole, adapted = listed_names("also", also), self._finite()
        if unknown := set(whole) - {name for name, _ in self.model.named_modules() if name}:
            raise InputError(f"The model has no module named {min(unknown)!r}.")
        state, inside = self.model.state_dict(), tuple(f"{name}." for name in whole)
        tensors = peft.get_peft_model_state_dict(self.model, save_embedding_layers=False)
        for name, now in checksums(self.model).items():
            was = self._checksums.get(name, now)
            if abs(now - was) > 1e-6 * was or name.startswith(inside):
                tensors[name] = state[name]
        stored = {PREFIX + n: x.detach().cpu().contiguous().clone() for n, x in tensors.items()}
        config, path = copy.copy(self.model.peft_config[layers.NAME]), Path(folder).expanduser()
        config.inference_mode = True
        try:
            with tempfile.TemporaryDirectory() as draft:
                save_file(stored, Path(draft, "adapter_model.safetensors"), {"format": "pt"})
                config.save_pretrained(draft)
                for file in Path(draft).iterdir():
                    write_atomically(path / file.name, file.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot save to {path}: {error.strerror}.") from None
        parents = (self.model.get_submodule(name.rpartition(".")[0]) for name in adapted)
        if any(isinstance(parent, nn.TransformerEncoderLayer) for parent in parents):
            warn(
                "The fused path of nn.TransformerEncoderLayer ignores PEFT's adapters. Merge them "
                "after loading, or call torch.backends.mha.set_fastpath_enabled(False)."
            )
        return path

    def _attached(self) -> Mapping[str, layers.LowRank]:
        if any(self.model.get_submodule(name) is not x for name, x in self._layers.items()):
            raise InputError("These adapters are no longer in the model: they have been merged.")
        return self._layers

    def _finite(self) -> Mapping[str, layers.LowRank]:
        for name, layer in self._attached().items():
            if not all(factor.isfinite().all() for factor in layers.factors(layer)):
                raise InputError(f"The adapter of {name!r} is not finite: training has diverged.")
        return self._layers
