"""A DeepSpeed engine's model and optimizer as a state, under parameter names and with no gathering.

ZeRO keeps each rank's share of the fp32 master weights in a few flat tensors, and the optimizer
sees only those. Here each parameter's range in them becomes a shard of "model.NAME", and the same
range of a moment a shard of "optimizer.state.NAME.exp_avg". So nothing that is saved depends on the
stage or the number of ranks. The 16-bit weights are not saved: they are the masters, rounded.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ._checkpoints import Checkpoint
from ._errors import MismatchError, UnsupportedError
from ._markers import FlatShard, LowestRank
from ._results import TensorInfo

# The ZeRO optimizers of stages 1 and 2, and their attributes for the groups of parameters and for
# the flat tensor that each group lies in.
_FLAT_GROUPS = {
    "DeepSpeedZeroOptimizer": ("bit16_groups", "bit16_groups_flat"),
    "BF16_Optimizer": ("bf16_groups", "bf16_groups_flat"),
}
_STAGE_3 = "DeepSpeedZeroOptimizer_Stage3"
_COUNTERS = ("global_steps", "global_samples", "skipped_steps")
_LOSS_SCALE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")


def unsupported_setting(engine: Any) -> str | None:
    """The name of a setting under which the engine has state that this module would miss."""
    optimizer, kind = engine.optimizer, type(engine.optimizer).__name__
    is_known = optimizer is engine.basic_optimizer or kind in (*_FLAT_GROUPS, _STAGE_3)
    settings = {
        "pipeline parallelism": engine.pipeline_parallelism,
        "tensor parallelism": engine.mp_world_size > 1,
        "mixture-of-experts layers": engine.has_moe_layers,
        "offloading to NVMe": any(
            getattr(optimizer, name, False) for name in ("swap_optimizer", "params_in_nvme_and_cpu")
        ),
        "offloading a part of the optimizer": hasattr(optimizer, "backup_optimizer"),
        "quantized weights": engine.zero_quantized_nontrainable_weights(),
        "Muon": "muon" in type(engine.basic_optimizer).__name__.lower(),
        "data efficiency": engine.random_ltd_enabled() or engine.curriculum_learning_enabled(),
        "loading a universal checkpoint": engine.load_universal_checkpoint(),
        f"the optimizer {kind}": not is_known and engine.basic_optimizer is not None,
    }
    return next((f"{name} in DeepSpeed" for name, is_set in settings.items() if is_set), None)


@dataclass(frozen=True)
class _Range:
    """Where this rank's elements of one parameter lie in a tensor that the optimizer updates."""

    master: torch.Tensor
    start: int
    """The position in `master`."""
    first: int
    """The position in the flattened parameter."""
    count: int
    shape: torch.Size
    group: int

    def of(self, tensor: torch.Tensor) -> FlatShard:
        """The parameter's part of `master`, or of a tensor of its shape such as a moment."""
        part = tensor.detach().view(-1)[self.start : self.start + self.count]
        return FlatShard(part, self.shape, self.first)


def _partition(parameter: Any) -> tuple[int, int]:
    """At stage 3, the first element that this rank holds, and their count without the padding."""
    size = parameter.ds_tensor.ds_numel
    rank = torch.distributed.get_rank(parameter.ds_process_group)
    first = min(rank * size, parameter.ds_numel)
    return first, min(size, parameter.ds_numel - first)


def _ranges(engine: Any) -> Iterator[tuple[Any, _Range]]:
    """Every parameter that is trained, with its range."""
    zero, kind = engine.optimizer, type(engine.optimizer).__name__
    if kind == _STAGE_3:
        for i, parameters in enumerate(zero.fp16_groups):
            master, group = zero.fp32_partitioned_groups_flat[i], zero.sub_group_to_group_id[i]
            start = 0
            for each in parameters:
                yield each, _Range(master, start, *_partition(each), each.ds_shape, group)
                start += each.ds_tensor.ds_numel
    elif kind in _FLAT_GROUPS:
        groups, flats = (getattr(zero, name) for name in _FLAT_GROUPS[kind])
        for i, (parameters, flat) in enumerate(zip(groups, flats, strict=True)):
            (master,) = zero.optimizer.param_groups[i]["params"]
            begin = torch.distributed.get_rank(zero.real_dp_process_group[i]) * master.numel()
            for each in parameters:
                offset = each.storage_offset() - flat.storage_offset()
                first = min(max(begin - offset, 0), each.numel())
                end = min(max(begin + master.numel() - offset, 0), each.numel())
                start = max(offset - begin, 0)
                yield each, _Range(master, start, first, end - first, each.shape, i)
    elif engine.basic_optimizer is not None:
        for i, group in enumerate(zero.param_groups):
            for each in group["params"]:
                yield each, _Range(each, 0, 0, each.numel(), each.shape, i)


