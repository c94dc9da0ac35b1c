#!/usr/bin/env python3
"""datrun across hosts: network namespaces on a bridge. Runs inside scripts/netns-pair, which keeps them private."""

import hmac
import os
import signal
import struct
import subprocess
import time
import unittest

from harness import TOKEN, JobTest, Run, key_of, ranks, wait_until
from namespaces import HOSTS, ip, make_hosts, wait_for_link

IDLE = ["sh", "-c", "echo $$; exec sleep 600"]


def setUpModule() -> None:
    make_hosts(7)


class TreeTest(JobTest):
    def on(self, index: int, *arguments: object, env: dict[str, str] | None = None) -> Run:
        env = {"DATRUN_TOKEN": "a secret of any length " * 4} | (env or {})
        return self.start("ip", "netns", "exec", f"host{index}", "datrun", *arguments, env=env)

    def job(self, *arguments: object, hosts: int = 7, each: int = 1, env: dict[str, str] | None = None) -> list[Run]:
        """A binary tree: 0 is the root, 1 and 2 are inner hosts. Leaves start first, and must wait."""
        shared = ["-n", hosts * each, "--hosts", ",".join(HOSTS[:hosts]), "-k", 2, *arguments]
        return [self.on(index, *shared, env=env) for index in reversed(range(hosts))][::-1]

    def idle_job(self, each: int = 1, env: dict[str, str] | None = None) -> list[Run]:
        return [run.wait_for_lines(each) for run in self.job(*IDLE, each=each, env=env)]

    def all_end(self, runs: list[Run], status: int = 0, says: str | None = None) -> list[Run]:
        return [self.ends(run, status, says) for run in runs]


class Running(TreeTest):
    def test_mesh_on_7_hosts_of_4_ranks(self) -> None:
        runs = self.all_end(self.job("datperf", "mesh", "-P", "redat-soft-eth0", "--json", "--timeout", 100, each=4))
        self.check_mesh_report(runs[0], 28)

    def test_an_mpi_program(self) -> None:
        # Over UCX's TCP, Debian's MPICH often hangs in MPI_Finalize, under its own launcher too.
        runs = self.all_end(self.job(self.build_mpi_program(), hosts=2, each=2, env={"UCX_TLS": "self,sm"}))
        self.assertEqual(runs[0].lines + runs[1].lines, [f"rank {rank} of 4: sum 6, 2 on this host" for rank in range(4)])

    def test_puts_of_many_frames_reach_every_host_and_all_agree(self) -> None:
        program = ranks("""
            store = init()
            value = lambda rank, item: f"{rank} {item} ".ljust(800, "v")
            for turn in range(2):
                for item in range(100):
                    put(f"{RANK}-{item}", value(RANK, item + turn))
                put("contested", RANK)
                barrier()
                for rank in range(SIZE):
                    for item in range(100):
                        expect(get(f"{rank}-{item}"), value(rank, item + turn))
                winner = get("contested")
                barrier()
            say(store, winner, get("PMI_process_mapping"))
            finalize()
        """)
        (line,) = {run.out for run in self.all_end(self.job(*program))}
        self.assertTrue(line.endswith(" (vector,(0,7,1))\n"), line)

    def test_no_host_holds_more_than_its_tree_connections(self) -> None:
        runs = self.idle_job()
        counts = [len(ip(f"netns exec host{index} ss -Htn state established").splitlines()) for index in range(7)]
        self.assertEqual(counts, [2, 3, 3, 1, 1, 1, 1])
        runs[6].process.terminate()
        self.all_end(runs, 143, r"host 6 \(203.0.113.7\) received SIGTERM")

    def test_uneven_hosts_from_files_as_people_save_them(self) -> None:
        (self.folder / "hosts").write_bytes(f"\ufeff# rack 1\r\n{HOSTS[0]}:1\r\n\r\n {HOSTS[1]} # big\r\n{HOSTS[2]}".encode())
        (self.folder / "token").write_bytes(b"a token that is in a file\r\n")
        (self.folder / "token").chmod(0o600)
        program = ranks("init(); say(RANK, os.environ['MPI_LOCALRANKID'], get('PMI_process_mapping')); finalize()")
        runs = [self.on(index, "-n", 6, "--hostfile", "hosts", "--token-file", "token", *program) for index in (0, 1)]
        listed = f"{HOSTS[0]}:1,{HOSTS[1]}:3,{HOSTS[2]}:2"
        runs.append(self.on(2, "--hosts", listed, *program, env={"DATRUN_TOKEN": "a token that is in a file"}))
        mapping = "(vector,(0,1,1),(1,1,3),(2,1,2))"
        expected = [[f"{first + local} {local} {mapping}" for local in range(count)] for first, count in ((0, 1), (1, 3), (4, 2))]
        self.assertEqual([run.lines for run in self.all_end(runs)], expected)

    def test_a_host_that_is_listed_twice_and_whose_name_is_loopback_to_itself(self) -> None:
        runs = []
        for index, name in enumerate(("n1", "n2")):
            addresses = [*HOSTS[:2]]
            addresses[index] = "127.0.1.1"
            (self.folder / name).write_text("{} n1\n{} n2\n".format(*addresses))
            script = f"mount --bind {name} /etc/hosts && exec datrun --hosts N1,n2,n1, printenv PMI_RANK"
            runs.append(self.start("ip", "netns", "exec", f"host{index}", "sh", "-c", script, env={"DATRUN_TOKEN": TOKEN}))
        self.assertEqual([run.lines for run in self.all_end(runs)], [["0", "1"], ["2"]])

    def test_intel_mpis_request_for_the_hosts(self) -> None:
        program = ranks("init(); say(ask('cmd=get_ranks2hosts')); say(receive()); finalize()")
        runs = self.all_end([self.on(index, "--hosts", f"{HOSTS[0]}:1,{HOSTS[1]}:2", *program) for index in range(2)])
        hosts = "11 203.0.113.1 0, 11 203.0.113.2 1,2, "
        self.assertEqual(runs[0].out, f"put_ranks2hosts {len(hosts) + 1} 2\n{hosts}\n")

    def test_a_chain_on_one_machine(self) -> None:
        options = ["-n", 3, "--hosts", "127.0.0.1,127.0.0.1,127.0.0.1", "-k", 1]
        runs = [self.on(0, *options, "--index", index, "printenv", "PMI_RANK") for index in range(3)]
        self.assertEqual([run.out for run in self.all_end(runs)], ["0\n", "1\n", "2\n"])


