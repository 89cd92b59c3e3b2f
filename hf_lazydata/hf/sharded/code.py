"""A key for the code behind a builder class: its own modules and the user's modules that those draw on."""

import inspect
import os
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from functools import cache
from types import CodeType, ModuleType
from typing import Any

from datasets.fingerprint import Hasher

from hf_lazydata.hashing import digest_of, key_of

SCRIPTS = "hf_lazydata.hf.scripts.loaded."

# A module keeps running as it was imported, so its file counts as it was first seen. A reload makes a new spec.
_first_seen: dict[str, tuple[object, str]] = {}


def value_key(value: object) -> str:
    """A hash of any value. What cannot be hashed gets a new key each time, and so is never taken from the cache."""
    try:
        return str(Hasher.hash(value))
    except Exception:
        return uuid.uuid4().hex


@cache
def _installed() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def _is_users(module: ModuleType) -> bool:
    name, file = module.__name__, vars(module).get("__file__")
    if name.startswith(SCRIPTS):
        return bool(file)
    is_library = name.partition(".")[0] in ("datasets", "hf_lazydata", "__main__", "__mp_main__")
    return not is_library and isinstance(file, str) and os.path.isfile(file) and not file.startswith(_installed())


def _code_of(value: Any) -> Iterator[CodeType]:
    for member in vars(value).values() if inspect.isclass(value) else [value]:
        if inspect.isfunction(function := getattr(member, "__func__", member)):
            yield function.__code__


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _module_key(module: ModuleType) -> str:
    name = module.__name__
    if name not in _first_seen or _first_seen[name][0] is not module.__spec__:
        # The loaded code counts too, for a file that was edited between its import and now.
        own = [each for each in vars(module).values() if _is_defined_in(each, name)]
        loaded = value_key([code for each in own for code in _code_of(each)])
        _first_seen[name] = module.__spec__, key_of(digest_of(str(module.__file__)), loaded)
    return _first_seen[name][1]


def _is_defined_in(value: object, module_name: str) -> bool:
    return (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__ == module_name


def _modules_behind(value: object, seen: set[int]) -> Iterator[ModuleType]:
    """Follows imports at the top of modules, and the global names that code of a notebook or main script uses."""
    if id(value) in seen or not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)):
        return
    seen.add(id(value))
    reached: list[object] = []
    if inspect.ismodule(value):
        if _is_users(value):
            yield value
            reached = list(vars(value).values())
    elif value.__module__ == "__main__":
        main = vars(sys.modules["__main__"])
        used = [name for code in _code_of(value) for name in _names_in(code)]
        reached = [*(main.get(name) for name in used), *(sys.modules.get(name) for name in used)]
    else:
        reached = [sys.modules.get(value.__module__)]
    for each in reached:
        yield from _modules_behind(each, seen)


def code_key(cls: type[Any]) -> str:
    own = [each for each in cls.__mro__ if each.__module__.startswith(SCRIPTS) or not _is_framework(each)]
    seen: set[int] = set()
    modules = {module for each in own for module in _modules_behind(each, seen)}
    # An installed builder has its own module counted, though not the libraries that it uses.
    homes = (sys.modules.get(each.__module__) for each in own)
    modules |= {module for module in homes if module and os.path.isfile(vars(module).get("__file__") or "")}
    # A script's module name is the hash of all its files. Classes of a notebook are hashed by value.
    counted = [m for m in modules if m.__name__ != "__main__" and not m.__name__.startswith(SCRIPTS)]
    return key_of([value_key(each) for each in own], sorted(map(_module_key, counted)))


def _is_framework(cls: type[Any]) -> bool:
    return cls.__module__.partition(".")[0] in ("datasets", "hf_lazydata", "builtins", "abc", "typing")
