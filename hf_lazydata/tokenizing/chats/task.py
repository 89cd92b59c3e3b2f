"""The task that tokenizes chats, and marks the tokens of their replies.

The fast engines give no offsets. So each chat is also encoded in segments, cut at the edges of its replies: where those
add up to the ids of the whole, their lengths are the mask. Elsewhere the reference's offsets decide.
"""

import datetime
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.chunks import AS_THEY_ARE, LOSS_MASK, RECORD_HASH, Specials
from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, Ragged, as_batch, offsets_of
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot
from hf_lazydata.errors import OptionError, TokenizerError, shown
from hf_lazydata.io.progress import Advance
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Piece
from hf_lazydata.sources.scan import Batch, Tally
from hf_lazydata.stores.provenance import PlaceLog
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.tokenizing.chats.options import TemplateOptions
from hf_lazydata.tokenizing.chats.records import Chat, ChatReader
from hf_lazydata.tokenizing.chats.replies import Rendered, Replies
from hf_lazydata.tokenizing.chats.template import Template, tells_the_date
from hf_lazydata.tokenizing.text import LEFT_OUT, Tokenize

CHARACTERS_AT_ONCE = 1 << 20


class _Text(NamedTuple):
    text: str
    edges: list[int]  # where what is learned starts and ends, in turn
    record: int  # the chat's identity


def _by_offsets(engine: Engine, chat: _Text) -> Array:
    """A token that reaches into a reply counts as part of it."""
    starts, ends = np.array(engine.offsets(chat.text)).reshape(-1, 2).T
    edges = np.array(chat.edges).reshape(-1, 2)
    return np.asarray(((ends[:, None] > edges[:, 0]) & (starts[:, None] < edges[:, 1])).any(axis=1), np.uint8)


def _encoded(engine: Engine, chats: Sequence[_Text]) -> tuple[Ragged, Ragged, int]:
    """The ids, the mask, and how many chats needed the reference."""
    ids, redone = engine.encode(pa.array([chat.text for chat in chats], pa.large_string()))
    segments = [text[start:stop] for text, edges, _ in chats for start, stop in pairwise([0, *edges, len(text)])]
    parts, _ = engine.encode(pa.array(segments, pa.large_string()))
    firsts = offsets_of([len(chat.edges) + 1 for chat in chats])
    is_reply = (np.arange(len(parts)) - firsts[:-1].repeat(np.diff(firsts))) % 2
    joined = Ragged(parts.values, parts.offsets[firsts])
    masks = Ragged(is_reply.astype(np.uint8).repeat(parts.lengths), joined.offsets)
    if len(others := np.flatnonzero(np.asarray(pc.not_equal(ids.to_binary(), joined.to_binary())))):
        exact = [_by_offsets(engine, chats[row]) for row in others.tolist()]
        masks = masks.replace(others, Ragged.from_arrays(exact, np.uint8))
    return ids, masks, max(redone, len(others))


class _NoteToday(Task[None]):
    """A job, so that processes and machines that share a cache agree on the day."""

    kind = "date"

    def __call__(self, work: None, writer: ShardWriter, advance: Advance) -> str:
        return datetime.date.today().isoformat()


def _templates(tokenizer: Any, chosen: str | None) -> dict[str, str]:
    """The template under "default", and any for chats with tools under "tool_use"."""
    own = tokenizer.chat_template or {}
    own = {"default": own} if isinstance(own, str) else own
    if chosen is None and (not own or "default" in own):
        return {name: own[name] for name in ("default", "tool_use") if name in own}
    if isinstance(chosen, str) and (chosen in own or "{{" in chosen or "{%" in chosen):
        return {"default": own.get(chosen, chosen)}
    if isinstance(chosen, str | os.PathLike) and os.path.isfile(chosen):
        return {"default": Path(chosen).read_text("utf-8-sig")}
    raise OptionError(f"chat_template must be Jinja text, a file of it, or one of {list(own)}, not {chosen!r}.")


