"""A store behind torch.distributed.checkpoint (DCP).

    dcp.save(state, **cairn.dcp.plugin(store, save=iteration))
    dcp.async_save(state, **cairn.dcp.plugin(store, save=iteration))
    dcp.load(state, **cairn.dcp.plugin(store, load="latest"))

DCP's own planners drop replicas unseen, match names verbatim and pickle values. These ones plan
nothing: they hand each rank's state dict to the store, which plans, checks and commits it.
"""

from __future__ import annotations

import inspect
import io
import os
import traceback
import warnings
from typing import Any, NoReturn, TypeVar

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import metadata as dcp_metadata
from torch.distributed.checkpoint import planner as dcp_planner
from torch.distributed.checkpoint import storage as dcp_storage
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import LoadPlan, SavePlan
from torch.futures import Future

from . import _containers
from ._errors import Error, InvalidError, UnsupportedError
from ._options import AnyPath, Selector
from ._results import Report
from ._store import PendingSave, Store
from ._tensors.placement import is_dtensor, with_local

__all__ = ["LoadPlanner", "Reader", "SavePlanner", "Writer", "plugin"]

_Result = TypeVar("_Result")
_Planner = TypeVar("_Planner", "SavePlanner", "LoadPlanner")
_CheckpointId = str | os.PathLike[str] | None


# torch 2.6 has no such argument, and async_save() got it later than the other calls.
_TAKES_NO_DIST = "no_dist" in inspect.signature(dcp.load).parameters
_ASYNC_TAKES_NO_DIST = "no_dist" in inspect.signature(dcp.async_save).parameters


def plugin(
    store: Store | AnyPath,
    *,
    save: int | None = None,
    load: Selector | None = None,
    no_dist: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The keyword arguments for one DCP call: to save as iteration `save`, or to load the version
    `load`. `options` are those of `Store.save` or `Store.load`.

    Given a path, the call opens a store there for the ranks of its `process_group` or, with
    `no_dist`, for this process alone.
    """
    if (save is None) == (load is None):
        raise InvalidError('give either save=ITERATION or load=VERSION, such as load="latest"')
    if no_dist and not _TAKES_NO_DIST and dist.is_initialized():
        raise UnsupportedError(
            f"DCP has no no_dist in torch {torch.__version__}; use cairn.Store(path, local=True)"
        )
    if save is not None:
        writer = Writer(store, save, no_dist=no_dist, **options)
        arguments: dict[str, Any] = {"storage_writer": writer, "planner": SavePlanner()}
    else:
        reader = Reader(store, "latest" if load is None else load, no_dist=no_dist, **options)
        arguments = {"storage_reader": reader, "planner": LoadPlanner()}
    # The store coordinates the ranks on a group of its own. With no_dist, DCP stays off the
    # trainer's, where an asynchronous save would deadlock; it then warns of a single process.
    # A load from a path leaves that argument to the caller, as the way to load on one rank.
    stays_off = _ASYNC_TAKES_NO_DIST and (save is not None or isinstance(store, Store))
    if stays_off or (no_dist and _TAKES_NO_DIST):
        warnings.filterwarnings("ignore", "torch.distributed is .*assuming the intent")
        arguments["no_dist"] = True
    return arguments


def _call_arguments() -> dict[str, Any]:
    """The arguments of the DCP call in progress. DCP does not tell a storage which ranks take
    part, and an asynchronous save needs its store before they first meet."""
    for frame, _ in traceback.walk_stack(None):
        in_dcp = frame.f_globals.get("__name__", "").startswith("torch.distributed.checkpoint.")
        if in_dcp and "process_group" in frame.f_code.co_varnames:
            return dict(frame.f_locals)
    return {}


def _give_memory(container: Any) -> None:
    """Replace tensors on the meta device with empty ones, as DCP's own planner does."""
    for key, part in list((_containers.parts(container) or {}).items()):
        if isinstance(part, dict | list):
            _give_memory(part)
        elif isinstance(part, torch.Tensor) and part.is_meta:
            if is_dtensor(part):
                device = part.device_mesh.device_type  # type: ignore[attr-defined]
                container[key] = with_local(part, torch.empty_like(part.to_local(), device=device))  # type: ignore[attr-defined]
            else:
                container[key] = torch.empty_like(part, device="cpu")


def _done(result: _Result) -> Future[_Result]:
    future: Future[_Result] = Future()
    future.set_result(result)
    return future


def _state_of(planner: object, kind: type[_Planner]) -> dict[str, Any]:
    if not isinstance(planner, kind):
        raise InvalidError(f"a store needs cairn.dcp.{kind.__name__}; use cairn.dcp.plugin()")
    return planner.state


def _no_items() -> NoReturn:
    raise InvalidError("Cairn's planners work only with its own writer and reader")


class SavePlanner(dcp_planner.SavePlanner):
    """Keeps the state dict for the `Writer`."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    def set_up_planner(
        self,
        state_dict: dict[str, Any],
        storage_meta: dcp_metadata.StorageMeta | None = None,
        is_coordinator: bool = False,
    ) -> None:
        if storage_meta is None or storage_meta.checkpoint_id != __name__:
            _no_items()
        self.state = state_dict

    def create_local_plan(self) -> SavePlan:
        return SavePlan([])

    def create_global_plan(self, all_plans: list[SavePlan]) -> tuple[list[SavePlan], Metadata]:
        return all_plans, Metadata({})

    def finish_plan(self, new_plan: SavePlan) -> SavePlan:
        return new_plan

    def resolve_data(self, write_item: dcp_planner.WriteItem) -> NoReturn:
        _no_items()


class LoadPlanner(dcp_planner.LoadPlanner):
    """Keeps the state dict for the `Reader`."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    def set_up_planner(
        self,
        state_dict: dict[str, Any],
        metadata: Metadata | None = None,
        is_coordinator: bool = False,
    ) -> None:
        if metadata is None or metadata.storage_data != __name__:
            _no_items()
        self.state = state_dict

    def create_local_plan(self) -> LoadPlan:
        return LoadPlan([])

    def create_global_plan(self, global_plan: list[LoadPlan]) -> list[LoadPlan]:
        return global_plan

    def finish_plan(self, central_plan: LoadPlan) -> LoadPlan:
        return central_plan

    def load_bytes(self, read_item: dcp_planner.ReadItem, value: io.BytesIO) -> NoReturn:
        _no_items()

    def resolve_tensor(self, read_item: dcp_planner.ReadItem) -> NoReturn:
        _no_items()

    def commit_tensor(self, read_item: dcp_planner.ReadItem, tensor: torch.Tensor) -> NoReturn:
        _no_items()


