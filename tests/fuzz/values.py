"""Fuzzes the Python package's decoder of values, under libFuzzer through atheris.

Any input must give a value or a cairn.Error. `--seeds FOLDER` writes valid inputs there.
"""

import argparse
import collections
import contextlib
import datetime
import fractions
import importlib
import io
import pathlib
import sys
import types
import warnings

import atheris
import numpy

# The decoder is pure Python, so it is imported without the rest of the package and its library.
package = sys.modules["cairn"] = types.ModuleType("cairn")
package.__path__ = [str(pathlib.Path(__file__).parents[2] / "api/python/cairn")]
with atheris.instrument_imports(include=["cairn"]):
    errors = importlib.import_module("cairn._errors")
    values = importlib.import_module("cairn._values")

Point = collections.namedtuple("Point", "x y")

SEEDS = [
    [None, True, -1, 1 << 100, float("inf"), "text"],
    {1: (b"bytes", bytearray(b"more")), "two": {frozenset([3]), 4j}},
    [collections.OrderedDict(a=1), collections.Counter("abb"), collections.defaultdict(list, a=[])],
    [collections.deque([1], 2), range(1, 9, 2), pathlib.Path("a/b"), values.ELSEWHERE],
    numpy.arange(6, dtype=numpy.uint32).reshape(2, 3),
    numpy.float16(1.5),
    [argparse.Namespace(a=io.BytesIO(b"a")), datetime.date(2020, 1, 2), fractions.Fraction(1, 3)],
    [values.outline({"a": 1}), values.Assembly("sparse", (2,), ["values"], None)],
    [numpy.random.default_rng(1), Point(1, 2)],
]


def encode(value):
    return values.Encoder(allow_pickle=False).encode(value, "value")


def fuzz_one(data):
    with contextlib.suppress(errors.Error):
        values.decode(data, values.PYTHON, "value", allow_pickle=False)


def main():
    if sys.argv[1:2] == ["--seeds"]:
        for number, seed in enumerate(SEEDS):
            pathlib.Path(sys.argv[2], f"seed{number}").write_bytes(encode(seed))
        return
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, fuzz_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
