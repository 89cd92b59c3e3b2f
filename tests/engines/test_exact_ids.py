import copy
import pickle
import random
import sys
from dataclasses import replace

import pyarrow as pa
import pytest
from tokenizers import AddedToken

from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot
from tests.support.engines import check, sweep
from tests.support.texts import documents
from tests.support.tokenizers import BERT, ENGINES, GPT2, PYTHIA, ROBERTA, SMOLLM, T5, edited, load, split_pattern

TRICKY = ["\u088f's", "\U00011de0", "a\u07fd\u0334", "\U00011935\U00011930", "\x04\x13", "\U00040000", "\r\n", "\0"]
TRICKY += ["<s>", "</s>", " <mask>", "<|endoftext|>", "<|endoftext|>\u0338", "[SEP]", "<|im_end|>", " " * 30, "▁"]


@pytest.mark.parametrize("name", ENGINES)
def test_ids_are_the_tokenizers(name):
    engine, redone = check(load(name), documents(1, 300))
    assert (engine.name, redone) == (ENGINES[name], 0)
    assert (engine.why_slow is None) == (engine.name != "reference")
    check(load(name), TRICKY + documents(2, 500, words=6, extra=TRICKY))


@pytest.mark.parametrize("name", [GPT2, PYTHIA, SMOLLM, BERT, "qwen", "llama2"])
def test_every_code_point(name):
    sweep(load(name), "{0}'s a{0}\u0334 1{0}{0}")


ADDED = {
    "single word": [AddedToken("foo", single_word=True)],
    "rstrip before another": [AddedToken("<a>", rstrip=True, normalized=False), AddedToken(" <b>", normalized=False)],
    "lstrip after another": [AddedToken("<a> ", normalized=False), AddedToken("<b>", lstrip=True, normalized=False)],
    "normalized": [AddedToken("foo"), AddedToken("the"), AddedToken("<a>")],
    "changed by NFC": [AddedToken("é"), AddedToken("K")],
    "overlapping": [AddedToken("foo<"), AddedToken("<a>", normalized=False), AddedToken("<a><b>")],
    "white space": [AddedToken("  "), AddedToken("\n"), AddedToken(" <b>")],
}
PIECES = ["foo", "afoo", "<a>", "<b>", " ", "  ", "\n", "e\u0301", "é", "\u212a", "K", "\u0338", "the", "\u0301", "x"]


@pytest.mark.parametrize("name", ["llama3", "qwen", "llama2", "mistral", BERT])
@pytest.mark.parametrize("case", ADDED)
def test_added_tokens(name, case):
    tokenizer = copy.deepcopy(load(name))
    tokenizer.add_tokens(ADDED[case])
    rng = random.Random(0)
    check(tokenizer, ["afoo", *("".join(rng.choices(PIECES, k=rng.randint(1, 6))) for _ in range(3000))])


def test_an_added_token_slows_only_the_texts_that_hold_it():
    tokenizer = copy.deepcopy(load("qwen"))
    tokenizer.add_tokens(["<tool>"])
    engine, redone = check(tokenizer, ["plain text", "a <tool> call"])
    assert (engine.name, redone) == ("gigatoken", 1)


def byte_level(**settings):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False, **settings}


def split(**settings):
    pattern = {"Regex": split_pattern(r"\p{N}{1,3}")}
    return {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False, **settings}


def pre_tokenizers(*steps):
    return lambda config: config.update(pre_tokenizer={"type": "Sequence", "pretokenizers": steps} if steps else None)


def model(**settings):
    return lambda config: config["model"].update(settings)


MISREAD = split_pattern(r"\p{N}{1,3}").replace(r"\s*[\r\n]+", r"\s*[\r\n]")
STRIP = {"type": "Strip", "strip_left": True, "strip_right": True}
UNSAFE = {
    "Digits first": ("llama3", pre_tokenizers({"type": "Digits", "individual_digits": True}, split(), byte_level())),
    "WhitespaceSplit first": ("llama3", pre_tokenizers({"type": "WhitespaceSplit"}, split(), byte_level())),
    "a Split that removes": ("qwen", pre_tokenizers(split(behavior="Removed"), byte_level())),
    "a Split that merges": ("llama3", pre_tokenizers(split(behavior="MergedWithPrevious"), byte_level())),
    "a pattern that it misreads": ("llama3", pre_tokenizers(split(pattern={"Regex": MISREAD}), byte_level())),
    "an unknown pattern": ("llama3", pre_tokenizers(split(pattern={"Regex": r"\w+"}), byte_level())),
    "Split and use_regex": ("llama3", pre_tokenizers(split(), byte_level(use_regex=True))),
    "Split and add_prefix_space": ("llama3", pre_tokenizers(split(), byte_level(add_prefix_space=True))),
    "no regex at all": ("llama3", pre_tokenizers(byte_level())),
    "no pre-tokenizer": ("llama3", pre_tokenizers()),
    "end_of_word_suffix": ("qwen", model(end_of_word_suffix="</w>")),
    "continuing_subword_prefix": ("qwen", model(continuing_subword_prefix="##", merges=[])),
    "dropout": ("qwen", model(dropout=1.0)),
    "Strip": ("llama2", lambda config: config["normalizer"]["normalizers"].insert(0, STRIP)),
    "ignore_merges": ("llama2", model(ignore_merges=True)),
    "a missing byte token": ("llama2", lambda config: config["model"]["vocab"].pop("<0xF0>")),
}


