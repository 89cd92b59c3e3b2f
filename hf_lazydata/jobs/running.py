"""Tasks and their jobs, each run at most once however many processes ask for it and however often they crash."""

import multiprocessing
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import multiprocess

from hf_lazydata.base.keys import Key, revised_key
from hf_lazydata.io.progress import Advance
from hf_lazydata.jobs.cluster import check_workers, connected_ray, map_on_ray
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import Facts, Receipt
from hf_lazydata.jobs.processes import map_in_processes
from hf_lazydata.jobs.writer import ShardWriter

Work = TypeVar("Work")

# The first part of every key. It is not the format version: a new format must not orphan finished jobs.
KEY_SCHEME = 1


@dataclass(frozen=True)
class Job(Generic[Work]):
    """`key` covers everything that decides what the job writes. `size` is its share of the progress bar."""

    key: str
    work: Work
    name: str
    size: int = 0

    def __str__(self) -> str:
        return self.name


class Execution(NamedTuple):
    """Jobs run on `processes` workers or, if that is 1 or None, on `threads` threads of this process.

    `on_ray` runs them on a cluster instead, where `processes` limits how many run at once. `again` runs
    finished jobs too, as `force` does, but keeps what they first wrote.
    """

    force: bool = False
    processes: int | None = None
    threads: int = 1
    on_ray: bool = False
    again: bool = False


class Task(Generic[Work]):
    """One kind of work, such as tokenizing. It is sent to each worker once, and called there for each job.

    Attributes:
        kind: Names the stores that it makes.
        revision: Part of its jobs' keys. Raise it with any fix that changes what they write, so that they run again.
        variant: Tells apart stores of the same jobs that are read differently.
        max_shard_bytes: The largest shard that a job writes.
    """

    kind: str
    revision = 1
    variant: Key = None
    max_shard_bytes = 0

    def key_for(self, *parts: Key) -> str:
        return revised_key(self.revision, KEY_SCHEME, *parts)

    def run(self, jobs: Sequence[Job[Work]], location: Location, execution: Execution) -> tuple[list[Receipt], int]:
        return run_jobs(self, jobs, location, execution)

    def start(self, left: list[Job[Work]], execution: Execution) -> AbstractContextManager[Advance]:
        """Is called with the jobs that are left to do, and gives their progress bar."""
        return nullcontext(lambda _: None)

    def __call__(self, work: Work, writer: ShardWriter, advance: Advance) -> object:
        """Write one job's batches, and return the facts for its receipt."""
        raise NotImplementedError

    def describe(self, jobs: Sequence[Job[Work]], receipts: list[Receipt]) -> tuple[object, Mapping[str, bytes]]:
        """The facts for the manifest, and the files that go beside it."""
        return Facts(), {}


@dataclass(frozen=True)
class _Attempt(Generic[Work]):
    """Every executor calls this."""

    task: Task[Work]
    location: Location
    execution: Execution
    wait: bool

    def __call__(self, job: Job[Work], advance: Advance) -> tuple[Receipt, bool] | None:
        """The receipt and whether the job ran here, or None if another process is at it."""
        task, location = self.task, self.location
        if (lock := location.lock(job.key, wait=self.wait)) is None:
            return None
        with lock:
            force = self.execution.force
            if not (force or self.execution.again) and (receipt := location.finished(job.key)):
                advance(job.size)
                return receipt, False
            return location.commit(job.key, task.max_shard_bytes, lambda out: task(job.work, out, advance), force), True


def _in_threads(
    attempt: _Attempt[Work], jobs: Sequence[Job[Work]], threads: int, advance: Advance
) -> Iterator[tuple[Job[Work], tuple[Receipt, bool] | None]]:
    stopped = threading.Event()

    def advance_or_stop(amount: int) -> None:
        if stopped.is_set():
            raise CancelledError
        advance(amount)

    with ThreadPoolExecutor(threads, "hf_lazydata-job") as pool:
        try:
            # In order, so that the jobs before a faulty one finish, and the fault reported is the first.
            yield from zip(jobs, pool.map(lambda job: attempt(job, advance_or_stop), jobs), strict=True)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def may_start_processes() -> bool:
    """A DataLoader's worker may not."""
    return not (multiprocessing.current_process().daemon or multiprocess.current_process().daemon)


def _results(
    attempt: _Attempt[Work], jobs: Sequence[Job[Work]], execution: Execution, advance: Advance
) -> Iterator[tuple[Job[Work], tuple[Receipt, bool] | None]]:
    _, processes, threads, on_ray, _ = execution
    if on_ray:
        return map_on_ray(attempt, jobs, processes, advance)
    if len(jobs) > 1 and processes and processes > 1 and may_start_processes():
        return map_in_processes(attempt, jobs, processes, advance)
    # Waiting for a lock happens on the calling thread, where Ctrl-C reaches it.
    if len(jobs) > 1 and threads > 1 and not attempt.wait:
        return _in_threads(attempt, jobs, threads, advance)
    return ((job, attempt(job, advance)) for job in jobs)


def run_jobs(
    task: Task[Work], jobs: Sequence[Job[Work]], location: Location, execution: Execution
) -> tuple[list[Receipt], int]:
    """The receipts of `jobs` in order, and how many ran here."""
    distinct = {job.key: job for job in reversed(jobs)}
    wanted = () if execution.force or execution.again else distinct
    done = {receipt.key: receipt for receipt in location.all_finished(wanted) if receipt}
    left = [job for job in jobs if job.key not in done and distinct[job.key] is job]
    ran = 0
    if left:
        if execution.on_ray:
            check_workers(connected_ray(), location.root)
        with task.start(left, execution) as advance:
            # Jobs that others hold are passed over at first, so processes that share a cache share the work.
            for wait in (False, True):
                attempt = _Attempt(task, location, execution, wait)
                for job, result in _results(attempt, left, execution, advance) if left else ():
                    if result:
                        done[job.key] = result[0]
                        ran += result[1]
                left = [job for job in left if job.key not in done]
    return [done[job.key] for job in jobs], ran
