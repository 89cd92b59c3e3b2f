"""A cache that ranks, users and machines share, and damage in it."""

import gc
import mmap
import os
import pickle
import shutil
import tempfile
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

import datasets
import psutil
import pytest

import hf_lazydata as lazy
from hf_lazydata.io import files, locks
from tests.support import oracle
from tests.support.builds import Build
from tests.support.command import command
from tests.support.processes import wait_until
from tests.support.texts import documents, write, write_jsonl

TEXTS = documents(0, 300)


class Numbers(lazy.ShardedBuilder):
    def _info(self):
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train")]

    def _generate_examples(self):
        yield from enumerate([{"input_ids": [7] * 64, "name": self.config.description or ""}] * 100)


def flip(path):
    data = bytearray(Path(path).read_bytes())
    data[len(data) * 2 // 3] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("how", ["repair", "force"])
@pytest.mark.parametrize("builder", ["lm_blocks", "sevens"])
def test_damage_reaches_no_export_and_outlives_no_repair(tmp_path, tiny, cache, capsys, builder, how):
    lazy.register("sevens", Numbers)
    options = {"data_files": write_jsonl(tmp_path / "a.jsonl", TEXTS), "tokenizer": tiny, "block_size": 16}

    def load(**more):
        return datasets.load_dataset(builder, split="train", **(options if builder == "lm_blocks" else {}), **more)

    right = load().to_list()
    flip(next(cache.glob("*/jobs/*/*.arrow")))
    damaged = load()
    assert damaged.map(dict).to_list() != right
    for rows in [damaged, damaged.shuffle(), lazy.mix([damaged.select_columns("input_ids")], [1])][
        : 2 + (builder != "sevens")
    ]:
        with pytest.raises(lazy.LazyDataError, match="is damaged"):
            lazy.export(rows, tmp_path / "out")
    command(capsys, "verify", "--repair") if how == "repair" else load(download_mode="force_redownload")
    assert load().map(dict).to_list() == right


def no_locks(build):
    def refuse(*arguments):
        raise OSError(524, "Unknown error 524")

    locks.fcntl.flock = refuse


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("prepare", [None, no_locks])
def test_ranks_at_once(tmp_path, tiny, prepare, force):
    tiny.save_pretrained(tmp_path / "tokenizer")
    path = write_jsonl(tmp_path / "corpus.jsonl", TEXTS)
    options = {"piece_size": 2000, **({"download_mode": "force_redownload"} if force else {})}
    if force:
        first = lazy.tokenize(path, str(tmp_path / "tokenizer"), cache_dir=tmp_path / "cache", piece_size=2000)
        pickled, inodes = pickle.dumps(lazy.blocks(first, 64)), [shard.stat().st_ino for shard in first.shards]
    builds = [Build(tmp_path, str(rank), prepare, **options) for rank in range(5)]
    while force and any(each.process.is_alive() for each in builds):
        assert pickle.loads(pickled)[-1]["input_ids"] == oracle.blocks(tiny, TEXTS, 64)[-1]
    assert [each.result()["rows"] for each in builds] == [oracle.blocks(tiny, TEXTS, 64)] * 5
    assert not force or [shard.stat().st_ino for shard in first.shards] == inodes


def in_a_child(action):
    if not (child := os.fork()):
        try:
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return child


def test_a_forked_child_keeps_no_lock(tmp_path):
    with locks.acquire(tmp_path / "lock"):
        child = in_a_child(lambda: ((tmp_path / "started").touch(), time.sleep(60)))
        wait_until((tmp_path / "started").exists)
    found = locks.try_acquire(tmp_path / "lock")
    psutil.Process(child).kill()
    assert found is not None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_one_users_umask_locks_no_other_out(tiny, tmp_path, capsys):
    lazy.lines(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny), 8)  # imports all, while it may
    command(capsys, "cache", "list")
    with tempfile.TemporaryDirectory() as folder:
        (shared := Path(folder)).chmod(0o777)
        own = {name: write_jsonl(shared / f"{name}.jsonl", [name, *TEXTS]) for name in ("private", "open", "later")}

        def as_user(user, umask, name):
            def act():
                os.setgid(user), os.setuid(user), os.umask(umask)
                store = lazy.tokenize(own[name], tiny, cache_dir=shared)
                assert oracle.rows(lazy.lines(store, 8)) == oracle.lines(tiny, [name, *TEXTS], 8)
                for words in (["cache", "list"], ["verify"], ["cache", "prune"]):
                    assert command(capsys, *words, "--cache-dir", shared)[0] == 0

            return os.waitpid(in_a_child(act), 0)[1]

        assert as_user(2001, 0o077, "private") == as_user(2002, 0, "open") == 0
        own["open"] = shutil.copy(own["open"], shared / "renamed.jsonl")  # its manifest is then written again
        assert as_user(2001, 0o077, "open") == as_user(2002, 0, "open") == as_user(2002, 0, "later") == 0


def test_a_fuse_mount_may_number_its_files_anew(tmp_path, monkeypatch):
    path = write(tmp_path / "a.txt", "one")
    assert files.Stamp.of(path).inode
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path), fstype="fuse.s3"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(files, "_renumbers", {})
    assert (stamp := files.Stamp.of(path)).inode == 0 and stamp.vouches


def test_an_edit_through_an_open_mapping(tmp_path, tiny):
    with open(path := write(tmp_path / "a.txt", "the keeper"), "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for word in ("one", "two"):
            mapped[:3] = word.encode()
            assert oracle.rows(lazy.lines(lazy.tokenize(path, tiny), 64)) == oracle.lines(tiny, [f"{word} keeper"], 64)


def test_a_builders_lease_lasts_as_long_as_its_rows(capsys):
    lazy.register("sevens", Numbers)
    kept = datasets.load_dataset("sevens", split="train").select(range(5))
    gc.collect()
    before = psutil.Process().num_fds()
    for number in range(10):
        datasets.load_dataset("sevens", description=str(number))
    gc.collect()
    assert psutil.Process().num_fds() <= before + 1
    assert "10 removed, 1 kept (1 as in use)" in command(capsys, "cache", "prune", "--all")[1]
    assert pickle.loads(pickle.dumps(kept))["input_ids"][:] == [[7] * 64] * 5


def test_too_many_shards_are_refused_before_the_work(tmp_path, tiny, cache, monkeypatch):
    monkeypatch.setattr("hf_lazydata.jobs.writer.most_mapped_files", lambda: 5)
    lazy.register("sevens", Numbers)
    with pytest.raises(lazy.OptionError, match="Raise max_shard_size"):
        lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), tiny, max_shard_size=1000)
    with pytest.raises(lazy.OptionError, match="Raise max_shard_size"):
        datasets.load_dataset("sevens", max_shard_size=1000)
    assert not list(cache.glob("*/jobs/*"))