class TokenizeChats(Tokenize):
    kind = "chats"
    revision = 2
    runs_python = True  # the template does

    def __init__(self, tokenizer: Any, reading: ReadOptions, options: TemplateOptions, build: BuildOptions) -> None:
        super().__init__(snapshot(tokenizer), reading, build.shard_bytes)
        self._original, self._options = tokenizer, options
        self._texts = _templates(tokenizer, options.chat_template)
        if getattr(tokenizer, "sanitize_control_tokens", False):
            name = shown(self.tokenizer.name)
            raise TokenizerError(f"{name} has sanitize_control_tokens on, with which replies cannot be located.")
        if not any(map(tells_the_date, self._texts.values())):
            self._options = replace(options, date=None)
        elif options.date is None:
            jobs = [Job((task := _NoteToday()).key_for(task.kind, self._texts), None, task.kind)]
            day = ShardStore.build(task, jobs, build.location, Execution()).manifest.jobs[0].facts_as(str)
            self._options = replace(options, date=day)
        self.reader = ChatReader(options.messages_column, options.learn == "last", " ".join(self._texts.values()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_replies"}

    @property
    def specials(self) -> Specials:
        return AS_THEY_ARE  # the template wrote them

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | asdict(replace(self._options, chat_template=None))

    @cached_property
    def _replies(self) -> dict[str, Replies]:
        variables, day = self._options.chat_template_kwargs or {}, self._options.date
        return {name: Replies(Template(self._original, text, variables, day)) for name, text in self._texts.items()}

    @cached_property
    def coding_key(self) -> str:
        options = repr(list(asdict(replace(self._options, chat_template=None)).values()))  # the order of keys counts
        return key_of(self.kind, self.tokenizer.key, self._texts, self._original.special_tokens_map, options)

    def _chats(self, batch: Batch, counts: Counter[str]) -> Iterator[tuple[int, Chat]]:
        in_table = batch.scan.format in ("csv", "tsv")
        columns = {name: values for name, values in batch.columns.items() if values.count(None) < len(values)}
        for line, *values in zip(batch.lines, *columns.values(), strict=True):
            try:
                if chat := self.reader.chat_of(dict(zip(columns, values, strict=True)), in_table=in_table):
                    yield line, chat
                else:
                    counts.update(null=1, documents_read=1)
            except BadRecord as problem:
                batch.scan.bad(line, problem)

    def _replies_for(self, chat: Chat) -> Replies:
        has_own = "tool_use" in self._texts and "tools" in (self._options.chat_template_kwargs or {}) | chat.variables
        return self._replies["tool_use" if has_own else "default"]

    def _joined(self, chat: Chat) -> Rendered:
        """For a base model. `_store` adds BOS and EOS."""
        if not chat.is_two_texts:
            raise TokenizerError(
                f"{shown(self.tokenizer.name)} has no chat template, so it takes only a prompt and a completion that "
                "are texts. Pass chat_template=, or use an instruct model's tokenizer."
            )
        prompt, completion = (message["content"] for message in chat.messages)
        return Rendered([(prompt + completion, [len(prompt), len(prompt) + len(completion)])])

    def _rendered(self, batch: Batch, counts: Counter[str], places: PlaceLog) -> Iterator[_Text]:
        found = list(self._chats(batch, counts))
        chats = [self._replies_for(chat).adapted(chat) if self._texts else chat for _, chat in found]
        texts = self._replies_for(Chat([], (), {})).whole_texts(chats) if self._texts else [None] * len(chats)
        lines = []
        for (line, given), chat, text in zip(found, chats, texts, strict=True):
            try:
                record = given.identity()
                rows, left_out = self._replies_for(chat).rendered(chat, text) if self._texts else self._joined(chat)
                counts["text_bytes"] += sum([len(text if text.isascii() else text.encode()) for text, _ in rows])
            except BadRecord as problem:
                batch.scan.bad(line, problem)
            except UnicodeEncodeError as error:
                batch.scan.bad(line, batch.scan.invalid_text(error.object[error.start]))
            else:
                if left_out or len(rows) > 1:
                    counts.update(LEFT_OUT + part for part in left_out)
                    counts.update(divided_chats=len(rows) > 1, extra_documents=len(rows) - 1)
                lines += [line] * len(rows)
                yield from (_Text(*row, record) for row in rows)
        places.read(batch.scan, lines)

    def _store(self, chats: list[_Text], writer: ShardWriter, places: PlaceLog, counts: Counter[str]) -> None:
        ids, masks, redone = _encoded(self.encoder.engine, chats)
        counts.update(text_tokens=len(ids.values), redone=redone)
        if not self._texts:
            if (frame := self.tokenizer.specials.frame("document")) is None:
                raise TokenizerError(
                    "A completion ends with the EOS token, and there is none. Set tokenizer.eos_token."
                )
            ids, masks = ids.wrap(*frame), masks.wrap([0] * len(frame.head), [1])
        filled = np.flatnonzero(ids.lengths)
        places.dropped(counts["documents"] + counts["no_tokens"] + np.flatnonzero(ids.lengths == 0))
        if (unk := self.tokenizer.specials.unk) is not None:
            counts["unknown"] += int(np.count_nonzero(ids.values == unk))
        counts.update(documents_read=len(ids), documents=len(filled), no_tokens=len(ids) - len(filled))
        counts.update(tokens=len(ids.values))
        records = Ragged(np.array([chat.record for chat in chats], np.uint64), np.arange(len(chats) + 1))
        writer.write(as_batch({"input_ids": ids, LOSS_MASK: masks, RECORD_HASH: records}).take(filled))

    def write(self, piece: Piece, writer: ShardWriter, tally: Tally, places: PlaceLog) -> Counter[str]:
        counts: Counter[str] = Counter()
        held, size = [], 0
        for batch in piece.read(tally):
            for chat in self._rendered(batch, counts, places):
                held.append(chat)
                if (size := size + len(chat.text)) >= CHARACTERS_AT_ONCE:
                    self._store(held, writer, places, counts)
                    held, size = [], 0
        if held:
            self._store(held, writer, places, counts)
        return counts
