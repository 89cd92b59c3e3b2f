"""A builder's rows follow whatever it reads, and are not made again while that stays the same."""

import importlib
import os
import sqlite3
import sys

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_lazydata.io import watching
from tests.support.texts import write

SCRIPT = """
import dataclasses, functools, glob, importlib, os, sqlite3
import datasets, hf_lazydata as lazy, pyarrow.parquet as pq
from datasets.data_files import DataFilesPatternsDict
{top}
MORE = os.path.abspath("more/*")

@dataclasses.dataclass
class Config(datasets.BuilderConfig):
    extra: str = None

class Notes({base}):
    BUILDER_CONFIG_CLASS = Config
    {attributes}
    def _info(self):
        return datasets.DatasetInfo()
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", {{"parts": [0, 1], "given": {given}}})]
    def _generate_examples(self, parts, given):
        {before}
        for part in parts:
            yield part, {{"text": {text}, "run": os.urandom(8)}}
"""


def file(name, form="{}"):
    return lambda folder, text: write(folder / name, form.format(text))


def added(folder, text):
    for old in folder.glob("more/*"):
        old.unlink()
    write(folder / f"more/{text}.txt", text)


def indexed(folder, text):
    write(folder / "data/index", "a.parquet")
    pq.write_table(pa.table({"text": [text]}), folder / "data/a.parquet")


def in_the_log(folder, text, held=[]):  # noqa: B006
    """A connection that stays open keeps the log from reaching the database."""
    held.append(connection := sqlite3.connect(folder / "a.db", isolation_level=None))
    connection.executescript(f"pragma journal_mode=wal; drop table if exists t; create table t as select '{text}' a")


def module(name):
    def edit(folder, text):
        write(folder / f"{name.replace('.', '/')}.py", f"TEXT = {text!r}")
        for each in [each for each in sys.modules if each.startswith(("watched_", "hf_lazydata.hf.scripts.loaded."))]:
            del sys.modules[each]  # as in a new process
        watching._running.clear()
        importlib.invalidate_caches()

    return edit


def setting(folder, text):
    write(folder / "watched_settings.py", "TEXT = None")
    importlib.import_module("watched_settings").TEXT = text


def in_a_subfolder(folder, text):
    for name in ("one", "two", "six"):
        (folder / "parts" / name).mkdir(parents=True, exist_ok=True)
        (folder / "parts" / name / "a.txt").unlink(missing_ok=True)
    write(folder / "parts" / text / "a.txt", text)


def elsewhere(folder, text):
    write(folder / text / "data/a.txt", text)
    os.chdir(folder / text)


def variable(folder, text):
    os.environ["WATCHED"] = text


GLOBBED = "''.join(open(each).read() for each in glob.glob({}))"
ONCE = "@functools.cached_property\n    def text(self): return open('a.txt').read()"
DEFAULT_FILES = 'BUILDER_CONFIGS = [Config("a", data_files=DataFilesPatternsDict.from_patterns(dict(train=[MORE])))]'
CASES = {
    "an index": (indexed, {"text": "pq.read_table('data/' + open('data/index').read())['text'][0].as_py()"}),
    "a config option": (file("extra.txt"), {"text": "open(self.config.extra).read()"}),
    "an attribute": (file("a.txt"), {"attributes": "PATH = 'a.txt'", "text": "open(self.PATH).read()"}),
    "a glob": (added, {"given": "'more/*'", "text": GLOBBED.format("given")}),
    "SQLite": (in_the_log, {"text": "sqlite3.connect('a.db').execute('select a from t').fetchone()[0]"}),
    "read at import": (file("a.txt"), {"top": "TEXT = open('a.txt').read()", "text": "TEXT"}),
    "imported in a method": (module("watched_in.side"), {"before": "from watched_in.side import TEXT", "text": "TEXT"}),
    "imported by name": (module("watched_x"), {"text": "importlib.import_module('watched_' + chr(120)).TEXT"}),
    "imported absolutely": (module("watched_top"), {"top": "import watched_top", "text": "watched_top.TEXT"}),
    "a setting": (setting, {"top": "import watched_settings", "text": "watched_settings.TEXT"}),
    "the environment": (variable, {"text": "os.environ['WATCHED']"}),
    "the environment by a constant": (variable, {"top": "NAME = 'WATCHED'", "text": "os.environ[NAME]"}),
    "the environment in a property": (
        variable,
        {"attributes": "@property\n    def text(self): return os.getenv('WATCHED')", "text": "self.text"},
    ),
    "a glob over folders": (in_a_subfolder, {"text": GLOBBED.format("'parts/*/a.txt'")}),
    "pathlib's glob": (
        in_a_subfolder,
        {"top": "import pathlib", "text": "next(pathlib.Path('parts').glob('*/a.txt')).read_text()"},
    ),
    "another working folder": (elsewhere, {"text": "open('data/a.txt').read()"}),
    "loaded once": (file("a.txt"), {"attributes": ONCE, "text": "self.text"}),
    "an open file": (file("a.txt"), {"given": "open('a.txt')", "text": "given.seek(0) or given.read()"}),
    "a library and an attribute": (
        indexed,
        {"attributes": "PATH = 'data/a.parquet'", "text": "pq.read_table(self.PATH)['text'][0].as_py()"},
    ),
    "a library and a global": (
        indexed,
        {"top": "PATH = 'data/a.parquet'", "text": "pq.read_table(PATH)['text'][0].as_py()"},
    ),
    "default data files": (
        added,
        {"attributes": DEFAULT_FILES, "text": "open(self.config.data_files['train'][0]).read()"},
    ),
    "named by the builder": (file("a.txt"), {"before": "self.watch('a.*')", "text": "os.popen('cat a.txt').read()"}),
}
BASES = {
    "divided": "lazy.ShardedBuilder):\n    DIVIDE = ('parts'",
    "sharded": "lazy.ShardedBuilder",
    "stock": "datasets.GeneratorBasedBuilder",
}


