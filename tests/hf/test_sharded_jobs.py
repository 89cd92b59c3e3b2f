"""What a `ShardedBuilder` runs again, and what happens when it fails."""

import importlib
import os
import signal
import sys
import traceback
from pathlib import Path

import datasets
import psutil
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support.processes import run, start, wait_until
from tests.support.texts import write

SCRIPT = """
import glob, os, signal, time
import datasets
import hf_lazydata as lazy
from .util import shape

class Notes(lazy.ShardedBuilder):
    DIVIDE = "files"
    def _info(self):
        return datasets.DatasetInfo()
    def _split_generators(self, dl_manager):
        files = sorted(glob.glob(os.path.join(self.config.data_dir, "*.txt")))
        return [datasets.SplitGenerator("train", gen_kwargs={"files": files})]
    def _generate_examples(self, files):
        (file,) = files
        name = os.path.basename(file)[0]
        with open(os.environ["LOG"], "a") as log:
            log.write(name)
        for number, line in enumerate(open(file).read().split()):
            yield f"{name}:{number}", {"text": shape(line)}
            if name == "c":
                exec(os.environ.get("fault".upper(), ""))  # a name that is spelled out would count as a setting
"""
ROWS = ["A1", "A2", "B1", "B2", "C1", "C2", "D1", "D2"]
LOAD = """
import json, signal, sys, datasets, hf_lazydata
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
num_proc = json.loads(sys.argv[3])
ds = datasets.load_dataset(sys.argv[1], data_dir=sys.argv[2], num_proc=num_proc, split="train", trust_remote_code=True)
print(json.dumps(ds["text"][:]))
"""


class Project:
    def __init__(self, folder):
        self.script, self.data, self.log = folder / "notes", folder / "data", folder / "log"
        write(self.script / "notes.py", SCRIPT)
        write(self.script / "util.py", "shape = str.upper")
        for name in "abcd":
            write(self.data / f"{name}.txt", f"{name}1 {name}2")

    def ran(self):
        """The files generated since the last call."""
        names = "".join(sorted(self.log.read_text())) if self.log.exists() else ""
        self.log.unlink(missing_ok=True)
        return names

    def load(self, **options):
        dataset = load_dataset(str(self.script), data_dir=str(self.data), trust_remote_code=True, **options)["train"]
        return [row["text"] for row in dataset.map(lambda row: {"text": row["text"]})], self.ran()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    return Project(tmp_path)


