"""The same chats give the same ids, in every layout and format."""

import csv
import json

import datasets
import pytest

import hf_lazydata as lazy
from tests.support.chats import write_records
from tests.support.tokenizers import SMOLLM, load

TEMPLATE = (
    "{{ effort }}{{ documents | tojson if documents }}{{ tools | tojson if tools }}{% for m in messages %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
    "<|im_end|>{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


def turns(*parts, keys=("role", "content")):
    return [dict(zip(keys, pair, strict=True)) for pair in zip(parts[::2], parts[1::2], strict=True)]


def call(arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"type": "function", "function": {"arguments": arguments, "name": "f"}}],
    }


TWO = turns("user", "One?", "assistant", "1", "user", "Two?", "assistant", "2")
BRIEF = [*turns("system", "Brief."), *TWO]
CALLED = [TWO[0], call({"port": "North"}), *turns("tool", "Six"), TWO[1]]
WITH_TOOLS = [
    {"messages": CALLED, "tools": [{"name": "f", "takes": {"port": "text"}}]},
    {"messages": [TWO[0] | {"name": "A"}, call({"day": 2})], "tools": [{"name": "f", "takes": {"day": "number"}}]},
]


def stored(data, **options):
    store = lazy.tokenize_chats(data, load(SMOLLM), chat_template=TEMPLATE, **options)
    masks = store.column("loss_mask")
    return [(ids.tolist(), load(SMOLLM).decode(ids[masks.get(at) == 1])) for at, ids in enumerate(store)]


def ids_of(messages, **variables):
    return load(SMOLLM).apply_chat_template(messages, chat_template=TEMPLATE, return_dict=False, **variables)


SHARED = ("from", "value")
CALL_TEXT = json.dumps({"arguments": {"port": "North"}, "name": "f"})
LAYOUTS = [
    (
        {
            "conversations": turns(
                "system", "Brief.", "human", "One?", "gpt", "1", "Human", "Two?", "GPT", "2", keys=SHARED
            )
        },
        BRIEF,
    ),
    (
        {
            "conversations": turns(
                "human", "One?", "function_call", CALL_TEXT, "observation", "Six", "gpt", "1", keys=SHARED
            )
        },
        CALLED,
    ),
    ({"instruction": "Two?", "input": "", "output": "2", "history": [["One?", "1"]], "system": "Brief."}, BRIEF),
    ({"instruction": "Add.", "input": "1, 1", "output": "2"}, turns("user", "Add.\n\n1, 1", "assistant", "2")),
    ({"instruction": "One?", "output": "1", "prompt": "Below is a question."}, TWO[:2]),
    ({"prompt": json.dumps(TWO[:1]), "completion": json.dumps(TWO[1:2])}, TWO[:2]),
    ({"prompt": TWO[:1], "completion": json.dumps(TWO)}, turns("user", "One?", "assistant", json.dumps(TWO))),
    ({"prompt": "A chat?", "completion": json.dumps(TWO)}, turns("user", "A chat?", "assistant", json.dumps(TWO))),
    ({"messages": [TWO[0], {"role": "assistant", "tool_call": CALLED[1]["tool_calls"][0]}, *CALLED[2:]]}, CALLED),
    ({"messages": [TWO[0], json.loads(json.dumps(CALLED[1]).replace("arguments", "args")), *CALLED[2:]]}, CALLED),
    ({"messages": TWO, "system": "Brief.", "prompt": "One?"}, BRIEF),
    ({"messages": [*turns("developer", "Brief."), *TWO]}, BRIEF),
    ({"messages": [TWO[0], call('{"port": "North"}') | {"content": None}, *CALLED[2:]]}, CALLED),
    ({"messages": [each | {"content": [{"type": "text", "text": each["content"]}]} for each in TWO]}, TWO),
]


@pytest.mark.parametrize(("record", "messages"), LAYOUTS)
def test_layouts(tmp_path, record, messages):
    found, known = (stored(write_records(tmp_path / "a.jsonl", [each])) for each in (record, {"messages": messages}))
    assert found == known and found[0][0] == ids_of(messages)


