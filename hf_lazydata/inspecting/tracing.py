"""From a stored token back to its file and line."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from hf_lazydata.inspecting.decoding import Decoder
from hf_lazydata.sources.dataset import NAME as DATASET
from hf_lazydata.sources.formats import Format
from hf_lazydata.sources.places import PLACES, Places
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.records import CHUNK_VALUES, Records
from hf_lazydata.stores.remote import RemoteStore


class Place(NamedTuple):
    file: str
    line: int
    follows_text: bool  # whether each line end among the tokens is one of the file


class Tracer:
    def __init__(self, store: CachedStore | RemoteStore, records: Records) -> None:
        self._store, self._records, self._receipts = store, records, store.manifest.jobs
        self._starts = list(accumulate((sum(each.facts["span_tokens"]) for each in self._receipts), initial=0))
        self._places: dict[int, Places] = {}

    @cached_property
    def _origins(self) -> list[list[tuple[str, int]]]:
        return msgspec.json.decode(self._store.attached(self._store.sources), type=list[list[tuple[str, int]]])

    def sources(self) -> Iterator[tuple[str, int]]:
        """Each span's file and tokens."""
        for origins, receipt in zip(self._origins, self._receipts, strict=True):
            yield from zip((file for file, _ in origins), receipt.facts["span_tokens"], strict=True)

    def _line_ends(self, start: int, stop: int, decoder: Decoder) -> int:
        counts = np.zeros(0, np.int64)
        for at in range(start, stop, CHUNK_VALUES):
            more = np.bincount(self._records.read(at, min(at + CHUNK_VALUES, stop)), minlength=len(counts))
            counts = more + np.pad(counts, (0, len(more) - len(counts)))
        ids = np.flatnonzero(counts)
        return int(counts[ids] @ np.array(decoder.line_ends(ids.tolist()), np.int64))

    def place(self, position: int, decoder: Decoder) -> Place:
        """A record's line; or in a text file the token's own, if the tokenizer keeps line ends."""
        records, job = self._records, bisect_right(self._starts, position) - 1
        if job not in self._places:
            self._places[job] = Places(self._store.job_file(self._receipts[job], PLACES))
        document = records.record_at(position)
        span, line = self._places[job].of(document - records.record_at(self._starts[job]))
        file, lines_before = self._origins[job][span]
        start = records.position(document)
        if file != DATASET and Format.of(file).name == "text" and decoder.keeps_line_ends:
            inside = self._line_ends(max(start, self._starts[job]), position, decoder)
            return Place(file, lines_before + line + inside, True)
        return self.place(start, decoder) if start < self._starts[job] else Place(file, lines_before + line, False)
