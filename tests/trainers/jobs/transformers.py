import os

import peft
import transformers
from transformers.trainer_utils import get_last_checkpoint

import cairn.transformers

from . import common


class Interruptions(transformers.TrainerCallback):
    def __init__(self, trainer, when):
        self.trainer, self.when, self.steps = trainer, when, []

    def on_step_begin(self, args, state, control, **_):
        self.steps.append(state.global_step)
        common.interrupt(state.global_step, self.trainer, **self.when)


class ScriptedLoss(transformers.Trainer):
    """A user's subclass, whose evaluation is best at step 8."""

    def evaluation_loop(self, *args, **kwargs):
        output = super().evaluation_loop(*args, **kwargs)
        output.metrics["eval_loss"] = abs(self.state.global_step - 8.0)
        return output


class ScriptedLossWithCairn(cairn.transformers.TrainerMixin, ScriptedLoss):
    pass


def train(
    folder,
    *,
    stock=False,
    resume=None,
    lora=False,
    best=False,
    dropout=0.1,
    stage=None,
    arguments=(),
    options=(),
    **when,
):
    arguments = dict(arguments)
    if best:
        arguments |= {"eval_strategy": "steps", "eval_steps": 4, "load_best_model_at_end": True}
    if stage is not None:
        arguments["deepspeed"] = common.use_deepspeed(stage)
    args = transformers.TrainingArguments(
        folder,
        use_cpu=stage is None,
        num_train_epochs=common.EPOCHS,
        per_device_train_batch_size=common.batch_size(),
        gradient_accumulation_steps=common.ACCUMULATION,
        learning_rate=1e-2,
        warmup_steps=3,
        save_steps=4,
        logging_steps=2,
        disable_tqdm=True,
        optim="adamw_torch",
        **arguments,
    )
    # A resumed run starts from other weights, unless they are a frozen base.
    model = common.new_model(seed=int(bool(resume) and not lora), dropout=dropout)
    if lora:
        config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, lora_dropout=0.1, fan_in_fan_out=True)
        model = peft.get_peft_model(model, config)
    if best:
        kind = ScriptedLoss if stock else ScriptedLossWithCairn
    else:
        kind = transformers.Trainer if stock else cairn.transformers.Trainer
    data = {"train_dataset": common.samples(), "eval_dataset": common.samples(4, seed=1)}
    trainer = kind(model, args, **data, **dict(options))
    interruptions = Interruptions(trainer, when)
    trainer.add_callback(interruptions)
    if resume == "search":
        resume = get_last_checkpoint(folder) if os.path.isdir(folder) else None
    trainer.train(resume_from_checkpoint=resume)
    trainer.save_model(folder / "final")
    return {
        "weights": common.weights(trainer.model),
        "first_step": interruptions.steps[0],
        "state": vars(trainer.state),
    }


def open_pretrained(folder, lora=False):
    if lora:
        return common.weights(peft.PeftModel.from_pretrained(common.new_model(), folder))
    return common.weights(transformers.AutoModelForCausalLM.from_pretrained(folder))
