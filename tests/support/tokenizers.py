"""Real tokenizers from the Hub, and small ones trained here in the styles of gated models."""

import json
from functools import cache

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, ByT5Tokenizer, PreTrainedTokenizerFast

from tests.support.texts import documents

GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
PYTHIA = "EleutherAI/pythia-70m"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
T5 = "google-t5/t5-small"

XLMR = "FacebookAI/xlm-roberta-base"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
REAL = [GPT2, ROBERTA, PYTHIA, SMOLLM, BERT, T5]
ENGINES = dict.fromkeys([*REAL, "llama3", "qwen", "llama2", "mistral"], "words") | {"python": "reference"}


def split_pattern(digits):
    return (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def wrap(backend, **specials):
    return PreTrainedTokenizerFast(tokenizer_object=backend, **{"eos_token": "</s>", **specials})


def _add_bos(backend):
    bos = ("<s>", backend.token_to_id("<s>"))
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[bos])
    return wrap(backend, bos_token="<s>")


def _byte_level(digits, normalizer, ignore_merges):
    backend = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    backend.normalizer, backend.decoder = normalizer, decoders.ByteLevel()
    split = pre_tokenizers.Split(Regex(split_pattern(digits)), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(documents(0, 300), trainer)
    backend.add_special_tokens(["<s>", "</s>"])
    return backend


def _sentencepiece(legacy):
    backend = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=650, special_tokens=specials, limit_alphabet=60, show_progress=False)
    backend.train_from_iterator(documents(0, 300), trainer)
    config = json.loads(backend.to_str())
    config["added_tokens"] = config["added_tokens"][:3]
    config["model"]["vocab"]["▁▁"] = len(config["model"]["vocab"])
    config["model"]["merges"].append(["▁", "▁"])
    backend = Tokenizer.from_str(json.dumps(config))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    backend.decoder = decoders.Sequence(steps)
    if legacy:
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        backend.pre_tokenizer = None
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return _add_bos(backend)


MADE_HERE = {
    "llama3": lambda: _add_bos(_byte_level(r"\p{N}{1,3}", None, True)),
    "qwen": lambda: wrap(_byte_level(r"\p{N}", normalizers.NFC(), False)),
    "llama2": lambda: _sentencepiece(legacy=True),
    "mistral": lambda: _sentencepiece(legacy=False),
    "python": ByT5Tokenizer,
}


@cache
def load(name):
    """Shared between tests: copy it before changing it."""
    return MADE_HERE[name]() if name in MADE_HERE else AutoTokenizer.from_pretrained(name)


def edited(name, edit):
    """A new tokenizer, after `edit` has changed the tokenizer.json of `name`."""
    config = json.loads(load(name).backend_tokenizer.to_str())
    config["truncation"] = None
    edit(config)
    return wrap(Tokenizer.from_str(json.dumps(config)), eos_token=load(name).eos_token)


def bytes_only():
    """One token for each byte, so that no token spans the edge of a reply."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return backend
