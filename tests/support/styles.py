"""The normalizers and pre-tokenizers of tokenizers that cannot be downloaded here, on vocabularies that can."""

import json

from tests.support.tokenizers import BERT, T5, edited, load, split_pattern

MARK = "\u2581"


def byte_level(**settings):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False, **settings}


def split(regex=None, **settings):
    pattern = {"Regex": regex or split_pattern(r"\p{N}{1,3}")}
    return {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False, **settings}


def replace(regex, content):
    return {"type": "Replace", "pattern": {"Regex": regex}, "content": content}


def metaspace(scheme="always", split=True):
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": split}


def digits(individual):
    return {"type": "Digits", "individual_digits": individual}


def restyled(name, normalizers, pre_tokenizers, **model):
    """The string "own" stands for the normalizer that it has, and "charsmap" for T5's."""

    def edit(config):
        t5 = json.loads(load(T5).backend_tokenizer.to_str())["normalizer"]
        known = {"own": config["normalizer"], "charsmap": t5.get("normalizers", [t5])[0]}
        steps = [known[each] if isinstance(each, str) else each for each in normalizers]
        config["normalizer"] = {"type": "Sequence", "normalizers": steps} if steps else None
        config["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": pre_tokenizers} if pre_tokenizers else None
        config["model"].update(model)

    return edited(name, edit)


NFC, STRIP_RIGHT = {"type": "NFC"}, {"type": "Strip", "strip_left": False, "strip_right": True}
CONTIGUOUS, WORDS = {"type": "Punctuation", "behavior": "Contiguous"}, byte_level(use_regex=True)
SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
FALCON = [CONTIGUOUS, WORDS, digits(False), split("[0-9][0-9][0-9]")]
BLOOM = [split(" ?[^(\\s|[.,!?…。，、।۔،])]+"), byte_level()]
STYLES = {
    "falcon": lambda: restyled("qwen", [], FALCON),
    "granite": lambda: restyled("qwen", [], [digits(True), WORDS]),
    "cohere": lambda: restyled("qwen", [NFC], [digits(True), WORDS]),
    "bloom": lambda: restyled("qwen", [], BLOOM),
    "a prefix space": lambda: restyled("qwen", [], [byte_level(use_regex=True, add_prefix_space=True)]),
    "gemma": lambda: restyled("llama2", [SPACES], [split(pattern={"String": " "}, behavior="MergedWithPrevious")]),
    "codellama": lambda: restyled("llama2", [], [metaspace(split=False)]),
    "nllb": lambda: restyled("llama2", ["charsmap", replace(" {2,}", " ")], [metaspace()], byte_fallback=False),
    "deberta": lambda: restyled(T5, [replace(r"\s{2,}|[\n\r\t]", " "), NFC, STRIP_RIGHT], [metaspace()]),
    "t5 of old": lambda: restyled(T5, ["charsmap", STRIP_RIGHT, replace(" {2,}", MARK)], [metaspace("first")]),
    "stripped": lambda: restyled(T5, [STRIP_RIGHT | {"strip_left": True}, {"type": "NFKC"}], [metaspace()]),
    "cased bert": lambda: restyled(BERT, [{"type": "NFKD"}, {"type": "Lowercase"}], [{"type": "BertPreTokenizer"}]),
}
