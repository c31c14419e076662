"""Running trials on a Dask cluster, from the machine that holds the store."""

import asyncio
import contextlib
import importlib.util
import logging
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from icml25.data import registry
from icml25.errors import InputError, RunError
from icml25.extras import how_to_install
from icml25.harness import remote
from icml25.harness.fingerprint import installed_code
from icml25.harness.pool import RESUMES
from icml25.harness.trials import Result, Trial

CONNECT_SECONDS = 10


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    if importlib.util.find_spec("distributed") is None:
        raise InputError(f"A scheduler needs Dask. {how_to_install('cluster')}")
    import distributed
    from distributed.comm import addressing

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its failures are raised
    try:
        if not 0 < addressing.get_address_host_port(address)[1] < 2**16:
            raise ValueError(address)
    except (ValueError, TypeError, NotImplementedError):
        raise InputError(f"A scheduler is named as tcp://HOST:PORT, not as {address!r}.") from None
    try:
        with ThreadPoolExecutor(1) as thread:  # in a notebook, this one has an event loop already
            thread.submit(asyncio.run, asyncio.wait_for(_greet(address), CONNECT_SECONDS)).result()
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # another kind of server can answer with anything
        cause = str(error) or f"Nothing answered within {CONNECT_SECONDS} seconds."
        raise RunError(f"Cannot reach a Dask scheduler at {address}. {cause}") from None
    with client:
        yield client


async def _greet(address: str) -> None:
    """A client's own time-out does not cover a port that accepts it and then stays silent."""
    import distributed

    options = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=options) as server:
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise ConnectionError(f"A {kind} answered.")


def run_trials(
    trials: Sequence[Trial], address: str, device: str, finished: Callable[[Result], None]
) -> None:
    """Compute `trials`, calling `finished` with each as it ends.

    The scheduler holds their data files and shared work until the call ends. It gives the trials
    of a worker that is lost to another, and waits if there is none.
    """
    package = trials[0].function.__module__.rpartition(".")[0]
    order = remote.Order(f"icml25-{uuid.uuid4().hex}", package, installed_code(package), device)
    with connected(address) as client:
        import distributed

        try:
            _check_workers(client, order)
            for name in dict.fromkeys(name for trial in trials for name in trial.data):
                client.publish_dataset(registry.fetch(name).read_bytes(), name=order.dataset(name))
            _gather(client, order, trials, finished)
        except distributed.KilledWorker:
            raise RunError(f"Several workers died on the same trial. {RESUMES}") from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise RunError(f"The scheduler at {address} was lost. {RESUMES}") from None
        finally:
            _clear(client, order)


def _check_workers(client: Any, order: remote.Order) -> None:
    """Refuse at once those that are there. One that joins later checks before its first trial."""
    answers = client.run(remote.check_code, order, on_error="return")
    if not answers:
        print("The scheduler has no workers yet. Waiting for one.", file=sys.stderr, flush=True)
    for worker, error in answers.items():
        if isinstance(error, RunError):
            raise error
        if isinstance(error, ImportError | AttributeError):
            raise RunError(f"The worker {worker} has other code, or no icml25: {error}.")


def _gather(
    client: Any, order: remote.Order, trials: Sequence[Trial], finished: Callable[[Result], None]
) -> None:
    import distributed

    futures = [
        client.submit(remote.work, order, pickle.dumps(trial), pure=False, priority=-place)
        for place, trial in enumerate(trials)
    ]
    try:
        for done in distributed.as_completed(futures, loop=client.loop).batches():
            # Keep every success before raising any failure.
            for future in sorted(done, key=lambda future: future.status == "error"):
                finished(future.result())
                future.release()
    finally:
        for future in futures:
            future.release()


def _clear(client: Any, order: remote.Order) -> None:
    if client.status == "running":
        with contextlib.suppress(OSError):
            client.run(remote.release, order, on_error="ignore")
            for name in client.list_datasets():
                if str(name).startswith(order.name):
                    client.unpublish_dataset(name)
