"""Parquet and Arrow files, and Arrow batches from anywhere. Only the wanted columns are read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hf_lazydata.base.ragged import offsets_of, runs
from hf_lazydata.errors import LazyDataError, shown
from hf_lazydata.io.files import seekable
from hf_lazydata.io.remote import Remote, Virtual
from hf_lazydata.sources import streams
from hf_lazydata.sources.arrow_values import as_written
from hf_lazydata.sources.columns import CHECK_NAME, BadRecord, cut_off, no_column, path_to
from hf_lazydata.sources.scan import Batch, LineNumbers, Scan, unpacked

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
MAX_PARQUET_ROWS = 1 << 14
TEXT_TYPES = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}

Fields = dict[str, list[str]]  # for each wanted column that the data has, the names that lead to it


def _field(schema: pa.Schema, position: int, rest: str) -> tuple[list[str], pa.DataType] | None:
    path, kind = [schema.names[position]], schema.types[position]
    while rest:
        if (found := path_to(rest, names := [each.name for each in kind] if pa.types.is_struct(kind) else [])) is None:
            return None
        path, kind, rest = [*path, names[found[0]]], kind[found[0]].type, found[1]
    return path, kind


def _all_names(fields: Iterable[pa.Field], above: str = "") -> Iterator[str]:
    for each in fields:
        yield from (
            _all_names(each.type, f"{above}{each.name}.") if pa.types.is_struct(each.type) else [above + each.name]
        )


def fields_to_read(scan: Scan, schema: pa.Schema) -> Fields:
    try:
        places = zip(scan.wanted.names, scan.wanted.find(schema.names), strict=True)
        found = {name: each for name, place in places if place and (each := _field(schema, *place))}
        for name in (name for name in scan.wanted.needed if name not in found):
            raise no_column(name, list(_all_names(schema)), CHECK_NAME)
        for name in scan.wanted.texts:
            if name not in found:
                raise no_column(name, list(_all_names(schema)), scan.wanted.remedy)
            path, kind = found[name]
            if (kind.value_type if pa.types.is_dictionary(kind) else kind) not in {*TEXT_TYPES, pa.null()}:
                cause = f"column {'.'.join(path)!r} holds {kind}, not strings"
                raise BadRecord(cause, "Name a column of text with text_column=")
    except BadRecord as problem:
        raise scan.error(None, problem) from None
    return {name: path for name, (path, _) in found.items()}


def at_path(records: pa.RecordBatch | pa.Table, path: Sequence[str]) -> Any:
    return pc.struct_field(records[path[0]], list(path[1:])) if len(path) > 1 else records[path[0]]


def _batch(scan: Scan, columns: dict[str, pa.Array], rows: LineNumbers) -> Batch:
    """Arrow's readers do not check that strings are UTF-8, so that is done here."""
    for name in scan.wanted.texts:
        column = columns[name].dictionary_decode() if pa.types.is_dictionary(columns[name].type) else columns[name]
        (data := column.cast(pa.large_binary())).validate(full=True)
        texts, valid = scan.validated(data, rows)
        if len(valid) < len(rows):
            columns = {name: each.filter(np.isin(rows, valid)) for name, each in columns.items()}
        columns[name], rows = texts, valid
    return Batch(columns | {name: as_written(columns[name]) for name in scan.wanted.values}, rows, scan)


def batches_of(scan: Scan, records: pa.RecordBatch, fields: Fields, rows: int | LineNumbers) -> Iterator[Batch]:
    """`rows` has the number of each, or of the first. Text in a dictionary is spelled out a few MB at a time."""
    rows = range(rows, rows + len(records)) if isinstance(rows, int) else rows
    columns = {
        name: at_path(records, fields[name]) if name in fields else pa.nulls(len(rows)) for name in scan.wanted.names
    }
    sizes = np.zeros(len(rows), np.int64)
    for column in (columns[name] for name in scan.wanted.texts if pa.types.is_dictionary(columns[name].type)):
        sizes += (
            pc.binary_length(column.dictionary.cast(pa.large_binary())).take(column.indices).fill_null(0).to_numpy()
        )
    for start, stop in runs(offsets_of(sizes), streams.BLOCK_BYTES):
        yield _batch(scan, {name: column[start:stop] for name, column in columns.items()}, rows[start:stop])


