"""Reading and checking a user's transitions."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icml25.data.checks import whole_number
from icml25.data.tables import is_path
from icml25.errors import InputError

MAX_VALUES, MAX_SIZE = 100_000_000, 4096  # in one array, and in one observation or action
MAX_FILE_BYTES = 2_000_000_000  # once unpacked
VECTORS = ("observations", "actions", "next_observations")
FLAGS = ("masks", "terminals", "valids")
USED = (*VECTORS, "rewards", *FLAGS)


def read_transitions(dataset: Any, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    """Checked observations, actions, rewards, masks and next observations, of equal lengths."""
    given = _open(Path(dataset).expanduser()) if is_path(dataset) else dataset
    if not isinstance(given, Mapping):
        raise InputError(
            "The data set must be a dictionary of arrays, or the path of an .npz file, "
            f"not a {type(given).__name__}."
        )
    for choices in ("observations", "actions", "rewards", "masks terminals", f"{USED[2]} valids"):
        if not any(key in given for key in choices.split()):
            missing = " or ".join(choices.split())
            raise InputError(f"The data set lacks {missing}. It has: {list(given)!r:.200}.")
    data = {key: _column(key, given[key]) for key in USED if key in given}
    if len({len(column) for column in data.values()}) > 1:
        lengths = ", ".join(f"{key} {len(column):,}" for key, column in data.items())
        raise InputError(f"The arrays must all have one length. They have: {lengths}.")
    _check_actions(data["actions"], low, high)
    return _complete(data)


def as_numbers(name: str, values: Any) -> np.ndarray:
    """`values` as an array of finite numbers."""
    try:
        array = np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must be numbers, not {array.dtype}.")
    whole_number(f"The number of values in {name}", array.size, 1, MAX_VALUES)
    if len(wrong := np.argwhere(~(np.abs(array) < np.float64(1e30)))):
        raise InputError(f"{name}{wrong[0].tolist()} is missing, infinite or beyond ±1e30.")
    return array if array.dtype == np.float32 else array.astype(float)


def _check_actions(actions: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Refuse an action that is out of range by more than rounding."""
    if any(len(end) not in (1, actions.shape[1]) for end in (low, high)):
        raise InputError(
            f"action_range has {len(low)} ranges, but an action has {actions.shape[1]}."
        )
    slack = 1e-6 * (high - low)
    if len(wrong := np.argwhere((actions < low - slack) | (actions > high + slack))):
        row, column = wrong[0]
        ends = [np.broadcast_to(end, actions.shape[1:])[column] for end in (low, high)]
        raise InputError(
            f"actions[{row}, {column}] is {actions[row, column]:g}, outside {ends[0]:g} to "
            f"{ends[1]:g}. Give FQL the task's true action_range."
        )


def _open(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size <= MAX_FILE_BYTES:
            with np.load(path) as file:
                return {key: file[key] if key in USED else np.empty(0) for key in file}
    except Exception as error:  # zip, zlib and NumPy each have errors of their own
        raise InputError(f"{path} is not an .npz file of numbers: {error}") from None
    raise InputError(f"{path} unpacks to over the limit of {MAX_FILE_BYTES // 10**9} GB.")


def _column(key: str, values: Any) -> np.ndarray:
    array = as_numbers(key, values)
    if array.ndim not in (1, 2) or (key not in VECTORS and array.size > len(array)):
        wanted = "a flat row of numbers, and no image," if key in VECTORS else "one number"
        raise InputError(f"{key} needs {wanted} for each transition. Its shape is {array.shape}.")
    if key in VECTORS:
        whole_number(f"The width of {key}", array.size // len(array), 1, MAX_SIZE)
        return array.reshape(len(array), -1)
    array = array.ravel()
    if key in FLAGS and len(wrong := np.flatnonzero((array != 0) & (array != 1))):
        raise InputError(f"{key}[{wrong[0]}] is {array[wrong[0]]:g}, but must be 0 or 1.")
    return array


def _complete(data: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    # OGBench's `terminals` mark where a recording stops, and its `masks` where the task ends.
    terminals, valids = data.pop("terminals", None), data.pop("valids", None)
    if "masks" not in data and terminals is not None:
        data["masks"] = 1 - terminals
    keep = np.ones(len(data["rewards"]), bool) if valids is None else valids == 1
    if "next_observations" not in data:  # a valid row leads to the one after it
        data["next_observations"], keep[-1] = np.roll(data["observations"], -1, 0), False
    widths = [data[key].shape[1] for key in ("observations", "next_observations")]
    if widths[0] != widths[1]:
        raise InputError(
            f"observations has {widths[0]} columns, but next_observations {widths[1]}."
        )
    if not keep.any():
        raise InputError("valids leaves no transition to learn from.")
    return data if keep.all() else {key: column[keep] for key, column in data.items()}
