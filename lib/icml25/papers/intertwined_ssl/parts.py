"""The paper's two additions, as modules for any vision Transformer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icml25.data.arrays import as_array
from icml25.data.checks import one_of, whole_number
from icml25.errors import InputError
from icml25.papers.intertwined_ssl import masks
from icml25.papers.intertwined_ssl.networks import FIELD_SIZE, Field, Token
from icml25.papers.intertwined_ssl.windows import MEAN_SIDE, WHOLE, enclosing, place

MAX_SIDE, MAX_WIDTH = 256, 8192


class PositionField(nn.Module):
    """Position embeddings of `width` numbers that follow the crop, from a learned grid."""

    span: Tensor

    def __init__(self, width: int, size: int = FIELD_SIZE) -> None:
        super().__init__()
        width, size = (
            whole_number("width", width, 1, MAX_WIDTH),
            whole_number("size", size, 2, MAX_SIDE),
        )
        self.field = Field(width, size)
        self.register_buffer("span", torch.tensor(MEAN_SIDE))  # of the field, in evaluation
        self.register_load_state_dict_pre_hook(_with_span)

    def forward(self, windows: Any, rows: int, columns: int, seed: int | None = None) -> Tensor:
        """[image, crop, rows × columns, width], for `windows` [image, crop, 4].

        A window is (left, top, right, bottom), in fractions of the image. For a flipped crop,
        exchange left and right. In evaluation, the images lie in the field's middle at the mean
        scale. In training, each image draws its own scale and shift, as in the paper.

        Calls with the same `seed`, such as the number of the training step, place each image
        alike. They cannot see each other's crops, so the whole image then stands for the paper's
        rectangle around them.
        """
        _check_grid(rows, columns)
        try:
            corners = as_array(windows).astype(float)
        except (TypeError, ValueError, RuntimeError):
            raise InputError("windows must be an array of numbers.") from None
        if corners.ndim != 3 or corners.shape[2] != 4 or not corners.size:
            raise InputError(f"windows must be [image, crop, 4], not {list(corners.shape)}.")
        if not np.all(np.abs(corners - 0.5) <= 0.5 + 1e-6):
            raise InputError(
                "windows must be fractions from 0 to 1. Divide pixels by the image's size."
            )
        if self.training:
            chosen = _draws() if seed is None else whole_number("seed", seed, 0)
            A = enclosing(corners) if seed is None else np.tile(WHOLE, (len(corners), 1, 1))
            placed = place(corners, A, np.random.default_rng(chosen))
        else:
            placed = 0.5 + self.span.item() * (corners - 0.5)
        found = self.field(torch.tensor(placed).to(self.field.grid).flatten(0, 1), rows, columns)
        return found.unflatten(0, corners.shape[:2])


class PositionMask(nn.Module):
    """Replaces a tenth to a half of each crop's position embeddings by a learned token.

    `shape` is `cross` or `box`. Nothing is masked in evaluation.
    """

    def __init__(self, width: int, shape: str = "cross") -> None:
        super().__init__()
        self.shape = one_of("shape", shape, tuple(masks.SHAPES))
        self.hide = Token(whole_number("width", width, 1, MAX_WIDTH))

    def forward(self, positions: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """The masked `positions` [..., rows × columns, width], and which patches were masked."""
        _check_grid(rows, columns)
        if positions.shape[-2:] != (wanted := (rows * columns, len(self.hide.token))):
            raise InputError(
                f"positions must end in the shape {list(wanted)}, with no class token. "
                f"It is {list(positions.shape)}."
            )
        mask = torch.zeros_like(positions[..., 0], dtype=torch.bool)
        if self.training:
            drawn = masks.SHAPES[self.shape](mask.shape[:-1].numel(), rows, columns, _draws())
            mask = mask.new_tensor(drawn).view_as(mask)
        return self.hide(positions, mask), mask


def _with_span(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """A field that release 0.1 saved has no span, and was trained at 2/7."""
    if f"{prefix}field.grid" in state:
        state.setdefault(f"{prefix}span", torch.tensor(2 / 7))


def _check_grid(rows: int, columns: int) -> None:
    whole_number("rows", rows, 1, MAX_SIDE)
    whole_number("columns", columns, 1, MAX_SIDE)


def _draws() -> np.random.Generator:
    """A generator that follows `torch.manual_seed`, as dropout does."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
