"""DeepSpeed's engine, with its checkpoints in a store. See docs/trainers.md."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import deepspeed

from . import _integration, _zero
from ._checkpoints import Checkpoint, Checkpoints
from ._errors import UnsupportedError
from ._markers import LowestRank, PerRank
from ._options import AnyPath
from ._placeholders import Placeholders, write_whole
from ._preemption import Preemption

__all__ = ["attach", "initialize"]

_PLACEHOLDERS = Placeholders(stock_files=("*_states.pt",))


def initialize(
    *args: Any,
    store_options: Mapping[str, Any] | None = None,
    preemption: _integration.PreemptionChoice = False,
    **kwargs: Any,
) -> Any:
    """Takes the arguments of `deepspeed.initialize` and of `attach`, and returns what it does."""
    made = deepspeed.initialize(*args, **kwargs)
    attach(made[0], store_options=store_options, preemption=preemption)
    return made


def attach(
    engine: Any,
    *,
    store_options: Mapping[str, Any] | None = None,
    preemption: _integration.PreemptionChoice = False,
) -> None:
    """Make an engine's `save_checkpoint` and `load_checkpoint` use Cairn. Collective.

    `store_options` are those of `Store`, and `allow_pickle`. `preemption` is True, or the options
    of `Preemption`.
    """
    _integration.check_release("deepspeed")
    engine.__class__ = type(type(engine).__name__, (_EngineMixin, type(engine)), {})
    engine.checkpoints = None
    # The stock engine pickles the client's state, whatever it holds.
    engine._store_options = {"allow_pickle": True, **(store_options or {})}
    engine._preemption = _integration.watch_for(preemption)
    if setting := _zero.unsupported_setting(engine):
        _integration.warn_unsupported(setting)


class _EngineMixin(_integration.MixinBase):
    checkpoints: Checkpoints | None
    """Those of the folder that was last saved to or loaded from."""
    _store_options: dict[str, Any]
    _preemption: Preemption | None

    def preempted(self) -> bool:
        """Whether to call `save_checkpoint` now, which then ends the job. Collective, and cheap."""
        return self._preemption is not None and self._preemption.due()

    def save_checkpoint(
        self,
        save_dir: AnyPath,
        tag: object = None,
        client_state: Mapping[str, Any] | None = None,
        save_latest: bool = True,
        exclude_frozen_parameters: bool = False,
    ) -> bool:
        """As the stock method, but in the background."""
        client_state = client_state or {}
        checkpoints = self._open(save_dir)
        if _zero.unsupported_setting(self):
            super().save_checkpoint(
                save_dir, tag, client_state, save_latest, exclude_frozen_parameters
            )
        else:
            name = f"global_step{self.global_steps}" if tag is None else str(tag)
            state = _zero.state_to_save(self, frozen=not exclude_frozen_parameters)
            state |= self._scheduler_state()
            state["client"] = PerRank(_integration.pickled(dict(client_state)))
            state["client_is_per_rank"] = self.zero_optimization_partition_weights()
            if self.global_rank == 0:
                state |= _integration.config_of(self.module)
            metrics = _integration.metrics_of(client_state)
            checkpoints.save(checkpoints.folder / name, self.global_steps, state, metrics=metrics)
            if save_latest and checkpoints.writes_placeholders:
                write_whole(checkpoints.folder / "latest", name.encode())
        _integration.stop_if_preempted(self._preemption, checkpoints)
        return True

    def load_checkpoint(
        self,
        load_dir: AnyPath,
        tag: object = None,
        load_module_strict: bool = True,
        load_optimizer_states: bool = True,
        load_lr_scheduler_states: bool = True,
        load_module_only: bool = False,
        custom_load_fn: Any = None,
    ) -> Any:
        """As the stock method, from any stage and any number of ranks."""
        checkpoints = self._open(load_dir)
        path = self._latest(checkpoints) if tag is None else checkpoints.folder / str(tag)
        stock_arguments = (
            load_module_strict,
            load_optimizer_states,
            load_lr_scheduler_states,
            load_module_only,
            custom_load_fn,
        )
        if path is None or not checkpoints.agree(
            path if path.exists() or checkpoints.is_unfinished(path) else None
        ):
            return super().load_checkpoint(load_dir, tag, *stock_arguments)
        with checkpoints.find(path) as checkpoint:
            if checkpoint is None:
                name = str(path.relative_to(checkpoints.folder))
                return super().load_checkpoint(load_dir, name, *stock_arguments)
            if setting := "custom_load_fn" if custom_load_fn else _zero.unsupported_setting(self):
                raise UnsupportedError(f"cannot load {path} with {setting}")
            wants_scheduler = load_lr_scheduler_states and not load_module_only
            client_state = self._client_state(checkpoint)
            _zero.load(
                self,
                checkpoint,
                self._scheduler_state() if wants_scheduler else {},
                optimizer=load_optimizer_states and not load_module_only,
                counters=not load_module_only,
                strict=load_module_strict,
            )
            return str(path), client_state

    def _open(self, folder: AnyPath) -> Checkpoints:
        self.checkpoints = _integration.reopen(
            self.checkpoints, Path(folder), _PLACEHOLDERS, self._store_options
        )
        return self.checkpoints

    def _scheduler_state(self) -> dict[str, Any]:
        return {"scheduler": LowestRank(self.lr_scheduler)} if self.lr_scheduler else {}

    def _client_state(self, checkpoint: Checkpoint) -> Any:
        """The stock engine gives each rank its own at stage 3, and otherwise that of rank 0."""
        same_ranks = checkpoint.version.ranks == self.world_size
        is_own = checkpoint.read("client_is_per_rank") and same_ranks
        raw = checkpoint.read("client", per_rank="own" if is_own else 0)
        return _integration.unpickled(raw, weights_only=not checkpoint.allow_pickle)

    @staticmethod
    def _latest(checkpoints: Checkpoints) -> Path | None:
        """The file "latest" decides, unless what it names is not there or nodes missed saves."""
        file = checkpoints.folder / "latest"
        named = checkpoints.folder / file.read_text().strip() if file.is_file() else None
        named = checkpoints.agree(named)
        is_gone = named and (
            checkpoints.is_unfinished(named) or (checkpoints.paths() and not named.exists())
        )
        if checkpoints.restored or checkpoints.agree(named if is_gone else None):
            return checkpoints.paths()[-1] if checkpoints.paths() else None
        return named
