#!/usr/bin/env python3
"""Uses what `./dev package --portable` built, in roots that hold nothing else but glibc 2.17.

usage: portable.py BUILD_DIR [TEST...]

Without root, it needs user namespaces. After a --minimal build it leaves out the tools that are not there.
It fetches the other versions of OpenSSL in packages/conda-test.txt with micromamba.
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

import compat

BUILD = Path(sys.argv[1]).resolve()
GLIBC = BUILD / "conda/x86_64-conda-linux-gnu/sysroot/lib64"
COMPILER = BUILD / "conda/bin/x86_64-conda-linux-gnu-gcc"
SOURCE = Path(__file__).resolve().parents[2]
TALKER = SOURCE / "tests/dat12/talker.c"
# Where this project was built, and where conda-forge builds its packages.
BUILD_PATHS = "|".join([re.escape(f"{BUILD}/"), re.escape(f"{SOURCE}/"), "/home/conda/", "/opt/conda/"])
MINIMAL = "REDAT_MINIMAL:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
C_LIBRARY = r"^(ld-linux-x86-64|libc|libdl|libm|libpthread|librt)\.so\.\d"
ENVIRONMENT = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LC_ALL": "C"}
DEADLINE_S = 120


def run(*command, fails=False):
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S, env=ENVIRONMENT)
    assert (result.returncode != 0) == fails, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stderr + result.stdout if fails else result.stdout


def copy_glibc(root):
    shutil.copytree(GLIBC, root / "lib64", symlinks=True)


def fetch_other_openssls():
    for wanted in (SOURCE / "packages/conda-test.txt").read_text().split():
        prefix = BUILD / wanted.replace("=", "-")
        if not any(prefix.glob("conda-meta/openssl-*.json")):
            subprocess.run(["micromamba", "create", "-y", "-q", "-p", prefix, "--no-deps", "--override-channels",
                            "-c", "conda-forge", wanted], check=True, timeout=600)


class Root:
    """`home` is the install's path inside `root`."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        cls.root = cls.folder / "root"
        cls.root.mkdir()
        cls.home = cls.install()
        cls.files = cls.root / cls.home.relative_to("/")
        cls.headers = cls.files / "include"
        for name in "proc", "dev/shm", "tmp":
            (cls.root / name).mkdir(parents=True)
        for name in "null", "urandom":
            (cls.root / "dev" / name).touch()
        (cls.root / "key").touch(0o600)
        (cls.root / "key").write_text("5a" * 32)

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

    def compile(self, name, *sources):
        run(COMPILER, *sources, "-o", self.root / name, f"-I{self.headers}", f"-L{self.files}/lib",
            f"-Wl,-rpath-link,{self.files}/lib", f"-Wl,-rpath,{self.home}/lib")

    def compile_talker(self, *libraries):
        main = self.folder / "main.c"
        main.write_text("void talk(char*, int, int); int main(int n, char** v) { talk(v[1], 0, n > 2); return 0; }")
        self.compile("talker", "-DAPI=1", main, TALKER, "-ldat", "-Wl,--no-as-needed", *libraries)

    @contextlib.contextmanager
    def traced(self):
        """Yields a function that puts strace before a command, and a list. That gets every call that named a file."""
        calls = []
        with tempfile.TemporaryDirectory() as logs:
            yield lambda command: ["strace", "-ff", "-o", f"{logs}/log", "-e", "trace=%file", *command], calls
            for log in sorted(Path(logs).iterdir()):
                # The first process of each command is outside the root until its chroot.
                text = log.read_text().rpartition("chroot(")[2]
                calls += [line for line in text.splitlines()[1:] if "/proc/" not in line]
        self.assertTrue(any("libredat.so" in call or "libgrpc" in call for call in calls), "the trace is empty")
        self.assertEqual([], sorted({call for call in calls if re.search(BUILD_PATHS, call)}))

    def wait_until_listed(self, kind, wanted):
        deadline = time.monotonic() + DEADLINE_S
        while not any(map(wanted, json.loads(run(*self.tool("datctl", "--json", kind)))[kind])):
            self.assertLess(time.monotonic(), deadline, f"datctl lists no such {kind}")


