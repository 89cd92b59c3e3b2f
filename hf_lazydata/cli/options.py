"""Options that several commands take."""

import json
from typing import Annotated, Any

from typer import Option

from hf_lazydata.errors import OptionError

CacheDir = Annotated[str | None, Option(metavar="PATH", help="The datasets cache. [default: HF_DATASETS_CACHE]")]
Storage = Annotated[
    str | None,
    Option(metavar="JSON", help="For fsspec. Keep credentials in the environment, where ps cannot see them."),
]
Format = Annotated[str, Option(help="arrow, parquet, megatron or glm.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier export.")]
ShardSize = Annotated[str | None, Option(help="The largest shard. [default: 500MB]")]


def storage_from(text: str | None) -> dict[str, Any] | None:
    try:
        if isinstance(options := json.loads(text or "null"), dict | None):
            return options
    except ValueError:
        pass
    raise OptionError("""--storage-options must be a JSON object, such as '{"anon": true}'.""")
