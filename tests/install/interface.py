"""Record the binary interface that the public headers declare in interface.txt, one fact a line.

The compiler supplies every number. Without arguments this appends the facts that the file lacks,
and with --check it only lists them. Either way it fails if a recorded fact no longer holds. A
struct may grow, unless callers allocate it without stating its size.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "api" / "include"
RECORD = Path(__file__).resolve().with_suffix(".txt")
FIXED_SIZE = {"cairn_error", "cairn_metric", "cairn_names", "cairn_message"}


def declarations() -> str:
    """Both headers on one line, without comments."""
    text = "".join((INCLUDE / name).read_text() for name in ("cairn.h", "cairn_mpi.h"))
    return " ".join(re.sub(r"(?s:/\*.*?\*/)|(?m:^#.*)", " ", text).split())


def facts(text: str) -> Iterator[tuple[str, str]]:
    """Pairs of a label and the C expression for the number that follows it, if there is one."""
    for function in re.findall(r"CAIRN_API ([^;]+);", text):
        yield f"function {function}", ""
    for callback in re.findall(r"typedef ([^;{]+\([^;]+);", text):
        yield f"typedef {callback}", ""
    for name, body in re.findall(r"typedef enum (\w+) \{(.*?)\}", text):
        for constant in re.findall(r"CAIRN_\w+", body):
            yield f"enum {name}: {constant} is", constant
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text):
        yield f"struct {name}: its size is", f"sizeof({name})"
        for field in body.split(";")[:-1]:
            member = re.findall(r"\w+(?=\)\(|\[|$)", field)[0]
            yield f"struct {name}:{field} at", f"offsetof({name}, {member})"


def current_facts() -> list[str]:
    statements = [
        f'printf("{label} %ld\\n", (long){number});' if number else f'puts("{label}");'
        for label, number in facts(declarations())
    ]
    lines = ["#include <cairn.h>", "#include <stdio.h>", "int main(void) {", *statements, "}"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "interface"
        command = [os.environ.get("CC", "cc"), f"-I{INCLUDE}", "-xc", "-", "-o", str(program)]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        return subprocess.check_output([program], text=True).splitlines()


def sizes(lines: list[str]) -> Iterator[tuple[str, str, int]]:
    """The lines that give a struct's size, each with the struct's name and that size."""
    for line in lines:
        if found := re.fullmatch(r"struct (\w+): its size is (\d+)", line):
            yield line, found[1], int(found[2])


def main() -> int:
    recorded, current = RECORD.read_text().splitlines(), current_facts()
    size_now = {name: size for _, name, size in sizes(current)}
    outgrown = {
        line
        for line, name, size in sizes(recorded)
        if name not in FIXED_SIZE and size_now.get(name, 0) > size
    }
    broken = [line for line in recorded if line not in current and line not in outgrown]
    added = [line for line in current if line not in recorded]
    if not broken and sys.argv[1:] != ["--check"]:
        RECORD.write_text("\n".join([*recorded, *added, ""]))
        return 0
    for line in broken:
        print("no longer true:", line)
    for line in added:
        print("not recorded:", line)
    return 1 if broken or added else 0


if __name__ == "__main__":
    sys.exit(main())