def test_only_what_changed_runs_again(project):
    assert project.load(streaming=True) == project.load(num_proc=2) == (ROWS, "abcd")
    os.utime(project.data / "a.txt")
    assert project.load(num_proc=3) == (ROWS, "")
    assert run(LOAD, project.script, project.data, "null") == ROWS and project.ran() == ""

    before = (project.data / "b.txt").stat()
    write(project.data / "b.txt", "x1 x2")
    os.utime(project.data / "b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    write(project.data / "e.txt", "e1")
    (project.data / "a.txt").unlink()
    assert project.load() == (["X1", "X2", *ROWS[4:], "E1"], "be")

    write(project.script / "util.py", "shape = str.lower")
    assert project.load() == (["x1", "x2", "c1", "c2", "d1", "d2", "e1"], "bcde")
    write(project.script / "notes.py", SCRIPT.replace("shape(line)", "line[0]"))
    assert project.load() == project.load(download_mode="force_redownload") == ([*"xxccdde"], "bcde")


@pytest.mark.parametrize("num_proc", [None, 2])
def test_an_exception_has_its_traceback_job_and_key(project, monkeypatch, num_proc):
    monkeypatch.setenv("FAULT", "1 / 0")
    with pytest.raises(lazy.LazyDataError, match=r"item 2 of split 'train' .*c\.txt.*key 'c:0'") as caught:
        project.load(num_proc=num_proc)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert 'exec(os.environ.get("fault"' in "".join(traceback.format_exception(caught.value))
    monkeypatch.delenv("FAULT")
    project.ran()
    rows, ran = project.load()
    assert rows == ROWS and "c" in ran and len(ran) < 4


def test_a_killed_worker_is_an_error(project, monkeypatch):
    monkeypatch.setenv("FAULT", "os.kill(os.getpid(), signal.SIGKILL)")
    with pytest.raises(lazy.LazyDataError, match=r"killed by signal 9 .* item 2"):
        project.load(num_proc=2)


@pytest.mark.parametrize(("sent", "num_proc"), [(signal.SIGKILL, 2), (signal.SIGINT, 2), (signal.SIGINT, "null")])
def test_after_a_crash_only_unfinished_jobs_run(project, cache, sent, num_proc):
    process = start(LOAD, project.script, project.data, num_proc, FAULT="time.sleep(100)")
    finished = 3 if num_proc == 2 else 2
    wait_until(lambda: len(list(cache.glob("*/jobs/*"))) == finished and "c" in project.log.read_text())
    children = psutil.Process(process.pid).children()
    workers = [each for each in children if "resource_tracker" not in str(each.as_dict(["cmdline"]))]
    process.send_signal(sent)
    process.communicate(timeout=30)  # this waits for the workers too, which hold the same pipes
    assert process.returncode != 0 and len(workers) == (2 if num_proc == 2 else 0)
    project.ran()
    assert project.load() == (ROWS, "c" if num_proc == 2 else "cd")


def test_an_input_that_changes_meanwhile_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("FAULT", "os.system(f'echo y1 > {file}')")
    with pytest.raises(lazy.LazyDataError, match=r"c\.txt changed while"):
        project.load()
    monkeypatch.delenv("FAULT")
    write(project.data / "c.txt", "c1 c2")
    assert project.load() == (ROWS, "abccd")


def test_one_progress_bar(project, capsys):
    datasets.enable_progress_bars()
    try:
        load_dataset(str(project.script), data_dir=str(project.data), trust_remote_code=True, num_proc=2)
    finally:
        datasets.disable_progress_bars()
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and "8.00 examples" in shown


NOTEBOOK = """
import json, os, sys, multiprocessing, datasets, hf_lazydata as lazy
multiprocessing.set_start_method(sys.argv[1])
FACTOR = int(sys.argv[2])

def scaled(number):
    return number * FACTOR

class Numbers(lazy.ShardedBuilder):
    DIVIDE = "numbers"
    def _info(self):
        return datasets.DatasetInfo()
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"numbers": [1, 2, 3]})]
    def _generate_examples(self, numbers):
        yield 0, {"n": scaled(numbers[0]), "pid": os.getpid()}

lazy.register("numbers", Numbers)
print(json.dumps(datasets.load_dataset("numbers", split="train", num_proc=2).to_dict()))
"""


MARKING = """
import datasets, hf_lazydata as lazy
from constants import PREFIX

class Marking(lazy.ShardedBuilder):
    def _info(self):
        return datasets.DatasetInfo()
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"labels": self.LABELS})]
    def _generate_examples(self, labels):
        yield 0, {"text": PREFIX + open(self.config.data_files["train"][0]).read() + self.SUFFIX}
"""


def test_a_class_of_a_notebook():
    spawned, reused, changed = run(NOTEBOOK, "spawn", 2), run(NOTEBOOK, "fork", 2), run(NOTEBOOK, "fork", 3)
    assert spawned["n"] == [2, 4, 6] and len(set(spawned["pid"])) == 2
    assert reused == spawned and changed["n"] == [3, 6, 9]


def test_a_registered_class_follows_its_helper_modules(project, monkeypatch):
    monkeypatch.syspath_prepend(project.script.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for case in ("upper", "title", "lower"):
        write(project.script / "util.py", f"def shape(text):\n    return (text + 'x').{case}()")
        lazy.register("notes", importlib.import_module("notes.notes").Notes)
        found = load_dataset("notes", data_dir=str(project.data), split="train", max_shard_size="1KB")
        assert found[0]["text"] == getattr("a1x", case)() and Path(found.cache_files[0]["filename"]).exists()
        for name in ("notes", "notes.notes", "notes.util"):
            del sys.modules[name]


def test_constants_class_settings_and_data_files_count(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(tmp_path / "marking.py", MARKING)
    labels = write(tmp_path / "labels", "")

    def load(prefix, suffix, text):
        write(tmp_path / "constants.py", f"PREFIX = {prefix!r}")
        cls = importlib.import_module("marking").Marking
        cls.SUFFIX, cls.LABELS = suffix, labels
        lazy.register("marking", cls)
        found = load_dataset("marking", data_files=write(tmp_path / f"{text}.txt", text), split="train")[0]["text"]
        del sys.modules["marking"], sys.modules["constants"]
        return found

    assert [load(*case) for case in ("<>a", "(>a", "()a", "()b")] == ["<a>", "(a>", "(a)", "(b)"]


class Complete(lazy.ShardedBuilder):
    _info = _split_generators = print


@pytest.mark.parametrize(
    ("name", "cls", "message"),
    [
        ("json", Complete, "belongs to a built-in builder"),
        ("lm_blocks", Complete, "belongs to a built-in builder"),
        ("a/b", Complete, "made of letters"),
        ("ok", dict, "takes a subclass of DatasetBuilder"),
        ("ok", lazy.ShardedBuilder, "has yet to define _info and _split_generators"),
    ],
)
def test_register_refuses_what_cannot_load(name, cls, message):
    lazy.register("complete", Complete)
    with pytest.raises(lazy.OptionError, match=message):
        lazy.register(name, cls)
