"""datctl and datd on a simulated subnet with a real OpenSM. Usage: simulated_test.py BIN [TEST...]"""

import json
import re
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Any

from simulator import Subnet, stop, topology, wait_until

BIN = Path(sys.argv.pop(1)).resolve()
SWITCH = "leaf\x1b[2J"
NET = topology(SWITCH, {"manager": 0x1000, "alpha": 0x2000, "beta": 0x3000, "gamma": 0x4000}, {"loose": 0x5000})
# A port's GUID is its node's plus one. Beta and gamma are only limited members of the one partition
# that both are in.
PARTITIONS = """
Default=0x7fff : ALL=limited, SELF=full, ALL_SWITCHES=full;
blue=0x0010 : 0x2001=full, 0x3001=full;
green=0x0020 : 0x2001=full, 0x4001=limited;
red=0x0030 : 0x3001=full;
"""
COUNTERS = {
    "symbol_error": "SymbolErrorCounter",
    "link_error_recovery": "LinkErrorRecoveryCounter",
    "link_downed": "LinkDownedCounter",
    "port_rcv_errors": "PortRcvErrors",
    "port_rcv_remote_physical_errors": "PortRcvRemotePhysicalErrors",
    "port_rcv_switch_relay_errors": "PortRcvSwitchRelayErrors",
    "port_xmit_discards": "PortXmitDiscards",
    "port_xmit_constraint_errors": "PortXmitConstraintErrors",
    "port_rcv_constraint_errors": "PortRcvConstraintErrors",
    "local_link_integrity_errors": "LocalLinkIntegrityErrors",
    "excessive_buffer_overrun_errors": "ExcessiveBufferOverrunErrors",
    "vl15_dropped": "VL15Dropped",
}


