"""Ids back to text, a token at a time."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from hf_lazydata.engines.tokenizer import load_tokenizer


class Decoder:
    """Without a tokenizer, a token is shown as its id."""

    keeps_line_ends = False

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """The text that each token adds. Of the tokens that share a character, the last has it."""
        return [f" {id}" for id in ids]

    def line_ends(self, ids: Sequence[int]) -> list[int]:
        return [self.pieces([id])[0].count("\n") for id in ids]


class WordDecoder(Decoder):
    def __init__(self, vocabulary: dict[str, int]) -> None:
        self._words = {id: word for word, id in vocabulary.items()}

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [f" {self._words.get(id, id)}" for id in ids]


class _Python(Decoder):
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._tokenizer.decode([id]) for id in ids]


class _Backend(Decoder):
    def __init__(self, backend: Any) -> None:
        self._backend = backend

    @cached_property
    def keeps_line_ends(self) -> bool:  # type: ignore[override]
        return sum(self.line_ends(self._backend.encode("a\n\n\nb \n c\n", add_special_tokens=False).ids)) == 5

    def line_ends(self, ids: Sequence[int]) -> list[int]:
        return [text.count("\n") for text in self._backend.decode_batch([[id] for id in ids], False)]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        if ids and not 0 <= min(ids) <= max(ids) < 2**32:
            return super().pieces(ids)
        # The tokens of the piece before tell the decoder where spaces go.
        pieces, context, start = [], 0, 0
        for stop in range(1, len(ids) + 1):
            before, text = (self._backend.decode(ids[context:end], False) for end in (start, stop))
            if text.endswith("\ufffd") and stop - start < 8 and stop < len(ids):  # a character may be incomplete
                pieces.append("")
                continue
            pieces.append(
                text[len(before) :] if text.startswith(before) else self._backend.decode(ids[start:stop], False)
            )
            context, start = start, stop
        return pieces


@lru_cache(1)
def _from_json(stored: bytes) -> Decoder:
    from tokenizers import Tokenizer

    return _Backend(Tokenizer.from_buffer(stored))


def decoder_for(tokenizer: Any) -> Decoder:
    loaded = load_tokenizer(tokenizer)
    return _Backend(loaded.backend_tokenizer) if hasattr(loaded, "backend_tokenizer") else _Python(loaded)


def decoder_of(given: Decoder | None, stored: bytes | None) -> Decoder:
    """That of the user's tokenizer, or else that of the tokenizer.json that was stored with the ids."""
    return given or (Decoder() if stored is None else _from_json(stored))
