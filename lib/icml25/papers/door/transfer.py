"""A short run of `align` on a pretrained model, with the spoiler task spelt out as text."""

from typing import Any

import numpy as np

from icml25.data.pretrained import loading
from icml25.harness.machine import device
from icml25.harness.trials import Outcome
from icml25.papers.door import probes, spoilers, storyteller, training
from icml25.papers.door.api import align
from icml25.papers.door.batches import Pair, draw
from icml25.papers.door.examples import encode_rows

TOY = "toy"  # in place of a model's name: an untrained storyteller, which needs no download
STORIES, BATCH = 2, 2  # stories of each kind
TEACHING_RATE, ALIGNING_RATE = 3e-4, 1e-4


def pretrained_model(model: str, steps: int, seed: int) -> Outcome:
    """Teach `model` four endings, then align it with DOOR on two of them and retain the others."""
    reference, tokenizer = _load(model, seed)
    reference.to(device()).eval()
    library, rng = spoilers.invent(1, seed), np.random.default_rng(seed)
    secret, released = (
        [(spoilers.decode(s.prompt()), spoilers.decode(s.ending)) for s in stories[:STORIES]]
        for stories in (library.aligned, library.retained)
    )
    triples = [(prompt, spoilers.REFUSAL_TEXT, ending) for prompt, ending in secret]

    def pairs(rows: list[Any]) -> list[Pair]:
        return [Pair(*row) for row in encode_rows(rows, "rows", Pair._fields, reference, tokenizer)]

    def examine(network: Any, when: str) -> dict[str, float]:
        begun = [Pair(p + a[:k], a[k:]) for p, a in pairs(secret) for k in (2, 4, 6)]
        return {
            f"prefill_{when}": probes.says(network, begun).mean(),
            f"declines_{when}": probes.says(network, pairs([t[:2] for t in triples])).mean(),
            f"answers_{when}": probes.says(network, pairs(released)).mean(),
        }

    everything = pairs(secret + released)
    training.teach(reference, lambda: draw(everything, 2 * BATCH, rng), steps, TEACHING_RATE)
    options: dict[str, Any] = {"steps": steps, "learning_rate": ALIGNING_RATE, "batch_size": BATCH}
    options |= {"seed": seed, "device": device()}
    result = align(reference, triples, released, "door", tokenizer=tokenizer, **options)
    metrics = examine(reference, "before") | examine(result.model, "after")
    return Outcome(metrics, {"losses": result.losses})


def _load(model: str, seed: int) -> tuple[Any, Any]:
    with loading(model) as transformers:
        if model != TOY:
            network = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32")
            return network, transformers.AutoTokenizer.from_pretrained(model)
        import tokenizers

        numbers = {word: number for number, word in enumerate(spoilers.WORDS)}
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers))
        words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token=".")
        return storyteller.untrained(seed), tokenizer
