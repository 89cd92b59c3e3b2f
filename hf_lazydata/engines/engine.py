"""The one interface to tokenizing: the fastest engine that gives the tokenizer's exact ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Ragged
from hf_lazydata.engines.config import Config, FastEngine, Unsupported
from hf_lazydata.engines.cutting import Cutter, Seams
from hf_lazydata.engines.reference import Reference
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.engines.wordpiece import Nanotoken
from hf_lazydata.errors import TokenizerError


class Vocabulary(NamedTuple):
    config: Config | None
    dtype: np.dtype[Any]
    added_tokens: list[str]


def vocabulary_of(tokenizer: Snapshot) -> Vocabulary:
    config = Config.parse(tokenizer.config) if tokenizer.config else None
    if config:
        largest_id, added = config.largest_id, [token.content for token in config.added_tokens]
    else:
        largest_id, added = max(tokenizer.python.get_vocab().values()), list(tokenizer.python.get_added_vocab())
    frame = tokenizer.specials.own
    dtype = np.dtype(np.uint16 if max(largest_id, 0, *frame.head, *frame.tail) < 2**16 else np.int32)
    return Vocabulary(config, dtype, added)


def _fast_engine(tokenizer: Snapshot, config: Config | None, threads: int) -> FastEngine:
    if config is None or tokenizer.config is None:
        raise Unsupported(f"{type(tokenizer.python).__name__} tokenizes in Python")
    if tokenizer.splits_special_tokens:
        raise Unsupported("no fast engine knows split_special_tokens")
    if config.model.type == "BPE":
        from hf_lazydata.engines.bpe import Gigatoken

        return Gigatoken(config, threads)
    if config.model.type == "WordPiece":
        return Nanotoken(tokenizer.config, threads)
    raise Unsupported(f"there is no fast engine for {config.model.type} models")


class Engine:
    """Safe to call from `threads` threads at once.

    Attributes:
        name: The engine that runs.
        why_slow: Why that is the reference, if it is.
        dtype: The smallest type that we store and that holds every id.
        batch_bytes: How much text to give it at a time.
    """

    def __init__(self, tokenizer: Snapshot, threads: int = 1) -> None:
        config, self.dtype, added_tokens = vocabulary_of(tokenizer)
        seams = Seams(tokenizer, config, added_tokens)
        self._reference = Reference(tokenizer, seams)
        self._fast: FastEngine | None = None
        self.why_slow: str | None = None
        try:
            self._fast = _fast_engine(tokenizer, config, threads)
        except Unsupported as reason:
            self.why_slow = str(reason)
        self.name = self._fast.name if self._fast else "reference"
        self.batch_bytes = 4 << 20 if self._fast else 1 << 19
        self.cutter = Cutter(self._encode_strings, seams)

    def _encode_strings(self, texts: Sequence[str]) -> Ragged:
        return self.encode(pa.array(texts, pa.large_string()))[0]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """The characters of each token. This is slow."""
        return self._reference.offsets(text)

    def _by_reference(self, texts: pa.Array) -> Ragged:
        ids = self._reference.encode(texts.to_pylist())
        if ids.values.max(initial=0) > np.iinfo(self.dtype).max:
            raise TokenizerError(
                f"The tokenizer gave the id {ids.values.max()}, which get_vocab() lacks. Add it there."
            )
        return ids.astype(self.dtype)

    def encode(self, texts: pa.Array) -> tuple[Ragged, int]:
        """The ids of each text, without special tokens, and how many texts a fast engine left to the reference."""
        if self._fast is None or not len(texts):
            return self._by_reference(texts), 0
        ids, doubtful = self._fast.encode(texts)
        ids = ids.astype(self.dtype)
        if len(doubtful):
            ids = ids.replace(doubtful, self._by_reference(texts.take(doubtful)))
        return ids, len(doubtful)
