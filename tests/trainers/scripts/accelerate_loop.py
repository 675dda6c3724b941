"""Trains until it is preempted or, given a second argument, saves once and exits at once."""

import sys
from pathlib import Path

import torch
from accelerate.utils import ProjectConfiguration

from cairn.accelerate import Accelerator

folder = Path(sys.argv[1])
project = ProjectConfiguration(folder, automatic_checkpoint_naming=True)
accelerator = Accelerator(cpu=True, project_config=project, preemption=True)
model = torch.nn.Linear(1000, 1000)
loader = torch.utils.data.DataLoader(torch.ones(20_000, 1000), num_workers=1)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
for batch in loader:
    accelerator.backward(model(batch).square().mean())
    optimizer.step()
    optimizer.zero_grad()
    (folder / f"training{accelerator.process_index}").touch()
    if accelerator.preempted() or len(sys.argv) > 2:
        accelerator.save_state()
        break
