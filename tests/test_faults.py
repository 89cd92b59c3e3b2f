"""Real processes that are killed, starved or crowded. Each test ends with the rows of a clean build."""

import json
import os
import random
import resource
import signal
import subprocess
import tempfile
import time
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.builds import Build
from tests.support.command import command
from tests.support.processes import run, wait_until
from tests.support.texts import documents, write, write_jsonl
from tests.support.tokenizers import GPT2, load

TEXTS = documents(0, 6000)
SMALL = {"piece_size": 8000}


@cache
def expected():
    return oracle.blocks(load("llama3"), TEXTS, 64)


def fill(folder):
    write_jsonl(folder / "corpus.jsonl", TEXTS)
    load("llama3").save_pretrained(folder / "tokenizer")
    return folder


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path)


def finished(folder):
    return list(folder.glob("cache/*/jobs/*"))


def shards(folder):
    return sorted(folder.glob("cache/*/jobs/*/*.arrow"))


def started(folder):
    return [line.split() for line in (folder / "log").read_text().splitlines()] if (folder / "log").exists() else []


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("seed", range(3))
def test_killed_at_random_moments(folder, sent, seed):
    rng = random.Random(seed)
    for attempt in range(3):
        goal = len(finished(folder)) + rng.randint(1, 10)
        build = Build(folder, f"killed{attempt}", num_proc=rng.choice([None, 2, 3]), **SMALL)
        wait_until(lambda goal=goal: len(finished(folder)) >= goal)
        time.sleep(rng.random() / 500)
        # Ctrl-C reaches the whole group; kill -9 leaves the workers behind.
        (os.killpg if sent == signal.SIGINT else os.kill)(build.process.pid, sent)
        build.wait()
        assert build.process.exitcode != 0 and not list(folder.glob("cache/*/stores/*/manifest.json"))
    done = len(finished(folder))
    result = Build(folder, num_proc=4, **SMALL).result()
    assert result["rows"] == expected() and 0 < result["ran"] <= result["jobs"] - done


def stall(build):
    """Lets the first two jobs through. Every later one hangs, with its lock held and its shard written."""
    from hf_lazydata.tokenizing.text import Tokenize

    run, turns = Tokenize.__call__, count()

    def stalling(task, piece, writer, advance):
        turn = next(turns)  # one step, so that threads cannot draw the same
        facts = run(task, piece, writer, advance)
        return facts if turn < 2 else time.sleep(100)

    Tokenize.__call__ = stalling


def test_eight_processes_start_cold_and_the_builder_is_killed(folder):
    first = Build(folder, "first", stall, **SMALL)
    wait_until(lambda: len(started(folder)) >= 3 and len(finished(folder)) == 2)
    others = [Build(folder, f"rank{rank}", **SMALL) for rank in range(1, 8)]
    wait_until(lambda: len(finished(folder)) > 60)
    assert all(build.process.is_alive() for build in others)
    first.process.kill()
    results = [build.result() for build in others]
    assert all(result["rows"] == expected() for result in results)
    assert sum(result["ran"] for result in results) == results[0]["jobs"] - 2
    again = {key for key, times in Counter(key for _, key in started(folder)).items() if times > 1}
    own = {key for name, key in started(folder) if name == "first"}
    assert again < own and len(own - again) == 2


def full_disk(build):
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_full_disk_says_so(folder, num_proc):
    assert (
        "the disk is full" in Build(folder, "full", full_disk, piece_size="300KB", num_proc=num_proc).result()["error"]
    )
    assert Build(folder, piece_size="300KB").result()["rows"] == expected()


def test_missing_and_cut_files_are_rebuilt(folder):
    Build(folder, **SMALL).result()
    missing, cut, no_end, unreceipted = shards(folder)[:4]
    missing.unlink()
    os.truncate(cut, 100)
    os.truncate(no_end, no_end.stat().st_size - 8)
    os.truncate(unreceipted.with_name("receipt.json"), 20)
    os.truncate(next(folder.glob("cache/*/stores/*/manifest.json")), 20)
    result = Build(folder, **SMALL).result()
    assert (result["rows"], result["ran"]) == (expected(), 4)


