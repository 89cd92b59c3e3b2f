"""The main job, on the text beside this file. Run it from the project's root: `make demo`."""

from datasets import load_dataset
from transformers import AutoTokenizer

import hf_lazydata as lazy

dataset = load_dataset(
    "builders/lm_blocks",
    data_files="examples/lighthouse.jsonl",
    tokenizer="openai-community/gpt2",
    block_size=64,
    split="train",
)
print(dataset)
print(lazy.inspect(dataset))
print("\nThe first block:", AutoTokenizer.from_pretrained("openai-community/gpt2").decode(dataset[0]["input_ids"]))
