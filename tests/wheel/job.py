"""Saves, resumes, verifies and exports with the installed wheel, beside the `lmdb` package.

job.py lmdb-first|cairn-first STORE
"""

import ctypes
import importlib
import os
import random
import subprocess
import sys
from pathlib import Path

order, address = sys.argv[1:]

# Some frameworks do this, and then every library's symbols are offered to all later ones.
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
if order == "lmdb-first":
    importlib.import_module("lmdb")
cairn = importlib.import_module("cairn")
package = Path(cairn.__file__).parent
ctypes.CDLL(str(package / "lib" / "libcairn.so"), ctypes.RTLD_GLOBAL)
lmdb = importlib.import_module("lmdb")


def state_at(step):
    return {"noise": random.Random(step).randbytes(3 << 20), "zeros": bytes(3 << 20), "step": step}


with lmdb.open("database") as database:
    for step in (1, 2):
        with (
            database.begin(write=True) as transaction,
            cairn.Store(address, compress=True) as store,
        ):
            transaction.put(b"step", bytes([step]))
            state = state_at(0)
            store.load(state, missing_ok=True)
            assert state == state_at(step - 1)
            store.save(step, state_at(step))
    with database.begin() as transaction:
        assert transaction.get(b"step") == b"\2"

with cairn.Store(address) as store:
    assert store.verify().versions == 2
    assert store.read("noise") == state_at(2)["noise"]

if not address.startswith("s3://"):
    weights = bytes(range(16))
    header = b'{"w":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}}'
    Path("input.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + weights)
    command = Path(sys.executable).with_name("cairn")
    subprocess.run([command, "import", "model", "input.safetensors", "--iteration=1"], check=True)
    subprocess.run([command, "verify", address], check=True)
    with cairn.Store("model") as store:
        store.export("output.safetensors")
    assert Path("output.safetensors").read_bytes().endswith(weights)
