"""Sockeye's known answers, and our options for them."""

import json

import hf_lazydata as lazy
from tests.support.texts import DATA, write

FOLDER = DATA / "sockeye"
KNOWN = json.loads((FOLDER / "expected.json").read_text())
BASE = {"max_seq_len": 15, "bucket_width": 4}
SETTINGS = {
    "separate": BASE,
    "shared": {**BASE, "shared_vocab": True},
    "defaults": {},
    "scaled": {"max_seq_len": (12, 15), "bucket_scaling": True},
    "no_bucketing": {"max_seq_len": 15, "bucketing": False},
    "pruned": {**BASE, "num_words": (10, 12), "word_min_count": 2, "pad_vocab_to_multiple_of": 1},
    "target_factor": BASE,
    "three_shards": {**BASE, "max_shard_size": 1300},
}


def files(split, setting="separate"):
    named = {"source": "src", "target": "trg", "source_factors": "src.factor"}
    named |= {"target_factors": "trg.factor"} if setting == "target_factor" else {}
    return {name: FOLDER / f"{split}.{suffix}" for name, suffix in named.items()}


def prepare(output, setting="separate", **options):
    return lazy.prepare_parallel(output, **files("train", setting), **SETTINGS[setting], **options)


def pair(folder, source, target):
    return {"source": write(folder / "a.src", source), "target": write(folder / "a.trg", target)}
