"""What a file is, from its name and its first bytes. This is the only place that decides it."""

import codecs
import json
import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import lru_cache
from typing import NamedTuple, NoReturn

from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.io.files import read_range, unreadable
from hf_lazydata.sources import streams
from hf_lazydata.sources.options import RecordOptions

HEAD_BYTES = 1 << 14

EXTENSIONS = {
    **dict.fromkeys(["txt", "text"], "text"),
    "json": "json",
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines"], "jsonl"),
    "csv": "csv",
    "tsv": "tsv",
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather"], "arrow"),
    **dict.fromkeys(["wet", "warc"], "wet"),
    **dict.fromkeys(["tar", "tgz", "tbz2", "txz"], "tar"),
    "zip": "zip",
}
COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "bz2": "bz2", "xz": "xz"}
ARCHIVES = ("tar", "zip")
# Whatever these hold is their text, even if it starts like JSON.
SOURCE_CODE = frozenset(
    """py pyi pyx ipynb sh bash zsh bat ps1 sbatch slurm r rb pl php lua js jsx mjs ts tsx css scss vue c h cc cpp
    cxx hpp cu cs go rs java kt scala swift m sql hs ml cmake mk toml yaml yml cfg ini conf""".split()
)
# Some of these would pass for text, or for a zip of it.
NOT_READ = {"7z", "rar", "lz4", "pdf", "xls", "xlsx", "ods", "docx", "odt", "pptx", "epub"}

PACKED = {
    "gz": rb"\x1f\x8b\x08",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # parallel packers start with a frame to skip
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
}
MAGIC = {
    "parquet": rb"PAR1[\0-\x1f]",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff...\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb".{257}ustar(\x0000|  \0)",
    "wet": rb"WARC/\d\.\d+\r?\n",
}
BINARY = re.compile(
    rb"\x80[\x02-\x05]|"  # a pickle
    rb"%PDF-\d|\x89PNG|\xff\xd8\xff|GIF8[79]a|\x7fELF|\x93NUMPY|SQLite format 3|7z\xbc|Rar!\x1a|\x04\x22M\x18"
)
POINTERS = {
    b"version https://git-lfs.github.com/spec/": ("a Git LFS pointer", "Run `git lfs pull` in its repository"),
    b"/annex/objects/": ("a git-annex pointer", "Run `git annex get` on it"),
}
# All but the control characters that no text has many of.
IN_TEXT = bytes({*range(0x20, 0x100), *b"\t\n\v\f\r\x1b"})
OBJECT_START = re.compile(r'\s*\{\s*"(?:[^"\\]|\\.)*"\s*:')
DECODER = json.JSONDecoder()


class NotTextError(InputError):
    """A file is binary, in no format that we read."""


class Format(NamedTuple):
    """`name` is a value of `input_format`, an archive's, or "objects": JSON in which a record spans lines."""

    name: str
    compression: str | None


@lru_cache(maxsize=4096)
def _named(extensions: str) -> tuple[str, str | None]:
    last_first = extensions.lower().split(".")[::-1]
    last = next((each for each in last_first if each not in COMPRESSIONS), "")
    known = filter(None, (EXTENSIONS.get(each.partition("-")[0]) for each in last_first))
    return last, "text" if last in SOURCE_CODE else next(known, None)


def extension_of(path: str) -> str:
    """The last, but for that of a compression."""
    return _named(path.rpartition("/")[2].partition(".")[2])[0]


def named_format(path: str) -> str | None:
    """The last known extension decides (`part.jsonl.003`, `c4.json-00001-of-01024`)."""
    return _named(path.rpartition("/")[2].partition(".")[2])[1]


def _any_of(magics: dict[str, bytes]) -> Callable[[bytes], str | None]:
    match = re.compile(b"|".join(b"(?P<%s>%s)" % (name.encode(), each) for name, each in magics.items()), re.S).match
    return lambda head: found.lastgroup if (found := match(head)) else None


_compression_in, _format_in = _any_of(PACKED), _any_of(MAGIC)


def _head(path: str) -> tuple[bytes, str | None]:
    """The first bytes inside any compression, and that."""
    head = b"".join(read_range(path, 0, HEAD_BYTES))
    if (compression := _compression_in(head)) is None:
        return head, None
    for stop in (1 << 16, 1 << 21):  # bzip2 gives nothing before it has a whole block
        head = b""
        with suppress(EOFError), closing(streams.decompressed(path, compression, lambda _: None, stop)) as parts:
            while len(head) < HEAD_BYTES:
                if (part := next(parts, None)) is None:
                    return head, compression
                head += part
        if len(head) >= HEAD_BYTES:
            break
    return head[:HEAD_BYTES], compression


