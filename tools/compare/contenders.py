"""Runs one measurement of one program, with the same pinning, count and statistic for all.

A sample's "value" is microseconds one way (total time over twice the round trips), operations a second,
or MiB a second.
"""

import csv
import json
import re
import secrets
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from peers import Peer
from programs import Environment, Failure, client_output, free_port, output_of

Sample = dict[str, float]
Program = tuple[list[str], Environment]

MIB = 1 << 20
UCX_TRANSPORTS = {"shm": {"UCX_TLS": "posix,cma,self"}, "tcp": {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"},
                  "veth": {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "veth0"}}
FABRIC_PROVIDERS = {"shm": ["-p", "shm", "-e", "rdm"], "tcp": ["-p", "tcp", "-e", "msg", "-d", "lo"]}
ADAPTERS = {"shm": "redat-shm", "tcp": "redat-tcp", "veth": "redat-tcp-veth0", "verbs": "redat-verbs-ib0",
            "stock": "ofa-v2-ib0"}
# Inside scripts/netns-pair. With no capability, a program has no right that an ordinary user lacks.
FAR_HOST = "198.51.100.2"
ON_NEAR_HOST = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
ON_FAR_HOST = ["ip", "netns", "exec", "right", *ON_NEAR_HOST]
CALLS = {
    "post_send": "post a send",
    "post_write": "post a write",
    "post_receive": "post a receive",
    "send_completion": "send completion",
    "receive_completion": "receive completion",
    "empty_dequeue": "empty dequeue",
}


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


class Absent(Exception):
    """The peer is not installed."""


def peer_at(peers: list[Peer], age: int) -> Peer:
    if age >= len(peers):
        raise Absent
    return peers[age]


@dataclass(frozen=True)
class Bench:
    programs: Path
    client_cpu: int
    server_cpu: int
    ucx_peers: list[Peer] = field(default_factory=list)  # Both newest first.
    fabric_peers: list[Peer] = field(default_factory=list)
    settings: Environment = field(default_factory=dict)  # For datperf.

    def datperf(self, transport: str, *arguments: str) -> Sample:
        program = [str(self.programs / "datperf"), "-P", ADAPTERS[transport], "--quiet"]
        client = [*program, *arguments, "--json", "--cpus"]
        if transport == "veth":
            port = free_port(*ON_FAR_HOST)
            output = client_output(
                [*ON_FAR_HOST, *program, "-s", "--once", "--listen", FAR_HOST, f"--port={port}", "--cpus", str(self.server_cpu)],
                [*ON_NEAR_HOST, *client, str(self.client_cpu), "-h", FAR_HOST, f"--port={port}"], port, {})
        else:
            pinning = ([f"{self.client_cpu},{self.server_cpu}"] if "--one-process" in arguments
                       else [str(self.client_cpu), "--server-cpus", str(self.server_cpu)])
            output = output_of(client + pinning, dat_settings(transport) | self.settings)
        document = json.loads(output)
        if document["format_version"] != 1:
            raise Failure(f"datperf printed format {document['format_version']}, not 1")
        return dict(document["results"][0])

    def transfer(self, transport: str, test: str, size: int, count: int, *options: str) -> Sample:
        result = self.datperf(transport, test, "-b", str(size), "-B", str(count), "--warmup", warmup_for(count),
                              *options)
        if test == "latency":
            return {"value": result["mean_us"], "median": result["median_us"], "p99": result["p99_us"]}
        return {"value": result["operations_per_second" if test == "rate" else "mib_per_second"]}

    def encrypted(self, test: str, size: int, count: int) -> Sample:
        with tempfile.NamedTemporaryFile("w") as key:
            print(secrets.token_hex(32), file=key, flush=True)
            return replace(self, settings={"REDAT_KEY_FILE": key.name}).transfer("tcp", test, size, count)

    def median_latency(self, transport: str, count: int) -> Sample:
        """For the guest, where the emulator's pauses swamp a mean."""
        sample = self.transfer(transport, "latency", 8, count)
        return sample | {"value": sample["median"], "mean": sample["value"]}

    def connect(self, transport: str, count: int) -> Sample:
        return {"value": self.datperf(transport, "connect", "-B", str(count))["connects_per_second"]}

    def memory(self, transport: str, count: int) -> Sample:
        result = self.datperf(transport, "memory", "-B", str(count), "--depth", "16")
        return {"value": max(result["client_used_kib"], result["server_used_kib"])}

    def ucx(self, age: int, transport: str, test: str, size: int, count: int, *options: str) -> Sample:
        near, far, host = (ON_NEAR_HOST, ON_FAR_HOST, FAR_HOST) if transport == "veth" else ([], [], "127.0.0.1")
        port = free_port(*far)
        common = [peer_at(self.ucx_peers, age).program, "-p", str(port), "-c"]
        client = [*near, *common, str(self.client_cpu), *options, "-s", str(size), "-n", str(count),
                  "-w", warmup_for(count), "-f", "-v", host]
        server = [*far, *common, str(self.server_cpu)]
        result = parse_ucx(client_output(server, client, port, UCX_TRANSPORTS[transport]))
        return {"value": result["rate"] * size / MIB if test == "bandwidth" else result[test]}

    def libfabric(self, transport: str, size: int, count: int) -> Sample:
        port, peer = free_port(), peer_at(self.fabric_peers, 0)
        common = [peer.program, *FABRIC_PROVIDERS[transport], "-S", str(size), "-I", str(count)]
        server = ["taskset", "-c", str(self.server_cpu), *common, "-B", str(port)]
        client = ["taskset", "-c", str(self.client_cpu), *common, "-P", str(port), "127.0.0.1"]
        return {"value": parse_fabric(client_output(server, client, port, peer.settings))}

    def program(self, name: str, *words: str | int) -> list[str]:
        return [str(word) for word in (self.programs / f"compare-{name}", *words, self.client_cpu, self.server_cpu)]

    def loops(self, kind: str, transport: str) -> Program:
        return self.program("loops", kind, ADAPTERS[transport]), {}

    def ucx_loops(self, age: int, transport: str, **settings: str) -> Program:
        libraries = Path(peer_at(self.ucx_peers, age).program).resolve().parents[1] / "lib"
        return self.program("ucx-loops"), UCX_TRANSPORTS[transport] | {"LD_LIBRARY_PATH": str(libraries)} | settings

    def pattern(self, name: str, transport: str, amount: int, **settings: str) -> Sample:
        figure, reference = map(float, output_of(self.program("patterns", name, ADAPTERS[transport], amount), settings).split())
        return {"value": figure, "reference": reference}

    def overlap(self, transport: str, writes: int) -> Sample:
        median, p99 = map(float, output_of(self.program("overlap", ADAPTERS[transport], writes)).split())
        return {"value": median, "p99": p99}

    def floor(self, kind: str, count: int) -> Sample:
        return {"value": float(output_of(self.program("floor", kind, count)))}

    def distance(self) -> float:
        """A hypervisor moves the two CPUs about, which changes a small message's time severalfold."""
        return self.floor("cache-line", 10_000)["value"]

    def instructions(self, transport: str, count: int) -> Sample:
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder) / "profile"
            output_of(["valgrind", "--quiet", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no",
                       "--fair-sched=yes", f"--callgrind-out-file={profile}",
                       str(self.programs / "compare-calls"), ADAPTERS[transport], str(count)],
                      dat_settings(transport) | {"LD_BIND_NOW": "1"})
            return parse_callgrind(profile.read_text(errors="replace"), count)
