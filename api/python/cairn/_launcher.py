"""Noticing that a launcher, such as srun or torchrun, started tasks that know of no other."""

from __future__ import annotations

import os

from ._handle import warn

# Each holds a number of tasks. One launcher can run inside another, so the first that is set
# decides. SLURM_NTASKS is left out: a batch script has it too, where one process is no mistake.
_VARIABLES = "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"


def warn_if_one_of_several_tasks() -> None:
    """For a process that is about to save without a process group."""
    name = next((name for name in _VARIABLES if os.environ.get(name, "").isdecimal()), None)
    if name and int(os.environ[name]) > 1:
        warn(
            f"{name} is {os.environ[name]}, but torch.distributed has no other rank, so each task "
            "saves alone, as if it had the store to itself; call init_process_group() before "
            "opening the store, or pass local=True if this is meant"
        )
