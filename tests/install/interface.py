"""Print the binary interface that the public headers declare, one fact a line.

The compiler supplies every number. To record an addition:

    python3 tests/install/interface.py > tests/install/interface.txt
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "api" / "include"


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


def main() -> None:
    statements = [
        f'printf("{label} %ld\\n", (long){number});' if number else f'puts("{label}");'
        for label, number in facts(declarations())
    ]
    lines = ["#include <cairn.h>", "#include <stdio.h>", "int main(void) {", *statements, "}"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "interface"
        command = [os.environ.get("CC", "cc"), f"-I{INCLUDE}", "-xc", "-", "-o", str(program)]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        subprocess.run([program], check=True)


if __name__ == "__main__":
    main()
