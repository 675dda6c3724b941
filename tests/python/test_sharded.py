"""Sharded tensors of every kind, against the whole tensor."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._shard import sharded_tensor
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor._shards_wrapper import LocalShardsWrapper
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import cairn
from subclasses import scaled
from support import Holder, frozen, on_ranks


def place_dtensors(rank, folder):
    whole = torch.arange(21.0).reshape(3, 7)
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    layouts = [
        (line, [Shard(0)]),
        (line, [Shard(1)]),
        (square, [Replicate(), Shard(1)]),
        (square, [Shard(1), Shard(0)]),
        (square, [Shard(0), Shard(0)]),
        (dist.DeviceMesh("cpu", [[0, 2], [1, 3]]), [Shard(0), Shard(1)]),
        (dist.DeviceMesh("cpu", [1, 2]), [Shard(1)]),
    ]
    with cairn.Store(folder / str(rank)) as store:
        for i, layout in enumerate(layouts):
            store.save(i, {"w": distribute_tensor(whole + i, *layout)})
            assert torch.equal(store.read("w"), whole + i)
            target = distribute_tensor(torch.zeros(3, 7), *layouts[i - 1])
            store.load({"w": target})
            assert torch.equal(
                target.to_local(), distribute_tensor(whole + i, *layouts[i - 1]).to_local()
            )
        for placement in (Partial(), _StridedShard(0, split_factor=2)):
            with pytest.raises(cairn.InvalidError, match=r'"w".*no box'):
                store.save(9, {"w": DTensor.from_local(torch.ones(4, 2), line, [placement])})


def test_dtensors_move_between_meshes(tmp_path):
    on_ranks(4, place_dtensors, tmp_path)


def shard_twice(rank, folder):
    mesh = init_device_mesh("cpu", (3, 2), mesh_dim_names=("data", "tensor"))

    def build(weight):
        model = nn.Linear(1, len(weight), bias=False)
        model.weight.data.copy_(weight)
        model = parallelize_module(model, mesh["tensor"], ColwiseParallel())
        return fully_shard(model, mesh=mesh["data"])

    with cairn.Store(folder) as store:
        for rows in (3, 7, 12, 13, 50257):
            whole = torch.arange(float(rows)).view(rows, 1)
            try:
                saved, target = build(whole), build(0 * whole)
            except NotImplementedError:  # Old releases of FSDP2 take only sizes that divide.
                assert rows % 6 != 0
                continue
            store.save(rows, saved)
            store.load(target)
            assert torch.equal(store.read("weight"), whole)
            assert torch.equal(target.weight.to_local(), saved.weight.to_local())


def test_fsdp2_over_tensor_parallelism_on_sizes_that_do_not_divide(tmp_path):
    on_ranks(6, shard_twice, tmp_path)


def list_own_shards(rank, folder):
    whole = torch.arange(30.0).view(5, 6)

    def chunked(dim, ranks, source):
        spec = ChunkShardingSpec(dim, [f"rank:{each}/cpu" for each in ranks])
        tensor = sharded_tensor.empty(spec, 5, 6)
        for shard in tensor.local_shards():
            (top, left), (rows, columns) = shard.metadata.shard_offsets, shard.tensor.shape
            shard.tensor.copy_(source[top : top + rows, left : left + columns])
        return tensor

    def striped(source):
        starts = range(rank, 6, 2)
        stripes = [source[:, start : start + 1].clone() for start in starts]
        local = LocalShardsWrapper(stripes, [(0, start) for start in starts])
        plain = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(1)])
        return DTensor(local, plain._spec, requires_grad=False)

    with cairn.Store(folder) as store:
        store.save(1, {"a": chunked(0, [1, 0, 1], whole), "b": chunked(1, [1], whole)})
        state = {"a": striped(0 * whole), "b": Holder(chunked(0, [0], 0 * whole))}
        store.load(state)
        store.save(2, state)
        assert frozen(store.read()) == frozen({"a": whole, "b": whole})


def test_tensors_that_list_their_own_shards(tmp_path):
    on_ranks(2, list_own_shards, tmp_path)


WHOLE = torch.arange(15.0).view(5, 3)


def wrapped(whole, dim, wrap):
    plain = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(dim)])
    local, geometry = wrap(plain.to_local()), {"shape": whole.shape, "stride": whole.stride()}
    return DTensor.from_local(local, plain.device_mesh, plain.placements, **geometry)


def hold_wrappers(rank, folder):
    def elementwise(local):
        return scaled(local, elementwise=True)

    def with_optimizer(tensor, state):
        weight = nn.Parameter(wrapped(0 * WHOLE, 0, torch.clone))
        optimizer = torch.optim.SGD([weight])
        optimizer.state[weight].update(state)
        return {"x": tensor, "weight": weight, "optim": optimizer}

    with cairn.Store(folder) as store:
        for i, wrap in enumerate([scaled, elementwise]):
            saved = wrapped(WHOLE, 0, wrap)
            store.save(i, with_optimizer(saved, {"moment": saved}))
            store.load(state := with_optimizer(wrapped(0 * WHOLE, 0, wrap), {}))
            for loaded in (state["x"], state["optim"].state[state["weight"]]["moment"]):
                assert (loaded.shape, loaded.placements) == (saved.shape, saved.placements)
                assert frozen(loaded._local_tensor) == frozen(saved._local_tensor)

        columns = wrapped(0 * WHOLE, 1, elementwise)
        store.load({"x": columns})
        assert frozen(columns._local_tensor) == frozen(wrapped(WHOLE, 1, elementwise)._local_tensor)
        assert frozen(store.read("x")) == frozen(elementwise(WHOLE))
        with pytest.raises(cairn.MismatchError, match=r'"x".*sharding that it was saved with'):
            store.load({"x": wrapped(WHOLE, 1, scaled)}, version=0)
        assert list(store.read("x", version=0)) == ["[0:3,0:3]", "[3:5,0:3]"]


def test_wrappers_in_dtensors_resume_and_are_cut_anew_where_they_can_be(tmp_path):
    on_ranks(2, hold_wrappers, tmp_path)