def _named_ranges(engine: Any) -> dict[str, _Range]:
    names = {parameter: name for name, parameter in engine.module.named_parameters()}
    ranges = list(_ranges(engine))
    if any(parameter not in names for parameter, _ in ranges):
        raise UnsupportedError("the optimizer has a parameter that is not one of the model's")
    return {names[parameter]: place for parameter, place in ranges}


def _inner_optimizer(engine: Any) -> Any:
    return (
        engine.optimizer
        if engine.optimizer is engine.basic_optimizer
        else engine.optimizer.optimizer
    )


def _weights(engine: Any, *, frozen: bool) -> dict[str, Any]:
    ranges = dict(_ranges(engine))
    weights: dict[str, Any] = {}
    for name, thing in engine.module.state_dict(keep_vars=True).items():
        if not isinstance(thing, torch.nn.Parameter):
            weights[name] = LowestRank(thing)
        elif thing in ranges:
            weights[name] = ranges[thing].of(ranges[thing].master)
        elif not frozen and not thing.requires_grad:
            continue
        elif hasattr(thing, "ds_tensor"):
            first, count = _partition(thing)
            weights[name] = FlatShard(thing.ds_tensor.detach()[:count], thing.ds_shape, first)  # type: ignore[attr-defined]
        else:
            weights[name] = thing.detach()
    return weights


def _moments_to_save(engine: Any) -> dict[str, Any]:
    state = _inner_optimizer(engine).state
    moments = {}
    for name, place in _named_ranges(engine).items():
        for key, part in state.get(place.master, {}).items():
            if (
                isinstance(part, torch.Tensor)
                and part.shape == place.master.shape
                and key != "step"
            ):
                moments[f"{name}.{key}"] = place.of(part)
            elif (
                isinstance(part, torch.Tensor)
                and part.numel() > 1
                and place.master.shape != place.shape
            ):
                raise UnsupportedError(
                    f'the optimizer\'s "{key}" does not have an element for each weight, so it '
                    "cannot be divided by parameter"
                )
            else:
                moments[f"{name}.{key}"] = part
    return moments


def _dynamic_scaler(engine: Any) -> Any:
    scaler = getattr(engine.optimizer, "loss_scaler", None)
    return scaler if scaler is not None and scaler.dynamic else None


def _release_gathered_weights(engine: Any) -> None:
    if type(engine.optimizer).__name__ == _STAGE_3:
        engine.optimizer.checkpoint_event_prologue()


def state_to_save(engine: Any, *, optimizer: bool = True, frozen: bool = True) -> dict[str, Any]:
    """The model, with or without its `frozen` parameters, the counters and the optimizer."""
    state: dict[str, Any] = {"model": _weights(engine, frozen=frozen)}
    state["engine"] = {name: getattr(engine, name) for name in _COUNTERS}
    if optimizer and engine.basic_optimizer is not None:
        scaler = _dynamic_scaler(engine)
        groups = [{**group, "params": []} for group in _inner_optimizer(engine).param_groups]
        for name, place in _named_ranges(engine).items():
            groups[place.group]["params"].append(name)
        state["optimizer"] = {
            "state": _moments_to_save(engine),
            "param_groups": groups,
            "loss_scale": {name: getattr(scaler, name) for name in _LOSS_SCALE if scaler},
        }
    return state


