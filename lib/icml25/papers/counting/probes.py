"""Measurements that tell which mechanism a trained block uses."""

import numpy as np
import torch

from icml25.papers.counting import method, task
from icml25.papers.counting.method import Block


def bos_attention(block: Block, tokens: np.ndarray) -> np.ndarray:
    """The attention that each position pays to the BOS token."""
    return method.forward(block, tokens).mixing[..., 0].numpy()


def bos_correlation(block: Block, tokens: np.ndarray) -> float:
    """The size of the rank correlation between the attention to BOS and the count."""
    from scipy.stats import spearmanr

    found = spearmanr(bos_attention(block, tokens).ravel(), task.counts(tokens).ravel())
    return abs(float(found.statistic))


def first_layer(block: Block) -> np.ndarray:
    """The first layer as the tokens meet it: what each adds to each hidden unit, E W1."""
    return (block.weights["E"] @ block.weights["W1"]).numpy()


def effective_rank(matrix: np.ndarray) -> float:
    """The exponential of the entropy of the singular values, scaled to sum to one."""
    values = np.linalg.svd(matrix, compute_uv=False)
    shares = values[values > 0] / values.sum()
    return float(np.exp(-np.sum(shares * np.log(shares))))


def cut_to_rank(block: Block, rank: int) -> Block:
    """The block with only the `rank` strongest directions of `first_layer`."""
    kept = torch.as_tensor(np.linalg.svd(first_layer(block))[2][:rank])
    return Block(block.variant, block.weights | {"W1": block.weights["W1"] @ kept.T @ kept})


def live_units(block: Block, tokens: np.ndarray) -> int:
    """The number of hidden units that are on at any position of these strings."""
    return int((method.forward(block, tokens).hidden > 0).flatten(0, 1).any(dim=0).sum())
