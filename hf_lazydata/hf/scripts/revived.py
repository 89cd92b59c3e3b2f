"""What a script's builder gets on top of its own class: the behaviour that `datasets` has dropped, and fresh rows."""

import inspect
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import datasets
import msgspec
from huggingface_hub.constants import HF_HUB_CACHE

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.releases import BUILDER_STATE, extend_module_for_streaming
from hf_lazydata.errors import ScriptError
from hf_lazydata.hf.downloads import download_manager
from hf_lazydata.hf.own_cache import OwnCacheBuilder, undefined_methods, with_its_own_config
from hf_lazydata.hf.scripts.old_api import OldFeatures, adapter
from hf_lazydata.hf.sharded.code import code_key, constants_of, keeping_its_key
from hf_lazydata.hf.sharded.inputs import arguments_key, named_paths
from hf_lazydata.io.listing import names_in
from hf_lazydata.io.service import is_url
from hf_lazydata.io.watching import Read, Recording, Watcher, current_recording

REVIVED = "_RevivedBuilder"
INPUTS = "hf_lazydata_inputs.json"
READS = "hf_lazydata_reads"

# For each script's package, the credentials with which its modules stream.
_download_configs: dict[str, datasets.DownloadConfig] = {}


def _package_of(module_name: str) -> str:
    start, marker, rest = module_name.partition(".script_")
    return f"{start}{marker}{rest.partition('.')[0]}."


def _let_helpers_stream(package: str) -> None:
    if package in _download_configs:
        for name in [name for name in list(sys.modules) if name.startswith(package)]:
            extend_module_for_streaming(name, _download_configs[package])


# These are mixed in before a script's class. They derive from no builder, so datasets does not patch this module.
Base: Any = object


class _Revived(Base):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        with with_its_own_config(self):
            super().__init__(*arguments, **options)
        if self.base_path and self.base_path.startswith("hf://datasets/"):
            # Set late: datasets would refuse local data_files for a builder that has a repository.
            self.repo_id = self.base_path.removeprefix("hf://datasets/").partition("@")[0]
        self._share_credentials()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.info.features is not None:  # they pickle and copy as today's, so none of the old API leaves the script
            self.info.features = OldFeatures(self.info.features)
        self._share_credentials()

    def _share_credentials(self) -> None:
        package = _package_of(type(self).__module__)
        _download_configs[package] = datasets.DownloadConfig(token=self.token, storage_options=self.storage_options)
        _let_helpers_stream(package)

    def _relative_data_dir(self, *arguments: Any, **options: Any) -> str:
        # Away from where stock code looks, which would hand these rows to a call that trusts nothing.
        relative = super()._relative_data_dir(*arguments, **options)
        return f"hf_lazydata_scripts/{self.dataset_name}/{relative.partition('/')[2]}"

    def _check_manual_download(self, dl_manager: object) -> None:
        """Early releases of datasets 4 have this. `_split_generators` does it for all."""

    def _split_generators(self, dl_manager: Any) -> Any:
        instructions = getattr(self, "manual_download_instructions", None)
        if instructions and dl_manager.manual_dir is None:
            raise ScriptError(
                f"{self.dataset_name} ({self.config.name}) needs data that you download by hand:\n\n"
                f"{inspect.cleandoc(instructions)}\n\nThen pass its folder as data_dir=."
            )
        return super()._split_generators(dl_manager)


class _OldExamples(Base):  # type: ignore[misc]
    def _generate_examples(self, *arguments: Any, **options: Any) -> Iterator[tuple[Any, Any]]:
        examples: Iterator[tuple[Any, Any]] = super()._generate_examples(*arguments, **options)
        adapt = adapter(self.info.features or {})
        return ((key, adapt(example)) for key, example in examples) if adapt else examples


class _Inputs(msgspec.Struct):
    key: str
    reads: list[Read]


