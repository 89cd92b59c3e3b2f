"""Parquet and Arrow files. Only the text column is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.errors import LazyDataError, shown
from hf_lazydata.remote.files import Remote
from hf_lazydata.sources import streams
from hf_lazydata.sources.batches import Texts
from hf_lazydata.sources.columns import documents_in, fields_to_read
from hf_lazydata.sources.source import BadRecord, Source, cut_off

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
MAX_PARQUET_ROWS = 1 << 14


def _peek(file: Any, start: int, size: int) -> bytes:
    """Leaves the file at its start."""
    data = file.read_at(size, start)
    file.seek(0)
    return bytes(data)


@contextmanager
def _opened(source: Source, kind: str) -> Iterator[Any]:
    """Not mapped: a file that is rewritten meanwhile would end the process."""
    source.unit, path = "row", source.path
    try:
        with pa.PythonFile(path.open(), "r") if isinstance(path, Remote) else pa.OSFile(path) as file:
            # pandas names a file .parquet.gzip for the compression inside it.
            if source.compression and _peek(file, 0, 4) != b"PAR1":
                # These formats are read from their end, so a compressed file has to be unpacked whole.
                data = bytearray()
                for block in streams.decompressed_blocks(source.path, source.compression, lambda _: None):
                    data += block
                    if len(data) > streams.MAX_UNPACKED_BYTES:
                        cause = f"it unpacks to more than the limit of {streams.MAX_UNPACKED_BYTES:,} bytes"
                        raise source.error(None, BadRecord(cause, "Unpack it first"))
                yield pa.BufferReader(pa.py_buffer(data))
            else:
                yield file
    except (pa.ArrowException, OSError, EOFError) as error:
        if isinstance(error, LazyDataError | PermissionError):
            raise
        cause = f"it is cut off, damaged or not {kind} ({shown(str(error).strip())})"
        raise source.error(None, BadRecord(cause, "Fetch it again, or correct its extension")) from error


def _progress(source: Source, done: float, reported: int) -> int:
    position = int(done * source.extent.stop)
    source.tally.advance(position - reported)
    return position


def read_parquet(source: Source) -> Iterator[Texts]:
    with _opened(source, "Parquet") as file:
        buffer = 0 if isinstance(source.path, Remote) else 1 << 20  # 0 asks for a group's whole column at once
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=buffer, page_checksum_verification=True)
        names = fields_to_read(source, parquet.schema_arrow)
        paths = [parquet.schema.column(index).path for index in range(len(parquet.schema))]
        leaves = [index for index, path in enumerate(paths) if path in names or path.partition(".")[0] in names]
        row = reported = 0
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            row_bytes = sum(group.column(leaf).total_uncompressed_size for leaf in leaves) / max(group.num_rows, 1)
            rows = max(1, min(MAX_PARQUET_ROWS, int(streams.BLOCK_BYTES * 0.75 / max(row_bytes, 1))))
            for batch in parquet.iter_batches(rows, [index], names, use_threads=False):
                yield from documents_in(source, batch, row + 1)
                row += len(batch)
                reported = _progress(source, row / parquet.metadata.num_rows, reported)


def read_arrow(source: Source) -> Iterator[Texts]:
    with _opened(source, "Arrow") as file:
        is_stream = _peek(file, 0, 6) != b"ARROW1"
        open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        schema = open_reader(file).schema
        only = pa.ipc.IpcReadOptions(included_fields=[*map(schema.names.index, fields_to_read(source, schema))])
        # A stream that is cut between two batches reads without an error.
        whole = not is_stream or _peek(file, file.size() - 8, 8) == END_OF_STREAM
        reader = open_reader(file, options=only)
        row = reported = 0
        try:
            for index, batch in enumerate(
                reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            ):
                yield from documents_in(source, batch, row + 1)
                row += len(batch)
                done = file.tell() / file.size() if is_stream else (index + 1) / reader.num_record_batches
                reported = _progress(source, done, reported)
        except (pa.ArrowException, OSError) as error:
            if whole or isinstance(error, LazyDataError):
                raise
        if not whole:
            source.bad(row + 1, cut_off())
