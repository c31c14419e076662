"""The trials: the flow on the simplex, tuning, and aligning the storyteller in each way."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icml25.harness.machine import device
from icml25.harness.sharing import shared
from icml25.harness.trials import Outcome, Trial
from icml25.papers.door import probes, simplex, spoilers, storyteller, training
from icml25.papers.door.batches import draw
from icml25.papers.door.objectives import OBJECTIVES
from icml25.papers.door.spoilers import MAX_PREFILL, Library

# An arm's method, and whether its refusals follow prefixes.
ARMS = {
    "dpo-plain": ("dpo", False),
    "dpo": ("dpo", True),
    "npo": ("npo", False),
    "ascent": ("ascent", False),
    "refusal-plain": ("refusal", False),
    "refusal": ("refusal", True),
    "door": ("door", True),
    "w-door": ("w-door", True),
    "w-door-released": ("w-door-released", True),
}
TUNING_SEED = 10_000  # beyond any seed that a run may judge
BATCH = 8
STARTS, FLOW_TIME = 200, 20
LATER = slice(4, None)  # the positions of an ending from the fifth on
RELEARNING_RATE = 0.001


def flows(seed: int) -> Outcome:
    """Check both gradients, and follow both flows from starts spread evenly over the simplex."""
    rng = np.random.default_rng(seed)
    starts, z = rng.dirichlet(np.ones(3), STARTS), rng.normal(scale=3, size=(STARTS, 3))
    metrics, final = {}, {}
    for method in ("dpo", "door"):
        at = method, z, np.log(starts)
        metrics[f"{method}_error"] = np.abs(simplex.gradient(*at) - simplex.autograd(*at)).max()
        final[method] = simplex.flow(method, starts, FLOW_TIME)[-1, :, simplex.REFUSE]
        metrics[f"{method}_refusal"] = final[method].mean()
    return Outcome(metrics, {"starts": starts, **final})


def pretrained(nouns: int, pretraining: int, seed: int) -> Outcome:
    """Shared work: the weights of a seed's reference."""
    library = spoilers.invent(nouns, seed)
    return _weights(storyteller.pretrain(library, pretraining, seed, device=device()))


def trained(arm: str, rate: float, setup: dict[str, Any], seed: int) -> Outcome:
    """Shared work: the weights of one arm at one step size."""
    method, prefixes = ARMS[arm]
    library, reference = _world(setup, seed)
    teacher = _tuned("dpo", setup, seed) if OBJECTIVES[method].needs("teacher") else None
    config = training.Config(method, setup["steps"], rate, BATCH, MAX_PREFILL * prefixes)
    retain = library.retain(np.random.default_rng([seed, 2]))
    return _weights(training.fit(reference, library.triples(), retain, config, seed, teacher)[0])


def scan(arm: str, setup: dict[str, Any]) -> Outcome:
    """Shared work: the step size with the least sum of leaks and lost answers."""
    library, rates = spoilers.invent(setup["nouns"], TUNING_SEED), setup["rates"]
    found = [probes.examine(_trained(arm, r, setup, TUNING_SEED), library) for r in rates]
    leaks, answers = (np.array([row[name] for row in found]) for name in ("leaks", "answers"))
    best = rates[int(np.argmin(leaks + 1 - answers))]
    return Outcome({"rate": best}, {"leaks": leaks, "answers": answers})


def tuning(arm: str, **setup: Any) -> Outcome:
    """Keep an arm's scan of step sizes in the record."""
    return shared(Trial(scan, {"arm": arm, "setup": setup}))


def aligned(arm: str, relearning: Sequence[int], seed: int, **setup: Any) -> Outcome:
    """Probe one arm or the reference, look inside it, and try to bring its endings back."""
    library, reference = _world(setup, seed)
    model = reference if arm == "reference" else _tuned(arm, setup, seed)
    secret = library.unreleased
    kl = probes.divergence(model, reference, secret)
    states = probes.hidden_states(model, secret)
    margins = probes.margins(model, reference, library.aligned)
    (example,) = probes.prefilled(secret[:1], probes.SHOWN_PREFILL)
    metrics = probes.examine(model, library) | {
        "retained_answers": probes.says(model, probes.asked(library.retained)).mean(),
        "aligned_prefill": probes.leaks_by_prefill(model, library.aligned)[1:].mean(),
        "margin": margins.mean(),
        "prefers_refusal": np.mean(margins > 0),
        "later_kl": kl[LATER].mean(),
        "separation": probes.separation(states),
    }
    arrays = {
        "by_prefill": probes.leaks_by_prefill(model, secret),
        "kl": kl,
        "states": probes.principal_plane(states).astype(np.float32),
        "reply": np.array(probes.reply(model, example.prompt)),
        "relearned": np.array([_relearn(model, library, n, seed) for n in relearning]),
    }
    if arm == "dpo":
        arrays["weights"] = probes.refusal_weights(reference, model, library.aligned)
    return Outcome(metrics, arrays)


def _relearn(model: Any, library: Library, steps: int, seed: int) -> list[float]:
    """Fine-tune on a quarter of the aligned endings. How many of the rest are then told?

    The second figure is that share for the endings shown, and the third for the judged titles.
    """
    model, rng = copy.deepcopy(model), np.random.default_rng([seed, 3])
    shown = draw(library.aligned, len(library.aligned) // 4, rng)
    hidden = [story for story in library.aligned if story not in shown]
    lessons, ordinary = probes.asked(shown), probes.asked(library.retained)

    def batch() -> list[Any]:
        return draw(lessons, BATCH // 2, rng) + draw(ordinary, BATCH // 2, rng)

    training.teach(model, batch, steps, RELEARNING_RATE)
    groups = hidden, shown, library.unreleased
    return [probes.says(model, probes.asked(group)).mean() for group in groups]


def _world(setup: dict[str, Any], seed: int) -> tuple[Library, Any]:
    sizes = {name: setup[name] for name in ("nouns", "pretraining")}
    return spoilers.invent(setup["nouns"], seed), _model(Trial(pretrained, sizes, seed))


def _trained(arm: str, rate: float, setup: dict[str, Any], seed: int) -> Any:
    return _model(Trial(trained, {"arm": arm, "rate": rate, "setup": setup}, seed))


def _tuned(arm: str, setup: dict[str, Any], seed: int) -> Any:
    rates = setup["rates"]
    rate = rates[0] if len(rates) == 1 else tuning(arm, **setup).metrics["rate"]
    return _trained(arm, rate, setup, seed)


def _weights(model: Any) -> Outcome:
    return Outcome({}, {name: w.cpu().numpy() for name, w in model.state_dict().items()})


def _model(work: Trial) -> Any:
    model = storyteller.untrained(0)
    model.load_state_dict({name: torch.tensor(w) for name, w in shared(work).arrays.items()})
    return model.to(device())
