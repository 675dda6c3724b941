"""cairn import: good files, files as people have them, and malformed ones."""

import json
import os
import struct
import unittest
from pathlib import Path

from support import (
    BITS,
    Case,
    awkward_model,
    floats,
    framed,
    noise,
    read,
    snapshot,
    write,
    write_set,
)


def entry(dtype="U8", shape=(4,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


FOUR = b"1234"
ENTRY = json.dumps(entry()).encode()

MALFORMED = [
    (b"", "is empty"),
    (b"\1\0\0", "cut short"),
    (struct.pack("<Q", 100) + b"{}", "cut short, within its header"),
    (struct.pack("<Q", 2**64 - 1) + b"{}", "does not begin with a safetensors header"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (b"PK\3\4\0\0\x08\x08 and so on", "torch.save"),
    (framed(b""), "bad JSON"),
    (framed(b"[]"), "'{' was expected"),
    (framed(b'{"a":' + ENTRY + b",}", FOUR), "a comma stands before"),
    (framed(b'{"a":' + ENTRY + b"}x", FOUR), "text follows the end"),
    (framed(b'{"a":' + ENTRY, FOUR), "bad JSON"),
    (framed(b'{"\xff":' + ENTRY + b"}", FOUR), "bad JSON.*0xff"),
    (framed(b'{"a":' + b"[" * 50000 + b"}"), "bad JSON.*depth"),
    (framed(b'{"a":' + ENTRY + b',"a":' + ENTRY + b"}", FOUR), '"a" appears twice'),
    (framed({}), "holds no tensor"),
    (framed({"": entry()}, FOUR), "1 to 4096 bytes"),
    (framed({"n" * 4097: entry()}, FOUR), "1 to 4096 bytes"),
    (framed({"a\0b": entry()}, FOUR), "NUL"),
    (framed({"a": 4}, FOUR), 'no "dtype"'),
    (framed({"a": entry(dtype="F7")}, FOUR), '"F7" is not a dtype'),
    (framed({"a": entry("C128", [1], [0, 16])}, FOUR * 4), '"C128" is not a dtype'),
    (framed({"a": entry(shape=[-4])}, FOUR), "not a list of sizes"),
    (framed({"a": entry(shape=[4.0])}, FOUR), "not a list of sizes"),
    (framed({"a": entry(shape=4)}, FOUR), "not a list of sizes"),
    (framed({"a": entry(shape=[4] + [1] * 32)}, FOUR), "more than 32 axes"),
    (framed({"a": entry(shape=[2**62, 2**62])}, FOUR), "overflows"),
    (framed({"a": entry(shape=[2**64])}, FOUR), "too big"),
    (framed({"a": entry(shape=[5])}, FOUR), "need 5 bytes, but its offsets span 4"),
    (framed({"a": entry("F4", [3], [0, 2])}, b"12"), "middle of a byte"),
    (framed({"a": entry(offsets=[4, 0])}, FOUR), "data_offsets"),
    (framed({"a": entry(offsets=[0, 4, 8])}, FOUR), "data_offsets"),
    (framed({"a": entry(), "b": entry()}, FOUR), '"b" overlaps "a"'),
    (framed({"a": entry(offsets=[4, 8])}, FOUR * 2), 'gap of 4 bytes before "a"'),
    (framed({"a": entry()}, b"123"), "cut short: its tensors need 4 bytes, and it holds 3"),
    (framed({"a": entry()}, b"12345"), "too long"),
    (framed({"a": {**entry(), "x": [0] * 40000}}, FOUR), "over its limit"),
    (framed({"__metadata__": {"k": 1}, "a": entry()}, FOUR), '"k" is not a string'),
    (framed({"__metadata__": dict.fromkeys(range(70000), ""), "a": entry()}, FOUR), "65536 keys"),
    (framed({"\x1b[2J": entry(dtype="F7")}, FOUR), r'"\\x1b\[2J"'),
]


class Files(Case):
    def test_every_dtype_and_shape_comes_back(self):
        self.assertEqual(len(BITS), 22)
        for words in [], ["--compress"]:
            store = f"store{len(words)}"
            self.save(1, awkward_model(), *words, store=store)
            self.assert_same(self.exported(store=store), awkward_model())

    def test_compression_shrinks_what_it_can(self):
        zeros = {"w": ("F32", [1 << 18], bytes(1 << 20))}
        self.save(1, zeros, "--compress")
        self.assertLess(self.json("show", "store")["stored_bytes"], 1 << 18)

    def test_metadata_comes_back(self):
        metadata = {"format": "np", "é\n": 'a\0"b', "long": "x" * 3_000_000}
        self.cairn("import", "store", write("in", {"w": floats(1)}, metadata), "--iteration", 1)
        result = self.cairn("export", "store", "-o", "out")
        self.assertEqual(result.stderr, "")
        self.assert_same(read("out")[1], metadata)

    def test_what_the_format_allows_is_accepted(self):
        header = {"b": entry(offsets=[4, 8]), "__metadata__": None, "a": {**entry(), "more": [1]}}
        Path("in").write_bytes(framed(json.dumps(header, indent=1).encode() + b"  ", b"aaaabbbb"))
        self.cairn("import", "store", "in", "--iteration", 1)
        self.assertEqual(self.exported(), {"a": ("U8", [4], b"aaaa"), "b": ("U8", [4], b"bbbb")})

    def test_a_malformed_file_is_refused_and_changes_nothing(self):
        self.save(1, {"w": floats(1)})
        before = snapshot("store")
        for content, cause in MALFORMED:
            with self.subTest(cause):
                Path("bad").write_bytes(content)
                self.fails(
                    "import", "store", "bad", "--iteration", 2, saying=f"import bad: .*{cause}"
                )
        self.assertEqual(snapshot("store"), before)

    def test_what_is_no_file_is_refused_and_begins_no_store(self):
        os.mkfifo("pipe")
        os.mkdir("folder")
        for path, cause in (
            ("gone", "No such"),
            ("pipe", "not a regular"),
            ("folder", "has no model"),
        ):
            self.fails("import", "store", path, "--iteration", 1, saying=f"{path}: .*{cause}")
        self.assertFalse(Path("store").exists())

    def test_an_earlier_iteration_needs_a_new_root(self):
        self.save(5, {"w": floats(1)})
        self.fails("import", "store", "input.safetensors", "--iteration", 4, saying="iteration")
        self.save(4, {"w": floats(1)}, "--new-root")
        self.assertEqual(
            [(v["iteration"], v["parent"]) for v in self.json("log", "store")], [(4, None)]
        )


class Sets(Case):
    def setUp(self):
        super().setUp()
        self.files = [{"b": noise("F32", 3), "a": noise("U8", 1)}, {"c": noise("I64", 2, 2)}]
        self.tensors = {**self.files[0], **self.files[1]}
        self.index = Path(write_set("my módel", self.files, {"format": "pt"}))
        self.first = self.index.parent / "model-00001-of-00002.safetensors"
        self.second = self.index.parent / "model-00002-of-00002.safetensors"

    def check_import(self, path):
        result = self.cairn("import", "store", path, "--iteration", 1)
        self.assertEqual(self.exported(), self.tensors)
        return result.stderr

    def check_refusal(self, cause):
        self.fails("import", "store", self.index, "--iteration", 1, saying=cause)
        self.assertFalse(Path("store").exists())

    def test_any_path_to_a_set_serves(self):
        os.symlink(self.index, "link.json")
        os.symlink(self.index.parent, "linked")
        for path in self.index, self.index.parent, "my módel/", "link.json", "linked":
            self.assertEqual(self.check_import(path), "")

    def test_an_index_as_editors_save_it_serves(self):
        text = self.index.read_text()
        for edited in (
            "\ufeff" + text,
            text.replace("\n", "\r\n") + "\r\n",
            "\n\n" + text.replace("  ", "\t").replace("\n", "\n\n"),
            text.replace('"model-', '"./model-'),
        ):
            self.index.write_bytes(edited.encode())
            self.check_import(self.index)

    def test_a_malformed_index_is_refused(self):
        for content, cause in (
            (self.index.read_text().encode("utf-16"), "UTF-16"),
            (b'{\n  "weight_map": {\n    "a": "x",\n  }\n}', "line 4, column 3"),
            (b"", "ends too soon"),
            (b"// mine\n{}", "no comments"),
            (b'{"architectures": ["GPT2"]}', 'no "weight_map"'),
            (b'{"weight_map": {"a": 1}}', "not a string"),
            (b'{"weight_map": {"a": "../x"}}', "not a file beside the index"),
            (b'{"weight_map": {"a": ".."}}', "not a file beside the index"),
        ):
            self.index.write_bytes(content)
            self.check_refusal(cause)

    def test_files_that_contradict_the_index_are_refused(self):
        write(self.second, {"d": floats(1)})
        self.check_refusal('the index puts "c" there, but it is not')
        write(self.first, {**self.files[0], "d": floats(2)})
        write(self.second, {**self.files[1], "d": floats(1)})
        self.check_refusal('"d" is in two of its files')
        self.second.unlink()
        self.check_refusal("00002.safetensors: No such file")

    def test_the_index_decides_between_two_files_that_have_a_tensor(self):
        write(self.first, {"c": floats(1), **self.files[0]})
        write(self.second, {"a": floats(2), **self.files[1]})
        self.assertEqual(self.check_import(self.index), "")

    def test_a_tensor_that_the_index_omits_is_kept(self):
        self.tensors["d"] = floats(1)
        write(self.second, {**self.files[1], "d": floats(1)})
        self.assertIn("lists only 1 of the 2 tensors", self.check_import(self.index))

    def test_the_metadata_of_all_files_is_kept(self):
        write(self.second, self.files[1], {"format": "np", "more": "yes"})
        self.assertIn('another "format"', self.check_import(self.index))
        self.assertEqual(read("output.safetensors")[1], {"format": "pt", "more": "yes"})


class Choosing(Case):
    def test_a_prefix_goes_before_the_names_that_pass(self):
        hub = {"h.0.attn.bias": floats(1), "h.0.c_attn.bias": floats(2), "wte": floats(3)}
        for prefix in "model.transformer", "model.transformer.":
            self.save(0, hub, "--prefix", prefix, "--skip", "*.attn.bias")
            self.assertEqual(
                self.exported(),
                {
                    "model.transformer.h.0.c_attn.bias": floats(2),
                    "model.transformer.wte": floats(3),
                },
            )
        self.save(0, hub, "--only", "wte")
        self.assertEqual(self.exported(), {"wte": floats(3)})

    def test_a_choice_of_nothing_makes_no_store(self):
        words = "import", "store", write("in", {"w": floats(1)}), "--iteration", 0
        self.fails(*words, "--skip", "w", saying="no tensor that is not skipped")
        self.fails(*words, "--only", "v", saying='no tensor matches "v"')
        self.fails(*words, "--prefix", "p" * 9000, saying="4096")
        self.assertFalse(Path("store").exists())


if __name__ == "__main__":
    unittest.main()
