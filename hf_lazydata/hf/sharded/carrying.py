"""Reads that one job makes for those after it.

A generator may load a vocabulary or a stop list once, and keep it. The later jobs of that process never open the file,
and still depend on it. So where a job leaves something behind, they count as having read what it read.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from hf_lazydata.hf.sharded.code import is_framework
from hf_lazydata.io.watching import Read, installed

# More files than this of one folder and extension are a job's data, such as the images that its index names.
MOST_OF_A_KIND = 64

_carried: WeakKeyDictionary[type, dict[str, Read]] = WeakKeyDictionary()


@lru_cache(1)
def _users_modules(count: int) -> frozenset[str]:
    """`count` changes with each import."""
    files = ((name, vars(each).get("__file__")) for name, each in [*sys.modules.items()] if type(each) is ModuleType)
    own = (name for name, file in files if file and not str(file).startswith(installed()) and not is_framework(name))
    return frozenset([*own, "__main__"])


def _held_in(names: Mapping[str, Any], modules: frozenset[str], depth: int = 1) -> Iterator[tuple[object, ...]]:
    for name, value in [each for each in [*names.items()] if not str(each[0]).startswith("__")]:
        if isinstance(value, dict | list | set):
            yield name, id(value), len(value)
        elif type(value) is type(_users_modules):  # a functools cache
            yield name, value.__module__ in modules and value.cache_info().currsize
        elif not isinstance(value, int | float):  # a counter holds no file
            yield name, id(value)
            home = value.__module__ if isinstance(value, type) else type(value).__module__
            if depth and home in modules:
                yield from _held_in(getattr(value, "__dict__", {}), modules, depth - 1)


def held_by(builder: object) -> list[tuple[object, ...]]:
    """Changes when the builder, or the user's modules, classes and objects, come to hold something else."""
    modules = _users_modules(len(sys.modules))
    spaces = [vars(builder), *(vars(sys.modules[name]) for name in sorted(modules) if name in sys.modules)]
    return [each for names in spaces for each in _held_in(names, modules)]


def _kind(read: Read) -> tuple[str, str]:
    return os.path.dirname(read.name), os.path.splitext(read.name)[1]


def with_carried(builder: type, reads: Sequence[Read], items: Iterable[str], *, has_kept: bool) -> list[Read]:
    """`items` are the job's own input. `has_kept` says that it has left something behind."""
    before = _carried.get(builder, {})
    carried = _carried[builder] = {name: read for name, read in before.items() if os.path.exists(read.path)}
    carried |= {read.name: read for read in reads if read.what == "file" and read.name in carried}
    if has_kept:
        own = set(map(os.path.abspath, items))
        files = [read for read in reads if read.what == "file" and read.state and read.path not in own]
        kinds = Counter(map(_kind, files))
        carried |= {read.name: read for read in files if kinds[_kind(read)] <= MOST_OF_A_KIND}
    return list(dict.fromkeys([*reads, *carried.values()]))
