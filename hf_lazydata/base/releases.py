"""The internals of `datasets` that we use, and all that differs between the releases of our dependencies.

`datasets` promises none of these names. They are checked here, on import, so that a release which has moved one
fails with a message and never half works.
"""

import inspect
from functools import cache
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.json

from hf_lazydata.errors import ReleaseError


def moved(what: object) -> ReleaseError:
    return ReleaseError(
        f"datasets {datasets.__version__} has moved what hf_lazydata attaches to ({what}). Upgrade hf_lazydata, or "
        "install a release that it was tested with: pip install 'datasets>=4.0,<5.3'"
    )


try:
    from datasets.arrow_reader import ReadInstruction
    from datasets.arrow_writer import OptimizedTypedSequence
    from datasets.data_files import (
        SPLIT_KEYWORDS,
        DataFilesDict,
        DataFilesList,
        _get_data_files_patterns,
        sanitize_patterns,
    )
    from datasets.features.features import cast_to_python_objects, encode_nested_example, generate_from_arrow_type
    from datasets.fingerprint import Hasher
    from datasets.iterable_dataset import ArrowExamplesIterable, ExamplesIterable
    from datasets.load import DatasetModule, import_main_class
    from datasets.naming import _split_re, filename_prefix_for_split, filenames_for_dataset_split
    from datasets.packaged_modules import _PACKAGED_DATASETS_MODULES
    from datasets.streaming import extend_module_for_streaming
    from datasets.table import (
        InMemoryTable,
        MemoryMappedTable,
        cast_array_to_feature,
        concat_tables,
        embed_table_storage,
        table_cast,
    )
    from datasets.utils._dill import dumps
    from datasets.utils.extract import ExtractManager
    from datasets.utils.metadata import MetadataConfigs
    from datasets.utils.sharding import _split_gen_kwargs
    from datasets.utils.track import TrackedIterableFromGenerator
except ImportError as error:
    raise moved(error) from error

__all__ = [
    "SPLIT_KEYWORDS",
    "_PACKAGED_DATASETS_MODULES",
    "ArrowExamplesIterable",
    "DataFilesDict",
    "DataFilesList",
    "DatasetModule",
    "ExamplesIterable",
    "ExtractManager",
    "Hasher",
    "InMemoryTable",
    "MemoryMappedTable",
    "MetadataConfigs",
    "OptimizedTypedSequence",
    "ReadInstruction",
    "TrackedIterableFromGenerator",
    "_get_data_files_patterns",
    "_split_gen_kwargs",
    "_split_re",
    "cast_array_to_feature",
    "cast_to_python_objects",
    "concat_tables",
    "dumps",
    "embed_table_storage",
    "encode_nested_example",
    "extend_module_for_streaming",
    "filename_prefix_for_split",
    "filenames_for_dataset_split",
    "generate_from_arrow_type",
    "import_main_class",
    "sanitize_patterns",
    "table_cast",
]

# Private methods that we call, or override. An override that is no longer called would fail without a word.
METHODS = {
    datasets.DatasetBuilder: [
        "_as_dataset",
        "_download_and_prepare",
        "_get_dataset_fingerprint",
        "_get_examples_iterable_for_split",
        "_prepare_split",
        "_relative_data_dir",
        "_save_info",
    ],
    datasets.GeneratorBasedBuilder: ["_prepare_split_single"],
    datasets.DatasetInfo: ["_dump_info"],
    datasets.DownloadManager: ["_download_single"],
    ExtractManager: ["_get_output_path"],
    MemoryMappedTable: ["_apply_replays"],
}


def _check() -> None:
    for cls, methods in METHODS.items():
        for name in (name for name in methods if not hasattr(cls, name)):
            raise moved(f"{cls.__name__}.{name} is gone")
    empty = pa.table({})
    try:
        MemoryMappedTable._apply_replays(empty, [("from_batches", ([],), {"schema": empty.schema})])
    except Exception as error:
        raise moved("a table's replays have another form") from error


_check()


