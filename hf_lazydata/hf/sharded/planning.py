"""A builder's splits as jobs. Each item of the lists in `gen_kwargs` is a unit of work, with a key of its own."""

from collections.abc import Iterator
from typing import Any

import datasets

from hf_lazydata.base.keys import key_of
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.hf.sharded.code import code_key
from hf_lazydata.hf.sharded.generating import Generate, Units
from hf_lazydata.hf.sharded.inputs import Inputs, described, named_paths
from hf_lazydata.jobs.running import Job

# With more items than this, neighbours share a job, since each job costs a commit and a mapped file.
MAX_JOBS = 256
OWN_JOB_BYTES = 64_000_000


def _units(gen_kwargs: dict[str, Any]) -> list[dict[str, Any]]:
    """The lists of `gen_kwargs`, an item at a time."""
    lists = {name: value for name, value in gen_kwargs.items() if isinstance(value, list)}
    if len(lengths := {len(value) for value in lists.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(value)}" for name, value in lists.items())
        raise OptionError(
            f"The lists in gen_kwargs are divided among jobs, so they need equal lengths, but {sizes}. "
            "Pass what is not to be divided as a tuple."
        )
    return [{name: [value[i]] for name, value in lists.items()} for i in range(max(lengths, default=0))] or [lists]


class JobPlanner:
    def __init__(
        self, task: Generate, splits: list[datasets.SplitGenerator], state: dict[str, Any], inputs: Inputs
    ) -> None:
        """`state` holds the builder's own attributes."""
        builder = task.builder
        self._inputs, self._config = inputs, builder.config
        options = {name: value for name, value in vars(builder.config).items() if name != "data_files"}
        features = builder.info.features and repr(builder.info.features.to_dict())
        # Data files that reach no generator through its arguments may be read by any, through the config.
        handed = {
            *named_paths([split.gen_kwargs for split in splits]),
            *getattr(builder.dl_manager, "extracted_paths", ()),
        }
        inputs.look_up(handed)
        given = (builder.config.data_files or {}).items()
        others, _ = self._key([(str(split), file) for split, files in given for file in files if file not in handed])
        code = code_key(type(builder))
        self._base = task.key_for(
            code, described([options, state]), others, features, (task.max_shard_bytes, task.embed)
        )

    def _key(self, arguments: object) -> tuple[str, list[str]]:
        paths = list(named_paths(arguments, self._config.data_dir))
        return key_of(described(arguments), [self._inputs.key(path) for path in paths]), paths

    def jobs(self, split: datasets.SplitGenerator) -> Iterator[Job[Units]]:
        units = _units(split.gen_kwargs)
        shared = {name: value for name, value in split.gen_kwargs.items() if name not in units[0]}
        # A generator that is handed no file may well find its files through the config.
        unnamed = not any(named_paths(split.gen_kwargs, self._config.data_dir))
        shared_key, shared_paths = self._key([shared, [self._config.data_files, self._config.data_dir] * unnamed])
        # Keys decide where a shared job ends, so a new item changes only its own.
        every = 1 << ((len(units) - 1) // MAX_JOBS).bit_length()
        first, keys, stamps = 0, [], self._inputs.stamps(shared_paths)
        for stop, unit in enumerate(units, 1):
            key, paths = self._key(unit)
            keys.append(key)
            stamps |= (own := self._inputs.stamps(paths))
            is_large = sum(stamp.size for stamp in own.values()) >= OWN_JOB_BYTES
            if int(key[:8], 16) % every == 0 or is_large or len(keys) >= 8 * every or stop == len(units):
                items = f"item {first}" if len(keys) == 1 else f"items {first} to {stop - 1}"
                name = f"the job for {items} of split {str(split.name)!r} ({shown(repr(units[first] or shared))[:200]})"
                work = Units(name, [shared | each for each in units[first:stop]], stamps)
                yield Job(key_of(self._base, shared_key, keys), work, name)
                first, keys, stamps = stop, [], self._inputs.stamps(shared_paths)
