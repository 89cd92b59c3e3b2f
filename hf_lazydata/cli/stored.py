"""`hf-lazydata inspect` and `hf-lazydata export`, which work on what is stored already."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_lazydata as lazy
from hf_lazydata.atomic import writing_to
from hf_lazydata.cli.options import CacheDir, Format, Overwrite, ShardSize, Storage, storage_from
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.hf.settings import cache_for
from hf_lazydata.inspecting.page import document
from hf_lazydata.opening import open_stored
from hf_lazydata.shards import upkeep

Stored = Annotated[str, Argument(help="A store's folder or URL, as `build` prints it, or its name in `cache list`.")]
BlockSize = Annotated[int | None, Option(help="Take a store's blocks of this size, not its documents.")]
Lines = Annotated[bool, Option("--lines", help="With --block-size: one truncated row for each document.")]
Field = Annotated[str | None, Option(help="Which field of a store that has several.")]


def _located(path: str, cache_dir: str | None) -> str:
    if "/" in path or os.path.lexists(path) or len(path) < 4:
        return path
    stores = upkeep.entries(cache_for(lazy.BuildOptions(cache_dir=cache_dir)))
    found = [entry.path for entry in stores if entry.path.name.startswith(path)]
    return str(found[0]) if len(found) == 1 else path


def _rows(path: str, block_size: int | None, lines: bool, **opening: Any) -> Any:
    if block_size is None and lines:
        raise OptionError("--lines needs --block-size.")
    stored = open_stored(path, **opening)
    if block_size is None:
        return stored.as_dataset() if isinstance(stored, lazy.ParallelCorpus) else stored
    if not isinstance(stored, lazy.Store):
        raise OptionError(f"{shown(path)} holds finished rows. Leave --block-size out.")
    make = lazy.chats if stored.contents.holds_chats else lazy.lines if lines else lazy.blocks
    return make(stored, block_size, cache_dir=opening["cache_dir"])


def inspect(
    path: Annotated[str, Argument(help="A store as `build` prints or `cache list` names it, a corpus, or an export.")],
    row: Annotated[list[int] | None, Option(help="Show this row and its source lines; repeat for more.")] = None,
    block_size: BlockSize = None,
    lines: Lines = False,
    split: Annotated[str | None, Option(help="Of an export. [default: train]")] = None,
    tokenizer: Annotated[str | None, Option(help="To decode rows, where none was stored with them.")] = None,
    field: Field = None,
    dtype: Annotated[str | None, Option(help="The type of a GLM store's arrays.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write it as a web page, with plots.")] = None,
    storage_options: Storage = None,
    cache_dir: CacheDir = None,
) -> None:
    """Show where every token of PATH went, or trace rows to their files and lines.

    Example: hf-lazydata inspect STORE --block-size 1024 --row 5120
    """
    path = _located(path, cache_dir)
    opening: dict[str, Any] = {"field": field, "dtype": dtype, "cache_dir": cache_dir}
    opening["storage_options"] = storage_from(storage_options)
    if block_size is None and not lines:
        seen = lazy.inspect(path, split=split, tokenizer=tokenizer, **opening)
    else:
        seen = lazy.inspect(_rows(path, block_size, lines, **opening), split=split, tokenizer=tokenizer)
    rows = [seen.row(index) for index in row or []]
    if html:
        with writing_to(html):
            html.write_text(document("".join(each._repr_html_() for each in (seen, *rows))), encoding="utf-8")  # type: ignore[attr-defined]
    if as_json:
        print(json.dumps({"rows": [each.to_dict() for each in rows]} if rows else seen.to_dict(), indent=2))
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print("\n\n".join(f"row {each.index:,}\n{each.to_text(colour)}" for each in rows) or seen)


def export(
    path: Stored,
    output: Annotated[str, Argument(help="A folder or a URL. For Megatron, the prefix of the two files.")],
    block_size: BlockSize = None,
    lines: Lines = False,
    format: Format = "arrow",
    dtype: Annotated[str | None, Option(help="The type of the ids, for Megatron and GLM.")] = None,
    overwrite: Overwrite = False,
    max_shard_size: ShardSize = None,
    field: Field = None,
    storage_options: Storage = None,
    cache_dir: CacheDir = None,
) -> None:
    """Write the store PATH to OUTPUT in a form that needs no plugin.

    Example: hf-lazydata export STORE data/corpus --format megatron
    """
    storage = storage_from(storage_options)
    rows = _rows(
        _located(path, cache_dir), block_size, lines, field=field, storage_options=storage, cache_dir=cache_dir
    )
    size = max_shard_size or lazy.BuildOptions.max_shard_size
    lazy.export(rows, output, overwrite, format=format, max_shard_size=size, dtype=dtype, storage_options=storage)
    print(f"Exported to {shown(output)}")
