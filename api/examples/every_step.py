"""Keep the weights of every step, serve them from another process, and find where a fault began.

    python every_step.py /tmp/run --fault-at 37

The trainer has fp32 master weights and a bf16 copy to serve. It saves that copy at every step, as a
delta, and its whole state at every tenth. At one step it damages a layer, as a bad machine might,
and carries on without noticing.
"""

from __future__ import annotations

import argparse
import bisect
import subprocess
import sys

import torch
from torch import Tensor, nn

import cairn

WIDTH = 512
FULL_EVERY = 10


def network(seed: int) -> nn.Sequential:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH))


def batch(step: int) -> tuple[Tensor, Tensor]:
    """The task is to turn each input round."""
    inputs = torch.randn(32, WIDTH, generator=torch.Generator().manual_seed(step))
    return inputs, inputs.flip(1)


@torch.no_grad()
def evaluate(model: nn.Module) -> float:
    inputs, targets = batch(0)
    return nn.functional.mse_loss(model(inputs.bfloat16()).float(), targets).item()


def serve(path: str, last_step: int) -> None:
    """What an inference worker does. After the first version it reads only deltas."""
    model = network(seed=1).bfloat16()
    with cairn.Store(path) as store:
        for report in store.follow({"model": model}, timeout=600):
            read = store.describe().bytes_read
            loss = evaluate(model)
            print(f"serving step {report.iteration}: loss {loss:.6f}, {read} bytes read so far")
            if report.iteration == last_step:
                break


class Trainer:
    def __init__(self) -> None:
        self.master = network(seed=0)
        self.model = network(seed=0).bfloat16()
        self.optimizer = torch.optim.AdamW(self.master.parameters(), lr=1e-6)
        self.state = {"model": self.model, "master": self.master, "optim": self.optimizer}

    def step(self, step: int, *, with_fault: bool) -> None:
        inputs, targets = batch(step)
        self.optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(self.master(inputs), targets))
        self.optimizer.step()
        if with_fault:
            self.master.get_parameter("2.weight").data[7] *= 64
        self.model.load_state_dict(self.master.state_dict())

    def save(self, store: cairn.Store, step: int) -> None:
        if step % FULL_EVERY == 0:
            store.save(step, self.state)
        else:
            store.save(step, {"model": self.model}, partial=True)


def find_fault(store: cairn.Store) -> cairn.Version | None:
    """The first version that fails the evaluation, by bisection."""
    model = network(seed=2).bfloat16()

    def loss_at(version: cairn.Version) -> float:
        store.load({"model": model}, version, peek=True)
        return evaluate(model)

    line = store.history()[::-1]
    limit = 1.1 * loss_at(line[0])
    first = bisect.bisect_left(line, True, key=lambda version: loss_at(version) > limit)
    return line[first] if first < len(line) else None


def train(store: cairn.Store, steps: int, fault_at: int | None) -> None:
    trainer = Trainer()
    trainer.save(store, 0)
    for step in range(1, steps + 1):
        trainer.step(step, with_fault=step == fault_at)
        trainer.save(store, step)
    print(f"trained to step {steps}: loss {evaluate(trainer.model):.6f}")


def explain(store: cairn.Store) -> None:
    bad = find_fault(store)
    if bad is None:
        print("no fault was found")
        return
    changes = store.diff(f"@{bad.parent}", bad, measure=True)
    worst = max((each for each in changes if each.kind == "changed"), key=lambda each: each.largest)
    print(f"the fault began at step {bad.iteration}, in {worst.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Keep every step, and find a fault among them.")
    parser.add_argument("store", help="a directory for a new store")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--fault-at", type=int, help="the step at which a layer is damaged")
    parser.add_argument("--serve", action="store_true", help="be the follower, not the trainer")
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.store, arguments.steps)
        return

    with cairn.Store(arguments.store, delta=True, thin_to="model", keep_full=2) as store:
        if store.history():
            sys.exit(f"{arguments.store} already has a run")
        with subprocess.Popen([sys.executable, *sys.argv, "--serve"]) as follower:
            try:
                train(store, arguments.steps, arguments.fault_at)
            except BaseException:
                follower.kill()
                raise
        explain(store)
    sys.exit(follower.returncode)


if __name__ == "__main__":
    main()