def test_variables_come_from_the_record_and_then_from_the_option(tmp_path):
    more = {"documents": [{"text": "Tides."}], "chat_template_kwargs": {"effort": "high"}}
    path = write_records(tmp_path / "a.jsonl", [{"log": {"chat": TWO}} | each for each in (more, {})])
    found = stored(path, messages_column="log.chat", chat_template_kwargs={"effort": "low"})
    assert [ids for ids, _ in found] == [
        ids_of(TWO, effort="high", documents=more["documents"]),
        ids_of(TWO, effort="low"),
    ]


@pytest.mark.parametrize(("mark", "learn"), [({"weight": 0}, "all"), ({"train": False}, "all"), ({}, "last")])
def test_replies_that_are_only_context(tmp_path, mark, learn):
    path = write_records(tmp_path / "a.jsonl", [{"messages": [TWO[0], TWO[1] | mark, *TWO[2:]]}])
    assert stored(path, learn=learn) == [(ids_of(TWO), "2<|im_end|>")]


@pytest.mark.parametrize("way", ["dataset", "parquet", "saved", "csv"])
@pytest.mark.parametrize("as_json", [False, True])
def test_tools_from_every_format(tmp_path, way, as_json):
    if as_json and not hasattr(datasets, "Json"):
        pytest.skip("this release of datasets has no such feature")
    features = datasets.Features(dict.fromkeys(WITH_TOOLS[0], datasets.List(datasets.Json()))) if as_json else None
    data = dataset = datasets.Dataset.from_list(WITH_TOOLS, features)
    if way == "parquet":
        dataset.to_parquet(data := tmp_path / "a.parquet")
    elif way == "saved":
        dataset.save_to_disk(data := tmp_path / "saved")
    elif way == "csv":
        with (data := tmp_path / "a.csv").open("w", newline="") as file:
            cells = [map(json.dumps if as_json else repr, each.values()) for each in WITH_TOOLS]
            csv.writer(file).writerows([WITH_TOOLS[0], *cells])
    assert (found := stored(data)) == stored(write_records(tmp_path / "a.jsonl", WITH_TOOLS))
    assert [ids for ids, _ in found] == [ids_of(**each) for each in WITH_TOOLS]


def test_lists_in_a_tables_prompt_are_messages(tmp_path):
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["prompt", "completion"], [json.dumps(TWO[:3]), json.dumps(TWO[3:])], ["[{1}]", "2"]]
        )
    assert stored(path) == [
        (ids_of(TWO), "2<|im_end|>"),
        (ids_of(turns("user", "[{1}]", "assistant", "2")), "2<|im_end|>"),
    ]


def test_an_answer_in_json_is_no_list_of_messages(tmp_path):
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["prompt", "completion"], ["Staff?", answer := '[{"name": "A", "role": "nurse"}]']])
    assert stored(path) == [(ids_of(turns("user", "Staff?", "assistant", answer)), f"{answer}<|im_end|>")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"prompt": "One?", "completion": None}, "'completion' is missing"),
        ({"messages": turns("user", "?", "assistant", [{"type": "thinking", "text": "Hm."}])}, "not text .'thinking'"),
        ({"messages": turns("user", [{"type": "image", "text": ""}], "assistant", "A cat.")}, "not text .'image'"),
        ({"messages": [TWO[0], TWO[1] | {"function_calls": "f(a=1)"}]}, "ignores 'function_calls'"),
    ],
)
def test_what_would_be_learned_wrongly_is_refused(tmp_path, record, message):
    with pytest.raises(lazy.InputError, match=f"line 1: .*{message}"):
        stored(write_records(tmp_path / "a.jsonl", [record]))


def test_calls_as_text_and_a_template_that_is_not_jinja():
    chat = [{"messages": [TWO[0], {"role": "assistant", "content": None, "function_calls": "f(a=1)"}]}]
    store = lazy.tokenize_chats(
        chat, load(SMOLLM), chat_template=TEMPLATE.replace("m.content", "m.content ~ m.function_calls")
    )
    assert load(SMOLLM).decode(store[0][store.column("loss_mask").get(0) == 1]) == "f(a=1)<|im_end|>"
    with pytest.raises(lazy.OptionError, match=r"not valid Jinja \(line 1"):
        lazy.tokenize_chats([{"messages": TWO}], load(SMOLLM), chat_template="{{ m.content }", on_bad_records="skip")
