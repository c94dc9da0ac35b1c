#!/usr/bin/env python3
"""A datrun that starts its hosts, by stand-ins for ssh and srun. Runs inside scripts/netns-pair."""

import json
import os
import pty
import select
import signal
import subprocess
import unittest
from pathlib import Path
from typing import Any

from harness import CATCHER, DEADLINE, HERE, WITH_DAEMON, JobTest, Run, ranks, state_of, wait_until
from namespaces import HOSTS, ip, make_hosts, wait_for_link

THREE = ["-n", 3, "--hosts", "203.0.113.[1-3]"]
WHERE = ["sh", "-c", "echo $PMI_RANK $(ip netns identify)"]


def setUpModule() -> None:
    make_hosts(3)


class StartTest(JobTest):
    """The starter is on a host that has no route to the others."""

    def setUp(self) -> None:
        super().setUp()
        (self.folder / "bin").mkdir()
        (self.folder / "bin/ssh").symlink_to(HERE / "ssh_stand_in")

    def start(self, *command: object, env: dict[str, str] | None = None, **options: Any) -> Run:
        return super().start(*command, env={"PATH": f"{self.folder}/bin:{os.environ['PATH']}"} | (env or {}), **options)

    def give(self, index: int, mode: str) -> None:
        (self.folder / f"{mode}.{HOSTS[index]}").touch()

    def all_gone(self) -> None:
        wait_until(lambda: not self.processes(), "every process to end")


