"""How input is read."""

import codecs
from dataclasses import dataclass
from typing import ClassVar

from hf_lazydata.errors import OptionError
from hf_lazydata.options import one_of

SEPARATORS = {"document": None, "paragraph": "\n\n", "line": "\n"}


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """
    Attributes:
        encoding: The encoding of the files.
        on_bad_records: "error" stops at a record that cannot be read; "skip" drops, counts and locates it.
    """

    encoding: str = "utf-8"
    on_bad_records: str = "error"

    def __post_init__(self) -> None:
        one_of("on_bad_records", self.on_bad_records, ["error", "skip"])
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise OptionError(f"Python knows no text encoding {self.encoding!r}. Try 'cp1252' or 'utf-16'.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))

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
    sample_by: str | None = None
    separator: str | None = None
    # Where a subclass names fields, readers give whole records with those, in place of one column's text.
    fields: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("sample_by", self.sample_by, [*SEPARATORS, None])
        if not isinstance(self.text_column, str):
            raise OptionError(f"text_column must be the name of one column, not {self.text_column!r}.")
        if self.separator is not None:
            if not isinstance(self.separator, str) or not self.separator:
                raise OptionError(f"separator must be a string that is not empty, not {self.separator!r}.")
            if self.sample_by is not None:
                raise OptionError("sample_by and separator both say what a document is. Pass only one of them.")

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a reader looks for, the usual one first."""
        return self.fields or (self.text_column,)

    @property
    def boundary(self) -> str | None:
        """What parts the documents of a text file, once its line ends read as LF."""
        if self.separator is None:
            return SEPARATORS[self.sample_by or "document"]
        return self.separator.replace("\r\n", "\n").replace("\r", "\n")
