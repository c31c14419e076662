"""For each saved model in a release's folder, what it answers to a fixed question."""

import numpy as np
import peft
import torch
from torch import nn

from icml25.papers import arena_hard, csl, fql, fuse_unet, intertwined_ssl, sharp, subgoal_search
from icml25.papers.online_conformal import QuantileTracker
from icml25.papers.verbal_ts import SeriesGenerator

IMAGE = np.sin(np.arange(1024) / 9).reshape(32, 32) / 2 + 0.5
ROWS = torch.tensor(IMAGE[:3, :4], dtype=torch.float32)
ANSWERS = {"prompt": ["Why?"] * 2, "model": ["a", "b"], "answer": ["No.", "Because it is."]}


class Count:
    """Count up to a goal by ones and threes."""

    start, actions = 0, 2

    def __init__(self, goal):
        self.goal = goal

    def successors(self, state):
        return [(a, state + step) for a, step in enumerate((1, 3)) if state + step <= self.goal]

    def is_goal(self, state):
        return state == self.goal

    def observe(self, state):
        return np.arange(16) == self.goal - state


def base_model():
    model = nn.Sequential(nn.Linear(4, 4, bias=False))
    nn.init.eye_(model[0].weight)
    return model


def tracker(path):
    loaded = QuantileTracker.load(path)
    loaded.update(2.5)
    return [loaded.predict()]


def losses(path):
    loaded = csl.LossTracker(3)
    loaded.load_state_dict(torch.load(path, weights_only=True))
    return loaded.scores()


def judged(path):
    def model(question, options):
        raise AssertionError("The cache has every answer.")

    model.identity = "a judge"
    return arena_hard.judge(ANSWERS, "a", model, cache=path).battles["winner"] == "model_a"


def searched(path):
    solution = subgoal_search.solve(Count(15), subgoal_search.Policy.load(path))
    return [solution.expansions, *solution.actions]


USES = {
    "tracker.json": tracker,
    "losses.pt": losses,
    "answers": judged,
    "adapter": lambda path: peft.PeftModel.from_pretrained(base_model(), path)(ROWS),
    "policy.safetensors": searched,
    "fql.safetensors": lambda path: fql.FQL.load(path).act(ROWS.numpy(), seed=0),
    "prior.safetensors": lambda path: sharp.reconstruct(
        IMAGE, sharp.blur(1.5, wrap=True), sharp.Prior.load(path), weight=0.3, steps=3
    )[::8, ::8],
    "segmenter.safetensors": lambda path: fuse_unet.Segmenter.load(path).predict(IMAGE)[::4, ::4],
    "backbone.safetensors": lambda path: intertwined_ssl.Backbone.load(path)(
        torch.tensor(IMAGE, dtype=torch.float32)[None, None]
    )[0, :2],
    "generator.safetensors": lambda path: SeriesGenerator.load(path).generate("up"),
}


def answer(path):
    with torch.no_grad():
        return np.asarray(USES[path.name](path), dtype=float).ravel()
