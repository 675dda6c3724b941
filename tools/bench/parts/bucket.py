"""Saves and loads against an S3 server on loopback, and their requests when each one is slow."""

import http.client
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

import cairn

from .. import tables, workload
from ..measure import Rounds, Samples, Settings, Trial, UnavailableError, require
from ..workload import State

sys.path.append(str(Path(__file__).parents[3] / "tests" / "s3"))
import proxy
import server

warnings.filterwarnings("ignore", "torch.distributed is disabled|Detected an existing checkpoint")

LATENCY = 0.03
CONNECTIONS = 10
PART_BYTES = 8 << 20


class Cairn:
    def __init__(self, prefix: str) -> None:
        self._url = f"s3://{server.BUCKET}/{prefix}"
        self._store = cairn.Store(self._url)
        self._saves = 0

    def save(self, state: State) -> None:
        self._saves += 1
        version = self._store.save(self._saves, state)
        require(version.stored_bytes >= workload.size(state), "a save reused chunks")

    def load(self, state: State) -> None:
        with cairn.Store(self._url) as store:
            store.load(state)

    def log(self) -> None:
        with cairn.Store(self._url) as store:
            store.history()

    def discard_old(self) -> None:
        self._store.prune(keep_last=1)


class Dcp:
    """Each save replaces the last."""

    def __init__(self, writer: Callable[[], Any], reader: Callable[[], Any]) -> None:
        self._writer, self._reader = writer, reader

    def save(self, state: State) -> None:
        dcp.save(state, storage_writer=self._writer())

    def load(self, state: State) -> None:
        dcp.load(state, storage_reader=self._reader())


def _dcp_peers(prefix: str, endpoint: str) -> dict[str, Dcp]:
    try:
        import s3fs  # noqa: F401
        from s3torchconnector._s3client import S3Client, S3ClientConfig
        from s3torchconnector.dcp import S3StorageReader, S3StorageWriter
    except ImportError as error:
        raise UnavailableError("it needs s3torchconnector[dcp] and s3fs, from PyPI") from error
    from torch.distributed.checkpoint._fsspec_filesystem import FsspecReader, FsspecWriter

    url = f"s3://{server.BUCKET}/{prefix}"
    config = S3ClientConfig(force_path_style=True)
    client = S3Client(server.REGION, endpoint=endpoint, s3client_config=config)
    # Its copy fails under path addressing. DCP uses it only to rename its small index.
    plain = server.Client(int(endpoint.rpartition(":")[2]), "")
    client.copy_object = lambda **names: plain.put(names["dst_key"], plain.get(names["src_key"]))

    def connector(kind: Any, **options: Any) -> Any:
        """Its classes for DCP take no endpoint. One client also keeps its connections open."""
        storage = kind(server.REGION, f"{url}-connector", **options)
        storage.fs._client = client
        return storage

    fsspec: dict[str, Any] = {"path": f"{url}-s3fs", "endpoint_url": endpoint}
    return {
        "DCP, s3torchconnector": Dcp(
            partial(connector, S3StorageWriter, thread_count=4, overwrite=True),
            partial(connector, S3StorageReader),
        ),
        "DCP, s3fs": Dcp(
            partial(FsspecWriter, **fsspec, thread_count=4, sync_files=False),
            partial(FsspecReader, **fsspec),
        ),
    }


class Plain:
    """The limit: bytes go between the tensors and the sockets with no copy, checksum or commit."""

    def __init__(self, port: int) -> None:
        self._port = port

    def _pieces(self, state: State) -> Iterator[list[memoryview]]:
        piece: list[memoryview] = []
        room = PART_BYTES
        for tensor in state.values():
            rest = tensor.view(-1).view(torch.uint8).numpy().data
            while rest:
                piece.append(rest[:room])
                rest, room = rest[room:], room - len(piece[-1])
                if room == 0:
                    yield piece
                    piece, room = [], PART_BYTES
        yield piece

    def _move(self, method: str, number: int, piece: list[memoryview]) -> None:
        target = f"/{server.BUCKET}/plain/{number}"
        headers = {"host": f"127.0.0.1:{self._port}", "x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
        body = piece if method == "PUT" else []
        headers["content-length"] = str(sum(map(len, body)))
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as link:
            link.request(method, target, body, server.signed(method, target, headers))
            reply = link.getresponse()
            require(reply.status == 200, f"the server answered {reply.status}")
            for view in piece if method == "GET" else []:
                reply.readinto(view)

    def _move_all(self, method: str, state: State) -> None:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda item: self._move(method, *item), enumerate(self._pieces(state))))

    def save(self, state: State) -> None:
        self._move_all("PUT", state)

    def load(self, state: State) -> None:
        self._move_all("GET", state)


