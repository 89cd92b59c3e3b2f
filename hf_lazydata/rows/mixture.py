"""`mix`, and the `Dataset` that it returns."""

import copy
import math
import sys
import traceback
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise
from typing import Any, cast

import datasets
import msgspec
import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.errors import OptionError
from hf_lazydata.jobs.options import CacheOptions
from hf_lazydata.options import whole_number
from hf_lazydata.rows.dataset import Data, random_rows
from hf_lazydata.rows.lazy_table import LazyTable
from hf_lazydata.rows.mixing import After, Blend, MixedRows
from hf_lazydata.rows.rows import Rows
from hf_lazydata.stores.shards import ShardStore

CALLERS_SEARCHED = 16


def _epoch_of_calling_loader() -> int | None:
    module, torch = sys.modules.get("accelerate.data_loader"), sys.modules.get("torch")
    if module is None or torch is None or torch.utils.data.get_worker_info() is not None:
        return None
    for frame, _ in islice(traceback.walk_stack(sys._getframe()), CALLERS_SEARCHED):
        if frame.f_globals is vars(module) and isinstance(loader := frame.f_locals.get("self"), module.DataLoaderShard):
            return int(loader.iteration)
    return None


class Mixture(datasets.Dataset):  # type: ignore[misc]
    """What `mix` returns: a `Dataset` of one epoch's rows, which are read from the sources in place."""

    _data: LazyTable
    _fingerprint: str
    _epoch: Any = None  # shared with a DataLoader's workers, which may outlive an epoch
    _ahead: int | None = 0  # of the epoch that accelerate counts; None if it has been set since

    @property
    def _mixed(self) -> MixedRows:
        return cast(MixedRows, self._data.source)

    @property
    def rows(self) -> dict[Any, int]:
        """For each source, its rows in an epoch."""
        return {name: source.draws for name, source in self._mixed.sources.items()}

    @property
    def repeats(self) -> dict[Any, float]:
        """For each source, how often an epoch goes through it. Below 1, it sees only part of it."""
        return {name: source.draws / len(source.rows) for name, source in self._mixed.sources.items()}

    def __repr__(self) -> str:
        parts = (f"{name!r}: {rows:,} rows, {self.repeats[name]:.2f} passes" for name, rows in self.rows.items())
        return f"Mixture({'; '.join(parts)})"

    def _show(self, epoch: int) -> None:
        if epoch != self._mixed.epoch:
            self._data = self._data.but(source=self._mixed.in_epoch(epoch))
            self._fingerprint = key_of(self._fingerprint, epoch)[:16]

    def set_epoch(self, epoch: int) -> None:
        """Show the rows of another epoch. `Trainer` and accelerate call this."""
        self._show(whole_number("epoch", epoch, 0))
        self._ahead = None
        if torch := sys.modules.get("torch"):
            if self._epoch is None or not self._epoch.is_shared():
                self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
            self._epoch.fill_(epoch)

    def __len__(self) -> int:
        """On several ranks and after resuming, accelerate does not call `set_epoch`, but it does ask for this."""
        if (epoch := _epoch_of_calling_loader()) is not None:
            ahead = self._mixed.epoch - epoch if self._ahead is None else self._ahead
            self.set_epoch(max(epoch + ahead, 0))
            self._ahead = ahead
        return int(super().__len__())

    def _getitem(self, *arguments: Any, **options: Any) -> Any:
        if self._epoch is not None:
            self._show(int(self._epoch))
        return super()._getitem(*arguments, **options)

    def shuffle(self, *arguments: Any, **options: Any) -> "Mixture":
        """It stays a mixture. Whatever else chooses or changes rows gives a plain dataset of the current epoch."""
        shuffled, mixture = super().shuffle(*arguments, **options | {"keep_in_memory": True}), copy.deepcopy(self)
        mixture._indices, mixture._fingerprint = shuffled._indices, shuffled._fingerprint
        return mixture

    def filter(self, *arguments: Any, **options: Any) -> datasets.Dataset:
        if (kept := super().filter(*arguments, **options)) is not self:
            kept.__class__ = datasets.Dataset
        return kept


def _vocabulary(rows: Rows) -> object:
    """Stands for what the ids mean, if that is known. A base model and its chat model differ only in added tokens."""
    rows = rows.described()
    if config := rows.tokenizer_json:
        vocab = msgspec.json.decode(config)["model"]["vocab"]
        return [each[0] for each in vocab] if isinstance(vocab, list) else vocab
    return rows.settings.get("tokenizer")


def _refuse_other_tokenizers(data: Mapping[Any, Rows]) -> None:
    distinct = {
        (rows.described().tokenizer_json or rows.described().settings.get("tokenizer")): name
        for name, rows in data.items()
    }
    known = [name for config, name in distinct.items() if config]
    for name, other in pairwise(known):
        if _vocabulary(data[name]) != _vocabulary(data[other]):
            raise OptionError(f"The sources {name!r} and {other!r} come from different tokenizers. Use one for all.")


def mix(
    data: Mapping[Any, Data] | Sequence[Data],
    weights: Mapping[Any, float] | Sequence[float],
    *,
    tokens: int | None = None,
    seed: int = 0,
    after: Mixture | None = None,
    after_epochs: int = 1,
) -> Mixture:
    """Blend datasets or stores, so that each gives its weight's share of the tokens.

    >>> web, code = (datasets.Dataset.from_dict({"input_ids": [[id] * 8] * rows}) for id, rows in ((1, 90), (2, 10)))
    >>> lazy.mix({"web": web, "code": code}, {"web": 9, "code": 11}).repeats
    {'web': 0.5, 'code': 5.5}

    Args:
        tokens: The size of an epoch. By default, that of all sources together.
        seed: Decides the order in which each source's rows are drawn.
        after: An earlier mixture. The sources that it had, under any name, are drawn on from where it ended.
        after_epochs: How many epochs of that one were trained on.
    """
    if not isinstance(data, Mapping | list | tuple) or not isinstance(weights, Mapping | Sequence | np.ndarray):
        raise OptionError("mix() takes a list or dict of datasets, and a list or dict of their weights.")
    named = dict(data) if isinstance(data, Mapping) else dict(enumerate(data))
    shares = dict(weights) if isinstance(weights, Mapping) else dict(zip(named, weights, strict=False))
    if shares.keys() != named.keys() or len(weights) != len(named):
        raise OptionError(f"mix() needs one weight for each of {list(named)}.")
    if not all(0 <= share < math.inf for share in shares.values()) or not (whole := sum(shares.values())):
        raise OptionError(f"Weights must not be negative, nor all zero: {weights}.")
    if after is not None and not isinstance(after, Mixture):
        raise OptionError(f"after= takes what mix() returned, not a {type(after).__name__}.")
    recipe = Blend(
        {name: random_rows(each) for name, each in named.items()},
        {name: share / whole for name, share in shares.items()},
        None if tokens is None else whole_number("tokens", tokens),
        whole_number("seed", seed, 0),
        None if after is None else After(after._mixed, whole_number("after_epochs", after_epochs)),
    )
    mixed = MixedRows(recipe, named)
    _refuse_other_tokenizers(mixed.traced)
    homes = [each.data.source.home for each in named.values() if isinstance(getattr(each, "data", None), LazyTable)]
    mixed.home = homes[0] if homes else ShardStore.empty("mixture", CacheOptions().cache, "", "a mixture")
    return cast(Mixture, mixed.as_dataset(Mixture))
