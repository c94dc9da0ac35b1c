#!/usr/bin/python3 -B
"""Connects another processor's programs to the host's, each way round.

usage: run.py HOST_BUILD OTHER_BUILD 'NAME=VALUE;...' [TEST...]

The settings are those that the other processor's programs need.
"""

import itertools
import json
import resource
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "legacy"))
from cases import CASES
from harness import Bench, Side

HOST, OTHER = (Path(folder).resolve() for folder in sys.argv[1:3])
SETTINGS = dict(setting.split("=", 1) for setting in sys.argv[3].split(";"))
EMULATOR = SETTINGS.get("REDAT_TEST_EMULATOR", "")
ADAPTERS = ("redat-shm", "redat-tcp")


def side(build, adapter, **settings):
    libraries = {(build / "lib" / name).resolve() for name in ("libdat2.so.2", "libredat.so.2")}
    return Side(adapter, {"LD_LIBRARY_PATH": str(build / "lib"), **(SETTINGS if build == OTHER else {}), **settings}, libraries)


class Pairs(unittest.TestCase):
    def check(self, case, server, client):
        bench = Bench(server, client, "127.0.0.1", emulated=False)
        try:
            case(bench)
        except Exception as failure:
            self.fail("\n".join([str(failure), *(process.output[-2000:] for process in bench.processes)]))
        finally:
            bench.stop()


class Datperf(Pairs):
    PROGRAMS = {HOST: f"{HOST}/bin/datperf", OTHER: f"{EMULATOR} {OTHER}/bin/datperf"}

    def transfer(self, adapter, runs, **settings):
        for server, client in itertools.permutations((HOST, OTHER)):
            def case(bench):
                bench.start_server(f"{self.PROGRAMS[server]} -s -P {adapter}", text="listening on")
                for options in runs:
                    process = bench.start_client(f"{self.PROGRAMS[client]} {options} -h {{address}} -P {adapter} "
                                                 "--check -B 40 --json --quiet")
                    process.finish()
                    self.assertEqual({True}, {row["operations"] >= 40 for row in json.loads(process.output)["results"]})

            with self.subTest(adapter=adapter, server=server.name):
                self.check(case, side(server, adapter, **settings), side(client, adapter, **settings))

    def test_sends_and_rdma(self):
        for adapter in ADAPTERS:
            self.transfer(adapter, [f"bandwidth -o {operation} -b 1,8,100,4K,1M --window 4"
                                    for operation in ("send", "write", "read")])

    def test_atomics(self):
        for adapter in ADAPTERS:
            self.transfer(adapter, [f"latency -o {operation}" for operation in ("fetch-add", "compare-swap")])

    def test_a_target_that_makes_no_calls(self):
        """Between two 64-bit processes, these go by cross-memory attach."""
        for adapter in ADAPTERS:
            self.transfer(adapter, [f"latency -o {operation} -b 8,64K --wait memory" for operation in ("write", "read")])

    def test_with_a_key(self):
        with tempfile.NamedTemporaryFile("w", buffering=1) as key:
            print("5a" * 32, file=key)
            self.transfer("redat-tcp", ["bandwidth -b 8,1M --window 4"], REDAT_KEY_FILE=key.name)


class StockPrograms(Pairs):
    """Debian's i386 programs were compiled with the stock headers, so they hold redat to the 32-bit ABI."""

    def run_cases(self, names, pairs):
        for name, adapter, builds in itertools.product(names, ADAPTERS, pairs):
            programs = {OTHER: {"PATH": f"{OTHER}/sysroot/usr/bin"}, HOST: {}}
            with self.subTest(name, adapter=adapter, builds=[build.name for build in builds]):
                self.check(CASES[name], *(side(build, adapter, **programs[build]) for build in builds))

    def test_among_themselves(self):
        self.run_cases(CASES.keys() - {"reject"}, [(OTHER, OTHER)])

    def test_with_the_64_bit_ones(self):
        self.run_cases(["dtest.plain", "dtest.write_ping_pong", "dtestx.atomics_and_counters", "dtestcm.waiting"],
                       list(itertools.permutations((HOST, OTHER))))


if __name__ == "__main__":
    # A thousand connections need more descriptors than the usual soft limit.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
