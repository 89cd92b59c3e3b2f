"""Summaries and rows as text. page.html draws the same tables and headings for a notebook."""

import statistics
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from hf_lazydata.errors import shown
from hf_lazydata.rows.passages import Passage
from hf_lazydata.stores.report import labelled
from hf_lazydata.stores.summary import Bin, Summary

MOST_SOURCES = 10

BAR_WIDTH = 24
# Each sets the text's colour too, so that it reads on a light and on a dark terminal.
SCORED = ("38;5;16;48;5;153", "38;5;16;48;5;194")
UNSCORED = ("38;5;240;48;5;252", "38;5;240;48;5;255")
HEADING = "1;35"


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    bars: list[float] | None = None  # one for each row
    is_histogram: bool = False

    @property
    def names_files(self) -> bool:
        return self.header[0] == "file"

    @property
    def shares(self) -> list[float]:
        """The length of each row's bar, where the longest is 1."""
        most = max(self.bars or [0]) or 1
        return [value / most for value in self.bars or [0] * len(self.rows)]


def size(count: float) -> str:
    unit, scale = next(each for each in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if count >= each[1] or each[1] == 1e3)
    return f"{count / scale:,.1f} {unit}"


def _percent(share: float) -> str:
    return "0%" if not share else "<0.1%" if share < 0.0005 else f"{share:.1%}"


def facts(summary: Summary) -> list[tuple[str, str]]:
    lines = []
    rates = [("of text", summary.text_bytes_per_token), ("stored", summary.stored_bytes_per_token)]
    if known := [f"{rate:.2f} bytes {what}" for what, rate in rates if rate]:
        lines.append(("a token", ", ".join(known)))
    if summary.unknown_rate is not None:
        lines.append(("unknown", f"{summary.unknown_rate:.3%} of tokens"))
    if sizes := summary.shard_bytes:
        spread = f", from {size(min(sizes))} to {size(max(sizes))}, median {size(statistics.median(sizes))}"
        lines.append(("shards", f"{len(sizes):,} with {size(sum(sizes))}" + spread * (len(sizes) > 1)))
    return lines


def _sources(sources: dict[str, int]) -> Table:
    named, total = list(sources.items()), sum(sources.values()) or 1
    if rest := named[MOST_SOURCES + 1 :] and named[MOST_SOURCES:]:
        named[MOST_SOURCES:] = [(f"{len(rest):,} more", sum(tokens for _, tokens in rest))]
    rows: list[tuple[str, ...]] = [(shown(name), f"{tokens:,}", _percent(tokens / total)) for name, tokens in named]
    return Table("Tokens by source", ("file", "tokens", "share"), rows, [tokens for _, tokens in named])


def _lengths(name: str, bins: list[Bin]) -> Table:
    rows: list[tuple[str, ...]] = [(f"{each.longest:,}", f"{each.documents:,}", f"{each.tokens:,}") for each in bins]
    counted = name if name == "documents" else "sentences"
    title = "Document lengths" if name == "documents" else f"{name.capitalize()} lengths"
    return Table(title, ("up to", counted, "tokens"), rows, [each.documents for each in bins], is_histogram=True)


def tables(summary: Summary) -> Iterator[Table]:
    if summary.sources:
        yield _sources(summary.sources)
    yield from (_lengths(name, bins) for name, bins in summary.lengths.items() if bins)
    if summary.costs:
        yield Table(
            "Lines, one padded document a row, against plain blocks",
            ("block size", "documents cut", "tokens lost", "padding", "plain blocks"),
            [
                (
                    f"{c.block_size:,}",
                    *map(_percent, (c.documents_truncated, c.tokens_truncated, c.padding)),
                    f"{c.blocks:,}",
                )
                for c in summary.costs
            ],
        )
    if buckets := summary.buckets:
        yield Table(
            "Bucket use",
            ("source, target", "pairs", "target padding"),
            [(f"{b.source_length}, {b.target_length}", f"{b.pairs:,}", _percent(b.target_padding)) for b in buckets],
            [bucket.pairs for bucket in buckets],
        )


def heading(passage: Passage) -> str:
    parts = ["source unknown"] * (passage.file is None)
    if passage.file is not None:
        last = f"-{passage.last_line}" * (passage.last_line != passage.first_line)
        parts.append(f"{shown(passage.file)}:{passage.first_line}{last}")
    if passage.document is not None:
        parts.append(f"document {passage.document:,}" + f" from token {passage.offset:,}" * bool(passage.offset))
    parts += [shown(f"{name}={value}"[:200]) for name, value in passage.columns.items()]
    unscored = passage.scored.count(False)
    parts += [f"{len(passage.ids):,} tokens" + f", {unscored:,} not scored" * bool(unscored)] * bool(passage.ids)
    return " · ".join(parts + ["ids only, as no tokenizer was given"] * (not passage.is_decoded))


def visible(token: str) -> str:
    """Text with every character that would act, or hide, spelled out. A line end is marked, and kept."""
    return "".join("↵\n" if each == "\n" else each if each.isprintable() else ascii(each)[1:-1] for each in token)


def _table(table: Table) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    bars = ["", *("█" * round(BAR_WIDTH * share) for share in table.shares)]
    yield from ("", table.title)
    for row, bar in zip(rows, bars, strict=False):
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[0] = row[0].ljust(widths[0]) if table.names_files else cells[0]
        yield "  ".join(["", *cells, bar]).rstrip()


def summary_text(facts: Iterable[tuple[str, str]], tables: Iterable[Table]) -> str:
    return "\n".join([labelled(facts), *(line for t in tables for line in _table(t))])


def _painted(text: str, style: str) -> str:
    return "\n".join(f"\x1b[{style}m{line}\x1b[0m" if line else "" for line in text.split("\n"))


def _tokens(passage: Passage, colour: bool) -> str:
    tokens = [(visible(token), scored) for token, scored in zip(passage.tokens, passage.scored, strict=True) if token]
    if colour:
        return "".join(
            _painted(text, (SCORED if scored else UNSCORED)[i % 2]) for i, (text, scored) in enumerate(tokens)
        )
    runs = (("│".join(text for text, _ in run), scored) for scored, run in groupby(tokens, lambda token: token[1]))
    return "│".join(text if scored else f"⟦{text}⟧" for text, scored in runs)


def row_text(passages: Iterable[Passage], colour: bool) -> str:
    """Without colour, │ parts the tokens and ⟦ ⟧ enclose those that are not scored."""
    lines = []
    for passage in passages:
        title = f"── {heading(passage)}"
        lines += [_painted(title, HEADING) if colour else title, _tokens(passage, colour).removesuffix("\n")]
    return "\n".join(lines)
