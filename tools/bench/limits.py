"""The machine's limits: as many bytes as a state has, moved with nothing else done to them."""

import ctypes
import mmap
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import system
from .measure import Trial, UnavailableError, require


def _memory(size: int) -> memoryview:
    """Aligned, in huge pages, and filled with bytes that a disk cannot compress."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    noise = os.urandom(1 << 20)
    while memory.tell() < size:
        memory.write(noise[: size - memory.tell()])
    return memoryview(memory)


def _on_threads(threads: int, run: Callable[[int], None]) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, range(threads)))


class Disk:
    """Direct I/O on four threads, to and from one preallocated file."""

    THREADS = 4
    REQUEST = 16 << 20

    def __init__(self, folder: Path, size: int) -> None:
        self._path = folder / "limit"
        self._size = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        # Reusing one buffer for each thread spares the limit the cost of touching new memory.
        self._buffers = [_memory(self.REQUEST) for _ in range(self.THREADS)]

    def save(self) -> Trial:
        return Trial(self.write, after=self._remove)

    def load(self) -> Trial:
        return Trial(self._read, lambda: system.sync(self._path))

    def write(self) -> None:
        fd = self._open(os.O_WRONLY | os.O_CREAT)
        os.posix_fallocate(fd, 0, self._size)
        self._transfer(fd, os.pwritev)
        os.fsync(fd)
        os.close(fd)

    def _read(self) -> None:
        fd = self._open(os.O_RDONLY)
        self._transfer(fd, os.preadv)
        os.close(fd)

    def _remove(self) -> None:
        self._path.unlink()
        os.sync()

    def _open(self, flags: int) -> int:
        try:
            return os.open(self._path, flags | os.O_DIRECT, 0o666)
        except OSError as error:
            raise UnavailableError(f"direct I/O is refused here ({error.strerror})") from error

    def _transfer(self, fd: int, call: Callable[[int, list[memoryview], int], int]) -> None:
        def run(thread: int) -> None:
            for offset in range(thread * self.REQUEST, self._size, self.THREADS * self.REQUEST):
                buffer = self._buffers[thread][: self._size - offset]
                require(call(fd, [buffer], offset) == len(buffer), "a transfer was cut short")

        _on_threads(self.THREADS, run)


def memcpy(size: int) -> Trial:
    """One call on each core, between memory that has been used before."""
    cores = len(os.sched_getaffinity(0))
    part = size // cores
    source, target = _memory(size), _memory(size)

    def run(core: int) -> None:
        to, start = (ctypes.c_char.from_buffer(side, core * part) for side in (target, source))
        ctypes.memmove(ctypes.byref(to), ctypes.byref(start), part)

    return Trial(lambda: _on_threads(cores, run))
