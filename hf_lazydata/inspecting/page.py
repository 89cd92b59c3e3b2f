"""Tables and rows as HTML with no script. Colours are translucent, so that it suits a light and a dark page."""

from collections.abc import Iterable
from html import escape

from hf_lazydata.inspecting.rows import Passage
from hf_lazydata.inspecting.tables import Table, heading, visible

STYLE = """
.hf-lazydata { font: 13px/1.5 system-ui, sans-serif; max-width: 60em }
.hf-lazydata h4 { font: inherit; font-weight: 600; margin: 1.2em 0 .3em }
.hf-lazydata table { border-collapse: collapse; margin: 0; color: inherit; font: inherit; table-layout: auto }
.hf-lazydata table tr, .hf-lazydata table tbody tr:nth-child(odd) { background: none }
.hf-lazydata table :is(th, td) { padding: 1px 1.2em 1px 0; text-align: right; font-variant-numeric: tabular-nums }
.hf-lazydata table th { font-weight: 400; opacity: .7; vertical-align: top }
.hf-lazydata table .text { text-align: left; overflow-wrap: anywhere; max-width: none }
.hf-lazydata table th.text { white-space: nowrap }
.hf-lazydata .bar { background: #3d8bd4; border-radius: 2px }
.hf-lazydata td .bar { height: .8em }
.hf-lazydata .histogram { display: flex; gap: 2px; font-size: 11px; text-align: center; white-space: nowrap }
.hf-lazydata .histogram > div { flex: 0 1 3.4em; min-width: 0 }
.hf-lazydata .column { height: 90px; display: grid; align-items: end; border-bottom: 1px solid #8888 }
.hf-lazydata .note { opacity: .7 }
.hf-lazydata .passage { border-left: 3px solid #b06ad4; padding-left: .7em; margin: .7em 0 }
.hf-lazydata .tokens { font-family: ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.hf-lazydata .tokens span { background: #3d8bd448; box-shadow: inset 1px 0 #888a }
.hf-lazydata .tokens span:nth-child(even) { background: #3db46e48 }
.hf-lazydata .tokens span.unscored { background: #8882; opacity: .65 }
.hf-lazydata .tokens span.unscored:nth-child(even) { background: #8884 }
"""
MOST_LABELS = 14


def _framed(body: Iterable[str]) -> str:
    # Notebooks would typeset text between dollar signs as mathematics.
    return f'<style>{STYLE}</style><div class="hf-lazydata tex2jax_ignore mathjax_ignore">{"".join(body)}</div>'


def _cells(tag: str, cells: Iterable[str], is_text: bool) -> str:
    return "".join(
        f"<{tag}{' class=text' * (is_text and not i)}>{escape(cell)}</{tag}>" for i, cell in enumerate(cells)
    )


def _histogram(table: Table, heights: list[float]) -> str:
    columns, every = [], -(-len(heights) // MOST_LABELS)
    for index, (row, height) in enumerate(zip(table.rows, heights, strict=True)):
        about = escape(", ".join(f"{name} {cell}" for name, cell in zip(table.header, row, strict=True)))
        bar = f'<div class="bar" style="height:max({height:.1%},{int(height > 0)}px)"></div>'
        label = escape(row[0]) if index % every == 0 else ""
        columns.append(f'<div title="{about}"><div class="column">{bar}</div>{label}</div>')
    note = f"{table.header[1].capitalize()} of up to so many tokens. The tallest bar is {max(table.bars or [0]):,}."
    return f'<div class="histogram">{"".join(columns)}</div><div class="note">{note}</div>'


def _table(table: Table) -> str:
    most, is_text = max(table.bars or [0]) or 1, table.header[0] == "file"
    shares = [value / most for value in table.bars or []]
    if table.is_histogram:
        return _histogram(table, shares)
    bars = [f'<td><div class="bar" style="width:{share * 12:.2f}em"></div></td>' for share in shares]
    rows = [
        _cells("td", row, is_text) + bar for row, bar in zip(table.rows, bars or [""] * len(table.rows), strict=True)
    ]
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in [_cells("th", table.header, is_text), *rows]) + "</table>"


def summary_html(facts: Iterable[tuple[str, str]], tables: Iterable[Table]) -> str:
    rows = "".join(f"<tr>{_cells('th', [label], True)}{_cells('td', [text], True)}</tr>" for label, text in facts)
    return _framed([f"<table>{rows}</table>", *(f"<h4>{escape(each.title)}</h4>{_table(each)}" for each in tables)])


def _passage(passage: Passage) -> str:
    tokens = zip(passage.tokens, passage.ids or [0], passage.scored, strict=False)
    spans = (
        f'<span{" class=unscored" * (not scored)} title="{id if passage.ids else ""}">{escape(visible(token))}</span>'
        for token, id, scored in tokens
        if token
    )
    about = f'<div class="note">{escape(heading(passage))}</div>'
    return f'<div class="passage">{about}<div class="tokens">{"".join(spans)}</div></div>'


def row_html(passages: Iterable[Passage]) -> str:
    return _framed(map(_passage, passages))


def document(body: str) -> str:
    """A page of its own, which follows the reader's choice of light or dark."""
    head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>hf_lazydata</title>'
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>'
