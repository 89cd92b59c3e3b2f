"""`hf-lazydata inspect` and `hf-lazydata export`, which work on what is stored already."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_lazydata as lazy
from hf_lazydata.cli.options import only, with_options
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.exporting.export import ExportOptions
from hf_lazydata.inspecting import inspection
from hf_lazydata.inspecting.inspection import InspectOptions, stored_at
from hf_lazydata.io.atomic import writing_to
from hf_lazydata.jobs import upkeep
from hf_lazydata.jobs.options import CacheOptions, RemoteOptions
from hf_lazydata.options import descriptions
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.opening import OpenOptions

BlockSize = Annotated[int | None, Option(help="Take a store's blocks of this size, not its documents.")]
AsLines = Annotated[bool, Option("--lines", help="With --block-size: one truncated row for each document.")]


def _located(path: str, options: CacheOptions) -> str:
    """The path of a store that is named as in `cache list`."""
    if "/" in path or os.path.lexists(path) or len(path) < 4:
        return path
    found = [entry.path for entry in upkeep.entries(options.cache) if entry.path.name.startswith(path)]
    return str(found[0]) if len(found) == 1 else path


def _rows(path: str, block_size: int | None, lines: bool, options: OpenOptions) -> Any:
    if block_size is None and lines:
        raise OptionError("--lines needs --block-size.")
    stored = stored_at(_located(path, options), options)
    if block_size is None:
        return stored
    if not isinstance(stored, Documents):
        raise OptionError(f"{shown(path)} holds finished rows. Leave --block-size out.")
    make: Any = lazy.chats if stored.store.holds_chats else lazy.lines if lines else lazy.blocks
    return make(stored, block_size, cache_dir=options.cache_dir)


@with_options(InspectOptions, without=("in_memory", "map_fn"))
def inspect(
    path: Annotated[str, Argument(help="A store as `build` prints or `cache list` names it, a corpus, or an export.")],
    given: dict[str, Any],
    row: Annotated[list[int] | None, Option(help="Show this row and its source lines; repeat for more.")] = None,
    block_size: BlockSize = None,
    lines: AsLines = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write it as a web page, with plots.")] = None,
) -> None:
    """Show where every token of PATH went, or trace rows to their files and lines.

    Example: hf-lazydata inspect STORE --block-size 1024 --row 5120
    """
    options = InspectOptions(**given)
    if block_size is None and not lines:
        seen = lazy.inspect(_located(path, options), **given)
    else:
        seen = lazy.inspect(_rows(path, block_size, lines, options), split=options.split, tokenizer=options.tokenizer)
    rows = [seen.row(index) for index in row or []]
    if html:
        with writing_to(html):
            parts = [seen._repr_html_(), *(each._repr_html_() for each in rows)]
            html.write_text(inspection.html(parts=parts), encoding="utf-8")
    if as_json:
        print(json.dumps({"rows": [each.to_dict() for each in rows]} if rows else seen.to_dict(), indent=2))
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print("\n\n".join(f"row {each.index:,}\n{each.to_text(colour)}" for each in rows) or seen)


@with_options(ExportOptions, RemoteOptions)
def export(
    path: Annotated[str, Argument(help="A store's folder or URL, as `build` prints it, or its name in `cache list`.")],
    output: Annotated[str, Argument(help="A folder or a URL. For Megatron, the prefix of the two files.")],
    given: dict[str, Any],
    block_size: BlockSize = None,
    lines: AsLines = False,
    field: Annotated[str | None, Option(help=descriptions(OpenOptions)["field"])] = None,
) -> None:
    """Write the store PATH to OUTPUT in a form that needs no plugin.

    Example: hf-lazydata export STORE data/corpus --format megatron
    """
    rows = _rows(path, block_size, lines, OpenOptions(field=field, **only(RemoteOptions, given)))
    lazy.export(rows, output, **only(ExportOptions, given))
    print(f"Exported to {shown(output)}")
