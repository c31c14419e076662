"""Running trials in local worker processes, one thread each."""

import atexit
import contextlib
import gc
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from icml25.data.checks import whole_number
from icml25.errors import InputError, RunError
from icml25.extras import needs_models
from icml25.harness import machine, sharing
from icml25.harness.store import Store
from icml25.harness.trials import Result, Trial
from icml25.nn import checkpoints, devices

ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
# loky would take a loaded model for a leak, and restart the worker with a warning.
KEEP_WORKERS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
RESUMES = "Finished trials are stored, so the same command resumes."
DIED = f"died: it crashed, was killed or ran out of memory. {RESUMES}"


class Crew:
    """Workers that serve one study after another, and so import PyTorch only once."""

    def __init__(self, count: int, device: str) -> None:
        self.count, self.device = count, device
        self._idle: Any = None
        self._ending = contextlib.ExitStack()

    @contextlib.contextmanager
    def lent(self) -> Iterator[Any]:
        """The executor. A failure in this block ends its processes, and the next has new ones."""
        pool, self._idle = self._idle, None
        with self._ending.pop_all() as ending:
            yield (pool := pool or ending.enter_context(workers(self.count, self.device)))
            self._idle, self._ending = pool, ending.pop_all()

    def close(self) -> None:
        """End the workers."""
        self._ending.close()


@dataclass(frozen=True)
class Resources:
    """What trials may use: a device, and local processes (by default one a core) or a cluster.

    Without a `crew`, each study starts its own processes.
    """

    workers: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    crew: Crew | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("workers", self.workers, 1)
        if self.scheduler is None:
            devices.check_device(self.device)
        elif self.workers is None:
            devices.check_device_name(self.device)  # it is the workers that must have it
        else:
            raise InputError("Give either workers or a scheduler: a cluster has its own workers.")


def size(resources: Resources, trials: int) -> int:
    """How many local workers to start. More than one a core would only take memory."""
    import loky

    cores = loky.cpu_count()
    return min(resources.workers or cores, cores, trials)


def run_trials(
    trials: Sequence[Trial], resources: Resources, finished: Callable[[Result], None], store: Store
) -> None:
    """Compute `trials`, calling `finished` with each as it ends. `store` keeps unfinished work.

    A single worker is a process too, so that its threads, and with them its rounding, are the same.
    """
    store = Store(store.folder.absolute(), store.fingerprint)
    count, crew = size(resources, len(trials)), resources.crew
    with crew.lent() if crew else workers(count, resources.device) as pool:
        pending: set[Future[Result]] = {pool.submit(compute_in, store, trial) for trial in trials}
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            # Keep every success before raising any failure.
            for future in sorted(done, key=lambda future: future.exception() is not None):
                finished(future.result())


@contextlib.contextmanager
def workers(count: int, device: str) -> Iterator[Any]:
    """An executor, none of whose processes outlives the block."""
    pool = executor(count, device)
    try:
        yield pool
        pool.shutdown()  # idle workers leave by themselves, and release what they hold
    except BrokenProcessPool:
        raise RunError(f"A worker process {DIED} Fewer --workers need less memory.") from None
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def executor(count: int, device: str, idle: float | None = None) -> Any:
    """Processes of one thread each, which end with this one, or after `idle` seconds."""
    import loky

    return loky.ProcessPoolExecutor(
        max_workers=count,
        timeout=idle,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=ONE_THREAD | KEEP_WORKERS | {machine.DEVICE_VARIABLE: device},
    )


def compute_in(store: Store, trial: Trial) -> Result:
    """Run one trial in this process, with its states and its shared work kept beside `store`."""
    from filelock import FileLock

    def once(work: Trial) -> Result:
        shared = store.shared
        shared.directory.mkdir(parents=True, exist_ok=True)
        # The system releases the lock if its holder dies.
        asked = time.perf_counter()
        with FileLock(shared.directory / f"{work.key}.lock"):
            checkpoints.discount(time.perf_counter() - asked)  # another trial pays for that
            if (result := shared.load(work.key)) is None:
                shared.save(result := compute(work, shared.states(work.key)))
        machine.count_as_used(result.hardware)
        return result

    machine.count_as_used(None)
    with sharing.kept_by(once):
        return compute(trial, store.states(trial.key))


def compute(trial: Trial, states: Path | None = None) -> Result:
    """Run one trial in this process. Its long loops save to the folder `states`, and resume."""
    try:
        with needs_models("It"), checkpoints.saving_to(states) as saving:
            outcome = trial()
        metrics = {name: np.asarray(value).item() for name, value in outcome.metrics.items()}
    except (InputError, RunError) as error:  # these say all that a user needs
        raise RunError(f"The trial {trial} failed. {error}") from None
    except Exception as error:
        raise RunError(f"The trial {trial} failed:\n{traceback.format_exc()}".strip()) from error
    return Result(
        key=trial.key,
        **trial.identity,
        metrics=metrics,
        arrays={name: np.asarray(array) for name, array in outcome.arrays.items()},
        seconds=round(saving.seconds, 3),
        hardware=machine.used_hardware(),
        versions=machine.versions(),
    )


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends the workers
    atexit.register(gc.freeze)  # the last collection takes a second once PyTorch is loaded
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """End this worker when its parent is gone, since `kill -9` leaves the parent no time to."""
    try:
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)