def flip(shard):
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)


def test_verify_finds_a_flipped_byte(folder, capsys):
    Build(folder, **SMALL).result()
    assert command(capsys, "verify")[0] == 0
    flip(shard := shards(folder)[7])
    for place in ([], [folder / "cache"], folder.glob("cache/*/stores/*")):
        code, output = command(capsys, "verify", *place)
        assert code == 1 and str(shard) in output and "1 damaged" in output
    command(capsys, "verify", "--repair")
    result = Build(folder, **SMALL).result()
    assert (result["rows"], result["ran"]) == (expected(), 1) and command(capsys, "verify")[0] == 0


def test_damage_is_not_copied_into_written_rows(folder, tiny):
    store = lazy.tokenize(folder / "corpus.jsonl", tiny)
    flip(store.shards[0])
    with pytest.raises(lazy.LazyDataError, match="verify --repair"):
        lazy.lines(store, 16)


def test_a_job_that_lost_power_before_its_flush_is_checked(folder):
    Build(folder, **SMALL).result()
    for shard in shards(folder)[:2]:
        write(shard.with_name("unflushed"), "an earlier boot")
    flip(shards(folder)[0])
    result = Build(folder, **SMALL).result()
    assert (result["rows"], result["ran"]) == (expected(), 1)


def without_privileges(build):
    if os.geteuid() == 0:  # root may write anywhere. What it has to import may be closed to others, so build first.
        build()
        os.setuid(65534)


def test_a_finished_cache_opens_read_only():
    with tempfile.TemporaryDirectory() as name:
        folder = fill(Path(name))
        Build(folder).result()
        os.utime(folder / "corpus.jsonl")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        subprocess.run(["chmod", "-R", "a-w", folder / "cache"], check=True)
        result = Build(folder, "reader", without_privileges).result()
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert (result["rows"], result["ran"]) == (expected(), 0)


def test_a_finished_cache_opens_offline(folder, gpt2):
    options = {"data_files": str(folder / "corpus.jsonl"), "tokenizer": GPT2, "block_size": 64, "split": "train"}
    last = load_dataset("lm_blocks", **options)[-1]
    code = """
        import json, socket, sys, datasets, hf_lazydata as lazy
        socket.socket.connect = None
        dataset = datasets.load_dataset("lm_blocks", **json.loads(sys.argv[1]))
        print(json.dumps([dataset[-1], lazy.inspect(dataset).jobs_run]))
    """
    assert run(code, json.dumps(options), HF_HUB_OFFLINE="1") == [last, 0]


@pytest.mark.parametrize("record", ["manifest.json", "receipt.json"])
def test_a_newer_format_is_refused_by_name(folder, record):
    Build(folder).result()
    path = next(folder.rglob(record))
    path.write_text(json.dumps({"format_version": 2, "laid_out": "differently"}))
    assert f"{path} has format version 2" in Build(folder).result()["error"]
    assert "differently" in path.read_text()


def test_token_offsets_past_two_to_the_32(tmp_path, tiny):
    """The same file many times over is one job, so this store of billions of tokens takes a few MB."""
    ids = [id for row in oracle.blocks(tiny, TEXTS, 10**9, drop_last=False) for id in row]
    path = write_jsonl(tmp_path / "a.jsonl", TEXTS * 12)
    copies = 2**32 // (12 * len(ids)) + 2
    store = lazy.tokenize([path] * copies, tiny)
    dataset = lazy.blocks(store, 1000)
    assert store.report.tokens_kept == copies * 12 * len(ids) and len(dataset) == store.report.tokens_kept // 1000
    for row in (2**31 // 1000, 2**31 // 1000 + 1, 2**32 // 1000, 2**32 // 1000 + 1, len(dataset) - 1):
        assert dataset[row]["input_ids"] == [ids[at % len(ids)] for at in range(row * 1000, row * 1000 + 1000)]
