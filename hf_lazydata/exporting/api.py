"""`export`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import datasets
import msgspec
import pyarrow as pa

from hf_lazydata.errors import ExistsError, InputError, OptionError, shown
from hf_lazydata.export_record import RECORD, ExportRecord, SplitRecord
from hf_lazydata.exporting import card, flat
from hf_lazydata.exporting.batches import batches_of
from hf_lazydata.exporting.destination import Destination, destination
from hf_lazydata.exporting.hub import CARD, HubFolder
from hf_lazydata.hf.own_cache import check_split_name
from hf_lazydata.hf.settings import progress_bar
from hf_lazydata.inspecting.inspection import subject_of
from hf_lazydata.inspecting.pairs import Pairs
from hf_lazydata.inspecting.subjects import Documents, OtherRows, ViewRows
from hf_lazydata.options import one_of
from hf_lazydata.remote.files import Remote, folder_at
from hf_lazydata.remote.service import StorageOptions
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.records import Shard
from hf_lazydata.sources.files import PathLike
from hf_lazydata.stores.origins import TOKENIZER
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore

HUB_FORMATS = ("arrow", "parquet")
MOST_SOURCES = 1000


def _splits_of(data: Any) -> dict[str, Any]:
    name = str(getattr(data, "split", None))
    splits = data if isinstance(data, dict) else {name if name != "None" and name.isidentifier() else "train": data}
    for split, each in splits.items():
        check_split_name(str(split))
        if not isinstance(each, datasets.Dataset | datasets.IterableDataset | Store):
            raise OptionError(f"export() takes a dataset, a store or a dict of them, not a {type(each).__name__}.")
    if not splits:
        raise OptionError("There is no split to export.")
    return {str(split): each for split, each in splits.items()}


def _read(data: Any, name: str) -> Iterator[pa.RecordBatch]:
    total = None if isinstance(data, datasets.IterableDataset) else len(data)
    with progress_bar(f"Exporting {name}", total, " rows", delay=1) as advance:
        for batch in batches_of(data):
            yield batch
            advance(len(batch))


def _described(name: str, data: Any, shards: list[Shard]) -> tuple[SplitRecord, str, bytes | None]:
    """A split's record, its part of the card, and its tokenizer.json."""
    record, subject = SplitRecord(shards=shards), None
    with suppress(OptionError):  # rows of anything can be exported, but only ids be inspected
        subject = subject_of(data, None)
    if subject is None:
        return record, card.split_text(name, record, {}, None), None
    subject = OtherRows(data, None) if isinstance(subject, Pairs) else subject
    report = subject.report
    options: dict[str, Any] = {}
    documents = subject.documents if isinstance(subject, ViewRows) else subject
    if isinstance(documents, Documents) and isinstance(documents.store, TokenStore):
        options = {"tokenizer": report.tokenizer, **documents.store.cached.manifest.facts["reading"]}
    if isinstance(subject, ViewRows):
        record.request, record.is_in_order = subject.view.request, data._indices is None and len(data) == report.rows
        options |= subject.view.request.options
    summary = subject.summary()
    sources = dict(islice(summary.sources.items(), MOST_SOURCES))
    if len(sources) < len(summary.sources):
        sources["other files"] = sum(summary.sources.values()) - sum(sources.values())
    summary = replace(
        summary, sources=sources, shard_bytes=[shard.bytes for shard in shards], stored_bytes_per_token=None
    )
    record.report, record.summary = msgspec.to_builtins(report), msgspec.to_builtins(summary)
    given = {name: value for name, value in options.items() if value is not None}
    tokenizer = documents.stored_tokenizer() if isinstance(documents, Documents) else None
    return record, card.split_text(name, record, given, None if isinstance(subject, OtherRows) else report), tokenizer


def _to_hub_folder(splits: dict[str, Any], place: Destination, format: str, max_bytes: int) -> None:
    hub = HubFolder(place, format, splits, max_bytes)
    described = {name: _described(name, data, hub.write(name, _read(data, name))) for name, data in splits.items()}
    records, texts, tokenizers = zip(*described.values(), strict=True)
    attached = {TOKENIZER: tokenizers[0]} if len(set(tokenizers)) == 1 and tokenizers[0] else {}
    hub.commit(dict(zip(splits, records, strict=True)), card.card_text(format, list(texts)), attached)


@contextmanager
def _claimed(
    path: PathLike, overwrite: bool, format: str, storage: StorageOptions
) -> Iterator[tuple[Destination, list[str]]]:
    """The place of an export, and the names that its format fixes."""
    one_of("format", format, [*HUB_FORMATS, *flat.WRITERS])
    folder, record, names = folder_at(path, storage), RECORD, list(flat.GLM_FILES) if format == "glm" else [CARD]
    if format == "megatron":
        if str(path).endswith("/") or (isinstance(folder, Remote) and folder.count("/") < 3):
            raise OptionError(f"A Megatron export needs a prefix for its files, such as {shown(folder / 'corpus')}.")
        stem = folder.name.removesuffix(".bin").removesuffix(".idx")
        folder, record, names = folder.parent, f"{stem}.{RECORD}", [f"{stem}.bin", f"{stem}.idx"]
    with destination(folder, record, overwrite) as place:
        if format in flat.WRITERS and isinstance(folder, Remote) and place.earlier and place.earlier.files:
            raise ExistsError(
                f"{shown(path)} is there already. These files have fixed names, so a bucket cannot replace them in "
                "one step. Export to a new path."
            )
        place.claim(names)
        yield place, names


def check_export(path: PathLike, overwrite: bool, format: str, storage: StorageOptions) -> None:
    """Raise now what would stop an export after a long build."""
    with _claimed(path, overwrite, format, storage):
        pass


def export(
    dataset: Any,
    path: PathLike,
    overwrite: bool = False,
    *,
    format: str = "arrow",
    max_shard_size: int | str = BuildOptions.max_shard_size,
    dtype: Any = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write rows in a form that is read without this package. If it fails, an earlier export stays whole.

    >>> lazy.export(dataset, "blocks")
    >>> datasets.load_dataset("blocks", split="train")

    Args:
        dataset: A `Dataset`, a stream, a store, whose rows are its documents, or a dict of these by split.
        path: A folder or the URL of one. For Megatron, the prefix of the .bin and .idx files.
        overwrite: Replace an earlier export. Files that we did not write are never replaced or removed.
        format: "arrow", "parquet", "megatron" or "glm". The last two hold one split.
        dtype: The type of the ids, for Megatron and GLM.
    """
    splits, max_bytes = _splits_of(dataset), BuildOptions(max_shard_size=max_shard_size).shard_bytes
    if format in HUB_FORMATS and dtype is not None:
        raise OptionError("dtype= is for Megatron and GLM. Other formats keep the types; use .cast to change them.")
    if format in flat.WRITERS and len(splits) > 1:
        raise OptionError(f"A {format} export holds one split. Export each of {list(splits)} to a path of its own.")
    with _claimed(path, overwrite, format, storage_options) as (place, names):
        if format in HUB_FORMATS:
            try:
                _to_hub_folder(splits, place, format, max_bytes)
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"The rows cannot be written as {format} ({shown(error)}). Give them other features, with .cast."
                ) from error
        else:
            files = [place.staging / str(index) for index in range(len(names))]
            with place.writing():
                flat.WRITERS[format](_read(next(iter(splits.values())), format), files, flat.id_type(dtype, format))
            place.commit(ExportRecord(format=format), {}, dict(zip(names, files, strict=True)), names[-1])
