"""Each cause of a slow job, staged for real and named by one `datctl why`, and a control in which nothing is named."""

import os
import re
import subprocess
import unittest
from pathlib import Path
from typing import Any

from harness import BIN, NETDEV, AdminTest, Background


class JobTest(AdminTest):
    def rank(self, rank: int, *arguments: object, env: dict[str, str]) -> Background:
        return self.start(BIN / "admin_exchange", *arguments, env=env)

    def job(self, adapter: str, size: int, odd: dict[int, list[str]] | None = None, common: str = "") -> list[Background]:
        """`odd` has further words for some ranks: settings, variables in capitals, or another adapter."""
        ranks = []
        for rank in range(size):
            words = common.split() + (odd or {}).get(rank, [])
            variables = dict(word.split("=") for word in words if word[0].isupper())
            own_adapter = [adapter, *(word for word in words if "=" not in word)][-1]
            settings = [word for word in words if word[0].islower() and "=" in word]
            ranks.append(self.rank(rank, own_adapter, size, *settings, env={"REDAT_JOB": "7", "PMI_RANK": str(rank)} | variables))
        contacts = [rank.line() for rank in ranks]
        for index, rank in enumerate(ranks):
            rank.tell(" ".join(contacts[:index]))
        for rank in ranks:
            self.assertEqual(rank.line(), "running")
        return ranks

    def end(self, ranks: list[Background]) -> None:
        for rank in ranks:
            rank.kill()

    def why(self) -> dict[str, Any]:
        """The long threshold keeps a loaded machine from showing a stall. A slow job still has exit code 0."""
        self.last_seen = self.json("why", "--threshold", 100)
        return self.last_seen

    def expect_nothing(self) -> str:
        answer = self.why()
        self.assertEqual(answer["findings"], [])
        self.assertRegex(answer["summary"], "^nothing is stalled: [^\n]*$")
        return answer["summary"]

    def expect(self, cause: str, summary: str) -> dict[str, Any]:
        """Waits until this is the only finding."""
        def named() -> dict[str, Any] | None:
            findings = self.why()["findings"]
            found = [one["cause"] for one in findings] == ["CAUSE_" + cause] and re.search(summary, findings[0]["summary"])
            return findings[0] if found else None

        try:
            finding = self.eventually(named)
        except AssertionError as error:
            raise AssertionError(self.last_seen) from error
        self.assertTrue(finding["only_slow"] and finding["remedy"])
        return finding


