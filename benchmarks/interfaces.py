"""Each feature as a contender, through each way of calling it."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import datasets
from transformers import AutoTokenizer

import hf_lazydata as lazy
from benchmarks.lm import BLOCK, GPT2, ids_digest, rows_digest
from benchmarks.packing import SMOLLM

# The builder, the function that makes its rows, and their options.
FEATURES = {
    "blocks": ("lm_blocks", lazy.blocks, {"block_size": BLOCK}),
    "lines": ("lm_lines", lazy.lines, {"block_size": 128}),
    "best fit": ("lm_blocks", lazy.blocks, {"block_size": BLOCK, "packing": "best_fit"}),
    "shuffled documents": ("lm_blocks", lazy.blocks, {"block_size": BLOCK, "shuffle_seed": 0}),
    "windows": ("lm_blocks", lazy.blocks, {"block_size": BLOCK, "stride": 896}),
    "chats": ("lm_chat", lazy.chats, {"block_size": 1 << 20}),
    "parallel text": ("parallel_text", None, {}),
}
STREAMED = ("blocks", "lines", "windows")


def _name(case):
    return SMOLLM if case["feature"] == "chats" else GPT2


def _sides(case):
    return {"source": case["path"], "target": case["path"]}


def by_load_dataset(case, scratch, **more):
    builder, _, options = FEATURES[case["feature"]]
    files = _sides(case) if builder == "parallel_text" else {"data_files": case["path"]}
    tokenizer = AutoTokenizer.from_pretrained(_name(case))
    return partial(
        datasets.load_dataset, builder, tokenizer=tokenizer, split="train", **files, **options, **more
    ), rows_digest


def by_functions(case, scratch):
    (_, rows, options), tokenizer = FEATURES[case["feature"]], AutoTokenizer.from_pretrained(_name(case))

    def run():
        if rows is None:
            return lazy.prepare_parallel(f"{scratch}/out", tokenizer=tokenizer, **_sides(case)).as_dataset()
        tokenize = lazy.tokenize_chats if rows is lazy.chats else lazy.tokenize
        return rows(tokenize(case["path"], tokenizer, **{"sample_by": "line"} if rows is lazy.lines else {}), **options)

    return run, rows_digest


def by_streaming(case, scratch):
    load, _ = by_load_dataset(case, scratch, streaming=True)

    def tables():
        return load().with_format("arrow").iter(1000)

    def digest(_):
        return ids_digest(chunk.flatten().to_numpy() for table in tables() for chunk in table["input_ids"].chunks)

    return lambda: sum(map(len, tables())), digest


def by_command(case, scratch):
    """The time includes starting Python, the imports and loading the tokenizer."""
    builder, _, options = FEATURES[case["feature"]]
    load, _ = by_load_dataset(case, scratch)
    arguments = ["build", case["path"], *{"lm_lines": ["--lines"], "lm_chat": ["--chats"]}.get(builder, [])]
    if builder == "parallel_text":
        arguments, options = ["prepare", f"{scratch}/out"], _sides(case)
        load = lambda: lazy.ParallelCorpus(f"{scratch}/out").as_dataset()  # noqa: E731
    arguments += [
        f"--{name.replace('_', '-')}={value}" for name, value in {**options, "tokenizer": _name(case)}.items()
    ]
    command = [Path(sys.executable).with_name("hf-lazydata"), *arguments]
    return partial(subprocess.run, command, check=True), lambda _: rows_digest(load())


def stock_pairs(case, scratch):
    """The recipe of the transformers translation example, and the same limit on length."""
    tokenizer = AutoTokenizer.from_pretrained(GPT2)

    def encode(batch):
        encoded = tokenizer(batch["text"], text_target=batch["text"])
        return {name: [ids for ids in encoded[name] if len(ids) <= 95] for name in ("input_ids", "labels")}

    def run():
        lines = datasets.load_dataset("text", data_files=case["path"], split="train")
        return lines.map(encode, batched=True, remove_columns="text", num_proc=case["num_proc"])

    return run, rows_digest
