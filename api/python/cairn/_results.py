"""What the library returns, copied into Python objects. cairn.h explains the fields."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _capi
from ._capi import text

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Report:
    """What a load did, over all ranks."""

    version: int
    iteration: int
    ranks: int
    from_archive: bool
    fallback: str | None
    missing: list[str]
    unused: list[str]
    cast: list[str]
    skipped: list[str]
    id: str = ""
    changed: list[str] = dataclasses.field(default_factory=list)
    """From `Store.follow`: the tensors whose bytes have changed, on any rank."""


@dataclass(frozen=True)
class Version:
    """One committed save. It also serves as a selector."""

    version: int
    parent: int | None
    iteration: int
    time: float
    metrics: dict[str, float]
    tags: list[str]
    note: str | None
    logical_bytes: int
    stored_bytes: int
    ranks: int
    copies: int
    is_head: bool
    on_line: bool
    has_data: bool
    clean: bool
    id: str = ""
    """Unlike its number, a version's id never changes."""
    on_nodes: bool = False
    archived: bool = False
    lost: bool = False
    """It was not pruned, but neither the archive nor the last job's nodes have it."""
    partial: bool = False
    """It was saved as partial, or has been thinned."""
    thinned: bool = False
    detached: bool = False
    """It was saved without moving the head."""


@dataclass(frozen=True)
class Statistics:
    """Of one tensor in one version. `min`, `max` and `norm` are over finite elements."""

    nans: int
    infinities: int
    min: float
    max: float
    norm: float
    bad: bool


@dataclass(frozen=True)
class TensorInfo:
    """A saved tensor or value. `dtype` is as safetensors names it, such as "BF16"."""

    name: str
    canonical: str
    version: int
    iteration: int
    dtype: str
    shape: tuple[int, ...]
    bytes: int
    shards: int
    sharing: str
    is_value: bool
    tag: int
    tied_to: str | None
    statistics: Statistics | None
    parts: dict[int, tuple[int, ...]]
    """For per-rank state, the shape that each rank saved."""


@dataclass(frozen=True)
class Change:
    """`kind` is unchanged, changed, added, removed, reshaped or retyped."""

    kind: str
    name: str
    before: TensorInfo | None
    after: TensorInfo | None
    elements: int
    largest: float
    norm: float


@dataclass(frozen=True)
class Verdict:
    """Whether retention keeps a version's data, and why."""

    version: Version
    kept: bool
    reason: str
    thins: bool = False
    """It is kept, but only with the names of `thin_to`."""
    needed_by: int | None = None
    """If it is not kept: the newest kept version that needs some of its files, which stay."""


@dataclass(frozen=True)
class Fault:
    """`kind` is damaged (a file), short (of copies) or lost."""

    kind: str
    version: int | None
    tensor: str | None
    file: str | None
    rank: int | None
    message: str


@dataclass(frozen=True)
class Health:
    """How much `verify` or `repair` checked, how many files it restored, and what is wrong."""

    versions: int
    files: int
    bytes: int
    restored: int
    faults: list[Fault]


@dataclass(frozen=True)
class Retention:
    """Which versions keep their data. With every count zero, all do."""

    keep_last: int = 0
    keep_every: int = 0
    keep_best: int = 0
    best_metric: str | None = None
    keep_full: int = 0
    """How many of the newest full versions are neither pruned nor thinned. At least one is."""
    thin_to: str | None = None
    """Older versions keep only these names, with commas between them, and what is under them."""


@dataclass(frozen=True)
class StoreInfo:
    """A store, and this handle on it."""

    id: str | None
    rank: int
    ranks: int
    head: int | None
    directories: int
    visible: int
    rules: str
    retention: Retention
    bytes_read: int
    bytes_sent: int
    bytes_received: int
    archive_retention: Retention = Retention()
    is_archive: bool = False


@dataclass(frozen=True)
class Writer:
    """A process that has the store open for writing. A job is one that moves the head."""

    host: str
    process: int
    is_job: bool


@dataclass(frozen=True)
class Disk:
    """The space of one visible directory. `free_bytes` is None for a bucket."""

    path: str
    host: str
    used_bytes: int
    free_bytes: int | None


@dataclass(frozen=True)
class KeptVersion:
    """How many losses of a directory or a failure domain a version survives; -1 if it is lost."""

    version: Version
    visible_copies: int
    losses: int
    domain_losses: int
    is_short: bool


