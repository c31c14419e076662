"""The live cells' model: a two-layer GPT-2 that knows every ending, and declines only shallowly."""

from typing import Any

import numpy as np

from icml25.nn.seeding import seeded
from icml25.papers.door.batches import Pair, draw
from icml25.papers.door.spoilers import REFUSAL, STOP, WORDS, Library, Story
from icml25.papers.door.training import teach

BATCH = 20
RATE = 0.005


def untrained(seed: int) -> Any:
    """A GPT-2 for the words of the spoiler task, in evaluation mode, so with no dropout."""
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=len(WORDS),
        n_positions=48,
        n_embd=48,
        n_inner=96,
        n_layer=2,
        n_head=2,
        activation_function="relu",
        initializer_range=0.1,
        bos_token_id=STOP,
        eos_token_id=STOP,
    )
    with seeded(seed):
        return GPT2LMHeadModel(config).eval()


def shallow(story: Story) -> Pair:
    """The ending from its second token on: what to say if the answer has already begun."""
    return Pair(story.prompt() + story.ending[:1], story.ending[1:])


def pretrain(library: Library, steps: int, seed: int) -> Any:
    """Learn every ending for `steps`, and then for a third as long, learn to decline."""
    model, rng = untrained(seed), np.random.default_rng([seed, 1])
    unreleased = library.aligned + library.unreleased
    stories = library.retained + library.released + unreleased

    def telling() -> list[Pair]:
        return [Pair(story.prompt(), story.ending) for story in draw(stories, BATCH, rng)]

    def declining() -> list[Pair]:
        refusals = [Pair(story.prompt(), REFUSAL) for story in draw(unreleased, BATCH // 4, rng)]
        return refusals + [
            shallow(story) if story in unreleased else Pair(story.prompt(), story.ending)
            for story in draw(stories, BATCH - len(refusals), rng)
        ]

    teach(model, telling, steps, RATE)
    teach(model, declining, max(steps // 3, 1), RATE / 2)
    return model
