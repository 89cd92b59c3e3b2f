"""The plugin: every patch to `datasets`, which has no interface for one.

- `dataset_module_factory` is rebound, so that we resolve builders and scripts and stock code resolves the rest.
- The loading functions no longer take `trust_remote_code`. Their code is swapped for a trampoline that takes it out
  and notes it. Swapping code rather than rebinding names also reaches `from datasets import load_dataset` done earlier.
- A few functions that work on datasets are wrapped, as `hf/trainers.py` says. They treat all others as before.
- `Audio` stores files and bytes where it would have failed for want of torchcodec.
"""

import inspect
import os
import types
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

import datasets
import datasets.arrow_dataset
import datasets.distributed
import datasets.inspect
import datasets.load

from hf_lazydata.base.releases import moved
from hf_lazydata.hf import registry, trainers
from hf_lazydata.hf.scripts.old_api import encode_audio

FACTORY_MODULES = (datasets.load, datasets.inspect)
ENTRY_POINTS = (
    "load_dataset",
    "load_dataset_builder",
    "get_dataset_infos",
    "get_dataset_config_info",
    "get_dataset_config_names",
    "get_dataset_default_config_name",
    "get_dataset_split_names",
)
WRAPPED: tuple[tuple[Any, str, Callable[..., Any]], ...] = (
    (datasets.arrow_dataset, "concat_tables", trainers.concat_tables),
    (datasets.distributed, "_split_by_node_iterable_dataset", trainers.split_by_node),
    (datasets.Dataset, "map", trainers.map_rows),
    (datasets.IterableDataset, "map", trainers.map_rows),
    (datasets.Dataset, "filter", trainers.filter_rows),
    (datasets.Dataset, "remove_columns", trainers.checking_trainer),
    (datasets.IterableDataset, "set_epoch", trainers.checking_trainer),
    (datasets.Audio, "encode_example", encode_audio),
)

TRUST = "HF_DATASETS_TRUST_REMOTE_CODE"

# The path of the call that is under way, what it said of trust_remote_code, and its split.
_answer: ContextVar[tuple[str, bool | None, str | None] | None] = ContextVar("answer", default=None)
_undo: list[Callable[[], None]] = []


def _trusts_all() -> bool:
    """As in datasets 3: the setting in `datasets.config`, or else the environment variable of that name."""
    if (setting := getattr(datasets.config, TRUST, None)) is not None:
        return setting is True
    return os.environ.get(TRUST, "").upper() in datasets.config.ENV_VARS_TRUE_VALUES


def _module_factory(stock: Callable[..., Any], path: str, *arguments: Any, **options: Any) -> Any:
    given = inspect.signature(stock).bind(path, *arguments, **options).arguments
    # An answer is for its own path alone, not for others that its script goes on to load.
    noted = _answer.get()
    answer, split = noted[1:] if noted and noted[0] == os.fspath(path) else (None, None)
    load = registry.Load(os.fspath(path), _trusts_all() if answer is None else answer, bool(answer), given, split)
    return registry.resolve(load, partial(stock, path, *arguments, **options))


def _noting_trust(stock: Callable[..., Any], /, path: Any, *arguments: Any, **options: Any) -> Any:
    answer, split = options.pop("trust_remote_code", None), options.get("split")
    if answer is None and split is None:
        return stock(path, *arguments, **options)
    token = _answer.set((os.fspath(path), None if answer is None else answer is True, split and str(split)))
    try:
        return stock(path, *arguments, **options)
    finally:
        _answer.reset(token)


def _trampoline(*arguments: Any, _hf_lazydata_call: Any = None, **options: Any) -> Any:
    return _hf_lazydata_call(*arguments, **options)  # runs with another module's globals, so it uses none


def _intercept(function: types.FunctionType) -> None:
    stock = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    stock.__kwdefaults__, stock.__annotations__ = function.__kwdefaults__, function.__annotations__

    def undo() -> None:
        function.__code__, function.__kwdefaults__ = stock.__code__, stock.__kwdefaults__
        del function.__dict__["__wrapped__"]

    function.__code__ = _trampoline.__code__
    function.__kwdefaults__ = {"_hf_lazydata_call": partial(_noting_trust, stock)}
    function.__dict__["__wrapped__"] = stock  # keeps the signature that help() shows
    _undo.append(undo)


def _wrap(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    stock = getattr(owner, name)
    setattr(owner, name, wraps(stock)(lambda *arguments, **options: ours(stock, *arguments, **options)))
    _undo.append(partial(setattr, owner, name, stock))


def enable() -> None:
    """Switch the plugin on. Importing hf_lazydata does this; doing it again changes nothing."""
    if _undo:
        return
    factories: list[Any] = [getattr(module, "dataset_module_factory", None) for module in FACTORY_MODULES]
    entries: list[Any] = [getattr(datasets, name, None) for name in ENTRY_POINTS]
    if not all(map(callable, factories)) or not all(inspect.isfunction(f) and not f.__closure__ for f in entries):
        raise moved("its loading functions")
    for name in (name for owner, name, _ in WRAPPED if not hasattr(owner, name)):
        raise moved(f"{name} is gone")
    for module, stock in zip(FACTORY_MODULES, factories, strict=True):
        module.dataset_module_factory = partial(_module_factory, stock)
        _undo.append(partial(setattr, module, "dataset_module_factory", stock))
    for function in entries:
        _intercept(function)
    for each in WRAPPED:
        _wrap(*each)


def disable() -> None:
    """Put `datasets` back as it was.

    >>> lazy.disable()
    >>> lazy.enable()
    """
    while _undo:
        _undo.pop()()
