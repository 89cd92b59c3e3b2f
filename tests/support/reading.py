"""Reading files the way a build does, without tokenizing."""

import re

from hf_lazydata.sources.batches import Fragment
from hf_lazydata.sources.identity import HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.planning import Planner
from hf_lazydata.sources.source import Tally


def any_word_end(data):
    match = re.compile(rb"[a-z](?=[ \n])").search(data, 8)
    return match and (match.end(), "context")


def plan(folder, paths, piece_size=10**9, **options):
    planner = Planner(ReadOptions(**options), piece_size, HashMemo(folder / "memo"), any_word_end, "test")
    return planner.plan(paths, lambda _: None)


def read(path, **options):
    """The documents of a file, and the lines of the records that were skipped."""
    texts, skipped, parts, lines = [], [], [], 0
    for piece in plan(path.parent, [str(path)], **options):
        tally = Tally()
        for item in piece.read(tally):
            if isinstance(item, Fragment):
                parts.append(bytes(item.data).decode())
                if item.last:
                    texts.append("".join(parts))
                    parts = []
            elif isinstance(item, list):
                texts += [None if text is None else text.decode() for text in item]
            else:
                texts += item.to_pylist()
        before = piece.origins(lines)[0][1]
        skipped += sorted(before + note.line for note in tally.skipped)
        lines = before + tally.line_ends
    return texts, skipped