class Addresses(TreeTest):
    def test_a_second_address_of_an_interface_and_an_adapter_by_subnet(self) -> None:
        for index in range(2):
            ip(f"-n host{index} addr add 192.0.2.{index + 1}/24 dev eth0")
            self.addCleanup(ip, f"-n host{index} addr del 192.0.2.{index + 1}/24 dev eth0")
        for adapter in ([], ["-P", "redat-soft-eth0"], ["-P", "redat-tcp-203.0.113.0/24"]):
            mesh = ["datperf", "mesh", "-P", "redat-soft-192.0.2.0/24", "--json"]
            runs = [self.on(index, "-n", 4, "--hosts", "192.0.2.1,192.0.2.2", *adapter, *mesh) for index in range(2)]
            self.check_mesh_report(self.all_end(runs)[0], 4)

    def test_a_loopback_adapter_is_named_as_the_cause(self) -> None:
        self.all_end(self.job("-P", "redat-soft", "true", hosts=2), 1, "adapter 'redat-soft' is on loopback")
        unplugged = "ip link set lo up && ip link add eth0 up type veth && ip addr add 192.0.2.1/24 dev eth0"
        self.ends(self.start("unshare", "--net", "sh", "-c", f'{unplugged} && exec "$@"', "-", "datrun", "-n", 2,
                             "-P", "redat-auto", "--hosts", "192.0.2.1,192.0.2.2", "--index", 0, "true",
                             env={"DATRUN_TOKEN": "0123456789abcdef"}), 1, "no other interface is up")
        runs = self.all_end(self.job("datperf", "mesh", "-P", "redat-soft", hosts=2), 1)
        self.assertIn("its adapter is on loopback", runs[0].err + runs[1].err)


class Keys(TreeTest):
    SHOW = ["sh", "-c", '[ -z "$REDAT_KEY_FILE" ] || cat "$REDAT_KEY_FILE"']

    def test_every_rank_gets_the_key_of_the_token(self) -> None:
        runs = self.all_end(self.job(*self.SHOW, hosts=2, env={"DATRUN_TOKEN": TOKEN}))
        self.assertEqual([run.out for run in runs], [key_of(TOKEN).hex() + "\n"] * 2)
        self.assertEqual([run.out for run in self.all_end(self.job("--no-encrypt", *self.SHOW, hosts=2))], [""] * 2)

    def test_a_key_of_the_site_stays(self) -> None:
        self.ends(self.start("datctl", "keygen", "key"))
        runs = self.all_end(self.job(*self.SHOW, hosts=2, env={"REDAT_KEY_FILE": "key"}))
        self.assertEqual(runs[1].out, (self.folder / "key").read_text())

    def test_one_host_without_encryption_is_told_so(self) -> None:
        root = self.on(0, *Joining.PAIR, "true")
        self.ends(self.on(1, *Joining.PAIR, "--no-encrypt", "true"), 1, "the peer has a key, and this side has none")
        self.ends(self.on(1, *Joining.PAIR, "true"))
        self.ends(root, 0, "refused a connection from 203.0.113.2: .*the peer has no key")


