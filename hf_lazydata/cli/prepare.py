"""`hf-lazydata prepare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hf_lazydata as lazy
from hf_lazydata.cli.options import ShardSize
from hf_lazydata.errors import OptionError


def _per_side(name: str, text: str | None) -> tuple[int, ...] | int | None:
    try:
        return None if text is None else tuple(map(int, text.split(":"))) if ":" in text else int(text)
    except ValueError:
        raise OptionError(f"{name} must be a number, or two as in 50:60, not {text!r}.") from None


def prepare(
    output: Annotated[str, Argument(help="The folder to write.")],
    source: Annotated[str, Option(help="One sentence a line.")],
    target: Annotated[str, Option(help="One sentence a line.")],
    source_factors: Annotated[list[str] | None, Option(help="A factor file; repeat for more.")] = None,
    target_factors: Annotated[list[str] | None, Option(help="A factor file; repeat for more.")] = None,
    tokenizer: Annotated[str | None, Option(help="A Hub name or a folder, in place of word vocabularies.")] = None,
    shared_vocab: Annotated[bool, Option("--shared-vocab", help="One vocabulary for both sides.")] = False,
    source_vocab: Annotated[Path | None, Option(help="A JSON vocabulary to use as it is.")] = None,
    target_vocab: Annotated[Path | None, Option(help="A JSON vocabulary to use as it is.")] = None,
    source_factor_vocabs: Annotated[list[Path] | None, Option(help="One for each source factor.")] = None,
    target_factor_vocabs: Annotated[list[Path] | None, Option(help="One for each target factor.")] = None,
    source_factors_use_source_vocab: Annotated[bool, Option("--source-factors-use-source-vocab")] = False,
    target_factors_use_target_vocab: Annotated[bool, Option("--target-factors-use-target-vocab")] = False,
    num_words: Annotated[str | None, Option(metavar="N[:M]", help="The most words to keep. [default: all]")] = None,
    word_min_count: Annotated[str | None, Option(metavar="N[:M]", help="Rarer words are unknown.")] = None,
    pad_vocab_to_multiple_of: Annotated[int | None, Option(help="[default: 8]")] = None,
    max_seq_len: Annotated[str | None, Option(metavar="N[:M]", help="Longer pairs are dropped. [default: 95]")] = None,
    bucket_width: Annotated[int | None, Option(help="[default: 8]")] = None,
    bucket_scaling: Annotated[bool, Option("--bucket-scaling", help="Scale buckets by the length ratio.")] = False,
    bucketing: Annotated[bool, Option(help="Without it there is one bucket.")] = True,
    encoding: Annotated[str | None, Option(help="The files' encoding. [default: utf-8]")] = None,
    max_shard_size: ShardSize = None,
) -> None:
    """Prepare parallel text in OUTPUT, for lazy.ParallelCorpus, and print its statistics.

    Example: hf-lazydata prepare prepared --source train.en --target train.de --max-seq-len 50
    """
    options: dict[str, Any] = {name: value for name, value in locals().items() if value is not None and value != []}
    for name in ("num_words", "word_min_count", "max_seq_len"):
        options[name] = _per_side(name, options.get(name))
    print(lazy.prepare_parallel(**options).statistics)
