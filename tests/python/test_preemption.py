"""cairn.Preemption, with real signals."""

import multiprocessing
import os
import signal
import sys
import time

import pytest
import torch

import cairn
from support import on_ranks, run


def stop_on_signal(rank, folder):
    with cairn.Preemption() as preemption, cairn.Store(folder / f"node{rank}") as store:
        store.save_async(0, {"w": torch.ones(1 << 20)})
        step = 0
        while not preemption.due():
            step += 1
            if step == 50 and rank == 1:
                os.kill(os.getpid(), signal.SIGTERM)
        return store.save(step, {"w": torch.zeros(1)}).iteration


def test_sigterm_to_one_rank_stops_all_at_one_step(tmp_path):
    (step,) = set(on_ranks(3, stop_on_signal, tmp_path))
    assert 50 <= step < 82


def signal_every_process(_rank):
    os.setpgrp()
    with cairn.Preemption() as preemption:
        loader = torch.utils.data.DataLoader(
            range(40), num_workers=2, multiprocessing_context="fork"
        )
        batches = iter(loader)
        first = [next(batches), next(batches)]
        # From another process, as a launcher's signal comes.
        run(sys.executable, "-c", f"import os; os.killpg({os.getpid()}, {signal.SIGTERM:d})")
        return len(first + list(batches)), preemption.due()


def test_a_data_loaders_workers_outlive_a_signal_to_the_whole_job():
    assert on_ranks(1, signal_every_process) == [(40, True)]


def terminate_child(_rank):
    with cairn.Preemption() as preemption:
        context = multiprocessing.get_context("fork")
        started = context.Event()
        child = context.Process(target=lambda: (started.set(), time.sleep(100)))
        child.start()
        started.wait()
        child.terminate()
        child.join(50)
        return child.is_alive(), preemption.due()


def test_a_parent_can_still_terminate_its_child():
    assert on_ranks(1, terminate_child) == [(False, False)]


def test_a_deadline_or_a_request_makes_it_due():
    with cairn.Preemption(deadline=time.time() - 1) as preemption:
        assert preemption.due()
    with cairn.Preemption(deadline=time.time() + 1000) as preemption:
        assert not preemption.due()
        preemption.request()
        assert preemption.due()


def test_closing_and_refusing_put_back_the_handlers():
    before = signal.getsignal(signal.SIGTERM)
    with cairn.Preemption() as preemption:
        assert signal.getsignal(signal.SIGTERM) is not before
    with pytest.raises(cairn.InvalidError, match="closed"):
        preemption.due()
    with pytest.raises(cairn.InvalidError, match="cannot handle"):
        cairn.Preemption(signals=[signal.SIGTERM, signal.SIGKILL])
    with pytest.raises(cairn.InvalidError, match="since 1970"):
        cairn.Preemption(deadline=3600)
    assert signal.getsignal(signal.SIGTERM) is before
