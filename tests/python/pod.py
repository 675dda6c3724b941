"""One pod under torchrun: `save` a DDP model's state dict, or `load` it into the bare model.

    pod.py save|load DIRECTORY [save|load DIRECTORY]...

It does so natively and through the DCP plug-in, with no option set and with one copy, so that each
pod needs the data of the other.
"""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn

import cairn


def build(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(800, 800), nn.BatchNorm1d(800), nn.Linear(800, 800))


def save(interface, store):
    state = {"module": nn.parallel.DistributedDataParallel(build(1)).state_dict(), "iteration": 7}
    if interface == "native":
        store.save(7, state)
    else:
        dcp.save(state, **cairn.dcp.plugin(store, save=7))


def load(interface, store):
    model = build(2)
    state = {"module": model.state_dict(), "iteration": 0}
    if interface == "native":
        store.load(state)
    else:
        dcp.load(state, **cairn.dcp.plugin(store, load="latest"))
    torch.testing.assert_close(model.state_dict(), build(1).state_dict(), rtol=0, atol=0)
    print(f"{interface}: iteration {state['iteration']}", flush=True)


def main(*words):
    dist.init_process_group("gloo")
    for verb, directory in zip(words[::2], words[1::2], strict=True):
        for interface in ("native", "plugin"):
            for name, options in [("default", {}), ("single", {"copies": 1})]:
                path = os.path.join(directory, interface, name)
                with cairn.Store(path, **options) as store:
                    {"save": save, "load": load}[verb](interface, store)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
