"""Each allowed pattern, with a vocabulary that merges across any boundary, so that every wrong split shows."""

import random

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from hf_lazydata.engines.bpe_guards import PATTERNS
from tests.support.engines import check, sweep
from tests.support.tokenizers import wrap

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
