"""Versioned checkpoints for distributed training, with no shared disk.

    store = cairn.Store("/local/run", keep_last=3)
    state = {"model": model, "optim": optimizer, "rng": cairn.RNG()}
    loaded = store.load(state, missing_ok=True)
    store.save(iteration, state, metrics={"loss": loss})

`cairn.dcp` plugs a store into torch.distributed.checkpoint, and `cairn.convert` brings existing
checkpoints in. `cairn.transformers`, `cairn.lightning`, `cairn.accelerate` and `cairn.deepspeed`
stand in for those trainers' own classes. Only these modules import torch.
"""

import importlib
from typing import TYPE_CHECKING

from ._capi import VERSION as __version__  # noqa: N811
from ._checkpoints import Checkpoint, Checkpoints
from ._errors import (
    AbortedError,
    BusyError,
    ConflictError,
    DamagedError,
    DeviceError,
    DisconnectedError,
    DivergedError,
    EmptyError,
    Error,
    FileSystemError,
    InvalidError,
    MismatchError,
    NoMemoryError,
    NoSpaceError,
    NotAStoreError,
    NotFoundError,
    PartialError,
    StoreWarning,
    TimedOutError,
    UnsupportedError,
)
from ._markers import RNG, FlatShard, LowestRank, PerRank, Shard, Shards
from ._preemption import Preempted, Preemption
from ._results import (
    Change,
    Disk,
    Fault,
    Health,
    KeptVersion,
    Report,
    Retention,
    Statistics,
    StoreInfo,
    StoreStatus,
    TensorInfo,
    Verdict,
    Version,
    Writer,
)
from ._store import PendingSave, Store

if TYPE_CHECKING:
    from . import convert as convert
    from . import dcp as dcp
else:

    def __getattr__(name: str) -> object:
        if name in ("accelerate", "convert", "dcp", "deepspeed", "lightning", "transformers"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "RNG",
    "AbortedError",
    "BusyError",
    "Change",
    "Checkpoint",
    "Checkpoints",
    "ConflictError",
    "DamagedError",
    "DeviceError",
    "DisconnectedError",
    "Disk",
    "DivergedError",
    "EmptyError",
    "Error",
    "Fault",
    "FileSystemError",
    "FlatShard",
    "Health",
    "InvalidError",
    "KeptVersion",
    "LowestRank",
    "MismatchError",
    "NoMemoryError",
    "NoSpaceError",
    "NotAStoreError",
    "NotFoundError",
    "PartialError",
    "PendingSave",
    "PerRank",
    "Preempted",
    "Preemption",
    "Report",
    "Retention",
    "Shard",
    "Shards",
    "Statistics",
    "Store",
    "StoreInfo",
    "StoreStatus",
    "StoreWarning",
    "TensorInfo",
    "TimedOutError",
    "UnsupportedError",
    "Verdict",
    "Version",
    "Writer",
    "__version__",
]
