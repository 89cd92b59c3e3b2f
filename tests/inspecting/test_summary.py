import json
from collections import Counter
from html.parser import HTMLParser

import pytest
from datasets import Dataset, load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.command import command
from tests.support.texts import DATA, documents, write, write_jsonl
from tests.support.tokenizers import BERT, GPT2, T5, load

HOSTILE = "<script>alert(1)</script> \" onload='x' &amp; \x1b[2J\x9b31m\u202e\r\x07 $a$"


@pytest.mark.parametrize("piece_size", [2500, 10**9])
def test_the_figures_equal_those_counted_by_hand(tmp_path, piece_size):
    tokenizer, texts = load(BERT), {f"{index}.jsonl": documents(index, 1 + 9 * index) for index in range(6)}
    texts |= {"empty.jsonl": [" "], "book.txt": [" ".join(documents(9, 150))]}
    paths = [
        write_jsonl(tmp_path / n, each) if "json" in n else write(tmp_path / n, each[0]) for n, each in texts.items()
    ]
    store = lazy.tokenize(paths, tokenizer, piece_size=piece_size, max_shard_size=3000)
    seen = lazy.inspect(lazy.blocks(store, 64))

    ids = [[oracle.ids(tokenizer, text) for text in oracle.kept(tokenizer, each)] for each in texts.values()]
    assert seen.sources == {path: sum(len(row) + 1 for row in rows) for path, rows in zip(paths, ids, strict=True)}
    flat, lengths = [id for rows in ids for row in rows for id in row], [len(row) + 2 for rows in ids for row in rows]
    assert seen.unknown_rate == flat.count(tokenizer.unk_token_id) / len(flat) > 0
    assert seen.text_bytes_per_token == sum(len(text.encode()) for each in texts.values() for text in each) / len(flat)
    assert seen.shard_bytes == [shard.stat().st_size for shard in store.shards]
    bins = seen.lengths["documents"]
    counted = Counter(min(each.longest for each in bins if each.longest >= length) for length in lengths)
    assert {each.longest: each.documents for each in bins if each.documents} == counted
    assert len(seen.costs) > 5 and bins == lazy.inspect(store[:]).lengths["documents"]
    for cost in seen.costs:
        kept = sum(min(length, cost.block_size) for length in lengths)
        assert cost.documents_truncated == sum(length > cost.block_size for length in lengths) / len(lengths)
        assert cost.tokens_truncated == pytest.approx(1 - kept / sum(lengths))
        assert cost.padding == pytest.approx(1 - kept / (len(lengths) * cost.block_size))


@pytest.mark.parametrize("name", [GPT2, BERT, T5, "llama2", "mistral", "qwen"])
def test_the_tokens_of_a_row_spell_its_text(tmp_path, name):
    tokenizer = load(name)
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(0, 30)), tokenizer)
    for index, ids in enumerate(store):
        expected = tokenizer.backend_tokenizer.decode(ids.tolist(), skip_special_tokens=False)
        assert lazy.inspect(store).row(index).passages[0].text.split() == expected.split()


def test_corpus_text_stays_text(gpt2, tmp_path, capsys):
    store = lazy.tokenize(write(tmp_path / "<img src=x>\x1b[1m.txt", HOSTILE), gpt2)
    seen, found = lazy.inspect(store), []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag in {"style", "div", "span", "table", "tr", "th", "td", "h4"}
            assert {name for name, _ in attributes} <= {"class", "style", "title"}

        handle_data = found.append

    Page().feed(seen._repr_html_() + seen.row(0)._repr_html_())
    assert "<script>alert(1)</script>" in "".join(found) and "<img src=x>" in "".join(found)
    printed = [command(capsys, "inspect", store.path, *more)[1] for more in ([], ["--row", 0], ["--row", 0, "--json"])]
    coloured = seen.row(0).to_text(colour=True)
    for text in [*printed, "".join(found), "".join(part.partition("m")[2] for part in coloured.split("\x1b["))]:
        assert text.replace("\n", "").isprintable()
    assert "\x1b[2J" not in coloured and json.loads(printed[2])["rows"][0]["passages"][0]["ids"] == store[0].tolist()


def test_data_that_we_did_not_make(gpt2, tmp_path):
    blocks = lazy.blocks(lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(0, 30)), gpt2), 32)
    mapped = blocks.map(lambda row: {"input_ids": row["input_ids"][:5]})
    seen = lazy.inspect(mapped, tokenizer=gpt2)
    assert seen.tokens_kept == 5 * len(blocks) and seen.row(0).passages[0].text == gpt2.decode(mapped[0]["input_ids"])
    megatron = lazy.open_store(DATA / "megatron/uint16")
    assert lazy.inspect(DATA / "megatron/uint16").row(0).passages[0].ids == megatron[0].tolist()
    assert (
        lazy.inspect(DATA / "glm_lazy/strings.lazy").row(1).passages[0].text
        == lazy.open_store(DATA / "glm_lazy/strings.lazy")[1]
    )
    assert "Document lengths" in repr(lazy.inspect(DATA / "glm_lazy/strings.lazy"))


def test_what_cannot_be_inspected(gpt2, tmp_path):
    options = {"data_files": write(tmp_path / "a.txt", "one two three"), "tokenizer": gpt2, "block_size": 2}
    for data, message in [
        (load_dataset("lm_blocks", streaming=True, **options), "keeps no accounts"),
        (Dataset.from_dict({"text": ["a"]}), "input_ids"),
        ({"test": None}, "split="),
        (tmp_path, "no store"),
        (7, "not a int"),
    ]:
        with pytest.raises(lazy.LazyDataError, match=message):
            lazy.inspect(data)
    with pytest.raises(IndexError, match="no row 2 among 2"):
        lazy.inspect(load_dataset("lm_blocks", **options)).row(2)


def test_the_command_prints_what_the_function_gives(gpt2, tmp_path, capsys):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(0, 30)), gpt2)
    seen = lazy.inspect(lazy.blocks(lazy.open_store(store.path), 32))
    arguments = ["inspect", store.path.name[:12], "--block-size", 32]
    assert command(capsys, *arguments, "--html", tmp_path / "a.html") == (0, f"{seen}\n")
    assert json.loads(command(capsys, *arguments, "--json")[1]) == seen.to_dict()
    assert seen._repr_html_() in (tmp_path / "a.html").read_text()
    assert command(capsys, *arguments, "--row", 10**6)[0] == 1


@pytest.mark.parametrize("name", [GPT2, BERT, T5, "llama3"])
def test_costs_are_those_of_the_real_rows(tmp_path, name):
    store = lazy.tokenize(write_jsonl(tmp_path / "a.jsonl", documents(0, 200)), load(name))
    whole = sum(map(len, oracle.rows(lazy.lines(store, 9999))))
    for cost in lazy.inspect(store).costs:
        lines = lazy.inspect(lazy.lines(store, cost.block_size))
        assert round(cost.tokens_truncated * whole) == lines.tokens_dropped.get("truncated", 0)
        assert cost.blocks == len(lazy.blocks(store, cost.block_size))
    assert "chosen     3 of those rows" in repr(lazy.inspect(lazy.blocks(store, 9).select(range(3))))
