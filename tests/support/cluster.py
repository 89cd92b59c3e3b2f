"""A real Ray on loopback that talks to nothing else."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import constants


def ray_environment(home):
    """Ray asks cloud metadata services where it runs, even with reporting off, unless it finds this file at home."""
    Path(home).mkdir(parents=True, exist_ok=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return {"HOME": os.fspath(home), "HF_HOME": constants.HF_HOME, **settings}


HEAD = """
import sys, ray
from ray.cluster_utils import Cluster
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
cluster.add_node(num_cpus=1)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@contextmanager
def running_cluster(folder):
    """Two nodes with a CPU each, and with a home, a working folder and script modules that no client shares."""
    environment = ray_environment(folder) | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    own = {**os.environ, **environment, "HF_MODULES_CACHE": os.fspath(folder / "modules")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HEAD], cwd=folder, env=own, text=True, **pipes) as head:
        yield environment | {"RAY_ADDRESS": head.stdout.readline().strip()}
