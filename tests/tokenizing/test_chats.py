import copy
import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support.chats import chats, write_chats, write_records
from tests.support.reports import balances
from tests.support.texts import write
from tests.support.tokenizers import SMOLLM, load

CHATS = chats(0, 200)
HELLO = [{"role": "user", "content": "Yes."}, {"role": "assistant", "content": "Yes."}]


def template(before, content, end, after=""):
    """For each message: `before`, then `content` and `end` within generation marks if it is a reply, then `after`."""
    reply = "{% generation %}{{ " + content + " }}" + end + "{% endgeneration %}"
    body = "{% if m.role == 'assistant' %}" + reply + "{% else %}{{ m.content }}" + end + "{% endif %}"
    prompt = "{% if add_generation_prompt %}" + before.replace("{{ m.role }}", "assistant") + "{% endif %}"
    return "{% for m in messages %}" + before + body + "{{ " + repr(after) + " }}{% endfor %}" + prompt


SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
MARKED = {
    SMOLLM: "{% if messages[0].role != 'system' %}{{ "
    + repr(SYSTEM)
    + " }}{% endif %}"
    + template("<|im_start|>{{ m.role }}{{ '\n' }}", "m.content", "<|im_end|>", "\n"),
    "llama2": template("[{{ m.role }}] ", "m.content", " </s>"),
    "llama3": template("<s>{{ m.role }}: ", "m.content | upper", "</s>", "\n"),
    "qwen": template("{{ m.role }}:", "m.content | trim", "{{ '\n\n' }}").replace(
        "{{ m.content }}", "{{ m.content | trim }}"
    ),
}


def with_template(name, text):
    tokenizer = copy.deepcopy(load(name))
    tokenizer.chat_template = text
    return tokenizer


def expected_row(tokenizer, messages, marked=MARKED[SMOLLM]):
    """From transformers' own mask, for the same template with generation marks."""
    row = tokenizer.apply_chat_template(
        messages, chat_template=marked, return_assistant_tokens_mask=True, return_dict=True
    )
    assert row["input_ids"] == tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"]
    labels = [id if kept else -100 for id, kept in zip(row["input_ids"], row["assistant_masks"], strict=True)]
    return {"input_ids": row["input_ids"], "labels": labels}


def rows(path, tokenizer=None, block_size=4096, **options):
    options |= {"tokenizer": tokenizer or load(SMOLLM), "block_size": block_size}
    return load_dataset("lm_chat", data_files=str(path), split="train", **options)


@pytest.mark.parametrize("name", MARKED)
def test_ids_and_labels_without_generation_marks(tmp_path, name):
    unmarked = MARKED[name].replace("{% generation %}", "").replace("{% endgeneration %}", "")
    tokenizer = load(name) if name == SMOLLM else with_template(name, unmarked)
    dataset = rows(write_chats(tmp_path / "a.jsonl", CHATS), tokenizer, piece_size=9000)
    assert dataset.to_list() == [expected_row(tokenizer, messages, MARKED[name]) for messages in CHATS]
    balances(dataset)


def test_only_the_reply_and_its_end_are_labelled(tmp_path):
    (row,) = rows(write_chats(tmp_path / "a.jsonl", [HELLO]))
    assert load(SMOLLM).decode([id for id in row["labels"] if id != -100]) == "Yes.<|im_end|>"
    assert row["labels"][-1] == -100


@pytest.mark.parametrize("extension", ["json", "parquet", "arrow", "csv"])
@pytest.mark.parametrize("pairs", [False, True])
def test_each_format(tmp_path, extension, pairs):
    record = {"Prompt": "Yes.", "Completion": "Yes.", "id": 1} if pairs else {"id": 1, "messages": HELLO}
    path, table = tmp_path / f"a.{extension}", pa.Table.from_pylist([record] * 2)
    if extension == "json":
        write(path, json.dumps([record] * 2))
    elif extension == "parquet":
        pq.write_table(table, path)
    elif extension == "arrow":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([record, *[[json.dumps(v) if v is HELLO else v for v in record.values()]] * 2])
    assert rows(path).to_list() == [expected_row(load(SMOLLM), HELLO)] * 2


def test_replies_in_a_prompt_are_context(tmp_path):
    (row,) = rows(write_records(tmp_path / "a.jsonl", [{"prompt": HELLO + HELLO[:1], "completion": "No."}]))
    assert load(SMOLLM).decode([id for id in row["labels"] if id != -100]) == "No.<|im_end|>"


