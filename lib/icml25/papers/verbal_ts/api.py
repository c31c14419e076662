"""Training VerbalTS on a user's series and captions, and asking it for more."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from icml25.data.arrays import as_array, fences, require_memory
from icml25.data.checks import one_of, whole_number
from icml25.data.tables import is_path, read_matrix
from icml25.data.weights import save_weights, saved_weights
from icml25.errors import InputError, warn
from icml25.nn.devices import resolve_device
from icml25.nn.seeding import seeded
from icml25.papers.verbal_ts import readers, training
from icml25.papers.verbal_ts.estimator import Config
from icml25.papers.verbal_ts.method import SAMPLERS, Model, MultiFocal
from icml25.papers.verbal_ts.readers import Texts

KIND = "SeriesGenerator"
MAX_VARIABLES, MAX_LENGTH = 128, 2048  # attention takes the square of each


class SeriesGenerator:
    """A trained VerbalTS. Get one from `fit` or `SeriesGenerator.load`."""

    def __init__(
        self, settings: Mapping[str, Any], state: Mapping[str, Tensor], device: str = "cpu"
    ) -> None:
        self._settings, self._model = dict(settings), build(settings).eval()
        self._model.load_state_dict(state)
        self._device = resolve_device(device)
        self._model.to(self._device)

    def generate(
        self, text: str, n: int = 1, *, seed: int = 0, sampler: str = "ddpm"
    ) -> np.ndarray:
        """`n` series that fit `text`, shaped and scaled like the training series.

        `sampler` is `ddpm` or `ddim`. With one `seed` and `n`, two texts start from the same noise,
        so changing a word edits the series.
        """
        n, seed = whole_number("n", n, 1), whole_number("seed", seed, 0, 2**32 - 1)
        one_of("sampler", sampler, SAMPLERS)
        with torch.no_grad():
            conditions = self._model.processor(self._read(_caption(text, "text")).to(self._device))
        length, parts = self._settings["shape"][-1], conditions.expand(n, -1, -1, -1, -1).split(256)
        made = [
            self._model.sample(part, length, int(draw), sampler)[-1].cpu().numpy().astype(float)
            for part, draw in zip(
                parts, np.random.SeedSequence(seed).generate_state(len(parts)), strict=True
            )
        ]
        mean, scale = (np.array(self._settings[name])[:, None] for name in ("mean", "scale"))
        return (np.concatenate(made) * scale + mean).reshape(n, *self._settings["shape"])

    def save(self, path: Any) -> None:
        """Write one safetensors file. It names a pretrained encoder, but does not hold it."""
        save_weights(path, KIND, self._settings, self._model.state_dict())

    @classmethod
    def load(cls, path: Any, device: str = "auto") -> "SeriesGenerator":
        """Read what `save` wrote."""
        with saved_weights(path, KIND) as (settings, state):
            return cls(settings, state, device)

    def _read(self, text: str) -> Texts:
        if encoder := self._settings["encoder"]:
            return readers.embed([text], encoder, self._device)
        known, used = self._settings["vocabulary"], set(readers.words(text)) - readers.STOPS
        if not used.intersection(known):
            raise InputError(f"No word of {text!r:.60} was in the training captions.")
        if unknown := sorted(used.difference(known)):
            warn(f"These words were not in the training captions, and are ignored: {unknown}.")
        return readers.spell([text], known)


def fit(
    series: Any,
    captions: Sequence[str | Sequence[str]],
    *,
    encoder: str | None = readers.MINILM,
    steps: int = 2000,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> SeriesGenerator:
    """Train VerbalTS to generate series like `series` from text like `captions`.

    A series may have 128 variables and 2,048 times, and a caption 512 tokens. Unlike in the paper,
    series may have gaps, which are not learned from. A wild value, far beyond the extremes of
    nearly every other series, counts as a gap.

    Args:
        series: An array [example, time] or [example, variable, time]. Or a DataFrame with a row
            for each example, or the path of one whose first column labels the rows.
        captions: For each example, a text or a list of texts. One with no caption is left out.
        encoder: A text encoder's name on Hugging Face, or its folder. It stays frozen. With None,
            words are learned from the captions alone, and nothing is downloaded.
        steps: Training steps, of 64 examples each.
        seed: Fixes the first weights and the batches.
        device: Where to train and generate: auto, cpu, cuda or mps.
        progress: Whether to show how far training has come.
    """
    steps, seed = whole_number("steps", steps, 1, 10**6), whole_number("seed", seed, 0, 2**32 - 1)
    device = resolve_device(device)
    values = _series(series)
    rows, texts = _captions(captions, len(values))
    stack, seen = (x[rows] for x in _filled(values.reshape(len(values), -1, values.shape[-1])))
    mean, scale = (f((0, 2), keepdims=True, where=seen) for f in (stack.mean, stack.std))
    known = [] if encoder else readers.vocabulary(texts)
    encoder = str(encoder) if encoder else None
    described = readers.read(texts, encoder, known, device)
    size = max(2, min(8, values.shape[-1] // 8))  # about eight patches, but none too wide to embed
    settings = {
        "shape": values.shape[1:],
        "patches": (size, 2 * size),
        "mean": mean.ravel().tolist(),
        "scale": scale.ravel().tolist(),
        "encoder": encoder,
        "features": described.texts.tokens.shape[-1] if encoder else None,
        "vocabulary": known,
    }
    with seeded(seed):
        model = build(settings).to(device)
    standard = torch.tensor((stack - mean) / np.where(scale > 0, scale, 1)).float()
    data = standard.to(device), described
    training.train(
        model, *data, steps, seed, known=torch.tensor(seen).to(device), progress=progress
    )
    return SeriesGenerator(settings, model.state_dict(), device)


def build(settings: Mapping[str, Any]) -> Model:
    """An untrained model with a generator's settings."""
    config = Config(len(settings["mean"]), tuple(settings["patches"]))
    reader = (
        readers.Projection(settings["features"], config.width)
        if settings["encoder"]
        else readers.Words(len(settings["vocabulary"]), config.width)
    )
    return Model(config, MultiFocal(reader, config.width, config))


