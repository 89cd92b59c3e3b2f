"""Where and how jobs run. None of this changes the rows."""

import os
from dataclasses import dataclass, field
from typing import Any

from hf_lazydata.options import byte_size, one_of, whole_number

DOWNLOAD_MODES = ["reuse_dataset_if_exists", "reuse_cache_if_exists", "force_redownload"]
WRITE_OPTIONS = ["cache_dir", "max_shard_size", "download_mode"]
MIN_SHARD_BYTES = 1000


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """
    Attributes:
        cache_dir: The datasets cache, in which ours is the folder `hf_lazydata`. It may be the URL of a bucket.
        num_proc: Worker processes. By default all cores are used, by threads where that is enough.
        max_shard_size: The largest size of a shard, in bytes or as a string such as "500MB".
        piece_size: The input that one job reads. A crash or an appended line costs at most this much work again.
        download_mode: "force_redownload" or "reuse_cache_if_exists" runs every job again.
        executor: "local", or "ray" to run the jobs on a Ray cluster.
        storage_options: For fsspec, such as credentials. Those of one protocol may stand under its name.
        shard_cache_size: The most local space that copies of a bucket's shards take.
    """

    cache_dir: str | os.PathLike[str] | None = None
    num_proc: int | None = None
    max_shard_size: int | str = "500MB"
    piece_size: int | str = "256MB"
    download_mode: str = DOWNLOAD_MODES[0]
    executor: str = "local"
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    shard_cache_size: int | str = "20GB"

    def __post_init__(self) -> None:
        object.__setattr__(self, "download_mode", getattr(self.download_mode, "value", self.download_mode))
        one_of("download_mode", self.download_mode, DOWNLOAD_MODES)
        one_of("executor", self.executor, ["local", "ray"])
        if self.num_proc is not None:
            whole_number("num_proc", self.num_proc)
        _ = self.shard_bytes, self.piece_bytes, self.shard_cache_bytes

    @property
    def shard_bytes(self) -> int:
        return byte_size("max_shard_size", self.max_shard_size, MIN_SHARD_BYTES)

    @property
    def piece_bytes(self) -> int:
        return byte_size("piece_size", self.piece_size)

    @property
    def shard_cache_bytes(self) -> int:
        return byte_size("shard_cache_size", self.shard_cache_size)

    @property
    def on_ray(self) -> bool:
        return self.executor == "ray"

    @property
    def force(self) -> bool:
        return self.download_mode != DOWNLOAD_MODES[0]
