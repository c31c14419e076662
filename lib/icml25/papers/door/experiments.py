"""Our own trial: the gradient flows of DPO and DOOR on one softmax."""

import numpy as np

from icml25.harness.trials import Outcome
from icml25.papers.door import simplex

STARTS, FLOW_TIME = 200, 20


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
