#!/usr/bin/env python3
"""datrun on one host: its command line, output, signals, statuses and clean-up."""

import os
import pty
import re
import select
import signal
import subprocess
import unittest
from pathlib import Path

from harness import CATCHER, DEADLINE, HERE, WITH_DAEMON, JobTest, ranks, state_of, wait_until

SOURCE = HERE.parents[2] / "tools/datrun"


class CommandLine(JobTest):
    def test_version(self) -> None:
        self.assertRegex(self.datrun("--version").out, r"^datrun \d+\.\d+\.\d+\n$")

    def test_manual_and_completion_know_every_option(self) -> None:
        options = set(re.findall(r"--[a-z-]+", self.datrun("--help").out))
        self.assertIn("--hosts", options)
        manual = (SOURCE / "datrun.1").read_text().replace("\\-", "-")
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]+", manual)), options)
        script = '. "$0"; COMP_WORDS=(datrun -n 2 --); COMP_CWORD=3; _datrun; echo "${COMPREPLY[@]}"'
        self.assertEqual(set(self.ends(self.start("bash", "-c", script, SOURCE / "datrun.bash")).out.split()), options)

    def test_arguments_reach_the_program_untouched(self) -> None:
        words = ["-n", "5", "--help", "--", "", "a b", "-l", "--version", "++", "--label=1"]
        for separator in ([], ["--"]):
            run = self.datrun("-n", 1, *separator, "printf", "<%s>", *words)
            self.assertEqual(run.out, "".join(f"<{word}>" for word in words))

    def test_an_adapter_puts_the_ranks_on_redat(self) -> None:
        # By itself, this program loads the host's library and opens an adapter of Debian's dat.conf.
        run = self.datrun("-n", 2, "--adapter", "redat-tcp", *ranks("""
            import ctypes
            library = ctypes.CDLL("libdat2.so.2")
            evd, ia = ctypes.c_void_p(), ctypes.c_void_p()
            result = library.dat_ia_openv(b"ofa-v2-ib0", 8, ctypes.byref(evd), ctypes.byref(ia), 2, 0, 0)
            os.write(1, f"{result} {os.environ['REDAT_ADAPTER']} {os.environ['REDAT_ADAPTERS']}\\n".encode())
            """), env={"REDAT_ADAPTERS": "other"})
        self.assertEqual(run.lines, ["0 redat-tcp other"] * 2)
        self.assertEqual(self.datrun("-n", 1, "-P", "typo", "echo", status=1, says="adapter 'typo'").out, "")
        self.assertEqual(self.datrun("-n", 1, "sh", "-c", "echo ${REDAT_ADAPTER-unset}").lines, ["unset"])

    def test_np_is_an_option_only_before_the_program(self) -> None:
        self.assertEqual(self.datrun("-l", "--grace", 1, "-np", 2, "echo", "-np").lines, ["[0] -np", "[1] -np"])

    def test_ranks_take_the_cores_in_turn_only_when_asked(self) -> None:
        allowed = os.sched_getaffinity(0)
        topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores: dict[str, list[int]] = {}
        for cpu in sorted(allowed):
            cores.setdefault(Path(topology.format(cpu)).read_text(), []).append(cpu)
        program = ranks("say(RANK, sorted(os.sched_getaffinity(0)))")
        expected = [f"{rank} {list(cores.values())[rank % len(cores)]}" for rank in range(3)]
        self.assertEqual(self.datrun("-n", 3, "--bind-to", "core", *program).lines, expected)
        self.assertEqual(self.datrun("-n", 1, *program).lines, [f"0 {sorted(allowed)}"])

    def test_numbers_are_decimal(self) -> None:
        self.assertEqual(self.datrun("-n", "010", "printenv", "PMI_SIZE").lines, ["10"] * 10)

    def test_bad_usage_names_its_cause(self) -> None:
        for arguments, cause in {
            "true": "number of ranks",
            "-n 2": "name the program",
            "-n 0 true": "--ranks",
            "-n -1 true": "--ranks",
            "-n two true": "--ranks",
            "-n 2 --fast true": "--fast",
            "-n 2 --hosts , true": "list of hosts is empty",
            "-n 2 --hosts a,-oProxyCommand true": "host '-oProxyCommand' is not",
            "-n 2 --hosts n[2-1] true": "is not a range of hosts",
            "-n 2 --hosts n[1-9999999] true": "more than 1048576 hosts",
            "-n 2 --bind-to socket true": "--bind-to",
            "--hosts a:0,b:1 true": "host 'a:0' is not",
            "-n 1 --hosts a,b --index 0 true": "-n is 1, but the hosts take at least 2",
            "-n 5 --hosts a:2,b:2 true": "-n is 5, but the hosts take 4",
            "-n 2 --hosts a,b --index 2 true": "numbered 0 to 1",
            "-n 2 --hosts a,b --index 0 true": "needs a token",
            "-n 2 --hosts a,b --index 0 --token-file /dev/null true": "holds no job token",
            "-n 2 --hostfile absent true": "cannot read 'absent': No such file",
            "-n 2 --hostfile /dev/null true": "list of hosts is empty",
            "-n 2 --hosts 127.0.0.1,127.1 --token-file absent true": "more than once: give --index",
            "-n 2 --hosts 198.51.100.8,198.51.100.9 --token-file absent true": "not among the hosts",
        }.items():
            with self.subTest(arguments):
                self.datrun(*arguments.split(), status=2, says=cause, env={"DATRUN_TOKEN": ""})

    def test_an_empty_list_of_hosts_is_not_one_host(self) -> None:
        for option in ("--hosts", "--hostfile"):
            self.datrun("-n", 2, option, "", "true", status=2, says="the value is empty")

    def test_environment(self) -> None:
        script = "echo $PMI_RANK $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS $KEPT ${PMI_PORT-no} ${DATRUN_TOKEN-no}"
        run = self.datrun("-n", 2, "sh", "-c", script, env={"KEPT": "yes", "PMI_PORT": "x", "DATRUN_TOKEN": "x"})
        self.assertEqual(run.lines, ["0 2 0 2 yes no no", "1 2 1 2 yes no no"])

    def test_ranks_get_only_their_own_descriptors_and_the_original_limit(self) -> None:
        script = "ulimit -Sn 64; exec datrun -n 40 sh -c 'echo $(ulimit -n) $PMI_FD; ls /proc/$$/fd' 3</dev/null"
        run = self.ends(self.start("sh", "-c", script))
        self.assertEqual(run.lines, sorted(["64 4", "0", "1", "2", "3", "4"] * 40))

    def test_too_few_descriptors(self) -> None:
        self.ends(self.start("sh", "-c", "ulimit -n 64; exec datrun -n 40 true"), 1, "ulimit -n")

    def test_closed_standard_streams(self) -> None:
        self.ends(self.start("sh", "-c", "exec datrun -n 2 sh -c 'cat; echo a; echo b >&2' <&- >&- 2>&-"))


