"""Accelerate's Accelerator, with its checkpoints in a store. See docs/trainers.md."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import accelerate
from accelerate.utils import DistributedType

from . import _integration, _zero
from ._checkpoints import Checkpoint, Checkpoints, absolute
from ._errors import MismatchError, NotFoundError, UnsupportedError
from ._markers import RNG, LowestRank, PerRank
from ._options import AnyPath
from ._placeholders import Placeholders

__all__ = ["Accelerator", "AcceleratorMixin"]

_PLACEHOLDERS = Placeholders(
    stock_files=("random_states_*.pkl",),
    stock_data=("model*.safetensors", "pytorch_model*.bin", "optimizer*.bin"),
)
_SHARDED = (DistributedType.DEEPSPEED, DistributedType.FSDP)
_NUMBERED = re.compile(r"(^|[-_=.]|step|epoch|iter|ckpt|checkpoint)\d+$")


def _named(kind: str, things: list[Any]) -> dict[str, Any]:
    """Named as the stock files are: "model", "model_1" and so on."""
    return {f"{kind}_{i}" if i else kind: thing for i, thing in enumerate(things)}


def _number(path: Path) -> int:
    return int(path.name.removeprefix("checkpoint_"))


class AcceleratorMixin(_integration.MixinBase):
    """Put this before a subclass of Accelerator: `class Mine(AcceleratorMixin, Theirs)`.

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
        _integration.check_release("accelerate")
        super().__init__(*args, **kwargs)
        self.checkpoints: Checkpoints | None = None
        """Those of the folder that was last saved to or loaded from."""
        # The stock class pickles registered objects, whatever they hold.
        self._store_options = {"allow_pickle": True, **(store_options or {})}
        self._preemption = _integration.watch_for(preemption)
        self._optimizer_steps = 0
        self._logged: dict[str, Any] = {}

    def preempted(self) -> bool:
        """Whether to call `save_state` now, which will then end the job. Collective, and cheap."""
        return self._preemption is not None and self._preemption.due()

    def prepare_optimizer(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._optimizers and hasattr(optimizer, "_optimizer_step_post_hooks"):
            optimizer.register_step_post_hook(self._count_step)
        return super().prepare_optimizer(optimizer, *args, **kwargs)

    def _count_step(self, *_: object) -> None:
        self._optimizer_steps += 1

    def log(self, values: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        self._logged |= values
        super().log(values, *args, **kwargs)

    def save_state(self, output_dir: AnyPath | None = None, *args: Any, **kwargs: Any) -> Any:
        """As the stock method, but in the background. Every rank must call it."""
        if setting := self._unsupported_setting():
            _integration.warn_unsupported(setting)
            return super().save_state(output_dir, *args, **kwargs)
        automatic = self.project_configuration.automatic_checkpoint_naming
        if automatic:
            output_dir = self._automatic_folder() / f"checkpoint_{self.save_iteration}"
        if output_dir is None:
            raise ValueError("No output_dir provided and automatic checkpoint naming is disabled.")
        path = Path(output_dir)
        checkpoints = self._open(path)
        if automatic and checkpoints.agree(path if absolute(path) in self._numbered() else None):
            raise ValueError(
                f"Checkpoint directory {path} already exists. Load it, or set "
                "`project_configuration.iteration` to the number to start with."
            )
        checkpoints.reserve(path)
        metrics, self._logged = _integration.metrics_of(self._logged), {}
        if engine := self._engine():
            self._optimizer_steps = engine.global_steps
        state = self._models_to_save(path, **kwargs) | self._other_state()
        rotate = self._rotate if automatic else None
        checkpoints.save(path, self._optimizer_steps, state, metrics=metrics, rotate=rotate)
        self.project_configuration.iteration += 1
        _integration.stop_if_preempted(self._preemption, checkpoints)
        return path

    def load_state(
        self, input_dir: AnyPath | None = None, load_kwargs: Any = None, **model_options: Any
    ) -> None:
        """As the stock method. Every rank must call it."""
        automatic = self.project_configuration.automatic_checkpoint_naming
        if input_dir is None and not automatic:
            raise ValueError("No input_dir provided and automatic checkpoint naming is disabled.")
        checkpoints = self._open(self._automatic_folder() if automatic else Path(input_dir or ""))
        path = checkpoints.agree(input_dir or max(self._numbered(), key=_number, default=None))
        if path is None:
            raise FileNotFoundError(f"there is no checkpoint in {self._automatic_folder()}")
        try:
            with checkpoints.find(path) as checkpoint:
                if checkpoint:
                    self._load(checkpoint, path, strict=model_options.get("strict", True))
                else:
                    super().load_state(str(path), load_kwargs, **model_options)
        except NotFoundError as error:
            # Scripts catch the stock class's error to tell that there is nothing to resume.
            if checkpoints.paths() or path.exists():
                raise
            raise ValueError(f"Tried to find {path} but folder does not exist") from error
        if automatic and path in self._numbered():
            self.project_configuration.iteration = max(self.save_iteration, _number(path) + 1)

    def end_training(self) -> None:
        if self.checkpoints:
            self.checkpoints.prune()
            self.checkpoints.close()
            self.checkpoints = None
        if self._preemption:
            self._preemption.close()
            self._preemption = None
        super().end_training()

    def _engine(self) -> Any:
        return self._models[0] if self.distributed_type == DistributedType.DEEPSPEED else None

    def _unsupported_setting(self) -> str | None:
        if self.distributed_type in (DistributedType.XLA, DistributedType.MEGATRON_LM):
            return f"{self.distributed_type.value} in Accelerate"
        if self.distributed_type == DistributedType.FSDP and not self.is_fsdp2:
            return "FSDP 1 in Accelerate"
        if self.distributed_type == DistributedType.DEEPSPEED and len(self._models) != 1:
            return "other than one DeepSpeed model in Accelerate"
        return _zero.unsupported_setting(self._engine()) if self._engine() else None

    # Where checkpoints go.

    def _open(self, path: Path) -> Checkpoints:
        """The store is in the project's folder if the checkpoint is, beside a numbered series such
        as "step_100", and otherwise in the checkpoint's own folder."""
        path = absolute(path)
        folder = path.parent if _NUMBERED.search(path.name) else path
        if self.project_dir and path.is_relative_to(absolute(self.project_dir)):
            folder = absolute(self.project_dir)
        self.checkpoints = _integration.reopen(
            self.checkpoints, folder, _PLACEHOLDERS, self._store_options
        )
        return self.checkpoints

    def _automatic_folder(self) -> Path:
        return absolute(self.project_dir) / "checkpoints"

    def _numbered(self) -> list[Path]:
        """The automatically named checkpoints, stock ones too."""
        assert self.checkpoints
        found = self._automatic_folder().glob("checkpoint_*")
        numbered = (path for path in found if re.fullmatch(r"checkpoint_\d+", path.name))
        return [path for path in numbered if not self.checkpoints.is_unfinished(path)]

    def _rotate(self) -> None:
        limit = self.project_configuration.total_limit
        if limit is not None and self.is_main_process:
            for path in sorted(self._numbered(), key=_number)[: -max(limit, 1)]:
                shutil.rmtree(path)

    # What they hold.

    def _models_to_save(
        self, path: Path, *, exclude_frozen_parameters: bool = False, **_: Any
    ) -> dict[str, Any]:
        """A hook may change the weights, or take them out of the list to save them itself."""
        hooks = self._save_model_state_pre_hook.values()
        is_plain = self.distributed_type not in _SHARDED
        weights = [model.state_dict() for model in self._models] if hooks and is_plain else []
        for hook in hooks:
            hook(self._models, weights, str(path))
        if engine := self._engine():
            state = _zero.state_to_save(engine, frozen=not exclude_frozen_parameters)
        else:
            models = [LowestRank(each) for each in weights] if hooks and is_plain else self._models
            state = _named("model", models) | _named("optimizer", self._optimizers)
        if self._models and _integration.is_rank_0():
            state |= _integration.config_of(self.unwrap_model(self._models[0]))
        return state

    def _other_state(self) -> dict[str, Any]:
        loaders = [
            each for each in self._dataloaders if getattr(each, "use_stateful_dataloader", False)
        ]
        return {
            **_named("scheduler", [LowestRank(each) for each in self._schedulers]),
            **_named("custom", [LowestRank(each) for each in self._custom_objects]),
            **_named("dataloader", [PerRank(each) for each in loaders]),
            **({"scaler": self.scaler} if self.scaler else {}),
            "rng": RNG(),
            "step": LowestRank(self.step),
        }

    def _load(self, checkpoint: Checkpoint, path: Path, *, strict: bool) -> None:
        if setting := self._unsupported_setting():
            raise UnsupportedError(f"cannot load {path} with {setting}")
        saved = sum(re.fullmatch(r"custom(_\d+)?", part) is not None for part in checkpoint.parts())
        if saved > len(self._custom_objects):
            raise MismatchError(
                f"{path} holds {saved} registered objects, and {len(self._custom_objects)} are "
                "registered now"
            )
        is_plain = self.distributed_type not in _SHARDED
        models = list(self._models) if is_plain else []
        for hook in self._load_model_state_pre_hook.values():
            hook(models, str(path))
        state = self._other_state()
        if engine := self._engine():
            _zero.load(engine, checkpoint, state, strict=strict)
        else:
            state |= _named("model", models if is_plain else self._models)
            state |= _named("optimizer", self._optimizers)
            checkpoint.load(state, cast=True, allow_missing=not strict)
        self.step = state["step"].value
        self._optimizer_steps = checkpoint.version.iteration


class Accelerator(AcceleratorMixin, accelerate.Accelerator):
    """Takes the arguments of Accelerate's Accelerator, and those of `AcceleratorMixin`."""
