"""How long a checkpoint stops training in each of the four trainers, stock and with Cairn.

    $(tools/python-env) tools/bench/trainers.py FOLDER [TRAINER | preemption]...

Each fine-tunes distilgpt2 with AdamW on this project's manual, in one process on the CPU. A stall
is the time that the training thread spends in the trainer's call to save. The part
"preemption" measures what asking for it costs.
"""

from __future__ import annotations

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["DS_ACCELERATOR"] = "cpu"

import accelerate
import deepspeed
import lightning
import torch
import transformers

import cairn.accelerate
import cairn.deepspeed
import cairn.lightning
import cairn.transformers

MODEL = "distilbert/distilgpt2"
TOKENS = 128
SAVES = 4
STEPS_PER_SAVE = 3
STEPS = SAVES * STEPS_PER_SAVE
RATE = 5e-5


class Run:
    """One fine-tuning run, and its measurements."""

    def __init__(self, folder: Path, *, stock: bool) -> None:
        self.folder, self.stock = folder, stock
        self.model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).train()
        text = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
        tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text * 4)["input_ids"]
        rows = torch.tensor(tokens[: STEPS * TOKENS]).view(STEPS, TOKENS)
        self.samples = [{"input_ids": row, "labels": row} for row in rows]
        self.loader: Any = torch.utils.data.DataLoader(self.samples)  # type: ignore[arg-type]
        self.stalls: list[float] = []

    def timed(self, function: Callable[..., Any]) -> Callable[..., None]:
        def call(*args: Any, **kwargs: Any) -> None:
            start = time.perf_counter()
            function(*args, **kwargs)
            self.stalls.append(time.perf_counter() - start)

        return call

    def loss(self) -> float:
        batch = next(iter(self.loader))
        with torch.no_grad():
            return float(self.model.eval()(**batch).loss)


def with_transformers(run: Run) -> None:
    arguments = transformers.TrainingArguments(
        run.folder,
        use_cpu=True,
        max_steps=STEPS,
        per_device_train_batch_size=1,
        learning_rate=RATE,
        save_steps=STEPS_PER_SAVE,
        save_total_limit=2,
        disable_tqdm=True,
    )
    module: Any = transformers if run.stock else cairn.transformers
    trainer = module.Trainer(run.model, arguments, train_dataset=run.samples)
    trainer._save_checkpoint = run.timed(trainer._save_checkpoint)
    trainer.train()


def with_lightning(run: Run) -> None:
    ends: list[float] = []

    class Model(lightning.LightningModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.net = run.model

        def training_step(self, batch: Any) -> Any:
            return self.net(**batch).loss

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters(), RATE)

        # Lightning calls this after the callbacks, and so after the save.
        def on_train_batch_end(self, *_: Any) -> None:
            if self.global_step % STEPS_PER_SAVE == 0:
                run.stalls.append(time.perf_counter() - ends[-1])

    before = lightning.pytorch.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_: ends.append(time.perf_counter())
    )
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        run.folder, every_n_train_steps=STEPS_PER_SAVE
    )
    module: Any = lightning if run.stock else cairn.lightning
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    module.Trainer(max_epochs=1, callbacks=[before, saving], **quiet).fit(Model(), run.loader)


def with_accelerate(run: Run) -> None:
    project = accelerate.utils.ProjectConfiguration(
        run.folder, automatic_checkpoint_naming=True, total_limit=2
    )
    module: Any = accelerate if run.stock else cairn.accelerate
    accelerator = module.Accelerator(cpu=True, project_config=project)
    model, optimizer = accelerator.prepare(
        run.model, torch.optim.AdamW(run.model.parameters(), RATE)
    )
    for step, batch in enumerate(run.loader, 1):
        accelerator.backward(model(**batch).loss)
        optimizer.step()
        optimizer.zero_grad()
        if step % STEPS_PER_SAVE == 0:
            run.timed(accelerator.save_state)()
    accelerator.end_training()


def with_deepspeed(run: Run) -> None:
    # DeepSpeed would spend a minute compiling this, which only inference uses.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
    config = {
        "train_batch_size": 1,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1 << 24},
    }
    module: Any = deepspeed if run.stock else cairn.deepspeed
    optimizer = torch.optim.AdamW(run.model.parameters(), RATE)
    engine = module.initialize(model=run.model, optimizer=optimizer, config=config)[0]
    for step, batch in enumerate(run.loader, 1):
        engine.backward(engine(**batch).loss)
        engine.step()
        if step % STEPS_PER_SAVE == 0:
            run.timed(engine.save_checkpoint)(run.folder)
    if not run.stock:
        engine.checkpoints.close()


TRAINERS = {
    "transformers": with_transformers,
    "lightning": with_lightning,
    "accelerate": with_accelerate,
    "deepspeed": with_deepspeed,
}


def measure(name: str, folder: Path, *, stock: bool) -> float:
    """Print one run's figures, and return its median stall."""
    folder.mkdir(parents=True)
    run = Run(folder, stock=stock)
    first_loss = run.loss()
    run.model.train()
    torch.manual_seed(0)
    TRAINERS[name](run)
    shutil.rmtree(folder)
    stalls = ", ".join(f"{1000 * each:.0f}" for each in run.stalls)
    kind = "stock" if stock else "cairn"
    print(f"{name}, {kind}: stalls of {stalls} ms; loss {first_loss:.3f} to {run.loss():.3f}")
    return statistics.median(run.stalls)


def ask_often(rank: int, meeting: Path) -> None:
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    calls = 100_000
    with cairn.Preemption() as preemption:
        start = time.perf_counter()
        for _ in range(calls):
            preemption.due()
        mean = (time.perf_counter() - start) / calls
    if rank == 0:
        print(f"preemption: {1e6 * mean:.1f} us a call on 2 ranks, exchanging at every 32nd")


def main() -> None:
    parts = sys.argv[2:] or ["preemption", *TRAINERS]
    if len(sys.argv) < 2 or not set(parts) <= {"preemption", *TRAINERS}:
        sys.exit(__doc__)
    if "preemption" in parts:
        with tempfile.TemporaryDirectory() as scratch:
            meeting = Path(scratch, "meeting")
            torch.multiprocessing.start_processes(ask_often, (meeting,), 2, start_method="fork")
    for name in filter(TRAINERS.__contains__, parts):
        folder = Path(sys.argv[1], name)
        stock, ours = measure(name, folder, stock=True), measure(name, folder, stock=False)
        print(f"{name}: medians of {stock:.3f} s and {ours:.3f} s, {stock / ours:.1f}x")


if __name__ == "__main__":
    main()
