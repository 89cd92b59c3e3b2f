"""Finding a script, on disk or on the Hub. Nothing here runs it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from hf_lazydata.errors import NotFoundError, shown


@dataclass(frozen=True)
class Script:
    file: str
    where: str  # the path or URL at which a person can read it
    base_path: str  # what its relative data paths start from
    read: Callable[[str], bytes | None]  # a file beside it, or None if there is none

    @property
    def name(self) -> str:
        return self.file.removesuffix(".py")


def local_script(path: str) -> Script | None:
    """A `.py` file, or a folder with a script of its own name."""
    given = Path(os.path.expanduser(path))
    file = given if path.endswith(".py") and not given.is_dir() else given / f"{given.name}.py"
    if not file.is_file():
        if file == given and not path.startswith("hf://"):
            raise NotFoundError(f"There is no dataset script at {shown(given.absolute())}. Check the path.")
        return None
    folder = Path(os.path.abspath(file.parent))

    def read(name: str) -> bytes | None:
        return (folder / name).read_bytes() if (folder / name).is_file() else None

    return Script(file.name, str(folder / file.name), str(folder), read)


def hub_script(path: str, revision: Any, download_config: datasets.DownloadConfig | None) -> Script | None:
    """A repository's script, with everything else pinned to the commit that it came from."""
    repository = path.removeprefix("hf://datasets/").rstrip("/")
    file = repository.rpartition("/")[2] + ".py"
    endpoint = datasets.config.HF_ENDPOINT

    def download(name: str, revision: str | None) -> Path | None:
        api = huggingface_hub.HfApi(endpoint, download_config.token if download_config else None)
        settings: dict[str, Any] = {"repo_type": "dataset", "local_files_only": datasets.config.HF_HUB_OFFLINE}
        try:
            return Path(api.hf_hub_download(repository, name, revision=revision, **settings))
        except EntryNotFoundError:
            return None

    try:
        script = download(file, revision and str(revision))
    except (HfHubHTTPError, HFValidationError):
        return None  # stock code has the words for a repository that is missing or closed
    if script is None:
        return None
    commit = script.parent.name

    def read(name: str) -> bytes | None:
        found = download(name, commit)
        return found.read_bytes() if found else None

    where = f"{re.sub('//[^/]*@', '//', endpoint)}/datasets/{repository}/blob/{commit}/{file}"
    return Script(file, where, f"hf://datasets/{repository}@{commit}", read)
