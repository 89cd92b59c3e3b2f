"""The options of each kind of rows, checked against a tokenizer and turned into a layout."""

from dataclasses import dataclass

from hf_lazydata.chunks import Frame, Specials
from hf_lazydata.errors import OptionError
from hf_lazydata.options import one_of, whole_number
from hf_lazydata.packing.blocks import Blocks
from hf_lazydata.packing.layout import MAX_BLOCK_SIZE, Layout, room_for_text
from hf_lazydata.packing.lines import Lines
from hf_lazydata.packing.whole import BestFit, Chats
from hf_lazydata.packing.windows import Windows


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """
    Attributes:
        block_size: The most tokens in a row, special ones included.
    """

    block_size: int | None = None

    def __post_init__(self) -> None:
        whole_number("block_size", self.block_size, most=MAX_BLOCK_SIZE)

    def layout(self, specials: Specials) -> Layout:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class LineOptions(RowOptions):
    """Lines have only a `block_size`."""

    def layout(self, specials: Specials) -> Layout:
        return Lines(room_for_text(self.block_size, specials.own), specials)


@dataclass(frozen=True, kw_only=True)
class BlockOptions(RowOptions):
    """
    Attributes:
        special_tokens: "document" ends each document with EOS; "block" wraps each block as the tokenizer wraps a
            text; "none" adds nothing. The default is "block" for BERT-like tokenizers and "document" for the rest.
        drop_last: Whether the last, partial one of plain blocks is left out.
        packing: "best_fit" keeps documents whole, in rows that are not padded.
        overflow: With best fit, whether a longer document is "split" or "truncate"d.
        seq_lengths: Give plain blocks the column that best fit always has: the length of each document's stretch.
        stride: Start a window every so many tokens, with labels only for those that no earlier window scored.
    """

    special_tokens: str | None = None
    drop_last: bool = True
    packing: str | None = None
    overflow: str = "split"
    seq_lengths: bool = False
    stride: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("special_tokens", self.special_tokens, ["document", "block", "none", None])
        one_of("packing", self.packing, ["best_fit", None])
        one_of("overflow", self.overflow, ["split", "truncate"])
        for name in ("drop_last", "seq_lengths"):
            one_of(name, getattr(self, name), [True, False])
        if self.overflow == "truncate" and not self.packing:
            raise OptionError("Plain blocks cut no document short. overflow='truncate' needs packing='best_fit'.")
        if self.stride is not None:
            if whole_number("stride", self.stride) >= (self.block_size or 0):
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
        packing: "best_fit" puts several whole chats in a row.
        overflow: Whether a chat longer than `block_size` is "drop"ped or "truncate"d.
    """

    packing: str | None = None
    overflow: str = "drop"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("packing", self.packing, ["best_fit", None])
        one_of("overflow", self.overflow, ["drop", "truncate"])

    def layout(self, specials: Specials) -> Layout:
        return Chats(room_for_text(self.block_size, Frame()), bool(self.packing), self.overflow == "truncate")
