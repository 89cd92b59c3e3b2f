"""The main functions: input to a store, and a store to rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import datasets

from hf_lazydata.engines.tokenizer import TokenizerOptions, snapshot
from hf_lazydata.errors import OptionError
from hf_lazydata.io.files import PathLike
from hf_lazydata.io.service import is_url, with_token
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.options import pick, takes
from hf_lazydata.rows.laid_out import dataset_of
from hf_lazydata.rows.options import BlockOptions, ChatOptions, LineOptions
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.dataset import DatasetSource
from hf_lazydata.sources.files import FileList, find_files
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.sources.pieces import Source
from hf_lazydata.sources.planning import Files
from hf_lazydata.stores.documents import Documents, Store
from hf_lazydata.tokenizing.chats.options import TemplateOptions
from hf_lazydata.tokenizing.chats.task import TokenizeChats
from hf_lazydata.tokenizing.stream import TokenStream
from hf_lazydata.tokenizing.text import Tokenize


@dataclass(frozen=True, kw_only=True)
class TokenizeOptions(BuildOptions, ReadOptions, TokenizerOptions):
    """
    Attributes:
        streaming: Store nothing, unless `cache_dir` is a URL. `blocks` and `lines` then give an `IterableDataset`
            with the same rows.
    """

    streaming: bool = False


@dataclass(frozen=True, kw_only=True)
class TokenizeChatOptions(BuildOptions, RecordOptions, TemplateOptions, TokenizerOptions):
    """All that `tokenize_chats` takes."""


def _source(data: Any, reading: ReadOptions, wanted: Wanted, options: TokenizeOptions | TokenizeChatOptions) -> Source:
    if isinstance(data, dict):
        raise OptionError(f"One split is tokenized at a time. Pass one of {list(data)}, such as data['train'].")
    if isinstance(data, datasets.IterableDataset):
        raise OptionError("Only files can be streamed. Pass files, or a Dataset without streaming=True.")
    if isinstance(data, datasets.Dataset):
        return DatasetSource(data, reading, wanted)
    return Files(find_files(data, storage=with_token(options.storage_options, options.token)), reading, wanted)


def _told(store: Store, data: object) -> Store:
    if not (isinstance(data, FileList) and data.for_builder):
        store.report.tell_losses(store.input_name)
    return store


@takes(TokenizeOptions)
def tokenize(data: PathLike | Iterable[PathLike] | datasets.Dataset, options: TokenizeOptions) -> Store:
    """Tokenize files or a `Dataset` into a store. What the cache holds already is not tokenized again.

    `data` is a path, a folder, a glob pattern, a list of those, or a `Dataset` with a text column.

    >>> store = lazy.tokenize("*.jsonl", "openai-community/gpt2")
    >>> len(store), store.report.documents_dropped
    (8, {'blank': 1})
    """
    streaming, reading = options.streaming and not is_url(options.cache_dir), pick(ReadOptions, vars(options))
    source = _source(data, reading, Wanted((reading.column,)), options)
    if streaming:
        if not isinstance(source, Files):
            raise OptionError("Only files can be streamed. Pass files, or a Dataset without streaming=True.")
        return TokenStream(source, snapshot(options.load()))
    return _told(Tokenize(snapshot(options.load()), reading, options.shard_bytes).store_of(source, options), data)


@takes(TokenizeChatOptions)
def tokenize_chats(data: PathLike | Iterable[PathLike] | datasets.Dataset, options: TokenizeChatOptions) -> Store:
    """Render and tokenize the chats in files or in a `Dataset`, noting which tokens are replies.

    >>> len(lazy.tokenize_chats("chats.json", "HuggingFaceTB/SmolLM2-135M-Instruct"))
    1
    """
    reading = pick(ReadOptions, vars(options))
    task = TokenizeChats(options.load(), reading, pick(TemplateOptions, vars(options)), options)
    return _told(task.store_of(_source(data, reading, task.reader.wanted, options), options), data)


@takes(BlockOptions)
def blocks(store: Documents, options: BlockOptions) -> datasets.Dataset | datasets.IterableDataset:
    """The documents of a store end to end, in rows of `block_size` tokens.

    >>> lazy.blocks(store, 64).shape
    (7, 2)
    """
    return dataset_of(store, options)


@takes(LineOptions)
def lines(store: Documents, options: LineOptions) -> datasets.Dataset | datasets.IterableDataset:
    """One row for each document, equal to `tokenizer(text, truncation=True, max_length=block_size)["input_ids"]`.

    >>> lazy.lines(store, 3)[0]
    {'input_ids': [464, 20450, 379]}
    """
    return dataset_of(store, options)


@takes(ChatOptions)
def chats(store: Documents, options: ChatOptions) -> datasets.Dataset:
    """The chats of a store with their `labels`: one a row, or packed. A chat is never split.

    >>> lazy.chats(lazy.tokenize_chats("chats.json", "HuggingFaceTB/SmolLM2-135M-Instruct"), 2048).column_names
    ['input_ids', 'labels']
    """
    return dataset_of(store, options)
