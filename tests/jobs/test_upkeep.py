import gc
import os
import pickle

import pytest

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.builds import Build
from tests.support.command import command
from tests.support.processes import wait_until
from tests.support.texts import documents, write, write_jsonl
from tests.test_faults import SMALL, expected, fill, stall, started

TEXTS = documents(0, 300)


@pytest.fixture
def corpus(tmp_path):
    return [write_jsonl(tmp_path / f"{index}.jsonl", TEXTS[index::3]) for index in range(3)]


def files(cache):
    return sorted(str(path.relative_to(cache)) for path in cache.rglob("*") if path.is_file())


def test_prune_spares_what_is_in_use_and_what_is_not_ours(corpus, tiny, cache, capsys):
    held = lazy.lines(lazy.tokenize(corpus[:2], tiny, piece_size=5000), 32).shuffle(seed=0)
    unused = lazy.tokenize(corpus[1:], tiny, piece_size=5000)
    foreign = [unused.path / "notes.txt", unused.shards[-1].with_name("mine.arrow"), cache / "json/data.arrow"]
    foreign += [unused.location.work / "mine.tmp", unused.location.root / "jobs/mine/00000.arrow"]
    for path in foreign:
        write(path, "not ours")
    del unused
    gc.collect()
    listing = command(capsys, "cache", "list")[1]
    assert listing.count("in use") == 2 and corpus[1] in listing

    before = files(cache)
    assert "Would free" in command(capsys, "cache", "prune", "--all", "--dry-run")[1]
    assert set(before) <= {*files(cache), *(name for name in before if name.endswith("unflushed"))}
    assert "1 removed, 2 kept (2 as in use)" in command(capsys, "cache", "prune", "--all")[1]
    assert sorted(oracle.rows(pickle.loads(pickle.dumps(held)))) == sorted(
        oracle.lines(tiny, TEXTS[::3] + TEXTS[1::3], 32)
    )

    del held
    gc.collect()
    command(capsys, "cache", "prune", "--all")
    ours = [name for name in files(cache) if "/cache-" not in name and name != "hf_lazydata/gate"]
    assert ours == sorted(str(path.relative_to(cache)) for path in foreign)


def test_prune_by_age_and_by_name(corpus, tiny, capsys):
    old, named, kept = (lazy.tokenize(path, tiny).path for path in corpus)
    gc.collect()
    os.utime(old / "lease", (0, 0))
    assert "0 removed" in command(capsys, "cache", "prune")[1]
    assert command(capsys, "cache", "prune", "nonsense")[0] == 1
    command(capsys, "cache", "prune", named.name[:12], "--older-than", 30)
    assert [path.exists() for path in (old, named, kept)] == [False, False, True]
    assert [lazy.tokenize(path, tiny).report.jobs_run for path in corpus] == [1, 1, 0]


def test_leftovers_go_once_their_build_is_dead_and_its_finished_jobs_stay(tmp_path, cache, capsys):
    build = Build(fill(tmp_path), "killed", stall, num_proc=1, **SMALL)
    wait_until(lambda: len(started(tmp_path)) >= 3 and list(cache.glob("*/work/*.tmp/*.arrow")))
    wait_until(lambda: len(list(cache.glob("*/jobs/*"))) == 2)
    command(capsys, "cache", "prune", "--all")
    assert list(cache.glob("*/work/*.tmp"))
    build.process.kill()
    build.wait()
    assert "unfinished" in command(capsys, "cache", "list")[1]
    command(capsys, "cache", "prune")
    assert not list(cache.glob("*/work/*"))
    result = Build(tmp_path, **SMALL).result()
    assert result["rows"] == expected() and result["ran"] == result["jobs"] - 2
