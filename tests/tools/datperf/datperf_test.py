#!/usr/bin/env python3
"""Runs datperf as a user would. It asserts counts, arithmetic and outcomes, never speed."""

import csv
import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
import unittest
from datetime import datetime
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[3] / "tools"
sys.path.insert(0, str(SOURCE / "compare"))
from contenders import dat_settings  # noqa: E402

DEADLINE = 120
OPERATIONS = ("send", "write", "read", "fetch-add", "compare-swap")
ENDLESS = "-B 1000000000000 --warmup 0"
BAR = r"\[[#.]{20}\] \d+% .*: (\d+) of \d+"


class Case(unittest.TestCase):
    adapter = "redat-shm"
    environment: dict[str, str] = {}

    def start(self, words: str, **options: Any) -> subprocess.Popen[bytes]:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(["datperf", *words.split(" "), "-P", self.adapter], bufsize=0,
                                   env=os.environ | self.environment, **streams | options)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: subprocess.Popen[bytes], status: int = 0, reason: str = "") -> str:
        output, errors = process.communicate(timeout=DEADLINE)
        self.assertEqual(process.returncode, status, errors.decode())
        self.assertRegex(errors.decode(), reason or "^")
        return output.decode()

    def results(self, words: str) -> list[dict[str, Any]]:
        return json.loads(self.finish(self.start(f"{words} --json")))["results"]

    def await_line(self, process: subprocess.Popen[bytes], pattern: str) -> re.Match[str]:
        while True:
            self.assertTrue(select.select([process.stderr], [], [], DEADLINE)[0], f"no line like {pattern}")
            line = process.stderr.readline().decode()
            self.assertTrue(line, f"it ended before a line like {pattern}")
            if match := re.search(pattern, line):
                return match


class Usage(Case):
    def test_version(self) -> None:
        self.assertRegex(self.finish(self.start("--version")), r"^datperf \d+\.\d+\.\d+\n$")

    def test_bad_usage_names_the_cause(self) -> None:
        for words, reason in {
            "-q": "name a test",
            "latency -b 4X": "'4X' is not a size",
            "latency -b \x1b[2J": r"'\\x1b\[2J' is not a size",
            "latency -B -1": "not a whole number",
            "latency -B 5 --time 1": "excludes",
            "latency --time nan": "--time",
            "latency -o swap": "swap not in",
            "latency -o fetch-add -b 16": "works on 8 bytes",
            "latency -o write --wait block": "raises no event",
            "rate --wait memory": "posts receives",
            "rate --window 6 --signal-every 4 --drain": "--signal-every must divide --window",
            "rate --window 4 --signal-every 5": "--signal-every must be from 1 to 4",
            "bandwidth -b 1G --endpoints 3": "more than 4 GiB",
            "rate --one-process -o write": "polled sends",
            "rate --one-process --wait block": "polled sends",
            "rate --one-process -h localhost": "excludes",
            "rate --one-process --endpoints 2": "excludes",
            "latency -s -h localhost": "not both",
            "latency --once": "need -s",
            "latency -h localhost --server-cpus 0": "--server-cpus",
            "latency --json --csv": "excludes",
        }.items():
            with self.subTest(words):
                self.assertEqual(self.finish(self.start(words), 2, reason), "")

    def test_unknown_adapter(self) -> None:
        self.adapter = "no-such"
        for words in ("latency", "register", "-s"):
            self.finish(self.start(words), 1, "cannot open adapter 'no-such': DAT_PROVIDER_NOT_FOUND")

    def test_missing_cpu(self) -> None:
        self.finish(self.start("latency --cpus 1023"), 1, "CPU 1023 is not available")

    def test_no_server(self) -> None:
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            self.finish(self.start(f"latency -h 127.0.0.1 --port {closed.getsockname()[1]} --timeout 1"), 1,
                        "cannot reach a datperf server at 127.0.0.1 .*refused")

    def complete(self, *words: str) -> list[str]:
        script = 'source "$0"; COMP_WORDS=(datperf "$@"); COMP_CWORD=$#; _datperf; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, SOURCE / "datperf/datperf.bash", *words], text=True,
                                       timeout=DEADLINE).split()

    def test_completion_and_manual_know_every_test_and_option(self) -> None:
        self.assertEqual(self.complete("rate", "-o", "f"), ["fetch-add"])
        self.assertEqual(self.complete("connect", "--ho"), ["--host", "--hold"])
        self.assertEqual(self.complete("rate", "--one"), ["--one-process"])
        manual = (SOURCE / "datperf/datperf.1").read_text().replace("\\-", "-")
        tests = re.findall(r"^  ([a-z]+) ", self.finish(self.start("--help")), re.MULTILINE)
        self.assertIn("latency", tests)
        for test in tests:
            self.assertIn(test, self.complete(""))
            for word in [test, *self.complete(test, "--")]:
                self.assertIn(word, manual)