class AsOnOneHost(StartTest):
    def test_a_mesh_with_one_key_that_no_command_line_shows(self) -> None:
        mesh = ["datperf", "mesh", "--json", "--timeout", 100]
        self.check_mesh_report(self.datrun("-np", 6, *THREE[2:], "-k", 1, "-P", "redat-soft-eth0", *mesh), 6)
        self.assertIn("BatchMode=yes", (self.folder / "ssh-options").read_text())
        show = ["sh", "-c", 'echo ${DATRUN_TOKEN-none} $(cat "$REDAT_KEY_FILE"); exec sleep 600']
        runs = [self.start("datrun", *THREE, "--port", port, *show).wait_for_lines(3) for port in (7433, 7434)]
        for pid in self.processes():
            self.assertNotRegex(Path(f"/proc/{pid}/cmdline").read_bytes(), b"[0-9a-f]{32}")
            self.assertNotIn(b"DATRUN_TOKEN=", Path(f"/proc/{pid}/environ").read_bytes())
        for run in runs:
            self.assertRegex(run.out, r"^(none [0-9a-f]{64}\n)\1\1$")
            run.process.terminate()
            self.ends(run, 143)
        self.assertNotEqual(runs[0].out, runs[1].out)

    def test_the_automatic_adapter_needs_no_shared_key_file(self) -> None:
        mesh = ["datperf", "mesh", "--json", "--timeout", 100]
        for options in ([], ["--no-encrypt"]):
            run = self.datrun(*THREE, *options, "-P", "redat-auto", *mesh, env={"XDG_CONFIG_HOME": str(self.folder / "config")})
            self.check_mesh_report(run, 3)
        self.assertFalse((self.folder / "config").exists())

    def test_arguments_environment_directory_and_umask(self) -> None:
        words = ["a b", "", "it's \"$HOME\" \\n", "two\nlines", "-np", "--", "*"]
        folder = self.folder / "a 'folder'"
        folder.mkdir()
        program = ranks("""
            import json
            names = ["ODD", "EMPTY", "FROM_LOGIN", "SSH_CONNECTION"]
            say(json.dumps([sys.argv[2:], os.getcwd(), os.umask(0), *map(os.environ.get, names)]))
        """)
        env = {"ODD": "x\n@datrun 0 G\n\\=", "EMPTY": "", "SSH_CONNECTION": "the starter's"}
        run = self.ends(self.start("env", "-C", folder, "datrun", *THREE, *program, *words, env=env, umask=0o027))
        expected = [[words, str(folder), 0o027, env["ODD"], "", None, f"to {host}"] for host in HOSTS[:3]]
        self.assertEqual(list(map(json.loads, run.lines)), expected)

    def test_input_and_output_pass_unchanged_behind_a_banner(self) -> None:
        self.give(0, "banner")
        data = os.urandom(1 << 20) + b"\n\\" * 5000
        (self.folder / "input").write_bytes(data)
        with (self.folder / "input").open("rb") as file:
            self.assertTrue(self.datrun(*THREE, "cat", stdin=file).out_path.read_bytes() == data)

    def test_long_lines_stay_whole(self) -> None:
        program = ranks("for _ in range(40): say(str(RANK) * 9000); print(RANK, file=sys.stderr)")
        run = self.datrun(*THREE, "-l", *program, says=r"^(\[(\d)\] \2\n){120}$")
        self.assertTrue(run.lines == [f"[{rank}] " + str(rank) * 9000 for rank in range(3) for _ in range(40)])

    def test_a_terminal_shows_a_prompt_and_gives_its_answer(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        script = "[ $PMI_RANK != 0 ] || { printf 'n? '; read n; exit $n; }"
        run = self.start("setsid", "--ctty", "datrun", *THREE, "sh", "-c", script, stdin=theirs, stdout=theirs)
        self.assertTrue(select.select([ours], [], [], DEADLINE)[0])
        self.assertEqual(os.read(ours, 100), b"n? ")
        os.write(ours, b"7\n")
        self.ends(run, 7)

    def test_a_reader_that_leaves_ends_the_job(self) -> None:
        run = self.start("datrun", *THREE, "yes", stdout=subprocess.PIPE)
        run.process.stdout.readline()
        run.process.stdout.close()
        self.ends(run, 128 + signal.SIGPIPE)

    def test_signals_reach_each_rank_once_although_input_is_stuck(self) -> None:
        with open("/dev/zero", "rb") as endless:
            run = self.start("datrun", *THREE, "--grace", 100, *CATCHER, stdin=endless, process_group=0)
        pids = [run.process.pid] + [line.split()[1] for line in run.wait_for_lines(3).lines]
        os.killpg(run.process.pid, signal.SIGTSTP)
        wait_until(lambda: all(state_of(pid) == "T" for pid in pids), "the job to stop")
        os.killpg(run.process.pid, signal.SIGCONT)
        os.killpg(run.process.pid, signal.SIGUSR1)
        os.killpg(run.wait_for_lines(6).process.pid, signal.SIGINT)
        self.ends(run, 130, "^datrun: received SIGINT\n$")
        self.assertEqual(run.lines[:-3], ["SIGINT"] * 3 + ["SIGUSR1"] * 3)

    def test_a_second_interrupt_kills_at_once(self) -> None:
        program = ranks("signal.signal(signal.SIGINT, lambda *_: say('no')); say('up'); linger()")
        run = self.start("datrun", *THREE, "--grace", 1000, *program).wait_for_lines(3)
        run.process.send_signal(signal.SIGINT)
        run.wait_for_lines(6).process.send_signal(signal.SIGINT)
        self.ends(run, 130)
        self.all_gone()


class Failures(StartTest):
    def test_a_failed_rank_gives_the_status_and_one_message(self) -> None:
        script = "[ $PMI_RANK = 2 ] && echo why >&2 && exit 42; exec sleep 600"
        says = r"^why\ndatrun: rank 2 on host 2 \(203.0.113.3\) exited with status 42\n$"
        self.datrun(*THREE, "sh", "-c", script, status=42, says=says)

    def test_killing_the_starter_leaves_nothing(self) -> None:
        self.start("datrun", *THREE, *WITH_DAEMON).wait_for_lines(3).process.kill()
        self.all_gone()

    def test_a_killed_agent_is_named(self) -> None:
        run = self.start("datrun", *THREE, *CATCHER).wait_for_lines(3)
        for pid in self.processes():
            agent = Path(f"/proc/{pid}/cmdline").read_text().endswith(f"datrun\0--agent\0{HOSTS[1]}\0")
            if agent and os.getsid(pid) == pid and Path(f"/proc/{pid}/comm").read_text() == "datrun\n":
                os.kill(pid, signal.SIGKILL)
                break
        self.ends(run, 1, r"lost host 1 \(203.0.113.2\)")
        self.all_gone()

    def test_a_host_that_cannot_start_is_named_and_no_rank_runs(self) -> None:
        (self.folder / "work/here").mkdir(parents=True)
        rsh = f"env -C {self.folder} ssh"
        for mode, says in {
            "unreachable": r"cannot start host 1 \(203.0.113.2\): env exited with status 255: .*No route to host",
            "without-datrun": r"cannot start host 1 \(203.0.113.2\): .* status 127: .*datrun: (not found|Permission)",
            "without-folder": r"host 1 \(203.0.113.2\): cannot enter the working directory '.*/work/here': No such",
        }.items():
            with self.subTest(mode):
                self.give(1, mode)
                run = self.start("env", "-C", "work/here", "datrun", *THREE, "--rsh", rsh, "echo", "ran")
                self.assertEqual(self.ends(run, 1, f"^datrun: {says}.*\n$").out, "")
                (self.folder / f"{mode}.{HOSTS[1]}").unlink()
                self.all_gone()

    def test_a_host_that_never_answers(self) -> None:
        self.give(0, "silent")
        says = r"cannot start host 0 \(203.0.113.1\) within 1 s: ssh still runs"
        self.datrun("-n", 1, "--hosts", HOSTS[0], "--join-timeout", 1, "true", status=1, says=says)
        self.all_gone()


class Layouts(StartTest):
    def places(self, *arguments: object, **options: Any) -> str:
        """The digit of each rank's host."""
        return "".join(line[-1] for line in self.datrun(*arguments, *WHERE, **options).lines)

    def test_the_lists_that_schedulers_write(self) -> None:
        a, b, _ = HOSTS[:3]
        for text, options, expected in (
            (f"{a}\n{b}\n{a}\n", [], "001"),
            (f"{b} slots=2 max-slots=4\n{a} slots=1\n", [], "110"),
            (f"{a} 1 all.q@a UNDEFINED\n{b} 2 all.q@b UNDEFINED\n", [], "011"),
            ("203.0.113.[1-3]:2\n", ["-n", 3], "001"),
            (f"{b}\n", ["-n", 2], "11"),
        ):
            with self.subTest(text):
                (self.folder / "hosts").write_text(text)
                self.assertEqual(self.places("--hostfile", "hosts", *options), expected)

    def test_this_host_needs_no_ssh(self) -> None:
        self.give(1, "unreachable")
        run = self.ends(self.start("ip", "netns", "exec", "host1", "datrun", *THREE, *WHERE))
        self.assertEqual(run.lines, ["0 host0", "1 host1", "2 host2"])

    def test_slurm(self) -> None:
        (self.folder / "bin/srun").symlink_to(HERE / "srun_stand_in")
        env = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "203.0.113.[1-3]", "SLURM_TASKS_PER_NODE": "2(x2),1"}
        self.assertEqual(self.places(env=env), "00112")
        self.assertEqual(self.places("-n", 3, env=env), "001")
        self.assertEqual(self.places("-n", 6, env=env), "001122")
        self.assertFalse((self.folder / "ssh-options").exists())
        self.assertEqual(self.places("--rsh", "ssh", env=env), "00112")
        self.datrun(*THREE, "true", env=env | {"SLURM_STEP_NUM_TASKS": "6"}, status=2, says="run datrun without srun")


