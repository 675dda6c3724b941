"""Python values as JSON, which any language reads and which runs no code when it is read.

None, booleans, numbers, strings and lists are themselves. Anything else is an object with one
member, named for its type: `{"tuple": [1, 2]}`. docs/state.md lists the types.

An outline is the value that is saved for a container with tensors in it: the same container, with
`ELSEWHERE` in place of each part.
"""

from __future__ import annotations

import base64
import collections
import datetime
import decimal
import enum
import fractions
import io
import json
import pathlib
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _classes, _containers, _generators
from ._classes import Classes
from ._containers import FACTORIES, MAPPINGS, NAMESPACES, TextKeys
from ._errors import DamagedError, Error, InvalidError, MismatchError, UnsupportedError
from ._names import class_name, is_instance, join

# A value's tag: "Py", and flags. A value with any other tag is plain bytes.
RAW = 0
PYTHON = 0x5079_0000
OUTLINE = 1
"""It may only record the form of other names."""
# Release 0.1.0 gave 2 to a value that held a pickle.
COMPLETE = 4
"""An outline that accounts for every rank. Those of release 0.1.0 are the lowest rank's."""
MARK = 8
"""A mark, which `Store.inspect` leaves out."""


def is_python(tag: int) -> bool:
    """Whether this module wrote the value."""
    return tag & 0xFFFF_0000 == PYTHON


def has_flag(tag: int, flag: int) -> bool:
    return is_python(tag) and tag & flag != 0


class _Elsewhere:
    pass


ELSEWHERE = _Elsewhere()
"""In an outline, stands for a part that has a name of its own."""


@dataclass(eq=False)
class Assembly:
    """The value that is saved for a tensor that is made of others, such as a sparse one."""

    kind: str
    shape: tuple[int, ...]
    parts: list[str]
    details: Any
    """Whatever else that kind needs to put the parts together."""


@dataclass(eq=False)
class ByRank:
    """An outline or mark that was not the same on all ranks."""

    variants: list[tuple[list[int], Any]]
    """Some ranks, and what they had."""


def by_rank(variants: Iterable[tuple[list[int], str]]) -> bytes:
    """The encoding of a `ByRank`, from those of its variants."""
    listed = ",".join(f"[{json.dumps(ranks)},{encoded}]" for ranks, encoded in variants)
    return f'{{"by rank":[{listed}]}}'.encode("ascii")


def is_outline(thing: object) -> bool:
    parts = _containers.parts(thing) or {}
    return isinstance(thing, ByRank) or next(iter(parts.values()), None) is ELSEWHERE


def outline(container: Any) -> Any:
    """The outline of a container. A type that cannot be saved gives way to its base type."""
    keys = dict.fromkeys(_containers.parts(container) or (), ELSEWHERE)
    if isinstance(container, Mapping) and not _keeps_its_type(container):
        return keys
    return _containers.like(container, keys)


def _keeps_its_type(mapping: Any) -> bool:
    return _containers.is_storable_mapping(mapping) or _is_bare_dict_subclass(mapping)


def _is_bare_dict_subclass(thing: object) -> bool:
    """Whether it is a dict with methods of its own, and nothing in it but its items."""
    kind = type(thing)
    return (
        isinstance(thing, dict)
        and not isinstance(thing, collections.OrderedDict | collections.defaultdict)
        and kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__reduce__ is object.__reduce__
        and not hasattr(kind, "__setstate__")
        and (kind.__dictoffset__ == 0 or not vars(thing))
    )


def _base64(raw: bytes | bytearray) -> str:
    return base64.b64encode(raw).decode("ascii")


def _torch() -> Any:
    import torch

    return torch


def _torch_constant(kind: str) -> Callable[[str], Any]:
    def find(name: str) -> Any:
        constant = vars(_torch())[name]
        if not isinstance(constant, getattr(_torch(), kind)):
            raise TypeError(f"{name} is no {kind}")
        return constant

    return find


