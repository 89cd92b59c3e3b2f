"""Calls on a Ray cluster. Ray schedules them, and we run one again when its worker dies."""

import importlib.metadata
import logging
import os
import queue
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir
from itertools import islice
from pathlib import Path
from typing import Any

import dill

from hf_lazydata.errors import MissingPackageError, OptionError, WorkerError, shown
from hf_lazydata.io.atomic import writing_to
from hf_lazydata.io.progress import Advance
from hf_lazydata.io.remote import Remote
from hf_lazydata.jobs.processes import Item, Result, packed_error, raise_packed

RETRIES = 3
# Enough for an autoscaler to see that more machines are wanted, and few enough to cancel quickly.
MOST_SUBMITTED = 8192

# In a worker: the function of the latest build. It keeps its engine, whose word cache is warm, from job to job.
_unpacked: dict[str, Any] = {}


def connected_ray() -> Any:
    """Joins the running cluster, or else starts one on this machine."""
    try:
        import ray
    except ImportError:
        raise MissingPackageError("executor='ray' needs Ray. Run: pip install ray (the extra 'ray').") from None
    if ray.is_initialized():
        return ray
    from ray._private import ray_constants, services

    if (address := os.environ.get("RAY_ADDRESS")) != "local" and (address or services.find_gcs_addresses()):
        try:
            ray.init(logging_level=logging.WARNING)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise WorkerError(
                f"Cannot join the Ray cluster ({shown(' '.join(str(error).split()))}). Check it with `ray status`, or "
                "set RAY_ADDRESS=local to start one here."
            ) from error
        return ray
    # A cluster of one machine has no reason to listen beyond loopback.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR], ray_constants.ENABLE_RAY_CLUSTER = "0", False
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init("local", include_dashboard=False, logging_level=logging.WARNING)
    return ray


def _look(probe: Path | Remote, version: str) -> str | None:
    """What is wrong on this machine, if anything."""
    if (installed := importlib.metadata.version("hf_lazydata")) != version:
        return f"it has hf_lazydata {installed}, not {version}"
    try:
        probe.write_bytes(probe.read_bytes())
    except OSError as error:
        return shown(error)
    return None


def check_workers(ray: Any, folder: Path | Remote) -> None:
    """Every machine with a CPU has to read and write a file of ours in `folder`."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

    probe, version = folder / f"{uuid.uuid4().hex}.probe", importlib.metadata.version("hf_lazydata")
    with writing_to(folder):
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True)
        probe.write_bytes(b"probe")
    try:
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        look = ray.remote(num_cpus=0, max_retries=0)(_look)
        answers = [look.options(scheduling_strategy=OnNode(n["NodeID"], False)).remote(probe, version) for n in nodes]
        for node, answer in zip(nodes, answers, strict=True):
            try:
                fault = ray.get(answer)
            except ray.exceptions.RayTaskError as error:
                fault = shown(str(error).strip().splitlines()[-1])
            except ray.exceptions.RayError:
                continue  # the machine has left, and gets no job
            if fault:
                raise OptionError(
                    f"The Ray worker on {shown(node['NodeManagerHostname'])} cannot use {shown(folder)}: {fault} "
                    "Every machine needs this hf_lazydata, and cache_dir= must be a shared folder or a bucket."
                )
    finally:
        probe.unlink()


def _call(build: str, folder: str, shipped: list[Any], item: bytes) -> tuple[str, Any, int]:
    import ray

    progress: list[int] = []
    try:
        with chdir(folder if os.path.isdir(folder) else "."):  # relative paths then mean what they mean to the caller
            if build not in _unpacked:
                _unpacked.clear()
                _unpacked[build] = dill.loads(ray.get(shipped[0]))
            return "result", _unpacked[build](dill.loads(item), progress.append), sum(progress)
    except Exception as error:
        return "error", dill.dumps(packed_error(error)), 0


def map_on_ray(
    function: Callable[[Item, Advance], Result], items: Sequence[Item], at_once: int | None, advance: Advance
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, as they finish. `function` is stored once, and each worker unpacks it once."""
    ray = connected_ray()
    # With any retries of its own, Ray would retry a job that it killed for memory without limit.
    call, build = ray.remote(num_cpus=1, max_retries=0)(_call), uuid.uuid4().hex
    shipped = [ray.put(dill.dumps(function))]  # in a list, so that Ray does not fetch it for each call
    waiting, finished = iter(items), queue.SimpleQueue[Any]()
    running: dict[Any, tuple[Item, Any, int]] = {}

    def submit(some: Iterable[Item], retries: int = 0) -> None:
        for item in some:
            reference = call.remote(build, os.getcwd(), shipped, dill.dumps(item))
            running[future := reference.future()] = item, reference, retries
            future.add_done_callback(finished.put)

    try:
        submit(islice(waiting, at_once or MOST_SUBMITTED))
        while running:
            item, _, retries = running.pop(future := finished.get())
            try:
                kind, value, amount = future.result()
            except ray.exceptions.RayError as error:
                if retries < RETRIES:
                    submit([item], retries + 1)
                    continue
                raise WorkerError(
                    f"Ray could not finish {item} in {RETRIES + 1} tries ({type(error).__name__}). Finished jobs are "
                    "kept: run again, with a lower num_proc if memory ran out."
                ) from error
            if kind == "error":
                raise_packed(dill.loads(value))
            advance(amount)
            yield item, value
            submit(islice(waiting, 1))
    finally:
        for _, reference, _ in running.values():
            ray.cancel(reference)
