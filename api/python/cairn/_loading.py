"""The steps of a load."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Callable
from typing import Any

from . import _capi, _results
from ._buffers import Buffers
from ._errors import EmptyError, Error, MismatchError
from ._handle import Handle, warn
from ._plan import Finish, Plan
from ._results import Report
from ._saved import Saved


class Load:
    """Look at a version, plan for it, load it and finish."""

    def __init__(
        self,
        handle: Handle,
        function: str,
        options: Any,
        describe: Callable[[Plan], Finish],
        *,
        allow_pickle: bool,
    ) -> None:
        self._handle = handle
        self._function = function
        self._options = options
        self._describe = describe
        self._allow_pickle = allow_pickle

    def run(self, selector: bytes) -> tuple[Any, Report]:
        result, first = self._attempt(selector)
        if result:
            return result[0], first
        # The library fell back, or another writer moved the head, after the plan was made. That
        # version may hold other things, such as no optimizer state yet.
        try:
            result, report = self._attempt(b"@%d" % first.version)
        except Error as error:
            error.buffers_changed = True
            raise
        return result[0], dataclasses.replace(report, fallback=first.fallback)

    def _inspect(self, selector: bytes, listing: Any) -> None:
        try:
            self._handle.call("cairn_inspect", selector, ctypes.byref(listing))
        except EmptyError:
            # A load must find the store empty too: that is what makes the second of two jobs that
            # start afresh get a conflict.
            self._handle.call("cairn_load", selector, Buffers(loading=True), self._options, None)
            raise

    def _attempt(self, selector: bytes) -> tuple[list[Any], Report]:
        """What the plan gave, or nothing if the library chose a version other than the plan's."""
        handle = self._handle
        with handle.result(_capi.Listing) as listing, handle.result(_capi.Report) as outcome:
            self._inspect(selector, listing)
            saved = Saved(listing.contents, self._options, handle.canonical_name)
            with handle.agreed():
                plan = Plan(
                    saved,
                    self._options,
                    rank=handle.rank,
                    ranks=handle.ranks,
                    allow_pickle=self._allow_pickle,
                )
                finish = self._describe(plan)
            if self._function == "cairn_rollback":
                selector = b"@%d" % saved.version
            try:
                handle.call(
                    self._function, selector, plan.buffers, self._options, ctypes.byref(outcome)
                )
            except MismatchError:
                if not outcome or outcome.contents.version == saved.version:
                    raise
                # The library warns only of a fallback that succeeds.
                warn(_capi.text(outcome.contents.fallback))
            report = _results.report(outcome.contents)
            if report.version != saved.version:
                return [], report
            with handle.agreed(buffers_changed=True):
                result, report = plan.finish(finish, report)
        for warning in plan.warnings:
            warn(warning)
        return [result], report
