"""Every verb of the shell on a bucket, and what each one costs."""

import os
import re
import subprocess
import time
import unittest
from pathlib import Path

from bucket_case import MIB, SERVER, BucketCase, large, small

from support import CAIRN, flip_a_bit, framed, write


class Verbs(BucketCase):
    def test_every_verb_takes_a_url(self):
        self.save(1, large(1), "--metric=loss=2")
        self.save(2, small(2), "--metric=loss=1")
        self.cairn("tag", self.url, "1", "first")
        self.cairn("note", self.url, "first", "a note")
        self.assertIn("a note", self.cairn("show", self.url, "first").stdout)
        self.assertIn("@2", self.cairn("status", self.url).stdout)
        self.assertIn("bias", self.cairn("diff", self.url, "1", "2", "--measure").stdout)
        Path("rules").write_text("drop wrapper\n")
        self.cairn("rules", self.url, "--set", "rules")
        self.assertIn("drop wrapper", self.cairn("rules", self.url).stdout)
        self.cairn("rollback", self.url, "first")
        self.assert_same(self.exported(), large(1))
        self.cairn("untag", self.url, "first")
        self.save(3, small(3))
        self.cairn("prune", self.url, "--keep-last=1")
        self.cairn("repair", self.url)
        self.cairn("verify", self.url)
        self.assertEqual(self.iterations(), [1, 2, 3])
        self.assertLess(sum(SERVER.objects(self.prefix).values()), MIB)

    def test_versions_are_archived_into_a_bucket_between_buckets_and_out_again(self):
        self.save(1, large(1), store="store")
        self.save(2, small(2), store="store")
        self.cairn("archive", "store", "-o", self.url)
        self.cairn("archive", self.url, "-o", f"{self.url} copy")
        self.cairn("archive", f"{self.url} copy", "-o", "back")
        for store in self.url, "back":
            self.cairn("verify", store)
            self.assert_same(self.exported("1", store=store), large(1))
            self.assert_same(self.exported(store=store), small(2))

    def test_a_damaged_source_is_not_archived(self):
        self.save(1, large(1), store="store")
        flip_a_bit("store")
        self.fails("archive", "store", "-o", self.url, saying="damaged")
        self.assertEqual([name for name in SERVER.objects(self.prefix) if ".chunks" in name], [])

    def test_damage_in_a_bucket_is_found(self):
        self.save(1, large(1))
        key = f"{self.prefix}/{max((names := SERVER.objects(self.prefix)), key=names.get)}"
        content = bytearray(SERVER.get(key))
        content[MIB // 2] ^= 1
        SERVER.put(key, content)
        self.cairn("verify", self.url, status=1)
        self.fails("export", self.url, "-o", "out", saying="damaged")

    def test_a_downloaded_prefix_is_a_store(self):
        self.save(1, large(1))
        for name in SERVER.objects(self.prefix):
            Path("store", name).parent.mkdir(parents=True, exist_ok=True)
            Path("store", name).write_bytes(SERVER.get(f"{self.prefix}/{name}"))
        self.cairn("verify", "store")
        self.assert_same(self.exported(store="store"), large(1))
        self.save(2, small(2), store="store")

    def test_a_prefix_that_holds_something_else_is_left_alone(self):
        SERVER.put(f"{self.prefix}/data.csv", b"1,2")
        words = ("import", self.url, write("in", small(1)), "--iteration=1")
        self.fails(*words, saying='is not a store.*"data.csv"')
        self.fails(*words, saying='is not a store.*"data.csv"')
        self.assertEqual(list(SERVER.objects(self.prefix)), ["data.csv"])

    def test_safetensors_stay_on_a_file_system(self):
        self.save(1, small(1))
        self.fails("export", self.url, "-o", f"{self.url}/model/", saying="not to a URL")
        self.fails("import", self.url, f"{self.url}/a", "--iteration=2", saying="not from a URL")


class Costs(BucketCase):
    def test_log_and_show_read_no_tensor_data_and_write_nothing(self):
        self.save(1, large(1))
        self.proxy.restart()
        self.cairn("log", self.url)
        self.cairn("show", self.url)
        requests = self.proxy.restart()
        self.assertEqual({request.method for request in requests}, {"GET"})
        self.assertEqual([request.key for request in requests if ".chunks" in request.key], [])

    def test_requests_do_not_grow_with_the_history(self):
        def count_requests(iteration):
            self.proxy.restart()
            self.save(iteration, small(iteration))
            self.cairn("log", self.url)
            self.exported()
            return len(self.proxy.restart())

        counts = [count_requests(iteration) for iteration in range(1, 8)]
        self.assertEqual(counts[-1], counts[2])


class Memory(BucketCase):
    def peak_memory(self, *words):
        environment = {**os.environ, "CAIRN_S3_CONNECTIONS": "2"}
        process = subprocess.Popen([CAIRN, *words], env=environment, stdout=subprocess.DEVNULL)
        # Not from wait4(), whose figure includes the memory that this process had when it forked.
        peaks = []
        while process.poll() is None:
            peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            time.sleep(0.02)
        self.assertEqual(process.returncode, 0)
        return int(peaks[-1]) * 1024

    def peaks_for(self, size):
        header = {"x": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
        with Path("in").open("wb") as file:
            file.write(framed(header))
            block = os.urandom(MIB)
            for number in range(size // MIB):
                file.write(number.to_bytes(4, "little") + block[4:])
        store, archive = f"{self.url}-{size}", f"{self.url}-{size}-archive"
        return {
            "import": self.peak_memory("import", store, "in", "--iteration=1"),
            "archive": self.peak_memory("archive", store, "-o", archive),
            "export": self.peak_memory("export", archive, "-o", f"out{size}"),
        }

    def test_memory_does_not_grow_with_the_state(self):
        small, large = self.peaks_for(300 * MIB), self.peaks_for(900 * MIB)
        for verb, peak in large.items():
            # How many parts are half filled at once varies a little from run to run.
            self.assertLess(peak, small[verb] + 40 * MIB, verb)


if __name__ == "__main__":
    unittest.main()
