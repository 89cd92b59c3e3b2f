"""The public functions: input to a store, and a store to rows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import datasets

from hf_lazydata.chats.messages import ChatReading
from hf_lazydata.chats.task import TokenizeChats
from hf_lazydata.engines.tokenizer import load_tokenizer, snapshot
from hf_lazydata.errors import OptionError
from hf_lazydata.hf.settings import cache_for, fetching
from hf_lazydata.options import names, pick, refuse_unknown
from hf_lazydata.packing.options import BlockOptions, ChatOptions, LineOptions, RowOptions
from hf_lazydata.packing.selection import SelectionOptions
from hf_lazydata.remote.service import with_token
from hf_lazydata.remote.urls import is_url
from hf_lazydata.rows import make_dataset
from hf_lazydata.shards.options import WRITE_OPTIONS, BuildOptions
from hf_lazydata.sources.files import PathLike, find_files
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.stores.remote import RemoteStore
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.streaming import StoreStream, TokenStream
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
        streaming: Store nothing, unless `cache_dir` is a bucket. `blocks` and `lines` then give an `IterableDataset`
            with the same rows.
        **options: The fields of `ReadOptions` and `BuildOptions`.
    """
    refuse_unknown(options, names(ReadOptions, BuildOptions), "tokenize()")
    reading, building = pick(ReadOptions, options), pick(BuildOptions, options)
    streaming = streaming and not is_url(building.cache_dir)
    if isinstance(data, dict):
        raise OptionError(f"tokenize() takes one split at a time. Pass one of {list(data)}, such as data['train'].")
    if isinstance(data, datasets.IterableDataset) or (streaming and isinstance(data, datasets.Dataset)):
        raise OptionError("Only files can be streamed. Pass files, or a Dataset without streaming=True.")
    if not isinstance(data, datasets.Dataset):
        data = find_files(data, storage=with_token(building.storage_options, token))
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
    reading, building = pick(ChatReading, options), pick(BuildOptions, options)
    files = find_files(data, storage=building.storage_options)
    return build_store(files, TokenizeChats(load_tokenizer(tokenizer)), reading, building)


def _rows(store: object, cls: type[RowOptions], options: dict[str, Any], caller: str) -> Any:
    refuse_unknown(options, [*names(cls, SelectionOptions), *WRITE_OPTIONS, "streaming"], caller)
    packing, selection = pick(cls, options), pick(SelectionOptions, options)
    if isinstance(store, Store | TokenStream) and (cls is ChatOptions) != (
        isinstance(store, Store) and store.contents.holds_chats
    ):
        raise OptionError(
            "chats() makes the rows of what tokenize_chats() gave; blocks() and lines() would lose its masks."
        )
    if isinstance(store, TokenStream) or options.get("streaming"):
        if not isinstance(store, TokenStream | TokenStore):
            raise OptionError("streaming=True takes a whole store as tokenize() made it. Leave it out for others.")
        specials = store.specials if isinstance(store, TokenStore) else store.tokenizer.specials
        if not ((layout := packing.layout(specials)).streams and selection.is_everything):
            raise OptionError(
                "Best fit, chats, shuffling and a validation split need all documents. Leave streaming= out."
            )
        return StoreStream(store, layout).as_dataset() if isinstance(store, TokenStore) else store.as_dataset(layout)
    if not isinstance(store, Store):
        raise OptionError(f"{caller} takes a store, not a {type(store).__name__}. Make one with tokenize().")
    if store.contents.is_text or store.dtype.kind not in "iu" or store.map_fn or not len(store):
        raise OptionError(f"{caller} takes stored integer ids, with no map_fn or tokenizer on top, unlike {store}.")
    packing.layout(store.specials)  # refuses what cannot work, before any work
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(store, TokenStore):
        if isinstance(store.cached, RemoteStore):  # a Dataset is memory-mapped
            building = pick(BuildOptions, given)
            local = cache_for(building) if building.cache_dir else store.cached.local
            store = TokenStore(store.cached.copy(local, fetching, building.force))
        facts = store.cached.manifest.facts
        given = {"cache_dir": Path(store.path).parents[2], "max_shard_size": facts["max_shard_size"], **given}
    return make_dataset(store, packing, selection, pick(BuildOptions, given))


def blocks(store: Store | TokenStream, block_size: int, **options: Any) -> datasets.Dataset:
    """The documents of a store end to end, in rows of `block_size` tokens.

    >>> dataset = lazy.blocks(store, 1024)

    `options` are the fields of `BlockOptions` and `SelectionOptions`, and `cache_dir`, `max_shard_size` and
    `download_mode` for rows that have to be written; those default to the store's. `streaming=True` gives an
    `IterableDataset` that opens one shard at a time; without it, a store in a bucket is copied to the local cache.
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