class Network(JobTest):
    """Four "hosts", n0 to n3, are network namespaces on a bridge. Each has a datd and a rank."""

    @classmethod
    def setUpClass(cls) -> None:
        assert os.path.exists("/run/netns/left"), "run this through scripts/netns-pair"
        commands = ["link add switch up type bridge"]
        for host in range(4):
            commands += [f"netns add n{host}", f"link add port{host} up master switch type veth peer name eth0 netns n{host}",
                         f"-n n{host} addr add 203.0.113.{host + 1}/24 dev eth0", f"-n n{host} link set lo up",
                         f"-n n{host} link set eth0 up"]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)

    def setUp(self) -> None:
        super().setUp()
        for host in range(4):
            self.on(host, BIN / "datd", env={}).line_with("ready")
            self.eventually(lambda: "state forwarding" in self.run_tool("ip", "-d", "link", "show", f"port{host}").stdout)
            self.eventually(lambda: "state UP" in self.run_tool("ip", "-n", f"n{host}", "link", "show", "eth0").stdout)
        self.environment["DATCTL_SERVERS"] = ",".join(f"unix:{self.scratch}/n{host}/datd.sock" for host in range(4))

    def on(self, host: int, *command: object, env: dict[str, str]) -> Background:
        return self.start("ip", "netns", "exec", f"n{host}", "unshare", "--uts", "sh", "-c", f'hostname n{host} && exec "$@"', "-",
                          *command, env={"REDAT_RUNTIME_DIR": str(self.scratch / f"n{host}")} | env)

    def rank(self, rank: int, *arguments: object, env: dict[str, str]) -> Background:
        return self.on(rank % 4, BIN / "admin_exchange", *arguments, env=env)

    def drop(self, host: int, match: str) -> None:
        """Every 33rd packet, which is 3%."""
        nft = ["ip", "netns", "exec", f"n{host}", "nft"]
        self.run_tool(*nft, "add table ip loss; add chain ip loss in { type filter hook input priority 0; };"
                      f"add rule ip loss in {match} numgen inc mod 33 0 drop")
        self.addCleanup(self.run_tool, *nft, "delete table ip loss")

    def limit(self, host: int, rate: str = "50mbit") -> None:
        for where in ["tc", "-n", f"n{host}", "qdisc", "VERB", "dev", "eth0"], ["tc", "qdisc", "VERB", "dev", f"port{host}"]:
            add, delete = ([word.replace("VERB", verb) for word in where] for verb in ("add", "del"))
            self.run_tool(*add, "root", "tbf", "rate", rate, "burst", "32k", "latency", "100ms")
            self.addCleanup(self.run_tool, *delete, "root")

    def test_a_link_that_loses_packets(self) -> None:
        self.job("redat-soft-eth0", 4, common="rest_us=2000")
        self.expect_nothing()
        self.drop(3, "ip saddr 203.0.113.2 ip length gt 200")
        finding = self.expect("PACKET_LOSS", r"^n1 to n3 retransmits [\d.]+% of its packets \(\d+ of \d+\), against [\d.]+% on other links$")
        self.assertEqual([owner["rank"] for owner in finding["culprits"]], [1])

    def test_metrics_count_what_a_job_sends_again(self) -> None:
        datd = self.on(1, BIN / "datd", "--listen", f"unix:{self.scratch}/second.sock", "--metrics", "127.0.0.1:9471",
                       env={"REDAT_HISTORY_DIR": "off"})
        datd.line_with("ready")
        self.drop(0, "ip length gt 200")
        self.job("redat-soft-eth0", 2, common="rest_us=2000")
        get = "import http.client as h; c = h.HTTPConnection('127.0.0.1:9471'); c.request('GET', '/metrics'); print(c.getresponse().read().decode())"
        for series in r'redat_retransmissions_total\{transport="tcp"\}', r'redat_job_retransmissions_total\{job="7",user="\w+"\}':
            self.eventually(lambda: re.search(f"\n{series} [1-9]", self.run_tool("ip", "netns", "exec", "n1", "python3", "-c", get).stdout))

    def test_a_host_with_little_bandwidth(self) -> None:
        self.job("redat-soft-eth0", 4, common="rest_us=2000 size=262144")
        self.expect_nothing()
        self.limit(2)
        finding = self.expect("BANDWIDTH", r"^every link of n2 is limited by the network, at [0-6]\.\d MiB/s in all, while")
        self.assertIn("interface of n2", finding["remedy"])

    def test_a_message_that_takes_long_is_no_stall(self) -> None:
        self.limit(0, "2mbit")
        self.job("redat-soft-eth0", 2, common="burst=1 receives=2 size=200000000 largest=200000000")
        self.eventually(lambda: len(self.json("endpoints", "--stalled", "--threshold", 2)["endpoints"]) == 2)
        self.eventually(lambda: self.datctl("why", "--threshold", 1, status=None).returncode == 0)

    def test_a_job_that_is_unbalanced_by_design(self) -> None:
        self.job("redat-soft-eth0", 4, {0: ["size=1048576"], 1: ["compute_us=20000"], 2: ["size=8"]})
        self.expect_nothing(), self.expect_nothing()


class Receives(JobTest):
    adapter = f"redat-verbs-{NETDEV}" if NETDEV else "redat-shm"

    def test_too_few(self) -> None:
        control = self.job(self.adapter, 3, {2: ["repost_us=1000"]}, "size=64 burst=8")
        self.expect_nothing()
        self.end(control)
        self.job(self.adapter, 3, {2: ["repost_us=1000", "receives=1"]}, "size=64 burst=8")
        evidence = r"its host's RDMA ports turned \d+ messages away, and it keeps 1 posted" if NETDEV else r"\d+ of \d+ messages from rank [01]"
        finding = self.expect("FEW_RECEIVES", rf"rank 2 \(pid [^;]* runs out of receives: {evidence}[^;]*; 2 ranks wait for it$")
        self.assertEqual(finding["probable"], bool(NETDEV))


