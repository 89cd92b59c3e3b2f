"""The tokenizing job for chats."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.chats.masks import encode_chats
from hf_lazydata.chats.messages import ASSISTANT, Chat, chat_of
from hf_lazydata.chats.replies import Spans, Template
from hf_lazydata.chunks import Specials
from hf_lazydata.engines.tokenizer import snapshot
from hf_lazydata.errors import TokenizerError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.packing.whole import LOSS_MASK
from hf_lazydata.shards.writer import ShardWriter
from hf_lazydata.sources.pieces import Piece
from hf_lazydata.sources.source import BadRecord, Numbered, Tally
from hf_lazydata.stores.store import AS_THEY_ARE
from hf_lazydata.tokenizing import Tokenize

CHARACTERS_AT_ONCE = 1 << 20


class TokenizeChats(Tokenize):
    kind = "chats"
    is_python = True  # rendering is

    def __init__(self, tokenizer: Any) -> None:
        name = shown(tokenizer.name_or_path or type(tokenizer).__name__)
        if not tokenizer.chat_template:
            raise TokenizerError(
                f"{name} has no chat template. Use an instruct model's, or set tokenizer.chat_template."
            )
        if getattr(tokenizer, "sanitize_control_tokens", False):
            raise TokenizerError(f"{name} has sanitize_control_tokens on, with which replies cannot be located.")
        super().__init__(snapshot(tokenizer))
        self._original = tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenizeChats, (self._original,), {"threads": self.threads, "tokenizer": self.tokenizer}

    @property
    def specials(self) -> Specials:
        return AS_THEY_ARE  # the template wrote them

    @cached_property
    def _template(self) -> Template:
        return Template(self._original)

    @cached_property
    def key(self) -> str:
        sample = None  # it shows what else a template draws on, such as today's date
        with suppress(BadRecord):
            sample = self._template.render([{"role": "user", "content": "?"}, {"role": ASSISTANT, "content": "!"}])
        tokenizer = self._original
        return key_of(self.kind, self.tokenizer.key, tokenizer.chat_template, tokenizer.special_tokens_map, sample)

    def _rendered(self, numbered: Numbered, counts: Counter[str]) -> Iterator[tuple[str, Spans]]:
        chats: list[tuple[int, Chat]] = []
        for line, record in numbered.records:
            try:
                if chat := chat_of(record):
                    chats.append((line, chat))
                else:
                    counts.update(null=1, documents_read=1)
            except BadRecord as problem:
                numbered.source.bad(line, problem)
        texts: list[str | None] = [None] * len(chats)
        if chats and not any(chat.tools for _, chat in chats):
            with suppress(BadRecord):  # they are then rendered one by one, to find the one at fault
                texts = self._template.render([chat.messages for _, chat in chats])
        for (line, chat), ready in zip(chats, texts, strict=True):
            try:
                text = self._template.render(chat.messages, chat.tools) if ready is None else ready
                spans, size = self._template.replies(chat, text), len(text.encode())
            except BadRecord as problem:
                numbered.source.bad(line, problem)
            except UnicodeEncodeError as error:
                numbered.source.bad(line, numbered.source.invalid_text(error.object[error.start]))
            else:
                counts["text_bytes"] += size
                numbered.source.found([line])
                yield text, spans

    def _store(self, chats: list[tuple[str, Spans]], writer: ShardWriter, tally: Tally, counts: Counter[str]) -> None:
        ids, masks, redone = encode_chats(
            self.encoder.engine, [text for text, _ in chats], [spans for _, spans in chats]
        )
        filled = np.flatnonzero(ids.lengths)
        if tally.places:
            tally.places.dropped(counts["documents"] + counts["no_tokens"] + np.flatnonzero(ids.lengths == 0))
        if (unk := self.tokenizer.specials.unk) is not None:
            counts["unknown"] += int(np.count_nonzero(ids.values == unk))
        counts.update(documents_read=len(ids), documents=len(filled), no_tokens=len(ids) - len(filled), redone=redone)
        counts.update(text_tokens=len(ids.values), tokens=len(ids.values))
        writer.write(pa.record_batch({"input_ids": ids.to_arrow(), LOSS_MASK: masks.to_arrow()}).take(filled))

    def write(self, piece: Piece, writer: ShardWriter, tally: Tally, counts: Counter[str]) -> None:
        held, size = [], 0
        for numbered in piece.read(tally):
            assert isinstance(numbered, Numbered)
            for chat in self._rendered(numbered, counts):
                held.append(chat)
                if (size := size + len(chat[0])) >= CHARACTERS_AT_ONCE:
                    self._store(held, writer, tally, counts)
                    held, size = [], 0
        if held:
            self._store(held, writer, tally, counts)
