"""Contenders that turn text into language-model rows. All keep the partial blocks, so their ids can be compared."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.json
from transformers import AutoTokenizer

BLOCK = 1024
GPT2 = "openai-community/gpt2"
BERT = "google-bert/bert-base-uncased"
EOS = 50256


def ids_digest(arrays):
    """A sum over all pairs of neighbours. It depends on the order of ids, but not on that of whole documents."""
    total, previous = 0, EOS
    for ids in filter(len, arrays):
        ids = np.concatenate([[previous], ids]).astype(np.uint64)
        pairs = (ids[:-1] << np.uint64(20) | ids[1:]) * np.uint64(0x9E3779B97F4A7C15)
        total, previous = total + int((pairs >> np.uint64(32)).sum()), int(ids[-1])
    return total


def rows_digest(dataset):
    return ids_digest(batch["input_ids"].flatten().to_numpy() for batch in dataset.data.to_reader())


def digest_for(case):
    """BERT's CLS and SEP are left out: the recipe puts them around documents, and we put them around blocks."""

    def bare(dataset):
        arrays = (chunk.flatten().to_numpy() for chunk in dataset.data.column("input_ids").chunks)
        return ids_digest(ids[(ids != 101) & (ids != 102)] for ids in arrays)

    return bare if case.get("tokenizer") == BERT and not case.get("lines") else rows_digest


def tokenizer_of(case):
    return AutoTokenizer.from_pretrained(case.get("tokenizer", GPT2))


def import_ours():
    """With the engines' libraries, as a peer has its own imported."""
    import awkward  # noqa: F401
    import gigatoken  # noqa: F401
    import llvmlite.binding  # noqa: F401

    import hf_lazydata

    return hf_lazydata


def ours(case, scratch):
    import_ours()
    options = {"data_files": case["path"], "tokenizer": tokenizer_of(case), "split": "train", **case.get("options", {})}
    if case.get("lines"):
        return partial(datasets.load_dataset, "lm_lines", block_size=128, **options), rows_digest
    return partial(datasets.load_dataset, "lm_blocks", block_size=BLOCK, drop_last=False, **options), digest_for(case)


def count_tokens(case, scratch):
    return ours(case, scratch)[0], lambda dataset: import_ours().inspect(dataset).tokens_kept


def _stock(case):
    kind = case.get("loader") or ("text" if case["path"].endswith(".txt") else "json")
    files = {"data_files": case["path"]}
    if os.path.isdir(case["path"]):
        kind, files = "text", {"data_files": f"{case['path']}/*", "sample_by": "document"}
    return datasets.load_dataset(kind, **files, split="train", streaming=case.get("streaming", False))


def _with_eos(ids, ends, eos=EOS):
    return np.insert(ids.astype(np.uint16), ends, eos)


def map_gigatoken(case, scratch):
    import awkward as ak
    import gigatoken

    tokenizer = tokenizer_of(case)
    config, eos, engines = tokenizer.backend_tokenizer.to_str(), tokenizer.eos_token_id, {}

    def encode(table):
        engine = engines.get(0) or engines.setdefault(0, gigatoken.Tokenizer.from_json(config))
        rows = engine.encode_batch(ak.from_arrow(table["text"].combine_chunks().cast(pa.large_string())))
        if case.get("lines"):
            layout = ak.to_packed(rows[:, :128]).layout
            offsets, ids = layout.offsets.data.astype(np.int32), layout.content.data.astype(np.uint16)
            return pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids)})
        ids = _with_eos(rows.layout.content.data, rows.layout.offsets.data[1:], eos)
        offsets = np.append(np.arange(0, len(ids), BLOCK), len(ids)).astype(np.int32)
        return pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids)})

    def run():
        options = {"batch_size": 50_000 if case.get("lines") else 1000, "num_proc": case.get("num_proc")}
        return _stock(case).with_format("arrow").map(encode, batched=True, remove_columns=["text"], **options)

    return run, rows_digest


def map_recipe(case, scratch):
    """The recipes of the transformers examples."""
    tokenizer = tokenizer_of(case)
    end = "" if tokenizer.eos_token_id in tokenizer("a")["input_ids"] else tokenizer.eos_token or ""
    processes = {} if case.get("streaming") else {"num_proc": case.get("num_proc", 2)}

    def group_texts(batch):
        ids = list(chain.from_iterable(batch["input_ids"]))
        return {"input_ids": [ids[start : start + BLOCK] for start in range(0, len(ids), BLOCK)]}

    def encode(batch):
        if case.get("lines"):
            ids = tokenizer(batch["text"], truncation=True, max_length=128)["input_ids"]
            return {"input_ids": [row for row in ids if len(row) > tokenizer.num_special_tokens_to_add()]}
        return {"input_ids": tokenizer([text + end for text in batch["text"]])["input_ids"]}

    def run():
        rows = _stock(case).map(encode, batched=True, remove_columns=["text"], **processes)
        if case.get("best_fit"):
            return pack_dataset(rows, BLOCK, "bfd_split")
        rows = rows if case.get("lines") else rows.map(group_texts, batched=True, **processes)
        return sum(len(batch["input_ids"]) for batch in rows.iter(1000)) if case.get("streaming") else rows

    if case.get("best_fit"):
        from trl import pack_dataset
    return run, (lambda _: None) if case.get("streaming") else digest_for(case)


