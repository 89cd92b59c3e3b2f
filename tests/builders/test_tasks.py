import json
import shutil

import numpy as np
import pytest
from datasets import load_dataset

import hf_lazydata as lazy
from tests.support.texts import DATA, ROOT, write

COPY = json.loads((DATA / "copy_task/expected.json").read_text())["copy_task"]
BABI = json.loads((DATA / "babi/expected.json").read_text())
COPY_OPTIONS = {name: COPY["config"][name] for name in ("seed", "feature_width", "set_list")}


def indices(one_hot):
    return np.where(one_hot.any(-1), one_hot.argmax(-1), -1).tolist()


def test_the_copy_task_is_adncs():
    splits = load_dataset("copy_task", **COPY_OPTIONS)
    for name, split in splits.items():
        assert split.rename_column("mask", "m").to_list() == COPY[name]
    task = lazy.Task(splits)
    assert (task.x_size, task.y_size, task.vocabulary_size) == (COPY["x_size"], COPY["y_size"], COPY["vocabulary_size"])
    counts = task.sample_amount("train"), task.batch_amount("train", 3), task.batch_amount("train", 3, drop_last=True)
    assert counts == (5, 2, COPY["batch_amount_train"]) and task.batch_amount("train", 1, max_len=7) == 2
    batch, known = next(iter(task.loader("train", 3, shuffle=False))), COPY["first_train_batches_unshuffled"][0]
    assert [indices(batch["x"]), indices(batch["y"]), batch["m"].tolist()] == [known[name] for name in "xym"]
    assert batch["x_word"] == [sample["x"] for sample in COPY["train"][:3]]
    assert {each["m"].dtype for each in task.loader("valid", 2)} == {batch["m"].dtype}
    targets, predictions = task.decode_output(batch, batch["y"][..., ::-1])
    assert targets[1] == COPY["train"][1]["y"] and predictions[1] == [4 - id for id in targets[1]]
    assert task.decode_output({"y": batch["y"][:, 1]}, batch["y"][:, 1]) == (targets[1], targets[1])


def test_repeat_copy():
    sizes = {"train": {"quantity": 50, "min_length": 1, "max_length": 5}}
    split = load_dataset(str(ROOT / "builders/copy_task"), set_list=sizes, feature_width=3, repeats=(1, 4))["train"]
    counts = set()
    for row in split:
        at = row["mask"].index(True) - 1
        counts.add(repeats := row["x"][at] - 2)
        assert row["y"][at + 1 :] == row["x"][:at] * repeats and not any(row["x"][at + 1 :])
    assert counts == {1, 2, 3} and split.features["x"].feature.num_classes == 6


def babi(case=None, data_dir=DATA / "babi", **options):
    config = BABI[case]["config"] if case else {}
    names = ("seed", "set_type", "valid_ratio", "task_selection", "max_len", "augment16")
    return load_dataset("babi", data_dir=str(data_dir), **{n: config[n] for n in names if n in config}, **options)


def stories(splits, name):
    words = lazy.Task(splits).words
    return [(row["task"], " ".join(words(row["x"])), words(row["y"]), row["mask"]) for row in splits.get(name, [])]


@pytest.mark.parametrize("case", ["task1", "task1_valid", "task16", "task16_augment"])
def test_babi_is_adncs_but_keeps_repeated_lines(case):
    splits, again = babi(case), "pia ran to the attic . "
    assert lazy.Task(splits).vocabulary == BABI[case]["vocabulary"]
    for name in ("train", "valid", "test"):
        expected = []
        for story in BABI[case][name]:
            x = " ".join(story["x_word"])
            lost = 6 * (name != "test" and x.startswith(again))
            expected.append(
                (story["task"], again * bool(lost) + x, ["-"] * lost + story["y_word"], [0] * lost + story["m"])
            )
        assert stories(splits, name) == expected


def test_digits_labels_and_max_len():
    found = stories(babi("task1_8"), "train")
    assert sorted(story[0] for story in found) == [1] * 4 + [8] * 2
    assert all((task == 8) == ("holding" in x) for task, x, _, _ in found)
    assert (8, "omar took 2 keys in room b12 . what is omar holding ? -") in [story[:2] for story in found]
    assert ["lamp", "rope", "nothing"] in [[word for word in y if word != "-"] for _, _, y, _ in found]
    assert sorted(len(row["x"]) for row in babi("task1_max_len_17")["train"]) == [11, 17]


def test_from_the_archive_and_with_windows_files(tmp_path):
    folder = shutil.copytree(DATA / "babi", tmp_path / "copy")
    for path in folder.rglob("qa*"):
        write(path, b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    archive = shutil.make_archive(tmp_path / "babi", "gztar", folder)
    assert stories(babi(data_dir=archive), "train") == stories(babi(), "train")
    write(next(folder.rglob("qa8*test*")), "1 Edited.\n2 Really?\tyes\t1\n")
    assert (8, "edited . really ? -") in [story[:2] for story in stories(babi(data_dir=folder), "test")]


def test_a_given_vocabulary():
    words = ["extra", *reversed(BABI["task1"]["vocabulary"])]
    splits = babi("task1", vocabulary=words)
    assert lazy.Task(splits).vocabulary == words and stories(splits, "test") == stories(babi("task1"), "test")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task_selection": [2]}, "no train file of task 2"),
        ({"set_type": "en-10k"}, r"no set type \['en-10k'\], only \['en'\]"),
        ({"vocabulary": ["-"]}, "vocabulary lacks"),
        ({"max_len": 3}, "within max_len=3"),
        ({"tasks": [1]}, "no option 'tasks'"),
        ({"data_dir": "nowhere"}, "neither a folder nor"),
    ],
)
def test_babi_mistakes(options, message):
    with pytest.raises(lazy.LazyDataError, match=message):
        babi(**options)


def test_a_bad_line_is_located(tmp_path):
    folder = shutil.copytree(DATA / "babi", tmp_path / "copy")
    write(next(folder.rglob("qa8*test*")), "1 Fine.\nno number\n")
    with pytest.raises(lazy.LazyDataError, match=r"qa8_lists-sets_test.txt', line 2"):
        babi(data_dir=folder)


def test_empty_babi_files(tmp_path):
    (tmp_path / "en").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"en/qa1_single-supporting-fact_{split}.txt").touch()
    with pytest.raises(lazy.InputError, match="hold no story"):
        load_dataset("babi", data_dir=str(tmp_path), task_selection=[1])
