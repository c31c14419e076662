"""Mixed precision for the study's text model, on processors that multiply bfloat16 natively.

Only matrix products are rounded. The adapters, the optimiser and the loss keep single precision.
"""

from collections.abc import Mapping

from torch import Tensor, nn

from icml25.papers.lora_one.layers import NAME, LowRank, factors


class Rounded(nn.Module):
    """Runs an adapted layer with its frozen weight rounded once, and not at every pass."""

    def __init__(self, layer: LowRank) -> None:
        super().__init__()
        self.layer = layer
        layer.base_layer.bfloat16()
        self.weight = None  # T5 asks for it, to cast its input

    def forward(self, x: Tensor) -> Tensor:
        At, Bt = factors(self.layer)
        parts = x.flatten(0, -2), self.layer.scaling[NAME] * At.T, Bt.T
        rows, A, B = (part.bfloat16().contiguous() for part in parts)
        return self.layer.base_layer(rows).addmm_(rows @ A, B).unflatten(0, x.shape[:-1])


def round_frozen(model: nn.Module, adapted: Mapping[str, LowRank]) -> None:
    """Put a `Rounded` layer in the place of each adapted one."""
    for name, layer in adapted.items():
        model.set_submodule(name, Rounded(layer))