class EveryAdapter:
    def test_many_threads_and_endpoints_beside_idle_connections(self) -> None:
        for test in ("latency --wait block", "rate"):
            [row] = self.results(f"{test} -B 40 --threads 2 --endpoints 3 --idle 5 --check")
            self.assertEqual(row["operations"], 240)

    def test_connect_and_memory(self) -> None:
        [row] = self.results("connect -B 25 --hold 10 --in-flight 4")
        self.assertEqual(row["connections"], 25)
        self.assertAlmostEqual(row["connects_per_second"] * row["seconds"], 25)
        [row] = self.results("memory -B 50")
        self.assertGreater(min(row["client_used_kib"], row["server_used_kib"]), 0)


class Software(EveryAdapter):
    def test_latency_of_each_operation_and_way_of_waiting(self) -> None:
        for operation in OPERATIONS:
            sizes = [8] if "-" in operation else [1, 8, 1001, 300000]
            trips = 2 if operation in ("send", "write") else 1
            for wait in ("poll", "memory") if operation == "write" else ("poll", "memory", "block"):
                with self.subTest(operation=operation, wait=wait):
                    rows = self.results(f"latency -o {operation} --wait {wait} -b {','.join(map(str, sizes))} -B 70 --check")
                    self.assertEqual([row["bytes"] for row in rows], sizes)
                    for row in rows:
                        self.assertAlmostEqual(row["mean_us"] * trips * 70 / 1e6, row["seconds"])
                        self.assertTrue(0 < row["median_us"] <= row["p99_us"] <= row["p999_us"] <= row["max_us"], row)

    def test_streams_of_each_operation(self) -> None:
        for operation in OPERATIONS:
            size = "8" if "-" in operation else "8,5000,100000"
            for options, count in (("--check --window 7", 101), ("--check --window 8 --drain", 101),
                                   ("--check --both-ways --wait block --window 16", 202),
                                   ("--both-ways", 202)):
                with self.subTest(operation=operation, options=options):
                    for row in self.results(f"bandwidth -o {operation} -b {size} -B 101 {options}"):
                        self.assertEqual(row["operations"], count)
                        self.assertAlmostEqual(row["mib_per_second"] * row["seconds"], count * row["bytes"] / 2**20)

    def test_unchecked_ping_pong_outlasts_its_marker(self) -> None:
        for operation in ("send", "write"):
            self.assertEqual(self.results(f"latency -o {operation} --wait memory -B 300")[0]["operations"], 300)

    def test_threads_drive_both_ends_in_one_process(self) -> None:
        for threads, options in ((1, "--window 1"), (3, "--check --window 7 --signal-every 7")):
            report = json.loads(self.finish(self.start(f"rate --one-process --threads {threads} -b 8,5000 -B 101 {options} --json")))
            self.assertIs(report["one_process"], True)
            self.assertEqual([(row["bytes"], row["operations"]) for row in report["results"]],
                             [(8, 101 * threads), (5000, 101 * threads)])

    def test_shared_memory(self) -> None:
        for test in ("latency -o write", "rate -o read --both-ways", "rate -o fetch-add"):
            self.assertGreaterEqual(self.results(f"{test} --shared-memory --check -B 50")[0]["operations"], 50)


class Shm(Software, Case):
    pass


class Tcp(Software, Case):
    adapter = "redat-tcp"


class Verbs(EveryAdapter, Case):
    adapter = "redat-verbs-ib0"

    def test_each_operation(self) -> None:
        for operation in OPERATIONS:
            self.assertEqual(self.results(f"latency -o {operation} -B 40 --check")[0]["operations"], 40)


class Stock(Verbs):
    """The same binary on Debian's registry and provider."""
    adapter = "ofa-v2-ib0"

    def setUp(self) -> None:
        self.environment = dat_settings("stock")


