"""`Collator`: the loader's padding and boundaries, for `Trainer` and torch's `DataLoader`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lazydata.base.ragged import Ragged
from hf_lazydata.errors import OptionError
from hf_lazydata.loading.batches import to_torch
from hf_lazydata.loading.padding import Padding
from hf_lazydata.rows.rows import Columns


@dataclass(frozen=True, kw_only=True)
class Collator:
    """Rows with `seq_lengths` to tensors in which no document sees or predicts another.

    >>> lazy.Collator()([{"input_ids": [5, 6, 7], "seq_lengths": [2, 1]}])["position_ids"]
    tensor([[0, 1, 0]])

    Attributes:
        pad_id: Pads shorter rows.
        flatten: Join all rows into one, so that there is no padding.
        packed: Pass False for rows of one document each, which have no `seq_lengths`.
    """

    pad_id: int = 0
    flatten: bool = False
    packed: bool = True

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if self.packed and "seq_lengths" not in rows[0]:
            raise OptionError(
                "These rows have no seq_lengths. Trainer removes that column unless TrainingArguments has "
                "remove_unused_columns=False. For rows of one document each, use Collator(packed=False)."
            )
        names = [name for name in ("input_ids", "labels", "seq_lengths") if name in rows[0]]
        lists = {
            name: Ragged.from_arrays([np.asarray(row[name], np.int64) for row in rows], np.int64) for name in names
        }
        if self.flatten:
            lists.setdefault("seq_lengths", Ragged.single(lists["input_ids"].lengths))
            lists = {name: Ragged.single(each.values) for name, each in lists.items()}
        columns: Columns = dict(lists)
        batch = Padding("input_ids", self.pad_id, add_mask=True, add_labels="labels" not in lists)(columns)
        convert = to_torch()
        return {name: convert(value) for name, value in batch.items()}
