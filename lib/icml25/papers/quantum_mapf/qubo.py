"""The selection as a QUBO, in three forms, and the selector that hands it to a sampler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dimod
import numpy as np
from scipy import sparse

from icml25.papers.quantum_mapf.master import Master

FORMS = ("conflict", "half", "slack")
# Any hotter, and most bits flip at every sweep, which is slow and teaches the annealer nothing.
COOLING = (2.0, 15.0)


def clash_graph(master: Master) -> sparse.csr_array:
    """C [path, path]: 1 where paths of two agents share a row."""
    shared = (master.uses.T @ master.uses).tocoo()
    apart = master.owners[shared.row] != master.owners[shared.col]
    return sparse.csr_array(
        (np.ones(apart.sum()), (shared.row[apart], shared.col[apart])), shared.shape
    )


def penalty(master: Master, known: np.ndarray | None = None) -> float:
    """W: more than the delay of a known choice, or else of any."""
    delays = master.delays
    return float(-master.least(-delays).sum() if known is None else delays @ known) + 1


def qubo(master: Master, form: str, known: np.ndarray | None = None) -> dimod.BQM:
    """Bit i is path i, and any slack bits follow. A feasible choice's energy is its delay."""
    uses, choices, count = master.uses, master.choices, len(master.rows)
    if form == "slack":  # ‖Dz + s − 1‖²
        uses = sparse.hstack([uses, sparse.eye_array(count)])
        choices = sparse.hstack([choices, sparse.csr_array((choices.shape[0], count))])
        square, linear, constant = uses.T @ uses, -2 * uses.sum(0), count
    elif form == "half":  # ‖Dz − ½‖², less its least value, over 2
        square, linear, constant = uses.T @ uses / 2, -uses.sum(0) / 2, 0
    else:  # zᵀCz, over 2
        square, linear, constant = clash_graph(master) / 2, 0, 0
    square = (square + choices.T @ choices).tocoo()  # and (Σz − 1)² for each agent
    linear = linear - 2 * choices.sum(0) + square.diagonal()  # a bit is its own square
    weight, upper = penalty(master, known), square.row < square.col
    return dimod.BQM.from_numpy_vectors(
        weight * linear + np.pad(master.delays, (0, len(linear) - len(master.costs))),
        (square.row[upper], square.col[upper], 2 * weight * square.data[upper]),
        weight * (constant + choices.shape[0]),
        dimod.BINARY,
    )


@dataclass
class Sampling:
    """The selector that asks a `dimod` sampler. It proves nothing.

    `cooling` is an annealer's first and last inverse temperature, in units of 1 / W.
    """

    sampler: Any
    form: str = "conflict"
    options: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    cooling: tuple[float, float] | None = None

    def samples(self, master: Master, known: np.ndarray | None) -> np.ndarray:
        """[sample, path]."""
        self.seed += 1
        options: dict[str, Any] = {}
        if "seed" in getattr(self.sampler, "parameters", ()):
            options["seed"] = self.seed % 2**31
        if self.cooling:
            options["beta_range"] = [beta / penalty(master, known) for beta in self.cooling]
        found = self.sampler.sample(qubo(master, self.form, known), **options | dict(self.options))
        columns = [found.variables.index(i) for i in range(len(master.costs))]
        return np.repeat(found.record.sample[:, columns], found.record.num_occurrences, 0)

    def __call__(self, master: Master, known: np.ndarray | None) -> tuple[np.ndarray | None, float]:
        z = self.samples(master, known)
        z = z[master.allows(z)]
        return z[(z @ master.costs).argmin()].astype(int) if len(z) else None, 0


def annealing(
    form: str = "conflict",
    seed: int = 0,
    reads: int = 10,
    sweeps: int = 200,
    cooling: tuple[float, float] | None = COOLING,
) -> Sampling:
    """Simulated annealing, which is classical. With no `cooling`, the sampler chooses its own."""
    from dwave.samplers import SimulatedAnnealingSampler

    options = {"num_reads": reads, "num_sweeps": sweeps}
    return Sampling(SimulatedAnnealingSampler(), form, options, 100_000 * seed, cooling)
