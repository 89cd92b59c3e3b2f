"""Every template that the installed TRL ships, against what is known of its family and against its marked twin."""

import copy
import re
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import pytest
from transformers import PreTrainedTokenizerFast

import hf_lazydata as lazy
from hf_lazydata.tokenizing.chats import replies
from tests.support.chats import write_records
from tests.support.tokenizers import bytes_only

TRL = find_spec("trl")
FILES = sorted(Path(TRL.origin).with_name("chat_templates").glob("*.jinja")) if TRL else []
TOKEN = re.compile(r"<\|[^<>\s']+\|?>|<\w+\|>|<｜[^<>\s]+｜>|\[/?[A-Z_]{4,}\]|</?(think|assistant|\w+_of_\w+)>")
# What ends a reply of words, and one of tool calls, from the models' cards and generation configs.
STOPS = {
    "cohere": ["<|END_OF_TURN_TOKEN|>"],
    "deepseek": ["<｜end▁of▁sentence｜>"],
    "gemma4|diffusion": ["<turn|>", "<|tool_response>"],
    "gemma": ["<end_of_turn>"],
    "glm": ["<|user|>", "<|observation|>"],
    "gptoss": ["<|return|>", "<|call|>"],
    "idefics|smolvlm": ["<end_of_utterance>"],
    "inkling": ["<|content_model_end_sampling|>"],
    "laguna": ["</assistant>"],
    "llama": ["<|eot_id|>", "<|eom_id|>"],
    "mistral|tinyllama|llava": ["</s>"],
    "muse": ["<|eot|>"],
    "olmo": ["</s>", "<|im_end|>"],
    "phi3|phi4_mini": ["<|end|>"],
    "lfm|minicpm|nemotron|phi4|qwen|smollm": ["<|im_end|>"],
}
CONFIRMED = ("cohere2", "gemma4", "glm4_7", "gptoss", "llama3_1", "mistral_nemo", "phi3", "qwen3")
SCHEMA = {"type": "object", "properties": {"port": {"type": "string", "description": "Where."}}}
TOOLS = [{"type": "function", "function": {"name": "tide", "description": "The tide.", "parameters": SCHEMA}}]
# Each letter is a message: System, User, Assistant, with Reasoning, with it Inline, a Call, Two calls, a tool's Output.
KINDS = {
    "one turn": "UA",
    "a system prompt": "SUA",
    "several turns": "UAUAUA",
    "a last question": "UAUAU",
    "many turns": "SUAUAUAUAUAUA",
    "white space": "uauaua",
    "reasoning": "UR",
    "reasoning over turns": "URURUR",
    "inline reasoning": "UIUI",
    "a call": "UC",
    "a call and its result": "UCOA",
    "two calls": "UTOOAUA",
    "an agent": "SUCOCOCOAUCOAUTOOA",
    "reasoning and calls": "UKORUKOKOR",
    "text parts": "PQPQ",
}


def message(letter, word, calls):
    """The words to learn start with "reply", and those that a template may leave out with "thought"."""
    reply, thought, other = f"reply{word}", f"thought{word}", f"other{word}"
    if letter in "CTK":
        names = [f"{reply}{each}" for each in "xy"[: 1 + (letter == "T")]]
        made = [{"name": "tide", "arguments": {"port": name}} for name in names]
        calls += [f"{number}{word}".rjust(9, "c")[:9] for number in range(len(made))]
        made = [{"id": id, "type": "function", "function": each} for id, each in zip(calls, made, strict=True)]
        return {"role": "assistant", "content": "", "tool_calls": made} | (
            {"reasoning_content": thought} if letter == "K" else {}
        )
    if letter == "O":
        return {"role": "tool", "name": "tide", "tool_call_id": calls.pop(0), "content": other}
    role = "system" if letter == "S" else "user" if letter in "UuP" else "assistant"
    text = reply if role == "assistant" else other
    contents = {"u": f" {text}\n\n", "a": f"\n {text} \n", "I": f"<think>\n{thought}\n</think>\n\n{reply}"}
    content = [{"type": "text", "text": text}] if letter in "PQ" else contents.get(letter, text)
    return {"role": role, "content": content} | ({"reasoning_content": thought} if letter == "R" else {})


def record(number, letters):
    calls = []
    messages = [message(letter, f"{number}n{at}z", calls) for at, letter in enumerate(letters)]
    return {"messages": messages} | ({"tools": TOOLS} if set(letters) & set("CTK") else {})


RECORDS = [record(number, letters) for number, letters in enumerate(KINDS.values())]


def words(value, kinds="reply|other"):
    return re.findall(rf"(?:{kinds})\d+n\d+z[xy]?", str(value))


