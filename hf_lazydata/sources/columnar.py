"""Parquet and Arrow files, and Arrow batches from anywhere. Only the wanted columns are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.errors import LazyDataError, shown
from hf_lazydata.io.remote import Remote
from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord, cut_off
from hf_lazydata.sources.scan import Batch, LineNumbers, Scan

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
MAX_PARQUET_ROWS = 1 << 14


TEXT_TYPES = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}


def fields_to_read(scan: Scan, schema: pa.Schema) -> dict[str, str]:
    """For each wanted column that `schema` has, its name there."""
    try:
        positions = zip(scan.wanted.names, scan.wanted.find(schema.names), strict=True)
        found = {name: schema.field(at) for name, at in positions if at is not None}
        for field in map(found.__getitem__, scan.wanted.texts):
            kind = field.type
            if (kind.value_type if pa.types.is_dictionary(kind) else kind) not in {*TEXT_TYPES, pa.null()}:
                cause = f"column {field.name!r} holds {kind}, not strings"
                raise BadRecord(cause, "Name a column of text with text_column=")
    except BadRecord as problem:
        raise scan.error(None, problem) from None
    return {name: field.name for name, field in found.items()}


def batch_of(scan: Scan, records: pa.RecordBatch, fields: dict[str, str], first_row: int) -> Batch:
    """Arrow's readers do not check that strings are UTF-8, so that is done here."""
    rows: LineNumbers = range(first_row, first_row + len(records))
    columns = {name: records[fields[name]] if name in fields else pa.nulls(len(rows)) for name in scan.wanted.names}
    for name in scan.wanted.texts:
        if pa.types.is_dictionary((column := columns[name]).type):
            column = column.dictionary.cast(pa.large_binary()).take(column.indices)
        (data := column.cast(pa.large_binary())).validate(full=True)
        texts, valid = scan.validated(data, rows)
        if len(valid) < len(rows):
            columns = {name: each.filter(np.isin(rows, valid)) for name, each in columns.items()}
        columns[name], rows = texts, valid
    return Batch(columns | {name: columns[name].to_pylist() for name in scan.wanted.values}, rows, scan)


def _peek(file: Any, start: int, size: int) -> bytes:
    """Leaves the file at its start."""
    data = file.read_at(size, start)
    file.seek(0)
    return bytes(data)


@contextmanager
def _opened(scan: Scan, kind: str) -> Iterator[Any]:
    """Not mapped: a file that is rewritten meanwhile would end the process."""
    scan.unit, path = "row", scan.path
    try:
        with pa.PythonFile(path.open(), "r") if isinstance(path, Remote) else pa.OSFile(path) as file:
            # pandas names a file .parquet.gzip for the compression inside it.
            if scan.compression and _peek(file, 0, 4) != b"PAR1":
                # These formats are read from their end, so a compressed file has to be unpacked whole.
                data = bytearray()
                for block in streams.decompressed_blocks(scan.path, scan.compression, lambda _: None):
                    data += block
                    if len(data) > streams.MAX_UNPACKED_BYTES:
                        cause = f"it unpacks to more than the limit of {streams.MAX_UNPACKED_BYTES:,} bytes"
                        raise scan.error(None, BadRecord(cause, "Unpack it first"))
                yield pa.BufferReader(pa.py_buffer(data))
            else:
                yield file
    except (pa.ArrowException, OSError, EOFError) as error:
        if isinstance(error, LazyDataError | PermissionError):
            raise
        cause = f"it is cut off, damaged or not {kind} ({shown(str(error).strip())})"
        raise scan.error(None, BadRecord(cause, "Fetch it again, or correct its extension")) from error


def _progress(scan: Scan, done: float, reported: int) -> int:
    position = int(done * scan.extent.stop)
    scan.tally.advance(position - reported)
    return position


def read_parquet(scan: Scan) -> Iterator[Batch]:
    with _opened(scan, "Parquet") as file:
        buffer = 0 if isinstance(scan.path, Remote) else 1 << 20  # 0 asks for a group's whole column at once
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=buffer, page_checksum_verification=True)
        fields = fields_to_read(scan, parquet.schema_arrow)
        names = list(fields.values())
        paths = [parquet.schema.column(index).path for index in range(len(parquet.schema))]
        leaves = [index for index, path in enumerate(paths) if path in names or path.partition(".")[0] in names]
        row = reported = 0
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            row_bytes = sum(group.column(leaf).total_uncompressed_size for leaf in leaves) / max(group.num_rows, 1)
            rows = max(1, min(MAX_PARQUET_ROWS, int(streams.BLOCK_BYTES * 0.75 / max(row_bytes, 1))))
            for batch in parquet.iter_batches(rows, [index], names, use_threads=False):
                yield batch_of(scan, batch, fields, row + 1)
                row += len(batch)
                reported = _progress(scan, row / parquet.metadata.num_rows, reported)


def read_arrow(scan: Scan) -> Iterator[Batch]:
    with _opened(scan, "Arrow") as file:
        is_stream = _peek(file, 0, 6) != b"ARROW1"
        open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        schema = open_reader(file).schema
        fields = fields_to_read(scan, schema)
        only = pa.ipc.IpcReadOptions(included_fields=[*map(schema.names.index, fields.values())])
        # A stream that is cut between two batches reads without an error.
        whole = not is_stream or _peek(file, file.size() - 8, 8) == END_OF_STREAM
        reader = open_reader(file, options=only)
        row = reported = 0
        try:
            for index, batch in enumerate(
                reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            ):
                yield batch_of(scan, batch, fields, row + 1)
                row += len(batch)
                done = file.tell() / file.size() if is_stream else (index + 1) / reader.num_record_batches
                reported = _progress(scan, done, reported)
        except (pa.ArrowException, OSError) as error:
            if whole or isinstance(error, LazyDataError):
                raise
        if not whole:
            scan.bad(row + 1, cut_off())
