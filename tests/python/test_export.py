"""Store.export, against the safetensors library."""

import ctypes
import json

import pytest
import safetensors.torch
import torch

import cairn
from cairn import _export
from support import ROOT, frozen, on_ranks, run

WEIGHT = torch.linspace(-3, 3, 48).reshape(6, 8)


def export_rows(rank, folder):
    rows = cairn.Shard(WEIGHT[3 * rank : 3 * rank + 3], WEIGHT.shape, (3 * rank, 0))
    model = {"weight": rows, "mask": torch.ones(2), "ids": [torch.arange(3)]}
    state = {"model": model, "moment": torch.ones(1), "config.json": '{"dtype": "float32"}'}
    with cairn.Store(folder / f"node{rank}", copies=1) as store:
        store.save(1, state)
        store.export(folder / f"out{rank}/model", under="model", skip="mask", cast=torch.bfloat16)


def test_two_ranks_with_private_directories_export_one_model(tmp_path):
    on_ranks(2, export_rows, tmp_path)
    found = safetensors.torch.load_file(tmp_path / "out0/model/model.safetensors")
    assert frozen(found) == frozen({"weight": WEIGHT.bfloat16(), "ids.0": torch.arange(3)})
    assert json.loads((tmp_path / "out0/model/config.json").read_text()) == {"dtype": "bfloat16"}
    assert not (tmp_path / "out1").exists()


def test_an_older_version_goes_to_a_named_file(store, tmp_path):
    store.save(1, {"a": WEIGHT, "b": -WEIGHT})
    store.save(2, {"a": WEIGHT + 1, "b": WEIGHT})
    store.export(tmp_path / "a.safetensors", 1, only=["a"])
    assert frozen(safetensors.torch.load_file(tmp_path / "a.safetensors")) == frozen({"a": WEIGHT})


def test_a_config_that_is_no_text_is_left_out_with_advice(store, tmp_path):
    store.save(1, {"w": WEIGHT, "config.json": {"dtype": "float32"}})
    with pytest.warns(cairn.StoreWarning, match=r"config\.json.*json\.dumps"):
        store.export(tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model.safetensors"]


def test_bad_options_are_refused_and_leave_no_output(store, tmp_path):
    store.save(1, {"w": WEIGHT})
    with pytest.raises(cairn.InvalidError, match="cast must be"):
        store.export(tmp_path / "out", cast=torch.int8)
    with pytest.raises(cairn.MismatchError, match='no tensor matches "v"'):
        store.export(tmp_path / "out", only="v")
    assert not (tmp_path / "out").exists()


def test_the_structs_have_the_compilers_layout(tmp_path):
    lines = ['#include "safetensors/safetensors.h"']
    structs = {"export": _export.Request, "filter": _export.Filter, "summary": _export.Summary}
    for name, struct in structs.items():
        c_type = f"struct safetensors_{name}"
        lines.append(f'_Static_assert(sizeof({c_type}) == {ctypes.sizeof(struct)}, "");')
        for field, _ in struct._fields_:
            offset = getattr(struct, field).offset
            lines.append(f'_Static_assert(offsetof({c_type}, {field}) == {offset}, "");')
    (tmp_path / "check.c").write_text("\n".join(lines))
    includes = f"-I{ROOT}/api/include", f"-I{ROOT}/migrations"
    run("cc", "-std=c11", "-fsyntax-only", *includes, tmp_path / "check.c")