class Firewall(TreeTest):
    RULES = """table inet filter { chain input { type filter hook input priority 0; policy drop;
        iif lo accept; ct state established,related accept; tcp dport { 7433, 20000-20003 } accept; }; }"""

    def test_a_job_needs_only_the_documented_ports(self) -> None:
        for index in range(3):
            subprocess.run(["ip", "netns", "exec", f"host{index}", "nft", self.RULES], check=True)
            self.addCleanup(ip, f"netns exec host{index} nft flush ruleset")
        mesh = ["datperf", "mesh", "-P", "redat-soft-203.0.113.0/24", "--json"]
        runs = self.all_end(self.job(*mesh, hosts=3, each=4, env={"REDAT_PORTS": "20000-20003"}))
        self.check_mesh_report(runs[0], 12)
        self.all_end(self.job(*mesh, "--timeout", 1, hosts=3), 1)


class Failing(TreeTest):
    def test_a_killed_inner_host(self) -> None:
        runs = self.idle_job(each=4)
        runs.pop(1).process.kill()
        self.all_end(runs, 1, r"^datrun: host \d \(.*\) lost host 1 \(203.0.113.2\): \w+\n$")
        wait_until(lambda: not self.processes(), "the killed host's ranks to end")

    def test_a_host_that_vanishes(self) -> None:
        runs = self.idle_job(env={"REDAT_KEEPALIVE": "2"})
        ip("link set port2 nomaster")
        self.addCleanup(wait_for_link, 2)
        self.addCleanup(ip, "link set port2 master switch")
        self.ends(runs.pop(2), 1, "host 2 .* lost host")
        self.all_end(runs, 1, r"lost host 2 \(203.0.113.3\)")

    def test_a_killed_rank(self) -> None:
        runs = self.idle_job()
        os.kill(int(runs[5].out), signal.SIGKILL)
        self.all_end(runs, 137, r"^datrun: rank 5 on host 5 \(203.0.113.6\) was killed by SIGKILL\n$")

    def test_a_failure_after_finalize_reaches_every_host(self) -> None:
        runs = self.job(*ranks("init(); finalize(); sys.exit(6 if RANK == 3 else 0)"), hosts=4)
        self.all_end(runs, 6, "rank 3 on host 3 .* exited with status 6")

    def test_a_barrier_that_another_host_will_never_enter(self) -> None:
        runs = self.job(*ranks("if RANK != 2: init(); barrier()"), hosts=3)
        self.all_end(runs, 1, "rank 2 on host 2 .* has finished, but rank . .* waits in a barrier")


class Joining(TreeTest):
    PAIR = ["-n", 2, "--hosts", ",".join(HOSTS[:2])]

    def test_strangers_are_refused_and_the_job_goes_on(self) -> None:
        root = self.on(0, *self.PAIR, "echo", "ran")
        wrong = self.on(1, *self.PAIR, "echo", "ran", env={"DATRUN_TOKEN": "a secret of any length " * 3})
        self.ends(wrong, 1, r"host 0 \(203.0.113.1\) refused host 1 .*: wrong job token")
        other = self.ends(self.on(1, *self.PAIR, "-k", 3, "echo", "ran"), 1, "differ between the two command lines")
        self.assertEqual((root.out, wrong.out, other.out), ("", "", ""))
        self.assertEqual(self.ends(self.on(1, *self.PAIR, "echo", "ran")).out, "ran\n")
        self.assertEqual(self.ends(root, 0, "refused a connection from 203.0.113.2: wrong job token").out, "ran\n")

    def test_a_place_is_given_once(self) -> None:
        options = ["-n", 3, "--hosts", ",".join(HOSTS[:3]), "true"]
        # A twin on the same host is stopped there, and one on another host by the parent.
        for other, says, noted in ((1, "another datrun already runs this job as host 1", None), (3, *["has joined already"] * 2)):
            root, *twins = self.on(0, *options), self.on(1, *options), self.on(other, "--index", 1, *options)
            wait_until(lambda twins=twins: any(twin.process.poll() is not None for twin in twins), "a refusal")
            refused, admitted = sorted(twins, key=lambda twin: twin.process.poll() is None)
            self.ends(refused, 1, says)
            self.all_end([self.on(2, *options), admitted])
            self.ends(root, 0, noted)

    def test_a_missing_host_is_named_and_no_rank_starts(self) -> None:
        for index, says in ((0, r"host 1 \(203.0.113.2\) did not join within 1 s"), (1, "could not reach host 0")):
            self.assertEqual(self.ends(self.on(index, *self.PAIR, "--join-timeout", 1, "echo", "ran"), 1, says).out, "")

    def test_a_port_in_use_and_an_interrupted_join(self) -> None:
        first = self.on(0, *self.PAIR, "true")
        wait_until(lambda: ":7433" in ip("netns exec host0 ss -Htln"), "the listener")
        self.ends(self.on(0, *self.PAIR, "false"), 1, "cannot listen on port 7433 .*DAT_CONN_QUAL_IN_USE")
        first.process.terminate()
        self.ends(first, 143)

    def test_time_spent_suspended_does_not_count(self) -> None:
        root = self.on(0, *self.PAIR, "--join-timeout", 4, "true")
        wait_until(lambda: ":7433" in ip("netns exec host0 ss -Htln"), "the listener")
        root.process.send_signal(signal.SIGSTOP)
        late = self.on(1, *self.PAIR, "true")
        time.sleep(4.2)
        root.process.send_signal(signal.SIGCONT)
        self.all_end([root, late])

    def test_an_unknown_adapter(self) -> None:
        self.ends(self.on(0, *self.PAIR, "-P", "nothing", "true"), 1, "cannot open adapter 'nothing'")


