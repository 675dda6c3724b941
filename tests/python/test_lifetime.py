"""Asynchronous saves, bad arguments, threads, signals, forks and the exit."""

import gc
import os
import pickle
import signal
import sys
import threading
import time

import pytest
import torch
from torch import nn

import cairn
from support import frozen, run


@pytest.mark.parametrize("staging_bytes", [None, 2 << 20])
def test_an_asynchronous_save_is_a_snapshot(tmp_path, staging_bytes):
    w = torch.zeros(2 << 20)
    with cairn.Store(tmp_path, staging_bytes=staging_bytes) as store:
        for step in range(3):
            pending = store.save_async(step, {"w": w, "step": step})
            w += 1
        pending.wait()
        pending.wait()
        for step in range(3):
            assert store.read("w", step).unique().tolist() == [step]


def test_a_lazy_save_keeps_its_tensors_and_lets_buffers_change(store):
    model = nn.Sequential(nn.Linear(2000, 2000), nn.BatchNorm1d(2000))
    expected = frozen(model)
    pending = store.save_async(1, {"model": model, "dropped": torch.ones(1 << 22)}, lazy=True)
    model[1].running_mean += 1
    model[0].weight.data = torch.zeros(2000, 2000)
    gc.collect()
    pending.fence()
    model[0].bias.data.zero_()
    assert frozen(store.read("model")) == expected
    assert store.read("dropped").unique().tolist() == [1]


def fail_in_background(store):
    """An iteration below its parent's, which a lazy save finds out after it has returned."""
    store.save(5, {"w": torch.ones(1)})
    return store.save_async(1, {"w": torch.ones(1)}, lazy=True)


def test_a_failed_save_surfaces_at_the_next_call_and_at_its_own_wait(store):
    pending = fail_in_background(store)
    with pytest.raises(cairn.InvalidError):
        store.save(6, {"w": torch.ones(1)})
    store.save(7, {"w": torch.ones(1)})
    with pytest.raises(cairn.InvalidError):
        pending.wait()
    assert [version.iteration for version in store.history()] == [7, 5]


def test_a_failed_archive_does_not_cost_the_next_save(tmp_path):
    store = cairn.Store(tmp_path / "run", archive=tmp_path / "archive", archive_every=2)
    (tmp_path / "archive").write_text("a file in the way")

    def train():
        store.save(1, {"n": 1})
        store.save_async(2, {"n": 2})
        store.save(3, {"n": 3})
        assert len(store.history()) == 3
        store.save(4, {"n": 4})
        with pytest.raises(cairn.Error, match="archive"):
            store.close()

    # The archive fails in the background, so any of the calls may be the one that warns.
    with pytest.warns(cairn.StoreWarning, match="archive"):
        train()


def test_a_failed_save_surfaces_at_close(store):
    fail_in_background(store)
    with pytest.raises(cairn.InvalidError, match="iteration"):
        store.close()
    with pytest.raises(cairn.InvalidError, match="closed"):
        store.history()


@pytest.mark.parametrize("options", ["", ", progress=lambda done, total: None"])
def test_the_exit_finishes_a_pending_save_or_reports_it(tmp_path, options):
    script = f"""
import sys, numpy, cairn
store = cairn.Store(sys.argv[1]{options})
store.save_async(int(sys.argv[2]), {{"w": numpy.ones(1 << 22)}}, lazy=True)
"""
    assert run(sys.executable, "-c", script, tmp_path, 5).stderr == ""
    assert "iteration 1" in run(sys.executable, "-c", script, tmp_path, 1).stderr
    assert [version.iteration for version in cairn.Store(tmp_path).history()] == [5]


def test_a_dropped_store_finishes_its_save(tmp_path):
    cairn.Store(tmp_path).save_async(1, {"w": torch.ones(1 << 20)})
    assert len(cairn.Store(tmp_path).history()) == 1


@pytest.mark.parametrize(
    "options",
    [{"copies": -1}, {"keep_last": 1.5}, {"reuse": "yes"}, {"domain": "a\0"}, {"directories": "a"}],
)
def test_bad_options_are_refused_by_name(tmp_path, options):
    with pytest.raises(cairn.InvalidError, match=next(iter(options))):
        cairn.Store(tmp_path, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda store: store.save(-1, {"n": 1}),
        lambda store: store.save(2**64, {"n": 1}),
        lambda store: store.save(1.5, {"n": 1}),
        lambda store: store.save({"n": 1}, 1),
        lambda store: store.save(1, [torch.ones(1)]),
        lambda store: store.save(1, {"a\0b": 1}),
        lambda store: store.save(1, {"n": 1}, metrics={"loss": torch.ones(2)}),
        lambda store: store.save(1, {"n": 1}, metrics={"loss": None}),
        lambda store: store.load({"n": 1}, version=-1),
        lambda store: store.load({"n": 1}, per_rank="all"),
        lambda store: store.tag("latest", None),
    ],
)
def test_bad_arguments_change_nothing(store, call):
    store.save(0, {"n": 0})
    before = store.history()
    with pytest.raises(cairn.InvalidError):
        call(store)
    assert store.history() == before


