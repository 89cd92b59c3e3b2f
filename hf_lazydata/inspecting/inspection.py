"""`inspect`, and what it returns."""

import operator
import os
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets
import msgspec

from hf_lazydata.errors import OptionError, OutOfRangeError
from hf_lazydata.export_record import RECORD, read_export
from hf_lazydata.hf.settings import cache_for
from hf_lazydata.hf.views import View, view_of
from hf_lazydata.inspecting import page, tables, terminal
from hf_lazydata.inspecting.exported import Exported
from hf_lazydata.inspecting.pairs import Pairs
from hf_lazydata.inspecting.rows import Passage
from hf_lazydata.inspecting.subjects import Documents, OtherRows, Subject, ViewRows
from hf_lazydata.inspecting.summary import Summary
from hf_lazydata.opening import open_stored
from hf_lazydata.options import pick, refuse_unknown
from hf_lazydata.parallel.corpus import ParallelCorpus, Renamed
from hf_lazydata.remote.files import folder_at
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.stores.store import Store
from hf_lazydata.streaming import streamed_store


@dataclass(frozen=True, repr=False)
class Row:
    """A row as its passages, one for each document in it. It prints as text, and a notebook shows it in colour.

    >>> for passage in lazy.inspect(dataset).row(7).passages:
    ...     print(passage.file, passage.first_line, passage.text)
    """

    index: int
    passages: list[Passage]

    def to_text(self, colour: bool = False) -> str:
        return terminal.row_text(self.passages, colour)

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def _repr_html_(self) -> str:
        return page.row_html(self.passages)

    __repr__ = to_text


class Inspection:
    """It has the attributes of its `report` and of its `summary`. It prints as text, and a notebook draws it."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self.report = subject, subject.report

    @cached_property
    def summary(self) -> Summary:
        return self._subject.summary()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("report", "summary"):
            raise AttributeError(name)
        return getattr(self.summary if name in {each.name for each in fields(Summary)} else self.report, name)

    def row(self, index: int) -> Row:
        """A row decoded, with the file and the lines of each document in it."""
        count = len(self._subject)
        if not -count <= (index := operator.index(index)) < count:
            raise OutOfRangeError(f"There is no row {index} among {count:,}.")
        return Row(index % count, self._subject.passages(index % count))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `hf-lazydata inspect --json` prints them."""
        return dict(msgspec.json.decode(msgspec.json.encode({"report": self.report, "summary": self.summary})))

    def _facts(self) -> list[tuple[str, str]]:
        is_part = getattr(self.report, "rows", None) not in (None, len(self._subject))
        part = [("chosen", f"{len(self._subject):,} of those rows; all figures are of the whole split")] * is_part
        return [*self.report.lines(), *part, *tables.facts(self.summary)]

    def __repr__(self) -> str:
        return terminal.summary_text(self._facts(), tables.tables(self.summary))

    def _repr_html_(self) -> str:
        return page.summary_html(self._facts(), tables.tables(self.summary))


def subject_of(data: Any, tokenizer: Any) -> Subject:
    if isinstance(data, datasets.IterableDataset) and (data := streamed_store(data)) is None:
        raise OptionError("This stream keeps no accounts. Inspect a Dataset or a store of the same data.")
    if isinstance(data, Store):
        return Documents(data, tokenizer)
    if isinstance(data, ParallelCorpus):
        return Pairs(data, tokenizer, len(data))
    if not isinstance(data, datasets.Dataset):
        raise OptionError(
            f"inspect() takes a Dataset, a store, a parallel corpus or a path, not a {type(data).__name__}."
        )
    view, row_in_view = view_of(data) or (None, int)
    if isinstance(view, Renamed):
        return Pairs(view.corpus or ParallelCorpus(view.shards.path), tokenizer, len(data), row_in_view)
    is_ours = isinstance(view, View) and "input_ids" in data.column_names
    return ViewRows(data, view, row_in_view, tokenizer) if is_ours else OtherRows(data, tokenizer)  # type: ignore[arg-type]


def inspect(data: Any, *, split: str | None = None, tokenizer: Any = None, **options: Any) -> Inspection:
    """Where every token went, what other block sizes would cost, and any row traced to its source.

    >>> seen = lazy.inspect(dataset)
    >>> seen.tokens_dropped, seen.sources, seen.row(0)

    Args:
        data: A dataset, a store, a parallel corpus, or the path of one of these or of an export.
        split: Which one, of an export or a `DatasetDict`. The default is "train".
        tokenizer: To decode rows, where none was stored with them.
        **options: For a path, those of `open_store`.
    """
    if isinstance(data, str | os.PathLike):
        building = pick(BuildOptions, options)
        folder = folder_at(data, building.storage_options)
        if (record := read_export(folder / RECORD)) and record.splits:
            return Inspection(Exported(folder, record, split, cache_for(building), tokenizer))
        data = open_stored(folder if isinstance(folder, Path) else data, **options)
    else:
        refuse_unknown(options, ["split", "tokenizer"], "inspect()")
    if isinstance(data, dict):
        if (split or "train") not in data:
            raise OptionError(f"The splits are {list(data)}. Pass one of them as split=.")
        data = data[split or "train"]
    elif split:
        raise OptionError("split= chooses among those of an export or a DatasetDict. Leave it out.")
    return Inspection(subject_of(data, tokenizer))
