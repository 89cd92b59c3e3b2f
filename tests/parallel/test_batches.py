import json
import random
from itertools import islice

import numpy as np
import pytest
from datasets import Dataset

import hf_lazydata as lazy
from tests.support.parallel import KNOWN, files, pair, prepare


def real_rows(batches):
    names = ("source", "target", "labels", "source_length", "target_length")
    return [
        [batch[name][row].tolist() for name in names] for batch in batches for row in np.flatnonzero(~batch["filler"])
    ]


@pytest.mark.parametrize("setting", ["separate", "target_factor"])
def test_batches_are_sockeyes_with_marked_fillers(tmp_path, setting):
    corpus, known = prepare(tmp_path / "out", setting), KNOWN["settings"][setting]
    recorded = known["iter_sentence_3_no_permute"]
    batches = list(corpus.validation_loader(3, "sentence", **files("dev", setting)))
    for ours, theirs in zip(batches, recorded["validation"], strict=True):
        real = ~ours["filler"]
        labels = {"target_label": ours["labels"]}
        labels |= {"target_factor1_label": ours["target_factor_labels"][..., 0]} if setting == "target_factor" else {}
        for name in ("source", "target", "target_length"):
            assert ours[name][real].tolist() == theirs[name][: real.sum()]
        assert ours["source_length"][real].tolist() == [length for length, _ in theirs["source_length"]][: real.sum()]
        assert ours["length_ratio"][real] == pytest.approx(theirs["labels"]["length_ratio_label"][: real.sum()])
        for name, found in labels.items():
            assert found[real].clip(0).tolist() == theirs["labels"][name][: real.sum()] and (found[~real] == -100).all()
    assert len(real_rows(batches)) == 4

    training = corpus.loader(3, "sentence", shuffle=False)
    assert len(training) == recorded["train_num_batches"]
    assert [row[0] for row in real_rows(training)] == [row for bucket in known["shard"]["source"] for row in bucket]


def test_order_does_not_depend_on_the_shards(tmp_path):
    one, three = prepare(tmp_path / "one"), prepare(tmp_path / "three", "three_shards")
    for shuffle in (False, True):
        assert real_rows(one.loader(20, shuffle=shuffle)) == real_rows(three.loader(20, shuffle=shuffle))
    assert real_rows(one.loader(20, seed=1)) != real_rows(one.loader(20))


@pytest.mark.parametrize("seed", range(8))
def test_each_pair_is_served_once_across_ranks_and_a_resume(tmp_path, seed):
    rng, corpus = random.Random(seed), prepare(tmp_path / "out", "three_shards")

    def ranks(state=None):
        world = rng.randint(1, 5)
        loaders = [corpus.loader(32, "max-word", seed=seed, rank=rank, world_size=world) for rank in range(world)]
        for loader in loaders:
            loader.load_state_dict(json.loads(json.dumps(state))) if state else loader.set_epoch(1)
        return loaders

    before = ranks()
    assert {len(list(loader)) for loader in before} == {len(before[0])}
    steps = rng.randint(0, len(before[0]))
    served = [row for loader in before for row in real_rows(islice(loader, steps))]
    served += [row for loader in ranks(before[0].state_dict()) for row in real_rows(loader)]
    # A last step with fewer pairs than ranks repeats some.
    assert set(map(repr, served)) == set(map(repr, real_rows(corpus.loader(3, "sentence", shuffle=False))))
    assert 26 <= len(served) < 26 + 4
    with pytest.raises(ValueError, match="batch_sizes"):
        corpus.loader(64, "max-word", seed=seed).load_state_dict(before[0].state_dict())


def test_special_strings_in_the_text_do_not_corrupt_lengths(tmp_path):
    corpus = lazy.prepare_parallel(tmp_path / "out", **pair(tmp_path, "<pad> a </s>", "</s> b"), max_seq_len=3)
    assert real_rows(corpus.loader(1, "sentence")) == [
        [[[0], [4], [3], [3]], [[2], [3], [4], [0]], [3, 4, 3, -100], 4, 3]
    ]


def test_validation_needs_the_same_factors(tmp_path):
    with pytest.raises(lazy.LazyDataError, match="source_factor1"):
        prepare(tmp_path / "out").validation_loader(3, "sentence", **pair(tmp_path, "a", "b"))


@pytest.mark.parametrize("world", [1, 3])
def test_a_token_budget_for_one_sided_rows(world):
    rng = random.Random(0)
    rows = [[n] * rng.randint(1, 60) for n in range(1, 3000)]
    data = Dataset.from_dict({"input_ids": rows})
    loaders = [lazy.Loader(data, max_tokens=900, max_len=50, rank=rank, world_size=world) for rank in range(world)]
    batches = [batch for step in zip(*loaders, strict=True) for batch in step]
    assert sorted(row[row > 0].tolist() for batch in batches for row in batch["labels"]) == [
        r for r in rows if len(r) <= 50
    ]
    assert all(0 < batch["input_ids"].size <= 900 for batch in batches)
    assert sum(batch["attention_mask"].sum() for batch in batches) > 0.75 * 900 * len(batches)
    with pytest.raises(ValueError, match="A row has 60 tokens"):
        lazy.Loader(data, max_tokens=59)
