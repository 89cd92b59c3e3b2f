"""`export`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, cast

import datasets
import pyarrow as pa

from hf_lazydata.base.ragged import IdType
from hf_lazydata.errors import ExistsError, InputError, OptionError, shown
from hf_lazydata.exporting import flat
from hf_lazydata.exporting.destination import Destination, destination
from hf_lazydata.exporting.hub import CARD, HubFolder, card_text, split_text
from hf_lazydata.exporting.manifest import ExportManifest, SplitFacts
from hf_lazydata.hf.own_cache import check_split_name
from hf_lazydata.io.files import PathLike, folder_at
from hf_lazydata.io.progress import progress_bar
from hf_lazydata.io.remote import Remote
from hf_lazydata.jobs.manifest import EXPORT_MANIFEST, TOKENIZER, Shard
from hf_lazydata.jobs.options import AccessOptions, ShardOptions
from hf_lazydata.options import pick, takes
from hf_lazydata.rows.dataset import Data, DatasetRows, rows_of
from hf_lazydata.stores.report import Report

HUB_FORMATS = ("arrow", "parquet")
ONE_SPLIT = ("megatron", "glm")
MOST_SOURCES = 1000
REFUSAL = "export() takes a dataset, a store or a dict of them, not"


@dataclass(frozen=True, kw_only=True)
class ExportOptions(AccessOptions):
    """
    Attributes:
        overwrite: Replace an earlier export. Files that we did not write are never replaced or removed.
        format: "arrow" or "parquet"; flat files for "nanogpt", "llmc" or "olmo"; or "megatron" or "glm", which hold
            one split.
        dtype: The type of the ids, in any but the first two.
        max_shard_size: The largest file, by default "500MB". Megatron's, GLM's and nanoGPT's have no limit by default.
    """

    overwrite: bool = field(default=False, kw_only=False)
    format: Literal["arrow", "parquet", "nanogpt", "llmc", "olmo", "megatron", "glm"] = "arrow"
    max_shard_size: int | str | None = None
    dtype: IdType | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format in HUB_FORMATS and self.dtype is not None:
            raise OptionError("dtype= is for flat files. Arrow and Parquet keep the types; use .cast to change them.")
        _ = self.shard_bytes

    @property
    def shard_bytes(self) -> int:
        is_one_file = self.max_shard_size is None and self.format in ("megatron", "glm", "nanogpt")
        return 2**62 if is_one_file else pick(ShardOptions, vars(self)).shard_bytes


def _splits_of(data: Any) -> dict[str, Any]:
    name = str(getattr(data, "split", None))
    splits = data if isinstance(data, dict) else {name if name != "None" and name.isidentifier() else "train": data}
    for split, each in splits.items():
        check_split_name(str(split))
        rows_of(each, REFUSAL)  # refuses anything else
    if not splits:
        raise OptionError("There is no split to export.")
    return {str(split): each for split, each in splits.items()}


def _read(data: object, name: str, *, as_stored: bool = False) -> Iterator[pa.RecordBatch]:
    (rows := rows_of(data, REFUSAL)).verify()
    with progress_bar(f"Exporting {name}", rows.count, " rows", delay=1) as advance:
        for batch in rows.stored_batches() if as_stored else rows.batches():
            yield batch
            advance(len(batch))


def _described(name: str, data: Any, shards: list[Shard]) -> tuple[SplitFacts, str, bytes | None]:
    """A split's facts, its part of the card, and its tokenizer.json."""
    try:
        rows = rows_of(data, REFUSAL).described()
        if not isinstance(rows.report, Report):  # pairs have statistics of the whole corpus instead
            rows = DatasetRows(data if isinstance(data, datasets.Dataset) else data.as_dataset(), traced=False)
        report, summary = cast(Report, rows.report), rows.summary()
    except OptionError:  # rows of anything can be exported, but only ids be inspected
        return SplitFacts(shards=shards), split_text(name, SplitFacts(shards=shards), {}, None), None
    sources = dict(islice(summary.sources.items(), MOST_SOURCES))
    if len(sources) < len(summary.sources):
        sources["other files"] = sum(summary.sources.values()) - sum(sources.values())
    sizes = [shard.bytes for shard in shards]
    summary = replace(summary, sources=sources, shard_bytes=sizes, stored_bytes_per_token=None)
    facts = SplitFacts(shards=shards, report=report, summary=summary, request=rows.recipe, is_in_order=rows.is_whole)
    given = {name: value for name, value in rows.settings.items() if value is not None}
    return facts, split_text(name, facts, given, report), rows.tokenizer_json