class Installed(Root):
    """What must work however it got there."""

    def test_no_file_names_a_folder_of_its_build(self):
        for file in self.files.rglob("*"):
            if file.is_file():
                paths = re.findall(f"(?:{BUILD_PATHS})[!-~]*".encode(), file.read_bytes())
                # Failed assertions name their source files, and OpenSSL keeps its compiler's prefix maps.
                self.assertEqual([], [path for path in paths if not re.search(rb"\.(c|cc|cpp|h|hpp|inc)\b|/include/c\+\+/|=", path)], file)

    def test_a_keyed_transfer_opens_no_path_of_the_build(self):
        with self.traced() as (strace, calls):
            run(*strace(self.tool("datperf", "bandwidth", "-P", "redat-tcp", "--check", "-B", "4", "--wait", "block",
                                  REDAT_KEY_FILE="/key")))
        self.assertTrue(any("/lib/redat/libssl" in call for call in calls))

    @unittest.skipIf(MINIMAL, "no datctl, datd or datrun")
    def test_the_other_tools_open_no_path_of_the_build(self):
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=n",
            "-addext", "subjectAltName=DNS:localhost", "-out", self.root / "n.pem", "-keyout", self.root / "n.key")
        tls = ["--tls-ca", "/n.pem", "--tls-cert", "/n.pem", "--tls-key", "/n.key"]
        with self.traced() as (strace, _):
            datd = self.tool("datd", "--listen", "127.0.0.1:7471", "--metrics", "127.0.0.1:9471", *tls)
            # The namespace ends datd with strace.
            with self.running(["unshare", "--pid", "--kill-child", *strace(datd)], stderr=subprocess.DEVNULL):
                run(*strace(self.tool("datctl", "--server", "localhost", "--wait-for-ready", "--timeout", "60", *tls,
                                      "closed")))
                run(*strace(self.tool("datctl", "--server", "127.0.0.1", "processes")), fails=True)
            run(*strace(self.tool("datctl", "doctor", "redat-tcp", REDAT_KEY_FILE="/key")))
            datrun = self.tool("datrun", "-n", "2", "--hosts", "127.0.0.1,127.0.0.2", "-P", "redat-tcp", "--index")
            program = [self.home / "bin/datperf", "mesh"]
            token = ["env", f"DATRUN_TOKEN={os.urandom(16).hex()}"]
            with self.running([*token, *datrun, "1", *program]) as second:
                run(*strace([*token, *datrun, "0", *program]))
                self.assertEqual(0, second.wait(DEADLINE_S))

    @unittest.skipIf(MINIMAL, "no datctl")
    def test_the_doctor_judges_a_key_by_the_openssl_that_a_program_gets(self):
        (self.root / "unfit").mkdir()
        run(COMPILER, "-shared", "-xc", "/dev/null", "-o", self.root / "unfit/libssl.so.3")
        settings = {"REDAT_KEY_FILE": "/key", "LD_LIBRARY_PATH": "/unfit"}
        self.assertIn("this one lacks", run(*self.tool("datperf", "latency", "-P", "redat-tcp", **settings), fails=True))
        self.assertRegex(run(*self.tool("datctl", "doctor", "redat-tcp", **settings), fails=True),
                         "failed +redat-tcp: .*this one lacks")

    def test_datperf_moves_checked_data(self):
        for adapter in "redat-shm", "redat-tcp":
            for operation in "send", "write", "read":
                report = run(*self.tool("datperf", "bandwidth", "-P", adapter, "-o", operation, "-b", "8,1M", "--check",
                                        "--time", "0.1", "--json"))
                self.assertEqual([True, True], [row["operations"] > 0 for row in json.loads(report)["results"]])

    def test_a_checked_job_runs_on_redat_auto_with_a_key(self):
        test = ["bandwidth", "-P", "redat-auto", "--check", "-B", "20", "--wait", "block", "--json"]
        commands = [self.tool("datperf", *test, REDAT_KEY_FILE="/key")]
        if not MINIMAL:
            commands.append(self.tool("datrun", "-n", "2", self.home / "bin/datperf", *test))
        for command in commands:
            self.assertEqual([20], [row["operations"] for row in json.loads(run(*command))["results"]])

    def test_a_1_2_program_runs(self):
        self.compile_talker()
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

    def test_nothing_of_redat_compat_is_there(self):
        self.assertEqual([], [*self.files.rglob("redat-compat"), *self.files.rglob("dat.conf")])

    def test_the_licences_are_there(self):
        names = ["cli11", "libstdcxx", "nlohmann_json", "openssl"] + ([] if MINIMAL else ["libgrpc", "libprotobuf"])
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
        del cls.rpms["redat-compat"]  # Its scripts need a shell.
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