class _OptimizerLoad:
    """Buffers for the saved state of an optimizer, which may have none of its own yet."""

    def __init__(self, engine: Any, checkpoint: Checkpoint, listing: dict[str, TensorInfo]) -> None:
        self._engine = engine
        self._optimizer = _inner_optimizer(engine)
        self._moments: dict[torch.Tensor, dict[str, torch.Tensor]] = {}
        self._scalars: dict[str, tuple[_Range, str]] = {}
        self.state: dict[str, Any] = {}
        ranges = _named_ranges(engine)
        self._groups = self._match_groups(ranges, checkpoint.read("optimizer.param_groups"))
        self._loss_scale = checkpoint.read("optimizer.loss_scale")
        for saved in listing.values():
            path = saved.name.removeprefix("optimizer.state.")
            name, _, key = path.rpartition(".")
            if path == saved.name or name not in ranges:
                continue
            place = ranges[name]
            if saved.is_value or key == "step" or saved.shape != place.shape:
                self.state[path], self._scalars[path] = None, (place, key)
            else:
                self.state[path] = place.of(self._moment(place.master, key))

    def _moment(self, master: torch.Tensor, key: str) -> torch.Tensor:
        moments = self._moments.setdefault(master, {})
        if key not in moments:
            present = self._optimizer.state.get(master, {}).get(key)
            moments[key] = torch.zeros_like(master) if present is None else present
        return moments[key]

    @staticmethod
    def _match_groups(ranges: dict[str, _Range], saved: list[Any]) -> dict[int, Any]:
        """The saved settings for each of the optimizer's groups, found by its parameters."""
        settings = {name: group for group in saved for name in group["params"]}
        matches: dict[int, Any] = {}
        for name, place in ranges.items():
            if name not in settings:
                raise MismatchError(f'"{name}" is trained now, but the saved optimizer lacks it')
            if matches.setdefault(place.group, settings[name]) is not settings[name]:
                raise MismatchError(f'"{name}" was saved in another group of parameters')
        return matches

    def finish(self) -> None:
        for i, saved in self._groups.items():
            self._optimizer.param_groups[i].update(
                {k: v for k, v in saved.items() if k != "params"}
            )
        self._optimizer.state.clear()
        self._optimizer.state.update(self._moments)
        for path, (place, key) in self._scalars.items():
            part, group = self.state[path], self._groups[place.group]
            stays_on_host = key == "step" and not (group.get("fused") or group.get("capturable"))
            if isinstance(part, torch.Tensor):
                part = part.to("cpu" if stays_on_host else place.master.device, copy=True)
            self._optimizer.state[place.master][key] = part
        if type(self._engine.optimizer).__name__ in _FLAT_GROUPS:
            self._engine.optimizer._relink_hp_params_optimizer_state()
        if scaler := _dynamic_scaler(self._engine):
            vars(scaler).update(self._loss_scale)


def _round_masters(engine: Any) -> None:
    """Make the weights that the model computes with from the masters. Collective."""
    zero, kind = engine.optimizer, type(engine.optimizer).__name__
    if kind in _FLAT_GROUPS:
        zero.update_lp_params()
    elif kind == _STAGE_3:
        for i in range(len(zero.fp16_groups)):
            zero._reassign_or_swap_out_partitioned_parameters(i)
        zero.checkpoint_event_epilogue()


def _check_nothing_left_over(weights: dict[str, Any], saved: dict[str, TensorInfo]) -> None:
    for name, tensor in saved.items():
        part, _, rest = name.partition(".")
        is_weight = part == "model" and not tensor.is_value and "_extra_state" not in rest
        if is_weight and rest not in weights:
            raise MismatchError(f'the checkpoint has "{rest}", and the model does not')


def load(
    engine: Any,
    checkpoint: Checkpoint,
    rest: dict[str, Any],
    *,
    optimizer: bool = True,
    counters: bool = True,
    frozen: bool = True,
    strict: bool = True,
    peek: bool = False,
) -> None:
    """Load the engine, and the state `rest` with it. Collective."""
    weights = _weights(engine, frozen=frozen)
    saved = checkpoint.store.inspect(checkpoint.version)
    if strict and frozen:
        _check_nothing_left_over(weights, saved)
    state: dict[str, Any] = {**rest, "model": weights, "engine": None}
    moments = None
    if optimizer and engine.basic_optimizer is not None:
        moments = _OptimizerLoad(engine, checkpoint, saved)
        state |= {"optimizer": {"state": moments.state}} if moments.state else {}
    _release_gathered_weights(engine)
    checkpoint.load(state, cast=True, allow_missing=not strict, peek=peek)
    _round_masters(engine)
    extra = {name: weights[name].value for name in weights if name.endswith("_extra_state")}
    for name, content in extra.items():
        engine.module.get_submodule(name.rpartition(".")[0]).set_extra_state(content)
    if moments:
        moments.finish()
    for name in _COUNTERS if counters and state["engine"] else ():
        setattr(engine, name, state["engine"][name])
