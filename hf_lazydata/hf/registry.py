"""Which builder a name or a folder stands for."""

import importlib.resources
import os
from functools import partial
from pathlib import Path
from typing import Any

from datasets.load import DatasetModule, import_main_class

SHIPPED = ("lm_blocks", "lm_lines")


def _module(name: str) -> str:
    return f"hf_lazydata.builders.{name}.{name}"


def _is_ours(path: str, name: str) -> bool:
    """By its short name, or by a script with our exact contents. Anything on disk that only shares a name is not."""
    if not os.path.lexists(path):
        return path in (name, f"builders/{name}")
    script = Path(path) if path.endswith(".py") else Path(path, f"{name}.py")
    shipped = importlib.resources.files("hf_lazydata.builders") / name / f"{name}.py"
    return script.is_file() and script.read_bytes() == shipped.read_bytes()


def shipped_builder(name: str) -> Any:
    return partial(import_main_class(_module(name)), dataset_name=name)


def find(path: str) -> DatasetModule | None:
    name = Path(path).name.removesuffix(".py")
    if name in SHIPPED and _is_ours(os.fspath(path), name):
        return DatasetModule(_module(name), "", {"dataset_name": name})
    return None
