"""Every command in the manual of release 0.1.0 does today what it did then.

Each runs under both releases, on copies of stores that 0.1.0 wrote. What it prints as JSON, the
files that it writes and the history that it leaves must agree.
"""

import json
import math
import os
import re
import shlex
import shutil
from pathlib import Path

from releases import MPIEXEC, NEW, OLD, ReleaseCase, main

from support import floats, read, write

VERBS_WITHOUT_JSON = ("tag", "untag", "note", "archive")

# Each store of the examples, as its directories.
STORES = [["run"], ["local/run"], ["mnt/a/run", "mnt/b/run"], [f"ssd{i}/run" for i in range(4)]]
NEW_STORES_FOR_IMPORT = ("run", "local/run")


def examples():
    """The commands, with relative paths. Those with the word STORE are the synopsis."""
    pages = [OLD.source / "README.md", *sorted(OLD.source.glob("docs/*.md"))]
    text = "".join(page.read_text() for page in pages)
    lines = re.findall(r"(?m)^ *(?:\$ )?((?:mpiexec .*)?cairn(?:-mpi)? \w+ (?! *STORE)\S.*)", text)
    for line in lines:
        line = line.replace("$store", "/local/run").replace("$USER", "user").partition(" > ")[0]
        yield [word.removeprefix("/") for word in shlex.split(line, comments=True)]


def model(value):
    return {"model.module.fc.weight": floats(value, 2, 3), "fc.weight": floats(4, value)}


def without_costs(value):
    """A JSON value less the clock and the sizes of files, which no release promises."""
    if isinstance(value, list):
        return [without_costs(each) for each in value]
    if isinstance(value, dict):
        varying = ("time", "stored_bytes", *(("files", "bytes") if "faults" in value else ()))
        return {key: without_costs(value[key]) for key in value if key not in varying}
    return value


def address(directories):
    return [directories[0], *(f"--dir={other}" for other in directories[1:])]


class ShellExamples(ReleaseCase):
    def prepare(self):
        """A run that went bad, was rolled back and went bad again, in the folder "start"."""
        for folder in ("start/model", "start/shared/model", "start/shared/user"):
            os.makedirs(folder)
        os.chdir("start")
        Path("rules.txt").write_text("drop module\nprefix model.encoder encoder\n")
        write("shared/model/model.safetensors", model(0))
        saves = [(100, 4.2), (200, 3.3), (300, 2.9), (400, 11.6), (500, math.nan)]
        saves += [(400, 2.7), (500, 2.8), (600, math.nan)]
        for store in STORES:
            for number, (iteration, loss) in enumerate(saves, 1):
                if number == 6:
                    self.command(OLD, "rollback", *address(store), 300)
                file = write("model.safetensors", model(loss))
                options = ["--iteration", iteration, "--metric", f"loss={loss}"]
                self.command(OLD, "import", *address(store), file, *options)
        os.chdir("..")

    def outcome(self, release, words):
        shutil.rmtree("copy", ignore_errors=True)
        shutil.copytree("start", "copy")
        os.chdir("copy")
        try:
            return without_costs(self.observe(release, words))
        finally:
            os.chdir("..")

    def observe(self, release, words):
        programs = {name: release.build / "bin" / name for name in ("cairn", "cairn-mpi")}
        verb = words[1 + next(i for i, word in enumerate(words) if word in programs)]
        if verb == "import":  # The examples begin a run.
            for store in NEW_STORES_FOR_IMPORT:
                shutil.rmtree(store)
        command = [{**programs, "mpiexec": MPIEXEC}.get(word, word) for word in words]
        seen = {}
        if "--plot" in words:
            seen["chart"] = self.execute(command).stdout
        elif verb in VERBS_WITHOUT_JSON:
            self.execute(command)
        else:
            seen["output"] = json.loads(self.execute([*command, "--json"]).stdout)
        for path in Path().rglob("*.safetensors"):
            if not Path("../start", path).exists():
                seen[str(path)] = read(path)
        for store in [*STORES, ["shared/user/run7"]]:
            if Path(store[0]).exists():
                seen[store[0]] = self.describe(release, store)
        return seen

    def describe(self, release, store):
        status = json.loads(self.command(release, "status", *address(store), "--json").stdout)
        rules = self.command(release, "rules", *address(store)).stdout
        return [self.log(release, *address(store)), status["retention"], rules]

    def test_each_has_the_same_effect(self):
        self.prepare()
        commands = list(examples())
        self.assertEqual(len(commands), 31)
        for words in commands:
            with self.subTest(shlex.join(words)):
                self.assert_includes(self.outcome(NEW, words), self.outcome(OLD, words))


if __name__ == "__main__":
    main()
