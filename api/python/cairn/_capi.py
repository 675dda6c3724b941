"""cairn.h, as ctypes sees it. The tests compare every struct and function with the header."""

from __future__ import annotations

import ctypes
import functools
import operator
import os
import reprlib
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_uint,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from ._credentials import offer_botocore
from ._errors import InvalidError, UnsupportedError

VERSION = "0.2.0"

OK = 0
REPLICATED, LOWEST_RANK, PER_RANK = range(3)
HOST, CUDA = range(2)
PER_RANK_OWN, PER_RANK_SKIP, PER_RANK_FROM = range(3)

# The members of the header's enumerations, in order.
SHARINGS = ("replicated", "lowest-rank", "per-rank")
REUSES = ("bytes", "hashes", "never")
CHANGE_KINDS = ("unchanged", "changed", "added", "removed", "reshaped", "retyped")
FAULT_KINDS = ("damaged", "short", "lost")

STRUCTS: dict[str, Any] = {}


def _struct(c_name: str, /, **fields: Any) -> Any:
    # With no slots, a misspelt field is an error instead of a new attribute.
    members = {"_fields_": list(fields.items()), "__slots__": ()}
    STRUCTS[c_name] = type(c_name, (ctypes.Structure,), members)
    return STRUCTS[c_name]


def _list_of(item: Any) -> dict[str, Any]:
    return {"count": c_size_t, "items": POINTER(POINTER(item))}


Progress = CFUNCTYPE(None, c_void_p, c_uint64, c_uint64)

