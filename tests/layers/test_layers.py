"""The source keeps to its layers, and the check notices each way of breaking them."""

import unittest
from pathlib import Path

from layers import find_violations, read_sources

SOURCES = read_sources(Path(__file__).resolve().parents[2])

# A file, an include that is added to it, and what the check must say.
BREAKS = [
    ("store/model/box.c", '"volume/volume.h"', "volume is a later layer than model"),
    ("store/base/map.c", '"../model/box.h"', "model is a later layer than base"),
    ("store/base/map.c", "<model/box.h>", "model is a later layer than base"),
    ("store/misc/new.c", '"base/map.h"', "store/misc is not in the list of layers"),
    ("store/model/box.c", '"model/layout.h"', "modules form a cycle: .*store/model/box"),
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
                self.assertRegex("\n".join(find_violations(broken)), expected)


if __name__ == "__main__":
    unittest.main()
