"""Failures outlive their job: in datd's history, and without datd on their cards."""

import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

from harness import BIN, AdminTest, Background

# A line as release 1 of the format has it. Files like this are on users' disks, so it must never change.
STORED = ("v1\t2026-03-14T09:26:53.500Z\t1000\t41.0\t2\tn1\t700\tsolver\tredat-auto\t700-3fa9c2d1.1.7\t12\ttcp\t"
          "192.0.2.1:40000\t192.0.2.2:7000\t812\t3\tBROKEN\t16390\t104\t4096\t8192\tconnected\tthe peer's process died\n")


class HistoryTest(AdminTest):
    def setUp(self) -> None:
        super().setUp()
        self.history = self.scratch / "history"
        self.own = self.history / str(os.geteuid())
        self.environment |= {"REDAT_HISTORY_DIR": str(self.history), "TZ": "UTC"}

    def datd(self, *arguments: object, **options: Any) -> Background:
        datd = self.start(BIN / "datd", *arguments, **options)
        datd.line_with("ready")
        return datd

    def stop(self, datd: Background) -> None:
        datd.child.terminate()
        self.assertEqual(datd.finish(), 0)

    def fail_to_connect(self, puppet: Background, times: int = 1) -> None:
        # Many at once, since each takes a moment; but no more than the puppet's EVD holds.
        for done in range(0, times, 60):
            for _ in (batch := range(min(60, times - done))):
                puppet.ask("connect 1")
            for _ in batch:
                self.assertIn("NON_PEER_REJECTED", puppet.ask("event"))

    def recorded(self) -> list[str]:
        return [line for file in self.own.glob("*.tsv") for line in file.read_text().splitlines()]

    def closed(self, *options: object, since: str = "1h") -> list[dict[str, Any]]:
        return self.json("closed", "--since", since, *options)["closed_connections"]


