"""What is exported, as record batches."""

from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.table import embed_table_storage

from hf_lazydata.errors import OptionError
from hf_lazydata.packing.whole import LOSS_MASK
from hf_lazydata.ragged import Ragged
from hf_lazydata.stores.records import Records
from hf_lazydata.stores.store import Store

ROWS_AT_ONCE = 1000
MOST_TOKENS = 2**31 - 1


def _whole_records(records: Records, rows: range) -> Iterator[Ragged]:
    parts = []
    for chunk in records.chunks(rows):
        if chunk.first and chunk.last:
            yield chunk.rows
            continue
        parts.append(chunk.rows.values)
        if sum(map(len, parts)) > MOST_TOKENS:
            raise OptionError(f"A document has more than {MOST_TOKENS:,} tokens, the most of a row. Export blocks.")
        if chunk.last:
            yield Ragged.single(np.concatenate(parts))
            parts = []


def _of_store(store: Store) -> Iterator[pa.RecordBatch]:
    if store.map_fn:
        raise OptionError("A store is exported as it is stored. Open it without map_fn= and tokenizer=.")
    masks = _whole_records(store.sibling(LOSS_MASK), store.rows) if store.contents.holds_chats else None
    for rows in _whole_records(store.contents.records, store.rows):
        if store.contents.is_text:
            yield pa.record_batch({"text": rows.to_binary().cast(pa.large_string())})
        else:
            yield pa.record_batch(
                {"input_ids": rows.to_arrow(), **({LOSS_MASK: next(masks).to_arrow()} if masks else {})}
            )


def batches_of(data: Any) -> Iterator[pa.RecordBatch]:
    """Files that an image or the like names by its path are embedded, so the export stands alone."""
    if isinstance(data, Store):
        yield from _of_store(data)
        return
    if isinstance(data, datasets.Dataset) and data.format["type"] == "custom":
        raise OptionError("The dataset has a transform, which is not applied to its stored rows. Use .map instead.")
    is_plain = isinstance(data, datasets.Dataset) and data._indices is None
    for table in (
        [data.data.table]
        if is_plain
        else (each.combine_chunks() for each in data.with_format("arrow").iter(ROWS_AT_ONCE))
    ):
        has_files = any(data.features._column_requires_decoding.values()) if data.features else False
        for batch in table.to_batches(ROWS_AT_ONCE if has_files else None):
            yield from embed_table_storage(pa.table(batch)).to_batches() if has_files else [batch]
