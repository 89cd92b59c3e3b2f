"""What gigatoken may be trusted with.

It accepts many tokenizers that it then gets wrong, so settings are checked against an allowlist. Where only some
texts can go wrong, those are recognised by a code point in them or by an id in the result, and the reference redoes
them.
"""

import re
import string
from dataclasses import dataclass

import msgspec
from tokenizers.pre_tokenizers import ByteLevel

from hf_lazydata.engines.config import AddedToken, Component, Config, Model, Unsupported, steps
from hf_lazydata.engines.unicode import NEW_CASE, NEW_IN_NFC, NEW_LETTERS, NEW_MARKS, NEW_SYMBOLS, OTHER_NUMBERS

SINGLE_DIGITS = {"type": "Digits", "individual_digits": True}

# The ASCII characters that NFC can make out of others.
MADE_BY_NFC = set("K;`")


# The splitting patterns that gigatoken follows exactly, each with the code points on which it does not. It also accepts
# two spellings of the GPT-4 pattern that it gets wrong: one with \p{N}{1,3}+, which the reference does not read as
# possessive, and one with \s*[\r\n], where they differ at the end of a text.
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


@dataclass(frozen=True)
class Guarded:
    config: bytes  # for gigatoken
    doubtful_ids: list[int]
    doubtful_code_points: str


def _require(condition: object, setting: str) -> None:
    if not condition:
        raise Unsupported(f"gigatoken is not exact with {setting}")


def _kinds(components: list[Component]) -> str:
    return " + ".join(step["type"] for step in components) or "none"


def _isolates(step: Component, *, alone: bool) -> bool:
    # Each known pattern that stands alone matches all text, so removing what it does not match removes nothing.
    same = [("Isolated", False), ("Removed", True)] if alone else [("Isolated", False)]
    return step["type"] == "Split" and (step["behavior"], step["invert"]) in same


def _byte_level_doubts(tokens: list[AddedToken], *, nfc: bool, prefix_space: bool) -> list[AddedToken]:
    """gigatoken matches all added tokens at once, in the raw text. The reference matches the normalized ones later."""
    raw_starts = {token.content[0] for token in tokens if not token.normalized}
    doubts = []
    for token in tokens:
        text = token.content
        if nfc and (not text.isascii() or MADE_BY_NFC & set(text)):
            _require(not token.normalized, f"the added token {text!r} under NFC")
            doubts.append(token)
        elif token.normalized and (raw_starts & set(text) or (nfc and not text.isspace())):
            doubts.append(token)
        elif prefix_space:
            _require(not text.startswith(" "), f"the added token {text!r} and add_prefix_space")
    return doubts


def _byte_level(config: Config) -> tuple[Model, list[int], str]:
    normalizers, pre_tokenizers = steps(config.normalizer), steps(config.pre_tokenizer)
    _require(all(step["type"] == "NFC" for step in normalizers), f"the normalizer {_kinds(normalizers)}")
    described = f"these pre-tokenizer settings ({_kinds(pre_tokenizers)})"
    _require(pre_tokenizers and pre_tokenizers[-1]["type"] == "ByteLevel", described)
    *splits, last = pre_tokenizers
    _require(all(_isolates(step, alone=len(splits) == 1) for step in splits), described)
    patterns = tuple(step["pattern"].get("Regex") for step in splits)
    _require(patterns in PATTERNS, "this splitting pattern")
    _require(not last["use_regex"] and not last["add_prefix_space"] if splits else last["use_regex"], described)

    # An entry outside the byte alphabet is never produced, but gigatoken would confuse it with one that is.
    alphabet, vocab = set(ByteLevel.alphabet()), config.model.ids
    if not re.fullmatch(f"[{re.escape(''.join(alphabet))}]*", "".join(vocab)):
        vocab = {entry: id for entry, id in vocab.items() if alphabet.issuperset(entry)}
    # gigatoken wants every byte. A missing one gets a spare id, which gives away the texts that hold it.
    spares = {byte: id for id, byte in enumerate(sorted(alphabet - vocab.keys()), config.largest_id + 1)}

    # gigatoken ranks merges by the id that they make, if those ascend. That ties merges that make the same token.
    # Repeating the first merge changes nothing but breaks the ascent.
    merges = config.model.merges
    if len({merge.left + merge.right for merge in merges}) < len(merges):
        merges = [*merges, merges[0]]

    nfc = bool(normalizers)
    doubts = _byte_level_doubts(config.added_tokens, nfc=nfc, prefix_space=last["add_prefix_space"])
    model = msgspec.structs.replace(config.model, vocab=vocab | spares, merges=merges)
    code_points = NEW_LETTERS + PATTERNS[patterns] + (NEW_IN_NFC if nfc else "")
    return model, [*spares.values(), *(token.id for token in doubts)], code_points


def _with_digits_as_tokens(config: Config) -> Config:
    """gigatoken has no Digits step. An added token parts a text in the same way, so each ASCII digit becomes one."""
    _, *rest = steps(config.pre_tokenizer)
    is_plain = len(rest) == 1 and not rest[0].get("add_prefix_space", True) and not config.normalizer
    has_digit = any(token.content[0] in string.digits for token in config.added_tokens)
    _require(is_plain and not has_digit and set(string.digits) <= config.model.ids.keys(), "these settings of Digits")
    digits = [AddedToken(config.model.ids[digit], digit, False, False, False, True, False) for digit in string.digits]
    return msgspec.structs.replace(config, added_tokens=[*config.added_tokens, *digits], pre_tokenizer=rest[0])


def guard(config: Config) -> Guarded:
    _require(config.model.type == "BPE", config.model.type)
    for setting in ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback"):
        _require(not getattr(config.model, setting), setting)
    if has_digits := steps(config.pre_tokenizer)[:1] == [SINGLE_DIGITS]:
        config = _with_digits_as_tokens(config)
    model, doubtful_ids, code_points = _byte_level(config)
    code_points += OTHER_NUMBERS * has_digits
    doubtful_ids += [token.id for token in config.added_tokens if token.single_word or token.lstrip or token.rstrip]
    if len(pre_tokenizers := steps(config.pre_tokenizer)) == 1:
        config = msgspec.structs.replace(config, pre_tokenizer=pre_tokenizers[0])
    return Guarded(msgspec.json.encode(msgspec.structs.replace(config, model=model)), doubtful_ids, code_points)
