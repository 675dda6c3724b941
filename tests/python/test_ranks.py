"""Several ranks: replicas, per-rank state, failures, and the store's own connections."""

import gc
import os
import shutil
import signal
import threading
import time
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

import cairn
from support import Net, frozen, on_ranks, train


def open_own(folder, rank, **options):
    return cairn.Store(folder / f"node{rank}", domain=f"node{rank}", **options)


def batch_norm_and_drift(rank, folder):
    model = DistributedDataParallel(nn.Sequential(nn.Linear(10, 3), nn.BatchNorm1d(3)))
    model.module.register_buffer("own", torch.tensor(rank))
    torch.manual_seed(rank)
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer, 2)
    plain = {key: tensor for key, tensor in model.state_dict().items() if key != "module.own"}
    with open_own(folder, rank) as store:
        store.save(
            1, {"model": model, "optim": optimizer, "plain": plain, "low": cairn.LowestRank(rank)}
        )
        kept = store.read()
        assert kept["low"] == kept["model.own"] == 0

        model.module[0].bias.data[0] += rank
        for state in (model, plain):
            with pytest.raises(cairn.MismatchError, match=r"0\.bias"):
                store.save(2, {"model": state})
        with pytest.raises(cairn.MismatchError, match=r'"loss".*cairn\.PerRank'):
            store.save(2, {"loss": 0.5 + rank})
    means = (
        model.module[1].running_mean,
        kept["model.1.running_mean"],
        kept["plain.module.1.running_mean"],
    )
    return [frozen(mean) for mean in means]


def test_healthy_ddp_passes_the_replica_check_and_drift_fails_it(tmp_path):
    first, second = on_ranks(2, batch_norm_and_drift, tmp_path)
    assert first[0] != second[0]
    assert first[1:] == second[1:] == [first[0]] * 2


def cursor_of(rank):
    return {
        "blob": b"x" * rank,
        "seen": [torch.full((rank + 1,), rank)] * rank,
        "at": None if rank else 5,
    }


def save_cursors(rank, folder):
    with cairn.Store(folder) as store:
        store.save(
            1, {"w": torch.ones(1), "cursor": cairn.PerRank(cursor_of(rank)), "rng": cairn.RNG()}
        )
        expected = torch.rand(1)
        rng = {"rng": cairn.RNG()}
        dcp.load(rng, **cairn.dcp.plugin(store, load="latest"))
        assert torch.rand(1) == expected
        for template in (None, cursor_of(2)):
            cursor = cairn.PerRank(template)
            store.load({"cursor": cursor})
            assert frozen(cursor.value) == frozen(cursor_of(rank))


def load_cursors_on_fewer(rank, folder):
    state = {"w": torch.zeros(1), "cursor": cairn.PerRank(0), "rng": cairn.RNG()}
    with cairn.Store(folder) as store:
        with pytest.raises(cairn.MismatchError, match=r'"cursor".*3 to 2.*per_rank'):
            store.load(state)
        assert state["w"] == 0
        with pytest.warns(cairn.StoreWarning, match='"rng"'):
            assert store.load({"w": None, "rng": cairn.RNG()}).skipped == ["rng"]
        report = store.load(state, per_rank="skip")
        assert {"cursor", "rng"} <= set(report.skipped)
        assert (report.unused, state["w"], state["cursor"].value) == ([], 1, 0)
        store.load(state, per_rank=2 - rank)
        assert frozen(state["cursor"].value) == frozen(cursor_of(2 - rank))


def test_per_rank_state_on_the_same_and_another_rank_count(tmp_path):
    on_ranks(3, save_cursors, tmp_path)
    on_ranks(2, load_cursors_on_fewer, tmp_path)
    with cairn.Store(tmp_path) as store:
        assert list(store.read()) == ["w"]
        assert store.inspect()["cursor.seen.0"].parts == {1: (2,), 2: (3,)}


class Faulty:
    def __init__(self, save=None, load=None):
        self.errors = {"save": save, "load": load}

    def state_dict(self):
        if self.errors["save"]:
            raise self.errors["save"]
        return {"n": 1}

    def load_state_dict(self, _state):
        if self.errors["load"]:
            raise self.errors["load"]


