"""Between a reader and a task: records are filtered, their columns joined into a text, and some columns set aside."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import shown
from hf_lazydata.sources.columnar import TEXT_TYPES
from hf_lazydata.sources.columns import KINDS, BadRecord, Wanted
from hf_lazydata.sources.filters import Filter
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.scan import Batch

REFUSALS = (pa.ArrowException, UnicodeEncodeError, OverflowError)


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
    if value != value:  # NaN, as pandas writes a null
        return None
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
                if not isinstance(column, list) and column.type == pa.float32():  # 0.7, and not 0.699999988079071
                    column = column.cast(pa.string()).cast(pa.float64())
                values = column if isinstance(column, list) else column.to_pylist()
                column = pa.array(list(map(_spelled, values)), pa.large_binary())
            is_null &= column.is_null().to_numpy(False)
            pieces.append(column.fill_null(b""))
    return pc.if_else(is_null, None, pc.binary_join_element_wise(*pieces, pa.scalar(b"", pa.large_binary())))


def _unfit(option: str, error: Exception) -> BadRecord:
    cause = f"{option} cannot be applied ({shown(str(error).splitlines()[0])})"
    return BadRecord(cause, "Mend the value, or check the types of the option's columns")


def _filtered(batch: Batch, filter: Filter) -> Iterator[Batch]:
    """A batch that Arrow refuses is halved until the bad record is found, or each half is of one type."""
    count = len(batch.lines)
    try:
        columns = {name: _array(batch, name) for name in filter.columns}
        if batch.scan.format in ("csv", "tsv"):  # which have no other way to write a null
            columns = {name: pc.if_else(pc.equal(each, ""), None, each) for name, each in columns.items()}
        rows = filter.passing(columns, count)
    except REFUSALS as error:
        if count == 1:
            return batch.scan.bad(int(batch.lines[0]), _unfit("filters=", error))  # type: ignore[no-any-return]
        for half in np.array_split(np.arange(count), 2):
            yield from _filtered(rows_in(batch, half), filter)
        return None
    batch.scan.tally.filtered += count - len(rows)
    if len(rows):
        yield batch if len(rows) == count else rows_in(batch, rows)


def shaped(batches: Iterable[Batch], options: ReadOptions, wanted: Wanted) -> Iterator[Batch]:
    if not options.other_columns:
        yield from batches
        return
    batches = (batch for batch in batches if len(batch.lines))
    if filter := options.filter:
        batches = (part for batch in batches for part in _filtered(batch, filter))
    for batch in batches:
        try:
            batch = batch._replace(kept={name: _array(batch, name) for name in options.keep_columns})
            texts = _joined(batch, options.template_parts) if options.text_template else None
        except REFUSALS as error:
            option = "from here on, keep_columns= or text_template="
            raise batch.scan.error(int(batch.lines[0]), _unfit(option, error)) from None
        if texts is not None:
            texts, lines = batch.scan.validated(texts, batch.lines)
            if len(lines) < len(batch.lines):
                batch = rows_in(batch, np.flatnonzero(np.isin(batch.lines, lines)))
            yield batch._replace(columns={wanted.texts[0]: texts})
        else:
            yield batch._replace(columns={name: batch.columns[name] for name in wanted.names})
