"""What a model needs, besides `position_ids`, to keep packed documents apart. It is tried, not looked up."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hf_lazydata.errors import OptionError, shown

FULL, SLIDING = "full_attention", "sliding_attention"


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


def needs_of(model: Any, collate: Callable[[list[list[int]], Needs], dict[str, Any]]) -> Needs:
    """`collate` packs documents into two equal rows. The second document has to come out as it does alone."""
    import torch

    size = model.get_input_embeddings().weight.shape[0] or model.config.get_text_config().vocab_size
    first, other, second = torch.randint(size, (3, 8), generator=torch.Generator().manual_seed(0)).tolist()

    def logits(inputs: dict[str, Any]) -> Any:
        found = model(**_on(model.device, {name: each for name, each in inputs.items() if name != "labels"})).logits
        return found[-1, -len(second) :].float()

    def run_together(ids: list[int]) -> Any:
        return logits({"input_ids": torch.tensor([ids] * 2), "use_cache": False})

    modes, cause = [(module, module.training) for module in model.modules()], "it sees across them whatever it is given"
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            model.eval()
            alone = run_together(second)
            # How much a document changes the next where nothing parts them, and how much rounding does.
            leak = (run_together(first + second) - run_together(other + second)).abs().max()
            rounding = 8 * torch.finfo(model.dtype).eps * alone.abs().max()
            for needs in _candidates(model):
                try:
                    one, two = (logits(collate([each, second], needs)) for each in (first, other))
                except (TypeError, ValueError, RuntimeError, IndexError, KeyError, AttributeError):
                    continue  # it takes no such input
                if (one - two).abs().max() <= leak / 20 and (one - alone).abs().max() <= leak / 20 + rounding:
                    return needs
    except Exception as error:
        cause = f"it cannot be tried, perhaps since it is not on its device yet ({shown(error)[:200]})"
    finally:
        for module, was_training in modes:
            module.training = was_training
    raise OptionError(
        f"{type(model).__name__} cannot be shown to keep packed documents apart: {cause}. Train it on rows that are "
        "not packed, with Collator(packed=False)."
    )
