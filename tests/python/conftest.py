import pytest

import cairn

pytest.register_assert_rewrite("support")


@pytest.fixture
def store(tmp_path):
    with cairn.Store(tmp_path / "run") as opened:
        yield opened