class Output(Case):
    def test_forms_agree(self) -> None:
        words = "rate -b 8:32 -B 10"
        document = json.loads(self.finish(self.start(f"{words} --json")))
        rows = list(csv.DictReader(self.finish(self.start(f"{words} --csv")).splitlines()))
        table = self.finish(self.start(words)).splitlines()
        self.assertEqual((document["format_version"], document["test"], document["adapter"]), (1, "rate", "redat-shm"))
        self.assertEqual(set(rows[0]), set(document) - {"results", "hosts", "time"} | set(document["results"][0]))
        self.assertEqual([row["bytes"] for row in rows], ["8", "16", "32"])
        self.assertEqual([line.split()[:2] for line in table[2:]], [["8", "10"], ["16", "10"], ["32", "10"]])

    def test_time_sets_the_count(self) -> None:
        for test in ("latency", "register"):
            self.assertGreaterEqual(self.results(f"{test} --time 0.02")[0]["seconds"], 0.014)

    def test_pinned(self) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        [row] = self.results(f"rate -B 10 --threads 2 --cpus {cpus[0]},{cpus[-1]} --server-cpus {cpus[-1]}")
        self.assertEqual(row["operations"], 20)

    def test_full_disk(self) -> None:
        with open("/dev/full", "w") as full:
            ended = subprocess.run(["datperf", "latency", "-B", "1"], stdout=full, stderr=subprocess.PIPE, text=True,
                                   timeout=DEADLINE)
        self.assertEqual(ended.returncode, 1)
        self.assertIn("cannot write the results", ended.stderr)


