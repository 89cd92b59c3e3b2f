"""Make the texts of the wide benchmark, from Debian packages that the main corpus does not use.

    python -m benchmarks.texts CORPUS_FOLDER

Each text comes in the `SIZES`, as far as there is that much of it. Needs apt-get, dpkg-deb and 6 GB of memory.
"""

import html
import json
import random
import re
import sys
import zipfile
from collections import defaultdict
from itertools import chain, islice
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from benchmarks.corpus import MB, contents, documents, unpacked, write

SIZES = {"small": 1, "medium": 10, "large": 1000}
CODE = ["gcc-12-source", "binutils-source", "glibc-source", "openjdk-17-source", "golang-1.19-src", "rust-src"]
CODE += ["libboost1.74-dev"]
DICTIONARIES = ["dict-freedict-deu-eng", "dict-freedict-eng-deu"]
BOOKS = ["anarchism", "debian-handbook"]
CHINESE = [f"{name}-zh-cn" for name in ("libreoffice-help", "debian-reference", "debian-edu-doc", "gimp-help")]
CHINESE += ["libreoffice-help-zh-tw", "debian-reference-zh-tw", "kicad-doc-zh", "fortunes-zh"]
HAN = re.compile("[\u4e00-\u9fff]")


def sources(path):
    if path.name == "src.zip":
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())
    else:
        yield from [path.read_bytes()] if path.suffix in (".go", ".rs", ".hpp") else contents(path)


def prose_of(path):
    text = re.sub(r"(?s)<(script|style|head)\b.*?</\1>|<[^>]*>", "", path.read_text(errors="ignore"))
    return re.sub(r"\s*\n\s*", "\n", html.unescape(text)).strip()


def chinese(path):
    if path.suffix == ".html" or (path.parent.name == "fortunes" and not path.suffix):
        lines = [line for line in prose_of(path).split("\n") if 3 * len(HAN.findall(line)) > len(line)]
        yield from ("\n".join(lines[at : at + 200]).encode() for at in range(0, len(lines), 200))


def books():
    chapters = defaultdict(list)
    with unpacked(BOOKS) as paths:
        for path in paths:
            if path.suffix == ".html":
                chapters[path.parent].append(prose_of(path))
    return [text for each in chapters.values() if len(text := "\n\n".join(each)) > 100_000]


def write_books(folder, texts, megabytes):
    folder.mkdir(exist_ok=True)
    left = megabytes * MB
    for index, text in enumerate(texts):
        if left > 0:
            left -= (folder / f"{index:02d}.txt").write_bytes(text.encode()[:left].decode(errors="ignore").encode()) + 4


def write_lines(path, texts, megabytes):
    with path.open("wb") as file:
        for text in texts:
            file.write("".join(f"{line}\n" for line in text.splitlines() if line.strip()).encode())
            if file.tell() >= megabytes * MB:
                break


def train_sentencepiece(prose, folder):
    """In the style of Llama 2 and Mistral, whose own tokenizers are gated."""
    backend = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=32_000, special_tokens=specials, limit_alphabet=2000, show_progress=False)
    with prose.open("rb") as file:
        lines = chain.from_iterable(json.loads(line)["text"].splitlines() for line in islice(file, 4000))
        backend.train_from_iterator(lines, trainer)
    config = json.loads(backend.to_str())
    config["added_tokens"] = config["added_tokens"][:3]
    config["pre_tokenizer"] |= {"prepend_scheme": "first", "split": False}
    backend = Tokenizer.from_str(json.dumps(config))
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", unk_token="<unk>").save_pretrained(folder)


def main(corpus):
    (folder := corpus / "wide").mkdir(exist_ok=True)
    train_sentencepiece(corpus / "prose.jsonl", folder / "sentencepiece")
    texts = {"code": documents(CODE, sources), "chinese": documents(CHINESE, chinese), "books": books()}
    entries = documents(DICTIONARIES)
    for each in (*texts.values(), entries):
        random.Random(0).shuffle(each)
    for size, megabytes in SIZES.items():
        write(folder / f"code-{size}.jsonl", texts["code"], megabytes)
        write(folder / f"chinese-{size}.jsonl", texts["chinese"], megabytes)
        write_books(folder / f"books-{size}", texts["books"], megabytes)
        write_lines(folder / f"lines-{size}.txt", chain(entries, texts["code"]), megabytes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
