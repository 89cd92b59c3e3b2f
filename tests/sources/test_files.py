import os

import pytest

from hf_lazydata.sources.files import find_files
from tests.support.texts import write


@pytest.fixture
def found(tmp_path):
    for name in ["b.txt", "a.txt", "sub/c.jsonl", "README.md", ".hidden", ".git/x", "odd [1].txt"]:
        write(tmp_path / "corpus" / name, "text")
    return lambda patterns: [os.path.relpath(path, tmp_path / "corpus") for path in find_files(patterns, tmp_path)]


def test_patterns_folders_and_lists(found):
    assert found("corpus") == found("corpus/**") == ["a.txt", "b.txt", "odd [1].txt", "sub/c.jsonl"]
    assert found("corpus/?.txt") == ["a.txt", "b.txt"]
    assert found(["corpus/b.txt", "corpus/odd [1].txt", "corpus/README.md"]) == ["b.txt", "odd [1].txt", "README.md"]


def test_each_pattern_has_to_match(found):
    with pytest.raises(FileNotFoundError, match=r"No file matches 'corpus/\*.csv'"):
        found(["corpus/a.txt", "corpus/*.csv"])
