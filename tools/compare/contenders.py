"""Runs one measurement of one program, with the same pinning, count and statistic for all.

A sample's "value" is microseconds one way (total time over twice the round trips), operations a second,
or MiB a second.
"""

import csv
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

Sample = dict[str, float]
Environment = dict[str, str]

MIB = 1 << 20
DEADLINE_SECONDS = 180
GRACE_SECONDS = 5
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
UCX_TRANSPORTS = {"shm": {"UCX_TLS": "posix,cma,self"}, "tcp": {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}}
FABRIC_PROVIDERS = {"shm": ["-p", "shm", "-e", "rdm"], "tcp": ["-p", "tcp", "-e", "msg", "-d", "lo"]}
ADAPTERS = {"shm": "redat-shm", "tcp": "redat-tcp", "verbs": "redat-verbs-ib0", "stock": "ofa-v2-ib0"}
CALLS = {
    "post_send": "post a send",
    "post_write": "post a write",
    "post_receive": "post a receive",
    "send_completion": "send completion",
    "receive_completion": "receive completion",
    "empty_dequeue": "empty dequeue",
}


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
def started(command: list[str], settings: Environment) -> Iterator["subprocess.Popen[str]"]:
    """Starts a process group, which does not outlive the block. The peers get no settings but ours."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("UCX_", "FI_"))}
    with ExitStack() as stack:
        # Signals wait until the stack knows of the process.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        try:
            process = subprocess.Popen(command, env=inherited | settings, stdin=subprocess.DEVNULL, text=True,
                                       errors="replace", stdout=subprocess.PIPE, stderr=subprocess.PIPE,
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


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Looks without connecting, which would use up the server's one client. The kernel lists listeners first."""
    for table in Path("/proc/net").glob("tcp*"):
        with table.open() as lines:
            for fields in map(str.split, lines):
                if fields[3] == "0A" and fields[1].endswith(f":{port:04X}"):
                    return True
                if fields[3] not in ("0A", "st"):
                    break
    return False


def client_output(server: list[str], client: list[str], port: int, settings: Environment) -> str:
    with started(server, settings) as process:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                finish(process, server, 1)
                raise Failure(f"`{shlex.join(server)}` never listened")
            time.sleep(0.003)
        output = output_of(client, settings)
        finish(process, server)
        return output


