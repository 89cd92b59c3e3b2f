from collections import Counter
from itertools import islice

import pytest
from datasets import Dataset, load_from_disk

import hf_lazydata as lazy
from tests.support.texts import documents, write_jsonl
from tests.support.tokenizers import load

SHORT = Dataset.from_dict({"input_ids": [[n] * 2 for n in range(1, 301)]})
LONG = Dataset.from_dict({"input_ids": [[n] * 10 for n in range(1001, 1021)]})


def firsts(loader):
    return [id for batch in loader for id in batch["input_ids"][:, 0].tolist()]


@pytest.fixture
def mixture():
    return lazy.mix({"short": SHORT, "long": LONG}, {"long": 3, "short": 1})


def test_weights_count_tokens_and_repeats_are_reported(mixture):
    assert (mixture.rows, mixture.repeats) == ({"short": 100, "long": 60}, {"short": 1 / 3, "long": 3})
    tokens = Counter(id > 1000 for batch in lazy.Loader(mixture, 7) for id in batch["labels"].flat if id > 0)
    assert tokens == {True: 600, False: 200}


def test_sources_are_spread_evenly_and_drawn_on_across_epochs(mixture):
    loader, seen = lazy.Loader(mixture, 8, shuffle=False), Counter()
    assert firsts(loader) == [row["input_ids"][0] for row in mixture]
    assert all(sum(id > 1000 for id in batch["input_ids"][:, 0]) == 3 for batch in loader)
    for epoch in range(3):
        loader.set_epoch(epoch)
        seen.update(firsts(loader))
    assert seen == {**dict.fromkeys(range(1, 301), 1), **dict.fromkeys(range(1001, 1021), 9)}


def test_it_resumes_and_knows_its_weights(mixture):
    loader = lazy.Loader(mixture, 8)
    loader.set_epoch(1)
    whole, start = firsts(loader), firsts(islice(loader, 5))
    resumed = lazy.Loader(lazy.mix([SHORT, LONG], [1, 3]), 3)
    resumed.load_state_dict(loader.state_dict())
    assert start + firsts(resumed) == whole
    with pytest.raises(ValueError, match="other data"):
        lazy.Loader(lazy.mix([SHORT, LONG], [1, 1]), 8).load_state_dict(loader.state_dict())


def test_an_epoch_of_billions_of_rows():
    mixture = lazy.mix([SHORT, LONG, SHORT], [1, 5, 0], tokens=12 * 10**10)
    assert mixture.rows == {0: 10**10, 1: 10**10, 2: 0}
    assert [len(mixture[index]["input_ids"]) for index in (-2, -1)] == [10, 2]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], {"a": 1, "b": 1}, [1, float("nan")]])
def test_bad_weights(weights):
    with pytest.raises(lazy.LazyDataError, match=r"(?i)weight"):
        lazy.mix([SHORT, LONG], weights)


def test_weights_hold_among_the_rows_within_max_len():
    uneven = Dataset.from_dict({"input_ids": [[n] * (30 if n % 2 else 2) for n in range(1000, 1100)]})
    loader = lazy.Loader(lazy.mix([SHORT, uneven], [1, 1], tokens=400), 4, max_len=8)
    assert Counter(id >= 1000 for id in firsts(loader)) == {False: 100, True: 100}
    assert loader.skipped == 50


def test_a_second_mixture_draws_on_and_resumes_across_the_change():
    first = lazy.mix([SHORT, LONG], [1, 1], tokens=200)
    second = lazy.mix({"long": LONG, "short": SHORT}, {"long": 1, "short": 5}, tokens=600, after=first)
    loader = lazy.Loader(first, 4)
    seen, later = firsts(loader), firsts(lazy.Loader(second, 4))
    assert sorted(seen + later) == [*range(1, 301), *range(1001, 1021)]
    resumed = lazy.Loader(second, 4)
    resumed.load_state_dict(loader.state_dict())
    assert firsts(resumed) == later
    firsts(islice(loader, 2))
    with pytest.raises(lazy.OptionError, match="Finish that one first"):
        resumed.load_state_dict(loader.state_dict())


@pytest.fixture
def sources(tmp_path, tiny):
    paths = (write_jsonl(tmp_path / f"{seed}.jsonl", documents(seed, 60)) for seed in range(2))
    return [lazy.blocks(lazy.tokenize(path, tiny), 16) for path in paths]


def test_it_is_exported_and_inspected(sources, tmp_path):
    mixture = lazy.mix(sources, [3, 1], tokens=320)
    lazy.export(mixture, tmp_path / "out")
    assert load_from_disk(tmp_path / "out")["train"].to_list() == mixture.to_list()
    seen = lazy.inspect(mixture)
    assert seen.sources == {"0": 240, "1": 80}
    assert Counter(seen.row(row).passages[0].file[-7:] for row in range(20)) == {"0.jsonl": 15, "1.jsonl": 5}


def test_other_tokenizers_are_refused(sources, tmp_path):
    other = lazy.blocks(lazy.tokenize(tmp_path / "0.jsonl", load("mistral")), 16)
    with pytest.raises(lazy.OptionError, match="different tokenizers"):
        lazy.mix([sources[0], other], [1, 1])


@pytest.mark.parametrize("step", ["shuffle", "remove_columns"])
def test_the_loader_draws_on_from_a_changed_mixture(step):
    mixture = lazy.mix([SHORT.add_column("more", range(300))], [1], tokens=80)
    changed = mixture.shuffle(seed=0) if step == "shuffle" else mixture.remove_columns("more")
    loader, seen = lazy.Loader(changed, 7, shuffle=False), []
    for epoch in range(3):
        loader.set_epoch(epoch)
        changed.set_epoch(epoch)
        seen += firsts(loader)
        assert seen[-40:] == [ids[0] for ids in changed["input_ids"]]
    assert len(set(seen)) == 120 and list(next(iter(loader))) == changed.column_names
    with pytest.raises(lazy.OptionError, match="renamed columns"):
        lazy.Loader(mixture.rename_column("more", "other"), 7)