def fail_on_one_rank(rank, folder):
    def only_here(thing, otherwise=None):
        return thing if rank == 1 else otherwise

    with pytest.raises(cairn.InvalidError):
        open_own(folder, rank, threads=only_here(-1))
    seen = []
    with open_own(folder, rank) as store:
        store.save(1, {"x": Faulty()})
        for call in (
            lambda: store.save(2, {"x": Faulty(save=only_here(OSError("two\nlines")))}),
            lambda: store.save_async(2, {"x": only_here(object())}),
            lambda: store.save(only_here("2", 2), {"x": 1}),
            lambda: store.load({"x": Faulty(save=only_here(OSError("planning")))}),
            lambda: store.load({"x": Faulty(load=only_here(OSError("finishing")))}),
            lambda: store.tag("latest", only_here(5, "good")),
        ):
            with pytest.raises(cairn.Error) as caught:
                call()
            error = caught.value
            seen.append((type(error).__name__, error.rank, error.buffers_changed, str(error)))
        with pytest.raises(only_here(KeyboardInterrupt, cairn.AbortedError)):
            store.save(2, {"x": Faulty(save=only_here(KeyboardInterrupt()))})
        store.save(2, {"x": 2})
    return seen


def test_one_ranks_exception_is_raised_on_all(tmp_path):
    first, second, third = on_ranks(3, fail_on_one_rank, tmp_path)
    assert first == second == third
    assert [each[:3] for each in first] == [
        ("AbortedError", 1, False),
        ("InvalidError", 1, False),
        ("InvalidError", 1, False),
        ("AbortedError", 1, False),
        ("AbortedError", 1, True),
        ("InvalidError", 1, False),
    ]
    assert "rank 1" in first[0][3]
    assert "OSError: two lines" in first[0][3]


def miss_a_call(rank, folder):
    store = open_own(folder, rank, timeout=3)
    if rank == 0:
        with pytest.raises(cairn.TimedOutError):
            store.save(1, {"n": 1})
    dist.barrier()
    store.close()

    with open_own(folder, rank) as store:
        if rank == 0:
            with pytest.raises(cairn.DisconnectedError):
                store.save(1, {"n": 1})


def test_a_rank_that_never_calls_or_leaves_is_an_error_not_a_hang(tmp_path):
    on_ranks(2, miss_a_call, tmp_path)


