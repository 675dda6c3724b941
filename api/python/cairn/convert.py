"""Bring a DCP folder or a torch.save file into a store, as one version.

    python -m cairn.convert STORE SOURCE --iteration N [--allow-pickle]

It runs in one process, whatever the rank count that saved the source, and the source may be
larger than memory.
"""

from __future__ import annotations

import argparse
import contextlib
import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch

from ._dcp_folder import Folder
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
    with contextlib.ExitStack() as stack:
        try:
            if path.is_dir():
                state = stack.enter_context(_open_folder(path, allow_pickle=allow_pickle)).state()
            else:
                state = _read_file(path, allow_pickle=allow_pickle)
        except Error:
            raise
        except Exception as cause:
            raise InvalidError(f"cannot read {path}: {cause}") from cause
        if not isinstance(store, Store):
            store = stack.enter_context(Store(store, local=True))
        store.save(iteration, state, allow_pickle=allow_pickle, **options)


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


def _open_folder(path: Path, *, allow_pickle: bool) -> Folder:
    if not (path / ".metadata").is_file():
        raise InvalidError(f"cannot read {path}: it has no .metadata, so it is no whole DCP folder")
    if not allow_pickle:
        raise InvalidError(
            f"cannot read {path}: DCP's index is a pickle, which can run any code; {_TRUST}"
        )
    return Folder(path)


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
