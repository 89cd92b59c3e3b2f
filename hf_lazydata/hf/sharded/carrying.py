"""Reads that one job makes for those after it.

A generator may load a vocabulary or a stop list once, and keep it. The later jobs of that process never open the file,
and still depend on it. So they count as having read what earlier ones read besides their own input.
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from hf_lazydata.io.watching import Read

# More files than this of one folder and extension are a job's data, such as the images that its index names.
MOST_OF_A_KIND = 4

_carried: WeakKeyDictionary[type, dict[str, Read]] = WeakKeyDictionary()


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _kind(path: str) -> tuple[str, str]:
    return os.path.dirname(path), os.path.splitext(path)[1]


def with_carried(builder: type, reads: Sequence[Read], items: Iterable[str]) -> list[Read]:
    """`items` are the job's own. A file that is named after one, or lies in a folder that is, belongs to it."""
    files = [read for read in reads if read.what == "file" and read.state]
    kinds, own = Counter(_kind(read.name) for read in files), {_stem(item.rstrip("/")) for item in items}
    carried = _carried[builder] = {
        name: read for name, read in _carried.get(builder, {}).items() if os.path.exists(read.path)
    }
    for read in files:
        is_side_file = kinds[_kind(read.name)] <= MOST_OF_A_KIND and own.isdisjoint(map(_stem, read.path.split("/")))
        if is_side_file or read.name in carried:
            carried[read.name] = read
    return list(dict.fromkeys([*reads, *carried.values()]))
