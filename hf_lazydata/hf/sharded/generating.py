"""The job of a `ShardedBuilder`: its generator's examples or tables, streamed into shards."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

import datasets
import dill
import msgspec
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import ONLY_LOCAL_FILES, dumps, embed_table_storage, table_cast
from hf_lazydata.errors import LazyDataError, log
from hf_lazydata.hf.scripts import packaging
from hf_lazydata.hf.sharded.carrying import held_by, with_carried
from hf_lazydata.hf.sharded.columns import declared_column, inferred_column, keeper, widened
from hf_lazydata.hf.sharded.inputs import named_paths, strings_in, watcher_for
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.io.service import with_token
from hf_lazydata.io.watching import Read, Recording
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import Facts, Receipt
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.jobs.running import Execution, Job, Task, run_jobs
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.sources.memo import HashMemo

BATCH_BYTES = 4 << 20
BATCH_ROWS = 2000
INFERRED_FROM = 1000
NO_KEY = object()
LONG_SECONDS = 60
Pairs = Iterator[tuple[Any, Any]]


class GenerationError(LazyDataError, datasets.exceptions.DatasetGenerationError):  # type: ignore[misc]
    """A builder's generator failed, or yielded what its features do not allow."""


def is_table(value: object) -> bool:
    return isinstance(value, pa.Table | pa.RecordBatch)


