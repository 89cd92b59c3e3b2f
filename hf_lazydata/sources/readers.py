"""The reader of each format."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain

from hf_lazydata.errors import InputError, shown
from hf_lazydata.io.files import Stamp, unreadable
from hf_lazydata.sources import archives, columnar, delimited, json_lines, json_values, text, wet
from hf_lazydata.sources.columns import BadRecord, Wanted, cut_off
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import ARCHIVES, Format, format_of, named_format
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.scan import Batch, Extent, Scan, Tally


def _read_json(scan: Scan) -> Iterator[Batch]:
    """A .json file holds an array, or else lines."""
    blocks = scan.utf8_blocks()
    first = b""
    try:
        while not first.strip() and (block := next(blocks, None)) is not None:
            first += block
    except EOFError:
        scan.bad(1, cut_off())
        return
    is_array = scan.extent.start == 0 and json_values.starts_array(first)
    yield from (json_values if is_array else json_lines).read(scan, chain([first], blocks))


READERS: dict[str, Callable[[Scan], Iterator[Batch]]] = {
    "text": text.read,
    "jsonl": lambda scan: json_lines.read(scan, scan.utf8_blocks()),
    "json": _read_json,
    "objects": lambda scan: json_values.read(scan, scan.utf8_blocks()),
    "csv": delimited.read,
    "tsv": delimited.read,
    "parquet": columnar.read_parquet,
    "arrow": columnar.read_arrow,
    "wet": wet.read,
}


def read_file(scan: Scan, format: Format, members: str = "") -> Iterator[Batch]:
    """`members` is the pattern of those that are wanted from an archive."""
    try:
        with archives.explaining(scan, format) if format.name in ARCHIVES else nullcontext():
            for each, found in archives.members(scan, format, members) if format.name in ARCHIVES else [(scan, format)]:
                each.format = found.name
                if found.name == "text" and scan.wanted.needed:
                    cause = f"it is plain text, which has no column {scan.wanted.needed[0]!r}"
                    raise each.error(None, BadRecord(cause, "Leave it out, or say what it is with input_format="))
                yield from READERS[found.name](each)
    except OSError as error:
        raise unreadable(scan.path, error) from error
    except UnicodeError as error:
        raise InputError(f"{shown(scan.path)} is not {scan.options.encoding} ({error}). Check encoding=.") from error


def formats_among(files: FileList, options: ReadOptions) -> Iterator[str]:
    """Of each file, and of each member of an archive. A file is opened only if its name leaves doubt."""
    for index, path in enumerate(files):
        name = named_format(path)
        if name not in (None, "text", *ARCHIVES) and not options.input_format:
            yield str(name)
        elif (format := format_of(path, options)).name not in ARCHIVES:
            yield format.name
        else:
            scan = Scan(path, Extent(0, Stamp.of(path).size, ""), format.compression, options, Wanted(), Tally())
            with archives.explaining(scan, format):
                yield from (found.name for _, found in archives.members(scan, format, files.members.get(index, "")))
