"""The state in tests/fixtures/python-0.1.0. Release 0.1.0 of the package wrote that store, with

    python release_0_1.py ../fixtures/python-0.1.0

Every number in it is exact, so that any release of torch on any machine makes the same.
"""

import argparse
import collections
import sys

import numpy as np
import torch
from torch import nn

import cairn


class Holder:
    def __init__(self, state):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class Layer(nn.Linear):
    _version = 2
    extra = None

    def get_extra_state(self):
        return self.extra

    def set_extra_state(self, state):
        self.extra = state

    def _load_from_state_dict(self, state, prefix, metadata, *arguments):
        assert metadata["version"] == 2, "it would be converted twice"
        super()._load_from_state_dict(state, prefix, metadata, *arguments)


def fill(optimizer, n):
    for i, parameter in enumerate(optimizer.param_groups[0]["params"]):
        parameter.data.fill_(n + i)
        if n:
            moments = {"exp_avg": parameter.data / 2, "exp_avg_sq": parameter.data / 4}
            optimizer.state[parameter] = {"step": torch.tensor(float(n)), **moments}
    return optimizer


def build(n, order=1):
    """With n = 0, the state as a job would have it before a load."""
    model = nn.Sequential(Layer(2, 2), nn.BatchNorm1d(2), nn.Conv2d(2, 2, 2))
    model.to(memory_format=torch.channels_last)
    model[0].extra = {"scale": torch.ones(n), "calls": [n]} if n else None
    groups = [
        {"params": [*model[0].parameters(), *model[2].parameters()], "lr": torch.tensor(0.5)},
        {"params": list(model[1].parameters()), "weight_decay": 0.25},
    ]
    optimizer = fill(torch.optim.AdamW(groups[::order]), n)
    alone, as_dict = (fill(torch.optim.Adam(nn.Linear(2, 2).parameters()), n) for _ in range(2))
    tracker = {"count": torch.tensor(n), "seen": [torch.ones(1)] * n, "by id": {3: np.arange(n)}}
    return {
        "model": model,
        "optim": optimizer,
        "alone": alone,
        "as dict": as_dict.state_dict(),
        "tracker": Holder(tracker),
        "flat": Holder({"a": torch.full((2,), n)} | ({"gained": torch.ones(1)} if n else {})),
        "cursor": cairn.PerRank({"at": n, "order": torch.arange(n)}),
        "values": {"milestones": collections.Counter({n: 1}), "blob": b"x" * n, "big": n << 70},
        "raw": b"y" * n,
        "args": argparse.Namespace(lr=n, mean=torch.full((2,), n)),
        "sparse": (torch.eye(2) * n).to_sparse(),
    }


def generator(n):
    return torch.Generator().manual_seed(n)


if __name__ == "__main__":
    assert cairn.__version__ == "0.1.0"
    with cairn.Store(sys.argv[1], compress=True) as store:
        store.save(2, {**build(2), "rng": cairn.RNG(generator(2))}, allow_pickle=True)
