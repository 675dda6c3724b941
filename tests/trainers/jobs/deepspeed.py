import deepspeed
import torch
import torch.distributed as dist
from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

import cairn.deepspeed

from . import common

# DeepSpeed allows fp16 only on CPUs that are fast at it, but torch runs it on any.
deepspeed.get_accelerator().is_fp16_supported = lambda: True


def new_engine(
    *, stock, stage, seed, precision="bf16", dropout=0.1, zero=(), config=(), options=()
):
    model = common.new_model(seed=seed, dropout=dropout)
    model.transformer.wpe.requires_grad_(False)
    trained = [each for each in model.parameters() if each.requires_grad]
    groups = [
        {"params": [each for each in trained if each.ndim > 1]},
        {"params": [each for each in trained if each.ndim == 1], "weight_decay": 0},
    ]
    stage_3 = {"sub_group_size": 1000, "stage3_param_persistence_threshold": 20}
    config = {
        "train_micro_batch_size_per_gpu": common.batch_size(),
        "gradient_accumulation_steps": common.ACCUMULATION,
        "zero_optimization": {"stage": stage, **common.SMALL_BUCKETS, **stage_3, **dict(zero)},
        "scheduler": {
            "type": "WarmupLR",
            "params": {"warmup_num_steps": 15, "warmup_max_lr": 0.01},
        },
        **({precision: {"enabled": True}} if precision else {}),
        **dict(config),
    }
    initialize = (deepspeed if stock else cairn.deepspeed).initialize
    return initialize(
        model=model, optimizer=torch.optim.AdamW(groups), config=config, **dict(options)
    )[0]


def whole_state(engine):
    """The weights, masters and moments, gathered by DeepSpeed's own functions."""
    with deepspeed.zero.GatheredParameters(engine.module.parameters()):
        state = common.weights(engine.module)
    if engine.zero_optimization_stage() in (1, 2):
        engine.optimizer._relink_hp_params_optimizer_state()  # A step links only the first group.
    for name, parameter in engine.module.named_parameters():
        if parameter.requires_grad and engine.zero_optimization():
            state[f"{name}/master"] = safe_get_full_fp32_param(parameter).detach().clone()
            for key in "exp_avg", "exp_avg_sq":
                state[f"{name}/{key}"] = safe_get_full_optimizer_state(parameter, key).clone()
    return state


def train(folder, *, stock=False, resume=False, steps=18, kill_at=None, signal_at=None, **settings):
    engine = new_engine(stock=stock, seed=int(resume), **settings)
    torch.manual_seed(common.rank())
    if resume:
        _, client = engine.load_checkpoint(folder)
        if len(client["rng"]) == dist.get_world_size():
            torch.set_rng_state(client["rng"][common.rank()])
    first_step = engine.global_steps
    for step in range(first_step, steps):
        for batch in common.batches(step):
            loss = engine(**batch).loss
            engine.backward(loss)
            engine.step()
        if engine.global_steps % 4 == 0 or (not stock and engine.preempted()):
            # DeepSpeed leaves the generators to the script.
            generators = [None] * dist.get_world_size()
            dist.all_gather_object(generators, torch.get_rng_state())
            engine.save_checkpoint(folder, client_state={"rng": generators, "loss": loss.item()})
        common.interrupt(engine.global_steps, engine, kill_at=kill_at, signal_at=signal_at)
    result = {"weights": whole_state(engine), "first_step": first_step, "lr": engine.get_lr()}
    if getattr(engine, "checkpoints", None):
        engine.checkpoints.close()
    return result | {"loss_scale": vars(getattr(engine.optimizer, "loss_scaler", common.rank))}


def load_only(folder, *, tag=None, choices=(), **settings):
    engine = new_engine(stock=False, seed=1, **settings)
    path, client = engine.load_checkpoint(folder, tag, **dict(choices))
    with deepspeed.zero.GatheredParameters(engine.module.parameters()):
        weights = common.weights(engine.module)
    return {"path": path, "client": client, "step": engine.global_steps, "weights": weights}
