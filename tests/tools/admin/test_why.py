"""Each cause of a hang, staged on two "hosts" that are network namespaces, and named by one `datctl why`."""

import json
import re
from typing import Any

from harness import BIN, AdminTest, Background

HOSTS = {"left": "198.51.100.1", "right": "198.51.100.2"}
RANK_PROGRAM = """if True:
    import os, time
    pmi = int(os.environ["PMI_FD"])
    for line in "init pmi_version=1 pmi_subversion=1", "barrier_in":
        if line == "barrier_in" and os.environ["PMI_RANK"] == "3":
            time.sleep(600)
        os.write(pmi, f"cmd={line}\\n".encode())
        os.read(pmi, 1000)"""


class Why(AdminTest):
    def setUp(self) -> None:
        super().setUp()
        self.datds = {host: self.on(host, BIN / "datd") for host in HOSTS}
        for datd in self.datds.values():
            datd.line_with("ready")
        self.environment["DATCTL_SERVERS"] = ",".join(f"unix:{self.scratch}/{host}/datd.sock" for host in HOSTS)

    def on(self, host: str, *command: object, **variables: str) -> Background:
        return self.start("ip", "netns", "exec", host, *command, env={"REDAT_RUNTIME_DIR": str(self.scratch / host)} | variables)

    def ranks(self, *hosts: str, job: str = "7") -> list[Background]:
        ranks = [self.on(host, BIN / "admin_puppet", "redat-soft-veth0", REDAT_JOB=job, PMI_RANK=str(rank))
                 for rank, host in enumerate(hosts)]
        for rank, host in zip(ranks, hosts, strict=True):
            self.assertEqual(rank.line(), "ready")
            rank.address = HOSTS[host]
        return ranks

    def request(self, client: Background, server: Background) -> None:
        client.ask("peer " + server.address)
        client.ask("connect " + server.ask("listen"))

    def chain(self, *hosts: str, **options: str) -> list[Background]:
        """Each rank is connected to the next, on its newest endpoint."""
        ranks = self.ranks(*hosts, **options)
        for client, server in zip(ranks, ranks[1:]):
            self.request(client, server)
            server.ask("accept")
            for side in client, server:
                self.assertIn("ESTABLISHED", side.ask("event"))
        return ranks

    def expect(self, cause: str, summary: str, status: int = 1) -> None:
        """Waits until this is the only finding."""
        def named() -> dict[str, Any] | None:
            done = self.datctl("--json", "why", "--threshold", 0.2, status=None)
            findings = json.loads(done.stdout)["findings"]
            self.last_seen = findings
            found = [one["cause"] for one in findings] == ["CAUSE_" + cause] and re.search(summary, findings[0]["summary"])
            return findings[0] if found and done.returncode == status else None

        try:
            self.assertTrue(self.eventually(named)["remedy"])
        except AssertionError as error:
            raise AssertionError(self.last_seen) from error

    def test_a_job_that_waits_for_a_working_rank_is_healthy(self) -> None:
        ranks = self.chain("left", "right", "right")
        ranks[0].tell("completion"), ranks[1].tell("completion")
        self.eventually(lambda: re.fullmatch("nothing is stalled: 3 processes, 4 connected endpoints, 2 hosts; others wait for rank 2\n",
                                             self.datctl("why", "--threshold", 0.2, status=None).stdout))
        self.datctl("why")
        self.datctl("why", "--job", "8", status=3)

    def test_a_stopped_rank_is_the_root_of_what_follows(self) -> None:
        ranks = self.chain("left", "left", "right", "right")
        self.chain("left", "right", job="8")
        ranks[3].suspend()
        ranks[0].ask("send 1")  # rank 1 has no receive for it, but only because it waits too
        for rank in ranks[:3]:
            rank.tell("completion")
        self.expect("STOPPED", rf"^rank 3 \(pid {ranks[3].pid} on .*\) is stopped; 3 ranks wait for it$")
        self.assertIn(f"kill -CONT {ranks[3].pid}", self.datctl("why", "--job", 7, status=1).stdout)
        self.datctl("why", "--job", 8)

    def test_a_stopped_server_is_found_by_its_address(self) -> None:
        client, server = self.ranks("left", "right")
        client.ask("peer " + server.address)
        qualifier = server.ask("listen")
        server.suspend()
        client.ask("connect " + qualifier)
        self.expect("STOPPED", "^rank 1 .*; 1 rank waits")

    def test_a_dead_rank(self) -> None:
        ranks = self.chain("left", "right", "right")
        ranks[1].kill()
        self.expect("DEAD", rf"^rank 1 \(pid {ranks[1].pid} .* died, [^;]*; 2 ranks wait for it")

    def test_no_receive(self) -> None:
        sender, receiver = self.chain("left", "right")
        sender.ask("send 1")
        self.expect("NO_RECEIVE", "^rank 1 .* no receive for a message from rank 0 .*; 1 rank waits")
        receiver.ask("receive 1"), sender.ask("completion"), receiver.ask("completion")
        self.datctl("why", "--threshold", 0)

    def test_an_evd_that_nobody_drains(self) -> None:
        sender, receiver = self.chain("left", "right")
        receiver.ask("receive 1"), sender.ask("send 1"), sender.ask("completion")
        sender.tell("completion")
        self.expect("EVD_NOT_DRAINED", "^probably, rank 1 .* holds 1 event; 1 rank waits")

    def test_a_request_that_nobody_accepts(self) -> None:
        ranks = self.ranks("left", "right", "right")
        self.request(ranks[0], ranks[1])
        self.expect("NOT_ACCEPTED", "^rank 1 .* request of rank 0 .*; 1 rank waits")
        ranks[2].ask("connect " + self.json("listeners")["service_points"][0]["address"].split(":")[1])
        self.expect("NOT_ACCEPTED", "^rank 1 .*; 2 ranks wait")

    def test_a_network_that_drops_packets(self) -> None:
        sender, receiver = self.chain("left", "right")
        receiver.ask("receive 1"), receiver.tell("completion")
        nft = ["ip", "netns", "exec", "right", "nft"]
        self.run_tool(*nft, "add table ip cut; add chain ip cut in { type filter hook input priority 0; policy drop; }")
        self.addCleanup(self.run_tool, *nft, "delete table ip cut")
        sender.ask("send 1")
        self.expect("NETWORK", r"^rank 0 .* no answer from rank 1 .* drops packets \(\d+ retransmission")

    def test_a_firewall_that_drops_a_request(self) -> None:
        client, server = self.ranks("left", "right")
        nft = ["ip", "netns", "exec", "right", "nft"]
        self.run_tool(*nft, "add table ip cut; add chain ip cut in { type filter hook input priority 0; policy drop; }")
        self.addCleanup(self.run_tool, *nft, "delete table ip cut")
        self.request(client, server)
        self.expect("NETWORK", "rank 0 .* which rank 1 .* has not got")

    def test_a_cycle(self) -> None:
        for rank in self.chain("left", "right", "right"):
            rank.tell("completion")
        self.expect("CYCLE", "cycle of 3 that all wait: rank 0, rank 1, rank 2$")

    def test_a_rank_missing_from_the_barrier(self) -> None:
        for index, host in enumerate(HOSTS):
            launcher = self.on(host, BIN / "datrun", "-n", 4, "--hosts", ",".join(HOSTS.values()), "--index", index,
                               "python3", "-c", RANK_PROGRAM, DATRUN_TOKEN="the token of this one job")
            self.addCleanup(launcher.finish)
            self.addCleanup(launcher.child.terminate)
        self.expect("BARRIER", r"^rank 3 \(pid \d+ on [^;]* is missing from datrun's barrier; 3 ranks wait for it")

    def test_a_host_that_does_not_answer(self) -> None:
        self.chain("left", "right")[0].tell("completion")
        self.datds["right"].kill()
        self.expect("HOST_SILENT", "right/datd.sock did not answer; 1 rank waits", status=4)
