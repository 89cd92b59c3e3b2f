"""Small scripts of our own, one for each way in which old scripts broke."""

import gzip
import inspect
import shutil
import textwrap
import zipfile

import datasets
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support.processes import run
from tests.support.texts import ROOT, write

TEMPLATE = """
import datasets
{top}

class Sample(datasets.GeneratorBasedBuilder):
    def _info(self):
        return datasets.DatasetInfo(features=datasets.Features({features}), {info})
    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator(datasets.Split.TRAIN, gen_kwargs={kwargs})]
    def _generate_examples(self, path=None):
        yield from enumerate({rows})
{body}
"""
DEFAULTS = {"top": "", "features": "x=datasets.Value('string')", "info": "", "kwargs": "{}", "rows": "[{'x': 'a'}]"}


@pytest.fixture
def script(tmp_path):
    def make(folder="sample", body="", **parts):
        source = TEMPLATE.format(**{**DEFAULTS, **parts}, body=textwrap.indent(body, "    "))
        write(tmp_path / folder / "sample.py", source)
        return str(tmp_path / folder)

    return make


def rows(path, *arguments, **options):
    return list(load_dataset(path, *arguments, split="train", trust_remote_code=True, **options))


ENTRY_POINTS = [load_dataset, datasets.load_dataset_builder, datasets.get_dataset_infos]
ENTRY_POINTS += [getattr(datasets, f"get_dataset_{name}") for name in ("config_names", "config_info", "split_names")]


@pytest.mark.parametrize("function", [*ENTRY_POINTS, datasets.get_dataset_default_config_name])
def test_nothing_runs_without_trust(script, tmp_path, function):
    ran = tmp_path / "ran"
    path = script(top=f"open({str(ran)!r}, 'w').close()")
    for options in ({}, {"trust_remote_code": False}, {"trust_remote_code": "False"}):
        with pytest.raises(ValueError, match=rf"Read {path}/sample\.py .* trust_remote_code=True"):
            function(path, **options)
    assert not ran.exists()
    assert function(path, trust_remote_code=True) and ran.exists()
    with pytest.raises(ValueError, match="trust_remote_code"):
        function(path)


def test_trust_does_not_pass_to_what_a_script_loads(script):
    inner = script("inner/sample")
    with pytest.raises(ValueError, match=r"inner/sample/sample\.py"):
        rows(script(top=f"datasets.load_dataset({inner!r})"))


def test_an_edited_copy_of_our_builder_is_a_script_like_any_other(tmp_path):
    source = (ROOT / "builders/lm_blocks/lm_blocks.py").read_text()
    write(tmp_path / "lm_blocks/lm_blocks.py", source + "# changed\n")
    with pytest.raises(ValueError, match="trust_remote_code"):
        load_dataset(str(tmp_path / "lm_blocks"))


def test_a_copy_of_our_builder_works_as_a_template(tmp_path, tiny):
    write(tmp_path / "mine/mine.py", (ROOT / "builders/lm_lines/lm_lines.py").read_text())
    options = {"data_files": write(tmp_path / "a.txt", "one\ntwo"), "tokenizer": tiny, "block_size": 8}
    assert rows(str(tmp_path / "mine"), **options) == rows("lm_lines", **options)


def test_configs_options_and_a_py_path(script):
    body = "BUILDER_CONFIGS = [datasets.BuilderConfig('one'), datasets.BuilderConfig('two')]"
    path = script(body=body, rows="[{'x': f'{self.config.name} {self.config.description}'}]")
    assert datasets.get_dataset_config_names(path, trust_remote_code=True) == ["one", "two"]
    assert rows(f"{path}/sample.py", "two", description="given") == [{"x": "two given"}]


def test_task_templates(script):
    top = "from datasets.tasks import TextClassification"
    info = "task_templates=[TextClassification(text_column='x'), datasets.tasks.Summarization()]"
    assert rows(script(top=top, info=info)) == [{"x": "a"}]


INT, TEXT = "datasets.Value('int32')", "datasets.Value('string')"
SEQUENCES = [
    (f"Sequence({{'a': {INT}, 'b': {TEXT}}})", [{"a": 1, "b": "u"}, {"a": 2}], {"a": [1, 2], "b": ["u", None]}),
    (f"Sequence({{'a': {INT}}})", {"a": [1, 2]}, {"a": [1, 2]}),
    (f"Sequence({{'a': {INT}}})", [], {"a": []}),
    (f"Sequence({{'a': Sequence({INT})}})", [{"a": [1]}, {"a": [2, 3]}], {"a": [[1], [2, 3]]}),
    (f"Sequence({{'a': [{INT}]}})", [{"a": [1]}], {"a": [[1]]}),
    (f"Sequence(Sequence({{'a': {INT}}}))", [[{"a": 1}, {"a": 2}], []], [{"a": [1, 2]}, {"a": []}]),
    (f"Sequence({{'a': Sequence({{'b': {INT}}})}})", [{"a": [{"b": 1}]}], {"a": [{"b": [1]}]}),
    (f"[{{'a': {INT}}}]", [{"a": 1}], [{"a": 1}]),
    (f"Sequence({INT})", [0.0, 1.5], [0, 1]),
    (f"Sequence({TEXT})", ["a", 1], ["a", "1"]),
]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("feature", "given", "stored"), SEQUENCES)
def test_the_old_sequence(script, feature, given, stored, streaming):
    path = script(top="from datasets.features import Sequence", features=f"x={feature}", rows=[{"x": given}])
    assert rows(path, streaming=streaming) == [{"x": stored}]


