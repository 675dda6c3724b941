"""Writing a version as safetensors, with the code behind `cairn export`.

The structs are those of migrations/safetensors/safetensors.h.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from . import _capi
from ._errors import InvalidError
from ._handle import Handle, warn
from ._options import AnyPath, Selector, selector

Patterns = str | Iterable[str]

_Warn = ctypes.CFUNCTYPE(None, c_char_p)


class Filter(ctypes.Structure):
    _fields_ = (("only", _capi.Names), ("skip", _capi.Names))


class Request(ctypes.Structure):
    _fields_ = (
        ("listing", POINTER(_capi.Listing)),
        ("path", c_char_p),
        ("under", c_char_p),
        ("filter", Filter),
        ("cast", c_int),
        ("canonical", c_bool),
        ("max_file_bytes", c_uint64),
        ("warn", _Warn),
        ("least", c_void_p),
        ("follows", c_bool),
    )


class Summary(ctypes.Structure):
    _fields_ = (("tensors", c_size_t), ("files", c_size_t), ("bytes", c_uint64))


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(_capi.library_path().absolute().with_name("libcairn_export.so")))
    library.safetensors_export.argtypes = (
        c_void_p,
        POINTER(Request),
        POINTER(Summary),
        POINTER(c_void_p),
        POINTER(_capi.Error),
    )
    library.safetensors_hold.argtypes = (
        c_void_p,
        c_char_p,
        POINTER(POINTER(_capi.Listing)),
        POINTER(_capi.Error),
    )
    return library


def _names(patterns: Patterns) -> Any:
    each = [patterns] if isinstance(patterns, str) else patterns
    raw = [_capi.string(pattern, "a pattern") for pattern in each]
    return _capi.Names(len(raw), (c_char_p * len(raw))(*raw))


def _float_type(cast: object) -> int:
    if cast is None:
        return 0
    dtype: int = _library().safetensors_float_named(_capi.string(str(cast), "cast"))
    if not dtype:
        raise InvalidError(f"cast must be bfloat16, float16, float32 or float64, not {cast!r}")
    return dtype


def _output(path: AnyPath, rank: int) -> bytes:
    """The path as the library takes it, where a final slash asks for a folder."""
    raw = _capi.path_string(path, "the path")
    if rank == 0 and not _capi.is_url(raw):
        os.makedirs(os.path.dirname(os.path.abspath(raw)), exist_ok=True)
    is_file = raw.endswith((b".safetensors", b".safetensors.index.json"))
    return raw if is_file else os.path.join(raw, b"")


def export(
    handle: Handle,
    path: AnyPath,
    version: Selector,
    *,
    under: str | None,
    only: Patterns,
    skip: Patterns,
    cast: object,
    canonical: bool,
    max_file_size: int | None,
) -> None:
    warnings: list[bytes] = []
    with handle.collective(), handle.result(_capi.Listing) as listing:
        with handle.agreed():
            chosen = selector(version)
            request = Request(
                under=_capi.optional_string(under, "under"),
                filter=Filter(_names(only), _names(skip)),
                cast=_float_type(cast),
                canonical=canonical,
                max_file_bytes=_capi.unsigned(max_file_size or 0, "max_file_size"),
                warn=_Warn(warnings.append),
                path=_output(path, handle.rank),
            )
        handle.call_function(_library().safetensors_hold, chosen, ctypes.byref(listing))
        request.listing = listing
        written = c_void_p()
        try:
            handle.call_function(_library().safetensors_export, request, Summary(), written)
        finally:
            ctypes.CDLL(None).free(written)
            handle.release(_capi.text(listing.contents.version.contents.id))
    for message in warnings:
        warn(_capi.text(message))
