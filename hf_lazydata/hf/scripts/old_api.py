"""`datasets` as scripts knew it before release 3. Only scripts see this; the real modules stay as they are."""

import builtins
import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import datasets

from hf_lazydata.base.releases import audio_channels
from hf_lazydata.errors import MissingPackageError, ScriptError

BEAM = (
    "This script is built on Apache Beam, which datasets no longer runs. Use a Parquet copy of the dataset, or port "
    "its _build_pcollection to the _generate_examples of a lazy.ShardedBuilder."
)
# Where the name to install is not the name to import.
DISTRIBUTIONS = {"PIL": "pillow", "bs4": "beautifulsoup4", "cv2": "opencv-python", "sklearn": "scikit-learn"}
DISTRIBUTIONS |= {"yaml": "pyyaml", "Bio": "biopython"}
TASKS = ["AudioClassification", "AutomaticSpeechRecognition", "ImageClassification", "LanguageModeling"]
TASKS += ["QuestionAnsweringExtractive", "Summarization", "TaskTemplate", "TextClassification"]


class _Columns(dict[str, Any]):
    """A sequence of dicts, which is stored as a dict of lists. To an outer sequence it is not a dict."""

    feature: Any = None


class _SequenceType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, datasets.Sequence | _Columns)


class OldSequence(metaclass=_SequenceType):
    def __new__(cls, feature: Any, length: int = -1, id: str | None = None) -> Any:
        if isinstance(feature, dict) and not isinstance(feature, _Columns):
            columns = _Columns({name: datasets.List(_listed(each), length) for name, each in feature.items()})
            columns.feature = feature
            return columns
        return datasets.List(_listed(feature), length, id=id)


def _listed(feature: Any) -> Any:
    """`[feature]` used to mean a list of it, at any depth."""
    if isinstance(feature, list | tuple):
        return datasets.List(_listed(feature[0]))
    is_plain_dict = isinstance(feature, dict) and not isinstance(feature, _Columns)
    return {name: _listed(each) for name, each in feature.items()} if is_plain_dict else feature


class _FeaturesType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, datasets.Features)


class OldFeatures(datasets.Features, metaclass=_FeaturesType):  # type: ignore[misc]
    """For scripts that walk their own features, or try an example against them."""

    def __init__(self, /, *arguments: Any, **columns: Any) -> None:
        given = dict(*arguments, **columns)
        super().__init__(given)
        dict.update(self, _listed(given))  # the base class has turned sequences of dicts into plain dicts

    def encode_example(self, example: Any) -> Any:
        try:
            return super().encode_example(example)
        except AttributeError:  # a list where today's features want a dict
            return super().encode_example(adapt(example) if (adapt := adapter(self)) else example)


class _AudioType(type):
    def __call__(
        cls, sampling_rate: int | None = None, mono: bool | None = None, *arguments: Any, **options: Any
    ) -> Any:
        options |= dict(zip(("decode", "id"), arguments, strict=False))
        return datasets.Audio(sampling_rate, **audio_channels(bool(mono)) | options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, datasets.Audio)


class OldAudio(metaclass=_AudioType):
    """Calling it gives a plain `Audio`."""


def encode_audio(stock: Callable[..., Any], feature: Any, value: Any) -> Any:
    """The stock method asks for torchcodec even where a file or its bytes are stored as they are."""
    try:
        return stock(feature, value)
    except ImportError:
        given = (
            value if isinstance(value, dict) else {"bytes" if isinstance(value, bytes | bytearray) else "path": value}
        )
        path, data = given.get("path") and os.fspath(given["path"]), given.get("bytes")
        if "array" in given or (path or "").endswith("pcm") or (path is None and data is None):
            raise
        return {"bytes": None if path and os.path.isfile(path) else data, "path": path}


