"""Check that the source follows the layers in docs/architecture.md, and has no cycles.

Usage: layers.py ROOT. Prints each violation, and exits with 1 if there is any.
"""

from __future__ import annotations

import graphlib
import re
import sys
from collections.abc import Iterator
from os.path import basename, dirname, join, normpath
from pathlib import Path
from typing import NamedTuple

# A folder of store/ may include itself and those before it.
LAYERS = (
    "base", "kernels", "model", "history", "s3", "volume", "format", "group", "device", "handle",
    "sites", "redundancy", "commit", "archive", "save", "load", "operations",
)  # fmt: skip

# The headers of each of these libraries, and the only places that may include them.
LIBRARIES = {
    r"lmdb\.h": ("store/format",),
    r"cuda.*\.h": ("store/device",),
    r"(cairn_)?mpi\.h": ("api/mpi", "api/include/cairn_mpi.h", "tools/cli/main_mpi.c"),
}

# What each part of the source may include. A longer path overrides a shorter one.
MAY_INCLUDE = {
    "store": ("store", "api/include"),
    "api": ("api", "store"),
    "api/include": ("api/include",),
    "api/mpi": ("api/mpi", "api/include"),
    "migrations": ("migrations", "api/include"),
    "tools/cli": ("tools/cli", "migrations", "api/include"),
}

COMMENT_OR_LITERAL = r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
EXTERNAL_DEFINITION = r"^(?!static|typedef|enum \{)\w[\w *]*?(\w+)(?:\([^;{]*\) \{|(?:\[\w*\])? =)"

SEARCH_PATH = "store", "api/include", "migrations", "tools/cli"


class Include(NamedTuple):
    source: str
    line: int
    name: str
    header: str | None  # None unless it is a file of the project.


def read_sources(root: Path) -> dict[str, str]:
    """The text of each C file that the rules cover, by its path from the root."""
    paths = {path for part in MAY_INCLUDE for path in (root / part).rglob("*.[ch]")}
    sources = {str(path.relative_to(root)): path.read_text() for path in sorted(paths)}
    return {name: text for name, text in sources.items() if not is_in(name, ("api/examples",))}


def find_includes(sources: dict[str, str]) -> Iterator[Include]:
    for source, text in sources.items():
        for match in re.finditer(r'^ *# *include *[<"]([^>"]+)', text, flags=re.MULTILINE):
            paths = (normpath(join(folder, match[1])) for folder in (dirname(source), *SEARCH_PATH))
            header = next((path for path in paths if path in sources), None)
            yield Include(source, text.count("\n", 0, match.start()) + 1, match[1], header)


def is_in(path: str, places: tuple[str, ...]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def objection_to(include: Include) -> str | None:
    source, header = include.source, include.header
    for pattern, places in LIBRARIES.items():
        if re.fullmatch(pattern, basename(include.name)) and not is_in(source, places):
            return f"only {' and '.join(places)} may include it"
    if header is None:
        return None
    part = max((part for part in MAY_INCLUDE if is_in(source, (part,))), key=len)
    if not is_in(header, MAY_INCLUDE[part]):
        return f"{part} may include only {' and '.join(MAY_INCLUDE[part])}"
    if header.endswith("_private.h") and dirname(header) != dirname(source):
        return f"it is private to {dirname(header)}"
    if part == "store" and is_in(header, ("store",)):
        user, used = source.split("/")[1], header.split("/")[1]
        if unknown := {user, used}.difference(LAYERS):
            return f"store/{min(unknown)} is not in the list of layers"
        if LAYERS.index(used) > LAYERS.index(user):
            return f"{used} is a later layer than {user}"
    return None


def find_uses(sources: dict[str, str]) -> dict[str, set[str]]:
    """For each .c file of the engine, the others whose functions or data it uses."""
    code = {
        name: re.sub(COMMENT_OR_LITERAL, " ", text, flags=re.DOTALL)
        for name, text in sources.items()
        if is_in(name, ("store",)) and name.endswith(".c")
    }
    defined_in = {
        symbol: name
        for name, text in code.items()
        for symbol in re.findall(EXTERNAL_DEFINITION, text, flags=re.MULTILINE)
    }
    uses = {}
    for name, text in code.items():
        own = re.findall(EXTERNAL_DEFINITION, text, flags=re.MULTILINE)
        symbols = set(re.findall(r"(?<![.>\w])(?<!struct )(?<!enum )\w+", text)).difference(own)
        uses[name] = {defined_in[symbol] for symbol in symbols & defined_in.keys()}
    return uses


def find_cycle(what: str, graph: dict[str, set[str]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        yield f"{what} form a cycle: {' -> '.join(reversed(cycle.args[1]))}"


def check_includes(sources: dict[str, str]) -> Iterator[str]:
    included: dict[str, set[str]] = {}
    for include in find_includes(sources):
        if objection := objection_to(include):
            yield f"{include.source}:{include.line}: includes {include.name}, but {objection}"
        if include.header:
            included.setdefault(include.source, set()).add(include.header)
    yield from find_cycle("headers", included)


def find_violations(sources: dict[str, str]) -> Iterator[str]:
    yield from check_includes(sources)
    yield from find_cycle("modules", find_uses(sources))


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(read_sources(Path(sys.argv[1])))) or 0)
