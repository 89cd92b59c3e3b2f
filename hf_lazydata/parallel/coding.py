"""Sentences to ids: by the words between white space, or by a tokenizer.

A word's id depends on counts that are known only at the end. So words get provisional ids as they come, which are
replaced in a second, cheap pass, and the text is split only once.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.chunks import Frame, Specials
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.parallel.options import SIDES
from hf_lazydata.parallel.vocabulary import BOS, EOS, PAD, UNK, Vocab, VocabularyPlan, WordCounts, in_order


@dataclass(frozen=True)
class Markers:
    """The ids that batches are made with."""

    pad: int = PAD
    unk: int | None = UNK
    start: int | None = BOS  # of a decoder's input; None if the model's is not known
    end: int = EOS


class Coder(Protocol):
    markers: Markers

    def added(self, side: str) -> int:
        """The special tokens that each sentence of a side gets."""

    def batch_bytes(self) -> int:
        """The least text, over all columns, that is now worth a round of `provisional`."""

    def provisional(self, column: str, lines: pa.Array) -> Ragged:
        """Called from several threads. A blank line has no ids."""

    def finish(self) -> dict[str, Vocab]:
        """The vocabulary of each column, once all lines were seen."""

    def final(self, column: str, rows: Ragged) -> Ragged: ...


class WordCoder:
    """A word's provisional id is its place among those seen. No word becomes a Python object on the way."""

    markers = Markers()

    def __init__(self, plan: VocabularyPlan) -> None:
        self._plan = plan
        self._seen = dict.fromkeys(plan.columns, WordCounts(pa.array([""], pa.large_string()), np.zeros(1, np.int64)))
        self._locks = {column: threading.Lock() for column in plan.columns}
        self._tables: dict[str, Array] = {}

    def added(self, side: str) -> int:
        return 1

    def batch_bytes(self) -> int:
        # Arrow keeps no hash table between calls, so each batch pays for hashing the known words again.
        return sum(int(seen.words.nbytes) for seen in self._seen.values()) // 2

    def provisional(self, column: str, lines: pa.Array) -> Ragged:
        split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))  # pyarrow 19 can take a last space for a word
        with self._locks[column]:
            self._seen[column], ids = self._seen[column].with_words(split.values)
        offsets = split.offsets.to_numpy()
        empty = np.flatnonzero(ids == 0)  # from blank lines
        return Ragged(np.delete(ids, empty), offsets - empty.searchsorted(offsets))

    def finish(self) -> dict[str, Vocab]:
        numbered = self._plan.vocabularies(self._seen)
        for column, (vocab, ids) in numbered.items():
            self._tables[column] = ids.astype(np.uint16 if len(vocab) <= 2**16 else np.int32)
        return {column: vocab for column, (vocab, _) in numbered.items()}

    def final(self, column: str, rows: Ragged) -> Ragged:
        return Ragged(self._tables[column][rows.values], rows.offsets).wrap((), (EOS,))


class TokenizerCoder:
    """The source as `tokenizer(text)` gives it, and the target as `tokenizer(text_target=text)` does."""

    def __init__(self, tokenizer: Any, snapshots: dict[str, Snapshot], threads: int) -> None:
        self._snapshots, self._vocab = snapshots, in_order(tokenizer.get_vocab())
        self._engines = {side: Engine(snapshots[side], threads) for side in SIDES}
        self.markers = markers_of(tokenizer, snapshots["target"].specials)

    def added(self, side: str) -> int:
        return self._snapshots[side].specials.own.size

    def batch_bytes(self) -> int:
        return 0

    def provisional(self, column: str, lines: pa.Array) -> Ragged:
        return self._engines[column].encode(pc.if_else(pc.utf8_is_space(lines), pa.scalar("", lines.type), lines))[0]

    def finish(self) -> dict[str, Vocab]:
        return dict.fromkeys(SIDES, self._vocab)

    def final(self, column: str, rows: Ragged) -> Ragged:
        return self._snapshots[column].specials.wrapped(rows)


def _config_of(tokenizer: Any) -> dict[str, Any]:
    """That of the model beside it. Loading the tokenizer has fetched it, if there is one."""
    from transformers import PretrainedConfig

    with suppress(OSError, ValueError):
        return dict(PretrainedConfig.get_config_dict(tokenizer.name_or_path or "?", local_files_only=True)[0])
    return {}


def decoder_start(tokenizer: Any, target: Frame) -> int | None:
    """BOS, or else padding as in T5 and Marian. A tokenizer that starts targets itself belongs to another custom."""
    if not target.head and len(target.tail) < 2:
        return int(tokenizer.pad_token_id or 0 if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    config, family = _config_of(tokenizer), type(tokenizer).__name__.lower()
    if target.tail and (config.get("model_type") in ("mbart", "plbart") or family.startswith(("mbart", "plbart"))):
        return target.tail[-1]  # these move the last label to the front
    known = tokenizer.eos_token_id if family.startswith(("bart", "nllb", "m2m100")) else None
    return cast(int | None, config.get("decoder_start_token_id", known))


def markers_of(tokenizer: Any, target: Specials) -> Markers:
    pad, end = tokenizer.pad_token_id or 0, tokenizer.eos_token_id
    return Markers(pad, target.unk, decoder_start(tokenizer, target.own), pad if end is None else end)
