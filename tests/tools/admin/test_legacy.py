"""Debian's unmodified programs, started by datctl run and seen by datctl."""

import re
from pathlib import Path

from harness import ADAPTERS, BIN, NETDEV, AdminTest, Background


class Legacy(AdminTest):
    def legacy(self, adapter: str, *command: object) -> Background:
        return self.start(BIN / "datctl", "run", "--adapter", adapter, "--", "stdbuf", "-oL", *command)

    def address(self, process: Background) -> str:
        return self.eventually(lambda: self.json("adapters", "--pid", process.pid)["adapters"])[0]["address"]

    def test_dapltest_is_listed_while_it_runs_and_while_it_is_stopped(self) -> None:
        for transport, adapter in ADAPTERS.items():
            with self.subTest(transport):
                server = self.legacy(adapter, "dapltest", "-T", "S")
                server.line_with("Service Point Ready")
                client = self.legacy(adapter, "dapltest", "-T", "T", "-s", self.address(server), "-i", 2_000_000_000,
                                     "-w", 2, "client", "SR", 256, "server", "SR", 256)

                def working() -> bool:
                    endpoints = self.json("endpoints", "--state", "connected", "--program", "dapltest")["endpoints"]
                    return sum(int(endpoint["bytes_sent"]) > 10_000 for endpoint in endpoints) == 4

                self.eventually(working)
                server.suspend()
                client.suspend()
                self.assertEqual([process["stopped"] for process in self.json("processes")["processes"]], [True, True])
                rows = re.findall(rf"dapltest +{transport} +CONNECTED ", self.datctl("endpoints").stdout)
                self.assertGreaterEqual(len(rows), 4)
                server.kill()
                client.kill()

    def test_watch_shows_every_connection_of_dtestcm_come_and_go(self) -> None:
        count = 20 if NETDEV else 100  # All their events fit in the journal, however slow the watcher is.
        for transport, adapter in ADAPTERS.items():
            with self.subTest(transport):
                watch = self.watch()
                server = self.legacy(adapter, "dtestcm", "-w", "-s", "-c", count)
                watch.line_with("opened")
                # It hands its address to the client on TCP port 15828.
                self.eventually(lambda: ":3DD4 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
                client = self.legacy(adapter, "dtestcm", "-w", "-h", self.address(server), "-c", count)
                for side in client, server:
                    side.line_with("Test Complete")
                    self.assertEqual(side.finish(), 0)
                while not re.search(rf" {server.pid}-.* adapter .* closed", watch.line()):
                    pass
                events = "\n".join(line for line in watch.seen if re.search(rf" {server.pid}-.* dtestcm +{transport} ", line))
                for event in "request arrived", "-> CONNECTED", "closed DISCONNECTED":
                    self.assertEqual(events.count(event), count, event)
