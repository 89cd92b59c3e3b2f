"""Which files of a folder are the corpus, and of which split."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import datasets
import pytest
from datasets import Dataset, load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.texts import jsonl, write, write_jsonl

CARD = """---
configs:
- config_name: en
  data_files:
  - {split: train, path: "en/t*"}
  - {split: validation, path: en/held.jsonl}
- {config_name: de, data_dir: de}
- {config_name: all, data_files: "*/*.jsonl"}
---
"""


@pytest.fixture
def folder(tmp_path):
    """Makes files that each hold their own name."""

    def make(*names):
        for name in names:
            write(tmp_path / "corpus" / name, jsonl([name]) if name.endswith(".jsonl") else name)
        return tmp_path / "corpus"

    return make


@pytest.fixture
def loaded(tiny):
    def load(*config, **options):
        splits = load_dataset("lm_lines", *config, tokenizer=tiny, block_size=999, **options)
        return {name: [tiny.decode(ids[1:]) for ids in oracle.rows(each)] for name, each in splits.items()}

    return load


COMPANY = ["LICENSE", "LICENSE.txt", "SHA256SUMS", "00.jsonl.md5", "_SUCCESS", "00.done", "download.sh", "make_test.py"]
COMPANY += ["job.log", "README.md", "logo.png", "01.jsonl.part", ".gitattributes"]
COMPANY += [
    "LICENSE-CC-BY-SA-4.0.txt",
    "DATA_LICENSE",
    "MIT-LICENSE",
    "md5.txt",
    "00.jsonl.sha256sum",
    "MANIFEST",
    "DONE",
]
COMPANY += ["checksums.json", "notes.md", "stats.txt", "libfast.so"]


@pytest.mark.parametrize("how", ["data_dir", "data_files", "pattern"])
def test_company_is_passed_over_and_listed(folder, tiny, loaded, caplog, how):
    path = folder("00.jsonl", "__data__/01.jsonl", *COMPANY)
    options = {"data_files": f"{path}/**"} if how == "pattern" else {how: str(path)}
    assert loaded(**options) == {"train": ["00.jsonl", "__data__/01.jsonl"]} and not caplog.records
    report = lazy.inspect(load_dataset("lm_lines", tokenizer=tiny, block_size=9, **options)).report
    assert sorted(Path(each.file).name for each in report.passed_over) == sorted(COMPANY)
    assert "download.sh (a script" in str(
        replace(report, passed_over=[e for e in report.passed_over if ".sh" in e.file])
    )


def test_a_script_beside_text_files_and_a_file_that_is_named(folder, loaded):
    path = folder("a.txt", "b.txt", "fetch_the_whole_corpus.sh", "LICENSE")
    assert loaded(data_files=str(path)) == {"train": ["a.txt", "b.txt"]}
    assert loaded(data_files=str(path / "LICENSE")) == {"train": ["LICENSE"]}


@pytest.mark.parametrize("how", ["data_dir", "data_files"])
def test_source_code_is_a_corpus(folder, loaded, how):
    code = ["Makefile", "docs/guide.md", "license.py", "src/__tests__/a.js", "src/main.c", "tests/test_a.py"]
    path = folder(*code, "src/__pycache__/a.pyc", ".git/config", "icon.png", "package.json")
    assert loaded(**{how: str(path)}) == {"train": code}


@pytest.mark.parametrize("name", [".old/a.jsonl", "a.jsonl.tmp", "huge.log", "extra.jsonl"])
def test_nothing_large_is_passed_over_quietly(folder, loaded, caplog, name):
    write((path := folder("train.jsonl")) / name, b"x" * 2_000_000)
    assert loaded(data_dir=str(path)) == {"train": ["train.jsonl"]}
    assert "passed over 2 MB" in caplog.text and name.partition("/")[0] in caplog.text


@pytest.mark.parametrize(
    "names",
    [
        ["train.jsonl", "valid.jsonl", "test.jsonl"],
        ["train/a.jsonl", "train/b.jsonl", "test/a.jsonl"],
        ["data/train-00000-of-00001.jsonl", "data/other-00000-of-00001.jsonl"],
    ],
)
def test_splits_are_followed_as_in_datasets_or_named(folder, loaded, tiny, names):
    path = folder(*names)
    stock = {split: list(each["text"]) for split, each in load_dataset(str(path)).items()}
    assert loaded(data_dir=str(path)) == stock and len(stock) > 1
    for load in (lambda: lazy.tokenize(path, tiny), lambda: loaded(data_files=str(path))):
        with pytest.raises(lazy.OptionError, match=r"the splits train .*data_dir="):
            load()
    assert loaded(data_files=f"{path}/**") == {"train": sorted(names)}


@pytest.mark.parametrize("is_remote", [False, True])
def test_configs_are_followed_as_in_datasets_or_named(folder, loaded, tiny, s3, is_remote):
    write((path := folder("en/t1.jsonl", "en/held.jsonl", "de/train.jsonl", "de/test.jsonl")) / "README.md", CARD)
    s3.fs.put(str(path), url := f"{s3.bucket}/corpus", recursive=True)
    place, storage = (url, {"storage_options": s3.options}) if is_remote else (str(path), {})
    for config in ("en", "de", "all"):
        stock = {split: list(each["text"]) for split, each in load_dataset(str(path), config).items()}
        assert loaded(config, data_dir=place, **storage) == stock
    for load in (
        partial(loaded, data_dir=place),
        partial(loaded, "fr", data_dir=place),
        partial(lazy.tokenize, place, tiny),
    ):
        with pytest.raises(lazy.OptionError, match=r"the configs \['en', 'de', 'all'\]"):
            load(**storage)
    with pytest.raises(lazy.OptionError, match="none is 'en'"):
        loaded("en", data_dir=f"{place}/en", **storage)


def test_a_saved_dataset_that_was_mapped(tmp_path, loaded):
    Dataset.from_dict({"text": ["one", "two"]}).save_to_disk(tmp_path / "saved")
    datasets.load_from_disk(tmp_path / "saved").shuffle(seed=0).map(lambda row: {"size": len(row["text"])})
    assert loaded(data_files=str(tmp_path / "saved")) == {"train": ["one", "two"]}


@pytest.mark.parametrize("end", ["", "/*.arrow"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_only_the_files_of_the_last_save_count(tmp_path, loaded, s3, end, is_remote):
    Dataset.from_dict({"text": ["old", "older"]}).save_to_disk(path := tmp_path / "saved", num_shards=2)
    Dataset.from_dict({"text": ["new"]}).save_to_disk(path)
    datasets.load_from_disk(path).map(lambda row: {"size": 1}, cache_file_name=str(path / "mapped.arrow"))
    s3.fs.put(str(path), url := f"{s3.bucket}/saved", recursive=True)
    place, storage = (url, {"storage_options": s3.options}) if is_remote else (path, {})
    assert loaded(data_files=f"{place}{end}", **storage) == {"train": ["new"]}


@pytest.mark.parametrize("splits", [["train", "holdout"], ["en", "de"], ["train", "test", "unsupervised"]])
def test_the_splits_of_a_saved_dataset_dict(tmp_path, loaded, tiny, splits):
    datasets.DatasetDict({name: Dataset.from_dict({"text": [name]}) for name in splits}).save_to_disk(tmp_path / "d")
    assert loaded(data_dir=str(tmp_path / "d")) == {name: [name] for name in splits}
    with pytest.raises(lazy.OptionError, match="would be mixed"):
        lazy.tokenize(tmp_path / "d", tiny)
    datasets.DatasetDict(only=Dataset.from_dict({"text": ["again"]})).save_to_disk(tmp_path / "d")
    assert loaded(data_files=str(tmp_path / "d")) == {"train": ["again"]}


def test_data_that_is_named_like_company(folder, loaded):
    names = ["DRIVING_LICENSE_rules.txt", "TENDER_NOTICE_A.txt", "authors_note.txt", "citation_12.txt"]
    names += ["license_001.txt", "news.so", "notes.txt", "notice_001.txt"]
    assert loaded(data_files=str(folder(*names, "LICENSES/MIT.txt"))) == {"train": names}


def test_a_card_that_sets_a_quote_is_refused(folder, loaded):
    write(
        (path := folder("a.csv")) / "README.md",
        "---\nconfigs:\n- {config_name: a, data_files: a.csv, quotechar: x}\n---",
    )
    with pytest.raises(lazy.OptionError, match="sets quotechar='x'"):
        loaded(data_dir=str(path))


@pytest.mark.parametrize("end", ["", "/**", "/*/*.jsonl", "/**/*.jsonl", "/**//*.jsonl"])
def test_links(folder, loaded, tiny, end):
    path = folder("v2/a.jsonl")
    for link, target in {"latest": "v2", "v2/up": "..", "v2/again": "..", "v2/self.jsonl": "self.jsonl"}.items():
        (path / link).symlink_to(target)
    assert loaded(data_files=f"{path}{end}") == {"train": ["v2/a.jsonl"]}
    assert list(lazy.inspect(lazy.tokenize(f"{path}{end}", tiny)).sources) == [f"{path}/v2/a.jsonl"]
    (path / "v2/gone.jsonl").symlink_to("nowhere")
    with pytest.raises(lazy.InputError, match=r"gone\.jsonl"):
        loaded(data_files=f"{path}{end}")


@pytest.mark.parametrize("streaming", [False, True])
def test_a_load_says_what_it_lost(tmp_path, tiny, caplog, streaming):
    def lines(texts, builder="lm_lines"):
        caplog.clear()
        options = {"tokenizer": tiny, "block_size": 8, "split": "train", "streaming": streaming}
        list(load_dataset(builder, data_files=write_jsonl(tmp_path / "a.jsonl", texts), **options))
        return [record.message for record in caplog.records]

    assert lines(["a", " ", "b c"]) == lines([" ", "the keeper " * 9], "lm_blocks") == []
    for _ in ("cold", "warm"):
        (line,) = lines([None] * 9 + ["a"])
        assert "a.jsonl: of 10 documents, 9 dropped (9 null)" in line
        (line,) = lines([text := "the keeper " * 9])
        count = len(oracle.ids(tiny, text))
        assert f"({count - 7} truncated)" in line and f"of {count + streaming} tokens" in line


def test_a_language_code_is_no_script(tmp_path, tiny):
    texts = {"europarl.en": "one", "europarl.pl": "jeden dwa " * 20_000, "fetch.pl": "print 1;"}
    for name, text in texts.items():
        write(tmp_path / "corpus" / name, text)
    store = lazy.tokenize(tmp_path / "corpus", tiny)
    assert [tiny.decode(ids[1:-1]) for ids in store] == list(texts.values())[:2]
