import accelerate
import torch
from accelerate.utils import DataLoaderConfiguration, DeepSpeedPlugin, ProjectConfiguration

import cairn.accelerate

from . import common


class Progress:
    step = 0

    def state_dict(self):
        return {"step": self.step}

    def load_state_dict(self, state):
        self.step = state["step"]


def keep_model_outside(accelerator):
    """Hooks as Diffusers' scripts have them."""

    def save(models, weights, folder):
        torch.save(weights.pop(), f"{folder}/own.pt")

    def load(models, folder):
        models.pop().load_state_dict(torch.load(f"{folder}/own.pt"))

    accelerator.register_save_state_pre_hook(save)
    accelerator.register_load_state_pre_hook(load)


def train(
    folder,
    *,
    stock=False,
    resume=None,
    name=None,
    limit=None,
    hooks=False,
    stage=None,
    dropout=0.1,
    options=(),
    **when,
):
    """Checkpoints are named automatically, or as `name` says."""
    project = ProjectConfiguration(folder, automatic_checkpoint_naming=True, total_limit=limit)
    plugin = None if stage is None else DeepSpeedPlugin(hf_ds_config=common.use_deepspeed(stage))
    accelerator = (accelerate if stock else cairn.accelerate).Accelerator(
        gradient_accumulation_steps=common.ACCUMULATION,
        project_config=None if name else project,
        dataloader_config=DataLoaderConfiguration(use_seedable_sampler=True, data_seed=5),
        deepspeed_plugin=plugin,
        **dict(options),
    )
    model = common.new_model(seed=int(bool(resume)), dropout=dropout)
    torch.manual_seed(common.rank())
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
    # With no generator of its own, a loader draws from the one that dropout uses.
    loader = torch.utils.data.DataLoader(
        common.samples(), common.batch_size(), shuffle=True, generator=torch.Generator()
    )
    model, optimizer, schedule, loader = accelerator.prepare(model, optimizer, schedule, loader)
    progress = Progress()
    accelerator.register_for_checkpointing(progress)
    if hooks:
        keep_model_outside(accelerator)
    if resume:
        accelerator.load_state(None if resume is True else folder / resume)
    first_step = progress.step
    first_epoch, done = divmod(first_step, common.STEPS_PER_EPOCH)
    for epoch in range(first_epoch, common.EPOCHS):
        loader.set_epoch(epoch)
        for batch in accelerator.skip_first_batches(loader, done * common.ACCUMULATION):
            with accelerator.accumulate(model):
                loss = model(**batch).loss
                accelerator.backward(loss)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            if not accelerator.sync_gradients:
                continue
            progress.step += 1
            accelerator.log({"loss": loss, "text": "no metric"}, step=progress.step)
            if progress.step % 4 == 0 or (not stock and accelerator.preempted()):
                accelerator.save_state(name and folder / name.format(progress.step))
            common.interrupt(progress.step, accelerator, **when)
        done = 0
    weights = common.weights(accelerator.unwrap_model(model))
    accelerator.end_training()
    return {"weights": weights, "first_step": first_step}
