"""Runs the real programs, each test in a runtime folder of its own."""

import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

BIN = Path(os.environ["REDAT_TEST_BIN"])
DEADLINE_S = 120
NETDEV = os.environ.get("REDAT_TEST_NETDEV")
# Transport: the adapter that has it.
ADAPTERS = {"verbs": f"redat-verbs-{NETDEV}"} if NETDEV else {"shm": "redat-shm", "tcp": "redat-tcp"}

Found = TypeVar("Found")


class Background:
    """A running program, whose output (both streams) is read line by line."""

    def __init__(self, command: list[str], **options: Any) -> None:
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                      text=True, errors="replace", **options)
        self.pid = self.child.pid
        self.seen: list[str] = []
        self._lines: queue.Queue[str | None] = queue.Queue()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self) -> None:
        for line in self.child.stdout:
            self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    def line(self) -> str:
        try:
            line = self._lines.get(timeout=DEADLINE_S)
        except queue.Empty:
            line = None
        if line is None:
            raise AssertionError(f"{self.child.args} printed no more after {self.seen[-20:]}")
        self.seen.append(line)
        return line

    def line_with(self, text: str) -> str:
        while text not in (line := self.line()):
            pass
        return line

    def tell(self, command: str) -> None:
        self.child.stdin.write(command + "\n")
        self.child.stdin.flush()

    def ask(self, command: str) -> str:
        self.tell(command)
        return self.line()

    def suspend(self) -> None:
        self.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def resume(self) -> None:
        self.child.send_signal(signal.SIGCONT)

    def finish(self) -> int:
        self.child.stdin.close()
        return self.child.wait(DEADLINE_S)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()
        self._reader.join()
        self.child.stdin.close()
        self.child.stdout.close()


class AdminTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="redat-admin-")))
        self.folder = self.scratch / "run"
        self.conf = self.scratch / "dat.conf"
        self.conf.touch()
        self.environment = {"PATH": os.environ["PATH"], "REDAT_RUNTIME_DIR": str(self.folder),
                            "DAT_OVERRIDE": str(self.conf), "DATCTL_CONFIG": os.devnull}

    def start(self, *command: object, env: dict[str, str] | None = None, **options: Any) -> Background:
        process = Background([str(word) for word in command], env=self.environment | (env or {}), **options)
        self.addCleanup(process.kill)
        return process

    def run_tool(self, *command: object, status: int | None = 0, env: dict[str,
                 str] | None = None) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([str(word) for word in command], env=self.environment | (env or {}),
                              capture_output=True, text=True, timeout=DEADLINE_S)
        if status is not None:
            self.assertEqual(done.returncode, status, done)
        return done

    def datctl(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        patience = [] if "--timeout" in arguments else ["--timeout", DEADLINE_S // 2]
        return self.run_tool(BIN / "datctl", *patience, *arguments, **options)

    def json(self, *arguments: object, **options: Any) -> dict[str, Any]:
        answer = json.loads(self.datctl("--json", *arguments, **options).stdout)
        self.assertEqual(answer["version"], 1)
        return answer

    def watch(self, *arguments: object) -> Background:
        watch = self.start(BIN / "datctl", "--timeout", DEADLINE_S, "watch", *arguments)
        watch.line_with("watching")
        return watch

    def puppet(self, adapter: str = "redat-shm", name: str = "puppet", **options: Any) -> Background:
        puppet = self.start(name, adapter, executable=BIN / "admin_puppet", **options)
        self.assertEqual(puppet.line(), "ready")
        return puppet

    def connected_pair(self, adapter: str = "redat-shm", **options: Any) -> tuple[Background, Background]:
        server, client = self.puppet(adapter, "server", **options), self.puppet(adapter, "client", **options)
        client.ask("connect " + server.ask("listen"))
        server.ask("accept")
        for side in server, client:
            self.assertIn("ESTABLISHED", side.ask("event"))
        return server, client

    def endpoint_of(self, process: Background) -> dict[str, Any]:
        [endpoint] = self.json("endpoints", "--pid", process.pid)["endpoints"]
        return endpoint

    def eventually(self, probe: Callable[[], Found | None]) -> Found:
        deadline = time.monotonic() + DEADLINE_S
        while not (found := probe()):
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.02)
        return found
