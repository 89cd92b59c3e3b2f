"""The configs and splits of a folder, as `load_dataset` reads them from its card and from its files' names."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from fsspec.utils import glob_translate
from huggingface_hub import DatasetCard

from hf_lazydata.base.releases import SPLIT_KEYWORDS, MetadataConfigs, _get_data_files_patterns, sanitize_patterns
from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.io.remote import Remote

# What a card may tell the loaders of datasets, and our readers would not notice in the files.
READER_SETTINGS = """filters sample_by names column_names header skiprows skipfooter nrows comment quotechar quoting
    escapechar doublequote skipinitialspace lineterminator keep_linebreaks""".split()
KEYWORD = re.compile("|".join(["^data/", *(word for words in SPLIT_KEYWORDS.values() for word in words)]))


def _matching(pattern: str, names: Iterable[str]) -> list[str]:
    return list(filter(re.compile(glob_translate(posixpath.normpath(pattern))).match, names))


def splits_by_name(names: Sequence[str]) -> dict[str, list[str]]:
    """`names` are relative to the folder. Those that fall to no split are left out, as in datasets."""
    telling = list(filter(KEYWORD.search, names))  # the rules try some hundred patterns

    def resolver(pattern: str) -> Sequence[str]:
        return names if pattern == "**" else _matching(pattern, telling)

    patterns = _get_data_files_patterns(resolver) if telling else {"train": ["**"]}
    return {str(split): sorted({n for each in patterns[split] for n in resolver(each)}) for split in patterns}


def configs_in(folder: str) -> Any:
    """Those that the header of its README lists."""
    card = (folder if isinstance(folder, Remote) else Path(folder)) / "README.md"
    try:
        text = card.read_bytes().decode("utf-8-sig", "replace")
        return MetadataConfigs.from_dataset_card_data(DatasetCard(text).data) if text.lstrip().startswith("---") else {}
    except (yaml.YAMLError, ValueError, TypeError) as error:
        reason = shown(" ".join(str(error).split()))
        raise InputError(
            f"The header of {shown(card)} cannot be read ({reason}). Mend it, or name the files."
        ) from None


def splits_of(folder: str, names: Sequence[str], configs: Any, config: str | None) -> dict[str, list[str]]:
    """The names of each split of one config."""
    if not configs:
        if config not in (None, "default"):
            raise OptionError(f"{shown(folder)} has no card that lists configs, so none is {config!r}. Leave that out.")
        return splits_by_name(names)
    if (chosen := config or configs.get_default_config_name()) not in configs:
        raise OptionError(
            f"{shown(folder)} has the configs {list(configs)}. Choose one with dataset_config=, or as in "
            f"load_dataset('lm_blocks', {next(iter(configs))!r}, data_dir=...), or name its files by a pattern."
        )
    for name in (name for name in READER_SETTINGS if name in configs[chosen]):
        raise OptionError(
            f"The card of {shown(folder)} sets {name}={configs[chosen][name]!r} for a loader of datasets. Name its "
            "files with data_files= and pass our options for that, or pass what load_dataset gives to lazy.tokenize."
        )
    base, files = configs[chosen].get("data_dir") or ".", configs[chosen].get("data_files")
    if files is None:
        inside = [posixpath.relpath(name, base) for name in _matching(f"{base}/**", names)]
        found = splits_by_name(inside)
        return {split: [posixpath.normpath(f"{base}/{name}") for name in found[split]] for split in found}
    patterns = sanitize_patterns(files)
    return {split: [n for each in patterns[split] for n in _matching(f"{base}/{each}", names)] for split in patterns}


def refuse_splits(where: str, splits: Mapping[str, Sequence[str]], count: int, remedy: str) -> None:
    """Among `count` files that are about to become one split, none may be meant for another."""
    if set(splits) != {"train"} and (len(splits) > 1 or sum(map(len, splits.values())) < count):
        named = ", ".join(f"{split} ({shown(names[0])})" for split, names in splits.items() if names)
        raise OptionError(f"{shown(where)} has files of the splits {named}, which would be mixed. {remedy}.")
