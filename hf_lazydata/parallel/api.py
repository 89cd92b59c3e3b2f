"""`prepare_parallel`."""

from typing import Any

from hf_lazydata.engines.tokenizer import load_tokenizer
from hf_lazydata.hashing import key_of
from hf_lazydata.hf.settings import cache_for, progress_bar
from hf_lazydata.options import names, pick, refuse_unknown
from hf_lazydata.parallel.corpus import KIND, Files, ParallelCorpus, columns_of
from hf_lazydata.parallel.options import PairOptions, VocabularyOptions
from hf_lazydata.parallel.preparing import Preparation
from hf_lazydata.shards.folders import local_folder, write_folder
from hf_lazydata.shards.jobs import Job, Runner
from hf_lazydata.shards.options import WRITE_OPTIONS, BuildOptions
from hf_lazydata.shards.records import MANIFEST, Manifest, read_record
from hf_lazydata.sources.files import PathLike
from hf_lazydata.stores.cached import CachedStore


def prepare_parallel(
    output: PathLike | None,
    *,
    source: PathLike,
    target: PathLike,
    source_factors: Files = (),
    target_factors: Files = (),
    tokenizer: Any = None,
    **options: Any,
) -> ParallelCorpus:
    """Encode files of one sentence a line. A corpus that is already there is kept if it is current, and else replaced.

    >>> corpus = lazy.prepare_parallel("prepared", source="train.en", target="train.de", max_seq_len=50)

    Args:
        output: The folder to write, or None for the cache.
        source_factors, target_factors: Files with one token for each word of their side.
        tokenizer: A Hub name, a folder or an object, in place of vocabularies of words.
        **options: The fields of `PairOptions` and `VocabularyOptions`; `max_shard_size`, `cache_dir`, `download_mode`,
            and `storage_options` for remote files.
    """
    refuse_unknown(
        options, [*names(PairOptions, VocabularyOptions), *WRITE_OPTIONS, "storage_options"], "prepare_parallel()"
    )
    building = pick(BuildOptions, options)
    work = Preparation(
        columns_of(source, target, source_factors, target_factors, building.storage_options),
        pick(PairOptions, options),
        pick(VocabularyOptions, options),
        None if tokenizer is None else load_tokenizer(tokenizer),
    )
    corpus = _prepared(work, output, building)
    corpus.files = work.paths  # what was prepared may have come from copies of them
    return corpus


def _prepared(work: Preparation, output: PathLike | None, building: BuildOptions) -> ParallelCorpus:
    key = key_of(work.key, building.shard_bytes)

    def bar(_: object = None) -> Any:
        return progress_bar("Preparing", work.size, "B")

    if output is None:
        runner = Runner(cache_for(building), building.shard_bytes, building.force)
        store = CachedStore.build(
            KIND, runner, Preparation.write, [Job(key, work, KIND)], bar, lambda done: done[0].facts
        )
        return ParallelCorpus(store.path)
    path = local_folder(output)
    if not building.force and (corpus := ParallelCorpus.if_current(path, key)) is not None:
        return corpus
    earlier = read_record(path / MANIFEST, Manifest)
    with bar() as advance:
        write_folder(
            path,
            KIND,
            building.shard_bytes,
            lambda writer: work.write(writer, advance) | {"key": key},
            overwrite=earlier is not None and earlier.kind == KIND,
        )
    return ParallelCorpus(path)
