"""Run each benchmark in a fresh process of one thread, and write the results beside this file."""

import contextlib
import importlib
import importlib.metadata
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import measure
from icml25.atomic import write_atomically
from icml25.harness import machine, pool

# The peer, and the least ratio of its time to ours that we aim for. A name is also a module's.
TARGETS = {
    "conformal-stream": ("conformalopt", 100),
    "conformal-step": ("conformalopt", 2),
    "conformal-tuning": ("conformalopt", 100),
    "leaderboard": ("evalica", 3),
    "csl-tracking": ("the loop without the tracker", 0.95),
    "suspects": ("cleanlab", 2),
    "aggregators": ("flwr", 3),
    "spiking": ("snntorch", 2),
    "adapters": ("peft", 1),
    "preferences": ("trl", 2),
    "offline-rl": ("d3rlpy", 3),
    "two-workers": ("one worker", 1.7),
}
LONG = ("proofs", "boxoban")  # run only when they are named
UNTARGETED = ("search", "rivals", "growth", *LONG)  # each has a file of its own
FOLDER = Path(__file__).parent


def run(name: str) -> dict[str, Any]:
    """One entry of the results. Its ratio is that of its worst case."""
    module = importlib.import_module(f"benchmarks.{name.replace('-', '_')}")
    if hasattr(module, "cases"):
        return {"name": name, "cases": module.cases(), "hardware": machine.hardware()}
    cases = [measure(contest) for contest in module.contests()]
    peer, target = TARGETS.get(name, ("w9-pathfinding", None))
    versions = machine.versions()
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # not every peer is one
        versions[peer] = importlib.metadata.version(peer)
    entry = {"name": name, "peer": peer, "ratio": min(c["ratio"] for c in cases), "target": target}
    entry |= {"cases": cases, "hardware": machine.hardware(), "versions": versions}
    return entry | ({"rates": module.rates()} if name == "search" else {})


def save(entry: dict[str, Any]) -> None:
    """Replace one entry, and keep the others."""
    rounded = json.loads(json.dumps(entry), parse_float=lambda text: float(f"{float(text):.4g}"))
    if entry["name"] in UNTARGETED:
        path, content = FOLDER / f"{entry['name']}.json", rounded
    else:
        path = FOLDER / "results.json"
        known = {e["name"]: e for e in (json.loads(path.read_bytes()) if path.exists() else [])}
        known[entry["name"]] = rounded
        content = [known[name] for name in TARGETS if name in known]
    write_atomically(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def main(names: list[str]) -> int:
    """Exit 1 if a benchmark fails or its answers disagree. A missed target is only a result."""
    every, failed = [*TARGETS, *UNTARGETED], False
    if unknown := set(names) - set(every):
        print(f"Unknown benchmark {min(unknown)!r}. Choose from: {', '.join(every)}.")
        return 2
    for name in names or [name for name in every if name not in LONG]:
        # An empty cache makes Numba compile, so that the first call shows what that costs.
        with tempfile.TemporaryDirectory() as cache, pool.executor(1, "cpu") as process:
            os.environ["NUMBA_CACHE_DIR"] = cache  # the process starts with its first job
            try:
                save(entry := process.submit(run, name).result())
            except Exception as error:
                print(f"{name} failed: {error.__cause__ or error}", file=sys.stderr)
                failed = True
            else:
                found = "{ratio:>8.2f}   target {target}" if "ratio" in entry else "    done"
                print(f"{name:<18}{found.format_map(entry)}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
