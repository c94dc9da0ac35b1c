#!/usr/bin/env python3
"""`datperf pairs` on 8 hosts with shaped links. Runs inside scripts/netns-pair, which keeps them private."""

import csv
import json
import signal
import subprocess
import unittest
from html.parser import HTMLParser
from typing import Any

from harness import JobTest, Run, wait_until
from namespaces import HOSTS, ip, make_hosts

# Each rank enters its host, and names it. EACH is the number of ranks on a host.
ENTER = ["sh", "-c", """host=$((PMI_RANK / ${EACH:-1}))
         exec ip netns exec host$host unshare --uts sh -c \
           'printf %s "$0" >/proc/sys/kernel/hostname && exec "$@"' "${PREFIX:-n}$host" "$@" """, "sh"]
PAIRS = ["datperf", "pairs", "-P", "redat-soft-eth0", "-b", "32K", "--time", 0.03]


def tc(host: int, arguments: str) -> None:
    subprocess.run(["tc", "-n", f"host{host}", *arguments.split()], check=True)


def setUpModule() -> None:
    """Even a healthy link is shaped, so that the network sets its speed and not a busy CPU. A slow one has a 25th."""
    make_hosts(len(HOSTS))
    for host in range(len(HOSTS)):
        tc(host, "qdisc add dev eth0 root handle 1: htb default 1")
        for number, rate in ((1, "100mbit"), (2, "4mbit")):
            tc(host, f"class add dev eth0 parent 1: classid 1:{number} htb rate {rate} quantum 1500")


class Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.attributes: set[str] = set()
        self.texts: list[str] = []
        self.feed(source)

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text: str) -> None:
        self.texts.append(text)


class Pairs(JobTest):
    def slow_down(self, host: int, *targets: int) -> None:
        """What the host sends to them."""
        for target in targets:
            tc(host, f"filter add dev eth0 parent 1: protocol ip prio 1 u32 match ip dst {HOSTS[target]} flowid 1:2")
        self.addCleanup(tc, host, "filter del dev eth0 parent 1: prio 1")

    def pairs(self, count: int, *options: object, **more: Any) -> Run:
        return self.datrun("-n", count, *ENTER, *PAIRS, "-q", *options, **more)

    def findings(self, run: Run) -> list[tuple[str, list[str]]]:
        findings = json.loads(run.out)["findings"]
        self.assertTrue(all(finding["confirmed"] for finding in findings), findings)
        return [(finding["kind"], finding["hosts"]) for finding in findings]

    def test_a_healthy_job_has_every_figure_and_no_finding(self) -> None:
        run = self.pairs(8, "--json")
        self.assertEqual(self.findings(run), [])
        report = json.loads(run.out)
        self.assertEqual(report["ranks"], [{"host": f"n{index}", "address": HOSTS[index]} for index in range(8)])
        self.assertEqual(report["results"][0]["pairs"], 28)
        for matrix in (report["latency_us"], report["mib_per_second"]):
            self.assertEqual([[cell is not None and cell > 0 for cell in row] for row in matrix],
                             [[row != column for column in range(8)] for row in range(8)])

    def test_one_slow_link_among_8_hosts(self) -> None:
        self.slow_down(5, 2)
        run = self.pairs(8, "--json")
        self.assertEqual(self.findings(run), [("link", ["n2", "n5"])])
        self.assertIn("MiB/s from n5 to n2", json.loads(run.out)["findings"][0]["text"])

    def test_one_slow_host_among_8(self) -> None:
        self.slow_down(3, *range(8))
        self.assertEqual(self.findings(self.pairs(8, "--json")), [("host", ["n3"])])

    def test_hydra_and_two_ranks_on_each_host(self) -> None:
        self.slow_down(0, 3)
        run = self.ends(self.start("mpiexec.hydra", "-n", 8, *ENTER, *PAIRS, "-q", "--json", env={"EACH": "2"}))
        self.assertEqual(self.findings(run), [("link", ["n0", "n3"])])
        wait_until(lambda: not self.processes(), "Hydra's proxy to end")

    def test_a_dead_link_is_named_and_the_rest_is_measured(self) -> None:
        ip(f"-n host1 route add unreachable {HOSTS[2]}")
        self.addCleanup(ip, f"-n host1 route del unreachable {HOSTS[2]}")
        run = self.pairs(3, "--timeout", 3, status=1, says="not every pair could be measured")
        self.assertRegex(run.out, "The link between n1 and n2 fails: DAT_CONNECTION_EVENT_UNREACHABLE")
        self.assertRegex(run.out, r"\n 1 +[\d.]+ +- +failed  n1\n")

    def test_host_names_stay_text(self) -> None:
        prefix = "<script>a, b=\"&lt;'%41\x1b"
        shown = prefix.replace("\x1b", r"\x1b")
        self.slow_down(0, 1)
        run = self.pairs(4, "--html", "page.html", env={"PREFIX": prefix})
        (sentence,) = (line for line in run.out.splitlines() if " is slow" in line)
        self.assertIn(f"The link between {shown}0 and {shown}1 is slow", sentence)
        page = Page((self.folder / "page.html").read_text())
        self.assertEqual((page.tags.count("svg"), page.tags.count("script")), (2, 0))
        self.assertEqual(page.attributes & {"src", "href"}, set())
        self.assertIn(sentence, page.texts)
        self.assertIn(f"{shown}3", page.texts)

    def test_an_interrupt_leaves_the_finished_rounds(self) -> None:
        # The first round ends, and the second waits for a host that hears nothing of host 0.
        ip(f"-n host0 neigh replace {HOSTS[1]} lladdr 02:00:00:00:00:01 dev eth0")
        self.addCleanup(ip, f"-n host0 neigh del {HOSTS[1]} dev eth0")
        run = self.start("datrun", "-n", 4, "--grace", 60, *ENTER, *PAIRS, "--json", "--html", "page.html", "--timeout", 600)
        wait_until(lambda: "round: 2 of 3" in run.err, "the progress bar")
        run.process.send_signal(signal.SIGINT)
        report = json.loads(self.ends(run, 130, "interrupted").out)
        self.assertEqual((report["interrupted"], report["results"][0]["pairs"]), (True, 2))
        self.assertEqual([cell is not None for cell in report["latency_us"][0]], [False, False, False, True])
        self.assertIn("Only 2 of 6 pairs were measured.", Page((self.folder / "page.html").read_text()).texts)

    def test_one_host_is_measured_and_not_judged(self) -> None:
        rows = csv.DictReader(self.datrun("-n", 3, "datperf", "pairs", "--time", 0.001, "-q", "--csv").out.splitlines())
        self.assertEqual(sorted(row["from_rank"] + row["to_rank"] for row in rows), ["01", "02", "10", "12", "20", "21"])
        # So many ranks hand in several rounds at once.
        out = self.datrun("-n", 35, "datperf", "pairs", "--time", 1e-6, "-b", 1, "-q").out
        self.assertRegex(out, r"\n +35 +1 +595 .*\n\nSpeeds are not judged: that needs 3 hosts, and the job has 1.\n$")

    def test_it_says_what_it_needs(self) -> None:
        self.ends(self.start("datperf", "pairs"), 1, "datrun -n 8 datperf pairs")
        self.ends(self.start("datperf", "pairs", "--factor", 1), 2, "--factor must be above 1")
        self.pairs(2, "--html", "missing/page.html", status=1, says="cannot write 'missing/page.html': No such file")
        self.datrun("-n", 2, *ENTER, "datperf", "pairs", status=1, says="its adapter is on loopback")


if __name__ == "__main__":
    unittest.main()