def tokenizer_for(file):
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytes_only(), bos_token="<s>", eos_token="</s>")
    tokenizer.chat_template = file.read_text()
    tokenizer.add_tokens(sorted({each[0] for each in TOKEN.finditer(tokenizer.chat_template)} | {"<|user|>"}))
    return tokenizer


def stretches(tokenizer, ids, mask):
    """Each learned stretch, with all the text before it."""
    found, before = [], ""
    for is_learned, run in groupby(zip(ids, mask, strict=True), lambda each: bool(each[1])):
        text = tokenizer.decode([id for id, _ in run])
        found += [(before, text)] * is_learned
        before += text
    return found


def rendering(tokenizer, record, count, **options):
    try:
        return tokenizer.apply_chat_template(record["messages"][:count], record.get("tools"), **options)
    except Exception:
        return None


def renders_all(tokenizer, record):
    """Whether the template takes the chat as it stands, and writes every message."""
    replies = [at + 1 for at, each in enumerate(record["messages"]) if each["role"] == "assistant"]
    texts = {count: rendering(tokenizer, record, count, tokenize=False) for count in replies}
    return all(
        text
        and not re.search("text['\"]: .(reply|other)", text)
        and set(words(record["messages"][:n])) <= set(words(text))
        for n, text in texts.items()
    )


def rows_by_record(tmp_path, tokenizer):
    path = write_records(tmp_path / "a.jsonl", RECORDS)
    store = lazy.tokenize_chats(path, tokenizer, on_bad_records="skip", download_mode="force_redownload")
    rows = [[] for _ in RECORDS]
    for index, ids in enumerate(store):
        number = int(re.search(r"other(\d+)n", tokenizer.decode(ids))[1])
        rows[number].append((ids.tolist(), store.column("loss_mask").get(index).tolist()))
    return rows, {each.line - 1: each.cause for each in store.report.skipped}


def check(file, tokenizer, record, rows):
    """Returns how many stretches the twin could confirm."""
    stops = next(each for family, each in STOPS.items() if re.match(family, file.name))
    learned = [each for row in rows for each in stretches(tokenizer, *row)]
    replies = [each for each in record["messages"] if each["role"] == "assistant"]
    assert [word for _, text in learned for word in words(text)] == words(replies)
    for before, text in learned:
        context = record["messages"][: int(re.search(r"n(\d+)z", words(text)[0])[1])]
        assert set(words(before)) == set(words(context))
        assert text.endswith(tuple(stops)) and sum(map(text.count, stops)) == 1, text
    if renders_all(tokenizer, record):
        known = [rendering(tokenizer, record, n + 1, return_dict=False) for n in range(len(record["messages"]))]
        assert all(ids in known or (file.name.startswith("glm") and ids[:-1] in known) for ids, _ in rows)
    if not (twin := file.with_stem(file.stem.removesuffix("_training") + "_training")).exists():
        return 0
    confirmed, other = 0, {"chat_template": twin.read_text()}
    for before, text in learned:
        index = int(re.search(r"n(\d+)z", words(text)[0])[1])
        prompt = rendering(tokenizer, record, index, tokenize=False, add_generation_prompt=True)
        marked = rendering(tokenizer, record, index + 1, return_assistant_tokens_mask=True, return_dict=True, **other)
        # Many twins write other text, and where a reply does not follow its prompt, each has its own remedy.
        if (
            marked
            and prompt == rendering(tokenizer, record, index, tokenize=False, add_generation_prompt=True, **other)
            and (before + text).startswith(prompt or "?")
            and tokenizer.decode(marked["input_ids"]).startswith(before + text)
        ):
            theirs = stretches(tokenizer, marked["input_ids"], marked["assistant_masks"])[-1][1]
            text = text.removeprefix("<|turn>model\n")  # after a result, one twin takes for given what no prompt gives
            assert theirs.strip().removesuffix("</s>").strip() == text.strip().removesuffix("</s>").strip()
            confirmed += 1
    return confirmed


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_reply_is_learned_once_through_its_stop(tmp_path, monkeypatch, file):
    tokenizer = tokenizer_for(file)
    rows, refused = rows_by_record(tmp_path, tokenizer)
    confirmed = 0
    for number, record in enumerate(copy.deepcopy(RECORDS)):
        if number in refused:
            assert not renders_all(tokenizer, record), refused[number]
        else:
            confirmed += check(file, tokenizer, record, rows[number])
    assert len(refused) < len(RECORDS) / 2 and (confirmed or file.stem not in CONFIRMED)
    monkeypatch.setattr(replies, "FEW_REPLIES", 99)
    monkeypatch.setattr(replies.Anchors, "found_in", lambda *_: None)
    assert rows_by_record(tmp_path, tokenizer)[0] == rows  # the shortcuts change nothing
