"""Checkpoints that have paths, as trainers expect, and are versions of one store."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar
from urllib.parse import quote, unquote

from ._errors import InvalidError, NotFoundError
from ._handle import warn
from ._options import AnyPath
from ._placeholders import Placeholders, write_whole
from ._results import Report, Version
from ._store import PendingSave, Store, _job

STORE = "_cairn"
"""The store's name in its folder. Transformers leaves names with an underscore out of uploads."""
_TAG = "path/"

_Item = TypeVar("_Item")


def _tag(name: str) -> str:
    return _TAG + quote(name, safe="/=+,")


def _names_in(tags: Iterable[str]) -> list[str]:
    return [unquote(tag.removeprefix(_TAG)) for tag in tags if tag.startswith(_TAG)]


def _lost(history: list[Version]) -> list[str]:
    """The checkpoints that have no data and are newer than all that have."""
    tagged = (version for version in history if _names_in(version.tags))
    lost = itertools.takewhile(lambda version: not version.has_data, tagged)
    return [name for version in lost for name in _names_in(version.tags)]


def _versions(store: Store) -> dict[str, Version]:
    """A store's checkpoints by name, oldest first."""
    history = store.history(all=True)
    found = {name: each for each in history if each.has_data for name in _names_in(each.tags)}
    if _lost(history):
        # The archive may hold one that the trainer has deleted since. Its note has its names.
        for survivor in [each for each in history if each.has_data and each.on_line][:1]:
            found = dict.fromkeys(_names_in((survivor.note or "").split()), survivor) | found
    return dict(sorted(found.items(), key=lambda item: item[1].version))


def absolute(path: AnyPath) -> Path:
    if re.match(r"\w+:/", os.fspath(path)):
        raise InvalidError(
            f"checkpoints need a local folder, not {path}; give a bucket as the store's archive"
        )
    return Path(path).expanduser().resolve()


@dataclass(frozen=True)
class Checkpoint:
    """One checkpoint, to load from. Its methods are collective."""

    store: Store
    version: Version
    allow_pickle: bool
    _on_resume: Callable[[Version], None] | None = None

    def load(self, state: Any, **options: Any) -> Report:
        """Fill `state`. The options are those of `Store.load`."""
        report = self.store.load(state, self.version, allow_pickle=self.allow_pickle, **options)
        assert report
        if self._on_resume and not options.get("peek"):
            self._on_resume(self.version)
        return report

    def read(self, name: str, **options: Any) -> Any:
        """Fetch what was saved as `name`. The options are those of `Store.read`."""
        return self.store.read(name, self.version, allow_pickle=self.allow_pickle, **options)

    def parts(self) -> set[str]:
        """The keys of the state that was saved, up to their first dot."""
        return {name.partition(".")[0] for name in self.store.inspect(self.version)}