def _npy(array: Any) -> str:
    stream = io.BytesIO()
    sys.modules["numpy"].save(stream, array, allow_pickle=False)
    return _base64(stream.getvalue())


def _array(body: str) -> Any:
    import numpy

    return numpy.lib.format.read_array(io.BytesIO(base64.b64decode(body)), allow_pickle=False)


def _stream(body: list[Any]) -> io.BytesIO:
    stream = io.BytesIO(base64.b64decode(body[0]))
    stream.seek(body[1])
    return stream


_TORCH_CONSTANTS = ("dtype", "layout", "memory_format", "qscheme")

# Each type's name in a store, and how its body is made and read. A body is itself a value.
_SIMPLE: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    # Python refuses to print long numbers in decimal, and other languages to read them.
    int: ("int", hex, lambda body: int(body, 16)),
    complex: ("complex", lambda z: [z.real, z.imag], lambda body: complex(*body)),
    bytes: ("bytes", _base64, base64.b64decode),
    bytearray: ("bytearray", _base64, lambda body: bytearray(base64.b64decode(body))),
    io.BytesIO: ("BytesIO", lambda each: [_base64(each.getvalue()), each.tell()], _stream),
    range: ("range", lambda each: [each.start, each.stop, each.step], lambda body: range(*body)),
    slice: ("slice", lambda each: [each.start, each.stop, each.step], lambda body: slice(*body)),
    pathlib.PosixPath: ("path", str, pathlib.Path),
    decimal.Decimal: ("Decimal", str, decimal.Decimal),
    fractions.Fraction: (
        "Fraction",
        lambda each: [each.numerator, each.denominator],
        lambda body: fractions.Fraction(body[0], body[1]),
    ),
    datetime.date: ("date", datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.timedelta: (
        "timedelta",
        lambda each: [each.days, each.seconds, each.microseconds],
        lambda body: datetime.timedelta(*body),
    ),
    _Elsewhere: ("elsewhere", lambda _: None, lambda _: ELSEWHERE),
    Assembly: ("assembly", lambda each: list(vars(each).values()), lambda body: Assembly(*body)),
}


