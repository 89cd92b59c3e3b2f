"""What the plugin puts between our datasets and the stock functions that would change their rows or copy them."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import datasets
import pyarrow.compute as pc

from hf_lazydata.errors import OptionError, log
from hf_lazydata.loading.trainer_check import check_trainer
from hf_lazydata.rows.dataset import MadeRows, with_table
from hf_lazydata.rows.lazy_table import Joined, LazyTable
from hf_lazydata.rows.mixture import Mixture
from hf_lazydata.rows.shown import Sizing
from hf_lazydata.rows.stream import Rank, shards_behind

SFT_DEFAULT_LENGTH = 1024


def concat_tables(stock: Callable[..., Any], tables: Any, axis: int = 0) -> Any:
    """The stock function would ask for each as a whole table."""
    if axis == 0 and len(tables := list(tables)) > 1 and any(isinstance(table, LazyTable) for table in tables):
        return LazyTable(Joined(tables))
    return stock(tables, axis)


def split_by_node(stock: Callable[..., Any], dataset: Any, rank: int, world_size: int, **options: Any) -> Any:
    """The stock function gives each rank whole shards, and so other numbers of steps."""
    if dataset._distributed or options.get("strategy", "auto") != "auto" or shards_behind(dataset) is None:
        return stock(dataset, rank, world_size, **options)
    own = copy.copy(dataset)
    own.__dict__ = dict(vars(dataset))  # a copy shares them
    own._ex_iterable = dataset._ex_iterable.shard_data_sources(world_size, Rank(rank), contiguous=False)
    return own


def _is_as_made(dataset: Any) -> bool:
    if isinstance(dataset, datasets.IterableDataset):
        return shards_behind(dataset) is not None
    return isinstance(dataset.data, LazyTable) and isinstance(dataset.data.source, MadeRows)


def _step_of_sft(function: Any) -> str | None:
    """The name of a function with which TRL's `SFTTrainer` prepares a dataset."""
    owner, _, name = getattr(function, "__qualname__", "").rpartition(".<locals>.")
    is_trl = str(getattr(function, "__module__", "")).startswith("trl.")
    if is_trl and name.startswith("_pack_"):
        return "pack"
    return name if is_trl and owner in ("SFTTrainer._prepare_dataset", "truncate_dataset") else None


def _sizings(dataset: Any) -> list[Sizing]:
    """What its description says, unless `.map` has made the rows shorter."""
    noted = Sizing.all_in(dataset.description)
    if not noted or isinstance(dataset, datasets.IterableDataset) or isinstance(dataset.data, LazyTable):
        return noted
    if "input_ids" not in dataset.column_names:
        return []
    found = pc.max(pc.list_value_length(dataset.data["input_ids"])).as_py() or 0
    return [Sizing(min(each.longest, found), each.is_packed and found >= each.longest) for each in noted]


def _stays_whole(sizings: list[Sizing], length: int, *, is_as_made: bool) -> bool:
    """Whoever built the rows chose their length. `SFTConfig` cuts them even if no one chose its own."""
    if max(each.longest for each in sizings) <= length:
        return is_as_made  # or `.map` may have made them longer
    if length != SFT_DEFAULT_LENGTH:
        if any(each.is_packed for each in sizings):
            raise OptionError(f"max_length={length} would cut packed rows. Leave it out, or pack with that block_size.")
        return False
    log.warning(f"These rows are not cut at SFTConfig's default max_length={length}. Their block_size decides.")
    return True


def map_rows(stock: Callable[..., Any], dataset: Any, function: Any = None, *arguments: Any, **options: Any) -> Any:
    """`SFTTrainer` would cut our rows, and copy them, which would also keep a mixture to its first epoch."""
    if (step := _step_of_sft(function)) and (sizings := _sizings(dataset)):
        given, is_as_made = options.get("fn_kwargs") or {}, _is_as_made(dataset)
        if step == "truncate":
            if "position_ids" not in (dataset.column_names or ["position_ids"]):
                sizings = [each._replace(is_packed=False) for each in sizings]
            cut = given.get("sl") or slice(inspect.getclosurevars(function).nonlocals.get("max_length"))
            if _stays_whole(sizings, cut.stop or -cut.start, is_as_made=is_as_made):
                return dataset
        elif step == "pack" and any(each.is_packed for each in sizings):
            raise OptionError(
                "These rows are packed, and packing them again would lose their boundaries. Leave that out."
            )
        elif step == "build_labels" and is_as_made and not given.get("mask_columns") and hasattr(dataset, "data"):
            origins = dataset.data.origins
            return with_table(dataset, dataset.data.but(origins=origins | {"labels": origins["input_ids"]}))
        if isinstance(dataset, Mixture):
            raise OptionError(
                "To cut or pack a mixture, SFTTrainer would copy its first epoch and repeat that. Leave max_length and "
                "packing out, and give its sources the block_size that you want."
            )
    return stock(dataset, function, *arguments, **options)


def filter_rows(stock: Callable[..., Any], dataset: Any, function: Any = None, *arguments: Any, **options: Any) -> Any:
    """`SFTTrainer` would read every row, to find those that its cutting left with nothing to learn."""
    if _step_of_sft(function) and _is_as_made(dataset):
        return dataset
    return stock(dataset, function, *arguments, **options)


def checking_trainer(stock: Callable[..., Any], dataset: Any, *arguments: Any, **options: Any) -> Any:
    """`Trainer` removes a dataset's unused columns, and tells a stream its epoch, before it reads either."""
    check_trainer(dataset)
    return stock(dataset, *arguments, **options)
