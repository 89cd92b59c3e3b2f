"""Repositories of the Hub as a file system that keeps within the Hub's quotas, and works offline.

A revision is resolved to its commit once for each load. What a commit holds never changes, so folders are listed once
and remembered on disk. Bytes come from `resolve` URLs, which are not counted as calls of the API.
"""

import math
import re
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import datasets
import fsspec
import huggingface_hub as hub
import msgspec
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

from hf_lazydata.base.keys import key_of
from hf_lazydata.errors import OptionError, RemoteError, log, shown
from hf_lazydata.io.retrying import is_unreachable

PATH = re.compile(r"(?:(dataset|space)s/)?([^/@]+/[^/@]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?")
COMMIT = re.compile("[0-9a-f]{40}")
# After this many folders of one commit, the whole repository is listed.
MOST_FOLDERS = 16
REMEMBERED_BYTES = 1 << 20
Tree = dict[str, tuple[int, str]]  # the size and the id of each file

# The commit of each revision. Workers get these with their jobs, so that all read the same files.
commits: dict[str, str] = {}


def look_again() -> None:
    """A load begins, so branches may have moved."""
    commits.clear()


def is_repository(url: str) -> bool:
    return url.startswith("hf://") and not url.startswith("hf://buckets/")


def from_resolve_url(url: str) -> str:
    """As in datasets, a file's web address on the Hub stands for its hf:// URL, and so gets the token."""
    found = re.fullmatch(rf"{re.escape(hub.constants.ENDPOINT)}/([^?]+?)/resolve/([^/]+)/([^?]+)(\?download=\w+)?", url)
    return f"hf://{found[1]}@{found[2]}/{unquote(found[3])}" if found else url


def _is_offline() -> bool:
    return bool(datasets.config.HF_HUB_OFFLINE or hub.constants.HF_HUB_OFFLINE)


class _Place(NamedTuple):
    kind: str
    repository: str
    revision: str
    file: str
    root: str  # as the path spells it

    @classmethod
    def of(cls, path: str) -> "_Place":
        if not (found := PATH.fullmatch(path)):
            raise OptionError(f"hf://{shown(path)} names no repository. Write hf://datasets/OWNER/NAME/FILE.")
        root = path.removesuffix(file := found[4] or "").rstrip("/")
        return cls(found[1] or "model", found[2], unquote(found[3] or "main"), file, root)


class HubFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    protocol, cachable = "hf", False

    def __init__(self, endpoint: str | None = None, token: str | bool | None = None, **others: Any) -> None:
        super().__init__()
        self._api, self._lock = hub.HfApi(endpoint, token), threading.RLock()
        self._trees: dict[tuple[str, str], Tree] = {}
        self._folders: dict[tuple[str, str], set[str]] = {}
        self._listed: Counter[str] = Counter()

    def _note(self, place: _Place, *key: str) -> Path:
        name = key_of(self._api.endpoint, place.kind, place.repository, ascii(key))
        return Path(hub.constants.HF_ASSETS_CACHE).expanduser() / "hf_lazydata" / name

    def _remembered(self, note: Path, fetch: Callable[[], bytes], most: float = math.inf) -> bytes:
        with suppress(OSError):
            return note.read_bytes()
        if _is_offline():
            raise RemoteError("This was not read from the Hub before, and HF_HUB_OFFLINE is set. Load it once online.")
        if len(data := fetch()) <= most:
            self._keep(note, data)
        return data

    @staticmethod
    def _keep(note: Path, data: bytes) -> None:
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            (temporary := note.with_suffix(f".{uuid.uuid4().hex}")).write_bytes(data)
            temporary.replace(note)

    def _resolved(self, place: _Place, note: Path) -> str:
        def ask() -> bytes:
            options: dict[str, Any] = {"revision": place.revision, "repo_type": place.kind, "expand": ["sha"]}
            found = self._api.repo_info(place.repository, timeout=20, **options)
            return str(found.sha).encode()

        if not _is_offline():
            try:
                self._keep(note, commit := ask())
                return commit.decode()
            except Exception as error:
                if not (is_unreachable(error) and note.exists()):
                    raise
                log.warning(f"The Hub cannot be reached, so {shown(place.root)} is taken as it was last seen.")
        return self._remembered(note, ask).decode()

    def _commit(self, place: _Place) -> str:
        if COMMIT.fullmatch(place.revision):
            return place.revision
        with self._lock:
            if (commit := commits.get((note := self._note(place, place.revision)).name)) is None:
                commit = commits[note.name] = self._resolved(place, note)
        return commit

    def _list(self, place: _Place, commit: str, folder: str) -> bytes:
        found: Tree = {}
        with suppress(EntryNotFoundError):
            options: dict[str, Any] = {"recursive": True, "revision": commit, "repo_type": place.kind}
            entries = self._api.list_repo_tree(place.repository, folder or None, **options)
            found = {each.path: (each.size, each.blob_id) for each in entries if isinstance(each, RepoFile)}
        return msgspec.json.encode(found)

    def _tree(self, place: _Place, folder: str) -> tuple[Tree, set[str]]:
        """The files and the folders below a folder, and perhaps others too."""
        commit, parts = self._commit(place), folder.split("/")
        above = ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]
        with self._lock:
            known = [each for each in above if (commit, each) in self._trees]
            known = known or [each for each in above if self._note(place, commit, "tree", each).exists()]
            self._listed[commit] += not known
            key = commit, folder = commit, known[0] if known else folder * (self._listed[commit] <= MOST_FOLDERS)
            if key not in self._trees:
                data = self._remembered(self._note(place, commit, "tree", folder), lambda: self._list(place, *key))
                self._trees[key] = tree = msgspec.json.decode(data, type=Tree)
                self._folders[key] = {name[: cut.start()] for name in tree for cut in re.finditer("/", name)}
            return self._trees[key], self._folders[key]

    @staticmethod
    def _info(place: _Place, name: str, tree: Tree) -> dict[str, Any]:
        size, version = tree.get(name, (0, ""))
        kind = "file" if version else "directory"
        return {"name": f"{place.root}/{name}".rstrip("/"), "type": kind, "size": size, "blob_id": version}

    def info(self, path: str, **others: Any) -> dict[str, Any]:
        if not (place := _Place.of(self._strip_protocol(path))).file:
            return self._info(place, "", {})
        folder, _, name = place.file.rpartition("/")
        # Listing what is above a folder could take in a thousand times its files.
        tree, folders = self._tree(place, place.file) if "." not in name else ({}, set())
        if place.file not in folders:
            tree, folders = self._tree(place, folder)
        if place.file not in tree and place.file not in folders:
            raise FileNotFoundError(path)
        return self._info(place, place.file, tree)

    def find(self, path: str, maxdepth: int | None = None, withdirs: bool = False, **others: Any) -> dict[str, Any]:
        tree, folders = self._tree(place := _Place.of(self._strip_protocol(path)), place.file)
        start, deepest = f"{place.file}/".lstrip("/"), maxdepth or math.inf
        names = (name for name in (*tree, *(folders if withdirs else ())) if name.startswith(start))
        found = (self._info(place, name, tree) for name in sorted(names) if name.count("/", len(start)) < deepest)
        return {each["name"]: each for each in found}

    def ls(self, path: str, detail: bool = True, **others: Any) -> list[dict[str, Any]]:
        return list(self.find(path, 1, withdirs=True).values())

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **others: Any) -> bytes:
        commit = self._commit(place := _Place.of(path))
        prefix = "" if place.kind == "model" else f"{place.kind}s/"
        url = f"{self._api.endpoint}/{prefix}{place.repository}/resolve/{commit}/{quote(place.file)}"

        def fetch(**headers: str) -> bytes:
            headers |= build_hf_headers(token=self._api.token) | {"Accept-Encoding": "identity"}
            hf_raise_for_status(response := get_session().get(url, headers=headers, timeout=60))
            return bytes(response.content)

        if end is None:  # a card or a manifest
            return self._remembered(self._note(place, commit, "file", place.file), fetch, REMEMBERED_BYTES)
        if _is_offline():
            raise RemoteError(f"hf://{shown(path)} has to be read, and HF_HUB_OFFLINE is set. Load it once online.")
        return fetch(Range=f"bytes={start}-{end - 1}")

    def commit(self, folder: str, files: Mapping[str, Path | bytes | None]) -> None:
        """Add files and, for None, remove them, all at once."""
        places = {name: _Place.of(f"{folder}/{name}") for name in files}
        operations = [
            hub.CommitOperationDelete(places[name].file)
            if each is None
            else hub.CommitOperationAdd(places[name].file, each)
            for name, each in files.items()
            if each is not None or self.exists(f"{folder}/{name}")
        ]
        if operations:
            place, message = _Place.of(folder), f"Write {len(operations)} files with hf_lazydata"
            options: dict[str, Any] = {"repo_type": place.kind, "revision": place.revision}
            self._api.create_commit(place.repository, operations, commit_message=message, **options)
            commits.pop(self._note(place, place.revision).name, None)

    def pipe_file(self, path: str, value: Path | bytes | None, **others: Any) -> None:
        folder, _, name = path.rpartition("/")
        self.commit(folder, {name: value})

    def put_file(self, lpath: str, rpath: str, **others: Any) -> None:
        self.pipe_file(rpath, Path(lpath))

    def rm_file(self, path: str) -> None:
        self.pipe_file(path, None)
