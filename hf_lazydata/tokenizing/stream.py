"""Tokenizing while the rows are read."""

import os
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.machine import cores
from hf_lazydata.engines.tokenizer import Snapshot, outline_of
from hf_lazydata.errors import OptionError
from hf_lazydata.sources.pieces import FilePiece
from hf_lazydata.sources.planning import Files
from hf_lazydata.sources.scan import Tally
from hf_lazydata.stores.column import Column
from hf_lazydata.stores.documents import Store
from hf_lazydata.stores.report import Report
from hf_lazydata.tokenizing.encoding import Encoder
from hf_lazydata.tokenizing.text import DROPPED, no_documents

STREAM_THREADS = 2

# A shuffled stream reads many pieces side by side. They share an encoder, which ends with the last of them.
_encoders: weakref.WeakValueDictionary[tuple[int, str], Encoder] = weakref.WeakValueDictionary()


class TokenStream(Store):
    """What `tokenize(..., streaming=True)` returns. It stores nothing, and tokenizes whenever its rows are read."""

    is_stream = True

    def __init__(self, files: Files, tokenizer: Snapshot) -> None:
        super().__init__()
        self._files, self._tokenizer, self.path, self.specials = (
            files,
            tokenizer.detached(),
            files.paths[0],
            tokenizer.specials,
        )

    def __repr__(self) -> str:
        return f"TokenStream({len(self._files.paths):,} files)"

    def __bool__(self) -> bool:
        return True

    def _opener(self) -> tuple[Any, ...]:
        return TokenStream, self._files, self._tokenizer

    def _load(self, field: str) -> Column:
        raise OptionError("A stream stores nothing to index or count. Pass it to blocks() or lines(), or store it.")

    @property
    def contents_key(self) -> str:
        return ""

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(outline_of(self._tokenizer).dtype)

    def pieces(self) -> Sequence[Any]:
        return self._files.unhashed()

    def chunks(self, field: str | None = None) -> Iterator[Chunk]:
        return self.chunks_of(self.pieces())

    def chunks_of(self, pieces: Sequence[Any]) -> Iterator[Chunk]:
        piece = FilePiece([span for each in pieces for span in each], self._files.options, self._files.wanted)
        tally, counts, key = Tally(), Counter[str](), (os.getpid(), self._tokenizer.key)
        if (encoder := _encoders.get(key)) is None:
            encoder = _encoders[key] = Encoder(self._tokenizer, min(cores(), STREAM_THREADS))
        yield from encoder.chunks(piece.read(tally), counts)
        if not counts["documents"] and not tally.filtered:
            raise no_documents(piece, counts + tally.counts)
        counts.update(tally.counts)
        dropped = {reason: counts[reason] for reason in DROPPED if counts[reason]}
        passed = [*self._files.passed_over, *(each for _, each in tally.passed_over)]
        report = Report.of_rows(counts["documents_read"], counts["text_tokens"])
        replace(report, documents_dropped=dropped, passed_over=passed).tell_losses(piece)
