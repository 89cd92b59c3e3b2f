"""One small sample of everything that a release stores, and what that release read back from each.

    python -m tests.released.samples FOLDER

Run it with the release that is to be pinned, and copy FOLDER to tests/data/released/<format version>. Stores name
their input, so choose a FOLDER whose path says nothing of the machine.
"""

import gzip
import json
import os
import shutil
import sys
from itertools import islice
from pathlib import Path

import datasets
import fsspec
import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

import hf_lazydata as lazy
from tests.support import formats
from tests.support.chats import write_chats
from tests.support.processes import wait_for_flushing
from tests.support.texts import ROOT, write

TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
SCRIPT = """import datasets

import hf_lazydata as lazy


class Counting(lazy.ShardedBuilder):
    DIVIDE = "starts"

    def _info(self):
        ids = datasets.List(datasets.Value("int32"))
        return datasets.DatasetInfo(features=datasets.Features(text=datasets.Value("string"), input_ids=ids))

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"starts": [0, 10]})]

    def _generate_examples(self, starts):
        for number in (start + step for start in starts for step in range(3)):
            yield number, {"text": f"number {number}", "input_ids": [number, number + 1]}
"""
# The files and the options of each tokenized store.
STORES = {
    "divided": ("corpus.jsonl", {"piece_size": 700, "max_shard_size": 1200, "on_bad_records": "skip"}),
    "one document": ("story.txt", {"piece_size": 900}),
    "formats": (["a.csv", "a.parquet", "a.arrow", "a.json", "a.jsonl.gz", "harbour.en"], {"sample_by": "line"}),
}
# The store, the function and the options of each kind of rows.
ROWS = {
    "blocks": ("divided", "blocks", {"block_size": 64}),
    "one document": ("one document", "blocks", {"block_size": 256, "drop_last": False, "seq_lengths": True}),
    "bare": ("divided", "blocks", {"block_size": 128, "special_tokens": "none"}),
    "lines": ("formats", "lines", {"block_size": 12}),
    "best fit": ("divided", "blocks", {"block_size": 160, "packing": "best_fit"}),
    "windows": ("divided", "blocks", {"block_size": 256, "stride": 200}),
    "shuffled": ("divided", "blocks", {"block_size": 128, "shuffle_seed": 3}),
    "held out": ("divided", "blocks", {"block_size": 128, "validation_fraction": 0.4, "part": "validation"}),
    "chats": ("chats", "chats", {"block_size": 96}),
    "packed chats": ("chats", "chats", {"block_size": 160, "packing": "best_fit"}),
}
PAIRS = {"source": "input/harbour.en", "target": "input/harbour.de", "max_seq_len": 12, "bucket_width": 4}


def write_input(folder):
    records = (ROOT / "examples/lighthouse.jsonl").read_text().splitlines()
    texts = [json.loads(record)["text"] for record in records]
    write(folder / "corpus.jsonl", "\n".join([*records[:4], "{broken", *records[4:]]) + "\n")
    write(folder / "story.txt", "\n".join(texts[:5]) * 2)
    short = [text[:30] for text in texts[:3]]
    for extension in ("csv", "parquet", "arrow", "json"):
        write(folder / f"a.{extension}", formats.WRITERS[extension](short))
    write(folder / "a.jsonl.gz", gzip.compress(formats.jsonl(short), mtime=0))
    for side in ("en", "de"):
        shutil.copy(ROOT / f"examples/harbour.{side}", folder)
    turns = [{"role": ("user", "assistant")[i % 2], "content": text[:25]} for i, text in enumerate(texts[:6])]
    write_chats(folder / "chats.jsonl", [turns[:2], turns[2:], turns[4:]])
    write(folder / "counting/counting.py", SCRIPT)

    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder / "tokenizer")


def tokenized(name, cache_dir="cache", **more):
    """Here and below, the working folder is that of the samples."""
    if name == "chats":
        return lazy.tokenize_chats("input/chats.jsonl", "input/tokenizer", cache_dir=cache_dir, **more)
    files, options = STORES[name]
    files = [f"input/{file}" for file in ([files] if isinstance(files, str) else files)]
    return lazy.tokenize(files, "input/tokenizer", cache_dir=cache_dir, **options, **more)


