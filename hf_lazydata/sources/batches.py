"""What readers yield, and how it is evened out into batches."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from hf_lazydata.ragged import Ragged, runs
from hf_lazydata.utf8 import Bytes, character_start


class Fragment(NamedTuple):
    """A stretch of a long document, as valid UTF-8. `context` is given when another piece holds what came before."""

    data: Bytes
    last: bool = False
    context: str = ""


# Whole documents as an Arrow large_string array (null for a record without text), or a fragment of one.
Texts: TypeAlias = pa.Array | Fragment


def _fragments(document: memoryview, size: int) -> Iterator[Fragment]:
    cuts = [character_start(document, at) for at in range(0, len(document), size)]
    for start, stop in pairwise([*cuts, len(document)]):
        yield Fragment(document[start:stop], last=stop == len(document))


def rebatch(items: Iterable[Texts], size: int) -> Iterator[Texts]:
    """Batches of about `size` bytes: small arrays are joined, large ones sliced, and long documents fragmented."""
    held: list[pa.Array] = []
    held_bytes = 0

    def flush() -> Iterator[Texts]:
        nonlocal held_bytes
        if held:
            texts = held[0] if len(held) == 1 else pa.concat_arrays(held)
            held.clear()
            held_bytes = 0
            data = Ragged.from_binary(texts)
            for start, stop in runs(data.offsets, size):
                if data.offsets[stop] - data.offsets[start] > size:
                    yield from _fragments(data[start].data, size)
                else:
                    yield texts[start:stop]

    for item in items:
        if isinstance(item, Fragment):
            yield from flush()
            yield item
        elif len(item):
            if held_bytes + item.nbytes > size:
                yield from flush()
            held.append(item)
            held_bytes += item.nbytes
            if held_bytes > size // 2:
                yield from flush()
    yield from flush()