def test_swapped_arguments_are_named_by_type(store):
    with pytest.raises(cairn.InvalidError, match=r"iteration .* not a dict$"):
        store.save({"w": torch.ones(9)}, 60)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cairn.Store("~/run").save(1, {"n": 1})
    assert cairn.Store(tmp_path / "run").read("n") == 1


def test_errors_survive_pickling(tmp_path):
    (tmp_path / "file").write_text("text")
    with pytest.raises(cairn.NotAStoreError) as caught:
        cairn.Store(tmp_path / "file")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.rank) == (caught.type, str(caught.value), caught.value.rank)


def test_other_threads_run_during_a_save(store):
    """With no switches forced on it, the GIL reaches the other thread only by being released."""
    state, seen, done = {"w": torch.randn(1 << 23)}, [], threading.Event()

    def watch():
        while not done.wait(0.0005):
            seen.append(
                sys._current_frames()[threading.main_thread().ident].f_locals.get("function")
            )

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    watcher = threading.Thread(target=watch)
    watcher.start()
    store.save(1, state)
    done.set()
    sys.setswitchinterval(interval)
    watcher.join()
    assert cairn._capi.library().cairn_save in seen


def test_progress_is_reported_and_its_exception_is_not_lost(tmp_path):
    calls = []

    def progress(done, total):
        calls.append((done, total))
        raise OSError("no terminal")

    with cairn.Store(tmp_path, progress=progress) as store:
        store.save(1, {"w": torch.ones(1 << 20)})
        assert calls[-1] == (4 << 20, 4 << 20)
        with pytest.raises(cairn.AbortedError, match="no terminal"):
            store.refresh()


def test_an_interrupt_during_a_callback_is_raised_when_the_call_ends(tmp_path):
    unsent = [signal.SIGINT]

    def progress(_done, _total):
        if unsent:
            signal.pthread_kill(threading.main_thread().ident, unsent.pop())

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with cairn.Store(tmp_path, progress=progress) as store:
        with pytest.raises(KeyboardInterrupt):
            store.save(1, {"w": torch.ones(1 << 22)})
        assert len(store.history()) == 1
    signal.signal(signal.SIGINT, previous)


def test_a_call_from_within_a_call_is_refused(store):
    class Meddler(nn.Module):
        def state_dict(self):
            store.save(2, {"n": 1})

    with pytest.raises(cairn.BusyError):
        store.save(1, {"model": Meddler()})


class Batches(torch.utils.data.Dataset):
    def __init__(self, store):
        self.store = store

    def __len__(self):
        return 2

    def __getitem__(self, _index):
        with pytest.raises(cairn.InvalidError, match="forked"):
            self.store.save(9, {"n": 9})
        self.store.close()
        return os.getpid()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_save_tells_its_version_and_can_be_polled(tmp_path):
    release = threading.Event()
    release.set()
    with cairn.Store(tmp_path, progress=lambda *_: release.wait()) as store:
        first = store.save(1, {"w": torch.ones(8)}, metrics={"loss": 2})
        release.clear()
        pending = store.save_async(2, {"w": torch.zeros(8)}, lazy=True)
        assert not pending.done()
        release.set()
        while not pending.done():
            time.sleep(0.001)
        store.save(3, {"w": torch.ones(8)})
        assert (first.version, first.metrics) == (1, {"loss": 2})
        assert (pending.wait().version, pending.wait().iteration) == (2, 2)


def test_forked_workers_leave_a_pending_save_alone(store):
    pending = store.save_async(1, {"w": torch.ones(1 << 22)})
    loader = torch.utils.data.DataLoader(
        Batches(store), num_workers=2, multiprocessing_context="fork"
    )
    assert len({int(pid) for pid in loader} - {os.getpid()}) == 2
    pending.wait()
    store.save(2, {"n": 2})
    assert [version.iteration for version in store.history()] == [2, 1]
