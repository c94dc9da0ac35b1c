"""A real datd, over real sockets. These run in a network namespace of their own where there can be one."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import stat
from pathlib import Path
from typing import Any

from harness import BIN, DEADLINE_S, AdminTest, Background

NOBODY = 65534


def address_of(datd: Background) -> str:
    return re.findall(r"listening on (\S+)", "\n".join(datd.seen))[0]


class DatdTest(AdminTest):
    def datd(self, *arguments: object, **options: Any) -> Background:
        datd = self.start(BIN / "datd", *arguments, **options)
        datd.line_with("ready")
        return datd

    def programs(self, *arguments: object, **options: Any) -> list[str]:
        return sorted(process["owner"]["program"] for process in self.json(*arguments, "processes", **options)["processes"])


class UnixSocket(DatdTest):
    def test_datctl_uses_the_default_socket_and_does_without_after_a_crash(self) -> None:
        server, client = self.connected_pair()
        datd = self.datd()
        self.assertEqual(self.programs(), ["client", "server"])
        self.assertIn("already serves", self.run_tool(BIN / "datd", status=1).stderr)

        datd.suspend()
        self.assertIn("datd.sock", self.datctl("--timeout", 0.3, "processes", status=4).stderr)
        self.assertEqual(self.programs("--local"), ["client", "server"])
        datd.kill()
        self.assertEqual(self.programs(), ["client", "server"])

        self.datd()
        self.datctl("--server", f"unix:{self.folder}/datd.sock", "disconnect", self.endpoint_of(client)["id"])
        self.assertRegex(server.ask("event"), "DISCONNECTED|BROKEN")

    def test_everything_comes_back_after_the_folder_is_removed(self) -> None:
        server, client = self.connected_pair()
        other = self.puppet(name="other")
        other.ask("connect 1")
        self.assertIn("NON_PEER_REJECTED", other.ask("event"))
        endpoint = self.endpoint_of(client)["id"]
        failures = self.json("closed", "--failed")
        watch = self.watch("--local", "--pid", client.pid, "--count", 1)
        self.datd()
        files = set(self.folder.iterdir())
        # Moved first, so that nobody can make a file in it while it is being emptied.
        shutil.rmtree(self.folder.rename(self.scratch / "gone"))

        self.eventually(lambda: all(file.exists() for file in files))
        through_datd = ("--server", f"unix:{self.folder}/datd.sock", "--wait-for-ready")
        self.assertEqual(self.programs(*through_datd), ["client", "other", "server"])
        other.kill()
        self.assertEqual(self.json("closed", "--failed"), failures)
        self.datctl(*through_datd, "disconnect", endpoint)
        self.assertRegex(server.ask("event"), "DISCONNECTED|BROKEN")
        self.assertIn("CONNECTED -> DISCONNECTED", watch.line())

    def test_it_stops_cleanly_and_a_watch_outlives_it(self) -> None:
        datd = self.datd()
        watch = self.watch()
        self.puppet()
        watch.line_with("adapter redat-shm opened")
        datd.child.terminate()
        self.assertEqual(datd.finish(), 0)
        self.assertFalse((self.folder / "datd.sock").exists())
        watch.line_with("events are missed")
        self.datd()
        watch.line_with("watching")
        self.puppet("redat-tcp")
        watch.line_with("adapter redat-tcp opened")

    def test_another_user_is_refused_even_in_an_open_folder(self) -> None:
        if os.geteuid() != 0:
            self.skipTest("becoming another user needs root")
        self.scratch.chmod(0o755)
        path = self.scratch / "admin.sock"
        self.datd("--listen", f"unix:{path}", umask=0)
        try:
            os.seteuid(NOBODY)
        except OSError:
            self.skipTest("this user namespace has no other user")
        try:
            self.assertTrue(stat.S_ISSOCK(path.stat().st_mode))
            with socket.socket(socket.AF_UNIX) as other, self.assertRaises(PermissionError):
                other.connect(str(path))
        finally:
            os.seteuid(0)
        self.assertEqual(self.programs("--server", f"unix:{path}"), [])

    def test_a_file_at_the_sockets_path_is_not_lost(self) -> None:
        self.conf.write_text("keep")
        self.run_tool(BIN / "datd", "--listen", f"unix:{self.conf}", status=1)
        self.assertEqual(self.conf.read_text(), "keep")

    def test_datctl_fails_fast_or_waits(self) -> None:
        server = f"unix:{self.scratch}/late.sock"
        self.assertIn("late.sock", self.datctl("--server", server, "processes", status=4).stderr)
        self.datctl("--server", server, "--wait-for-ready", "--timeout", 0.2, "watch", status=4)
        waiting = self.start(BIN / "datctl", "--server", server, "--wait-for-ready", "--timeout", DEADLINE_S, "processes")
        self.datd("--listen", server)
        self.assertIn("PROGRAM", waiting.line())
        self.assertEqual(waiting.finish(), 0)

    def test_several_servers_make_one_table(self) -> None:
        elsewhere = {"REDAT_RUNTIME_DIR": str(self.scratch / "elsewhere")}
        self.puppet(name="here")
        self.puppet(name="there", env=elsewhere)
        servers = ["--server", address_of(self.datd()), "--server", address_of(self.datd(env=elsewhere))]
        heading, *rows = (line.split() for line in self.datctl(*servers, "processes").stdout.splitlines())
        self.assertEqual((heading[0], [row[2] for row in rows]), ("HOST", ["here", "there"]))
        self.assertIn("there", self.datctl(*servers, "show", rows[1][1]).stdout)
        dead = ["--server", f"unix:{self.scratch}/dead.sock"]
        self.assertEqual(self.programs(*dead, *servers, status=4), ["here", "there"])

    def test_top_shows_no_burst_when_a_server_starts_to_answer(self) -> None:
        server, client = self.connected_pair()
        server.ask("receive 100"), client.ask("send 100"), client.ask("completion"), server.ask("completion")
        empty = address_of(self.datd(env={"REDAT_RUNTIME_DIR": str(self.scratch / "elsewhere")}))
        late = f"unix:{self.scratch}/late.sock"
        top = self.start(BIN / "datctl", "--server", empty, "--server", late, "--timeout", DEADLINE_S, "--json",
                         "top", "--interval", 0.05)
        top.line_with("late.sock")
        self.datd("--listen", late)
        rows = self.eventually(lambda: json.loads(top.line_with("interval_seconds"))["endpoints"])
        self.assertEqual([row["bytes_sent_per_second"] for row in rows], [0, 0])


class Tcp(DatdTest):
    def certificate(self, name: str, authority: str | None = None) -> list[str | Path]:
        """Returns the options that present it."""
        certificate, key = self.scratch / f"{name}.pem", self.scratch / f"{name}.key"
        signed = ["-CA", self.scratch / f"{authority}.pem", "-CAkey", self.scratch / f"{authority}.key",
                  "-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{name},IP:127.0.0.1"]
        self.run_tool("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                      "-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *(signed if authority else []))
        return ["--tls-cert", certificate, "--tls-key", key]

    def test_tls_admits_only_clients_that_the_authority_signed(self) -> None:
        self.puppet()
        self.certificate("ca")
        self.certificate("other-ca")
        trust = ["--tls-ca", self.scratch / "ca.pem"]
        datd = self.datd("--listen", "127.0.0.1:0", *trust, *self.certificate("node1", "ca"))
        server, operator = ["--server", address_of(datd)], self.certificate("operator", "ca")

        self.assertEqual(self.programs(*server, *trust, *operator), ["puppet"])
        self.assertEqual(self.programs(*server, *trust, *operator, "--tls-server-name", "node1"), ["puppet"])
        for refused, client_says, server_says in (
                ([], "the server uses TLS", "the client does not use TLS"),
                (trust, "wants a client certificate", "the client has no certificate"),
                ([*trust, *self.certificate("stranger", "other-ca")], "the server does not trust the authority",
                 "the client's certificate is not signed by"),
                ([*trust, *operator, "--tls-server-name", "node2"], "is for another name", "is for another name"),
                (["--tls-ca", self.scratch / "other-ca.pem", *operator], "the server's certificate is not signed by",
                 "the client does not trust the authority")):
            done = self.datctl(*server, *refused, "processes", status=4)
            self.assertEqual(done.stdout, "")
            self.assertIn(client_says, done.stderr)
            datd.line_with(server_says)
        plain = ["--server", address_of(self.datd("--listen", "127.0.0.1:0"))]
        self.assertIn("the server does not use TLS", self.datctl(*plain, *trust, *operator, "processes", status=4).stderr)
        wrong_key = [*trust, *operator[:3], self.scratch / "node1.key"]
        self.assertIn("is not the unencrypted key of", self.datctl(*server, *wrong_key, "processes", status=1).stderr)
        self.assertIn("is not the unencrypted key of", self.run_tool(BIN / "datd", *wrong_key, status=1).stderr)
        self.assertIn("not a PEM file", self.datctl(*server, "--tls-ca", self.conf, "processes", status=1).stderr)

    def test_named_certificates_act_and_are_logged_and_a_hangup_reloads(self) -> None:
        server, client = self.connected_pair()
        self.puppet().ask("endpoints 5000")
        endpoint = self.endpoint_of(client)["id"]
        self.certificate("ca")
        trust, node = ["--tls-ca", self.scratch / "ca.pem"], self.certificate("node1", "ca")
        datd = self.datd("--listen", "127.0.0.1:0", *trust, *node, "--allow-actions-from", "operator")
        remote = ["--server", address_of(datd), *trust]
        operator = [*remote, *self.certificate("operator", "ca")]
        self.assertEqual(len(self.json(*remote, *node, "endpoints")["endpoints"]), 5002)
        self.assertIn("may only read", self.datctl(*remote, *node, "disconnect", endpoint, status=5).stderr)
        self.assertIn("may only read", datd.line_with(f"certificate 'node1' at 127.0.0.1 asked for disconnect {endpoint}"))
        self.datctl(*operator, "disconnect", endpoint)
        datd.line_with(f"certificate 'operator' at 127.0.0.1 asked for disconnect {endpoint}: done")

        watch = self.watch(*operator, "--program", "late")
        (self.scratch / "node1.key").write_text("")
        datd.child.send_signal(signal.SIGHUP)
        datd.line_with("the old certificates stay")
        self.datctl(*operator, "processes")
        self.certificate("ca"), self.certificate("node1", "ca")
        datd.child.send_signal(signal.SIGHUP)
        datd.line_with("reloaded")
        self.assertIn("does not trust", self.datctl(*operator, "processes", status=4).stderr)
        self.datctl(*remote, *node, "processes")
        self.puppet(name="late")
        self.assertIn("opened", watch.line())

    def test_a_cluster_is_named_once(self) -> None:
        self.puppet()
        self.certificate("ca"), self.certificate("operator", "ca")
        tls = ["--tls-ca", self.scratch / "ca.pem", *self.certificate("node1", "ca")]
        port = address_of(self.datd("--listen", "127.0.0.1:0", *tls)).split(":")[1]
        self.datd("--listen", f"127.0.0.2:{port}", *tls)
        config = self.scratch / "datctl.conf"
        config.write_bytes(f'\ufeff# ours\r\n\r\n servers = 127.0.0.[1-2]  # both\r\nServer_Port={port}\r\ntls-ca = "ca.pem"\r\n'
                           "tls-cert\t= operator.pem\r\ntls-key = operator.key\r\ntls-server-name = node1".encode())
        chosen = {"DATCTL_CONFIG": str(config)}
        self.assertEqual(self.programs(env=chosen), ["puppet"] * 2)
        self.assertEqual(self.programs("--config", config, "--server", "127.0.0.2"), ["puppet"])
        self.assertEqual(self.programs("--local", env=chosen), ["puppet"])
        done = self.datctl("processes", status=4, env=chosen | {"DATCTL_SERVERS": "127.0.0.[1,3], 127.0.0.1"})
        self.assertRegex(done.stderr, f"^datctl: warning: 127.0.0.3:{port}: no datd listens there.*\n$")
        self.assertEqual(len(done.stdout.splitlines()), 2)
        for servers in "n[1-", "n[2-1]", "n[]", "n]", "n[a]", "n[1-99999]", "n1:x", "":
            self.datctl("--server", servers, "processes", status=2)
        config.write_text("\nsevers = n1\n")
        self.assertIn("datctl.conf:2: ", self.datctl("processes", status=2, env=chosen).stderr)
        self.assertIn("cannot read", self.datctl("--config", self.scratch / "none", "processes", status=2).stderr)

    def scrape(self, datd: Background) -> str:
        connection = http.client.HTTPConnection(re.search(r"http://(.*)/metrics", "\n".join(datd.seen))[1], timeout=DEADLINE_S)
        self.addCleanup(connection.close)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()

    def test_counters_outlive_processes_and_the_alerts_name_real_metrics(self) -> None:
        datd = self.datd("--metrics", "127.0.0.1:0", "--metrics-totals-only")
        series = len(self.scrape(datd).splitlines())
        server, client = self.connected_pair()
        server.ask("receive 100"), client.ask("send 100"), client.ask("completion"), client.ask("send 1")
        self.eventually(lambda: 'redat_stalled_endpoints{wait="receive"} 1\n' in self.scrape(datd))
        server.suspend()
        self.assertIn("\nredat_stopped_processes 1\n", self.scrape(datd))
        server.kill()
        self.assertIn("BROKEN", client.ask("event"))
        client.kill()
        for text in self.scrape(datd), self.scrape(datd):
            for line in ('redat_transmit_bytes_total{transport="shm"} 100', 'redat_receive_bytes_total{transport="shm"} 100',
                         'redat_connection_failures_total{cause="peer_died"} 1', "redat_processes 0"):
                self.assertIn(line, text.splitlines())
            self.assertEqual(len(text.splitlines()), series)
        rules = Path(__file__).parents[3] / "tools/datd/alerts.yml"
        for name in re.findall(r"redat_\w+", rules.read_text()):
            self.assertIn(f"# TYPE {name} ", text)
        if shutil.which("promtool"):
            self.run_tool("promtool", "check", "rules", rules)

    def test_actions_need_the_flag(self) -> None:
        server, client = self.connected_pair()
        endpoint = self.endpoint_of(client)["id"]
        address = address_of(self.datd("--listen", "127.0.0.1:0"))
        for action in ["disconnect", endpoint], ["reject", endpoint], ["log-level", client.pid, "debug"]:
            self.assertIn("--allow-tcp-actions", self.datctl("--server", address, *action, status=5).stderr)
        self.assertEqual(self.endpoint_of(client)["state"], "ENDPOINT_STATE_CONNECTED")
        self.assertIn("cannot listen", self.run_tool(BIN / "datd", "--listen", address, status=1).stderr)

        address = address_of(self.datd("--listen", "127.0.0.1:0", "--allow-tcp-actions"))
        self.datctl("--server", address, "disconnect", endpoint)
        self.assertRegex(server.ask("event"), "DISCONNECTED|BROKEN")

    def test_beyond_loopback_needs_mutual_tls(self) -> None:
        if "REDAT_TEST_NETNS" not in os.environ:
            self.skipTest("it needs a network namespace of its own")
        for address in "0.0.0.0:0", "[::]:0", "198.51.100.1:0":
            self.assertIn("mutual TLS", self.run_tool(BIN / "datd", "--listen", address, status=2).stderr)
        for address in "7000", ":7000", "127.0.0.1", "127.0.0.1:70000", "unix:", "unix-abstract:1", "dns:///localhost:0":
            self.run_tool(BIN / "datd", "--listen", address, status=2)
        self.assertIn("anyone who can reach it", "".join(self.datd("--metrics", "198.51.100.1:0").seen))

        self.puppet()
        self.certificate("ca")
        tls = ["--tls-ca", self.scratch / "ca.pem", *self.certificate("node1", "ca")]
        self.run_tool(BIN / "datd", "--listen", "198.51.100.1:0", *tls[2:], status=2)
        address = address_of(self.datd("--listen", "198.51.100.1:0", *tls))
        from_afar = self.run_tool("ip", "netns", "exec", "right", BIN / "datctl", "--server", address, *tls,
                                  "--tls-server-name", "node1", "--timeout", 60, "processes")
        self.assertIn("puppet", from_afar.stdout)

    def test_metrics(self) -> None:
        server, client = self.connected_pair(env={"REDAT_JOB": "41"})
        server.ask("receive 100"), client.ask("send 100"), client.ask("completion")
        self.puppet(name='x"} 1\n\x1b')
        datd = self.datd("--metrics", "127.0.0.1:0")
        text = self.scrape(datd)
        self.assertRegex(text, r'\nredat_endpoints\{id="[^"]+",job="41",user="\w+",program="client",adapter="redat-shm",transport="shm",state="CONNECTED"\} 1\n')
        self.assertRegex(text, r'\nredat_sent_bytes\{.*program="client".*\} 100\n')
        self.assertIn(r'program="x\"} 1\\x0a\\x1b"', text)
        self.assertIn("\nredat_state_warnings 0\n", text)
        client.ask("send 7")
        self.eventually(lambda: re.search(r'\nredat_job_missed_receives_total\{job="41",user="\w+"\} 1\n', self.scrape(datd)))
        server.ask("receive 7"), client.ask("completion")
        text = self.scrape(datd)
        self.assertIn('\nredat_missed_receives_total{transport="shm"} 1\n', text)
        self.assertRegex(text, r'\nredat_job_transmit_bytes_total\{job="41",user="\w+"\} 7\n')

    def test_further_jobs_share_one_series(self) -> None:
        datd = self.datd("--metrics", "127.0.0.1:0")
        for job in range(259):
            self.puppet(env={"REDAT_JOB": str(job)})
        jobs = re.findall(r'^redat_job_transmit_bytes_total\{job="([^"]*)"', self.scrape(datd), re.MULTILINE)
        self.assertEqual((len(jobs), jobs.count("(other)")), (257, 1))