class Interrupts(Case):
    def setUp(self) -> None:
        # A background job, as this test may be, inherits SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def test_each_test_prints_the_work_so_far(self) -> None:
        tests = {"latency --wait block": "operations", "bandwidth --wait block": "operations", "register": "operations",
                 "rate --one-process": "operations", "connect --hold 8": "connections"}
        runs = {words: self.start(f"{words} {ENDLESS} --json", start_new_session=True) for words in tests}
        for number, (words, run) in zip([signal.SIGINT, signal.SIGTERM] * 3, runs.items()):
            with self.subTest(words):
                shown = int(self.await_line(run, BAR.replace(r"(\d+)", r"([1-9]\d*)"))[1])
                os.killpg(run.pid, number)  # as a terminal does: the server gets it too
                report = json.loads(self.finish(run, -number, "interrupted"))
                self.assertIs(report["interrupted"], True)
                [row] = report["results"]
                self.assertGreaterEqual(row[tests[words]], shown)

    def test_a_terminal_has_one_bar_for_a_whole_sweep(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        run = self.start("latency --wait block -b 8,16,32,64 --time 1.5 --json", stderr=theirs)
        seen = b""
        while not re.search(rb"% (16|32|64) bytes[^\r]*\r", seen):
            self.assertTrue(select.select([ours], [], [], DEADLINE)[0], seen)
            seen += os.read(ours, 4096)
        run.terminate()
        self.assertNotIn(b"\n", seen)
        shares = [int(share) for share in re.findall(rb"(\d+)%", seen)]
        self.assertEqual(shares, sorted(shares))
        self.assertGreaterEqual(shares[-1], 25)
        self.assertEqual(json.loads(run.communicate(timeout=DEADLINE)[0])["results"][0]["bytes"], 8)


class Checking(Case):
    def test_spoiled_data_is_found(self) -> None:
        self.environment = {"LD_PRELOAD": str(Path(shutil.which("datperf")).parent / "../lib/libdatperf_meddler.so")}
        for test in ("latency", "bandwidth"):
            for operation in ("send", "write", "read"):
                with self.subTest(test=test, operation=operation):
                    self.finish(self.start(f"{test} -o {operation} -b 100 -B 10 --warmup 0 --check"), 1,
                                "wrong data: byte 50 of 100 in message 5")


class Peers(Case):
    def serve(self, options: str = "--timeout 30") -> tuple[subprocess.Popen[bytes], int]:
        server = self.start(f"-s --port 0 {options}")
        return server, int(self.await_line(server, r"listening on 127\.0\.0\.1 port (\d+)")[1])

    def under_way(self, port: int, test: str) -> subprocess.Popen[bytes]:
        client = self.start(f"{test} {ENDLESS} -h 127.0.0.1 --port {port}")
        self.await_line(client, BAR)
        return client

    def test_one_client_after_another_and_strangers_between(self) -> None:
        server, port = self.serve()
        for stranger, reason in ((b"GET / HTTP/1.0\r\n\r\n", "does not speak"), (b'{"datperf":1}\n', "version 1"),
                                 (b'{"datperf":2,"kind":"plan","numbers":{"test":99},"text":""}\n', "not 99")):
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(stranger)
                self.await_line(server, f"dropped a connection.*{reason}")
        for test in ("latency -B 5", "connect -B 5", "bandwidth -B 5 -o read"):
            self.assertEqual(len(self.results(f"{test} -h localhost --port {port}")), 1)
        self.assertIsNone(server.poll())

    def test_once(self) -> None:
        server, port = self.serve("--once")
        self.results(f"rate -B 5 -h 127.0.0.1 --port {port}")
        self.finish(server)

    def test_either_side_ends_when_its_peer_dies(self) -> None:
        for test in ("latency -o write", "rate --wait block --threads 2", "connect --hold 8"):
            for victim in ("server", "client"):
                with self.subTest(test=test, victim=victim):
                    server, port = self.serve("--once")
                    client = self.under_way(port, test)
                    (server if victim == "server" else client).kill()
                    self.finish(client if victim == "server" else server, 1, f"the {victim} went away")

    def test_a_stopped_peer_is_given_up(self) -> None:
        server, port = self.serve()
        client = self.under_way(port, "latency --timeout 3")
        server.send_signal(signal.SIGSTOP)
        self.finish(client, 1, "(silent|nothing completed) for 3 s")

    def test_no_client_stops_or_holds_up_the_server(self) -> None:
        self.adapter = "redat-tcp"
        for options in ("--timeout 600", "--timeout 600 --keep-going"):
            server, port = self.serve(options)
            for start in (b"", b"\n\n", b'{"datperf"'):
                silent = socket.create_connection(("127.0.0.1", port))
                self.addCleanup(silent.close)
                silent.sendall(start)
            self.under_way(port, "rate").kill()
            self.await_line(server, "a test failed")
            forgetful = subprocess.run(["datperf", "latency", "-h", "127.0.0.1", "--port", str(port)],
                                       capture_output=True, text=True, timeout=DEADLINE)
            self.assertRegex(forgetful.stderr, "adapter 'redat-shm' to the server's 'redat-tcp'.*nothing listens")
            self.assertEqual(self.results(f"latency -B 5 -h 127.0.0.1 --port {port}")[0]["operations"], 5)

    def test_time_spent_suspended_is_not_silence(self) -> None:
        server, port = self.serve("--timeout 4 --once")
        client = self.under_way(port, "latency --wait block --timeout 4")
        for process in (client, server):
            process.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        client.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        server.send_signal(signal.SIGCONT)
        for _ in range(2):
            self.await_line(client, BAR)

    def test_json_names_the_hosts_and_the_time(self) -> None:
        before = int(time.time())
        report = json.loads(self.finish(self.start("latency -B 5 --json")))
        self.assertEqual(report["hosts"], [socket.gethostname()])
        self.assertTrue(before - 1 <= datetime.fromisoformat(report["time"]).timestamp() <= time.time())

    def test_a_failed_open_says_why(self) -> None:
        self.adapter = "redat-tcp-203.0.113.0/24"
        self.finish(self.start("latency"), 1, "this host has no address in 203.0.113.0/24")

    def test_results_and_failures_name_the_adapter_that_was_opened(self) -> None:
        self.environment = {"REDAT_ADAPTER": "redat-tcp"}
        self.assertEqual(json.loads(self.finish(self.start("latency -B 5 --wait block --json")))["adapter"], "redat-tcp")
        self.assertIn(" on redat-tcp ", self.finish(self.start("register -B 1 -b 4K")))
        server = self.start("-s --port 0")
        port = self.await_line(server, r"serving redat-tcp, .* port (\d+)")[1]
        self.finish(self.start(f"-s --port {port}"), 1, "--port.*in use")
        self.environment = {"REDAT_ADAPTER": "redat-tcp-203.0.113.0/24"}
        self.finish(self.start("latency"), 1, r"^datperf: cannot open adapter 'redat-tcp-203.0.113.0/24' "
                                              r"\(from REDAT_ADAPTER\): [^:]*: this host has no address")

    def test_a_limit_that_is_too_low_is_named(self) -> None:
        for limit, test, named in (("--nofile=64", "memory", "ulimit -n"), ("--as=500000000", "bandwidth -b 512M", "ulimit -v")):
            done = subprocess.run(["prlimit", *limit.split(), "datperf", *test.split(), "-P", "redat-tcp"],
                                  capture_output=True, text=True, timeout=DEADLINE)
            self.assertEqual(done.returncode, 1, done)
            self.assertRegex(done.stderr, named)

    def test_the_servers_reason_reaches_the_client(self) -> None:
        self.finish(self.start("latency --server-cpus 1023"), 1, "the server failed: CPU 1023 is not available")


if __name__ == "__main__":
    unittest.main()
