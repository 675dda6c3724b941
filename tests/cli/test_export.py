"""cairn export: names, what is left out, sets, and failures."""

import json
import os
import resource
import struct
import unittest
from pathlib import Path

from support import Case, awkward_model, flip_a_bit, floats, noise, read, read_set, snapshot, write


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


class Filters(Case):
    def setUp(self):
        super().setUp()
        self.save(1, {f"model.{name}": tensor for name, tensor in layers(12).items()})

    def names(self, *words):
        return sorted(self.exported("--under", "model", *words))

    def test_a_pattern_matches_whole_parts_of_the_written_name(self):
        self.assertEqual(self.names("--only", "h.1"), ["h.1.w"])
        self.assertEqual(self.names("--only", "h.1.", "--only", "h.2.w"), ["h.1.w", "h.2.w"])
        self.assertEqual(self.names("--only", "h.1*", "--skip", "*0.w"), ["h.1.w", "h.11.w"])

    def test_a_pattern_that_matches_nothing_is_named(self):
        words = "export", "store", "-o", "out"
        self.fails(*words, "--only", "model", "--only", "modl", saying='no tensor matches "modl"')
        self.fails(*words, "--skip", "*", saying="every tensor is skipped")
        self.assertIn('skipped for "optim"', self.cairn(*words, "--skip", "optim").stderr)


class Casts(Case):
    def test_floats_round_to_nearest_even_and_the_rest_stay(self):
        others = {"ids": noise("I64", 3), "quantized": noise("F8_E4M3", 5)}
        self.save(1, {"w": floats(1 + 2**-8, 1 + 3 * 2**-8, -2.5), **others})
        expected = {"w": ("BF16", [3], struct.pack("<3H", 0x3F80, 0x3F82, 0xC020)), **others}
        for spelling in "bf16", "BF16", "bfloat16", "torch.bfloat16":
            self.assertEqual(self.exported("--cast", spelling), expected)

    def test_a_set_is_cut_by_the_converted_sizes(self):
        numbers = [i / 7 for i in range(400_000)]
        self.save(1, {name: floats(*numbers) for name in "abcd"})
        words = "export", "store", "-o", "out/", "--cast", "f16", "--max-file-size", "1.6MB"
        self.assertEqual(self.json(*words)["file_count"], 2)
        singles = struct.unpack("<400000f", floats(*numbers)[2])
        half = "F16", [400_000], struct.pack("<400000e", *singles)
        self.assert_same(read_set("out/model.safetensors.index.json"), dict.fromkeys("abcd", half))

    def test_an_overflow_is_named(self):
        self.save(1, {"small": floats(65504), "large": floats(-1e5)})
        warnings = self.cairn("export", "store", "-o", "out", "--cast", "fp16").stderr
        self.assertRegex(warnings, 'too large for F16 can become infinite in "large"$')

    def test_only_float_types_are_accepted(self):
        self.fails("export", "store", "-o", "out", "--cast", "int8", status=2, saying="bf16, f16")


class Config(Case):
    def import_model(self, text):
        os.mkdir("hub")
        write("hub/model.safetensors", layers(2))
        Path("hub/config.json").write_text(text)
        self.cairn("import", "store", "hub", "--iteration", 0, "--prefix", "model")

    def test_it_comes_back_beside_the_model_and_no_other_file(self):
        self.import_model('{"limit":  Infinity}\n')
        result = self.cairn("export", "store", "-o", "out/", "--under", "model")
        self.assertEqual(result.stderr, "")
        self.assertEqual(Path("out/config.json").read_text(), '{"limit":  Infinity}\n')
        self.assertEqual(read("out/model.safetensors")[0], layers(2))
        self.exported()
        self.assertFalse(Path("config.json").exists())

    def test_a_cast_changes_its_dtypes(self):
        def config(dtype):
            return {"dtype": dtype, "eps": 1e-5, "text": {"torch_dtype": dtype, "dtype": "int8"}}

        self.import_model(json.dumps(config("float32")))
        self.cairn("export", "store", "-o", "out/")
        self.cairn("export", "store", "-o", "out/", "--cast", "bf16")
        self.assertEqual(json.loads(Path("out/config.json").read_text()), config("bfloat16"))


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
