from typing import Any

import hf_lazydata as lazy


class LmBlocks(lazy.ViewBuilder):
    """Documents tokenized, joined end to end and cut into blocks of equal length."""

    OPTIONS = (lazy.TokenizerOptions, lazy.ReadOptions, lazy.BlockOptions, lazy.SelectionOptions)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        packing = self.options(lazy.BlockOptions)
        lazy.BlockOptions(**packing).layout(self.tokenizer.specials)  # refuses what cannot work, before any work
        store = lazy.tokenize(files, self.tokenizer, **self.options(lazy.ReadOptions), **run)
        return lazy.blocks(store, **packing, **self.selection(split), download_mode=run.get("download_mode"))
