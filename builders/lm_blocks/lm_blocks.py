from typing import Any

import hf_lazydata as lazy


class LmBlocks(lazy.ViewBuilder):
    """Documents tokenized, joined end to end and cut into blocks of equal length."""

    OPTIONS = (lazy.TokenizerOptions, lazy.ReadOptions, lazy.SampleOptions, lazy.BlockOptions)

    def tokenized(self, files: list[str], **run: Any) -> lazy.Documents:
        lazy.BlockOptions(**self.options(lazy.BlockOptions)).layout(self.tokenizer.specials)  # fails before any work
        return lazy.tokenize(files, self.tokenizer, **self.options(lazy.ReadOptions), **run)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        return lazy.blocks(
            self.tokenized(files, **self.sample(split), **run), **self.row_options(lazy.BlockOptions, split, run)
        )
