"""A centre-and-size detector, fine-tuned with its backbone, and its average precision."""

import contextlib
import copy
import io
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from icml25.nn import schedules
from icml25.nn.checkpoints import resumable
from icml25.nn.precision import uses_bfloat16
from icml25.papers.intertwined_ssl.data import CLASSES, Scenes
from icml25.papers.intertwined_ssl.networks import ViT

BATCH, LR, HIDDEN = 16, 5e-3, 64
PRIOR = -3  # the logit at which scores start, since most patches are no centre
OVERLAP = 0.35  # of two boxes that overlap more, the lower-scored is dropped
KEPT = 50  # proposals in an image


class Found(NamedTuple):
    """A box, a class and a score for each [image, proposal], best first. A dropped box scores 0."""

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


def patch_centres(pixels: int, patch: int) -> np.ndarray:
    """[patch, 2]: (x, y) in pixels, row by row."""
    return np.stack(np.meshgrid(*[np.arange(patch / 2, pixels, patch)] * 2), -1).reshape(-1, 2)


def targets(scenes: Scenes, patch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each [image, patch]: how central it is in its object, that object's class, and its box.

    The box is the offset to its centre, in patches, and the logarithm of its size.
    """
    low, high = np.split(scenes.boxes[:, None], 2, -1)
    offsets = (low + high) / 2 - patch_centres(scenes.pixels.shape[-1], patch)[:, None]
    sizes = np.broadcast_to((high - low).clip(min=1), offsets.shape)
    heat = np.exp(-4 * ((offsets / sizes.clip(min=1.5 * patch)) ** 2).sum(-1))
    heat *= scenes.labels[:, None] >= 0
    image, token = np.indices(heat.shape[:2])
    own = image, token, heat.argmax(-1)
    box = np.concatenate([offsets[own] / patch, np.log(sizes[own] / patch)], -1)
    return np.where(heat[own] > 0.2, heat[own], 0), scenes.labels[image, own[2]].clip(min=0), box


class Detector(nn.Module):
    """A copy of a ViT, its positions, and a head that reads the 3 × 3 patches around each."""

    def __init__(self, vit: ViT, positions: Tensor) -> None:
        super().__init__()
        self.vit = copy.deepcopy(vit).requires_grad_(True)
        self.positions = nn.Parameter(positions.detach().clone())
        self.head = nn.Sequential(
            nn.Conv2d(positions.shape[-1], HIDDEN, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(HIDDEN, CLASSES + 4, 1),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """[image, channel, y, x] to a logit for each [image, patch, class], and a box."""
        side, device = images.shape[-1] // self.vit.patch, images.device.type
        with torch.autocast(device, torch.bfloat16, uses_bfloat16(device)):
            features = self.vit(self.vit.content(images), self.positions)[:, 1:]
        outputs = self.head(features.mT.unflatten(2, (side, side))).flatten(2).mT
        return outputs[..., :-4] + PRIOR, outputs[..., -4:]


def fine_tune(model: Detector, images: Tensor, scenes: Scenes, steps: int, seed: int) -> None:
    """Train the head and the whole backbone on the boxes of `scenes`."""
    heat, labels, box = map(torch.tensor, targets(scenes, model.vit.patch))
    wanted = heat[..., None] * one_hot(labels, CLASSES)
    wanted, heat, box = (part.to(images) for part in (wanted, heat, box))
    batches = np.random.default_rng(seed).integers(len(images), size=(steps, BATCH))
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    for step, rows in resumable(enumerate(batches), model, optimiser):
        schedules.set_rate(optimiser, LR * schedules.triangle(step, steps, rise=steps / 10))
        logits, guess = model(images[rows])
        loss = CLASSES * binary_cross_entropy_with_logits(logits, wanted[rows])
        loss = loss + (heat[rows] * (guess - box[rows]).abs().sum(-1)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


@torch.no_grad()
def detect(model: Detector, images: Tensor) -> Found:
    """Every patch proposes a box, and overlapping proposals give way to the best."""
    logits, guess = map(torch.cat, zip(*map(model, images.split(64)), strict=True))
    chances, patch = logits.sigmoid().cpu().numpy(), model.vit.patch
    offsets, log_sizes = np.split(guess.cpu().numpy(), 2, -1)
    centres = patch_centres(images.shape[-1], patch) + patch * offsets
    half = patch * np.exp(log_sizes.clip(max=5)) / 2
    boxes = np.concatenate([centres - half, centres + half], -1)
    return suppress(Found(boxes, chances.argmax(-1), chances.max(-1)))


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The intersection of boxes over their union."""
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(-1)
    return shared / (sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b)) - shared)


def suppress(found: Found) -> Found:
    """Greedy non-maximum suppression, whatever the class, in all the images at once."""
    best = np.argsort(-found.scores, kind="stable")[:, :KEPT]
    order = np.arange(len(best))[:, None], best
    boxes, labels, scores = (part[order] for part in found)
    for k in range(scores.shape[1]):
        near = overlaps(boxes[:, k, None], boxes[:, k + 1 :]) > OVERLAP
        scores[:, k + 1 :][near & (scores[:, k, None] > 0)] = 0
    return Found(boxes, labels, scores)


def average_precision(found: Found, scenes: Scenes) -> tuple[float, float]:
    """COCO's AP in percent, averaged over the classes: at IoU 0.5, and over 0.5 to 0.95."""
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = _coco(Found(scenes.boxes, scenes.labels, 1.0 * (scenes.labels >= 0)))
        judge = COCOeval(truth, _coco(found), "bbox")
        judge.params.areaRng, judge.params.maxDets = [[0, 1e10]], [100]
        judge.evaluate()
        judge.accumulate()
    precision = judge.eval["precision"]  # [IoU, recall, class, ...]; -1 for an absent class
    loose, strict = (100 * float(p[p >= 0].mean()) for p in (precision[0], precision))
    return loose, strict


def _coco(found: Found) -> Any:
    from pycocotools.coco import COCO

    notes: list[dict[str, Any]] = []
    for image, k in np.argwhere(found.scores > 0.01).tolist():
        x, y, right, bottom = found.boxes[image, k].tolist()
        notes.append(
            {"id": len(notes) + 1, "image_id": image, "category_id": int(found.labels[image, k])}
            | {"bbox": [x, y, right - x, bottom - y], "area": (right - x) * (bottom - y)}
            | {"score": float(found.scores[image, k]), "iscrowd": 0}
        )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(found.scores))],
        "categories": [{"id": label} for label in range(found.labels.max() + 1)],
        "annotations": notes,
    }
    coco.createIndex()
    return coco
