#!/usr/bin/env python3
"""`datperf mesh` under both launchers, and MPICH's programs under datrun."""

import os
import signal
import socket
import unittest
from pathlib import Path

from harness import JobTest, Run, ranks, state_of, wait_until


def mesh(adapter: str, *options: object) -> list[object]:
    return ["datperf", "mesh", "-P", adapter, "--json", "--timeout", "100", *options]


class Mesh(JobTest):
    def test_64_ranks(self) -> None:
        self.check_mesh_report(self.datrun("-n", 64, *mesh("redat-soft")), 64)

    def test_other_adapters_counts_and_sizes(self) -> None:
        for adapter, count, size in (("redat-tcp", 7, "100K"), ("redat-shm", 2, "1M"), ("redat-tcp", 4, "1")):
            with self.subTest(adapter=adapter, count=count):
                self.check_mesh_report(self.datrun("-n", count, *mesh(adapter, "-b", size, "-B", 9)), count)

    def test_table(self) -> None:
        lines = self.datrun("-n", 3, "datperf", "mesh").out.splitlines()
        self.assertRegex(lines[-2], "ranks +connections +open ms.*connections/s +KiB/connection")
        self.assertRegex(lines[-1], r"^ *3 +3 ")

    def test_the_other_tests_run_between_two_ranks(self) -> None:
        for test in ("latency", "rate", "connect", "memory"):
            run = self.datrun("-n", 3, "datperf", test, "-B", 8, "-q")
            self.assertRegex(run.out.splitlines()[0], "rank 0 on .* to rank 2 on ")
            self.assertEqual(run.out.count("redat-shm"), 1)

    def test_it_says_what_it_needs(self) -> None:
        self.ends(self.start("datperf", "mesh"), 1, "datrun -n 8 datperf mesh")
        self.datrun("-n", 1, "datperf", "mesh", status=1, says="at least 2 ranks")
        self.datrun("-n", 2, *mesh("nothing"), status=1, says="rank .: cannot open adapter 'nothing'")
        self.datrun("-n", 2, *mesh("redat-soft", "-b", "1G"), status=1, says="lower --size")

    def test_a_launcher_that_fails(self) -> None:
        for reply, says in ((b"cmd=response_to_init rc=-1\n", "does not grant"), (b"", "closed the PMI connection")):
            ours, theirs = socket.socketpair()
            with ours, theirs:
                ours.sendall(reply)
                ours.shutdown(socket.SHUT_WR)
                env = {"PMI_FD": str(theirs.fileno()), "PMI_RANK": "0", "PMI_SIZE": "2"}
                self.ends(self.start("datperf", "mesh", env=env, pass_fds=[theirs.fileno()]), 1, says)

    def test_messages_are_checked(self) -> None:
        script = 'exec "$@" -b $((100 + PMI_RANK))'
        self.datrun("-n", 2, "sh", "-c", script, "sh", *mesh("redat-soft"), status=1, says="100 bytes, not 101|DAT_DTO_ERR")

    def with_absent_rank(self, timeout: int) -> list[str]:
        """Rank 0 of 2 dials the other. Here it is an impostor that passes the barriers and never dials."""
        network = f'{Path("/proc/sys/kernel/random/boot_id").read_text().strip()}.{os.stat("/proc/self/ns/net").st_ino}'
        return ranks(f"""
            if RANK == 1:
                os.execvp("datperf", ["datperf", "mesh", "-P", "redat-soft", "--timeout", "{timeout}"])
            init()
            put("mesh-card-0", "1,127.0.0.1,1,0,{network},absent")
            for _ in range(5):
                barrier()
            say(os.getpid())
            linger()
        """)

    def test_a_waiting_rank_sleeps_and_a_dead_one_is_named(self) -> None:
        run = self.start("datrun", "-n", 2, *self.with_absent_rank(100)).wait_for_lines(1)
        (waiter,) = (pid for pid in self.processes() if Path(f"/proc/{pid}/comm").read_text() == "datperf\n")
        # A thread that spins, even with sched_yield, is never in state S.
        threads = os.listdir(f"/proc/{waiter}/task")
        wait_until(lambda: all(state_of(thread) == "S" for thread in threads), "the rank to sleep")
        os.kill(int(run.out), signal.SIGKILL)
        self.ends(run, 137, "rank 0 on .* was killed by SIGKILL")

    def test_a_stall_ends_the_job(self) -> None:
        self.datrun("-n", 2, *self.with_absent_rank(1), status=1, says="rank 1: no progress for 1 s, with 1 connections")


class Mpich(JobTest):
    LOCAL = {"UCX_TLS": "self,sm"}

    def test_64_ranks_under_hydra(self) -> None:
        self.check_mesh_report(self.ends(self.start("mpiexec.hydra", "-n", 64, *mesh("redat-soft"))), 64)
        wait_until(lambda: not self.processes(), "Hydra's proxy to end")

    def test_an_mpi_program(self) -> None:
        program = self.build_mpi_program()
        run = self.datrun("-n", 4, program, env=self.LOCAL)
        self.assertEqual(run.lines, [f"rank {rank} of 4: sum 6, 4 on this host" for rank in range(4)])
        self.datrun("-n", 3, program, 17, env=self.LOCAL, status=17, says="rank 2 on .* aborted with code 17")


class Verbs(JobTest):
    def setUp(self) -> None:
        super().setUp()
        self.netdev = os.environ["REDAT_TEST_NETDEV"]
        self.adapter = f"redat-verbs-{self.netdev}"

    def test_8_ranks(self) -> None:
        self.check_mesh_report(self.datrun("-n", 8, *mesh(self.adapter)), 8)

    def test_a_tree(self) -> None:
        address = self.ends(self.start("ip", "-4", "-br", "addr", "show", self.netdev)).out.split()[2].split("/")[0]

        def host(index: int, token: str) -> Run:
            options = ["-n", 3, "--hosts", ",".join([address] * 3), "--index", index, "-k", 1, "-P", self.adapter]
            return self.start("datrun", *options, *mesh(self.adapter), env={"DATRUN_TOKEN": token * 4})

        root = host(0, "right")
        self.ends(host(1, "wrong"), 1, "refused host 1 .*: wrong job token")
        for run in [host(index, "right") for index in (1, 2)]:
            self.ends(run)
        self.check_mesh_report(self.ends(root, 0, "refused a connection"), 3)


if __name__ == "__main__":
    unittest.main()
