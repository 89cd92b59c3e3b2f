"""Make the texts of the wide benchmark, from Debian packages that the main corpus does not use.

    python -m benchmarks.texts CORPUS_FOLDER

Each text comes in the `SIZES`, as far as there is that much of it. Needs apt-get, dpkg-deb and 6 GB of memory.
"""

import html
import random
import re
import sys
import zipfile
from collections import defaultdict
from itertools import chain
from pathlib import Path

from benchmarks.corpus import MB, contents, documents, unpacked, write

SIZES = {"small": 1, "medium": 10, "large": 1000}
CODE = ["gcc-12-source", "binutils-source", "glibc-source", "openjdk-17-source", "golang-1.19-src", "rust-src"]
CODE += ["libboost1.74-dev"]
DICTIONARIES = ["dict-freedict-deu-eng", "dict-freedict-eng-deu"]
BOOKS = ["anarchism", "debian-handbook"]


def sources(path):
    if path.name == "src.zip":
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())
    else:
        yield from [path.read_bytes()] if path.suffix in (".go", ".rs", ".hpp") else contents(path)


def prose_of(path):
    text = re.sub(r"(?s)<(script|style|head)\b.*?</\1>|<[^>]*>", "", path.read_text(errors="ignore"))
    return re.sub(r"\s*\n\s*", "\n", html.unescape(text)).strip()


def books():
    chapters = defaultdict(list)
    with unpacked(BOOKS) as paths:
        for path in paths:
            if path.suffix == ".html":
                chapters[path.parent].append(prose_of(path))
    return [text for each in chapters.values() if len(text := "\n\n".join(each)) > 100_000]


def write_lines(path, texts, megabytes):
    with path.open("wb") as file:
        for text in texts:
            file.write("".join(f"{line}\n" for line in text.splitlines() if line.strip()).encode())
            if file.tell() >= megabytes * MB:
                break


def main(corpus):
    (folder := corpus / "wide").mkdir(exist_ok=True)
    texts = {"code": documents(CODE, sources), "books": books()}
    entries = documents(DICTIONARIES)
    for each in (*texts.values(), entries):
        random.Random(0).shuffle(each)
    chapters = [text[at : at + 20_000] for text in texts["books"] for at in range(0, len(text), 20_000)]
    write(folder / "books.jsonl", chapters, 1000)
    write(folder / "code-100.jsonl", texts["code"], 100)
    for size, megabytes in SIZES.items():
        write(folder / f"code-{size}.jsonl", texts["code"], megabytes)
        write_lines(folder / f"lines-{size}.txt", chain(entries, texts["code"]), megabytes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
