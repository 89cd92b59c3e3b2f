"""The text of the dataset card. Whatever a user named stands in indented blocks, where Markdown reads it as text."""

import textwrap
from collections.abc import Mapping

from hf_lazydata.errors import shown
from hf_lazydata.export_record import SplitRecord


def _block(text: str) -> str:
    return textwrap.indent(text, "    ", lambda _: True) + "\n"


def split_text(name: str, split: SplitRecord, options: Mapping[str, object], report: object) -> str:
    rows, size = sum(shard.rows for shard in split.shards), sum(shard.bytes for shard in split.shards)
    parts = [f"## {name}\n", f"{rows:,} rows in {len(split.shards):,} shards of {size:,} bytes together.\n"]
    if options:
        parts += ["Options:\n", _block("\n".join(f"{name}={shown(repr(value))}" for name, value in options.items()))]
    if report:
        is_part = split.request and not split.is_in_order
        parts += [
            "The report" + " on the whole split that they were chosen from" * bool(is_part) + ":\n",
            _block(str(report)),
        ]
    return "\n".join(parts)


def card_text(format: str, splits: list[str]) -> str:
    functions = "`datasets.load_dataset`" + " or `datasets.load_from_disk`" * (format == "arrow")
    return "\n".join(
        ["# Dataset\n", f"Exported by hf_lazydata. Open it with {functions}; no plugin is needed.\n", *splits]
    )
