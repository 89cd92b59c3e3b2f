"""The main functions: input to a store, and a store to rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import datasets

from hf_lazydata.engines.tokenizer import TokenizerOptions, ending_with, snapshot
from hf_lazydata.errors import OptionError
from hf_lazydata.io.files import PathLike
from hf_lazydata.io.service import is_url, with_token
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.options import pick, takes
from hf_lazydata.rows.laid_out import dataset_of
from hf_lazydata.rows.options import BlockOptions, ChatOptions, LineOptions
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.dataset import DatasetSource
from hf_lazydata.sources.files import find_files
from hf_lazydata.sources.iterables import IterableSource, told_apart
from hf_lazydata.sources.named import NamedOptions
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.sources.pieces import Source
from hf_lazydata.sources.planning import Files
from hf_lazydata.stores.documents import Documents
from hf_lazydata.tokenizing.chats.options import TemplateOptions
from hf_lazydata.tokenizing.chats.task import TokenizeChats
from hf_lazydata.tokenizing.choosing import SampleOptions, chosen
from hf_lazydata.tokenizing.stream import TokenStream
from hf_lazydata.tokenizing.text import Tokenize

Input: TypeAlias = PathLike | Iterable[Any] | datasets.Dataset | None


@dataclass(frozen=True, kw_only=True)
class TokenizeOptions(BuildOptions, SampleOptions, NamedOptions, ReadOptions, TokenizerOptions):
    """
    Attributes:
        streaming: Store nothing, unless `cache_dir` is a URL. `blocks` and `lines` then give an `IterableDataset`
            with the same rows.
    """

    streaming: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.streaming and (self.chooses or self.keep_columns):
            raise OptionError("max_tokens, dedupe, exclude and keep_columns need stored tokens. Leave streaming= out.")


@dataclass(frozen=True, kw_only=True)
class TokenizeChatOptions(BuildOptions, SampleOptions, NamedOptions, RecordOptions, TemplateOptions, TokenizerOptions):
    """All that `tokenize_chats` takes."""


def _source(data: Any, reading: ReadOptions, wanted: Wanted, options: TokenizeOptions | TokenizeChatOptions) -> Source:
    storage = with_token(options.storage_options, options.token)
    if options.dataset is not None:
        stock = {name: getattr(options, name) for name in ("token", "trust_remote_code", "cache_dir")}
        data = options.one_split(storage, data, **stock)
    elif data is None:
        raise OptionError("There is nothing to read. Pass files, a Dataset, an iterable, or dataset=.")
    if isinstance(data, dict):
        raise OptionError(f"One split is tokenized at a time. Pass one of {list(data)}, such as data['train'].")
    data, are_paths = told_apart(data)
    if isinstance(data, datasets.Dataset):
        return DatasetSource(data, reading, wanted)
    if not are_paths:
        return IterableSource(data, reading, wanted)
    files = find_files(data, storage=storage)
    if files.is_by_line and wanted.only_text and not (reading.sample_by or reading.separator or reading.input_format):
        reading = replace(reading, sample_by="line")
    return Files(files, reading, wanted)


def _stored(task: Tokenize, source: Source, options: TokenizeOptions | TokenizeChatOptions) -> Documents:
    documents = chosen(task, source, options, options)
    if not (isinstance(source, Files) and source.paths.for_builder):
        documents.report.tell_losses(documents.store.input_name)
    return documents


@takes(TokenizeOptions)
def tokenize(data: Input, options: TokenizeOptions) -> Documents:
    """Tokenize files, a dataset or an iterable into a store. What the cache holds already is not tokenized again.

    `data` is a path, a folder, a glob pattern or a list of those; a `Dataset`; an `IterableDataset`; or any iterable of
    texts or records. With `dataset=` it is None, or names files inside that.

    >>> store = lazy.tokenize("*.jsonl", "openai-community/gpt2")
    >>> len(store), store.report.documents_dropped
    (8, {'blank': 1})
    """
    streaming, reading = options.streaming and not is_url(options.cache_dir), pick(ReadOptions, vars(options))
    source = _source(data, reading, Wanted((reading.column,)), options)
    reading = source.options if isinstance(source, Files) else reading
    tokenizer = ending_with(snapshot(options.load()), reading.eos_token)
    if streaming:
        if not isinstance(source, Files):
            raise OptionError("Only files can be streamed. Pass files, or leave streaming= out.")
        return TokenStream(source, tokenizer)
    return _stored(Tokenize(tokenizer, reading, options.shard_bytes), source, options)


@takes(TokenizeChatOptions)
def tokenize_chats(data: Input, options: TokenizeChatOptions) -> Documents:
    """Render and tokenize chats from any input that `tokenize` takes, noting which tokens are replies.

    >>> len(lazy.tokenize_chats("chats.json", "HuggingFaceTB/SmolLM2-135M-Instruct"))
    1
    """
    reading = pick(ReadOptions, vars(options))
    task = TokenizeChats(options.load(), reading, pick(TemplateOptions, vars(options)), options)
    return _stored(task, _source(data, reading, task.reader.wanted, options), options)


@takes(BlockOptions)
def blocks(store: Documents | datasets.Dataset, options: BlockOptions) -> datasets.Dataset | datasets.IterableDataset:
    """The documents of a store, or of a tokenized `Dataset`, end to end in rows of `block_size` tokens.

    >>> lazy.blocks(store, 64).shape
    (7, 2)
    """
    return dataset_of(store, options)


@takes(LineOptions)
def lines(store: Documents | datasets.Dataset, options: LineOptions) -> datasets.Dataset | datasets.IterableDataset:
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