@pytest.mark.parametrize(
    ("case", "base", "num_proc"),
    [(case, base, None) for case in CASES for base in BASES if (case, base) != ("named by the builder", "stock")]
    + [(case, base, 2) for case in ("an attribute", "imported by name") for base in BASES],
)
def test_an_edit_gives_new_rows(tmp_path, monkeypatch, case, base, num_proc):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("WATCHED", "")
    module("watched_nothing")(tmp_path, "")
    edit, parts = CASES[case]
    usual = {"top": "", "attributes": "", "given": None, "before": "", "base": BASES[base]}
    script = write(tmp_path / "script/notes.py", SCRIPT.format(**usual | parts).replace("('parts'):", "'parts'"))
    options = {"an index": {"data_dir": "data"}, "a config option": {"extra": "extra.txt"}}.get(case, {})

    def load():
        found = datasets.load_dataset(script, split="train", trust_remote_code=True, num_proc=num_proc, **options)
        return found.map(lambda row: row).to_dict()

    for text in ("one", "two", "six"):
        edit(tmp_path, text)
        assert (first := load())["text"] == [text] * 2 and load() == first


def test_a_global_that_the_build_fills_does_not_rebuild(tmp_path):
    parts = {"top": "SEEN = set()", "before": "SEEN.add(len(SEEN))", "text": "len(SEEN)", "attributes": "", "given": 0}
    script = write(tmp_path / "notes.py", SCRIPT.format(base="lazy.ShardedBuilder", **parts))
    assert [datasets.load_dataset(script, trust_remote_code=True)["train"]["text"][:] for _ in range(2)] == [[1, 1]] * 2


AUDIO = """
import datasets, hf_lazydata as lazy

class Sounds({}):
    def _info(self):
        return datasets.DatasetInfo(features=datasets.Features(audio=datasets.Audio(16_000, mono=True)))
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train")]
    def _generate_examples(self):
        yield from enumerate([dict(audio=dict(path="a.wav", bytes=b"RIFF")), dict(audio="b.wav")])
"""


@pytest.mark.parametrize("base", ["sharded", "stock"])
def test_audio_is_stored_without_torchcodec(tmp_path, base):
    found = datasets.load_dataset(write(tmp_path / "sounds.py", AUDIO.format(BASES[base])), trust_remote_code=True)[
        "train"
    ]
    assert found.data["audio"].to_pylist() == [{"bytes": b"RIFF", "path": "a.wav"}, {"bytes": None, "path": "b.wav"}]
    assert getattr(found.features["audio"], "num_channels", 1) == 1


@pytest.mark.parametrize("keeps", [False, True])
def test_a_file_that_one_job_reads_runs_the_others_only_if_it_is_kept(tmp_path, monkeypatch, keeps):
    monkeypatch.chdir(tmp_path)
    parts = {"top": "PARTS = 'part*'", "attributes": "DIVIDE = 'parts'"}
    parts |= {
        "given": "len(glob.glob(PARTS))",
        "text": "open(f'part{part}').read()",
        "before": "self.held = []" * keeps,
    }
    script = write(tmp_path / "script/notes.py", SCRIPT.format(base="lazy.ShardedBuilder", **parts))
    write(tmp_path / "part1", "same")
    found = []
    for text in ("one", "two"):
        write(tmp_path / "part0", text)
        found.append(datasets.load_dataset(script, split="train", trust_remote_code=True).to_dict())
        assert found[-1]["text"] == [text, "same"]
    assert (found[0]["run"][1] != found[1]["run"][1]) == keeps
