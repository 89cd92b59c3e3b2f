"""The word engine: the kernels, with a cache of words for each thread."""

import mmap
import threading
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.normalizing import Normalizer
from hf_lazydata.engines.tables import Tables
from hf_lazydata.engines.vocabulary import packed
from hf_lazydata.errors import TokenizerError
from hf_lazydata.kernels import types
from hf_lazydata.kernels.native import Kernels
from hf_lazydata.kernels.types import Memory, Scratch, scratch_for

SLOTS = 1 << 21
ARENA_BYTES = 64 << 20
MOST_WAITING = 1 << 19
USUAL_WORD_BYTES = 1 << 18
HUGE_PAGE = 2 << 20


def _zeros(size: int, dtype: type) -> Array:
    """Straight from the system, to which it returns when it is dropped."""
    memory = mmap.mmap(-1, size * np.dtype(dtype).itemsize + HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    data = np.frombuffer(memory, np.uint8)
    return data[-data.ctypes.data % HUGE_PAGE :][: len(data) - HUGE_PAGE].view(dtype)


def _memory(slots: int) -> Memory:
    waiting, block = np.empty(4 * MOST_WAITING, np.int64), np.empty(4 * (types.BLOCK + 8), np.int64)
    return Memory(_zeros(4 * slots, np.int64), _zeros(ARENA_BYTES, np.uint8), np.zeros(3, np.int64), waiting, block)


class WordEngine:
    """`expected` is how much text there is. A small cache is sooner made."""

    name = "words"

    def __init__(
        self, kernels: Kernels, tables: memoryview, normalizer: Normalizer, dtype: np.dtype[Any], expected: int
    ) -> None:
        (copy := _zeros(len(tables), np.uint8))[:] = tables  # lookups at random are faster in huge pages
        self._tables = Tables.from_bytes(copy.data)
        self._kernels, self._normalizer, self._dtype = kernels, normalizer, dtype
        self._own, self.expected = threading.local(), expected

    def _room(self) -> tuple[Memory, Scratch]:
        """A full cache is begun anew. The frequent words are back at once."""
        memory, scratch = getattr(self._own, "room", None) or (None, scratch_for(USUAL_WORD_BYTES))
        slots = min(1 << (max(self.expected, 1 << 20) // 8).bit_length(), SLOTS)
        if memory is None or len(memory.slots) < 4 * slots:
            memory = _memory(slots)
        elif memory.counters[types.WORDS] > slots * 0.55 or memory.counters[types.ARENA] > ARENA_BYTES * 0.7:
            memory.slots.fill(0)
            memory.counters.fill(0)
        self._own.room = memory, scratch
        return memory, scratch

    def _pass(self, memory: Memory, scratch: Scratch, texts: Ragged) -> tuple[Ragged, Array, Scratch]:
        ends, outcomes = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.int64)
        size = (len(texts.values) + len(texts)) * self._dtype.itemsize + 16 * (types.BLOCK + 8)
        while True:
            out = np.frombuffer(pa.allocate_buffer(size), np.uint8)  # Arrow's pool spares the faults of new pages
            stopped = self._kernels(
                "encode", *self._tables, memory, scratch, texts.values, texts.offsets, out, ends, outcomes
            )
            if stopped == types.TOO_LONG:
                raise TokenizerError(
                    f"A text has a word of more than {types.MAX_WORD_BYTES:,} bytes that is not split. "
                    "Leave that text out."
                )
            if not stopped:
                return Ragged(out[: ends[-1] * self._dtype.itemsize].view(self._dtype), ends), outcomes, scratch
            size, scratch = (
                2 * size,
                scratch_for(max(2 * len(scratch.text), int(texts.lengths.max()) + USUAL_WORD_BYTES)),
            )

    def _learn(self, memory: Memory, scratch: Scratch) -> None:
        _, starts, sizes, places = memory.waiting[: memory.counters[types.WAITING]].reshape(-1, 4).T
        arena = memory.arena.data
        words = [str(arena[a:b], "utf-8") for a, b in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)]
        found = packed(self._normalizer(words, (places & (types.START | types.END)).tolist()))
        out = np.empty(4 * len(scratch.ids), np.uint8)
        self._kernels("learn", *self._tables, memory, scratch, found.values, found.offsets, out)

    def encode(self, texts: pa.Array) -> tuple[Ragged, Array]:
        """The ids of valid UTF-8 texts, without special tokens, and the rows that the reference must do again."""
        (memory, scratch), data = self._room(), Ragged.from_binary(texts)
        ids, outcomes, scratch = self._pass(memory, scratch, data)
        if memory.counters[types.WAITING]:
            self._learn(memory, scratch)
        if len(again := np.flatnonzero(outcomes == types.WAITS)):
            redone, outcomes[again], _ = self._pass(memory, scratch, data.take(again))
            ids = ids.replace(again, redone)
        return ids, np.flatnonzero(outcomes)