def rows_of(name, store):
    _, function, options = ROWS[name]
    return getattr(lazy, function)(store, **options)


def counting():
    return datasets.load_dataset("input/counting", cache_dir="cache", split="train", trust_remote_code=True)


def loaders(store_of):
    blocks, lines, packed = (rows_of(name, store_of(ROWS[name][0])) for name in ("blocks", "lines", "best fit"))
    return {
        "blocks": lazy.Loader(blocks, 3, seed=5),
        "packed": lazy.Loader(packed, 2, seed=5),
        "store": lazy.Loader(store_of("formats")[2:], 4, max_len=20),
        "token budget": lazy.Loader(lines, max_tokens=48, bucket_width=4, seed=1),
        "mixture": lazy.Loader(lazy.mix({"blocks": blocks, "lines": lines}, {"blocks": 1, "lines": 1}, tokens=500), 5),
        "pairs": lazy.ParallelCorpus("pairs").loader(2, "sentence", seed=2),
    }


def ids_of(batch):
    return np.asarray(batch["input_ids" if "input_ids" in batch else "source"]).tolist()


def traces(seen, count):
    """For each row, the file and the lines of each of its passages."""
    return [
        [[each.file and Path(each.file).name, each.first_line, each.last_line] for each in seen.row(row).passages]
        for row in range(count)
    ]


def _described(data, rows, path):
    seen = lazy.inspect(data)
    return {"path": os.path.relpath(path), "rows": rows, "traces": traces(seen, len(rows)), **seen.to_dict()}


def _home(dataset):
    return Path(dataset.cache_files[0]["filename"]).parent


def main(folder):
    write_input(folder / "input")
    os.chdir(folder)
    datasets.config.HF_DATASETS_CACHE = folder / "cache"
    stores = {name: tokenized(name) for name in (*STORES, "chats")}
    made = {name: rows_of(name, stores[ROWS[name][0]]) for name in ROWS}
    known = {
        "stores": {name: _described(each, [ids.tolist() for ids in each], each.path) for name, each in stores.items()},
        "rows": {
            name: _described(each, each.to_list(), _home(each)) | {"fingerprint": each._fingerprint}
            for name, each in made.items()
        },
        "builder": {"path": os.path.relpath(_home(built := counting())), "rows": built.to_list()},
    }

    known["bucket"] = tokenized("divided", "memory://bucket").path.removeprefix("memory://bucket/")
    fsspec.filesystem("memory").get("/bucket/", "bucket", recursive=True)
    lazy.write_store("notes", [{"text": "one", "input_ids": [1, 2, 3]}, {"text": "zwölf", "input_ids": []}])

    corpora = {
        "words": lazy.prepare_parallel("pairs", **PAIRS),
        "cached": lazy.prepare_parallel(None, **PAIRS | {"max_seq_len": 20}, tokenizer="input/tokenizer"),
    }
    known["pairs"] = {name: _described(each, each.as_dataset().to_list(), each.path) for name, each in corpora.items()}

    lazy.export({"train": made["blocks"], "validation": made["held out"]}, "exports/arrow")
    lazy.export(made["packed chats"], "exports/parquet", format="parquet")
    lazy.export(stores["divided"], "exports/megatron/corpus", format="megatron")
    lazy.export(stores["divided"], "exports/glm.lazy", format="glm")

    known["loaders"] = {}
    for name, loader in loaders(stores.get).items():
        loader.set_epoch(1)
        batches = iter(loader)
        list(islice(batches, 2))
        known["loaders"][name] = {"state": loader.state_dict(), "rest": [*map(ids_of, batches)]}

    Path("known.json").write_text(json.dumps(known))
    wait_for_flushing()
    for needless in ("cache/hf_lazydata/work", "cache/hf_lazydata/hashes", "cache/downloads"):
        shutil.rmtree(needless, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