def greeting(verdict: int, host: int, role: str, version: int = 2) -> str:
    digests = (hmac.digest(key_of(TOKEN), text.encode(), "sha256")[:16] for text in (role, "8,127.0.0.1:1,127.0.0.1:1"))
    return (b"DRUN" + struct.pack(">BBI", version, verdict, host) + b"".join(digests)).hex()


def frame(kind: int, text: str = "", *strings: str) -> str:
    return (bytes([2, kind, 0, 0]) + b"".join(struct.pack(">H", len(s)) + s.encode() for s in (text, *strings))).hex()


class WireFormat(JobTest):
    """One side is tree_peer, with bytes made here as docs/wire-formats.md describes them."""

    REQUEST = greeting(0, 1, "child")
    JOIN, BARRIER, FINALIZE, EXIT = 1, 2, 3, 4

    def host(self, index: int, *arguments: object) -> Run:
        options = ["-n", 2, "--hosts", "127.0.0.1,127.0.0.1", "--index", index, "--no-encrypt"]
        return self.start("datrun", *options, *arguments, env={"DATRUN_TOKEN": TOKEN})

    def root(self, *command: object) -> Run:
        run = self.host(0, *command)
        wait_until(lambda: ":7433" in ip("netns exec left ss -Htln"), "the listener")
        return run

    def child(self, *data: str) -> list[str]:
        return self.ends(self.start("tree_peer", 7433, *data)).out.splitlines()

    def test_a_whole_job(self) -> None:
        root = self.root(*ranks("say(init()); put('a', '1'); barrier(); expect(get('b'), '2'); finalize()"))
        last = [frame(self.FINALIZE), frame(self.EXIT)]
        heard = self.child(self.REQUEST, frame(self.JOIN), frame(self.BARRIER, "", "b", "2"), *last)
        join = frame(self.JOIN, self.ends(root).out.strip())
        self.assertEqual(heard, [greeting(1, 0, "parent"), join, frame(self.BARRIER, "", "a", "1", "b", "2"), *last])

    def test_rejections_give_a_verdict_and_no_digest(self) -> None:
        root = self.root("true")
        for request, verdict in (
            ("", 2),
            (self.REQUEST[:-2], 2),
            (greeting(0, 1, "child", version=1), 2),
            (greeting(0, 1, "parent"), 3),
            (greeting(0, 0, "child"), 4),
            (greeting(0, 2**32 - 1, "child"), 4),
        ):
            self.assertEqual(self.child(request), [(b"DRUN" + bytes([2, verdict]) + bytes(36)).hex()])
        self.ends(self.host(1, "true"))
        self.ends(root, 0, "refused a connection")

    def test_a_bad_frame_ends_the_job(self) -> None:
        for bad, says in (
            (frame(self.JOIN)[:-2], "lost host 1 .*: it sent a malformed message"),
            (frame(self.BARRIER, "", "key", "two\nlines"), "malformed message"),
            (frame(self.EXIT), "host 1 .* sent a message out of turn"),
        ):
            root = self.root("echo", "ran")
            self.child(self.REQUEST, bad)
            self.assertEqual(self.ends(root, 1, says).out, "")

    def test_a_parent_must_know_the_token(self) -> None:
        parent = self.start("tree_peer", "listen", greeting(1, 0, "child"), frame(self.JOIN, "x"))
        child = self.host(1, "--port", parent.wait_for_lines(1).out.strip(), "echo", "ran")
        self.assertEqual(self.ends(child, 1, "does not know the job token").out, "")
        self.assertEqual(self.ends(parent).out.splitlines()[1], self.REQUEST)


if __name__ == "__main__":
    unittest.main()
