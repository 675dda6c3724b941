"""cairn export: names, what is left out, sets, and failures."""

import os
import resource
import unittest
from pathlib import Path

from support import Case, awkward_model, flip_a_bit, floats, noise, read, read_set, snapshot


def layers(count, seed=0):
    return {f"h.{i}.w": noise("F32", 250, seed=(i, seed)) for i in range(count)}


class Names(Case):
    def test_under_selects_whole_parts_and_strips_them(self):
        self.save_sample()
        model = {
            "wte.weight": floats(1, 2),
            "lm_head.weight": floats(1, 2),
            "norm.running_mean": floats(3, 4),
        }
        wrapped = {f"module.{name}": tensor for name, tensor in model.items()}
        self.assertEqual(self.exported("--under", "model"), wrapped)
        self.assertEqual(self.exported("--under", "model."), wrapped)
        self.assertEqual(self.exported("--under", "model", "--canonical"), model)
        self.assertEqual(read("output.safetensors")[1], {"format": "pt"})

    def test_under_may_be_a_part_that_the_rules_drop(self):
        self.save_sample()
        self.assertEqual(
            self.exported("--under=module", "--canonical"), {"wpe.weight": floats(5, 6)}
        )

    def test_a_prefix_with_nothing_under_it_gets_advice(self):
        self.save(1, {"module.model.w": floats(1), "optim.w": floats(2)})
        self.fails("export", "store", "-o", "out", "--under", "model", saying="add --canonical")
        self.fails("export", "store", "-o", "out", "--under", "x", saying='with "module", "optim"$')

    def test_names_that_would_collide_are_refused(self):
        tensors = {"w": floats(1), "module.w": floats(2)}
        self.save(1, tensors)
        self.fails("export", "store", "-o", "out", "--canonical", saying='both be exported as "w"')
        self.assertEqual(self.exported(), tensors)

    def test_names_that_the_format_forbids_are_refused(self):
        self.save_sample()
        self.fails("export", "store", "-o", "out", saying=r'"latin1.caf\\xe9".*UTF-8')
        self.save(8, {"a.__metadata__": floats(1)})
        self.fails("export", "store", "-o", "out", "--under", "a", saying="is not __metadata__")

    def test_what_is_left_out_is_named(self):
        self.save_sample()
        warnings = self.cairn("export", "store", "-o", "out", "--under", "optim").stderr
        self.assertRegex(warnings, '1 value, .*"optim.step"')
        self.assertRegex(warnings, '1 per-rank tensor, .*"optim.noise"')
        self.assertRegex(warnings, '1 complex128 tensor, .*"optim.spectrum"')
        self.assertEqual(read("out")[0], {"moment": floats(11, 12)})


class Output(Case):
    def setUp(self):
        super().setUp()
        os.mkdir("out")

    def export(self, *words, **options):
        return self.cairn("export", "store", "-o", "out/model.safetensors", *words, **options)

    def test_the_version_asked_for_is_written(self):
        self.save(1, layers(1, seed=1), "--metric", "loss=1")
        self.save(2, layers(1, seed=2), "--metric", "loss=2")
        self.assertEqual(self.exported("min:loss"), layers(1, seed=1))
        self.assertEqual(self.exported(), layers(1, seed=2))

    def test_a_set_is_written_past_the_limit(self):
        self.save(1, layers(12))
        self.export("--max-file-size", "5kB")
        parts = [f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3)]
        self.assertEqual(sorted(os.listdir("out")), [*parts, "model.safetensors.index.json"])
        self.assertEqual(read_set("out/model.safetensors.index.json"), layers(12))
        self.assertEqual(list(read(f"out/{parts[2]}")[0]), ["h.10.w", "h.11.w"])

    def test_sizes_are_read_as_typed(self):
        self.save(1, layers(128))
        for size, files in (
            ("128000", 1),
            ("127999B", 2),
            ("0.128 MB", 1),
            ("125KiB", 1),
            ("125k", 2),
        ):
            summary = self.json("export", "store", "-o", "out", "--max-file-size", size)
            self.assertEqual(summary["file_count"], files, size)

    def test_a_set_goes_back_in(self):
        self.save(1, awkward_model())
        self.export("--max-file-size", "500")
        self.cairn("import", "again", "out", "--iteration", 1)
        self.assert_same(self.exported(store="again"), awkward_model())

    def test_naming_an_index_asks_for_a_set(self):
        self.save(1, layers(2))
        self.cairn("export", "store", "-o", "out/w.safetensors.index.json")
        self.assertEqual(read_set("out/w.safetensors.index.json"), layers(2))

    def test_a_set_replaces_the_earlier_export_and_nothing_else(self):
        Path("out/config.json").write_text("{}")
        self.save(1, layers(4))
        self.export()
        self.export("--max-file-size", 1000)
        self.save(2, layers(4, seed=2))
        self.export("--max-file-size", 2000)
        self.assertEqual(read_set("out/model.safetensors.index.json"), layers(4, seed=2))
        self.assertEqual(len(os.listdir("out")), 4)
        self.assertTrue(Path("out/config.json").exists())

    def test_a_file_leaves_an_earlier_set_and_says_so(self):
        self.save(1, layers(4))
        self.export("--max-file-size", 2000)
        self.assertIn("index.json is not part of this export", self.export().stderr)
        self.assertEqual(read_set("out/model.safetensors.index.json"), layers(4))

    def test_a_failure_leaves_the_earlier_export(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

        self.save(1, layers(4))
        self.save(2, {**layers(4, seed=2), "z": noise("F32", 100_000)})
        flip_a_bit("store")
        for words in [], ["--max-file-size", 2000]:
            self.export("1", *words)
            before = snapshot("out")
            self.assertIn(
                "too large", self.export(*words, status=1, preexec_fn=limit_file_size).stderr
            )
            self.assertIn('"z"', self.export(*words, status=1).stderr)
            self.assertEqual(snapshot("out"), before)

    def test_what_is_no_file_is_not_replaced(self):
        self.save(1, layers(1))
        os.mkfifo("pipe")
        self.fails("export", "store", "-o", "pipe", saying="not a regular file")
        self.fails("export", "store", "-o", "gone/model", saying="gone/: No such file")

    def test_a_folder_is_made_only_for_a_whole_export(self):
        tensors = {"w": noise("F32", 100_000)}
        self.save(1, tensors)
        self.cairn("export", "store", "-o", "new/")
        self.assert_same(read("new/model.safetensors")[0], tensors)
        flip_a_bit("store")
        self.fails("export", "store", "-o", "newer/", saying='"w"')
        self.assertFalse(Path("newer").exists())

    def test_files_are_created_under_the_umask(self):
        self.save(1, layers(1))
        self.export(umask=0o027)
        self.assertEqual(os.stat("out/model.safetensors").st_mode & 0o777, 0o640)


if __name__ == "__main__":
    unittest.main()