def _to_hub_folder(splits: dict[str, Any], place: Destination, format: str, max_bytes: int) -> None:
    hub = HubFolder(place, format, splits, max_bytes)
    described = {name: _described(name, data, hub.write(name, _read(data, name))) for name, data in splits.items()}
    facts, texts, tokenizers = zip(*described.values(), strict=True)
    attached = {TOKENIZER: tokenizers[0]} if len(set(tokenizers)) == 1 and tokenizers[0] else {}
    hub.commit(dict(zip(splits, facts, strict=True)), card_text(format, list(texts)), attached)


@contextmanager
def _claimed(path: PathLike, options: ExportOptions) -> Iterator[tuple[Destination, str]]:
    """The place of an export, and the stem of Megatron's files."""
    format, storage = options.format, options.storage_options
    folder, manifest, names = (
        folder_at(path, storage),
        EXPORT_MANIFEST,
        list(flat.GLM_FILES) if format == "glm" else [CARD] * (format in HUB_FORMATS),
    )
    stem = ""
    if format == "megatron":
        if str(path).endswith("/") or (isinstance(folder, Remote) and folder.count("/") < 3):
            raise OptionError(f"A Megatron export needs a prefix for its files, such as {shown(folder / 'corpus')}.")
        stem = folder.name.removesuffix(".bin").removesuffix(".idx")
        folder, manifest, names = folder.parent, f"{stem}.{EXPORT_MANIFEST}", [f"{stem}.bin", f"{stem}.idx"]
    with destination(folder, manifest, options.overwrite) as place:
        if format not in HUB_FORMATS and isinstance(folder, Remote) and place.earlier and place.earlier.files:
            raise ExistsError(
                f"{shown(path)} is there already. These files have fixed names, so a bucket cannot replace them in "
                "one step. Export to a new path."
            )
        place.claim(names)
        yield place, stem


def check_export(path: PathLike, options: ExportOptions) -> None:
    """Raise now what would stop an export after a long build."""
    with _claimed(path, options):
        pass


@takes(ExportOptions)
def export(dataset: Data | Mapping[str, Data], path: PathLike, options: ExportOptions) -> None:
    """Write rows in a form that is read without this package. If it fails, an earlier export stays whole.

    `dataset` is a `Dataset`, a stream, a store, whose rows are its documents, or a dict of these by split. `path` is a
    folder or the URL of one; for Megatron, the prefix of the .bin and .idx files.

    >>> lazy.export(blocks, "blocks")
    >>> datasets.load_dataset("blocks", split="train")[0] == blocks[0]
    True
    """
    splits, format, max_bytes = _splits_of(dataset), options.format, options.shard_bytes
    if format in ONE_SPLIT and len(splits) > 1:
        raise OptionError(f"A {format} export holds one split. Export each of {list(splits)} to a path of its own.")
    with _claimed(path, options) as (place, stem):
        if format in HUB_FORMATS:
            try:
                _to_hub_folder(splits, place, format, max_bytes)
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"The rows cannot be written as {format} ({shown(error)}). Give them other features, with .cast."
                ) from error
        else:
            written = flat.FlatExport(place.staging, format, stem, options.dtype, max_bytes)
            with place.writing():
                for split, data in splits.items():
                    written.write(split, _read(data, split, as_stored=True))
            manifest = ExportManifest(format=format, parts=written.parts, dtype=str(written.dtype))
            place.commit(manifest, {}, written.files, list(written.files)[-1])
