"""DINOv2's self-distillation, with positions that follow the crop and are masked as content is."""

import copy
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from icml25.nn import schedules
from icml25.nn.checkpoints import resumable
from icml25.nn.precision import uses_bfloat16
from icml25.nn.seeding import seeded
from icml25.papers.intertwined_ssl.networks import FIELD_SIZE, Field, Head, Shape, Token, ViT
from icml25.papers.intertwined_ssl.views import GLOBAL, Config, Views, batches
from icml25.papers.intertwined_ssl.windows import cut

STUDENT_TEMPERATURE = 0.1
TERMS = ("image", "content", "position")


class Learner(nn.Module):
    """The student or the teacher: a ViT, its positions, two mask tokens, and a head a term."""

    def __init__(self, shape: Shape, config: Config) -> None:
        super().__init__()
        self.shape, self.vit = shape, ViT(shape)
        # The usual table of positions is a field with one cell a patch, which every crop fills.
        self.field = Field(shape.width, FIELD_SIZE if config.field else shape.side)
        self.e_mask, self.e_posmask = Token(shape.width), Token(shape.width)
        self.heads = nn.ModuleDict({term: Head(shape.width, config.prototypes) for term in TERMS})

    def forward(self, crops: Tensor, placed: Tensor, masks: Views | None = None) -> Tensor:
        """Features [image, crop, token, width] of crops that lie at `placed` in the field."""
        side = crops.shape[-1] // self.shape.patch
        u = self.vit.content(crops.flatten(0, 1))  # [crop, patch, width]
        p_u = self.field(placed.flatten(0, 1), side, side)  # Section 3.2
        if masks is not None:
            u = self.e_mask(u, masks.content_mask.flatten(0, 1))  # as in Eq. (5)
            p_u = self.e_posmask(p_u, masks.position_mask.flatten(0, 1))  # as in Eq. (4)
        return self.vit(u, p_u).unflatten(0, crops.shape[:2])


def koleo(features: Tensor) -> Tensor:
    """Minus the mean log distance from each unit vector to its nearest neighbour in the batch."""
    unit = F.normalize(features, dim=-1)
    cosines = unit @ unit.mT - 3 * torch.eye(unit.shape[-2], device=unit.device)
    return -(2 - 2 * cosines.amax(-1)).clamp(min=1e-6).log().mean() / 2


def sinkhorn(scores: Tensor, temperature: float) -> Tensor:
    """Sharp distributions over the last axis, which use each prototype equally along the first."""
    shares = (scores / temperature).softmax(-1)
    for _ in range(3):
        shares = shares / (shares.sum(0) + 1e-12)
        shares = shares / shares.sum(-1, keepdim=True)
    return shares


class Distillation(nn.Module):
    """A student, and a teacher that is its moving average."""

    def __init__(self, shape: Shape, config: Config, seed: int) -> None:
        super().__init__()
        with seeded(seed):
            self.student = Learner(shape, config)
        self.teacher, self.config = copy.deepcopy(self.student).requires_grad_(False), config

    def teacher_probs(self, term: str, features: Tensor) -> Tensor:
        """The teacher's distribution over the prototypes, for each token."""
        scores = self.teacher.heads[term](features)
        return sinkhorn(scores.flatten(0, -2), self.config.teacher_temperature).view_as(scores)

    def student_log_probs(self, term: str, features: Tensor) -> Tensor:
        """The logarithm of the student's."""
        return (self.student.heads[term](features) / STUDENT_TEMPERATURE).log_softmax(-1)

    def forward(self, images: Tensor, views: Views) -> dict[str, Tensor]:
        """The terms of Eq. (6), for `images` [image, channel, y, x]."""
        shape, device = self.student.shape, images.device
        big, little = shape.patch * shape.side, shape.patch * (shape.side // 2)
        global_crops = cut(images, views.windows[:, :GLOBAL], big, big) * views.gains[:, :GLOBAL]
        local_crops = (
            cut(images, views.windows[:, GLOBAL:], little, little) * views.gains[:, GLOBAL:]
        )
        with torch.autocast(device.type, torch.bfloat16, uses_bfloat16(device.type)):
            teacher_out = self.teacher(global_crops, views.placed[:, :GLOBAL])  # it has no masks
            student_out = self.student(global_crops, views.placed[:, :GLOBAL], views)
            local_out = self.student(local_crops, views.placed[:, GLOBAL:])

        # Eq. (1): each crop's class token predicts the teacher's for the other global crops.
        cls = torch.cat([student_out[:, :, 0], local_out[:, :, 0]], 1)
        p = self.teacher_probs("image", teacher_out[:, :, 0])
        cross_entropy = -p @ self.student_log_probs("image", cls).mT  # [image, global crop, crop]
        others = 1 - torch.eye(*cross_entropy.shape[1:], device=device)
        loss = {"image": (cross_entropy * others).mean() / others.mean()}

        # Eqs. (4) and (5): each masked patch predicts the teacher's for the same patch.
        for term, m in {"content": views.content_mask, "position": views.position_mask}.items():
            if m.any():
                p = self.teacher_probs(term, teacher_out[:, :, 1:][m])
                log_q = self.student_log_probs(term, student_out[:, :, 1:][m])
                weight = (m / m.sum(-1, keepdim=True))[m]  # a mean within each crop
                loss[term] = -weight @ (p * log_q).sum(-1) / m[..., 0].numel()
        return loss | {"koleo": self.config.lambda_koleo * koleo(cls[:, :GLOBAL].transpose(0, 1))}


def train(model: Distillation, images: Tensor, steps: int, seed: int) -> Iterator[int]:
    """AdamW on the student, which the teacher follows. Yields the number of steps taken."""
    config = model.config
    stream = batches(images, model.student.shape.side, config, np.random.default_rng(seed))
    student, teacher = tuple(model.student.parameters()), tuple(model.teacher.parameters())
    optimiser = torch.optim.AdamW(student, betas=(0.9, 0.95), weight_decay=0.04, fused=True)
    for step, batch in resumable(enumerate(islice(stream, steps)), model, optimiser):
        share = schedules.warm_up(step, steps / 10) * schedules.cosine(step / steps)
        schedules.set_rate(optimiser, config.lr * share)
        optimiser.zero_grad()
        with torch.enable_grad():
            torch.stack(list(model(*batch).values())).sum().backward()
        nn.utils.clip_grad_norm_(student, 3.0)
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(teacher, student, 1 - config.momentum)
        yield step + 1
