"""A cache in a bucket, and reading it through the shard cache."""

import json
import pickle
import random
from contextlib import nullcontext

import datasets
import pytest
from datasets import load_dataset
from torch.utils.data import DataLoader

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.chats import chats, write_chats
from tests.support.command import command
from tests.support.texts import documents, write, write_jsonl
from tests.support.tokenizers import SMOLLM

TEXTS = documents(0, 300)
TEXTS[100:100] = [" ".join(TEXTS[:150])]  # it spans several shards


@pytest.fixture
def build(s3, tiny, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", TEXTS)
    options = {"cache_dir": s3.bucket, "storage_options": s3.options, "max_shard_size": 6000, "piece_size": 12_000}
    return lambda **more: lazy.tokenize(path, tiny, **options | more)


def copies(cache):
    return sum(file.stat().st_size for file in (cache / "hf_lazydata/copies").iterdir())


def test_rows_equal_a_local_build_and_nothing_is_renamed(build, s3, tiny):
    store = build(num_proc=2)
    assert store.path.startswith(f"{s3.bucket}/hf_lazydata/stores/") and store.report.jobs_run == store.report.jobs > 2
    for receipt in s3.fs.glob(f"{s3.bucket}/hf_lazydata/jobs/*/receipt.json"):
        assert s3.asked("PUT", receipt.removesuffix("receipt.json"))[-1][1].endswith("receipt.json")
    assert s3.asked("PUT", "")[-1][1].endswith("manifest.json") and not s3.asked("DELETE", "")
    assert oracle.rows(lazy.blocks(store, 32)) == oracle.blocks(tiny, TEXTS, 32)
    s3.requests.clear()
    assert oracle.rows(lazy.lines(again := build(), 9)) == oracle.lines(tiny, TEXTS, 9) and again.report.jobs_run == 0
    assert not s3.asked("PUT", "") and not s3.asked("GET", r"\.arrow")


def test_a_job_without_its_receipt_or_a_shard_runs_again(build, s3, tiny):
    s3.fail(500, "PUT", "receipt.json", times=999, after=2)
    with pytest.raises(ConnectionError, match="Finished jobs are kept"):
        build()
    assert not s3.fs.glob(f"{s3.bucket}/**/manifest.json")
    s3.faults.clear()
    s3.fail(503, "PUT", r"\.arrow", times=2)
    store = build()
    assert store.report.jobs_run == store.report.jobs - 2
    s3.fs.rm(store.shards[3])
    with pytest.raises(OSError, match="is missing"):
        list(store)
    store = build()
    assert store.report.jobs_run == 1 and oracle.rows(lazy.blocks(store, 32)) == oracle.blocks(tiny, TEXTS, 32)


def test_a_damaged_shard_is_never_served(build, s3):
    store = build()
    s3.fs.pipe(store.shards[0], s3.fs.cat(store.shards[0]).replace(b"\x01\x01", b"\x02\x01", 1)[:-1] + b"x")
    for read in (lambda: store[0], lambda: lazy.blocks(store, 32)):
        with pytest.raises(OSError, match="is damaged"):
            read()


def test_random_access_stays_within_the_shard_cache(build, s3, tiny, cache):
    store = lazy.open_store(str(build().path), storage_options=s3.options, shard_cache_size=15_000)
    expected = [ids for text in TEXTS for ids in oracle.blocks(tiny, [text], 10**6, drop_last=False)]
    flat, rng = [id for ids in expected for id in ids], random.Random(0)
    assert len(store) == len(expected) and store.num_tokens == len(flat) and not s3.asked("GET", r"\.arrow")
    assert sum(lazy.inspect(store).shard_bytes) > 2 * 15_000 and not s3.asked("GET", r"\.arrow")
    for index in [100, 101, 99, 0, -1, *rng.sample(range(len(expected)), 30)]:
        start = rng.randrange(len(flat) - 5000)
        assert store[index].tolist() == expected[index] and copies(cache) <= 15_000
        assert store.tokens(start, start + 5000).tolist() == flat[start : start + 5000]
    assert store.lengths.tolist() == list(map(len, expected))
    assert [ids.tolist() for ids in pickle.loads(pickle.dumps(store[95:105]))] == expected[95:105]
    with pytest.raises(lazy.OptionError, match="streaming=True"):
        next(iter(lazy.Loader(store, 4)))
    roomy = lazy.open_store(store.path, storage_options=s3.options)
    assert next(iter(lazy.Loader(roomy[1:], 1, shuffle=False)))["input_ids"].tolist() == expected[1:2]


@pytest.mark.parametrize(
    "options",
    [{}, {"drop_last": False}, {"seq_lengths": True}, {"special_tokens": "none"}, {"stride": 20}, {"lines": True}],
    ids=str,
)
@pytest.mark.parametrize("block_size", [33, 4000])
def test_a_stream_has_the_rows_of_the_dataset(build, cache, options, block_size):
    store, options = build(shard_cache_size=15_000), dict(options)
    make = lazy.lines if options.pop("lines", False) else lazy.blocks
    if "stride" in options:
        options["stride"] = block_size - 13
    assert list(make(store, block_size, streaming=True, **options)) == list(make(store, block_size, **options))
    assert copies(cache) <= 15_000


def test_training_reads_each_shard_once_in_any_order(build, s3, tiny, cache):
    store = build(shard_cache_size=20_000)
    stream = lazy.blocks(store, 16, streaming=True)
    assert stream.num_shards == len(store.shards)
    shuffled = stream.shuffle(seed=1, buffer_size=50)
    found = [row["input_ids"] for row in DataLoader(shuffled, batch_size=None, num_workers=2)]
    expected = oracle.blocks(tiny, TEXTS, 16)
    assert found != expected and sorted(found) == sorted(expected) and copies(cache) <= 20_000
    whole = [asked for _, _, asked in s3.asked("GET", r"\.arrow") if asked.startswith("bytes=0-") and len(asked) > 11]
    assert len(whole) <= len(store.shards) + 3  # the workers share a cache of three shards, and divide one shard
    rows = iter(stream)
    first, state = [next(rows)["input_ids"] for _ in range(500)], stream.state_dict()
    (resumed := lazy.blocks(store, 16, streaming=True)).load_state_dict(state)
    assert first + oracle.rows(resumed) == expected


def test_the_readers_of_a_worker_never_divide_a_shard(build):
    stream = lazy.blocks(build(), 16, streaming=True)._ex_iterable
    for worker in range(2):
        share = stream.shard_data_sources(2, worker, contiguous=False)
        readers = [share.shard_data_sources(share.num_shards, index) for index in range(share.num_shards)]
        assert len(readers) > 2 and [part for reader in readers for part in reader._parts] == share._parts


@pytest.mark.parametrize("streaming", [False, True])
def test_load_dataset(s3, tiny, tmp_path, streaming):
    options = {"data_files": write_jsonl(tmp_path / "a.jsonl", TEXTS), "tokenizer": tiny, "block_size": 32}
    options |= {"cache_dir": s3.bucket, "storage_options": s3.options, "streaming": streaming}
    dataset = load_dataset("lm_blocks", split="train", **options)
    assert oracle.rows(dataset) == oracle.blocks(tiny, TEXTS, 32) and s3.fs.glob(f"{s3.bucket}/**/manifest.json")
    assert lazy.inspect(dataset).row(0).passages[0].file == options["data_files"]


def test_chats(s3, tmp_path):
    options = {"data_files": write_chats(tmp_path / "a.jsonl", chats(0, 20)), "tokenizer": SMOLLM, "block_size": 900}
    remote = load_dataset("lm_chat", split="train", cache_dir=s3.bucket, storage_options=s3.options, **options)
    assert list(remote) == list(load_dataset("lm_chat", split="train", cache_dir=str(tmp_path / "own"), **options))


class Words(lazy.ShardedBuilder):
    DIVIDE = "urls"

    def _info(self):
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"urls": self.config.description.split()})]

    def _generate_examples(self, urls):
        import fsspec

        with fsspec.open(urls[0], "rt", **self.storage_options["s3"]) as file:
            yield from enumerate({"word": word} for word in file.read().split())


