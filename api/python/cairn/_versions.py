"""The `_metadata` of a module's state dict, which tells each submodule what version of it was
saved. Its mark lists each distinct entry once, with the paths of the submodules that have it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable
from typing import Any


def pack(metadata: Iterable[tuple[str, Any]]) -> list[Any]:
    distinct: dict[str, tuple[Any, list[str]]] = {}
    for entry, run in itertools.groupby(metadata, operator.itemgetter(1)):
        distinct.setdefault(repr(entry), (entry, []))[1].extend(path for path, _ in run)
    return list(distinct.values())


def unpack(marks: list[Any]) -> dict[str, Any]:
    """Join the marks of all ranks, which may be different stages of a pipeline."""
    return {path: entry for mark in marks[::-1] for entry, paths in mark for path in paths}
