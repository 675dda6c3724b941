"""Runs the programs in a scratch folder, and reads and writes safetensors by its specification."""

import json
import math
import os
import random
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

CAIRN = os.environ["CAIRN"]
SOURCE = Path(__file__).resolve().parents[2]

BITS = {
    name: bits
    for bits, names in {
        4: "F4",
        6: "F6_E2M3 F6_E3M2",
        8: "BOOL U8 I8 F8_E4M3 F8_E5M2 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
        16: "U16 I16 F16 BF16",
        32: "U32 I32 F32",
        64: "U64 I64 F64 C64",
    }.items()
    for name in names.split()
}


def noise(dtype, *shape, seed=0):
    """A tensor, as (dtype, shape, bytes)."""
    size = math.prod(shape) * BITS[dtype] // 8
    return dtype, list(shape), random.Random(f"{dtype}{shape}{seed}").randbytes(size)


def floats(*numbers):
    return "F32", [len(numbers)], struct.pack(f"<{len(numbers)}f", *numbers)


def awkward_model():
    """Every dtype, and the shapes that are easy to get wrong."""
    return {
        **{f"dtype.{name}": noise(name, 5, 12) for name in BITS},
        "scalar": noise("F64"),
        "single": noise("F64", 1),
        "no.rows": noise("F32", 0, 8),
        "no.columns": noise("F32", 8, 0),
        "odd.packed.rows": noise("F4", 6, 3),
        'quote" slash\\ é 模型 \n': noise("U8", 3),
        "several.chunks": noise("BF16", 1301, 1009),
    }


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def write(path, tensors, metadata=None):
    header = {} if metadata is None else {"__metadata__": metadata}
    end = 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + len(data)]}
        end += len(data)
    Path(path).write_bytes(framed(header, b"".join(data for _, _, data in tensors.values())))
    return str(path)


def write_set(folder, files, metadata=None):
    """`files` is a list of dicts of tensors. Returns the index's path."""
    Path(folder).mkdir(exist_ok=True)
    weight_map = {}
    for number, tensors in enumerate(files, 1):
        name = f"model-{number:05}-of-{len(files):05}.safetensors"
        write(Path(folder, name), tensors, metadata)
        weight_map.update(dict.fromkeys(tensors, name))
    index = Path(folder, "model.safetensors.index.json")
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2))
    return str(index)


def read(path):
    """The tensors and the metadata of a file, whose tensors must be aligned and tile it."""
    whole = Path(path).read_bytes()
    start = end = 8 + struct.unpack_from("<Q", whole)[0]
    header = json.loads(whole[8:start].decode())
    metadata = header.pop("__metadata__", None)
    tensors = {}
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        assert start + entry["data_offsets"][0] == end
        assert end % max(1, BITS[entry["dtype"]] // 8) == 0
        begin, end = end, start + entry["data_offsets"][1]
        tensors[name] = entry["dtype"], entry["shape"], whole[begin:end]
    assert end == len(whole)
    return tensors, metadata


def read_set(index):
    content = json.loads(Path(index).read_text())
    tensors = {}
    for file in set(content["weight_map"].values()):
        part, _ = read(Path(index).parent / file)
        assert all(content["weight_map"][name] == file for name in part)
        tensors.update(part)
    assert tensors.keys() == content["weight_map"].keys()
    assert content["metadata"]["total_size"] == sum(len(data) for _, _, data in tensors.values())
    return tensors


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def largest_file(folder):
    return max((path for path in Path(folder).rglob("*") if path.is_file()), key=os.path.getsize)


def flip_a_bit(folder):
    """In the middle of the largest file, which is then returned."""
    path = largest_file(folder)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.chmod(0o644)
    path.write_bytes(content)
    return path


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        scratch = tempfile.TemporaryDirectory(prefix="cairn-cli-", dir=in_memory)
        self.addCleanup(scratch.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(scratch.name)

    def execute(self, command, status=0, env=None, **options):
        """Its output must be UTF-8, and its exit status the one given."""
        environment = {**os.environ, "LC_ALL": "C", "TZ": "UTC", "COLUMNS": "80", **(env or {})}
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        result = subprocess.run(
            [word if isinstance(word, bytes) else str(word) for word in command],
            env=environment,
            stdin=subprocess.DEVNULL,
            encoding="utf-8",
            timeout=200,
            check=False,
            **options,
        )
        self.assertEqual(result.returncode, status, f"{command}\n{result.stdout}{result.stderr}")
        # A sanitizer also exits with 1.
        self.assertNotRegex(result.stderr or "", "Sanitizer|runtime error")
        return result

    def cairn(self, *words, **options):
        return self.execute([CAIRN, *words], **options)

    def json(self, *words, **options):
        output = self.cairn(*words, "--json", **options).stdout
        return json.loads(output, parse_constant=refuse_constant)

    def fails(self, *words, saying, status=1, **options):
        result = self.cairn(*words, status=status, **options)
        self.assertFalse(result.stdout)
        self.assertRegex(result.stderr, saying)

    def save(self, iteration, tensors, *words, store="store"):
        file = write("input.safetensors", tensors)
        return self.cairn("import", store, file, "--iteration", iteration, *words)

    def exported(self, *words, store="store"):
        self.cairn("export", store, "-o", "output.safetensors", *words)
        return read("output.safetensors")[0]

    def save_sample(self):
        self.execute([os.environ["CAIRN_SAMPLE_STORE"], "store"])

    def assert_same(self, found, expected):
        """Without printing megabytes if they are not."""
        self.assertEqual(sorted(found), sorted(expected))
        self.assertEqual([name for name in found if found[name] != expected[name]], [])
