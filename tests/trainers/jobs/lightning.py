import os

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import ModelParallelStrategy
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

import cairn.lightning

from . import common


class Model(lightning.LightningModule):
    def __init__(self, seed, dropout):
        super().__init__()
        self.save_hyperparameters()
        self.net = common.new_model(seed, dropout)
        self.when, self.steps = {}, []

    def configure_model(self):
        if self.device_mesh is not None and not isinstance(self.net.lm_head.weight, DTensor):
            for part in *self.net.transformer.h, self.net:
                fully_shard(part, mesh=self.device_mesh["data_parallel"])

    def training_step(self, batch):
        self.steps.append(self.global_step)
        common.interrupt(self.global_step, self.trainer, **self.when)
        loss = self.net(**batch).loss
        self.log("loss", loss)
        self.log("score", abs(self.global_step - 7.0))  # Best in the checkpoint of step 8.
        return loss

    def test_step(self, batch):
        pass

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 1e-2)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def train(
    folder,
    *,
    stock=False,
    resume=None,
    fsdp=None,
    dropout=0.1,
    checkpoint=(),
    options=(),
    then=None,
    **when,
):
    """`fsdp` is the options of ModelParallelStrategy, and `checkpoint` those of ModelCheckpoint."""
    ranks = int(os.environ["WORLD_SIZE"])
    strategy = "ddp" if ranks > 1 else "auto"
    if fsdp is not None:
        strategy = ModelParallelStrategy(data_parallel_size=ranks, tensor_parallel_size=1, **fsdp)
    callback = ModelCheckpoint(
        folder, **{"every_n_train_steps": 4, "save_last": True, **dict(checkpoint)}
    )
    trainer = (lightning if stock else cairn.lightning).Trainer(
        accelerator="cpu",
        devices=ranks,
        strategy=strategy,
        max_epochs=common.EPOCHS,
        accumulate_grad_batches=common.ACCUMULATION,
        callbacks=[callback],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **dict(options),
    )
    model = Model(int(bool(resume)), dropout)
    model.when = when
    lightning.seed_everything(3)
    loader = torch.utils.data.DataLoader(common.samples(), common.batch_size(), shuffle=True)
    trainer.fit(model, loader, ckpt_path=resume)
    if fsdp is not None:
        weight = model.net.transformer.h[0].mlp.c_fc.weight
        assert isinstance(weight, DTensor)
        assert ranks == 1 or 0 < weight.to_local().numel() < weight.numel()
    if then == "test best":
        trainer.test(model, loader, ckpt_path="best")
    if then == "export":
        trainer.export_checkpoint(callback.last_model_path, folder / "exported.ckpt")
    if then == "save":
        trainer.save_checkpoint(folder / "final.ckpt")
    return {
        "weights": common.weights(model),
        "first_step": model.steps[0],
        "best": os.path.basename(callback.best_model_path),
    }


def open_checkpoint(path):
    return common.weights(Model.load_from_checkpoint(path))
