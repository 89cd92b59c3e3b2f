"""What `save_to_disk` noted of a folder. Its files' names do not tell: an earlier save or a `.map` leaves others."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from hf_lazydata.errors import InputError, shown
from hf_lazydata.io import listing
from hf_lazydata.io.remote import Remote

Notes = TypeVar("Notes")
SHARD = re.compile(r"/data-\d+-of-\d+\.arrow$")


class _SavedFile(msgspec.Struct):
    filename: str


class _SavedDataset(msgspec.Struct):
    files: list[_SavedFile] | None = msgspec.field(default=None, name="_data_files")


class _SavedDict(msgspec.Struct):
    splits: list[str]


def _notes(folder: str, name: str, known: Container[str], kind: type[Notes]) -> Notes | None:
    file = (folder if isinstance(folder, Remote) else Path(folder)) / name
    if not (file.is_file() if isinstance(file, Path) else file in known):
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except ValueError as error:
        raise InputError(f"{shown(file)} is damaged ({shown(error)}). Save it again, or name the files.") from None


def saved_splits(folder: str, known: Container[str]) -> list[str]:
    """Those of a `DatasetDict`. `known` are the files that a listing gave."""
    notes = _notes(folder, "dataset_dict.json", known, _SavedDict)
    return notes.splits if notes else []


def left_from_saving(files: Iterable[str], known: Container[str]) -> set[str]:
    """The Arrow files that lie in the folder of a saved `Dataset`, and are no part of it."""
    by_folder, stale = defaultdict(list), set()
    for file in (file for file in files if file.endswith(".arrow")):
        by_folder[file.parent if isinstance(file, Remote) else file.rpartition("/")[0]].append(file)
    for folder, found in by_folder.items():
        if not any(map(SHARD.search, found)):
            continue
        # A pattern that matches the shards of a remote folder has not listed the rest.
        is_unlisted = f"{folder}/state.json" not in known
        beside = listing.children(folder) if isinstance(folder, Remote) and is_unlisted else known
        if (notes := _notes(folder, "state.json", beside, _SavedDataset)) and notes.files is not None:
            stale |= set(found) - {f"{folder}/{each.filename}" for each in notes.files}
    return stale
