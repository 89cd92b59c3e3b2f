import os
from typing import Any

import hf_lazydata as lazy

FILES = ("source", "target", "source_factors", "target_factors")
FOR_JOBS = {"num_proc", "piece_size", "shard_cache_size"}  # these files are read by one job


class ParallelText(lazy.ViewBuilder):
    """Sentence pairs, with the source as `input_ids` and the target as `labels`."""

    OPTIONS = (lazy.TokenizerOptions, lazy.PairOptions, lazy.VocabularyOptions)

    def __init__(self, **given: Any) -> None:
        named = {name: value for name in FILES if (value := given.pop(name, None)) is not None}
        self._corpora: dict[str, lazy.ParallelCorpus] = {}
        if not named and "source_column" in given:
            given["asked"] = given.get("asked", {}) | {"split": None}  # every split needs the vocabularies of "train"
            super().__init__(**given)
            self._files = {each.name: {"data_files": each.gen_kwargs["files"]} for each in self._split_generators(None)}
            return
        if given.pop("data_files", None) or not {"source", "target"} <= named.keys():
            raise lazy.OptionError(
                "parallel_text takes source= and target=, each with files or a dict of them by split; or else "
                "data_files= with source_column= and target_column=."
            )
        by_split = {name: value if isinstance(value, dict) else {"train": value} for name, value in named.items()}
        splits = list(by_split["source"])
        if any(each.keys() != set(splits) for each in by_split.values()):
            raise lazy.OptionError(f"Each of {list(by_split)} needs files for the splits {splits}, and for no other.")
        base = given.get("data_dir") or ""
        self._files = {split: {name: _below(base, each[split]) for name, each in by_split.items()} for split in splits}
        super().__init__(**given, data_files={split: by_split["source"][split] for split in splits})

    def corpus(self, split: str = "train", **run: Any) -> lazy.ParallelCorpus:
        """A split with its vocabularies, which are built from "train", or else from the first split."""
        first = "train" if "train" in self._files else next(iter(self._files))
        options = self.options(lazy.PairOptions, lazy.VocabularyOptions)
        options |= {"tokenizer": self.loaded_tokenizer} if self.options(lazy.TokenizerOptions) else {}
        options |= self.corpus(first, **run).vocabulary_options if split != first else {}
        options |= {} if split.startswith("train") else {"for_training": False}
        if split not in self._corpora:
            self._corpora[split] = lazy.prepare_parallel(None, **self._files[split], **options, **run)
        return self._corpora[split]

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        if run.pop("streaming"):
            raise lazy.OptionError("parallel_text has to read all of its files first. Leave streaming= out.")
        return self.corpus(split, **{name: run[name] for name in run.keys() - FOR_JOBS}).as_dataset()


def _below(base: Any, files: Any) -> Any:
    if isinstance(files, list | tuple):
        return [_below(base, file) for file in files]
    return files if "://" in str(files) else os.path.join(base, files)
