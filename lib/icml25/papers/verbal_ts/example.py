"""The trained model that the record keeps, so that the chapter can generate with no download."""

from typing import Any, NamedTuple

import torch

from icml25.harness.trials import Results
from icml25.papers.verbal_ts import readers, synth_u
from icml25.papers.verbal_ts.api import SeriesGenerator, build
from icml25.papers.verbal_ts.data import SYNTH_U
from icml25.papers.verbal_ts.experiments import PATCHES, WORDS
from icml25.papers.verbal_ts.method import Model


class Example(NamedTuple):
    """VerbalTS with learned words: as a user would hold it, and with its parts in view."""

    generator: SeriesGenerator
    model: Model
    vocabulary: list[str]

    def spell(self, *captions: str) -> readers.Texts:
        """The model's input for these captions."""
        return readers.spell(captions, self.vocabulary)


def example(results: Results) -> Example:
    """Seed 0's model, from a finished study."""
    (arrays,) = (r.arrays for r in results.select("generator", arm=WORDS) if r.seed == 0)
    state = {
        name.removeprefix("weights."): torch.tensor(value)
        for name, value in arrays.items()
        if name.startswith("weights.")
    }
    known = arrays["vocabulary"].tolist()
    settings: dict[str, Any] = {"shape": (synth_u.LENGTH,), "patches": PATCHES[SYNTH_U]}
    settings |= {"mean": [0], "scale": [1], "encoder": None, "vocabulary": known}
    model = build(settings).eval().requires_grad_(False)
    model.load_state_dict(state)
    return Example(SeriesGenerator(settings, state), model, known)
