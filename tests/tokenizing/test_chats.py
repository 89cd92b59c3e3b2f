import copy
import csv
import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support import oracle
from tests.support.chats import chats, write_chats, write_records
from tests.support.reports import balances
from tests.support.texts import write
from tests.support.tokenizers import GPT2, SMOLLM, load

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
    assert set(map(len, oracle.rows(dataset))) == {70}
    for row in map(oracle.unpadded, dataset):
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
        (template("{{ m.role }}:", "m.content", ""), "unclear .* does not close a reply"),
        (template("{{ m.role }}:", "m.content[:3]", "</s>"), "does not write a reply as it is"),
        (
            template("<s>", "m.content", "</s>").replace("else %}{{ m.content }}", "else %}"),
            r"ignores message 1 \(role 'user'\)",
        ),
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
        ({"messages": [{"content": "a"}]}, "has no 'role'"),
        ({"messages": [{"role": "asistant", "content": "a"}]}, "the role 'asistant' is unknown"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "not text .'image'"),
        ({"messages": [HELLO[0], HELLO[1] | {"weight": 0.5}]}, "neither 0 nor 1"),
        ({"messages": [HELLO[0], {"role": "assistant", "tool_calls": [{"name": "f"}]}]}, "ignores the tool call"),
        ({"messages": HELLO, "chat_template_kwargs": {"chat_template": "{{ 1 }}"}}, "no variable of a template"),
        ({"messages": [{"role": "user", "content": 5}]}, "is not a string"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "lone surrogate"),
        ({"prompt": "a", "completion": None}, "'completion' is missing"),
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


def learned(dataset, tokenizer=None):
    decode = (tokenizer or load(SMOLLM)).decode
    return [decode([id for id in labels if id != -100]) for labels in dataset["labels"]]


def test_a_rewritten_reply_gets_a_row_of_its_own(tmp_path):
    tokenizer = with_template("qwen", template("<s>", "(m.reasoning or '' if loop.last else '') + m.content", "</s>"))
    turns = [[{"role": "user", "content": "?"}, {"role": "assistant", "content": c, "reasoning": c * 2}] for c in "abc"]
    dataset = rows(write_chats(tmp_path / "a.jsonl", [turns[0], [*turns[0], *turns[1], *turns[2]]]), tokenizer)
    assert learned(dataset, tokenizer) == ["aaa</s>", "aaa</s>", "bbb</s>", "ccc</s>"]
    assert tokenizer.decode(dataset[2]["input_ids"]) == "<s>?</s><s>a</s><s>?</s><s>bbb</s>"
    seen = balances(dataset)
    assert (seen.divided_chats, seen.extra_documents) == (1, 2)
    assert [lazy.inspect(dataset).row(row).passages[0].first_line for row in range(4)] == [1, 2, 2, 2]


def test_what_a_template_leaves_out_of_a_reply_is_told(tmp_path, caplog):
    dataset = rows(write_chats(tmp_path / "a.jsonl", [[HELLO[0], HELLO[1] | {"reasoning_content": "Hm."}]]))
    assert balances(dataset).left_out == {"reasoning_content": 1} and "leaves reasoning_content out of 1" in caplog.text


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<s>a:{% generation %}{{ m.content }}{% endgeneration %}</s>", "Yes."),
        ("{% generation %}<s>a:{{ m.content }}</s> {% endgeneration %}", "Yes.</s>"),
    ],
)
def test_generation_marks_are_honoured_within_the_rule(tmp_path, body, expected):
    text = "{% for m in messages %}{% if m.role == 'user' %}<s>{{ m.content }}</s>{% else %}" + body
    tokenizer = with_template("qwen", text + "{% endif %}{% endfor %}{{ '<s>a:' if add_generation_prompt }}")
    assert learned(rows(write_chats(tmp_path / "a.jsonl", [HELLO]), tokenizer), tokenizer) == [expected]
    tokenizer.chat_template = tokenizer.chat_template.replace("<s>{{ m.content }}</s>", body.replace("a:", ""), 1)
    assert learned(rows(tmp_path / "a.jsonl", tokenizer), tokenizer)[0].count("Yes.") == 2


def test_templates_by_text_file_and_name(tmp_path):
    path, text = write_chats(tmp_path / "a.jsonl", [HELLO]), template("{{ tag }}", "m.content", "</s>")
    named = with_template("qwen", {"default": "{{ 1 }}", "tagged": text})
    for given in (text, write(tmp_path / "a.jinja", text), "tagged"):
        (row,) = rows(path, named, chat_template=given, chat_template_kwargs={"tag": "<s>"})
        assert named.decode(row["input_ids"]) == "<s>Yes.</s><s>Yes.</s>"
    with pytest.raises(lazy.OptionError, match=r"one of .'default', 'tagged'"):
        rows(path, named, chat_template="chatml")


@pytest.mark.parametrize("name", [GPT2, "llama2"])
def test_a_base_model_learns_the_completion_and_eos(tmp_path, name):
    tokenizer, path = load(name), write_records(tmp_path / "a.jsonl", [{"prompt": "the oil:", "completion": " lamp"}])
    (row,), prompt = (dataset := rows(path, tokenizer)), tokenizer("the oil:")["input_ids"]
    ids = [*tokenizer("the oil: lamp")["input_ids"], tokenizer.eos_token_id]
    assert row == {"input_ids": ids, "labels": [-100] * len(prompt) + ids[len(prompt) :]}
    balances(dataset)


def test_the_day_changes_neither_the_rows_nor_the_split(tmp_path, monkeypatch):
    tokenizer = with_template("qwen", "{{ strftime_now('%d %b %Y') }}" + template("<s>", "m.content", "</s>"))
    path, options = write_chats(tmp_path / "a.jsonl", CHATS[:60]), {"tokenizer": tokenizer, "block_size": 999}

    def held_out(**more):
        return load_dataset("lm_chat", data_files=path, validation_fraction=0.3, split="validation", **options, **more)

    first, today = held_out(), datetime.date.today()
    assert tokenizer.decode(first[0]["input_ids"]).startswith(today.strftime("%d %b %Y"))
    monkeypatch.setattr("hf_lazydata.tokenizing.chats.task._NoteToday.__call__", lambda *_: "2040-01-01")
    assert (again := held_out())._fingerprint == first._fingerprint and lazy.inspect(again).jobs_run == 0
    assert lazy.tokenize_chats(path, tokenizer).settings["date"] == today.isoformat()
    later = held_out(date="2031-05-06")
    assert tokenizer.decode(later[0]["input_ids"]).startswith("06 May 2031")
    assert learned(later, tokenizer) == learned(first, tokenizer)


def test_a_long_chat_takes_few_renderings(tmp_path, monkeypatch):
    tokenizer, rendered = load(SMOLLM), []
    render = type(tokenizer).apply_chat_template
    monkeypatch.setattr(
        type(tokenizer), "apply_chat_template", lambda self, m, **k: rendered.append(len(m)) or render(self, m, **k)
    )
    dataset = rows(write_chats(tmp_path / "a.jsonl", [HELLO * 500]), block_size=10**5)
    assert learned(dataset) == ["Yes.<|im_end|>" * 500] and sum(rendered) < 3000
