"""Starts the programs that are measured, and sees to it that none outlives its measurement."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

Environment = dict[str, str]

DEADLINE_SECONDS = 180
GRACE_SECONDS = 5
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Failure(Exception):
    """A measurement gave no figure, or the results cannot be used."""


def unwind_on_signals() -> None:
    """The programs have process groups of their own, so only unwinding through started() ends them."""
    def unwind(number: int, _frame: object) -> None:
        for other in ENDING_SIGNALS:
            signal.signal(other, lambda *_: None)  # A second signal must not cut the unwinding short.
        raise SystemExit(128 + number)

    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)


def end_group(process: "subprocess.Popen[str]") -> None:
    """Asks first, so that the guest's runner can remove its files."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)


@contextmanager
def started(command: list[str], settings: Environment, with_input: bool = False) -> Iterator["subprocess.Popen[str]"]:
    """Starts a process group, which does not outlive the block. The peers get no settings but ours."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("UCX_", "FI_"))}
    with ExitStack() as stack:
        # Signals wait until the stack knows of the process.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        try:
            process = subprocess.Popen(command, env=inherited | settings, text=True, errors="replace",
                                       stdin=subprocess.PIPE if with_input else subprocess.DEVNULL,
                                       stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                       process_group=0, preexec_fn=unblock)
            stack.callback(end_group, stack.enter_context(process))
        except OSError as error:
            raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
        finally:
            unblock()
        yield process


def finish(process: "subprocess.Popen[str]", command: list[str], deadline: int = DEADLINE_SECONDS) -> str:
    try:
        output, errors = process.communicate(timeout=deadline)
    except subprocess.TimeoutExpired:
        raise Failure(f"`{shlex.join(command)}` did not end within {deadline} s") from None
    if process.returncode != 0:
        raise Failure(f"`{shlex.join(command)}` ended with {process.returncode}: {(errors or output)[-500:].strip()}")
    return output


def output_of(command: list[str], settings: Environment | None = None, deadline: int = DEADLINE_SECONDS) -> str:
    with started(command, settings or {}) as process:
        return finish(process, command, deadline)


def free_port(*launcher: str) -> int:
    """Asks where the launcher will put the server, since each network namespace has its own ports."""
    probe = "import socket; probe = socket.socket(); probe.bind(('', 0)); print(probe.getsockname()[1])"
    return int(output_of([*launcher, sys.executable, "-I", "-S", "-c", probe]))


def is_listening(process: int, port: int) -> bool:
    """Looks without connecting, which would use up the server's one client. The kernel lists listeners first."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError), Path(f"/proc/{process}/net/{table}").open() as lines:
            for fields in map(str.split, lines):
                if fields[3] == "0A" and fields[1].endswith(f":{port:04X}"):
                    return True
                if fields[3] not in ("0A", "st"):
                    break
    return False


def client_output(server: list[str], client: list[str], port: int, settings: Environment) -> str:
    with started(server, settings) as process:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not is_listening(process.pid, port):
            if process.poll() is not None or time.monotonic() > deadline:
                finish(process, server, 1)
                raise Failure(f"`{shlex.join(server)}` never listened")
            time.sleep(0.003)
        output = output_of(client, settings)
        finish(process, server)
        return output