def test_a_script_that_looks_at_its_own_features(script):
    body = """
def probe(self):
    feature = self.info.features["x"]
    assert isinstance(feature, datasets.Sequence) and list(feature.feature) == ["a"]
    return self.info.features.encode_example({"x": [{"a": 1}]})
"""
    path = script(features=f"x=datasets.Sequence({{'a': {INT}}})", body=body, rows="[self.probe()]")
    dataset = load_dataset(path, split="train", trust_remote_code=True)
    assert dataset.to_list() == [{"x": {"a": [1]}}] and type(dataset.features) is datasets.Features


def test_other_code_sees_todays_datasets(script):
    rows(script(top="import datasets.tasks"))
    lists = {"a": datasets.List(datasets.Value("int32"))}
    assert isinstance(datasets.Sequence(lists), datasets.List) and not hasattr(datasets, "tasks")
    with pytest.raises(TypeError):
        datasets.DatasetInfo(task_templates=[])
    with pytest.raises(ImportError):
        __import__("datasets.tasks")


@pytest.mark.parametrize("place", ["top", "body"])
def test_helper_modules_stream(script, tmp_path, place):
    write(tmp_path / "sample/util.py", "def read(path):\n    return open(path, encoding='utf-8').read()")
    write(tmp_path / "sample/data.txt.gz", gzip.compress(b"packed"))
    late = "def read(self, path):\n    from .util import read\n    return read(path)"
    path = script(
        top="from . import util" * (place == "top"),
        body=late,
        kwargs="{'path': dl_manager.download_and_extract('data.txt.gz')}",
        rows="[{'x': self.read(path)}]",
    )
    assert rows(path, streaming=True) == rows(path) == [{"x": "packed"}]


def test_manual_download_instructions(script, tmp_path, monkeypatch):
    body = "manual_download_instructions = 'Write to the librarian.'"
    path = script(body=body, kwargs="{'path': dl_manager.manual_dir + '/a.txt'}", rows="[{'x': open(path).read()}]")
    for streaming in (False, True):
        with pytest.raises(lazy.LazyDataError, match=r"(?s)Write to the librarian.*data_dir="):
            rows(path, streaming=streaming)
    for place in ("here", "there"):
        write(tmp_path / place / "raw/a.txt", place)
        monkeypatch.chdir(tmp_path / place)
        assert rows(path, data_dir="raw") == [{"x": place}]


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("import apache_beam", "Apache Beam"),
        ("datasets = type('', (), {**vars(datasets), 'GeneratorBasedBuilder': datasets.BeamBasedBuilder})", "Beam"),
        ("from no_such_package.sub import x", "needs the package 'no_such_package'.*pip install no_such_package"),
    ],
)
def test_what_cannot_work_says_so(script, top, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        rows(script(top=top))


def test_an_optional_import_stays_optional(script):
    assert rows(script(top="try:\n    import no_such_package\nexcept ImportError:\n    pass")) == [{"x": "a"}]


def test_edits_to_the_script_a_helper_or_its_data_show(script, tmp_path):
    def pack(text):
        with zipfile.ZipFile(tmp_path / "sample/data.zip", "w") as archive:
            archive.writestr("a.txt", text)

    def marked(path):
        return load_dataset(path, split="train", trust_remote_code=True).map(lambda row: {"y": row["x"]})["y"][:]

    parts = {"top": "from .util import MARK", "kwargs": "{'path': dl_manager.download_and_extract('data.zip')}"}
    write(tmp_path / "sample/util.py", "MARK = '1'")
    pack("a")
    path = script(**parts, rows="[{'x': c + MARK} for c in open(path + '/a.txt').read()]")
    assert marked(path) == ["a1"]
    pack("bc")
    assert marked(path) == ["b1", "c1"]
    write(tmp_path / "sample/util.py", "MARK = '2'")
    assert marked(path) == ["b2", "c2"]
    assert marked(script(**parts, rows="[{'x': MARK}]")) == ["2"]


def test_files_added_to_data_dir_or_removed_show(script, tmp_path):
    kwargs = "{'path': sorted(glob.glob(dl_manager.manual_dir + '/*'))}"
    path = script(top="import glob", kwargs=kwargs, rows="[{'x': name[-1]} for name in path]")
    for names in ("ab", "abc", "bc"):
        shutil.rmtree(tmp_path / "raw", ignore_errors=True)
        for name in names:
            write(tmp_path / "raw" / name, "")
        assert rows(path, data_dir=str(tmp_path / "raw")) == [{"x": name} for name in names]


def test_import_order_and_spawned_workers(script, tmp_path):
    write(tmp_path / "sample/util.py", "def up(text):\n    return text.upper()")
    path = script(top="from .util import up", kwargs="{'path': ['a', 'b']}", rows="({'x': up(p)} for p in path)")
    code = """
        import json, sys, multiprocess
        from datasets import load_dataset
        import hf_lazydata
        multiprocess.set_start_method("spawn")
        print(json.dumps(load_dataset(sys.argv[1], split="train", num_proc=2, trust_remote_code=True)["x"][:]))
    """
    assert run(code, path) == ["A", "B"]


def test_the_plugin_can_be_switched_off_and_on(script):
    signature = inspect.signature(load_dataset)
    lazy.disable()
    try:
        assert inspect.signature(load_dataset) == signature
        with pytest.raises(RuntimeError, match="no longer supported"):
            rows(script())
    finally:
        lazy.enable()
        lazy.enable()
    assert rows(script()) == [{"x": "a"}]


def test_a_moved_seam_is_explained(monkeypatch):
    lazy.disable()
    try:
        with monkeypatch.context() as patch, pytest.raises(lazy.LazyDataError, match="has moved"):
            patch.delattr(datasets.load, "dataset_module_factory")
            lazy.enable()
    finally:
        lazy.enable()
