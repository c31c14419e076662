"""The study's volumes: ACDC's hearts or generated phantoms, and who is held out."""

from functools import cache
from typing import NamedTuple

import numpy as np

from icml25.data import registry

ACDC, PHANTOMS = "acdc", "phantoms"
PATCH = {ACDC: (128, 128), PHANTOMS: (64, 64)}
PARTS = ("Right ventricle", "Myocardium", "Left ventricle")  # the labels 1, 2 and 3
CLASSES = 1 + len(PARTS)
FOLDS = 5
PHANTOM_PATIENTS = 10


class Volume(NamedTuple):
    """A heart at one moment of its beat, and its labels, as [slice, row, column]."""

    patient: int
    image: np.ndarray
    mask: np.ndarray


def files(name: str) -> tuple[str, ...]:
    """What a trial that reads the data set `name` lists as its `data`."""
    return tuple(file for file in registry.entries() if file.startswith(f"fuse-unet/{name}/"))


@cache
def load(name: str) -> tuple[Volume, ...]:
    """Two volumes of each patient: the heart when it is full, and when it has contracted."""
    if name == PHANTOMS:
        patients = range(1, PHANTOM_PATIENTS + 1)
        return tuple(phantom(patient, cavity) for patient in patients for cavity in (0.65, 0.5))
    return tuple(map(_scan, sorted(files(name))))


def _scan(file: str) -> Volume:
    import h5py

    patient = int(file.partition("/patient")[2].partition("_")[0])
    with h5py.File(registry.fetch(file)) as stored:
        return Volume(patient, stored["image"][:], stored["label"][:])


def phantom(patient: int, cavity: float = 0.65) -> Volume:
    """A dark ring around a bright disc, with a bright crescent beside it, among bright blobs."""
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(patient)
    z, y, x = np.indices((3, *PATCH[PHANTOMS]))
    place = x + 1j * y - complex(*rng.uniform(26, 38, 2))
    place /= rng.uniform(12, 15) * (1 - z / 12) * np.exp(2j * np.pi * rng.random())
    mask = np.select([abs(place) < cavity, abs(place) < 1, abs(place - 0.8) < 1.05], [3, 2, 1])
    clutter = gaussian_filter(rng.normal(size=mask.shape), (0, 3, 3))
    tissue = np.choose(mask, [np.where(clutter > clutter.std(), 1, 0.4), 1, 0.25, 1])
    image = gaussian_filter(tissue, (0, 0.7, 0.7)) + rng.normal(0, 0.1, mask.shape)
    return Volume(patient, image.astype(np.float32), mask.astype(np.uint8))


def split(name: str, seed: int) -> tuple[list[Volume], list[Volume]]:
    """The volumes to train on, and those held out. Five seeds in a row test each patient once."""
    volumes = load(name)
    patients = np.random.default_rng(seed // FOLDS).permutation(len(volumes) // 2) + 1
    held = set(patients[seed % FOLDS :: FOLDS])
    return [v for v in volumes if v.patient not in held], [v for v in volumes if v.patient in held]


def showpiece(volume: Volume, window: tuple[int, ...]) -> tuple[int | slice, ...]:
    """Where the slice with the most labelled pixels is, cut to a `window` around them."""
    index = int(np.count_nonzero(volume.mask, axis=(1, 2)).argmax())
    where = np.argwhere(volume.mask[index])
    corner = (where.min(axis=0) + where.max(axis=0) - window) // 2
    corner = np.minimum(corner, np.subtract(volume.mask.shape[1:], window)).clip(0)
    return index, *(slice(c, c + w) for c, w in zip(corner, window, strict=True))
