"""A tensor that lies in a file, which a save reads in pieces."""

from __future__ import annotations

from typing import Any

from .kind import Whole

_CAIRN_FILE = 2


class FileRange:
    """Row-major elements from `offset` on, in the open file `fd`."""

    def __init__(self, fd: int, offset: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.fd, self.offset, self.shape, self.dtype = fd, offset, shape, dtype


class InFile(Whole):
    def accepts_type(self, thing_type: type) -> bool:
        return thing_type is FileRange

    def locate(self, name: str, tensor: Any, shard: Any) -> object:
        shard.memory, shard.data = _CAIRN_FILE, None
        shard.fd, shard.file_offset = tensor.fd, tensor.offset
        return None


FILE_RANGE = InFile()
