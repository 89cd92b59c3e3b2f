"""What readers yield, and how it is evened out into batches."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from hf_lazydata.ragged import Ragged, runs
from hf_lazydata.utf8 import Bytes, character_start


class Fragment(NamedTuple):
    """A stretch of a long document, as valid UTF-8. `context` is given when another piece holds what came before."""

    data: Bytes
    last: bool = False
    context: str = ""


# Whole documents (None for a record without text) as a large_string array or as a list of valid UTF-8, which is
# cheaper for the few documents of a small file; or a fragment of one document.
Texts: TypeAlias = pa.Array | list[bytes | None] | Fragment


def _fragments(document: memoryview, size: int) -> Iterator[Fragment]:
    cuts = [character_start(document, at) for at in range(0, len(document), size)]
    for start, stop in pairwise([*cuts, len(document)]):
        yield Fragment(document[start:stop], last=stop == len(document))


def _joined(held: list[Any]) -> pa.Array:
    arrays = []
    for are_lists, items in groupby(held, lambda item: isinstance(item, list)):
        if are_lists:
            arrays.append(pa.array(list(chain.from_iterable(items)), pa.large_binary()).view(pa.large_string()))
        else:
            arrays += items
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _evened(held: list[Any], size: int) -> Iterator[pa.Array | Fragment]:
    if held:
        texts = _joined(held)
        data = Ragged.from_binary(texts)
        for start, stop in runs(data.offsets, size):
            if data.offsets[stop] - data.offsets[start] > size:
                yield from _fragments(data[start].data, size)
            else:
                yield texts[start:stop]


def rebatch(items: Iterable[Texts], size: int) -> Iterator[pa.Array | Fragment]:
    """Batches of about `size` bytes: small ones are joined, large ones sliced, and long documents fragmented."""
    held: list[Texts] = []
    held_bytes = 0
    for item in items:
        if isinstance(item, Fragment):
            yield from _evened(held, size)
            held, held_bytes = [], 0
            yield item
        elif len(item):
            item_bytes = sum(len(text or b"") + 8 for text in item) if isinstance(item, list) else item.nbytes
            if item_bytes > size // 2:  # it is not worth copying to join it to what is held
                yield from _evened(held, size)
                held, held_bytes = [], 0
            held.append(item)
            if (held_bytes := held_bytes + item_bytes) > size // 2:
                yield from _evened(held, size)
                held, held_bytes = [], 0
    yield from _evened(held, size)
