"""Whether a token could span a place in a text.

Trying a cut on the text around it is not proof: in repetitive text, which tokens form can depend on where the
repetition began, far back. So a cut also needs a reason why no token can ever lie across it.
"""

from functools import cached_property
from typing import Any

import msgspec

from hf_lazydata.engines.config import Config
from hf_lazydata.engines.tokenizer import Snapshot

SPACES = " \u2581\u0120"  # as vocabularies spell one


class Seams:
    def __init__(self, tokenizer: Snapshot, config: Config | None, added_tokens: list[str]) -> None:
        self._python, self._config, self._added = tokenizer.python, config, added_tokens
        self.longest_added_token = max(map(len, added_tokens), default=0)

    @cached_property
    def _entries(self) -> str:
        vocab = self._config.model.vocab if self._config else self._python.get_vocab()
        return "\0".join(vocab if isinstance(vocab, dict) else (msgspec.json.decode(each)[0] for each in vocab))

    @cached_property
    def _splitter(self) -> Any:
        """The tokenizer without its model."""
        from tokenizers import Tokenizer

        steps = {name: getattr(self._config, name) for name in ("normalizer", "pre_tokenizer")}
        model = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
        return Tokenizer.from_str(msgspec.json.encode({**steps, "model": model}).decode())

    def _words(self, text: str) -> list[str]:
        normalizer, pre_tokenizer = self._splitter.normalizer, self._splitter.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(text)] if pre_tokenizer else [text]

    def is_seam(self, before: str, after: str) -> bool:
        pair = before[-1] + after[0]
        for token in self._added:
            if pair in token and token in before[1 - len(token) :] + after[: len(token) - 1]:
                return False
        if self._config is None:
            return not any(before[-1] + each in self._entries for each in (SPACES if after[0] == " " else after[0]))
        left, both = self._words(before), self._words(before + after)
        if both[: len(left)] == left:
            return True  # the model never sees the two sides together
        # Not within a Unigram's word: it breaks ties by the rounding of sums that run from the word's start.
        if self._config.model.type != "BPE" or len(both) < len(left):
            return False
        word, start = both[len(left) - 1], left[-1]
        return bool(start) and word.startswith(start) and word[len(start) - 1 : len(start) + 1] not in self._entries
