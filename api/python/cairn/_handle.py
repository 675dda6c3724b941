"""An open cairn_store, made safe against threads, signals, forks and the interpreter's exit."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import queue
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from . import _capi, _errors, _results
from ._errors import BusyError, DamagedError, EmptyError, Error, InvalidError, StoreWarning

if TYPE_CHECKING:
    from ._group import Group

_Result = TypeVar("_Result")
_PACKAGE = os.path.dirname(__file__) + os.sep

_open_handles: list[Handle] = []


def warn(message: str) -> None:
    """Warn, at the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, StoreWarning, stacklevel=level)


class _Caller:
    """A thread for calls that call back into Python.

    Signal handlers run on the main thread at any bytecode, even a callback's first, where no
    `try` can catch what they raise: ctypes would print it and hand the library a stray status.
    """

    def __init__(self) -> None:
        self.abandoned = False
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # Unlike an executor's thread, a daemon still serves exit handlers.
        threading.Thread(target=self._serve, name="cairn", daemon=True).start()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job

    def run(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call `function`. An interruption waits for the call to end, since the library is using
        the caller's tensors. A second one does not, and gives the store up."""
        outcome: Future[_Result] = Future()

        def job() -> None:
            try:
                outcome.set_result(function(*arguments))
            except BaseException as failure:
                outcome.set_exception(failure)

        self._jobs.put(job)
        try:
            return outcome.result()
        except BaseException:
            self.abandoned = True
            outcome.exception()
            self.abandoned = False
            raise

    def stop(self) -> None:
        self._jobs.put(None)


class Flight:
    """An asynchronous save, and its outcome once it has ended."""

    def __init__(self, borrowed: object) -> None:
        self.borrowed = borrowed
        """What must outlive the snapshot."""
        self.watched = False
        """Another thread waits for the error, so the next call only warns of it. Otherwise ranks
        would differ in which of their threads got it."""
        self.outcome = _capi.Error()
        """The library writes it here, where an interruption of the wait cannot lose it."""
        self.error: Error | None = None
        self.version: _results.Version | None = None


class Handle:
    """Calls into the library for one store. Each raises an Error for any status but success."""

    def __init__(self, group: Group | None, progress: Callable[[int, int], object] | None) -> None:
        self.rank = group.rank if group else 0
        self.ranks = group.ranks if group else 1
        self.flight: Flight | None = None
        self.progress = _capi.Progress(self._report_progress) if progress else _capi.Progress()
        self._library = _capi.library()
        self._group = group
        self._on_progress = progress
        self._progress_failure: BaseException | None = None
        self._caller = _Caller() if group or progress else None
        self._pointer = ctypes.c_void_p()
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._in_use = False
        self._unsettled = False

    def open(self, path: bytes | None, options: Any) -> None:
        arguments = (path, options, ctypes.byref(self._pointer))
        _open_handles.append(self)
        try:
            if self._group:
                self._call(self._library.cairn_open_group, self._group.table, *arguments)
            else:
                self._call(self._library.cairn_open, *arguments)
            self._give_warnings()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self not in _open_handles or (self._caller and self._caller.abandoned):
            return
        with self._lock, contextlib.ExitStack() as last:
            self._refuse_reentry()
            _open_handles.remove(self)
            last.callback(self._release)
            if self._pointer:
                self.wait_for_save()
        if self._progress_failure:
            raise _errors.from_exception(self._progress_failure)

    def _release(self) -> None:
        pointer, self._pointer = self._pointer, ctypes.c_void_p()
        if self._caller and self._caller.abandoned:
            return
        try:
            self._call(self._library.cairn_close, pointer)
        finally:
            if self._caller:
                self._caller.stop()
            if self._group:
                self._group.close()

    def abandon(self) -> None:
        if self._group:
            self._group.abandon()

    @contextlib.contextmanager
    def local(self) -> Iterator[None]:
        """Hold the handle for one of the store's methods."""
        self._refuse_child()
        with self._lock:
            if not self._pointer or (self._caller and self._caller.abandoned):
                raise InvalidError("the store is closed")
            self._refuse_reentry()
            try:
                self._in_use = True
                yield
            except EmptyError:
                self._give_warnings()  # The job starts afresh, and should hear why before it does.
                raise
            finally:
                self._in_use = False
            self._give_warnings()

    @contextlib.contextmanager
    def collective(self) -> Iterator[None]:
        """Likewise, once the save in flight has ended."""
        with self.local():
            self._settle()
            yield

    def _refuse_child(self) -> None:
        if os.getpid() != self._pid:
            raise InvalidError("a store cannot be used in a forked process; open another there")

    def _refuse_reentry(self) -> None:
        if self._in_use:
            raise BusyError(
                "the store is in the middle of a call; "
                "a signal handler should set a flag, and leave saving to the training loop"
            )

    @contextlib.contextmanager
    def agreed(self, *, buffers_changed: bool = False) -> Iterator[None]:
        """Run Python code whose failure on one rank is raised on all."""
        failure: BaseException | None = None
        try:
            yield
        except BaseException as raised:
            failure = raised
        if failure is None:
            failure, self._progress_failure = self._progress_failure, None
        if failure is None:
            self.call("cairn_agree", _capi.OK)
            return
        mine = _errors.from_exception(failure)
        message = re.sub(r"\s*\n\s*", " ", str(mine)).encode("utf-8", "backslashreplace")[:1000]
        struct = _capi.Error(mine.status, self.rank, buffers_changed, message)
        try:
            self._call(self._library.cairn_agree, self._pointer, mine.status, struct=struct)
        except Error as everyones:
            if isinstance(failure, Exception):
                raise everyones from mine.__cause__
        raise failure

    def holders(self, statements: Iterable[str]) -> dict[str, list[int]]:
        """Every statement that any rank makes, with the ranks that make it. Collective."""
        if self._group is None:
            return {statement: [0] for statement in statements}
        return self._run(functools.partial(self._group.holders, statements))

    def call(self, name: str, *arguments: Any) -> None:
        """Call the function `name` with the store first and the error last."""
        self.call_function(getattr(self._library, name), *arguments)

    def call_function(self, function: Any, *arguments: Any) -> None:
        """Likewise, for a function of any library."""
        self._call(function, self._pointer, *arguments)

    @contextlib.contextmanager
    def result(self, struct: Any) -> Iterator[Any]:
        """A pointer for the library to set, which is freed afterwards."""
        pointer = ctypes.POINTER(struct)()
        try:
            yield pointer
        finally:
            self._library.cairn_free(pointer)

    def fetch(self, name: str, convert: Callable[[Any], _Result], *arguments: Any) -> _Result:
        """Call a function that returns a struct, and convert that."""
        struct = _capi.FUNCTIONS[name][-2]._type_._type_
        with self.result(struct) as pointer:
            try:
                self.call(name, *arguments, ctypes.byref(pointer))
            except DamagedError as error:
                if struct is _capi.Health and pointer:
                    error.health = _results.health(pointer.contents)
                raise
            return convert(pointer.contents)

    def canonical_name(self, name: str, options: Any) -> str:
        raw, struct = _capi.string(name, "a name"), _capi.Error()
        with self.result(ctypes.c_char) as pointer:
            # It never calls back, and a load may need it for every parameter.
            status = self._library.cairn_canonical_name(
                self._pointer, raw, options, pointer, struct
            )
            if status != _capi.OK:
                raise _errors.from_struct(status, struct)
            return _capi.text(ctypes.string_at(pointer))

    def save_async(self, arguments: tuple[Any, ...], *, lazy: bool) -> Flight:
        flight = Flight(arguments if lazy else None)

        def start() -> Error | None:
            # One step on the caller's thread, so that no interruption frees borrowed tensors.
            self.flight = flight
            error = self._attempt(self._library.cairn_save_async, self._pointer, *arguments)
            self.flight = None if error else flight
            self._unsettled = not error
            return error

        if error := self._run(start):
            raise error
        return flight

    def last_saved(self) -> _results.Version:
        return self.fetch("cairn_last_saved", _results.version)

    def release(self, version_id: str) -> None:
        self._library.cairn_release(self._pointer, version_id.encode())

    def poll(self) -> bool:
        self._refuse_child()
        return not self._pointer or bool(self._library.cairn_poll(self._pointer))

    def fence(self) -> None:
        if self.flight and self.flight.borrowed is not None:
            self._library.cairn_fence(self._pointer)
            self.flight.borrowed = None

    def _settle(self) -> None:
        """End the last asynchronous save. All ranks do so, even one that has waited for it."""
        if self.flight and self.flight.watched:
            self.wait_for_save()
        unsettled, self._unsettled = self._unsettled, False
        if unsettled:
            self._land(lambda outcome: self._library.cairn_agree(self._pointer, _capi.OK, outcome))

    def wait_for(self, flight: Flight) -> None:
        """Raise the error of one save, whether or not it has ended already."""
        self._refuse_child()
        with self._lock:
            if flight is self.flight:
                with self.local():
                    self.wait_for_save()
        if flight.error:
            raise flight.error

    def wait_for_save(self) -> None:
        """Wait for the save in flight, if there is one, and not for the archive."""
        self._land(lambda outcome: self._library.cairn_wait_for_save(self._pointer, outcome))

    def wait_for_archive_if_idle(self) -> None:
        """Wait for the archive, unless a save is in flight or the store is closed."""
        with self._lock:
            if self._pointer and self.flight is None:
                with self.local():
                    self.call("cairn_wait")

    def _land(self, call: Callable[[Any], object]) -> None:
        flight = self.flight or Flight(None)
        if flight.outcome.status == _capi.OK:
            self._run(lambda: call(flight.outcome))
        if flight.outcome.status != _capi.OK:
            flight.error = self._error(flight.outcome.status, flight.outcome)
        elif flight is self.flight:
            flight.version = self.last_saved()
        self.flight = flight.borrowed = None
        if flight.error and flight.watched:
            warn(f"an asynchronous save failed: {flight.error}")
        elif flight.error:
            raise flight.error
        self._give_warnings()

    def _run(self, function: Callable[[], _Result]) -> _Result:
        return self._caller.run(function) if self._caller else function()

    def _call(self, function: Any, *arguments: Any, struct: Any = None) -> None:
        if error := self._run(lambda: self._attempt(function, *arguments, struct=struct)):
            raise error

    def _attempt(self, function: Any, *arguments: Any, struct: Any = None) -> Error | None:
        struct = struct or _capi.Error()
        status = function(*arguments, struct)
        return None if status == _capi.OK else self._error(status, struct)

    def _error(self, status: int, struct: Any) -> Error:
        error = _errors.from_struct(status, struct)
        if self._group and self._group.failure:
            error.__cause__ = self._group.failure
        return error

    def _give_warnings(self) -> None:
        while self._pointer and (warning := self._library.cairn_next_warning(self._pointer)):
            warn(_capi.text(warning))

    def _report_progress(self, _context: object, done: int, total: int) -> None:
        try:
            if self._on_progress:
                self._on_progress(done, total)
        except BaseException as failure:
            self._progress_failure = self._progress_failure or failure


@atexit.register
def _close_all() -> None:
    for handle in _open_handles[::-1]:
        try:
            handle.close()
        except Error as error:
            sys.stderr.write(f"cairn: while closing a store at exit: {error}\n")


def _abandon_all() -> None:
    while _open_handles:
        _open_handles.pop().abandon()


os.register_at_fork(after_in_child=_abandon_all)
