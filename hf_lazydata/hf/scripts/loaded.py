"""The package that scripts are imported under: `<this module>.script_<hash>.<name>`."""

import builtins
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

import datasets

from hf_lazydata.hf.scripts.old_api import script_import
from hf_lazydata.hf.scripts.revived import revive

__path__: list[str] = []


def folder() -> Path:
    return Path(datasets.config.HF_MODULES_CACHE).expanduser() / "hf_lazydata"


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        # Its own import function is how a script gets the old API while no other code sees it.
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": script_import}
        super().exec_module(module)
        revive(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        location = folder().joinpath(*name.removeprefix(f"{__name__}.").split("."))
        for file in (location / "__init__.py", location.with_name(f"{location.name}.py")):
            if file.is_file():
                return spec_from_file_location(name, file, loader=_Loader(name, str(file)))
        return ModuleSpec(name, None, is_package=True) if location.is_dir() else None


sys.meta_path.insert(0, _Finder)