class SubnetTest(unittest.TestCase):
    def start(self, net: str = NET, partitions: str | None = PARTITIONS) -> None:
        self.subnet = Subnet(net)
        self.addCleanup(self.subnet.close)
        if partitions:
            self.subnet.start_manager("manager", partitions)

    def datctl(self, host: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.subnet.run(host, BIN / "datctl", "--timeout", "50", *arguments)

    def fabric(self, host: str, verdict: str, *arguments: object) -> dict[str, Any]:
        done = self.datctl(host, "--json", "fabric", *map(str, arguments))
        answer = json.loads(done.stdout or self.fail(done.stderr))
        diagnosis = answer["diagnosis"]
        self.assertEqual(diagnosis["verdict"], "FABRIC_VERDICT_" + verdict, diagnosis)
        self.assertEqual((answer["version"], done.returncode), (1, int(verdict != "OK")), done.stderr)
        self.assertEqual(bool(diagnosis["remedy"]), verdict != "OK")
        return answer

    def summary(self, host: str, verdict: str, *arguments: object) -> str:
        return self.fabric(host, verdict, *arguments)["diagnosis"]["summary"]

    def reference(self, host: str, *command: object) -> dict[str, str]:
        """The fields that a program of infiniband-diags prints."""
        done = self.subnet.run(host, *map(str, command))
        self.assertEqual(done.returncode, 0, done.stderr)
        return dict(re.findall(r"^\s*(\w[\w ]*?)(?::?\.\.+|: )(.*)$", done.stdout, re.MULTILINE))

    def lid(self, host: str) -> int:
        return int(self.reference(host, "ibstat")["Base lid"])

    def datd(self, host: str) -> list[str]:
        """Starts one, and returns datctl's options for it."""
        address = f"unix:{self.subnet.folder}/{host}.sock"
        daemon = subprocess.Popen([BIN / "datd", "--listen", address], cwd=self.subnet.folder,
                                  env=self.subnet.environment(host), text=True, stderr=subprocess.DEVNULL)
        self.addCleanup(stop, daemon)
        return ["--server", address]

    def doctor(self, host: str) -> list[tuple[str, str]]:
        findings = json.loads(self.datctl(host, "--json", "doctor").stdout)["findings"]
        return [(one["verdict"], one["detail"]) for one in findings if one["subject"] == "subnet of ibsim0:1"]

    def assert_node_agrees(self, node: dict[str, Any]) -> None:
        record = self.reference("alpha", "saquery", "NR", node["lid"])
        self.assertEqual(
            [node[name] for name in ("node_guid", "port_guid", "system_guid", "port_count", "device_id", "vendor_id")],
            [record["node_guid"], record["port_guid"], record["sys_guid"], int(record["num_ports"]),
             int(record["device_id"], 16), int(record["vendor_id"], 16)])
        self.assertEqual(node["type"], {"Channel Adapter": "adapter", "Switch": "switch"}[record["node_type"]])


class Fields(SubnetTest):
    def test_ports_agree_with_ibstat_and_perfquery(self) -> None:
        self.start()
        self.assertEqual([verdict for verdict, _ in self.doctor("alpha")], ["ok"])
        for value, name in enumerate(COUNTERS.values(), 5):
            self.subnet.console(f'PerformanceSet "alpha"[1] PortCounters.{name}={value}')
        [port] = self.fabric("alpha", "OK", "ports")["ports"]

        stat = self.reference("alpha", "ibstat")
        self.assertEqual([port["lid"], port["lmc"], port["sm_lid"]],
                         [int(stat[name]) for name in ("Base lid", "LMC", "SM lid")])
        self.assertEqual([port[name] for name in ("name", "state", "physical_state", "gid", "rate")],
                         ["ibsim0:1", "active", "link up", "fe80::2001", stat["Rate"] + " Gb/sec (4X)"])
        self.assertCountEqual(port["pkeys"], ["0x7fff", "0x8010", "0x8020"])
        self.assertEqual(port["manager"]["description"], "manager")

        # Read after ours, which also shows that ours reset nothing.
        counters = self.reference("alpha", "perfquery")
        ours = {counter["name"]: counter["value"] for counter in port["counters"]}
        self.assertEqual(ours, {name: int(counters[theirs]) for name, theirs in COUNTERS.items()})
        self.assertEqual(len(set(ours.values())), len(COUNTERS))
        self.assertEqual([one["name"] for one in port["counters"] if one["saturated"]],
                         ["excessive_buffer_overrun_errors"])

        self.assertRegex(self.datctl("alpha", "fabric", "ports").stdout, r"error counters +symbol_error 5, ")
        self.assertEqual([verdict for verdict, _ in self.doctor("alpha")], ["ok", "warning"])
        [warning] = self.fabric("beta", "OK", "path", port["lid"])["warnings"]
        self.assertIn(f"the link of LID {port['lid']} has had errors (symbol_error 5,", warning)

    def test_paths_agree_with_saquery(self) -> None:
        self.start()
        alpha, beta = self.lid("alpha"), self.lid("beta")
        record = self.reference("alpha", "saquery", "PR", "--slid", alpha, "--dlid", beta)
        code = {name: int(record[name], 16) & 0x3F for name in ("sl", "mtu", "rate", "pkt_life")}
        self.assertEqual(code["rate"], 3)
        expected = {
            "source_lid": alpha, "source_gid": record["sgid"],
            "destination_lid": beta, "destination_gid": record["dgid"],
            "sl": code["sl"], "mtu_bytes": 128 << code["mtu"], "rate_code": 3, "rate_gbps": 10,
            "pkey": record["pkey"].lower(), "packet_lifetime_seconds": (4096 << code["pkt_life"]) / 1e9,
            "hop_limit": int(record["hop_flow_raw"], 16) & 0xFF, "traffic_class": int(record["tclass"], 16),
        }
        for arguments in ([beta], [hex(beta), "--pkey", "0x10"], ["fe80::3001", "--port", "ibsim0:1"]):
            answer = self.fabric("alpha", "OK", "path", *arguments)
            self.assertEqual((answer["path"], answer["warnings"]), (expected, []))
            self.assertEqual(answer["destination"]["description"], "beta")
        self.assert_node_agrees(answer["destination"])
        text = self.datctl("alpha", "fabric", "path", str(beta)).stdout
        self.assertRegex(text, r"MTU +2048 bytes\nrate +10 Gb/s\npartition +0x8010\npacket lifetime +1.074 s\nok: ")

    def test_a_description_is_escaped(self) -> None:
        self.start()
        switch = re.search(r"port 0 lid (\d+)", self.subnet.run("alpha", "ibswitches").stdout)[1]
        node = self.fabric("alpha", "OK", "path", switch)["destination"]
        self.assert_node_agrees(node)
        self.assertEqual(node["description"], r"leaf\x1b[2J")
        self.assertIn(r"(leaf\x1b[2J)", self.datctl("alpha", "fabric", "path", switch).stdout)

    def test_a_table_that_fits_one_packet_is_shown(self) -> None:
        # With no full member anywhere, the SA shows each port only itself.
        self.start(partitions="Default=0x7fff : ALL=limited, SELF=limited;")
        [node] = self.fabric("alpha", "OK", "nodes")["nodes"]
        self.assert_node_agrees(node)
        row = self.datctl("alpha", "fabric", "nodes").stdout.splitlines()[1].split()
        self.assertEqual(row, [str(self.lid("alpha")), "adapter", "1", f"{0x2001:#018x}", f"{0x2000:#018x}", "alpha"])

    def test_a_table_that_the_simulator_cuts_is_refused(self) -> None:
        self.start()
        answer = self.fabric("alpha", "BAD_REPLY", "nodes")
        self.assertIn("truncated: it ends 88 bytes into record 2", answer["diagnosis"]["summary"])
        self.assertEqual(answer["nodes"], [])
        self.assertNotIn("PORT GUID", self.datctl("alpha", "fabric", "nodes").stdout)

    def test_datd_answers_for_its_own_host(self) -> None:
        self.start()
        servers = self.datd("alpha") + self.datd("loose")
        done = self.datctl("gamma", *servers, "--wait-for-ready", "--json", "fabric", "path", "fe80::3001")
        first, second = map(json.loads, done.stdout.splitlines())
        self.assertEqual(first["path"]["source_gid"], "fe80::2001")
        self.assertEqual((second["diagnosis"]["verdict"], done.returncode), ("FABRIC_VERDICT_LINK_DOWN", 1))

    def test_bad_arguments_are_usage_errors(self) -> None:
        self.start(partitions=None)
        for arguments, words in (
            (["path", "node\x1b7"], "is a LID"),
            (["path", "192.0.2.1"], "does not know IP addresses"),
            (["path", "4", "--pkey", "0x8000"], "a partition key is"),
            (["nodes", "--port", "mlx5_9"], "this host has ibsim0:1"),
            (["path"], "DEST"),
            ([], "subcommand"),
        ):
            done = self.datctl("alpha", "fabric", *arguments)
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(words, done.stderr)


class Diagnoses(SubnetTest):
    def test_no_manager_ever(self) -> None:
        self.start(partitions=None)
        for arguments in (["ports"], ["path", 4], ["nodes"]):
            self.assertIn("no subnet manager has configured it", self.summary("alpha", "NO_SUBNET_MANAGER", *arguments))
        self.assertEqual(self.doctor("alpha")[0][0], "failed")

    def test_a_manager_that_has_gone(self) -> None:
        self.start()
        self.subnet.stop_manager()
        for arguments in (["path", self.lid("beta")], ["nodes"], ["ports"]):
            answer = self.fabric("alpha", "NO_SUBNET_MANAGER", *arguments)
            self.assertIn("did not answer in 3 attempts", answer["diagnosis"]["summary"])
        self.assertEqual((answer["ports"][0]["state"], len(answer["ports"][0]["counters"])), ("active", 12))

    def test_a_hung_manager_is_diagnosed_before_the_deadline_and_not_flooded(self) -> None:
        self.start()
        server = self.datd("alpha")
        self.fabric("beta", "OK", "ports", "--wait-for-ready", *server)
        self.subnet.freeze_manager()
        spellings = [f"--server={server[1].replace('alpha.sock', './' * count + 'alpha.sock')}" for count in range(9)]
        done = self.subnet.run("beta", BIN / "datctl", "--timeout", "12", *spellings, "fabric", "nodes")
        self.assertEqual(done.stdout.count("no subnet manager: the SA at LID"), 8, done.stderr)
        self.assertEqual(done.stderr.count("too many fabric queries"), 1)

    def test_unknown_destination(self) -> None:
        self.start()
        self.assertIn("nothing answers there", self.summary("alpha", "UNKNOWN_DESTINATION", "path", 99))
        self.assertIn("GID fe80::99", self.summary("alpha", "UNKNOWN_DESTINATION", "path", "fe80::99"))

    def test_unlinked_port(self) -> None:
        self.start()
        for arguments in (["ports"], ["path", self.lid("beta")], ["nodes"]):
            self.assertIn("has no link (polling)", self.summary("loose", "LINK_DOWN", *arguments))
        self.assertEqual(self.doctor("loose")[0], ("warning", "ibsim0:1 has no link (polling)"))

    def test_unlinked_peer(self) -> None:
        self.start()
        beta = str(self.lid("beta"))
        self.subnet.console('Unlink "beta"')
        wait_until(lambda: not self.reference("manager", "saquery", "NR", beta), "OpenSM to drop the port")
        self.assertIn("nothing answers there", self.summary("alpha", "UNKNOWN_DESTINATION", "path", beta))
        self.fabric("beta", "LINK_DOWN", "ports")

    def test_a_link_that_loses_every_packet(self) -> None:
        self.start()
        beta = self.lid("beta")
        self.subnet.console('Error "beta"[1] 100')
        self.assertEqual(self.fabric("alpha", "DESTINATION_SILENT", "path", beta)["path"]["destination_lid"], beta)

    def test_partitions(self) -> None:
        self.start()
        alpha, beta, gamma = map(self.lid, ("alpha", "beta", "gamma"))
        for host, arguments, words in (
            ("beta", [gamma], "they share no partition"),
            ("alpha", [beta, "--pkey", "0x30"], "ibsim0:1 is not in partition 0x0030"),
            ("beta", [alpha, "--pkey", "0x8030"], "not in partition 0x8030; there is a path in partition 0x8010"),
            ("alpha", [beta, "--pkey", "0xffff"], "not a full member of partition 0xffff, and neither is this port"),
        ):
            self.assertIn(words, self.summary(host, "PARTITION_NOT_SHARED", "path", *arguments))
        self.fabric("gamma", "OK", "path", alpha, "--pkey", "0x20")
        # For a GID, the SA's answer is all that there is to go by.
        self.assertIn("or hides it", self.summary("beta", "UNKNOWN_DESTINATION", "path", "fe80::4001"))

    def test_a_known_port_under_a_foreign_prefix(self) -> None:
        self.start()
        self.fabric("alpha", "NO_PATH", "path", "fec0::3001")


if __name__ == "__main__":
    unittest.main()
