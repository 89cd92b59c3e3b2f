"""The patterns of current models, with a vocabulary that merges across any boundary, so that a wrong split shows."""

import random

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from tests.support.engines import check, engine_of, sweep
from tests.support.tokenizers import split_pattern, wrap

ENDINGS, LEAD, OTHER = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?", r" ?[^\s\p{L}\p{N}]+"
UPPER, LOWER, SPACE = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"\s*[\r\n]+|\s+(?!\S)|\s+"


def cased(ending, digits):
    return rf"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}|{digits}|{OTHER}[\r\n/]*|{SPACE}"


PATTERNS = {
    "gpt2": [],
    "gpt2, spelled out": [rf"'(?:[sdmt]|ll|ve|re)| ?\p{{L}}+| ?\p{{N}}+|{OTHER}|\s+(?!\S)|\s+"],
    "llama3": [split_pattern(r"\p{N}{1,3}")],
    "qwen3.5": [rf"{ENDINGS}|{LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACE}"],
    "qwen2": [split_pattern(r"\p{N}")],
    "o200k": [cased(f"{ENDINGS}?", r"\p{N}{1,3}")],
    "tekken": [cased("", r"\p{N}")],
    "deepseek": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
        "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}
BITS = [*"aAsSdtT'1 \n\r\t/!._ſ\u212aéÉ\u0301中の\u00a0\u0085\u2028\x1c\x0bǅʰ٣½€\u200b", "'ll", "'RE", "  ", "123"]


def merging_everything(patterns, **split):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = sorted({pair for a in alphabet for b in "aA1!'ĠĊč" for pair in ((a, b), (b, a))})
    vocab = {entry: id for id, entry in enumerate([*alphabet, *map("".join, merges)])}
    backend = Tokenizer(models.BPE(vocab, merges))
    splits = [pre_tokenizers.Split(Regex(pattern), **{"behavior": "isolated", **split}) for pattern in patterns]
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, pre_tokenizers.ByteLevel(False, use_regex=not splits)])
    return wrap(backend)


@pytest.mark.parametrize("patterns", PATTERNS.values(), ids=PATTERNS)
def test_a_pattern_splits_as_in_the_reference(patterns):
    rng = random.Random(0)
    texts = ["".join(rng.choices(BITS, k=rng.choice([3, 6, 12, 90]))) for _ in range(4000)]
    assert check(merging_everything(patterns), texts)[0].name == "words"
    assert engine_of(merging_everything(patterns), "gigatoken").name == "gigatoken"
    if len(patterns) == 1:
        assert check(merging_everything(patterns, behavior="removed", invert=True), texts)[0].name == "words"
    sweep(merging_everything(patterns), "{0}'s a{0}A {0}Aa 1{0}!{0}\n")


@pytest.mark.parametrize("seed", range(12))
def test_random_patterns_are_matched_and_cut_rightly(seed):
    rng = random.Random(seed)

    def item():
        atom = rng.choice(["a", "1", " ", r"\s", r"\p{L}", r"[^a\s]", r"\S"])
        return rng.choice(
            [atom, f"{atom}+", f"{atom}*", f"{atom}?", f"{atom}{{2,3}}", f"(?!{atom})", f"(?:{atom}|A!)?"]
        )

    def pattern():
        return "|".join(f"{rng.choice('aA1 !')}{item()}{item()}" for _ in range(3)) + rng.choice(["|!", r"|\s+", "|a"])

    split = {"behavior": "removed", "invert": seed % 2 == 1} if seed > 7 else {}
    tokenizer = merging_everything([pattern() for _ in range(1 + seed % 3)], **split)
    engine, _ = check(tokenizer, ["".join(rng.choices("aaA1  !\né", k=12)) for _ in range(3000)])
    assert engine.name == "words" or (seed % 3 == 2 and "always parts words" in engine.why_slow)
