"""Lines to ids: by the words between white space, or by a tokenizer.

A word's id depends on counts that are known only at the end. So words get provisional ids as they come, which are
replaced in a second, cheap pass, and the text is split only once.
"""

import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.parallel.options import SIDES
from hf_lazydata.parallel.vocabulary import BOS, EOS, PAD, UNK, Counts, Vocab, VocabularyPlan, in_order
from hf_lazydata.ragged import Array, Ragged, offsets_of


@dataclass(frozen=True)
class Markers:
    """The ids that batches are made with."""

    pad: int = PAD
    unk: int | None = UNK
    start: int = BOS  # of a decoder's input
    end: int = EOS


class Coder(Protocol):
    markers: Markers

    def added(self, side: str) -> int:
        """The special tokens that each sentence of a side gets."""

    def provisional(self, column: str, lines: pa.Array) -> Ragged:
        """Called from several threads. A blank line has no ids."""

    def finish(self) -> dict[str, Vocab]:
        """The vocabulary of each column, once all lines were seen."""

    def final(self, column: str, rows: Ragged) -> Ragged: ...


class WordCoder:
    markers = Markers()

    def __init__(self, plan: VocabularyPlan) -> None:
        self._plan = plan
        self._ids: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._counts: defaultdict[str, Array] = defaultdict(lambda: np.zeros(0, np.int64))
        self._tables: dict[str, Array] = {}
        self._lock = threading.Lock()

    def added(self, side: str) -> int:
        return 1

    def provisional(self, column: str, lines: pa.Array) -> Ragged:
        split = pc.utf8_split_whitespace(lines)
        encoded = split.values.dictionary_encode()
        words, local = encoded.dictionary.to_pylist(), Ragged(encoded.indices.to_numpy(), split.offsets.to_numpy())
        counts = np.bincount(local.values, minlength=len(words))
        if "" in words:  # from white space at either end of a line
            real = local.values != words.index("")
            local = Ragged(local.values[real], offsets_of(real)[local.offsets])
        with self._lock:
            ids = self._ids[column]
            table = np.array([ids.setdefault(word, len(ids)) for word in words], np.int32)
            if len(ids) > len(self._counts[column]):
                self._counts[column] = np.pad(self._counts[column], (0, len(ids)))
            self._counts[column][table] += counts
        return Ragged(table[local.values], local.offsets)

    def finish(self) -> dict[str, Vocab]:
        words = {name: pa.array(list(self._ids.pop(name)), pa.large_string()) for name in list(self._ids)}
        counts = {name: Counts(each, self._counts[name][: len(each)]) for name, each in words.items()}
        vocabs = self._plan.vocabularies(counts)
        for column, vocab in vocabs.items():
            ids = pc.index_in(words[column], pa.array(list(vocab), pa.large_string())).fill_null(UNK)
            self._tables[column] = ids.to_numpy().astype(np.uint16 if len(vocab) <= 2**16 else np.int32)
        return vocabs

    def final(self, column: str, rows: Ragged) -> Ragged:
        return Ragged(self._tables[column][rows.values], rows.offsets).wrap((), (EOS,))


class TokenizerCoder:
    """The source as `tokenizer(text)` gives it, and the target as `tokenizer(text_target=text)` does."""

    def __init__(self, tokenizer: Any, snapshots: dict[str, Snapshot], threads: int) -> None:
        self._snapshots, self._vocab = snapshots, in_order(tokenizer.get_vocab())
        self._engines = {side: Engine(snapshots[side], threads) for side in SIDES}
        self.markers = markers_of(tokenizer, snapshots["source"].specials.unk)

    def added(self, side: str) -> int:
        return self._snapshots[side].specials.own.size

    def provisional(self, column: str, lines: pa.Array) -> Ragged:
        return self._engines[column].encode(pc.if_else(pc.utf8_is_space(lines), pa.scalar("", lines.type), lines))[0]

    def finish(self) -> dict[str, Vocab]:
        return dict.fromkeys(SIDES, self._vocab)

    def final(self, column: str, rows: Ragged) -> Ragged:
        return self._snapshots[column].specials.wrapped(rows)


def markers_of(tokenizer: Any, unk: int | None) -> Markers:
    pad, start, end = tokenizer.pad_token_id or 0, tokenizer.bos_token_id, tokenizer.eos_token_id
    return Markers(pad, unk, pad if start is None else start, pad if end is None else end)
