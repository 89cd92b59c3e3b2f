"""Running jobs: each at most once, however many processes ask for it and however often they crash."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import multiprocess

from hf_lazydata.shards.bucket import Bucket
from hf_lazydata.shards.cache import Cache
from hf_lazydata.shards.cluster import check_workers, connected_ray, map_on_ray
from hf_lazydata.shards.processes import Advance, map_in_processes
from hf_lazydata.shards.records import Receipt
from hf_lazydata.shards.writer import ShardWriter

Work = TypeVar("Work")

# Does one job's work: writes its batches, reports progress, and returns the facts for its receipt.
Task = Callable[[Work, ShardWriter, Advance], dict[str, Any]]


@dataclass(frozen=True)
class Job(Generic[Work]):
    """`key` covers everything that decides what the job writes. `size` is its share of the progress bar."""

    key: str
    work: Work
    name: str
    size: int = 0

    def __str__(self) -> str:
        return self.name


# Is entered with the jobs that are left to do.
Progress = Callable[[list[Job[Work]]], AbstractContextManager[Advance]]


@dataclass(frozen=True)
class _Attempt(Generic[Work]):
    """Every executor calls this."""

    cache: Cache | Bucket
    task: Task[Work]
    max_shard_bytes: int
    force: bool
    wait: bool = False

    def __call__(self, job: Job[Work], advance: Advance) -> tuple[Receipt, bool] | None:
        """The receipt and whether the job ran here, or None if another process is at it."""
        if (lock := (self.cache.lock_job if self.wait else self.cache.try_lock_job)(job.key)) is None:
            return None
        with lock:
            if not self.force and (receipt := self.cache.finished(job.key)):
                advance(job.size)
                return receipt, False
            return self.cache.commit(job.key, self.max_shard_bytes, lambda out: self.task(job.work, out, advance)), True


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


@dataclass(frozen=True)
class Runner:
    """Runs jobs on `processes` workers or, if that is 1 or None, on `threads` threads of this process.

    `on_ray` runs them on a cluster instead, where `processes` limits how many run at once.
    """

    cache: Cache | Bucket
    max_shard_bytes: int
    force: bool = False
    processes: int | None = None
    threads: int = 1
    on_ray: bool = False

    def _results(
        self, attempt: _Attempt[Work], jobs: Sequence[Job[Work]], advance: Advance
    ) -> Iterator[tuple[Job[Work], tuple[Receipt, bool] | None]]:
        if self.on_ray:
            return map_on_ray(attempt, jobs, self.processes, advance)
        if len(jobs) > 1 and self.processes and self.processes > 1 and may_start_processes():
            return map_in_processes(attempt, jobs, self.processes, advance)
        # Waiting for a lock happens on the calling thread, where Ctrl-C reaches it.
        if len(jobs) > 1 and self.threads > 1 and not attempt.wait:
            return _in_threads(attempt, jobs, self.threads, advance)
        return ((job, attempt(job, advance)) for job in jobs)

    def run(
        self,
        task: Task[Work],
        jobs: Sequence[Job[Work]],
        progress: Progress[Work],
    ) -> tuple[list[Receipt], int]:
        """The receipts of `jobs` in order, and how many ran here."""
        distinct = {job.key: job for job in reversed(jobs)}
        done = {} if self.force else {receipt.key: receipt for receipt in self.cache.all_finished(distinct) if receipt}
        left = [job for job in jobs if job.key not in done and distinct[job.key] is job]
        ran = 0
        if left:
            if self.on_ray:
                check_workers(connected_ray(), self.cache.root)
            attempt = _Attempt(self.cache, task, self.max_shard_bytes, self.force)
            with progress(left) as advance:
                # Jobs that others hold are passed over at first, so processes that share a cache share the work.
                for wait in (False, True):
                    for job, result in self._results(replace(attempt, wait=wait), left, advance) if left else ():
                        if result:
                            done[job.key] = result[0]
                            ran += result[1]
                    left = [job for job in left if job.key not in done]
        self.cache.flush_soon(done)
        return [done[job.key] for job in jobs], ran
