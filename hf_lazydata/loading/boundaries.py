"""What a model needs, besides `position_ids`, to keep packed documents apart. It is tried, not looked up."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from hf_lazydata.errors import OptionError, shown

FULL, SLIDING = "full_attention", "sliding_attention"
NO_SUCH_INPUT = (TypeError, ValueError, RuntimeError, IndexError, KeyError, AttributeError)


class Needs(NamedTuple):
    """
    Attributes:
        seq_idx: The number of each token's document, at which state-space layers start anew.
        mask: The type of a block mask, if it needs one.
        windows: How far its layers see, by their type; under "" if one mask serves all.
    """

    seq_idx: bool = False
    mask: Any = None
    windows: tuple[tuple[str, int | None], ...] = ()

    def _mask(self, positions: Any, window: int | None) -> Any:
        import torch

        places = torch.arange(positions.shape[1])
        back = places[:, None] - places
        seen = ((back >= 0) & (back <= positions[:, :, None].clamp(max=window and window - 1))).unsqueeze(1)
        return torch.zeros(seen.shape, dtype=self.mask).masked_fill_(~seen, torch.finfo(self.mask).min)

    def inputs(self, positions: Any) -> dict[str, Any]:
        found = {}
        if self.seq_idx:
            found["seq_idx"] = ((positions == 0).flatten().cumsum(0) - 1).view_as(positions).int()
        if self.mask:
            masks = {
                kind: self._mask(positions, window) if kind in ("", FULL, SLIDING) else None
                for kind, window in self.windows
            }
            found["attention_mask"] = masks.get("", masks)
        return found


def _candidates(model: Any) -> Iterator[Needs]:
    config = model.config.get_text_config()
    window, kinds = getattr(config, "sliding_window", None), sorted(set(getattr(config, "layer_types", None) or ()))
    by_kind = tuple((kind, window if kind == SLIDING else None) for kind in kinds)
    choices = [by_kind] if SLIDING in kinds else [(("", None if kinds else window),), by_kind]
    for mask, windows in [(None, ()), *((model.dtype, each) for each in choices if each)]:
        yield from (Needs(seq_idx, mask, windows) for seq_idx in (False, True))


def _on(device: Any, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _on(device, each) for name, each in value.items()}
    return value.to(device) if hasattr(value, "to") else value


Collate = Callable[[list[list[int]]], dict[str, Any]]


class _Trial:
    """Whether a document comes out of a model as it does alone, when another is packed before it."""

    def __init__(self, model: Any) -> None:
        import torch

        size = model.get_input_embeddings().weight.shape[0] or model.config.get_text_config().vocab_size
        *self._firsts, self._second = torch.randint(size, (3, 8), generator=torch.Generator().manual_seed(0)).tolist()
        self._model = model

        def run_together(documents: list[list[int]]) -> dict[str, Any]:
            return {"input_ids": torch.tensor([list(chain(*documents))] * 2), "use_cache": False}

        self._alone = self._logits(run_together([self._second]))
        one, two = self._after_each(run_together)
        self._allowed = (one - two).abs().max() / 20  # of the change where nothing parts them
        self._rounding = 8 * torch.finfo(model.dtype).eps * self._alone.abs().max()

    def _logits(self, inputs: Mapping[str, Any]) -> Any:
        inputs = _on(self._model.device, {name: each for name, each in inputs.items() if name != "labels"})
        return self._model(**inputs).logits[-1, -len(self._second) :].float()

    def _after_each(self, collate: Collate) -> list[Any]:
        return [self._logits(collate([first, self._second])) for first in self._firsts]

    def leaks(self, collate: Collate) -> bool:
        one, two = self._after_each(collate)
        return bool((one - two).abs().max() > self._allowed)

    def passes(self, collate: Collate) -> bool:
        one, two = self._after_each(collate)
        is_as_alone = (one - self._alone).abs().max() <= self._allowed + self._rounding
        return bool((one - two).abs().max() <= self._allowed and is_as_alone)


@contextmanager
def _trial_of(model: Any) -> Iterator[_Trial]:
    """It leaves the model and the random numbers as they were."""
    import torch

    modes = [(module, module.training) for module in model.modules()]
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            yield _Trial(model.eval())
    finally:
        for module, was_training in modes:
            module.training = was_training


def sees_across(model: Any, collate: Collate) -> bool:
    """`collate` packs documents into each of its rows."""
    with _trial_of(model) as trial:
        return trial.leaks(collate)


def needs_of(model: Any, collate: Callable[[Needs, list[list[int]]], dict[str, Any]]) -> Needs:
    cause = "it sees across them whatever it is given"
    try:
        with _trial_of(model) as trial:
            for needs in _candidates(model):
                with suppress(*NO_SUCH_INPUT):
                    if trial.passes(partial(collate, needs)):
                        return needs
    except Exception as error:
        cause = f"it cannot be tried, perhaps since it is not on its device yet ({shown(error)[:200]})"
    raise OptionError(
        f"{type(model).__name__} cannot be shown to keep packed documents apart: {cause}. Train it on rows that are "
        "not packed, with Collator(packed=False)."
    )
