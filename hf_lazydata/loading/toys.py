"""The toy tasks as memory networks take them: one-hot, time-major batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import datasets
import numpy as np

from hf_lazydata.errors import OptionError
from hf_lazydata.loading.loader import BatchOptions, Loader
from hf_lazydata.loading.schedule import Step
from hf_lazydata.options import takes


@dataclass(frozen=True, kw_only=True)
class ToyOptions(BatchOptions):
    """
    Attributes:
        time_major: Always true, as `decode_output` takes the batches so.
    """

    time_major: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.time_major:
            raise OptionError("A task's batches have time first, as decode_output takes them. Leave time_major out.")


class _OneHotLoader(Loader):
    def __init__(self, task: "ToyTask", data: datasets.Dataset, options: BatchOptions) -> None:
        self._start(data, options)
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


class ToyTask:
    """The splits that `copy_task` or `babi` gave, with their sizes and one-hot batches.

    >>> task = lazy.Task(datasets.load_dataset("copy_task", feature_width=8))
    >>> batch = next(iter(task.loader("train", 32)))
    >>> list(batch), batch["x"].shape[1:]  # time comes first
    (['x', 'y', 'm', 'x_word'], (32, 9))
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

    def _loader(self, split: str, options: ToyOptions) -> Loader:
        return _OneHotLoader(self, self._split(split).select_columns(["x", "y", "mask"]), options)

    @takes(ToyOptions)
    def batch_amount(self, split: str, options: ToyOptions) -> int:
        """The batches of `loader` with the same arguments. With `drop_last=True`, the full ones."""
        return len(self._loader(split, options))

    @takes(ToyOptions)
    def loader(self, split: str, options: ToyOptions) -> Loader:
        """A `Loader` of float32 batches that are padded with zeros."""
        return self._loader(split, options)

    def decode_output(self, sample: Mapping[str, Any], prediction: Any) -> tuple[list[Any], list[Any]]:
        """The target and the predicted word at every step: flat for `[T, V]`, a list an item for `[T, B, V]`."""
        best = (np.asarray(scores.argmax(-1).tolist()) for scores in (sample["y"], prediction))
        targets, predictions = (self.words(ids) if ids.ndim == 1 else [*map(self.words, ids.T)] for ids in best)
        return targets, predictions
