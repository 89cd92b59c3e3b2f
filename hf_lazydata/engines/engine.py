"""The one interface to tokenizing: the fastest engine that gives the tokenizer's exact ids."""

import importlib
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Ragged
from hf_lazydata.engines.bpe import Gigatoken
from hf_lazydata.engines.config import Config, Unsupported
from hf_lazydata.engines.cutting import Cutter, Seams
from hf_lazydata.engines.reference import Reference
from hf_lazydata.engines.tables import Pipeline, tables_of
from hf_lazydata.engines.tokenizer import Snapshot, outline_of
from hf_lazydata.engines.words import WordEngine
from hf_lazydata.errors import TokenizerError
from hf_lazydata.io.kept import kept, kept_at
from hf_lazydata.kernels.native import kernels, source_key

# Less text than this is done sooner by the tokenizer itself than the word engine is loaded.
TINY_BYTES = 100_000
# And less than this, than its tables are worked out; than its kernels are compiled.
WORTH_TABLES, WORTH_COMPILING = 900_000, 30_000_000
# For each entry of a vocabulary, the text on which gigatoken makes up for its start.
WORTH_GIGATOKEN = 2500
# gigatoken takes about 30 bytes for each byte of a word, and has no limit.
LONGEST_FOR_GIGATOKEN = 5_000_000


class Engine:
    """Safe to call from `threads` threads at once. It starts on the reference, and changes over as that pays.

    Attributes:
        why_slow: Why no fast engine can run, if one was wanted.
        dtype: The smallest type that we store and that holds every id.
    """

    batch_bytes = 4 << 20

    def __init__(self, tokenizer: Snapshot, threads: int = 1) -> None:
        self._tokenizer, self._outline, self._threads = tokenizer, outline_of(tokenizer), threads
        self.dtype, seams = np.dtype(self._outline.dtype), Seams(tokenizer, self._outline)
        self._reference, self.cutter = Reference(tokenizer, seams), Cutter(self._encode_strings, seams)
        self._fast: WordEngine | Gigatoken | None = None
        self._seen, self._encoded, self._lock = 0, 0, threading.Lock()
        self._refusals: dict[str, str] = {}
        if tokenizer.config is None or tokenizer.splits_special_tokens:
            cause = (
                "it has split_special_tokens"
                if tokenizer.config
                else f"{type(tokenizer.python).__name__} tokenizes in Python"
            )
            self._refusals, self.batch_bytes = dict.fromkeys([WordEngine.name, Gigatoken.name], cause), 1 << 19
        elif "ByteLevel" not in str(self._outline.pre_tokenizer):
            self._refusals[Gigatoken.name] = "it is not byte-level"

    @property
    def name(self) -> str:
        return self._fast.name if self._fast else "reference"

    @property
    def why_slow(self) -> str | None:
        return None if self._fast else self._refusals.get(WordEngine.name)

    def _word_engine(self, *, waits: bool) -> WordEngine | None:
        pipeline = Pipeline.of(self._outline.normalizer, self._outline.pre_tokenizer)
        if (loaded := kernels("words", wait=waits)) is None:
            return None
        sources = [source_key(Path(__file__).parent.with_name(name)) for name in ("engines", "kernels")]
        key = key_of("tables", self._tokenizer.key, importlib.import_module("tokenizers").__version__, sources)
        if self._seen < WORTH_TABLES and not kept_at(key).exists():
            return None
        data = kept(
            key, lambda: tables_of(loaded, Config.parse(str(self._tokenizer.config)), self.dtype.itemsize).to_bytes()
        )
        return WordEngine(loaded, data, pipeline.normalizer, self.dtype, self._seen)

    def _tried(self, name: str, *, waits: bool = False) -> WordEngine | Gigatoken | None:
        if name == self.name:
            return self._fast
        if name not in self._refusals:
            try:
                return (
                    Gigatoken(self._tokenizer, self._threads)
                    if name == Gigatoken.name
                    else self._word_engine(waits=waits)
                )
            except (Unsupported, ImportError, OSError) as reason:
                self._refusals[name] = str(reason)
        return None

    def expect(self, size: int, *, has_come: bool = False) -> None:
        """At least so many bytes of text will have come in all. What `has_come` says less about what is left."""
        with self._lock:
            self._seen = size = max(self._seen, size)
            if size >= max(WORTH_GIGATOKEN * self._outline.entries, WORTH_COMPILING) * (4 if has_come else 1):
                self._fast = self._tried(Gigatoken.name) or self._fast
            if size >= TINY_BYTES and not self._fast:
                self._fast = self._tried(WordEngine.name)
            if isinstance(self._fast, WordEngine):
                self._fast.expected = size
            if size >= WORTH_TABLES and not self._fast:
                self._fast = self._tried(Gigatoken.name) or self._tried(WordEngine.name, waits=size >= WORTH_COMPILING)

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
        self._encoded += texts.nbytes
        self.expect(self._encoded, has_come=True)
        if (fast := self._fast) is None or not len(texts):
            return self._by_reference(texts), 0
        if texts.nbytes > LONGEST_FOR_GIGATOKEN and Ragged.from_binary(texts).lengths.max() > LONGEST_FOR_GIGATOKEN:
            fast = self._tried(WordEngine.name, waits=True) or fast
        ids, doubtful = fast.encode(texts)
        ids = ids.astype(self.dtype)
        if len(doubtful):
            ids = ids.replace(doubtful, self._by_reference(texts.take(doubtful)))
        return ids, len(doubtful)
