"""Random states resume as they do from torch.save, bit for bit, or are refused with no change.

Run with -rP to see how many of each kind were refused.
"""

import collections
import io
import random

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

import cairn
import random_states
from random_states import OPTIMIZERS, SCHEDULERS, WIDTH
from support import Holder, exactly, frozen

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning:torch", "ignore:.*(deprecated|Sparse invariant)"
)

ROUND = len(OPTIMIZERS) * len(SCHEDULERS)
"""As many seeds as give every optimizer every scheduler."""

# How the resuming program differs from the one that saved, and the error that may follow.
DIFFERENCES = {
    "none": (),
    "groups in another order": (),
    "parameters in another order": (),
    "a wider layer": cairn.MismatchError,
    "one more layer": cairn.MismatchError,
    "a group split in two": cairn.MismatchError,
    "no model in the state": cairn.MismatchError,
    "classes not shown": cairn.InvalidError,
}


class Job:
    def __init__(self, seed, start, difference="none"):
        """`seed` decides the program, and `start` its initial weights and values."""
        choose = random.Random(seed)
        kind = OPTIMIZERS[seed % len(OPTIMIZERS)]
        schedule = list(SCHEDULERS)[seed // len(OPTIMIZERS) % len(SCHEDULERS)]
        torch.manual_seed(start)
        self.dtype = choose.choice([torch.float32] * 3 + [torch.float64])
        self.model = random_states.model(choose, kind)
        if difference == "a wider layer":
            self.model[-1] = nn.Linear(WIDTH, WIDTH + 1)
        if difference == "one more layer":
            self.model.append(nn.Linear(WIDTH, WIDTH))
        self.model.to(self.dtype)
        options = {"lr": 0.01, **choose.choice(random_states.OPTIONS.get(kind, [{}]))}
        if isinstance(options["lr"], torch.Tensor):
            options["lr"] = options["lr"].clone()
        groups = self._groups(kind, choose.randint(1, 2), difference)
        self.optimizer = getattr(torch.optim, kind)(groups, **options)
        self.scheduler = random_states.scheduler(schedule, self.optimizer)
        self.values = Holder(random_states.value(random.Random(f"{seed} {start}")))
        if difference != "classes not shown":
            self.values.classes = [random_states.Phase, random_states.Pair, random_states.Box]

    def _groups(self, kind, count, difference):
        everyone = list(self.model.parameters())
        if kind == "Muon":
            everyone = [p for p in everyone if not nn.parameter.is_lazy(p) and p.ndim == 2]
        if kind == "LBFGS":  # It takes one group, and keeps all parameters in one vector.
            return [{"params": everyone, "tag": 0}]
        count = 2 if difference == "a group split in two" else count
        groups = [{"params": everyone[i::count], "tag": i} for i in range(count)]
        groups[-1]["lr"] = 0.02
        for group in groups if difference == "parameters in another order" else ():
            group["params"].reverse()
        return groups[::-1] if difference == "groups in another order" else groups

    def objects(self):
        parts = self.model, self.optimizer, self.scheduler, self.values
        return dict(zip(("model", "optim", "schedule", "values"), parts, strict=True))

    def train(self, steps):
        def closure():
            self.optimizer.zero_grad()
            loss = self.model(torch.randn(4, WIDTH, dtype=self.dtype)).sin().square().mean()
            loss.backward()
            return loss

        for _ in range(steps):
            loss = self.optimizer.step(closure)
            on_plateau = isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau)
            self.scheduler.step(*[loss.item()] * on_plateau)

    def outcome(self):
        """All that the job has after some more steps, by name and not by position."""
        torch.manual_seed(0)
        self.train(3)
        names = {each: name for name, each in self.model.named_parameters()}
        state = {names[each]: entry for each, entry in self.optimizer.state.items() if entry}
        rates = {group["tag"]: group["lr"] for group in self.optimizer.param_groups}
        return frozen([self.model, state, rates]), exactly(self.values)


def resume_from_torch(saved, target):
    file = io.BytesIO()
    torch.save({name: part.state_dict() for name, part in saved.objects().items()}, file)
    file.seek(0)
    for name, state in torch.load(file, weights_only=False).items():
        target.objects()[name].load_state_dict(state)


def check(store, seed):
    """Gives the kind of refusal, or None."""
    choose = random.Random(-seed)
    difference = choose.choice(["none"] * 7 + list(DIFFERENCES))
    saved, by_torch, by_cairn = Job(seed, 1), Job(seed, 2), Job(seed, 3, difference)
    saved.train(choose.randint(1, 3))
    resume_from_torch(saved, by_torch)
    # SWALR of old releases has a function in its state, which only pickle can save.
    trust = any(map(callable, saved.scheduler.state_dict().values()))
    store.save(seed, saved.objects(), allow_pickle=trust)

    state = by_cairn.objects()
    if difference == "no model in the state":
        del state["model"]
    before = exactly(by_cairn.objects())
    try:
        store.load(state, allow_pickle=trust)
    except DIFFERENCES[difference] as error:
        assert not error.buffers_changed  # noqa: PT017
        assert exactly(by_cairn.objects()) == before
        return difference
    # torch rounds all state to the parameters' dtype, and so does not always resume exactly.
    outcome = by_cairn.outcome()
    assert outcome == by_torch.outcome() or (
        saved.dtype != torch.float32 and outcome == saved.outcome()
    )
    return None


@pytest.mark.parametrize("rounds", [range(1), pytest.param(range(1, 10), marks=pytest.mark.long)])
def test_random_states_resume_as_from_torch_save(tmp_path, rounds):
    outcomes = collections.Counter()
    for seed in range(rounds.start * ROUND, rounds.stop * ROUND):
        try:
            with cairn.Store(tmp_path / str(seed)) as store:
                outcomes[check(store, seed)] += 1
        except Exception as failure:
            raise AssertionError(f"seed {seed}") from failure
    print(f"equal: {outcomes.pop(None)}; refused: {dict(outcomes)}")
    assert outcomes.keys() == {name for name, error in DIFFERENCES.items() if error}


def test_every_scheduler_of_torch_is_among_them():
    assert set(lr_scheduler.__all__) - {"LRScheduler"} <= SCHEDULERS.keys()
