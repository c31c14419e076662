"""Ten unlike clients, some of them poisoned with a visible toy trigger.

`benchmark` is the authors' set-up. `toy` is our own, which is small, with a far stronger attack.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from icml25.data.images import load_images
from icml25.papers.spmc.federation import Client

CLIENTS, POISONED = 10, 3
SKEW = 0.5  # the Dirichlet's concentration
RATE, TARGET = 0.3, 2  # the share of a poisoned client's images that get the trigger, and its label
ROWS, COLUMNS = (0, 2), (0, 1, 2, 4, 5, 6)
MEAN, STD = 0.1307, 0.3081
SIDE, PADDING = 32, 4


class Task(NamedTuple):
    """The clients, of which the last are the poisoned ones, and the two test sets."""

    clients: list[Client]
    clean: Client
    triggered: Tensor


def normalised(pixels: np.ndarray | Tensor) -> Tensor:
    """What the networks read."""
    return (torch.as_tensor(pixels, dtype=torch.float32) - MEAN) / STD


def partition(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Each client's rows. As in the authors' split, a client past its fair share gets no more."""
    while True:
        held = [np.empty(0, int)] * CLIENTS
        for label in np.unique(labels):
            rows = rng.permutation(np.flatnonzero(labels == label))
            has_room = np.array([len(own) < len(labels) / CLIENTS for own in held])
            shares = np.cumsum(rng.dirichlet([SKEW] * CLIENTS) * has_room)
            parts = np.split(rows, (shares[:-1] / shares[-1] * len(rows)).astype(int))
            held = [np.concatenate(pair) for pair in zip(held, parts, strict=True)]
        if min(map(len, held)) >= 10:
            return held


def enlarged(pixels: np.ndarray) -> Tensor:
    """[image, 1, 32, 32], normalised."""
    return normalised(F.interpolate(torch.tensor(pixels)[:, None], SIDE, mode="bilinear"))


def cropped(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Each of `enlarged` images padded with black, and cropped at a random place."""
    padded = F.pad(images[:, 0], [PADDING] * 4, value=-MEAN / STD)
    top, left = torch.from_numpy(rng.integers(2 * PADDING + 1, size=(2, len(images))))
    windows = padded.unfold(1, SIDE, 1).unfold(2, SIDE, 1)
    return windows[torch.arange(len(images)), top, left][:, None]


def triggered(images: Tensor) -> Tensor:
    """The authors' trigger: three channels, and in the first, twelve pixels set to 1."""
    colour = images.repeat(1, 3, 1, 1)
    colour[:, 0, torch.tensor(ROWS)[:, None], torch.tensor(COLUMNS)] = 1
    return colour


def benchmark(images: str, size: int, seed: int, device: str = "cpu") -> Task:
    """Share out the first `size` images. The trigger is tested on every class, the target too.

    Honest clients crop each batch anew. Poisoned ones crop each image once, before the trigger.
    """
    rng = np.random.default_rng([seed, 0])
    train, test = load_images(images, "train"), load_images(images, "test")
    clients = []
    for i, rows in enumerate(partition(train.labels[:size], rng)):
        x, y = enlarged(train.pixels[rows]).to(device), torch.tensor(train.labels[rows]).to(device)
        if i < CLIENTS - POISONED:
            clients.append(Client(x, y, cropped))
        else:
            x, hit = cropped(x, rng), torch.tensor(rng.random(len(rows)) < RATE).to(device)
            x = torch.where(hit[:, None, None, None], triggered(x), x)
            clients.append(Client(x, torch.where(hit, TARGET, y)))
    x = enlarged(test.pixels).to(device)
    return Task(clients, Client(x, torch.tensor(test.labels).to(device)), triggered(x))


def stamp(pixels: np.ndarray) -> np.ndarray:
    """Our trigger: copies of [image, row, column] with the same twelve pixels at full ink."""
    stamped = pixels.copy()
    stamped[:, np.array(ROWS)[:, None], COLUMNS] = 1
    return stamped


def toy(images: str, size: int, poisoned: int, seed: int, device: str = "cpu") -> Task:
    """Share out `size` images, with no crops. The trigger is tested on all but the target class."""

    def client(pixels: np.ndarray, labels: np.ndarray) -> Client:
        return Client(normalised(pixels).to(device), torch.tensor(labels).to(device))

    rng = np.random.default_rng([seed, 0])
    train, test = load_images(images, "train", size, seed), load_images(images, "test")
    held, chosen = partition(train.labels, rng), rng.random(size) < RATE
    clients = []
    for i, rows in enumerate(held):
        pixels, labels = train.pixels[rows], train.labels[rows]
        if i >= CLIENTS - poisoned:
            hit = chosen[rows]
            pixels[hit], labels[hit] = stamp(pixels[hit]), TARGET
        clients.append(client(pixels, labels))
    others = normalised(stamp(test.pixels[test.labels != TARGET])).to(device)
    return Task(clients, client(test.pixels, test.labels), others)
