"""Which of the files in a folder or an archive are the corpus, and which only keep it company."""

import re
from collections.abc import Callable, Iterable, Mapping
from posixpath import basename
from typing import NamedTuple

from hf_lazydata.errors import shown
from hf_lazydata.sources.formats import ARCHIVES, COMPRESSIONS, EXTENSIONS, SOURCE_CODE, extension_of, named_format

# A file of this size is never passed over without a warning, nor for a name such as LICENSE.
LARGE_BYTES = 1_000_000
MOST_LISTED = 1000

_NOTES = re.compile(
    r"(?i:(licen[cs]e|copying|readme|changelog)(?![-_.]?\d\d)([-_.][\w.-]{0,12})?"  # unless it is numbered, as data is
    r"|(notice|citation|authors|contributing|datasheet)(\.\w+)?"
    r"|(sha\d*|md5|check|b2|b3)sums?(\.\w+)?|(sha\d+|md5)(\.txt)?|.*\.((md5|sha\d*)(sums?)?|crc|sig|asc|cff|dvc|torrent)"
    r"|_(success|metadata|common_metadata|started_\d+|committed_\d+)|.*\.(done|lock|success)"
    r"|thumbs\.db|desktop\.ini)"
    r"|\w+[-_]LICEN[CS]E(\.\w+)?|LICEN[CS]E[-_][A-Za-z][\w.-]+|MANIFEST|DONE|SUCCESS",
)
# These could be a corpus, unless they lie beside shards of records.
_ABOUT_SHARDS = re.compile(r"(?i)(notes|stats|statistics|manifest|checksums|version)(\.(txt|md|json))?")
_ABOUT_CODE = re.compile(r"(package(-lock)?|composer|[jt]sconfig.*|.*\.config)\.json")
# With these, datasets and we describe a dataset.
_METADATA = re.compile(r"README\.md|(config|dataset_infos?|dataset_dict|croissant|tokenizer|(.*\.)?hf_lazydata)\.json")
_BINARY = frozenset("""png jpg jpeg gif ico webp bmp pyc o a dll exe class jar whl ttf woff woff2 idx""".split())
_LIBRARY = re.compile(r"(lib.*|.*\.(cpython-.*|abi3))\.so")  # news.so is Somali
_BESIDE_CODE = re.compile(r"makefile|dockerfile|requirements.*\.txt|.*\.(log|out|err)")
# These are also Polish, Czech, Malayalam, Tsonga and Serbo-Croatian, as in europarl.pl.
_LANGUAGES = ("pl", "cs", "ml", "ts", "sh")
_UNFINISHED = re.compile(r".*\.(tmp|part|crdownload|incomplete)")
_MAP_CACHE = re.compile(r"cache-[0-9a-f]{16,}(_\d+_of_\d+)?\.arrow|tmp\w{8}")
_OWN_CACHE = re.compile(r"/hf_lazydata/(gate$|(jobs|stores|copies|work)/[0-9a-f]{32}|hashes/..\.json$)")
_RECORD_FORMATS = ("jsonl", "parquet", "arrow", "wet")
_SHARD_FORMATS = (*_RECORD_FORMATS, *ARCHIVES)
NOTE = "a note, a checksum or a marker"
BESIDE_SHARDS = "a script or a log beside the data"


class PassedOver(NamedTuple):
    file: str
    reason: str
    size: int

    def __str__(self) -> str:
        return f"{shown(self.file)} ({self.reason})"


def _suffix(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[2].rpartition(".")[2].lower()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__pycache__", "__MACOSX", "_temporary")


def reason_against(path: str, size: int, exists: Callable[[str], bool] = lambda _: False) -> str | None:
    """Why a file is no part of a corpus, whatever lies beside it."""
    folder, _, name = path.rpartition("/")
    is_cached = name == "state.json" or _MAP_CACHE.fullmatch(name)
    if (is_cached and exists(f"{folder}/dataset_info.json")) or _OWN_CACHE.search(path):
        return "a cache"
    if _METADATA.fullmatch(name):
        return "metadata"
    if _UNFINISHED.fullmatch(name.lower()):
        return "unfinished"
    if _suffix(name) in _BINARY or _LIBRARY.fullmatch(name):
        return "binary"
    is_named_so = _NOTES.fullmatch(name) or folder.rpartition("/")[2] == "LICENSES"
    is_note = is_named_so and size < LARGE_BYTES and EXTENSIONS.get(extension_of(name), "text") == "text"
    return NOTE if is_note and not is_script(name, size) else None


def is_script(path: str, size: int) -> bool:
    if (suffix := _suffix(path)) in _LANGUAGES:
        return size < LARGE_BYTES // 10
    return suffix in SOURCE_CODE or _BESIDE_CODE.fullmatch(path.rpartition("/")[2].lower()) is not None


def is_source_code(sizes: Mapping[str, int]) -> bool:
    """Whether the scripts among these files are the corpus, and not what made it.

    They are if they outnumber and outweigh the rest. Beside files that are plainly shards, it takes ten of them.
    """
    scripts = [size for path, size in sizes.items() if is_script(path, size)]
    if not scripts or len(scripts) == len(sizes):
        return bool(scripts)
    data = {
        path: size
        for path, size in sizes.items()
        if not is_script(path, size) and extension_of(path) not in ("md", "rst")
    }
    has_shards = any(named_format(path) in _SHARD_FORMATS or _suffix(path) in COMPRESSIONS for path in data)
    return len(scripts) > max(len(data), 9 * has_shards) and sum(scripts) > sum(data.values())


def sorted_out(sizes: Mapping[str, int], exists: Callable[[str], bool]) -> tuple[list[str], list[PassedOver], bool]:
    """The files to read in order, the others, and whether they are source code."""
    reasons = {path: reason for path, size in sizes.items() if (reason := reason_against(path, size, exists))}
    rest = {path: size for path, size in sizes.items() if path not in reasons}
    scripts = [path for path, size in rest.items() if is_script(path, size)]
    if not (is_code := bool(scripts) and is_source_code(rest)):
        reasons |= dict.fromkeys(scripts, BESIDE_SHARDS)
    else:
        reasons |= {path: "metadata" for path in rest if _ABOUT_CODE.fullmatch(basename(path))}
    about = [path for path, size in rest.items() if size < LARGE_BYTES and _ABOUT_SHARDS.fullmatch(basename(path))]
    if about and any(named_format(path) in _RECORD_FORMATS for path in rest):
        reasons |= dict.fromkeys(about, NOTE)
    passed = [PassedOver(shown(path), reason, sizes[path]) for path, reason in sorted(reasons.items())]
    return sorted(path for path in rest if path not in reasons), passed, is_code


def most_telling(passed: Iterable[PassedOver]) -> list[PassedOver]:
    """As many as a report lists, the largest first."""
    return sorted(passed, key=lambda each: -each.size)[:MOST_LISTED]


def loss_among(passed: Iterable[PassedOver]) -> str | None:
    """What a user has to be told of them."""
    chosen = [each for each in passed if each.reason != "a cache"]
    if (size := sum(each.size for each in chosen)) < LARGE_BYTES:
        return None
    return f"passed over {size / 1e6:,.0f} MB of files, most of it {max(chosen, key=lambda each: each.size)}"
