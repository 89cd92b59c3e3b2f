"""Tokenize once, read lazily. Importing this package switches on its plugin for `datasets`.

    Source ─pieces─▶ Job ─commits─▶ Store ─select─▶ Documents ─layout─▶ Rows ─▶ Dataset, stream, Loader, export, inspect

docs/architecture.md says what each of these is.
"""

import sys

if sys.platform == "win32":
    raise ImportError("hf_lazydata needs the file locks of Linux or macOS. On Windows, install and run it inside WSL.")

from hf_lazydata.api import blocks, chats, lines, tokenize, tokenize_chats
from hf_lazydata.engines.tokenizer import TokenizerOptions
from hf_lazydata.errors import InputError, LazyDataError, OptionError
from hf_lazydata.exporting.export import export
from hf_lazydata.hf.own_cache import take_options
from hf_lazydata.hf.plugin import disable, enable
from hf_lazydata.hf.registry import register
from hf_lazydata.hf.sharded.builder import ShardedBuilder
from hf_lazydata.hf.view_builder import ViewBuilder
from hf_lazydata.inspecting.inspection import Inspection, inspect
from hf_lazydata.jobs.options import BuildOptions
from hf_lazydata.loading.batches import LoaderOptions
from hf_lazydata.loading.collator import Collator
from hf_lazydata.loading.loader import Loader
from hf_lazydata.loading.toys import ToyTask
from hf_lazydata.options import whole_number
from hf_lazydata.parallel.corpus import ParallelCorpus, prepare_parallel
from hf_lazydata.parallel.options import PairOptions, VocabularyOptions
from hf_lazydata.rows.mixture import Mixture, mix
from hf_lazydata.rows.options import BlockOptions, ChatOptions, LineOptions, SelectionOptions
from hf_lazydata.sources.options import ReadOptions, RecordOptions
from hf_lazydata.stores.documents import Documents, Store
from hf_lazydata.stores.opening import open_store
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.stores.writing import write_store
from hf_lazydata.tokenizing.chats.options import TemplateOptions
from hf_lazydata.tokenizing.choosing import SampleOptions

__all__ = [
    "BlockOptions",
    "BuildOptions",
    "ChatOptions",
    "Collator",
    "Documents",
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
    "SampleOptions",
    "SelectionOptions",
    "ShardedBuilder",
    "Store",
    "Task",
    "TemplateOptions",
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

Task = ToyTask

enable()
