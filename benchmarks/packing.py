"""Contenders that pack whole documents, and that tokenize chats."""

import json
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import datasets
import numpy as np
from transformers import AutoTokenizer

import hf_lazydata as lazy
from benchmarks.lm import BLOCK, import_ours, rows_digest
from hf_lazydata.base.ragged import Ragged, offsets_of

DOCUMENTS = 300_000
CHATS = 100_000
AGENT_CHATS = 2000
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _documents(case, scratch):
    """A Megatron pair of random ids, with log-normal lengths."""
    rng, count = np.random.default_rng(0), case.get("documents", DOCUMENTS)
    lengths = np.ceil(rng.lognormal(np.log(case.get("median", 300)), 0.8, count)).astype(np.int32)
    rng.integers(1, 50_000, lengths.sum(), np.uint16).tofile(f"{scratch}/ids.bin")
    with open(f"{scratch}/ids.idx", "wb") as file:
        file.write(b"MMIDIDX\0\0" + (1).to_bytes(8, "little") + b"\x08")
        for array in (np.array([count, count + 1]), lengths, (lengths.cumsum() - lengths) * 2, np.arange(count + 1)):
            array.tofile(file)
    return lazy.open_store(f"{scratch}/ids")


def _sequences_digest(case, dataset):
    """Depends on the ids of each sequence and their order, but not on the row that it went to."""
    total = tokens = 0
    for table in dataset.with_format("arrow").iter(10_000):
        ids, lengths = (table[name].combine_chunks().flatten().to_numpy() for name in ("input_ids", "seq_lengths"))
        places = np.arange(1, len(ids) + 1) - (lengths.cumsum() - lengths).repeat(lengths)
        total, tokens = total + int((ids * places).sum()), tokens + int(np.count_nonzero(ids))  # 0 is padding
    case["note"] = tokens / len(dataset) / BLOCK
    return total


def ours(case, scratch):
    return partial(lazy.blocks, _documents(case, scratch), BLOCK, packing="best_fit"), partial(_sequences_digest, case)


def trl(case, scratch):
    """Its input is in memory, and so is its result."""
    from trl import pack_dataset

    store = _documents(case, scratch)
    rows = Ragged(store.tokens(0, store.num_tokens).astype(np.int32), offsets_of(store.lengths))
    dataset = datasets.Dataset.from_dict({"input_ids": rows.to_arrow()})
    return partial(pack_dataset, dataset, BLOCK, "bfd_split"), partial(_sequences_digest, case)


def write_chats(lines, folder, count=CHATS):
    """One to three exchanges each, of real lines."""
    rng, texts = np.random.default_rng(0), lines.read_text(encoding="utf-8").split("\n")
    with (path := folder / f"chats-{count}.jsonl").open("w") as file:
        for _ in range(count):
            turns = [("user", 2), ("assistant", 8)] * rng.integers(1, 4)
            starts = rng.integers(0, len(texts) - 8, len(turns))
            messages = [
                {"role": role, "content": "\n".join(texts[start : start + size]).strip()}
                for (role, size), start in zip(turns, starts, strict=True)
            ]
            file.write(json.dumps({"messages": messages}) + "\n")
    return path


def write_agent_chats(lines, folder, count=AGENT_CHATS, turns=40):
    """Of real lines, with tool calls at random, so that hardly two have the same shape."""
    rng, texts = (
        np.random.default_rng(0),
        [line for line in lines.read_text(encoding="utf-8").split("\n") if line.strip()],
    )
    schema = {"type": "object", "properties": {"query": {"type": "string", "description": "What to look for."}}}
    tools = [
        {"type": "function", "function": {"name": name, "description": name, "parameters": schema}} for name in "abc"
    ]

    def said(role, size):
        start = rng.integers(len(texts) - size)
        return {"role": role, "content": " ".join(texts[start : start + size]).strip()}

    with (path := folder / f"agents-{count}-{turns}.jsonl").open("w") as file:
        for _ in range(count):
            messages = []
            while len(messages) < turns:
                messages.append(said("user", 2))
                for _ in range(rng.integers(3)):
                    call = {
                        "type": "function",
                        "function": {"name": "a", "arguments": {"query": said("", 1)["content"]}},
                    }
                    messages += [{"role": "assistant", "content": "", "tool_calls": [call]}, said("tool", 8)]
                messages.append(said("assistant", 8))
            file.write(json.dumps({"messages": messages, "tools": tools}) + "\n")
    return path


def _chat_tokenizer(case):
    """`template` names one that TRL ships."""
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    if name := case.get("template"):
        tokenizer.chat_template = (Path(find_spec("trl").origin).with_name("chat_templates") / name).read_text()
    return tokenizer


def loop_over_chats(case, scratch):
    """It makes no labels, and stores nothing."""
    tokenizer = _chat_tokenizer(case)

    def run():
        with open(case["path"]) as file:
            return [
                tokenizer.apply_chat_template(each["messages"], each["tools"], return_dict=False)
                for each in map(json.loads, file)
            ]

    return run, lambda rows: rows_digest(datasets.Dataset.from_dict({"input_ids": rows}))


def our_chats(case, scratch):
    import_ours()

    options = {"tokenizer": _chat_tokenizer(case), "block_size": 1 << 20, "split": "train"}
    return partial(datasets.load_dataset, "lm_chat", data_files=case["path"], **options), rows_digest


def map_chats(case, scratch):
    """It makes no labels: this template marks no replies."""
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)

    def encode(batch):
        return {"input_ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}

    def run():
        chats = datasets.load_dataset("json", data_files=case["path"], split="train")
        return chats.map(encode, batched=True, num_proc=case.get("num_proc", 2), remove_columns="messages")

    return run, rows_digest
