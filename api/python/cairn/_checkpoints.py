"""Checkpoints that have paths, as trainers expect, and are versions of one store."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

from ._checkpoint_names import Names, tag_of
from ._errors import InvalidError, NotFoundError
from ._handle import warn
from ._options import AnyPath
from ._placeholders import Placeholders, write_whole
from ._results import Report, Version
from ._store import PendingSave, Store, _job

STORE = "_cairn"
"""The store's name in its folder. Transformers leaves names with an underscore out of uploads."""

_Item = TypeVar("_Item")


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
    is new or missed some saves, gets them on opening. After a rollback, the checkpoints that it
    left behind no longer count.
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
        self.was_empty = False
        """Whether it had to put back all of them, on every rank."""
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
        self._at_opening: Names | None = Names(self._store)
        """Until the first save."""
        self._match_placeholders(self._at_opening)
        newest = f"the newest is {self._names[-1]}" if self._names else "there is no other"
        if lost := self._at_opening.lost:
            warn(f"the data of {', '.join(lost)} in {self.folder} is lost; {newest}")
        if abandoned := self._at_opening.abandoned:
            warn(f"{self.folder} was rolled back past {', '.join(abandoned)}; {newest}")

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
        """Whether `path` has a placeholder for this store, which has no such checkpoint, or had one
        that a rollback has left behind. Local."""
        name = self._name(path)
        if name in self._names:
            return False
        if self._at_opening and name in self._at_opening.abandoned:
            return True
        path = absolute(path)
        pointer = self._placeholders.read(path)
        return (
            pointer is not None
            and absolute(path / pointer.folder) == self.folder
            and pointer.name not in self._names
            and not pointer.is_copy(path)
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
        if self._at_opening:
            self._at_opening.record(self._store)
            self._at_opening = None
        pending = self._store.save_async(
            step,
            state,
            metrics=metrics,
            note=" ".join(map(tag_of, names)),
            tag=tag_of(names[0]),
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
        is_copy = pointer is not None and pointer.is_copy(path)
        seen = self._gather((stock, pointer, in_this_store, self._name(path), is_copy))
        stocks, pointers, in_this_stores, names, copies = zip(*seen, strict=True)
        if all(stocks):
            yield None
            return
        pointer = next(filter(None, pointers), None)
        name = pointer.name if pointer else names[0]
        if any(copies):
            raise NotFoundError(
                f"cannot load the checkpoint {path}: it is the placeholder of {name}, copied or "
                "renamed, which does not copy or rename the checkpoint"
            )
        with contextlib.ExitStack() as stack:
            store = self._store
            if pointer and not all(in_this_stores):
                other = absolute(path / pointer.folder) / STORE
                store = stack.enter_context(Store(other, group=self._group, local=not self._group))
            store.refresh()
            is_deleted = store is self._store and name in self._deleted
            known = Names(store)
            version = None if is_deleted else known.versions.get(name)
            if version is None and not any(stocks):
                cause = (
                    "its save did not finish, or its data is lost"
                    if pointer
                    else "nothing is there"
                )
                cause = "a rollback has left it behind" if name in known.abandoned else cause
                newest = f"; the newest is {self.paths()[-1]}" if self._names else ""
                raise NotFoundError(f"cannot load the checkpoint {path}: {cause}{newest}")
            on_resume = self._note_parent if store is self._store else None
            yield Checkpoint(store, version, self._allow_pickle, on_resume) if version else None

    def load(self, state: Any, **options: Any) -> Report | None:
        """Fill `state` from the newest checkpoint, or return None if there is none. The options
        are those of `Store.load`."""
        if not self._names:
            return None
        version = Names(self.store).versions[self._names[-1]]
        newest = Checkpoint(self._store, version, self._allow_pickle, self._note_parent)
        return newest.load(state, **options)

    def wait(self) -> None:
        """Wait for the work in the background, and raise its error. Local."""
        jobs, self._jobs = self._jobs, []
        errors = [job.exception() for job in jobs]
        if error := next(filter(None, errors), None):
            # The checkpoints that were to make room for a failed save are still needed.
            versions = Names(self._store).versions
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

    def _set_aside(self, names: Names) -> None:
        """Trainers would take the paths that a rollback left behind for the newest. They may hold
        more than a placeholder, so they are moved."""
        self._record.unlink(missing_ok=True)
        for name, version in names.abandoned.items():
            path = self._path(name)
            aside = self.folder / f"{STORE}.abandoned" / version.id / path.name
            is_in_the_way = name not in names.versions or self._placeholders.is_stock(path)
            if is_in_the_way and name != os.curdir and not os.path.lexists(aside):
                aside.parent.mkdir(parents=True, exist_ok=True)
                # Hosts that share the folder all do this at once.
                with contextlib.suppress(FileNotFoundError):
                    shutil.move(path, aside)

    def _match_placeholders(self, names: Names) -> None:
        versions = names.versions
        every = versions | names.abandoned
        has_some = self.writes_placeholders and len(self._absent(every)) < len(every)
        is_empty = not any(self._gather(has_some))
        if names.abandoned:
            if self.writes_placeholders:
                self._set_aside(names)
            self._gather(None)  # Or one host could move what another has just put back.
        matched = self._record.is_file() and self._record.read_bytes() == self._head()
        self._deleted.update(*self._gather(self._absent(versions) if matched else set()))
        kept = {name: version for name, version in versions.items() if name not in self._deleted}
        self._names = list(kept)
        self.restored = any(self._gather(self._put_back(kept)))
        self.was_empty = is_empty and bool(kept)

    # These two run on the worker's thread.

    def _finish_save(self, pending: PendingSave, names: list[str]) -> None:
        try:
            version = pending.result()
        except Exception as error:
            warn(f"the checkpoint {self._path(names[0])} was not saved: {error}")
            raise
        for name in names[1:]:
            self._store.tag(version, tag_of(name), move=True)
        for name in names if self.writes_placeholders else ():
            self._placeholders.replace_stock(self._path(name), self.folder, name)

    def _drop(self, names: list[str], earlier: list[Future[None]]) -> None:
        if any(job.exception() for job in earlier):
            return
        for name in names:
            with contextlib.suppress(NotFoundError):
                self._store.untag(tag_of(name))
            if self.writes_placeholders and name != os.curdir:
                self._placeholders.remove(self._path(name))
        if names:
            self._store.prune()
        if self.writes_placeholders and self.has_saved:
            write_whole(self._record, self._head())
