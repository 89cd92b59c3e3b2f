"""`inspect`, and what it returns."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import datasets
import jinja2
import msgspec

from hf_lazydata.engines.decoding import Decoder, decoder_for
from hf_lazydata.engines.tokenizer import TokenizerLike
from hf_lazydata.errors import OptionError, OutOfRangeError
from hf_lazydata.exporting.manifest import ExportedRows, read_export
from hf_lazydata.inspecting import terminal
from hf_lazydata.io.files import PathLike, folder_at
from hf_lazydata.io.service import is_url
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.manifest import EXPORT_MANIFEST, MANIFEST, Manifest, read_versioned
from hf_lazydata.options import names, pick, takes
from hf_lazydata.parallel.corpus import ParallelCorpus
from hf_lazydata.parallel.preparing import PARALLEL
from hf_lazydata.parallel.statistics import Statistics
from hf_lazydata.rows.dataset import Data, rows_of
from hf_lazydata.rows.laid_out import LaidOut, RowFacts
from hf_lazydata.rows.passages import Passage
from hf_lazydata.rows.rows import Rows
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.opening import OpenOptions, store_at
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.summary import Summary


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("hf_lazydata.inspecting", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(
        "page.html", globals={"heading": terminal.heading, "visible": terminal.visible, "zip": zip}
    )


def html(**shown: object) -> str:
    """Of `facts` and `tables`, of a row's `passages`, or of `parts` that were drawn already, as a page of its own."""
    return _template().render(shown)


@dataclass(frozen=True, repr=False)
class TracedRow:
    """A row as its passages, one for each document in it. It prints as text, and a notebook shows it in colour.

    >>> [(passage.first_line, passage.text[:16]) for passage in lazy.inspect(blocks).row(1).passages]
    [(1, '.<|endoftext|>'), (2, 'On Tuesdays the '), (3, 'A')]
    """

    index: int
    passages: list[Passage]

    def to_text(self, colour: bool = False) -> str:
        return terminal.row_text(self.passages, colour)

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def _repr_html_(self) -> str:
        return html(passages=self.passages)

    __repr__ = to_text


class Inspection:
    """It has the attributes of its `report` and of its `summary`. It prints as text, and a notebook draws it."""

    def __init__(self, rows: Rows, tokenizer: "TokenizerLike | None" = None) -> None:
        self._rows, self._tokenizer = rows, tokenizer
        self.report = cast(Report | Statistics, rows.report)

    @cached_property
    def summary(self) -> Summary:
        return self._rows.summary()

    @cached_property
    def _decoder(self) -> Decoder | None:
        return None if self._tokenizer is None else decoder_for(self._tokenizer)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("report", "summary"):
            raise AttributeError(name)
        return getattr(self.summary if name in {each.name for each in fields(Summary)} else self.report, name)

    def row(self, index: int) -> TracedRow:
        """A row decoded, with the file and the lines of each document in it."""
        count = len(self._rows)
        if not -count <= (index := operator.index(index)) < count:
            raise OutOfRangeError(f"There is no row {index} among {count:,}.")
        return TracedRow(index % count, self._rows.locate(index % count, self._decoder))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `hf-lazydata inspect --json` prints them."""
        return dict(msgspec.json.decode(msgspec.json.encode({"report": self.report, "summary": self.summary})))

    def _facts(self) -> list[tuple[str, str]]:
        is_part = getattr(self.report, "rows", None) not in (None, len(self._rows))
        part = [("chosen", f"{len(self._rows):,} of those rows; all figures are of the whole split")] * is_part
        return [*self.report.lines(), *part, *terminal.facts(self.summary)]

    def __repr__(self) -> str:
        return terminal.summary_text(self._facts(), terminal.tables(self.summary))

    def _repr_html_(self) -> str:
        return html(facts=self._facts(), tables=terminal.tables(self.summary))


@dataclass(frozen=True, kw_only=True)
class InspectOptions(OpenOptions):
    """
    Attributes:
        split: Which one, of an export or a `DatasetDict`. The default is "train".
        tokenizer: To decode rows, where none was stored with them.
    """

    split: str | None = None
    tokenizer: "TokenizerLike | None" = None


def stored_at(path: PathLike, options: OpenOptions) -> Documents | ParallelCorpus | datasets.Dataset:
    """Whatever of ours is at a path: also a parallel corpus, or the rows that were written to a folder of the cache."""
    folder = Path(path).expanduser().absolute()
    manifest = None if is_url(path) else read_versioned(folder / MANIFEST, Manifest)
    if manifest and manifest.kind == PARALLEL:
        return ParallelCorpus(folder)
    recipe = manifest.facts_as(RowFacts).request if manifest else None
    if recipe and recipe.store and (cache := Cache.around(folder)):
        return LaidOut(*recipe.opened(cache), ShardStore.open(cache, folder.name)).as_dataset()
    if (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file():  # from save_to_disk, or an export
        return datasets.load_from_disk(str(folder))
    return store_at(path, options)


@takes(InspectOptions)
def inspect(data: Data | Mapping[str, Data] | ParallelCorpus | PathLike, options: InspectOptions) -> Inspection:
    """Where every token went, what other block sizes would cost, and any row traced to its source.

    `data` is a dataset, a store, a parallel corpus, or the path of one of these or of an export.

    >>> lazy.inspect(blocks).documents_dropped
    {'blank': 1}
    """
    split = options.split
    if isinstance(data, str | os.PathLike):
        folder = folder_at(data, options.storage_options)
        if (manifest := read_export(folder / EXPORT_MANIFEST)) and manifest.splits:
            return Inspection(ExportedRows(folder, manifest, split, options.cache), options.tokenizer)
        data = stored_at(folder if isinstance(folder, Path) else data, options)
    elif pick(OpenOptions, vars(options)) != OpenOptions():
        raise OptionError(f"{', '.join(names(OpenOptions))} apply to opening a path. Leave them out.")
    if isinstance(data, dict):
        if (split or "train") not in data:
            raise OptionError(f"The splits are {list(data)}. Pass one of them as split=.")
        data = data[split or "train"]
    elif split:
        raise OptionError("split= chooses among those of an export or a DatasetDict. Leave it out.")
    rows = rows_of(data, "inspect() takes a Dataset, a store, a parallel corpus or a path, not")
    return Inspection(rows.described(), options.tokenizer)
