"""Switches the plugin on once `datasets` is imported.

`hf-lazydata run` puts this folder on PYTHONPATH, so every Python process below it runs this file at its start. It
imports nothing heavy itself, and it goes on to run any `sitecustomize` that it has hidden.
"""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _AfterDatasets:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name != "datasets":
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_enable(module: ModuleType) -> None:
                execute(module)
                if not hasattr(module, "DatasetBuilder"):  # a project's own package of that name
                    return
                if importlib.util.find_spec("hf_lazydata"):
                    importlib.import_module("hf_lazydata")
                else:
                    print(f"hf_lazydata is not installed for {sys.executable}, so it is off there.", file=sys.stderr)

            spec.loader.exec_module = execute_and_enable
        return spec  # type: ignore[no-any-return]


sys.meta_path.insert(0, _AfterDatasets())

_hidden = PathFinder.find_spec(__name__, [each for each in sys.path if each != os.path.dirname(__file__)])
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
