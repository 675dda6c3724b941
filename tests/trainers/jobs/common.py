"""A small language model with dropout, its data, and interruptions."""

import os
import signal

import accelerate
import deepspeed.ops
import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel

# DeepSpeed would spend a minute compiling this, which only inference uses.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

ACCUMULATION = 2
SAMPLES = 48
GLOBAL_BATCH = 4
STEPS_PER_EPOCH = SAMPLES // GLOBAL_BATCH // ACCUMULATION
EPOCHS = 3
SMALL_BUCKETS = {"reduce_bucket_size": 10_000, "allgather_bucket_size": 10_000}


def rank():
    return int(os.environ["RANK"])


def batch_size():
    return GLOBAL_BATCH // int(os.environ["WORLD_SIZE"])


def new_model(seed=0, dropout=0.1):
    """Its embedding is tied, and its sizes divide unevenly among ranks."""
    torch.manual_seed(seed)
    dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), dropout)
    sizes = {"vocab_size": 37, "n_positions": 9, "n_embd": 15, "n_layer": 2, "n_head": 3}
    return GPT2LMHeadModel(GPT2Config(**sizes, **dropouts, bos_token_id=0, eos_token_id=0))


def samples(count=SAMPLES, seed=0):
    tokens = torch.randint(37, (count, 9), generator=torch.Generator().manual_seed(seed))
    return [{"input_ids": row, "labels": row} for row in tokens]


def batches(step, seed=0):
    """This rank's micro-batches for a step, counted from 0, of data shuffled in each epoch."""
    epoch, position = divmod(step, STEPS_PER_EPOCH)
    order = torch.randperm(SAMPLES, generator=torch.Generator().manual_seed(epoch))
    tokens = torch.stack([sample["input_ids"] for sample in samples(seed=seed)])[order]
    own = tokens.view(STEPS_PER_EPOCH, ACCUMULATION, -1, batch_size(), 9)[position, :, rank()]
    return [{"input_ids": each, "labels": each} for each in own]


def weights(model):
    return {
        name: (tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor).detach().clone()
        for name, tensor in model.state_dict().items()
    }


def interrupt(step, owner, *, kill_at=None, signal_at=None):
    """At these steps, kill every rank once `owner` has finished saving, or signal the last."""
    if step == kill_at:
        if getattr(owner, "checkpoints", None):
            owner.checkpoints.wait()
        if dist.is_initialized():
            dist.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    if step == signal_at and rank() == int(os.environ["WORLD_SIZE"]) - 1:
        os.kill(os.getpid(), signal.SIGTERM)


def use_deepspeed(stage):
    """Do what `accelerate launch --use_deepspeed` does, and return a config for it."""
    del os.environ["ACCELERATE_USE_CPU"]
    # With no GPU, Accelerate would take each rank for a job of its own.
    accelerate.PartialState._prepare_backend = lambda *_: (
        "gloo",
        accelerate.DistributedType.MULTI_CPU,
    )
    os.environ["ACCELERATE_USE_DEEPSPEED"] = "true"
    return {
        "train_micro_batch_size_per_gpu": batch_size(),
        "gradient_accumulation_steps": ACCUMULATION,
        "gradient_clipping": 1.0,
        "zero_optimization": {
            "stage": stage,
            "stage3_gather_16bit_weights_on_model_save": True,
            **SMALL_BUCKETS,
        },
    }
