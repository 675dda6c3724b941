"""The loop of `Store.follow`.

A load is planned in Python for one version, so this asks the library only to name the next one,
and takes the steps that cairn_follow() takes if that cannot be loaded.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator

from . import _capi, _options, _results
from ._errors import DamagedError, InvalidError, NotFoundError, PartialError
from ._handle import Handle, warn
from ._results import Report

_LONGEST_CALL = 0.25
"""Seconds. Signals are handled only between calls into the library."""
_MOST_TRIES = 32
"""How many versions in a row may be pruned or damaged before they are read."""


class Follower(Iterator[Report]):
    """Gives a report for each version that it has loaded. Collective.

    After a timeout or an error it can be asked again, and goes on from the version that it had.
    """

    def __init__(
        self, handle: Handle, load: Callable[[str], Report], timeout: float | None, *, newest: bool
    ) -> None:
        self._timeout = math.inf if timeout is None else _options.real(timeout, "timeout")
        if not self._timeout >= 0:
            raise InvalidError(f"timeout must be None or at least 0, not {timeout!r}")
        self._handle = handle
        self._load = load
        self._newest = newest
        self._has_passed_over = False
        self._after: str | None = None

    def __next__(self) -> Report:
        chosen = self._wait(self._timeout, newest=self._newest)
        tries = 1
        while chosen:
            try:
                report = self._load(f"id:{chosen.id}")
            except PartialError as error:
                if not self._has_passed_over:
                    warn(f"passing over partial versions: {error}")
                self._has_passed_over = True
                chosen = self._pass_over(chosen)
            except (NotFoundError, DamagedError) as error:
                if error.buffers_changed:
                    self._after = None  # Even the version that they had is now worth loading.
                failed, chosen = chosen.id, self._wait(0, newest=True)
                tries += 1
                if (chosen and chosen.id == failed) or tries > _MOST_TRIES:
                    raise
                if isinstance(error, DamagedError):
                    warn(f"skipped a version: {error}")
                chosen = chosen or self._wait(self._timeout, newest=True)
            else:
                self._after = report.id
                return report
        raise StopIteration

    def _pass_over(self, partial: Report) -> Report | None:
        """A full version that is still to be taken before `partial`, or else the one after it."""
        full = self._wait(0, newest=self._newest, only_full=True)
        if full and full.version < partial.version:
            return full
        self._after = partial.id
        return self._wait(self._timeout, newest=self._newest)

    def _wait(self, timeout: float, *, newest: bool, only_full: bool = False) -> Report | None:
        """Name the next version. No clock is read here, so all ranks make the same calls."""
        after = _capi.optional_string(self._after, "an id")
        options = _capi.sized(_capi.FollowOptions, newest=newest, only_full=only_full)
        while True:
            seconds = min(timeout, _LONGEST_CALL)
            with self._handle.collective(), self._handle.result(_capi.Report) as report:
                self._handle.call(
                    "cairn_follow", after, seconds, None, options, ctypes.byref(report)
                )
                if report:
                    return _results.report(report.contents)
            timeout -= _LONGEST_CALL
            if timeout <= 0:
                return None
