"""Cairn, its peers and the bare disk behind one interface. Each has its default options."""

import os
import shutil
import warnings
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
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
    def __init__(self, folder: Path, *, compress: bool = False) -> None:
        super().__init__(folder)
        self._compress = compress
        self.store = cairn.Store(folder, compress=compress)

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
        """Let go of mapped files, whose pages cannot be dropped from the cache."""
        self.store.close()
        self.store = cairn.Store(self.folder, compress=self._compress)

    def stored_bytes(self) -> int:
        """What the newest save wrote."""
        return self.store.history()[0].stored_bytes


class Dcp(Contender):
    _pending: Any = None

    def save(self, state: State) -> None:
        dcp.save(state, checkpoint_id=self._next())

    def save_async(self, state: State) -> None:
        self._pending = dcp.async_save(state, checkpoint_id=self._next())

    def wait(self) -> None:
        self._pending.result()

    def load(self, state: State) -> None:
        dcp.load(state, checkpoint_id=self._newest())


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


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data


class Disk(Contender):
    """The limit: bare bytes in one file, moved by system calls of many megabytes each."""

    _BATCH = 16 << 20

    def __init__(self, folder: Path, *, readers: int = 1) -> None:
        super().__init__(folder)
        self._readers = readers

    def save(self, state: State) -> None:
        fd = os.open(self._next(), os.O_WRONLY | os.O_CREAT, 0o666)
        written = started = 0
        for tensor in state.values():
            rest = _bytes_of(tensor)
            while rest:
                count = os.write(fd, rest[: self._BATCH])
                rest, written = rest[count:], written + count
                if written - started >= self._BATCH:
                    system.start_writeback(fd, started, written - started)
                    started = written
        os.fsync(fd)
        os.close(fd)

    def load(self, state: State) -> None:
        buffers = [_bytes_of(tensor) for tensor in state.values()]
        pieces = list(zip(buffers, accumulate(map(len, buffers), initial=0), strict=False))
        total = sum(map(len, buffers))

        def read_share(reader: int) -> None:
            with self._newest().open("rb", buffering=0) as file:
                for buffer, offset in pieces:
                    if offset * self._readers // total == reader:
                        os.preadv(file.fileno(), [buffer], offset)

        with ThreadPoolExecutor(self._readers) as pool:
            list(pool.map(read_share, range(self._readers)))
