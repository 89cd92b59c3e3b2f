"""Changing the base class changes no row."""

import shutil
from pathlib import Path

import datasets
import pytest

import hf_lazydata as lazy
from tests.support.texts import write


class Stateful:
    def _info(self):
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager):
        self.count, files = 0, sorted(map(str, self.folder.glob("*.txt")))
        given = {"train": files[:3], "validation": files[3:4], "test": files[4:]}
        return [datasets.SplitGenerator(name, {"files": each, **self.more}) for name, each in given.items()]

    def _generate_examples(self, files, stop_words=()):
        seen = set(stop_words)
        for number, word in enumerate(word for file in files for word in Path(file).read_text().split()):
            if word not in seen:
                seen.add(word)
                self.count += 1
                yield number, {"word": word, "id": number, "count": self.count}


def build(base, folder, more, num_proc=None, **attributes):
    builder = type("Words", (Stateful, base), attributes)(cache_dir=str(folder / base.__name__))
    builder.folder, builder.more = folder, more
    stock = {} if base is lazy.ShardedBuilder else {"download_mode": "force_redownload"}
    builder.info.splits = None
    builder.download_and_prepare(num_proc=num_proc, **stock)
    return builder


def rows(builder):
    return {name: split.to_list() for name, split in builder.as_dataset().items()}


@pytest.fixture
def folder(tmp_path):
    for number in range(5):
        write(tmp_path / f"{number}.txt", f"the a{number} shared b{number}")
    return tmp_path


@pytest.mark.parametrize(("num_proc", "more"), [(None, {"stop_words": ["the", "b1"]}), (None, {}), (2, {})])
def test_the_rows_are_stocks_whatever_the_cache_holds(folder, num_proc, more):
    for edited in (None, 4, 0, 3):
        if edited is not None:
            write(folder / f"{edited}.txt", "many more words than before the shared")
        found = rows(build(lazy.ShardedBuilder, folder, more, num_proc))
        assert found == rows(build(datasets.GeneratorBasedBuilder, folder, more, num_proc))
        shutil.rmtree(folder / "GeneratorBasedBuilder")


def test_only_the_named_list_is_divided(folder):
    builder = build(lazy.ShardedBuilder, folder, {"stop_words": ["the", "shared", "b1"]}, DIVIDE="files")
    streamed = [row["word"] for row in builder.as_streaming_dataset("train")]
    assert builder.as_dataset("train")["word"][:] == streamed == ["a0", "b0", "a1", "a2", "b2"]
    with pytest.raises(lazy.LazyDataError, match=r"DIVIDE is 'file', but gen_kwargs have only \['files'\]"):
        build(lazy.ShardedBuilder, folder, {}, DIVIDE="file")


def test_a_long_build_mentions_the_attribute(folder, monkeypatch, caplog):
    monkeypatch.setattr("hf_lazydata.hf.sharded.generating.LONG_SECONDS", 0)
    build(lazy.ShardedBuilder, folder, {})
    assert caplog.text.count("set DIVIDE = 'files' on Words") == 1
