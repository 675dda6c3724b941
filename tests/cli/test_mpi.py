"""cairn-mpi, with a private directory for each rank."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from support import Case, awkward_model, floats, noise, read, read_set, write, write_set

PROGRAM = os.environ["CAIRN_MPI"]


class Ranks(Case):
    def mpi(self, ranks, *words, **options):
        return self.execute([os.environ["MPIEXEC"], "-n", ranks, PROGRAM, *words], **options)

    def each(self, *lines, **options):
        """A rank for each command line."""
        words = [word for line in lines for word in (":", "-n", 1, PROGRAM, *line)]
        return self.execute([os.environ["MPIEXEC"], *words[1:]], **options)

    def test_three_ranks_import_and_four_export_from_shuffled_directories(self):
        write("in", awkward_model(), {"k": "v"})
        result = self.mpi(3, "import", "node{rank}", "in", "--iteration", 5, "--copies", 1)
        self.assertEqual(result.stdout.count("Imported"), 1)
        self.each(*(["export", f"node{i}", "-o", f"out{i}"] for i in (3, 2, 0, 1)))
        self.assertEqual(sorted(os.listdir()), ["in", "node0", "node1", "node2", "out3"])
        self.assert_same(read("out3")[0], awkward_model())
        self.assertEqual(read("out3")[1], {"k": "v"})

        shown = {t["name"]: t["shards"] for t in self.json("show", "node1")["tensors"]}
        self.assertEqual(shown["several.chunks"], 3)
        self.fails("export", "node1", "-o", "part", saying="director")
        self.assert_same(
            self.exported("--dir=node0", "--dir=node2", store="node1"), awkward_model()
        )

    def test_a_set_survives_a_lost_node(self):
        files = [{f"h.{i}.w": noise("F16", 7, 100 + i)} for i in range(4)]
        self.mpi(3, "import", "node{rank}", write_set("in", files), "--iteration", 1)
        shutil.rmtree("node0")
        self.mpi(3, "verify", "node{rank}", status=1)
        self.mpi(3, "repair", "node{rank}")
        self.mpi(3, "archive", "node{rank}", "-o", "cold")
        self.mpi(2, "export", "node{rank}", "-o", "m.safetensors", "--max-file-size", 3000)
        tensors = {name: tensor for file in files for name, tensor in file.items()}
        self.assertEqual(read_set("m.safetensors.index.json"), tensors)
        self.assertEqual(self.exported(store="cold"), tensors)

    def bytes_written(self, *outputs):
        """Export a set of six files with a rank for each list of options, and tell how much each
        rank wrote. The kernel adds a finished process's counts to those of its shell."""
        tensors = {f"h.{i}.w": noise("F32", 250_000, seed=i) for i in range(6)}
        self.save(1, tensors)
        script = '"$@" && grep wchar /proc/$$/io > "wrote$PMI_RANK"'
        export = [PROGRAM, "export", "store", "--max-file-size", "1MB"]
        words = [
            w for own in outputs for w in (":", "-n", 1, "sh", "-c", script, "sh", *export, *own)
        ]
        self.execute([os.environ["MPIEXEC"], *words[1:]])
        self.assert_same(read_set("out/model.safetensors.index.json"), tensors)
        self.assertEqual(len(os.listdir("out")), 7)
        counts = (Path(f"wrote{rank}").read_text().split()[1] for rank in range(len(outputs)))
        return [int(count) for count in counts]

    def test_ranks_that_share_the_folder_divide_the_files(self):
        os.mkdir("private")
        first, idle, second = self.bytes_written(["-o", "out/"], ["-o", "private"], ["-o", "out"])
        self.assertEqual([round((each - idle) / 1e6) for each in (first, second)], [3, 3])
        self.assertEqual(os.listdir("private"), [])

    def test_a_rank_with_other_options_writes_nothing(self):
        first, other = self.bytes_written(["-o", "out/"], ["-o", "out/", "--cast", "bf16"])
        self.assertEqual(round((first - other) / 1e6), 6)

    def test_ranks_import_what_is_not_skipped(self):
        write("in", awkward_model())
        self.mpi(3, "import", "store", "in", "--iteration", 1, "--skip", "dtype", "--prefix", "m")
        kept = {f"m.{n}": t for n, t in awkward_model().items() if not n.startswith("dtype.")}
        self.assert_same(self.exported(), kept)

    def test_history_is_printed_once(self):
        self.save(1, {"w": floats(1, 2, 3, 4)}, store="node0")
        self.mpi(
            2, "import", "node{rank}", write("in", {"w": floats(1, 2, 3, 7)}), "--iteration", 2
        )
        changes = json.loads(self.mpi(2, "diff", "node{rank}", 1, 2, "--measure", "--json").stdout)
        self.assertEqual(changes["changes"][0]["largest"], 3)
        self.mpi(2, "rollback", "node{rank}", 1)
        self.assertEqual(len(json.loads(self.mpi(2, "log", "node{rank}", "--json").stdout)), 1)

    def test_a_file_that_one_rank_lacks_fails_all(self):
        write("in", {"a": floats(1, 2), "b": floats(3, 4)})
        write("other", {"a": floats(1, 2), "c": floats(3, 4)})
        for file, cause in ("gone", "rank 1.*gone: No such file"), ("other", '"b"'):
            lines = (
                ["import", f"node{i}", f, "--iteration", 1] for i, f in enumerate(["in", file])
            )
            errors = self.each(*lines, status=1).stderr
            self.assertRegex(errors, cause)
            self.assertEqual(errors.count("cairn: "), 1)

    def test_a_failure_to_write_fails_all(self):
        self.save(1, {"w": floats(1)})
        errors = self.mpi(2, "export", "store", "-o", "gone/out", status=1).stderr
        self.assertEqual(errors.count("No such file"), 1)

    def test_wrong_usage_on_one_rank_ends_all(self):
        self.assertIn(
            "no option --x", self.each(["log", "s"], ["log", "s", "--x"], status=2).stderr
        )
        self.assertIn("different verbs", self.each(["log", "s"], ["show", "s"], status=2).stderr)

    def run_examples(self, page):
        """The page's commands, but in this folder. tests/slurm runs its batch script."""
        text = (Path(__file__).parents[2] / "docs" / page).read_text()
        blocks = re.findall(r"^```sh\n(?!#!)(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
        script = re.sub(" /(local|shared)/", r" \1-", "".join(blocks))
        script = script.replace("mpiexec", os.environ["MPIEXEC"]).replace(" -ppn 1", "")
        path = f"{Path(PROGRAM).parent}:{os.environ['PATH']}"
        self.execute(["bash", "-ec", script], env={"PATH": path})

    def test_the_examples_for_clusters_and_archives_run(self):
        for iteration, loss in ((3000, 1), (4000, 2)):
            self.save(iteration, {"w": floats(loss)}, f"--metric=loss={loss}", store="local-run")
        self.cairn("archive", "local-run", "-o", "shared-run")
        self.run_examples("clusters.md")
        self.assertEqual(self.json("show", "local-run")["iteration"], 3000)
        self.run_examples("archives.md")
        self.assertEqual(self.json("show", "shared-run")["tags"], ["good"])


if __name__ == "__main__":
    unittest.main()