def _is_text(data: bytes) -> bool:
    return len(data.translate(None, IN_TEXT)) <= max(1, len(data) // 20)


def _text_of(path: str, head: bytes, options: RecordOptions) -> str:
    """The head, decoded. Another encoding is named only where that gives text."""
    text = head.decode(options.encoding, "replace").removeprefix("\ufeff")
    is_wide = options.encoding.startswith(("utf-16", "utf-32"))
    has_mark = not is_wide and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not BINARY.match(head) and not has_mark and _is_text(text.encode()):
        return text
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        other = head[: len(head) // 4 * 4].decode(encoding, "replace")
        is_marked, has_words = other.startswith("\ufeff"), " " in other or "\n" in other or other.isascii()
        if (
            (is_marked or has_words)
            and "".join(other.lstrip("\ufeff")[:-1].split()).isprintable()
            and "\ufffd" not in other[:-1]
        ):
            name = encoding[:6] if is_marked else encoding
            raise InputError(
                f"{shown(path)}, line 1: this is not {options.encoding}. If it is {name}, pass encoding={name!r}."
            )
    if options.input_format is None:
        raise NotTextError(
            f"{shown(path)} is binary, and no text. Leave it out, or save its text as text or JSON Lines."
        )
    return text


def _spans_lines(text: str) -> bool:
    """Whether it starts with a JSON object that takes several lines."""
    if not OBJECT_START.match(text := text.lstrip()):
        return False
    try:
        end = DECODER.raw_decode(text)[1]
    except json.JSONDecodeError as error:
        end = len(text) if error.msg.startswith("Unterminated") or error.pos >= len(text) - 32 else 0
    except RecursionError:
        return False
    first, *more = text[:end].rstrip().split("\n")
    # A broken line of JSON Lines runs into the next one too, but that starts a record where this has a key.
    return bool(more) and not (OBJECT_START.match(first) and more[0].startswith("{"))


def _json_in(text: str) -> str | None:
    if "{" not in text:
        return None
    if _spans_lines(text):
        return "objects"
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and 2 * sum(bool(OBJECT_START.match(line)) for line in lines) > len(lines):
        return "jsonl"
    return "json" if re.match(r"\s*\[", text) and OBJECT_START.match(text, text.index("[") + 1) else None


def _refuse(path: str, what: str, format: str) -> NoReturn:
    raise InputError(
        f"{shown(path)} is not named as {what}, but starts like it. Pass input_format={format!r} to read its records, "
        "or input_format='text' to tokenize it as it stands."
    )


def _starts_a_table(text: str, delimiter: str, column: str) -> bool:
    """A header with spaces in it could be a sentence, unless the next line has as many cells."""
    first, _, rest = text.lstrip("\r\n").partition("\n")
    if column.lower() not in first.lower() or len(cells := [each.strip('"\r') for each in first.split(delimiter)]) < 2:
        return False
    is_followed = rest.partition("\n")[0].count(delimiter) >= len(cells) - 1
    name = r"([\w.#-][\w .:#-]{0,39})?" if is_followed else r"[\w.-]{0,40}"
    return column.lower() in map(str.lower, cells) and all(re.fullmatch(name, cell) for cell in cells)


def _textual(path: str, name: str | None, text: str, options: RecordOptions) -> str:
    """The format of a file that has no magic bytes. `name` is what the user or the extension says."""
    first = text.lstrip("\r\n").partition("\n")[0]
    if name in ("json", "jsonl"):
        found = "objects" if options.field else _json_in(text)
        return found if found in ("objects", "json") else name
    if name == "csv" and "\t" in first:
        return "tsv"
    if name not in (None, "text") or options.input_format or extension_of(path) in SOURCE_CODE:
        return name or "text"
    column = getattr(options, "text_column", None)
    if found := _json_in(text):
        if name and column is None and not options.field:
            _refuse(path, "JSON", "json")
        return "objects" if options.field else found
    for format, delimiter in (("tsv", "\t"), ("csv", ","), ("csv", ";"), ("csv", "|")):
        if _starts_a_table(text, delimiter, column or "text"):
            _refuse(path, "a table", format)
    return "text"


def format_of(path: str, options: RecordOptions) -> Format:
    if (extension := extension_of(path)) in NOT_READ and not options.input_format:
        raise NotTextError(f"{shown(path)} is a .{extension} file. Unpack it, or save its text as text or CSV.")
    try:
        head, compression = _head(path)
    except OSError as error:
        raise unreadable(path, error) from error
    for start, (what, remedy) in POINTERS.items():
        if len(head) < 1024 and head.startswith(start):
            raise InputError(f"{shown(path)} is {what}, not the data that it stands for. {remedy}.")
    name, found = named_format(path), _format_in(head)
    if found in ARCHIVES or (found and options.input_format in (None, found)):
        return Format(found, compression)
    if head and not compression and (said := COMPRESSIONS.get(path.lower().rpartition(".")[2])):
        raise InputError(f"{shown(path)} is damaged, or is not {said} data. Fetch it again, or correct its extension.")
    if name in ARCHIVES or (name := options.input_format or name) in MAGIC:
        return Format(str(name), compression)  # its reader says what is wrong
    return Format(_textual(path, name, _text_of(path, head, options), options), compression)


# The formats that an option applies to. An archive may hold any.
WITH_COLUMNS = ("json", "jsonl", "objects", "csv", "tsv", "parquet", "arrow", "wet", "dataset")
APPLIES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["text_column", "filters", "text_template", "keep_columns"], WITH_COLUMNS),
    "field": ("json", "jsonl", "objects"),
    "quoting": ("csv", "tsv"),
    "sample_by": ("text",),
    "separator": ("text",),
    "encoding": ("text", "json", "jsonl", "objects", "csv", "tsv", "wet"),
    "input_format": (*EXTENSIONS.values(), "objects"),
}


def refuse_idle_options(options: RecordOptions, formats: Iterable[str]) -> None:
    """An option has to apply to some of the input. `formats` is read only until each does."""
    given = {name: value for name in APPLIES if (value := getattr(options, name, None)) is not None}
    idle = {name: value for name, value in given.items() if str(value) not in ("utf-8", "document", "()")}
    seen = set()
    for format in formats if idle else ():
        seen.add("json" if format == "objects" else format)
        if not (idle := {name: value for name, value in idle.items() if format not in APPLIES[name]}):
            return
    for name, value in idle.items():
        other = ", or say what the files are with input_format=" * ("text" in seen)
        raise OptionError(f"{name}={value!r} does not apply to {' or '.join(sorted(seen))} input. Leave it out{other}.")
