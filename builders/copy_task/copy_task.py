from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import datasets
import numpy as np

import hf_lazydata as lazy

SET_KEYS = ("quantity", "min_length", "max_length")


@dataclass(frozen=True, kw_only=True)
class CopyOptions:
    """
    Attributes:
        set_list: For each split, its `quantity` and its lengths, from `min_length` up to but not `max_length`.
        feature_width: The number of symbols.
        seed: One generator draws all splits, in order.
        repeats: How often the symbols are to be written out: a number, or a range like that of the lengths.
    """

    set_list: dict[str, dict[str, int]] = field(
        default_factory=lambda: {
            "train": {"quantity": 6000, "min_length": 20, "max_length": 50},
            "valid": {"quantity": 600, "min_length": 50, "max_length": 100},
        }
    )
    feature_width: int = 100
    seed: int = 125
    repeats: int | tuple[int, int] = 1

    def __post_init__(self) -> None:
        lazy.whole_number("feature_width", self.feature_width, most=1_000_000)
        lazy.whole_number("seed", self.seed, 0, 2**32 - 1)
        if len(self.repeat_range) != 2:
            raise lazy.OptionError(f"repeats must be a number or a pair of them, not {self.repeats!r}.")
        for bound in self.repeat_range:
            lazy.whole_number("repeats", bound, most=1000)
        if not isinstance(self.set_list, dict) or not self.set_list:
            raise lazy.OptionError(f"set_list must be a dict of splits, each a dict of {SET_KEYS}.")
        for name, sizes in self.set_list.items():
            if not isinstance(sizes, dict) or sizes.keys() != set(SET_KEYS):
                raise lazy.OptionError(f"set_list[{name!r}] must be a dict of {SET_KEYS}, not {sizes!r}.")
            for key in SET_KEYS:
                lazy.whole_number(f"{key} of {name!r}", sizes[key])

    @property
    def repeat_range(self) -> tuple[int, ...]:
        return tuple(self.repeats) if isinstance(self.repeats, tuple | list) else (self.repeats, self.repeats)


def _draw(rng: np.random.RandomState, low: int, high: int) -> int:
    return low if low >= high else int(rng.randint(low, high))


class CopyTask(lazy.ShardedBuilder):
    """Random symbols and a delimiter, after which the model has to write the symbols out again."""

    def __init__(self, **given: Any) -> None:
        self.options = lazy.take_options(CopyOptions, given, "copy_task")
        super().__init__(**given)

    def _info(self) -> datasets.DatasetInfo:
        width, (fewest, bound) = self.options.feature_width, self.options.repeat_range
        # The delimiter says how often to repeat: it is `width` for once, `width + 1` for twice, and so on.
        sizes = {"x": width + max(fewest, bound - 1), "y": width}
        ids = {name: datasets.List(datasets.ClassLabel(num_classes=size)) for name, size in sizes.items()}
        return datasets.DatasetInfo(features=datasets.Features(**ids, mask=datasets.List(datasets.Value("bool"))))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name, {"split": name}) for name in self.options.set_list]

    def _generate_examples(self, **gen_kwargs: Any) -> Iterator[tuple[int, dict[str, Any]]]:
        options = self.options
        rng = np.random.RandomState(options.seed)
        for name, sizes in options.set_list.items():  # the splits before this one are drawn too, and passed over
            for index in range(sizes["quantity"]):
                length = _draw(rng, sizes["min_length"], sizes["max_length"])
                symbols = rng.randint(options.feature_width, size=length).tolist()
                repeats = _draw(rng, *options.repeat_range)
                if name == gen_kwargs["split"]:
                    prompt, answer = [*symbols, options.feature_width + repeats - 1], symbols * repeats
                    mask = [False] * len(prompt) + [True] * len(answer)
                    yield index, {"x": prompt + [0] * len(answer), "y": [0] * len(prompt) + answer, "mask": mask}
            if name == gen_kwargs["split"]:
                return
