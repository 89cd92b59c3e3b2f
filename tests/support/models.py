"""Tiny models, and the loss that documents have when each is alone."""

import torch
import transformers

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
QUIET = {"report_to": [], "save_strategy": "no", "use_cpu": True, "disable_tqdm": True}


def model_of(kind, vocab_size, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=vocab_size, initializer_range=0.3, **settings)
    return transformers.AutoModelForCausalLM.from_config(config)


def llama(tokenizer):
    return model_of("llama", len(tokenizer), **SIZES)


def token_losses(model, batch):
    with torch.no_grad():
        logits, labels = model(**batch).logits[:, :-1], batch["labels"][:, 1:]
    return torch.nn.functional.cross_entropy(logits[labels != -100], labels[labels != -100], reduction="none").tolist()


def losses_alone(model, documents):
    batches = (dict.fromkeys(["input_ids", "labels"], torch.tensor([list(map(int, ids))])) for ids in documents)
    return sorted(loss for batch in batches for loss in token_losses(model, batch))
