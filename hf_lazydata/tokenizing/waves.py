"""Taking pieces until they hold enough tokens. Their counts decide how many go at once, and the workers do not."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.sources.iterables import HeldPiece
from hf_lazydata.sources.pieces import FilePiece, Piece
from hf_lazydata.sources.sampling import LEAST_SLICE
from hf_lazydata.sources.scan import Batch, Tally
from hf_lazydata.sources.shaping import rows_in

HELD_BYTES = 96 << 20  # of an iterable, at once
BYTES_PER_TOKEN = 2  # of a compressed file, until one has been read
CUT_SHORT = "cut_short"  # counts the jobs that read only the start of their piece
PROBED_RECORDS = 256
SPREAD = 32  # a sample takes from the starts of so many files, where it cannot take from their middles


@dataclass(frozen=True)
class Start:
    """The first records of a piece that can only be read in order."""

    piece: Piece
    records: int

    def __str__(self) -> str:
        return str(self.piece)

    @property
    def size(self) -> int:
        return self.piece.size

    @property
    def key(self) -> str:
        return key_of(self.piece.key, self.records)

    def read(self, tally: Tally) -> Iterator[Batch]:
        left = self.records
        for batch in self.piece.read(tally):
            if len(batch.lines) > left:
                tally.is_cut_short = True
                yield from [rows_in(batch, np.arange(left))] if left else []
                return
            left -= len(batch.lines)
            yield batch

    def confirm(self) -> None:
        self.piece.confirm()

    def origins(self, lines_before: int) -> list[tuple[str, int]]:
        return self.piece.origins(lines_before)


def _is_read_in_order(piece: Piece) -> bool:
    return isinstance(piece, FilePiece) and len(piece.spans) == 1 and piece.size == piece.spans[0].stamp.size


class Waves:
    """`run` gives the counts of each of some pieces, once they are tokenized."""

    def __init__(
        self, pieces: Iterator[Piece], run: Callable[[Sequence[Piece]], list[Counter[str]]], *, is_sample: bool
    ) -> None:
        self._pieces, self._run, self._spread = pieces, run, SPREAD if is_sample else 1
        self._waiting: deque[Piece] = deque()
        self._taken: list[Piece] = []
        self._tokens = self._size = 0  # of those
        self._begun: list[Start] = []  # they come last, and are replaced by longer ones where they fall short
        self._begun_counts: Counter[str] = Counter()

    @property
    def pieces(self) -> list[Piece]:
        return [*self._taken, *self._begun]

    @property
    def tokens(self) -> int:
        return self._tokens + self._begun_counts["tokens"]

    def _next(self) -> Piece | None:
        return self._waiting.popleft() if self._waiting else next(self._pieces, None)

    def _begin(self, pieces: Sequence[Piece], records: int) -> None:
        self._begun = [Start(piece, records) for piece in pieces]
        self._begun_counts = sum(self._run(self._begun), Counter())
        if not self._begun_counts[CUT_SHORT]:
            self._tokens, self._size = self.tokens, self._size + sum(piece.size for piece in pieces)
            self._taken, self._begun, self._begun_counts = self.pieces, [], Counter()

    def _take_starts(self, first: Piece, missing: float) -> None:
        pieces = [first]
        for piece in islice(iter(self._next, None), self._spread - 1):
            if not _is_read_in_order(piece):
                self._waiting.appendleft(piece)
                break
            pieces.append(piece)
        probe = self._run([Start(first, PROBED_RECORDS)])[0]
        per_record = max(probe["tokens"] / max(probe["documents"], 1), 1)
        self._begin(pieces, math.ceil(missing / per_record / len(pieces)))

    def _take_wave(self, missing: float) -> bool:
        is_known = self._tokens > 0
        per_token = self._size / self._tokens if is_known else BYTES_PER_TOKEN
        # The first wave only shows how many tokens a byte gives.
        wanted, wave, size = missing * per_token if is_known else max(missing / 8, self._size), list[Piece](), 0
        while size < wanted and (piece := self._next()) is not None:
            is_ample = piece.size * self._spread > 1.25 * (missing * per_token - size)
            if is_ample and piece.size > LEAST_SLICE and _is_read_in_order(piece):
                if not wave:
                    self._take_starts(piece, missing)
                    return True
                self._waiting.appendleft(piece)
                break
            wave.append(piece)
            size += piece.size
            if isinstance(piece, HeldPiece) and size >= HELD_BYTES:
                break
        self._tokens += sum(counts["tokens"] for counts in self._run(wave))
        self._taken, self._size = self._taken + wave, self._size + size
        for piece in (piece for piece in wave if isinstance(piece, HeldPiece)):
            piece.records = None
        return bool(wave)

    def until(self, tokens: float) -> bool:
        """False if the input ends before that."""
        while (missing := tokens - self.tokens) > 0:
            if self._begun:
                growth = 1.02 + missing / self._begun_counts["tokens"] if self._begun_counts["tokens"] else 4
                self._begin([each.piece for each in self._begun], math.ceil(self._begun[0].records * growth))
            elif not self._take_wave(missing):
                return False
        return True
