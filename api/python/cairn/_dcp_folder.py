"""A folder that DCP wrote, as a state whose tensors stay in their files until a save reads them.

Each chunk of a tensor is a torch.save archive inside one of the folder's files. Where its elements
lie there in row-major order, they are read in place. Any other is copied to a temporary file.
"""

from __future__ import annotations

import contextlib
import io
import math
import os
import resource
import struct
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import MetadataIndex

from ._containers import TextKeys
from ._errors import InvalidError
from ._markers import Shard, Shards
from ._objects import is_optimizer_state
from ._tensors import PLAIN, kind_of
from ._tensors.file import FileRange


class _Item(io.RawIOBase):
    """The range of a file that holds one chunk or value, as a file of its own."""

    def __init__(self, file: IO[bytes], place: Any) -> None:
        self._fd, self._start, self._length, self._at = file.fileno(), place.offset, place.length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._length)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")[: max(0, self._length - self._at)]
        count = os.preadv(self._fd, [room], self._start + self._at)
        self._at += count
        return count


class Folder(contextlib.ExitStack):
    """Keeps the files open. Reading it unpickles, which can run any code."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._metadata = dcp.FileSystemReader(path).read_metadata()
        self._files: dict[str, IO[bytes]] = {}
        self._scratch: IO[bytes] | None = None

    def state(self) -> dict[str, Any]:
        # There is a file for each rank that saved, which may be thousands.
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        self.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        paths, tree = self._metadata.planner_data or {}, _Node()
        for name, item in self._metadata.state_dict_metadata.items():
            *outer, last = paths.get(name, (name,))
            node = tree
            for key in outer:
                node = node.setdefault(key, _Node())
            is_tensor = isinstance(item, dcp.TensorStorageMetadata)
            node[last] = self._tensor(name, item) if is_tensor else self._load(MetadataIndex(name))
        return dict(_nested(tree))

    def _tensor(self, name: str, item: Any) -> Any:
        if math.prod(item.size) == 0:
            return torch.empty(item.size, dtype=item.properties.dtype)
        shards = []
        for chunk in (each for each in item.chunks if math.prod(each.sizes) > 0):
            index = MetadataIndex(name, chunk.offsets)
            data = self._in_place(index) or self._copied(index)
            if tuple(data.shape) != tuple(chunk.sizes):
                raise InvalidError(f'a chunk of "{name}" does not have the shape that is listed')
            if chunk.sizes == item.size:
                return data
            if not isinstance(data, FileRange):
                raise InvalidError(
                    f'"{name}" is a {type(data).__name__} in several chunks, which only its own '
                    "code can join; load it with DCP in the job, and save it from there"
                )
            shards.append(Shard(data, item.size, chunk.offsets))
        return Shards(*shards)

    def _open(self, index: MetadataIndex) -> tuple[IO[bytes], Any]:
        """The file that has an item, and DCP's record of where in it."""
        place = self._metadata.storage_data[index]
        if place.relative_path not in self._files:
            file = (self._path / place.relative_path).open("rb")
            self._files[place.relative_path] = self.enter_context(file)
        return self._files[place.relative_path], place

    def _load(self, index: MetadataIndex, device: str = "cpu") -> Any:
        file, place = self._open(index)
        stream: Any = io.BufferedReader(_Item(file, place))
        if descriptors := getattr(place, "transform_descriptors", None):
            from torch.distributed.checkpoint._extension import ExtensionRegistry

            for extension in ExtensionRegistry().from_descriptor_list(descriptors):
                stream = extension.transform_from(stream)  # type: ignore[attr-defined]
            stream = io.BytesIO(stream.read())
        return torch.load(stream, map_location=device, weights_only=False)

    def _in_place(self, index: MetadataIndex) -> FileRange | None:
        file, place = self._open(index)
        if getattr(place, "transform_descriptors", None):
            return None
        with zipfile.ZipFile(_Item(file, place)) as archive:
            storages = [each for each in archive.infolist() if "/data/" in each.filename]
            orders = [archive.read(each) for each in archive.namelist() if "/byteorder" in each]
        if len(storages) != 1 or storages[0].compress_type != zipfile.ZIP_STORED:
            return None
        tensor = self._load(index, "meta")
        is_plain = kind_of(tensor) is PLAIN and not (tensor.is_conj() or tensor.is_neg())
        if not (is_plain and tensor.is_contiguous() and orders in ([], [sys.byteorder.encode()])):
            return None
        # A member's data follows a header of 30 bytes, which ends with two more lengths.
        header = place.offset + storages[0].header_offset
        file.seek(header + 26)
        start = header + 30 + sum(struct.unpack("<HH", file.read(4)))
        start += tensor.storage_offset() * tensor.element_size()
        return FileRange(file.fileno(), start, tuple(tensor.shape), tensor.dtype)

    def _copied(self, index: MetadataIndex) -> Any:
        """A range of the temporary file, or the chunk itself if it is no plain tensor."""
        tensor = self._load(index)
        if kind_of(tensor) is not PLAIN:
            return tensor
        self._scratch = self._scratch or self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        start = self._scratch.tell()
        row_major = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
        self._scratch.write(row_major.view(-1).view(torch.uint8).numpy().data)
        self._scratch.flush()
        return FileRange(self._scratch.fileno(), start, tuple(tensor.shape), tensor.dtype)


class _Node(dict[Any, Any]):
    """A container that DCP flattened: a list if its keys are numbers, and otherwise a mapping."""


def _nested(node: Any) -> Any:
    if not isinstance(node, _Node):
        return node
    if node and all(type(key) is int for key in node):
        # DCP leaves nothing of an empty mapping.
        return [_nested(node.get(i, _Node())) for i in range(max(node) + 1)]
    mapping = TextKeys({key: _nested(part) for key, part in node.items()})
    optimizer: dict[str, Any] = {"state": {}, **mapping}
    if not is_optimizer_state(optimizer):
        return mapping
    # Here the groups show the types of the keys.
    keys = {str(key): key for group in optimizer["param_groups"] for key in group["params"]}
    state = {keys.get(text, text): entry for text, entry in optimizer["state"].items()}
    return {**optimizer, "state": state}
