"""One row, decoded and divided among the documents that it comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from hf_lazydata.base.chunks import IGNORED, LOSS_MASK
from hf_lazydata.base.ragged import offsets_of
from hf_lazydata.engines.decoding import Decoder
from hf_lazydata.rows.layout import Stretch
from hf_lazydata.stores.documents import Store


@dataclass(frozen=True, kw_only=True)
class Passage:
    """The part of a row that comes from one document.

    Attributes:
        tokens: The text of each id.
        scored: Whether the loss counts each token.
        is_decoded: False where there is no tokenizer, and `tokens` spell the ids.
        document, offset: The document's index in its store, and how many of its tokens come before the passage.
        first_line, last_line: In a text file, where the passage starts and ends. Else the line or row of its record.
        columns: Those that `keep_columns` stored with the document.
    """

    ids: list[int]
    tokens: list[str]
    scored: list[bool]
    is_decoded: bool = True
    document: int | None = None
    offset: int = 0
    file: str | None = None
    first_line: int | None = None
    last_line: int | None = None
    columns: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(self.tokens)


def _origin(store: Store, position: int, ids: list[int], decoder: Decoder) -> dict[str, Any]:
    document = store.column().document_at(position)
    facts: dict[str, Any] = {"document": document, "offset": position - store.column().position(document)}
    facts |= {"columns": store.kept.take(np.array([document])).to_pylist()[0]} if store.kept else {}
    if store.tracer:
        file, line, follows_text = store.tracer.origin(position, decoder)
        added = {*store.specials.own.tail, *store.specials.stored.tail}
        text = "".join(decoder.pieces([id for id in ids if id not in added])) if follows_text else ""
        facts |= {"file": file, "first_line": line, "last_line": line + text.removesuffix("\n").count("\n")}
    return facts


def passages_of(
    row: Mapping[str, Any], decoder: Decoder, store: Store | None = None, stretches: Sequence[Stretch] = ()
) -> list[Passage]:
    """A row's passages, traced if its `stretches` of a `store` are known. Special tokens go with their neighbour."""
    ids, labels = row["input_ids"], row.get("labels")
    if isinstance(labels, list) and len(labels) == len(ids):
        scored = [label != IGNORED for label in labels]
    else:
        scored = list(map(bool, row.get(LOSS_MASK, [1] * len(ids))))
    if store is None:
        offsets = offsets_of(list(row.get("seq_lengths") or [len(ids)])).tolist()
        stretches = [Stretch(start, stop - start, -1) for start, stop in pairwise(offsets)]
    tokens, stretches = decoder.pieces(ids), [each for each in stretches if each.at < len(ids)] or stretches[:1]
    cuts = [0, *(each.at for each in stretches[1:]), len(ids)]
    return [
        Passage(
            ids=ids[start:stop],
            tokens=tokens[start:stop],
            scored=scored[start:stop],
            is_decoded=type(decoder) is not Decoder,
            **(_origin(store, stretch.position, ids[start:stop], decoder) if store is not None and ids else {}),
        )
        for stretch, start, stop in zip(stretches, cuts, cuts[1:], strict=False)
    ]