Error = _struct(
    "cairn_error",
    status=c_int,
    rank=c_int,
    buffers_changed=c_bool,
    message=c_char * 1024,
    cause=ctypes.c_uint8,
)
Shard = _struct(
    "cairn_shard",
    size=c_size_t,
    name=c_char_p,
    dtype=c_int,
    ndim=c_int,
    shape=POINTER(c_uint64),
    offset=POINTER(c_uint64),
    extent=POINTER(c_uint64),
    data=c_void_p,
    sharing=c_int,
    memory=c_int,
    device=c_int,
    fd=c_int,
    stream=c_void_p,
    file_offset=c_uint64,
)
Value = _struct(
    "cairn_value",
    size=c_size_t,
    name=c_char_p,
    data=c_void_p,
    length=c_size_t,
    tag=c_uint32,
    sharing=c_int,
)
Retention = _struct(
    "cairn_retention",
    size=c_size_t,
    keep_last=c_uint64,
    keep_every=c_uint64,
    keep_best=c_uint64,
    best_metric=c_char_p,
    keep_full=c_uint64,
    thin_to=c_char_p,
)
Options = _struct(
    "cairn_options",
    size=c_size_t,
    directories=POINTER(c_char_p),
    directory_count=c_size_t,
    domain=c_char_p,
    rules=c_char_p,
    retention=POINTER(Retention),
    archive=c_char_p,
    archive_every=c_uint64,
    staging_bytes=c_uint64,
    timeout=c_double,
    progress=Progress,
    progress_context=c_void_p,
    copies=c_uint,
    threads=c_uint,
    reuse=c_int,
    compress=c_bool,
    whole_store=c_bool,
    archive_retention=POINTER(Retention),
    device_staging_bytes=c_uint64,
    delta=c_bool,
)
Metric = _struct("cairn_metric", name=c_char_p, value=c_double)
SaveOptions = _struct(
    "cairn_save_options",
    size=c_size_t,
    metrics=POINTER(Metric),
    metric_count=c_size_t,
    note=c_char_p,
    tag=c_char_p,
    new_root=c_bool,
    lazy=c_bool,
    padding=c_char * 6,
    partial=c_bool,
    detached=c_bool,
)
LoadOptions = _struct(
    "cairn_load_options",
    size=c_size_t,
    renames=c_char_p,
    per_rank=c_int,
    from_rank=c_int,
    exact=c_bool,
    allow_missing=c_bool,
    cast=c_bool,
    peek=c_bool,
    padding=c_char * 4,
    update=c_bool,
)
FollowOptions = _struct(
    "cairn_follow_options",
    size=c_size_t,
    load=POINTER(LoadOptions),
    newest=c_bool,
    only_full=c_bool,
)
Names = _struct("cairn_names", count=c_size_t, items=POINTER(c_char_p))
Report = _struct(
    "cairn_report",
    version=c_uint64,
    iteration=c_uint64,
    ranks=c_int,
    from_archive=c_bool,
    fallback=c_char_p,
    missing=Names,
    unused=Names,
    cast=Names,
    skipped=Names,
    id=c_char_p,
    changed=Names,
)
VersionInfo = _struct(
    "cairn_version_info",
    version=c_uint64,
    parent=c_uint64,
    iteration=c_uint64,
    time=c_double,
    logical_bytes=c_uint64,
    stored_bytes=c_uint64,
    ranks=c_int,
    copies=c_uint,
    is_head=c_bool,
    on_line=c_bool,
    has_data=c_bool,
    clean=c_bool,
    note=c_char_p,
    tags=Names,
    metric_count=c_size_t,
    metrics=POINTER(Metric),
    id=c_char_p,
    on_nodes=c_bool,
    archived=c_bool,
    lost=c_bool,
    partial=c_bool,
    thinned=c_bool,
    detached=c_bool,
)
History = _struct("cairn_history", **_list_of(VersionInfo))
LogOptions = _struct(
    "cairn_log_options",
    size=c_size_t,
    first_iteration=POINTER(c_uint64),
    last_iteration=POINTER(c_uint64),
    metric=c_char_p,
    above=POINTER(c_double),
    below=POINTER(c_double),
    all=c_bool,
    limit=c_uint64,
)
Statistics = _struct(
    "cairn_statistics",
    nans=c_uint64,
    infinities=c_uint64,
    min=c_double,
    max=c_double,
    norm=c_double,
    bad=c_bool,
)
RankPart = _struct("cairn_rank_part", rank=c_int, shape=POINTER(c_uint64), bytes=c_uint64)
TensorInfo = _struct(
    "cairn_tensor_info",
    name=c_char_p,
    canonical=c_char_p,
    version=c_uint64,
    iteration=c_uint64,
    dtype=c_int,
    ndim=c_int,
    shape=POINTER(c_uint64),
    bytes=c_uint64,
    shards=c_uint64,
    sharing=c_int,
    is_value=c_bool,
    tag=c_uint32,
    tied_to=c_char_p,
    statistics=POINTER(Statistics),
    part_count=c_size_t,
    parts=POINTER(POINTER(RankPart)),
)
Listing = _struct("cairn_listing", version=POINTER(VersionInfo), **_list_of(TensorInfo))
Change = _struct(
    "cairn_change",
    kind=c_int,
    before=POINTER(TensorInfo),
    after=POINTER(TensorInfo),
    elements=c_uint64,
    largest=c_double,
    norm=c_double,
)
Changes = _struct(
    "cairn_changes", before=POINTER(VersionInfo), after=POINTER(VersionInfo), **_list_of(Change)
)
DiffOptions = _struct("cairn_diff_options", size=c_size_t, measure=c_bool)
StoreInfo = _struct(
    "cairn_store_info",
    id=c_char_p,
    rank=c_int,
    ranks=c_int,
    head=c_uint64,
    directories=c_size_t,
    visible=c_size_t,
    rules=c_char_p,
    retention=POINTER(Retention),
    bytes_read=c_uint64,
    bytes_sent=c_uint64,
    bytes_received=c_uint64,
    archive_retention=POINTER(Retention),
    is_archive=c_bool,
)
Writer = _struct("cairn_writer", host=c_char_p, process=c_uint64, is_job=c_bool)
Disk = _struct("cairn_disk", path=c_char_p, host=c_char_p, used_bytes=c_uint64, free_bytes=c_uint64)
KeptVersion = _struct(
    "cairn_kept_version",
    version=POINTER(VersionInfo),
    visible_copies=c_uint,
    losses=c_int,
    domain_losses=c_int,
    is_short=c_bool,
)
StoreStatus = _struct(
    "cairn_store_status",
    info=POINTER(StoreInfo),
    versions=c_uint64,
    head_version=POINTER(VersionInfo),
    last_saved=POINTER(VersionInfo),
    saved_on=c_char_p,
    has_archive=c_bool,
    last_archived=POINTER(VersionInfo),
    iterations_behind=c_uint64,
    seconds_behind=c_double,
    used_bytes=c_uint64,
    writer_count=c_size_t,
    writers=POINTER(POINTER(Writer)),
    disk_count=c_size_t,
    disks=POINTER(POINTER(Disk)),
    kept_count=c_size_t,
    kept=POINTER(POINTER(KeptVersion)),
)
DropOptions = _struct("cairn_drop_options", size=c_size_t, branch=c_bool, dry_run=c_bool)
PruneOptions = _struct(
    "cairn_prune_options",
    size=c_size_t,
    retention=POINTER(Retention),
    remember=c_bool,
    dry_run=c_bool,
)
Verdict = _struct(
    "cairn_verdict",
    version=POINTER(VersionInfo),
    kept=c_bool,
    reason=c_char_p,
    thins=c_bool,
    needed_by=c_uint64,
)
Verdicts = _struct(
    "cairn_verdicts", **_list_of(Verdict), held_versions=c_uint64, held_bytes=c_uint64
)
Fault = _struct(
    "cairn_fault",
    kind=c_int,
    version=c_uint64,
    tensor=c_char_p,
    file=c_char_p,
    rank=c_int,
    message=c_char_p,
)
Health = _struct(
    "cairn_health",
    versions=c_uint64,
    files=c_uint64,
    bytes=c_uint64,
    restored=c_uint64,
    **_list_of(Fault),
)
Message = _struct("cairn_message", peer=c_int, data=c_void_p, length=c_size_t)

