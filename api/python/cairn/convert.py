"""Bring a DCP folder or a torch.save file into a store, as one version.

    python -m cairn.convert STORE SOURCE --iteration N [--allow-pickle]

It runs in one process, whatever the rank count that saved the source.
"""

from __future__ import annotations

import argparse
import pickle
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint._nested_dict import unflatten_state_dict

from ._errors import Error, InvalidError
from ._options import AnyPath
from ._store import Store

__all__ = ["convert"]

_TRUST = "pass allow_pickle=True (or --allow-pickle) if you trust it"


def convert(
    store: Store | AnyPath,
    source: AnyPath,
    iteration: int,
    *,
    allow_pickle: bool = False,
    **options: Any,
) -> None:
    """Save what `source` holds as `iteration`. `options` are those of `Store.save`.

    Reading a pickle can run any code, so these need `allow_pickle`: a DCP folder, whose index and
    values are pickles, and a torch.save file with more than `weights_only` loading accepts.
    """
    path = Path(source).expanduser()
    try:
        state = (_read_folder if path.is_dir() else _read_file)(path, allow_pickle=allow_pickle)
    except Error:
        raise
    except (Exception, dcp.CheckpointException) as cause:
        raise InvalidError(f"cannot read {path}: {cause}") from cause
    if isinstance(store, Store):
        store.save(iteration, state, allow_pickle=allow_pickle, **options)
        return
    with Store(store, local=True) as opened:
        opened.save(iteration, state, allow_pickle=allow_pickle, **options)


def _read_file(path: Path, *, allow_pickle: bool) -> Any:
    try:
        mapped = zipfile.is_zipfile(path)
        return torch.load(path, map_location="cpu", weights_only=not allow_pickle, mmap=mapped)
    except pickle.UnpicklingError as cause:
        if allow_pickle:
            raise
        raise InvalidError(
            f"cannot read {path}: it is no torch.save file, or holds more than tensors and plain "
            f"values, and unpickling those can run any code; {_TRUST}"
        ) from cause


def _read_folder(path: Path, *, allow_pickle: bool) -> Any:
    if not (path / ".metadata").is_file():
        raise InvalidError(f"cannot read {path}: it has no .metadata, so it is no whole DCP folder")
    if not allow_pickle:
        raise InvalidError(
            f"cannot read {path}: DCP's index is a pickle, which can run any code; {_TRUST}"
        )
    reader = dcp.FileSystemReader(path)
    metadata = reader.read_metadata()
    flat = {
        name: torch.empty(item.size, dtype=item.properties.dtype)
        if isinstance(item, dcp.TensorStorageMetadata)
        else None
        for name, item in metadata.state_dict_metadata.items()
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        dcp.load(flat, storage_reader=reader, no_dist=True)
    return unflatten_state_dict(flat, metadata.planner_data) if metadata.planner_data else flat


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m cairn.convert",
        description="Bring a DCP folder or a torch.save file into a store, as one version.",
    )
    parser.add_argument("store")
    parser.add_argument("source")
    parser.add_argument("--iteration", type=int, required=True)
    parser.add_argument(
        "--allow-pickle", action="store_true", help="trust the source, which may then run any code"
    )
    arguments = parser.parse_args()
    try:
        convert(**vars(arguments))
    except Error as error:
        sys.exit(f"cairn: {error}")


if __name__ == "__main__":
    main()
