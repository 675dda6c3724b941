"""One exception for each status of the library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ._results import Health

_BY_STATUS: dict[int, type[Error]] = {}
_CAUSE_REPLICAS_DIFFER = 1
_CAUSE_PARTIAL = 3


class StoreWarning(UserWarning):
    """A call succeeded, but not as well as it might have: fewer copies, an older version."""


class Error(Exception):
    """Any failure. A collective call raises the same one on all ranks."""

    status: ClassVar[int] = 17
    rank: int | None = None
    """Where the failure began, or None if all ranks saw it alike."""
    buffers_changed: bool = False
    """A load failed after it began to fill the state."""

    def __init_subclass__(cls, status: int | None = None) -> None:
        if status is not None:
            cls.status = status
            _BY_STATUS[status] = cls


class InvalidError(Error, status=1):
    """A bad argument, an object that cannot be saved, or shards that do not tile their tensor."""


class EmptyError(Error, status=2):
    """The store never had a version. Never stands for lost data."""


class NotFoundError(Error, status=3):
    """No version answers to the selector, or its data was pruned."""


class MismatchError(Error, status=4):
    """Names, shapes or dtypes do not match, or replicas differ."""


class PartialError(MismatchError):
    """The version is partial, and lacks a name that was wanted."""


class ConflictError(Error, status=5):
    """Someone else moved the head. Load, then go on."""


class BusyError(Error, status=6):
    """Another writer holds a directory."""


class DamagedError(Error, status=7):
    """Stored bytes are corrupt, unreadable or in no visible directory."""

    health: Health | None = None
    """After `verify` or `repair`, the faults."""


class DivergedError(Error, status=8):
    """Directories hold different histories; see `Store.repair`."""


class NotAStoreError(Error, status=9):
    """The path is something else, or a part of another store."""


class UnsupportedError(Error, status=10):
    """A newer format, or a feature that this build lacks."""


class NoSpaceError(Error, status=11):
    """A disk or quota is full."""


class NoMemoryError(Error, status=12):
    """Memory ran out."""


class FileSystemError(Error, status=13):
    """Any other failure of the file system."""


class DeviceError(Error, status=14):
    """A CUDA call failed."""


class TimedOutError(Error, status=15):
    """A rank did not arrive in time. The store can only be closed."""


class DisconnectedError(Error, status=16):
    """Communication failed. The store can only be closed."""


class AbortedError(Error, status=17):
    """Python code raised an exception. On the rank where it did, that is the `__cause__`."""


def from_struct(status: int, struct: Any) -> Error:
    """The exception for a cairn_error."""
    message = struct.message.decode("utf-8", "backslashreplace")
    if struct.cause == _CAUSE_REPLICAS_DIFFER:
        message += " (wrap it in cairn.PerRank or cairn.LowestRank)"
    kind = PartialError if struct.cause == _CAUSE_PARTIAL else _BY_STATUS.get(status, Error)
    error = kind(message)
    error.rank = struct.rank if struct.rank >= 0 else None
    error.buffers_changed = struct.buffers_changed
    return error


def from_exception(cause: BaseException) -> Error:
    """`cause` itself if it is an Error, and otherwise one that describes it."""
    if isinstance(cause, Error):
        return cause
    kind = NoMemoryError if isinstance(cause, MemoryError) else AbortedError
    error = kind(f"{type(cause).__name__}: {cause}".removesuffix(": "))
    error.__cause__ = cause
    return error
