#!/usr/bin/env python3
"""The optional system calls that the programs of datrun and `datctl run` get under seccomp filters and Yama."""

import json
import os
import re
import signal
import unittest
import uuid
from pathlib import Path

from harness import JobTest

DATRUN = ["datrun", "-n", 1]
DATCTL_RUN = ["datctl", "run", "--"]
SWITCHED_ON = ["env", "REDAT_FAST_PATHS=on"]
MESH = ["datperf", "mesh", "-P", "redat-shm", "--size", 1 << 20]
FORKING = ["sh", "-c", '"$@"; exit', "sh"]
OPTIONAL = {"process_vm_readv", "sched_setattr", "ioctl"}


def confined(kind: str, killed: str = "") -> list[str]:
    return ["confine", kind, killed]


class FastPathTest(JobTest):
    def trace(self, calls: str, *command: object) -> list[str]:
        """Each process's and thread's calls, as strace prints them."""
        name = uuid.uuid4().hex
        self.ends(self.start("strace", "-ff", "-qq", "-o", name, "-e", f"trace={calls}", *command))
        return [path.read_text() for path in self.folder.glob(f"{name}.*")]

    def doctor(self, *launcher: object) -> dict[str, str]:
        """By subject: the verdict, the detail and the remedy."""
        run = self.start(*launcher, "datctl", "--json", "doctor", "redat-shm", env={"DAT_OVERRIDE": "/dev/null"})
        run.process.wait(120)
        findings = json.loads(run.out)["findings"]
        return {one["subject"]: f"{one['verdict']}: {one['detail']}; {one.get('remedy', '')}" for one in findings}


class Filters(FastPathTest):
    def calls_made(self, *launcher: object) -> set[str]:
        """The optional calls that succeed, which no probe's does, and the library's ioctl."""
        text = "".join(self.trace(",".join(OPTIONAL), *launcher, "self_sandboxing", "never"))
        made = set(re.findall(r"^(process_vm_readv)\(.* = [1-9]", text, re.M))
        made |= set(re.findall(r"^(sched_setattr)\(.* = 0", text, re.M))
        return made | set(re.findall(r"^(ioctl)\(\d+, (?:PROCMAP_QUERY|_IOC\(.*0x66, 0x11, 0x68\)), [0{]x?[^)]", text, re.M))

    def test_a_launcher_or_the_variable_gives_every_call(self) -> None:
        self.assertEqual(self.calls_made(), OPTIONAL)
        for kind in ("engine", "user"):
            self.assertEqual(self.calls_made(*confined(kind)), set())
            for launcher in (DATRUN + FORKING, DATCTL_RUN, SWITCHED_ON):
                with self.subTest(kind=kind, launcher=launcher):
                    self.assertEqual(self.calls_made(*confined(kind), *launcher), OPTIONAL)

    def test_the_users_settings_come_first(self) -> None:
        self.assertEqual(self.calls_made("env", "REDAT_FAST_PATHS=off", "REDAT_PRIORITY=on"), {"sched_setattr"})
        made = self.calls_made(*confined("user"), "env", "REDAT_SHM_CMA=off", *DATRUN)
        self.assertEqual(made, OPTIONAL - {"process_vm_readv"})

    def test_only_what_a_filter_kills_for_is_left_out_and_no_core_is_dumped(self) -> None:
        for killed, lost in (("process_vm_writev", {"process_vm_readv"}), ("sched_setscheduler", {"sched_setattr"}),
                             ("membarrier", set()), ("prctl", OPTIONAL)):
            with self.subTest(killed):
                self.assertEqual(self.calls_made(*confined("user", killed), *DATCTL_RUN), OPTIONAL - lost)
        dumping = ["bash", "-c", 'ulimit -c hard; trap "" CHLD; exec "$@"', "bash"]
        text = "".join(self.trace("none", *dumping, *confined("user", "membarrier"), *DATCTL_RUN, "true"))
        self.assertEqual(re.findall(r"killed by .*", text), ["killed by SIGSYS +++"])

    def test_a_programs_own_filter_is_not_provoked(self) -> None:
        for kind in ("engine", "user"):
            for launcher, moments in ((DATRUN, ("before", "after", "thread")), (SWITCHED_ON + DATCTL_RUN, ("before",)),
                                      (SWITCHED_ON, ("after",))):
                for when in moments:
                    with self.subTest(kind=kind, launcher=launcher, when=when):
                        self.ends(self.start(*confined(kind), *launcher, "self_sandboxing", when))
        forced = ["env", "REDAT_PRIORITY=on"]
        self.ends(self.start(*forced, "self_sandboxing", "before"), -signal.SIGSYS)

    def test_a_kernel_that_does_not_count_filters(self) -> None:
        def old(kind: str) -> list[str]:
            """Hides the count from the first thread of a process under that filter."""
            status = self.ends(self.start(*confined(kind), "grep", "-v", "Seccomp_filters", "/proc/self/status"))
            script = f'mount --bind {status.out_path} /proc/$$/task/$$/status && exec "$@"'
            return ["unshare", "-m", "sh", "-c", script, "sh", *confined(kind)]

        self.assertIn("process_vm_readv", self.calls_made(*old("engine"), *DATCTL_RUN))
        self.ends(self.start(*old("engine"), *DATCTL_RUN, "self_sandboxing", "after"))
        self.assertEqual(self.calls_made(*old("user"), *DATCTL_RUN), set())
        self.assertRegex(self.doctor(*old("user"))["seccomp filter"], "^warning.*; set REDAT_FAST_PATHS=on")
        self.assertEqual(self.calls_made(*old("user"), *SWITCHED_ON, *DATCTL_RUN), OPTIONAL)

    def test_the_doctor_says_what_a_program_gets(self) -> None:
        self.assertNotIn("seccomp filter", self.doctor())
        self.assertRegex(self.doctor(*confined("user"))["cross-memory attach"], "^warning.*REDAT_FAST_PATHS=on")
        for launcher in (SWITCHED_ON, DATRUN):
            findings = self.doctor(*confined("user"), *launcher)
            self.assertRegex(findings["cross-memory attach"], "^ok")
            self.assertRegex(findings["seccomp filter"], "^ok")
        killing = confined("user", "process_vm_writev")
        findings = self.doctor(*killing)
        self.assertRegex(findings["cross-memory attach"], "^warning: the seccomp filter kills")
        self.assertNotIn("REDAT_FAST_PATHS", str(findings))
        self.assertRegex(self.doctor(*killing, *SWITCHED_ON)["seccomp filter"], "^failed.*REDAT_SHM_CMA")