class Checkpoints:
    """The checkpoints in a folder. All ranks open it, each with a folder that it can see, and all
    make the same calls in the same order, except those marked local.

    The data is in the store `folder/_cairn`, which takes `options`. A checkpoint's name is its path
    within the folder, and its version is tagged "path/NAME". The path itself holds a placeholder,
    and deleting that on any rank deletes the checkpoint. A rank that lacks placeholders, because it
    is new or missed some saves, gets them on opening.
    """

    def __init__(
        self,
        folder: AnyPath,
        *,
        placeholders: Placeholders | None = None,
        allow_pickle: bool = False,
        **options: Any,
    ) -> None:
        self.folder = absolute(folder)
        self.restored = False
        """Whether opening had to put back a placeholder on some rank."""
        self.has_saved = False
        self._placeholders = placeholders or Placeholders()
        self._allow_pickle = allow_pickle
        self._writes_archive = bool(options.get("archive_every"))
        self._group = None if options.get("local") else options.get("group") or _job()
        places = self._gather((socket.gethostname(), self.folder))
        rank = self._group.rank() if self._group else 0
        self.writes_placeholders = places.index(places[rank]) == rank
        """Of the ranks on one host that share a folder, only the lowest does."""
        # Tags keep the checkpoints, so retention drops only versions that have lost theirs.
        self._store = Store(self.folder / STORE, **{"keep_last": 1, **options})
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="cairn-checkpoints")
        self._jobs: list[Future[None]] = []
        line = self._store.history(limit=1)
        self._parent_step = line[0].iteration if line else 0
        self._names: list[str] = []
        self._deleted: set[str] = set()
        self._match_placeholders()
        if lost := _lost(self._store.history(all=True)):
            newest = f"the newest is {self._names[-1]}" if self._names else "there is no other"
            warn(f"the data of {', '.join(lost)} in {self.folder} is lost; {newest}")

    def __enter__(self) -> Checkpoints:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def store(self) -> Store:
        """The store, once the work in the background has ended. Local."""
        self.wait()
        return self._store

    def paths(self) -> list[Path]:
        """Every checkpoint in the store, oldest first. Local."""
        return [self._path(name) for name in self._names]

    def is_unfinished(self, path: AnyPath) -> bool:
        """Whether `path` has a placeholder for this store, which has no such checkpoint. Local."""
        path = absolute(path)
        pointer = self._placeholders.read(path)
        return (
            pointer is not None
            and absolute(path / pointer.folder) == self.folder
            and pointer.name not in self._names
            and not self._placeholders.is_stock(path)
        )

    def reserve(self, path: AnyPath) -> None:
        """Write a checkpoint's placeholder before its save, so other files can go there. Local."""
        self.wait()
        name = self._name(path)
        if self.writes_placeholders:
            self._record.unlink(missing_ok=True)
            self._placeholders.write(self._path(name), self.folder, name)
        elif not self._placeholders.are_files:
            self._path(name).mkdir(parents=True, exist_ok=True)

    def save(
        self,
        path: AnyPath | Sequence[AnyPath],
        step: int,
        state: Any,
        *,
        metrics: Mapping[str, SupportsFloat] | None = None,
        rotate: Callable[[], object] | None = None,
    ) -> None:
        """Save `state` in the background, under one path or several, named as on rank 0.

        `rotate` may delete older checkpoints' paths. Their data goes once this save is durable.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        names, step = self._gather(([self._name(each) for each in paths], step))[0]
        for name in names:
            self.reserve(self._path(name))
        pending = self._store.save_async(
            step,
            state,
            metrics=metrics,
            note=" ".join(map(_tag, names)),
            tag=_tag(names[0]),
            new_root=step < self._parent_step,
            allow_pickle=self._allow_pickle,
        )
        self.has_saved, self._parent_step = True, step
        self._jobs.append(self._worker.submit(self._finish_save, pending, names))
        # Deleting a stock checkpoint takes effect at once, so the store must have one by then. And
        # a path that is being replaced could be taken for deleted.
        is_first = not self._names and rotate and self._has_stock_beside(self._path(names[0]))
        if is_first or any(self._placeholders.is_stock(self._path(name)) for name in names):
            self._jobs[-1].exception()
        self._names = [name for name in self._names if name not in names] + names
        self._deleted -= set(names)
        if rotate:
            rotate()
        self.prune()

    def prune(self) -> None:
        """Drop, in the background, the checkpoints whose paths were deleted. So does a save."""
        deleted = self._deleted.union(*self._gather(self._absent(self._names)))
        self._deleted = set()
        self._names = [name for name in self._names if name not in deleted]
        self._jobs.append(self._worker.submit(self._drop, sorted(deleted), list(self._jobs)))

    def agree(self, path: AnyPath | None) -> Path | None:
        """This rank's path to the checkpoint that the lowest rank with a `path` names. A rank that
        looked for checkpoints on its own disk may have found none, or an older one."""
        mine = None if path is None else absolute(path)
        given = [(each, folder) for each, folder in self._gather((mine, self.folder)) if each]
        if not given:
            return None
        theirs, their_folder = given[0]
        if theirs.is_relative_to(their_folder):
            return self.folder / theirs.relative_to(their_folder)
        return mine or theirs

    @contextlib.contextmanager
    def find(self, path: AnyPath) -> Iterator[Checkpoint | None]:
        """The checkpoint at `path`, in this store or another, or None for a stock checkpoint.

        Raises NotFoundError if there is neither.
        """
        self.wait()
        path = absolute(path)
        pointer = self._placeholders.read(path)
        stock = self._placeholders.is_stock(path) or (pointer is None and path.exists())
        in_this_store = pointer is None or absolute(path / pointer.folder) == self.folder
        seen = self._gather((stock, pointer, in_this_store, self._name(path)))
        stocks, pointers, in_this_stores, names = zip(*seen, strict=True)
        if all(stocks):
            yield None
            return
        pointer = next(filter(None, pointers), None)
        name = pointer.name if pointer else names[0]
        with contextlib.ExitStack() as stack:
            store = self._store
            if pointer and not all(in_this_stores):
                other = absolute(path / pointer.folder) / STORE
                store = stack.enter_context(Store(other, group=self._group, local=not self._group))
            store.refresh()
            is_deleted = store is self._store and name in self._deleted
            version = None if is_deleted else _versions(store).get(name)
            if version is None and not any(stocks):
                raise NotFoundError(self._why_absent(path, unfinished=pointer is not None))
            on_resume = self._note_parent if store is self._store else None
            yield Checkpoint(store, version, self._allow_pickle, on_resume) if version else None

    def load(self, state: Any, **options: Any) -> Report | None:
        """Fill `state` from the newest checkpoint, or return None if there is none. The options
        are those of `Store.load`."""
        if not self._names:
            return None
        version = _versions(self.store)[self._names[-1]]
        newest = Checkpoint(self._store, version, self._allow_pickle, self._note_parent)
        return newest.load(state, **options)

    def wait(self) -> None:
        """Wait for the work in the background, and raise its error. Local."""
        jobs, self._jobs = self._jobs, []
        errors = [job.exception() for job in jobs]
        if error := next(filter(None, errors), None):
            # The checkpoints that were to make room for a failed save are still needed.
            versions = _versions(self._store)
            self._names = list(versions)
            self._put_back(versions)
            raise error

    def close(self, *, archive: bool = False) -> None:
        """Finish the work in the background. With `archive`, and if the store writes an archive,
        archive the newest version now and wait for no other."""
        self.wait()
        self._worker.shutdown()
        self._store.close(archive=archive and self._writes_archive)

    def _note_parent(self, version: Version) -> None:
        self._parent_step = version.iteration

    def _name(self, path: AnyPath) -> str:
        # The last part may be a link to another checkpoint, which is about to be replaced.
        path = Path(path).expanduser()
        if self._placeholders.are_files:
            return os.path.relpath(absolute(path.parent) / path.name, self.folder)
        return os.path.relpath(absolute(path), self.folder)

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder / name))

    def _gather(self, mine: _Item) -> list[_Item]:
        if self._group is None:
            return [mine]
        import torch.distributed as dist

        everyones = [mine] * self._group.size()
        dist.all_gather_object(everyones, mine, group=self._group)
        return everyones

    def _has_stock_beside(self, path: Path) -> bool:
        return any(map(self._placeholders.is_stock, path.parent.glob(f"*{path.suffix}")))

    def _why_absent(self, path: Path, *, unfinished: bool) -> str:
        cause = "its save did not finish, or its data is lost" if unfinished else "nothing is there"
        newest = f"; the newest is {self.paths()[-1]}" if self._names else ""
        return f"cannot load the checkpoint {path}: {cause}{newest}"

    # A missing placeholder means a deletion only where the folder is known to have had it. So a
    # record says which head the placeholders last matched, and is absent during a save.

    @property
    def _record(self) -> Path:
        return self.folder / f"{STORE}.head"

    def _head(self) -> bytes:
        info = self._store.describe()
        return f"{info.id} @{info.head}\n".encode()

    def _absent(self, names: Iterable[str]) -> set[str]:
        if not self.writes_placeholders:
            return set()
        return {name for name in names if not os.path.lexists(self._path(name))}

    def _put_back(self, versions: Mapping[str, Version]) -> bool:
        """Write the placeholders that these checkpoints lack, and tell whether there were any."""
        absent = self._absent(versions)
        for name in absent:
            self._placeholders.write(self._path(name), self.folder, name)
            os.utime(self._path(name), (versions[name].time,) * 2)
        return bool(absent)

    def _match_placeholders(self) -> None:
        versions = _versions(self._store)
        matched = self._record.is_file() and self._record.read_bytes() == self._head()
        self._deleted.update(*self._gather(self._absent(versions) if matched else set()))
        kept = {name: version for name, version in versions.items() if name not in self._deleted}
        self._names = list(kept)
        self.restored = any(self._gather(self._put_back(kept)))

    # These two run on the worker's thread.

    def _finish_save(self, pending: PendingSave, names: list[str]) -> None:
        try:
            version = pending.result()
        except Exception as error:
            warn(f"the checkpoint {self._path(names[0])} was not saved: {error}")
            raise
        for name in names[1:]:
            self._store.tag(version, _tag(name), move=True)
        for name in names if self.writes_placeholders else ():
            self._placeholders.replace_stock(self._path(name), self.folder, name)

    def _drop(self, names: list[str], earlier: list[Future[None]]) -> None:
        if any(job.exception() for job in earlier):
            return
        for name in names:
            with contextlib.suppress(NotFoundError):
                self._store.untag(_tag(name))
            if self.writes_placeholders and name != os.curdir:
                self._placeholders.remove(self._path(name))
        if names:
            self._store.prune()
        if self.writes_placeholders and self.has_saved:
            write_whole(self._record, self._head())
