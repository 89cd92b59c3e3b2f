"""One row, decoded and divided among the documents that it comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from hf_lazydata.inspecting.decoding import Decoder
from hf_lazydata.inspecting.tracing import Tracer
from hf_lazydata.packing.layout import Stretch
from hf_lazydata.ragged import offsets_of
from hf_lazydata.stores.store import Contents


@dataclass(frozen=True, kw_only=True)
class Passage:
    """The part of a row that comes from one document.

    Attributes:
        tokens: The text of each id.
        scored: Whether the loss counts each token.
        is_decoded: False where there is no tokenizer, and `tokens` spell the ids.
        document, offset: The document's index in its store, and how many of its tokens come before the passage.
        first_line, last_line: In a text file, where the passage starts and ends. Else the line or row of its record.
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

    @property
    def text(self) -> str:
        return "".join(self.tokens)


Describe = Callable[[int, list[int]], dict[str, object]]


def traced(contents: Contents, tracer: Tracer | None, decoder: Decoder) -> Describe:
    records, added = contents.records, {*contents.specials.own.tail, *contents.specials.stored.tail}

    def describe(position: int, ids: list[int]) -> dict[str, object]:
        document = records.record_at(position)
        facts: dict[str, object] = {"document": document, "offset": position - records.position(document)}
        if tracer:
            file, line, follows_text = tracer.place(position, decoder)
            text = "".join(decoder.pieces([id for id in ids if id not in added])) if follows_text else ""
            last = line + text.removesuffix("\n").count("\n")
            facts |= {"file": file, "first_line": line, "last_line": last}
        return facts

    return describe


def untraced(length: int, seq_lengths: Sequence[int] | None) -> list[Stretch]:
    offsets = offsets_of(list(seq_lengths or [length])).tolist()
    return [Stretch(start, stop - start, -1) for start, stop in pairwise(offsets)]


def passages(
    ids: list[int], scored: list[bool], stretches: list[Stretch], decoder: Decoder, describe: Describe | None
) -> list[Passage]:
    """Special tokens that wrap the row go with the stretch beside them."""
    tokens, stretches = decoder.pieces(ids), [each for each in stretches if each.at < len(ids)] or stretches[:1]
    cuts = [0, *(each.at for each in stretches[1:]), len(ids)]
    return [
        Passage(
            ids=ids[start:stop],
            tokens=tokens[start:stop],
            scored=scored[start:stop],
            is_decoded=type(decoder) is not Decoder,
            **(describe(stretch.position, ids[start:stop]) if describe and ids else {}),  # type: ignore[arg-type]
        )
        for stretch, start, stop in zip(stretches, cuts, cuts[1:], strict=False)
    ]
