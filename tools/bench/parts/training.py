"""What saving costs a training loop on a GPU: a lazy save to tmpfs every 10 steps."""

from functools import partial

import torch
from torch import nn

import cairn

from .. import system, tables
from ..measure import Rounds, Settings, Trial, UnavailableError

LAYERS, WIDTH, HEADS = 20, 2048, 16
"""A transformer of 1.0 billion parameters."""
BATCH, TOKENS = 8, 2048
STEPS, SAVE_EVERY = 30, 10
MOST_SLOWDOWN = 0.03


class Trainer:
    def __init__(self, device: str, scale: float) -> None:
        width = max(1, round(WIDTH * scale**0.5 / HEADS)) * HEADS
        layer = partial(nn.TransformerEncoderLayer, width, HEADS, 4 * width, 0.0, batch_first=True)
        self.model = nn.Sequential(*(layer(device=device) for _ in range(LAYERS)))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.state = {"model": self.model, "optimizer": self.optimizer}
        self._input = torch.randn(BATCH, max(1, round(TOKENS * scale)), width, device=device)
        self._step = 0

    def train(self, steps: int, store: cairn.Store | None = None) -> None:
        for _ in range(steps):
            with torch.autocast(self._input.device.type, torch.bfloat16):
                self.model(self._input)[..., 0].float().square().mean().backward()
            if store:
                store.fence()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self._step += 1
            # Early in each period, so that a save has the rest of it to end within the trial.
            if store and self._step % SAVE_EVERY == 2:
                store.save_async(self._step, self.state, lazy=True)


def measure(settings: Settings, rounds: Rounds, device: str) -> None:
    trainer = Trainer(device, settings.scale)
    trainer.train(SAVE_EVERY)
    with (
        system.memory_folder() as folder,
        cairn.Store(folder, keep_last=1) as store,
    ):
        store.prepare_save(trainer.state)
        samples = rounds.interleave(
            {
                "Without saves": Trial(partial(trainer.train, STEPS)),
                "With saves": Trial(partial(trainer.train, STEPS, store), after=store.wait),
            }
        )
    slowdown = tables.ratio(samples["With saves"], samples["Without saves"]) - 1
    parameters = sum(parameter.numel() for parameter in trainer.model.parameters())
    caption = f"{parameters / 1e9:.2f} billion parameters with AdamW, {STEPS} steps."
    tables.heading(caption, *samples, "Slowdown", "Target")
    judged = tables.verdict(f"at most {MOST_SLOWDOWN:.0%}", met=slowdown <= MOST_SLOWDOWN)
    tables.row(*map(tables.spread, samples.values()), f"{slowdown:.1%}", judged)


def run(settings: Settings) -> None:
    if not torch.cuda.is_available():
        raise UnavailableError("torch finds no GPU")
    rounds = Rounds(settings.rounds, settle=torch.cuda.current_stream().synchronize)
    measure(settings, rounds, "cuda")
