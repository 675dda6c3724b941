"""Python values as JSON, which any language reads and which runs no code when it is read.

None, booleans, numbers, strings and lists are themselves. Anything else is an object with one
member, named for its type: `{"tuple": [1, 2]}`. docs/pytorch.md lists the types.
"""

from __future__ import annotations

import base64
import collections
import io
import json
import pathlib
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._errors import DamagedError, Error, InvalidError, UnsupportedError

# A value's tag: "Py", and flags. A value with any other tag is plain bytes.
RAW = 0
PYTHON = 0x5079_0000
OUTLINE = 1
"""Parts of it may be stored under names of their own."""
PICKLED = 2
"""It holds a pickle, so a load can refuse it before any buffer changes."""

_MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)
}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}


class Elsewhere:
    """In an outline, stands for a part that has a name of its own."""


def is_outline(thing: object) -> bool:
    parts = thing.values() if isinstance(thing, dict) else thing
    return isinstance(thing, dict | list | tuple | collections.deque) and any(
        isinstance(part, Elsewhere)
        for part in parts  # type: ignore[attr-defined]
    )


def flags(tag: int) -> int | None:
    """The flags of a value that this module wrote, and None for any other."""
    return tag & 0xFFFF if tag & 0xFFFF_0000 == PYTHON else None


def pickle_refusal(name: str) -> InvalidError:
    return InvalidError(
        f'cannot load "{name}": it was saved with allow_pickle, and loading a pickle can run '
        "any code; pass allow_pickle=True if you trust this store"
    )


def _base64(raw: bytes | bytearray) -> str:
    return base64.b64encode(raw).decode("ascii")


def is_mapping_type(kind: type) -> bool:
    return _MAPPINGS.get(kind.__name__) is kind


class Encoder:
    """Encodes one value. Only exact types are known, since a subclass would not come back."""

    def __init__(self, *, allow_pickle: bool) -> None:
        self._allow_pickle = allow_pickle
        self.pickled = False

    def encode(self, value: object, name: str) -> bytes:
        return json.dumps(self._plain(value, name), separators=(",", ":")).encode("ascii")

    def _plain(self, value: Any, path: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, float, str):
            return value
        if kind is int:
            # Python refuses to print long numbers in decimal, and others to read them.
            return value if -(1 << 63) <= value < 1 << 63 else {"int": hex(value)}
        if kind is list:
            return self._each(value, path)
        body = self._container(value, path) or self._scalar(value) or self._library(value)
        return dict([body or self._pickle(value, path)])

    def _each(self, values: Iterable[object], path: str) -> list[Any]:
        return [self._plain(value, f"{path}.{i}") for i, value in enumerate(values)]

    def _pairs(self, mapping: Mapping[object, object], path: str) -> list[Any]:
        return [
            [self._plain(key, f"{path}.{key}"), self._plain(value, f"{path}.{key}")]
            for key, value in mapping.items()
        ]

    def _container(self, value: Any, path: str) -> tuple[str, Any] | None:
        kind = type(value)
        if kind is tuple:
            return "tuple", self._each(value, path)
        if is_mapping_type(kind):
            return kind.__name__, self._pairs(value, path)
        if kind in (set, frozenset):
            # Sorted, because replicas must be equal and a set's order differs between processes.
            return kind.__name__, sorted(self._each(value, path), key=json.dumps)
        if kind is collections.deque:
            return "deque", [self._each(value, path), value.maxlen]
        if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
            return "defaultdict", [value.default_factory.__name__, self._pairs(value, path)]
        return None

    @staticmethod
    def _scalar(value: Any) -> tuple[str, Any] | None:
        kind = type(value)
        if kind in (bytes, bytearray):
            return kind.__name__, _base64(value)
        if kind is complex:
            return "complex", [value.real, value.imag]
        if kind is range:
            return "range", [value.start, value.stop, value.step]
        if kind is pathlib.PosixPath:
            return "path", str(value)
        if kind is Elsewhere:
            return "elsewhere", None
        return None

    @staticmethod
    def _library(value: Any) -> tuple[str, Any] | None:
        kind = type(value)
        if torch := sys.modules.get("torch"):
            if kind is torch.Size:
                return "torch.Size", list(value)
            if kind in (torch.dtype, torch.device):
                return f"torch.{kind.__name__}", str(value).removeprefix("torch.")
        numpy = sys.modules.get("numpy")
        if numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic)):
            if value.dtype.hasobject:
                return None
            npy = io.BytesIO()
            numpy.save(npy, value, allow_pickle=False)
            return "ndarray" if kind is numpy.ndarray else "numpy.generic", _base64(npy.getvalue())
        return None

    def _pickle(self, value: object, path: str) -> tuple[str, Any]:
        what = f'cannot save "{path}", a {type(value).__module__}.{type(value).__qualname__}'
        if not self._allow_pickle:
            raise InvalidError(
                f"{what}: give it state_dict and load_state_dict, convert it to plain values, "
                "or pass allow_pickle=True to both save and load"
            )
        self.pickled = True
        try:
            return "pickle", _base64(pickle.dumps(value))
        except Exception as cause:
            raise InvalidError(f"{what}: {cause}") from cause


def _array(body: str) -> Any:
    import numpy

    return numpy.lib.format.read_array(io.BytesIO(base64.b64decode(body)), allow_pickle=False)


def _torch() -> Any:
    import torch

    return torch


def _torch_dtype(name: str) -> Any:
    dtype = getattr(_torch(), name)
    if not isinstance(dtype, _torch().dtype):
        raise TypeError(f"{name} is no dtype")
    return dtype


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda body: int(body, 16),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": lambda body: collections.Counter(dict(body)),
    "deque": lambda body: collections.deque(*body),
    "defaultdict": lambda body: collections.defaultdict(_FACTORIES[body[0]], body[1]),
    "bytes": base64.b64decode,
    "bytearray": lambda body: bytearray(base64.b64decode(body)),
    "complex": lambda body: complex(*body),
    "range": lambda body: range(*body),
    "path": pathlib.Path,
    "elsewhere": lambda _: Elsewhere(),
    "torch.Size": lambda body: _torch().Size(body),
    "torch.dtype": _torch_dtype,
    "torch.device": lambda body: _torch().device(body),
    "ndarray": _array,
    "numpy.generic": lambda body: _array(body)[()],
}


def decode(raw: bytes, tag: int, name: str, *, allow_pickle: bool) -> Any:
    if flags(tag) is None:
        return raw

    def revive(member: dict[str, Any]) -> Any:
        ((kind, body),) = member.items()
        if kind != "pickle":
            return _DECODERS[kind](body)
        if not allow_pickle:
            raise pickle_refusal(name)
        try:
            return pickle.loads(base64.b64decode(body))
        except Exception as cause:
            raise InvalidError(f'cannot unpickle "{name}": {cause!r}') from cause

    try:
        return json.loads(raw, object_hook=revive)
    except Error:
        raise
    except ImportError as cause:
        raise UnsupportedError(f'cannot load "{name}": {cause}') from cause
    except Exception as cause:
        raise DamagedError(f'cannot load "{name}": it is no Python value: {cause!r}') from cause
