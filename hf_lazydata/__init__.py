"""Tokenize once, read lazily. Importing this package switches on its plugin for `datasets`.

files or a Dataset
    │  sources    pieces, identified by their contents, read as batches of documents
    │  engines    the tokenizer's exact ids, by the fastest engine that is sure of them
    │  shards     one job a piece, committed whole to size-capped Arrow shards
    ▼
  store ── packing ──▶ blocks or lines ── hf ──▶ an ordinary memory-mapped Dataset
"""

from hf_lazydata.api import blocks, chats, lines, tokenize, tokenize_chats
from hf_lazydata.engines.tokenizer import TokenizerOptions
from hf_lazydata.errors import InputError, LazyDataError, OptionError
from hf_lazydata.exporting.api import export
from hf_lazydata.hf.own_cache import take_options
from hf_lazydata.hf.plugin import disable, enable
from hf_lazydata.hf.registry import register
from hf_lazydata.hf.sharded.builder import ShardedBuilder
from hf_lazydata.hf.view_builder import ViewBuilder
from hf_lazydata.inspecting.inspection import Inspection, inspect
from hf_lazydata.loading.batches import LoaderOptions
from hf_lazydata.loading.collator import Collator
from hf_lazydata.loading.loader import Loader
from hf_lazydata.loading.mixing import Mixture, mix
from hf_lazydata.loading.tasks import Task
from hf_lazydata.opening import open_store, write_store
from hf_lazydata.options import whole_number
from hf_lazydata.packing.options import BlockOptions, ChatOptions, LineOptions
from hf_lazydata.packing.selection import SelectionOptions
from hf_lazydata.parallel.api import prepare_parallel
from hf_lazydata.parallel.corpus import ParallelCorpus
from hf_lazydata.parallel.options import PairOptions, VocabularyOptions
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore

__all__ = [
    "BlockOptions",
    "BuildOptions",
    "ChatOptions",
    "Collator",
    "InputError",
    "Inspection",
    "LazyDataError",
    "LineOptions",
    "Loader",
    "LoaderOptions",
    "Mixture",
    "OptionError",
    "PairOptions",
    "ParallelCorpus",
    "ReadOptions",
    "RecordOptions",
    "Report",
    "SelectionOptions",
    "ShardedBuilder",
    "Store",
    "Task",
    "TokenStore",
    "TokenizerOptions",
    "ViewBuilder",
    "VocabularyOptions",
    "blocks",
    "chats",
    "disable",
    "enable",
    "export",
    "inspect",
    "lines",
    "mix",
    "open_store",
    "prepare_parallel",
    "register",
    "take_options",
    "tokenize",
    "tokenize_chats",
    "whole_number",
    "write_store",
]

enable()