def test_tool_calls(tmp_path):
    marked = "{{ tools | tojson }}" + template(
        "<s>{{ m.role }}<s>", "m.tool_calls | tojson if m.tool_calls else m.content", "</s>"
    )
    tokenizer, tools = with_template("qwen", marked), [{"type": "function", "function": {"name": "count"}}]
    messages = [HELLO[0], {"role": "assistant", "tool_calls": [{"name": "count"}]}, {"role": "tool", "content": "42"}]
    (row,) = rows(write_records(tmp_path / "a.jsonl", [{"messages": messages + HELLO[1:], "tools": tools}]), tokenizer)
    known = tokenizer.apply_chat_template(
        messages + HELLO[1:], tools=tools, return_assistant_tokens_mask=True, return_dict=True
    )
    assert (row["input_ids"], [id != -100 for id in row["labels"]]) == (known["input_ids"], known["assistant_masks"])


@pytest.mark.parametrize("overflow", ["drop", "truncate"])
def test_masks_survive_packing_and_no_chat_is_split(tmp_path, overflow):
    conversations = [*CHATS, HELLO[:1]]
    dataset = rows(
        write_chats(tmp_path / "a.jsonl", conversations), block_size=70, packing="best_fit", overflow=overflow
    )
    whole = [expected_row(load(SMOLLM), messages) for messages in conversations]
    fitting = [row for row in whole if overflow == "truncate" or len(row["labels"]) <= 70]
    expected = [(row["input_ids"][:70], row["labels"][:70]) for row in fitting if max(row["labels"][:70]) >= 0]
    found = []
    for row in dataset:
        assert len(row["input_ids"]) <= 70
        for length in row["seq_lengths"]:
            found.append(tuple([row[name].pop(0) for _ in range(length)] for name in ("input_ids", "labels")))
    assert sorted(found) == sorted(expected) and len(dataset) < len(expected)
    dropped = {"too_long": len(whole) - len(fitting), "nothing_to_learn": len(fitting) - len(expected)}
    assert balances(dataset).documents_dropped == {reason: count for reason, count in dropped.items() if count}


def test_a_changed_template_rebuilds_and_a_block_size_does_not(tmp_path):
    path = write_chats(tmp_path / "a.jsonl", [HELLO])
    first, second = (with_template("qwen", template(before, "m.content", "</s>")) for before in ("A", "B"))
    found = [lazy.inspect(rows(path, *each)).jobs_run for each in [(first, 99), (first, 50), (second, 50)]]
    assert found == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (template("{{ m.role }}:", "m.content", ""), "unclear .* does not close each reply"),
        (template("{{ m.role }}:", "m.content if loop.last else m.content[1:]", "</s>"), "message 2 differently"),
        ("{{ raise_exception('roles must alternate') }}", "refuses this chat .*roles must alternate"),
        (None, "has no chat template"),
    ],
)
def test_a_template_that_cannot_be_masked_is_refused(tmp_path, text, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        rows(write_chats(tmp_path / "a.jsonl", [HELLO * 2]), with_template("qwen", text))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "a"}, r"no column 'messages'.*\(columns: 'text'\)"),
        ({"messages": [{"from": "human", "value": "a"}]}, "has no 'role'"),
        ({"messages": [{"role": "user", "content": 5}]}, "is not a string"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "lone surrogate"),
        ({"prompt": "a", "completion": None}, "'completion' is not a list"),
    ],
)
def test_a_bad_chat_is_located_or_skipped_alone(tmp_path, record, message):
    path = write_records(tmp_path / "a.jsonl", [{"messages": HELLO}, record, {"messages": None}, {"messages": HELLO}])
    with pytest.raises(lazy.LazyDataError, match=rf"a\.jsonl, line 2: .*{message}"):
        rows(path)
    dataset = rows(path, on_bad_records="skip")
    assert len(dataset) == 2 and balances(dataset).documents_dropped == {"null": 1, "bad_record": 1}


def test_a_csv_line_of_spaces_is_no_chat(tmp_path):
    store = lazy.tokenize_chats(write(tmp_path / "a.csv", "prompt,completion\nYes.,Yes.\n  \n"), load(SMOLLM))
    assert [ids.tolist() for ids in store] == [load(SMOLLM).apply_chat_template(HELLO, return_dict=False)]