class Recording(HistoryTest):
    def test_a_crash_is_explained_after_datd_and_every_process_have_been_restarted(self) -> None:
        hosts = [{"REDAT_RUNTIME_DIR": str(self.scratch / f"run{n}"), "REDAT_HISTORY_DIR": str(self.scratch / f"history{n}")}
                 for n in range(2)]
        servers = ["--server", ",".join(f"unix:{host['REDAT_RUNTIME_DIR']}/datd.sock" for host in hosts)]

        def job(name: str) -> list[Background]:
            ranks = [self.puppet("redat-tcp", env=hosts[rank % 2] | {"REDAT_JOB": name, "PMI_RANK": str(rank)}) for rank in range(3)]
            for client, server in zip(ranks, ranks[1:]):
                client.ask("connect " + server.ask("listen")), server.ask("accept")
                for side in client, server:
                    self.assertIn("ESTABLISHED", side.ask("event"))
            return ranks

        datds = [self.datd(env=host) for host in hosts]
        ranks = job("41.0")
        for dying, witness in (ranks[2], ranks[1]), (ranks[1], ranks[0]):
            dying.kill()
            self.assertIn("BROKEN", witness.ask("event"))
        ranks[0].kill()
        self.eventually(lambda: sum(file.stat().st_size > 0 for file in self.scratch.glob("history?/*/*.tsv")) == 2)
        before = self.json(*servers, "closed", "--job", 41)["closed_connections"]
        # As a reboot would.
        for datd, host in zip(datds, hosts, strict=True):
            datd.kill()
            shutil.rmtree(host["REDAT_RUNTIME_DIR"])
            self.datd(env=host)
        job("42.0")

        [finding] = self.json(*servers, "why", "--job", 41, status=1)["findings"]
        self.assertEqual((finding["cause"], finding["culprits"][0]["rank"]), ("CAUSE_DEAD", 2))
        text = self.datctl(*servers, "why", "--job", 41, status=1).stdout
        self.assertRegex(text, rf"^rank 2 \(pid {ranks[2].pid} on \S+\) died.* at \d{{4}}-\d\d-\d\d .* as rank 1 .* first failure of 2\n  Job 41.0. ")
        since = re.search(r"--since (\w+)", text)[1]
        self.assertEqual(self.closed(*servers, "--job", 41, since=since), before)
        self.assertEqual([(one["owner"]["rank"], one["peer_rank"]) for one in before], [(1, 2), (0, 1)])
        self.assertIn("rank 2, pid", self.datctl(*servers, "show", before[0]["id"]).stdout)
        self.assertEqual(self.closed(*servers, "--job", 42), [])
        self.datctl(*servers, "why", "--job", 42, "--threshold", 3600)
        self.assertIn("left no failure", self.datctl(*servers, "why", "--job", 4, status=3).stderr)
        # A host that is down does not hide what the others know.
        findings = self.json(*servers, "--server", f"unix:{self.scratch}/down.sock", "why", "--job", 41, status=1)["findings"]
        self.assertEqual([one["cause"] for one in findings], ["CAUSE_DEAD", "CAUSE_HOST_SILENT"])

    def test_without_datd_failures_stay_until_newer_ones_push_them_out(self) -> None:
        server, client = self.connected_pair(env={"REDAT_JOB": "41"})
        server.kill()
        self.assertIn("BROKEN", client.ask("event"))
        self.fail_to_connect(client, 130)
        client.kill()
        [card] = self.folder.glob(f"{client.pid}-*.state")
        os.utime(card, (time.time() - 30 * 86400,) * 2)
        self.assertRegex(self.datctl("why", "--job", 41, status=1).stdout, f"^pid {server.pid} on .* died")
        others = [self.puppet() for _ in range(64)]
        for command in "connect 1", "event":
            for other in others:
                other.ask(command)
        for other in others:
            self.assertTrue(card.exists())
            other.finish()
        self.datctl("why", "--job", 41, status=3)
        self.assertFalse(self.history.exists())

    def test_each_failure_is_recorded_once_whenever_datd_runs(self) -> None:
        puppet = self.puppet(name="a\tb\n\\é\x1b", env={"REDAT_JOB": "x\ty"})
        self.fail_to_connect(puppet, 300)  # more than its card holds
        datd = self.datd()
        self.fail_to_connect(puppet)
        self.stop(datd)
        self.fail_to_connect(puppet)
        self.stop(self.datd())
        self.assertEqual((len(self.recorded()), len(set(self.recorded()))), (302, 302))
        live = self.json("closed")["closed_connections"]
        self.assertEqual(self.closed(), live)
        puppet.kill()
        shutil.rmtree(self.folder)
        self.assertEqual(self.closed(), live)

    def test_the_files_stay_within_their_size_and_lose_the_oldest(self) -> None:
        # Each of these bytes takes four in the file, so that few failures fill it.
        puppet = self.puppet(name="\x01" * 56, env={"REDAT_JOB": "\x01" * 64})
        failures, began = [], time.time()
        for _ in range(3):
            self.fail_to_connect(puppet, 600)
            failures += self.json("closed")["closed_connections"][-600:]
            self.stop(self.datd("--history-size", 1))
            # Boost.Log tells the age of an earlier datd's files by the second, and these filled faster.
            for file in self.own.glob("failures-*.tsv"):
                os.utime(file, (began - 100 + int(file.stem.partition("-")[2]),) * 2)
        self.assertIn(sum(file.stat().st_size for file in self.own.iterdir()), range(3 << 18, (1 << 20) + 1))
        puppet.kill()
        shutil.rmtree(self.folder)
        kept = self.closed()
        self.assertLess(len(kept), len(failures))
        self.assertTrue(kept == failures[-len(kept):], sorted(self.own.iterdir()))

    def test_a_write_that_fails_is_logged_and_made_up_for(self) -> None:
        datd = self.datd()
        self.run_tool("prlimit", "--pid", datd.pid, "--fsize=100:")
        self.fail_to_connect(self.puppet(), 2)
        self.assertIn("File too large", datd.line_with("cannot write"))
        self.assertEqual(len(self.closed()), 2)
        self.run_tool("prlimit", "--pid", datd.pid, "--fsize=unlimited:")
        self.stop(datd)
        shutil.rmtree(self.folder)
        answer = self.json("closed", "--since", "1h")
        self.assertEqual((len(answer["closed_connections"]), answer["warnings"]), (2, []))

    def test_where_the_history_goes_and_where_it_cannot(self) -> None:
        def says(**variables: object) -> str:
            datd = self.datd(env={"REDAT_HISTORY_DIR": ""} | {name: str(value) for name, value in variables.items()})
            self.stop(datd)
            return "\n".join(datd.seen)

        host = os.uname().nodename
        self.assertIn(f"keeping failures in {self.scratch}/.local/state/redat/{host}\n", says(HOME=self.scratch))
        self.assertIn(f"keeping failures in {self.scratch}/redat/{host}\n", says(HOME="/nonexistent", XDG_STATE_HOME=self.scratch))
        self.assertIn("keeping no history: cannot make", says(HOME=self.conf))
        self.assertNotIn("keeping", says(HOME=self.scratch, REDAT_HISTORY_DIR="off"))

        second = [BIN / "datd", "--listen", f"unix:{self.scratch}/second.sock"]
        first = self.datd()
        self.assertIn("another datd writes to", self.run_tool(*second, status=1).stderr)
        self.stop(first)
        self.history.chmod(0o777)
        self.assertIn("other users may write to the history folder", self.run_tool(*second, status=1).stderr)
        self.assertIn("other users may write to the history folder", self.datctl("closed", "--since", "1h").stderr)
        self.run_tool(*second, "--history-size", 0, status=2)


