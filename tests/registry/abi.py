#!/usr/bin/env python3
"""Compares our headers and libdat2.so.2 with Debian's. Every name comes from Debian's files, at test time.

usage: abi.py INCLUDE_DIR LIB_DIR REGISTRY_HOST STOCK_LIB_DIR
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

OURS, LIB, HOST, STOCK_LIB = (Path(argument) for argument in sys.argv[1:5])
STOCK = Path("/usr/include")
PRELUDE = "".join(f"#include <{name}.h>\n" for name in (
    "stdint", "netinet/in", "dat2/udat", "dat2/dat_registry", "dat2/dat_ib_extensions"))

# Debian's versions of these do not compile when used, so there is nothing to compare with. Ours must compile.
BROKEN_IN_STOCK = {
    "DAT_IA_FIELD_IA_MAX_DTO_PER_OP", "DAT_IA_HA_RELATED", "dat_ib_start_counter", "dat_ib_stop_counter",
    "dat_ib_collective_set_clock", "dat_ib_collective_read_clock", "dat_ib_collective_gatherv",
    "dat_ib_collective_alltoallv",
}

PROBE = r"""
#include <cstdio>
#include <cstring>
#include <type_traits>
#include <typeinfo>
template <class T> void type(const char* name) {
  printf("%s: %s, size %zu, alignment %zu\n", name, typeid(T*).name(), sizeof(T), alignof(T));
}
// What a provider would fetch with va_arg, or a program would see of a constant.
template <class T> void bytes(T value) {
  printf(" ");
  for (size_t i = 0; i < sizeof value; ++i) printf("%02x", reinterpret_cast<unsigned char*>(&value)[i]);
}
template <class... T> void show(const char* name, T... values) { printf("%s:", name); (bytes(values), ...); puts(""); }
struct Any {
  unsigned long long value;
  template <class T> operator T() const { T result; memcpy(&result, &value, sizeof result); return result; }
};
#define dat_extension_op(...) __VA_ARGS__
int main() {
"""


def run(*command, text=None, **options):
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=200, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr[:6000]}"
    return result.stdout


def compile_c(include, text, *flags):
    return run("clang", "-I", include, "-xc", *flags, "-", text=text)


@functools.cache
def macros(include):
    """Name to parameter count (None for a plain macro) and body, for the macros that dat2/ defines."""
    found, inside = {}, False
    for line in compile_c(include, PRELUDE, "-E", "-dD").splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            inside = "/dat2/" in marker[1]
        elif inside and (macro := re.match(r"#define (\w+)(\(.*?\))? ?(.*)", line)):
            found[macro[1]] = (macro[2] and macro[2].count(",") + 1, macro[3])
    return found


def use(name, argument):
    count = macros(STOCK)[name][0]
    return name + (f"({', '.join(argument(i + 1) for i in range(count))})" if count else "")


def tokens(text):
    """Leaves out brackets and stars, which authors place differently to the same effect."""
    return re.findall(r'"[^"]*"|\w+|[^\s()*]', text)


def expansions(include):
    """Each of Debian's macros as these headers expand it."""
    uses = "".join(f"@ {use(name, lambda i: f'p{i}')}\n" for name in macros(STOCK))
    expanded = compile_c(include, PRELUDE + uses, "-E", "-P").split("@")[1:]
    return {name: tokens(text) for name, text in zip(macros(STOCK), expanded, strict=True)}


@functools.cache
def declarations():
    tree = json.loads(compile_c(STOCK, PRELUDE, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    return [node for node in tree["inner"] if re.match(r"(?i)dat_|\w+_async_error_reason", node.get("name", ""))]


def functions():
    return {node["name"] for node in declarations()
            if node["kind"] == "FunctionDecl" and node.get("storageClass") != "static"}


def members(record, prefix=""):
    nested = None
    for node in record.get("inner", []):
        if node["kind"] == "RecordDecl":
            nested = node
        elif node["kind"] == "FieldDecl":
            unnamed_type = re.search(r"\((unnamed|anonymous)", node["type"]["qualType"])
            if not unnamed_type:
                yield prefix + node["name"]
            else:
                yield from members(nested, prefix + node["name"] + "." if "name" in node else prefix)


def declaration_probes():
    for node in declarations():
        name, kind = node["name"], node["kind"]
        if kind == "TypedefDecl":
            yield f'type<{name}>("{name}");'
        elif kind == "FunctionDecl":
            yield f'type<decltype(&{name})>("{name}");'
        elif kind == "EnumDecl":
            for constant in (inner["name"] for inner in node.get("inner", []) if "name" in inner):
                yield f'show("{constant}", {constant}); type<decltype({constant})>("{constant} type");'
        elif kind == "RecordDecl":
            for member in members(node):
                yield f'show("{name}.{member} offset", offsetof({name}, {member}));'
                yield f'type<decltype((({name}*)0)->{member})>("{name}.{member}");'


def macro_probe(name):
    argument = (lambda i: f"Any{{{i}}}") if name.startswith("dat_ib_") else (lambda i: "0xfedcba98UL")
    return f'show("{name}", {use(name, argument)});'


def probe(include, lines):
    with tempfile.TemporaryDirectory() as folder:
        source = PRELUDE + PROBE + "\n".join(lines) + "\n}\n"
        run("clang++", "-std=gnu++17", "-w", "-I", include, "-xc++", "-", "-o", f"{folder}/probe", text=source)
        return dict(line.split(":", 1) for line in run(f"{folder}/probe").splitlines())


def exports(library):
    return {line.split()[2] for line in run("nm", "-D", "--defined-only", library).splitlines() if " A " not in line}


class Headers(unittest.TestCase):
    maxDiff = None

    def test_every_file_name_exists(self):
        self.assertLessEqual(set(os.listdir(STOCK / "dat2")), set(os.listdir(OURS / "dat2")))

    def test_every_type_offset_and_constant_is_the_same(self):
        self.assertEqual(set(), macros(STOCK).keys() - macros(OURS).keys())
        # Macros that expand alike need no more; the rest are evaluated.
        stock, ours = expansions(STOCK), expansions(OURS)
        differing = [name for name in stock if stock[name] != ours[name] and name not in BROKEN_IN_STOCK]
        lines = [*declaration_probes(), *map(macro_probe, differing)]
        repaired = [macro_probe(name) for name in BROKEN_IN_STOCK - {"DAT_IA_HA_RELATED"}]
        repaired.append('type<decltype(DAT_IA_HA_RELATED(DAT_HANDLE(), nullptr, nullptr))>("related");')

        expected, seen = probe(STOCK, lines), probe(OURS, lines + repaired)
        self.assertGreater(len(expected), 2000)
        self.assertEqual({}, {name: (value, seen[name]) for name, value in expected.items() if seen[name] != value})
        print(f"{len(expected)} facts and {len(stock)} macros compared")

    def test_each_header_stands_alone_in_c89(self):
        run("gcc", "-std=c89", "-Wall", "-Werror", "-fsyntax-only", "-I", OURS, "-xc",
            *sorted((OURS / "dat2").iterdir()))

    def test_clean_in_each_language(self):
        source = "".join(f"#include <dat2/{name}>\n" for name in sorted(os.listdir(OURS / "dat2")))
        source += """DAT_RETURN f(DAT_IA_HANDLE ia, DAT_CNO_HANDLE* cno) {
                       return dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, cno);
                     }\n"""
        for standard in ("c89", "c99", "c17", "c++98", "c++20"):
            with self.subTest(standard):
                run("gcc", f"-std={standard}", "-pedantic", "-Wno-long-long", "-Wall", "-Wextra", "-Werror",
                    "-fsyntax-only", "-I", OURS, "-xc++" if "+" in standard else "-xc", "-", text=source)


class Library(unittest.TestCase):
    def test_exports_the_c_interface_and_nothing_else(self):
        self.assertEqual(81, len(functions() - {"dat_registry_add_provider", "dat_registry_remove_provider"}))
        expected = {f"{name}@@DAT_2.0" for name in functions()} | exports(STOCK_LIB / "libdat2.so.2")
        self.assertEqual(expected | {"redat_open_failure@@REDAT_1.0", "redat_registry@@REDAT_PRIVATE_1"},
                         exports(LIB / "libdat2.so.2"))

    def test_soname_and_dependencies(self):
        dynamic = run("readelf", "-d", LIB / "libdat2.so.2", env={**os.environ, "LC_ALL": "C"})
        self.assertIn("soname: [libdat2.so.2]", dynamic)
        for needed in re.findall(r"Shared library: \[(.*)\]", dynamic):
            self.assertRegex(needed, r"^(libc|libm|ld-linux.*)\.so")

    def open_privately(self, adapter, **environment):
        """Loads the registry by a relative path, with RTLD_LOCAL, in a program that then changes directory."""
        with tempfile.NamedTemporaryFile("w") as conf:
            conf.write(f'vendor u2.0 nonthreadsafe default {LIB}/libtest_vendor.so v.1.0 "" ""\n'
                       'stock u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "lo 0" ""\n')
            conf.flush()
            return subprocess.run([HOST, "./libdat2.so.2", adapter], cwd=LIB, capture_output=True, text=True,
                                  timeout=60, env={"DAT_OVERRIDE": conf.name, **environment}).stdout

    def test_private_registry_loads_a_provider_that_does_not_link_to_it(self):
        self.assertEqual("opened\n", self.open_privately("vendor"))

    def test_private_registry_loads_the_stock_provider(self):
        # Loopback is no RDMA interface, so it is the stock provider's own refusal that shows that it ran.
        self.assertIn("its provider returned DAT_", self.open_privately("stock", REDAT_STOCK="keep"))

    def test_private_registry_finds_its_own_provider(self):
        self.assertEqual("opened\n", self.open_privately("redat-shm"))


if __name__ == "__main__":
    if not (STOCK / "dat2/udat.h").exists():
        print("skipped: Debian's libdapl-dev is not installed")
        sys.exit(77)
    unittest.main(argv=sys.argv[:1] + sys.argv[5:])
