"""Lightning's Trainer, with its checkpoints in a store. See docs/trainers.md."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import lightning.pytorch as pl
import torch
from lightning.pytorch import strategies
from lightning.pytorch.callbacks import Checkpoint as CheckpointCallback
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.migration.utils import _pl_migrate_checkpoint
from torch.distributed.checkpoint import state_dict as sharded

from . import _integration
from ._checkpoints import Checkpoint, Checkpoints
from ._errors import InvalidError
from ._handle import warn
from ._markers import LowestRank
from ._options import AnyPath
from ._placeholders import Placeholders
from ._preemption import Preemption

__all__ = ["Trainer", "TrainerMixin"]

_PLACEHOLDERS = Placeholders(are_files=True)
# A strategy that saves in any other way has state that a checkpoint's dict may not show.
_KNOWN_SAVES = (
    strategies.Strategy.save_checkpoint,
    strategies.ModelParallelStrategy.save_checkpoint,
)
# A checkpoint's keys whose tensors are saved by name, and those names. The rest is one pickle.
_TENSORS = {"state_dict": "model", "optimizer_states": "optimizer"}


def _is_sharded(trainer: Any) -> bool:
    return isinstance(trainer.strategy, strategies.ModelParallelStrategy)


@contextlib.contextmanager
def _without_gathering(strategy: Any) -> Iterator[None]:
    distributed = getattr(strategy, "_save_distributed_checkpoint", None)
    strategy._save_distributed_checkpoint = True
    try:
        yield
    finally:
        strategy._save_distributed_checkpoint = distributed


def _read_whole(
    checkpoint: Checkpoint, weights_only: bool | None, *, wanted: bool = True, peek: bool = False
) -> Any:
    """The dict that a stock checkpoint's file would hold, on the ranks where it is `wanted`."""
    parts = checkpoint.parts()
    names = {key: name for key, name in _TENSORS.items() if name in parts}
    state: dict[str, Any] = dict.fromkeys(["lightning", *names.values()] if wanted else [])
    checkpoint.load(state, exact=True, peek=peek)
    if not wanted:
        return None
    content = _integration.unpickled(state["lightning"], weights_only=weights_only)
    return content | {key: state[name] for key, name in names.items()}


def _load_sharded(trainer: Any, checkpoint: Checkpoint, weights_only: bool | None) -> Any:
    """Fill the model and the optimizers, as ModelParallelStrategy does, and return the rest."""
    model, strict = trainer.strategy.model, trainer.lightning_module.strict_loading
    optimizers = trainer.optimizers if trainer.state.fn == TrainerFn.FITTING else []
    state: dict[str, Any] = {"model": sharded.get_model_state_dict(model), "lightning": None}
    if optimizers:
        state["optimizer"] = [sharded.get_optimizer_state_dict(model, each) for each in optimizers]
    checkpoint.load(state, allow_missing=not strict)
    sharded.set_model_state_dict(model, state["model"])
    for optimizer, saved in zip(optimizers, state.get("optimizer", []), strict=True):
        sharded.set_optimizer_state_dict(model, optimizer, saved)
    return _integration.unpickled(state["lightning"], weights_only=weights_only)