class Output(JobTest):
    def test_lines_stay_whole_and_in_order(self) -> None:
        program = ranks("""
            for fd in (1, 2):
                text = "".join(f"{RANK} {line} {'x' * line}\\n" for line in range(600)).encode()
                for start in range(0, len(text), 777):
                    os.write(fd, text[start : start + 777])
        """)
        run = self.datrun("-n", 4, "--label", *program, says=r"^\[\d\] ")
        for text in (run.out, run.err):
            self.assertEqual(len(text.splitlines()), 2400)
            for rank in range(4):
                own = [line for line in text.splitlines() if line.startswith(f"[{rank}] ")]
                self.assertEqual(own, [f"[{rank}] {rank} {line} {'x' * line}" for line in range(600)])

    def test_unfinished_lines_are_kept_apart(self) -> None:
        self.assertEqual(self.datrun("-n", 3, "printf", "x").out, "x\nx\nx")

    def test_rank_0_reads_the_input_and_bytes_pass_unchanged(self) -> None:
        data = os.urandom(1 << 20) + bytes(3 << 20)
        (self.folder / "input").write_bytes(data)
        with (self.folder / "input").open("rb") as file:
            self.assertTrue(self.datrun("-n", 3, "cat", stdin=file).out_path.read_bytes() == data)

    def test_a_terminal_shows_a_prompt_and_gives_its_answer(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        script = "[ $PMI_RANK = 1 ] || { printf 'n? '; read n; exit $n; }"
        run = self.start("setsid", "--ctty", "datrun", "-n", 2, "sh", "-c", script, stdin=theirs, stdout=theirs)
        self.assertTrue(select.select([ours], [], [], DEADLINE)[0])
        self.assertEqual(os.read(ours, 100), b"n? ")
        os.write(ours, b"7\n")
        self.ends(run, 7)

    def test_a_reader_that_leaves_ends_the_job(self) -> None:
        run = self.start("datrun", "-n", 2, "yes", stdout=subprocess.PIPE)
        run.process.stdout.readline()
        run.process.stdout.close()
        self.ends(run, 128 + signal.SIGPIPE)

    def test_a_stalled_reader_does_not_keep_a_failed_job_alive(self) -> None:
        program = ranks("""
            init()
            if RANK == 0:
                open("pid", "w").write(str(os.getpid()))
                os.write(1, b"line\\n" * 20000)
            barrier()
            if RANK == 0:
                os.execvp("yes", ["yes"])
            open("failing", "w")
            sys.exit(3)
        """)
        run = self.start("datrun", "-n", 2, *program, stdout=subprocess.PIPE, pipesize=4096 * 16)
        wait_until((self.folder / "failing").exists, "the barrier")
        wait_until(lambda: self.processes() == [run.process.pid], "the ranks to end")
        self.assertEqual(run.process.stdout.read().count(b"line\n"), 20000)
        self.ends(run, 3)

    def test_lost_output_is_a_failure(self) -> None:
        with open("/dev/full", "wb") as full:
            self.datrun("-n", 2, "echo", "x", stdout=full, status=1, says="^datrun: output is being lost: No space.*\n$")


class Failures(JobTest):
    def test_the_first_failure_gives_the_status_and_the_only_message(self) -> None:
        script = "[ $PMI_RANK = 2 ] && echo why >&2 && exit 42; exec sleep 600"
        self.datrun("-n", 4, "sh", "-c", script, status=42, says=r"^why\ndatrun: rank 2 on host 0 \(.+\) exited with status 42\n$")

    def test_a_killed_rank(self) -> None:
        script = "[ $PMI_RANK = 1 ] && kill -KILL $$; sleep 600"
        self.datrun("-n", 3, "sh", "-c", script, status=137, says="rank 1 on .* was killed by SIGKILL")

    def test_a_program_that_cannot_run(self) -> None:
        self.datrun("-n", 3, "./no\x1b[2Jthing", status=127, says=r"^datrun: cannot run './no\\x1b\[2Jthing' .*No such file.*\n$")
        self.datrun("-n", 3, "/dev/null", status=126, says="Permission denied")

    def test_ranks_that_ignore_the_request_to_end_are_killed(self) -> None:
        program = ranks("""
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            init()
            barrier()
            sys.exit(5) if RANK == 0 else linger()
        """)
        self.datrun("-n", 3, "--grace", 0, *program, status=5)

    def test_statuses_are_seen_although_sigchld_was_ignored(self) -> None:
        self.datrun("-n", 2, "false", status=1, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))

    def test_success_leaves_no_daemon(self) -> None:
        self.datrun("-n", 2, "--grace", 0, "sh", "-c", "setsid sleep 600 &")

    def test_a_helper_may_finish_its_output(self) -> None:
        run = self.datrun("-n", 1, "--grace", 100, "sh", "-c", "(sleep 0.2; echo late) &")
        self.assertEqual(run.out, "late\n")

    def test_killing_datrun_leaves_nothing(self) -> None:
        run = self.start("datrun", "-n", 3, *WITH_DAEMON).wait_for_lines(3)
        run.process.kill()
        wait_until(lambda: not self.processes(), "every process to end")

    def test_killing_the_keeper_leaves_nothing(self) -> None:
        run = self.start("datrun", "-n", 3, *WITH_DAEMON).wait_for_lines(3)
        (keeper,) = (pid for pid in self.processes() if Path(f"/proc/{pid}/comm").read_text() == "datrun-keeper\n")
        os.kill(keeper, signal.SIGKILL)
        self.ends(run, 1, "datrun-keeper died")


