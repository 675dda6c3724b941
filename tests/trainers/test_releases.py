"""A trainer whose release the integration has not been tested with is warned of by name."""

import importlib.metadata
import warnings

import pytest

from cairn import _integration

PACKAGES = sorted(_integration.TESTED_RELEASES)


@pytest.mark.parametrize("package", PACKAGES)
def test_the_installed_release_is_the_tested_one(package):
    try:
        importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"{package} is not installed")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _integration.check_release(package)
    assert caught == []


@pytest.mark.parametrize("package", PACKAGES)
def test_another_release_is_named(package, monkeypatch):
    # Such as 2.60.0 for 2.6, which begins with the same characters.
    release = f"{_integration.TESTED_RELEASES[package]}0.0"
    monkeypatch.setattr(importlib.metadata, "version", lambda _: release)
    with pytest.warns(Warning, match=f"tested with {package} .* this is {release}"):
        _integration.check_release(package)
