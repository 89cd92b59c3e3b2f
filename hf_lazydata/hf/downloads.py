"""A download manager whose copies follow their buckets, and whose extractions follow their archives."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import datasets
import huggingface_hub

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import ExtractManager
from hf_lazydata.errors import LazyDataError
from hf_lazydata.io.atomic import put
from hf_lazydata.io.files import Stamp, identify
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import OBJECT_STORES

PINNED = re.compile(r"hf://datasets/(?P<repo>[^@]+)@(?P<commit>[0-9a-f]{40})/(?P<file>.+)")


class FreshDownloads(datasets.DownloadManager):  # type: ignore[misc]
    """The stock manager keeps an extraction for good, though its archive was replaced or the extraction was killed."""

    def _download_single(self, url_or_filename: Any, download_config: datasets.DownloadConfig) -> str:
        location = str(url_or_filename)
        if "://" not in location and not os.path.isabs(location):
            location = f"{self._base_path}/{location}"
        if not download_config.extract_compressed_file:
            if location.startswith(OBJECT_STORES):
                return self._from_bucket(location, download_config)
            return self._pinned(location, download_config) or super()._download_single(url_or_filename, download_config)
        if not os.path.isfile(location):
            return super()._download_single(url_or_filename, download_config)  # type: ignore[no-any-return]
        note = Path(ExtractManager(download_config.cache_dir)._get_output_path(location) + ".stamp")
        stamp = Stamp.of(location)
        download_config = download_config.copy()
        if not note.is_file() or note.read_text() != key_of(stamp):
            stamp.settle()
            download_config.force_extract = True
        if download_config.force_extract:
            note.unlink(missing_ok=True)
        extracted: str = super()._download_single(url_or_filename, download_config)
        if note.with_suffix("").exists():
            with suppress(OSError):
                put(note, key_of(stamp).encode())
        return extracted

    def _from_bucket(self, url: str, download_config: datasets.DownloadConfig) -> str:
        def version() -> bytes | None:
            with suppress(LazyDataError):  # offline, the copy serves as it does in datasets
                if not datasets.config.HF_HUB_OFFLINE:
                    return identify(file := Remote.of(url, download_config.storage_options), Stamp.of(file)).encode()
            return None

        note = Path(download_config.cache_dir or datasets.config.DOWNLOADED_DATASETS_PATH, f"{key_of(url)}.stamp")
        download_config, before = download_config.copy(), version()
        if is_stale := before and not (note.is_file() and note.read_bytes() == before):
            note.unlink(missing_ok=True)
            download_config.force_download = True
        copy: str = super()._download_single(url, download_config)
        if before and is_stale and version() == before:
            with suppress(OSError):
                put(note, before)
        return copy

    @staticmethod
    def _pinned(location: str, download_config: datasets.DownloadConfig) -> str | None:
        """A file of a given commit cannot change, so a copy serves without asking the Hub, and offline."""
        if (match := PINNED.fullmatch(location)) and not download_config.force_download:
            found = huggingface_hub.try_to_load_from_cache(
                match["repo"], match["file"], revision=match["commit"], repo_type="dataset"
            )
            if isinstance(found, str):
                return found
        return None


def download_manager(builder: Any, downloads_dir: str, arguments: dict[str, Any]) -> datasets.DownloadManager:
    """The manager for a call of `builder.download_and_prepare(**arguments)`."""
    if given := arguments.get("dl_manager"):
        return given
    force = arguments.get("download_mode") in ("force_redownload", datasets.DownloadMode.FORCE_REDOWNLOAD)
    config = arguments.get("download_config") or datasets.DownloadConfig(
        cache_dir=downloads_dir,
        force_download=force,
        force_extract=force,
        use_etag=False,
        num_proc=arguments.get("num_proc"),
        token=builder.token,
        storage_options=builder.storage_options,
    )
    base_path = arguments.get("base_path") or builder.base_path
    return FreshDownloads(builder.dataset_name, builder.config.data_dir, config, base_path)
