"""What all loaders share: epochs, prefetching, and a state that counts what was consumed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np

from hf_lazydata.base.ragged import Array
from hf_lazydata.base.threads import prefetched
from hf_lazydata.errors import MissingPackageError, OptionError, OutOfRangeError
from hf_lazydata.loading.ranks import rank_and_world_size
from hf_lazydata.loading.schedule import Schedule, Seat, Step
from hf_lazydata.options import Options, whole_number

STATE_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class LoaderOptions(Options):
    """
    Attributes:
        shuffle, seed: The order is a pure function of the seed and the epoch.
        rank, world_size: This process and the number of all. By default, as the process group or the launcher has them.
            Ranks get disjoint rows, and equally many steps.
        time_major: Arrays of two or more dimensions have time first, and the batch second.
        tensors: Whether batches hold "numpy" arrays or "torch" tensors.
        pin_memory: Where there is a GPU, put tensors in the memory from which they are copied to it fastest.
        transform: Applied to each batch, on the background threads. Its result is what the loader yields.
        threads: Background threads; with 0, batches are made when they are asked for.
        prefetch: The most batches that wait.
    """

    shuffle: bool = True
    seed: int = 0
    rank: int | None = None
    world_size: int | None = None
    time_major: bool = False
    tensors: Literal["numpy", "torch"] = "numpy"
    pin_memory: bool = False
    transform: Callable[[dict[str, Any]], Any] | None = None
    threads: int = 1
    prefetch: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        rank, world_size = rank_and_world_size()
        if self.rank is None and self.world_size not in (None, 1, world_size) and world_size > 1:
            raise OptionError(f"world_size={self.world_size} is not the launcher's {world_size}. Pass rank= too.")
        world_size = world_size if self.world_size is None else whole_number("world_size", self.world_size)
        rank = rank % world_size if self.rank is None else whole_number("rank", self.rank, 0, world_size - 1)
        object.__setattr__(self, "rank", rank)
        object.__setattr__(self, "world_size", world_size)
        if self.pin_memory and self.tensors != "torch":
            raise OptionError("pin_memory needs tensors='torch'.")
        whole_number("seed", self.seed, 0, 2**64 - 1)
        whole_number("threads", self.threads, 0, 256)
        whole_number("prefetch", self.prefetch)

    @property
    def seat(self) -> Seat:
        return Seat(bool(self.shuffle), int(self.seed), self.rank or 0, self.world_size or 1)


def to_torch(pinned: bool = False) -> Callable[[Any], Any]:
    try:
        import torch
    except ImportError:
        raise MissingPackageError("tensors='torch' needs PyTorch: pip install torch") from None
    pins = pinned and torch.cuda.is_available()

    def convert(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype == object:
            return value
        return torch.from_numpy(value).pin_memory() if pins else torch.from_numpy(value)

    return convert


class BaseLoader(ABC):
    """A subclass says which data it reads, and makes the batches of some steps."""

    def __init__(self, schedule: Schedule, options: LoaderOptions) -> None:
        self._schedule, self.options = schedule, options
        self._convert = to_torch(options.pin_memory) if options.tensors == "torch" else None
        self.epoch = 0
        self._position = 0
        self._resuming = False
        self._resumed = (0, 0)  # the epoch and position of the last state that was loaded

    @abstractmethod
    def _batches(self, steps: list[Step], epoch: int) -> Iterator[dict[str, Any]]: ...

    @abstractmethod
    def _identity(self) -> dict[str, object]: ...

    def __len__(self) -> int:
        """The steps of a whole epoch, on each rank."""
        return len(self._schedule)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass. Naming the epoch of a state just loaded keeps its position."""
        if whole_number("epoch", epoch, 0) != self.epoch:
            self.epoch, self._position, self._resuming = int(epoch), 0, False

    def _origins(self, rows: Array, epoch: int) -> list[Any]:
        return rows.tolist()  # type: ignore[no-any-return]

    def rows_at(self, step: int, epoch: int | None = None) -> list[Any]:
        """The rows of this rank's batch at a step of an epoch, by default the current one. Nothing is read.

        >>> lazy.Loader(blocks, 2, shuffle=False).rows_at(1)
        [2, 3]

        They are indices of the data, or for a mixture pairs of a source and an index. If this loader resumed the
        epoch between two of its own steps, as another batch size can make it, steps count from there.
        """
        epoch = self.epoch if epoch is None else whole_number("epoch", epoch, 0)
        start = self._resumed[1] if epoch == self._resumed[0] else 0
        if start and any(each.position == start for each in self._schedule.steps(epoch, 0)):
            start = 0
        for found in islice(self._schedule.steps(epoch, start), whole_number("step", step, 0), None):
            return self._origins(found.rows, epoch)
        raise OutOfRangeError(f"Epoch {epoch} ends before step {step}.")

    def _finished(self, steps: list[Step], epoch: int) -> Iterator[tuple[Any, int]]:
        options = self.options
        for step, batch in zip(steps, self._batches(steps, epoch), strict=True):
            if options.time_major:
                for name, value in batch.items():
                    if isinstance(value, np.ndarray) and value.ndim > 1:
                        batch[name] = np.ascontiguousarray(value.swapaxes(0, 1))
            if self._convert:
                batch = {name: self._convert(value) for name, value in batch.items()}
            yield options.transform(batch) if options.transform else batch, step.position

    def __iter__(self) -> Iterator[Any]:
        """One epoch: from its start, or from where a state that was just loaded stands."""
        self._position = self._position if self._resuming else 0
        return self._run(self.epoch, self._position)

    def _run(self, epoch: int, position: int) -> Iterator[Any]:
        self._resuming = False  # only once a batch is asked for: tqdm.auto makes an iterator and drops it
        steps, options = self._schedule.steps(epoch, position), self.options
        batches = prefetched(lambda group: self._finished(group, epoch), steps, options.threads, options.prefetch)
        with closing(batches):
            for batch, self._position in batches:
                yield batch

    def _settings(self) -> dict[str, object]:
        seat = self.options.seat
        order = {"version": STATE_VERSION, "shuffle": seat.shuffle, "seed": seat.seed}
        return {**order, **self._identity(), **self._schedule.settings}

    def state_dict(self) -> dict[str, Any]:
        """Small JSON, the same on every rank, that counts the batches handed out and none that were prefetched."""
        return {**self._settings(), "epoch": self.epoch, "position": self._position}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from `state`, which may come from another world size."""
        for name, ours in self._settings().items():
            if (theirs := state.get(name)) != ours:
                what = "other data" if name == "data" else f"a loader with {name}={theirs!r}, not {ours!r}"
                raise OptionError(f"This state is from {what}. Resume as it was saved, or start anew without it.")
        epoch, position = (whole_number(name, state.get(name), 0) for name in ("epoch", "position"))
        self.epoch, self._position, self._resuming = epoch, position, True
        self._resumed = epoch, position
