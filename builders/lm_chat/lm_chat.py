from typing import Any

import hf_lazydata as lazy


class LmChat(lazy.ViewBuilder):
    """Chats as their template renders them, with labels on the replies alone."""

    OPTIONS = (lazy.TokenizerOptions, lazy.RecordOptions, lazy.TemplateOptions, lazy.SampleOptions, lazy.ChatOptions)

    def tokenized(self, files: list[str], **run: Any) -> lazy.Documents:
        options = self.options(lazy.RecordOptions, lazy.TemplateOptions)
        return lazy.tokenize_chats(files, self.loaded_tokenizer, **options, **run)

    def _make_split(self, split: str, files: list[str], **run: Any) -> Any:
        if run.pop("streaming"):
            raise lazy.OptionError("lm_chat does not stream. Leave streaming= out.")
        return lazy.chats(
            self.tokenized(files, **self.sample(split), **run), **self.row_options(lazy.ChatOptions, split, run)
        )