class _Storage:
    """What the writer and the reader have in common."""

    def __init__(self, store: Store | AnyPath, options: dict[str, Any], *, no_dist: bool) -> None:
        self._target = store
        self._options = options
        self._no_dist = no_dist
        self._opened: Store | None = None

    def _store(self, *, no_dist: bool = False) -> Store:
        if isinstance(self._target, Store):
            return self._target
        local = self._no_dist or no_dist
        group = None if local else _call_arguments().get("process_group")
        self._opened = Store(self._target, group=group, local=local)
        return self._opened

    def _release(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            opened.close()

    def reset(self, checkpoint_id: _CheckpointId = None) -> None:
        if checkpoint_id is not None:
            raise InvalidError("the store says where checkpoints are; leave out checkpoint_id")

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: _CheckpointId) -> bool:
        return False

    def prepare_local_plan(self, plan: _Result) -> _Result:
        return plan

    def prepare_global_plan(self, plans: _Result) -> _Result:
        return plans


class Writer(_Storage, dcp_storage.StorageWriter):
    """Saves one version. It is DCP's stager too, so `async_save` uses the store's snapshot."""

    _synchronize_after_execute = should_synchronize_after_execute = False

    def __init__(
        self, store: Store | AnyPath, iteration: int, *, no_dist: bool = False, **options: Any
    ) -> None:
        super().__init__(store, options, no_dist=no_dist)
        self._iteration = iteration
        self._pending: PendingSave | None = None
        self._ended = False
        self._error: Error | None = None

    def storage_meta(self) -> dcp_metadata.StorageMeta:
        return dcp_metadata.StorageMeta(checkpoint_id=__name__)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Nothing to set up."""

    def stage(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        try:
            self._pending = self._store().save_async(self._iteration, state_dict, **self._options)
        except Error:
            self._release()
            raise
        self._pending._flight.watched = True
        return {}

    def synchronize_staging(self) -> None:
        """`stage` returns with the snapshot taken."""

    def close(self) -> None:
        """The store owns the staging memory."""

    def write_data(
        self, plan: SavePlan, planner: dcp_planner.SavePlanner
    ) -> Future[list[dcp_storage.WriteResult]]:
        # Every rank gets this call, and the coordinator alone gets finish(): so commit here.
        if not self._ended:
            self._end(_state_of(planner, SavePlanner))
        self._ended = False
        if self._error:
            raise self._error
        return _done([])

    def finish(self, metadata: Metadata, results: list[list[dcp_storage.WriteResult]]) -> None:
        """The version is durable already."""

    def _end(self, state: dict[str, Any]) -> None:
        pending, self._pending, self._error = self._pending, None, None
        try:
            if pending:
                pending.result()
            else:
                self._store().save(self._iteration, state, **self._options)
        except Error as error:
            self._error = error
        finally:
            self._release()

    def __getstate__(self) -> dict[str, Any]:
        """In process mode DCP's background thread pickles the writer for a helper process. The
        save is this process's, so the helper is sent only its outcome, to report."""
        if self._pending is None:
            raise InvalidError("a writer can be pickled only by async_save, with no async_stager")
        self._end({})
        return {"_ended": True, "_error": self._error}


class Reader(_Storage, dcp_storage.StorageReader):
    """Loads one version. Afterwards, `report` is what `Store.load` returned."""

    def __init__(
        self,
        store: Store | AnyPath,
        version: Selector = "latest",
        *,
        no_dist: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(store, options, no_dist=no_dist)
        self._version = version
        self.report: Report | None = None

    def read_metadata(self) -> Metadata:
        # With **kwargs, DCP would call this again after a failure, on that rank alone.
        return Metadata({}, storage_data=__name__)

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        """Nothing to set up."""

    def read_data(self, plan: LoadPlan, planner: dcp_planner.LoadPlanner) -> Future[None]:
        try:
            state = _state_of(planner, LoadPlanner)
            _give_memory(state)
            store = self._store(no_dist=_call_arguments().get("no_dist", False))
            self.report = store.load(state, self._version, **self._options)
        finally:
            self._release()
        return _done(None)
