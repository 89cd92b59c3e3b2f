"""max_tokens=, dedupe= and exclude=."""

import itertools
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset, load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.records import held, records, saved, stored, texts_of
from tests.support.reports import balances
from tests.support.texts import write, write_jsonl

FILES = [records(3000, seed, 70) for seed in range(4)]
ROWS = [row for rows in FILES for row in rows]


def corpus(tmp_path, kind):
    if kind in ("dataset", "generator"):
        return Dataset.from_list(ROWS) if kind == "dataset" else iter(ROWS)
    return [write(tmp_path / f"{n}.{kind}", saved(rows, kind)) for n, rows in enumerate(FILES)]


def within(documents, budget):
    totals = itertools.accumulate(map(len, documents), initial=0)
    return [document for document, before in zip(documents, totals, strict=False) if before < budget]


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "csv", "parquet", "dataset", "generator"])
def test_a_budget_takes_the_first_tokens_and_reads_little_more(tmp_path, tiny, kind):
    passing = [row for row in ROWS if row["score"] > 1]
    everything = stored(tiny, texts_of(passing))
    total = sum(map(len, everything))
    for budget in (7, total // 20, total // 2, total * 2):
        store = lazy.tokenize(corpus(tmp_path, kind), tiny, max_tokens=budget, filters=[("score", ">", 1)])
        assert held(store) == within(everything, budget)
        assert store.report.tokens_read < budget * 1.3 + total / 15
        blocks = lazy.blocks(store, 7)
        balances(blocks)
        stream = [id for document in everything for id in document][:budget]
        assert blocks.data.table["input_ids"].combine_chunks().flatten().to_pylist() == stream[: len(stream) // 7 * 7]
        if kind in ("jsonl", "jsonl.gz", "parquet"):
            assert lazy.inspect(store).row(-1).passages[0].first_line == passing[len(store) - 1]["id"] + 1


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "parquet", "dataset"])
def test_a_sample_takes_from_all_files_whatever_the_workers(tmp_path, tiny, kind):
    data, known = corpus(tmp_path, kind), {tuple(ids): n for n, ids in enumerate(stored(tiny, texts_of(ROWS)))}
    total = sum(map(len, known))

    def sample(seed, budget=total // 5, **options):
        return [
            known[tuple(ids)]
            for ids in held(lazy.tokenize(data, tiny, max_tokens=budget, shuffle_seed=seed, **options))
        ]

    first = sample(1)
    assert {number // 3000 for number in first} == {0, 1, 2, 3} and len(set(first)) == len(first)
    assert first == sample(1, num_proc=2, cache_dir=tmp_path / "other") != sample(2)
    assert sorted(sample(1, total + 1)) == list(range(len(ROWS)))
    if kind == "parquet":
        store = lazy.tokenize(data, tiny, max_tokens=total // 5, shuffle_seed=1)
        passage = lazy.inspect(store).row(-1).passages[0]
        assert (passage.file, passage.first_line) == (data[first[-1] // 3000], first[-1] % 3000 + 1)


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_a_small_budget_fetches_little_and_a_larger_one_reuses_it(hub, tiny, kind):
    rng = np.random.default_rng(0)
    rows = [{"text": rng.bytes(500).hex(), "id": n} for n in range(5000)]
    files = {f"data/{n}.{kind}": saved(rows[n:], kind) for n in range(8)}
    hub.push("owner/large", files)
    size = sum(map(len, files.values()))
    total = 8 * 5000 * len(stored(tiny, [rows[0]["text"]])[0])
    small = lazy.tokenize(dataset="owner/large", tokenizer=tiny, max_tokens=total // 100)
    assert small.report.tokens_read < total * 0.015 and hub.sent < size * 0.05
    larger = lazy.tokenize(dataset="owner/large", tokenizer=tiny, max_tokens=total // 20)
    assert larger.report.jobs - larger.report.jobs_run == small.report.jobs
    assert held(larger[: len(small)]) == held(small)


def test_row_groups_that_cannot_pass_are_not_fetched(hub, tiny):
    rng = np.random.default_rng(0)
    rows = [{"text": rng.bytes(500).hex(), "id": n} for n in range(5000)]
    hub.push("owner/large", {"a.parquet": (data := saved(rows, "parquet"))})
    store = lazy.tokenize(dataset="owner/large", tokenizer=tiny, filters=[("id", ">", 4900)])
    assert held(store) == stored(tiny, texts_of(rows[4901:])) and hub.sent < len(data) / 8


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_an_edit_within_the_budget_is_seen(tmp_path, tiny, kind, old_files):
    for text in ("first", "other"):
        file = write(tmp_path / f"a.{kind}", saved([ROWS[0] | {"text": text}, *ROWS[1:]], kind))
        assert held(lazy.tokenize(file, tiny, max_tokens=5000)[:1]) == stored(tiny, [text])


def shares(document, others, width):
    grams = {
        tuple(ids[at : at + width]) for ids in others if len(ids) >= 8 for at in range(max(len(ids) - width, 0) + 1)
    }
    return any(tuple(document[at : at + n]) in grams for at in range(len(document)) for n in range(8, width + 1))


@pytest.mark.parametrize("seed", range(4))
def test_duplicates_and_quotes_are_dropped_before_the_budget_counts(tmp_path, gpt2, seed):
    rng = random.Random(seed)

    def words(most):
        return " ".join(rng.choices(["a", "the", "of"], k=rng.randint(1, most)))

    texts, tests, width = [words(rng.choice([3, 60])) for _ in range(600)], [words(25) for _ in range(60)], 9 + seed
    others = [oracle.ids(gpt2, lead + text) for text in tests for lead in ("", " ")]
    others += [ids[1:-1] for ids in others if len(ids) < width + 2]
    distinct = stored(gpt2, dict.fromkeys(texts))
    clean = [ids for ids in distinct if not shares(ids, others, width)]
    options = {"dedupe": True, "exclude": tests, "exclude_ngram": width, "max_shard_size": 3000, "piece_size": 5000}
    store = lazy.tokenize(file := write_jsonl(tmp_path / "a.jsonl", texts), gpt2, **options)
    assert held(store) == held(pickle.loads(pickle.dumps(store))) == held(lazy.open_store(store.path)) == clean
    assert store.report.documents_dropped == {"duplicate": 600 - len(distinct), "excluded": len(distinct) - len(clean)}
    assert held(lazy.tokenize(file, gpt2, max_tokens=900, **options)) == within(clean, 900)
    for rows in (
        lazy.blocks(store, 8),
        lazy.blocks(store, 8, packing="best_fit", overflow="truncate"),
        lazy.lines(store, 8, shuffle_seed=1),
    ):
        balances(rows)
    stream = [id for ids in clean for id in ids]
    assert oracle.rows(lazy.blocks(store, 8)) == [stream[at : at + 8] for at in range(0, len(stream) - 7, 8)]


def test_long_documents_and_each_form_of_exclude(tmp_path, gpt2):
    long, question = " ".join(map(str, range(3000))), "Which of these rivers flows into the North Sea at Hamburg?"
    texts = [long, long, f"{long} {question} {long}", long + "!"]
    file = write_jsonl(tmp_path / "a.jsonl", texts)
    forms = [
        Dataset.from_dict({"n": [1], "choices": [[question]]}),
        iter([question]),
        write(tmp_path / "q.txt", question),
    ]
    for exclude in (*forms, [write_jsonl(tmp_path / "q.jsonl", [question])]):
        store = lazy.tokenize(file, gpt2, dedupe=True, exclude=exclude, max_shard_size=2000)
        assert held(store) == stored(gpt2, [long, long + "!"])
    quoted = [f'He asked "{question}" and left', f"({question})", "kept here"]
    for exclude in (
        [question],
        [tmp_path / "q.txt", forms[0][:0]],
        [forms[2], {"a": "b"}],
        {"test": forms[2]},
        {"question": [question], "answer": ["yes"]},
        [(question, 1), ["yes", "no"]],
        pd.DataFrame({"a b": [question]}),
    ):
        assert held(lazy.tokenize(pd.DataFrame({"text": quoted}), gpt2, exclude=exclude)) == stored(gpt2, quoted[2:])
    splits = {"train": file, "test": write_jsonl(tmp_path / "test.jsonl", [question])}
    lines = load_dataset("lm_lines", data_files=splits, tokenizer=gpt2, block_size=9, exclude=[question])
    assert lines.num_rows == {"train": 3, "test": 1}
    with pytest.raises(lazy.OptionError, match="no text of at least 8"):
        lazy.tokenize(file, gpt2, exclude=["too short"])


def test_rows_never_exceed_the_budget(tmp_path, tiny):
    file = write(tmp_path / "a.parquet", saved(FILES[0], "parquet"))
    options = {"data_files": file, "tokenizer": tiny, "block_size": 1000, "max_tokens": 2e4, "split": "train"}
    assert load_dataset("lm_blocks", shuffle_seed=3, **options).num_rows == 20
    lines = load_dataset("lm_lines", keep_columns=["id"], **options)
    assert 19_000 < sum(map(len, oracle.rows(lines))) <= 20_000 and list(lines["id"]) == list(range(len(lines)))
    balances(lines)
    packed = balances(load_dataset("lm_blocks", packing="best_fit", **options))
    assert (packed.documents_kept, packed.tokens_kept) == (
        len(lines),
        sum(map(len, stored(tiny, texts_of(FILES[0][: len(lines)])))),
    )
    with pytest.raises(lazy.OptionError, match="need stored tokens"):
        load_dataset("lm_blocks", streaming=True, **options)


def test_with_a_cache_in_a_bucket(tmp_path, tiny, s3):
    file = write(tmp_path / "a.parquet", saved(FILES[0][:200] * 2, "parquet"))
    options = {"max_tokens": 9000, "dedupe": True, "keep_columns": "id"}
    remote = lazy.tokenize(file, tiny, cache_dir=s3.bucket, storage_options=s3.options, **options)
    assert lazy.lines(remote, 9)[:] == lazy.lines(lazy.tokenize(file, tiny, **options), 9)[:]
