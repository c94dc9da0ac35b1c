"""datctl doctor, in a network namespace of its own: there it knows every interface."""

import socket
from pathlib import Path
from typing import Any

from harness import BIN, NETDEV, AdminTest

OURS = "u2.0 nonthreadsafe default libredat.so.2 redat.1.0"


class Doctor(AdminTest):
    def findings(self, *names: str, **options: Any) -> dict[str, dict[str, str]]:
        return {finding["subject"]: finding for finding in self.json("doctor", *names, **options)["findings"]}

    def assert_finding(self, finding: dict[str, str], verdict: str, detail: str, remedy: str = "") -> None:
        self.assertEqual(finding["verdict"], verdict, finding)
        self.assertRegex(finding["detail"], detail)
        self.assertIn(remedy, finding["remedy"])

    def test_the_built_in_adapters_open_and_the_printed_lines_work(self) -> None:
        findings = self.findings()
        for name in "redat-shm", "redat-tcp", "redat-soft":
            self.assert_finding(findings[name], "ok", "opens at 127.0.0.1")
        self.assert_finding(findings["redat-tcp-veth0"], "ok", "opens at 198.51.100.1")

        lines = [line for line in self.datctl("doctor").stdout.splitlines() if " u2.0 " in line]
        self.conf.write_text("\n".join(lines))
        self.assertGreaterEqual(len(lines), 5)
        for line in lines:
            name = line.split()[0]
            puppet = self.puppet(name)
            [adapter] = self.json("adapters", "--pid", puppet.pid)["adapters"]
            self.assertEqual(adapter["transport"], name.split("-")[0])
            self.assertIn(adapter["address"], findings[f"redat-{name}"]["detail"])

    def test_a_new_key_opens_and_one_that_others_can_read_does_not(self) -> None:
        key = self.conf.with_name("key")
        self.datctl("keygen", key)
        text = key.read_text()
        self.assertEqual((key.stat().st_mode & 0o777, len(bytes.fromhex(text))), (0o600, 32))
        self.assertIn("exists", self.datctl("keygen", key, status=1).stderr)
        self.assertEqual(key.read_text(), text)
        name = "redat-soft-198.51.100.0/24"
        self.assert_finding(self.findings(name, env={"REDAT_KEY_FILE": str(key)})[name], "ok", "opens at 198.51.100.1")
        key.chmod(0o644)
        self.assert_finding(self.findings(name, status=1, env={"REDAT_KEY_FILE": str(key)})[name], "failed", "chmod 600", "keygen")

    def add_link(self, name: str, kind: str = "veth", address: str = "", plugged: bool = True) -> None:
        peer = ["peer", "name", f"{name}p"] if kind == "veth" else []
        parent = ["link", "uplink0"] if kind == "macvlan" else []
        self.run_tool("ip", "link", "add", *parent, "name", name, "up", "type", kind, *peer)
        self.addCleanup(self.run_tool, "ip", "link", "delete", name)
        if address:
            self.run_tool("ip", "address", "add", address, "dev", name)
        if peer and plugged:
            self.run_tool("ip", "link", "set", f"{name}p", "up")
            self.eventually(lambda: "state UP" in self.run_tool("ip", "link", "show", name).stdout)

    def multipath(self, adapter: str = "redat-tcp-veth0") -> dict[str, str]:
        if not Path("/proc/sys/net/mptcp").exists():
            self.skipTest("this kernel has no Multipath TCP")
        self.addCleanup(self.run_tool, "ip", "mptcp", "endpoint", "flush")
        return self.findings(adapter, env={"REDAT_MULTIPATH": "on"})["multipath"]

    def announced(self) -> set[str]:
        return {line.split()[0] for line in self.run_tool("ip", "mptcp", "endpoint", "show").stdout.splitlines() if "signal" in line}

    def test_multipath_advice_announces_the_links_that_other_hosts_can_use(self) -> None:
        self.add_link("idle0", "bridge", "172.17.0.1/16")
        self.add_link("busy0", "bridge", "172.18.0.1/16")
        self.add_link("guest0")
        self.run_tool("ip", "link", "set", "guest0", "master", "busy0")
        self.add_link("spare0", address="10.9.0.1/24", plugged=False)
        self.add_link("stale0")
        self.run_tool("ip", "address", "add", "10.8.0.1/24", "dev", "stale0", "preferred_lft", "0")
        self.run_tool("ip", "address", "add", "fd00::1/64", "dev", "stale0p", "nodad", "scope", "global", "preferred_lft", "0")
        self.run_tool("ip", "address", "add", "fd00::1/64", "dev", "stale0")  # a duplicate
        self.run_tool("ip", "address", "add", "10.7.0.1/32", "dev", "lo")
        self.addCleanup(self.run_tool, "ip", "address", "delete", "10.7.0.1/32", "dev", "lo")
        self.assert_finding(self.multipath(), "warning", r"fewer than two.* busy0 \(a bridge.* spare0 \(no carrier")

        self.add_link("odd;name", address="192.0.2.1/24")
        self.add_link("uplink0")
        self.add_link("port0", "macvlan")
        self.add_link("site0", "bridge", "10.6.0.1/24")
        self.run_tool("ip", "link", "set", "port0", "master", "site0")
        self.eventually(lambda: "state UP" in self.run_tool("ip", "link", "show", "site0").stdout)
        self.run_tool("ip", "mptcp", "endpoint", "add", "172.17.0.1", "signal")
        self.run_tool("ip", "mptcp", "endpoint", "add", "192.0.2.1", "subflow")
        finding = self.multipath()
        self.assert_finding(finding, "warning", "not set up")
        self.run_tool("sh", "-ec", finding["remedy"])
        self.assertEqual(self.announced(), {"198.51.100.1", "192.0.2.1", "10.6.0.1"})
        self.assert_finding(self.multipath(), "ok", "3 links")

    def test_only_the_adapters_own_link_may_stay_unannounced(self) -> None:
        self.add_link("second0", address="192.0.2.1/24")
        self.run_tool("sh", "-ec", self.multipath()["remedy"])
        self.run_tool("ip", "mptcp", "endpoint", "flush")
        self.run_tool("ip", "mptcp", "endpoint", "add", "192.0.2.1", "signal")
        self.assert_finding(self.multipath(), "ok", "2 links")
        self.assert_finding(self.multipath("redat-tcp-second0"), "warning", "not set up", "add 198.51.100.1 dev veth0 signal")

    def test_the_limit_on_waiting_datagrams_is_named(self) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 30)
            granted = probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        verdict, remedy = ("ok", "") if granted >= 8 << 20 else ("warning", "sysctl net.core.rmem_max=")
        self.assert_finding(self.findings("redat-tcp")["net.core.rmem_max"], verdict, f"about {granted // 1024} small", remedy)

    def test_each_line_of_one_name_is_judged_by_its_own_device(self) -> None:
        self.conf.write_text("".join(f'job {OURS} "{device} 0" "transport={transport}"\n' for device, transport in (
            ("absent0", "verbs"), ("lo", "soft"), ("veth0", "tcp"), ("absent1", "tcp"))))
        findings = self.findings("job")
        self.assert_finding(findings["job (line 1)"], "unused", "absent0.*another line of this name, which opens at 127.0.0.1")
        self.assert_finding(findings["job (line 2)"], "ok", "^opens at 127.0.0.1$")
        self.assert_finding(findings["job (line 3)"], "ok", "^opens at 198.51.100.1; programs get another line")
        self.assert_finding(findings["job (line 4)"], "unused", "absent1")

    def test_a_forced_adapter_that_does_not_open_is_a_failure(self) -> None:
        findings = self.findings("redat-tcp", status=1, env={"REDAT_ADAPTER": "redat-tcp-203.0.113.0/24"})
        self.assert_finding(findings["REDAT_ADAPTER"], "failed", "and fail: this host has no address", "unset")
        self.assert_finding(findings["redat-tcp"], "ok", "opens")

    def test_an_adapter_takes_the_users_key_only_where_a_program_would(self) -> None:
        key = self.scratch / "redat/key"
        key.parent.mkdir()
        key.touch(0o600)
        home = {"XDG_CONFIG_HOME": str(self.scratch)}
        self.assert_finding(self.findings("redat-tcp-veth0", env=home)["redat-tcp-veth0"], "ok", "opens")
        self.assert_finding(self.findings(status=1, env=home)["redat-tcp-veth0"], "failed", "holds no key", "keygen")
        self.findings(env=home | {"REDAT_KEY_FILE": "none"})

    def test_a_remedy_names_the_setting_at_fault(self) -> None:
        self.conf.write_text(f'site {OURS} "lo 0" "transport=tcp key_file={self.scratch}/gone"')
        self.assert_finding(self.findings("site", status=1)["site (line 1)"], "failed", "gone", "the line's key_file=")
        findings = self.findings("site", status=1, env={"REDAT_KEY_FILE": str(self.scratch / "lost")})
        self.assert_finding(findings["site (line 1)"], "failed", "lost", "set REDAT_KEY_FILE")
        starved = self.run_tool("prlimit", "--nofile=10", BIN / "datctl", "doctor", "redat-tcp", status=1)
        self.assertRegex(starved.stdout, r"ulimit -n\)\n +remedy: raise that limit")
        self.assertEqual(self.datctl("selftest", "unheard-of", status=1).stdout.count("unknown name"), 1)

    def test_each_fault_is_named_with_its_remedy(self) -> None:
        self.run_tool("ip", "link", "add", "down0", "type", "veth", "peer", "name", "unplugged0")
        self.run_tool("ip", "link", "add", "bare0", "type", "veth", "peer", "name", "bare1")
        for name in "unplugged0", "bare0", "bare1":
            self.run_tool("ip", "link", "set", name, "addrgenmode", "none")
            self.run_tool("ip", "link", "set", name, "up")
        self.eventually(lambda: "state UP" in self.run_tool("ip", "link", "show", "bare0").stdout)
        self.conf.write_text("\n".join([
            f'good {OURS} "veth0 0" "transport=tcp"',
            'mangled v2 nonthreadsafe default libredat.so.2 redat.1.0 "veth0 0" ""',
            'old u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 "ib0 0" ""',
            'vendor u2.0 nonthreadsafe default libmissing.so.2 x.1.0 "veth0 0" ""',
            f'absent {OURS} "ib9 0" "transport=tcp"',
            f'down {OURS} "down0 0" "transport=tcp"',
            f'unplugged {OURS} "unplugged0 0" "transport=tcp"',
            f'bare {OURS} "bare0 0" "transport=tcp"',
            'plain u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "veth0 0" ""',
            f'typo {OURS} "veth0 0" "transport=tpc"',
            f'odd\x1b {OURS} "veth0 0" "transport=tcp"',
            'older u1.1 nonthreadsafe default libdapl.so.1 dapl.1.1 "ib0 0" ""',
            'lab u1.2 nonthreadsafe default libredat.so.2 redat.1.0 "veth0 0" "transport=tcp"',
        ]))
        findings = self.findings(status=1)
        self.assert_finding(findings["good (line 1)"], "ok", "opens at 198.51.100.1")
        self.assert_finding(findings["mangled (line 2)"], "failed", "field .*version", "correct")
        self.assert_finding(findings["old (line 3)"], "unused", "ib0.*API version 1.2, and redat's verbs", "interfaces")
        self.assert_finding(findings["older (line 12)"], "unused", "API version 1.1", "u1.2")
        self.assert_finding(findings["lab (line 13)"], "ok", "opens at 198.51.100.1; .* API version 1.2")
        self.assert_finding(findings["DAT 1.2 listing"], "ok", "^lab$")
        self.assert_finding(findings["vendor (line 4)"], "failed", "libmissing.so.2", "install")
        self.assert_finding(findings["absent (line 5)"], "unused", "ib9", "interfaces")
        self.assert_finding(findings["down (line 6)"], "failed", "down0 is down", "ip link set down0 up")
        self.assert_finding(findings["unplugged (line 7)"], "failed", "no link", "cable")
        self.assert_finding(findings["bare (line 8)"], "failed", "no address", "ip address add")
        self.assertIn("transport=soft", findings["plain (line 9)"]["remedy"])
        self.assert_finding(findings["typo (line 10)"], "failed", "tpc", "correct")
        self.assert_finding(findings[r"odd\x1b (line 11)"], "failed", "field ia_name", "correct")

        self.datctl("doctor", "good", "redat-shm")
        for name in "absent", "old", "unheard-of":
            self.assertRegex(self.datctl("doctor", name, status=1).stdout, rf"\nfailed +{name}.*\n +remedy: ")

    def test_a_missing_library_for_a_missing_device_is_no_failure(self) -> None:
        self.conf.write_text("".join(f'mic{n} u2.0 nonthreadsafe default libmissing.so.2 x.1.0 "none0 {n}" ""\n' for n in (1, 2)))
        self.assert_finding(self.findings()["mic2 (line 2)"], "unused", "libmissing.so.2.*has no none0", "install")
        self.assertEqual(self.datctl("doctor", "--all").stdout.count("remedy: install"), 1)
        [row] = [row for row in self.datctl("doctor").stdout.splitlines() if row.startswith("unused")]
        self.assertRegex(row, "2 lines of dat.conf: .*--all")
        self.assert_finding(self.findings("mic2", status=1)["mic2 (line 2)"], "failed", "libmissing.so.2")

    def test_a_provider_that_crashes_is_reported(self) -> None:
        library = BIN.parent / "lib" / "libadmin_crashing_provider.so"
        self.conf.write_text(f'crashy u2.0 nonthreadsafe default "{library}" x.1.0 "ib0 0" ""')
        findings = self.findings(status=1)
        self.assert_finding(findings["crashy (line 1)"], "failed", "crashed")
        self.assert_finding(findings["redat-shm"], "ok", "opens")

    def test_settings_that_cost_something_are_warned_of(self) -> None:
        findings = self.findings(env={"REDAT_SHM_CMA": "off", "REDAT_ADAPTER": "redat-shm",
                                      "REDAT_RUNTIME_DIR": str(self.conf / "folder")})
        self.assert_finding(findings["cross-memory attach"], "warning", "REDAT_SHM_CMA")
        self.assert_finding(findings["published state"], "warning", "Not a directory", "REDAT_RUNTIME_DIR")
        self.assert_finding(findings["REDAT_ADAPTER"], "warning", "redat-shm")
        self.assert_finding(findings["redat-tcp-veth0"], "ok", "198.51.100.1")
        missing = self.findings(env={"DAT_OVERRIDE": str(Path(self.scratch, "missing"))}, status=1)
        self.assert_finding(missing["dat.conf"], "failed", "No such file")


class WithADevice(AdminTest):
    def test_a_device_that_no_line_names_gets_a_line_that_works(self) -> None:
        self.conf.write_text("")
        [line] = [line for line in self.datctl("doctor").stdout.splitlines()
                  if " u2.0 " in line and line.split()[0] == f"verbs-{NETDEV}"]
        self.conf.write_text(line)
        puppet = self.puppet(line.split()[0])
        [adapter] = self.json("adapters", "--pid", puppet.pid)["adapters"]
        self.assertEqual(adapter["transport"], "verbs")

    def test_another_hosts_address_is_a_warning_only_while_no_line_works(self) -> None:
        foreign = f'copied {OURS} "203.0.113.9 0" ""\nother {OURS} "ib9 0" ""\n'
        for lines, verdict in (foreign, "warning"), (foreign + f'good {OURS} "{NETDEV} 0" ""', "unused"):
            self.conf.write_text(lines)
            verdicts = {finding["subject"]: finding["verdict"] for finding in self.json("doctor")["findings"]}
            self.assertEqual((verdicts["copied (line 1)"], verdicts["other (line 2)"]), (verdict, "unused"))
