r"""The splitting patterns that gigatoken follows exactly, each with the code points on which it does not.

It also accepts two spellings of the GPT-4 pattern that it gets wrong: one with `\p{N}{1,3}+`, which the reference
does not read as possessive, and one with `\s*[\r\n]`, where they differ at the end of a text.
"""

from hf_lazydata.engines.unicode import NEW_CASE, NEW_MARKS, NEW_SYMBOLS

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_OTHER = r" ?[^\s\p{L}\p{N}]+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"


def _either(*alternatives: str) -> tuple[str]:
    return ("|".join(alternatives),)


def _cased(ending: str, digits: str) -> tuple[str]:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}", f"{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return _either(*words, digits, _OTHER + r"[\r\n/]*", _SPACE)


_GPT2 = _either(r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+", _OTHER, r"\s+(?!\S)|\s+")
_LLAMA3 = _either(_ENDINGS, _LEAD + r"\p{L}+", _DIGITS, _OTHER + r"[\r\n]*", _SPACE)
_QWEN2 = _either(_ENDINGS, _LEAD + r"\p{L}+", _DIGIT, _OTHER + r"[\r\n]*", _SPACE)
_QWEN35 = _either(_ENDINGS, _LEAD + r"[\p{L}\p{M}]+", _DIGIT, r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _SPACE)
_O200K = _cased(_ENDINGS + "?", _DIGITS)
_TEKKEN = _cased("", _DIGIT)
_DEEPSEEK = (
    _DIGITS,
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)

# Keyed by the patterns of a tokenizer's Split steps, in order. The code points are those beyond NEW_LETTERS.
PATTERNS: dict[tuple[str, ...], str] = {
    (): "",
    _GPT2: "",
    _LLAMA3: "",
    _QWEN2: "",
    _QWEN35: NEW_MARKS,
    _O200K: NEW_MARKS + NEW_CASE,
    _TEKKEN: NEW_MARKS + NEW_CASE,
    _DEEPSEEK: NEW_MARKS + NEW_SYMBOLS,
}
