"""The reference engine: the tokenizer itself. Its ids are right by definition."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from hf_lazydata.base.ragged import Ragged, offsets_of, runs
from hf_lazydata.engines.cutting import Cutter, LongDocument, Seams
from hf_lazydata.engines.tokenizer import Snapshot, restore_scores
from hf_lazydata.errors import TokenizerError, shown

# The reference needs about 100 bytes of memory for each character that it works on.
CHARACTERS_AT_ONCE = 1 << 18
# Such tokenizers keep state between calls, and one may serve two engines.
_PYTHON_LOCK = threading.Lock()
os.register_at_fork(after_in_child=_PYTHON_LOCK._at_fork_reinit)  # type: ignore[attr-defined]


class Reference:
    def __init__(self, tokenizer: Snapshot, seams: Seams) -> None:
        self._tokenizer = tokenizer
        self._cutter = Cutter(self._encode_uncut, seams)

    @cached_property
    def _backend(self) -> Any:
        from tokenizers import Tokenizer

        backend = Tokenizer.from_str(self._tokenizer.config)
        restore_scores(backend, str(self._tokenizer.config))
        backend.encode_special_tokens = self._tokenizer.splits_special_tokens
        backend.post_processor = None  # it adds no token here, but would trim offsets
        return backend

    def _encode_uncut(self, texts: Sequence[str]) -> Ragged:
        try:
            if self._tokenizer.python is None:
                # Making a backend of our own takes longer than a small text does.
                backend = self._tokenizer.loaded
                if (
                    backend is None
                    or backend.truncation
                    or backend.padding
                    or backend.encode_special_tokens != self._tokenizer.splits_special_tokens
                ):
                    backend = self._backend
                rows = [row.ids for row in backend.encode_batch_fast(texts, add_special_tokens=False)]
            else:
                with _PYTHON_LOCK:
                    call = partial(self._tokenizer.python, add_special_tokens=False, verbose=False)
                    rows = [call(**{self._tokenizer.argument: text})["input_ids"] for text in texts]
            return Ragged.from_lists(rows)
        except BaseException as error:
            # A panic in Rust arrives as a BaseException that cannot be imported.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            raise TokenizerError(
                f"The tokenizer {shown(self._tokenizer.name)} itself fails on this text ({shown(error)}). "
                "Clean the text, or use another tokenizer."
            ) from error

    def offsets(self, text: str) -> list[tuple[int, int]]:
        if self._tokenizer.python is None:
            return list(self._backend.encode(text, add_special_tokens=False).offsets)
        if not self._tokenizer.python.is_fast:
            raise TokenizerError(
                f"A token spans the edge of a reply, and {shown(self._tokenizer.name)} gives no offsets to tell which. "
                "Use a fast tokenizer."
            )
        with _PYTHON_LOCK:
            return list(
                self._tokenizer.python(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping
            )

    def _encode_long(self, text: str) -> Ragged:
        document = LongDocument(self._cutter, CHARACTERS_AT_ONCE // 2)
        parts = [*document.add(text.encode()), document.rest(last=True)]
        ids = [self._encode_uncut([part.data.decode()])[0][part.skip :] for part in parts]
        return Ragged.single(np.concatenate(ids))

    def encode(self, texts: Sequence[str]) -> Ragged:
        offsets = offsets_of([len(text) for text in texts])
        parts = [
            self._encode_long(texts[start])
            if len(texts[start]) > CHARACTERS_AT_ONCE
            else self._encode_uncut(texts[start:stop])
            for start, stop in runs(offsets, CHARACTERS_AT_ONCE)
        ]
        return Ragged.concatenate(parts or [Ragged.from_lists([])])
