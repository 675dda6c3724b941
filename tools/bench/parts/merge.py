"""From every rank's description to one checked layout, against DCP's planner. See merge.c."""

from collections import defaultdict

import torch
from torch.distributed.checkpoint import DefaultSavePlanner, SavePlan
from torch.distributed.checkpoint.metadata import (
    ChunkStorageMetadata,
    MetadataIndex,
    TensorProperties,
)
from torch.distributed.checkpoint.planner import TensorWriteData, WriteItem, WriteItemType

from .. import tables
from ..measure import Rounds, Samples, Settings, Trial, require, run_program

TENSORS = 444
ROWS, COLUMNS = 8, 768
"""What each rank holds of each tensor."""


def _local_plans(ranks: int) -> list[SavePlan]:
    names = [f"model.layers.{i}.weight" for i in range(TENSORS)]
    whole, extent = torch.Size([ranks * ROWS, COLUMNS]), torch.Size([ROWS, COLUMNS])
    properties = TensorProperties(torch.float32)

    def plan(offset: torch.Size) -> SavePlan:
        data = TensorWriteData(ChunkStorageMetadata(offset, extent), properties, whole)
        return SavePlan(
            [
                WriteItem(MetadataIndex(name, offset), WriteItemType.SHARD, tensor_data=data)
                for name in names
            ]
        )

    return [plan(torch.Size([rank * ROWS, 0])) for rank in range(ranks)]


def _plan_globally(plans: list[SavePlan]) -> None:
    planner = DefaultSavePlanner(flatten_state_dict=False)
    _, metadata = planner.create_global_plan(plans)
    require(len(metadata.state_dict_metadata) == TENSORS, "DCP lost tensors")


def run(settings: Settings) -> None:
    few = settings.scaled(1024)
    many = 10 * few
    plans = _local_plans(few)
    own: dict[int, Samples] = {few: defaultdict(list), many: defaultdict(list)}

    def run_cairn() -> None:
        for ranks, samples in own.items():
            found = run_program(settings.programs / "bench_merge", ranks, TENSORS, ROWS, COLUMNS)
            for name, values in found.items():
                samples[name] += values

    rounds = Rounds(settings.rounds, warm_up=False)
    dcp = rounds.interleave({"DCP": Trial(lambda: _plan_globally(plans))}, run_cairn)
    tables.speed_heading(f"Each rank holds rows of {TENSORS} tensors.", settings.rounds)
    tables.speed_rows(f"{few:,} ranks", {"Cairn": own[few]["seconds"], **dcp}, {"DCP": 20})
    print()
    tables.growth_heading("Cairn alone.", settings.rounds, f"{few:,} ranks", f"{many:,} ranks")
    tables.growth_row("Time", own[few]["seconds"], own[many]["seconds"], 12)
    tables.growth_row("Peak memory", own[few]["bytes"], own[many]["bytes"], 12, tables.mebibytes)
