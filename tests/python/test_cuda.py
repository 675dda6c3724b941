"""CUDA tensors. These need a GPU: tools/check-gpu runs them."""

import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import cairn
from support import Net, frozen, on_ranks, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

LARGE = 40 << 20  # Elements: more than the pinned buffers hold.


def keep_busy():
    """Hold the current stream up for about 0.2 s, so that an unordered copy would overtake it."""
    torch.cuda._sleep(400_000_000)


def test_tensors_move_between_gpu_and_host(store):
    def build(fill, device):
        return {
            "large": fill(LARGE + 3, device=device),
            "narrow": fill(1000, 33, device=device, dtype=torch.bfloat16),
            "scalar": fill((), device=device),
            "empty": fill(0, 8, device=device),
            "transposed": fill(300, 500, device=device).t(),
            "unaligned": fill(1001, device=device, dtype=torch.float16)[1:],
            "host": fill(5),
        }

    for iteration, (source, destination) in enumerate(
        [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")]
    ):
        saved, target = build(torch.randn, source), build(torch.zeros, destination)
        store.save(iteration, saved)
        store.load(target)
        assert frozen(target) == frozen(saved)


@pytest.mark.parametrize("form", ["save", "async", "lazy"])
@pytest.mark.parametrize("side_stream", [False, True])
def test_a_save_sees_the_work_queued_before_it_and_none_after(store, form, side_stream):
    w = torch.zeros(LARGE, device="cuda")
    store.save_async(0, {"w": w}).wait()  # Allocating pinned memory would itself synchronize.
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        keep_busy()
        w.fill_(1)
        if form == "save":
            store.save(1, {"w": w})
        else:
            store.save_async(1, {"w": w}, lazy=form == "lazy").fence()
        w.fill_(2)
    assert store.read("w").eq(1).all()


@pytest.mark.parametrize("side_stream", [False, True])
def test_a_load_lands_after_the_work_queued_before_it(store, side_stream):
    w = torch.ones(LARGE, device="cuda")
    store.save(1, {"w": w})
    store.load({"w": w})
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        keep_busy()
        w.fill_(2)
        store.load({"w": w})
        assert w.eq(1).all()


def test_state_beyond_the_staging_budget_is_saved(tmp_path):
    w = torch.randn(LARGE, device="cuda")
    expected = w.cpu()
    with cairn.Store(tmp_path, staging_bytes=8 << 20) as store:
        store.save_async(1, {"w": w})
        w.zero_()
        assert torch.equal(store.read("w"), expected)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_snapshot_on_the_device_misses_later_changes(tmp_path, lazy):
    w = torch.zeros(LARGE, device="cuda")
    with cairn.Store(tmp_path, device_staging_bytes=2 * w.nbytes) as store:
        store.prepare_save({"w": w})
        keep_busy()
        w.fill_(1)
        store.save_async(1, {"w": w}, lazy=lazy).fence()
        w.fill_(2)
        assert store.read("w").eq(1).all()


def test_a_background_save_leaves_a_graph_capture_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("CAIRN_CUDA_RELAXED_CAPTURE", "1")
    w, x = torch.ones(LARGE, device="cuda"), torch.zeros(8, device="cuda")
    capturing = threading.Event()
    graph = torch.cuda.CUDAGraph()
    # The save reports its first progress, and goes on, only once the capture has begun.
    with cairn.Store(
        tmp_path, device_staging_bytes=2 * w.nbytes, progress=lambda *_: capturing.wait(60)
    ) as store:
        pending = store.save_async(1, {"w": w}, lazy=True)
        with torch.cuda.graph(graph):
            capturing.set()
            x += 1
            pending.wait()
        graph.replay()
        assert x.eq(1).all()
        assert store.read("w").eq(1).all()


def test_boxes_and_casts_reach_the_gpu(store):
    w = torch.randn(1300, 700, device="cuda")
    store.save(
        1, {"w": cairn.Shards(*(cairn.Shard(w[i : i + 650], w.shape, (i, 0)) for i in (0, 650)))}
    )
    for dtype in (torch.float32, torch.bfloat16):
        columns = torch.zeros(1300, 100, device="cuda", dtype=dtype)
        store.load({"w": cairn.Shard(columns, w.shape, (0, 250))}, cast=True)
        assert torch.equal(columns, w[:, 250:350].to(dtype))


def test_no_gpu_memory_is_taken_and_statistics_are_right(store):
    w = torch.full((1 << 20,), 2.0, device="cuda")
    w[5] = torch.nan
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    store.save(1, {"w": w})
    store.load({"w": w})
    assert torch.cuda.max_memory_allocated() == before
    statistics = store.inspect()["w"].statistics
    assert (statistics.nans, statistics.max) == (1, 2)


def train_to_the_end(_rank, folder, seed, sharded):
    torch.cuda.set_device(0)
    model = Net(seed).cuda()
    if sharded:
        fully_shard(model, mesh=init_device_mesh("cuda", (1,)))
    optimizer = torch.optim.AdamW(model.parameters(), fused=not sharded)
    state = {"model": model, "optim": optimizer, "rng": cairn.RNG()}
    with cairn.Store(folder) as store:
        if not store.load(state, missing_ok=True):
            train(model, optimizer, 3)
            store.save_async(3, state)
        train(model, optimizer, 3)
    return frozen([model, optimizer])


@pytest.mark.parametrize("sharded", [False, True])
def test_a_resumed_run_equals_the_uninterrupted_one(tmp_path, sharded):
    runs = [
        on_ranks(1, train_to_the_end, tmp_path, seed, sharded, backend="nccl") for seed in (1, 2)
    ]
    assert runs[0] == runs[1]


def reshard_on_one_gpu(rank, folder):
    """NCCL connects at its first collective, so two ranks may share a GPU if none is made."""
    w = torch.arange(2000 * 1000.0, device="cuda").reshape(2000, 1000)
    columns = torch.zeros(2000, 500, device="cuda")
    with cairn.Store(folder / str(rank), copies=1) as store:
        rows = cairn.Shard(w.chunk(2)[rank], w.shape, (1000 * rank, 0))
        store.save_async(1, {"rows": rows, "replica": w}, lazy=True)
        store.load({"rows": cairn.Shard(columns, w.shape, (0, 500 * rank))})
        assert torch.equal(columns, w.chunk(2, dim=1)[rank])
        with pytest.raises(cairn.MismatchError, match="replica"):
            store.save(2, {"replica": w + rank})
    dist.destroy_process_group()


def test_a_job_that_has_only_nccl_saves_and_reshards(tmp_path):
    on_ranks(2, reshard_on_one_gpu, tmp_path, backend="nccl")


def test_the_dcp_plugin_snapshots_from_the_gpu(store):
    w = torch.ones(1 << 20, device="cuda")
    future = dcp.async_save({"w": w}, **cairn.dcp.plugin(store, save=1))
    w.zero_()
    future.result()
    dcp.load({"w": w}, **cairn.dcp.plugin(store, load="latest"))
    assert w.eq(1).all()