class Encoder:
    """Encodes one value. Only exact types are known, since a subclass would not come back."""

    def __init__(self, *, allow_pickle: bool) -> None:
        self._allow_pickle = allow_pickle

    def encode(self, value: object, name: str) -> bytes:
        return json.dumps(self._plain(value, name), separators=(",", ":")).encode("ascii")

    def _plain(self, value: Any, path: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, float, str):
            return value
        if kind is int and -(1 << 63) <= value < 1 << 63:
            return value
        if kind is list:
            return self._each(value, path)
        if kind in _SIMPLE:
            name, body, _ = _SIMPLE[kind]
            return {name: self._plain(body(value), path)}
        for encode in (self._collection, self._instance, self._library):
            if member := encode(value, path):
                return dict([member])
        return {"pickle": self._pickle(value, path)}

    def _each(self, values: Iterable[object], path: str) -> list[Any]:
        return [
            value if type(value) is str else self._plain(value, join(path, i))
            for i, value in enumerate(values)
        ]

    def _pairs(self, mapping: Mapping[Any, Any], path: str) -> list[Any]:
        return [
            [self._plain(key, path), self._plain(value, join(path, key))]
            for key, value in mapping.items()
        ]

    def _collection(self, value: Any, path: str) -> tuple[str, Any] | None:
        kind = type(value)
        if kind is tuple:
            return "tuple", self._each(value, path)
        if kind in (set, frozenset):
            # Sorted, because replicas must be equal and a set's order differs between processes.
            return kind.__name__, sorted(self._each(value, path), key=json.dumps)
        if kind is collections.deque:
            return "deque", [self._each(value, path), value.maxlen]
        if not _containers.is_storable_mapping(value):
            return None
        if kind is collections.defaultdict:
            factory = value.default_factory and value.default_factory.__name__
            return "defaultdict", [factory, self._pairs(value, path)]
        if is_outline(value):  # The short form, since a model has many keys.
            return "keys", [kind.__name__, self._each(value, path)]
        return kind.__name__, self._pairs(value, path)

    def _instance(self, value: Any, path: str) -> tuple[str, Any] | None:
        """An instance of a class of the caller's own, or a namespace."""
        kind = type(value)
        reference = _classes.reference(kind)
        if isinstance(value, enum.Enum):
            # A combination of flags is no member.
            is_member = kind.__members__.get(value.name) is value
            key = [value.name] if is_member else [None, self._plain(value.value, path)]
            return "enum", [reference, *key]
        if _containers.is_named_tuple(value):
            return "namedtuple", [reference, list(value._fields), self._each(value, path)]
        if _containers.is_record_type(kind):
            fields = self._pairs(_containers.parts(value) or {}, path)
            is_namespace = kind in NAMESPACES.values()
            return (kind.__name__, fields) if is_namespace else ("dataclass", [reference, fields])
        if _is_bare_dict_subclass(value):
            return "dict subclass", [reference, self._pairs(value, path)]
        return None

    def _library(self, value: Any, path: str) -> tuple[str, Any] | None:
        kind = type(value)
        if kind is datetime.datetime and type(value.tzinfo) in (type(None), datetime.timezone):
            return "datetime", value.isoformat()
        if description := _generators.describe(value):
            return "generator", self._each(description, path)
        if torch := sys.modules.get("torch"):
            if kind is torch.Size:
                return "torch.Size", list(value)
            if kind is type(torch.__version__):
                return "torch.version", str(value)
            if kind in (torch.device, *(getattr(torch, name) for name in _TORCH_CONSTANTS)):
                return f"torch.{kind.__name__}", str(value).removeprefix("torch.")
        if numpy := sys.modules.get("numpy"):
            if isinstance(value, numpy.dtype) and not value.hasobject:
                return "numpy.dtype", _npy(numpy.empty(0, value))
            if kind is numpy.ndarray and not value.dtype.hasobject:
                return "ndarray", _npy(value)
            if isinstance(value, numpy.generic) and not value.dtype.hasobject:
                return "numpy.generic", _npy(value)
        return None

    def _pickle(self, value: Any, path: str) -> str:
        what = f'cannot save "{path}", a {class_name(type(value))}'
        if not self._allow_pickle:
            raise InvalidError(
                f"{what}: {_obstacle(value)}, or pass allow_pickle=True to both save and load"
            )
        try:
            return _base64(pickle.dumps(value))
        except Exception as cause:
            raise InvalidError(f"{what}: pickle cannot either: {cause}") from cause


def _obstacle(value: Any) -> str:
    """Why a value needs pickle, and what to do about it."""
    if is_instance(value, "numpy", "ndarray") and value.dtype.hasobject:
        return "its elements are Python objects; convert it to a list"
    if not is_instance(value, "torch", "Tensor"):
        return "give it state_dict and load_state_dict, convert it to plain values"
    if value.is_nested:
        return "it is a nested tensor; save the list that unbind() gives"
    if type(value).__torch_dispatch__ is not _torch().Tensor.__torch_dispatch__:
        return "it hides its memory; give it __tensor_flatten__ and __tensor_unflatten__"
    return (
        f"it has dtype {value.dtype} and layout {value.layout}, and either a store has no such "
        "tensors, or it is in a set or a key; convert it"
    )


def _dict_subclass(kind: Any, pairs: list[Any]) -> Any:
    mapping = dict.__new__(kind)
    dict.update(mapping, pairs)
    return mapping


def _from_pairs(kind: Any) -> Callable[[list[Any]], Any]:
    return lambda pairs: _containers.like(kind(), dict(pairs))


_MAPPINGS = {**MAPPINGS, "TextKeys": TextKeys}

