#!/usr/bin/env python3
"""What a DAT 1.2 program is told of, and can open.

usage: listing_test.py LIB_DIR [TEST...]
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIB = Path(sys.argv[1])
# Lists into 8 slots, or opens the names that it is given.
PROGRAM = """if True:
    import ctypes, os, sys
    dat = ctypes.CDLL(sys.argv[1])
    for name in sys.argv[2:]:
        evd, ia = ctypes.byref(ctypes.c_void_p()), ctypes.byref(ctypes.c_void_p())
        print(name if dat.dat_ia_openv(name.encode(), 8, evd, ia, 1, 2, 0) == 0 else "-")
    if os.getenv("SHOW_ADDRESS"):
        attributes = ctypes.create_string_buffer(4096)
        assert dat.dat_ia_query(ia._obj, None, ctypes.c_uint64(1 << 6), attributes, ctypes.c_uint64(0), None) == 0
        print(*ctypes.string_at(ctypes.c_void_p.from_buffer(attributes, 528).value + 4, 4), sep=".")
    if not sys.argv[2:]:
        entries, count = [ctypes.create_string_buffer(268) for _ in range(8)], ctypes.c_int()
        slots = (ctypes.c_void_p * 8)(*map(ctypes.addressof, entries))
        assert dat.dat_registry_list_providers(8, ctypes.byref(count), slots) == 0
        for entry in entries[:count.value]:
            assert entry[256:264] == bytes([1, 0, 0, 0, 2, 0, 0, 0])
            print(entry.value.decode())"""


def ours(name: str, version: str = "u1.2", device: str = "lo") -> str:
    return f'{name} {version} nonthreadsafe default libredat.so.2 redat.1.0 "{device} 0" "transport=tcp"\n'


def stock(name: str, library: str, device: str) -> str:
    return f'{name} u1.2 nonthreadsafe default {library} dapl.1.2 "{device}" ""\n'


class Listing(unittest.TestCase):
    def ask(self, conf: str, *names: str, setup: str | None = None, **variables: str) -> list[str]:
        """With `setup`, runs those commands first, in new network and mount namespaces."""
        with tempfile.NamedTemporaryFile("w") as file, tempfile.TemporaryDirectory() as home:
            file.write(conf)
            file.flush()
            launcher = ["unshare", "-rnm", "sh", "-ec", f'ip link set lo up; {setup}; exec "$@"', "sh"] if setup else []
            environment = {"HOME": home, "PATH": os.environ["PATH"] + ":/usr/sbin", "DAT_OVERRIDE": file.name} | variables
            done = subprocess.run([*launcher, sys.executable, "-ISc", PROGRAM, LIB / "libdat.so.1", *names],
                                  env=environment, capture_output=True, text=True, timeout=100)
            self.made_key = Path(home, ".config/redat/key").exists()
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout.split()


class Configured(Listing):
    CONF = (ours("new", "u2.0") + stock("OpenIB-cma", "libdaplcma.so.1", "lo 0") + ours("old") +
            stock("absent", "libabsent.so.1", "lo 0") + ours("older", "u1.1") + ours("redat-second"))

    def test_only_the_lines_that_open_are_listed(self) -> None:
        self.assertEqual(self.ask(self.CONF), ["old", "redat-second"])
        self.assertEqual(len(self.ask("".join(ours(f"line{n}") for n in range(9)))), 8)

    def test_another_vendors_library_is_loaded(self) -> None:
        self.assertEqual(self.ask(stock("vendor", str(LIB / "libtest_vendor.so"), "any") + self.CONF)[0], "vendor")

    def test_built_in_adapters_open_by_name_and_so_do_lines_for_2_0(self) -> None:
        self.assertEqual(self.ask(self.CONF, "redat-shm", "old", "new"), ["redat-shm", "old", "new"])

    def test_redat_adapters_replaces_the_choice(self) -> None:
        self.assertEqual(self.ask(self.CONF, REDAT_ADAPTERS="redat-tcp,redat-shm,O*,old"), ["old", "redat-shm", "redat-tcp"])

    def test_redat_adapter_is_listed_alone(self) -> None:
        for name in "redat-shm", "old", "new":
            self.assertEqual(self.ask(self.CONF, REDAT_ADAPTER=name), [name])
            self.assertEqual(self.ask(self.CONF, "OpenIB-cma", REDAT_ADAPTER=name), ["OpenIB-cma"])


class OnItsOwnHost(Listing):
    MANY = "; ".join(f"ip link add a{n} up type veth peer name b{n}; ip link set b{n} up; "
                     f"ip address add 198.51.100.{4 * n + 1}/30 dev a{n}" for n in range(10)) + (
        "; until [ $(ip link | grep -c 'state UP') = 20 ]; do sleep 0.02; done")

    def setUp(self) -> None:
        if subprocess.run(["unshare", "-rnm", "true"], capture_output=True).returncode != 0:
            self.skipTest("needs namespaces")

    def test_auto_is_listed_alone_and_goes_by_route(self) -> None:
        conf = "".join(stock(f"OpenIB-{n}", "libdaplscm.so.1", "lo 1") + ours(f"new{n}", "u2.0") for n in range(31))
        for setup, keyed in ("true", False), (self.MANY, True):
            self.assertEqual(self.ask(conf, setup=setup), ["redat-auto"])
            self.assertEqual(self.made_key, keyed)
        unplugged = "; ip route add default dev a0; ip link set b0 down; while ip link show a0 | grep -q 'state UP'; do sleep 0.02; done"
        for more, address in ("", "198.51.100.1"), (unplugged, "198.51.100.5"), ("; ip route add default dev a7", "198.51.100.29"):
            self.assertEqual(self.ask(conf, "redat-auto", setup=self.MANY + more, SHOW_ADDRESS="1"), ["redat-auto", address])

    def test_the_compatibility_file_is_read_too(self) -> None:
        setup = (f"mount -t tmpfs none /etc; mkdir -p /etc/rdma/compat-dapl; echo '{ours('main')}' >/etc/dat.conf; "
                 f"echo '{ours('compat')}' >/etc/rdma/compat-dapl/dat.conf")
        self.assertEqual(self.ask(ours("only"), setup=setup), ["only"])
        self.assertEqual(self.ask("", setup=setup, DAT_OVERRIDE=""), ["main", "compat"])
        self.assertEqual(self.ask("", setup=setup + "; rm /etc/dat.conf", DAT_OVERRIDE=""), ["compat"])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
