"""How input is read."""

import codecs
import csv
import string
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from hf_lazydata.base.keys import Key
from hf_lazydata.errors import OptionError
from hf_lazydata.options import Options, names, one_of
from hf_lazydata.sources.filters import Filter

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
        filters: Which records to keep, as in datasets' Parquet loader: conditions such as `[("score", ">=", 3)]`, a
            list of such lists of which one has to hold, or a pyarrow expression.
    """

    encoding: str = "utf-8"
    on_bad_records: Literal["error", "skip"] = "error"
    input_format: Literal["text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "wet"] | None = None
    field: str | None = None
    quoting: Literal["minimal", "none"] | int | None = None
    filters: Any = None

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
        _ = self.filter

    @cached_property
    def filter(self) -> Filter | None:
        return None if self.filters is None else Filter(self.filters)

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
        text_template: Makes the document of several columns, as in "{title}: {body}". A null is written as nothing.
        keep_columns: Stored with each document, such as an id or a URL. Lines and traced rows show them.
        eos_token: The token that ends each document, in place of the tokenizer's own.
    """

    text_column: str | None = None
    sample_by: Literal["document", "paragraph", "line"] | None = None
    separator: str | None = None
    text_template: str | None = None
    keep_columns: Sequence[str] = ()
    eos_token: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.text_column, str | None):
            raise OptionError(f"text_column must be the name of one column, not {self.text_column!r}.")
        if self.separator is not None:
            if not isinstance(self.separator, str) or not self.separator:
                raise OptionError(f"separator must be a string that is not empty, not {self.separator!r}.")
            if self.sample_by is not None:
                raise OptionError("sample_by and separator both say what a document is. Pass only one of them.")
        kept = self.keep_columns
        object.__setattr__(self, "keep_columns", kept := (kept,) if isinstance(kept, str) else tuple(kept))
        if not all(isinstance(name, str) and name != "input_ids" for name in kept):
            raise OptionError(f"keep_columns must name columns other than 'input_ids', unlike {kept!r}.")
        if self.text_template is not None and self.text_column is not None:
            raise OptionError("text_template and text_column both say what the text is. Pass only one of them.")
        _ = self.template_parts

    @property
    def template_parts(self) -> list[tuple[str, str | None]]:
        """Each stretch of literal text, and the column after it."""
        if self.text_template is None:
            return []
        with suppress(ValueError, TypeError):
            parts = list(string.Formatter().parse(self.text_template))
            is_plain = not any(name == "" or spec or conversion for _, name, spec, conversion in parts)
            if is_plain and any(name for _, name, _, _ in parts):
                return [(literal, name) for literal, name, _, _ in parts]
        raise OptionError(
            f"text_template must name columns in braces and no more, as in '{{title}}: {{body}}', unlike "
            f"{self.text_template!r}. Write a brace that is text twice."
        )

    @property
    def other_columns(self) -> tuple[str, ...]:
        """Those that are read for a filter or a template, or to be kept."""
        named, filter = [name for _, name in self.template_parts if name], self.filter
        return tuple(dict.fromkeys([*named, *(filter.columns if filter else ()), *self.keep_columns]))

    @property
    def shaping_key(self) -> list[Key]:
        """Empty unless there are `other_columns`, so that other keys stay as they were."""
        filter = self.filter
        return [[filter.key if filter else None, self.text_template, self.keep_columns]] if self.other_columns else []

    @property
    def settings(self) -> dict[str, Any]:
        """As plain values, for people."""
        return {name: getattr(self, name) for name in names(ReadOptions)} | {
            "filters": (filter := self.filter) and str(filter.expression),
            "keep_columns": list(self.keep_columns) or None,
        }

    @property
    def column(self) -> str:
        return "text" if self.text_column is None else self.text_column

    @property
    def boundary(self) -> str | None:
        """What parts the documents of a text file, once its line ends read as LF."""
        if self.separator is None:
            return SEPARATORS[self.sample_by or "document"]
        return self.separator.replace("\r\n", "\n").replace("\r", "\n")
