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
