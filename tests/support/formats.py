"""The same texts as the bytes of a file in each format."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.texts import jsonl


def delimited(texts, delimiter=",", header=("id", "text", "note"), **dialect):
    buffer = io.StringIO()
    rows = [header, *([index, text, "x"] for index, text in enumerate(texts))]
    csv.writer(buffer, delimiter=delimiter, **dialect).writerows(rows)
    return buffer.getvalue().encode()


def table(texts, kind=None):
    return pa.table({"id": range(len(texts)), "nested": [{"a": 1, "b": 2}] * len(texts), "text": pa.array(texts, kind)})


def parquet(texts, kind=None):
    sink = io.BytesIO()
    pq.write_table(table(texts, kind), sink, row_group_size=40)
    return sink.getvalue()


def arrow(texts, kind=None, new=pa.ipc.new_stream):
    sink, data = io.BytesIO(), table(texts, kind)
    with new(sink, data.schema) as writer:
        writer.write_table(data, 40)
    return sink.getvalue()


WRITERS = {
    "jsonl": jsonl,
    "c4.json": jsonl,
    "json": lambda texts: json.dumps([{"id": 1.5, "text": text} for text in texts], indent=1).encode(),
    "csv": delimited,
    "tsv": lambda texts: delimited(texts, "\t"),
    "parquet": parquet,
    "arrow": arrow,
    "feather": lambda texts: arrow(texts, new=pa.ipc.new_file),
}
PACKERS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def wet(texts):
    def record(kind, data):
        headers = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: x\r\nContent-Length: {len(data)}\r\n\r\n"
        return headers.encode() + data + b"\r\n\r\n"

    return b"".join([record("warcinfo", b"about: it\r\n"), *(record("conversion", text.encode()) for text in texts)])


def tar(files, mode="w"):
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return sink.getvalue()


def zipped(files):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return sink.getvalue()
