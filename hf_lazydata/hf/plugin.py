"""The plugin: every patch to `datasets`, which has no interface for one.

`dataset_module_factory` is rebound so that we resolve our builders, and hand every other path to the stock function.
"""

import inspect
from typing import Any

import datasets
import datasets.inspect
import datasets.load

from hf_lazydata.errors import LazyDataError
from hf_lazydata.hf import registry

MODULES = (datasets.load, datasets.inspect)
_stock_factory: Any = getattr(datasets.load, "dataset_module_factory", None)


def _module_factory(path: str, *arguments: Any, **options: Any) -> Any:
    return registry.find(path) or _stock_factory(path, *arguments, **options)


def enable() -> None:
    """Switch the plugin on. Importing hf_lazydata does this; doing it again changes nothing."""
    if not all(inspect.isfunction(getattr(module, "dataset_module_factory", None)) for module in MODULES):
        raise LazyDataError(
            f"datasets {datasets.__version__} has moved the function that hf_lazydata attaches to. "
            "Upgrade hf_lazydata, or install a release of datasets that it declares."
        )
    for module in MODULES:
        module.dataset_module_factory = _module_factory


def disable() -> None:
    """Put `datasets` back as it was."""
    for module in MODULES:
        module.dataset_module_factory = _stock_factory