@unittest.skipUnless(shutil.which("dtestx"), "needs Debian's dapl2-utils and libdapl-dev")
class Compat(compat.Rpm, unittest.TestCase):
    packages = BUILD


class RuntimeAlone(Root, unittest.TestCase):
    """Keys on a compute node that has only redat-runtime, and whichever OpenSSL LD_LIBRARY_PATH names."""

    @classmethod
    def install(cls):
        copy_glibc(cls.root)
        run("rpm", "--root", cls.root, "--dbpath", "/var/lib/rpm", "--install", "--nodeps", *BUILD.glob("redat-runtime-*.rpm"))
        for version, prefix in {"3": "conda", "4": "openssl-4", "1.0.0": "openssl-1.0.2", "1.1": "openssl-1.1.1"}.items():
            (cls.root / version).mkdir()
            for name in "libssl", "libcrypto":
                # These stand for the host's, which know no such paths.
                data = (BUILD / prefix / f"lib/{name}.so.{version}").read_bytes()
                (cls.root / version / f"{name}.so.{version}").write_bytes(
                    re.sub(BUILD_PATHS.encode(), lambda path: b"/" * len(path[0]), data))
        return Path("/opt/redat")

    def setUp(self):
        self.headers = SOURCE / "dat/include"
        self.compile_talker()
        shutil.copy(self.root / "talker", self.root / "server")

    def talk(self, **variables):
        """A program with these settings talks to one that has the bundled OpenSSL. Returns the files that it opened."""
        near, far = socket.socketpair()
        with near, far, self.traced() as (strace, calls), \
                self.running(self.inside("/server", "redat-tcp", "serve", REDAT_KEY_FILE="/key"), stdin=near) as server, \
                self.running(strace(self.inside("/talker", "redat-tcp", REDAT_KEY_FILE="/key", **variables)), stdin=far) as client:
            self.assertEqual((0, 0), (client.wait(DEADLINE_S), server.wait(DEADLINE_S)))
        return {os.path.normpath(found[1]) for call in calls if (found := re.search(r'^open.*"(.*)".* = \d', call))}

    def test_the_hosts_openssl_3_or_4_comes_first_and_the_bundled_one_last(self):
        bundled = "/opt/redat/lib/redat/libssl-r.so"
        for path, wanted in ("/3", "/3/libssl.so.3"), ("/4", "/4/libssl.so.4"), ("/1.1", bundled), ("/none", bundled):
            with self.subTest(path):
                self.assertEqual({wanted}, {file for file in self.talk(LD_LIBRARY_PATH=path) if "libssl" in file})
        with self.subTest("the one that the program has"):
            self.compile_talker(self.root / "4/libcrypto.so.4")
            opened = self.talk(LD_LIBRARY_PATH="/3:/4")
            self.assertEqual({"/4/libssl.so.4"}, {file for file in opened if "libssl" in file})

    def test_an_older_openssl_in_the_program_and_its_configuration_are_kept_apart(self):
        (self.root / "old.cnf").touch()
        for version in "1.0.0", "1.1":
            with self.subTest(version):
                self.compile_talker(*(self.root / version).iterdir())
                opened = self.talk(LD_LIBRARY_PATH=f"/{version}", OPENSSL_CONF="/old.cnf")
                self.assertIn(f"/{version}/libcrypto.so.{version}", opened)
                self.assertNotIn("/old.cnf", opened)

    def test_the_program_never_gets_the_bundled_openssl(self):
        self.compile("own", SOURCE / "tests/package/own_openssl.c", "-ldat2", "-ldl")

        def reached(library, when):
            # Only that version has no run path by which to find its libcrypto.
            files = run(*self.inside("/own", library, when, REDAT_KEY_FILE="/key", LD_LIBRARY_PATH=f"{self.home}/lib:/1.0.0"))
            return [os.path.normpath(file) for file in files.split()]

        self.assertEqual(["none"] * 2, reached("libssl.so.3", "after"))
        for version in "1.0.0", "1.1", "3", "4":
            own = [f"/{version}/{name}.so.{version}" for name in ("libssl", "libcrypto")]
            for when in "before", "after":
                self.assertEqual(own, reached(own[0], when))


if __name__ == "__main__":
    if "REDAT_TEST_NETNS" not in os.environ:
        fetch_other_openssls()
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvpe("unshare", ["unshare", *user, "--net", sys.executable, *sys.argv], ENVIRONMENT | {"REDAT_TEST_NETNS": "1"})
    run("ip", "link", "set", "lo", "up")
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