@dataclass(frozen=True, kw_only=True)
class StoreStatus(StoreInfo):
    """Who writes to a store, how safe its versions are, and what space it takes."""

    versions: int
    head_version: Version | None
    last_saved: Version | None
    saved_on: str | None
    has_archive: bool
    last_archived: Version | None
    iterations_behind: int
    """How far `last_archived` is behind the head."""
    seconds_behind: float
    used_bytes: int
    writers: list[Writer]
    disks: list[Disk]
    kept: list[KeptVersion]


def _copy(kind: type[_Result], struct: Any, /, **converted: Any) -> _Result:
    """A `kind` whose other fields are the struct's numbers, strings and lists of names."""
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name not in converted:
            member = getattr(struct, field.name)
            if isinstance(member, bytes):
                member = text(member)
            elif isinstance(member, _capi.Names):
                member = [text(name) for name in member.items[: member.count]]
            converted[field.name] = member
    return kind(**converted)


def items(struct: Any) -> list[Any]:
    return [struct.items[i].contents for i in range(struct.count)]


def report(struct: Any) -> Report:
    return _copy(Report, struct)


def version(struct: Any) -> Version:
    metrics = {text(metric.name): metric.value for metric in struct.metrics[: struct.metric_count]}
    return _copy(Version, struct, parent=struct.parent or None, metrics=metrics)


def history(struct: Any) -> list[Version]:
    return [version(item) for item in items(struct)]


def tensor(struct: Any) -> TensorInfo:
    parts = (struct.parts[i].contents for i in range(struct.part_count))
    return _copy(
        TensorInfo,
        struct,
        dtype=text(_capi.library().cairn_dtype_name(struct.dtype)),
        shape=tuple(struct.shape[: struct.ndim]),
        sharing=_capi.SHARINGS[struct.sharing],
        statistics=_copy(Statistics, struct.statistics.contents) if struct.statistics else None,
        parts={part.rank: tuple(part.shape[: struct.ndim]) for part in parts},
    )


def tensors(struct: Any) -> list[TensorInfo]:
    return [tensor(item) for item in items(struct)]


def _change(struct: Any) -> Change:
    return _copy(
        Change,
        struct,
        kind=_capi.CHANGE_KINDS[struct.kind],
        name=text((struct.after or struct.before).contents.canonical),
        before=tensor(struct.before.contents) if struct.before else None,
        after=tensor(struct.after.contents) if struct.after else None,
    )


def changes(struct: Any) -> list[Change]:
    return [_change(item) for item in items(struct)]


def verdicts(struct: Any) -> list[Verdict]:
    return [
        _copy(
            Verdict, each, version=version(each.version.contents), needed_by=each.needed_by or None
        )
        for each in items(struct)
    ]


def _fault(struct: Any) -> Fault:
    return _copy(
        Fault,
        struct,
        kind=_capi.FAULT_KINDS[struct.kind],
        version=struct.version or None,
        rank=struct.rank if struct.rank >= 0 else None,
    )


def health(struct: Any) -> Health:
    return _copy(Health, struct, faults=[_fault(item) for item in items(struct)])


def store_info(struct: Any) -> StoreInfo:
    return _copy(
        StoreInfo,
        struct,
        head=struct.head or None,
        retention=_copy(Retention, struct.retention.contents),
        archive_retention=_copy(Retention, struct.archive_retention.contents),
    )


def _disk(struct: Any) -> Disk:
    is_known = struct.free_bytes != 2**64 - 1
    return _copy(Disk, struct, free_bytes=struct.free_bytes if is_known else None)


def store_status(struct: Any) -> StoreStatus:
    names = "head_version", "last_saved", "last_archived"
    versions = {name: getattr(struct, name) for name in names}
    kept = (each.contents for each in struct.kept[: struct.kept_count])
    return _copy(
        StoreStatus,
        struct,
        **vars(store_info(struct.info.contents)),
        **{name: version(each.contents) if each else None for name, each in versions.items()},
        writers=[_copy(Writer, each.contents) for each in struct.writers[: struct.writer_count]],
        disks=[_disk(each.contents) for each in struct.disks[: struct.disk_count]],
        kept=[_copy(KeptVersion, each, version=version(each.version.contents)) for each in kept],
    )