def _peek(file: Any, start: int, size: int) -> bytes:
    """Leaves the file at its start."""
    file.seek(max(start, 0))
    data = file.read(size)
    file.seek(0)
    return bytes(data)


@contextmanager
def _opened(scan: Scan, kind: str) -> Iterator[Any]:
    """Not mapped: a file that is rewritten meanwhile would end the process."""
    scan.unit, is_plain = "row", not scan.compression and not isinstance(scan.path, Virtual)
    try:
        with pa.OSFile(scan.path) if is_plain else unpacked(scan) as file:
            yield file if is_plain else pa.PythonFile(file, "r")
    except (pa.ArrowException, OSError, EOFError) as error:
        if isinstance(error, LazyDataError | PermissionError):
            raise
        cause = f"it is cut off, damaged or not {kind} ({shown(str(error).strip())})"
        raise scan.error(None, BadRecord(cause, "Fetch it again, or correct its extension")) from error


def _numbered(scan: Scan, batches: Iterable[tuple[pa.RecordBatch, float]], fields: Fields) -> Iterator[Batch]:
    """Each batch comes with the share of the extent that is done after it."""
    scan.tally.line_ends = reported = 0
    for batch, done in batches:
        yield from batches_of(scan, batch, fields, scan.tally.line_ends + 1)
        scan.tally.line_ends += len(batch)
        scan.advance((position := int(done * (scan.extent.stop - scan.extent.start))) - reported)
        reported = position


class _Parquet:
    """Parquet says how large a column is as encoded, and repeated texts may decode to a million times that."""

    def __init__(self, scan: Scan, file: Any) -> None:
        buffer = 0 if isinstance(scan.path, Remote) else 1 << 20  # 0 asks for a group's whole column at once
        self._open = partial(
            pq.ParquetFile, file, pre_buffer=False, buffer_size=buffer, page_checksum_verification=True
        )
        self._stored = self._open()
        self.metadata, self.fields = self._stored.metadata, fields_to_read(scan, self._stored.schema_arrow)
        self._names = [".".join(path) for path in self.fields.values()]
        self._texts = [".".join(self.fields[name]) for name in scan.wanted.texts]
        paths = [self.metadata.schema.column(index).path for index in range(self.metadata.num_columns)]
        self._leaves = [i for i, path in enumerate(paths) if any(f"{path}.".startswith(f"{n}.") for n in self._names)]

    @cached_property
    def _with_dictionaries(self) -> pq.ParquetFile:
        return self._open(metadata=self.metadata, read_dictionary=self._texts)

    @cached_property
    def _plain(self) -> pq.ParquetFile:
        """Arrow gives a categorical column with its whole dictionary in each batch, unless it forgets the type."""
        schema = self._stored.schema_arrow
        if any(pa.types.is_dictionary(each.type) for each in schema if each.name in self._texts):
            pq.ParquetWriter(sink := pa.BufferOutputStream(), schema, store_schema=False).close()
            if (untyped := pq.read_metadata(pa.BufferReader(sink.getvalue()))).schema.equals(self.metadata.schema):
                untyped.append_row_groups(self.metadata)
                return self._open(metadata=untyped)
        return self._stored

    def batches(self, index: int) -> Iterator[pa.RecordBatch]:
        group = self.metadata.row_group(index)
        encoded = sum(group.column(leaf).total_uncompressed_size for leaf in self._leaves)
        if self._texts and len(self._texts) == len(self._names) and encoded < min(16 * group.num_rows, 4 << 20):
            yield from self._with_dictionaries.iter_batches(MAX_PARQUET_ROWS, [index], self._names, use_threads=False)
            return
        for batch in self._plain.iter_batches(16, [index], self._names, use_threads=False):
            row_bytes = max(batch.nbytes / len(batch), encoded / group.num_rows, 1)
            fitting = int(streams.BLOCK_BYTES * 0.75 / row_bytes)
            self._plain.reader.set_batch_size(max(1, min(fitting, 16 * len(batch), MAX_PARQUET_ROWS)))
            yield batch