def _series(series: Any) -> np.ndarray:
    if is_path(series) or isinstance(series, pd.DataFrame):
        table = series if is_path(series) else series.reset_index(drop=True)
        series = read_matrix(table, "series").to_numpy()
    try:
        values = as_array(series)
    except ValueError:
        raise InputError("series must all have the same length.") from None
    if values.ndim not in (2, 3) or values.dtype.kind not in "fiub":
        raise InputError(
            "series must be numbers, as [example, time] or [example, variable, time]. "
            f"It is {values.dtype} with the shape {values.shape}."
        )
    if values.ndim == 3 and (values.shape[1] > MAX_VARIABLES or values.shape[2] < 4):
        raise InputError(
            f"series has {values.shape[1]} variables (the limit is {MAX_VARIABLES}) and "
            f"{values.shape[2]} times. If it is [example, time, variable], swap its last two axes."
        )
    whole_number("The number of series", len(values), 2)
    whole_number("The length of a series", values.shape[-1], 4, MAX_LENGTH)
    require_memory("series", 40 * values.size)
    return values.astype(float)


def _filled(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Series [example, variable, time] with straight lines across gaps, and where they had none."""
    stack = np.where(np.abs(stack) < 1e100, stack, np.nan)
    seen = np.empty(stack.shape, bool)
    for i, values in enumerate(stack.swapaxes(0, 1)):
        # Judged by each series' extremes, since a rare peak may be just what its caption is about.
        extremes = np.r_[np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]
        low, high = fences(extremes, tail=0.02, margin=5)
        seen[:, i] = (low <= values) & (values <= high)
        if not seen[:, i].any():
            raise InputError(f"Variable {i} of series is missing or infinite throughout.")
        times, usual = np.arange(stack.shape[2]), np.median(values[seen[:, i]])
        for row in np.flatnonzero(~seen[:, i].all(axis=1)):
            at = times[seen[row, i]]
            values[row] = np.interp(times, at, values[row, at]) if len(at) else usual
    return stack, seen


def _captions(captions: Any, count: int) -> tuple[list[int], list[str]]:
    """Every caption, and the row of the series that it describes."""
    if isinstance(captions, str | Mapping | pd.DataFrame) or not hasattr(captions, "__len__"):
        raise InputError("captions must be a list, with a text or a list of texts for each series.")
    if len(captions) != count:
        raise InputError(f"There are {count:,} series, but {len(captions):,} captions.")
    pairs = []
    for row, entry in enumerate(captions):
        several = isinstance(entry, list | tuple | np.ndarray) and len(entry)
        given = [text for text in (entry if several else [entry]) if not _is_blank(text)]
        pairs += [(row, _caption(text, f"captions[{row}]")) for text in given]
    whole_number("The number of captions", len(pairs), 2)
    return [row for row, _ in pairs], [text for _, text in pairs]


def _is_blank(text: Any) -> bool:
    return not text.strip() if isinstance(text, str) else pd.isna(text) is True


def _caption(text: Any, name: str) -> str:
    if not isinstance(text, str) or not set(readers.words(text)) - readers.STOPS:
        raise InputError(f"{name} must be text with at least one word, not {text!r:.40}.")
    return str(text)
