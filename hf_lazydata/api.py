"""The public functions: input to a store, a store to rows, and the report on either."""

from collections.abc import Iterable
from typing import Any

import datasets

from hf_lazydata.chats.messages import ChatReading
from hf_lazydata.chats.task import TokenizeChats
from hf_lazydata.engines.tokenizer import load_tokenizer, snapshot
from hf_lazydata.errors import OptionError
from hf_lazydata.hf.views import view_of
from hf_lazydata.options import names, pick, refuse_unknown
from hf_lazydata.packing.options import BlockOptions, ChatOptions, LineOptions, RowOptions
from hf_lazydata.packing.recipe import Recipe
from hf_lazydata.packing.selection import SelectionOptions
from hf_lazydata.rows import make_dataset
from hf_lazydata.shards.options import WRITE_OPTIONS, BuildOptions
from hf_lazydata.sources.files import PathLike, find_files
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.streaming import TokenStream
from hf_lazydata.tokenizing import Tokenize, build_store


def tokenize(
    data: PathLike | Iterable[PathLike] | datasets.Dataset,
    tokenizer: Any,
    *,
    streaming: bool = False,
    token: str | bool | None = None,
    trust_remote_code: bool = False,
    **options: Any,
) -> Any:
    """Tokenize files or a `Dataset` into a `TokenStore`. What the cache holds already is not tokenized again.

    >>> store = lazy.tokenize("corpus/*.jsonl", "openai-community/gpt2")
    >>> print(store.report)

    Args:
        data: A path, a folder, a glob pattern, a list of those, or a `Dataset` with a text column.
        tokenizer: A Hub name, a folder or a tokenizer object. `token` and `trust_remote_code` apply to loading it.
        streaming: Store nothing. `blocks` and `lines` then give an `IterableDataset` with the same rows.
        **options: The fields of `ReadOptions` and `BuildOptions`.
    """
    refuse_unknown(options, names(ReadOptions, BuildOptions), "tokenize()")
    reading, building = pick(ReadOptions, options), pick(BuildOptions, options)
    if isinstance(data, dict):
        raise OptionError(f"tokenize() takes one split at a time. Pass one of {list(data)}, such as data['train'].")
    if isinstance(data, datasets.IterableDataset) or (streaming and isinstance(data, datasets.Dataset)):
        raise OptionError("Only files can be streamed. Pass files, or a Dataset without streaming=True.")
    if not isinstance(data, datasets.Dataset):
        data = find_files(data)
    tokenizer = snapshot(tokenizer, token=token, trust_remote_code=trust_remote_code)
    return (
        TokenStream(data, tokenizer, reading)
        if streaming
        else build_store(data, Tokenize(tokenizer), reading, building)
    )


def tokenize_chats(data: PathLike | Iterable[PathLike], tokenizer: Any, **options: Any) -> TokenStore:
    """Render and tokenize files of `messages`, or of `prompt` and `completion`, noting which tokens are replies.

    >>> store = lazy.tokenize_chats("chats.jsonl", "HuggingFaceTB/SmolLM2-135M-Instruct")

    `options` are the fields of `RecordOptions` and `BuildOptions`.
    """
    refuse_unknown(options, names(RecordOptions, BuildOptions), "tokenize_chats()")
    reading, building, files = pick(ChatReading, options), pick(BuildOptions, options), find_files(data)
    return build_store(files, TokenizeChats(load_tokenizer(tokenizer)), reading, building)


def _rows(store: object, cls: type[RowOptions], options: dict[str, Any], caller: str) -> Any:
    refuse_unknown(options, [*names(cls, SelectionOptions), *WRITE_OPTIONS], caller)
    packing, selection = pick(cls, options), pick(SelectionOptions, options)
    if isinstance(store, Store | TokenStream) and (cls is ChatOptions) != (
        isinstance(store, Store) and store.contents.holds_chats
    ):
        raise OptionError(
            "chats() makes the rows of what tokenize_chats() gave; blocks() and lines() would lose its masks."
        )
    if isinstance(store, TokenStream):
        if not ((layout := packing.layout(store.tokenizer.specials)).streams and selection.is_everything):
            raise OptionError("Best fit, shuffling and a validation split need all documents. Leave streaming= out.")
        return store.as_dataset(layout)
    if not isinstance(store, Store):
        raise OptionError(f"{caller} takes a store, not a {type(store).__name__}. Make one with tokenize().")
    if store.contents.is_text or store.dtype.kind not in "iu" or store.map_fn or not len(store):
        raise OptionError(f"{caller} takes stored integer ids, with no map_fn or tokenizer on top, unlike {store}.")
    inherited: dict[str, Any] = {}
    if isinstance(store, TokenStore):
        cached = store.cached
        inherited = {"cache_dir": cached.cache.root.parent, "max_shard_size": cached.manifest.facts["max_shard_size"]}
    inherited |= {name: value for name, value in options.items() if value is not None}
    return make_dataset(store, Recipe(packing.layout(store.specials), selection), pick(BuildOptions, inherited))


def blocks(store: Store | TokenStream, block_size: int, **options: Any) -> datasets.Dataset:
    """The documents of a store end to end, in rows of `block_size` tokens.

    >>> dataset = lazy.blocks(store, 1024)

    `options` are the fields of `BlockOptions` and `SelectionOptions`, and `cache_dir`, `max_shard_size` and
    `download_mode` for rows that have to be written; those default to the store's.
    """
    return _rows(store, BlockOptions, {"block_size": block_size, **options}, "blocks()")


def lines(store: Store | TokenStream, block_size: int, **options: Any) -> datasets.Dataset:
    """One row for each document, equal to `tokenizer(text, truncation=True, max_length=block_size)["input_ids"]`.

    >>> dataset = lazy.lines(lazy.tokenize("sentences.txt", tokenizer, sample_by="line"), 128)

    `options` are those of `blocks`, without the fields of `BlockOptions`.
    """
    return _rows(store, LineOptions, {"block_size": block_size, **options}, "lines()")


def chats(store: Store, block_size: int, **options: Any) -> datasets.Dataset:
    """The chats of a store with their `labels`: one a row, or packed. A chat is never split.

    >>> dataset = lazy.chats(store, 2048, packing="best_fit")

    `options` are the fields of `ChatOptions`, and the others that `blocks` takes.
    """
    return _rows(store, ChatOptions, {"block_size": block_size, **options}, "chats()")


def inspect(data: Store | datasets.Dataset) -> Report:
    """The report on a store, or on the whole split that a dataset's rows come from.

    >>> lazy.inspect(dataset).tokens_dropped
    {'last_partial_block': 517}
    """
    source = view_of(data) if isinstance(data, datasets.Dataset) else data
    if not hasattr(source, "report"):
        raise OptionError(
            "inspect() takes a store, or one split as we returned it: not mapped, joined or kept in memory."
        )
    return source.report  # type: ignore[union-attr]
