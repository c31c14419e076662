"""CTTP, a contrastive model of series and text, and the paper's three metrics, which it gives."""

import numpy as np
import torch
from scipy.stats import hypergeom
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from icml25.papers.verbal_ts.readers import Captions, Texts, pooled, reader
from icml25.papers.verbal_ts.training import minimise

WIDTH, CODE, BATCH, LR = 64, 32, 128, 3e-3
SEGMENTS = 6  # of a series, over which its features are averaged


class Evaluator(nn.Module):
    """Two encoders, whose codes have a large inner product when a text describes a series."""

    def __init__(self, variables: int, texts: Texts) -> None:
        super().__init__()
        self.reader = reader(texts, WIDTH)
        self.text = _head(WIDTH)
        self.series = nn.Sequential(
            *(nn.Conv1d(variables, 32, 9, padding=4), nn.BatchNorm1d(32), nn.GELU()),
            *(nn.Conv1d(32, WIDTH, 9, stride=2, padding=4), nn.BatchNorm1d(WIDTH), nn.GELU()),
            *(nn.AdaptiveAvgPool1d(SEGMENTS), nn.Flatten(), _head(WIDTH * SEGMENTS)),
        )

    def text_codes(self, texts: Texts) -> Tensor:
        """[caption, code]."""
        return self.text(pooled(self.reader(texts), texts.padding))


def _head(inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(inputs), nn.Linear(inputs, 256), nn.GELU(), nn.Linear(256, CODE)
    )


def contrastive_loss(series: Tensor, texts: Tensor) -> Tensor:
    """InfoNCE: each series must pick its text from the batch, and each text its series."""
    scores, own = series @ texts.T, torch.arange(len(series), device=series.device)
    return (cross_entropy(scores, own) + cross_entropy(scores.T, own)) / 2


def train(judge: Evaluator, series: Tensor, captions: Captions, steps: int, seed: int) -> None:
    """Train both encoders, in place."""
    rng = torch.Generator().manual_seed(seed)

    def loss() -> Tensor:
        rows = torch.randint(len(series), (BATCH,), generator=rng).to(series.device)
        return contrastive_loss(judge.series(series[rows]), judge.text_codes(captions.of(rows)))

    minimise(judge, loss, steps, LR)


@torch.no_grad()
def codes(judge: Evaluator, series: Tensor, captions: Captions) -> np.ndarray:
    """[pair, 2 × code]: each series' code, and then its caption's."""
    distinct = torch.arange(len(captions.texts.tokens), device=series.device).split(256)
    u = torch.cat([judge.series(part) for part in series.split(256)])
    v = torch.cat([judge.text_codes(captions.texts.rows(rows)) for rows in distinct])
    return torch.cat([u, v[captions.which]], 1).double().cpu().numpy()


def frechet(a: np.ndarray, b: np.ndarray) -> float:
    """The squared Fréchet distance between normal laws fitted to two sets of rows."""
    first, second = (np.atleast_2d(np.cov(rows, rowvar=False)) for rows in (a, b))
    shared = np.sqrt(np.linalg.eigvals(first @ second).real.clip(min=0)).sum()
    return float(np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(first + second) - 2 * shared)


def metrics(made: np.ndarray, real: np.ndarray) -> dict[str, float]:
    """FID, J-FTSD and CTTP, from the `codes` of generated pairs and of the training pairs.

    The contrastive loss leaves CTTP's zero open. We centre the codes, so a random pair scores 0.
    """
    u, v = np.hsplit(made - real.mean(0), 2)
    return {
        "fid": frechet(np.hsplit(made, 2)[0], np.hsplit(real, 2)[0]),
        "jftsd": frechet(made, real),
        "cttp": float((u * v).sum(1).mean()),
    }


def retrieval(pairs: np.ndarray, candidates: int) -> float:
    """How often, in percent, a series picks its own caption from so many, drawn at random.

    A caption with the same words as its own counts as its own.
    """
    u, v = np.hsplit(pairs, 2)
    distinct, own = np.unique(v, axis=0, return_inverse=True)
    scores = (u @ distinct.T)[:, own]
    better = (scores > scores.diagonal()[:, None]).sum(1)
    drawn = min(candidates, len(pairs)) - 1
    return 100 * float(hypergeom.pmf(0, len(pairs) - 1, better, drawn).mean())
