"""A wheel, and an install from git, each do the main job in a new environment."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest
import safetensors.torch

import pod
from support import POD_LOADED, ROOT, finish, frozen, run, start, two_pods


def requirement(source):
    if source == "git":
        if not (ROOT / ".git").exists():
            pytest.skip("this tree is no git checkout")
        return f"git+file://{ROOT}"
    return os.environ.get("CAIRN_WHEEL") or pytest.skip("tools/check-python builds the wheel")


def borrowed_packages():
    """Where torch and the build tools are, since downloading them again would take minutes."""
    return Path(safetensors.__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_a_new_environment_saves_resumes_and_exports(tmp_path, monkeypatch, source):
    wanted = requirement(source)
    monkeypatch.chdir(tmp_path)
    for variable in ("PYTHONPATH", "CAIRN_LIBRARY"):
        monkeypatch.delenv(variable, raising=False)
    home = tmp_path / "new environment"
    python = home / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "borrowed.pth").write_text(str(borrowed_packages()))
    offline = ["--no-index", "--no-build-isolation", "--ignore-installed"]
    finish(start(python, "-m", "pip", "install", *offline, wanted), deadline=600)

    where = run(
        python, "-c", "import cairn; cairn.Store('x'); print(open('/proc/self/maps').read())"
    )
    assert f"{packages}/cairn/lib/libcairn.so" in where.stdout
    assert "libmpi" not in where.stdout
    assert (packages / "cairn" / "py.typed").exists()

    outputs = two_pods(["save", "a", "load", "b"], ["save", "b", "load", "a"], python=python)
    assert outputs == [POD_LOADED] * 2
    export = ["export", "a/native/default", "-o", "model.safetensors", "--under", "module.module"]
    run(home / "bin" / "cairn", *export)
    assert frozen(safetensors.torch.load_file("model.safetensors")) == frozen(pod.build(1))
