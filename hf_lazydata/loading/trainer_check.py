"""Refusing a `Trainer` whose model, with its collator, would see across packed documents.

A dataset is not told who reads it. So when packed rows are prepared for reading, the trainer is looked for among the
callers, and tried once on two documents.
"""

import sys
import traceback
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import datasets

from hf_lazydata.base.chunks import IGNORED
from hf_lazydata.errors import OptionError, log, shown
from hf_lazydata.loading.boundaries import sees_across
from hf_lazydata.loading.collator import Collator
from hf_lazydata.rows.shown import NO_MASK, Sizing

STOCK = ("transformers", "trl", "hf_lazydata")

_tried: WeakKeyDictionary[Any, tuple[int, int]] = WeakKeyDictionary()  # with which model and collator


def _calling_trainer() -> Any:
    """None while it is still being made."""
    kind = getattr(sys.modules.get("transformers.trainer"), "Trainer", ())
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if "self" in frame.f_code.co_varnames[:1])
    found = next((each for frame in frames if isinstance(each := frame.f_locals.get("self"), kind)), None)
    return found if hasattr(found, "_signature_columns") else None


def _batch_of(trainer: Any, names: list[str], documents: list[list[int]]) -> dict[str, Any]:
    row = {
        "input_ids": [id for ids in documents for id in ids],
        "labels": [id for ids in documents for id in (IGNORED, *ids[1:])],
        "position_ids": [position for ids in documents for position in range(len(ids))],
        "seq_lengths": list(map(len, documents)),
        NO_MASK: None,
    }
    count = min(trainer.args.per_device_train_batch_size, 2)  # FlashAttention finds boundaries only in a lone row
    collate = trainer._get_collator_with_removed_columns(trainer.data_collator)
    batch = dict(collate([{name: row[name] for name in names if name in row} for _ in range(count)]))
    # A cache makes transformers ignore the boundaries. TRL switches it off later, in compute_loss.
    is_trl = any(kind.__module__.startswith("trl.") for kind in type(trainer).__mro__)
    return batch | {"use_cache": False} if is_trl else batch


def _complaint(trainer: Any, dataset: datasets.Dataset | datasets.IterableDataset) -> tuple[str, bool] | None:
    """Also whether it is certain. The user's own code may keep documents apart in a way that the trial misses."""
    name = type(trainer.model).__name__
    if trainer.is_fsdp_enabled and trainer.is_in_train and isinstance(dataset, datasets.IterableDataset):
        return f"{name} could not be tried on packed rows, since FSDP has sharded it", False
    try:
        if not sees_across(trainer.model, partial(_batch_of, trainer, list(dataset.features))):
            return None
    except Exception as error:
        return f"{name} could not be tried on packed rows ({shown(error)[:200]})", False
    parts = trainer.data_collator, trainer.compute_loss, trainer.training_step
    is_stock = all(str(getattr(each, "__module__", "")).partition(".")[0] in STOCK for each in parts)
    return f"With this trainer's collator, {name} sees across the documents of a packed row", is_stock


def check_trainer(dataset: datasets.Dataset | datasets.IterableDataset) -> None:
    if "position_ids" not in (features := dataset.features or {}):
        return
    is_noted = any(each.is_packed for each in Sizing.all_in(dataset.description))
    if not (is_noted or features.get(NO_MASK) == datasets.Value("null")) or (trainer := _calling_trainer()) is None:
        return
    collator, setup = trainer.data_collator, (id(trainer.model), id(trainer.data_collator))
    if _tried.get(trainer) == setup or (isinstance(collator, Collator) and collator.knows_its_model):
        return
    if found := _complaint(trainer, dataset):
        message = f"{found[0]}. Pass data_collator=lazy.Collator(model=model), which gives a model what it needs."
        if found[1]:
            raise OptionError(message)
        log.warning(message)
    _tried[trainer] = setup
