"""Refusing a `Trainer` whose model, with its collator, would see across packed documents.

A dataset is not told who reads it. So when packed rows are prepared for reading, the trainer is looked for among the
callers, and tried once on two documents.
"""

import sys
import traceback
from typing import Any
from weakref import WeakSet

import datasets

from hf_lazydata.base.chunks import IGNORED
from hf_lazydata.errors import OptionError, log, shown
from hf_lazydata.loading.boundaries import sees_across
from hf_lazydata.loading.collator import Collator
from hf_lazydata.rows.shown import NO_MASK, Sizing

_passed: WeakSet[Any] = WeakSet()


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
    # A cache makes transformers ignore the boundaries. These two switch it off later, as they train.
    is_trl = any(kind.__module__.startswith("trl.") for kind in type(trainer).__mro__)
    is_checkpointed = trainer.args.gradient_checkpointing or trainer.model.is_gradient_checkpointing
    return batch | {"use_cache": False} if is_trl or is_checkpointed else batch


def check_trainer(dataset: datasets.Dataset | datasets.IterableDataset) -> None:
    features = dataset.features or {}
    is_marked = features.get(NO_MASK) == datasets.Value("null")
    is_packed = "position_ids" in features and (
        is_marked or any(each.is_packed for each in Sizing.all_in(dataset.description))
    )
    if not is_packed or (trainer := _calling_trainer()) is None or trainer in _passed:
        return
    name, remedy = type(trainer.model).__name__, "Pass data_collator=lazy.Collator(model=model)"
    if not (isinstance(trainer.data_collator, Collator) and trainer.data_collator.knows_its_model):
        try:
            if trainer.is_fsdp_enabled and trainer.is_in_train and isinstance(dataset, datasets.IterableDataset):
                raise RuntimeError("FSDP has sharded it")  # running a part of it now would spoil its state
            leaks = sees_across(trainer.model, lambda documents: _batch_of(trainer, list(features), documents))
        except Exception as error:
            log.warning(f"{name} could not be tried on packed rows ({shown(error)[:200]}). {remedy}.")
        else:
            if leaks:
                raise OptionError(
                    f"With this trainer's collator, {name} sees across the documents of a packed row. {remedy}, which "
                    "gives it what it needs or says that nothing helps."
                )
    _passed.add(trainer)
