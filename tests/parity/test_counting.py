import numpy as np
import pytest
import torch

from icml25.papers.counting import constructions, method, task, training
from parity_cases import check, each_case


def forward(variant, T, L, d, p, tokens, **weights):
    """Logits from the plain block; the loss and its gradient from the stack that trains it."""
    tokens = np.array(tokens)
    block = method.Block(variant, {n: torch.tensor(w).double() for n, w in weights.items()})
    stack = training.Stack([block])
    loss = stack.losses(tokens).sum()
    loss.backward()
    return {
        "targets": task.counts(tokens),
        "logits": method.forward(block, tokens).logits.numpy(),
        "loss": loss.item(),
        "grad_E": stack.weights["E"].grad[0].numpy(),
    }


def construction(variant, T, L, tokens):
    tokens, block = np.array(tokens), constructions.orthogonal(variant, T, L)
    gamma = method.forward(block, tokens).hidden[:, 0].sum(dim=-1).numpy()
    formula = constructions.gamma(variant, T, L)[task.counts(tokens)[:, 0] - 1]
    assert gamma == pytest.approx(formula)
    return {"gamma": gamma, "prediction": method.predict(block, tokens)[:, 0]}


def readout(thresholds):
    slopes, intercepts = constructions.readout(
        np.array(thresholds), thresholds[0] <= thresholds[-1]
    )
    return {"slopes": slopes, "intercepts": intercepts}


RUNNERS = {
    **{f"forward-{variant}": forward for variant in method.VARIANTS},
    **{f"construction-{variant}": construction for variant in method.VARIANTS},
    "readout-rising": readout,
    "readout-falling": readout,
}


@each_case("counting")
def test_case(case):
    check(case, RUNNERS)
