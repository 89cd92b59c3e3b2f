"""Contenders that prepare and serve parallel text. The pairs are real lines, though no translations of each other."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import hf_lazydata as lazy
from benchmarks.lm import GPT2, tokenizer_of
from hf_lazydata.base.keys import key_of

PAIRS = 1_200_000
WORDS = 4096


def write_pairs(lines, folder):
    """As subwords, which translation systems are fed, and as raw words, of which there are very many."""
    raw = lines.read_text(encoding="utf-8").split("\n")[: 2 * PAIRS]
    pieces = np.array(tokenizer_of({}).convert_ids_to_tokens(range(50257)), object)
    store = lazy.tokenize(lines, GPT2, sample_by="line", cache_dir=folder)[: 2 * PAIRS]
    texts = {"subwords": [" ".join(pieces[ids[:-1]]) for ids in store], "raw words": raw}
    files = {kind: {side: str(folder / f"{kind} {side}") for side in ("source", "target")} for kind in texts}
    for kind, each in texts.items():
        for index, path in enumerate(files[kind].values()):
            Path(path).write_text("\n".join(each[index::2]) + "\n", encoding="utf-8")
    return files


def _summary(folder, statistics):
    vocabs = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(Path(folder).glob("vocab.*.json"))]
    counts = [statistics.num_sents_per_bucket, statistics.num_tokens_source, statistics.num_tokens_target]
    return [key_of(vocabs), [list(bucket) for bucket in statistics.buckets], *counts]


def ours(case, scratch):
    return partial(lazy.prepare_parallel, f"{scratch}/out", **case), lambda done: _summary(done.path, done.statistics)


def sockeye(case, scratch):
    """It runs one process a shard. Its imports are not timed."""
    import sockeye.config
    import sockeye.prepare_data

    files = ["-s", case["source"], "-t", case["target"], "-o", f"{scratch}/out"]
    sys.argv[1:] = [*files, "--max-processes", "2", "--min-num-shards", "2"]

    def digest(_):
        return _summary(f"{scratch}/out", sockeye.config.Config.load(f"{scratch}/out/data.config").data_statistics)

    return sockeye.prepare_data.main, digest


def our_epoch(case, scratch):
    import torch  # noqa: F401

    lazy.prepare_parallel(f"{scratch}/out", **case)

    def run():
        loader = lazy.ParallelCorpus(f"{scratch}/out").loader(WORDS, multiple_of=8, tensors="torch")
        return sum(len(batch["source"]) for batch in loader)

    return run, lambda rows: round(rows / PAIRS, 1)


def sockeye_epoch(case, scratch):
    """One shard: with several, its batch sizes come out wrong. Fill-up differs, so rows agree only roughly."""
    from sockeye.data_io import get_prepared_data_iters

    files = ["-s", case["source"], "-t", case["target"], "-o", f"{scratch}/out"]
    subprocess.run([sys.executable, "-m", "sockeye.prepare_data", *files], check=True, capture_output=True)
    Path(scratch, "dev").write_text("a\n")
    dev = [f"{scratch}/dev"]

    def run():
        batches = get_prepared_data_iters(f"{scratch}/out", dev, dev, False, WORDS, "word", 8)[0]
        return sum(batch.samples for batch in batches)

    return run, lambda rows: round(rows / PAIRS, 1)
