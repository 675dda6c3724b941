"""Release 0.1.0 and this checkout's build, side by side. Each runs in processes of its own."""

import json
import os
import sys
import unittest
from pathlib import Path
from typing import NamedTuple

from support import CAIRN, SOURCE, Case

MPIEXEC = os.environ["MPIEXEC"]


class Release(NamedTuple):
    source: Path
    build: Path


OLD = Release(Path(os.environ["CAIRN_RELEASE"], "source"), Path(os.environ["CAIRN_RELEASE"]))
NEW = Release(SOURCE, Path(CAIRN).parents[1])


class ReleaseCase(Case):
    def command(self, release, *words, **options):
        return self.execute([release.build / "bin" / "cairn", *words], **options)

    def log(self, release, *words):
        return json.loads(self.command(release, "log", *words, "--all", "--json").stdout)

    def python(self, release, *words, **options):
        environment = {
            "PYTHONPATH": str(release.source / "api" / "python"),
            "CAIRN_LIBRARY": str(release.build / "lib" / "libcairn.so"),
        }
        return self.execute([sys.executable, "-B", *words], env=environment, **options)

    def assert_includes(self, new, old, where="the output"):
        """Two JSON values are equal, except that objects in `new` may have more keys."""
        if isinstance(old, dict) and isinstance(new, dict):
            self.assertEqual(old.keys() - new.keys(), set(), where)
            for key in old:
                self.assert_includes(new[key], old[key], f"{where}.{key}")
        elif isinstance(old, list) and isinstance(new, list):
            self.assertEqual(len(new), len(old), where)
            for i, pair in enumerate(zip(new, old, strict=True)):
                self.assert_includes(*pair, f"{where}[{i}]")
        else:
            self.assertEqual(new, old, where)


def main():
    if not OLD.source.exists():
        print("skipped: this checkout lacks the commit of release 0.1.0")
        sys.exit(77)
    unittest.main()
