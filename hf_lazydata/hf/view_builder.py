"""The base of builders whose splits are made by our functions."""

import abc
import os
import re
from collections.abc import Sized
from functools import cached_property
from typing import Any, ClassVar

import datasets
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import (
    DataFilesDict,
    DataFilesList,
    InMemoryTable,
    ReadInstruction,
    _split_re,
    concat_tables,
)
from hf_lazydata.engines.tokenizer import Snapshot, ending_with, load_tokenizer, snapshot
from hf_lazydata.errors import NotFoundError, OptionError, shown, without_credentials
from hf_lazydata.hf import trainers
from hf_lazydata.hf.own_cache import OwnCacheBuilder, check_split_name
from hf_lazydata.io.service import StorageOptions, is_url, with_token
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.options import names, pick, refuse_unknown
from hf_lazydata.rows.options import SelectionOptions
from hf_lazydata.sources.data_files import files_by_split
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import refuse_idle_options
from hf_lazydata.sources.named import NamedOptions
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.sources.readers import formats_among
from hf_lazydata.tokenizing.choosing import SampleOptions

# Arguments that datasets passes to every builder.
STOCK = ["dataset_name", "config_name", "hash", "base_path", "info", "token", "repo_id", "storage_options"]
# Options that datasets has arguments of its own for.
FROM_DATASETS = {
    *STOCK,
    "cache_dir",
    "trust_remote_code",
    "streaming",
    "download_mode",
    "num_proc",
    "revision",
    "split",
}