def _line_ranges(path, size):
    with open(path, "rb") as file:
        while (start := file.tell()) < os.path.getsize(path):
            file.seek(size, os.SEEK_CUR)
            file.readline()
            yield start, file.tell() - start


_fastokens = {}


def _encode_range(where, path, config):
    import fastokens
    import orjson

    engine = _fastokens.get(0) or _fastokens.setdefault(0, fastokens.Tokenizer.from_json_str(config))
    with open(path, "rb") as file:
        file.seek(where[0])
        texts = [orjson.loads(line)["text"] for line in file.read(where[1]).split(b"\n") if line]
    ids, offsets = engine.encode_batch_flat(texts)
    yield _with_eos(np.frombuffer(ids, np.uint32), np.frombuffer(offsets, np.uint64)[1:].astype(np.int64))


def litdata_fastokens(case, scratch):
    os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = f"{scratch}/chunks"
    os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = f"{scratch}/data"
    import fastokens  # noqa: F401
    import litdata

    encode = partial(_encode_range, path=case["path"], config=tokenizer_of(case).backend_tokenizer.to_str())

    def run():
        ranges = list(_line_ranges(case["path"], 8 << 20))
        options = {"chunk_bytes": "256MB", "item_loader": litdata.TokensLoader(), "start_method": "fork"}
        litdata.optimize(encode, ranges, f"{scratch}/out", num_workers=2, **options)

    def chunks():
        for path in Path(scratch, "out").glob("*.bin"):
            items = int(np.fromfile(path, np.uint32, 1)[0])
            yield np.fromfile(path, np.uint16, offset=4 * (items + 2))

    return run, lambda _: ids_digest(chunks())


def floor(case, scratch):
    """What no pipeline on gigatoken can leave out: parse, encode, add EOS and write, on two threads.

    It checks nothing, hashes nothing, keeps no order and makes no dataset. With `engine_only`, it only encodes.
    """
    import awkward as ak
    import gigatoken

    from hf_lazydata.base.ragged import Ragged

    config, path = tokenizer_of(case).backend_tokenizer.to_str(), case["path"]
    ranges, source = list(_line_ranges(path, 4 << 20)), os.open(path, os.O_RDONLY)
    options = pyarrow.json.ParseOptions(pa.schema({"text": pa.large_string()}), unexpected_field_behavior="ignore")

    def parsed(where):
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=where[1] + 1)
        data = pa.BufferReader(os.pread(source, where[1], where[0]))
        texts = Ragged.from_binary(pyarrow.json.read_json(data, whole, options)["text"].chunk(0))
        return ak.contents.ListOffsetArray(ak.index.Index64(texts.offsets), ak.contents.NumpyArray(texts.values))

    ready = dict(zip(ranges, map(parsed, ranges), strict=True)) if case.get("engine_only") else {}

    def half(index):
        engine = gigatoken.Tokenizer.from_json(config)
        with open(f"{scratch}/{index}.ids", "wb") as file:
            for where in ranges[index::2]:
                rows = engine.encode_batch(ak.Array(ready[where] if ready else parsed(where)), parallel=False).layout
                if not ready:
                    file.write(Ragged(rows.content.data, rows.offsets.data).astype(np.uint16).wrap((), (EOS,)).values)

    def digest(_):
        return ids_digest(np.fromfile(f"{scratch}/{index}.ids", np.uint16) for index in range(2))

    return lambda: list(ThreadPoolExecutor(2).map(half, range(2))), digest


def datatrove(case, scratch):
    """It runs one task a file, so it is given the input in two halves, which is not timed."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    tokenizer_of(case).backend_tokenizer.save(f"{scratch}/tokenizer.json")
    data = Path(case["path"]).read_bytes()
    middle = data.index(b"\n", len(data) // 2) + 1
    os.mkdir(f"{scratch}/in")
    Path(scratch, "in/0.jsonl").write_bytes(data[:middle])
    Path(scratch, "in/1.jsonl").write_bytes(data[middle:])
    options = {"eos_token": "<|endoftext|>", "shuffle_documents": False, "batch_size": 1000}
    steps = [JsonlReader(f"{scratch}/in"), DocumentTokenizer(f"{scratch}/out", f"{scratch}/tokenizer.json", **options)]
    executor = LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=f"{scratch}/logs", start_method="fork")
    return executor.run, lambda _: ids_digest(np.fromfile(path, np.uint16) for path in Path(scratch).glob("out/*.ds"))
