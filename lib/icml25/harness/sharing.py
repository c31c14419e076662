"""Costly work that several trials need, such as a pretrained network, computed once.

The work is itself a `Trial`, so it has a trial's key, fingerprint and file format.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path

from icml25.harness.pool import compute
from icml25.harness.store import Store
from icml25.harness.trials import Outcome, Result, Trial

FOLDER = "shared"  # beside a paper's `trials`
STORE_VARIABLE = "ICML25_SHARED"  # how a worker learns where to keep it

_keeper: Callable[[Trial], Result] | None = None


def beside(store: Store) -> Store:
    """Where the work that the trials of `store` share is kept."""
    return Store(store.folder / FOLDER, store.fingerprint)


def environment(store: Store) -> dict[str, str]:
    """The variable that makes a worker keep shared work in `store`."""
    return {STORE_VARIABLE: json.dumps([str(store.folder.absolute()), store.fingerprint])}


def keep_with(keeper: Callable[[Trial], Result]) -> None:
    """Make this process get shared work from `keeper`, as a worker with no store must."""
    global _keeper
    _keeper = keeper


def shared(work: Trial) -> Outcome:
    """The outcome of `work`. The first trial to ask computes it, and any other waits for that.

    Outside a study's workers nothing is kept. A caller must not count on `work` having run in its
    own process: it seeds any global generator after this call, not before.
    """
    if _keeper is None and STORE_VARIABLE not in os.environ:
        return work()
    result = (_keeper or _from_store)(work)
    return Outcome(result.metrics, result.arrays)


def _from_store(work: Trial) -> Result:
    from filelock import FileLock

    folder, fingerprint = json.loads(os.environ[STORE_VARIABLE])
    store = Store(Path(folder), fingerprint)
    store.directory.mkdir(parents=True, exist_ok=True)
    # The system releases the lock if its holder dies.
    with FileLock(store.directory / f"{work.key}.lock"):
        if (result := store.load(work.key)) is None:
            store.save(result := compute(work))
    return result
