"""Our stand-in for ImageNet and COCO: scenes of several items, with their boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import interpolate

from icml25.data.images import SIZES, Images, load_images

SIDE = 48
ITEM_SIDES = (16, 19, 22, 25, 28)
CLASSES = 10
MOST = 4  # items in a scene
INK = 0.1  # a brighter pixel belongs to its item


class Scenes(NamedTuple):
    """`pixels` is [image, channel, y, x] from 0 to 1, and `boxes` is [image, object, 4] in pixels.

    `labels` is [image, object], with -1 in unused places.
    """

    pixels: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


def compose(name: str, split: str, count: int, seed: int) -> Scenes:
    """Scenes of up to four pictures from one split. Boxes hardly overlap, and fit the ink."""
    rng = np.random.default_rng([seed, split == "test"])
    source = load_images(name, split, min(max(200, MOST * count), SIZES[name][split]), seed)
    items = [item for i, side in enumerate(ITEM_SIDES) for item in _sized(source, i, side)]
    pixels = np.zeros((count, SIDE, SIDE), np.float32)
    boxes, labels = np.zeros((count, MOST, 4), np.float32), np.full((count, MOST), -1)
    for i in range(count):
        for k, chosen in enumerate(rng.integers(len(items), size=MOST)):
            item, label = items[chosen]
            size = np.array(item.shape[::-1])
            corners = rng.integers(SIDE - size + 1, size=(20, 1, 2))
            shared = np.minimum(corners + size, boxes[i, :, 2:]) - np.maximum(
                corners, boxes[i, :, :2]
            )
            if not (free := shared.min(-1).max(-1) <= 3).any():  # boxes may share three pixels
                continue
            x, y = corners[free.argmax(), 0]
            pixels[i, y : y + size[1], x : x + size[0]][item > INK] = item[item > INK]
            boxes[i, k], labels[i, k] = (x, y, x + size[0], y + size[1]), label
    return Scenes(pixels[:, None], boxes, labels)


def _sized(source: Images, start: int, side: int) -> Iterator[tuple[np.ndarray, int]]:
    """This size's share of the pictures, each trimmed to its ink."""
    share = slice(start, None, len(ITEM_SIDES))
    pictures = torch.tensor(source.pixels[share])[None]
    resized = interpolate(pictures, side, mode="bilinear", antialias=True)[0].numpy()
    for picture, label in zip(resized, source.labels[share], strict=True):
        rows, columns = (np.flatnonzero((picture > INK).any(axis)) for axis in (1, 0))
        yield picture[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], label