def interrupt_while_waiting(rank, folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open_own(folder, rank) as store:
        if rank == 0:
            main = threading.main_thread().ident
            threading.Timer(0.1, signal.pthread_kill, (main, signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                store.save(1, {"n": 1})
        else:
            time.sleep(0.5)
            with pytest.raises(cairn.DisconnectedError):
                store.save(1, {"n": 1})


def test_an_interrupt_while_waiting_for_a_rank_is_not_lost(tmp_path):
    on_ranks(2, interrupt_while_waiting, tmp_path)


def save_beside_collectives(rank, folder):
    w = torch.zeros(1 << 16)
    store = open_own(folder, rank, keep_last=2)
    for step in range(1, 31):
        store.fence()
        w += 1
        store.save_async(step, {"w": w, "own": cairn.PerRank(rank)}, lazy=step % 2 == 0)
        for _ in range(3):
            total = torch.ones(1)
            dist.all_reduce(total)
            assert total == 3
    if (child := os.fork()) == 0:
        del store
        gc.collect()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    dist.destroy_process_group()
    with store:
        assert store.read("w").unique().tolist() == [30]


def test_asynchronous_saves_outlive_collectives_forks_and_the_process_group(tmp_path):
    on_ranks(3, save_beside_collectives, tmp_path)


def choose_the_ranks(rank, folder):
    pair = dist.new_group([0, 2])
    if rank == 1:
        with pytest.raises(cairn.InvalidError, match="holds this rank"):
            cairn.Store(folder / "pair", group=pair)
        with cairn.Store(folder / "alone", local=True) as store:
            store.save(1, {"n": 1})
    else:
        with cairn.Store(folder / "pair", group=pair) as store:
            store.save(1, {"n": 1})
            assert store.describe().rank == rank // 2
    with cairn.Store(folder / "all") as store:
        store.save(1, {"n": 1})


def test_a_store_belongs_to_the_job_a_group_or_one_process(tmp_path):
    on_ranks(3, choose_the_ranks, tmp_path)
    counts = [cairn.Store(tmp_path / name).history()[0].ranks for name in ("alone", "pair", "all")]
    assert counts == [1, 2, 3]


def open_too_early(rank, folder):
    dist.destroy_process_group()
    store = cairn.Store(folder / "run")
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    with pytest.raises(cairn.InvalidError, match="before init_process_group"):
        store.save(1, {"n": 1})


def test_a_store_opened_before_the_job_began_is_refused(tmp_path):
    on_ranks(2, open_too_early, tmp_path)


def open_under_mpi(rank, folder):
    dist.get_backend = lambda *_: "mpi"  # No build of torch that the tests install has MPI.
    with pytest.raises(cairn.UnsupportedError, match=r'backend="mpi".*"gloo"'):
        cairn.Store(folder)


def test_a_job_whose_backend_is_mpi_is_refused_by_name(tmp_path):
    on_ranks(2, open_under_mpi, tmp_path)


def rows_of(rank, ranks, fill):
    rows = torch.arange(13 * 7.0).reshape(13, 7).tensor_split(ranks)
    return cairn.Shard(fill(rows[rank]), (13, 7), (sum(map(len, rows[:rank])), 0))


def save_rows(rank, folder):
    with open_own(folder, rank, copies=2) as store:
        store.save(1, {"w": rows_of(rank, 3, torch.clone)})


def load_rows_and_repair(rank, folder):
    with warnings.catch_warnings(), open_own(folder, rank) as store:
        warnings.simplefilter("ignore", cairn.StoreWarning)
        shard = rows_of(rank, 3, torch.zeros_like)
        store.load({"w": shard})
        assert torch.equal(shard.data, rows_of(rank, 3, torch.clone).data)
        with pytest.raises(cairn.DamagedError) as caught:
            store.verify()
        assert {fault.kind for fault in caught.value.health.faults} == {"short"}
        assert store.repair().restored > 0
        store.verify()
        store.archive(folder / "archive")


def test_a_lost_node_is_read_around_and_repaired(tmp_path):
    on_ranks(3, save_rows, tmp_path)
    shutil.rmtree(tmp_path / "node1")
    on_ranks(3, load_rows_and_repair, tmp_path)
    assert cairn.Store(tmp_path / "archive").read("w").flatten().tolist() == list(range(91))


def pipeline_stage(rank, folder):
    def build(steps):
        stage = nn.ModuleDict({f"layer{rank}": nn.Linear(10, 2 + rank)})
        groups = [{"params": [each], "lr": 1 + steps + rank} for each in stage.parameters()]
        optimizer = torch.optim.AdamW(groups if rank else stage.parameters())
        train(stage[f"layer{rank}"], optimizer, steps)
        return {"model": stage, "optim": optimizer}

    saved, target = build(1), build(0)
    with open_own(folder, rank) as store:
        store.save(1, saved)
        assert store.load(target).unused == []
        assert frozen(target) == frozen(saved)

        model, optimizer = get_state_dict(*saved.values())
        store.save(2, {"model": model, "optim": optimizer})
        assert store.load(target := build(0)).unused == []
        assert frozen(target) == frozen(saved)


def test_pipeline_stages_keep_their_own_optimizers(tmp_path):
    on_ranks(2, pipeline_stage, tmp_path)
    model = nn.ModuleDict({f"layer{rank}": nn.Linear(10, 2 + rank) for rank in (1, 0)})
    groups = [[model.layer1.bias], model.layer0.parameters(), [model.layer1.weight]]
    optimizer = torch.optim.AdamW([{"params": each} for each in groups])
    with open_own(tmp_path, 0, directories=[tmp_path / "node1"]) as store:
        assert store.load({"model": model, "optim": optimizer}).unused == []
    assert [group["lr"] for group in optimizer.param_groups] == [3, 0.001, 3]


def zero(rank, folder, steps):
    model = DistributedDataParallel(Net(steps))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=0.1 + steps)
    train(model, optimizer, steps)
    with cairn.Store(folder) as store:
        state = {"model": model, "optim": optimizer}
        store.save(steps, state) if steps else store.load(state)
    names = {parameter: name for name, parameter in model.named_parameters()}
    own = {names[parameter]: entry for parameter, entry in optimizer.optim.state.items()}
    return frozen({**own, "lr": optimizer.param_groups[0]["lr"]})


def test_zero_redundancy_state_moves_to_other_ranks(tmp_path):
    saved, loaded = on_ranks(3, zero, tmp_path, 1), on_ranks(2, zero, tmp_path, 0)
    assert saved[0] | saved[1] | saved[2] == loaded[0] | loaded[1]
