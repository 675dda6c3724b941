"""Transformers' Trainer, with its checkpoints in a store. See docs/trainers.md."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_jit_checkpoint import JITCheckpointCallback
from transformers.trainer_utils import (
    PREFIX_CHECKPOINT_DIR,
    _is_peft_model,
    rotate_checkpoints,
    sort_checkpoints,
)
from transformers.utils import is_sagemaker_mp_enabled, is_torch_xla_available

from . import _integration, _zero
from ._checkpoints import Checkpoint, Checkpoints
from ._errors import UnsupportedError
from ._handle import warn
from ._markers import RNG, LowestRank, PerRank
from ._placeholders import Placeholders, write_whole
from ._preemption import Preemption

__all__ = ["Trainer", "TrainerMixin"]

_PLACEHOLDERS = Placeholders(
    stock_files=("rng_state*.pth", "scheduler.pt"), stock_data=("optimizer.pt",)
)


class _SaveWhenPreempted(transformers.TrainerCallback):
    def __init__(self, preemption: Preemption, checkpoints: Checkpoints) -> None:
        self._preemption = preemption
        self._checkpoints = checkpoints

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_save |= self._preemption.due()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # A run that resumes from its last step takes one step more.
        if not control.should_training_stop:
            _integration.stop_if_preempted(self._preemption, self._checkpoints)


def _adapter_state(model: Any) -> dict[str, Any]:
    """A PEFT model's tensors without the frozen base, which the script loads anyway."""
    buffers = dict(model.named_buffers())
    return {
        name: LowestRank(tensor.detach()) if name in buffers else tensor.detach()
        for name, tensor in model.state_dict(keep_vars=True).items()
        if name in buffers
        or getattr(tensor, "requires_grad", False)
        or not model.peft_config.keys().isdisjoint(name.split("."))
    }


