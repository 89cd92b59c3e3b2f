"""Features that are inferred from the rows, and have to come out the same for all batches and jobs."""

import datasets
import pyarrow as pa


def widened(known: datasets.Features, found: datasets.Features) -> datasets.Features:
    """Features that fit both. Where no type does, the earlier one stands, as in stock code, and rows are cast to it."""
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
            continue
        if both != old:
            features[name] = found[name] if both == new else datasets.Features.from_arrow_schema(both)[name]
    return features
