"""Between a reader and a task: records are filtered, their columns joined into a text, and some columns set aside."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import InputError, shown
from hf_lazydata.sources.columnar import TEXT_TYPES
from hf_lazydata.sources.columns import KINDS, BadRecord, Wanted
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.scan import Batch


def widened_by(options: ReadOptions, wanted: Wanted) -> Wanted:
    """What a reader has to give, so that `shaped` can give `wanted`."""
    if not (needed := options.other_columns):
        return wanted
    texts = () if options.text_template else wanted.texts
    extra = tuple(name for name in needed if name not in (*texts, *wanted.values))
    return replace(wanted, texts=texts, extra=extra, needed=needed)


def rows_in(batch: Batch, rows: Array) -> Batch:
    def taken(columns: dict[str, Any]) -> dict[str, Any]:
        return {
            name: [each[row] for row in rows.tolist()] if isinstance(each, list) else each.take(rows)
            for name, each in columns.items()
        }

    return batch._replace(columns=taken(batch.columns), lines=np.asarray(batch.lines)[rows], kept=taken(batch.kept))


def _array(batch: Batch, name: str) -> pa.Array:
    if isinstance(column := batch.columns[name], list):
        return pa.array(column, pa.large_string() if name in batch.scan.wanted.texts else None)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _spelled(value: object) -> bytes | None:
    if isinstance(value, list | dict):
        raise pa.ArrowInvalid(f"it holds {KINDS[type(value)]}")
    return value if value is None or isinstance(value, bytes) else str(value).encode(errors="surrogatepass")


def _joined(batch: Batch, parts: list[tuple[str, str | None]]) -> pa.Array:
    """A null is written as nothing. A record with nothing but nulls has no text."""
    pieces, is_null = [], np.ones(len(batch.lines), bool)
    for literal, name in parts:
        pieces.append(pa.scalar(literal.encode(), pa.large_binary()))
        if name is not None:
            if not isinstance(column := batch.columns[name], list) and column.type in TEXT_TYPES:
                column = column.cast(pa.large_binary())
            else:
                values = column if isinstance(column, list) else column.to_pylist()
                column = pa.array(list(map(_spelled, values)), pa.large_binary())
            is_null &= column.is_null().to_numpy(False)
            pieces.append(column.fill_null(b""))
    return pc.if_else(is_null, None, pc.binary_join_element_wise(*pieces, pa.scalar(b"", pa.large_binary())))


def _unfit(batch: Batch, option: str, error: Exception) -> InputError:
    cause = f"{option} cannot be applied to the records from here on ({shown(str(error).splitlines()[0])})"
    remedy = "Check the types of its columns, each of which has to have one"
    return batch.scan.error(int(batch.lines[0]), BadRecord(cause, remedy))  # type: ignore[no-any-return]


def shaped(batches: Iterable[Batch], options: ReadOptions, wanted: Wanted) -> Iterator[Batch]:
    if not options.other_columns:
        yield from batches
        return
    for batch in (batch for batch in batches if len(batch.lines)):
        option = "filters="
        try:
            if filter := options.filter:
                count = len(batch.lines)
                rows = filter.passing({name: _array(batch, name) for name in filter.columns}, count)
                batch.scan.tally.filtered += count - len(rows)
                if not len(rows):
                    continue
                batch = batch if len(rows) == count else rows_in(batch, rows)
            option = "keep_columns="
            batch = batch._replace(kept={name: _array(batch, name) for name in options.keep_columns})
            option = "text_template="
            texts = _joined(batch, options.template_parts) if options.text_template else None
        except (pa.ArrowException, UnicodeEncodeError, OverflowError) as error:
            raise _unfit(batch, option, error) from None
        if texts is not None:
            texts, lines = batch.scan.validated(texts, batch.lines)
            if len(lines) < len(batch.lines):
                batch = rows_in(batch, np.flatnonzero(np.isin(batch.lines, lines)))
            yield batch._replace(columns={wanted.texts[0]: texts})
        else:
            yield batch._replace(columns={name: batch.columns[name] for name in wanted.names})
