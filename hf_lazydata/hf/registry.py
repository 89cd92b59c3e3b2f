"""Which builder a path stands for: a registered class, one of ours, a script, or none of our business."""

import importlib.resources
import os
import re
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import datasets

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import _PACKAGED_DATASETS_MODULES, DatasetModule, import_main_class
from hf_lazydata.errors import OptionError, UntrustedScriptError, shown
from hf_lazydata.hf.data_files import anchored
from hf_lazydata.hf.own_cache import undefined_methods
from hf_lazydata.hf.scripts.locating import Script, hub_script, local_script
from hf_lazydata.hf.scripts.packaging import load_builder
from hf_lazydata.hf.sharded.code import code_key
from hf_lazydata.hf.view_builder import ViewBuilder

SHIPPED = ("lm_blocks", "lm_lines", "lm_chat", "copy_task", "babi", "parallel_text")
STOCK_CACHE_MODULE = "datasets.packaged_modules.cache.cache"

_registered: dict[str, type[Any]] = {}


@dataclass(frozen=True)
class Load:
    """What `load_dataset` or one of its kin was asked for."""

    path: str
    trusted: bool  # its script may run
    trusts_tokenizer: bool  # only the argument itself allows that
    options: dict[str, Any]  # the other arguments of dataset_module_factory
    split: str | None = None


def register(name: str, cls: type[Any]) -> None:
    """Make a builder class loadable by name in this process. Registering a name again replaces its class.

    >>> from hf_lazydata.builders.copy_task.copy_task import CopyTask
    >>> lazy.register("echo", CopyTask)
    >>> datasets.load_dataset("echo", split="valid").num_rows
    600
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise OptionError(f"A builder's name is made of letters, digits, _ and -, which {name!r} is not.")
    if name in SHIPPED or name in _PACKAGED_DATASETS_MODULES:
        raise OptionError(f"The name {name!r} belongs to a built-in builder. Choose another.")
    if not (isinstance(cls, type) and issubclass(cls, datasets.DatasetBuilder)):
        raise OptionError(f"register() takes a subclass of DatasetBuilder, such as lazy.ShardedBuilder, not {cls!r}.")
    if undefined := undefined_methods(cls):
        raise OptionError(f"{cls.__name__} has yet to define {' and '.join(undefined)}.")
    _registered[name] = cls


def _dataset_module(cls: type[Any], key: str, **builder_kwargs: Any) -> DatasetModule:
    """datasets asks for a module to search, so it gets one that holds nothing but the class."""
    holder = types.ModuleType(f"{__name__}.holder_{id(cls)}")
    vars(holder)["Builder"] = cls
    sys.modules[holder.__name__] = holder
    return DatasetModule(holder.__name__, key[:16], builder_kwargs)


def _shipped_class(name: str) -> Any:
    return import_main_class(f"hf_lazydata.builders.{name}.{name}")


def shipped_builder(name: str) -> Any:
    return partial(_shipped_class(name), dataset_name=name)


def _shipped_name(path: str, script: Script | None) -> str | None:
    """By its short name, or by a script with our exact contents. Anything on disk that only shares a name is not."""
    name = Path(path).name.removesuffix(".py")
    if name not in SHIPPED:
        return None
    if script is None:
        return name if path in (name, f"builders/{name}") and not os.path.lexists(path) else None
    ours = [file for file in importlib.resources.files(f"hf_lazydata.builders.{name}").iterdir() if file.is_file()]
    modules = [file for file in ours if file.name.endswith(".py") and file.name != "__init__.py"]
    return name if all(script.read(file.name) == file.read_bytes() for file in modules) else None


def _script_module(script: Script, load: Load) -> DatasetModule:
    if not load.trusted:
        raise UntrustedScriptError(
            f"{shown(load.path)} is a dataset script, and loading it runs its code. Read {shown(script.where)} "
            "and the files that it imports, then pass trust_remote_code=True. Where another tool loads it, use "
            "`hf-lazydata run --trust-remote-code`."
        )
    cls, key = load_builder(script)
    local = anchored(load.options.get("data_files"), load.options.get("data_dir"))
    where = {"dataset_name": script.name, "base_path": script.base_path}
    return _dataset_module(cls, key_of(key, script.base_path), **where, **local)


def _for_views(cls: type[Any], load: Load) -> dict[str, Any]:
    """What the caller said, and datasets does not pass on to a builder."""
    asked = {"split": load.split, "revision": load.options.get("revision")}
    return {"trust_remote_code": load.trusts_tokenizer, "asked": asked} if issubclass(cls, ViewBuilder) else {}


def resolve(load: Load, stock: Callable[[], DatasetModule]) -> DatasetModule:
    path = load.path
    if cls := _registered.get(path):
        return _dataset_module(cls, code_key(cls), dataset_name=path, **_for_views(cls, load))
    if path in _PACKAGED_DATASETS_MODULES:
        return stock()
    script = local_script(path)
    if name := _shipped_name(path, script):
        return _dataset_module(_shipped_class(name), "", dataset_name=name, **_for_views(_shipped_class(name), load))
    if script:
        return _script_module(script, load)

    # Stock code goes first, so an ordinary repository costs no request more. For a script it raises, or hands out
    # whatever rows an earlier release left in its cache.
    on_hub = partial(hub_script, path, load.options.get("revision"), load.options.get("download_config"))
    try:
        module = stock()
    except (RuntimeError, ConnectionError):
        if (script := on_hub()) is None:
            raise
    else:
        if module.module_path != STOCK_CACHE_MODULE or (script := on_hub()) is None:
            return module
    return _script_module(script, load)