AllGather = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_double)
Exchange = CFUNCTYPE(
    c_int, c_void_p, POINTER(Message), c_size_t, POINTER(Message), c_size_t, c_double
)
Group = _struct(
    "cairn_group",
    size=c_size_t,
    context=c_void_p,
    rank=c_int,
    ranks=c_int,
    all_gather=AllGather,
    exchange=Exchange,
    release=CFUNCTYPE(None, c_void_p),
    any_thread=c_bool,
    warning=c_char_p,
)
PreemptionOptions = _struct(
    "cairn_preemption_options",
    size=c_size_t,
    signals=POINTER(c_int),
    signal_count=c_size_t,
    deadline=c_double,
    timeout=c_double,
)


def _fallible(*arguments: Any) -> tuple[Any, ...]:
    return (c_int, *arguments, POINTER(Error))


def _out(result: Any) -> Any:
    return POINTER(POINTER(result))


_store = _state = _preemption = c_void_p
_save = _fallible(_store, c_uint64, _state, POINTER(SaveOptions))
_load = _fallible(_store, c_char_p, _state, POINTER(LoadOptions), _out(Report))

# The result, then the arguments.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "cairn_status_name": (c_char_p, c_int),
    "cairn_version": (c_char_p,),
    "cairn_free": (None, c_void_p),
    "cairn_dtype_name": (c_char_p, c_int),
    "cairn_dtype_from_name": (c_int, c_char_p),
    "cairn_dtype_bits": (c_uint, c_int),
    "cairn_state_new": _fallible(POINTER(_state)),
    "cairn_state_free": (None, _state),
    "cairn_state_add": _fallible(_state, POINTER(Shard)),
    "cairn_state_add_flat": _fallible(_state, POINTER(Shard), c_uint64, c_uint64),
    "cairn_state_set_value": _fallible(_state, POINTER(Value)),
    "cairn_state_get_value": _fallible(_state, c_char_p, POINTER(Value)),
    "cairn_open": _fallible(c_char_p, POINTER(Options), POINTER(_store)),
    "cairn_open_group": _fallible(POINTER(Group), c_char_p, POINTER(Options), POINTER(_store)),
    "cairn_close": _fallible(_store),
    "cairn_next_warning": (c_char_p, _store),
    "cairn_save": _save,
    "cairn_save_async": _save,
    "cairn_prepare_save": _fallible(_store, _state),
    "cairn_fence": (None, _store),
    "cairn_poll": (c_bool, _store),
    "cairn_last_saved": _fallible(_store, _out(VersionInfo)),
    "cairn_wait_for_save": _fallible(_store),
    "cairn_archive_now": _fallible(_store),
    "cairn_wait": _fallible(_store),
    "cairn_load": _load,
    "cairn_rollback": _load,
    "cairn_follow": _fallible(
        _store, c_char_p, c_double, _state, POINTER(FollowOptions), _out(Report)
    ),
    "cairn_log": _fallible(_store, POINTER(LogOptions), _out(History)),
    "cairn_refresh": _fallible(_store),
    "cairn_inspect": _fallible(_store, c_char_p, _out(Listing)),
    "cairn_trace": _fallible(_store, c_char_p, _out(Listing)),
    "cairn_first_bad": _fallible(_store, c_char_p, _out(Listing)),
    "cairn_diff": _fallible(_store, c_char_p, c_char_p, POINTER(DiffOptions), _out(Changes)),
    "cairn_describe": _fallible(_store, _out(StoreInfo)),
    "cairn_get_status": _fallible(_store, _out(StoreStatus)),
    "cairn_hold": _fallible(_store, c_char_p, _out(VersionInfo)),
    "cairn_release": (None, _store, c_char_p),
    "cairn_tag": _fallible(_store, c_char_p, c_char_p, c_bool),
    "cairn_untag": _fallible(_store, c_char_p),
    "cairn_note": _fallible(_store, c_char_p, c_char_p),
    "cairn_annotate": _fallible(_store, c_char_p, c_char_p),
    "cairn_prune": _fallible(_store, POINTER(PruneOptions), _out(Verdicts)),
    "cairn_set_metrics": _fallible(_store, c_char_p, POINTER(Metric), c_size_t),
    "cairn_drop": _fallible(_store, c_char_p, POINTER(DropOptions), _out(Verdicts)),
    "cairn_set_rules": _fallible(_store, c_char_p),
    "cairn_canonical_name": _fallible(_store, c_char_p, POINTER(LoadOptions), _out(c_char)),
    "cairn_verify": _fallible(_store, c_char_p, _out(Health)),
    "cairn_repair": _fallible(_store, c_char_p, _out(Health)),
    "cairn_drain": _fallible(_store, POINTER(c_char_p), c_size_t),
    "cairn_archive": _fallible(_store, c_char_p, c_char_p),
    "cairn_agree": _fallible(_store, c_int),
    "cairn_preemption_open": _fallible(
        POINTER(Group), POINTER(PreemptionOptions), POINTER(_preemption)
    ),
    "cairn_preemption_due": _fallible(_preemption, POINTER(c_bool)),
    "cairn_preemption_request": (None, _preemption),
    "cairn_preemption_close": (None, _preemption),
}


