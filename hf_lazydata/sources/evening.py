"""Batches of one column of text, evened out to the size that an engine works best with."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import Any

import pyarrow as pa

from hf_lazydata.base.ragged import Ragged, runs
from hf_lazydata.base.utf8 import character_start
from hf_lazydata.sources.scan import Batch


def _fragments(document: memoryview, size: int) -> Iterator[Batch]:
    cuts = [character_start(document, at) for at in range(0, len(document), size)]
    for start, stop in pairwise([*cuts, len(document)]):
        yield Batch({"text": [document[start:stop]]}, is_fragment=True, last=stop == len(document))


def _joined(held: list[Any]) -> pa.Array:
    arrays = []
    for are_lists, items in groupby(held, lambda item: isinstance(item, list)):
        if are_lists:
            arrays.append(pa.array(list(chain.from_iterable(items)), pa.large_binary()).view(pa.large_string()))
        else:
            arrays += items
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _evened(held: list[Any], size: int) -> Iterator[Batch]:
    if held:
        texts = _joined(held)
        data = Ragged.from_binary(texts)
        for start, stop in runs(data.offsets, size):
            if data.offsets[stop] - data.offsets[start] > size:
                yield from _fragments(data[start].data, size)
            else:
                yield Batch({"text": texts[start:stop]})


def rebatch(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Batches of about `size` bytes: small ones are joined, large ones sliced, and long documents fragmented.

    Whole texts come as Arrow arrays, and without their lines.
    """
    held: list[Any] = []
    held_bytes = 0
    for batch in batches:
        if batch.is_fragment:
            yield from _evened(held, size)
            held, held_bytes = [], 0
            yield batch
        elif len(item := batch.texts):
            item_bytes = sum(len(text or b"") + 8 for text in item) if isinstance(item, list) else item.nbytes
            if item_bytes > size // 2:  # it is not worth copying to join it to what is held
                yield from _evened(held, size)
                held, held_bytes = [], 0
            held.append(item)
            if (held_bytes := held_bytes + item_bytes) > size // 2:
                yield from _evened(held, size)
                held, held_bytes = [], 0
    yield from _evened(held, size)