def _weight(value: Any) -> int:
    """Roughly the memory that a value takes."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return sys.getsizeof(value) + sum(map(_weight, parts))


class _Batcher:
    """Turns what a generator yields into tables of a few MB, and knows at which key it stands."""

    def __init__(self, features: datasets.Features | None, most_rows: int) -> None:
        self._declared, self.features = features is not None, features
        self._schema = None if features is None else features.arrow_schema
        self._most_rows = most_rows
        self.key: object = NO_KEY
        self.in_generator = True

    def _conform(self, table: pa.Table, found: Callable[[], datasets.Features]) -> pa.Table:
        if not self._declared and not (self._schema and table.schema.equals(self._schema)):
            self.features = found() if self.features is None else widened(self.features, found())
            self._schema = self.features.arrow_schema
        return table_cast(table, self._schema)

    def _table(self, names: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> pa.Table:
        columns = zip(names, zip(*rows, strict=True), strict=True)
        if self._declared and self.features:
            arrays = [declared_column(self.features[name], values) for name, values in columns]
            return pa.Table.from_arrays(arrays, schema=self._schema)
        inferred = {name: inferred_column(name, values, (self.features or {}).get(name)) for name, values in columns}
        table = pa.table({name: array for name, (array, _) in inferred.items()})
        return self._conform(table, lambda: datasets.Features({name: each for name, (_, each) in inferred.items()}))

    def _convert(self, names: Sequence[str], keys: list[Any], rows: list[tuple[Any, ...]]) -> pa.Table:
        self.in_generator = False
        try:
            table = self._table(names, rows)
        except Exception:
            # The shortest start of the batch that fails ends with the example at fault.
            good, bad = 0, len(rows)
            while bad - good > 1:
                try:
                    self._table(names, rows[: (middle := (good + bad) // 2)])
                    good = middle
                except Exception:
                    bad = middle
            self.key = keys[bad - 1]
            raise
        self.in_generator = True
        return table

    def _row_maker(self, names: Sequence[str]) -> Callable[[Any], tuple[Any, ...]]:
        get = itemgetter(*names) if len(names) > 1 else lambda example: (example[names[0]],)
        keepers = [keeper(self.features[name]) if self._declared and self.features else None for name in names]
        changed = [(index, keep) for index, keep in enumerate(keepers) if keep]

        width = sys.maxsize if self._declared else len(names)  # declared features ignore other columns

        def row(example: Any) -> Any:
            try:
                values = get(example)
            except KeyError:
                values = tuple(example.get(name) for name in names) if self._declared else None
            if values is None or len(example) > width:
                raise ValueError(f"the columns are {list(example)}, but earlier examples have {list(names)}")
            if changed:
                values = list(values)
                for index, keep in changed:
                    values[index] = keep(values[index])
            return values

        return row

    def from_examples(self, pairs: Pairs, first: Any) -> Iterator[pa.Table]:
        names = list(self.features or first)
        row, size = self._row_maker(names), min(8, self._most_rows)
        if self.features is None:  # they are inferred from as many rows as in stock code, memory permitting
            size = max(size, min(INFERRED_FROM, self._most_rows, 16 * BATCH_BYTES // _weight(first)))
        while True:
            keys, rows = [], []
            try:
                for key, example in islice(pairs, size):
                    keys.append(key)
                    rows.append(row(example))
            finally:
                self.key, self.in_generator = keys[-1] if keys else self.key, len(keys) == len(rows)
            if not rows:
                return
            table = self._convert(names, keys, rows)
            yield table
            # Batches grow from a few rows, so that memory stays flat whatever a row's size.
            size = max(1, min(self._most_rows, size * 16, len(rows) * BATCH_BYTES // max(table.nbytes, 1)))

    def from_tables(self, pairs: Pairs) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        size = 0
        for self.key, given in pairs:
            self.in_generator = False
            table = pa.table(given) if isinstance(given, pa.RecordBatch) else given
            table = self._conform(table, lambda: datasets.Features.from_arrow_schema(table.schema))  # noqa: B023
            if held and (
                size + table.nbytes > BATCH_BYTES or len(held) >= BATCH_ROWS or table.schema != held[0].schema
            ):
                yield pa.concat_tables(held).combine_chunks()
                held, size = [], 0
            held.append(table)
            size += table.nbytes
            self.in_generator = True
        if held:
            yield pa.concat_tables(held).combine_chunks()

    def tables(self, pairs: Pairs) -> Iterator[pa.Table]:
        for self.key, first in islice(pairs, 1):
            pairs = chain([(self.key, first)], pairs)
            yield from self.from_tables(pairs) if is_table(first) else self.from_examples(pairs, first)


@dataclass(frozen=True)
class Units:
    """The `gen_kwargs` of one job. The generator is called for each item of the `lists`, or once if there are none."""

    name: str
    split: str
    shared: dict[str, Any]
    lists: dict[str, list[Any]]

    def calls(self) -> Iterator[dict[str, Any]]:
        for items in zip(*self.lists.values(), strict=True) if self.lists else [()]:
            yield self.shared | {name: [item] for name, item in zip(self.lists, items, strict=True)}


class Generated(msgspec.Struct):
    data_bytes: int
    reads: list[Read] = []


class Generate(Task[Units]):
    """
    Attributes:
        embed: Whether files that Image and the like name by path are stored in the rows.
        named, mentioned: Values whose paths every job depends on; of the latter, only files.
    """

    kind = "builder"
    revision = 2

    def __init__(self, builder: Any, embed: bool, options: BuildOptions) -> None:
        self.builder, self.embed, self._options, self.max_shard_bytes = builder, embed, options, options.shard_bytes
        self.named: object = ()
        self.mentioned: object = ()
        self.memo = HashMemo(options.cache.hashes, forget=options.force)
        storage = with_token(builder.storage_options, builder.token)
        self.watcher = watcher_for([options.cache.root], self.memo, storage)

    def __reduce__(self) -> tuple[Any, ...]:
        # This pickler takes along the globals that a class of a notebook uses.
        scripts, paths = packaging.sources_of(type(self.builder)), {"_paths": self._paths}
        return _restored, (scripts, dumps(self.builder), self.embed, self._options), paths

    @cached_property
    def _paths(self) -> list[tuple[str, bool]]:
        named = [*named_paths(self.named), *self.builder._watched]
        return [*((path, False) for path in named_paths(self.mentioned)), *((path, True) for path in named)]

    def run(self, jobs: Sequence[Job[Units]], location: Location, execution: Execution) -> tuple[list[Receipt], int]:
        """Without `DIVIDE`, the splits run in turn, and all of them if any does."""
        if self.builder.DIVIDE:
            return run_jobs(self, jobs, location, execution)

        def finished() -> list[Receipt] | None:
            found = [] if execution.force else list(filter(None, location.all_finished(job.key for job in jobs)))
            return found if len(found) == len(jobs) else None

        if receipts := finished():
            return receipts, 0
        with location.lock(key_of(jobs[0].key)) or nullcontext():
            if receipts := finished():
                return receipts, 0
            splits = (list(each) for _, each in groupby(jobs, lambda job: job.work.split))
            again = execution._replace(again=True)
            return [receipt for each in splits for receipt in run_jobs(self, each, location, again)[0]], len(jobs)

    def start(self, left: list[Job[Units]], execution: Execution) -> AbstractContextManager[Advance]:
        return progress_bar(f"Generating {self.builder.dataset_name}", None, " examples")

    def describe(self, jobs: object, receipts: object) -> tuple[Facts, dict[str, bytes]]:
        return Facts(input=self.builder.dataset_name), {}

    def _tables(self, units: Units, batcher: _Batcher) -> Iterator[pa.Table]:
        generate = getattr(self.builder, "_generate_tables", None) or self.builder._generate_examples
        try:
            for table in batcher.tables(chain.from_iterable(generate(**each) for each in units.calls())):
                yield embed_table_storage(table, **ONLY_LOCAL_FILES) if self.embed else table
        except Exception as error:
            place = f"{'after' if batcher.in_generator else 'at'} the example with key {str(batcher.key)!r}"
            place = "before its first example" if batcher.key is NO_KEY else place
            raise GenerationError(
                f"{type(self.builder).__name__} failed in {units.name}, {place}: {error!r}. Finished jobs are kept."
            ) from error

    def _name_paths(self, units: Units, recording: Recording) -> None:
        own, config = named_paths([units.shared, units.lists]), self.builder.config
        # A library may open, unseen, any file that the generator finds through the config.
        if not self.builder.DIVIDE or not own:
            own += [*named_paths(config.data_files), *([os.fspath(config.data_dir)] if config.data_dir else [])]
        for path, folders in [*self._paths, *((path, True) for path in own)]:
            recording.name(path, folders=folders)

    def __call__(self, units: Units, writer: ShardWriter, advance: Advance) -> Generated:
        batcher = _Batcher(self.builder.info.features, self.builder._writer_batch_size or BATCH_ROWS)
        lists = [name for name, each in units.shared.items() if isinstance(each, list) and len(each) > 1]
        data_bytes, hint_at = 0, time.monotonic() + LONG_SECONDS if lists and not self.builder.DIVIDE else math.inf
        held = held_by(self.builder) if self.builder.DIVIDE else None
        with Recording(self.watcher) as recording:
            self._name_paths(units, recording)
            for table in self._tables(units, batcher):
                for batch in table.to_batches():
                    writer.write(batch)
                data_bytes += table.nbytes
                advance(len(table))
                if time.monotonic() > hint_at:
                    hint_at = math.inf
                    log.warning(
                        f"If the items of {lists[0]!r} are independent, set DIVIDE = {lists[0]!r} on "
                        f"{type(self.builder).__name__}. Its builds then resume, and reuse what has not changed."
                    )
        reads = recording.reads
        if held is not None:
            has_kept = held_by(self.builder) != held
            reads = with_carried(type(self.builder), reads, strings_in(units.lists), has_kept=has_kept)
        return Generated(data_bytes, reads)


def _restored(scripts: dict[str, bytes], builder: bytes, embed: bool, options: BuildOptions) -> Generate:
    packaging.install(scripts)  # another machine has not seen them
    return Generate(dill.loads(builder), embed, options)
