"""The plugin: every patch to `datasets`, which has no interface for one.

- `dataset_module_factory` is rebound, so that we resolve builders and scripts and stock code resolves the rest.
- The loading functions no longer take `trust_remote_code`. Their code is swapped for a trampoline that takes it out
  and notes it. Swapping code rather than rebinding names also reaches `from datasets import load_dataset` done earlier.
"""

import inspect
import os
import types
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import datasets
import datasets.inspect
import datasets.load

from hf_lazydata.errors import LazyDataError
from hf_lazydata.hf import registry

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

_trusted_path: ContextVar[str | None] = ContextVar("trusted_path", default=None)
_undo: list[Callable[[], None]] = []


def _module_factory(stock: Callable[..., Any], path: str, *arguments: Any, **options: Any) -> Any:
    given = inspect.signature(stock).bind(path, *arguments, **options).arguments
    load = registry.Load(os.fspath(path), _trusted_path.get() == os.fspath(path), given)
    return registry.resolve(load, partial(stock, path, *arguments, **options))


def _noting_trust(stock: Callable[..., Any], /, path: Any, *arguments: Any, **options: Any) -> Any:
    if "trust_remote_code" not in options:
        return stock(path, *arguments, **options)
    # Trust is for this path alone, not for others that its script goes on to load.
    token = _trusted_path.set(os.fspath(path) if options.pop("trust_remote_code") is True else None)
    try:
        return stock(path, *arguments, **options)
    finally:
        _trusted_path.reset(token)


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


def enable() -> None:
    """Switch the plugin on. Importing hf_lazydata does this; doing it again changes nothing."""
    if _undo:
        return
    factories: list[Any] = [getattr(module, "dataset_module_factory", None) for module in FACTORY_MODULES]
    entries: list[Any] = [getattr(datasets, name, None) for name in ENTRY_POINTS]
    if not all(map(callable, factories)) or not all(inspect.isfunction(f) and not f.__closure__ for f in entries):
        raise LazyDataError(
            f"datasets {datasets.__version__} has moved the functions that hf_lazydata attaches to. "
            "Upgrade hf_lazydata, or install a release of datasets that it declares."
        )
    for module, stock in zip(FACTORY_MODULES, factories, strict=True):
        module.dataset_module_factory = partial(_module_factory, stock)
        _undo.append(partial(setattr, module, "dataset_module_factory", stock))
    for function in entries:
        _intercept(function)


def disable() -> None:
    """Put `datasets` back as it was.

    >>> lazy.disable()
    >>> lazy.enable()
    """
    while _undo:
        _undo.pop()()
