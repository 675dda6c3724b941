"""status, drop, metrics and detached imports, and every verb beside a job that saves and prunes."""

import os
import shutil
import socket
import struct
import subprocess
import time
import unittest
from pathlib import Path

from support import Case, floats, noise, read, snapshot, write

MODEL = {"w": noise("F32", 10_000)}
BOTH = "store", "--dir", "partner"


class Status(Case):
    def test_check_fails_on_missing_copies_and_plain_status_does_not(self):
        self.save(1, MODEL, "--dir", "partner")
        found = self.json("status", *BOTH, "--check")
        self.assertEqual((found["problems"], found["writers"], found["archive"]), ([], [], None))
        self.assertEqual([kept["losses"] for kept in found["kept"]], [1])
        self.assertEqual(found["saved_on"], socket.gethostname())
        self.assertGreater(found["used_bytes"], 2 * 40_000)
        self.assertEqual(found["used_bytes"], sum(disk["used_bytes"] for disk in found["disks"]))

        next(Path("partner").glob("*.chunks")).unlink()
        self.assertRegex(self.cairn("status", *BOTH).stdout, r"(?m)^ *@1 +1 +1 +0 +0 +head")
        self.assertIn("short of copies", self.cairn("status", *BOTH, "--check", status=1).stderr)
        shutil.rmtree("store")
        self.cairn("status", "partner")
        problems = self.json("status", "partner", "--check", status=1)["problems"]
        self.assertRegex("\n".join(problems), "only 1 of .* 2 directories(.|\n)*no whole copy")

    def test_check_takes_limits_on_age_and_lag(self):
        self.save(100, MODEL)
        check = "status", "store", "--check"
        self.assertIn("no archive", self.cairn(*check, "--max-lag", 60, status=1).stderr)
        self.cairn("archive", "store", "-o", "archive")
        self.save(300, MODEL, "--archive", "archive")
        time.sleep(1.1)
        self.cairn(*check, "--max-age", 3600, "--max-lag", 3600)
        self.assertIn("last save was", self.cairn(*check, "--max-age", 0.01, status=1).stderr)
        self.assertIn("200 iterations", self.cairn(*check, "--max-lag", 1e-6, status=1).stderr)
        self.assertEqual(self.json("status", "archive")["archive"]["iterations_behind"], 200)
        self.fails("status", "store", "--max-age", 1, saying="--check", status=2)


class Edits(Case):
    def with_data(self):
        return [
            each["iteration"] for each in self.json("log", "store", "--all") if each["has_data"]
        ]

    def test_a_branch_is_dropped_after_a_dry_run(self):
        for iteration in 1, 2, 3:
            self.save(iteration, {"w": floats(iteration)})
        self.fails("drop", "store", "latest", saying="it is the head")
        self.cairn("rollback", "store", 1)
        before = snapshot("store")
        said = self.cairn("drop", "store", "@2", "--branch", "--dry-run").stdout
        self.assertIn("Would drop 2 versions", said)
        self.assertEqual(snapshot("store"), before)
        verdicts = self.json("drop", "store", "@3", "--branch")
        self.assertEqual([(each["version"], each["kept"]) for each in verdicts], [(3, 0), (2, 0)])
        self.assertEqual(self.with_data(), [1])

    def test_later_metrics_decide_what_a_prune_keeps(self):
        for iteration in 1, 2, 3:
            self.save(iteration, MODEL, "--metric", "loss=1")
        self.cairn("metrics", "store", 1, "--metric", "score=0.9", "--metric", "loss=2")
        self.cairn("metrics", "store", 2, "--metric", "score=0.5")
        self.fails("metrics", "store", 2, saying="--metric", status=2)
        self.assertEqual(self.json("show", "store", 1)["metrics"], {"loss": 2, "score": 0.9})
        self.cairn("prune", "store", "--keep-best", "1:max:score")
        self.assertEqual(self.with_data(), [3, 1])

    def test_a_prune_says_what_stays_as_the_base_of_deltas(self):
        dtype, shape, data = noise("U8", 200_000)
        for iteration in 1, 2, 3:
            self.save(iteration, {"w": (dtype, shape, bytes([iteration]) + data[1:])}, "--delta")
        prune = "prune", "store", "--keep-last", 1
        self.assertRegex(self.cairn(*prune, "--dry-run").stdout, r"2\d\d KiB of 2 pruned versions")
        self.assertEqual([each["needed_by"] for each in self.json(*prune)], [None, 3, 3])
        self.assertEqual(self.exported()["w"][2], b"\3" + data[1:])

    def test_a_detached_import_leaves_the_head(self):
        self.save(10, MODEL)
        self.save(20, MODEL)
        self.assertIn("@3", self.save(15, {"w": floats(7)}, "--detached").stdout)
        version = self.json("show", "store", "@3")
        self.assertEqual((version["detached"], version["parent"]), (True, 1))
        self.cairn("prune", "store", "--keep-last", 1)
        self.assert_same(self.exported(), MODEL)
        self.assert_same(self.exported("@3"), {"w": floats(7)})
        self.assertIn("(detached)", self.cairn("log", "store", "--all").stdout)


class BesideAJob(Case):
    def setUp(self):
        super().setUp()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.job = subprocess.Popen([os.environ["CAIRN_SAVING_JOB"], "store"], **pipes)
        self.addCleanup(self.job.kill)
        self.job.stdout.readline()

    def end_job(self):
        errors = self.job.communicate()[1]
        self.assertEqual((self.job.returncode, errors), (0, b""))

    def check_export(self, store):
        iteration = self.json("export", store, "-o", "out.safetensors")["iteration"]
        data = read("out.safetensors")[0]["w"][2]
        self.assertTrue(data == struct.pack("<f", iteration) * 300_000)

    def test_readers_see_whole_versions(self):
        self.save(0, {"w": noise("F32", 300_000)}, "--detached", "--tag", "base")
        for _ in range(3):
            shutil.rmtree("archive", ignore_errors=True)
            for words in (
                ("log", "--tensor", "w", "-n", 1),
                ("diff", "base", "latest", "--measure"),
                ("verify",),
                ("status", "--check"),
                ("archive", "-o", "archive"),
            ):
                self.assertEqual(self.cairn(words[0], "store", *words[1:]).stderr, "")
            self.check_export("store")
            self.check_export("archive")
        self.end_job()

    def test_edits_fail_no_save(self):
        for score in range(3):
            version = self.json(
                "import", "store", write("in", MODEL), "--iteration", 0, "--detached"
            )
            selector = f"id:{version['id']}"
            self.cairn("metrics", "store", selector, "--metric", f"score={score}")
            self.cairn("prune", "store")
            self.assertEqual(self.json("show", "store", selector)["metrics"], {"score": score})
            self.cairn("drop", "store", selector)
        self.end_job()
        self.cairn("verify", "store")
        self.assertEqual(self.json("status", "store")["versions_with_data"], 1)

    def test_status_names_the_job_until_it_is_killed(self):
        (writer,) = self.json("status", "store")["writers"]
        self.assertEqual((writer["process"], writer["is_job"]), (self.job.pid, True))
        self.assertIn(f"(process {self.job.pid})", self.cairn("status", "store").stdout)
        self.job.kill()
        self.job.communicate()
        self.assertEqual(self.json("status", "store")["writers"], [])


if __name__ == "__main__":
    unittest.main()
