"""What clients send, as rows of one array, and a merged row back in the form that they sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icml25.data.arrays import as_array
from icml25.data.checks import positive_array
from icml25.errors import InputError, warn
from icml25.papers.spmc.baselines import blocks

MAX_CLIENTS = 10_000
MAX_VALUE = 1e30  # so that a sum over the clients is finite in single precision
WILD = 10  # times the median length


@dataclass(frozen=True)
class Sent:
    """One round's models or updates.

    Attributes:
        rows: Clients × parameters, for the clients that are `kept`.
        kept: Which of all the clients are in `rows`.
        examples: Each client's number of examples, if it came with its model.
        form: The first client's tensors by key, if the clients sent tensors.
        carried: The merged value of each tensor that is no parameter, such as a counter.
        listed: Whether the tensors came as a list.
    """

    rows: np.ndarray
    kept: np.ndarray
    examples: Any = None
    form: Mapping[Any, Any] | None = None
    carried: Mapping[Any, np.ndarray] | None = None
    listed: bool = False

    def shares(self, sizes: Any) -> np.ndarray:
        """The weight of each row: by `sizes`, or by the examples that were sent, or equal."""
        sizes = self.examples if sizes is None else sizes
        counts = np.ones(len(self.kept)) if sizes is None else positive_array("sizes", sizes)
        if counts.shape != self.kept.shape:
            raise InputError(
                f"sizes must have one number for each of the {len(self.kept)} clients."
            )
        return counts[self.kept] / counts.max()

    def restored(self, row: np.ndarray) -> Any:
        """`row` in the form of one client's model."""
        if self.form is None:
            return row.astype(self.rows.dtype, copy=False)
        parts, start = {}, 0
        for key, like in self.form.items():
            if (values := (self.carried or {}).get(key)) is None:
                start += (size := int(np.prod(like.shape)))
                values = row[start - size : start].reshape(like.shape)
            is_tensor = isinstance(like, Tensor)
            parts[key] = (
                torch.tensor(values, dtype=like.dtype, device=like.device)
                if is_tensor
                else values.astype(like.dtype)
            )
        return list(parts.values()) if self.listed else parts


def read_clients(name: str, values: Any, *, tame: bool = False) -> Sent:
    """Read `values`, leaving out clients that are not finite and, if `tame`, wildly long ones."""
    layout: dict[str, Any] = {}
    if isinstance(values, list | tuple) and values:
        if all(_is_result(client) for client in values):
            values, layout["examples"] = zip(*values, strict=True)
        if _is_layered(values[0]):
            values, layout["form"], layout["carried"], layout["listed"] = _flattened(name, values)
    rows = real_array(name, values)
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"{name} must be clients × parameters, or a list with each client's state_dict or "
            f"arrays, not of shape {rows.shape}."
        )
    if not 2 <= len(rows) <= MAX_CLIENTS:
        raise InputError(
            f"{name} must have a row for each of 2 to {MAX_CLIENTS:,} clients, not {len(rows):,}."
        )
    kept = np.array([-MAX_VALUE <= row.min() <= row.max() <= MAX_VALUE for row in rows])
    if not kept.any():
        raise InputError(
            f"Every client in {name} has a value that is not finite, or is beyond {MAX_VALUE:g}."
        )
    if tame:
        sizes = np.where(kept, lengths(rows), np.nan)
        kept &= ~(sizes > (WILD * np.nanmedian(sizes) or np.inf))
    if not kept.all():
        left_out = ", ".join(map(str, np.flatnonzero(~kept)[:10]))
        warn(f"These clients' values are wild or not finite, and are left out: {left_out}.")
    return Sent(rows if kept.all() else rows[kept], kept, **layout)


def lengths(rows: np.ndarray) -> np.ndarray:
    """Each row's Euclidean length, summed in double precision."""
    parts = (rows[:, block].astype(np.float64, copy=False) for block in blocks(rows))
    with np.errstate(over="ignore", invalid="ignore"):  # a wild row's is not finite
        return np.sqrt(sum(np.vecdot(part, part) for part in parts))


def real_array(name: str, values: Any) -> np.ndarray:
    """`values` as an array of single or double precision, with no copy if it is one already."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them in first.")
    try:
        if isinstance(values, list | tuple):
            values = [_plain(part) for part in values]
        array = np.asarray(_plain(values))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be an array of numbers, with rows of one length.") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name} values.")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _plain(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values.toarray() if hasattr(values, "toarray") else values
    return as_array(values.to_dense())


def _is_layered(client: Any) -> bool:
    if isinstance(client, list | tuple):
        return any(isinstance(part, np.ndarray | Tensor) and part.ndim for part in client)
    return isinstance(client, Mapping | nn.Module)


def _is_result(client: Any) -> bool:
    """Whether this is Flower's pair of a model and its number of examples."""
    paired = isinstance(client, list | tuple) and len(client) == 2
    return paired and _is_layered(client[0]) and isinstance(client[1], Real)


def _flattened(name: str, clients: Any) -> tuple[np.ndarray, dict, dict, bool]:
    states = [_by_key(f"{name}[{i}]", client) for i, client in enumerate(clients)]
    shapes = [{key: tuple(part.shape) for key, part in state.items()} for state in states]
    for i, own in enumerate(shapes):
        if odd := [key for key in {**shapes[0], **own} if own.get(key) != shapes[0].get(key)]:
            raise InputError(
                f"{name}[{i}] has {own.get(odd[0], 'nothing')} for the tensor {odd[0]!r}, where "
                f"{name}[0] has {shapes[0].get(odd[0], 'nothing')}."
            )
    columns, carried = [], {}
    for key in states[0]:
        parts = [_plain(state[key]) for state in states]
        if np.result_type(*{part.dtype for part in parts}).kind != "f":  # a counter, or positions
            carried[key] = np.asarray(np.sort(parts, axis=0)[len(states) // 2])
        elif np.isinf(parts[0]).any() and all((part == parts[0]).all() for part in parts):
            carried[key] = parts[0]  # an attention mask
        else:
            columns.append([part.ravel() for part in parts])
    if not columns:
        raise InputError(f"{name} has no tensor of floating-point numbers.")
    rows = np.concatenate([part for own in zip(*columns, strict=True) for part in own])
    return rows.reshape(len(states), -1), states[0], carried, isinstance(clients[0], list | tuple)


def _by_key(name: str, client: Any) -> dict[Any, Any]:
    if not _is_layered(client):
        raise InputError(
            f"{name} must be a state_dict or a list of arrays, as the first client is."
        )
    state = client.state_dict() if isinstance(client, nn.Module) else client
    parts = state.items() if isinstance(state, Mapping) else enumerate(state)
    return {key: part if isinstance(part, Tensor) else np.asarray(part) for key, part in parts}
