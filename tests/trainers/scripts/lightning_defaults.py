"""Lets Lightning start its own ranks, and choose its folders, as a first script would."""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from cairn.lightning import Trainer


class Model(lightning.LightningModule):
    def __init__(self, width=4):
        super().__init__()
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, width), torch.nn.BatchNorm1d(width))

    def training_step(self, batch):
        return self.layers(batch).sin().mean()

    def validation_step(self, batch):
        self.log("val_loss", abs(self.current_epoch - 1.0), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


if __name__ == "__main__":
    folder, strategy = sys.argv[1:]
    best = ModelCheckpoint(monitor="val_loss", save_weights_only=True)
    trainer = Trainer(
        default_root_dir=folder,
        accelerator="cpu",
        devices=2,
        strategy=strategy,
        max_epochs=3,
        callbacks=[best, ModelCheckpoint(filename="newest-{epoch}")],
    )
    loader = torch.utils.data.DataLoader(torch.arange(64.0).view(16, 4).cos(), batch_size=4)
    trainer.fit(Model(width=3), loader, loader)
    assert Model.load_from_checkpoint(best.best_model_path).hparams.width == 3
