"""What Linux tells and allows: the page cache, syncs and memory in use."""

import ctypes
import os
import threading
from pathlib import Path

from .measure import Action

_SYNC_FILE_RANGE_WRITE = 2
_libc = ctypes.CDLL(None)


def _field(file: str, name: str) -> str:
    for line in Path(file).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def processor() -> str:
    return _field("/proc/cpuinfo", "model name") or os.uname().machine


def start_writeback(fd: int, offset: int, length: int) -> None:
    _libc.sync_file_range(
        fd, ctypes.c_int64(offset), ctypes.c_int64(length), _SYNC_FILE_RANGE_WRITE
    )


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


def disk_reads() -> int:
    """Bytes that this process has had read from a block device."""
    return int(_field("/proc/self/io", "read_bytes"))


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
