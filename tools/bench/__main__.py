"""Run Cairn's benchmarks, and print the results as Markdown.

Contenders take turns within each round, so only ratios within one run mean anything.
"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

from . import system
from .measure import Settings, UnavailableError


class Part(NamedTuple):
    summary: str
    rounds: int
    by_default: bool = True


PARTS = {
    "save": Part("Durable saves of GPT-2 124M with Adam", 5),
    "load": Part("Cold and warm loads of the same state", 7),
    "stall": Part("The stall of an asynchronous save", 7),
    "unchanged": Part("Saves in which little has changed", 5),
    "boxes": Part("Column shards against row shards, and many shards", 5),
    "ranks": Part("Two ranks: the same state, sharded and replicated", 5),
    "peer": Part("A load from a peer's directory", 7),
    "small": Part("Many tensors of 1 KiB", 3),
    "merge": Part("Merging the layouts of simulated ranks", 3),
    "history": Part("Short and long histories", 7),
    "directories": Part("A rank's bookkeeping among many directories", 3),
    "deltas": Part("Keeping every step of distilgpt2", 5, by_default=False),
    "compression": Part("Compressing GPT-2's weights in bf16", 5),
    "cuda": Part("A state of 8 GiB in CUDA memory", 5),
    "training": Part("Training a 1B model on a GPU, with and without saves", 3),
    "bucket": Part("An S3 server on loopback", 3, by_default=False),
    "growth": Part("Heap and time as the state grows", 3, by_default=False),
}


def _parse() -> argparse.Namespace:
    listing = [
        f"  {name:12} {part.summary}{'' if part.by_default else ' (only when named)'}"
        for name, part in PARTS.items()
    ]
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description=__doc__,
        epilog="\n".join(["parts:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART")
    add("--rounds", type=int, help="timed rounds (default: 3 to 7, by part)")
    add("--scale", type=float, default=1, help="sizes and counts; the targets are for 1")
    add("--growth", type=int, default=10, help="how many times the state grows (default: 10)")
    add("--directory", type=Path, default=Path(), help="on the disk to measure (default: here)")
    add("--gpt2", type=Path, help="model.safetensors of openai-community/gpt2")
    add("--programs", type=Path, default=Path("build/bin"), help=argparse.SUPPRESS)
    add("--mpiexec", default="mpiexec", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if (
        min(arguments.scale, arguments.growth, 1 if arguments.rounds is None else arguments.rounds)
        <= 0
    ):
        parser.error("rounds, scale and growth must be positive")
    return arguments


def main() -> None:
    arguments = _parse()
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores of {system.processor()}, torch {torch.__version__}.")
    if arguments.scale != 1:
        print(f"Scale {arguments.scale:g}: the targets are not meant for this size.")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or [name for name, part in PARTS.items() if part.by_default]:
        print(f"\n### {PARTS[name].summary}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="cairn-bench-", dir=arguments.directory) as folder:
            settings = Settings(
                folder=Path(folder).absolute(),
                rounds=arguments.rounds or PARTS[name].rounds,
                scale=arguments.scale,
                growth=arguments.growth,
                gpt2=arguments.gpt2,
                programs=arguments.programs,
                mpiexec=arguments.mpiexec,
            )
            try:
                importlib.import_module(f".parts.{name}", __package__).run(settings)
            except UnavailableError as reason:
                print(f"Not run: {reason}.")


if __name__ == "__main__":
    main()
