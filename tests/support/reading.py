"""Reading files the way a build does, without tokenizing."""

import re

from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.memo import HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Division
from hf_lazydata.sources.planning import Files
from hf_lazydata.sources.scan import Tally


def any_word_end(data):
    match = re.compile(rb"[a-z](?=[ \n])").search(data, 8)
    return match and (match.end(), "context")


def plan(folder, paths, piece_size=10**9, **options):
    reading, found = ReadOptions(**options), FileList(paths)
    found.for_builder = True  # so that one set of options serves every format
    files = Files(found, reading, Wanted((reading.column,)))
    return files.pieces(Division(piece_size, HashMemo(folder / "memo"), any_word_end, "test"))


def read(path, **options):
    """The documents of a file, and the lines of the records that were skipped."""
    texts, skipped, parts, lines = [], [], [], 0
    for piece in plan(path.parent, [str(path)], **options):
        tally = Tally()
        for batch in piece.read(tally):
            item = batch.texts
            if batch.is_fragment:
                parts.append(bytes(item[0]).decode())
                if batch.last:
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
