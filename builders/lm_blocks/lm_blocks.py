from typing import Any

import hf_lazydata as lazy


class LmBlocks(lazy.ViewBuilder):
    """Documents tokenized, joined end to end and cut into blocks of equal length."""

    OPTIONS = (lazy.TokenizerOptions, lazy.ReadOptions, lazy.BlockOptions, lazy.SelectionOptions)

    def tokenized(self, files: list[str], **run: Any) -> Any:
        lazy.BlockOptions(**self.options(lazy.BlockOptions)).layout(self.tokenizer.specials)  # fails before any work
        return lazy.tokenize(files, self.tokenizer, **self.options(lazy.ReadOptions), **run)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        store, rows = self.tokenized(files, **run), self.options(lazy.BlockOptions) | self.selection(split)
        return lazy.blocks(store, **rows, streaming=run["streaming"], download_mode=run.get("download_mode"))
