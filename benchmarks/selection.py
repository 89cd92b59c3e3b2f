"""Parquet with a filter and a budget, and what `dedupe` and `exclude` add to a build."""

import json
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet as pq
from transformers import AutoTokenizer

from benchmarks.engines import FAMILIES, for_peers
from benchmarks.lm import GPT2, import_ours
from benchmarks.measure import measure
from benchmarks.peers import BLOCK, ENGINES, stream_digest
from benchmarks.table import race

FILTERS = [("score", ">=", 3)]
MANY = 100_000_000


def write_repository(source, folder):
    """As FineWeb-Edu has them: several files, groups of 1,000 rows, and a score that no group's statistics settle."""
    table = pyarrow.json.read_json(source, pyarrow.json.ReadOptions(block_size=1 << 26))
    table = table.append_column("score", [np.random.default_rng(0).uniform(1, 5, len(table))])
    for number, start in enumerate(range(0, len(table), step := -(-len(table) // 8))):
        pq.write_table(table.slice(start, step), folder / f"{number:03}.parquet", row_group_size=1000)


def _digest(dataset):
    return stream_digest((each["input_ids"] for each in dataset.data.to_reader()), 1)


def ours(case, scratch):
    import_ours()
    options = {"tokenizer": AutoTokenizer.from_pretrained(case["tokenizer"]), "block_size": BLOCK, "split": "train"}
    options |= {name: case[name] for name in ("dataset", "filters", "max_tokens", "dedupe", "exclude") if name in case}
    return partial(datasets.load_dataset, "lm_blocks", **options), _digest


def _written(parts, case, scratch):
    """Flat ids as a dataset of blocks on disk. It stops taking parts once it has the budget."""
    held, left = np.empty(0, case["dtype"]), case["max_tokens"] // BLOCK * BLOCK
    schema = pa.schema({"input_ids": pa.list_(pa.from_numpy_dtype(held.dtype))})
    with pa.ipc.new_stream(path := f"{scratch}/blocks.arrow", schema) as writer:
        for ids in parts:
            held = np.concatenate([held, ids], dtype=held.dtype, casting="unsafe")
            stop = min(len(held) - len(held) % BLOCK, left)
            writer.write(
                pa.record_batch([pa.ListArray.from_arrays(np.arange(0, stop + 1, BLOCK), held[:stop])], schema)
            )
            held, left = held[stop:], left - stop
            if not left:
                break
    return datasets.Dataset.from_file(path)


def streamed(case, scratch):
    tokenizer = AutoTokenizer.from_pretrained(case["tokenizer"])

    def run():
        stream = datasets.load_dataset(case["dataset"], split="train", streaming=True)
        stream = stream.filter(lambda row: row["score"] >= 3).map(lambda rows: tokenizer(rows["text"]), batched=True)
        parts = (np.array([*row["input_ids"], tokenizer.eos_token_id]) for row in stream)
        return _written(parts, case, scratch)

    return run, _digest


def by_hand(case, scratch):
    """Arrow's scanner reads and filters ahead on its own threads, and the engine uses both cores."""
    encode = ENGINES[case["engine"]](case | {"parallel": True})

    def parts():
        files = pyarrow.dataset.dataset(sorted(map(str, Path(case["dataset"]).glob("*.parquet"))))
        ahead = {"batch_readahead": 2, "fragment_readahead": 1}
        for batch in filter(len, files.to_batches(columns=["text"], filter=pc.field("score") >= 3, **ahead)):
            ids, offsets = encode(batch["text"])
            yield np.insert(ids.astype(case["dtype"], copy=False), np.asarray(offsets[1:], np.int64), case["frame"][-1])

    return lambda: _written(parts(), case, scratch), _digest


def many(case, scratch):
    """Short documents of which a tenth are repeated, already tokenized: this measures choosing alone."""
    from hf_lazydata.base.ragged import Ragged
    from hf_lazydata.stores.selection import Rule, Selection

    lazy = import_ours()
    store = lazy.open_store(case["store"])
    rule = Rule("both", None, True, lambda: Ragged.single(np.arange(100_000) % 50_000), 20, {})

    def run():
        case["note"] = len(chosen := Selection.of(store, rule, lazy.BuildOptions().cache, False))
        return lazy.blocks(chosen, BLOCK)

    return run, len


def write_many(folder):
    ids = np.lib.format.open_memmap(folder / "ids.npy", "w+", np.uint16, (MANY, 10))
    rng = np.random.default_rng(0)
    for part in np.split(ids, 100):
        part[:] = rng.integers(0, 50_000, part.shape, np.uint16)
        part[9::10] = part[::10]
    import_ours().open_store(folder / "ids.npy").save(folder / "store")
    (folder / "ids.npy").unlink()


def budgets(corpus):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        write_repository(corpus / "large.jsonl", Path(folder))
        for family in ("SmolLM3", "GPT-2"):
            case = {"tokenizer": (name := FAMILIES[family][0]), "dataset": folder, **for_peers(name, other)}
            contenders = {"lm_blocks": ("selection:ours", {"filters": FILTERS})}
            contenders |= {f"By hand, {each}": ("selection:by_hand", {"engine": each}) for each in FAMILIES[family][1]}
            for millions, more in ((20, {"streaming, filter, map": "selection:streamed"}), (120, {})):
                title = f"{family}, {millions} million tokens of filtered Parquet"
                race(title, contenders | more, millions, "M tokens/s", max_tokens=millions * 10**6, **case)
        with (corpus / "wide/books.jsonl").open() as file:
            words = " ".join(json.loads(line)["text"] for line in islice(file, 2000)).split()
        (tests := Path(other, "tests.txt")).write_text(
            "\n".join(" ".join(words[at : at + 50]) for at in range(0, 500_000, 50))
        )
        options = {"Neither": {}, "dedupe": {"dedupe": True}, "exclude, 10,000 texts": {"exclude": str(tests)}}
        contenders = {label: ("selection:ours", each) for label, each in options.items()}
        race("Choosing among 1,000 MB, GPT-2", contenders, 1000, tokenizer=GPT2, dataset=folder)


def at_scale(corpus):
    with tempfile.TemporaryDirectory() as folder:
        write_many(Path(folder))
        run = measure("selection:many", store=f"{folder}/store")
    print(f"\nOf {MANY:,} documents, {run.note:,} are chosen and made blocks in {run.seconds:.0f} s, ", end="")
    print(f"with {run.memory / 1e6:,.0f} MB.")