def test_a_sharded_builder_follows_remote_files_and_builds_in_a_bucket(s3, tmp_path):
    urls = [f"{s3.bucket}/{name}.txt" for name in "ab"]
    for last in ("three", "other"):
        s3.fs.pipe(dict(zip(urls, [b"one two", last.encode()], strict=True)))
        builder = Words(cache_dir=s3.bucket, storage_options={"s3": s3.options}, description=" ".join(urls))
        builder.download_and_prepare()
        assert builder.as_dataset("train")["word"][:] == ["one", "two", last]
    assert len(s3.fs.glob(f"{s3.bucket}/hf_lazydata/jobs/*/receipt.json")) == 3
    builder.download_and_prepare(f"{s3.bucket}/out", file_format="parquet")
    assert (
        s3.asked("PUT", "/out/")[-1][1].endswith("dataset_info.json")
        and len(s3.fs.glob(f"{s3.bucket}/out/*.parquet")) == 2
    )


class Downloaded(Words):
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"urls": [dl_manager.download(self.config.description)]})]


@pytest.mark.parametrize("cls", [Words, Downloaded])
def test_a_builder_never_keeps_the_rows_of_another_version(s3, cls):
    def words():
        builder = cls(storage_options={"s3": s3.options}, description=url)
        builder.download_and_prepare()
        return builder.as_dataset("train")["word"][:]

    s3.fs.pipe(url := f"{s3.bucket}/a.txt", b"one")
    s3.fail(lambda: s3.fs.pipe(url, b"two"), "HEAD", "a.txt", after=2 if cls is Words else 1)
    with pytest.raises(lazy.LazyDataError, match="changed while") if cls is Words else nullcontext():
        words()
    for text in ("one", "two", "one"):
        s3.fs.pipe(url, text.encode())
        assert words() == [text]


def test_the_command(s3, tiny, tmp_path, capsys, cache):
    tiny.save_pretrained(tmp_path / "tokenizer")
    path, storage = write(tmp_path / "a.txt", "\n".join(TEXTS)), ["--storage-options", json.dumps(s3.options)]
    options = ["--tokenizer", tmp_path / "tokenizer", "--block-size", 32, "--cache-dir", s3.bucket]
    code, output = command(capsys, "build", path, *options, *storage)
    assert code == 0 and not s3.asked("GET", r"\.arrow")
    assert command(capsys, "export", output.split()[-1], f"{s3.bucket}/out", "--block-size", 32, *storage)[0] == 0
    found = datasets.load_from_disk(f"{s3.bucket}/out", storage_options=s3.options)["train"]
    assert oracle.rows(found) == oracle.blocks(tiny, ["\n".join(TEXTS)], 32)
    assert "a.txt:1" in command(capsys, "inspect", f"{s3.bucket}/out", "--row", 0, *storage)[1]
