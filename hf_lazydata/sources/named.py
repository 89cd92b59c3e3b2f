"""`dataset=`: whatever `load_dataset` takes, as the input of each split."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import datasets

from hf_lazydata.errors import NotFoundError, OptionError, shown
from hf_lazydata.io import listing
from hf_lazydata.io.files import PathLike, Stamp
from hf_lazydata.io.hub import look_again
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import StorageOptions, is_url
from hf_lazydata.options import Options
from hf_lazydata.sources.company import PassedOver
from hf_lazydata.sources.data_files import files_by_split
from hf_lazydata.sources.files import HUB_NAME, FileList
from hf_lazydata.sources.formats import ARCHIVES, named_format

# The loaders of datasets. Where two have equally many files, it takes the earlier.
LOADERS = ("parquet", "arrow", "json", "csv", "text")


def _loader_of(path: str) -> str | None:
    format = named_format(path)
    return {"jsonl": "json", "tsv": "csv"}.get(str(format), format)


def _as_in_datasets(files: FileList, base: str, *, are_named: bool) -> FileList:
    """It reads the files of one loader, outside `__*` folders, and text by line. Others are often the same data."""
    visible = [file for file in files if are_named or not re.search(r"/__[^/]*/", file.removeprefix(base))]
    counts = Counter(map(_loader_of, visible))
    loader = max(LOADERS, key=counts.__getitem__)
    is_plain = counts[loader] >= max(counts.values(), default=0)  # or most files are of a kind that only we read
    kept = [file for file in visible if _loader_of(file) in (loader, *ARCHIVES)] if is_plain else visible
    if not are_named and 0 < len(kept) < len(files):
        others = sorted(set(files) - set(kept))
        sizes = zip(others, Stamp.of_all(others), strict=True)
        passed = [PassedOver(shown(file), "not read by load_dataset", stamp.size) for file, stamp in sizes]
        files = FileList(kept, files.passed_over + passed)
    files.is_by_line = all(_loader_of(file) == "text" for file in files)
    return files


@dataclass(frozen=True, kw_only=True)
class NamedOptions(Options):
    """
    Attributes:
        dataset: In place of files, what `load_dataset` takes: a name on the Hub, a local repository, a registered
            builder or a script.
        dataset_config: Which of its configs.
        revision: Its branch, tag or commit on the Hub.
        split: Which of its splits, by default "train".
    """

    dataset: str | os.PathLike[str] | None = None
    dataset_config: str | None = None
    revision: str | None = None
    split: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.dataset, str | os.PathLike | None):
            raise OptionError(
                f"dataset must be a name or a path, not a {type(self.dataset).__name__}. Pass that to lazy.tokenize."
            )
        if not isinstance(self.split, str | datasets.NamedSplit | None):
            raise OptionError(f"One split is tokenized at a time. Pass its name, not {self.split!r}.")
        for name in ("dataset_config", "revision", "split") if self.dataset is None else ():
            if getattr(self, name) is not None:
                raise OptionError(f"{name}= goes with dataset=. Name a dataset, or leave it out.")

    def _repository(self, storage: StorageOptions) -> str | None:
        """Its folder of data files. None where code makes its rows."""
        name = os.path.expanduser(self.dataset or "").rstrip("/")
        if is_url(name):
            return Remote.of(name, storage)
        if os.path.isdir(name):
            if self.revision:
                raise OptionError(f"{shown(name)} is a local folder, which has no revisions. Leave revision= out.")
            folder = os.path.abspath(name)
            return None if os.path.isfile(f"{folder}/{os.path.basename(folder)}.py") else folder
        if os.path.isfile(name) and not name.endswith(".py"):
            raise OptionError(f"{shown(name)} is a file, not a dataset's name. Pass it as data_files=.")
        if name.startswith((".", "/")) and not os.path.exists(name):
            raise NotFoundError(f"There is no dataset at {shown(name)}. Check the path.")
        if name.endswith(".py") or not HUB_NAME.fullmatch(name):
            return None
        repository = Remote.of(
            f"hf://datasets/{name}" + f"@{quote(self.revision or '', '')}" * bool(self.revision), storage
        )
        look_again()
        script = repository / f"{name.partition('@')[0].partition('/')[2]}.py"
        return None if script in listing.below(repository) else repository

    def splits(
        self, storage: StorageOptions, data_files: Any = None, data_dir: PathLike | None = None, **stock: Any
    ) -> dict[str, FileList | datasets.Dataset]:
        """`data_files` and `data_dir` lie inside the dataset. `stock` is for `load_dataset`, if that has to run."""
        if (base := self._repository(storage)) is None:
            given = {name: value for name, value in stock.items() if value and not is_url(value)}
            given |= {"data_files": data_files, "data_dir": data_dir, "revision": self.revision}
            return dict(datasets.load_dataset(os.fspath(self.dataset or ""), self.dataset_config, **given))
        if data_dir:
            base = base / os.fspath(data_dir) if isinstance(base, Remote) else os.path.join(base, data_dir)
        splits = files_by_split(data_files, base, self.dataset_config, storage)
        return {
            split: _as_in_datasets(files, base, are_named=data_files is not None) for split, files in splits.items()
        }

    def one_split(self, storage: StorageOptions, data_files: Any = None, **stock: Any) -> FileList | datasets.Dataset:
        splits = self.splits(storage, data_files, **stock)
        if (split := self.split or "train") not in splits:
            raise OptionError(f"{shown(str(self.dataset))} has the splits {list(splits)}. Pass one of them as split=.")
        return splits[split]
