"""Which of a store's documents are duplicates, and which quote an evaluation text. No Python runs for a document."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from hf_lazydata.base.machine import cores
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.base.threads import ordered_map
from hf_lazydata.kernels.native import kernels
from hf_lazydata.stores.column import whole_documents
from hf_lazydata.stores.documents import Documents

BITS_PER_GRAM = 16


def _run(name: str, *arguments: Any) -> None:
    found = kernels("selecting")
    assert found is not None
    found(name, *arguments)


def repeated(documents: Documents) -> Array:
    """True for each that has the ids of an earlier one. This takes 17 bytes a document."""
    slots = len(documents) * 4 // 3 + 2
    keys, checks, marks = np.zeros(slots, np.int64), np.zeros(slots, np.int32), np.zeros(len(documents), np.uint8)
    done = 0
    for rows in whole_documents(documents.chunks()):
        offsets = rows.offsets.astype(np.int64) * rows.values.itemsize
        _run(
            "mark_repeats", rows.values.view(np.uint8), offsets, keys, checks, marks[done : (done := done + len(rows))]
        )
    return marks.view(bool)


def quoting(documents: Documents, texts: Ragged, width: int) -> Array:
    """True for each that shares `width` ids in a row with one of `texts`, or holds a shorter one whole."""
    count, least = len(texts.values), min(width, int(texts.lengths.min()))
    stride = least * 9 // 20
    short = least - stride + 1
    anchors = np.zeros(1 << min((count * BITS_PER_GRAM // 8).bit_length(), 27), np.uint8)
    grams, widths = np.zeros(1 << (count * 5 // 4).bit_length(), np.int64), np.zeros(width + 1, np.uint8)
    widths[np.minimum(texts.lengths, width)] = 1
    _run("learn_grams", texts.values.astype(np.int32), texts.offsets.astype(np.int64), width, short, anchors, grams)

    def marked(rows: Ragged) -> Array:
        marks = np.zeros(len(rows), np.uint8)
        _run(
            "mark_quotes",
            rows.values.astype(np.int32),
            rows.offsets.astype(np.int64),
            widths,
            short,
            stride,
            anchors,
            grams,
            marks,
        )
        return marks

    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(ordered_map(marked, whole_documents(documents.chunks()), pool, cores()))).view(bool)
