import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import datasets
import numpy as np

import hf_lazydata as lazy

from .induction import augmented
from .stories import BLANK, Story, TaskFile, read_files, stories


@dataclass(frozen=True, kw_only=True)
class BabiOptions:
    """
    Attributes:
        task_selection: Task numbers, or "all" for those that are there.
        set_type: One or more of the folders "en", "en-10k", "en-valid", "hn" and so on.
        valid_ratio: The share of the training stories that becomes the split "valid".
        max_len: Longer stories are left out.
        vocabulary: The words in id order. By default, the sorted words of all splits.
        augment16: In the training stories of task 16, replace repeated animals and colours in unrelated facts.
        seed: Decides the order of the training stories, the split and the augmentation.
    """

    task_selection: Sequence[int | str] | int | str = "all"
    set_type: Sequence[str] | str = "en"
    valid_ratio: float = 0.0
    max_len: int | None = None
    vocabulary: Sequence[str] | None = None
    augment16: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        lazy.whole_number("seed", self.seed, 0, 2**32 - 1)
        lazy.whole_number("max_len", 1 if self.max_len is None else self.max_len)
        if not isinstance(self.valid_ratio, int | float) or not 0 <= self.valid_ratio < 1:
            raise lazy.OptionError(f"valid_ratio must be at least 0 and below 1, not {self.valid_ratio!r}.")
        if not all(str(task).isdigit() or task == "all" for task in _listed(self.task_selection) or [None]):
            raise lazy.OptionError(f"task_selection must be task numbers or 'all', not {self.task_selection!r}.")
        words = self.vocabulary
        if words is not None and (not isinstance(words, list | tuple) or len(set(words)) != len(words)):
            raise lazy.OptionError("vocabulary must be a list of distinct words, in the order of their ids.")


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | int) else list(dict.fromkeys(value))


def _read(source: str, options: BabiOptions) -> dict[str, list[Story]]:
    set_types, chosen = _listed(options.set_type), _listed(options.task_selection)
    files = read_files(source, set_types)
    tasks = sorted({file.task for file in files}) if "all" in chosen else [int(task) for task in chosen]
    splits: dict[str, list[Story]] = {"train": [], "valid": [], "test": []}
    for file in (TaskFile(task, kind, split) for task in tasks for kind in set_types for split in splits):
        if file in files:
            splits[file.split] += stories(file.task, *files[file])
        elif file.split != "valid":
            raise lazy.InputError(f"{source!r} has no {file.split} file of task {file.task} in {file.set_type!r}.")
    return splits


def _arranged(splits: dict[str, list[Story]], options: BabiOptions) -> dict[str, list[Story]]:
    if not splits["train"] or not splits["test"]:
        raise lazy.InputError("The training or the test files of these tasks hold no story. Fetch bAbI again.")
    limit = options.max_len or float("inf")
    splits = {name: [story for story in each if len(story.x) <= limit] for name, each in splits.items()}
    if not splits["train"] or not splits["test"]:
        raise lazy.InputError(f"No training or no test story is within max_len={options.max_len}. Raise it.")
    rng = np.random.RandomState(options.seed)
    for story in splits["train"]:
        if options.augment16 and story.task == 16:
            story.x = augmented(story.x, rng)
    shuffled = [splits["train"][index] for index in rng.permutation(len(splits["train"]))]
    held_out = int(len(shuffled) * options.valid_ratio)
    splits |= {"train": shuffled[held_out:], "valid": splits["valid"] + shuffled[:held_out]}
    return {name: each for name, each in splits.items() if each}


class Babi(lazy.ShardedBuilder):
    """The bAbI question-answering tasks. A row is a whole story, with a blank for each word of each answer."""

    def __init__(self, **given: Any) -> None:
        self.options = options = lazy.take_options(BabiOptions, given, "babi")
        source = given.pop("data_files", None) or given.get("data_dir")
        if not isinstance(source, str | os.PathLike):
            raise lazy.OptionError("Pass the bAbI folder or its tar archive as data_dir=. Nothing is downloaded.")
        read = _read(os.path.expanduser(source), options)
        words = {word for each in read.values() for story in each for word in story.x + story.y}
        splits = _arranged(read, options)
        words |= {BLANK, *(word for story in splits["train"] + splits.get("valid", []) for word in story.x)}
        self.vocabulary = list(options.vocabulary or sorted(words))
        # The stories are the builder's state, so the cache follows them.
        self.rows = {name: tuple(vars(story) for story in each) for name, each in splits.items()}
        used = {word for rows in self.rows.values() for row in rows for word in row["x"] + row["y"]}
        if unknown := sorted(used - set(self.vocabulary)):
            raise lazy.InputError(f"The vocabulary lacks {unknown[:20]}. Add them, or leave vocabulary= out.")
        super().__init__(**{**given, "data_dir": None})

    def _info(self) -> datasets.DatasetInfo:
        ids = datasets.List(datasets.ClassLabel(names=self.vocabulary))
        mask, task = datasets.List(datasets.Value("bool")), datasets.Value("int32")
        return datasets.DatasetInfo(features=datasets.Features(x=ids, y=ids, mask=mask, task=task))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name, {"split": name}) for name in self.rows]

    def _generate_examples(self, **gen_kwargs: Any) -> Iterator[tuple[int, dict[str, Any]]]:
        ids = {word: id for id, word in enumerate(self.vocabulary)}
        for index, row in enumerate(self.rows[gen_kwargs["split"]]):
            yield index, row | {side: [ids[word] for word in row[side]] for side in ("x", "y")}
