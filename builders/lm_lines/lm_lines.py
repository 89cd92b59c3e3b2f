from typing import Any

import hf_lazydata as lazy


class LmLines(lazy.ViewBuilder):
    """One row for each line or record, truncated and wrapped as the tokenizer does it."""

    OPTIONS = (lazy.TokenizerOptions, lazy.ReadOptions, lazy.SampleOptions, lazy.LineOptions)

    def tokenized(self, files: list[str], **run: Any) -> lazy.Documents:
        lazy.LineOptions(**self.options(lazy.LineOptions)).layout(self.tokenizer.specials)  # fails before any work
        if "eos_token" in (reading := self.options(lazy.ReadOptions)):
            raise lazy.OptionError("Lines are wrapped as the tokenizer does it. Leave eos_token= out.")
        if "separator" not in reading and isinstance(files, list):  # not the rows of a script
            reading.setdefault("sample_by", "line")
        return lazy.tokenize(files, self.tokenizer, **reading, **run)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        return lazy.lines(
            self.tokenized(files, **self.sample(split), **run), **self.row_options(lazy.LineOptions, split, run)
        )
