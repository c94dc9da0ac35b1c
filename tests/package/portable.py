#!/usr/bin/env python3
"""Uses what `./dev package --portable` built, in roots that hold nothing else but glibc 2.17.

usage: portable.py BUILD_DIR [TEST...]

Without root, it needs user namespaces. After a --minimal build it leaves out the tools that are not there.
"""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
GLIBC = BUILD / "conda/x86_64-conda-linux-gnu/sysroot/lib64"
COMPILER = BUILD / "conda/bin/x86_64-conda-linux-gnu-gcc"
TALKER = Path(__file__).resolve().parents[1] / "dat12/talker.c"
MINIMAL = "REDAT_MINIMAL:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
C_LIBRARY = r"^(ld-linux-x86-64|libc|libdl|libm|libpthread|librt)\.so\.\d"
ENVIRONMENT = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LC_ALL": "C"}
DEADLINE_S = 120


def run(*command, fails=False):
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S, env=ENVIRONMENT)
    assert (result.returncode != 0) == fails, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stderr if fails else result.stdout


def copy_glibc(root):
    shutil.copytree(GLIBC, root / "lib64", symlinks=True)


class Installed:
    """What must work however it got there. `home` is the install's path inside `root`."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        cls.root = cls.folder / "root"
        cls.root.mkdir()
        cls.home = cls.install()
        cls.files = cls.root / cls.home.relative_to("/")
        for name in "proc", "dev/shm", "tmp":
            (cls.root / name).mkdir(parents=True)
        for name in "null", "urandom":
            (cls.root / "dev" / name).touch()

    def inside(self, *command, **variables):
        enter = 'for p in /proc /dev/null /dev/urandom; do mount --rbind $p "$0$p" || exit; done; exec chroot "$0" "$@"'
        return ["unshare", "--mount", "env", *(f"{name}={value}" for name, value in variables.items()),
                "sh", "-c", enter, self.root, *command]

    def tool(self, name, *arguments, **variables):
        return self.inside(self.home / "bin" / name, *arguments, **variables)

    @contextlib.contextmanager
    def running(self, command, **options):
        with subprocess.Popen(command, env=ENVIRONMENT, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def wait_until_listed(self, kind, wanted):
        deadline = time.monotonic() + DEADLINE_S
        while not any(map(wanted, json.loads(run(*self.tool("datctl", "--json", kind)))[kind])):
            self.assertLess(time.monotonic(), deadline, f"datctl lists no such {kind}")

    def test_datperf_moves_checked_data(self):
        for adapter in "redat-shm", "redat-tcp":
            for operation in "send", "write", "read":
                report = run(*self.tool("datperf", "bandwidth", "-P", adapter, "-o", operation, "-b", "8,1M", "--check",
                                        "--time", "0.1", "--json"))
                self.assertEqual([True, True], [row["operations"] > 0 for row in json.loads(report)["results"]])

    def test_a_1_2_program_runs(self):
        main = self.folder / "main.c"
        main.write_text("void talk(char*, int, int); int main(int n, char** v) { talk(v[1], 0, n > 2); return 0; }")
        run(COMPILER, "-DAPI=1", main, TALKER, "-o", self.root / "talker", f"-I{self.files}/include",
            f"-L{self.files}/lib", f"-Wl,-rpath-link,{self.files}/lib", f"-Wl,-rpath,{self.home}/lib", "-ldat")
        for adapter in "redat-shm", "redat-tcp":
            near, far = socket.socketpair()
            with near, far, self.running(self.inside("/talker", adapter, "serve"), stdin=near) as server:
                if not MINIMAL:
                    self.wait_until_listed("processes", lambda process: process["api_versions"] == ["1.2"])
                with self.running(self.inside("/talker", adapter), stdin=far) as client:
                    self.assertEqual((0, 0), (client.wait(DEADLINE_S), server.wait(DEADLINE_S)))

    def test_a_failed_open_names_the_missing_library(self):
        (self.root / "dat.conf").write_text('ib u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "lo 0" ""\n')
        self.assertIn("needs libibverbs.so.1",
                      run(*self.tool("datperf", "latency", "-P", "ib", DAT_OVERRIDE="/dat.conf"), fails=True))

    @unittest.skipIf(MINIMAL, "no datctl")
    def test_datctl_lists_datperf(self):
        for transport in "shm", "tcp":
            with self.running(self.tool("datperf", "latency", "-P", f"redat-{transport}", "--time", "100", "--quiet")):
                self.wait_until_listed("endpoints", lambda endpoint: endpoint["transport"] == transport)

    @unittest.skipIf(MINIMAL, "no datd or datrun")
    def test_the_other_tools_run_whatever_the_library_path_holds(self):
        (self.root / "old").mkdir()
        (self.root / "old/libstdc++.so.6").write_text("not the bundled one")
        self.assertRegex(run(*self.tool("datd", "--version", LD_LIBRARY_PATH="/old")), r"\d+\.\d+\.\d+")
        run(*self.tool("datrun", "-n", "3", self.home / "bin/datperf", "mesh", LD_LIBRARY_PATH="/old"))


class Archive(Installed, unittest.TestCase):
    @classmethod
    def install(cls):
        copy_glibc(cls.root)
        [archive] = BUILD.glob("redat-*-linux-x86_64.tar.gz")
        run("tar", "-xf", archive, "--no-same-owner", "-C", cls.root)
        return Path("/", archive.name.removesuffix(".tar.gz"))

    def test_the_libraries_need_only_the_c_library_and_export_only_their_own(self):
        for name in "libdat.so.1", "libdat2.so.2", "libredat.so.2":
            library = self.files / "lib" / name
            needed = set(re.findall(r"Shared library: \[(.*)\]", run("readelf", "-d", library)))
            self.assertIn("libc.so.6", needed)
            for other in needed - {"libdat2.so.2"}:
                self.assertRegex(other, C_LIBRARY)
            for line in run("nm", "-D", "--defined-only", library).splitlines():
                self.assertRegex(line, r" (A \S+|[TDR] (dats?|redat)_\S+)$")

    def test_nothing_leads_back_to_the_build_or_to_another_rdma_core(self):
        for file in [*self.files.glob("bin/*"), *self.files.glob("lib/**/*.so*")]:
            self.assertNotRegex(file.name, "libib|librdmacm")
            for path in re.findall(r"Library r(?:un)?path: \[(.*)\]", run("readelf", "-d", file)):
                self.assertEqual([], [part for part in path.split(":") if not part.startswith("$ORIGIN")], file)

    def test_the_licences_are_there(self):
        names = ["cli11", "libstdcxx", "nlohmann_json"] + ([] if MINIMAL else ["libgrpc", "libprotobuf", "openssl"])
        for name in names:
            self.assertTrue(any((self.files / "share/doc/redat/licenses" / name).iterdir()), name)


class Rpms(Installed, unittest.TestCase):
    @classmethod
    def glibc_rpm(cls):
        """rpmbuild works out what it provides from the libraries themselves."""
        copy_glibc(cls.folder / "glibc")
        (cls.folder / "glibc.spec").write_text(f"""Name: glibc
