from typing import Any

import hf_lazydata as lazy


class LmLines(lazy.ViewBuilder):
    """One row for each line or record, truncated and wrapped as the tokenizer does it."""

    OPTIONS = (lazy.TokenizerOptions, lazy.ReadOptions, lazy.LineOptions)

    def tokenized(self, files: list[str], **run: Any) -> lazy.Store:
        lazy.LineOptions(**self.options(lazy.LineOptions)).layout(self.tokenizer.specials)  # fails before any work
        if "separator" not in (reading := self.options(lazy.ReadOptions)):
            reading.setdefault("sample_by", "line")
        return lazy.tokenize(files, self.tokenizer, **reading, **run)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        return lazy.lines(self.tokenized(files, **run), **self.row_options(lazy.LineOptions, split, run))