class TrainerMixin(_integration.MixinBase):
    """Put this before a subclass of Transformers' Trainer: `class Mine(TrainerMixin, SFTTrainer)`.

    `store_options` are those of `Store`, and `allow_pickle`. `preemption` is True, or the options
    of `Preemption`.
    """

    def __init__(
        self,
        *args: Any,
        store_options: Mapping[str, Any] | None = None,
        preemption: _integration.PreemptionChoice = False,
        **kwargs: Any,
    ) -> None:
        _integration.check_release("transformers")
        self.checkpoints: Checkpoints | None = None
        """Open during `train`."""
        self._store_options = store_options or {}
        self._resuming: Checkpoint | None = None
        self._resumed_rng: PerRank[Any] | None = None
        self._in_checkpoint = self._needs_model_files = False
        self._logs_recorded = 0
        super().__init__(*args, **kwargs)
        self._preemption = preemption or self.args.enable_jit_checkpoint

    def train(
        self, resume_from_checkpoint: Any = None, trial: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if setting := self._unsupported_setting(trial):
            _integration.warn_unsupported(setting)
            return super().train(resume_from_checkpoint, trial, *args, **kwargs)
        if self.args.push_to_hub and "checkpoint" in self.args.hub_strategy:
            warn(f"with hub_strategy={self.args.hub_strategy.value!r} the Hub gets only the model")
        checkpoints = Checkpoints(
            self.args.output_dir, placeholders=_PLACEHOLDERS, **self._store_options
        )
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, self, "checkpoints", None)
            stack.callback(setattr, self, "_resuming", None)
            stack.callback(checkpoints.wait)
            self.checkpoints = checkpoints
            # The stock callback would save on only the rank that got the signal.
            self.pop_callback(JITCheckpointCallback)
            preemption = _integration.watch_for(self._preemption)
            if preemption:
                callback = _SaveWhenPreempted(stack.enter_context(preemption), checkpoints)
                self.add_callback(callback)
                stack.callback(self.remove_callback, callback)
            path = self._path_to_resume(checkpoints, resume_from_checkpoint)
            self._resuming = stack.enter_context(checkpoints.find(path)) if path else None
            if path and self._resuming:
                self._write_trainer_state(self._resuming, path)
            output = super().train(path and str(path), trial, *args, **kwargs)
            checkpoints.prune()
            is_preempted = preemption is not None and preemption.due()
        checkpoints.close(archive=is_preempted)
        return output

    def _unsupported_setting(self, trial: Any) -> str | None:
        if trial is not None or self.hp_search_backend is not None:
            return "hyperparameter search"
        if is_torch_xla_available() or is_sagemaker_mp_enabled():
            return "XLA or SageMaker's model parallelism"
        if self.is_fsdp_enabled and not self.accelerator.is_fsdp2:
            return "FSDP 1 in Transformers"
        return None

    def _checkpoint_path(self, step: int) -> Path:
        return Path(self.args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{step}")

    def _weights(self) -> Any:
        return _adapter_state(self.model) if _is_peft_model(self.model) else self.model

    def _progress_state(self) -> dict[str, Any]:
        state = {"scheduler": LowestRank(self.lr_scheduler), "rng": RNG()}
        return state | ({"scaler": self.accelerator.scaler} if self.accelerator.scaler else {})

    # Saving. The stock method still does the bookkeeping, and writes trainer_state.json.

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if self.checkpoints is None:
            super()._save_checkpoint(model, trial)
            return
        path, limit = self._checkpoint_path(self.state.global_step), self.args.save_total_limit
        # An upload to the Hub takes the model's files from the folder, and old ones must not stay.
        has_model_files = self.checkpoints.agree(path if any(path.glob("*.safetensors")) else None)
        self._needs_model_files = self.args.push_to_hub or has_model_files is not None
        self.checkpoints.reserve(path)
        try:
            self._in_checkpoint, self.args.save_total_limit = True, None
            super()._save_checkpoint(model, trial)
        finally:
            self._in_checkpoint, self.args.save_total_limit = False, limit

        def rotate() -> None:
            if self.args.should_save:
                best = self.state.best_model_checkpoint
                rotate_checkpoints(self.args.output_dir, limit, best, use_mtime=True)

        state, metrics = self._state_to_save(path), self._new_metrics()
        self.checkpoints.save(path, self.state.global_step, state, metrics=metrics, rotate=rotate)

    def _state_to_save(self, path: Path) -> dict[str, Any]:
        whole = not self.args.save_only_model
        if self.is_deepspeed_enabled:
            frozen = not _is_peft_model(self.model)
            state = _zero.state_to_save(self.model_wrapped, optimizer=whole, frozen=frozen)
        else:
            state = {"model": self._weights()} | ({"optimizer": self.optimizer} if whole else {})
        if _integration.is_rank_0():
            state["trainer_state"] = (path / TRAINER_STATE_NAME).read_bytes()
            state |= {} if _is_peft_model(self.model) else _integration.config_of(self.model)
        return state | (self._progress_state() if whole else {})

    def _new_metrics(self) -> dict[str, float]:
        """What was logged since the last save. An earlier step's evaluation is of other weights."""
        logs = self.state.log_history[self._logs_recorded :]
        self._logs_recorded = len(self.state.log_history)
        return _integration.metrics_of(
            {
                name: value
                for log in logs
                for name, value in log.items()
                if name != "step"
                and (log["step"] == self.state.global_step or not name.startswith("eval_"))
            }
        )

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        if not self._in_checkpoint or self._needs_model_files:
            super().save_model(*args, **kwargs)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if not self._in_checkpoint:
            super()._save_optimizer_and_scheduler(output_dir)

    def _save_scaler(self, output_dir: str) -> None:
        if not self._in_checkpoint:
            super()._save_scaler(output_dir)

    def _save_rng_state(self, output_dir: str) -> None:
        if not self._in_checkpoint:
            super()._save_rng_state(output_dir)

    # Resuming. All is loaded at once, when the model is wrapped and the optimizer exists.

    def _path_to_resume(self, checkpoints: Checkpoints, request: Any) -> Path | None:
        if request is True:
            path = checkpoints.agree(self._newest(checkpoints))
            if path is None:
                raise ValueError(
                    f"No valid checkpoint found in output directory ({checkpoints.folder})"
                )
            return path
        path = checkpoints.agree(request or None)
        # On new nodes, get_last_checkpoint() finds nothing until the store has been opened.
        if path is None and request is None and checkpoints.was_empty:
            warn(
                f"{checkpoints.folder} was empty, but the store has {checkpoints.paths()[-1]}; "
                "training resumes from that, unless resume_from_checkpoint is False"
            )
            return checkpoints.paths()[-1]
        if path is None and checkpoints.paths():
            warn(
                f"training starts afresh, although there is {checkpoints.paths()[-1]}; "
                "pass resume_from_checkpoint=True to continue from it"
            )
        # get_last_checkpoint() also finds the placeholder of a save that a kill cut short.
        if checkpoints.agree(path if path and checkpoints.is_unfinished(path) else None):
            newest = self._path_to_resume(checkpoints, True)
            warn(f"the save of {path} did not finish or was rolled back; resuming from {newest}")
            return newest
        return path

    @staticmethod
    def _newest(checkpoints: Checkpoints) -> Path | None:
        found = [Path(path) for path in sort_checkpoints(str(checkpoints.folder))]
        usable = [path for path in found if not checkpoints.is_unfinished(path)]
        if checkpoints.paths() and not (usable and _PLACEHOLDERS.is_stock(usable[-1])):
            return checkpoints.paths()[-1]
        return usable[-1] if usable else None

    @staticmethod
    def _write_trainer_state(checkpoint: Checkpoint, path: Path) -> None:
        """The stock code reads this file on every rank."""
        file, content = path / TRAINER_STATE_NAME, checkpoint.read("trainer_state")
        if not file.is_file() or file.read_bytes() != content:
            write_whole(file, content)

    def _load_from_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        if not self._resuming:
            super()._load_from_checkpoint(*args, **kwargs)

    def _prepare_for_training(self, max_steps: int, dataloader: Any, resume_from: Any) -> Any:
        stock_path = None if self._resuming else resume_from
        prepared = super()._prepare_for_training(max_steps, dataloader, stock_path)
        self._logs_recorded = len(self.state.log_history)
        if (
            self.checkpoints
            and self.is_deepspeed_enabled
            and (setting := _zero.unsupported_setting(self.model_wrapped))
        ):
            if self._resuming:
                raise UnsupportedError(f"cannot resume from {resume_from} with {setting}")
            _integration.warn_unsupported(setting)
            self.checkpoints = None
        if self._resuming:
            self._resume(self._resuming)
        return prepared

    def _resume(self, checkpoint: Checkpoint) -> None:
        whole = "optimizer" in checkpoint.parts()
        if not whole:
            warn("the checkpoint was saved with save_only_model, so the optimizer starts afresh")
        # The stock loop restores the generators later, after it has skipped the data.
        rng = RNG()
        before = rng.state_dict()
        self._load_model(checkpoint, self._progress_state() if whole else {}, optimizer=whole)
        same_ranks = checkpoint.version.ranks == self.args.world_size
        self._resumed_rng = rng.state_dict() if whole and same_ranks else None
        rng.load_state_dict(before)

    def _load_model(
        self, checkpoint: Checkpoint, rest: dict[str, Any], *, optimizer: bool, peek: bool = False
    ) -> None:
        if self.is_deepspeed_enabled:
            frozen = not _is_peft_model(self.model)
            _zero.load(
                self.model_wrapped, checkpoint, rest, optimizer=optimizer, frozen=frozen, peek=peek
            )
        else:
            state = {"model": self._weights()} | (
                {"optimizer": self.optimizer} if optimizer else {}
            )
            checkpoint.load(state | rest, cast=True, peek=peek)

    def _load_rng_state(self, checkpoint: str | None) -> None:
        if not self._resuming:
            super()._load_rng_state(checkpoint)
        elif self._resumed_rng:
            RNG().load_state_dict(self._resumed_rng)

    # The end of training.

    def _finalize_training(self, *args: Any, **kwargs: Any) -> Any:
        if self.checkpoints:
            # Only ranks that saw the best checkpoint's folder know of it, and all must load it.
            best = self.state.best_model_checkpoint if self.is_world_process_zero() else None
            path = self.checkpoints.agree(best)
            self.state.best_model_checkpoint = best or (path and str(path))
            last = self._checkpoint_path(self.state.global_step)
            if self.checkpoints.has_saved and self.checkpoints.paths()[-1:] == [last.resolve()]:
                self._write_model_files(last)
        return super()._finalize_training(*args, **kwargs)

    def _load_best_model(self) -> None:
        if self.checkpoints:
            path = Path(self.state.best_model_checkpoint)
            with self.checkpoints.find(path) as best:
                if best:
                    self._load_model(best, {}, optimizer=False, peek=True)
                    self._write_model_files(path)
                    return
        super()._load_best_model()

    def _write_model_files(self, path: Path) -> None:
        """Let `from_pretrained` open the checkpoint of the model that training ends with."""
        assert self.checkpoints
        is_sharded = self.is_deepspeed_enabled or self.is_fsdp_enabled
        if not is_sharded and path.resolve() in self.checkpoints.paths():
            self.save_model(str(path), _internal_call=True)


class Trainer(TrainerMixin, transformers.Trainer):
    """Takes the arguments of Transformers' Trainer, and those of `TrainerMixin`."""