def read_parquet(scan: Scan) -> Iterator[Batch]:
    with _opened(scan, "Parquet") as file:
        parquet = _Parquet(scan, file)
        groups = range(*(scan.extent.groups or (0, parquet.metadata.num_row_groups)))
        rows = offsets_of([parquet.metadata.row_group(index).num_rows for index in range(groups.stop)])
        scan.lines_before, count = lambda: int(rows[groups.start]), rows[-1] - rows[groups.start]
        possible = found.possible_groups(file) if (found := scan.options.filter) else None

        def read() -> Iterator[pa.RecordBatch]:
            for index in groups:
                if possible is None or index in possible:
                    yield from parquet.batches(index)
                else:
                    scan.tally.line_ends += (skipped := int(rows[index + 1] - rows[index]))
                    scan.tally.filtered += skipped

        yield from _numbered(
            scan, ((each, (scan.tally.line_ends + len(each)) / count) for each in read()), parquet.fields
        )


def _messages(file: Any, schema: pa.Schema, start: int, stop: int) -> Iterator[pa.RecordBatch]:
    """The batches in a range of an Arrow stream."""
    file.seek(start)
    while file.tell() < stop:
        if (message := pa.ipc.read_message(file)).type == "record batch":
            yield pa.ipc.read_record_batch(message, schema)


def read_arrow(scan: Scan) -> Iterator[Batch]:
    with _opened(scan, "Arrow") as file:
        is_stream, (start, stop, *_, groups) = _peek(file, 0, 6) != b"ARROW1", scan.extent
        # A stream that is cut between two batches reads without an error.
        whole = not is_stream or _peek(file, file.size() - 8, 8) == END_OF_STREAM
        open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        schema = open_reader(file).schema
        fields = fields_to_read(scan, schema)
        only = pa.ipc.IpcReadOptions(included_fields=sorted({schema.names.index(path[0]) for path in fields.values()}))
        file.seek(0)
        reader = open_reader(file, options=only)
        if not is_stream:
            first, end = groups or (0, reader.num_record_batches)
            scan.lines_before = lambda: sum(len(reader.get_batch(index)) for index in range(first))
            batches = ((reader.get_batch(index), (index + 1 - first) / (end - first)) for index in range(first, end))
        else:
            scan.lines_before = lambda: sum(map(len, _messages(pa.OSFile(scan.path), schema, 0, start))) if start else 0
            taken = _messages(file, schema, start, min(stop, file.size() - 8)) if groups else reader
            batches = ((batch, (file.tell() - start) / (min(stop, file.size()) - start)) for batch in taken)
        try:
            yield from _numbered(scan, batches, fields)
        except (pa.ArrowException, OSError) as error:
            if whole or isinstance(error, LazyDataError):
                raise
        if not whole:
            scan.bad(scan.tally.line_ends + 1, cut_off())


def group_ends(path: str, format: str, size: int) -> list[int]:
    """About where each row group or batch of a file ends. Empty if it can only be read whole, or is damaged."""
    with suppress(pa.ArrowException, OSError), seekable(path) as opened:
        file = pa.PythonFile(opened, "r")
        if format == "parquet":
            metadata = pq.read_metadata(file)
            sizes = offsets_of([metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)])
            return [max(1, int(size * (end / max(sizes[-1], 1)))) for end in sizes[1:]]
        if _peek(file, 0, 6) == b"ARROW1":
            count = pa.ipc.open_file(file).num_record_batches
            return [size * (index + 1) // count for index in range(count)]
        # A stream has no index, so finding its batches reads it. Its dictionaries would come before them.
        if not isinstance(path, Remote) and _peek(file, size - 8, 8) == END_OF_STREAM:
            with pa.OSFile(path) as file:
                found = [(message.type, file.tell()) for message in pa.ipc.MessageReader.open_stream(file)]
            return [end for _, end in found[1:]] if all(kind == "record batch" for kind, _ in found[1:]) else []
    return []
