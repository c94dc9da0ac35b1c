"""Starts a DAT program, waits until it serves, and judges it by what it printed."""

import contextlib
import os
import pty
import re
import shlex
import signal
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

DEADLINE_S = 120

# The programs exit with 0 after most failures, but each failure prints one of these words.
COMPLAINT = re.compile(r"error|\berr\b|fail|unexpected|invalid|skipping|wrong|couldn't|could not|cannot(?! calculate)"
                       r"|\bbad\b|mismatch|unimplemented|bogus| returned ", re.IGNORECASE)


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Side:
    """One end of a test: the adapter that it opens, and the libraries that serve it."""

    adapter: str
    environment: dict[str, str]
    libraries: set[Path]  # Every DAT library that the process must have mapped, and no other.
    launcher: list[str] = field(default_factory=list)
    has_counters: bool = True  # A stock line offers none.


class Process:
    def __init__(self, side, command):
        self.side = side
        self.command = [*side.launcher, *shlex.split(command)]
        self._chunks = []
        self._deadline = time.monotonic() + DEADLINE_S
        # On a terminal the programs flush each line, so a hang or a crash loses none.
        reader, writer = pty.openpty()
        self._child = subprocess.Popen(self.command, env={"PATH": os.environ["PATH"], **side.environment},
                                       stdin=subprocess.DEVNULL, stdout=writer, stderr=writer)
        os.close(writer)
        self._collector = threading.Thread(target=self._collect, args=[reader])
        self._collector.start()

    def _collect(self, reader):
        # A terminal reports its end as EIO. Bytes written just before that may come only with a later read.
        for _ in range(2):
            with contextlib.suppress(OSError):
                while chunk := os.read(reader, 65536):
                    self._chunks.append(chunk)
        os.close(reader)

    @property
    def output(self):
        return b"".join(self._chunks).decode(errors="backslashreplace").replace("\r", "")

    def fail(self, reason):
        raise Failure(f"{shlex.join(self.command)}: {reason}")

    def _wait_until(self, condition, what):
        while True:
            ended = not self._collector.is_alive()
            if condition():
                return
            if ended:
                self.fail(f"ended with status {self._child.wait()} before it {what}")
            if time.monotonic() > self._deadline:
                self.fail(f"had not {what} after {DEADLINE_S} s")
            time.sleep(0.02)

    def _proc_file(self, name):
        try:
            return Path(f"/proc/{self._child.pid}/{name}").read_text()
        except OSError:  # The process has ended.
            return ""

    def wait_for_port(self, port):
        listening = re.compile(rf":{port:04X} 0+:0000 0A ")
        self._wait_until(lambda: listening.search(self._proc_file("net/tcp") + self._proc_file("net/tcp6")),
                         f"listened on port {port}")

    def wait_for_text(self, text, times=1):
        self._wait_until(lambda: self.output.count(text) >= times, f"printed '{text}'")

    def check_libraries(self):
        """A pass proves nothing if another library did the work."""
        mapped = {Path(path) for path in re.findall(r"/.*/lib(?:dat2|redat|daplo\w+)\.so[.\d]*", self._proc_file("maps"))}
        if mapped != self.side.libraries:
            self.fail(f"mapped {sorted(map(str, mapped))}, not {sorted(map(str, self.side.libraries))}")

    def finish(self, *patterns, after_teardown=(), harmless=None):
        """Waits for a clean exit, with every pattern printed in order and no complaint but `harmless` ones.

        On a loaded machine the stock provider can crash or refuse a handle as it tears connections down, also
        with a stock peer. Where a case tells that phase apart with `after_teardown`, a process without redat in
        it is then judged on the phases before.
        """
        self._wait_until(lambda: self._complaint(harmless) or not self._collector.is_alive(), "exited")
        complaint = self._complaint(harmless)
        on_stock = any(library.name.startswith("libdaplo") for library in self.side.libraries)
        if after_teardown and on_stock and complaint == "Error disconnect_eps: DAT_INVALID_HANDLE":
            print(f"the stock provider refused a handle in {shlex.join(self.command)}")
        elif complaint:
            self.fail(f"printed '{complaint}'")
        elif self._child.wait() == 0:
            patterns += after_teardown
        elif after_teardown and on_stock and self._child.returncode == -signal.SIGSEGV:
            print(f"the stock provider crashed in {shlex.join(self.command)}")
        else:
            self.fail(f"ended with status {self._child.returncode}")
        output, position = self.output, 0
        for pattern in patterns:
            match = re.compile(pattern).search(output, position)
            if not match:
                self.fail(f"did not print /{pattern}/")
            position = match.end()

    def _complaint(self, harmless):
        lines = self.output.split("\n")
        if self._collector.is_alive():
            lines.pop()  # Not yet complete.
        return next((line.strip() for line in lines
                     if COMPLAINT.search(line) and not (harmless and re.search(harmless, line))), None)

    def stop(self):
        self._child.kill()
        self._child.wait()
        self._collector.join()


@dataclass
class Bench:
    """A server's side and a client's side, and the processes that one case has started on them."""

    server: Side
    client: Side
    address: str
    emulated: bool  # In the guest, where everything is slow and soft-RoCE drops large bursts.
    processes: list[Process] = field(default_factory=list)

    def _start(self, side, command):
        self.processes.append(Process(side, command.format(adapter=side.adapter, address=self.address)))
        return self.processes[-1]

    def start_server(self, command, *, port=None, text=None):
        """Returns once the server listens on TCP `port`, or has printed `text`."""
        server = self._start(self.server, command)
        if port:
            server.wait_for_port(port)
        else:
            server.wait_for_text(text)
        server.check_libraries()
        return server

    def start_client(self, command):
        return self._start(self.client, command)

    def stop(self):
        for process in self.processes:
            process.stop()
