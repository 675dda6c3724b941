"""Agreeing on the step at which a job saves and stops."""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _capi, _errors, _options
from ._errors import InvalidError
from ._store import _connect, _job

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

_watching: list[Preemption] = []


class Preempted(SystemExit):
    """Ends a job that has saved because of preemption. Its exit status, 143, is that of SIGTERM,
    so that a scheduler does not take the job for complete."""

    def __init__(self, status: int = 128 + signal.SIGTERM) -> None:
        super().__init__(status)


class Preemption:
    """Tells all ranks, at the same step, that any one of them got a signal or passed the deadline.

    Under torch.distributed every rank creates one, on its main thread. It handles `signals` until
    it is closed. `deadline` is a time as `time.time()` gives it. `group` and `timeout` are as for
    `Store`.
    """

    def __init__(
        self,
        *,
        signals: Iterable[int] = (signal.SIGTERM, signal.SIGUSR1),
        deadline: float | None = None,
        group: ProcessGroup | None = None,
        timeout: float | None = None,
    ) -> None:
        seconds = _options.real(timeout or 0, "timeout")
        options = _capi.sized(
            _capi.PreemptionOptions,
            deadline=_options.real(deadline or 0, "deadline"),
            timeout=seconds,
        )
        self._library = _capi.library()
        self._pointer = ctypes.c_void_p()
        self._due = ctypes.c_bool()
        self._error = _capi.Error()
        self._earlier: dict[int, Any] = {}
        self._group = _connect(group or _job(), seconds)
        table = self._group.table if self._group else None
        self._check(self._library.cairn_preemption_open(table, options, self._pointer, self._error))
        _watching.append(self)
        try:
            for number in signals:
                earlier = signal.signal(number, lambda *_: self.request())
                self._earlier.setdefault(number, earlier or signal.SIG_DFL)
        except (OSError, TypeError, ValueError) as cause:
            self.close()
            raise InvalidError(f"cannot handle the signals {signals}: {cause}") from cause

    def __enter__(self) -> Preemption:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def due(self) -> bool:
        """Whether to save and stop now. Once true it stays true.

        Every rank asks equally often, usually once a step. Most calls send no message, and none
        waits for a save in the background.
        """
        if not self._pointer:
            raise InvalidError("the Preemption is closed")
        self._check(self._library.cairn_preemption_due(self._pointer, self._due, self._error))
        return self._due.value

    def request(self) -> None:
        """Act as if a signal had come, for example on a cloud's notice. Local; any thread."""
        self._library.cairn_preemption_request(self._pointer)

    def close(self) -> None:
        """Put back the earlier signal handlers. Local."""
        if self not in _watching:
            return
        _watching.remove(self)
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        pointer, self._pointer = self._pointer, ctypes.c_void_p()
        self._library.cairn_preemption_close(pointer)
        if self._group:
            self._group.close()

    def _check(self, status: int) -> None:
        if status == _capi.OK:
            return
        cause = self._group.failure if self._group else None
        if cause and not isinstance(cause, Exception):
            raise cause
        raise _errors.from_struct(status, self._error) from cause


def _shield_child() -> None:
    """Keep a forked child, such as a data loader's worker, alive for the last steps.

    torchrun and Slurm signal all of a job's processes, and a trainer fails when a worker dies. So
    while its parent lives, the child takes the watched signals only from that parent.
    """
    numbers = {number for each in _watching for number in each._earlier}
    for each in _watching:
        if each._group:
            each._group.abandon()
    _watching.clear()
    if not numbers:
        return
    parent = os.getppid()
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)

    def wait_for_parent() -> None:
        while (sent := signal.sigwaitinfo(numbers)).si_pid != parent and os.getppid() == parent:
            pass
        # PyTorch's own handler ends a worker quietly on a signal from its parent.
        os._exit(0 if sent.si_pid == parent else 128 + sent.si_signo)

    threading.Thread(target=wait_for_parent, name="cairn-signals", daemon=True).start()


os.register_at_fork(after_in_child=_shield_child)
