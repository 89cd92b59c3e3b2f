from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.command import command
from tests.support.texts import documents, write, write_jsonl
from tests.support.tokenizers import GPT2


def test_build_prints_the_report_and_fills_the_cache(tmp_path, capsys, gpt2):
    texts = documents(0, 50)
    path = write_jsonl(tmp_path / "a.jsonl", texts)
    code, output = command(capsys, "build", path, "--tokenizer", GPT2, "--block-size", 32)
    assert code == 0 and "gigatoken" in output and "50 read = 50 kept" in output
    dataset = load_dataset("lm_blocks", data_files=path, tokenizer=gpt2, block_size=32, split="train")
    assert lazy.inspect(dataset).jobs_run == 0 and oracle.rows(dataset) == oracle.blocks(gpt2, texts, 32)


def test_a_mistake_gets_a_message_without_terminal_codes(tmp_path, capsys):
    path = write(tmp_path / "a\x1b[2J.jsonl", '{"\\u001b[31m": 1}')
    code, output = command(capsys, "build", path, "--tokenizer", GPT2, "--block-size", 32)
    assert code == 1 and "line 1: there is no column" in output
    assert "\x1b" not in output and "Traceback" not in output
    assert command(capsys, "build", path, "--tokenizer", GPT2, "--block-size", 0)[0] == 2