def warmup_for(count: int) -> str:
    return str(max(count // 10, 1))


def parse_ucx(output: str) -> Sample:
    """Takes the whole-run columns. UCX's percentile covers only the last iterations, and its MB is a MiB."""
    lines = [line for line in output.splitlines() if re.match(r"iterations,|\s*\d+,", line)]
    rows = list(csv.DictReader(lines))
    if not rows or "overall_mr" not in rows[-1]:
        raise Failure(f"ucx_perftest printed no result: {output[-500:]!r}")
    return {"latency": float(rows[-1]["overall_lat"]), "rate": float(rows[-1]["overall_mr"])}


def parse_fabric(output: str) -> float:
    """A transfer there is one way."""
    lines = [line.split() for line in output.splitlines()]
    for heading, values in zip(lines, lines[1:]):
        if "usec/xfer" in heading and len(values) == len(heading):
            return float(values[heading.index("usec/xfer")])
    raise Failure(f"fi_pingpong printed no result: {output[-500:]!r}")


def parse_callgrind(profile: str, count: int) -> Sample:
    """Instructions inside the DAT calls of each counted_ function, per operation, less the empty dequeues."""
    calls: Counter[str] = Counter()
    instructions: Counter[str] = Counter()
    kind = callee = ""
    lines = iter(profile.splitlines())
    for line in lines:
        if line.startswith("fn="):
            match = re.search(r"counted_([a-z_]+)", line)
            kind = match[1] if match else ""
        elif line.startswith("cfn="):
            callee = line.removeprefix("cfn=")
        elif line.startswith("calls=") and kind and callee.startswith("dat_"):
            calls[kind] += int(line.removeprefix("calls=").split()[0])
            instructions[kind] += int(next(lines).split()[1])
    if short := [name for name in CALLS if calls[name] < count]:
        raise Failure(f"callgrind saw too few calls for {', '.join(short)}")
    empty = instructions["empty_dequeue"] / count
    return {name: (instructions[name] - (calls[name] - count) * empty) / count for name in CALLS}


def dat_settings(transport: str) -> Environment:
    if transport != "stock":
        return {}
    providers = sorted([*Path("/usr/lib").glob("libdaplofa.so.2"), *Path("/usr/lib").glob("*/libdaplofa.so.2")])
    if not providers:
        raise Failure("the stock provider is not installed (Debian's libdapl2)")
    return {"LD_LIBRARY_PATH": str(providers[0].parent), "REDAT_STOCK": "keep"}


@dataclass(frozen=True)
class Bench:
    programs: Path
    client_cpu: int
    server_cpu: int

    def datperf(self, transport: str, *arguments: str) -> Sample:
        pinning = (["--cpus", f"{self.client_cpu},{self.server_cpu}"] if "--one-process" in arguments
                   else ["--cpus", str(self.client_cpu), "--server-cpus", str(self.server_cpu)])
        command = [str(self.programs / "datperf"), *arguments, "-P", ADAPTERS[transport], "--json", "--quiet", *pinning]
        stores = {"REDAT_SHM_SHARED_STORES": "on"} if "--shared-memory" in arguments else {}
        document = json.loads(output_of(command, dat_settings(transport) | stores))
        if document["format_version"] != 1:
            raise Failure(f"datperf printed format {document['format_version']}, not 1")
        return dict(document["results"][0])

    def transfer(self, transport: str, test: str, size: int, count: int, *options: str) -> Sample:
        result = self.datperf(transport, test, "-b", str(size), "-B", str(count), "--warmup", warmup_for(count),
                              *options)
        if test == "latency":
            return {"value": result["mean_us"], "median": result["median_us"], "p99": result["p99_us"]}
        return {"value": result["operations_per_second" if test == "rate" else "mib_per_second"]}

    def median_latency(self, transport: str, count: int) -> Sample:
        """For the guest, where the emulator's pauses swamp a mean."""
        sample = self.transfer(transport, "latency", 8, count)
        return sample | {"value": sample["median"], "mean": sample["value"]}

    def connect(self, transport: str, count: int) -> Sample:
        return {"value": self.datperf(transport, "connect", "-B", str(count))["connects_per_second"]}

    def memory(self, transport: str, count: int) -> Sample:
        result = self.datperf(transport, "memory", "-B", str(count), "--depth", "16")
        return {"value": max(result["client_used_kib"], result["server_used_kib"])}

    def ucx(self, transport: str, test: str, size: int, count: int, ucx_test: str) -> Sample:
        port = free_port()
        common = ["ucx_perftest", "-p", str(port), "-c"]
        client = [*common, str(self.client_cpu), "-t", ucx_test, "-s", str(size), "-n", str(count),
                  "-w", warmup_for(count), "-f", "-v", "127.0.0.1"]
        result = parse_ucx(client_output([*common, str(self.server_cpu)], client, port, UCX_TRANSPORTS[transport]))
        return {"value": result["rate"] * size / MIB if test == "bandwidth" else result[test]}

    def libfabric(self, transport: str, size: int, count: int) -> Sample:
        port = free_port()
        common = ["fi_pingpong", *FABRIC_PROVIDERS[transport], "-S", str(size), "-I", str(count)]
        server = ["taskset", "-c", str(self.server_cpu), *common, "-B", str(port)]
        client = ["taskset", "-c", str(self.client_cpu), *common, "-P", str(port), "127.0.0.1"]
        return {"value": parse_fabric(client_output(server, client, port, {}))}

    def floor(self, kind: str, count: int) -> Sample:
        command = [self.programs / "compare-floor", kind, count, self.client_cpu, self.server_cpu]
        return {"value": float(output_of([str(word) for word in command]))}

    def instructions(self, transport: str, count: int) -> Sample:
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder) / "profile"
            output_of(["valgrind", "--quiet", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no",
                       "--fair-sched=yes", f"--callgrind-out-file={profile}",
                       str(self.programs / "compare-calls"), ADAPTERS[transport], str(count)],
                      dat_settings(transport) | {"LD_BIND_NOW": "1"})
            return parse_callgrind(profile.read_text(errors="replace"), count)
