"""Blocks: the documents end to end, cut every `block_size` tokens.

A block that lies within one stored batch is a view of it. Only those that span two batches are copied.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hf_lazydata.chunks import Chunk, Frame, Specials
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.options import one_of, whole_number
from hf_lazydata.packing.layout import MAX_BLOCK_SIZE
from hf_lazydata.ragged import Array, Ragged


@dataclass(frozen=True, kw_only=True)
class BlockOptions:
    """
    Attributes:
        block_size: Tokens in a row, special ones included.
        special_tokens: "document" ends each document with EOS; "block" wraps each block as the tokenizer wraps a
            text; "none" adds nothing. The default is "block" for BERT-like tokenizers and "document" for the rest.
        drop_last: Whether the last, partial block is left out.
    """

    block_size: int | None = None
    special_tokens: str | None = None
    drop_last: bool = True

    def __post_init__(self) -> None:
        whole_number("block_size", self.block_size, most=MAX_BLOCK_SIZE)
        one_of("special_tokens", self.special_tokens, ["document", "block", "none", None])
        one_of("drop_last", self.drop_last, [True, False])

    def layout(self, specials: Specials) -> "Blocks":
        mode = self.special_tokens or specials.default
        if specials.already_framed and mode == "block":
            raise OptionError("special_tokens='block' needs a tokenizer, and this store comes without one.")
        if (frame := specials.frame(mode)) is None:
            other = "'block' or 'none'" if specials.frame("block") else "'none'"
            raise OptionError(
                f"special_tokens={mode!r} ends each document with the EOS token, and this tokenizer has none. "
                f"Set tokenizer.eos_token, or pass special_tokens={other}."
            )
        wrap = specials.own if mode == "block" else Frame()
        width = room_for_text(self.block_size, wrap)
        return Blocks(width, specials.stored, frame, wrap, mode == "block", bool(self.drop_last), mode == "document")


def room_for_text(block_size: int | None, wrap: Frame) -> int:
    if (room := whole_number("block_size", block_size, most=MAX_BLOCK_SIZE) - wrap.size) < 1:
        raise OptionError(
            f"block_size={block_size} leaves no room for text beside the {wrap.size} special tokens of each row. "
            f"Use at least {wrap.size + 1}."
        )
    return room


def _without_last(stream: Iterable[Array]) -> Iterator[Array]:
    held = None
    for ids in filter(len, stream):
        if held is not None:
            yield held
        held = ids
    if held is not None:
        yield held[:-1]


@dataclass(frozen=True)
class Blocks:
    width: int  # of a block before it is wrapped
    stored: Frame
    frame: Frame  # around each document
    wrap: Frame  # around each block
    only_between: bool  # the last document gets no separator
    drop_last: bool
    has_labels: bool

    @property
    def is_view(self) -> bool:
        return self.frame == self.stored and not self.wrap.size

    def _stream(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[Array]:
        for chunk in chunks:
            framed = chunk if self.frame == self.stored else chunk.unframed(self.stored).framed(self.frame)
            counts["added"] += len(framed.rows.values) - len(chunk.rows.values)
            yield framed.rows.values

    def _cut(self, stream: Iterable[Array], counts: Counter[str]) -> Iterator[Ragged]:
        width = self.width
        held: list[Array] = []
        filled = total = 0
        for ids in stream:
            total += len(ids)
            if filled:
                held.append(ids[: width - filled])
                ids, filled = ids[width - filled :], filled + len(held[-1])
                if filled < width:
                    continue
                yield Ragged.single(np.concatenate(held))
            whole = len(ids) - len(ids) % width
            if whole:
                yield Ragged(ids[:whole], np.arange(0, whole + 1, width, dtype=np.int32))
            held, filled = [ids[whole:]], len(ids) - whole
        if self.drop_last and total < width:
            raise InputError(
                f"The corpus has {total:,} tokens, fewer than the {width:,} of one block. "
                "Use a smaller block_size, or pass drop_last=False."
            )
        if self.drop_last:
            counts["last_partial_block"] += filled
        elif filled:
            yield Ragged.single(np.concatenate(held))

    def rows(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[Ragged]:
        stream = self._stream(chunks, counts)
        if self.only_between:
            stream = _without_last(stream)
            counts["added"] -= 1
        for blocks in self._cut(stream, counts):
            counts["added"] += len(blocks) * self.wrap.size
            yield blocks.wrap(*self.wrap)
