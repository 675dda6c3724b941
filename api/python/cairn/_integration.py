"""What the integrations with trainers have in common, beside `Checkpoints`."""

from __future__ import annotations

import importlib.metadata
import io
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ._checkpoints import Checkpoints, absolute
from ._errors import UnsupportedError
from ._handle import warn
from ._placeholders import Placeholders
from ._preemption import Preempted, Preemption

PreemptionChoice = bool | Mapping[str, Any]
"""Whether to watch for preemption, or the options of `Preemption`."""

MixinBase: Any = object
"""Tells a type checker that a mixin gets its other attributes from the class after it."""

TESTED_RELEASES = {
    "accelerate": "1.16",
    "deepspeed": "0.20",
    "lightning": "2.6",
    "transformers": "5.27",
}

_MOST_METRICS = 1024
_LONGEST_METRIC_NAME = 255


def check_release(package: str) -> None:
    release, tested = importlib.metadata.version(package), TESTED_RELEASES[package]
    if not release.startswith(f"{tested}."):
        warn(
            f"Cairn is tested with {package} {tested}, and this is {release}. It overrides private "
            "methods, so check that a resumed run continues as it should"
        )


def is_rank_0() -> bool:
    return not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0


def warn_unsupported(setting: str) -> None:
    warn(f"Cairn does not support {setting}, so the stock checkpoints are written instead")


def reopen(
    current: Checkpoints | None,
    folder: Path,
    placeholders: Placeholders,
    options: Mapping[str, Any],
) -> Checkpoints:
    """The checkpoints in `folder`, for a trainer that is given a folder at each save and load."""
    if current and current.folder == absolute(folder):
        return current
    if current and current.has_saved and options.get("archive"):
        raise UnsupportedError(
            f"one archive cannot serve both {current.folder} and {folder}; "
            "keep all checkpoints in one folder"
        )
    if current:
        current.close()
    return Checkpoints(folder, placeholders=placeholders, **options)


def watch_for(preemption: PreemptionChoice) -> Preemption | None:
    if isinstance(preemption, Mapping):
        return Preemption(**preemption)
    return Preemption() if preemption else None


def stop_if_preempted(preemption: Preemption | None, checkpoints: Checkpoints) -> None:
    """Call after a save. Collective."""
    if preemption and preemption.due():
        checkpoints.close(archive=True)
        raise Preempted


def metrics_of(logged: Mapping[Any, Any]) -> dict[str, float]:
    """Those of a trainer's logged values that a version can record."""
    metrics: dict[str, float] = {}
    for name, value in logged.items():
        is_scalar_tensor = isinstance(value, torch.Tensor) and value.numel() == 1
        number = value.item() if is_scalar_tensor else value
        fits = isinstance(name, str) and 0 < len(name.encode()) <= _LONGEST_METRIC_NAME
        if fits and isinstance(number, numbers.Real) and len(metrics) < _MOST_METRICS:
            metrics[name] = float(number)
    return metrics


def config_of(model: Any) -> dict[str, str]:
    """A Hugging Face model's config.json as a part of a state, for `export` to write."""
    config = getattr(model, "config", None)
    if not hasattr(config, "to_json_string"):
        return {}
    assert config is not None
    return {"config.json": config.to_json_string()}


def pickled(thing: object) -> bytes:
    """As `torch.save` writes it, for the parts of a checkpoint that may hold any object."""
    stream = io.BytesIO()
    torch.save(thing, stream)
    return stream.getvalue()


def unpickled(raw: bytes, *, weights_only: bool | None) -> Any:
    return torch.load(io.BytesIO(raw), map_location="cpu", weights_only=weights_only)
