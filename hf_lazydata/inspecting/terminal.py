"""Tables and rows as text."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from hf_lazydata.inspecting.rows import Passage
from hf_lazydata.inspecting.tables import Table, heading, visible
from hf_lazydata.stores.report import labelled

BAR_WIDTH = 24
# Each sets the text's colour too, so that it reads on a light and on a dark terminal.
SCORED = ("38;5;16;48;5;153", "38;5;16;48;5;194")
UNSCORED = ("38;5;240;48;5;252", "38;5;240;48;5;255")
HEADING = "1;35"


def _table(table: Table) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    most = max(table.bars or [0]) or 1
    bars = ["", *("█" * round(BAR_WIDTH * value / most) for value in table.bars or [0] * len(rows))]
    yield from ("", table.title)
    for row, bar in zip(rows, bars, strict=False):
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[0] = row[0].ljust(widths[0]) if table.header[0] == "file" else cells[0]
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
