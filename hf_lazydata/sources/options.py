"""How input is read."""

import codecs
import csv
from dataclasses import dataclass
from typing import Literal

from hf_lazydata.errors import OptionError
from hf_lazydata.options import Options, one_of

SEPARATORS = {"document": None, "paragraph": "\n\n", "line": "\n"}


@dataclass(frozen=True, kw_only=True)
class RecordOptions(Options):
    """
    Attributes:
        encoding: The encoding of the files. It is never guessed.
        on_bad_records: "error" stops at a record that cannot be read; "skip" drops, counts and locates it.
        input_format: What the files hold, inside any compression or archive. By default their names and first bytes
            tell.
        field: In JSON, the key of the object that holds the list of records.
        quoting: Whether a cell of a table may stand in double quotes ("minimal"), or those are text ("none"). The
            constants of `csv` work too. By default CSV has quotes, and a TSV has to show beyond doubt which it is.
    """

    encoding: str = "utf-8"
    on_bad_records: Literal["error", "skip"] = "error"
    input_format: Literal["text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "wet"] | None = None
    field: str | None = None
    quoting: Literal["minimal", "none"] | int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise OptionError(f"Python knows no text encoding {self.encoding!r}. Try 'cp1252' or 'utf-16'.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))
        by_number = {
            csv.QUOTE_NONE: "none",
            **dict.fromkeys([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC], "minimal"),
        }
        if type(self.quoting) is int:
            object.__setattr__(self, "quoting", by_number.get(self.quoting, self.quoting))
        one_of("quoting", self.quoting, ["minimal", "none", None])
        if not isinstance(self.field, str | None):
            raise OptionError(f"field must be the name of one key, not {self.field!r}.")

    @property
    def skips(self) -> bool:
        return self.on_bad_records == "skip"


@dataclass(frozen=True, kw_only=True)
class ReadOptions(RecordOptions):
    """
    Attributes:
        text_column: The column that holds the document, by default "text". Dots lead into nested records.
        sample_by: What a document is in a text file: "document" (the whole file), "paragraph" or "line".
        separator: A string that parts the documents of a text file, in place of `sample_by`.
    """

    text_column: str | None = None
    sample_by: Literal["document", "paragraph", "line"] | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.text_column, str | None):
            raise OptionError(f"text_column must be the name of one column, not {self.text_column!r}.")
        if self.separator is not None:
            if not isinstance(self.separator, str) or not self.separator:
                raise OptionError(f"separator must be a string that is not empty, not {self.separator!r}.")
            if self.sample_by is not None:
                raise OptionError("sample_by and separator both say what a document is. Pass only one of them.")

    @property
    def column(self) -> str:
        return "text" if self.text_column is None else self.text_column

    @property
    def boundary(self) -> str | None:
        """What parts the documents of a text file, once its line ends read as LF."""
        if self.separator is None:
            return SEPARATORS[self.sample_by or "document"]
        return self.separator.replace("\r\n", "\n").replace("\r", "\n")
