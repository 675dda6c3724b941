"""Containers: the things in a state whose parts are saved under their keys.

They are mappings, lists, tuples, deques, and records, whose keys are the names of their fields:
dataclasses, `argparse.Namespace` and `types.SimpleNamespace`.
"""

from __future__ import annotations

import argparse
import copy
import dataclasses
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, MutableMapping
from typing import Any, cast

from . import _markers
from ._names import cached_by_type

MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
NAMESPACES: dict[str, Any] = {
    kind.__name__: kind for kind in (argparse.Namespace, types.SimpleNamespace)
}
FACTORIES: dict[str, Any] = {
    kind.__name__: kind for kind in (bool, int, float, str, list, tuple, set, *MAPPINGS.values())
}
"""What a defaultdict may call for a new key."""


class TextKeys(dict[str, Any]):
    """A mapping from a DCP folder, which keeps keys only as text and leaves out empty mappings.
    The state being loaded supplies the keys' types and the mapping's."""


def _pickles_plainly(kind: type) -> bool:
    """Whether an instance is no more than its attributes, as far as pickle can tell."""
    hooks = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__")
    return all(
        getattr(method, "__module__", None) == "dataclasses"
        for base in kind.__mro__[:-1]
        for hook in hooks
        if (method := vars(base).get(hook))
    )


@cached_by_type
def is_record_type(kind: type) -> bool:
    if dataclasses.is_dataclass(kind) and kind.__module__ != _markers.__name__:
        return _pickles_plainly(kind) and not issubclass(kind, Mapping | list | tuple)
    return kind in NAMESPACES.values()


def is_named_tuple(thing: object) -> bool:
    return isinstance(thing, tuple) and hasattr(thing, "_fields") and hasattr(thing, "_make")


def is_sequence(thing: object) -> bool:
    return isinstance(thing, list | tuple | deque)


def parts(thing: Any) -> Mapping[Any, Any] | None:
    """The parts of a container by key, and None for anything else."""
    if type(thing) is dict or isinstance(thing, Mapping):
        return thing
    if is_sequence(thing):
        return dict(enumerate(thing))
    if not is_record_type(type(thing)):
        return None
    if hasattr(thing, "__dict__"):
        return cast("dict[str, Any]", vars(thing))
    names = (field.name for field in dataclasses.fields(thing))
    return {name: getattr(thing, name) for name in names if hasattr(thing, name)}


def metadata(container: object) -> dict[str, Any]:
    """The versions of the submodules, if the container is a module's state dict."""
    return vars(container).get("_metadata") or {} if isinstance(container, OrderedDict) else {}


def new_record(kind: Any, fields: Mapping[str, Any]) -> Any:
    """An instance with those fields. As with pickle, no code of the class runs."""
    record = kind.__new__(kind)
    for name, field in fields.items():
        object.__setattr__(record, name, field)
    return record


def is_storable_mapping(mapping: Any) -> bool:
    """Whether the mapping's own type can be saved. Any other comes back as a dict."""
    if type(mapping) is defaultdict:
        return mapping.default_factory in (None, *FACTORIES.values())
    return type(mapping) is TextKeys or type(mapping) in MAPPINGS.values()


def like(container: Any, new_parts: Mapping[Any, Any]) -> Any:
    """A new container of the same type, with other parts."""
    if isinstance(container, MutableMapping):
        mapping = copy.copy(container)
        mapping.clear()
        for key, part in new_parts.items():
            mapping[key] = part
        return mapping
    if isinstance(container, Mapping):
        return dict(new_parts)
    if isinstance(container, deque):
        return deque(new_parts.values(), container.maxlen)
    if is_named_tuple(container):
        return container._make(new_parts.values())
    if is_sequence(container):
        return (tuple if isinstance(container, tuple) else list)(new_parts.values())
    return new_record(type(container), new_parts)


def _is_mutable(container: Any) -> bool:
    if is_record_type(type(container)):
        return not (dataclasses.is_dataclass(container) and container.__dataclass_params__.frozen)  # type: ignore[union-attr]
    return isinstance(container, MutableMapping | list | deque)


def replace_parts(container: Any, changed: Mapping[Any, Any]) -> Any:
    """The container with some parts changed: itself, unless it is immutable."""
    if not changed:
        return container
    if not _is_mutable(container):
        return like(container, {**(parts(container) or {}), **changed})
    for key, part in changed.items():
        if is_record_type(type(container)):
            object.__setattr__(container, key, part)
        else:
            container[key] = part
    return container


def refill(old: Any, new: Any) -> bool:
    """Give `old` the contents of `new`, if it is a mutable container or set of the same type."""
    if type(old) is not type(new) or not (_is_mutable(old) or isinstance(old, set)):
        return False
    if is_record_type(type(old)):
        replace_parts(old, parts(new) or {})
        return True
    if isinstance(old, deque) and old.maxlen != new.maxlen:
        return False
    if isinstance(old, defaultdict) and old.default_factory != new.default_factory:
        return False
    old.clear()
    (old.extend if isinstance(old, list | deque) else old.update)(new)
    return True
