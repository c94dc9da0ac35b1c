#!/usr/bin/env python3
"""Uses the build as a stranger would: installed and then moved, and from its Debian packages.

usage: run.py BUILD_DIR [TEST...]
"""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compat

BUILD = Path(sys.argv[1]).resolve()
SOURCE = Path(__file__).resolve().parents[2]
ADAPTERS = ("redat-shm", "redat-tcp", "redat-soft")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("LD_", "DAT_", "REDAT_"))}


def run(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, env=ENVIRONMENT | variables)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def scratch(test_class):
    return Path(test_class.enterClassContext(tempfile.TemporaryDirectory())).resolve()


class Examples(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = scratch(cls)
        for component in ("runtime", "dev"):
            run("cmake", "--install", BUILD, "--prefix", cls.folder / "first", "--component", component)
        cls.root = (cls.folder / "first").rename(cls.folder / "moved")
        examples = cls.root / "share/doc/redat/examples"

        cls.echo = cls.folder / "dat_echo"
        flags = run("pkg-config", "--cflags", "--libs", "dat2", PKG_CONFIG_PATH=str(cls.root / "lib/pkgconfig"))
        run("cc", "-Wall", "-Wextra", "-Werror", "-o", cls.echo, examples / "echo.c", *shlex.split(flags))

        cls.built = cls.folder / "build"
        run("cmake", "-S", examples, "-B", cls.built, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={cls.root}")
        run("cmake", "--build", cls.built)

    @contextlib.contextmanager
    def server(self, *command):
        """Yields the process and its qualifier, once it listens with the libraries of the moved install."""
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
            try:
                self.assertTrue(select.select([process.stdout], [], [], 60)[0], "the server printed nothing")
                listening = re.fullmatch(r"listening on qualifier (\d+)\n", process.stdout.readline())
                self.assertTrue(listening, "the server did not start")
                mapped = re.findall(r"(/\S*)/lib(dat2|redat)\.so", Path(f"/proc/{process.pid}/maps").read_text())
                self.assertEqual({(str(self.root / "lib"), name) for name in ("dat2", "redat")}, set(mapped))
                yield process, listening[1]
                self.assertEqual(0, process.wait(60))
            finally:
                process.kill()

    def ask(self, adapter, qualifier, messages):
        self.assertEqual(messages, run(self.echo, "client", adapter, qualifier, "127.0.0.1", *messages).splitlines())

    def test_echo_in_c(self):
        for adapter in ADAPTERS:
            with self.subTest(adapter), self.server(self.built / "dat_echo", "server", adapter, "0") as (_, qualifier):
                self.ask(adapter, qualifier, ["hello", "", "x" * 4096, "world"])

    def test_a_1_2_program_builds_with_pkg_config_and_with_cmake(self):
        source = self.folder / "old"
        source.mkdir()
        (source / "old.c").write_text("""#include <dat/udat.h>
            int main(void) { DAT_EVD_HANDLE evd = NULL; DAT_IA_HANDLE ia; return !!dat_ia_open("redat-shm", 8, &evd, &ia); }""")
        (source / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
            project(old C)
            find_package(redat 1.0 REQUIRED)
            add_executable(old old.c)
            target_link_libraries(old PRIVATE redat::dat)""")
        flags = run("pkg-config", "--cflags", "--libs", "dat", PKG_CONFIG_PATH=str(self.root / "lib/pkgconfig"))
        run("cc", "-o", source / "old", source / "old.c", *shlex.split(flags))
        run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={self.root}")
        run("cmake", "--build", source / "build")
        run(source / "old")
        # The stock libdat2.so.2 is there, and must not be taken for ours.
        run(source / "build/old", LD_LIBRARY_PATH=f"/usr/lib/{run('cc', '-print-multiarch').strip()}")

    def test_cno_descriptor_in_an_asio_loop(self):
        conversations = [[f"client {client} says {n}" for n in range(200)] for client in range(8)]
        for adapter in ADAPTERS:
            with self.subTest(adapter), self.server(self.built / "asio_echo_server", adapter) as (server, qualifier):
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(lambda messages: self.ask(adapter, qualifier, messages), conversations))
                server.terminate()


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "needs Debian's dpkg-dev")
class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = scratch(cls)
        os.umask(0o077)  # The builder's umask must not reach the packages.
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", cls.folder)
        cls.debs = {deb.name.split("_")[0]: deb for deb in cls.folder.glob("*.deb")}
        cls.root = cls.folder / "root"
        for deb in cls.debs.values():
            run("dpkg-deb", "--extract", deb, cls.root)

    def depends(self, package):
        return set(re.findall(r"(?:^|[,|] )([^\s,]+)", run("dpkg-deb", "--field", self.debs[package], "Depends")))

    def contents(self, package):
        """Path to mode, as in "-rw-r--r--"."""
        rows = (line.split() for line in run("dpkg-deb", "--contents", self.debs[package]).splitlines())
        return {row[5].removeprefix("."): row[0] for row in rows}

    def test_dependencies(self):
        self.assertEqual({"redat-runtime", "redat-dev", "redat-tools", "redat-compat"}, self.debs.keys())
        self.assertEqual({"libc6"}, self.depends("redat-runtime"))
        self.assertIn("librdmacm1", run("dpkg-deb", "--field", self.debs["redat-runtime"], "Recommends"))
        self.assertIn("redat-runtime", self.depends("redat-dev") & self.depends("redat-tools") & self.depends("redat-compat"))
        self.assertRegex(" ".join(self.depends("redat-tools")), "grpc")
        self.assertNotIn("libdapl2", self.depends("redat-tools"))

    def test_runtime_has_the_name_that_mpi_loads(self):
        libraries = {f"/opt/redat/lib/{name}" for name in ("libdat2.so", "libdat2.so.2", "libredat.so.2",
                                                           "libdat.so", "libdat.so.1")}
        self.assertLessEqual(libraries, self.contents("redat-runtime").keys())

    def test_runtime_has_the_manual(self):
        pages = [page.relative_to(SOURCE) for page in SOURCE.glob("docs/*.md")]
        documents = {f"/opt/redat/share/doc/redat/{name}" for name in ("README.md", "CHANGELOG.md", *pages)}
        man_pages = {"/usr/share/man/man5/dat.conf.5redat", "/usr/share/man/man7/redat.7"}
        self.assertLessEqual(documents | man_pages, self.contents("redat-runtime").keys())

    def test_links_between_the_manuals_pages_lead_somewhere(self):
        pages = {page: page.read_text() for page in (self.root / "opt/redat/share/doc/redat").rglob("*.md")}
        links = [(page, *link) for page, text in pages.items() for link in re.findall(r"\]\(([\w./-]+\.md|)(?:#([\w-]+))?\)", text)]
        self.assertGreater(len(links), len(pages))
        for page, name, anchor in links:
            with self.subTest(page=page.name, link=f"{name}#{anchor}"):
                target = (page.parent / name).resolve() if name else page
                self.assertIn(target, pages.keys())
                headings = re.findall(r"^#+ (.*)", pages[target].lower(), re.MULTILINE)
                self.assertIn(anchor, ["", *(re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings)])

    def test_everyone_can_read_them_and_no_stock_file_is_replaced(self):
        stock = set(run("dpkg", "--listfiles", "libdapl2", "libdapl-dev", "dapl2-utils").splitlines())
        self.assertIn("/etc/dat.conf", stock)
        for package in self.debs:
            for path, mode in self.contents(package).items():
                self.assertRegex(mode, r"^(l.*|drwxr-xr-x|-rwxr-xr-x|-rw-r--r--)$", path)
                self.assertRegex(path, "^/(opt|usr)/")
                self.assertTrue(mode.startswith("d") or path not in stock, path)

    def test_links_and_programs_work_wherever_the_tree_is(self):
        links = [path for path in (self.root / "usr").rglob("*") if path.is_symlink()]
        for link in links:
            self.assertTrue((self.root / link.readlink().relative_to("/")).is_file(), link)
        programs = {link.name for link in links if link.parent.name == "bin"}
        self.assertEqual({"datctl", "datd", "datperf", "datrun"}, programs)
        for name in programs:
            self.assertRegex(run(self.root / "opt/redat/bin" / name, "--version"), r"\d+\.\d+\.\d+")
        self.assertIn(f"libdat2.so.2 => {self.root}/opt/redat/", run("ldd", self.root / "opt/redat/bin/datperf"))

    def test_a_checked_job_runs_on_redat_auto(self):
        programs = self.root / "opt/redat/bin"
        report = run(programs / "datrun", "-n", "2", "--adapter", "redat-auto", programs / "datperf", "bandwidth",
                     "--check", "-B", "20", "--wait", "block", "--json")
        self.assertEqual([20], [row["operations"] for row in json.loads(report)["results"]])

    def test_no_file_names_a_folder_of_its_build(self):
        folders = b"|".join(re.escape(bytes(folder)) for folder in (BUILD, SOURCE))
        for file in (self.root / "opt").rglob("*"):
            if file.is_file():
                paths = re.findall(rb"(?<![\w/.])(?:%b)/[!-~]*" % folders, file.read_bytes())
                # Messages of failed assertions name their source files.
                self.assertEqual([], [path for path in paths if not path.endswith((b".cc", b".cpp", b".h"))], file)
        for file in [*self.root.glob("opt/redat/bin/*"), *self.root.glob("opt/redat/lib/*.so*")]:
            for path in re.findall(r"Library r(?:un)?path: \[(.*)\]", run("readelf", "-d", file, LC_ALL="C")):
                self.assertEqual([], [part for part in path.split(":") if not part.startswith("$ORIGIN")], file)

    def test_pkg_config_names_the_installed_place(self):
        for name in "dat", "dat2":
            folder = run("pkg-config", "--variable=libdir", name, PKG_CONFIG_PATH=str(self.root / "usr/share/pkgconfig"))
            self.assertEqual("/opt/redat/lib", os.path.normpath(folder.strip()))


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "needs Debian's dpkg-dev")
class Compat(compat.Deb, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.packages = scratch(cls)
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", cls.packages, "-D", "CPACK_COMPONENTS_ALL=runtime;compat")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
