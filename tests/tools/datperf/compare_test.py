#!/usr/bin/env python3
"""./dev compare: how it reads the other programs, judges a row and keeps the page."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path
from statistics import median

TOOL = Path(__file__).resolve().parents[3] / "tools/compare"
sys.path.insert(0, str(TOOL))
import contenders  # noqa: E402
import page  # noqa: E402
import peers  # noqa: E402
import rounds  # noqa: E402
import rows  # noqa: E402
from results import PROBES, Results, load  # noqa: E402

PROGRAMS = Path(shutil.which("datperf")).parent
CPUS = sorted(os.sched_getaffinity(0))


class Reading(unittest.TestCase):
    def test_ucx_overall_columns(self) -> None:
        output = ("[1] UCX  WARN  a warning, with a comma\n"
                  "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
                  "  10,1.0,2.0,3.0,4.0,5.0,6,7\n")
        self.assertEqual(contenders.parse_ucx(output), {"latency": 3, "rate": 7})
        self.assertRaises(contenders.Failure, contenders.parse_ucx, "")

    def test_libfabric(self) -> None:
        output = "bytes #sent #ack total time MB/sec usec/xfer Mxfers/sec\n8 20k =20k 312k 0.02s 13.47 0.59 1.68\n"
        self.assertEqual(contenders.parse_fabric(output), 0.59)
        self.assertRaises(contenders.Failure, contenders.parse_fabric, "")

    def test_callgrind_subtracts_empty_dequeues_and_the_harness(self) -> None:
        costs = dict.fromkeys(contenders.CALLS, (10, 1000))
        costs |= {"empty_dequeue": (10, 200), "send_completion": (15, 1100)}
        profile = "".join(f"fn=counted_{name}(End&)\n0 77\ncfn=memset\ncalls=1 0\n0 99\ncfn=dat_call\ncalls={calls} 0\n0 {cost}\n"
                          f"fn=main\ncfn=dat_call\ncalls=1 0\n0 5000\n" for name, (calls, cost) in costs.items())
        self.assertEqual(contenders.parse_callgrind(profile, 10),
                         dict.fromkeys(contenders.CALLS, 100) | {"empty_dequeue": 20})
        self.assertRaises(contenders.Failure, contenders.parse_callgrind, profile, 11)


class Judging(unittest.TestCase):
    def test_ratio_of_medians_is_bold_behind_a_library(self) -> None:
        for name, ours, score, bold in (("tcp-latency", 9, 0.9, False), ("tcp-latency", 13, 1.3, True),
                                        ("tcp-rate", 17, 1.7, False), ("tcp-rate", 8, 0.8, True),
                                        ("shm-write", 13, 1.3, False)):
            [row] = rows.select([name])
            medians = dict.fromkeys(row.contenders, 10) | {"redat": ours}
            results = Results({}, {row.key: {who: [{"value": value, "p99": 1} for value in (1000, median, 1)]
                                             for who, median in medians.items()}})
            self.assertAlmostEqual(results.score(row), score)
            self.assertEqual("**" in page.tables(results, [row]), bold, name)

    def test_the_best_rival_counts_and_what_is_only_shown_does_not(self) -> None:
        [row] = rows.select(["tcp-latency"])
        figures = {"redat": 6, "UCX tag_lat": 4, "older UCX tag_lat": 5, "libfabric": 3, "bare socket": 1}
        results = Results({}, {row.key: {who: [{"value": value}] for who, value in figures.items()}})
        self.assertEqual(results.score(row), 2)

    def test_only_rounds_at_one_distance_are_compared(self) -> None:
        def rounds(*samples):
            return [dict(zip(("value", *PROBES), sample)) for sample in samples]

        [row] = rows.select(["tcp-latency"])
        results = Results({}, {row.key: {
            "redat": rounds((2, 6, 6), (9, 27, 27), (8, 6, 27), (9, 27, 27)),
            "UCX tag_lat": rounds((0.1, 3, 3), (1, 7, 6), (1, 6, 7), (1, 6, 6))}})
        self.assertEqual(results.score(row), 2)

    def test_a_pattern_is_judged_by_the_ratio_within_each_sample(self) -> None:
        [row] = rows.select(["tcp-bursts"])
        samples = [{"value": value, "reference": reference} for value, reference in ((3, 1), (30, 20), (4, 4))]
        self.assertEqual(Results({}, {row.key: {"redat": samples}}).score(row), 1.5)

    def test_near_and_far_cores_are_shown_apart(self) -> None:
        def rounds(near, far, far_rounds=9):
            return [{"value": near, "far": 0, "rounds": 9}, {"value": far, "far": 1, "rounds": far_rounds}]

        [row] = rows.select(["shm-ping-pong/8"])
        results = Results({}, {row.key: {"redat": rounds(1, 6), "UCX": rounds(2, 4), "RDMA write": rounds(3, 6, 1)}})
        self.assertRegex(page.tables(results, [row]), r"1.00 / 6.00 µs +\| 0.50 / \*\*1.50\*\* +\| 3.00 / – ")

    def test_peers_are_ordered_by_version_and_not_as_text(self) -> None:
        found = peers.distinct([peers.Peer(version, "", {}) for version in ("1.9.0", "1.22.0", "1.13.1", "1.9.0")])
        self.assertEqual([peer.version for peer in found], ["1.22.0", "1.13.1", "1.9.0"])


@unittest.skipIf(len(CPUS) < 2, "the two sides need a CPU each")
class Running(unittest.TestCase):
    def setUp(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.page = folder / "speed.md"
        self.stored = folder / "speed/results.json"
        self.blank = f"before\n{page.BEGIN}\nold\n{page.END}\nafter\n"
        self.page.write_text(self.blank)

    def compare(self, *words: str | Path, status: int = 0, **settings: str) -> str:
        ended = subprocess.run([TOOL / "compare.py", "--programs", PROGRAMS, "--page", self.page, *words], text=True,
                               env={"PATH": os.environ["PATH"]} | settings, capture_output=True, timeout=600)
        self.assertEqual(ended.returncode, status, ended.stderr)
        return ended.stdout + ended.stderr

    def test_floors(self) -> None:
        bench = contenders.Bench(PROGRAMS, *CPUS[:2])
        for kind in ("cache-line", "process-vm", "tcp-latency", "tcp-passive", "tcp-connect"):
            self.assertGreater(bench.floor(kind, 100)["value"], 0)

    def test_threads_in_one_process(self) -> None:
        bench = contenders.Bench(PROGRAMS, *CPUS[:2])
        self.assertGreater(bench.transfer("shm", "rate", 8, 100, "--one-process", "--threads", "2")["value"], 0)

    def test_a_row_is_measured_stored_and_rendered(self) -> None:
        self.assertIn("`shm-connect`", self.compare("--only", "shm-connect"))
        text = self.page.read_text()
        self.assertRegex(text, r"(?s)^before\n.*`shm-connect`.*bare TCP connect.*\nafter\n$")
        stored = json.loads(self.stored.read_text())
        self.assertEqual((stored["format_version"], len(stored["samples"]["shm-connect"]["redat"])), (1, 7))
        self.page.write_text(self.blank)
        self.compare("--render")
        self.assertEqual(self.page.read_text(), text)

    def test_each_loop_on_each_carrier(self) -> None:
        bench = contenders.Bench(PROGRAMS, *CPUS[:2])
        for program in (bench.loops("send", "shm"), bench.loops("write", "shm"), bench.loops("socket", "tcp"),
                        (bench.program("ucx-loops"), contenders.UCX_TRANSPORTS["shm"])):
            with self.subTest(program[0]), ExitStack() as stack:
                driver = rounds.Driver(stack, program)
                for name, size, used in (("latency", 8, False), ("latency", 4096, True), ("stream", 64, False)):
                    self.assertGreater(min(driver.run(rows.Loop(name, size, used, {}), 3)), 0)
                self.assertRaisesRegex(contenders.Failure, "a line must be", driver.run, rows.Loop("latency", 7, False, {}), 3)

    def test_patterns(self) -> None:
        bench = contenders.Bench(PROGRAMS, *CPUS[:2])
        for name, amount in (("after-computing", 10), ("bursts", 2), ("beside-computing", 0), ("crowded-core", 3),
                             ("many-peers", 2), ("whole-write", 16384), ("new-endpoint", 2), ("registration", 2)):
            self.assertGreater(min(bench.pattern(name, "shm", amount).values()), 0, name)
        self.assertGreaterEqual(bench.pattern("segments", "tcp", 100)["value"], 1)

    def test_overlap(self) -> None:
        self.assertGreater(contenders.Bench(PROGRAMS, *CPUS[:2]).overlap("tcp", 2)["value"], 0)

    def test_results_of_earlier_releases_keep_their_figures(self) -> None:
        self.stored.parent.mkdir()
        for commit, stock_send in (("c675443", 434), ("46b9fe3", 432)):
            old = subprocess.run(["git", "-C", TOOL, "show", f"{commit}:docs/performance/results.json"], capture_output=True)
            if old.returncode != 0 and "CI" not in os.environ:
                self.skipTest("needs the git history")
            self.stored.write_bytes(old.stdout)
            self.compare("--render")
            text, results = self.page.read_text(), load(self.stored)
            for key in results.samples:
                self.assertTrue(key.endswith("-instructions") or f"`{key}`" in text, key)
            usual = median(sample["value"] for sample in results.samples["shm-latency"]["UCX tag_lat"])
            self.assertRegex(text, rf"`shm-latency` +\| UCX tag\\_lat +\| {page.number(usual)} ")
            self.assertRegex(text, rf"stock provider, verbs \| {stock_send} ")

    def test_a_signal_ends_the_program_being_measured(self) -> None:
        folder = self.page.parent
        os.mkfifo(folder / "alive")
        program = folder / "datperf"
        program.write_text("#!/bin/sh\ntrap 'echo asked; exit' TERM\nexec >alive\n(echo up; exec sleep 100) &\nwait\n")
        program.chmod(0o755)
        (folder / "compare-floor").symlink_to(PROGRAMS / "compare-floor")
        command = ["env", "--default-signal", TOOL / "compare.py", "--programs", folder, "--only", "shm-write", "--no-write"]
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            with self.subTest(number.name), open(os.open(folder / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as alive:
                def heard() -> bytes:
                    self.assertTrue(select.select([alive], [], [], 60)[0], "the program is silent and has not ended")
                    return alive.read(100)

                script = subprocess.Popen(command, cwd=folder)
                self.addCleanup(script.kill)
                self.assertEqual(heard(), b"up\n")
                script.send_signal(number)
                self.assertEqual(script.wait(60), 128 + number)
                # The pipe ends only once the program's child has gone too.
                self.assertEqual([heard(), heard()], [b"asked\n", b""])

    def test_the_page_is_left_alone(self) -> None:
        self.assertIn("no row matches 'nope'", self.compare("--only", "nope", status=1))
        self.assertIn("at least 15 rounds", self.compare("--only", "shm-write", "--rounds", "1", status=1))
        self.assertIn("unset REDAT_LOG", self.compare("--only", "shm-write", status=1, REDAT_LOG="debug"))
        self.assertIn("no figure for shm-write", self.compare("--only", "shm-write", "--programs", "/none", status=1))
        self.assertIn("`tcp-connect`", self.compare("--only", "tcp-connect", "--rounds", "1", "--no-write"))
        self.stored.parent.mkdir()
        self.stored.write_text('{"format_version": 2}')
        self.assertIn("has format 2", self.compare("--render", status=1))
        self.assertEqual(self.page.read_text(), self.blank)


if __name__ == "__main__":
    unittest.main()
