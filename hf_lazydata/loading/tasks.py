"""The toy tasks as memory networks take them: one-hot, time-major batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hf_lazydata.errors import OptionError
from hf_lazydata.loading.loader import Loader
from hf_lazydata.loading.schedule import Step


class _OneHotLoader(Loader):
    def __init__(self, task: "Task", *arguments: Any, **options: Any) -> None:
        if not options.pop("time_major", True):
            raise OptionError("A task's batches have time first, as decode_output takes them. Leave time_major out.")
        super().__init__(*arguments, time_major=True, **options)
        self._task = task

    def _batches(self, steps: list[Step], epoch: int) -> Iterator[dict[str, Any]]:
        return map(self._one_hot, super()._batches(steps, epoch))

    def _one_hot(self, ids: dict[str, Any]) -> dict[str, Any]:
        present = ids.get("attention_mask", np.ones_like(ids["x"])).astype(bool)
        batch: dict[str, Any] = {}
        for name, size in (("x", self._task.x_size), ("y", self._task.y_size)):
            batch[name] = np.zeros((*present.shape, size), np.float32)
            np.put_along_axis(batch[name], ids[name][..., None], present[..., None], axis=-1)
        words = [self._task.words(row[kept]) for row, kept in zip(ids["x"], present, strict=True)]
        return {**batch, "m": ids["mask"].astype(np.float32), "x_word": words}


class Task:
    """The splits that `copy_task` or `babi` gave, with their sizes and one-hot batches.

    >>> task = lazy.Task(load_dataset("copy_task", feature_width=8))
    >>> batch = next(iter(task.loader("train", 32)))  # x [T, 32, task.x_size], y, m [T, 32], x_word
    >>> targets, predictions = task.decode_output(batch, model(batch["x"]))
    """

    def __init__(self, splits: Mapping[str, Any]) -> None:
        features = next(iter(splits.values())).features if isinstance(splits, Mapping) and splits else {}
        if not {"x", "y", "mask"} <= set(features):
            raise OptionError("Task takes what load_dataset gives for copy_task or babi, with all splits.")
        self.splits = splits
        names = features["x"].feature.names
        # The symbols of the copy task are named by their ids.
        self.vocabulary: list[Any] = [*range(len(names))] if names == [*map(str, range(len(names)))] else names
        self.x_size = self.vocabulary_size = len(names)
        self.y_size: int = features["y"].feature.num_classes

    def words(self, ids: Any) -> list[Any]:
        return [self.vocabulary[id] for id in np.asarray(ids).tolist()]

    def _split(self, split: str) -> Any:
        if split not in self.splits:
            raise OptionError(f"There is no split {split!r}, only {list(self.splits)}.")
        return self.splits[split]

    def sample_amount(self, split: str) -> int:
        return len(self._split(split))

    def batch_amount(self, split: str, batch_size: int, **options: Any) -> int:
        """The batches of `loader(split, batch_size, **options)`. With `drop_last=True`, the full ones."""
        return len(self.loader(split, batch_size, **options))

    def loader(self, split: str, batch_size: int, **options: Any) -> Loader:
        """A `Loader`, with its options, of float32 batches that are padded with zeros."""
        return _OneHotLoader(self, self._split(split).select_columns(["x", "y", "mask"]), batch_size, **options)

    def decode_output(self, sample: Mapping[str, Any], prediction: Any) -> tuple[list[Any], list[Any]]:
        """The target and the predicted word at every step: flat for `[T, V]`, a list an item for `[T, B, V]`."""
        best = (np.asarray(scores.argmax(-1).tolist()) for scores in (sample["y"], prediction))
        targets, predictions = (self.words(ids) if ids.ndim == 1 else [*map(self.words, ids.T)] for ids in best)
        return targets, predictions
