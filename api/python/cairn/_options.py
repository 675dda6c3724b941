"""Keyword arguments, checked and put into the library's structs."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, SupportsFloat

from . import _capi
from ._capi import optional_string, path_string, sized, unsigned
from ._errors import InvalidError
from ._results import Retention, Version

AnyPath = str | os.PathLike[str]
Selector = str | int | Version
PerRankChoice = Literal["own", "skip"] | int


def selector(version: Selector) -> bytes:
    if isinstance(version, Version):
        return f"id:{version.id}".encode() if version.id else b"@%d" % version.version
    if isinstance(version, str):
        return _capi.string(version, "a selector")
    return b"%d" % unsigned(version, "a selector that is no string")


def optional_selector(version: Selector | None) -> bytes | None:
    return None if version is None else selector(version)


def retention(policy: Retention) -> Any:
    return ctypes.pointer(
        sized(
            _capi.Retention,
            keep_last=unsigned(policy.keep_last, "keep_last"),
            keep_every=unsigned(policy.keep_every, "keep_every"),
            keep_best=unsigned(policy.keep_best, "keep_best"),
            best_metric=optional_string(policy.best_metric, "best_metric"),
            keep_full=unsigned(policy.keep_full, "keep_full"),
            thin_to=optional_string(policy.thin_to, "thin_to"),
        )
    )


def optional_retention(**parts: Any) -> Any:
    """None, which leaves the store's policy in force, unless some part is given."""
    given = {name: part for name, part in parts.items() if part is not None}
    return retention(Retention(**given)) if given else None


def directories(paths: Iterable[AnyPath]) -> dict[str, Any]:
    if isinstance(paths, str | os.PathLike):
        raise InvalidError("directories must be a list of paths")
    raw = [path_string(path, "a directory") for path in paths]
    return {"directories": (ctypes.c_char_p * len(raw))(*raw), "directory_count": len(raw)}


def reuse(word: str) -> int:
    if word not in _capi.REUSES:
        raise InvalidError(f"reuse must be one of {', '.join(_capi.REUSES)}, not {word!r}")
    return _capi.REUSES.index(word)


def real(number: Any, what: str) -> float:
    try:
        # A loss is often a tensor, and float() warns of one that needs a gradient.
        return float(number.item() if hasattr(number, "item") else number)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise InvalidError(f"{what} must be one number, not {_capi.shown(number)}") from None


def metrics(numbers: Mapping[str, SupportsFloat] | None) -> Any:
    pairs = [
        (_capi.string(name, "a metric's name"), real(number, f'the metric "{name}"'))
        for name, number in (numbers or {}).items()
    ]
    return (_capi.Metric * len(pairs))(*pairs)


def save(
    numbers: Mapping[str, SupportsFloat] | None,
    note: str | None,
    tag: str | None,
    **flags: bool,
) -> Any:
    array = metrics(numbers)
    return sized(
        _capi.SaveOptions,
        metrics=array,
        metric_count=len(array),
        note=optional_string(note, "note"),
        tag=optional_string(tag, "tag"),
        **flags,
    )


def load(renames: str | None = None, per_rank: PerRankChoice = "own", **flags: bool) -> Any:
    options = sized(_capi.LoadOptions, renames=optional_string(renames, "renames"), **flags)
    if per_rank == "skip":
        options.per_rank = _capi.PER_RANK_SKIP
    elif per_rank != "own":
        options.per_rank = _capi.PER_RANK_FROM
        options.from_rank = unsigned(per_rank, 'per_rank, unless "own" or "skip",', bits=31)
    return options


def log(
    first: int | None,
    last: int | None,
    metric: str | None,
    above: float | None,
    below: float | None,
    *,
    all_branches: bool,
    limit: int | None,
) -> Any:
    def iteration(bound: int | None) -> Any:
        return (
            None if bound is None else ctypes.pointer(ctypes.c_uint64(unsigned(bound, "a bound")))
        )

    def metric_bound(bound: float | None) -> Any:
        return None if bound is None else ctypes.pointer(ctypes.c_double(real(bound, "a bound")))

    return sized(
        _capi.LogOptions,
        first_iteration=iteration(first),
        last_iteration=iteration(last),
        metric=optional_string(metric, "metric"),
        above=metric_bound(above),
        below=metric_bound(below),
        all=all_branches,
        limit=unsigned(limit or 0, "limit"),
    )