_DECODERS: dict[str, Callable[[Any], Any]] = {
    **{name: decode for name, _, decode in _SIMPLE.values()},
    **{name: _from_pairs(kind) for name, kind in (_MAPPINGS | NAMESPACES).items()},
    **{f"torch.{kind}": _torch_constant(kind) for kind in _TORCH_CONSTANTS},
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": lambda body: collections.deque(*body),
    "defaultdict": lambda body: collections.defaultdict(body[0] and FACTORIES[body[0]], body[1]),
    "keys": lambda body: _MAPPINGS[body[0]](dict.fromkeys(body[1], ELSEWHERE)),
    "by rank": lambda body: ByRank([(list(ranks), variant) for ranks, variant in body]),
    "datetime": datetime.datetime.fromisoformat,
    "generator": lambda body: _generators.create(*body),
    "torch.Size": lambda body: _torch().Size(body),
    "torch.device": lambda body: _torch().device(body),
    "torch.version": lambda body: type(_torch().__version__)(body),
    "ndarray": _array,
    "numpy.generic": lambda body: _array(body)[()],
    "numpy.dtype": lambda body: _array(body).dtype,
}


class _Decoder:
    def __init__(self, classes: Classes, *, allow_pickle: bool, base_types: bool) -> None:
        self._allow_pickle = allow_pickle
        self._classes = classes
        self._base_types = base_types

    def revive(self, member: dict[str, Any]) -> Any:
        ((kind, body),) = member.items()
        match kind:
            case "pickle":
                return self._unpickle(body)
            case "enum":
                return self._enum(*body)
            case "namedtuple":
                return self._named_tuple(*body)
            case "dataclass":
                record_type = self._find(body[0], _containers.is_record_type)
                return _containers.new_record(record_type, dict(body[1]))
            case "dict subclass":
                is_outline = any(part is ELSEWHERE for _, part in body[1])
                dict_type = self._find(body[0], _classes.is_dict_type, optional=is_outline)
                return _dict_subclass(dict_type or dict, body[1])
        return _DECODERS[kind](body)

    def _find(
        self, wanted: str, is_suitable: Callable[[type], bool], *, optional: bool = False
    ) -> Any:
        try:
            return self._classes.find(wanted, is_suitable, may_import=self._allow_pickle)
        except _classes.UnknownClassError:
            if optional and self._base_types:
                return None
            raise

    def _unpickle(self, body: str) -> Any:
        if not self._allow_pickle:
            raise InvalidError(
                "it was saved with allow_pickle, and loading a pickle can run any code; pass "
                "allow_pickle=True if you trust this store"
            )
        try:
            return pickle.loads(base64.b64decode(body))
        except Exception as cause:
            raise InvalidError(f"unpickling it raised {cause!r}") from cause

    def _enum(self, wanted: str, member: str | None, value: Any = None) -> Any:
        kind = self._find(wanted, _classes.is_enum_type)
        if member is not None and member not in kind.__members__:
            raise MismatchError(f"{class_name(kind)} no longer has the member {member}")
        return kind(value) if member is None else kind[member]

    def _named_tuple(self, wanted: str, fields: list[str], items: list[Any]) -> Any:
        kind = self._find(wanted, _classes.is_named_tuple_type, optional=is_outline(items))
        if kind is None:
            return tuple(items)
        if list(kind._fields) != fields:
            raise MismatchError(
                f"{class_name(kind)} has the fields {list(kind._fields)}, and had {fields}"
            )
        return kind._make(items)


def decode(
    raw: bytes,
    tag: int,
    name: str,
    *,
    allow_pickle: bool,
    classes: Classes | None = None,
    base_types: bool = False,
) -> Any:
    """With `base_types`, the outline of an unknown subclass of dict or tuple is a plain one."""
    if not is_python(tag):
        return raw
    decoder = _Decoder(classes or Classes(), allow_pickle=allow_pickle, base_types=base_types)
    try:
        return json.loads(raw, object_hook=decoder.revive)
    except Error as error:
        raise type(error)(f'cannot load "{name}": {error}') from error.__cause__
    except ImportError as cause:
        raise UnsupportedError(f'cannot load "{name}": {cause}') from cause
    except Exception as cause:
        raise DamagedError(f'cannot load "{name}": it is no Python value: {cause!r}') from cause
