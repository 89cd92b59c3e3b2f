"""This process's place among those that train together."""

import os
import sys

# The rank and the number of ranks, as torchrun, accelerate and DeepSpeed; mpirun; and srun give them.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def rank_and_world_size() -> tuple[int, int]:
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    for names in LAUNCHERS:
        rank, world_size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and world_size.isdecimal():
            return int(rank), int(world_size)
    return 0, 1
