"""Starts jobs, and checks after every test that none of their processes is left."""

import functools
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

HERE = Path(__file__).resolve().parent
DEADLINE = 120
TOKEN = "0b9d6c52-71e4-4a3f-8d15-c2f7e9a06b43"


@functools.cache
def key_of(token: str | bytes) -> bytes:
    """The job's key, as docs/wire-formats.md derives it."""
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(token), b"redat job key", 50_000)


def ranks(code: str) -> list[str]:
    """The command of a rank that runs `code` with the names of rank.py."""
    return [sys.executable, "-IS", str(HERE / "rank.py"), textwrap.dedent(code)]


# Each rank leaves a process in a session of its own, whose parent has gone.
WITH_DAEMON = ["sh", "-c", "(setsid sh -c 'echo up; exec sleep 600' &); exec sleep 600"]

# Prints each signal that it gets, until one that ends a job.
CATCHER = ranks("""
    wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    say("up", os.getpid())
    while True:
        caught = signal.sigwait(wanted)
        say(caught.name)
        if caught not in (signal.SIGUSR1, signal.SIGUSR2):
            break
""")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.01)


def state_of(pid: int | str) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


class Run:
    def __init__(self, command: Iterable[object], folder: Path, **options: Any) -> None:
        self.out_path, self.err_path = (folder / uuid.uuid4().hex for _ in range(2))
        with self.out_path.open("wb") as out, self.err_path.open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self.process = subprocess.Popen(list(map(str, command)), cwd=folder, **streams | options)

    @property
    def out(self) -> str:
        return self.out_path.read_text()

    @property
    def err(self) -> str:
        return self.err_path.read_text()

    @property
    def lines(self) -> list[str]:
        return sorted(self.out.splitlines())

    def wait_for_lines(self, count: int) -> Self:
        wait_until(lambda: self.out.count("\n") >= count or self.process.poll() is not None, "output")
        assert self.out.count("\n") >= count, self.err
        return self


class JobTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.mark = uuid.uuid4().hex
        self.runs: list[Run] = []
        self.addCleanup(self.end_processes)

    def tearDown(self) -> None:
        self.assertEqual(self.processes(), [], "processes were left behind")

    def end_processes(self) -> None:
        for pid in self.processes():
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        for run in self.runs:
            with run.process:
                run.process.kill()

    def processes(self) -> list[int]:
        """Those that this test started, and their descendants: all inherit its mark."""
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            try:
                if self.mark.encode() in (path / "environ").read_bytes():
                    found.append(int(path.name))
            except OSError:
                pass
        return found

    def start(self, *command: object, env: dict[str, str] | None = None, **options: Any) -> Run:
        # Inside a Slurm allocation, datrun would take its nodes.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
        environment = inherited | {"DATRUN_TEST_MARK": self.mark} | (env or {})
        self.runs.append(Run(command, self.folder, env=environment, **options))
        return self.runs[-1]

    def ends(self, run: Run, status: int = 0, says: str | None = None) -> Run:
        """Waits for the run. `says` is a pattern for its standard error, which success leaves empty
        but for a progress bar."""
        self.assertEqual(run.process.wait(DEADLINE), status, run.err)
        if says is not None:
            self.assertRegex(run.err, says)
        elif status == 0:
            self.assertEqual(re.sub(r"(?m)^\[[#.]{20}\] .*\n", "", run.err), "")
        return run

    def datrun(self, *arguments: object, status: int = 0, says: str | None = None, **options: Any) -> Run:
        return self.ends(self.start("datrun", *arguments, **options), status, says)

    def check_mesh_report(self, run: Run, count: int) -> None:
        (row,) = json.loads(run.out)["results"]
        self.assertEqual((row["ranks"], row["connections"]), (count, count * (count - 1) // 2))
        for phase in ("open", "publish", "connect", "exchange", "disconnect"):
            self.assertGreater(row[f"{phase}_ms"], 0)
        self.assertAlmostEqual(row["connections_per_second"] * row["connect_ms"] / 1e3 / row["connections"], 1, 2)
        self.assertGreater(row["kib_per_connection"], 0)

    def build_mpi_program(self) -> Path:
        program = self.folder / "allreduce"
        self.ends(self.start("mpicc.mpich", HERE / "allreduce.c", "-o", program))
        return program
