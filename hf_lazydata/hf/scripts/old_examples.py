"""Examples as old scripts yield them, in the form that today's features take.

Two things changed. A `Sequence` of dicts was fed lists of dicts, and stored them as a dict of lists. And every item
of a sequence was encoded, where now the first item decides whether any is.
"""

from collections.abc import Callable
from typing import Any

import datasets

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
    """None where values need no change."""
    if isinstance(feature, dict):
        return _for_dict(feature, in_list)
    if isinstance(feature, datasets.List | datasets.LargeList):
        return _for_list(feature.feature)
    return feature.encode_example if in_list and isinstance(feature, datasets.Value | datasets.ClassLabel) else None
