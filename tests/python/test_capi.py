"""The ctypes declarations against cairn.h, as the C compiler reads it."""

import ctypes
import re

import pytest

import cairn
from cairn import _capi, _dtypes, _errors
from support import ROOT, run

INCLUDE = ROOT / "api" / "include"
HEADER = re.sub(r"/\*.*?\*/", "", (INCLUDE / "cairn.h").read_text(), flags=re.DOTALL)

SCALARS = {
    ctypes.c_bool: "bool",
    ctypes.c_uint8: "uint8_t",
    ctypes.c_int: "int",
    ctypes.c_uint: "unsigned",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_double: "double",
}
ENUMERATIONS = re.findall(r"typedef enum (\w+)", HEADER)


def compile_assertions(tmp_path, conditions):
    lines = [f'_Static_assert({condition}, "");' for condition in conditions]
    (tmp_path / "check.c").write_text("\n".join(["#include <cairn.h>", *lines]))
    run("cc", "-std=c11", "-fsyntax-only", f"-I{INCLUDE}", tmp_path / "check.c")


def agrees(declaration, ctype):
    """Whether a C declaration, such as "const char *name", is what `ctype` passes."""
    stars = declaration.count("*")
    base = next(word for word in re.findall(r"\w+", declaration) if word != "const")
    if base in ("cairn_store", "cairn_state", "cairn_preemption"):
        base = "void"
    while stars and hasattr(ctype, "contents"):
        stars, ctype = stars - 1, ctype._type_
    if stars:
        return stars == 1 and ctype is {"char": ctypes.c_char_p, "void": ctypes.c_void_p}.get(base)
    if base in _capi.STRUCTS:
        return ctype is _capi.STRUCTS[base]
    synonyms = {"size_t": "uint64_t", "uint32_t": "unsigned", **dict.fromkeys(ENUMERATIONS, "int")}
    return {**SCALARS, ctypes.c_char: "char", None: "void"}.get(ctype) == synonyms.get(base, base)


def signature_agrees(result, parameters, ctypes_in_order):
    declared = [result, *(each for each in parameters.split(",") if each.strip() != "void")]
    return len(declared) == len(ctypes_in_order) and all(map(agrees, declared, ctypes_in_order))


def test_structs_have_the_headers_fields():
    structs = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", HEADER, flags=re.DOTALL))
    assert structs.keys() == _capi.STRUCTS.keys()
    for name, body in structs.items():
        members = body.split(";")[:-1]
        for member, (field, ctype) in zip(members, _capi.STRUCTS[name]._fields_, strict=True):
            assert re.search(rf"\b{field}\b", member), (name, field)
            if callback := re.fullmatch(r"(.*)\(\*\w+\)\((.*)\)", member, flags=re.DOTALL):
                assert signature_agrees(*callback.groups(), [ctype._restype_, *ctype._argtypes_])
            elif field not in ("progress", "message", "padding"):
                assert agrees(member, ctype), (name, field)


def test_structs_have_the_compilers_layout(tmp_path):
    conditions = []
    for name, struct in _capi.STRUCTS.items():
        conditions.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for field, _ in struct._fields_:
            place = getattr(struct, field)
            conditions.append(f"offsetof({name}, {field}) == {place.offset}")
            conditions.append(f"sizeof((({name} *)0)->{field}) == {place.size}")
    compile_assertions(tmp_path, conditions)
    with pytest.raises(AssertionError, match=r"assertion failed|static.assert"):
        compile_assertions(tmp_path, ["sizeof(cairn_error) == 1"])


def test_every_function_is_declared_as_in_the_header():
    functions = re.findall(r"CAIRN_API ([\w *]+?)\s*\b(cairn_\w+)\((.*?)\);", HEADER, re.DOTALL)
    assert {name for _, name, _ in functions} == _capi.FUNCTIONS.keys()
    for result, name, parameters in functions:
        assert signature_agrees(result, parameters, _capi.FUNCTIONS[name]), name


def test_constants_are_the_headers(tmp_path):
    names = "OK REPLICATED LOWEST_RANK PER_RANK HOST CUDA PER_RANK_OWN PER_RANK_SKIP PER_RANK_FROM"
    values = {name: getattr(_capi, name) for name in names.split()} | {"F4": _dtypes.F4}
    for prefix, words in [
        ("", _capi.SHARINGS),
        ("", _capi.CHANGE_KINDS),
        ("FAULT_", _capi.FAULT_KINDS),
        ("REUSE_", [word if word == "never" else f"equal_{word}" for word in _capi.REUSES]),
    ]:
        values |= {prefix + word.upper().replace("-", "_"): i for i, word in enumerate(words)}
    compile_assertions(tmp_path, [f"CAIRN_{name} == {value}" for name, value in values.items()])
    assert f'#define CAIRN_VERSION "{cairn.__version__}"' in HEADER


def test_every_status_has_its_exception():
    statuses = re.findall(r"CAIRN_(\w+) = (\d+)", HEADER.split("} cairn_status;")[0])
    renamed = {"IO": "FILE_SYSTEM", "TIMEOUT": "TIMED_OUT"}
    expected = {
        int(number): getattr(cairn, renamed.get(name, name).title().replace("_", "") + "Error")
        for name, number in statuses[1:]
    }
    assert expected == _errors._BY_STATUS
