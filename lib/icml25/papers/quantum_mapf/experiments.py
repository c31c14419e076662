"""The trials: each solver on an instance, and each QUBO on fixed pools."""

import math
from itertools import islice

import dimod
import numpy as np

from icml25.harness.trials import Outcome
from icml25.papers.quantum_mapf import baselines, master, method, qubo, solving, worlds
from icml25.papers.quantum_mapf.conflict_search import conflict_based
from icml25.papers.quantum_mapf.instance import Instance
from icml25.papers.quantum_mapf.master import Master
from icml25.papers.quantum_mapf.qaoa import spectrum

ANNEALED, EXACT, LAZY = "QP, annealed", "QP, HiGHS", "QCP, HiGHS"
LAZY_ANNEALED = "QCP, annealed"
SOLVERS = (EXACT, LAZY, ANNEALED, LAZY_ANNEALED)
SWEEPS, READS = (10, 100, 1000), 20
POOL_ROUNDS = 5  # that make the pools on which the forms are compared


def generation(name: str, agents: int, solvers: list[str], rounds: int, seed: int) -> Outcome:
    """Each solver's cost and bound, and the sizes of the first one's last QUBO."""
    instance = worlds.instance(name, agents, seed)
    found: dict[str, float] = {"alone": sum(instance.alone)}
    arrays = {}
    for solver in solvers:
        select = master.exactly if solver in (EXACT, LAZY) else qubo.annealing(seed=seed)
        lazy = solver in (LAZY, LAZY_ANNEALED)
        plan, last = solving.run(instance, select, rounds, lazy, seed)
        found[f"{solver}: cost"] = math.nan if plan.cost is None else plan.cost
        found[f"{solver}: bound"] = plan.lower_bound
        found[f"{solver}: rows"] = len(last.rows) if last else 0
        arrays[solver] = np.array(plan.history, np.float32)
        if solver == solvers[0] and last and plan.paths:
            horizon = max(map(len, plan.paths)) - 1
            found["largest part"] = max(len(paths) for paths, _ in last.parts())
            found["cells and times"] = instance.agents * int(instance.free.sum()) * (horizon + 1)
            found["reachable ones"] = len(baselines.places(instance, horizon))
    return Outcome(found, arrays)


def optimum(name: str, agents: int, nodes: int, seed: int) -> Outcome:
    """Conflict-based search. At its limit there is only a bound."""
    plan, bound = conflict_based(instance := worlds.instance(name, agents, seed), nodes)
    return Outcome(
        {"optimum": solving.checked_cost(instance, plan) if plan else math.nan, "floor": bound}
    )


def heuristics(name: str, agents: int, tries: int, seed: int) -> Outcome:
    """Prioritised planning, and the neighbourhood search from its plan."""
    instance = worlds.instance(name, agents, seed)
    if (first := baselines.prioritised(instance, seed)) is None:
        return Outcome({"prioritised": math.nan, "neighbourhoods": math.nan})
    plans = {
        "prioritised": first,
        "neighbourhoods": baselines.neighbourhoods(instance, first, tries, seed),
    }
    return Outcome({key: solving.checked_cost(instance, plan) for key, plan in plans.items()})


def pooled(instance: Instance, rounds: int, seed: int) -> Master | None:
    """The largest part of the selection problem after some rounds, if it has a row and a plan."""
    first = baselines.prioritised(instance, seed)
    *_, last = islice(method.rounds(instance, first, master.exactly, False, seed), rounds)
    part = max((part for _, part in last.master.parts()), key=lambda part: len(part.costs))
    return part if last.plan and len(part.rows) else None


def is_right(model: dimod.BQM, part: Master) -> bool:
    """Whether the QUBO's lowest strings are just the cheapest feasible choices, by enumeration."""
    strings, energies = spectrum(model)
    z = strings[:, [model.variables.index(i) for i in range(len(part.costs))]]
    costs = np.where(part.allows(z), z @ part.costs, np.inf)
    lowest, cheapest = (z[values <= values.min() + 1e-9] for values in (energies, costs))
    return set(map(bytes, lowest)) == set(map(bytes, cheapest))


def enumeration(count: int, seed: int) -> Outcome:
    """On `count` small pools: the QUBOs that are wrong, at the derived weight and with none."""
    wrong, done = dict.fromkeys((*qubo.FORMS, "no rows"), 0), 0
    for i in range(100 * count):
        part = pooled(worlds.scattered((4, 4), 0.15, 3, 100_000 * seed + i), 2, seed)
        if part and len(part.costs) + len(part.rows) <= 16:
            for form in qubo.FORMS:
                models = (qubo.qubo(part, form, known) for known in (None, master.exactly(part)[0]))
                wrong[form] += not all(is_right(model, part) for model in models)
            bare = qubo.qubo(part.keeping(np.zeros(len(part.rows), bool)), "conflict")
            wrong["no rows"] += not is_right(bare, part)
            if (done := done + 1) == count:
                break
    return Outcome(wrong | {"pools": done})


def forms(names: list[str], agents: list[int], seed: int) -> Outcome:
    """On the same pools, each form's optimal samples [form, sweeps] and its bits, and HiGHS."""
    instances = (worlds.instance(name, count, seed) for name in names for count in agents)
    rows, bits, sizes = [], [], []
    for part in filter(None, (pooled(instance, POOL_ROUNDS, seed) for instance in instances)):
        best = master.exactly(part)[1]
        samplers = (qubo.annealing(f, seed, READS, n, None) for f in qubo.FORMS for n in SWEEPS)
        samples = np.array([sampler.samples(part, None) for sampler in samplers])
        costs = np.array([np.where(part.allows(z), z @ part.costs, np.inf) for z in samples])
        rows.append((costs - round(best)).reshape(len(qubo.FORMS), len(SWEEPS), READS))
        bits.append([qubo.qubo(part, form).num_variables for form in qubo.FORMS])
        sizes.append(part.owners.max() + 1)
    shape = (len(rows), len(qubo.FORMS), len(SWEEPS), READS)
    arrays = {
        "above": np.reshape(rows, shape).astype(np.float32),
        "bits": np.reshape(bits, shape[:2]),
    }
    return Outcome({"pools": len(rows)}, arrays | {"agents": np.array(sizes)})
