"""The base of our builders. The cache of `datasets` goes by paths, times and names, so they keep to ours."""

import copy
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import datasets

from hf_lazydata.base.releases import NO_CONFIG_HASH, _split_re
from hf_lazydata.errors import OptionError, without_credentials
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.options import Kind, names, pick, refuse_unknown

STOCK_ARGUMENTS = {*inspect.signature(datasets.DatasetBuilder).parameters, "max_shard_size", "executor"}


def check_split_name(split: str) -> None:
    if split.lower() == "all" or not re.match(_split_re, split):
        raise OptionError(f"{split!r} cannot name a split. Use letters, digits and _, and not 'all'.")


def take_options(cls: type[Kind], given: dict[str, Any], builder: str) -> Kind:
    """Take the fields of the dataclass `cls` out of a builder's keyword arguments, and refuse unknown ones.

    >>> given = {"shuffle_seed": 7, "cache_dir": "cache"}
    >>> lazy.take_options(lazy.SelectionOptions, given, "my_builder").shuffle_seed, given
    (7, {'cache_dir': 'cache'})
    """
    own = {name: given.pop(name) for name in list(given) if name not in STOCK_ARGUMENTS}
    refuse_unknown(own, names(cls), builder)
    return pick(cls, own)


def undefined_methods(cls: type[Any]) -> list[str]:
    """`DatasetBuilder` marks methods as abstract, but is no ABC."""
    return [name for name in ("_info", "_split_generators") if hasattr(getattr(cls, name), "__isabstractmethod__")]


@contextmanager
def with_its_own_config(builder: Any) -> Iterator[None]:
    """Around `DatasetBuilder.__init__`, which replaces the patterns in the class's configs by today's files."""
    patterns = [(config, config.data_files) for config in builder.BUILDER_CONFIGS]
    try:
        yield
        builder.config = copy.copy(builder.config)
    finally:
        for config, data_files in patterns:
            config.data_files = data_files


class OwnCacheBuilder(datasets.DatasetBuilder):  # type: ignore[misc]
    def __init__(self, cache_dir: str | None = None, *arguments: Any, **options: Any) -> None:
        self._build_options = {name: options.pop(name, None) for name in ("max_shard_size", "executor")}
        self._build_options |= {"cache_dir": cache_dir, "storage_options": options.get("storage_options") or None}
        # With a URL for a cache, the base class makes no folder and no lock: a read-only cache has to open.
        with with_its_own_config(self):
            super().__init__("unused://", *arguments, **NO_CONFIG_HASH | options)
        self._cache_dir = self._output_dir = without_credentials(str(cache_dir or datasets.config.HF_DATASETS_CACHE))

    def _use_legacy_cache_dir_if_possible(self, dataset_module: object) -> None:
        pass

    def _run_options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The fields of `BuildOptions`, from those of `download_and_prepare` and of the constructor."""
        given = self._build_options | {name: value for name, value in arguments.items() if value is not None}
        return {name: given[name] for name in names(BuildOptions) if given.get(name) is not None}