@pytest.mark.parametrize("case", UNSAFE)
def test_settings_that_gigatoken_gets_wrong_go_to_the_reference(case):
    engine, _ = check(edited(*UNSAFE[case]), documents(3, 200, extra=TRICKY))
    assert engine.name == "reference" and "gigatoken" in engine.why_slow


def test_add_prefix_space():
    tokenizer = edited(ROBERTA, pre_tokenizers(byte_level(use_regex=True, add_prefix_space=True)))
    assert check(tokenizer, documents(4, 500, words=5, extra=TRICKY))[0].name == "gigatoken"


def test_merges_that_make_the_same_token_keep_their_order():
    def edit(config):
        vocab = {entry: id for entry, id in config["model"]["vocab"].items() if len(entry) == 1}
        vocab |= {entry: 256 + index for index, entry in enumerate(["ab", "aba", "ba"])}
        config["model"].update(vocab=vocab, merges=[["a", "b"], ["ab", "a"], ["a", "ba"], ["b", "a"]])

    rng = random.Random(0)
    texts = ["".join(rng.choices("ab", k=9)) for _ in range(500)]
    assert check(edited("qwen", edit), texts)[0].name == "gigatoken"


def test_split_special_tokens(gpt2):
    tokenizer = copy.deepcopy(gpt2)
    tokenizer.split_special_tokens = True
    assert check(tokenizer, ["a<|endoftext|>b"])[0].name == "reference"


def test_a_subclass_that_changes_the_text_is_called(tiny):
    class Shouting(type(tiny)):
        def _encode_plus(self, text, **options):
            return super()._encode_plus(text.upper() if isinstance(text, str) else [t.upper() for t in text], **options)

        def _batch_encode_plus(self, batch_text_or_text_pairs, **options):  # what transformers 4 calls
            texts = [text.upper() for text in batch_text_or_text_pairs]
            return super()._batch_encode_plus(texts, **options)

    engine, _ = check(Shouting(tokenizer_object=tiny.backend_tokenizer), ["the keeper"])
    assert "Python" in engine.why_slow


def test_wordpiece_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nanotoken", None)
    assert "pip install nanotoken" in check(load(BERT), documents(5, 20))[0].why_slow


def test_ids_past_uint16(tiny):
    tokenizer = edited("llama3", lambda config: config["model"]["vocab"].update(e=70_000))
    engine, _ = check(tokenizer, ["e", "x e y"])
    assert engine.dtype == "int32"


def test_the_users_truncation_and_padding_are_ignored_and_kept(tiny):
    tokenizer = copy.deepcopy(tiny)
    tokenizer.pad_token = "</s>"
    key = snapshot(tokenizer).key
    tokenizer("the keeper counted", truncation=True, max_length=2, padding="max_length")
    assert snapshot(tokenizer).key == key
    assert tokenizer.backend_tokenizer.truncation["max_length"] == 2
    check(tokenizer, ["the keeper counted gulls"])


@pytest.mark.parametrize("name", [T5, "FacebookAI/xlm-roberta-base"])
@pytest.mark.parametrize("in_python", [False, True])
def test_a_unigram_breaks_ties_as_it_does_itself(name, in_python):
    tokenizer = load(name)
    texts = [start + mark * count for start in ("", "//") for mark in "-=*.0_a" for count in range(1, 60)]
    taken = snapshot(tokenizer)
    taken = pickle.loads(pickle.dumps(replace(taken, config=None, python=tokenizer) if in_python else taken))
    ids, _ = Engine(taken).encode(pa.array(texts, pa.large_string()))
    assert [ids[row].tolist() for row in range(len(ids))] == tokenizer(texts, add_special_tokens=False)["input_ids"]