class _Connector(_CheckpointConnector):
    """Finds the checkpoint to load once the ranks are connected, and loads it."""

    trainer: Any

    def _parse_ckpt_path(self, state_fn: Any, ckpt_path: Any, *args: Any, **kwargs: Any) -> Any:
        if ckpt_path == "last":
            return ckpt_path
        return super()._parse_ckpt_path(state_fn, ckpt_path, *args, **kwargs)

    def _restore_modules_and_callbacks(self, path: Any = None, *args: Any, **kwargs: Any) -> None:
        if path or self.trainer.state.fn == TrainerFn.FITTING:
            self.trainer._open_checkpoints()
        super()._restore_modules_and_callbacks(path, *args, **kwargs)

    def resume_start(self, checkpoint_path: Any = None, weights_only: bool | None = None) -> None:
        trainer = self.trainer
        checkpoints = trainer.checkpoints
        if checkpoint_path == "last":
            checkpoint_path = super()._parse_ckpt_path(trainer.state.fn, "last", True, True)
        if checkpoints is None or "://" in str(checkpoint_path):
            super().resume_start(checkpoint_path, weights_only)
            return
        path = checkpoints.agree(checkpoint_path and trainer._own_path(checkpoint_path))
        with checkpoints.find(path) if path else contextlib.nullcontext() as checkpoint:
            if checkpoint is None:
                super().resume_start(checkpoint_path or path, weights_only)
                return
            # ModelCheckpoint compares this with its own paths, which are rank 0's on every rank.
            self._ckpt_path = trainer.strategy.broadcast(checkpoint_path or str(path))
            if _is_sharded(trainer):
                content = _load_sharded(trainer, checkpoint, weights_only)
            else:
                content = _read_whole(checkpoint, weights_only)
            self._loaded_checkpoint = _pl_migrate_checkpoint(content, self._ckpt_path)


class _Saver(CheckpointCallback):
    """Runs after the other callbacks, and saves once for all the paths that they asked for. Saves
    of one step would otherwise wait for each other."""

    HOOKS = ("on_train_batch_end", "on_validation_end", "on_train_epoch_end", "on_train_end")

    def __init__(self, checkpoints: Checkpoints) -> None:
        self.requests: dict[str, bool] = {}
        """The paths to save to, and whether the weights are enough for each."""
        self.removals: list[AnyPath] = []
        self.preemption: Preemption | None = None
        self._checkpoints = checkpoints

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        # A run that resumes from an epoch's last batch skips the end of that epoch.
        may_stop = not trainer.fit_loop._should_accumulate() and not trainer.is_last_batch
        self._save_and_stop_if_preempted(trainer, may_stop=may_stop)

    def _save_and_stop_if_preempted(self, trainer: Any, *, may_stop: bool) -> None:
        if not (may_stop and self.preemption and self.preemption.due()):
            self.save(trainer)
            return
        callback = trainer._model_checkpoints()[0]
        last = callback.format_checkpoint_name({}, callback.CHECKPOINT_NAME_LAST)
        callback.last_model_path = callback.last_model_path or last
        callback._last_global_step_saved = trainer.global_step
        self.requests[callback.last_model_path] = False
        self.save(trainer)
        _integration.stop_if_preempted(self.preemption, self._checkpoints)

    def on_validation_end(self, trainer: Any, *_: Any) -> None:
        self.save(trainer)

    def on_train_epoch_end(self, trainer: Any, *_: Any) -> None:
        self._save_and_stop_if_preempted(trainer, may_stop=True)

    def on_train_end(self, trainer: Any, *_: Any) -> None:
        self.save(trainer)

    def on_exception(self, trainer: Any, *_: Any) -> None:
        # The other ranks may have had no exception, so what is still to be saved is given up.
        trainer._forget_checkpoints()
        self._checkpoints.wait()

    def save(self, trainer: Any) -> None:
        requests, removals, self.requests, self.removals = self.requests, self.removals, {}, []

        def rotate() -> None:
            for path in removals:
                type(trainer.strategy).remove_checkpoint(trainer.strategy, path)

        if not requests:
            if removals:
                rotate()
                self._checkpoints.prune()
            return
        for callback in trainer._model_checkpoints():
            if callback.save_last == "link" and callback._last_checkpoint_saved in requests:
                requests.setdefault(callback.last_model_path, True)
        with _without_gathering(trainer.strategy):
            content = trainer._checkpoint_connector.dump_checkpoint(all(requests.values()))
        state: dict[str, Any] = {
            name: LowestRank(content.pop(key)) for key, name in _TENSORS.items() if key in content
        }
        if trainer.is_global_zero:
            state["lightning"] = _integration.pickled(content)
        elif not _is_sharded(trainer) and not all(state.get("optimizer", LowestRank([])).value):
            del state["optimizer"]  # ZeroRedundancyOptimizer has gathered its state on rank 0.
        paths = [trainer._own_path(path) for path in requests if path]
        metrics = _integration.metrics_of(trainer.callback_metrics)
        self._checkpoints.save(paths, trainer.global_step, state, metrics=metrics, rotate=rotate)


