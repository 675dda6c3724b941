"""cairn_group over gloo, on connections that nothing else uses."""

from __future__ import annotations

import ctypes
import datetime
import hashlib
import json
import re
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist

from . import _capi
from ._errors import DisconnectedError, TimedOutError, UnsupportedError

_DEFAULT_TIMEOUT = 1800.0
_LONGEST_TIMEOUT = 1e8  # Years, and still no overflow in gloo's clock.
_Memory = ctypes.c_char * (1 << 30)  # The longest message.

_Transfer = tuple[int, int, int]  # Peer, address, length.


def _duration(seconds: float) -> datetime.timedelta:
    # To gloo, zero means no limit.
    return datetime.timedelta(seconds=min(max(seconds, 0.001), _LONGEST_TIMEOUT))


def _view(address: int, length: int) -> torch.Tensor:
    return torch.frombuffer(_Memory.from_address(address), dtype=torch.uint8, count=length)


def _bits(mask: int) -> list[int]:
    return [match.start() for match in re.finditer("1", f"{mask:b}"[::-1])]


def _agree_on_token(meeting: Any, rank: int, ranks: int, timeout: float) -> str:
    """A word that all the ranks have now, and that none has had before.

    torchrun's key-value store outlives a restart, with whatever ranks that crashed left in it. So
    each rank asks under a new random name, and rank 0 answers until all have its token.
    """
    token, deadline = uuid.uuid4().hex, time.monotonic() + timeout
    if rank != 0:
        meeting.set(f"asking/{rank}", token)
        meeting.wait([f"answer/{token}"], _duration(timeout))
        token = bytes(meeting.get(f"answer/{token}")).decode()
        meeting.set(f"{token}/has/{rank}", "")
        return token
    waiting = list(range(1, ranks))
    while waiting := [peer for peer in waiting if not meeting.check([f"{token}/has/{peer}"])]:
        if time.monotonic() > deadline:
            raise RuntimeError(f"rank {waiting[0]} did not come in {timeout:g} s")
        for peer in waiting:
            if meeting.check([f"asking/{peer}"]):
                meeting.set(f"answer/{meeting.get(f'asking/{peer}').decode()}", token)
        time.sleep(0.002)
    return token


def _connect(rank: int, members: list[int], timeout: float) -> Any:
    """Connect outside torch's registry of groups, so that a pending save still ends well after
    destroy_process_group(), and ranks that are no members need not take part."""
    if dist.get_backend() == "mpi":
        raise UnsupportedError(
            'cannot connect the store\'s ranks: with backend="mpi", torch has no key-value store '
            'for them to meet at; call init_process_group with "gloo" or "nccl", and make the MPI '
            'group by new_group(backend="mpi")'
        )
    default = dist.distributed_c10d._get_default_store()
    meeting = dist.PrefixStore(f"cairn/{hash(tuple(members))}", default)
    private = dist.PrefixStore(_agree_on_token(meeting, rank, len(members), timeout), meeting)
    return dist.ProcessGroupGloo(private, rank, len(members), _duration(timeout))


class Group:
    """The ranks of a process group, whatever its backend. `table` is what the library calls."""

    def __init__(self, process_group: dist.ProcessGroup, timeout: float) -> None:
        self.rank = dist.get_rank(process_group)
        members = dist.get_process_group_ranks(process_group)
        self.ranks = len(members)
        self._timeout = timeout if timeout > 0 else _DEFAULT_TIMEOUT
        try:
            self._gloo = _connect(self.rank, members, self._timeout)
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

    def holders(self, statements: Iterable[str]) -> dict[str, list[int]]:
        """Every statement that any rank makes, with the ranks that make it."""
        own, deadline = sorted(set(statements)), time.monotonic() + self._timeout
        try:
            # The usual case, which needs only a digest to be sent.
            if self._is_same_everywhere(json.dumps(own).encode(), deadline):
                masks = dict.fromkeys(own, (1 << self.ranks) - 1)
            else:
                masks = self._merge(dict.fromkeys(own, 1 << self.rank), deadline)
        except RuntimeError as cause:
            kind = TimedOutError if time.monotonic() >= deadline else DisconnectedError
            raise kind(f"lost the store's other ranks: {cause}") from cause
        ranks = {mask: _bits(mask) for mask in set(masks.values())}
        return {statement: ranks[mask] for statement, mask in masks.items()}

    def _is_same_everywhere(self, message: bytes, deadline: float) -> bool:
        digest = hashlib.blake2b(message, digest_size=16).digest()
        mine = ctypes.create_string_buffer(digest, len(digest))
        everyones = ctypes.create_string_buffer(len(digest) * self.ranks)
        self._all_gather(ctypes.addressof(mine), ctypes.addressof(everyones), len(digest), deadline)
        return everyones.raw == digest * self.ranks

    def _merge(self, masks: dict[str, int], deadline: float) -> dict[str, int]:
        """Join all ranks' bit masks, in log2(ranks) rounds that send each statement once."""
        distance = 1
        while distance < self.ranks:
            message = json.dumps({key: hex(mask) for key, mask in masks.items()}).encode()
            length = self._shift(len(message).to_bytes(8, "little"), 8, distance, deadline)
            received = self._shift(message, int.from_bytes(length, "little"), distance, deadline)
            for key, mask in json.loads(received).items():
                masks[key] = masks.get(key, 0) | int(mask, 16)
            distance *= 2
        return masks

    def _shift(self, message: bytes, length: int, distance: int, deadline: float) -> bytes:
        """Send to the rank `distance` below, and receive `length` bytes from the one above."""
        sent = ctypes.create_string_buffer(message, len(message))
        received = ctypes.create_string_buffer(length)
        send = ((self.rank - distance) % self.ranks, ctypes.addressof(sent), len(message))
        receive = ((self.rank + distance) % self.ranks, ctypes.addressof(received), length)
        self._transfer([send], [receive], deadline)
        return received.raw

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
