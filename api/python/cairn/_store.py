"""The store: opening, saving and loading. Its history is in _history.py."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat

from . import _capi, _errors, _loading, _options, _results
from ._capi import optional_string, path_string, unsigned
from ._errors import EmptyError, Error, InvalidError
from ._following import Follower
from ._handle import Flight, Handle
from ._history import History
from ._launcher import warn_if_one_of_several_tasks
from ._options import AnyPath, PerRankChoice, Selector
from ._results import Report, Retention, Version
from ._saving import Saver

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from ._group import Group


def _job() -> ProcessGroup | None:
    """The default process group, if there is one of several ranks."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        world: ProcessGroup = dist.group.WORLD
        return world
    return None


def _connect(group: ProcessGroup | None, timeout: float) -> Group | None:
    if group is None:
        return None
    if not hasattr(group, "size"):
        raise InvalidError(f"group must be a process group that holds this rank, not {group!r}")
    from ._group import Group

    return Group(group, timeout) if group.size() > 1 else None


class PendingSave:
    """An asynchronous save."""

    def __init__(self, store: Store, flight: Flight) -> None:
        self._store = store
        self._flight = flight

    def fence(self) -> None:
        """Wait until a lazy save has its snapshot, after which its tensors may change. Local."""
        if self._store._handle.flight is self._flight:
            self._store.fence()

    def done(self) -> bool:
        """Whether the save has ended on this rank, well or badly. Local, and never waits."""
        handle = self._store._handle
        return handle.flight is not self._flight or handle.poll()

    def result(self) -> Version:
        """Return the version once it is durable on the nodes, or raise the reason why it is not.
        Collective."""
        self._store._handle.wait_for(self._flight)
        assert self._flight.version is not None
        return self._flight.version

    def wait(self) -> Version:
        """Like `result`, and then wait for the archive as `Store.wait` does, unless a later save
        is pending."""
        version = self.result()
        self._store._handle.wait_for_archive_if_idle()
        return version