Contenders = Mapping[str, Cairn | Dcp | Plain]


def _saves(contenders: Contenders, state: State) -> dict[str, Trial]:
    return {
        name: Trial(partial(each.save, state), after=getattr(each, "discard_old", lambda: None))
        for name, each in contenders.items()
    }


def _loads(contenders: Contenders, state: State) -> dict[str, Trial]:
    target = workload.blank_like(state)
    blank, check = partial(workload.blank, target), partial(workload.check, target, state)
    return {
        name: Trial(partial(each.load, target), blank, check) for name, each in contenders.items()
    }


def _compare_speeds(s3: Any, settings: Settings, peers: Mapping[str, Dcp], cores: str) -> None:
    # The server keeps what is deleted for minutes, and has only memory to keep it in.
    small = workload.gpt2_with_adam(settings.scale / 3)
    everyone: Contenders = {"Cairn": Cairn("fast"), "limit": Plain(s3.port), **peers}
    targets = {"limit": 0.8, **dict.fromkeys(peers, 1)}
    rounds = Rounds(settings.rounds)
    tables.speed_heading(
        f"\n{workload.describe(small)} The server is {s3.kind}, in memory and on {cores}. The "
        f"limit moves objects of 8 MiB over {CONNECTIONS} connections. DCP writes on 4 threads.",
        settings.rounds,
    )
    saves = rounds.interleave(_saves(everyone, small), partial(workload.change, small))
    tables.speed_rows("Save", saves, targets)
    tables.speed_rows("Load", rounds.interleave(_loads(everyone, small)), targets)

    whole = workload.gpt2_with_adam(settings.scale)
    both: Contenders = {"Cairn": Cairn("whole"), "limit": Plain(s3.port)}
    for each in both.values():
        each.save(whole)
    task = f"Load of {workload.size(whole) / 2**30:.3g} GiB"
    tables.speed_rows(task, rounds.interleave(_loads(both, whole)), targets)


def _count_requests(slow: Any, settings: Settings) -> None:
    requests: dict[str, int] = {}

    def counted(name: str, trial: Trial) -> Trial:
        def after() -> None:
            requests[name] = len(slow.restart(slow.fault))
            trial.after()

        def before() -> None:
            trial.before()
            slow.restart(slow.fault)

        return Trial(trial.run, before, after)

    server.use(slow.endpoint)
    slow.fault = lambda _: time.sleep(LATENCY)
    state = workload.gpt2_with_adam(settings.scale / 10)
    own = Cairn("slow")
    everyone: Contenders = {"Cairn": own, **_dcp_peers("slow", slow.endpoint)}
    caption = f"\n{workload.describe(state)} A proxy adds {LATENCY * 1000:g} ms to each request."
    tables.heading(f"{caption} Rounds: {settings.rounds}.", "", "", "Median (range)", "Requests")
    for task, trials in [
        ("Save", _saves(everyone, state)),
        ("Load", _loads(everyone, state)),
        ("`log`", {"Cairn": Trial(own.log)}),
    ]:
        samples: Samples = Rounds(settings.rounds).interleave(
            {name: counted(name, trial) for name, trial in trials.items()},
            partial(workload.change, state if task == "Save" else {}),
        )
        for name, times in samples.items():
            tables.row(task * (name == "Cairn"), name, tables.spread(times), str(requests[name]))


def _confine(cpus: Iterable[int]) -> None:
    """Let this process's threads, and those that they start, run only on those CPUs."""
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus)


def _compare_apart(settings: Settings) -> None:
    """A real bucket does not take its CPU time from the job."""
    cpus = sorted(os.sched_getaffinity(0))
    half = len(cpus) // 2
    if half == 0:
        raise UnavailableError("it needs two CPUs")
    try:
        _confine(cpus[:half])
        with server.Server() as s3:
            _confine(cpus[half:])
            server.use(s3.endpoint)
            _compare_speeds(s3, settings, {}, "half of the cores, with the client on the others")
    finally:
        _confine(cpus)


def run(settings: Settings) -> None:
    try:
        s3 = server.Server()
    except server.NotInstalledError as error:
        raise UnavailableError(error) from error
    with s3:
        server.use(s3.endpoint)
        _compare_speeds(s3, settings, _dcp_peers("fast", s3.endpoint), "the same cores")
        with proxy.Proxy(s3, checks=False) as slow:
            _count_requests(slow, settings)
    _compare_apart(settings)
