"""`hf-lazydata build`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hf_lazydata as lazy
from hf_lazydata.cli.options import Format, Overwrite, ShardSize, Storage, storage_from
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.exporting import flat
from hf_lazydata.exporting.api import check_export
from hf_lazydata.hf.registry import shipped_builder
from hf_lazydata.remote.urls import is_url
from hf_lazydata.stores.report import labelled


def build(
    files: Annotated[list[str], Argument(help="Files, folders, URLs or quoted glob patterns.")],
    tokenizer: Annotated[str, Option(help="A Hub name or a folder.")],
    block_size: Annotated[int, Option(help="Tokens in a row.")],
    lines: Annotated[bool, Option("--lines", help="One truncated row for each document, not blocks.")] = False,
    special_tokens: Annotated[str | None, Option(help="document, block or none.")] = None,
    keep_last: Annotated[bool, Option("--keep-last", help="Keep the last, partial block.")] = False,
    chats: Annotated[bool, Option("--chats", help="The records are chats; label their replies.")] = False,
    packing: Annotated[str | None, Option(help="best_fit keeps documents whole.")] = None,
    overflow: Annotated[str | None, Option(help="What too long becomes: split, truncate, or for chats drop.")] = None,
    seq_lengths: Annotated[bool, Option("--seq-lengths", help="Give plain blocks their boundaries.")] = False,
    stride: Annotated[int | None, Option(help="Overlapping windows, this far apart.")] = None,
    shuffle_seed: Annotated[int | None, Option(help="Shuffle the documents first.")] = None,
    validation_fraction: Annotated[float | None, Option(help="Hold out this share of the documents.")] = None,
    text_column: Annotated[str | None, Option(help="The field that holds the text. [default: text]")] = None,
    sample_by: Annotated[str | None, Option(help="In text files: document, paragraph or line.")] = None,
    separator: Annotated[str | None, Option(help="In text files: the string between documents.")] = None,
    encoding: Annotated[str | None, Option(help="The files' encoding. [default: utf-8]")] = None,
    on_bad_records: Annotated[str | None, Option(help="error or skip. [default: error]")] = None,
    num_proc: Annotated[int | None, Option(help="Worker processes. [default: all cores are used]")] = None,
    executor: Annotated[str | None, Option(help="local, or ray for a Ray cluster. [default: local]")] = None,
    max_shard_size: ShardSize = None,
    piece_size: Annotated[str | None, Option(help="The input of one job. [default: 256MB]")] = None,
    cache_dir: Annotated[str | None, Option(help="A folder or a bucket. [default: HF_DATASETS_CACHE]")] = None,
    storage_options: Storage = None,
    output: Annotated[str | None, Option(help="Also export the rows to this folder or URL.")] = None,
    format: Format = "arrow",
    overwrite: Overwrite = False,
    force: Annotated[bool, Option("--force", help="Tokenize again what the cache holds.")] = False,
) -> None:
    """Tokenize FILES into the cache and print the report. load_dataset with the same options then opens at once.

    Example: hf-lazydata build 'corpus/*.jsonl' --tokenizer openai-community/gpt2 --block-size 1024
    """
    options = {
        "special_tokens": special_tokens,
        "drop_last": False if keep_last else None,
        "packing": packing,
        "overflow": overflow,
        "seq_lengths": seq_lengths or None,
        "stride": stride,
        "shuffle_seed": shuffle_seed,
        "validation_fraction": validation_fraction,
        "text_column": text_column,
        "sample_by": sample_by,
        "separator": separator,
        "encoding": encoding,
        "on_bad_records": on_bad_records,
        "max_shard_size": max_shard_size,
        "piece_size": piece_size,
        "executor": executor,
    }
    storage = storage_from(storage_options)
    if output:
        if validation_fraction and format in flat.WRITERS:
            raise OptionError(f"A {format} export holds one split. Leave --validation-fraction out.")
        check_export(output, overwrite, format, storage)
    builder = shipped_builder("lm_chat" if chats else "lm_lines" if lines else "lm_blocks")(
        data_files=files,
        tokenizer=tokenizer,
        block_size=block_size,
        cache_dir=cache_dir,
        storage_options=storage,
        **{name: value for name, value in options.items() if value is not None},
    )
    run = {"num_proc": num_proc, "download_mode": "force_redownload" if force else None}
    if is_url(cache_dir) and not output:  # it may be far larger than this machine's disk
        store = builder.tokenized(list(builder.config.data_files["train"]), **builder._run_options(run))
        print(store.report, labelled([("store", shown(store.path))]), sep="\n")
        return
    builder.download_and_prepare(**run)
    splits = builder.as_dataset()
    home = Path(splits["train"].cache_files[0]["filename"]).parent
    print(lazy.inspect(splits).report, labelled([("store", shown(home))]), sep="\n")
    if output:
        size = max_shard_size or lazy.BuildOptions.max_shard_size
        lazy.export(splits, output, overwrite, format=format, max_shard_size=size, storage_options=storage)
        print(labelled([("export", shown(output))]))
