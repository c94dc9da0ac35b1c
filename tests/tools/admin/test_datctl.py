"""datctl on programs that use the real provider."""

import fcntl
import json
import os
import re
import select
import socket
import struct
import subprocess
import termios
import threading
import time
from pathlib import Path
from typing import Any

from harness import ADAPTERS, BIN, DEADLINE_S, AdminTest, Background


class Transports(AdminTest):
    """These run in the guest too, on verbs."""

    def test_four_causes_give_four_reasons_after_the_job_has_ended(self) -> None:
        for transport, adapter in ADAPTERS.items():
            with self.subTest(transport):
                server, client = self.connected_pair(adapter)
                server.kill()
                self.assertRegex(client.ask("event"), "BROKEN|DISCONNECTED")
                server = self.puppet(adapter)
                qualifier = server.ask("listen")
                client.ask(f"connect {qualifier}")
                server.ask("reject")
                self.assertIn("EVENT_PEER_REJECTED", client.ask("event"))
                client.ask(f"connect {qualifier} 1000")
                self.assertIn("TIMED_OUT", client.ask("event"))
                server.ask("unlisten")
                client.ask(f"connect {qualifier}")
                self.assertIn("NON_PEER_REJECTED", client.ask("event"))
                # rdma_cm reports a killed peer as it does a disconnect, and those go with their adapter.
                if transport != "verbs":
                    self.assertEqual(client.finish(), 0)

                closed = self.json("closed", "--pid", client.pid)["closed_connections"]
                self.assertEqual([one["outcome"] for one in closed[1:]],
                                 ["OUTCOME_PEER_REJECTED", "OUTCOME_TIMED_OUT", "OUTCOME_NON_PEER_REJECTED"])
                self.assertEqual(len({re.sub(r"\d", "", one["reason"]) for one in closed}), 4, closed)
                table = self.datctl("closed", "--pid", f"0{client.pid}").stdout  # a leading zero is not octal
                for one in closed:
                    self.assertTrue(one["stage"] and one["reason"] and one["remote_address"], one)
                    self.assertIn(one["reason"], table)
                self.assertIn(closed[1]["reason"], self.datctl("show", closed[1]["id"]).stdout)

    def test_counters_follow_the_work(self) -> None:
        for transport, adapter in ADAPTERS.items():
            with self.subTest(transport):
                server, client = self.connected_pair(adapter)
                server.ask("receive 4096")
                server.ask("receive 4096")
                client.ask("send 1000")
                self.assertIn("SUCCESS", client.ask("completion"))
                self.assertIn("SUCCESS", server.ask("completion"))

                sender, receiver = self.endpoint_of(client), self.endpoint_of(server)
                self.assertEqual([sender[key] for key in ("transport", "requests_posted", "requests_completed", "bytes_sent")],
                                 [transport, "1", "1", "1000"])
                self.assertEqual([receiver[key] for key in ("receives_posted", "receives_completed", "bytes_received")],
                                 ["2", "1", "1000"])
                self.assertEqual(sender["remote_address"], receiver["local_address"])
                self.assertIn("idle_duration", sender)
                if transport == "verbs":
                    self.assertNotEqual(sender["qp_number"], 0)
                self.assertRegex(self.datctl("show", sender["id"]).stdout, r"ACTIVE_CONNECTION_PENDING +CONNECTED")

                client.ask("disconnect")
                self.assertIn("DISCONNECTED", server.ask("event"))
                receiver = self.endpoint_of(server)
                self.assertEqual((receiver["receives_completed"], receiver["errors"]), ("2", "0"))
                self.assertEqual(receiver["receive_evd"]["fill"], "1")

                server, client = self.connected_pair(adapter)
                server.ask("receive 10")
                client.ask("send 11")
                self.assertIn("LENGTH", server.ask("completion"))
                self.assertEqual(self.endpoint_of(server)["errors"], "1")

    def test_disconnect_and_reject_reach_the_applications(self) -> None:
        for transport, adapter in ADAPTERS.items():
            with self.subTest(transport):
                server, client = self.connected_pair(adapter)
                endpoint = self.endpoint_of(client)["id"]
                self.datctl("disconnect", endpoint)
                for side in server, client:
                    self.assertRegex(side.ask("event"), "DISCONNECTED|BROKEN")
                self.assertIn("not in a state", self.datctl("disconnect", endpoint, status=1).stderr)

                [listener] = self.json("listeners", "--pid", server.pid)["service_points"]
                client.ask("connect " + listener["address"].split(":")[-1])
                [request] = self.eventually(lambda: self.json("requests", "--pid", server.pid)["pending_requests"])
                self.assertEqual(request["service_point_id"], listener["id"])
                self.assertRegex(self.datctl("show", listener["id"]).stdout, r"pending +1 of \d+\nrequests +2 received")
                self.assertIn(listener["id"], self.datctl("show", request["id"]).stdout)
                self.datctl("reject", request["id"])
                self.assertIn("REJECTED", client.ask("event"))
                self.assertEqual(self.json("requests", "--pid", server.pid)["pending_requests"], [])
                self.datctl("reject", request["id"], status=3)


