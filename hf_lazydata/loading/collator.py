"""`Collator`: the loader's padding and boundaries, for `Trainer` and torch's `DataLoader`."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np

from hf_lazydata.base.ragged import Ragged
from hf_lazydata.errors import OptionError
from hf_lazydata.loading.batches import to_torch
from hf_lazydata.loading.boundaries import Needs, needs_of
from hf_lazydata.loading.padding import Padding, sequences_in
from hf_lazydata.rows.rows import Columns

FOR_FLASH = ("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k")


def _serves_a_stream() -> bool:
    """accelerate hands a stream's batches to the ranks by joining and slicing every value, as if each had rows."""
    frames = islice(traceback.walk_stack(sys._getframe()), 6)
    return any(frame.f_code.co_qualname.startswith("_IterableDatasetFetcher.") for frame, _ in frames)


def _may_run_flash() -> bool:
    import torch

    return torch.cuda.device_count() > 0 and any(map(find_spec, ("flash_attn", "flash_attn_interface", "kernels")))


def _unpadded(row: Mapping[str, Any], names: list[str]) -> Mapping[str, Any]:
    """A row of an ordinary dataset may come padded, and, if it was joined to ours, with null labels."""
    if "labels" in names and row["labels"] is None:
        row = {**row, "labels": row["input_ids"]}
    if row.get("attention_mask") is None or (is_token := np.asarray(row["attention_mask"]) != 0).all():
        return row
    kept = {name: np.asarray(row[name])[is_token] for name in names if np.shape(row[name]) == is_token.shape}
    if "seq_lengths" in names:
        numbers = np.arange(len(row["seq_lengths"])).repeat(row["seq_lengths"])
        kept["seq_lengths"] = np.unique(numbers[is_token], return_counts=True)[1]
    return {**row, **kept}


class Collator:
    """Packed rows to tensors in which no document sees or predicts another.

    >>> lazy.Collator()([{"input_ids": [5, 6, 7], "seq_lengths": [2, 1]}])["position_ids"]
    tensor([[0, 1, 0]])

    Args:
        model: It is tried once on packed documents, and then given what it needs to keep them apart, or refused.
        pad_id: Pads shorter rows.
        flatten: Join all rows into one.
        packed: Pass False for rows of one document each.
    """

    def __init__(self, *, model: Any = None, pad_id: int = 0, flatten: bool = False, packed: bool = True) -> None:
        self.pad_id, self.flatten, self.packed = pad_id, flatten, packed
        self._needs, self._runs_flash = Needs(), None
        if model is not None and (packed or flatten):
            self._runs_flash = "flash" in str(getattr(model.config, "_attn_implementation", ""))
            self._needs = needs_of(model, self._trial)

    @property
    def knows_its_model(self) -> bool:
        return self._runs_flash is not None

    def _trial(self, needs: Needs, documents: list[list[int]]) -> dict[str, Any]:
        ids, lengths = Ragged.from_lists(documents * 2).values, np.array(list(map(len, documents * 2)))
        lists = {"input_ids": ids, "seq_lengths": lengths}
        return self._batch({name: Ragged(each, np.arange(3) * len(each) // 2) for name, each in lists.items()}, needs)

    def _batch(self, lists: dict[str, Ragged], needs: Needs, flatten: bool = False) -> dict[str, Any]:
        if flatten or self.flatten:
            lists.setdefault("seq_lengths", Ragged.single(lists["input_ids"].lengths))
            lists = {name: Ragged.single(each.values) for name, each in lists.items()}
        columns: Columns = dict(lists)
        arrays, convert = Padding("input_ids", self.pad_id, True, "labels" not in lists)(columns), to_torch()
        batch = {name: convert(value) for name, value in arrays.items()}
        return batch | needs.inputs(batch["position_ids"]) if "position_ids" in batch else batch

    def _lists(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Ragged]:
        names = [name for name in ("input_ids", "labels", "seq_lengths", "position_ids") if name in rows[0]]
        rows = [_unpadded(row, names) for row in rows]
        for name in (name for name in names if np.ndim(rows[0][name]) != 1):
            raise OptionError(
                f"Collator needs a list for each row in {name!r}. For one label a row, use DataCollatorWithPadding."
            )
        lists = {
            name: Ragged.from_arrays([np.asarray(row[name], np.int64) for row in rows], np.int64) for name in names
        }
        sequences = sequences_in(dict(lists))
        if self.packed and sequences is None:
            raise OptionError(
                "These rows have no position_ids or seq_lengths. For rows of one document each, or plain blocks, use "
                "Collator(packed=False). If they are packed, Trainer has removed their boundaries, since the model "
                "takes no position_ids: Collator(model=model) tells whether it can keep them apart."
            )
        if not self.packed and (isinstance(sequences, Ragged) and len(sequences.values) > len(rows)):
            raise OptionError(
                "These rows are packed, and their documents would see each other. Leave packed=False out."
            )
        kept: dict[str, Ragged] = {name: lists[name] for name in ("input_ids", "labels") if name in lists}
        return kept | {"seq_lengths": sequences} if self.packed and isinstance(sequences, Ragged) else kept

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        lists = self._lists(rows)
        if not (self.packed or self.flatten) or not _serves_a_stream():
            return self._batch(lists, self._needs)
        # Without its own keys, FlashAttention finds the boundaries only in a batch of one row.
        if self._runs_flash is None and not self.flatten and len(rows) > 1 and _may_run_flash():
            raise OptionError("On a stream, packed rows depend on the model's attention. Pass Collator(model=model).")
        batch = self._batch(lists, self._needs, bool(self._runs_flash))
        # An empty tuple is false too, and comes through the slicing.
        return {name: value for name, value in batch.items() if name not in FOR_FLASH} | {"use_cache": ()}