class _TaskTemplate:
    """Templates only described a dataset, so they are accepted and left out."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        vars(self).update(options)


class _InfoType(type):
    def __call__(cls, *arguments: Any, task_templates: object = None, **options: Any) -> Any:
        return datasets.DatasetInfo(*arguments, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, datasets.DatasetInfo)


class OldDatasetInfo(datasets.DatasetInfo, metaclass=_InfoType):  # type: ignore[misc]
    """Calling it gives a plain `DatasetInfo`."""


class _BeamBasedBuilder(datasets.DatasetBuilder):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise ScriptError(BEAM)

    def _prepare_split(self, *arguments: Any, **options: Any) -> None:
        raise ScriptError(BEAM)


class _Overlay(ModuleType):
    def __init__(self, name: str, real: str | None, **additions: Any) -> None:
        super().__init__(name)
        self._real = importlib.import_module(real) if real else None
        vars(self).update(additions)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in {*vars(self), *dir(self._real)} if not each.startswith("_")]
        if not hasattr(self._real, name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(self._real, name)


def _overlays() -> dict[str, ModuleType]:
    tasks = {name: type(name, (_TaskTemplate,), {}) for name in TASKS}
    sequence, info, beam = (
        {"Sequence": OldSequence, "Features": OldFeatures, "Audio": OldAudio},
        {"DatasetInfo": OldDatasetInfo},
        _BeamBasedBuilder,
    )
    downloads = {name: getattr(datasets, name) for name in ("DownloadConfig", "DownloadManager", "DownloadMode")}
    additions: dict[str, dict[str, Any]] = {
        "datasets": {**sequence, **info, **tasks, "BeamBasedBuilder": beam},
        "datasets.builder": {**info, "BeamBasedBuilder": beam},
        "datasets.features": sequence,
        "datasets.features.features": sequence,
        "datasets.info": info,
        "datasets.utils": downloads,
    }
    overlays = {name: _Overlay(name, name, **added) for name, added in additions.items()}
    overlays["datasets.tasks"] = _Overlay("datasets.tasks", None, **tasks)
    moved = "datasets.utils.download_manager"
    overlays[moved] = _Overlay(moved, "datasets.download.download_manager")
    for name, overlay in overlays.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(overlays[parent], child, overlay)
    return dict(overlays)


OVERLAYS = _overlays()


def script_import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if level == 0 and name in OVERLAYS:
        return OVERLAYS[name if fromlist else "datasets"]
    if level == 0 and name.startswith("datasets.tasks."):
        return OVERLAYS["datasets.tasks" if fromlist else "datasets"]
    try:
        module = builtins.__import__(name, globals, locals, fromlist or (), level)
    except ModuleNotFoundError as error:
        package = name.partition(".")[0]
        if level or error.name != package:
            raise
        install = f"pip install {DISTRIBUTIONS.get(package, package)}"
        message = f"The dataset script needs the package {package!r}, which is not installed. Try: {install}"
        raise MissingPackageError(BEAM if package == "apache_beam" else message, name=package) from None
    return OVERLAYS["datasets"] if module is datasets else module


Adapter = Callable[[Any], Any]


def _for_dict(features: dict[str, Any], in_list: bool) -> Adapter | None:
    adapters = {name: each for name, feature in features.items() if (each := adapter(feature, in_list))}
    are_lists = all(isinstance(feature, datasets.List) for feature in features.values())

    def adapt(value: Any) -> Any:
        if are_lists and isinstance(value, list | tuple):
            value = {name: [item.get(name) for item in value] for name in features}
        if not isinstance(value, dict):
            return value
        return value | {name: each(value[name]) for name, each in adapters.items() if value.get(name) is not None}

    return adapt if adapters else None


def _for_list(feature: Any) -> Adapter:
    each = adapter(feature, in_list=True)
    # A list of nothing but the feature's own Python type is left as it is.
    native = {type(feature.encode_example(0)) if isinstance(feature, datasets.Value) else None}

    def adapt(value: Any) -> Any:
        if each is None or not isinstance(value, list | tuple) or set(map(type, value)) == native:
            return value
        return [None if item is None else each(item) for item in value]

    return adapt


def adapter(feature: Any, in_list: bool = False) -> Adapter | None:
    """Turns values as old scripts yield them into what today's `feature` takes. None where they need no change.

    Two things changed. A `Sequence` of dicts was fed lists of dicts, and stored them as a dict of lists. And every
    item of a sequence was encoded, where now the first item decides whether any is.
    """
    if isinstance(feature, dict):
        return _for_dict(feature, in_list)
    if isinstance(feature, datasets.List | datasets.LargeList):
        return _for_list(feature.feature)
    return feature.encode_example if in_list and isinstance(feature, datasets.Value | datasets.ClassLabel) else None
