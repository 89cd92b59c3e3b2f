"""A builder's splits as jobs, under keys that lead past what was made from other input."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import datasets
import xxhash

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import _split_gen_kwargs
from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import OptionError, ScriptError, shown
from hf_lazydata.hf.sharded.code import code_key, constants_of
from hf_lazydata.hf.sharded.generating import Generate, Generated, Units
from hf_lazydata.hf.sharded.inputs import arguments_key, strings_in
from hf_lazydata.io.service import is_url, unsigned
from hf_lazydata.io.watching import Watcher
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.running import Job

# With more items than this, neighbours share a job, since each job costs a commit and a mapped file.
MAX_JOBS = 256
MAX_JOBS_OF_SMALL_FILES, SMALL_FILE_BYTES = 16, 50_000


def divided_lists(builder: Any, gen_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those of a split that `DIVIDE` names."""
    names = [builder.DIVIDE] if isinstance(builder.DIVIDE, str) else builder.DIVIDE or ()
    lists = {name: gen_kwargs[name] for name in names if name in gen_kwargs}
    if not all(isinstance(each, list | tuple) for each in lists.values()) or len(set(map(len, lists.values()))) > 1:
        raise ScriptError(f"DIVIDE names {list(lists)}, which in gen_kwargs have to be lists of one length.")
    return {name: list(each) for name, each in lists.items()}


def _are_small(items: list[Any]) -> bool:
    """Judged by a sample."""
    with suppress(OSError, TypeError, ValueError):
        some = items[:: len(items) // 16] if MAX_JOBS < len(items) < 100_000 else []
        return bool(some) and sum(os.path.getsize(os.fspath(item)) for item in some) < len(some) * SMALL_FILE_BYTES
    return False


def _job_ends(items: list[Any]) -> list[int]:
    """Names decide where a job of several items ends, so that a new file changes only its own."""
    every = 1 << ((len(items) - 1) // (MAX_JOBS_OF_SMALL_FILES if _are_small(items) else MAX_JOBS)).bit_length()
    if every == 1 or not isinstance(items[0], str | PurePath):
        return [*range(every, len(items), every), len(items)]
    names = (unsigned(str(item)).encode(errors="replace") for item in items[:-1])
    return [*(stop for stop, name in enumerate(names, 1) if xxhash.xxh3_64_intdigest(name) % every == 0), len(items)]


class JobPlanner:
    def __init__(self, task: Generate, splits: list[datasets.SplitGenerator], state: dict[str, Any]) -> None:
        """`state` holds the builder's own attributes."""
        self._builder, self._splits = (builder := task.builder), splits
        if builder.DIVIDE and not any(divided_lists(builder, split.gen_kwargs) for split in splits):
            known = sorted({name for split in splits for name in split.gen_kwargs})
            raise ScriptError(f"DIVIDE is {builder.DIVIDE!r}, but gen_kwargs have only {known}. Name one of those.")
        options = {name: value for name, value in vars(builder.config).items() if name != "data_files"}
        features = builder.info.features and repr(builder.info.features.to_dict())
        self._given = given = {str(split): [*files] for split, files in (builder.config.data_files or {}).items()}
        # Data files that reach no generator through its arguments may be read by any, through the config.
        if builder.DIVIDE and given:
            handed = {
                *strings_in([each.gen_kwargs for each in splits]),
                *getattr(builder.dl_manager, "extracted_paths", ()),
            }
            given = {split: [file for file in files if file not in handed] for split, files in given.items()}
        task.named = [given, builder._watched]
        # What only _split_generators names reaches a job through its arguments.
        task.mentioned = [options, state, constants_of(type(builder), but_in="_split_generators")]
        self._base = task.key_for(
            code_key(type(builder)),
            arguments_key([options, state, task.named]),
            features,
            task.max_shard_bytes,
            task.embed,
        )

    def _job(self, split: datasets.SplitGenerator, items: str, shared: dict[str, Any], lists: dict[str, Any]) -> Units:
        start = {name: each[:1] if isinstance(each, list) else each for name, each in (lists or shared).items()}
        name = f"the job for {items}split {str(split.name)!r} ({shown(repr(start))[:200]})"
        return Units(name, str(split.name), shared, lists)

    def _divided(self, split: datasets.SplitGenerator) -> Iterator[Job[Units]]:
        lists = divided_lists(self._builder, split.gen_kwargs)
        count = max(map(len, lists.values()), default=0)
        shared = {name: value for name, value in split.gen_kwargs.items() if not count or name not in lists}
        key = arguments_key(shared if count else [shared, self._given])
        for start, stop in pairwise([0, *_job_ends(next(iter(lists.values())))]) if count else [(0, 0)]:
            own = {name: each[start:stop] for name, each in lists.items() if count}
            items = f"item {start} of " if stop - start == 1 else f"items {start} to {stop - 1} of " * bool(count)
            units = self._job(split, items, shared, own)
            yield Job(key_of(self._base, key, arguments_key(own)), units, units.name)

    def _as_in_stock(self, num_proc: int) -> Iterator[Job[Units]]:
        """Any state may pass from one split to the next, so each key stands for them all."""
        planned = []
        for split in self._splits:
            try:
                parts = _split_gen_kwargs(split.gen_kwargs, num_proc) if num_proc > 1 else [split.gen_kwargs]
            except RuntimeError:
                raise OptionError(
                    "num_proc divides all lists in gen_kwargs, and they differ in length. Name one in DIVIDE."
                ) from None
            planned += [
                self._job(split, f"part {at} of " * (len(parts) > 1), each, {}) for at, each in enumerate(parts)
            ]
        key = key_of(self._base, [(each.split, arguments_key(each.shared)) for each in planned])
        return (Job(key_of(key, index), each, each.name) for index, each in enumerate(planned))

    def jobs(self, num_proc: int | None, location: Location, watcher: Watcher) -> list[Job[Units]]:
        if not self._builder.DIVIDE:
            return _current(list(self._as_in_stock(num_proc or 1)), location, watcher)
        each: Any = concurrently if is_url(location.root) else map
        jobs = [[job] for split in self._splits for job in self._divided(split)]
        return [job for (job,) in each(lambda one: _current(one, location, watcher), jobs)]


def _current(jobs: list[Job[Units]], location: Location, watcher: Watcher) -> list[Job[Units]]:
    """What a job reads is known only from its receipt. Where that has changed, the changes make the next key to try.

    So nothing is ever replaced under a dataset that is open, and an edit that is undone finds its rows again.
    """
    while True:
        receipts = filter(None, map(location.finished, (job.key for job in jobs)))
        if not (changes := watcher.changes([read for each in receipts for read in each.facts_as(Generated).reads])):
            return jobs
        jobs = [replace(job, key=key_of(job.key, changes)) for job in jobs]
