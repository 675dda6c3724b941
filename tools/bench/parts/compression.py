"""The ratio and speed of compression, on real weights."""

from functools import partial
from statistics import median

import torch

from .. import tables, trials, workload
from ..contenders import Cairn
from ..measure import Rounds, Settings, Trial, UnavailableError
from ..workload import State

TARGET = 1.4


def _weights(settings: Settings) -> State:
    if settings.gpt2 is None:
        raise UnavailableError("--gpt2 must name model.safetensors of openai-community/gpt2")
    from safetensors.torch import load_file

    # The file also holds attention masks, whose ones and zeros would flatter the ratio.
    return {
        name: tensor[: settings.scaled(len(tensor))].to(torch.bfloat16)
        for name, tensor in load_file(settings.gpt2).items()
        if not name.endswith(".attn.bias")
    }


def _save_as_root(contender: Cairn, state: State) -> None:
    """With no parent to refer to, the same weights are written again."""
    contender.store.save(0, state, new_root=True)


def run(settings: Settings) -> None:
    state = _weights(settings)
    size = workload.size(state)
    rounds = Rounds(settings.rounds)
    stores = {
        "Plain": Cairn(settings.folder / "plain"),
        "Compressed": Cairn(settings.folder / "compressed", compress=True),
    }
    saves = rounds.interleave(
        {
            name: Trial(partial(_save_as_root, store, state), after=partial(trials.tidy, store))
            for name, store in stores.items()
        }
    )
    loads = trials.time_loads(rounds, stores, state, cold=False)

    caption = f"{workload.describe(state)} Medians (range). Rounds: {settings.rounds}."
    tables.heading(caption, "", "Durable save", "Warm load", "Stored", "Ratio", "Target")
    for name, store in stores.items():
        ratio = size / store.stored_bytes()
        speeds = [
            f"{tables.spread(times)}, {size / 2**30 / median(times):.2f} GiB/s"
            for times in (saves[name], loads[name])
        ]
        judged = tables.verdict(f"{TARGET}", met=ratio >= TARGET) if name == "Compressed" else ""
        tables.row(name, *speeds, tables.mebibytes(store.stored_bytes()), f"{ratio:.3f}", judged)
        store.store.close()
