"""C programs that were compiled for release 0.1.0 run on today's libraries."""

import json
import re
import shutil
from pathlib import Path

from releases import MPIEXEC, NEW, OLD, ReleaseCase, main

from support import noise, read, write

UPGRADED = OLD._replace(build=Path("upgraded"))


class CPrograms(ReleaseCase):
    def setUp(self):
        super().setUp()
        # Programs look for the libraries in ../lib.
        shutil.copytree(OLD.build / "bin", "upgraded/bin")
        shutil.copy(OLD.build / "CMakeCache.txt", "upgraded")
        Path("upgraded/lib").symlink_to(NEW.build / "lib")

    def train(self, release, ranks, *words):
        """The loss and the digest of the state, by event and iteration."""
        command = [MPIEXEC, "-n", ranks, release.build / "bin" / "train", "--every", 20, *words]
        events = re.findall(r"(?m)^(\S+) +iteration (\d+) +(.*)", self.execute(command).stdout)
        return {(event, int(iteration)): state for event, iteration, state in events}

    def test_they_load_todays_libraries(self):
        for program in ("train", "cairn-mpi"):
            listing = self.execute(["ldd", f"upgraded/bin/{program}"]).stdout
            folders = [
                Path(path).resolve().parent for path in re.findall(r"/\S*/libcairn", listing)
            ]
            self.assertEqual(folders, [(NEW.build / "lib").resolve()] * 2)

    def test_every_recorded_fact_of_the_interface_is_still_checked(self):
        old, new = (
            set((release.source / "tests/install/interface.txt").read_text().splitlines())
            for release in (OLD, NEW)
        )
        self.assertEqual(old - new, set())

    def test_the_trainer_passes_its_own_test(self):
        test = OLD.source / "tests/examples/trainer"
        self.execute([test, MPIEXEC, Path("upgraded/bin/train").absolute()])

    def test_the_demo_runs(self):
        output = self.execute([OLD.source / "tools/demo", "upgraded"]).stdout
        self.assertIn("The restored state is identical.", output)

    def test_a_run_that_is_upgraded_halfway_ends_with_the_same_bits(self):
        whole = self.train(OLD, 3, "--steps", 80, "whole")
        self.train(OLD, 3, "--steps", 40, "--prefix", "module.", "a", "b", "c")
        resumed = self.train(UPGRADED, 3, "--steps", 40, "c", "a", "b")
        self.assertEqual(resumed["resumed", 40], whole["saving", 40])
        self.assertEqual(resumed["saving", 80], whole["saving", 80])

        shutil.rmtree("a")
        resharded = self.train(NEW, 2, "--steps", 20, "b", "c")
        self.assertEqual(resharded["resumed", 80], whole["saving", 80])

    def test_the_command_works(self):
        tensors = {"w": noise("BF16", 1301, 1009), "b": noise("F32", 7)}
        file = write("model.safetensors", tensors)
        self.command(OLD, "import", "run", file, "--iteration", 1, "--metric", "loss=2")
        self.command(UPGRADED, "import", "run", file, "--iteration", 2, "--metric", "loss=3")
        self.command(UPGRADED, "tag", "run", "min:loss", "best")
        self.command(UPGRADED, "prune", "run", "--keep-last", 1, "--remember")
        self.command(UPGRADED, "archive", "run", "-o", "archive")
        for verb, *words in (["log"], ["show"], ["status"], ["verify"], ["diff", "best", 2]):
            old, new = (
                self.command(each, verb, "run", *words, "--json") for each in (UPGRADED, NEW)
            )
            self.assert_includes(json.loads(new.stdout), json.loads(old.stdout), verb)
        self.command(UPGRADED, "export", "archive", "best", "-o", "output.safetensors")
        self.assert_same(read("output.safetensors")[0], tensors)


if __name__ == "__main__":
    main()
