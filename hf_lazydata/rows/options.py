"""The options of each kind of rows, checked against a tokenizer and turned into a layout."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np

from hf_lazydata.base.chunks import Frame, Specials
from hf_lazydata.base.keys import Key, named
from hf_lazydata.errors import OptionError
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.options import ShardOptions, WriteOptions
from hf_lazydata.options import Options, names, one_of, pick, whole_number
from hf_lazydata.rows.blocks import Blocks, Windows
from hf_lazydata.rows.layout import MAX_BLOCK_SIZE, Layout, room_for_text
from hf_lazydata.rows.lines import Lines
from hf_lazydata.rows.whole import BestFit, Chats
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.selection import reopened


@dataclass(frozen=True, kw_only=True)
class SelectionOptions(Options):
    """
    Attributes:
        shuffle_seed: Shuffle the documents with this seed before they become rows.
        validation_fraction: About this share of the documents is held out. A document's own ids decide, so it keeps
            its side when files are added, and its duplicates are on the same side.
        part: With `validation_fraction`, which side to give: "train" or "validation".
    """

    shuffle_seed: int | None = None
    validation_fraction: float | None = None
    part: Literal["train", "validation"] = "train"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffle_seed is not None:
            object.__setattr__(self, "shuffle_seed", whole_number("shuffle_seed", self.shuffle_seed, 0))
        fraction = self.validation_fraction
        if fraction is not None and not (isinstance(fraction, float) and 0 < fraction < 1):
            raise OptionError(f"validation_fraction must lie between 0 and 1, not {fraction!r}.")
        object.__setattr__(self, "validation_fraction", fraction and float(fraction))
        one_of("part", self.part, ["train", "validation"] if fraction else ["train"])

    @property
    def is_everything(self) -> bool:
        return self.shuffle_seed is None and self.validation_fraction is None

    @property
    def selection_key(self) -> Key:
        return named(shuffle_seed=self.shuffle_seed, validation_fraction=self.validation_fraction, part=self.part)

    def select(self, documents: Documents) -> Documents:
        if self.validation_fraction:
            documents = documents.side(self.part, self.validation_fraction)
        return documents if self.shuffle_seed is None else documents.shuffled(self.shuffle_seed)


@dataclass(frozen=True, kw_only=True)
class RowOptions(WriteOptions, SelectionOptions, ABC):
    """
    Attributes:
        block_size: The most tokens in a row, special ones included.
        streaming: Give an `IterableDataset`, which opens one shard at a time. Without it, a store in object storage
            is copied to the local cache.
        cache_dir: Where rows that are no view of the store are written. By default, beside the store.
        max_shard_size: The largest shard of those. By default, as in the store.
    """

    block_size: int = field(kw_only=False)
    streaming: bool = False
    max_shard_size: int | str | None = None
    function: ClassVar[str]  # the public one that takes these options

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("block_size", self.block_size, most=MAX_BLOCK_SIZE)
        pick(ShardOptions, vars(self))

    @abstractmethod
    def layout(self, specials: Specials) -> Layout:
        """Raises what cannot work with this tokenizer, before any work."""

    @property
    def shaping(self) -> dict[str, Any]:
        """Those that decide the rows, as plain values."""
        others = {*names(WriteOptions), "streaming", "max_shard_size"}
        given = {name: value for name, value in vars(self).items() if value is not None and name not in others}
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}


@dataclass(frozen=True, kw_only=True)
class LineOptions(RowOptions):
    """Lines have no options of their own."""

    function = "lines"

    def layout(self, specials: Specials) -> Layout:
        return Lines(room_for_text(self.block_size, specials.own), specials)


@dataclass(frozen=True, kw_only=True)
class BlockOptions(RowOptions):
    """
    Attributes:
        special_tokens: "document" ends each document with EOS; "block" wraps each block as the tokenizer wraps a
            text; "none" adds nothing. The default is "block" for BERT-like tokenizers and "document" for the rest.
        drop_last: Whether the last, partial one of plain blocks is left out.
        packing: "best_fit" keeps documents whole, in rows that are padded to `block_size`.
        overflow: With best fit, whether a longer document is divided ("split", the default) or cut short ("truncate").
        seq_lengths: Give plain blocks the column that best fit always has: the length of each document's stretch.
        stride: Start a window every so many tokens, with labels only for those that no earlier window scored.
    """

    special_tokens: Literal["document", "block", "none"] | None = None
    drop_last: bool = True
    packing: Literal["best_fit"] | None = None
    overflow: Literal["split", "truncate"] = "split"
    seq_lengths: bool = False
    stride: int | None = None
    function = "blocks"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overflow == "truncate" and not self.packing:
            raise OptionError("Plain blocks cut no document short. overflow='truncate' needs packing='best_fit'.")
        if self.stride is not None:
            if whole_number("stride", self.stride) >= self.block_size:
                raise OptionError(
                    "stride must be less than block_size, or each window's first token would go unscored."
                )
            if self.packing or self.seq_lengths:
                raise OptionError("Windows run across documents. Leave out stride, or else packing and seq_lengths.")

    def _frame(self, specials: Specials, mode: str) -> Frame:
        if specials.already_framed and mode == "block":
            raise OptionError("special_tokens='block' needs a tokenizer, and this store comes without one.")
        if (frame := specials.frame(mode)) is None:
            other = "'block' or 'none'" if specials.frame("block") else "'none'"
            raise OptionError(
                f"special_tokens={mode!r} ends each document with the EOS token, and this tokenizer has none. "
                f"Set tokenizer.eos_token, or pass special_tokens={other}."
            )
        return frame

    def layout(self, specials: Specials) -> Layout:
        mode = self.special_tokens or specials.default
        frame, stored = self._frame(specials, mode), specials.stored
        wrap = specials.own if mode == "block" else Frame()
        width, has_labels = room_for_text(self.block_size, wrap), mode == "document"
        if self.stride is not None:
            if wrap.size:
                raise OptionError("stride is for causal models. Pass special_tokens='document' or 'none' with it.")
            return Windows(width, int(self.stride), stored, frame, mode == "block")
        if self.packing:
            if has_labels and frame != stored:
                raise OptionError("Best fit wraps each document of a BERT-like tokenizer. Leave special_tokens out.")
            strip = Frame() if has_labels else stored
            return BestFit(width + wrap.size, strip, wrap, self.overflow == "truncate", has_labels)
        return Blocks(
            width, stored, frame, wrap, mode == "block", bool(self.drop_last), has_labels, bool(self.seq_lengths)
        )


@dataclass(frozen=True, kw_only=True)
class ChatOptions(RowOptions):
    """
    Attributes:
        packing: With chats, "best_fit" puts several whole ones in a row.
        overflow: Whether a chat longer than `block_size` is left out ("drop", the default) or cut short ("truncate").
    """

    packing: Literal["best_fit"] | None = None
    overflow: Literal["drop", "truncate"] = "drop"
    function = "chats"

    def layout(self, specials: Specials) -> Layout:
        return Chats(room_for_text(self.block_size, Frame()), bool(self.packing), self.overflow == "truncate")


class Recipe(msgspec.Struct, frozen=True):
    """Rows as the user asked for them, in a form that is stored: a function, its options, and a store in the cache."""

    store: str | None
    function: str
    options: dict[str, Any]
    sources: str = ""

    @classmethod
    def of(cls, documents: Documents, options: RowOptions) -> "Recipe":
        store, sources = documents.stored_as()
        return cls(store, options.function, options.shaping, sources)

    def opened(self, cache: Cache) -> tuple[Documents, RowOptions]:
        kind = next(each for each in RowOptions.__subclasses__() if each.function == self.function)
        return reopened(cache, self.store or "", self.sources), pick(kind, self.options)
