"""Consecutive steps of a real run: distilgpt2 in bf16, trained by AdamW on fp32 masters.

Training takes minutes, so the steps are kept in a cache folder. The text is the GNU GPL and the
other licences that Debian and its derivatives install.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .measure import UnavailableError
from .workload import State

MODEL = "distilbert/distilgpt2"
TEXTS = Path("/usr/share/common-licenses")
BATCH, TOKENS = 4, 128
WARM_UP = 10
"""Steps before the first that is kept. Adam's first updates are several times its later ones."""
STEPS = 33

Changes = dict[str, tuple[torch.Tensor, torch.Tensor]]
"""For each tensor, the flat positions whose bits changed in a step, and their new bits."""


def bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().view(torch.int16).view(-1)


@dataclass(frozen=True)
class Run:
    first: State
    changes: list[Changes]

    def steps(self) -> Iterator[State]:
        """The weights at each step. The same tensors are changed in place."""
        state = {name: tensor.clone() for name, tensor in self.first.items()}
        yield state
        for changes in self.changes:
            for name, (positions, values) in changes.items():
                bits(state[name])[positions] = values
            yield state

    def part(self, scale: float) -> "Run":
        """The first rows of every tensor."""
        first = {name: t[: max(1, round(len(t) * scale))] for name, t in self.first.items()}

        def within(name: str, positions: torch.Tensor, values: torch.Tensor) -> Any:
            kept = positions < first[name].numel()
            return positions[kept], values[kept]

        return Run(first, [{n: within(n, *c) for n, c in step.items()} for step in self.changes])


def _model_and_tokens() -> tuple[torch.nn.Module, torch.Tensor]:
    files = sorted(path for path in TEXTS.glob("*") if not path.is_symlink())
    if not files:
        raise UnavailableError(f"there is no text in {TEXTS} to train on")
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
    except (ImportError, OSError) as error:
        raise UnavailableError(f"transformers cannot load {MODEL}: {error}") from error
    text = " ".join(word for path in files for word in path.read_text().split())
    return model, torch.tensor(tokenizer(text, verbose=False)["input_ids"])


def _train(rate: float) -> Iterator[State]:
    model, tokens = _model_and_tokens()
    masters = [parameter.detach().clone() for parameter in model.parameters()]
    optimizer = torch.optim.AdamW(masters, lr=rate, fused=True)
    model.train()
    torch.manual_seed(0)
    sequences = tokens[: len(tokens) // TOKENS * TOKENS].view(-1, TOKENS)
    for _ in range(WARM_UP + STEPS):
        # The weights are bf16, but the arithmetic is fp32: most CPUs are slow at the former.
        for master, parameter in zip(masters, model.parameters(), strict=True):
            parameter.detach().copy_(master.bfloat16())
        batch = sequences[torch.randperm(len(sequences))[:BATCH]]
        model(input_ids=batch, labels=batch).loss.backward()
        for master, parameter in zip(masters, model.parameters(), strict=True):
            master.grad, parameter.grad = parameter.grad, None
        optimizer.step()
        names = (name for name, _ in model.named_parameters())
        yield {name: master.bfloat16() for name, master in zip(names, masters, strict=True)}


def _record(rate: float) -> dict[str, Any]:
    steps = _train(rate)
    for _ in range(WARM_UP):
        next(steps)
    first = before = next(steps)
    changes: list[Changes] = []
    for after in steps:
        changed = {
            name: (bits(after[name]) != bits(before[name])).nonzero()[:, 0] for name in after
        }
        changes.append({name: (at.int(), bits(after[name])[at]) for name, at in changed.items()})
        before = after
    return {"first": first, "changes": changes}


def trained(rate: float) -> Run:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cairn"
    path = cache / f"distilgpt2-{rate:g}-{BATCH}x{TOKENS}-{WARM_UP}+{STEPS}.pt"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        torch.save(_record(rate), draft)
        draft.replace(path)
    return Run(**torch.load(path, mmap=True))
