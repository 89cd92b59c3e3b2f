from typing import Any

import hf_lazydata as lazy


class LmLines(lazy.ViewBuilder):
    """One row for each line or record, truncated and wrapped as the tokenizer does it."""

    OPTIONS = (lazy.TokenizerOptions, lazy.ReadOptions, lazy.LineOptions, lazy.SelectionOptions)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        packing, reading = self.options(lazy.LineOptions), self.options(lazy.ReadOptions)
        lazy.LineOptions(**packing).layout(self.tokenizer.specials)  # refuses what cannot work, before any work
        if "separator" not in reading:
            reading.setdefault("sample_by", "line")
        store = lazy.tokenize(files, self.tokenizer, **reading, **run)
        return lazy.lines(store, **packing, **self.selection(split), download_mode=run.get("download_mode"))
