"""A store passes between x86-64 and aarch64, in both directions and whatever their page sizes."""

import json
import math
import os
import shutil
import struct
import unittest
from pathlib import Path

from support import CAIRN, Case, awkward_model, flip_a_bit, noise, read, write

CROSS = Path(os.environ["CAIRN_AARCH64"])


X86_64 = [CAIRN]


def aarch64(page_size):
    return ["qemu-aarch64", "-L", CROSS / "sysroot", "-p", page_size, CROSS / "bin" / "cairn"]


def lmdb_page_sizes(folder):
    """Of its segments. LMDB's first page has the size after a header, a magic number, a version,
    an address and the size of the map."""
    heads = [path.read_bytes()[:64] for path in Path(folder).glob("*.chunks")]
    return {struct.unpack_from("<I", head, 40)[0] for head in heads}


def model(seed):
    """Part of it never changes, and part is of each size around half a page and a whole one."""
    sizes = [(1 << power) + extra for power in (11, 12, 13, 14, 15) for extra in (-17, -16, -1, 0)]
    changing = {f"edge.{size}": noise("U8", size, seed=seed) for size in sizes}
    ramp = struct.pack("<300000f", *((i + seed) % 1000 / 8 for i in range(300_000)))
    return {**awkward_model(), **changing, "ramp": ("F32", [300_000], ramp)}


class Exchange(Case):
    def on(self, machine, *words, **options):
        return self.execute([*machine, *words], **options).stdout

    def save_on(self, machine, iteration, *words):
        file = write("input.safetensors", model(iteration))
        self.on(machine, "import", *words, file, "--iteration", iteration)

    def assert_holds(self, machine, iteration, *store):
        self.on(machine, "export", *store, iteration, "-o", "output.safetensors")
        self.assert_same(read("output.safetensors")[0], model(iteration))

    def pass_on(self, first, second, *options):
        store = ["a", "--dir", "b"]
        self.save_on(first, 1, *store, *options)
        self.assert_holds(second, 1, *store)

        # The second machine's version refers to the first one's chunks.
        self.save_on(second, 2, *store, *options)
        self.assertEqual(lmdb_page_sizes("a"), {4096})
        newer, older = json.loads(self.on(first, "log", "a", "--json"))
        self.assertLess(newer["stored_bytes"], older["stored_bytes"] / 2)
        self.assert_holds(first, 2, *store)

        flip_a_bit("a")
        self.on(second, "verify", *store, status=1)
        self.on(second, "repair", *store)
        self.on(second, "archive", *store, "-o", "archive")
        shutil.rmtree("b")
        for folder in ("a", "archive"):
            for iteration in (1, 2):
                self.assert_holds(first, iteration, folder)
        self.on(first, "verify", "archive")

    def test_stores_pass_both_ways(self):
        for page_size in (4 << 10, 16 << 10, 64 << 10):
            for machines in ((X86_64, aarch64(page_size)), (aarch64(page_size), X86_64)):
                for options in ([], ["--compress"]):
                    with self.subTest(first=machines[0], page=page_size, options=options):
                        self.setUp()
                        self.pass_on(*machines, *options)

    def test_both_record_the_same_statistics_and_round_alike(self):
        found = []
        for name, machine in (("x", X86_64), ("arm", aarch64(64 << 10))):
            self.save_on(machine, 1, name)
            self.on(machine, "export", name, "-o", "output.safetensors", "--cast", "BF16")
            tensors = json.loads(self.on(machine, "show", name, "--json"))["tensors"]
            statistics = {
                each["name"]: each["statistics"] for each in tensors if each["statistics"]
            }
            found.append((statistics, read("output.safetensors")[0]))
        (ours, our_cast), (theirs, their_cast) = found
        self.assert_same(their_cast, our_cast)
        for name in ours:
            # The order of a sum depends on the width of the vectors.
            norms = float(ours[name].pop("norm")), float(theirs[name].pop("norm"))
            self.assertTrue(math.isclose(*norms, rel_tol=1e-6), (name, norms))
        self.assertEqual(theirs, ours)


if __name__ == "__main__":
    unittest.main()
