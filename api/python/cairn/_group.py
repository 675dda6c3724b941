"""cairn_group over gloo, on connections that nothing else uses."""

from __future__ import annotations

import ctypes
import datetime
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from . import _capi
from ._errors import DisconnectedError, TimedOutError

_DEFAULT_TIMEOUT = 1800.0
_LONGEST_TIMEOUT = 1e8  # Years, and still no overflow in gloo's clock.
_Memory = ctypes.c_char * (1 << 30)  # The longest message.

_Transfer = tuple[int, int, int]  # Peer, address, length.


def _duration(seconds: float) -> datetime.timedelta:
    # To gloo, zero means no limit.
    return datetime.timedelta(seconds=min(max(seconds, 0.001), _LONGEST_TIMEOUT))


def _view(address: int, length: int) -> torch.Tensor:
    return torch.frombuffer(_Memory.from_address(address), dtype=torch.uint8, count=length)


def _connect(rank: int, members: list[int], timeout: float) -> Any:
    """Connect outside torch's registry of groups, so that a pending save still ends well after
    destroy_process_group(), and ranks that are no members need not take part."""
    meeting = dist.distributed_c10d._get_default_store()
    prefix = f"cairn/{hash(tuple(members))}"
    opened = meeting.add(f"{prefix}/opened/{rank}", 1)
    private = dist.PrefixStore(f"{prefix}/{opened}", meeting)
    return dist.ProcessGroupGloo(private, rank, len(members), _duration(timeout))


class Group:
    """The ranks of a process group, whatever its backend. `table` is what the library calls."""

    def __init__(self, process_group: dist.ProcessGroup, timeout: float) -> None:
        self.rank = dist.get_rank(process_group)
        members = dist.get_process_group_ranks(process_group)
        self.ranks = len(members)
        try:
            self._gloo = _connect(self.rank, members, timeout if timeout > 0 else _DEFAULT_TIMEOUT)
        except RuntimeError as cause:
            raise DisconnectedError(
                f"cannot connect the store's ranks: {cause}; all {self.ranks} must open it, "
                "or else one alone with local=True"
            ) from cause
        self.failure: BaseException | None = None
        """What ended communication; the library itself can only be told a status."""
        self.table = _capi.sized(
            _capi.Group,
            rank=self.rank,
            ranks=self.ranks,
            all_gather=_capi.AllGather(self._callback(self._all_gather)),
            exchange=_capi.Exchange(self._callback(self._exchange)),
            any_thread=True,
        )

    def close(self) -> None:
        self._gloo = None

    def abandon(self) -> None:
        """In a forked child, where gloo's destructor would wait for threads that do not exist."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._gloo))

    def _callback(self, function: Callable[..., None]) -> Callable[..., int]:
        def call(_context: object, *arguments: Any) -> int:
            deadline = time.monotonic() + arguments[-1]
            try:
                function(*arguments[:-1], deadline)
            except BaseException as failure:
                # A traceback would keep unfinished transfers alive, and they point at the
                # library's buffers.
                self.failure = failure.with_traceback(None)
                late = time.monotonic() >= deadline
                return TimedOutError.status if late else DisconnectedError.status
            return _capi.OK

        return call

    def _transfer(self, sends: list[_Transfer], receives: list[_Transfer], deadline: float) -> None:
        works = [self._gloo.recv([_view(at, length)], peer, 0) for peer, at, length in receives]
        works += [self._gloo.send([_view(at, length)], peer, 0) for peer, at, length in sends]
        for work in works:
            work.wait(_duration(deadline - time.monotonic() + 0.001))

    def _exchange(
        self, sends: Any, send_count: int, receives: Any, receive_count: int, deadline: float
    ) -> None:
        self._transfer(
            [(message.peer, message.data, message.length) for message in sends[:send_count]],
            [(message.peer, message.data, message.length) for message in receives[:receive_count]],
            deadline,
        )

    def _all_gather(self, mine: int, everyones: int, length: int, deadline: float) -> None:
        """Bruck's algorithm, in log2(ranks) rounds; gloo's own is a ring, with one a rank."""
        if length == 0:
            return
        ctypes.memmove(everyones, mine, length)
        held = 1
        while held < self.ranks:
            size = min(held, self.ranks - held) * length
            send = ((self.rank - held) % self.ranks, everyones, size)
            receive = ((self.rank + held) % self.ranks, everyones + held * length, size)
            self._transfer([send], [receive], deadline)
            held *= 2
        # The blocks now start with this rank's, and wrap around.
        blocks = ctypes.string_at(everyones, self.ranks * length)
        first = (self.ranks - self.rank) * length
        ctypes.memmove(everyones, blocks[first:] + blocks[:first], len(blocks))
