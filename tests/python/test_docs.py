"""The examples of the manual, in Python and for the shell, run as they stand, in order."""

import os
import re
import sys
from collections import defaultdict

import pytest
import torch.distributed as dist
from server import BUCKET, NotInstalledError, Server, use

import cairn
from support import ROOT, on_ranks, run

PAGES = "start", "trainers", "divergence", "every-step", "operating", "recovery", "pytorch"


def run_examples(_rank, folder, page, endpoint=None, languages="python|sh"):
    dist.destroy_process_group()
    os.chdir(folder)
    text = page.read_text()
    if endpoint:
        use(endpoint)
        text = text.replace("my-bucket", BUCKET).replace("/local/", "")
    names = {}
    for block in re.finditer(
        rf"^```({languages})\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL
    ):
        if block[1] == "sh":
            run("bash", "-ec", f'cairn() {{ "$0" -m cairn "$@"; }}\n{block[2]}', sys.executable)
        else:
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + block[2], page, "exec"), names)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_examples_run_and_leave_a_sound_store(tmp_path, page):
    on_ranks(1, run_examples, tmp_path, ROOT / page)
    stores = defaultdict(list)
    for catalogs in tmp_path.glob("**/catalogs"):
        info = cairn.Store(catalogs.parent).describe()
        stores[info.id, info.is_archive].append(catalogs.parent)
    assert stores
    for first, *others in stores.values():
        assert cairn.Store(first, directories=others).verify().versions > 0


def test_the_examples_for_buckets_run(tmp_path):
    try:
        server = Server()
    except NotInstalledError as reason:
        pytest.skip(str(reason))
    with server:
        on_ranks(1, run_examples, tmp_path, ROOT / "docs/buckets.md", server.endpoint)
        for prefix in ("run7", "run8", "copy-of-run7"):
            assert any(name.endswith(".chunks") for name in server.objects(prefix))
    assert (tmp_path / "model/model.safetensors").exists()