class Store(History):
    """One run's checkpoints. Under torch.distributed every rank opens it, each with a directory
    that it can see, and all make the same calls in the same order, except those marked local.

    Opening creates nothing. docs/pytorch.md describes the options; cairn.h is their contract.
    """

    def __init__(
        self,
        path: AnyPath,
        *,
        copies: int | None = None,
        keep_last: int | None = None,
        keep_every: int | None = None,
        keep_best: int | None = None,
        best_metric: str | None = None,
        keep_full: int | None = None,
        thin_to: str | None = None,
        archive: AnyPath | None = None,
        archive_every: int = 0,
        archive_retention: Retention | None = None,
        directories: Iterable[AnyPath] = (),
        domain: str | None = None,
        rules: str | None = None,
        compress: bool = False,
        delta: bool = False,
        reuse: Literal["bytes", "hashes", "never"] = "bytes",
        staging_bytes: int | None = None,
        device_staging_bytes: int = 0,
        threads: int | None = None,
        timeout: float | None = None,
        progress: Callable[[int, int], object] | None = None,
        whole_store: bool = False,
        group: ProcessGroup | None = None,
        local: bool = False,
    ) -> None:
        if local and group is not None:
            raise InvalidError("a store cannot be both local and opened by a group")
        seconds = _options.real(timeout or 0, "timeout")
        self._expects_no_job = not local and group is None and _job() is None
        self._handle = Handle(_connect(None if local else group or _job(), seconds), progress)
        try:
            raw_path = path_string(path, "the store")
            options = _capi.sized(
                _capi.Options,
                **_options.directories(directories),
                domain=optional_string(domain, "domain"),
                rules=optional_string(rules, "rules"),
                retention=_options.optional_retention(
                    keep_last=keep_last,
                    keep_every=keep_every,
                    keep_best=keep_best,
                    best_metric=best_metric,
                    keep_full=keep_full,
                    thin_to=thin_to,
                ),
                archive=None if archive is None else path_string(archive, "archive"),
                archive_every=unsigned(archive_every, "archive_every"),
                archive_retention=archive_retention and _options.retention(archive_retention),
                staging_bytes=unsigned(staging_bytes or 0, "staging_bytes"),
                device_staging_bytes=unsigned(device_staging_bytes, "device_staging_bytes"),
                timeout=seconds,
                progress=self._handle.progress,
                copies=unsigned(copies or 0, "copies", bits=32),
                threads=unsigned(threads or 0, "threads", bits=32),
                reuse=_options.reuse(reuse),
                compress=compress,
                delta=delta,
                whole_store=whole_store,
            )
        except Exception as failure:
            # The other ranks are opening already. With no path, this one makes them fail too.
            with contextlib.suppress(Error):
                self._handle.open(None, None)
            error = _errors.from_exception(failure)
            raise error from error.__cause__
        self._handle.open(raw_path, options)

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Any other thread may be the one that a pending save needs. The exit closes what is left.
        on_main = not sys.is_finalizing() and threading.get_ident() == threading.main_thread().ident
        if on_main and hasattr(self, "_handle"):
            self.close()

    def close(self, *, archive: bool = False) -> None:
        """Wait as `wait` does, and free the store whatever the outcome. So does the exit."""
        try:
            if archive:
                self.wait(archive=True)
        finally:
            self._handle.close()

    def save(
        self,
        iteration: int,
        state: Any,
        *,
        metrics: Mapping[str, SupportsFloat] | None = None,
        note: str | None = None,
        tag: str | None = None,
        new_root: bool = False,
        partial: bool = False,
        detached: bool = False,
        allow_pickle: bool = False,
    ) -> Version:
        """Commit `state` as a version, make it the head and return it. Durable on return.

        Rank 0's metrics, note and tag are the version's. `new_root` starts a line with no parent.
        `partial` says that `state` is only a part of what a resume needs, such as the weights.
        `detached` leaves the head where it is, as for an average saved beside a running job.
        """
        with self._handle.collective():
            arguments = self._prepare(
                iteration,
                state,
                metrics,
                note,
                tag,
                new_root=new_root,
                partial=partial,
                detached=detached,
                allow_pickle=allow_pickle,
            )
            self._handle.call("cairn_save", *arguments)
            return self._handle.last_saved()

    def save_async(
        self,
        iteration: int,
        state: Any,
        *,
        lazy: bool = False,
        metrics: Mapping[str, SupportsFloat] | None = None,
        note: str | None = None,
        tag: str | None = None,
        new_root: bool = False,
        partial: bool = False,
        detached: bool = False,
        allow_pickle: bool = False,
    ) -> PendingSave:
        """Like `save`, but return once a snapshot is taken or, if `lazy`, before: then call
        `fence` before anything changes a parameter or the optimizer's state.

        The next collective call waits for this save, and raises its error if it failed.
        """
        with self._handle.collective():
            arguments = self._prepare(
                iteration,
                state,
                metrics,
                note,
                tag,
                new_root=new_root,
                allow_pickle=allow_pickle,
                lazy=lazy,
                partial=partial,
                detached=detached,
            )
            return PendingSave(self, self._handle.save_async(arguments, lazy=lazy))

    def prepare_save(self, state: Any, *, allow_pickle: bool = False) -> None:
        """Allocate and pin the memory for snapshots of `state` now, so that the first `save_async`
        stalls no longer than the rest. An optimizer has its state only after its first step.
        """
        with self._handle.collective():
            _, buffers, _ = self._prepare(0, state, None, None, None, allow_pickle=allow_pickle)
            self._handle.call("cairn_prepare_save", buffers)

    def fence(self) -> None:
        """Wait until a lazy save has its snapshot, if one is pending. Local."""
        with self._handle.local():
            self._handle.fence()

    def wait(self, *, archive: bool = False) -> None:
        """Wait for the pending save and for every version that is due in the archive, and raise
        their error.

        With `archive`, archive the newest version now, due or not, and wait for it alone: for a
        job whose time is up.
        """
        with self._handle.local():
            self._handle.wait_for_save()
            self._handle.call("cairn_archive_now" if archive else "cairn_wait")

    def load(
        self,
        state: Any,
        version: Selector = "latest",
        *,
        missing_ok: bool = False,
        allow_missing: bool = False,
        per_rank: PerRankChoice = "own",
        renames: str | None = None,
        exact: bool = False,
        cast: bool = False,
        peek: bool = False,
        allow_pickle: bool = False,
    ) -> Report | None:
        """Fill `state` in place from a version, checking every byte.

        With `missing_ok`, return None if the store never had a version. Nothing changes unless
        every name, shape and dtype matches, or the error has `buffers_changed`.
        """
        try:
            return self._load(
                version,
                _loading.into(state),
                allow_pickle=allow_pickle,
                renames=renames,
                per_rank=per_rank,
                exact=exact,
                allow_missing=allow_missing,
                cast=cast,
                peek=peek,
            )[1]
        except EmptyError:
            if missing_ok:
                return None
            raise

    def follow(
        self,
        state: Any,
        *,
        timeout: float | None = None,
        newest: bool = False,
        allow_missing: bool = False,
        per_rank: PerRankChoice = "own",
        renames: str | None = None,
        exact: bool = False,
        cast: bool = False,
        allow_pickle: bool = False,
    ) -> Iterator[Report]:
        """Bring `state` to the head and then to each newer version, reading only what differs.

        Each step gives a report, whose `changed` names the tensors that have changed. The loop ends
        once `timeout` seconds pass with no new version; the same iterator can then go on. With
        `newest`, a step goes straight to the newest version. The writer never waits for a follower.
        """

        def load(version: str) -> Report:
            return self._load(
                version,
                _loading.into(state),
                allow_pickle=allow_pickle,
                renames=renames,
                per_rank=per_rank,
                exact=exact,
                allow_missing=allow_missing,
                cast=cast,
                peek=True,
                update=True,
            )[1]

        return Follower(self._handle, load, timeout, newest=newest)

    def rollback(
        self,
        version: Selector,
        state: Any = None,
        *,
        allow_missing: bool = False,
        per_rank: PerRankChoice = "own",
        renames: str | None = None,
        exact: bool = False,
        cast: bool = False,
        allow_pickle: bool = False,
    ) -> Report:
        """Move the head to another version, after loading it into `state` if all ranks give one.

        Deletes nothing, so a rollback to "@N" undoes it. Durable on return.
        """
        if state is None:
            return self._ask(
                "cairn_rollback", _results.report, lambda: (_options.selector(version), None, None)
            )
        return self._load(
            version,
            _loading.into(state),
            function="cairn_rollback",
            allow_pickle=allow_pickle,
            renames=renames,
            per_rank=per_rank,
            exact=exact,
            allow_missing=allow_missing,
            cast=cast,
        )[1]

    def read(
        self,
        name: str | None = None,
        version: Selector = "latest",
        *,
        per_rank: PerRankChoice | None = None,
        exact: bool = False,
        allow_pickle: bool = False,
    ) -> Any:
        """Fetch what was saved as `name`, whole and with no template: a tensor, a value, or a
        container of them. With no name, fetch a dict of every tensor and value by saved name,
        less per-rank state of another rank count. The next save's parent stays what it was.
        """
        if per_rank is None:
            per_rank = "skip" if name is None else "own"
        return self._load(
            version,
            _loading.reading(name),
            allow_pickle=allow_pickle,
            per_rank=per_rank,
            exact=exact or name is None,
            peek=True,
        )[0]

    def _prepare(
        self,
        iteration: int,
        state: object,
        metrics: Mapping[str, SupportsFloat] | None,
        note: str | None,
        tag: str | None,
        *,
        allow_pickle: bool,
        lazy: bool = False,
        **flags: bool,
    ) -> tuple[Any, ...]:
        """The arguments of a save."""
        with self._handle.agreed():
            self._check_job()
            if self._expects_no_job:
                warn_if_one_of_several_tasks()
            number = unsigned(iteration, "the iteration")
            options = _options.save(metrics, note, tag, lazy=lazy, **flags)
            saver = Saver(state, ranks=self._handle.ranks, allow_pickle=allow_pickle, lazy=lazy)
        return number, saver.finish(self._handle), options

    def _check_job(self) -> None:
        if self._expects_no_job and _job() is not None:
            raise InvalidError(
                "the store was opened before init_process_group(), so it knows of no other rank; "
                "open it afterwards, or with local=True"
            )

    def _load(
        self,
        version: Selector,
        request: _loading.Request,
        *,
        allow_pickle: bool,
        function: str = "cairn_load",
        **choices: Any,
    ) -> tuple[Any, Report]:
        with self._handle.collective():
            with self._handle.agreed():
                self._check_job()
                selector, options = _options.selector(version), _options.load(**choices)
            load = _loading.Load(
                self._handle, function, options, request, allow_pickle=allow_pickle
            )
            return load.run(selector)
