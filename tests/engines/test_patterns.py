"""Each allowed pattern, with a vocabulary that merges across any boundary, so that every wrong split shows."""

import random

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from hf_lazydata.engines.bpe_guards import PATTERNS
from tests.support.engines import check, sweep
from tests.support.texts import documents
from tests.support.tokenizers import GPT2, edited, wrap

BITS = [*"aAsSdtT'1 \n\r\t/!._ſ\u212aéÉ\u0301中の\u00a0\u0085\u2028\x1c\x0bǅʰ٣½€\u200b", "'ll", "'RE", "  ", "123"]


def merging_everything(patterns, **split):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = sorted({pair for a in alphabet for b in "aA1!'ĠĊč" for pair in ((a, b), (b, a))})
    vocab = {entry: id for id, entry in enumerate([*alphabet, *map("".join, merges)])}
    backend = Tokenizer(models.BPE(vocab, merges))
    splits = [pre_tokenizers.Split(Regex(pattern), **{"behavior": "isolated", **split}) for pattern in patterns]
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, pre_tokenizers.ByteLevel(False, use_regex=not splits)])
    return wrap(backend)


@pytest.mark.parametrize("patterns", PATTERNS, ids=range(len(PATTERNS)))
def test_a_pattern_splits_as_in_the_reference(patterns):
    rng = random.Random(0)
    texts = ["".join(rng.choices(BITS, k=rng.choice([3, 6, 12, 90]))) for _ in range(4000)]
    assert check(merging_everything(patterns), texts)[0].name == "gigatoken"
    if len(patterns) == 1:
        assert check(merging_everything(patterns, behavior="removed", invert=True), texts)[0].name == "gigatoken"
    sweep(merging_everything(patterns), "{0}'s a{0}A {0}Aa 1{0}!{0}\n")


def test_single_digits_before_the_pattern_of_gpt2():
    """As SmolLM2 and StarCoder have it in their files, which transformers 4 keeps."""

    def edit(config):
        steps = [{"type": "Digits", "individual_digits": True}, config["pre_tokenizer"]]
        config["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}

    tokenizer = edited(GPT2, edit)
    engine, redone = check(tokenizer, documents(1, 500, extra=["2024", "  7", "\n\n1", "1's", "<|endoftext|>1", "x9"]))
    assert (engine.name, redone) == ("gigatoken", 0)
    sweep(tokenizer, "a {0}1{0}  {0}")
