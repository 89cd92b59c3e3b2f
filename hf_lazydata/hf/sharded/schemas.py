"""Features that are inferred from the rows, and have to come out the same for all batches and jobs."""

from typing import Any

import datasets
import pyarrow as pa
from datasets.utils.json import get_json_field_paths_from_feature


def holds_json(feature: Any) -> bool:
    """Stock code infers `Json` for values of mixed types."""
    return bool(get_json_field_paths_from_feature(feature))


def widened(known: datasets.Features, found: datasets.Features) -> datasets.Features:
    """Features that fit both without changing a value. Raises ValueError if there are none."""
    if known == found:
        return known
    if known.keys() != found.keys():
        raise ValueError(f"the columns are {list(found)}, but earlier examples have {list(known)}")
    features = datasets.Features(known)
    for name in known:
        old, new = (pa.schema([each.arrow_schema.field(name)]) for each in (known, found))
        try:
            both = pa.unify_schemas([old, new], promote_options="permissive")
        except pa.ArrowException:
            raise ValueError(f"{name!r} is {found[name]}, but {known[name]} in earlier examples") from None
        if both != old:
            features[name] = found[name] if both == new else datasets.Features.from_arrow_schema(both)[name]
    return features