class Views(AdminTest):
    def test_the_soft_adapter_shows_the_transport_that_it_chose(self) -> None:
        server, client = self.connected_pair("redat-soft")
        self.assertEqual([self.endpoint_of(side)["transport"] for side in (server, client)], ["shm", "shm"])
        self.assertEqual({adapter["transport"] for adapter in self.json("adapters")["adapters"]}, {"soft"})
        client.ask("connect " + server.ask("listen"))
        server.ask("reject")
        [refusal] = self.json("closed", "--pid", server.pid)["closed_connections"]
        self.assertEqual(refusal["transport"], "shm")

    def test_a_send_that_waits_for_a_receive_shows_in_the_queues(self) -> None:
        for transport, adapter in ADAPTERS.items():
            with self.subTest(transport):
                server, client = self.connected_pair(adapter)

                def queues(side: Background) -> list[str]:
                    heading, row = self.datctl("endpoints", "--wide", "--pid", side.pid).stdout.splitlines()
                    cells = dict(zip(heading.split(), row.split(), strict=True))
                    return [cells[name] for name in ("SEND-Q", "RECV-Q", "RECV-EVD")]

                client.ask("send 100")
                self.assertEqual([queues(client), queues(server)], [["1", "0", "0/64"], ["0", "0", "0/64"]])
                server.ask("receive 100")
                self.assertIn("SUCCESS", client.ask("completion"))
                self.assertEqual([queues(client), queues(server)], [["0", "0", "0/64"], ["0", "0", "1/64"]])

    def test_tables_are_aligned(self) -> None:
        self.connected_pair()
        self.puppet(name="a-program-with-a-long-name-é").ask("endpoints 1")
        heading, *rows = self.datctl("endpoints", "--wide").stdout.splitlines()
        self.assertEqual([row[heading.index("TRANSPORT"):].split()[0] for row in rows], ["shm"] * 3)
        self.assertEqual({len(row) for row in rows}, {len(heading)})
        self.assertEqual(len(self.datctl("endpoints", "--state", "connected").stdout.splitlines()), 3)

    def on_terminal(self, *command: str) -> list[str]:
        ours, theirs = os.openpty()
        self.addCleanup(os.close, ours)
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        child = subprocess.Popen(["setsid", "-wc", BIN / "datctl", "--timeout", "60", *command], env=self.environment,
                                 stdin=theirs, stdout=theirs)
        self.addCleanup(child.kill)
        os.close(theirs)
        shown = b""
        try:
            while select.select([ours], [], [], DEADLINE_S)[0]:
                if "top" in command and not shown:
                    os.write(ours, b"q")
                shown += os.read(ours, 65536)
        except OSError:
            pass  # it has closed the terminal
        self.assertEqual(child.wait(DEADLINE_S), 0)
        lines = shown.decode().split("\x1b[H\x1b[2J")[-1].splitlines()
        self.assertLessEqual(max(map(len, lines)), 80, lines)
        return lines

    def test_tables_fit_a_terminal_and_q_ends_top(self) -> None:
        server, client = self.connected_pair(env={"SLURM_JOB_ID": "1234567", "SLURM_PROCID": "10"})
        client.ask("endpoints 40"), client.ask("connect 1"), client.ask("event")
        server.ask("connect " + client.ask("listen"))
        self.eventually(lambda: self.json("requests")["pending_requests"])
        [failure] = self.json("closed")["closed_connections"]
        for command in ("processes", "adapters", "listeners", "requests", "closed --since 1h", "why --threshold 3600"):
            self.on_terminal(*command.split())
        for command in "endpoints", "endpoints --stalled --threshold 0":
            self.assertIn("TRANSPORT", self.on_terminal(*command.split())[0].split())
        self.assertIn(len(self.on_terminal("top")), range(20, 24))

        # What goes on below its row keeps every word whole. Only the ages move on.
        def words(text: str) -> list[str]:
            return [re.sub(r"^(\w+:)?(\d+(ms|s|m))+$", "age", word) for word in text.split()]

        for command in ["endpoints", "--wide", "--state", "disconnected"], ["show", failure["id"]]:
            self.assertEqual(words(" ".join(self.on_terminal(*command))), words(self.datctl(*command).stdout))
        self.assertIn(failure["reason"], " ".join(" ".join(self.on_terminal("closed")).split()))

    def test_lists_filter_by_job_rank_stall_and_host_name(self) -> None:
        server, client = self.connected_pair(env={"SLURM_JOB_ID": "123", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"})
        self.puppet(env={"PMI_JOBID": "1234", "PMI_RANK": "1"}).ask("endpoints 1")

        def count(*options: object) -> int:
            return len(self.json("endpoints", *options)["endpoints"])

        self.assertEqual([count("--job", job) for job in ("123", "123.0", "1234", "12")], [2, 2, 1, 0])
        self.assertEqual([count("--rank", rank) for rank in (0, 1, 2)], [2, 1, 0])
        self.assertEqual(count("--address", "localhost"), count("--address", "127.0.0.1"))
        self.assertEqual(count("--stalled", "--threshold", 0), 0)
        client.ask("send 1")
        self.eventually(lambda: count("--stalled", "--threshold", 0) == 2)
        self.assertEqual([self.endpoint_of(side)["wait"] for side in (server, client)], ["WAIT_RECEIVE", "WAIT_COMPLETION"])
        self.assertEqual(count("--stalled", "--threshold", 3600), 0)
        self.assertEqual(len(self.json("processes", "--stalled", "--threshold", 0)["processes"]), 2)

    def test_a_completion_ends_a_stall_though_more_sends_wait(self) -> None:
        server, client = self.connected_pair()
        for _ in range(2):
            client.ask("send 1")
        self.eventually(lambda: self.json("endpoints", "--stalled", "--threshold", 0.5, "--pid", client.pid)["endpoints"])
        before = time.monotonic()
        server.ask("receive 1")
        self.assertIn("SUCCESS", client.ask("completion"))
        for side in client, server:
            waited = float(self.endpoint_of(side)["wait_age"].rstrip("s"))
            self.assertLess(waited, time.monotonic() - before + 0.1)

    def test_one_sided_traffic_shows_at_its_target(self) -> None:
        for adapter in ADAPTERS.values():
            server, client = self.connected_pair(adapter)
            client.ask("write " + server.ask("grant"))
            self.assertIn("SUCCESS", client.ask("completion"))
            self.eventually(lambda: self.endpoint_of(server)["bytes_received"] == "4096")
            self.assertEqual(self.endpoint_of(server)["peer_pid"], client.pid)

    def test_ten_thousand_endpoints_are_all_listed(self) -> None:
        self.assertEqual(self.puppet().ask("endpoints 10000"), "ok")
        self.assertEqual(len({row.split()[0] for row in self.datctl("endpoints").stdout.splitlines()[1:]}), 10000)
        self.assertEqual(len({endpoint["id"] for endpoint in self.json("endpoints")["endpoints"]}), 10000)
        self.assertIn("endpoints: 10000 ", self.datctl("top", "--count", 1, "--interval", 0.01).stdout)

    def test_text_from_applications_is_escaped_once(self) -> None:
        self.puppet(name="a\x1b[2J\n\\b").ask("endpoints 1")
        escaped = r"a\x1b[2J\x0a\\b"
        endpoint = self.json("endpoints", "--program", escaped)["endpoints"][0]
        self.assertEqual(endpoint["owner"]["program"], escaped)
        for command in ["processes"], ["adapters"], ["endpoints"], ["show", endpoint["id"]]:
            self.assertIn(escaped, self.datctl(*command).stdout)

    def test_private_data_is_not_published(self) -> None:
        server, client = self.puppet(), self.puppet()
        client.ask("connect " + server.ask("listen"))
        self.eventually(lambda: self.json("requests")["pending_requests"])
        tables = [link for link in Path(f"/proc/{server.pid}/fd").iterdir() if "redat-state" in os.readlink(link)]
        self.assertEqual(len(tables), 1)
        for file in [*tables, *self.folder.glob("*.state")]:
            self.assertNotIn(b"secret words", file.read_bytes())

    def test_watch_tells_of_a_killed_process(self) -> None:
        server, client = self.connected_pair()
        watch = self.watch("--pid", server.pid, "--count", 1)
        server.kill()
        self.assertIn("gone, with 1 still connected", watch.line())
        self.assertEqual(watch.finish(), 0)
        self.assertEqual([process["owner"]["pid"] for process in self.json("processes")["processes"]], [client.pid])
        self.assertEqual(list(self.folder.glob(f"{server.pid}-*")), [])

    def test_top_puts_the_busy_endpoints_first(self) -> None:
        self.puppet(name="idle").ask("endpoints 3")
        server, client = self.connected_pair()
        done = threading.Event()

        def traffic() -> None:
            while not done.is_set():
                server.ask("receive 4096"), client.ask("send 4096"), client.ask("completion"), server.ask("completion")

        thread = threading.Thread(target=traffic)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(done.set)
        top = self.start(BIN / "datctl", "--timeout", 60, "top", "--json", "--interval", 0.1, "--rows", 2)

        def busy_frame() -> dict[str, Any] | None:
            rows = {row["program"]: row for row in json.loads(top.line())["endpoints"]}
            return rows if rows.keys() == {"server", "client"} and rows["client"]["bytes_sent_per_second"] else None

        rows = self.eventually(busy_frame)
        self.assertEqual(rows["client"]["bytes_received_per_second"], 0)
        self.assertRegex(self.datctl("top", "--count", 1, "--interval", 0.1).stdout, r"endpoints: 5 .*\nID .* SENT/S")


class Robustness(AdminTest):
    def test_a_stopped_process_is_shown_and_an_action_on_it_is_withdrawn(self) -> None:
        server, client = self.connected_pair()
        client.suspend()
        [process] = self.json("processes", "--pid", client.pid)["processes"]
        self.assertTrue(process["stopped"])
        endpoint = self.endpoint_of(client)["id"]
        self.assertIn("withdrawn", self.datctl("--timeout", 3, "disconnect", endpoint, status=4).stderr)
        client.resume()
        # Actions are served in order, so the first has been dealt with once this one has.
        self.datctl("log-level", client.pid, "off")
        self.assertEqual(self.endpoint_of(client)["state"], "ENDPOINT_STATE_CONNECTED")

    def test_log_level_makes_a_quiet_process_talk(self) -> None:
        server, client = self.connected_pair()
        self.assertIn("not a log level", self.datctl("log-level", client.pid, "loud", status=2).stderr)
        for level in "error", "warning", "info", "debug":
            self.datctl("log-level", client.pid, level)
        self.assertEqual(self.json("processes", "--pid", client.pid)["processes"][0]["log_level"], "debug")
        server.kill()
        client.line_with("redat")

    def test_damaged_files_give_warnings_and_the_job_goes_on(self) -> None:
        server, client = self.connected_pair()
        next(self.folder.glob(f"{server.pid}-*.state")).write_bytes(b"")
        (self.folder / "1-00000000.1.state").write_bytes(bytes(range(256)) * 9)
        os.mkfifo(self.folder / "2-00000000.1.state")
        (self.folder / "\x1b[2J.state").touch()
        done = self.datctl("endpoints")
        self.assertEqual(len(done.stdout.splitlines()), 2)
        self.assertEqual(done.stderr.count("warning"), 4, done.stderr)
        self.assertNotIn("\x1b", done.stderr)
        client.ask("disconnect")
        self.assertIn("DISCONNECTED", server.ask("event"))

    def test_programs_run_with_publishing_off_or_impossible(self) -> None:
        self.connected_pair(env={"REDAT_ADMIN": "off"})
        self.connected_pair(env={"REDAT_RUNTIME_DIR": str(self.conf / "folder")})
        self.assertEqual(self.json("processes")["processes"], [])

    def test_a_query_makes_no_folder(self) -> None:
        for command in "processes", "closed", "why":
            self.datctl(command)
        watch = self.watch()
        self.assertFalse(self.folder.exists())
        self.puppet()
        watch.line_with("opened")

    def test_a_clean_exit_leaves_no_file(self) -> None:
        server, client = self.connected_pair()
        client.ask("disconnect")
        for side in server, client:
            self.assertIn("DISCONNECTED", side.ask("event"))
            self.assertEqual(side.finish(), 0)
        self.assertEqual(list(self.folder.iterdir()), [])


class Files(AdminTest):
    def setUp(self) -> None:
        super().setUp()
        self.config = self.scratch / "datctl.conf"
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        self.port = closed.getsockname()[1]

    def read(self, text: str, status: int) -> str:
        self.config.write_bytes(text.encode())
        return self.datctl("--config", self.config, "--server-port", self.port, "processes", status=status).stderr

    def test_the_usual_ini_forms_give_the_hosts_that_were_meant(self) -> None:
        for form in ("servers = A, B ; not C", "; C\nservers=A B\n;servers = C", "[cluster]\nservers = A,B\n[tls]\ntls-ca =",
                     "[DEFAULT] # all\nServers: A, B", "servers =\n  A\n  # C\n\n\tB:PORT\ntls-ca =", "servers = A,\nB",
                     "servers = A \\\nB\ntls-ca: ", "servers = [A, B]", "servers = [A:PORT, B:PORT]",
                     "servers = [\n\"A\",  # one\n'127.0.0.[2]',\n]\n[other]", "servers[] = A\nservers[] = B",
                     "server = A\rserver = B\r", "servers = \u201cA\u201d,\u00a0\u201cB\u201d", "servers = \"A B\" # \"C\"",
                     "  servers = A\n      servers = B", "servers = [127-127].0.0.[1-2]", "servers = []\nservers = A B"):
            with self.subTest(form):
                text = re.sub(r"\b[ABC]\b", lambda host: f"127.0.0.{'ABC'.index(host[0]) + 1}", form)
                asked = re.findall(r"warning: (\S+): ", self.read(text.replace("PORT", str(self.port)), 4))
                self.assertEqual(sorted(asked), [f"127.0.0.{n}:{self.port}" for n in (1, 2)])
        for form in "[::1]", f"[::1]:{self.port}", "::1", "[[::1]]", '["[::1]"]':
            self.assertRegex(self.read(f"servers = {form}\ntls-ca =\n", 4), rf"^datctl: \[::1\]:{self.port}: ")

    def test_a_path_keeps_its_odd_characters(self) -> None:
        for typed, meant in ("a#b;c, d.pem", "a#b;c, d.pem"), ('"a #1 ;2.pem" # ours', "a #1 ;2.pem"), ("it's.pem ; it's", "it's.pem"):
            self.assertIn(f"cannot read {self.scratch}/{meant}: ", self.read(f"servers = 127.0.0.1\ntls-ca = {typed}", 1))

    def test_what_is_ambiguous_is_refused_and_its_place_named(self) -> None:
        for text, named in (("[a]\nservers = 127.0.0.1\n[b]\nservers = 127.0.0.2", ":4: servers is set in two sections"),
                            ("servers = 127.0.0.1\n127.0.0.2", ":2: expected NAME = VALUE"),
                            ("\nservers = [127.0.0.1,\ntls-ca =", ":2: the list's [ is never closed"),
                            ("servers = 127.0.0.1;127.0.0.2", ": servers: '127.0.0.1;127.0.0.2' is not a host"),
                            ("servers = 127.0.0.1# one", ": servers: '127.0.0.1#' is not a host"),
                            ("servers = n" + "[1]" * 300000, ': servers: "n[1][1]')):
            self.assertIn(f"{self.config}{named}", self.read(text, 2))

    def test_a_file_of_absurd_size_is_refused_at_once(self) -> None:
        large = self.scratch / "large"
        large.write_text("-----BEGIN CERTIFICATE-----\n")
        os.truncate(large, 3 << 30)
        for file in large, "/dev/zero":
            tls = ["--tls-ca", file, "--tls-cert", file, "--tls-key", file]
            for command, status in ((["datctl", "--config", file, "processes"], 2), (["datd", *tls], 1),
                                    (["datctl", "--server", f"127.0.0.1:{self.port}", *tls, "processes"], 1)):
                done = self.run_tool("prlimit", "--data=2000000000", BIN / command[0], *command[1:], status=status)
                self.assertIn(f"cannot read {file}: it is larger than", done.stderr)


class Usage(AdminTest):
    def test_a_limit_that_stops_grpc_is_named(self) -> None:
        done = self.run_tool("prlimit", "--core=0", "--nofile=6", BIN / "datctl", "--local", "endpoints", status=None)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("ulimit", done.stderr)

    def test_the_tools_run_where_a_stack_may_exceed_memory(self) -> None:
        for tool, *arguments in (["datctl", "--local", "endpoints"], ["datrun", "-n", "2", "true"],
                                 ["datperf", "latency", "--time", "0.01"]):
            self.run_tool("prlimit", "--stack=4000000000", "--as=2000000000", BIN / tool, *arguments)

    def test_auto_says_why_a_connection_is_on_tcp(self) -> None:
        server = self.puppet("redat-tcp", "server")
        client = self.puppet("redat-auto-lo", "client", env={"REDAT_RDMA": "off"})
        client.ask("connect " + server.ask("listen"))
        server.ask("accept")
        self.assertIn("ESTABLISHED", client.ask("event"))
        [endpoint] = [one for one in self.json("endpoints")["endpoints"] if one["owner"]["adapter"] == "redat-auto-lo"]
        self.assertRegex(self.datctl("show", endpoint["id"]).stdout,
                         "why tcp +not shm: .*; not verbs: this side has verbs switched off")

    def test_exit_codes(self) -> None:
        for arguments in ([], ["bogus"], ["show"], ["show", "17"], ["endpoints", "--state", "asleep"],
                          ["endpoints", "--pid", "x"], ["endpoints", "--id", "x"], ["endpoints", "--transport", "tpc"],
                          ["endpoints", "--address", "127.0.0.1:x"], ["endpoints", "--rank", "-1"],
                          ["top", "--interval", "0"], ["run"],
                          ["top", "--count", "1", "--interval", "nan"], ["--timeout", "nan", "processes"]):
            self.assertRegex(self.datctl(*arguments, status=2).stderr, "^datctl: ")
        for command in "show", "disconnect", "reject":
            self.datctl(command, "1-00000000.1.1", status=3)
        self.datctl("log-level", "1", "debug", status=3)
        self.assertIn("cannot write", self.run_tool("sh", "-c", '"$0" endpoints >/dev/full', BIN / "datctl", status=1).stderr)

    def test_man_pages_and_completion_cover_every_command_and_option(self) -> None:
        tools = Path(__file__).parents[3] / "tools"
        for tool in "datctl", "datd":
            self.assertRegex(self.run_tool(BIN / tool, "--version").stdout, rf"^{tool} \d+\.\d+\.\d+$")
            text = self.run_tool(BIN / tool, "--help").stdout
            commands = re.findall(r"^  ([a-z-]+) ", text.partition("Subcommands:")[2], re.MULTILINE)
            self.assertEqual(bool(commands), tool == "datctl")
            manual = (tools / tool / f"{tool}.1").read_text().replace("\\-", "-")
            nested = [f"fabric {query}" for query in ("ports", "path", "nodes") if commands]
            for command in ["", *commands, *nested]:
                words = set(re.findall(r"^  (?:-h,)?(--[a-z-]+)", self.run_tool(BIN / tool, *command.split(), "--help").stdout,
                                       re.MULTILINE))
                script = f'. "$0"; COMP_WORDS=({tool} {command} -); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _{tool}; echo "${{COMPREPLY[@]}}"'
                offered = self.run_tool("bash", "-c", script, tools / tool / f"{tool}.bash").stdout.split()
                self.assertEqual(words - set(offered), set(), command)
                if command == "":
                    everywhere = words
                self.assertEqual({word for word in offered if word != "--"} - words - everywhere, set(), command)
                self.assertEqual([word for word in [command, *words] if word not in manual], [])

    def test_a_1_2_program_runs_and_is_shown_as_such(self) -> None:
        self.conf.write_text('old u1.2 nonthreadsafe default libredat.so.2 redat.1.0 "lo 0" "transport=tcp"')
        script = """if True:
            import ctypes, sys
            for name, major, minor in ("libdat.so", 1, 2), ("libdat2.so", 2, 0):
                evd, ia = ctypes.byref(ctypes.c_void_p()), ctypes.byref(ctypes.c_void_p())
                print(ctypes.CDLL(name).dat_ia_openv(b"OpenIB-cma", 8, evd, ia, major, minor, 0), flush=True)
                sys.stdin.readline()"""
        for launcher in [BIN / "datctl", "run"], [BIN / "datrun", "-n", 1]:
            program = self.start(*launcher, "--adapter", "old", "--", "python3", "-c", script)
            self.assertEqual(program.line(), "0")
            self.assertEqual([one["api_versions"] for one in self.json("processes")["processes"]], [["1.2"]])
            self.assertEqual(program.ask(""), "0")
            self.assertEqual([one["api_version"] for one in self.json("adapters")["adapters"]], ["1.2", "2.0"])
            self.assertRegex(self.datctl("processes").stdout, r" DAT\n.* 1\.2,2\.0\n")
            self.assertEqual(program.finish(), 0)

    def test_run_becomes_the_program_with_its_arguments_untouched(self) -> None:
        script = 'printf "%s\\n" "$REDAT_ADAPTER" "$LD_LIBRARY_PATH" "$LD_PRELOAD" "$@"; exit 7'
        arguments = ["--json", "-h", "two words", "", "[a,b]", "--", "endpoints"]
        done = self.datctl("run", "--adapter", "redat-tcp", "--preload", "--", "sh", "-c", script, "sh", *arguments,
                           status=7, env={"LD_LIBRARY_PATH": str(self.scratch)})
        lib = (BIN.parent / "lib").resolve()
        self.assertEqual(done.stdout.splitlines(),
                         ["redat-tcp", f"{lib}:{self.scratch}", f"{lib}/libdat2.so.2:{lib}/libdat.so.1", *arguments])
        self.datctl("run", "--", self.scratch / "missing", status=127)
        self.datctl("run", "--", self.conf, status=126)
        self.assertIn("no adapter 'typo'", self.datctl("run", "--adapter", "typo", "--", "true", status=3).stderr)
