"""datctl across hosts with no daemon. The hosts are network namespaces, behind datrun's stand-ins for ssh and srun."""

import contextlib
import os
import shutil
from pathlib import Path

from harness import BIN, AdminTest, Background

HOSTS = ["198.51.100.1", "198.51.100.2"]
BOTH = "198.51.100.[1-2]"
STAND_INS = Path(__file__).parents[1] / "datrun"
# The stand-ins enter a host with `ip netns exec hostN`. This also gives it a name and a runtime folder of its own.
IP = """#!/bin/sh
host=$3 side=left && shift 3
[ "$host" = host0 ] || side=right
exec {ip} netns exec $side unshare --uts sh -ec 'echo $0 >/proc/sys/kernel/hostname; mount --bind {scratch}/$0 {scratch}/run
  [ ! -e {scratch}/without-datctl.$0 ] || mount --bind /dev/null {datctl}; exec "$@"' "$host" "$@"
"""


class Cluster(AdminTest):
    def setUp(self) -> None:
        super().setUp()
        for folder in "bin", "run", "host0", "host1":
            (self.scratch / folder).mkdir(0o700)
        tools = self.scratch / "bin"
        (tools / "ip").write_text(IP.format(ip=shutil.which("ip"), scratch=self.scratch, datctl=BIN / "datctl"))
        (tools / "ip").chmod(0o755)
        for name in "ssh", "srun":
            (tools / name).symlink_to(STAND_INS / f"{name}_stand_in")
        self.environment["PATH"] = f"{tools}:{self.environment['PATH']}"
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.scratch)  # where the stand-ins look for faults
        self.allocation = {"SLURM_JOB_ID": "41", "SLURM_JOB_NODELIST": BOTH}
        self.ranks = [self.rank(0), self.rank(1)]
        self.ranks[0].ask("peer " + HOSTS[1])
        self.ranks[0].ask("connect " + self.ranks[1].ask("listen")), self.ranks[1].ask("accept")
        for rank in self.ranks:
            self.assertIn("ESTABLISHED", rank.ask("event"))

    def rank(self, number: int) -> Background:
        rank = self.start("ip", "netns", "exec", f"host{number}", BIN / "admin_puppet", "redat-tcp-veth0",
                          env={"REDAT_JOB": "41", "PMI_RANK": str(number)})
        self.assertEqual(rank.line(), "ready")
        return rank

    def hosts(self, *options: object, **more: object) -> list[str]:
        return [process["owner"]["host"] for process in self.json(*options, "processes", **more)["processes"]]

    def agents(self) -> list[Path]:
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if b"\0--agent\0" in (process / "cmdline").read_bytes() and bytes(self.folder) in (process / "environ").read_bytes():
                    found.append(process)
        return found

    def test_ssh_and_srun_each_list_explain_and_act(self) -> None:
        (self.scratch / f"banner.{HOSTS[0]}").touch()
        self.ranks[1].ask("endpoints 5000")  # several pages, and more than a pipe holds
        ways = (["--ssh", BOTH, "--ssh", HOSTS[0]], {}), ([], self.allocation)
        for way, env in ways:
            self.assertEqual(self.hosts(*way, env=env), ["host0", "host1"])
            self.assertEqual(len({one["id"] for one in self.json(*way, "endpoints", env=env)["endpoints"]}), 5002)
            self.datctl(*way, "log-level", self.ranks[1].pid, "off", env=env)
        self.assertIn("BatchMode=yes", (self.scratch / "ssh-options").read_text())
        self.ranks[1].suspend()
        for way, env in ways:
            self.assertIn(f"rank 1 (pid {self.ranks[1].pid} on host1) is stopped", self.datctl(*way, "why", env=env, status=1).stdout)
        self.ranks[1].kill()
        self.assertIn("BROKEN", self.ranks[0].ask("event"))
        self.ranks[0].kill()
        for way, env in ways:
            self.assertRegex(self.datctl(*way, "why", "--job", 41, env=env, status=1).stdout, r"^rank 1 .* died.* as rank 0 \(pid \d+ on host0\)")

    def test_a_watch_streams_and_its_agents_end_with_it(self) -> None:
        watch = self.start(BIN / "datctl", "--timeout", 60, "--ssh", BOTH, "watch")
        watch.line_with("watching"), watch.line_with("watching")
        self.rank(1)
        self.assertRegex(watch.line(), "host1 .* opened")
        self.assertTrue(self.agents())
        watch.kill()
        self.eventually(lambda: not self.agents())

    def test_a_host_that_fails_is_named_and_the_others_still_answer(self) -> None:
        for fault, words in (f"unreachable.{HOSTS[1]}", "No route to host"), ("without-datctl.host1", "datctl: not found"):
            (self.scratch / fault).touch()
            done = self.datctl("--ssh", BOTH, "processes", status=4)
            self.assertRegex(done.stderr, f"^datctl: warning: {HOSTS[1]}: .*{words}\n$")
            self.assertRegex(done.stdout, "^HOST .*\nhost0 .*\n$")
            (self.scratch / fault).unlink()
        (self.scratch / f"silent.{HOSTS[1]}").touch()
        self.assertIn("did not start datctl there in time", self.datctl("--timeout", 0.3, "--ssh", HOSTS[1], "processes", status=4).stderr)

    def test_what_keeps_a_command_on_this_host_or_is_refused(self) -> None:
        here = {"REDAT_RUNTIME_DIR": str(self.scratch / "host0")}
        for options, env in ((["--local"], {}), ([], {"SLURM_STEP_NUM_TASKS": "2"}), ([], {"PATH": "/nonexistent"}),
                             ([], {"SLURM_JOB_NODELIST": os.uname().nodename}), (["--ssh", "localhost"], {})):
            self.assertEqual(self.hosts(*options, env=self.allocation | here | env), [os.uname().nodename], env)
        for arguments in ([""], ["-v"], ["n1:22"], ["n$1"], ["a/b"], ["n[1-"], [BOTH, "--local"], [BOTH, "--server", "n1"]):
            self.datctl("--ssh", *arguments, "processes", status=2)
        self.datctl("--ssh", BOTH, "doctor", status=2)
        self.assertFalse((self.scratch / "ssh-options").exists())