def library_path() -> Path:
    """The package's own libcairn, unless CAIRN_LIBRARY names another."""
    return Path(os.environ.get("CAIRN_LIBRARY") or Path(__file__).parent / "lib" / "libcairn.so")


@functools.cache
def library() -> ctypes.CDLL:
    """The library, whose calls release the GIL."""
    path = library_path().absolute()
    try:
        loaded = ctypes.CDLL(str(path))
        for name, (result, *arguments) in FUNCTIONS.items():
            function = getattr(loaded, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as cause:
        raise UnsupportedError(
            f"cannot load libcairn: {cause}; install the package with pip, "
            "or set CAIRN_LIBRARY to a built libcairn.so"
        ) from cause
    release = text(loaded.cairn_version())
    if release != VERSION:
        raise UnsupportedError(f"{path} is release {release}, but this package is {VERSION}")
    return loaded


def sized(struct: Any, /, **fields: Any) -> Any:
    """A struct that begins with its size."""
    return struct(size=ctypes.sizeof(struct), **fields)


# ctypes wraps integers around and cuts strings at a NUL, in silence. These do neither.


def shown(thing: object) -> str:
    """A wrong argument, for a message. It may be a whole state."""
    if thing is None or isinstance(thing, int | float | str | bytes):
        return reprlib.repr(thing)
    return f"a {type(thing).__name__}"


def unsigned(number: Any, what: str, bits: int = 64) -> int:
    try:
        whole = operator.index(number)
    except TypeError:
        whole = -1
    if not 0 <= whole < 1 << bits:
        raise InvalidError(
            f"{what} must be a whole number from 0 to 2^{bits} - 1, not {shown(number)}"
        )
    return whole


def string(words: object, what: str) -> bytes:
    if not isinstance(words, str) or "\0" in words:
        raise InvalidError(f"{what} must be a string with no NUL, not {shown(words)}")
    return words.encode("utf-8", "surrogateescape")


def optional_string(words: object, what: str) -> bytes | None:
    return None if words is None else string(words, what)


def path_string(path: object, what: str) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike) or b"\0" in os.fsencode(path):
        raise InvalidError(f"{what} must be a path, not {shown(path)}")
    if is_url(os.fsencode(path)):
        offer_botocore()
    return os.path.expanduser(os.fsencode(path))


def is_url(path: bytes) -> bool:
    """Also one that has lost a slash to pathlib."""
    return path.lower().startswith(b"s3:/") or b"://" in path


def text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")
