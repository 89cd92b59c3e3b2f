"""The `hf-lazydata` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import datasets
import typer

from hf_lazydata.cli.build import build, prepare
from hf_lazydata.cli.cache import list_stores, prune, verify
from hf_lazydata.cli.run import run
from hf_lazydata.cli.stored import export, inspect
from hf_lazydata.errors import LazyDataError, OptionError, shown

ABOUT = """Tokenize once, read lazily.

Exit codes: 0 done, 1 bad input or a damaged cache, 2 wrong usage, 130 interrupted.
"""


def _group(about: str) -> typer.Typer:
    return typer.Typer(
        help=about, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


app, cache_app = _group(ABOUT), _group("Show and free the space that the cache takes.")
app.command()(build)
app.command()(prepare)
app.command()(inspect)
app.command()(export)
app.command()(verify)
app.command(context_settings={"allow_interspersed_args": False})(run)
app.add_typer(cache_app, name="cache")
cache_app.command("list")(list_stores)
cache_app.command()(prune)


class _WithoutTorch(PathFinder):
    """No command needs PyTorch, and importing it, as transformers does where it is installed, takes seconds."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return None if name == "torch" else super().find_spec(name, path, target)


def _hide_torch() -> None:
    if "torch" not in sys.modules:
        sys.meta_path[:] = [_WithoutTorch if finder is PathFinder else finder for finder in sys.meta_path]
        datasets.config.TORCH_AVAILABLE = False
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # or it reports that it is missing


def script() -> None:
    """The entry point, which has its process to itself."""
    if sys.argv[1:2] != ["run"]:  # whose program inherits the environment
        _hide_torch()
    main()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the characters of a corpus
    try:
        app()
    except (LazyDataError, OSError) as error:
        print(f"Error: {error if isinstance(error, LazyDataError) else shown(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, OptionError) else 1)
