"""The start of the corpus in each input format."""

import bz2
import csv
import gzip
import json
import lzma
import time

import pyarrow as pa
import pyarrow.parquet as pq

SIZE = 300_000_000
OPENERS = {
    "zst": lambda path, mode: (pa.output_stream if "w" in mode else pa.input_stream)(path, "zstd"),
    "gz": lambda path, mode: gzip.open(path, mode, 6),  # noqa: SIM115
    "bz2": bz2.open,
    "xz": lambda path, mode: lzma.open(path, mode, preset=1 if "w" in mode else None),  # noqa: SIM115
}


def write_formats(corpus, folder):
    """The bytes of text, and the path of each format."""
    with corpus.open("rb") as file:
        data = b"".join(file.readlines(SIZE))
    records = [json.loads(line) for line in data.splitlines()]
    names = ["jsonl", "parquet", "arrow", "json", "csv", *(f"jsonl.{name}" for name in OPENERS)]
    paths = {name: folder / f"corpus.{name}" for name in names}
    table = pa.Table.from_pylist(records)
    paths["jsonl"].write_bytes(data)
    paths["json"].write_bytes(b"[" + b",".join(data.splitlines()) + b"]")
    pq.write_table(table, paths["parquet"], row_group_size=5000)
    with pa.ipc.new_stream(str(paths["arrow"]), table.schema) as writer:
        writer.write_table(table, 1000)
    with paths["csv"].open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text"], *([record["text"]] for record in records)])
    for name, opener in OPENERS.items():
        with opener(str(paths[f"jsonl.{name}"]), "wb") as file:
            file.write(data)
    return sum(len(record["text"].encode()) for record in records), paths


def decompression_seconds(path):
    if (opener := OPENERS.get(path.suffix[1:])) is None:
        return 0
    start = time.perf_counter()
    with opener(str(path), "rb") as file:
        while file.read(1 << 20):
            pass
    return time.perf_counter() - start
