"""What the word engine costs before the first byte, and at worst."""

import base64
import os
import random

import numpy as np
import psutil
import pytest

import hf_lazydata as lazy
from hf_lazydata.io.kept import kept, kept_at, recalled
from hf_lazydata.kernels.native import kernels
from tests.support import oracle
from tests.support.processes import run
from tests.support.texts import documents, write, write_jsonl
from tests.support.tokenizers import GPT2, T5, load

BUILD = """
import json, psutil, sys, transformers, hf_lazydata as lazy
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[2])
before = psutil.Process().memory_info().rss
store = lazy.tokenize(sys.argv[1], tokenizer)
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024 - before if psutil.LINUX else 0
print(json.dumps([store.report.engine, "numba" in sys.modules, store[0][:50].tolist(), peak]))
"""


@pytest.mark.parametrize(("times", "engine"), [(1, "reference"), (300, "words")])
def test_only_a_large_input_waits_for_the_compiler_even_where_nothing_can_be_kept(tmp_path, times, engine):
    path, nowhere = write_jsonl(tmp_path / "a.jsonl", (texts := documents(0, 900)) * times), "/dev/null/assets"
    expected = [*oracle.ids(load(T5), texts[0]), 1][:50]
    assert run(BUILD, path, T5, HF_ASSETS_CACHE=nowhere)[:3] == [engine, False, expected]


def test_what_is_kept_is_made_again_if_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    assert [bytes(kept("a", lambda data=data: data)) for data in (b"one", b"two")] == [b"one", b"one"]
    kept_at("a").write_bytes(kept_at("a").read_bytes()[:-1] + b"!")
    assert bytes(kept("a", lambda: b"six")) == b"six"


def test_a_kernel_refuses_arrays_of_another_type():
    with pytest.raises(TypeError, match="fill_merges takes"):
        kernels("words")("fill_merges", np.zeros(4, np.int32), *np.zeros((2, 0), np.int64))


@pytest.mark.parametrize(("name", "size"), [(T5, 30_000_000), (GPT2, 7_900_000)])
def test_text_with_no_place_to_cut_keeps_within_the_memory_bound(tmp_path, name, size):
    text = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)) if name == T5 else b"a" * size
    engine, _, start, peak = run(BUILD, write(tmp_path / "a.txt", text), name)
    assert engine != "reference" and start == oracle.ids(load(name), text[:2000].decode())[:50] and peak < 700_000_000


def test_a_longer_word_is_refused(tmp_path, gpt2):
    with pytest.raises(lazy.LazyDataError, match=r"a\.txt.*a word of more than 8,000,000 bytes"):
        lazy.tokenize(write(tmp_path / "a.txt", "a" * 9_000_000), gpt2)


def test_many_small_builds_leave_no_memory_behind(tmp_path, gpt2):
    held = []
    for number in range(30):
        held.append(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(number, 900)), gpt2))
        if number == 4:
            before = psutil.Process().memory_info().rss
    assert psutil.Process().memory_info().rss - before < 100_000_000


def test_the_least_recently_used_of_what_is_kept_goes(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("hf_lazydata.io.kept.MOST_BYTES", 2500)
    for age, key in enumerate("ab"):
        kept(key, lambda: bytes(1000))
        os.utime(kept_at(key), (age, age))
    recalled("a")
    kept("c", lambda: bytes(1000))
    assert [recalled(key) is not None for key in "abc"] == [True, False, True]