class Ptracers(FastPathTest):
    """Whom the ranks name, on a kernel that only seems to have Yama."""

    SCOPE = "mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama; echo 1 > /proc/sys/kernel/yama/ptrace_scope"

    def named(self, *command: object) -> list[str]:
        """For each process that names a ptracer, the program that its last one runs."""
        with_scope = ["unshare", "-m", "sh", "-ec", f'{self.SCOPE}; exec "$@"', "sh"]
        self.ends(self.start("strace", "-f", "-qq", "-Y", "-o", "calls", "-e", "trace=prctl", *with_scope, *command))
        text = (self.folder / "calls").read_text()
        programs = dict(re.findall(r"^(\d+)<(.*?)>", text, re.M)) | {"PR_SET_PTRACER_ANY": "anybody"}
        return sorted({programs[pid] for pid in re.findall(r"PR_SET_PTRACER, (\w+)", text)})

    def test_ranks_name_their_launcher_and_no_wrapper(self) -> None:
        self.assertEqual(self.named("datrun", "-n", 2, *FORKING, *MESH), ["datrun-keeper"])
        self.assertEqual(self.named("datrun", "-n", 2, *SWITCHED_ON, *MESH), ["datrun-keeper"])
        pair = ["datperf", "latency", "-P", "redat-shm", "-B", 1, "--wait", "block", "-q"]
        for program in (MESH, pair):
            named = self.named("mpiexec.hydra", "-n", 2, *FORKING, *DATCTL_RUN, *FORKING, *program)
            self.assertEqual(named, ["hydra_pmi_proxy"])

    def test_a_launcher_inside_datctl_run_is_the_limit(self) -> None:
        self.assertEqual(self.named(*FORKING, *DATCTL_RUN, "mpiexec.hydra", "-n", 2, *MESH), ["mpiexec.hydra"])

    def test_another_launcher_needs_the_variable(self) -> None:
        self.assertEqual(self.named("mpiexec.hydra", "-n", 2, *MESH), [])
        self.assertEqual(self.named(*SWITCHED_ON, "mpiexec.hydra", "-n", 2, *MESH), ["anybody"])

    def test_nobody_is_named_without_need_or_against_the_users_wish(self) -> None:
        self.assertEqual(self.named(*DATRUN, "self_sandboxing", "never"), [])
        self.assertEqual(self.named("datrun", "-n", 2, "datperf", "mesh", "-P", "redat-tcp"), [])
        self.assertEqual(self.named("env", "REDAT_PTRACER=off", "datrun", "-n", 2, *MESH), [])


class Yama(FastPathTest):
    """Only in the guest, since it changes the kernel's setting."""

    UNPRIVILEGED = ["setpriv", "--bounding-set", "-sys_ptrace"]

    def setUp(self) -> None:
        super().setUp()
        self.assertIn("REDAT_TEST_GUEST", os.environ)
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        self.addCleanup(scope.write_text, scope.read_text())
        scope.write_text("1")

    def is_refused(self, *launcher: object) -> bool:
        writes = ["datperf", "latency", "-P", "redat-shm", "-o", "write", "--wait", "memory", "-B", 200]
        run = self.ends(self.start(*self.UNPRIVILEGED, *launcher, *writes, env={"REDAT_LOG": "info"}), says="^")
        return "cross-memory attach" in run.err

    def test_ranks_reach_each_other(self) -> None:
        self.assertTrue(self.is_refused("mpiexec.hydra", "-n", 2))
        self.assertFalse(self.is_refused(*confined("engine"), "datrun", "-n", 2, *FORKING))
        self.assertFalse(self.is_refused("mpiexec.hydra", "-n", 2, *FORKING, *DATCTL_RUN))

    def test_the_doctor_names_the_variable_that_helps(self) -> None:
        self.assertRegex(self.doctor(*self.UNPRIVILEGED)["cross-memory attach"], "^warning: Yama.*REDAT_FAST_PATHS=on")
        self.assertRegex(self.doctor(*self.UNPRIVILEGED, *SWITCHED_ON)["cross-memory attach"], "^ok")
        self.assertFalse(self.is_refused(*SWITCHED_ON, "mpiexec.hydra", "-n", 2))


if __name__ == "__main__":
    unittest.main()
