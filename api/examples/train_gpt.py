"""A small GPT that learns to add, and that survives being killed.

    torchrun --nproc-per-node 2 train_gpt.py '/tmp/run/rank{rank}' --die-at 130
    torchrun --nproc-per-node 3 train_gpt.py '/tmp/run/rank{rank}'

Each rank keeps to a directory of its own. On the same rank count, the resumed run is the
uninterrupted one bit for bit.
"""

from __future__ import annotations

import argparse
import os
import signal

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import cairn

PLUS, EQUALS, TOKENS = 10, 11, 12
LENGTH = 9  # As in 47+85=231, with the sum backwards.
WIDTH = 64


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH - 1, WIDTH))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.05, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, TOKENS))

    def forward(self, text: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH - 1, text.device)
        hidden = self.tokens(text) + self.positions
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        logits: Tensor = self.head(hidden)
        return logits


def sums(count: int) -> Tensor:
    a, b = torch.randint(100, (2, count))
    total = a + b
    plus, equals = torch.full_like(a, PLUS), torch.full_like(a, EQUALS)
    question = [a // 10, a % 10, plus, b // 10, b % 10, equals]
    return torch.stack([*question, total % 10, total // 10 % 10, total // 100], dim=1)


def train(arguments: argparse.Namespace, device: torch.device) -> None:
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = DistributedDataParallel(GPT().to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.steps)

    state = {"model": model, "optim": optimizer, "scheduler": scheduler, "rng": cairn.RNG()}
    with cairn.Store(arguments.store.format(rank=rank), keep_last=3) as store:
        loaded = store.load(state, missing_ok=True, per_rank="skip")
        if loaded and rank == 0:
            print(f"resumed at step {loaded.iteration}, saved by {loaded.ranks} ranks", flush=True)

        for step in range(loaded.iteration + 1 if loaded else 1, arguments.steps + 1):
            if step == arguments.die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            text = sums(64).to(device)
            logits = model(text[:, :-1])[:, -3:]
            loss = nn.functional.cross_entropy(logits.transpose(1, 2), text[:, -3:])
            optimizer.zero_grad()
            loss.backward()

            store.fence()  # The last save's snapshot has overlapped both passes.
            optimizer.step()
            scheduler.step()
            if step % arguments.save_every == 0:
                store.save_async(step, state, lazy=True, metrics={"loss": loss})
                if rank == 0:
                    print(f"step {step}: loss {loss.item():.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small GPT under torchrun, or resume it.")
    parser.add_argument("store", help="this rank's directory; {rank} stands for its number")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--save-every", type=int, default=50)
    parser.add_argument("--die-at", type=int, help="the step at which every rank kills itself")
    parser.add_argument("--cuda", action="store_true", help="train on one GPU a rank")
    arguments = parser.parse_args()

    device = torch.device("cpu")
    if arguments.cuda:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if arguments.cuda else "gloo")
    train(arguments, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