class OneHost(JobTest):
    def test_too_few_receives_on_tcp(self) -> None:
        self.job("redat-tcp", 3, {2: ["repost_us=1000", "receives=1"]}, "burst=8")
        self.expect("FEW_RECEIVES", "^rank 2 [^;]* runs out of receives[^;]*; 2 ranks")

    def test_a_rank_with_its_peers_receives_that_computes_longer(self) -> None:
        self.job("redat-tcp", 4, {2: ["compute_us=100000"]}, "size=64 burst=12 receives=8")
        self.expect_nothing(), self.expect_nothing()

    def test_a_consumer_that_is_slower_than_its_producers(self) -> None:
        self.job("redat-shm", 3, {2: ["repost_us=1000"]}, "size=64 burst=512")
        self.expect_nothing()

    def test_a_rank_on_a_slower_transport(self) -> None:
        control = self.job("redat-tcp", 3, common="rest_us=1000")
        self.assertNotIn("shm", self.expect_nothing())
        self.end(control)
        self.job("redat-soft", 4, {1: ["redat-tcp"]}, "rest_us=1000")
        self.expect("SLOW_TRANSPORT", r"^rank 1 [^;]* has 3 connections on tcp while its peers use shm: it has opened an adapter that has only TCP$")

    def test_a_fast_path_that_is_off(self) -> None:
        control = self.job("redat-shm", 3, common="rest_us=1000 REDAT_SHM_CMA=off")
        self.eventually(lambda: "; in job 7, no connection uses cross-memory attach, since rank" in self.expect_nothing())
        self.end(control)
        self.job("redat-shm", 3, {1: ["REDAT_SHM_CMA=off"]}, "rest_us=1000 REDAT_SHM_CMA=on")
        self.expect("FAST_PATH_OFF", r"^rank 1 [^;]* lacks cross-memory attach[^;]*: it has REDAT_SHM_CMA or REDAT_FAST_PATHS off$")


class WithADevice(JobTest):
    """Rank 0 is in one network namespace and the others in a second. Both see the guest's device."""

    def rank(self, rank: int, *arguments: object, env: dict[str, str]) -> Background:
        return self.start("ip", "netns", "exec", "right" if rank else "left", BIN / "admin_exchange", *arguments, env=env)

    def test_a_rank_that_is_kept_from_verbs(self) -> None:
        settings = "size=64 largest=64 burst=1 rest_us=50000 REDAT_KEY_FILE=none REDAT_RDMA=rxe0"
        control = self.job("redat-auto-veth0", 3, common=settings)
        self.expect_nothing()
        self.end(control)
        self.job("redat-auto-veth0", 3, {2: ["REDAT_RDMA=off"]}, settings)
        self.expect("SLOW_TRANSPORT", r"^rank 2 [^;]* has 1 connection on tcp while its peers use verbs: it has verbs switched off")


class Quota(JobTest):
    def make_cgroup(self) -> Path:
        """One with 5% of a core, and a child for its processes, as a batch system has it."""
        root = Path("/sys/fs/cgroup")
        unified = (root / "cgroup.controllers").exists()
        group = (root if unified else root / "cpu") / self.scratch.name
        try:
            group.mkdir()
            self.addCleanup(group.rmdir)
            (group / ("cpu.max" if unified else "cpu.cfs_quota_us")).write_text("5000")
        except OSError as error:
            raise unittest.SkipTest(f"it needs a cgroup with the CPU controller: {error}") from error
        (group / "step").mkdir()
        self.addCleanup((group / "step").rmdir)
        return group

    def test_a_throttled_rank(self) -> None:
        group = self.make_cgroup()
        ranks = self.job("redat-shm", 4, {3: ["compute_us=5000"]}, "size=64")
        self.expect_nothing()
        (group / "step/cgroup.procs").write_text(str(ranks[3].pid))
        finding = self.expect("THROTTLED", r"^rank 3 [^;]* is throttled by its cgroup to 5% of a core[^;]*; 3 ranks wait for it$")
        self.assertIn(f"quota of /{group.name} on", finding["remedy"])
        self.assertIn("is throttled", self.datctl("why", "--threshold", 100).stdout)
        for rank in ranks:
            (group / "step/cgroup.procs").write_text(str(rank.pid))
        self.eventually(lambda: self.why()["summary"].endswith("; in job 7, a cgroup's quota throttles 4 processes"))