class ViewBuilder(OwnCacheBuilder):
    """A subclass lists the dataclasses of its options in `OPTIONS` and makes one split in `_make_split`.

    >>> class Lines(lazy.ViewBuilder):
    ...     def _make_split(self, split, files, **run):
    ...         return lazy.lines(lazy.tokenize(files, "openai-community/gpt2", **run), 128)
    >>> lazy.register("my_lines", Lines)
    >>> datasets.load_dataset("my_lines", data_files="corpus.jsonl", split="train").num_rows
    8
    """

    OPTIONS: ClassVar[tuple[type[Any], ...]] = ()

    def __init__(
        self, cache_dir: str | None = None, data_files: Any = None, data_dir: str | None = None, **given: Any
    ) -> None:
        stock = {name: given.pop(name) for name in STOCK if name in given}
        if given.pop("features", None) is not None:
            raise OptionError("This builder's features are fixed. Call .cast(features) on the result instead.")
        self._trusted = given.pop("trust_remote_code", False)
        asked = given.pop("asked", {})  # of load_dataset, which does not tell its builders
        known = [name for name in names(*self.OPTIONS, NamedOptions, BuildOptions) if name not in FROM_DATASETS]
        refuse_unknown(given, known, stock.get("dataset_name") or type(self).__name__)
        self._given = {name: value for name, value in given.items() if value is not None}
        for cls in (*self.OPTIONS, BuildOptions):
            pick(cls, self._given)
        storage = with_token(stock.get("storage_options"), stock.get("token"))
        self._found: dict[str, Any]
        if {"dataset", "dataset_config"} & self._given.keys():
            self._found = files = self._named(asked, storage, data_files, data_dir, cache_dir, stock)
        else:
            self._found = files = files_by_split(data_files, data_dir, stock.get("config_name"), storage)
        if not isinstance(exclude := self._given.get("exclude"), Sized | os.PathLike | None):
            self._given["exclude"] = list(exclude)  # each split reads it
        self._check_reading()
        if "validation_fraction" in self._given:
            if "validation" in files or "train" not in files or "part" in self._given:
                raise OptionError(
                    "validation_fraction makes the split 'validation' of 'train', which must be given alone."
                )
            files["validation"] = files["train"]
        for split in files:
            check_split_name(split)
        paths = {split: each if isinstance(each, FileList) else [] for split, each in files.items()}
        listed = DataFilesDict({split: DataFilesList(each, [()] * len(each)) for split, each in paths.items()})
        super().__init__(
            cache_dir, data_files=listed, data_dir=data_dir and without_credentials(str(data_dir)), **stock
        )
        self._build_options |= self.options(BuildOptions) | {"storage_options": storage}
        self._splits: dict[str, datasets.Dataset] = {}

    def _named(
        self,
        asked: dict[str, Any],
        storage: StorageOptions,
        data_files: Any,
        data_dir: str | None,
        cache_dir: str | None,
        stock: dict[str, Any],
    ) -> dict[str, Any]:
        """The splits of `dataset=`. Others than those asked for may be terabytes, so they are left alone."""
        config = {"dataset_config": stock.get("config_name")}
        options = pick(NamedOptions, config | self._given | {"revision": asked.get("revision")})
        found = options.splits(
            storage,
            data_files,
            data_dir,
            cache_dir=cache_dir,
            token=stock.get("token"),
            trust_remote_code=self._trusted,
        )
        if "validation_fraction" in self._given and "validation" not in found:
            return found
        words = set(re.findall(r"\w+", str(asked.get("split") or "all")))
        if "all" not in words and not words & found.keys():
            raise OptionError(
                f"{shown(str(options.dataset))} has the splits {list(found)}. Pass one of them as split=."
            )
        return {split: each for split, each in found.items() if {split, "all"} & words}

    def _check_reading(self) -> None:
        """An option may well apply to one split and not to another, so all are looked at together."""
        if not all(isinstance(each, FileList) for each in self._found.values()):
            return
        for cls in (cls for cls in self.OPTIONS if issubclass(cls, RecordOptions)):
            reading = pick(ReadOptions, self.options(cls))
            refuse_idle_options(
                reading, (name for each in self._found.values() for name in formats_among(each, reading))
            )
        for files in self._found.values():
            files.for_builder = True

    def options(self, *classes: type[Any]) -> dict[str, Any]:
        """Those of the caller's options that are fields of `classes`."""
        return {name: self._given[name] for name in names(*classes) if name in self._given}

    def selection(self, split: str) -> dict[str, Any]:
        """The caller's `SelectionOptions`, as they apply to one split."""
        options = self.options(SelectionOptions)
        if split == "validation" and "validation_fraction" in options:
            return options | {"part": "validation"}
        return options if split == "train" else options | {"validation_fraction": None}

    def sample(self, split: str) -> dict[str, Any]:
        """The caller's `SampleOptions`, as they apply to one split. Evaluation data is not cleared of itself."""
        unused = set() if "max_tokens" in self._given else {"shuffle_seed"}
        if self._found[split] is not self._found.get("train") and re.search("val|test|dev", split):
            unused |= {"exclude", "exclude_ngram"}
        return {name: value for name, value in self.options(SampleOptions).items() if name not in unused}

    def row_options(self, cls: type[Any], split: str, run: dict[str, Any]) -> dict[str, Any]:
        """All that `blocks`, `lines` or `chats` takes for one split, given its class of options."""
        return (
            self.options(cls) | self.selection(split) | {name: run.get(name) for name in ("streaming", "download_mode")}
        )

    @cached_property
    def loaded_tokenizer(self) -> Any:
        """The caller's tokenizer, loaded once for all splits."""
        return load_tokenizer(self._given.get("tokenizer"), self.token, self._trusted)

    @cached_property
    def tokenizer(self) -> Snapshot:
        """The same as `tokenize` keeps it, with its `specials`."""
        return ending_with(snapshot(self.loaded_tokenizer), self._given.get("eos_token"))

    @abc.abstractmethod
    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        """The dataset of one split. `run` holds `streaming` and the fields of `BuildOptions`."""

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description=type(self).__doc__ or "")

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, {"files": files}) for split, files in self._found.items()]

    def _prepare_split(self, split_generator: datasets.SplitGenerator, **run: Any) -> None:
        dataset = self._make_split(split_generator.name, split_generator.gen_kwargs["files"], streaming=False, **run)
        self._splits[split_generator.name] = dataset
        self.info.features, self.info.description = dataset.features, dataset.description
        split_generator.split_info.num_examples = len(dataset)
        split_generator.split_info.num_bytes = dataset.data.nbytes

    def download_and_prepare(
        self, output_dir: str | None = None, *, file_format: str = "arrow", **arguments: Any
    ) -> None:
        if output_dir is not None or file_format != "arrow":
            raise OptionError("These rows live in the cache. To write them elsewhere, use lazy.export.")
        run = self._run_options({name: each for name, each in arguments.items() if name != "storage_options"})
        splits = datasets.SplitDict(dataset_name=self.dataset_name)
        for generator in self._split_generators(None):
            self._prepare_split(generator, **run)
            splits.add(generator.split_info)
        self.info.splits = splits
        self.info.dataset_size = sum(split.num_bytes for split in splits.values())

    def as_dataset(self, split: Any = None, in_memory: bool = False, **stock: Any) -> Any:
        if not self._splits:
            raise NotFoundError("The dataset is not built yet. Call builder.download_and_prepare() first.")
        self._output_dir = "."  # the base class wants a folder that exists
        return super().as_dataset(split=split, in_memory=in_memory, **stock)

    def _as_dataset(self, split: Any = "train", in_memory: bool = False) -> datasets.Dataset:
        instruction = split if isinstance(split, ReadInstruction) else ReadInstruction.from_spec(split)
        tables, identity = [], []
        for part in instruction.to_absolute({name: len(dataset) for name, dataset in self._splits.items()}):
            dataset = self._splits[part.splitname]
            tables.append(dataset.data.slice(part.from_, max(part.to - part.from_, 0)))
            identity.append((dataset._fingerprint, part.from_, part.to))
        table = trainers.concat_tables(concat_tables, tables)
        if in_memory:
            table = InMemoryTable(pa.ipc.open_stream(_serialized(table)).read_all())
        name = datasets.Split(str(split)) if re.match(_split_re, str(split)) else split
        return datasets.Dataset(table, info=self.info, split=name, fingerprint=key_of(identity)[:16])

    def _get_examples_iterable_for_split(self, split_generator: datasets.SplitGenerator) -> Any:
        run = self._run_options({})
        if "executor" in run and not is_url(run.get("cache_dir")):
            raise OptionError("A stream runs no jobs, unless cache_dir= is a bucket. Leave executor= out.")
        run = run if is_url(run.get("cache_dir")) else {}
        stream = self._make_split(split_generator.name, split_generator.gen_kwargs["files"], streaming=True, **run)
        self.info.features, self.info.description = stream.features, stream.description
        return stream._ex_iterable


def _serialized(table: Any) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        for batch in table.to_reader():
            writer.write_batch(batch)
    return sink.getvalue()
