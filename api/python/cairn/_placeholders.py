"""Placeholders: small files that stand where a trainer's checkpoints would be.

Trainers and the scripts around them list, test and delete checkpoints by path. A placeholder gives
them a path to do that with, and says which store has the data.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

_ABOUT = "This checkpoint's data is in a Cairn store: see _cairn in the folder below."
_LONGEST = 1 << 14


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step. Ranks that share a folder may all do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    draft.write_bytes(content)
    draft.replace(path)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [file for pattern in patterns for file in folder.glob(pattern) if file.is_file()]


@dataclass(frozen=True)
class Pointer:
    """What a placeholder says."""

    folder: str
    """The folder that has the store, relative to the checkpoint's path."""
    name: str

    def is_copy(self, path: Path) -> bool:
        """Whether the placeholder at `path`, which is resolved, was written somewhere else."""
        return ((path / self.folder).resolve() / self.name).resolve() != path


@dataclass(frozen=True)
class Placeholders:
    """The form of one trainer's checkpoints. A stock checkpoint is one that the trainer wrote
    without Cairn."""

    are_files: bool = False
    """Each is a file. Otherwise each is a folder, with its placeholder in it."""
    stock_files: tuple[str, ...] = ()
    """Patterns for files that only a stock checkpoint's folder has, and that it gets last."""
    stock_data: tuple[str, ...] = ()
    """Patterns for its other files, which scripts may also write beside a placeholder."""

    def read(self, path: Path) -> Pointer | None:
        try:
            with self._file(path).open("rb") as file:
                content = json.loads(file.read(_LONGEST))
            return Pointer(content["folder"], content["name"])
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def write(self, path: Path, folder: Path, name: str) -> None:
        """Put a placeholder at `path`, unless that would overwrite a stock checkpoint."""
        if not (self.are_files and self.is_stock(path)):
            self._overwrite(path, folder, name)

    def is_stock(self, path: Path) -> bool:
        if self.are_files:
            return path.exists() and not path.is_symlink() and self.read(path) is None
        return bool(_matching(path, self.stock_files))

    def replace_stock(self, path: Path, folder: Path, name: str) -> None:
        """Once a save is durable, stop the stock checkpoint that had its path from being loaded."""
        if not self.is_stock(path):
            return
        if self.are_files:
            shutil.rmtree(path, ignore_errors=True)  # A sharded checkpoint is a folder.
            self._overwrite(path, folder, name)
            return
        # Hosts that share the folder all do this at once.
        with contextlib.suppress(FileNotFoundError):
            last = _matching(path, self.stock_files)
            finished = max((file.stat().st_mtime_ns for file in last), default=0)
            data = _matching(path, self.stock_data)
            for file in *(file for file in data if file.stat().st_mtime_ns <= finished), *last:
                file.unlink(missing_ok=True)

    @staticmethod
    def remove(path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def _overwrite(self, path: Path, folder: Path, name: str) -> None:
        content = {"about": _ABOUT, "folder": os.path.relpath(folder, path), "name": name}
        write_whole(self._file(path), json.dumps(content, indent=2).encode())

    def _file(self, path: Path) -> Path:
        return path if self.are_files else path / "cairn.json"
