"""Python's own steps around a load see one history across the nodes and the archive."""

import pytest

import cairn


def save_each(store, *iterations):
    for iteration in iterations:
        store.save(iteration, {"w": b"%d" % iteration})


def test_a_load_falls_back_to_the_archive(tmp_path):
    node, archive = tmp_path / "node", tmp_path / "archive"
    with cairn.Store(node, archive=archive, archive_every=2, keep_last=1) as store:
        save_each(store, 1, 2, 3)
    for path in node.glob("*.chunks"):
        path.unlink()
    state = {"w": b""}
    with cairn.Store(node, archive=archive) as store, pytest.warns(cairn.StoreWarning):
        assert store.load(state).iteration == 2
    assert state == {"w": b"2"}


@pytest.mark.filterwarnings("ignore::cairn.StoreWarning")
def test_a_listed_version_means_that_version(tmp_path):
    archive = tmp_path / "archive"
    with cairn.Store(tmp_path / "a", archive=archive, archive_every=2) as store:
        save_each(store, 1, 2, 3)
    with cairn.Store(tmp_path / "b", archive=archive, archive_every=1) as store:
        store.load({"w": b""})
        save_each(store, 30, 40)
    with cairn.Store(tmp_path / "a", archive=archive) as store:
        read = {version.iteration: store.read("w", version) for version in store.history(all=True)}
    assert read == {1: b"1", 2: b"2", 3: b"3", 30: b"30", 40: b"40"}


def archived(path):
    with cairn.Store(path) as alone:
        return sorted(version.iteration for version in alone.history() if version.has_data)


def test_wait_and_close_archive_the_newest_version_on_request(tmp_path):
    archive = tmp_path / "archive"
    store = cairn.Store(tmp_path / "node", archive=archive, archive_every=100)
    save_each(store, 1, 2)
    store.wait()
    assert archived(archive) == []
    store.wait(archive=True)
    assert archived(archive) == [2]
    save_each(store, 3, 4)
    store.close(archive=True)
    assert archived(archive) == [2, 4]


def test_waiting_for_a_pending_save_waits_for_its_archive(tmp_path):
    archive = tmp_path / "archive"
    with cairn.Store(tmp_path / "node", archive=archive, archive_every=1) as store:
        for iteration in (1, 2):
            pending = store.save_async(iteration, {"w": bytes([iteration]) * (8 << 20)})
            assert pending.wait().iteration == iteration
            assert archived(archive)[-1:] == [iteration]
    assert pending.wait().iteration == 2


@pytest.mark.filterwarnings("ignore::cairn.StoreWarning")
def test_a_failure_to_archive_is_raised_by_wait_and_not_by_result(tmp_path):
    (tmp_path / "file").touch()
    archive = tmp_path / "file" / "archive"
    with cairn.Store(tmp_path / "node", archive=archive, archive_every=1, timeout=4) as store:
        pending = store.save_async(1, {"w": b"1"})
        assert pending.result().iteration == 1
        with pytest.raises(cairn.Error, match="archive"):
            pending.wait()
        assert store.read("w") == b"1"


def test_the_archive_has_its_own_retention_which_outlives_the_nodes(tmp_path):
    options = {"archive": tmp_path / "archive", "archive_every": 1}
    retention = cairn.Retention(keep_last=3)
    with cairn.Store(tmp_path / "a", keep_last=1, archive_retention=retention, **options) as store:
        save_each(store, 1, 2, 3, 4, 5)
    assert archived(options["archive"]) == [3, 4, 5]
    with cairn.Store(tmp_path / "b", **options) as store:
        store.load({"w": b""})
        save_each(store, 6, 7)
        assert store.describe().retention.keep_last == 1
    assert archived(options["archive"]) == [5, 6, 7]
