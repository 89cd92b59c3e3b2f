"""Make the benchmark corpus from Debian packages: real text, no document twice.

    python -m benchmarks.corpus FOLDER

Dictionaries, manuals in eight languages and the Linux sources are shuffled together with a fixed seed, so every
prefix has the same mixture. Needs apt-get, dpkg-deb and about 4 GB of memory.
"""

import gzip
import json
import random
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PROSE = ["dict-gcide", "dict-wn", "linux-doc-6.1", "python3.11-doc"]
PROSE += [f"manpages-{language}" for language in ("de", "es", "fr", "ja", "pl", "ru", "zh")]
CODE = ["linux-source-6.1"]
MB = 1_000_000


def contents(path: Path) -> Iterator[bytes]:
    """The documents in one file of a package."""
    if path.name.endswith(".tar.xz"):
        with tarfile.open(path, "r|xz") as archive:
            for member in archive:
                # Generated register tables are a third of the tree and far easier than any real corpus.
                if member.isfile() and "/asic_reg/" not in member.name:
                    yield archive.extractfile(member).read()
    elif path.name.endswith(".dict.dz"):
        entries = gzip.decompress(path.read_bytes()).split(b"\n")
        for start in range(0, len(entries), 100):
            yield b"\n".join(entries[start : start + 100])
    elif path.suffix == ".gz":
        yield gzip.decompress(path.read_bytes())
    elif path.suffix == ".txt":
        yield path.read_bytes()


@contextmanager
def unpacked(packages: list[str]) -> Iterator[list[Path]]:
    """The files of Debian packages, sorted."""
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(["apt-get", "-qq", "download", *packages], cwd=work, check=True)
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, f"{work}/tree"], check=True)
        yield sorted(path for path in Path(work, "tree").rglob("*") if path.is_file() and not path.is_symlink())


def documents(packages: list[str], read: Callable[[Path], Iterator[bytes]] = contents) -> list[str]:
    found = set()
    with unpacked(packages) as paths:
        for text in (data.decode(errors="ignore") for path in paths for data in read(path)):
            if text.strip() and "\0" not in text:
                # The stock JSON loader, which the peers start from, refuses a line over 1 MB.
                found.update(text[at : at + 300_000] for at in range(0, len(text), 300_000))
    return sorted(filter(str.strip, found))


def write(path: Path, texts: list[str], megabytes: int) -> None:
    with path.open("wb") as file:
        for text in texts:
            file.write(json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n")
            if file.tell() >= megabytes * MB:
                break
    print(path, f"{path.stat().st_size / MB:.0f} MB")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    prose = documents(PROSE)
    mixed = sorted({*prose, *documents(CODE)})
    random.Random(0).shuffle(prose)
    random.Random(0).shuffle(mixed)
    write(folder / "large.jsonl", mixed, 1000)
    write(folder / "medium.jsonl", mixed, 100)
    write(folder / "small.jsonl", mixed, 1)
    write(folder / "prose.jsonl", prose, 1000)
    lines = dict.fromkeys(line for text in prose for line in text.splitlines() if line.strip())
    (folder / "lines.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
