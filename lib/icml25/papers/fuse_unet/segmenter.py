"""A trained network with all that it needs to label a new scan, and its file."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from icml25.data.checks import number, one_of, whole_number
from icml25.data.weights import save_weights, saved_weights
from icml25.errors import InputError
from icml25.nn.devices import resolve_device
from icml25.papers.fuse_unet import networks, pixels, scans, training
from icml25.papers.fuse_unet.labels import MAX_LABEL, MAX_LABELS
from icml25.papers.fuse_unet.skips import whole_numbers

KIND = "Segmenter"
DECODERS = ("fuse", "released", "unet", "sum")
MAX_WIDTH = 32
MAX_PATCH = 1 << 22  # a patch's pixels, times the width


class Design(NamedTuple):
    """A network's shape, and that of the scans it reads, which have `axes` axes of space."""

    encoder: str
    decoder: str
    width: int
    patch: Sequence[int]
    axes: int
    channels: int
    labels: Sequence[int]
    colours: Sequence[Sequence[int]] = ()
    spacing: Sequence[float] | None = None

    def checked(self) -> "Design":
        """The same in plain types, or an error that names what is wrong."""
        axes = whole_number("axes", self.axes, 2, 3)
        width = whole_number("width", self.width, 2, MAX_WIDTH)
        patch = whole_numbers("patch", self.patch, range(2, axes + 1), 1024)
        if any(side % networks.STRIDE for side in patch) or math.prod(patch) * width > MAX_PATCH:
            raise InputError(
                f"The sides of patch must be multiples of {networks.STRIDE}, and at width {width} "
                f"it may have {MAX_PATCH // width:,} pixels. It is {patch}."
            )
        whole_number("The number of labels", len(self.labels), 2, MAX_LABELS)
        return Design(
            one_of("encoder", self.encoder, tuple(networks.ENCODERS)),
            one_of("decoder", self.decoder, DECODERS),
            width,
            patch,
            axes,
            whole_number("channels", self.channels, 1),
            tuple(whole_number("A label", label, 0, MAX_LABEL) for label in self.labels),
            tuple(map(tuple, self.colours)),
            self.spacing and tuple(number("A voxel's side", side, 0) for side in self.spacing),
        )


class Segmenter:
    """A trained network. `train_segmenter` and `Segmenter.load` make one.

    `network` is the PyTorch module, and `labels` are the masks' values, the background's first.
    If the masks were told apart by colour, the labels count from 0, and `colours` has their RGB.
    `scores` has a row for each held-out scan: `scan`, `subject`, a `dice_LABEL` for each label but
    the background, and their mean `dice`. A label that neither mask has scores 1. The scores are
    not saved, since they name people's scans.
    """

    def __init__(self, design: Design, seed: int = 0, device: str = "cpu") -> None:
        self._design = design = design.checked()
        sizes = len(design.patch), design.channels, len(design.labels), design.width
        self.network = networks.build(design.encoder, design.decoder, *sizes, seed).eval()
        self.network.to(resolve_device(device))
        self.labels, self.colours = tuple(design.labels), design.colours
        self.scores = pd.DataFrame(columns=["scan", "subject", "dice"])

    def predict(self, image: scans.Source | Sequence[scans.Source]) -> np.ndarray:
        """The label of each pixel of an array or a file that is like those it was trained on.

        An image that has a file for each channel is a list of paths. The mask of a NIfTI file has
        that file's axes and voxels, so it can be saved with the file's affine.
        After training on NIfTI files, an array's axes must run rightwards, forwards and upwards.
        """
        scan = scans.read(image, "The image")
        axes, channels = self._design.axes, self._design.channels
        values = scan.values[..., None] if scan.values.ndim == axes else scan.values
        if values.shape[0] == channels != values.shape[-1] and not scan.picture:
            values = np.moveaxis(values, 0, -1)
        x = pixels.standardised(values)
        x = pixels.with_channels(x, channels) if scan.picture else x
        if (x.ndim - 1, len(x)) != (axes, channels):
            raise InputError(
                f"{scan.name} has the shape {scan.values.shape}, but the network reads "
                f"{axes}D scans with {channels} channel(s), last or first."
            )
        found = self._classes(x, scan.spacing(axes))
        return scan.as_stored(np.array(self.labels, np.min_scalar_type(max(self.labels)))[found])

    def _classes(self, image: Tensor, spacing: np.ndarray | None) -> np.ndarray:
        """The class of each pixel of a standardised image, found at the voxel size of training."""
        shape = image.shape[1:]
        x = pixels.resized(image, pixels.shape_at(shape, spacing, self._design.spacing))
        found = training.predict(self.network, x, self._design.patch, len(self.labels))
        return pixels.resized(torch.from_numpy(found)[None], shape)[0].numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network to one safetensors file."""
        save_weights(path, KIND, self._design._asdict(), self.network.state_dict())

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Read a file from `save`."""
        with saved_weights(path, KIND) as (settings, state):
            if not all(torch.isfinite(x).all() for x in state.values()):
                raise ValueError("its weights are not finite")
            loaded = cls(Design(**settings), device=device)
            # Release 0.1's Transformer has no second convolution, which is one that adds zero.
            second = {k: 0 * x for k, x in loaded.network.state_dict().items() if ".embed.2." in k}
            loaded.network.load_state_dict(
                state if second.keys() & state.keys() else state | second
            )
        return loaded
