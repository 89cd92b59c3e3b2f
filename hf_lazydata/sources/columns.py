"""A text column of Arrow data as documents."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from hf_lazydata.sources.source import BadRecord, Source, find_column, no_column

TEXT_TYPES = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}


def text_field(source: Source, schema: pa.Schema) -> str:
    """The name that the text column has in `schema`."""
    wanted = source.options.text_column
    try:
        if (index := find_column(wanted, schema.names)) is None:
            raise no_column(wanted, schema.names)
        name, kind = schema.names[index], schema.types[index]
        if (kind.value_type if pa.types.is_dictionary(kind) else kind) not in {*TEXT_TYPES, pa.null()}:
            raise BadRecord(f"column {name!r} holds {kind}, not strings", "Name a column of text with text_column=")
    except BadRecord as problem:
        raise source.error(None, problem) from None
    return str(name)


def fields_to_read(source: Source, schema: pa.Schema) -> list[str]:
    if not (wanted := source.options.fields):
        return [text_field(source, schema)]
    # Without any of them all are read, so that the error can list them.
    return [name for name in schema.names if name.strip().casefold() in wanted] or list(schema.names)


def documents_in(source: Source, batch: pa.RecordBatch, first_row: int) -> Iterator[Any]:
    if source.options.fields:
        return source.records(enumerate(batch.to_pylist(), first_row))
    return iter([as_texts(source, batch.column(0), first_row)])


def as_texts(source: Source, column: pa.Array, first_row: int) -> pa.Array:
    """Arrow's readers do not check that strings are UTF-8."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary.cast(pa.large_binary()).take(column.indices)
    data = column.cast(pa.large_binary())
    data.validate(full=True)
    texts, rows = source.validated(data, range(first_row, first_row + len(data)))
    source.found(rows)
    return texts
