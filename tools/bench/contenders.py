"""Cairn and its peers behind one interface. Cairn has its default options, and peers are tuned."""

import shutil
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

import cairn

from . import system
from .workload import State

warnings.filterwarnings("ignore", "torch.distributed is .*assuming the intent")


class Contender(ABC):
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.saves = 0

    @abstractmethod
    def save(self, state: State) -> None:
        """Write a new checkpoint, and sync it."""

    @abstractmethod
    def load(self, state: State) -> None:
        """Fill existing tensors from the newest checkpoint, with no file open beforehand."""

    def discard_old(self) -> None:
        if dist.is_initialized() and dist.get_rank() != 0:
            return
        for path in set(self.folder.iterdir()) - {self._newest()}:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _newest(self) -> Path:
        return self.folder / str(self.saves)

    def _next(self) -> Path:
        self.saves += 1
        return self._newest()


class Cairn(Contender):
    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__(folder)
        self._options = options
        self.store = cairn.Store(folder, **options)

    def save(self, state: State) -> None:
        self.saves += 1
        self.store.save(self.saves, state)

    def save_async(self, state: State, *, lazy: bool = False) -> None:
        self.saves += 1
        self.store.save_async(self.saves, state, lazy=lazy)

    def wait(self) -> None:
        self.store.wait()

    def load(self, state: State) -> None:
        with cairn.Store(self.folder) as store:
            store.load(state)

    def discard_old(self) -> None:
        self.store.prune(keep_last=1)

    def reopen(self) -> None:
        """Start afresh with a new handle, which has no staging memory and no plan."""
        self.store.close()
        self.store = cairn.Store(self.folder, **self._options)

    def stored_bytes(self) -> int:
        """What the newest save wrote."""
        return self.store.history()[0].stored_bytes


class NewCairn(Contender):
    """Each save opens a new store, as each save of a peer makes a new folder."""

    def save(self, state: State) -> None:
        with cairn.Store(self._next()) as store:
            store.save(1, state)

    def load(self, state: State) -> None:
        with cairn.Store(self._newest()) as store:
            store.load(state)


class Dcp(Contender):
    THREADS = 2
    _pending: Any = None

    def _writer(self) -> dcp.FileSystemWriter:
        return dcp.FileSystemWriter(self._next(), thread_count=self.THREADS)

    def save(self, state: State) -> None:
        dcp.save(state, storage_writer=self._writer())

    def save_async(self, state: State) -> None:
        self._pending = dcp.async_save(state, storage_writer=self._writer())

    def wait(self) -> None:
        self._pending.result()

    def load(self, state: State) -> None:
        dcp.load(state, checkpoint_id=self._newest())


class PinnedDcp(Dcp):
    """DCP with its stager that keeps pinned memory from save to save."""

    def __init__(self, folder: Path) -> None:
        from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

        super().__init__(folder)
        self._stager = DefaultStager(
            StagingOptions(use_pinned_memory=True, use_shared_memory=False, use_async_staging=False)
        )

    def save_async(self, state: State) -> None:
        self._pending = dcp.async_save(
            state, storage_writer=self._writer(), async_stager=self._stager
        )


class Safetensors(Contender):
    """Imported late, since only some parts need it."""

    def save(self, state: State) -> None:
        from safetensors.torch import save_file

        save_file(state, self._next())
        system.sync(self._newest())

    def load(self, state: State) -> None:
        from safetensors.torch import load_file

        for name, tensor in load_file(self._newest()).items():
            state[name].copy_(tensor)


class FastSafetensors(Safetensors):
    """Loads only to a GPU."""

    def load(self, state: State) -> None:
        from fastsafetensors import fastsafe_open  # type: ignore[import-not-found]

        device = str(next(iter(state.values())).device)
        with fastsafe_open([str(self._newest())], nogds=True, device=device) as file:
            for name, tensor in state.items():
                tensor.copy_(file.get_tensor(name))
            torch.cuda.synchronize()
