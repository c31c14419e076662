"""Captions for Synth-U, from templates of our own."""

import numpy as np

# For each part of a plan, the words for each of its values.
USUAL = (
    ("linear", "quadratic", "exponential", "logistic"),
    ("up", "down"),
    ("no cycles", "one cycle", "two cycles", "four cycles"),
    ("no", "slow", "medium", "rapid"),
    ("", "A peak", "A sag", "A double peak"),
    ("at the start", "in the middle", "at the end"),
)
NEW = (
    ("straight", "parabolic", "explosive", "sigmoid"),
    ("higher", "lower"),
    ("zero periods", "a single period", "2 periods", "4 periods"),
    ("zero", "sluggish", "moderate", "quick"),
    ("", "A spike", "A dip", "A twin spike"),
    ("at the beginning", "at the centre", "at the finish"),
)
NEW_WORDS, REVERSED = REWORDINGS = ("new words", "reversed")  # which training never shows


def describe(plan: np.ndarray, rewording: str | None = None) -> str:
    """A sentence for the trend, the season and the fast wave, and one for each shapelet."""
    trends, directions, seasons, ripples, shapes, places = NEW if rewording == NEW_WORDS else USUAL
    trend, direction, season, fast, *shapelets = plan
    sentences = [
        f"The trend is {trends[trend]} and goes {directions[direction]}.",
        f"The season has {seasons[season]}.",
        f"There are {ripples[fast]} ripples.",
        *(f"{shapes[k]} comes {place}." for k, place in zip(shapelets, places, strict=True) if k),
    ]
    return " ".join(sentences[:: -1 if rewording == REVERSED else 1])
