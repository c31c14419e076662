"""The study's trials: cross-validation on hearts, what each network costs, the solver's order."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from icml25.harness import machine
from icml25.harness.trials import Outcome
from icml25.papers.fuse_unet import data, networks, theory, training
from icml25.papers.fuse_unet.data import CLASSES, PATCH, Volume
from icml25.papers.fuse_unet.method import HISTORIES, FuseDecoder
from icml25.papers.fuse_unet.networks import Network
from icml25.papers.fuse_unet.skips import resize

BATCH = 8
WIDEST = 10  # times the finest level's channels, as in nnU-Net's 32 to 320
INPUT = {2: (64, 64), 3: (16, 64, 64)}  # on which operations are counted
CURVE = 20  # the points kept of a curve of the loss


class Halved(nn.Module):
    """A network that sees a slice at half size. Its logits are enlarged to meet the labels."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.pool, self.network = nn.AvgPool2d(2), network

    def forward(self, x: Tensor) -> Tensor:
        return resize(self.network(self.pool(x)), x.shape[2:])


def _turned(batches: Iterator[tuple[Tensor, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each batch with the eight symmetries of a square, one a patch."""

    def turn(batch: Tensor) -> Tensor:
        mirrored = (patch.mT if k // 4 % 2 else patch for k, patch in enumerate(batch))
        return torch.stack([patch.rot90(k, (-2, -1)) for k, patch in enumerate(mirrored)])

    return ((turn(x), turn(y)) for x, y in batches)


def trained(
    scans: str,
    encoder: str,
    decoder: str,
    *,
    width: int,
    steps: int,
    rate: float,
    seed: int = 0,
    device: str = "cpu",
) -> tuple[Halved, np.ndarray]:
    """A network trained on a seed's fold, and its losses. Every decoder gets the same batches."""
    train, _ = data.split(scans, seed)
    network = Halved(networks.build(encoder, decoder, 2, 1, CLASSES, width, seed, WIDEST))
    images = [training.standardise(volume.image[..., None]) for volume in train]
    masks = [torch.from_numpy(volume.mask) for volume in train]
    batches = _turned(training.patches(images, masks, PATCH[scans], BATCH, seed))
    return network, training.fit(network.to(device), batches, 2, steps, rate)


def segment(network: Halved, volume: Volume, patch: Sequence[int]) -> np.ndarray:
    """The labels that a network gives to a whole volume."""
    return training.predict(network, training.standardise(volume.image[..., None]), patch, CLASSES)


def scores(predicted: np.ndarray, volume: Volume) -> list[float]:
    """The Dice score of each part over a whole volume, in %."""
    return [100 * training.dice(predicted, volume.mask, label) for label in range(1, CLASSES)]


@torch.no_grad()
def stages(halved: Halved, volume: Volume, patch: tuple[int, ...]) -> np.ndarray:
    """The memory on a volume's showpiece, as [stage, channel, row, column]."""
    encoder, decoder = halved.network.encoder, halved.network.decoder
    assert isinstance(decoder, FuseDecoder)
    image = training.standardise(volume.image[..., None])[:, *data.showpiece(volume, patch)]
    x = halved.pool(image[None]).to(next(halved.parameters()).device)
    return torch.cat(decoder.memories(encoder(x))).cpu().numpy()


def segmentation(
    scans: str, encoder: str, decoder: str, width: int, steps: int, rate: float, seed: int
) -> Outcome:
    """Train one network, and score it on the seed's held-out patients."""
    network, losses = trained(
        scans,
        encoder,
        decoder,
        width=width,
        steps=steps,
        rate=rate,
        seed=seed,
        device=machine.device(),
    )
    test, patch = data.split(scans, seed)[1], PATCH[scans]
    masks = [segment(network, volume, patch) for volume in test]
    dice = np.array([scores(mask, volume) for mask, volume in zip(masks, test, strict=True)])
    arrays = {
        "dice": dice.reshape(-1, 2, CLASSES - 1),  # [patient, volume, part]
        "loss": np.array([part.mean() for part in np.array_split(losses, min(CURVE, steps))]),
        "slice": masks[0][data.showpiece(test[0], patch)],
    }
    if (encoder, decoder, seed) == ("convolutional", "fuse", 0):
        arrays["memory"] = stages(network, test[0], patch).astype(np.float16)
    return Outcome({"dice": dice.mean()}, arrays)


def cost(dims: int, encoder: str, decoder: str, width: int) -> Outcome:
    """A network's parameters, and its operations on one patch."""
    network = networks.build(encoder, decoder, dims, 1, CLASSES, width, 0, WIDEST)
    return Outcome(networks.costs(network, INPUT[dims]))


def backdrop(scans: str, seed: int) -> Outcome:
    """The picture that figures draw a seed's masks on: one slice, in 8 bits, with its labels."""
    volume = data.split(scans, seed)[1][0]
    where = data.showpiece(volume, PATCH[scans])
    low, high = np.percentile(volume.image[where], [0.5, 99])
    grey = np.interp(volume.image[where], [low, high], [0, 255]).astype(np.uint8)
    return Outcome({"patient": volume.patient}, {"grey": grey, "truth": volume.mask[where]})


def convergence() -> Outcome:
    """The observed order of each formula, and of the whole recursion with each history."""
    errors = {
        name: [theory.formula_error(formula, L) for L in theory.STEPS]
        for name, formula in theory.FORMULAS.items()
    }
    errors |= {name: [theory.scheme_error(name, L) for L in theory.STEPS] for name in HISTORIES}
    return Outcome({name: theory.observed_order(error) for name, error in errors.items()})
