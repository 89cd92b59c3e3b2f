import copy
import pickle
import random
from dataclasses import replace

import pyarrow as pa
import pytest
from tokenizers import AddedToken

from hf_lazydata.engines import words
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import snapshot
from hf_lazydata.kernels.native import CHECKS_BOUNDS
from tests.support.engines import check, engine_of, sweep
from tests.support.styles import STYLES, byte_level, metaspace, restyled, split
from tests.support.styles import replace as replacing
from tests.support.texts import documents
from tests.support.tokenizers import BERT, ENGINES, GPT2, PYTHIA, SMOLLM, T5, edited, load, split_pattern

TRICKY = ["\u088f's", "\U00011de0", "a\u07fd\u0334", "\U00011935\U00011930", "\x04\x13", "\U00040000", "\r\n", "\0"]
TRICKY += ["<s>", "</s>", " <mask>", "<|endoftext|>", "<|endoftext|>\u0338", "[SEP]", "<|im_end|>", " " * 30, "▁"]


@pytest.mark.parametrize("name", ENGINES)
def test_ids_are_the_tokenizers(name):
    engine, redone = check(load(name), documents(1, 300))
    assert engine.name == ENGINES[name] and redone <= (20 if name in (PYTHIA, "qwen") else 0)  # NFC makes K and é
    assert (engine.why_slow is None) == (engine.name != "reference")
    check(load(name), TRICKY + documents(2, 500, words=6, extra=TRICKY))


@pytest.mark.parametrize("name", [GPT2, PYTHIA, SMOLLM, BERT, T5, "llama2", "falcon", "deberta", "nllb"])
def test_every_code_point(name):
    sweep(STYLES[name]() if name in STYLES else load(name), "x {0}'s a{0}\u0334 1{0}{0} \xaa{0} {0}b")


BITS = [
    *"aeA1 \n\r\t.'=<\u2581é\u0301\u0338\u200d\u00a0\u3000\x00\x1c中ｶﾞ가\u11a8कि\u0600ﬁª²¨ſİΣ\U00040000",
    "  ",
    "the",
    "</s>",
]


@pytest.mark.parametrize("name", [*STYLES, *list(ENGINES)[:-1]])
def test_random_texts_with_bounds_checked(name, monkeypatch):
    """The cache is tiny here, so that it fills up and is emptied."""
    monkeypatch.setenv(CHECKS_BOUNDS, "1")
    tokenizer, rng = STYLES[name]() if name in STYLES else load(name), random.Random(0)
    engine, redone = check(tokenizer, documents(6, 300))
    assert engine.name == "words" and redone < 30
    check(tokenizer, ["".join(rng.choices(BITS, k=rng.choice([1, 2, 3, 5, 9, 30]))) for _ in range(12_000)])
    for constant, value in {"SLOTS": 256, "ARENA_BYTES": 3000, "MOST_WAITING": 8, "USUAL_WORD_BYTES": 300}.items():
        monkeypatch.setattr(words, constant, value)
    check(tokenizer, [*documents(7, 100), *(bit * rng.randint(1, 3000) for bit in BITS), "\ufdfa" * 9000])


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


@pytest.mark.parametrize("name", ["llama3", "qwen", "llama2", "mistral", BERT, T5])
@pytest.mark.parametrize("case", ADDED)
def test_added_tokens(name, case):
    tokenizer = copy.deepcopy(load(name))
    tokenizer.add_tokens(ADDED[case])
    rng = random.Random(0)
    check(tokenizer, ["afoo", *("".join(rng.choices(PIECES, k=rng.randint(1, 6))) for _ in range(3000))])


def test_an_added_token_slows_only_the_texts_that_hold_it():
    tokenizer = copy.deepcopy(load("qwen"))
    tokenizer.add_tokens([AddedToken("<tool>", lstrip=True)])
    engine, redone = check(tokenizer, ["plain text", "a <tool> call"])
    assert (engine.name, redone) == ("words", 1)


