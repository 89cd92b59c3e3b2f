"""A key for the code behind a builder class: its own modules, the user's that those import, and their settings."""

import ast
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

import psutil

from hf_lazydata.base.keys import key_of, value_key
from hf_lazydata.base.releases import Hasher
from hf_lazydata.hf.sharded.inputs import arguments_key
from hf_lazydata.io.files import digest_of
from hf_lazydata.io.watching import installed

SCRIPTS = "hf_lazydata.hf.scripts.loaded."
SHIPPED = "hf_lazydata.builders."
FRAMEWORK = ("datasets", "hf_lazydata", "builtins", "abc", "typing")

# A module keeps running as it was imported, so its file counts as it was first seen. A reload makes a new spec.
_first_seen: dict[str, tuple[ModuleSpec, str]] = {}
# A build may fill a cache or raise a counter. The key of the code after that leads to the one from before.
_before_building: dict[str, str] = {}


def is_framework(module: str) -> bool:
    return module.partition(".")[0] in FRAMEWORK and not module.startswith((SCRIPTS, SHIPPED))


def _spec(module: str) -> ModuleSpec | None:
    """Of a module with a source file. Finding it imports nothing."""
    parent = module.rpartition(".")[0]
    with suppress(ImportError, ValueError, AttributeError):
        spec = importlib.util.find_spec(module) if not parent or parent in sys.modules else None
        if spec and (spec.origin or "").endswith(".py") and not is_framework(module):
            return spec
    return None


def _imports(spec: ModuleSpec) -> Iterator[str]:
    for node in ast.walk(ast.parse(Path(str(spec.origin)).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _code_of(value: Any) -> Iterator[CodeType]:
    for member in vars(value).values() if inspect.isclass(value) else [value]:
        if isinstance(member, property | cached_property):
            member = member.fget if isinstance(member, property) else member.func
        if inspect.isfunction(function := getattr(member, "__func__", member)):
            yield function.__code__


def _names_in(code: CodeType) -> Iterator[str]:
    """With the strings that may name an environment variable or a module."""
    yield from code.co_names
    looks_up = not {"environ", "getenv", "import_module", "__import__"}.isdisjoint(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif looks_up and isinstance(constant, str) and constant.replace(".", "").isidentifier():
            yield f"'{constant}"


def _home(value: object) -> str | None:
    if inspect.ismodule(value):
        return value.__name__
    return value.__module__ if inspect.isclass(value) or inspect.isfunction(value) else None


def _modules_used(value: object, seen: set[int]) -> Iterator[str]:
    """For code of a notebook or a main script, which has no file to read: the modules that its names lead to."""
    if (home := _home(value)) != "__main__":
        yield from filter(None, [home])
    elif id(value) not in seen and not inspect.ismodule(value):
        seen.add(id(value))
        for name in (name for code in _code_of(value) for name in _names_in(code)):
            yield name
            yield from _modules_used(vars(sys.modules["__main__"]).get(name), seen)


def _module_key(spec: ModuleSpec) -> str:
    if spec.name not in _first_seen or _first_seen[spec.name][0] is not spec:
        loaded: list[object] = []
        if spec.name in sys.modules and os.path.getmtime(str(spec.origin)) > psutil.Process().create_time():
            # The file may have been edited since its import, so what is running counts too.
            for each in vars(sys.modules[spec.name]).values():
                loaded += _code_of(each) if _home(each) == spec.name else []
        _first_seen[spec.name] = spec, key_of(digest_of(str(spec.origin)), value_key(loaded, f"the module {spec.name}"))
    return _first_seen[spec.name][1]


def _names_used(module: str, but_in: str = "") -> set[str]:
    values = vars(sys.modules[module]).values() if module in sys.modules else ()
    codes = (code for each in values if _home(each) == module for code in _code_of(each) if code.co_name != but_in)
    return {name for code in codes for name in _names_in(code)}


def _settings(modules: list[str], names: set[str]) -> Iterator[tuple[str, str]]:
    """The present values of the globals and the environment variables that the code names."""
    for module in modules:
        for name, value in sorted(vars(sys.modules[module]).items()):
            is_patch = str(_home(value) or type(value).__module__).startswith(
                "datasets.utils."
            )  # as `open` and `os` are
            is_code = is_patch or inspect.ismodule(value) or _home(value) == module
            if name in names and not name.startswith("__") and not is_code:
                with suppress(Exception):  # a connection or the like is no setting
                    is_plain = isinstance(value, str | bytes | list | tuple | dict)
                    yield name, arguments_key(value) if is_plain else Hasher.hash(value)
    yield from (
        (name, ascii(os.environ[name[1:]])) for name in sorted(names) if name[0] == "'" and name[1:] in os.environ
    )


def _own_classes(cls: type[Any]) -> list[type[Any]]:
    return [each for each in cls.__mro__ if not is_framework(each.__module__)]


def constants_of(cls: type[Any], but_in: str = "") -> list[str]:
    """The strings and paths among a class's attributes and its module's globals that the code names."""
    own = _own_classes(cls)
    used = {name for each in own for code in _code_of(each) if code.co_name != but_in for name in _names_in(code)}
    used = used.union(*(_names_used(each.__module__, but_in) for each in own))
    spaces = [space for each in own for space in (each, sys.modules.get(each.__module__)) if space]
    values = (vars(space).get(name) for space in spaces for name in sorted(used) if not name.startswith("__"))
    return [os.fspath(value) for value in values if isinstance(value, str | PurePath)]


def code_key(cls: type[Any]) -> str:
    own = _own_classes(cls)
    homes = {each.__module__ for each in own}
    waiting = [name for each in own for name in _modules_used(each, set())]
    names = set(waiting)
    found: dict[str, ModuleSpec | None] = {"__main__": None}
    while waiting:
        if (name := waiting.pop().removeprefix("'")) not in found:
            spec = _spec(name)
            # An installed builder counts, but not the libraries that it uses.
            counts = spec and (
                name in homes or name.startswith(SHIPPED) or not str(spec.origin).startswith(installed())
            )
            found[name] = spec if counts else None
            if spec and counts:
                waiting += [*_imports(spec), *(each for each in _names_used(name) if each[0] == "'")]
    # A script's module name is the hash of all its files. An imported class is hashed by its name, others by value.
    modules = sorted(_module_key(spec) for name, spec in found.items() if spec and not name.startswith(SCRIPTS))
    settings = [
        {
            name: value
            for name, value in vars(each).items()
            if isinstance(value, str | int | float | list | tuple | dict)
        }
        for each in own
    ]
    what = f"the builder {cls.__name__}"
    running = sorted(name for name, spec in found.items() if spec and name in sys.modules)
    names = names.union(*map(_names_used, running))
    if not names.isdisjoint(["environ", "getenv"]):
        names |= {f"'{constant}" for constant in constants_of(cls)}
    values = list(_settings(running, names))
    key = key_of([value_key(each, what) for each in own], arguments_key(settings), modules, values)
    return _before_building.get(key, key)


@contextmanager
def keeping_its_key(cls: type[Any]) -> Iterator[None]:
    """Around a build."""
    before = code_key(cls)
    yield
    if (after := code_key(cls)) != before:
        _before_building[after] = before
