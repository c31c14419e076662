"""A converted network: running it for T steps, and counting its spikes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, fx, nn

from icml25.errors import InputError
from icml25.papers.tpp_snn import method
from icml25.papers.tpp_snn.baselines import integrate_and_fire
from icml25.papers.tpp_snn.graph import Walk, depth, spare_inputs

# A neuron may write its spikes over its currents, which are still in the cache.
NEURONS: dict[str, Callable[[Tensor, torch.Generator], Tensor]] = {
    "tpp": method.two_phase,
    "tpp-half": lambda currents, generator: method.two_phase(currents, generator, start=0.5),
    "rounded": lambda currents, _: method.rounded(currents),
    "plain": lambda c, _: integrate_and_fire(c, out=c),
    "half": lambda c, _: integrate_and_fire(c, start=0.5, out=c),
    "rts": lambda c, _: integrate_and_fire(c, shift=0.5 / len(c), out=c),
}
TWO_PHASE = ("tpp", "tpp-half", "rounded")
PASS = 128  # steps times examples in one pass


@dataclass(frozen=True)
class Activity:
    """The `output`, averaged over the steps, and the mean `spikes` of one example.

    `spikes` has a row for each layer, and a column for each step.
    """

    output: Tensor
    spikes: pd.DataFrame


class SpikingNetwork(nn.Module):
    """What `convert` returns. Call it as you would the model. No charge outlasts a call.

    It has the `steps` and the `neuron` that you chose, and each layer's entry in `thresholds`.
    """

    def __init__(
        self,
        graph: fx.GraphModule,
        relus: Mapping[str, str],
        thresholds: Mapping[str, float],
        neuron: str,
        steps: int,
        shuffle: bool,
        seed: int,
    ) -> None:
        super().__init__()
        self.steps, self.neuron, self.thresholds = steps, neuron, dict(thresholds)
        self._graph, self._relus, self._shuffle = graph, dict(relus), shuffle
        self._spare = spare_inputs(graph, relus)
        self._seeds = np.random.default_rng(seed)

    @property
    def latency(self) -> int:
        """The steps from the first input to the last output, if a spike itself takes no time.

        A two-phase or shuffled layer must see all `steps` before it can pass anything on.
        """
        waits = self._shuffle or self.neuron in TWO_PHASE
        return self.steps * (1 + waits * depth(self._graph, self._relus))

    def forward(self, x: Any) -> Tensor:
        """The output for a batch, averaged over the steps. A random neuron draws anew each time."""
        return self._simulate(x, lambda name, spikes: None)

    def run(self, x: Any) -> Activity:
        """The output for a batch, and its spikes."""
        counts = dict.fromkeys(self.thresholds, torch.zeros(self.steps, dtype=torch.float64))

        def count(name: str, spikes: Tensor) -> None:
            fired = spikes.sum(dim=tuple(range(1, spikes.ndim)), dtype=torch.float32)
            counts[name] = counts[name] + fired.cpu()

        output = self._simulate(x, count)
        table = torch.stack(list(counts.values())).numpy() / len(output)
        steps = pd.RangeIndex(1, self.steps + 1, name="step")
        return Activity(output, pd.DataFrame(table, pd.Index(list(counts), name="layer"), steps))

    def spike_trains(self, x: Any) -> dict[str, Tensor]:
        """Whether each neuron fired, by layer: [step, example, ...], at a byte each."""
        parts: dict[str, list[Tensor]] = {name: [] for name in self.thresholds}
        self._simulate(x, lambda name, spikes: parts[name].append(spikes.bool()))
        return {name: torch.cat(chunks, dim=1) for name, chunks in parts.items()}

    def train(self, mode: bool = True) -> "SpikingNetwork":
        """Stay in evaluation mode: a converted network is not trained."""
        return super().train(False)

    @torch.no_grad()
    def _simulate(self, x: Any, watch: Callable[[str, Tensor], None]) -> Tensor:
        x, T = as_batch(x, "x", self._graph), self.steps
        generator = torch.Generator(x.device).manual_seed(int(self._seeds.integers(2**62)))

        def fire(name: str, currents: Tensor) -> Tensor:
            # Layers take turns, each with all its steps: these lie along the batch axis.
            theta = self.thresholds[name]
            scaled = currents.div_(theta) if name in self._spare else currents / theta
            spikes = NEURONS[self.neuron](scaled.unflatten(0, (T, -1)), generator)
            if self._shuffle:
                spikes = method.shuffle(spikes, generator)
            watch(name, spikes)
            return spikes.flatten(0, 1).mul_(theta)

        walk, outputs = Walk(self._graph, self._relus, fire), []
        for chunk in x.split(max(PASS // T, 1)):
            try:
                output = walk.run_repeated(chunk, T)
                outputs.append(output.unflatten(0, (T, len(chunk))).mean(dim=0))
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, ValueError, IndexError) as error:
                raise InputError(
                    f"The model fails on x of shape {tuple(x.shape)}: {error}"
                ) from error
        return torch.cat(outputs)


def as_batch(x: Any, name: str, model: nn.Module) -> Tensor:
    """`x` as finite numbers of the model's type, on its device."""
    try:
        batch = x.detach() if isinstance(x, Tensor) else torch.tensor(np.ascontiguousarray(x))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be a tensor or an array of numbers.") from None
    if batch.ndim < 2 or not batch.numel():
        raise InputError(f"{name} must be a batch of examples, not of shape {tuple(batch.shape)}.")
    batch = batch.to(next(model.parameters(), torch.zeros(1, device=batch.device)))
    if not batch.isfinite().all():
        raise InputError(f"{name} has a value that is not finite.")
    return batch