class Format(HistoryTest):
    def store(self, text: str | bytes, name: str = "failures.tsv") -> Path:
        self.history.mkdir(0o700, exist_ok=True)
        self.own.mkdir(0o700, exist_ok=True)
        (self.own / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.own / name

    def test_a_stored_line_is_read_in_full(self) -> None:
        for line in STORED, STORED.replace("\n", "\r\n"), STORED.replace("\n", "\ta later field\n\n"):
            self.store(line, "failures-7.tsv")
            self.assertEqual(self.closed(since="2026-03-14"), [{
                "id": "700-3fa9c2d1.1.7", "close_time": "2026-03-14T09:26:53.500Z", "transport": "tcp",
                "owner": {"host": "n1", "pid": 700, "program": "solver", "adapter": "redat-auto", "job": "41.0", "rank": 2, "uid": 1000},
                "local_address": "192.0.2.1:40000", "remote_address": "192.0.2.2:7000", "peer_pid": 812, "peer_rank": 3,
                "outcome": "OUTCOME_BROKEN", "failed": True, "dat_event": 16390, "stage": "connected", "raw_status": 104,
                "reason": "the peer's process died", "bytes_sent": "4096", "bytes_received": "8192"}])
        self.assertRegex(self.datctl("closed", "--since", "2026-01-01").stdout, r"41.0 +2 .* 2026-03-14 +09:26:53.500 .* rank 3, pid 812\n")
        self.assertIn(STORED.split("\t")[1], (Path(__file__).parents[3] / "docs/history.md").read_text())

    def test_filters_and_since_select_from_it(self) -> None:
        self.store(STORED)
        for option, fits, misses in (("--job", 41, 4), ("--rank", 2, 3), ("--pid", 700, 812), ("--program", "solver", "s"),
                                     ("--adapter", "redat-auto", "r"), ("--transport", "tcp", "shm"),
                                     ("--address", ":7000", "192.0.2.3"), ("--id", "700-3fa9c2d1", "700-3fa9c2d1.2")):
            self.assertEqual([len(self.closed(option, value, since="9999w")) for value in (fits, misses)], [1, 0], option)
        for since, count in ("2026-03-14 09:26", 1), ("2026-03-14T09:26:54", 0), ("2026-03-15", 0), ("1h30m", 0), \
                ("2026-03-14T09:26:53.500Z", 1), ("2026-03-14 09:26:53 UTC", 1), ("2026-03-14 09:26:54 UTC", 0):
            self.assertEqual(len(self.closed(since=since)), count, since)
        self.assertEqual(self.json("closed")["closed_connections"], [])
        for since in "", "24", "h", "-1h", "1.5h", "1m1h", "yesterday", "2026-02-30", "26-03-14", "03/04/2026", "2026-03-14 09:26 XYZ":
            self.assertIn("neither an age", self.datctl("closed", "--since", since, status=2).stderr)

    def test_a_job_is_found_by_a_name_that_was_too_long_to_store(self) -> None:
        self.store(STORED.replace("41.0", "j" * 64))
        self.assertEqual([len(self.closed("--job", name, since="9999w")) for name in ("j" * 300, "j" * 63)], [1, 0])

    def test_servers_that_read_one_history_list_each_failure_once(self) -> None:
        self.store(STORED)
        socket = f"unix:{self.scratch}/twice.sock"
        self.start(BIN / "datd", "--listen", socket).line_with("ready")
        both = ["--server", socket, "--server", socket.replace("/twice", "/./twice")]
        self.assertEqual(len(self.json(*both, "closed", "--since", "9999w")["closed_connections"]), 1)
        self.assertIn("only failure", self.datctl(*both, "why", "--job", 41, status=1).stdout)

    def test_bad_lines_are_named_and_the_others_still_count(self) -> None:
        good = STORED.encode()
        file = self.store(b"".join([b"\xff\x1b[2J notes\n", good, good.replace(b"v1", b"v2"), b"more notes\n", good[:80] + b"\n",
                                    good.replace(b"solver", b"\x1b[2J"), good.replace(b"\t812", b"\tx"), good.replace(b"\t12\t", b"\t13\t")[:-9]]))
        os.mkfifo(self.own / "failures-1.tsv")
        done = self.datctl("closed", "--since", "9999w")
        self.assertEqual(len(done.stdout.splitlines()), 2)
        self.assertEqual(sorted(done.stderr.splitlines()), ["datctl: warning: " + warning for warning in (
            f"{self.own}/failures-1.tsv is not a regular file",
            f"{file}:1: skipped a line that datd did not write; likewise 1 more",
            f"{file}:3: skipped a line that has format version 2, while this tool reads 1",
            f"{file}:5: skipped a line that is damaged; likewise 2 more",
            f"{file}:8: skipped a line that is cut short")])

    def test_datd_goes_on_after_a_torn_line_and_keeps_what_it_cannot_read(self) -> None:
        later = STORED.replace("v1", "v2")
        file = self.store(later + STORED + STORED[:50])
        datd = self.datd()
        self.fail_to_connect(self.puppet())
        datd.line_with("was cut short")
        self.stop(datd)
        self.assertRegex(file.read_text(), f"^{re.escape(later + STORED)}v1\t[^\n]*NON_PEER_REJECTED[^\n]*\n$")