UNSAFE = {
    "a Split that merges": lambda: restyled("llama3", [], [split(behavior="MergedWithPrevious"), byte_level()]),
    "a possessive count": lambda: restyled("llama3", [], [split(r"\p{L}++|\s"), byte_level()]),
    "a look behind": lambda: restyled("llama3", [], [split(r"(?<=a)b"), byte_level()]),
    "a later prefix": lambda: restyled("llama3", [], [split(), byte_level(add_prefix_space=True)]),
    "no split at all": lambda: restyled("llama3", [], [byte_level()]),
    "a suffix": lambda: restyled("qwen", [], [split(), byte_level()], end_of_word_suffix="</w>"),
    "dropout": lambda: restyled("qwen", [], [split(), byte_level()], dropout=1.0),
    "replaced words": lambda: restyled(T5, [replacing("the", "a")], [metaspace()]),
    "a Unigram that is not split": lambda: restyled(T5, [], [metaspace(split=False)]),
    "ignore_merges and no split": lambda: restyled("llama2", ["own"], [], ignore_merges=True),
}


@pytest.mark.parametrize("case", UNSAFE)
def test_what_cannot_be_proved_goes_to_the_reference(case):
    engine, _ = check(UNSAFE[case](), documents(3, 200, extra=TRICKY))
    assert engine.name == "reference" and engine.why_slow


def test_a_missing_byte_token():
    tokenizer = edited("llama2", lambda config: config["model"]["vocab"].pop("<0xF0>"))
    assert 0 < check(tokenizer, documents(3, 200, words=6))[1] < 60


def test_merges_that_make_the_same_token_keep_their_order():
    def edit(config):
        vocab = {entry: id for entry, id in config["model"]["vocab"].items() if len(entry) == 1}
        vocab |= {entry: 256 + index for index, entry in enumerate(["ab", "aba", "ba"])}
        config["model"].update(vocab=vocab, merges=[["a", "b"], ["ab", "a"], ["a", "ba"], ["b", "a"]])

    rng = random.Random(0)
    texts = ["".join(rng.choices("ab", k=9)) for _ in range(500)]
    assert check(edited("qwen", edit), texts)[0].name == "words"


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
    ids, _ = engine_of(taken).encode(pa.array(texts, pa.large_string()))
    assert [ids[row].tolist() for row in range(len(ids))] == tokenizer(texts, add_special_tokens=False)["input_ids"]


MISREAD = split_pattern(r"\p{N}{1,3}").replace(r"\s*[\r\n]+", r"\s*[\r\n]")
NOT_FOR_GIGATOKEN = {
    "Digits first": [{"type": "Digits", "individual_digits": True}, split(), byte_level()],
    "WhitespaceSplit first": [{"type": "WhitespaceSplit"}, split(), byte_level()],
    "a Split that removes": [split(r"\s", behavior="Removed"), byte_level()],
    "a pattern that it misreads": [split(MISREAD), byte_level()],
    "an unknown pattern": [split(r"\w+"), byte_level()],
    "Split and use_regex": [split(), byte_level(use_regex=True)],
}


@pytest.mark.parametrize("case", NOT_FOR_GIGATOKEN)
def test_what_gigatoken_gets_wrong_goes_to_the_word_engine(case):
    tokenizer = restyled("llama3", [], NOT_FOR_GIGATOKEN[case])
    assert engine_of(tokenizer, "gigatoken").name == "reference"
    assert check(tokenizer, documents(3, 200, extra=TRICKY))[0].name == "words"


def test_the_engine_changes_over_as_the_text_grows(gpt2):
    engine_of(gpt2)
    engine, names = Engine(snapshot(gpt2)), []
    for size in (10**3, 10**6, 10**9):
        engine.expect(size)
        names.append(engine.name)
    assert names == ["reference", "words", "gigatoken"]
