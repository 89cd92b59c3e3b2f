"""Arrow and Parquet folders that stock `datasets` opens.

`load_dataset` keys its cache for a folder on the card's file patterns, not on the files. So each export has a tag in
its file names and patterns, or a rewritten folder would give the rows of the one before.
"""

import json
import uuid
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from hf_lazydata.errors import InputError, shown
from hf_lazydata.export_record import ExportRecord, SplitRecord
from hf_lazydata.exporting.destination import Destination
from hf_lazydata.hashing import digest_of
from hf_lazydata.hf.sharded.publishing import info_bytes
from hf_lazydata.shards.parquet import as_parquet
from hf_lazydata.shards.records import Shard
from hf_lazydata.shards.writer import ShardWriter

CARD, SPLITS = "README.md", "dataset_dict.json"


class HubFolder:
    def __init__(self, destination: Destination, format: str, splits: Iterable[str], max_bytes: int) -> None:
        self._destination, self._format, self._max_bytes = destination, format, max_bytes
        self._tag = uuid.uuid4().hex[:16]
        self._schema: pa.Schema | None = None
        self._data: dict[str, Path] = {}
        self._fixed: dict[str, bytes] = {}
        saved = [SPLITS, *(f"{split}/{name}" for split in splits for name in ("state.json", "dataset_info.json"))]
        destination.claim(saved if format == "arrow" else [])

    def _name(self, split: str, number: str) -> str:
        if self._format == "arrow":
            return f"{split}/data-{number}-{self._tag}.arrow"
        return f"data/{split}-{number}-{self._tag}.parquet"

    def _describe_for_load_from_disk(self, split: str, shards: list[Shard], schema: pa.Schema) -> None:
        state: dict[str, Any] = {"_data_files": [{"filename": Path(shard.name).name} for shard in shards]}
        state |= {"_fingerprint": uuid.uuid4().hex[:16], "_split": split, "_output_all_columns": False}
        state |= {"_format_columns": None, "_format_kwargs": {}, "_format_type": None}
        info = datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(schema))
        self._fixed[f"{split}/dataset_info.json"] = info_bytes(info)
        self._fixed[f"{split}/state.json"] = json.dumps(state, indent=2).encode()

    def _conformed(self, batch: pa.RecordBatch, split: str) -> pa.RecordBatch:
        """`load_dataset` needs one schema for all splits. Casting to it could change values."""
        schema: pa.Schema = self._schema
        if sorted(batch.schema.names) != sorted(schema.names) or not batch.select(schema.names).schema.equals(schema):
            found, first = (shown(", ".join(f"{each.name}: {each.type}" for each in s)) for s in (batch.schema, schema))
            raise InputError(
                f"Rows of {split!r} have the columns ({found}), but those before have ({first}). Give them the same "
                "features, with .cast(features)."
            )
        return pa.RecordBatch.from_arrays(batch.select(schema.names).columns, schema=schema)

    def write(self, split: str, batches: Iterable[pa.RecordBatch]) -> list[Shard]:
        (folder := self._destination.staging / f"split-{len(self._data)}").mkdir()
        writer = ShardWriter(folder, self._max_bytes)
        try:
            with self._destination.writing() if self._format == "arrow" else nullcontext():
                for batch in filter(len, batches):
                    self._schema = self._schema or batch.schema
                    writer.write(self._conformed(batch, split))
            written = writer.finish()
        finally:
            writer.abandon()
        if not written:
            raise InputError(f"The split {split!r} has no rows, and datasets could not open it. Leave it out.")
        if self._format == "parquet":
            files = zip(*as_parquet([folder / shard.name for shard in written], folder, self._max_bytes), strict=True)
            for shard in written:
                (folder / shard.name).unlink()
            written = [Shard(path.name, rows, path.stat().st_size, digest_of(str(path))) for rows, path in files]
        shards = []
        for index, shard in enumerate(written):
            self._data[name := self._name(split, f"{index:05d}-of-{len(written):05d}")] = folder / shard.name
            shards.append(Shard(name, shard.rows, shard.bytes, shard.checksum))
        if self._format == "arrow":
            self._describe_for_load_from_disk(split, shards, self._schema)
        return shards

    def commit(self, splits: Mapping[str, SplitRecord], text: str, attached: Mapping[str, bytes]) -> None:
        """`text` follows the card's header."""
        header = ["configs:", "- config_name: default", "  data_files:"]
        for split in splits:
            header += [
                f"  - split: {json.dumps(split, ensure_ascii=False)}",
                f"    path: {json.dumps(self._name(split, '*'), ensure_ascii=False)}",
            ]
        listed = {SPLITS: json.dumps({"splits": list(splits)}).encode()} if self._format == "arrow" else {}
        files = {**attached, **self._fixed, **listed, CARD: "\n".join(["---", *header, "---", "", text]).encode()}
        fixed = {name: self._destination.staging / f"fixed-{index}" for index, name in enumerate(files)}
        for name, data in files.items():
            fixed[name].write_bytes(data)
        self._destination.commit(
            ExportRecord(format=self._format, splits=dict(splits)),
            self._data,
            fixed,
            SPLITS if listed and len(splits) > 1 else None,
        )