class TrainerMixin(_integration.MixinBase):
    """Put this before a subclass of Lightning's Trainer: `class Mine(TrainerMixin, Theirs)`.

    `store_options` are those of `Store`. `preemption` is True, or the options of `Preemption`.
    """

    def __init__(
        self,
        *args: Any,
        store_options: Mapping[str, Any] | None = None,
        preemption: _integration.PreemptionChoice = False,
        **kwargs: Any,
    ) -> None:
        _integration.check_release("lightning")
        super().__init__(*args, **kwargs)
        self.checkpoints: Checkpoints | None = None
        """Open during `fit`, and during the other stages if they load a checkpoint."""
        self._store_options = store_options or {}
        self._preemption = preemption
        self._saver: _Saver | None = None
        self._given_folders: dict[ModelCheckpoint, Any] = {}
        self._own_folders: dict[str, str] = {}
        self._checkpoint_connector = _Connector(self)

    def save_checkpoint(
        self, filepath: AnyPath, weights_only: bool | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """What ModelCheckpoint saves goes to the store. Any other call writes a stock file."""
        callbacks = self._model_checkpoints()
        if self._saver and any(_asks_for(each, filepath) for each in callbacks):
            self._own_path(filepath).parent.mkdir(parents=True, exist_ok=True)  # For a link to it.
            self._saver.requests[str(filepath)] = bool(weights_only)
            if self.lightning_module._current_fx_name not in _Saver.HOOKS:
                self._saver.save(self)
        else:
            super().save_checkpoint(filepath, weights_only, *args, **kwargs)

    def export_checkpoint(self, path: AnyPath, output: AnyPath | None = None) -> None:
        """Write the checkpoint at `path` as a file for `load_from_checkpoint`, by default in place
        of its placeholder. Collective. Rank 0 writes it, and needs the memory for all of it."""
        with contextlib.ExitStack() as stack:
            own = self._own_path(path)
            checkpoints = self.checkpoints or stack.enter_context(self._new_checkpoints(own.parent))
            checkpoint = stack.enter_context(checkpoints.find(own))
            if checkpoint is None and output is not None:
                raise InvalidError(f"{path} is an ordinary file already")
            if checkpoint is None:
                return
            content = _read_whole(checkpoint, False, wanted=self.is_global_zero, peek=True)
            if self.is_global_zero:
                target = Path(output or path)
                draft = target.with_name(f".{target.name}.new")
                torch.save(content, draft)
                draft.replace(target)
        self.strategy.barrier()

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        for callback in self._model_checkpoints():
            self._given_folders.setdefault(callback, callback.dirpath)
        self._forget_checkpoints()
        results = super()._run(*args, **kwargs)
        if self._saver:
            self._export_final_checkpoints()
        if self.checkpoints:
            self.checkpoints.close()
        self._forget_checkpoints()
        return results

    def _run_stage(self) -> Any:
        # This replaces Lightning's handler of SIGTERM, which hangs unless every rank gets it.
        preemption = _integration.watch_for(self._preemption) if self._saver else None
        with preemption or contextlib.nullcontext():
            if self._saver:
                self._saver.preemption = preemption
            return super()._run_stage()

    def _forget_checkpoints(self) -> None:
        if self._saver:
            self.callbacks[:] = [each for each in self.callbacks if each is not self._saver]
            del self.strategy.remove_checkpoint
        self.checkpoints = self._saver = None

    def _model_checkpoints(self) -> list[ModelCheckpoint]:
        return [each for each in self.callbacks if isinstance(each, ModelCheckpoint)]

    def _unsupported_setting(self) -> str | None:
        strategy = self.strategy
        if type(strategy).save_checkpoint not in _KNOWN_SAVES:
            return f"Lightning's {type(strategy).__name__}"
        if type(strategy.checkpoint_io) is not TorchCheckpointIO:
            return f"the plug-in {type(strategy.checkpoint_io).__name__}"
        if any("://" in str(each.dirpath) for each in self._model_checkpoints()):
            return "a URL as the folder for checkpoints (pass it as the store's archive)"
        return None

    def _new_checkpoints(self, folder: AnyPath) -> Checkpoints:
        callbacks = self._model_checkpoints()
        if callbacks and callbacks[0].dirpath:
            folder = self._own_path(callbacks[0].dirpath)
        return Checkpoints(folder, placeholders=_PLACEHOLDERS, **self._store_options)

    def _open_checkpoints(self) -> None:
        fitting = self.state.fn == TrainerFn.FITTING
        if setting := self._unsupported_setting():
            if fitting:
                _integration.warn_unsupported(setting)
            return
        # ModelCheckpoint has taken rank 0's folder on every rank.
        given = [self.default_root_dir, *self._given_folders.values()]
        own = [os.path.realpath(folder) for folder in given if folder]
        self._own_folders = dict(zip(self.strategy.broadcast(own), own, strict=True))
        self.checkpoints = self._new_checkpoints(self.default_root_dir)
        if fitting and self._model_checkpoints():
            self._remove_unfinished(self.checkpoints)
            self._saver = _Saver(self.checkpoints)
            self.callbacks.append(self._saver)
            self.strategy.remove_checkpoint = self._remove_after_saving
            if any(getattr(logger, "_log_model", False) for logger in self.loggers):
                warn("with log_model, the logger uploads placeholders and not checkpoints")
        elif fitting and self._preemption:
            raise InvalidError("preemption needs a ModelCheckpoint callback, for its folder")

    def _remove_unfinished(self, checkpoints: Checkpoints) -> None:
        """Lightning takes every file for a whole checkpoint."""
        files = checkpoints.folder.glob(f"*{self._model_checkpoints()[0].FILE_EXTENSION}")
        for file in filter(
            checkpoints.is_unfinished, files if checkpoints.writes_placeholders else ()
        ):
            warn(f"removing the placeholder {file}: the store has no such checkpoint")
            file.unlink(missing_ok=True)
        self.strategy.barrier()

    def _remove_after_saving(self, path: AnyPath) -> None:
        assert self._saver
        self._saver.removals.append(path)

    def _own_path(self, path: AnyPath) -> Path:
        """This rank's counterpart of one of rank 0's paths."""
        path = Path(path).parent.resolve() / Path(path).name
        for theirs in sorted(self._own_folders, key=len, reverse=True):
            if path.is_relative_to(theirs):
                return self._own_folders[theirs] / path.relative_to(theirs)
        return path

    def _export_final_checkpoints(self) -> None:
        """Let `load_from_checkpoint` open the best and the last, as it could the stock ones."""
        if _is_sharded(self) and self.strategy._save_distributed_checkpoint:
            return
        callbacks = self._model_checkpoints()
        paths = {
            path for each in callbacks for path in (each.best_model_path, each.last_model_path)
        }
        for path in self.strategy.broadcast(sorted(filter(os.path.exists, paths))):
            self.export_checkpoint(path)


def _asks_for(callback: ModelCheckpoint, path: AnyPath) -> bool:
    """ModelCheckpoint notes a path in its state before it saves there."""
    return path in (callback.best_model_path, callback.last_model_path, *callback.best_k_models)


class Trainer(TrainerMixin, pl.Trainer):
    """Takes the arguments of Lightning's Trainer, and those of `TrainerMixin`."""
