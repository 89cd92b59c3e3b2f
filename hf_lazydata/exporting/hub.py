"""Arrow and Parquet folders that stock `datasets` opens.

`load_dataset` keys its cache for a folder on the card's file patterns, not on the files. So each export has a tag in
its file names and patterns, or a rewritten folder would give the rows of the one before.
"""

import json
import textwrap
import uuid
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from hf_lazydata.errors import InputError, shown
from hf_lazydata.exporting.destination import Destination
from hf_lazydata.exporting.manifest import ExportManifest, SplitFacts
from hf_lazydata.hf.sharded.publishing import info_bytes
from hf_lazydata.jobs.manifest import Shard
from hf_lazydata.jobs.writer import ShardWriter, as_parquet

CARD, SPLITS = "README.md", "dataset_dict.json"


def _block(text: str) -> str:
    """Whatever a user named stands in an indented block, where Markdown reads it as text."""
    return textwrap.indent(text, "    ", lambda _: True) + "\n"


def split_text(name: str, split: SplitFacts, options: Mapping[str, object], report: object) -> str:
    rows, size = sum(shard.rows for shard in split.shards), sum(shard.bytes for shard in split.shards)
    parts = [f"## {name}\n", f"{rows:,} rows in {len(split.shards):,} shards of {size:,} bytes together.\n"]
    if options:
        parts += ["Options:\n", _block("\n".join(f"{name}={shown(repr(value))}" for name, value in options.items()))]
    if report:
        is_part = split.request and not split.is_in_order
        parts += [
            "The report" + " on the whole split that they were chosen from" * bool(is_part) + ":\n",
            _block(str(report)),
        ]
    return "\n".join(parts)


def card_text(format: str, splits: list[str]) -> str:
    functions = "`datasets.load_dataset`" + " or `datasets.load_from_disk`" * (format == "arrow")
    return "\n".join(
        ["# Dataset\n", f"Exported by hf_lazydata. Open it with {functions}; no plugin is needed.\n", *splits]
    )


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
        with closing(ShardWriter(folder, self._max_bytes)) as writer:
            with self._destination.writing() if self._format == "arrow" else nullcontext():
                for batch in filter(len, batches):
                    self._schema = self._schema or batch.schema
                    writer.write(self._conformed(batch, split))
            written = writer.finish()
        if not written:
            raise InputError(f"The split {split!r} has no rows, and datasets could not open it. Leave it out.")
        if self._format == "parquet":
            files = zip(*as_parquet([folder / shard.name for shard in written], folder, self._max_bytes), strict=True)
            for shard in written:
                (folder / shard.name).unlink()
            written = [Shard.of(path, rows) for rows, path in files]
        shards = []
        for index, shard in enumerate(written):
            self._data[name := self._name(split, f"{index:05d}-of-{len(written):05d}")] = folder / shard.name
            shards.append(Shard(name, shard.rows, shard.bytes, shard.checksum))
        if self._format == "arrow":
            self._describe_for_load_from_disk(split, shards, self._schema)
        return shards

    def commit(self, splits: Mapping[str, SplitFacts], text: str, attached: Mapping[str, bytes]) -> None:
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
            ExportManifest(format=self._format, splits=dict(splits)),
            self._data,
            fixed,
            SPLITS if listed and len(splits) > 1 else None,
        )
