"""The task that tokenizes chats, and marks the tokens of their replies.

The fast engines give no offsets. So each chat is also encoded in segments, cut at the edges of its replies: where those
add up to the ids of the whole, their lengths are the mask. Elsewhere the reference's offsets decide.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.chunks import AS_THEY_ARE, LOSS_MASK, Specials
from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, Ragged, offsets_of
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot
from hf_lazydata.errors import TokenizerError, shown
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Piece
from hf_lazydata.sources.scan import Batch, Tally
from hf_lazydata.stores.provenance import PlaceLog
from hf_lazydata.tokenizing.messages import ASSISTANT, Chat, chat_of
from hf_lazydata.tokenizing.replies import Replies, Template
from hf_lazydata.tokenizing.text import Tokenize

CHARACTERS_AT_ONCE = 1 << 20


def _by_offsets(engine: Engine, text: str, spans: Replies) -> Array:
    """A token that reaches into a reply counts as part of it."""
    starts, ends = np.array(engine.offsets(text)).reshape(-1, 2).T
    edges = np.array(spans).reshape(-1, 2)
    return np.asarray(((ends[:, None] > edges[:, 0]) & (starts[:, None] < edges[:, 1])).any(axis=1))


def encode_chats(engine: Engine, texts: Sequence[str], spans: Sequence[Replies]) -> tuple[Ragged, Ragged, int]:
    """The ids, the mask, and how many chats needed the reference."""
    ids, redone = engine.encode(pa.array(texts, pa.large_string()))
    cuts = [[0, *chain.from_iterable(each), len(text)] for text, each in zip(texts, spans, strict=True)]
    segments = [text[start:stop] for text, each in zip(texts, cuts, strict=True) for start, stop in pairwise(each)]
    parts, _ = engine.encode(pa.array(segments, pa.large_string()))
    firsts = offsets_of([len(each) - 1 for each in cuts])
    is_reply = (np.arange(len(parts)) - firsts[:-1].repeat(np.diff(firsts))) % 2
    joined = Ragged(parts.values, parts.offsets[firsts])
    masks = Ragged(is_reply.astype(np.uint8).repeat(parts.lengths), joined.offsets)
    if len(others := np.flatnonzero(np.asarray(pc.not_equal(ids.to_binary(), joined.to_binary())))):
        exact = [_by_offsets(engine, texts[row], spans[row]).astype(np.uint8) for row in others.tolist()]
        masks = masks.replace(others, Ragged.from_arrays(exact, np.uint8))
    return ids, masks, max(redone, len(others))


class TokenizeChats(Tokenize):
    kind = "chats"
    revision = 1
    runs_python = True  # the template does

    def __init__(self, tokenizer: Any, reading: ReadOptions, max_shard_bytes: int) -> None:
        name = shown(tokenizer.name_or_path or type(tokenizer).__name__)
        if not tokenizer.chat_template:
            raise TokenizerError(
                f"{name} has no chat template. Use an instruct model's, or set tokenizer.chat_template."
            )
        if getattr(tokenizer, "sanitize_control_tokens", False):
            raise TokenizerError(f"{name} has sanitize_control_tokens on, with which replies cannot be located.")
        super().__init__(snapshot(tokenizer), reading, max_shard_bytes)
        self._original = tokenizer

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_template"}

    @property
    def specials(self) -> Specials:
        return AS_THEY_ARE  # the template wrote them

    @cached_property
    def _template(self) -> Template:
        return Template(self._original)

    @cached_property
    def coding_key(self) -> str:
        sample = None  # it shows what else a template draws on, such as today's date
        with suppress(BadRecord):
            sample = self._template.render([{"role": "user", "content": "?"}, {"role": ASSISTANT, "content": "!"}])
        tokenizer = self._original
        return key_of(self.kind, self.tokenizer.key, tokenizer.chat_template, tokenizer.special_tokens_map, sample)

    def _rendered(self, batch: Batch, counts: Counter[str], places: PlaceLog) -> Iterator[tuple[str, Replies]]:
        chats: list[tuple[int, Chat]] = []
        for line, *values in zip(batch.lines, *batch.columns.values(), strict=True):
            try:
                if chat := chat_of(dict(zip(batch.columns, values, strict=True))):
                    chats.append((line, chat))
                else:
                    counts.update(null=1, documents_read=1)
            except BadRecord as problem:
                batch.scan.bad(line, problem)
        texts: list[str | None] = [None] * len(chats)
        if chats and not any(chat.tools for _, chat in chats):
            with suppress(BadRecord):  # they are then rendered one by one, to find the one at fault
                texts = self._template.render([chat.messages for _, chat in chats])
        for (line, chat), ready in zip(chats, texts, strict=True):
            try:
                text = self._template.render(chat.messages, chat.tools) if ready is None else ready
                spans, size = self._template.replies(chat, text), len(text.encode())
            except BadRecord as problem:
                batch.scan.bad(line, problem)
            except UnicodeEncodeError as error:
                batch.scan.bad(line, batch.scan.invalid_text(error.object[error.start]))
            else:
                counts["text_bytes"] += size
                places.read(batch.scan, [line])
                yield text, spans

    def _store(
        self, chats: list[tuple[str, Replies]], writer: ShardWriter, places: PlaceLog, counts: Counter[str]
    ) -> None:
        ids, masks, redone = encode_chats(
            self.encoder.engine, [text for text, _ in chats], [spans for _, spans in chats]
        )
        filled = np.flatnonzero(ids.lengths)
        places.dropped(counts["documents"] + counts["no_tokens"] + np.flatnonzero(ids.lengths == 0))
        if (unk := self.tokenizer.specials.unk) is not None:
            counts["unknown"] += int(np.count_nonzero(ids.values == unk))
        counts.update(documents_read=len(ids), documents=len(filled), no_tokens=len(ids) - len(filled), redone=redone)
        counts.update(text_tokens=len(ids.values), tokens=len(ids.values))
        writer.write(pa.record_batch({"input_ids": ids.to_arrow(), LOSS_MASK: masks.to_arrow()}).take(filled))

    def write(self, piece: Piece, writer: ShardWriter, tally: Tally, places: PlaceLog) -> Counter[str]:
        counts: Counter[str] = Counter()
        held, size = [], 0
        for batch in piece.read(tally):
            for chat in self._rendered(batch, counts, places):
                held.append(chat)
                if (size := size + len(chat[0])) >= CHARACTERS_AT_ONCE:
                    self._store(held, writer, places, counts)
                    held, size = [], 0
        if held:
            self._store(held, writer, places, counts)

        return counts