class Datperf(StartTest):
    BANDWIDTH = ["datperf", "bandwidth", "-q", "--json", "-b", "64K"]

    def throttle(self, device: str, rate: str) -> None:
        ip(f"netns exec host0 tc qdisc replace dev {device} root tbf rate {rate} burst 64k latency 100ms")
        self.addCleanup(ip, f"netns exec host0 tc qdisc replace dev {device} root pfifo")

    def test_it_measures_the_link_between_the_first_rank_and_the_last(self) -> None:
        self.throttle("eth0", "100mbit")
        run = self.datrun("--hosts", f"{HOSTS[0]}:2,{HOSTS[1]}:1", "-P", "redat-soft-eth0", *self.BANDWIDTH, "-B", 32)
        (row,) = json.loads(run.out)["results"]
        self.assertLess(row["mib_per_second"], 15)

    def test_a_run_with_multipath_outlives_its_first_link(self) -> None:
        if not Path("/proc/sys/net/mptcp/enabled").exists():
            self.skipTest("this kernel has no Multipath TCP")
        ip("-n host0 link add eth1 up type veth peer name eth1 netns host1")
        self.addCleanup(ip, "-n host0 link del eth1")
        for index in range(2):
            ip(f"-n host{index} addr add 192.0.2.{index + 1}/24 dev eth1")
            ip(f"-n host{index} link set eth1 up")
            ip(f"netns exec host{index} sysctl net.mptcp.enabled=1")
            ip(f"-n host{index} mptcp limits set subflows 2 add_addr_accepted 2")
        wait_until(lambda: "state UP" in ip("-n host0 link show eth1"), "the second link")
        ip("-n host1 mptcp endpoint add 192.0.2.2 dev eth1 signal")
        self.addCleanup(ip, "-n host1 mptcp endpoint flush")
        # Until the first link is cut, both are too slow for the run to end.
        for device in ("eth0", "eth1"):
            self.throttle(device, "2mbit")
        env = {"REDAT_MULTIPATH": "on", "REDAT_ADAPTER": "redat-tcp-eth0"}
        server = self.start("ip", "netns", "exec", "host1", "datperf", "-s", "--once", env=env)
        wait_until(lambda: "listening" in server.err, "the server")
        client = self.start("ip", "netns", "exec", "host0", *self.BANDWIDTH, "-h", HOSTS[1], "-B", 1500, env=env)
        wait_until(lambda: ip("netns exec host0 ss -Htn state established").count("192.0.2.2:") == 2, "second paths")
        ip("link set port1 nomaster")
        self.addCleanup(wait_for_link, 1)
        self.addCleanup(ip, "link set port1 master switch")
        ip("netns exec host0 tc qdisc replace dev eth1 root pfifo")
        self.assertEqual(len(json.loads(self.ends(client).out)["results"]), 1)
        self.ends(server, 0, "served a bandwidth test")

    def test_it_refuses_to_measure_each_rank_alone(self) -> None:
        self.datrun(*THREE, *self.BANDWIDTH, status=1, says="rank 0: its adapter is on loopback")
        self.ends(self.start(*self.BANDWIDTH, env={"SLURM_STEP_NUM_TASKS": "2"}), 1, "srun --mpi=pmi2")


if __name__ == "__main__":
    unittest.main()
