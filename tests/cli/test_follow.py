"""cairn export --follow, with readers at work on its folder."""

import json
import subprocess
import threading
import unittest
from pathlib import Path

from support import CAIRN, Case, noise, read, read_set


def model(step):
    return {
        "frozen": noise("F32", 50, 50),
        **{f"layer.{i}": noise("BF16", 100, 100 + i, seed=step) for i in range(4)},
    }


class Follow(Case):
    def start(self, *words):
        command = [CAIRN, "export", "store", "--follow", "-o", "served/", *words]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def await_iteration(self, process, iteration):
        for line in process.stdout:
            if f"iteration {iteration})" in line:
                return
        self.fail(f"it ended before iteration {iteration}: {process.stderr.read()}")

    def check_readers(self, read_folder, *words):
        """Whatever a reader gets is one of the versions, whole."""
        versions = [model(step) for step in range(12)]
        process = self.start(*words)
        self.assertIn("no version yet", process.stderr.readline())
        self.save(0, versions[0])
        self.await_iteration(process, 0)
        seen, failures, done = set(), [], threading.Event()

        def keep_reading():
            try:
                while not done.is_set():
                    if (tensors := read_folder()) is not None:
                        seen.add(versions.index(tensors))
            except Exception as failure:
                failures.append(type(failure))

        reader = threading.Thread(target=keep_reading)
        reader.start()
        try:
            for step in range(1, len(versions)):
                self.save(step, versions[step])
                self.await_iteration(process, step)
        finally:
            done.set()
            reader.join()
        self.assertEqual(failures, [])
        self.assertGreater(len(seen), 1)

        self.cairn("rollback", "store", 3)
        self.await_iteration(process, 3)
        self.assert_same(read_folder(), versions[3])

    def test_one_file_is_always_there_and_of_one_version(self):
        self.check_readers(lambda: read("served/model.safetensors")[0])
        self.assertEqual([path.name for path in Path("served").iterdir()], ["model.safetensors"])

    def test_a_set_is_of_one_version_or_fails_to_open(self):
        def read_folder():
            try:
                return read_set("served/model.safetensors.index.json")
            except FileNotFoundError:
                return None

        self.check_readers(read_folder, "--max-file-size", "25KB")
        index = json.loads(Path("served/model.safetensors.index.json").read_text())
        self.assertEqual(
            {path.name for path in Path("served").iterdir()},
            {"model.safetensors.index.json", *index["weight_map"].values()},
        )

    def test_an_earlier_export_that_was_damaged_is_put_right(self):
        self.save(1, model(1))
        self.cairn("export", "store", "-o", "served/")
        path = Path("served/model.safetensors")
        for content in (path.read_bytes()[:-9] + b"different", path.read_bytes()[:5000], b"?"):
            path.write_bytes(content)
            self.cairn("export", "store", "-o", "served/", "--follow", "--wait", "0.01")
            self.assert_same(read(path)[0], model(1))

    def test_partial_versions_that_lack_the_wanted_tensors_are_skipped(self):
        self.save(1, model(1))
        self.save(2, {"frozen": model(1)["frozen"]}, "--partial")
        self.assertIn("partial", self.cairn("log", "store").stdout)
        words = "export", "store", "-o", "served/", "--follow", "--wait", "0.01"
        self.assertIn("iteration 1)", self.cairn(*words, "--under", "layer").stdout)
        self.assertIn("iteration 2)", self.cairn(*words).stdout)
        self.fails(*words, "--only", "mistyped", saying="no tensor matches")

    def test_later_partial_versions_that_have_them_are_followed(self):
        self.save(1, model(1))
        self.save(2, {"frozen": model(1)["frozen"]}, "--partial")
        process = self.start("--under", "layer", "--wait", "20")
        self.await_iteration(process, 1)
        self.save(3, model(3), "--partial")
        self.await_iteration(process, 3)

    def test_a_partial_head_is_pointed_out(self):
        self.save(1, model(1), "--partial")
        self.assertIn("full:latest", self.cairn("export", "store", "-o", "served/").stderr)
        self.assertIn("no full version", self.cairn("status", "store", "--check", status=1).stderr)
        self.save(2, model(2))
        self.save(3, model(3), "--partial")
        self.cairn("status", "store", "--check")

    def test_wrong_uses_are_refused(self):
        words = "export", "store", "-o", "served/"
        self.fails(*words, "--wait", "1", saying="needs --follow", status=2)
        self.fails(*words, "3", "--follow", saying="latest", status=2)
        self.fails(*words, "--follow", "--wait", "0.01", saying="no version came")


if __name__ == "__main__":
    unittest.main()
