"""The study's images: slices of one brain, and generated phantoms."""

from functools import cache

import numpy as np
from skimage import draw, transform

from icml25.data import registry

SCAN = "sharp/MR_Gd.nii.gz"
WHITE = 800.0  # the scan's value that becomes 1; only a few vessels are brighter
# Axial slices, 1 mm apart. Five slices or more lie unused between any two slabs.
SLICES = {
    "train": (*range(24, 46), *range(57, 70), *range(91, 104), *range(115, 130)),
    "tune": (85, 109),
    "test": (51, 75, 77, 79),
}
SHOWN = {"brain": 2, "phantoms": 0}  # the test image that seed 0 keeps


def files(images: str) -> tuple[str, ...]:
    """What a trial on these images lists as its `data`."""
    return (SCAN,) if images == "brain" else ()


@cache
def _volume() -> np.ndarray:
    import nibabel

    voxels = nibabel.Nifti1Image.from_filename(registry.fetch(SCAN)).get_fdata()
    slices = np.pad(voxels.transpose(2, 1, 0)[:, ::-1], ((0, 0), (2, 2), (8, 8)))
    return (transform.downscale_local_mean(slices, (1, 2, 2)) / WHITE).clip(0, 1)


def phantoms(count: int, side: int, seed: int) -> np.ndarray:
    """Toy heads: a bright rim, and random ellipses inside it."""
    rng, fine = np.random.default_rng(seed), 2 * side
    heads = np.zeros((count, fine, fine))
    for head in heads:
        radii = fine * rng.uniform((0.41, 0.33), (0.47, 0.41))
        head[draw.ellipse(fine / 2, fine / 2, *radii)] = 0.9
        head[draw.ellipse(fine / 2, fine / 2, *(0.88 * radii))] = 0.4
        for _ in range(6):
            centre = fine / 2 + radii * rng.uniform(-0.42, 0.42, 2)
            sizes = fine * rng.uniform(0.03, 0.13, 2)
            turn = rng.uniform(0, np.pi)
            inside = draw.ellipse(centre[0], centre[1], sizes[0], sizes[1], rotation=turn)
            head[inside] = rng.uniform(0, 1)
    return transform.downscale_local_mean(heads, (1, 2, 2)).astype(np.float32)


def load(name: str, split: str) -> list[np.ndarray]:
    """The images of `brain` or `phantoms` that are for `train`, `tune` or `test`."""
    if name == "brain":
        return list(_volume()[list(SLICES[split])].astype(np.float32))
    return list(phantoms(24 if split == "train" else 1, 32, list(SLICES).index(split)))
