"""Keys name what users have stored. If one of these changes, their corpora are tokenized again."""

from pathlib import Path

import pytest
from datasets import Dataset

import hf_lazydata as lazy
from tests.support.texts import write, write_jsonl
from tests.support.tokenizers import BERT, GPT2, T5, load

TEXTS = ["The tide turns at six.", "A rope lies by the café.", "fog"]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        (GPT2, ["e7c800b04048", "21fca66c18ba", "90c3152b9cfa", "f4e50c17bfc6", "969455e9c86a"]),
        (BERT, ["ffc08d6e9443", "4e7b39fb2884", "cf324b31bfcc", "d6ea3b4111a3", "8faf64276144"]),
        (T5, ["fbc06ae0be04", "33bf640a7a47", "a5b393b0dda5", "4ecca2e589ab", "d7d6b14996fa"]),
    ],
)
def test_the_keys_of_real_tokenizers(tmp_path, name, keys):
    """Of a store of JSON Lines, of paragraphs and of a Dataset, and of the lines and bare blocks of the first."""
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", TEXTS), load(name))
    text = write(tmp_path / "a.txt", "\n\n".join(TEXTS).encode("cp1252"))
    paragraphs = lazy.tokenize(text, load(name), sample_by="paragraph", encoding="cp1252")
    stores = [store, paragraphs, lazy.tokenize(Dataset.from_dict({"text": TEXTS}), load(name))]
    written = [lazy.lines(store, 8), lazy.blocks(store, 8, special_tokens="block", shuffle_seed=1)]
    folders = [each.path for each in stores] + [Path(each.cache_files[0]["filename"]).parent for each in written]
    assert [folder.name[:12] for folder in folders] == keys