def _accepted(function: Any, **options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in inspect.signature(function).parameters}


# Before 4.4 a builder always hashes its arguments, to name a folder that ours do not use.
NO_CONFIG_HASH = _accepted(datasets.DatasetBuilder, config_id="own-cache")
# Before 4.7 there is no Json feature, and values of mixed types are an error.
MIXED_AS_JSON = _accepted(OptimizedTypedSequence.__base__, on_mixed_types="use_json")
# Before 4.8 remote files are always embedded too.
ONLY_LOCAL_FILES = _accepted(embed_table_storage, local_files=True, remote_files=False)
# What `DatasetBuilder` sets on itself, in any release.
BUILDER_STATE = {"name", "hash", "base_path", "token", "repo_id", "storage_options", "dataset_name", "info", "config"}
BUILDER_STATE |= {
    "config_id",
    "config_kwargs",
    "dl_manager",
    "_writer_batch_size",
    "_record_checksums",
    "_record_infos",
}
BUILDER_STATE |= {"_cache_dir", "_cache_dir_root", "_cache_downloaded_dir", "_legacy_relative_data_dir", "_fs"}
BUILDER_STATE |= {"_output_dir", "_file_format"}


def audio_channels(mono: bool) -> dict[str, Any]:
    """Early releases of datasets 4 have no such setting."""
    return _accepted(datasets.Audio, num_channels=1 if mono else None)


def holds_json(feature: Any) -> bool:
    """Whether a feature has a `Json` at any depth."""
    if isinstance(feature, dict):
        return any(map(holds_json, feature.values()))
    return holds_json(feature.feature) if hasattr(feature, "feature") else type(feature).__name__ == "Json"


# Through these a tokenizer's Python code can take part in encoding. transformers 5 has only the first two.
ENCODING_METHODS = ("__call__", "_encode_plus", "_batch_encode_plus", "_call_one", "encode_plus", "batch_encode_plus")
# In transformers 4, GPT-2 and its kin override some only to check an argument, and use no other name than these.
NAMES_OF_A_CHECK = {*ENCODING_METHODS, "get", "add_prefix_space", "__class__", "__name__", "super"}
NAMES_OF_A_CHECK |= {"Exception", "ValueError", "AssertionError"}


def encodes_in_python(cls: type[Any], base: type[Any]) -> bool:
    """Whether a subclass of the fast tokenizers' `base` does more to a text than pass it to its backend."""
    classes = (each for each in cls.__mro__ if each not in base.__mro__)
    for owner, method in (
        (each, vars(each)[name]) for each in classes for name in ENCODING_METHODS if name in vars(each)
    ):
        is_stock = owner.__module__.startswith("transformers.models.") and inspect.isfunction(method)
        if not (is_stock and set(method.__code__.co_names) <= NAMES_OF_A_CHECK):
            return True
    return False


def wraps_mistral_common(tokenizer: object) -> bool:
    """The class has another name, and no common base, in transformers 4."""
    return type(tokenizer).__name__.startswith("MistralCommon")


def auto_tokenizer(name: str, token: str | bool | None, trust_remote_code: bool) -> Any:
    """`AutoTokenizer.from_pretrained`, but a Mistral tokenizer loads as it does without mistral-common."""
    import transformers

    try:
        loaded = transformers.AutoTokenizer.from_pretrained(name, token=token, trust_remote_code=trust_remote_code)
        if not wraps_mistral_common(loaded):
            return loaded
    except ValueError as error:  # transformers 4 passes that class arguments which it refuses
        if "MistralCommon" not in str(error):
            raise
    return transformers.PreTrainedTokenizerFast.from_pretrained(name, token=token)


@cache
def arrow_json_checks_utf8() -> bool:
    """Older releases of pyarrow pass a bad byte on as part of a string."""
    try:
        pyarrow.json.read_json(pa.BufferReader(b'{"a": "\xff"}'), pyarrow.json.ReadOptions(use_threads=False))
    except pa.ArrowInvalid:
        return True
    return False
