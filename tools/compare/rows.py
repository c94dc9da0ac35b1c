"""What is compared with what."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from operator import methodcaller as run

from contenders import MIB, Bench, Program, Sample
from programs import Failure

Contender = Callable[[Bench], Sample]

OURS = "redat"
TRANSPORTS = {"shm": "shm", "tcp": "TCP"}
LOOP_SIZES = [8, 64, 512, 4 << 10, 16 << 10, 32 << 10, 64 << 10, 256 << 10, MIB, 4 * MIB]
# Two figures that differ little need many chances to find the cores at one distance.
MANY_ROUNDS = 15
LOOP_PASSES = 150


@dataclass(frozen=True)
class Loop:
    """A row that rounds.py measures."""

    name: str
    size: int
    used: bool
    programs: dict[str, Callable[[Bench], Program]]


@dataclass(frozen=True)
class Row:
    """Its ratio is to the best of the rivals."""

    name: str
    work: str
    unit: str
    ours: Contender | None
    rivals: dict[str, Contender] = field(default_factory=dict)
    shown: dict[str, Contender] = field(default_factory=dict)  # Beside them, and not in the ratio.
    place: str = "host"  # Or "loops", "veth" or "guest".
    rounds: int = 7
    loop: Loop | None = None
    plain: str | None = None  # Of a pattern: what its samples' "reference" is. The ratio is to that.

    @property
    def contenders(self) -> dict[str, Contender]:
        return ({OURS: self.ours} if self.ours else {}) | self.rivals | self.shown

    @property
    def key(self) -> str:
        return f"{self.name}/{self.loop.size}" if self.loop else self.name

    @property
    def lower_is_better(self) -> bool:
        return self.unit in ("µs", "KiB", "instructions", "segments")

    def better(self, values: Iterable[float]) -> float:
        return min(values) if self.lower_is_better else max(values)


def ucx_test_for(test: str) -> str:
    return "tag_lat" if test == "latency" else "tag_bw"


def ucx(transport: str, test: str, size: int, count: int, ucx_test: str) -> dict[str, Contender]:
    return {f"{name} {ucx_test}": run("ucx", age, transport, test, size, count, "-t", ucx_test)
            for age, name in enumerate(("UCX", "older UCX"))}


def sends(transport: str, test: str, size: int, count: int, *options: str) -> tuple[Contender, dict[str, Contender]]:
    rivals = ucx(transport, test, size, count, ucx_test_for(test))
    if test == "latency" and transport in TRANSPORTS:
        rivals["libfabric"] = run("libfabric", transport, size, count)
    return run("transfer", transport, test, size, count, *options), rivals


def writes(transport: str, count: int, wait: str, *options: str) -> Contender:
    return run("transfer", transport, "latency", 8, count, "-o", "write", "--wait", wait, *options)


def shm_rows() -> list[Row]:
    return [
        Row("shm-write", "shm, 8 B write to heap memory, target makes no calls", "µs", writes("shm", 30_000, "memory"),
            {"bare process_vm_writev": run("floor", "process-vm", 30_000)}, rounds=MANY_ROUNDS),
    ]


def tcp_rows() -> list[Row]:
    return [
        Row("tcp-latency", "TCP, 8 B send, one way", "µs", *sends("tcp", "latency", 8, 10_000),
            {"bare socket": run("floor", "tcp-latency", 10_000)}),
        Row("tcp-latency-1m", "TCP, 1 MiB send, one way", "µs", *sends("tcp", "latency", MIB, 200)),
        Row("tcp-rate", "TCP, 8 B send rate", "/s", *sends("tcp", "rate", 8, 50_000)),
        Row("tcp-bandwidth", "TCP, 1 MiB send", "MiB/s", *sends("tcp", "bandwidth", MIB, 600)),
        Row("tcp-write", "TCP, 8 B write, target makes no calls (UCX's polls)", "µs", writes("tcp", 10_000, "memory"),
            {"bare threads": run("floor", "tcp-passive", 10_000)}, ucx("tcp", "latency", 8, 5000, "ucp_put_lat")),
        Row("tcp-overlap", "TCP, the second of 2 writes, when the sender then computes", "µs",
            run("overlap", "tcp", 2), {"a lone write": run("overlap", "tcp", 1)}),
        Row("tcp-overlap-32", "TCP, the last of 32 such writes", "µs", run("overlap", "tcp", 32)),
        Row("tls-latency", "TCP with a key, 8 B send, one way", "µs", run("encrypted", "latency", 8, 10_000),
            {"redat without": run("transfer", "tcp", "latency", 8, 10_000)}, rounds=MANY_ROUNDS),
        Row("tls-bandwidth", "TCP with a key, 1 MiB send", "MiB/s", run("encrypted", "bandwidth", MIB, 600),
            {"redat without": run("transfer", "tcp", "bandwidth", MIB, 600)}),
        Row("veth-latency", "TCP across veth, unprivileged, 8 B send, one way", "µs",
            *sends("veth", "latency", 8, 10_000), place="veth"),
        Row("veth-bandwidth", "TCP across veth, unprivileged, 1 MiB send", "MiB/s",
            *sends("veth", "bandwidth", MIB, 600), place="veth"),
    ]


def scale_rows(transport: str) -> list[Row]:
    label = TRANSPORTS[transport]
    latency = (transport, "latency", 8, 200_000 if transport == "shm" else 10_000)
    rate = (transport, "rate", 8, 2_000_000 if transport == "shm" else 1_000_000, "--one-process", "--threads")
    return [
        Row(f"{transport}-threads", f"{label}, 8 B send rate of 2 threads on one adapter", "/s",
            run("transfer", *rate, "2"), {"redat with 1 thread": run("transfer", *rate, "1")}),
        Row(f"{transport}-connect", f"{label}, connections a second, 64 in flight", "/s",
            run("connect", transport, 2000), {"bare TCP connect": run("floor", "tcp-connect", 2000)}),
        Row(f"{transport}-idle", f"{label}, 8 B send with 1,000 idle connections on the EVD", "µs",
            run("transfer", *latency, "--idle", "1000"), {"redat with none": run("transfer", *latency)},
            rounds=MANY_ROUNDS if transport == "shm" else 7),
        Row(f"{transport}-memory", f"{label}, resident memory per idle connection at 10,000, depth 16", "KiB",
            run("memory", transport, 10_000), rounds=1),
    ]


def guest_rows() -> list[Row]:
    def beside_stock(method: str, count: int) -> tuple[Contender, dict[str, Contender]]:
        return run(method, "verbs", count), {"stock provider": run(method, "stock", count)}

    return [
        Row("verbs-latency", "verbs in the emulated guest, 8 B send, one way", "µs",
            *beside_stock("median_latency", 1500), place="guest"),
        Row("verbs-connect", "verbs in the emulated guest, connections a second, 64 in flight", "/s",
            *beside_stock("connect", 128), place="guest"),
        Row("verbs-instructions", "verbs", "instructions", *beside_stock("instructions", 500), place="guest", rounds=1),
    ]


def loop_rows(transport: str) -> list[Row]:
    programs: dict[str, Callable[[Bench], Program]] = {
        OURS: run("loops", "send", transport), "RDMA write": run("loops", "write", transport),
        "UCX": run("ucx_loops", 0, transport),
        "UCX, no rendezvous": run("ucx_loops", 0, transport, UCX_RNDV_THRESH="inf")}
    if transport == "tcp":
        programs |= {"older UCX": run("ucx_loops", 1, transport), "bare socket": run("loops", "socket", transport)}

    def row(name: str, work: str, unit: str, loop: str, size: int, used: bool = False) -> Row:
        return Row(f"{transport}-{name}", f"{TRANSPORTS[transport]}, {work}", unit, None, place="loops",
                   loop=Loop(loop, size, used, programs))

    return [*(row("ping-pong", "one way", "µs", "latency", size) for size in LOOP_SIZES),
            *(row("used", "one way, buffers written and read", "µs", "latency", size, True)
              for size in (4 << 10, 64 << 10, MIB)),
            *(row("stream", "stream", "/s" if size <= 64 else "MiB/s", "stream", size) for size in LOOP_SIZES)]


def pattern_rows(transport: str) -> list[Row]:
    def row(name: str, work: str, amount: int, plain: str, pattern: str = "", unit: str = "µs",
            **settings: str) -> Row:
        return Row(f"{transport}-{name}", f"{TRANSPORTS[transport]}, {work}", unit,
                   run("pattern", pattern or name, transport, amount, **settings), rounds=5, plain=plain)

    rows = [
        row("after-computing", "one way after 4 ms of computing", 4000, "steady"),
        row("bursts", "an exchange in bursts of 50 between phases of computing", 50, "steady"),
        row("beside-computing", "one way, beside 2 threads that compute on the same 2 cores", 2, "alone"),
        row("crowded-core", "a round of 16 polling ranks on one core", 16, "if they yield"),
        row("peers-300", "one way, 300 peers in turn on one EVD", 300, "200, in proportion", "many-peers"),
        row("peers-4000", "one way, 4,000 such peers", 4000, "200, in proportion", "many-peers"),
        row("whole-write", "a 32 KiB write", 32 << 10, "in pieces of 8 KiB"),
        row("new-endpoint", "an endpoint beside 2 polling threads and 4,000 connections", 4000, "beside 40"),
        row("registration", "1 MiB registered as before Linux 6.11, beside 4,000 connections", 4000, "beside 40",
            REDAT_PROCMAP_QUERY="off"),
    ]
    if transport == "tcp":
        rows.append(row("segments", "a write, when two EVDs are polled", 10_000, "one EVD", unit="segments"))
    return rows


def all_rows() -> list[Row]:
    rows = shm_rows() + tcp_rows()
    for transport, label in TRANSPORTS.items():
        rows += loop_rows(transport) + pattern_rows(transport) + scale_rows(transport)
        rows.append(Row(f"{transport}-instructions", label, "instructions", run("instructions", transport, 5000), rounds=1))
    return rows + guest_rows()


def select(patterns: list[str]) -> list[Row]:
    """A pattern is a row's name or key, with shell wildcards."""
    def matches(row: Row, pattern: str) -> bool:
        return fnmatchcase(row.name, pattern) or fnmatchcase(row.key, pattern)

    rows = all_rows()
    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            raise Failure(f"no row matches {pattern!r}: see --list")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns)]