Version: 2.17
Release: 1
Summary: The sysroot's C library
License: LGPL
AutoReq: no
Provides: rtld(GNU_HASH)
%define __os_install_post %{{nil}}
%define _build_id_links none
%define _binary_payload w0.gzdio
%description
%install
cp -a {cls.folder}/glibc/lib64 %{{buildroot}}/
%files
/lib64
""")
        run("rpmbuild", "-bb", "--define", f"_topdir {cls.folder}/rpmbuild", cls.folder / "glibc.spec")
        return next(cls.folder.glob("rpmbuild/RPMS/*/glibc-*.rpm"))

    @classmethod
    def install(cls):
        cls.rpms = {run("rpm", "-qp", "--queryformat", "%{name}", file): file for file in BUILD.glob("*.rpm")}
        rpm = ["rpm", "--root", cls.root, "--dbpath", "/var/lib/rpm", "--install"]
        cls.refusal = run(*rpm, *cls.rpms.values(), fails=True)
        run(*rpm, cls.glibc_rpm(), *cls.rpms.values())
        return Path("/opt/redat")

    def test_they_require_the_c_library_and_offer_no_library(self):
        self.assertEqual({"redat-runtime", "redat-devel", "redat-tools"}, self.rpms.keys())
        self.assertRegex(self.refusal, r"libc\.so\.6\(GLIBC_2\.17\)\(64bit\) is needed by redat-runtime")
        for name, file in self.rpms.items():
            self.assertNotIn(".so", run("rpm", "-qp", "--provides", file))
            self.assertEqual(name != "redat-runtime", "redat-runtime = " in run("rpm", "-qp", "--requires", file))

    def test_the_link_in_usr_works(self):
        self.assertRegex(run(*self.inside("/usr/bin/datperf", "--version")), r"\d+\.\d+\.\d+")


if __name__ == "__main__":
    if "REDAT_TEST_NETNS" not in os.environ:
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvpe("unshare", ["unshare", *user, "--net", sys.executable, *sys.argv], ENVIRONMENT | {"REDAT_TEST_NETNS": "1"})
    run("ip", "link", "set", "lo", "up")
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
