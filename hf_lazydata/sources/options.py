"""How input is read."""

import codecs
from dataclasses import dataclass
from typing import Literal

from hf_lazydata.errors import OptionError
from hf_lazydata.options import Options

SEPARATORS = {"document": None, "paragraph": "\n\n", "line": "\n"}


@dataclass(frozen=True, kw_only=True)
class EncodingOptions(Options):
    """
    Attributes:
        encoding: The encoding of the files. It is never guessed.
    """

    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise OptionError(f"Python knows no text encoding {self.encoding!r}. Try 'cp1252' or 'utf-16'.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))


@dataclass(frozen=True, kw_only=True)
class RecordOptions(EncodingOptions):
    """
    Attributes:
        on_bad_records: "error" stops at a record that cannot be read; "skip" drops, counts and locates it.
    """

    on_bad_records: Literal["error", "skip"] = "error"

    @property
    def skips(self) -> bool:
        return self.on_bad_records == "skip"


@dataclass(frozen=True, kw_only=True)
class ReadOptions(RecordOptions):
    """
    Attributes:
        text_column: The field of a record that holds the document.
        sample_by: What a document is in a text file: "document" (the whole file), "paragraph" or "line".
        separator: A string that parts the documents of a text file, in place of `sample_by`.
    """

    text_column: str = "text"
    sample_by: Literal["document", "paragraph", "line"] | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.text_column, str):
            raise OptionError(f"text_column must be the name of one column, not {self.text_column!r}.")
        if self.separator is not None:
            if not isinstance(self.separator, str) or not self.separator:
                raise OptionError(f"separator must be a string that is not empty, not {self.separator!r}.")
            if self.sample_by is not None:
                raise OptionError("sample_by and separator both say what a document is. Pass only one of them.")

    @property
    def boundary(self) -> str | None:
        """What parts the documents of a text file, once its line ends read as LF."""
        if self.separator is None:
            return SEPARATORS[self.sample_by or "document"]
        return self.separator.replace("\r\n", "\n").replace("\r", "\n")
