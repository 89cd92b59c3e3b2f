"""Where and how jobs run. None of this changes the rows."""

from dataclasses import dataclass, field
from typing import Any, Literal

import datasets

from hf_lazydata.io.atomic import OWN_FOLDER
from hf_lazydata.io.files import PathLike
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import is_url
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.remote_cache import RemoteCache
from hf_lazydata.jobs.running import Execution
from hf_lazydata.options import Options, byte_size, whole_number

MIN_SHARD_BYTES = 1000


@dataclass(frozen=True, kw_only=True)
class ShardOptions(Options):
    """
    Attributes:
        max_shard_size: The largest size of a shard, in bytes or as a string such as "500MB".
    """

    max_shard_size: int | str = "500MB"

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.shard_bytes

    @property
    def shard_bytes(self) -> int:
        return byte_size("max_shard_size", self.max_shard_size, MIN_SHARD_BYTES)


@dataclass(frozen=True, kw_only=True)
class AccessOptions(Options):
    """
    Attributes:
        storage_options: For fsspec, such as credentials. Those of one protocol may stand under its name.
    """

    storage_options: dict[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class CacheOptions(Options):
    """
    Attributes:
        cache_dir: The datasets cache, in which ours is the folder `hf_lazydata`. By default, HF_DATASETS_CACHE.
    """

    cache_dir: PathLike | None = None

    @property
    def cache(self) -> Cache:
        return Cache.inside(self.cache_dir or datasets.config.HF_DATASETS_CACHE)


@dataclass(frozen=True, kw_only=True)
class WriteOptions(CacheOptions):
    """
    Attributes:
        download_mode: "force_redownload" or "reuse_cache_if_exists" runs every job again.
    """

    download_mode: Literal["reuse_dataset_if_exists", "reuse_cache_if_exists", "force_redownload"] = (
        "reuse_dataset_if_exists"
    )

    @property
    def force(self) -> bool:
        return self.download_mode != "reuse_dataset_if_exists"


@dataclass(frozen=True, kw_only=True)
class RemoteOptions(AccessOptions, CacheOptions):
    """
    Attributes:
        shard_cache_size: The most local space that copies of a remote store's shards take.
    """

    shard_cache_size: int | str = "20GB"

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.shard_cache_bytes

    @property
    def shard_cache_bytes(self) -> int:
        return byte_size("shard_cache_size", self.shard_cache_size)


@dataclass(frozen=True, kw_only=True)
class BuildOptions(RemoteOptions, ShardOptions, WriteOptions):
    """
    Attributes:
        cache_dir: The datasets cache, in which ours is the folder `hf_lazydata`, or a URL in object storage. By
            default, HF_DATASETS_CACHE.
        num_proc: Worker processes. By default all cores are used, by threads where that is enough.
        piece_size: The input that one job reads. A crash or an appended line costs at most this much work again.
        executor: "local", or "ray" to run the jobs on a Ray cluster.
    """

    num_proc: int | None = None
    piece_size: int | str = "256MB"
    executor: Literal["local", "ray"] = "local"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_proc is not None:
            whole_number("num_proc", self.num_proc)
        _ = self.piece_bytes

    @property
    def piece_bytes(self) -> int:
        return byte_size("piece_size", self.piece_size)

    @property
    def execution(self) -> Execution:
        return Execution(self.force, self.num_proc, on_ray=self.executor == "ray")

    @property
    def cache(self) -> Cache:
        """Where `cache_dir` is a URL, what has to be on this machine goes to the default cache."""
        return CacheOptions(cache_dir=None if is_url(self.cache_dir) else self.cache_dir).cache

    @property
    def location(self) -> Location:
        if not is_url(self.cache_dir):
            return self.cache
        root = Remote.of(str(self.cache_dir), self.storage_options) / OWN_FOLDER
        return RemoteCache(root, self.cache, self.shard_cache_bytes)