class Signals(JobTest):
    def test_ending_signals_reach_every_rank(self) -> None:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            with self.subTest(number.name):
                run = self.start("env", "--default-signal", "datrun", "-n", 2, "--grace", 100, *CATCHER)
                run.wait_for_lines(2).process.send_signal(number)
                self.assertEqual(self.ends(run, 128 + number, f"received {number.name}").lines[:2], [number.name] * 2)

    def test_user_signals_and_an_ignored_hangup_leave_the_job_running(self) -> None:
        run = self.start("nohup", "datrun", "-n", 2, "--grace", 100, *CATCHER).wait_for_lines(2)
        run.process.send_signal(signal.SIGHUP)
        run.process.send_signal(signal.SIGUSR1)
        run.wait_for_lines(4).process.send_signal(signal.SIGUSR2)
        run.wait_for_lines(6).process.terminate()
        self.assertEqual(self.ends(run, 143).lines[:6], sorted(["SIGUSR1", "SIGUSR2", "SIGTERM"] * 2))

    def test_a_second_interrupt_kills_at_once(self) -> None:
        program = ranks("signal.signal(signal.SIGINT, lambda *_: say('no')); say('up'); linger()")
        run = self.start("datrun", "-n", 1, "--grace", 1000, *program).wait_for_lines(1)
        run.process.send_signal(signal.SIGINT)
        run.wait_for_lines(2).process.send_signal(signal.SIGINT)
        self.ends(run, 130)

    def test_suspend_and_resume(self) -> None:
        run = self.start("datrun", "-n", 2, *CATCHER).wait_for_lines(2)
        pids = [run.process.pid] + [line.split()[1] for line in run.lines]
        run.process.send_signal(signal.SIGTSTP)
        wait_until(lambda: all(state_of(pid) == "T" for pid in pids), "the job to stop")
        run.process.send_signal(signal.SIGCONT)
        wait_until(lambda: all(state_of(pid) != "T" for pid in pids), "the job to resume")
        run.process.terminate()
        self.ends(run, 143)


if __name__ == "__main__":
    unittest.main()
