#!/usr/bin/env python3
"""Compares <dat/*.h> and libdat.so.1 with abi.tsv: OFED's DAT 1.2 library, as measured on x86-64.

usage: abi.py INCLUDE_DIR LIB_DIR
"""

import os
import platform
import re
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

INCLUDE, LIB = (Path(argument) for argument in sys.argv[1:3])
FACTS = [line.split("\t") for line in Path(__file__).with_name("abi.tsv").read_text().splitlines()[1:]]


def run(*command: object, text: str | None = None) -> str:
    result = subprocess.run([str(word) for word in command], input=text, capture_output=True, text=True, timeout=100,
                            env=os.environ | {"LC_ALL": "C"})
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr[:6000]}"
    return result.stdout


def conditions(kind: str, name: str, value: str) -> Iterator[str]:
    """What must be true of the headers, in C."""
    owner, _, member = name.partition(".")
    said = dict(re.findall(r"(\w+)=((?<=type=).*|\S+)", value))
    subject = f"(({owner}*)0)->{member}" if kind == "field" else name
    if "size" in said:
        yield f"sizeof({subject}) == {said['size']}"
    if "align" in said:
        yield f"_Alignof({name}) == {said['align']}"
    if "offset" in said:
        yield f"offsetof({owner}, {member}) == {said['offset']}"
    if "tag" in said:
        yield f"SAME({name}, {kind} {said['tag']})"
    if "type" in said or kind == "function":
        yield f"SAME({subject}, {said.get('type', value)})"
    if kind == "constant":
        yield f"(DAT_UINT32){member} == {value}"
    elif kind == "macro":
        yield f"({'DAT_UINT32' if said['size'] == '4' else 'DAT_UINT64'})({name}) == {value.split()[0]}"
    elif kind == "alias":
        yield f'!__builtin_strcmp(TEXT({name}), "{value}")'
    elif kind == "string":
        yield f"!__builtin_strcmp({name}, {value})"


class Headers(unittest.TestCase):
    @unittest.skipUnless(platform.architecture()[0] == "64bit", "the facts are of a 64-bit host")
    def test_every_fact_holds(self) -> None:
        source = """#include <netinet/in.h>
                    #include <dat/dat_registry.h>
                    #define SAME(a, ...) __builtin_types_compatible_p(__typeof__(a)*, __typeof__(__VA_ARGS__)*)
                    #define QUOTED(name) #name
                    #define TEXT(name) QUOTED(name)
                    """
        for fact in FACTS:
            checks = list(conditions(*fact))
            self.assertTrue(checks, fact)
            source += "".join(f'_Static_assert({check}, "{fact[1]}");\n' for check in checks)
        run("gcc", "-fsyntax-only", "-w", "-I", INCLUDE, "-xc", "-", text=source)

    def test_no_constant_or_call_of_2_0_is_declared(self) -> None:
        text = run("gcc", "-E", "-P", "-I", INCLUDE, "-xc", "-", text="#include <dat/dat_registry.h>")
        self.assertEqual({name for kind, name, _ in FACTS if kind == "function"}, set(re.findall(r"(dat_\w+)\(", text)))
        enumerators = re.findall(r"DAT_\w+", "".join(re.findall(r"enum \w+ {(.*?)}", text, re.DOTALL)))
        self.assertEqual({name.split(".")[1] for kind, name, _ in FACTS if kind == "constant"}, set(enumerators))

    def test_each_header_stands_alone_as_1_2(self) -> None:
        names = "udat udat_config udat_redirection udat_vendor_specific dat dat_error dat_platform_specific " \
                "dat_redirection dat_registry dat_vendor_specific"
        for name in names.split():
            run("gcc", "-std=c89", "-Wall", "-Werror", "-fsyntax-only", "-I", INCLUDE, "-xc", "-",
                text=f"#include <dat/{name}.h>\ntypedef char is_1_2[DAT_VERSION_MAJOR == 1 ? 1 : -1];\n")

    def test_clean_in_each_language(self) -> None:
        source = """#include <dat/udat.h>
                    DAT_RETURN f(IN DAT_IA_HANDLE ia, OUT DAT_CNO_HANDLE* cno) {
                      return dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, cno);
                    }\n"""
        for standard in "c89", "c17", "c++98", "c++20":
            run("gcc", f"-std={standard}", "-pedantic", "-Wno-long-long", "-Wall", "-Wextra", "-Werror",
                "-fsyntax-only", "-I", INCLUDE, "-xc++" if "+" in standard else "-xc", "-", text=source)


class Library(unittest.TestCase):
    def test_exports_the_73_functions_and_nothing_else(self) -> None:
        names = {name for kind, name, _ in FACTS if kind == "function"} | {"dats_get_ia_handle"}
        self.assertEqual(73, len(names))
        rows = (line.split() for line in run("nm", "-D", "--defined-only", LIB / "libdat.so").splitlines())
        self.assertEqual({f"{name}@@DAT_1.2" for name in names}, {row[2] for row in rows if row[1] != "A"})

    def test_names(self) -> None:
        self.assertIn("soname: [libdat.so.1]", run("readelf", "-d", LIB / "libdat.so"))
        self.assertEqual("libdat.so.1.0.2", (LIB / "libdat.so").resolve().name)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
