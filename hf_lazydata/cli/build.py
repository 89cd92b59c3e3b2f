"""`hf-lazydata build` and `hf-lazydata prepare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hf_lazydata.api import TokenizeOptions
from hf_lazydata.cli.options import only, with_options
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.exporting.export import ONE_SPLIT, ExportOptions, check_export, export
from hf_lazydata.hf.registry import shipped_builder
from hf_lazydata.inspecting import inspection
from hf_lazydata.io.service import is_url
from hf_lazydata.parallel.corpus import prepare_parallel
from hf_lazydata.parallel.options import PrepareOptions
from hf_lazydata.rows.options import BlockOptions, ChatOptions
from hf_lazydata.sources.named import NamedOptions
from hf_lazydata.stores.report import labelled
from hf_lazydata.tokenizing.chats.options import TemplateOptions

NOT_FOR_A_SHELL = ("token", "trust_remote_code", "streaming", "part", "download_mode", "drop_last", "dtype")


@with_options(BlockOptions, ChatOptions, TemplateOptions, TokenizeOptions, ExportOptions, without=NOT_FOR_A_SHELL)
def build(
    given: dict[str, Any],
    files: Annotated[list[str] | None, Argument(help="Files, folders, URLs or quoted glob patterns.")] = None,
    lines: Annotated[bool, Option("--lines", help="One truncated row for each document, not blocks.")] = False,
    chats: Annotated[bool, Option("--chats", help="The records are chats; label their replies.")] = False,
    keep_last: Annotated[bool, Option("--keep-last", help="Keep the last, partial block.")] = False,
    output: Annotated[str | None, Option(help="Also export the rows to this folder or URL.")] = None,
    force: Annotated[bool, Option("--force", help="Tokenize again what the cache holds.")] = False,
) -> None:
    """Tokenize FILES into the cache and print the report. load_dataset with the same options then opens at once.

    Example: hf-lazydata build 'corpus/*.jsonl' --tokenizer openai-community/gpt2 --block-size 1024
    """
    exporting = only(ExportOptions, given)
    if output:
        if "validation_fraction" in given and (format := given.get("format")) in ONE_SPLIT:
            raise OptionError(f"A {format} export holds one split. Leave --validation-fraction out.")
        check_export(output, ExportOptions(**exporting))
    run = {"num_proc": given.pop("num_proc", None), "download_mode": "force_redownload" if force else None}
    options = {name: value for name, value in given.items() if name not in ("format", "overwrite")}
    options |= {"drop_last": False} if keep_last else {}
    options["asked"] = asked = {name: options.pop(name, None) for name in ("split", "revision")}
    NamedOptions(dataset=given.get("dataset"), **asked)
    kind = "lm_chat" if chats else "lm_lines" if lines else "lm_blocks"
    builder = shipped_builder(kind)(data_files=files or None, **options)
    split = "train" if "train" in builder._found else next(iter(builder._found))
    if is_url(given.get("cache_dir")) and not output:  # it may be far larger than this machine's disk
        store = builder.tokenized(builder._found[split], **builder.sample(split), **builder._run_options(run))
        print(store.report, labelled([("store", shown(store.path))]), sep="\n")
        return
    builder.download_and_prepare(**run)
    splits = builder.as_dataset()
    home = Path(splits[split].cache_files[0]["filename"]).parent
    print(inspection.inspect(splits[split]).report, labelled([("store", shown(home))]), sep="\n")
    if output:
        export(splits, output, **exporting)
        print(labelled([("export", shown(output))]))


@with_options(PrepareOptions, without=("download_mode", "cache_dir"))
def prepare(output: Annotated[str, Argument(help="The folder to write.")], given: dict[str, Any]) -> None:
    """Prepare parallel text in OUTPUT, for lazy.ParallelCorpus, and print its statistics.

    Example: hf-lazydata prepare prepared --source train.en --target train.de --max-seq-len 50
    """
    print(prepare_parallel(output, **given).statistics)