class _WatchesInputs(Base):  # type: ignore[misc]
    """The cache of a stock builder never looks at its input again. This rebuilds it when what it read has changed."""

    def _watcher(self) -> Watcher:
        ignored = [self._cache_dir_root, self._cache_downloaded_dir, HF_HUB_CACHE, datasets.config.HF_MODULES_CACHE]
        return Watcher(ignored)

    def _is_stale(self, note: bytes, key: str) -> bool:
        """Inputs may be deleted, all of them, once they are built."""
        try:
            inputs = msgspec.json.decode(note, type=_Inputs)
        except msgspec.ValidationError:  # release 0.1 noted less, so its rows serve only if their input is gone
            return any(map(os.path.exists, json.loads(note)))
        files = [read.path for read in inputs.reads if read.what in ("file", "tree") and read.state]
        listed = (names_in(Path(read.path)) for read in inputs.reads if read.what == "listing")
        are_gone = files and not any(map(os.path.exists, files)) and not any(listed)
        return inputs.key != key or bool(not are_gone and self._watcher().changes(inputs.reads))

    def download_and_prepare(self, output_dir: str | None = None, **arguments: Any) -> None:
        note, self._inputs_key = (
            Path(self._cache_dir, INPUTS),
            key_of(code_key(type(self)), arguments_key(self.config.data_files)),
        )
        mode = datasets.DownloadMode(arguments.get("download_mode") or "reuse_dataset_if_exists")
        if output_dir is None and mode == datasets.DownloadMode.REUSE_DATASET_IF_EXISTS and note.is_file():
            if self._is_stale(note.read_bytes(), self._inputs_key):
                arguments["download_mode"] = datasets.DownloadMode.REUSE_CACHE_IF_EXISTS
                self.info.splits = None  # or the new sizes would be checked against the old
        elif mode != datasets.DownloadMode.REUSE_DATASET_IF_EXISTS and note.is_file():
            self.info.splits = None
        arguments["dl_manager"] = download_manager(self, self._cache_downloaded_dir, arguments)
        super().download_and_prepare(output_dir, **arguments)

    @contextmanager
    def _recorded(self, *named: object) -> Iterator[None]:
        """Each process leaves what it has read in the folder that is being built."""
        with Recording(watcher := self._watcher()) as recording:
            for path in named_paths(named):
                if not is_url(path) and not os.path.abspath(path).startswith(watcher.ignored):
                    recording.name(path)
            yield
        if self._output_dir.startswith(self._cache_dir):
            Path(self._output_dir, f"{READS}.{uuid.uuid4().hex}").write_bytes(msgspec.json.encode(recording.reads))

    def _download_and_prepare(self, *arguments: Any, **options: Any) -> None:
        with keeping_its_key(type(self)), self._recorded(self.config.data_dir, self.config.data_files):
            own = [vars(self.config), {name: each for name, each in vars(self).items() if name not in BUILDER_STATE}]
            for path in (path for path in named_paths([own, constants_of(type(self))]) if not is_url(path)):
                cast(Recording, current_recording()).name(path, folders=False)
            super()._download_and_prepare(*arguments, **options)

    def _prepare_split_single(self, gen_kwargs: dict[str, Any], *arguments: Any, **options: Any) -> Iterator[Any]:
        with self._recorded(gen_kwargs, getattr(self.dl_manager, "downloaded_paths", None)):
            yield from super()._prepare_split_single(gen_kwargs, *arguments, **options)

    def _save_info(self) -> None:
        if self._output_dir.startswith(self._cache_dir):
            reads: set[Read] = set()
            for file in Path(self._output_dir).glob(f"{READS}.*"):
                reads.update(msgspec.json.decode(file.read_bytes(), type=list[Read]))
                file.unlink()
            Path(self._output_dir, INPUTS).write_bytes(msgspec.json.encode(_Inputs(self._inputs_key, sorted(reads))))
        super()._save_info()

    def _get_dataset_fingerprint(self, split: Any) -> str:
        note = Path(self._output_dir, INPUTS)
        inputs = note.read_text() if note.is_file() else ""
        return str(super()._get_dataset_fingerprint(f"{split} {inputs}"))


def revive(module: ModuleType) -> None:
    """Called on each module of a script once it has run. Adds a subclass of its builder under the name `REVIVED`."""
    _let_helpers_stream(_package_of(module.__name__))
    builders = [
        each
        for each in vars(module).values()
        if inspect.isclass(each) and issubclass(each, datasets.DatasetBuilder) and not undefined_methods(each)
    ]
    builders = [each for each in builders if each.__module__.startswith(_package_of(module.__name__))]
    if builders:
        # As in datasets: the first that the module defines, or else the last that it imports.
        cls = next((each for each in builders if each.__module__ == module.__name__), builders[-1])
        mixins = [_Revived, _OldExamples] if hasattr(cls, "_generate_examples") else [_Revived]
        if not issubclass(cls, OwnCacheBuilder):
            mixins.append(_WatchesInputs)
        namespace = {"__module__": module.__name__, "__qualname__": REVIVED, "__doc__": cls.__doc__}
        setattr(module, REVIVED, type(cls.__name__, (*mixins, cls), namespace))
