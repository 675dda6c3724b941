"""The source keeps to its layers, and the check notices each way of breaking them."""

import unittest
from pathlib import Path

from layers import check_includes, find_violations, read_sources

SOURCES = read_sources(Path(__file__).resolve().parents[2])

# A file, an include that is added to it, and what the check must say.
BREAKS = [
    ("store/model/box.c", '"volume/volume.h"', "volume is a later layer than model"),
    ("store/base/map.c", '"../model/box.h"', "model is a later layer than base"),
    ("store/base/map.c", "<model/box.h>", "model is a later layer than base"),
    ("store/misc/new.c", '"base/map.h"', "store/misc is not in the list of layers"),
    ("store/model/box.h", '"model/layout.h"', "headers form a cycle: .*store/model/box.h"),
    ("store/load/new.c", '"group/transfer_private.h"', "private to store/group"),
    ("store/load/new.c", "<lmdb.h>", "only store/format"),
    ("store/save/new.c", "<cuda_runtime_api.h>", "only store/device"),
    ("store/group/group.c", "<mpi.h>", "only api/mpi"),
    ("store/group/group.c", '"cairn_mpi.h"', "only api/mpi"),
    ("store/operations/new.c", '"../../api/call.h"', "store may include only"),
    ("tools/cli/verbs/log.c", '"base/error.h"', "tools/cli may include only"),
    ("migrations/safetensors/import.c", '"model/box.h"', "migrations may include only"),
    ("api/mpi/open.c", '"base/host.h"', "api/mpi may include only"),
]


class Layers(unittest.TestCase):
    def test_the_source_keeps_to_its_layers(self):
        violations = list(find_violations(SOURCES))
        self.assertFalse(violations, "\n" + "\n".join(violations))

    def test_each_kind_of_break_is_found(self):
        for name, header, expected in BREAKS:
            with self.subTest(name=name, header=header):
                broken = {**SOURCES, name: f"{SOURCES.get(name, '')}#include {header}\n"}
                self.assertRegex("\n".join(check_includes(broken)), expected)

    def test_a_cycle_of_calls_is_found(self):
        call = "void box_clear(void) { layout_clear(NULL); }\n"
        broken = {**SOURCES, "store/model/box.c": SOURCES["store/model/box.c"] + call}
        found = "\n".join(find_violations(broken))
        self.assertRegex(found, "modules form a cycle: .*store/model/box.c")


if __name__ == "__main__":
    unittest.main()
