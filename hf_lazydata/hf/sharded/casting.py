"""Bringing jobs that inferred different features to the same ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import table_cast
from hf_lazydata.hf.sharded.columns import widened
from hf_lazydata.hf.sharded.generating import Generate, Generated, GenerationError
from hf_lazydata.io.progress import Advance
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.manifest import Facts, Receipt
from hf_lazydata.jobs.running import Job, Task
from hf_lazydata.jobs.writer import ShardWriter, read_shard


@dataclass(frozen=True)
class _Mismatched:
    name: str
    shards: list[Path]
    features: datasets.Features


def _mismatch(name: str, error: Exception) -> GenerationError:
    return GenerationError(f"The rows of {name} do not fit those before: {error}. Declare the features in _info().")


class Recast(Task[_Mismatched]):
    """Its store takes the place of the one that `generate` made."""

    def __init__(self, generate: Generate) -> None:
        self.kind, self.variant, self.max_shard_bytes = generate.kind, generate.variant, generate.max_shard_bytes
        self._generate = generate

    def describe(self, jobs: object, receipts: object) -> tuple[Facts, dict[str, bytes]]:
        return self._generate.describe(jobs, receipts)

    def __call__(self, work: _Mismatched, writer: ShardWriter, advance: Advance) -> Generated:
        schema, data_bytes = work.features.arrow_schema, 0
        for batch in (batch for path in work.shards for batch in read_shard(path)):
            try:
                table = table_cast(pa.table(batch), schema)
            except (pa.ArrowException, TypeError, ValueError) as error:
                raise _mismatch(work.name, error) from error
            for part in table.to_batches():
                writer.write(part)
            data_bytes += table.nbytes
        return Generated(data_bytes)


def common_features(
    cache: Cache, jobs: list[Job[Any]], receipts: list[Receipt]
) -> tuple[datasets.Features, list[Job[Any]]]:
    """The features of all, and `jobs` with a casting job in the place of each that wrote others."""
    features, schemas = None, []
    for job, receipt in zip(jobs, receipts, strict=True):
        schemas.append([read_shard(path).schema for path in cache.shards(receipt)])
        for found in map(datasets.Features.from_arrow_schema, schemas[-1]):
            try:
                features = found if features is None else widened(features, found)
            except ValueError as error:
                raise _mismatch(job.name, error) from error
    if features is None:
        raise GenerationError("The builder yielded no example to infer features from. Declare them in _info().")
    schema, final = features.arrow_schema, []
    for job, receipt, written in zip(jobs, receipts, schemas, strict=True):
        if all(each.equals(schema, check_metadata=True) for each in written):
            final.append(job)
        else:
            key = key_of(job.key, [shard.key for shard in receipt.shards], repr(features.to_dict()))
            final.append(Job(key, _Mismatched(job.name, cache.shards(receipt), features), job.name))
    return features, final
