"""What all verbs share: arguments, paths, output, help and completion."""

import contextlib
import os
import pty
import re
import shutil
import unittest
from pathlib import Path

from support import CAIRN, SOURCE, Case, floats, largest_file, noise, read, snapshot, write

ONE = {"w": floats(1)}

WRONG = [
    ("", "a verb is missing"),
    ("frob s", '"frob" is not a verb'),
    ("log", "STORE is missing"),
    ("log s t", '"t" is one argument too many'),
    ("log s --js", "no option --js"),
    ("log s --json=1", "takes no value"),
    ("log s --tensor", "--tensor needs a value"),
    ("log s --tensor --json", "--tensor needs a value"),
    ("log s --from 1 --from 2", "given twice"),
    ("log s --above 1", "need --metric"),
    ("log s --plot loss --json", "does not go with"),
    ("log s --plot loss --all", "do not go with"),
    ("log s --plot loss --tensor w", "min, max or norm"),
    ("log s --first-bad --to 5", "goes only with"),
    ("diff s 1", "VERSION is missing"),
    ("export s", "--output is missing"),
    ("export s -o f --max-file-size 5parsecs", "a size such as"),
    ("export s -o -", "cannot be a stream"),
    ("archive s -o -", "cannot be a stream"),
    ("import s f", "--iteration is missing"),
    ("import s f --iteration -1", "a whole number"),
    ("import s f --iteration 1e3", "a whole number"),
    ("import s f --iteration 18446744073709551616", "a whole number"),
    ("import s f --iteration 1 --copies 0", "1 or more"),
    ("import s f --iteration 1 --metric loss", "NAME=VALUE"),
    ("import s f --iteration 1 --metric loss=", "a number"),
    ("import s f --iteration 1 --metric loss=1e999", "a number"),
    ("import s f --iteration 1 --metric loss=0,5", 'decimal point.*"loss=0,5"'),
    ("prune s --keep-last 0", "1 or more"),
    ("prune s --keep-best 1:loss", "N:min:METRIC"),
    ("prune s --remember", "needs a --keep option"),
    ("prune s --keep-all --keep-last 1", "does not go with"),
]


