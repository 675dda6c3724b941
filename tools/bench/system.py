"""What Linux tells and allows: the page cache, syncs and memory in use."""

import ctypes
import mmap
import os
import tempfile
import threading
from pathlib import Path

from .measure import Action

_libc = ctypes.CDLL(None)


def _field(file: str, name: str) -> str:
    for line in Path(file).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def processor() -> str:
    return _field("/proc/cpuinfo", "model name") or os.uname().machine


def memory_folder() -> tempfile.TemporaryDirectory[str]:
    """A scratch folder on tmpfs, where no disk hides the cost of bookkeeping."""
    return tempfile.TemporaryDirectory(prefix="cairn-bench-", dir="/dev/shm")


def sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)


def drop_cache(folder: Path) -> None:
    for path in folder.rglob("*"):
        fd = os.open(path, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)


def fill_cache(folder: Path) -> None:
    block = bytearray(1 << 20)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass


def cached_bytes(folder: Path) -> int:
    """How much of the folder's files is in the page cache."""
    pages = 0
    for path in filter(Path.is_file, folder.rglob("*")):
        if size := path.stat().st_size:
            with path.open("r+b") as file, mmap.mmap(file.fileno(), size) as mapping:
                resident = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
                start = ctypes.c_char.from_buffer(mapping)
                _libc.mincore(ctypes.byref(start), ctypes.c_size_t(size), resident)
                del start
                pages += sum(byte & 1 for byte in resident.raw)
    return pages * mmap.PAGESIZE


def disk_reads() -> int:
    """Bytes that this process has had read from a block device."""
    return int(_field("/proc/self/io", "read_bytes"))


def bytes_read() -> int:
    """Bytes that this process has read from files, cached or not."""
    return int(_field("/proc/self/io", "rchar"))


def _heap() -> int:
    return int(_field("/proc/self/status", "RssAnon").split()[0]) * 1024


def peak_heap(action: Action) -> int:
    """The most anonymous memory that `action` adds, sampled every millisecond."""
    _libc.malloc_trim(0)
    samples = [_heap()]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            samples.append(_heap())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        action()
    finally:
        done.set()
        watcher.join()
    return max(samples) - samples[0]
