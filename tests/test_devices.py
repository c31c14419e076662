"""Every study that uses PyTorch keeps its tensors on the device that it was given."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from icml25 import papers
from icml25.harness import machine, pool, sharing
from icml25.harness.fingerprint import imports, reached
from icml25.papers.lipsnet.data import Integrator
from pretend_gpu import PretendGPU


def uses_torch(slug):
    modules = reached([f"{papers.load_study(slug).package}.experiments"])
    return any("torch" in imports(*module) for module in modules.items())


# arena-hard's quick judge is a plain function.
WITH_TORCH = [slug for slug in papers.slugs() if uses_torch(slug) and slug != "arena-hard"]


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.cat([x.cpu(), 2 * x]),
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: x.uniform_(generator=torch.Generator()),
        lambda x: (2 * x).numpy(),
        np.asarray,
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_does(slip):
    with PretendGPU():
        slip(torch.ones(3))
        with pytest.raises((RuntimeError, TypeError), match=r"device|GPU"):
            slip(torch.ones(3, device="cuda"))


def operations_on_the_gpu(slug):
    kept = {}

    def once(work):
        if work.key not in kept:
            kept[work.key] = pool.compute(work)
        return kept[work.key]

    with sharing.kept_by(once), PretendGPU() as gpu:
        for trial in papers.load_study(slug).plan("quick", seeds=1).trials.values():
            pool.compute(trial)
    return gpu.operations


@pytest.mark.slow
def test_every_quick_study_runs_on_a_pretend_gpu():
    # In a new process, since the papers cache tensors.
    environment = os.environ | {machine.DEVICE_VARIABLE: "cuda"}
    output = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    counts = json.loads(output.splitlines()[-1])
    assert len(counts) >= 14
    assert min(counts.values()) > 1000, counts


if __name__ == "__main__":
    Integrator.steps = 10  # whole episodes would repeat the same operations a million times
    print(json.dumps({slug: operations_on_the_gpu(slug) for slug in WITH_TORCH}))