class Arguments(Case):
    def test_wrong_usage_is_explained_and_touches_nothing(self):
        for line, cause in WRONG:
            with self.subTest(line):
                self.fails(*line.split(), saying=f"{cause}.*\nUsage: ", status=2)
        self.fails("rollback", "s", "", saying="VERSION is empty", status=2)
        self.assertEqual(os.listdir(), [])

    def check_metrics(self, env):
        typed = "a=1e-3", "b=nan", "c=-INF", " d = +.5\r", "top=1=2"
        words = [f"--metric={metric}" for metric in typed]
        self.cairn("import", "store", write("in", ONE), "--iteration", " 007\r", *words, env=env)
        (version,) = self.json("log", "store", env=env)
        expected = {"a": 0.001, "b": "NaN", "c": "-Infinity", "d": 0.5, "top=1": 2}
        self.assertEqual((version["iteration"], version["metrics"]), (7, expected))
        self.assertIn("0.001", self.cairn("log", "store", env=env).stdout)

    def test_numbers_are_read_as_typed(self):
        self.check_metrics({})

    def test_numbers_have_a_point_in_a_locale_with_a_comma(self):
        if not (shutil.which("localedef") and Path("/usr/share/i18n/locales/de_DE").exists()):
            self.skipTest("the sources of locales are not installed")
        self.execute(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", "./de_DE"])
        env = {"LOCPATH": os.getcwd(), "LC_ALL": "de_DE"}
        self.assertEqual(self.execute(["locale", "decimal_point"], env=env).stdout, ",\n")
        self.check_metrics(env)


class Paths(Case):
    def test_any_spelling_of_a_path_serves(self):
        self.save(1, ONE, store="my rün/")
        os.symlink("my rün", "link")
        for path in "my rün", "./my rün//", "link", "link/", "link/.", os.path.abspath("my rün"):
            self.assertEqual(len(self.json("log", path)), 1)
        self.assertEqual(self.json("status", "link", "--dir", "my rün")["visible"], 1)

    def test_what_is_no_store_is_refused_and_left_alone(self):
        os.makedirs("runs/empty")
        self.save(1, ONE, store="runs/first")
        before = snapshot(".")
        for path, cause in (
            ("gone", "no store at gone.*does not exist"),
            ("runs/empty", "no store at runs/empty"),
            ("runs", "runs/first"),
            (largest_file("runs/first"), "runs/first"),
            ("input.safetensors", "not a directory"),
        ):
            for verb in "log", "verify", "prune", "repair":
                self.fails(verb, path, saying=cause)
        self.fails("import", "runs", "input.safetensors", "--iteration", 2, saying="runs/first")
        self.assertEqual(snapshot("."), before)
        self.assertFalse(Path("gone").exists())


class Output(Case):
    def on_terminal(self, *words, **options):
        ours, theirs = pty.openpty()
        self.cairn(*words, stdout=theirs, stderr=theirs, **options)
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                screen += piece
        return screen.decode()

    def test_control_characters_never_reach_the_terminal(self):
        name = "a\x1b[2J\x9b\u202e\n"
        self.save(1, {name: floats(1)}, "--note", b"\x1b]0;x\a\xff")
        self.save(2, {name: floats(2)})
        self.assertIn(r"a\x1b[2J\xc2\x9b\xe2\x80\xae\x0a", self.cairn("show", "store").stdout)
        self.assertEqual(self.json("show", "store")["tensors"][0]["name"], name)
        self.assertEqual(self.json("show", "store", 1)["note"], "\x1b]0;x\a\\xff")
        for verb, *words in (
            ["log"],
            ["show", 1],
            ["show", "--json"],
            ["diff", 1, 2],
            ["log", "--tensor", name],
        ):
            self.assertNotRegex(self.cairn(verb, "store", *words).stdout, "[^ -~\n]")

    def test_the_largest_iteration_is_exact_in_json(self):
        self.save(2**64 - 1, ONE)
        self.assertEqual(int(self.json("log", "store")[0]["iteration"]), 2**64 - 1)

    def test_lost_output_is_a_failure(self):
        self.save(1, {f"w{i}": floats(i) for i in range(200)})
        with open("/dev/full", "w") as full:
            for words in (
                ["log", "store"],
                ["show", "store"],
                ["show", "store", "--json"],
                ["--help"],
            ):
                self.fails(*words, stdout=full, saying="standard output: No space left")
        reader, writer = os.pipe()
        os.close(reader)
        self.assertEqual(self.cairn("show", "store", stdout=writer, status=1).stderr, "")
        os.close(writer)

    def test_a_closed_descriptor_is_not_printed_into_a_file(self):
        def close_all():
            os.closerange(0, 3)

        tensors = {"w": noise("U8", 3 << 20)}
        self.save(1, tensors)
        self.cairn("export", "store", "-o", "out", "--progress", preexec_fn=close_all, status=1)
        self.assert_same(read("out")[0], tensors)

    def test_progress_shows_only_on_a_terminal(self):
        self.assertEqual(self.save(1, {"w": noise("U8", 3 << 20)}).stderr, "")
        for words in (
            ["import", "input.safetensors", "--iteration", 2],
            ["export", "-o", "out"],
            ["verify"],
        ):
            screen = self.on_terminal(words[0], "store", *words[1:])
            self.assertRegex(screen, r"^\r\w+ing .*\d%.*\r\x1b\[K[A-Z]")

    def test_colour_shows_only_on_a_terminal_that_wants_it(self):
        self.save(1, ONE)
        self.assertIn(
            "\x1b[1m", self.on_terminal("log", "store", env={"TERM": "xterm", "NO_COLOR": ""})
        )
        self.assertNotIn(
            "\x1b", self.on_terminal("log", "store", env={"TERM": "xterm", "NO_COLOR": "1"})
        )


class Help(Case):
    def verbs(self):
        listed = self.cairn("--help").stdout.split("Verbs:\n")[1].split("\n\n")[0]
        return [line.split()[0] for line in listed.splitlines()]

    def test_the_version_is_the_headers(self):
        header = (SOURCE / "api/include/cairn.h").read_text()
        release = re.search('CAIRN_VERSION "(.*)"', header)[1]
        self.assertEqual(self.cairn("--version").stdout, f"cairn {release}\n")

    def test_every_verb_and_option_is_in_the_help_and_both_manuals(self):
        manuals = [(SOURCE / path).read_text() for path in ("tools/cli/cairn.1", "docs/cli.md")]
        man_page, guide = manuals[0].replace("\\-", "-"), manuals[1]
        self.assertEqual(self.verbs(), re.findall(r"(?m)^\.SS (\w+)", man_page))
        options = {"--version"}
        for verb in self.verbs():
            text = self.cairn(verb, "--help").stdout
            self.assertTrue(text.startswith(f"Usage: cairn {verb} STORE"))
            self.assertLessEqual(max(map(len, text.splitlines())), 80, verb)
            self.assertIn(f"cairn {verb} ", guide)
            options.update(re.findall("--[a-z-]+", text))
        self.assertEqual(options, set(re.findall("--[a-z][a-z-]*", man_page)))
        self.assertEqual(options, set(re.findall("--[a-z][a-z-]*", guide)))

    @unittest.skipUnless(shutil.which("groff"), "groff is not installed")
    def test_the_man_page_renders_without_warnings(self):
        result = self.execute(["groff", "-man", "-ww", "-Tascii", SOURCE / "tools/cli/cairn.1"])
        self.assertEqual(result.stderr, "")

    def completions(self, *words):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _cairn "$1" "${!#}"; echo "${COMPREPLY[@]}" """
        source = SOURCE / "tools/cli/completion/cairn.bash"
        return self.execute(["bash", "-c", script, source, CAIRN, *words]).stdout.split()

    def test_bash_completes_verbs_options_and_versions(self):
        self.save(1, ONE, "--tag", "best")
        self.assertEqual(self.completions("r"), ["rollback", "rules", "repair"])
        self.assertEqual(self.completions("export", "store", "--ou"), ["--output"])
        self.assertEqual(self.completions("show", "store", ""), ["latest", "clean", "@1", "best"])
        self.assertEqual(self.completions("export", "-o", "f", "--json", "store", "b"), ["best"])
        self.assertEqual(self.completions("export", "store", "--under", ""), [])


if __name__ == "__main__":
    unittest.main()
