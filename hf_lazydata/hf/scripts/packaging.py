"""A script and its relative imports, copied into a package that is named by their hash.

So an edited script is a new module, and a worker process finds the same code by the same name.
"""

import ast
import importlib
import posixpath
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.errors import ScriptError, shown
from hf_lazydata.hf.scripts import loaded
from hf_lazydata.hf.scripts.locating import Script
from hf_lazydata.hf.scripts.revived import REVIVED
from hf_lazydata.io.atomic import put, writing_to
from hf_lazydata.io.watching import Recording, Watcher


def _imported(file: str, source: bytes, shown_as: str) -> Iterator[str]:
    """The files, relative to the script's folder, that the relative imports of `file` may stand for."""
    for node in ast.walk(ast.parse(source, shown_as)):
        if isinstance(node, ast.ImportFrom) and 0 < node.level <= file.count("/") + 1:
            package = file.split("/")[: -node.level]
            module = node.module.split(".") if node.module else []
            for alias in node.names:
                names = [*module, alias.name] if alias.name != "*" else module
                for depth in range(1, len(names) + 1):
                    yield "/".join([*package, *names[:depth]])


def _sources(script: Script) -> dict[str, bytes]:
    sources = {script.file: script.read(script.file) or b""}
    queue, seen = [script.file], {script.name}
    while queue:
        file = queue.pop()
        for module in _imported(file, sources[file], posixpath.join(posixpath.dirname(script.where), file)):
            # A name imported from a plain module is no file, and on the Hub each look costs a request.
            if module not in seen and f"{posixpath.dirname(module)}.py" not in sources:
                seen.add(module)
                for candidate in (f"{module}.py", f"{module}/__init__.py"):
                    if (source := script.read(candidate)) is not None:
                        sources[candidate] = source
                        queue.append(candidate)
                        break
    return sources


def install(sources: dict[str, bytes]) -> None:
    with writing_to(folder := loaded.folder()):
        for file, source in sources.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            put(folder / file, source)


def sources_of(cls: type[Any]) -> dict[str, bytes]:
    """What `install` needs for a class and its bases to be importable, where they come from scripts."""
    prefix, folder = f"{loaded.__name__}.", loaded.folder()
    homes = {
        each.__module__.removeprefix(prefix).partition(".")[0]
        for each in cls.__mro__
        if each.__module__.startswith(prefix)
    }
    return {
        str(file.relative_to(folder)): file.read_bytes() for home in homes for file in (folder / home).rglob("*.py")
    }


def _imported_afresh(package: str, name: str) -> ModuleType:
    """A script is imported again if a file that it read on import has changed. Those files are part of its key."""
    watcher, module = Watcher([loaded.folder()]), sys.modules.get(f"{package}.{name}")
    if module and not watcher.changes(vars(module).get("__reads__", [])):
        return module
    for each in [each for each in sys.modules if each.startswith(package)]:
        del sys.modules[each]
    with Recording(watcher) as recording:
        module = importlib.import_module(f"{package}.{name}")
    vars(module)["__reads__"] = reads = [read for read in recording.reads if read.what != "module"]
    if hasattr(module, REVIVED):
        getattr(module, REVIVED)._READ_ON_IMPORT = key_of([read.digest or read.state for read in reads])
    return module


def load_builder(script: Script) -> tuple[type[Any], str]:
    """Run the script. Returns its builder class, and a key for its code."""
    sources = _sources(script)
    module_name = script.name.replace(".", "_")
    sources[f"{module_name}.py"] = sources.pop(script.file)
    key = key_of({file: Hash(source).hexdigest() for file, source in sources.items()})
    install({f"script_{key}/{file}": source for file, source in sources.items()})
    module = _imported_afresh(f"{loaded.__name__}.script_{key}", module_name)
    if not hasattr(module, REVIVED):
        raise ScriptError(
            f"{shown(script.where)} defines no complete builder. It needs a subclass of lazy.ShardedBuilder or "
            "datasets.GeneratorBasedBuilder with _info, _split_generators and _generate_examples."
        )
    return getattr(module, REVIVED), key
