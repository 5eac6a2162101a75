"""Runs shards of images on Dask, and survives workers that die."""

import itertools
import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, wait

from lgnet.base.console import note
from lgnet.base.errors import LGNetError


class DeadlyImage(Exception):
    """The row in `args[0]` kills every worker that takes it."""


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Client]:
    """A client of the given scheduler, or of a cluster of our own that listens on loopback alone."""
    with ExitStack() as stack:
        # Shards carry their images, so that workers need no shared disk.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
        address: Any = scheduler
        if scheduler is None:
            stack.enter_context(dask.config.set(_LOCAL))
            address = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    memory_limit=0,  # Dask's even shares may be too small for one large image
                    host="127.0.0.1",
                    # With None, the scheduler would serve its HTTP routes on every interface.
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    worker_dashboard_address="127.0.0.1:0",
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(address, timeout=15))
        except (OSError, ValueError) as error:
            raise LGNetError(f"Could not reach a Dask scheduler at {scheduler}: {error}") from None
        if not client.nthreads():
            note("The cluster has no workers yet. Waiting for one.")
        try:
            yield client
        finally:
            if scheduler is None and not isinstance(sys.exception(), KeyboardInterrupt):
                with suppress(TimeoutError):  # a worker closed while it restarts prints tracebacks
                    client.wait_for_workers(workers, timeout=15)


_LOCAL = {
    "distributed.scheduler.allowed-failures": 0,  # we retry, and narrow down the cause
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


def run_shards(
    client: Client, submit: Callable[[range], Any], shards: Iterable[range]
) -> Iterator[tuple[range, list[Any]]]:
    """Yields each shard with its results as they finish: one result, or several if it had to be split.

    Only a few shards a worker are in flight, since Dask keeps their inputs and results in memory.
    """
    waiting = iter(shards)
    running: dict[Any, range] = {}
    suspects: deque[range] = deque()
    while True:
        room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        running |= {submit(shard): shard for shard in itertools.islice(waiting, max(room, 0))}
        if not running:
            break
        for future in _finished(running):
            shard = running.pop(future)
            try:
                yield shard, [future.result()]
            except KilledWorker:  # innocent shards on the same worker get this too
                suspects.append(shard)
    for shard in suspects:
        yield shard, _alone(submit, shard)


def _finished(futures: Iterable[Any]) -> set[Any]:
    try:
        return wait(list(futures), timeout=5, return_when="FIRST_COMPLETED").done
    except TimeoutError:
        return set()  # time to look for new workers


def _alone(submit: Callable[[range], Any], shard: range) -> list[Any]:
    """Runs a shard with nothing beside it, halving it until the image that kills workers is found."""
    for _ in range(2 if len(shard) == 1 else 1):
        try:
            return [submit(shard).result()]
        except KilledWorker:
            continue
    if len(shard) == 1:
        raise DeadlyImage(shard[0])
    return _alone(submit, shard[: len(shard) // 2]) + _alone(submit, shard[len(shard) // 2 :])
