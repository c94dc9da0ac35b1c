"""What is compared with what, and the target of each comparison."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from operator import methodcaller as run

from contenders import MIB, Bench, Failure, Sample

Contender = Callable[[Bench], Sample]

OURS = "redat"
TRANSPORTS = {"shm": "shm", "tcp": "TCP"}
SWEEP_SIZES = [8 << step for step in range(20)]
UNITS = {"latency": "µs", "rate": "/s", "bandwidth": "MiB/s"}


@dataclass(frozen=True)
class Row:
    """Our figure comes first among the contenders. The limit is on its ratio to the second, if there is one."""

    name: str
    work: str
    unit: str
    contenders: dict[str, Contender]
    limit: float | None = None
    guest: bool = False
    rounds: int = 5
    size: int | None = None  # Set in a sweep, whose rows share a name.

    @property
    def key(self) -> str:
        return self.name if self.size is None else f"{self.name}/{self.size}"

    @property
    def lower_is_better(self) -> bool:
        return self.unit in ("µs", "KiB")


def sends(transport: str, test: str, size: int, count: int) -> dict[str, Contender]:
    ucx_test = "tag_lat" if test == "latency" else "tag_bw"
    return {OURS: run("transfer", transport, test, size, count),
            f"UCX {ucx_test}": run("ucx", transport, test, size, count, ucx_test)}


def writes(transport: str, count: int, *options: str) -> Contender:
    return run("transfer", transport, "latency", 8, count, "-o", "write", "--wait", "memory", *options)


def ucx_puts(transport: str, count: int) -> dict[str, Contender]:
    return {"UCX ucp_put_lat": run("ucx", transport, "latency", 8, count, "ucp_put_lat")}


def shm_rows() -> list[Row]:
    cache_line = {"bare cache line": run("floor", "cache-line", 500_000)}
    return [
        Row("shm-latency", "shm, 8 B send, one way", "µs",
            sends("shm", "latency", 8, 500_000) | {"libfabric": run("libfabric", "shm", 8, 500_000)} | cache_line,
            0.85),
        Row("shm-rate", "shm, 8 B send rate", "/s", sends("shm", "rate", 8, 3_000_000), 1.5),
        Row("shm-bandwidth", "shm, 1 MiB send", "MiB/s", sends("shm", "bandwidth", MIB, 2000), 1.15),
        Row("shm-write", "shm, 8 B write to heap memory, target makes no calls", "µs",
            {OURS: writes("shm", 100_000), "bare process_vm_writev": run("floor", "process-vm", 100_000)}, 1.25),
        Row("shm-write-shared", "shm, 8 B write to SHARED_VIRTUAL memory", "µs",
            {OURS: writes("shm", 500_000, "--shared-memory")} | ucx_puts("shm", 500_000) | cache_line, 1.25),
    ]


def tcp_rows() -> list[Row]:
    others = {"libfabric": run("libfabric", "tcp", 8, 15_000), "bare socket": run("floor", "tcp-latency", 15_000)}
    return [
        Row("tcp-latency", "TCP, 8 B send, one way", "µs", sends("tcp", "latency", 8, 15_000) | others, 1.0),
        Row("tcp-rate", "TCP, 8 B send rate", "/s", sends("tcp", "rate", 8, 100_000), 4.0),
        Row("tcp-bandwidth", "TCP, 1 MiB send", "MiB/s", sends("tcp", "bandwidth", MIB, 1000), 1.0),
        Row("tcp-write", "TCP, 8 B write, target makes no calls (UCX's polls)", "µs",
            {OURS: writes("tcp", 5000)} | ucx_puts("tcp", 5000), 2.5),
    ]


def scale_rows(transport: str) -> list[Row]:
    label = TRANSPORTS[transport]
    latency = (transport, "latency", 8, 500_000 if transport == "shm" else 15_000)
    rate = (transport, "rate", 8, 3_000_000 if transport == "shm" else 1_000_000, "--one-process", "--threads")
    return [
        Row(f"{transport}-threads", f"{label}, 8 B send rate of 2 threads on one adapter", "/s",
            {OURS: run("transfer", *rate, "2"), "redat with 1 thread": run("transfer", *rate, "1")}, 1.7),
        Row(f"{transport}-connect", f"{label}, connections a second, 64 in flight", "/s",
            {OURS: run("connect", transport, 3000), "bare TCP connect": run("floor", "tcp-connect", 3000)}, 0.6),
        Row(f"{transport}-idle", f"{label}, 8 B send with 1,000 idle connections on the EVD", "µs",
            {OURS: run("transfer", *latency, "--idle", "1000"), "redat with none": run("transfer", *latency)}, 1.25),
        Row(f"{transport}-memory", f"{label}, resident memory per idle connection at 10,000, depth 16", "KiB",
            {OURS: run("memory", transport, 10_000)}, 24),
    ]


def guest_rows() -> list[Row]:
    sides = {OURS: "verbs", "stock provider": "stock"}
    return [
        Row("verbs-latency", "verbs in the emulated guest, 8 B send, one way", "µs",
            {name: run("median_latency", side, 1500) for name, side in sides.items()}, 1.15, True, 7),
        Row("verbs-connect", "verbs in the emulated guest, connections a second, 64 in flight", "/s",
            {name: run("connect", side, 128) for name, side in sides.items()}, 1.25, True, 7),
        Row("verbs-instructions", "verbs", "instructions",
            {name: run("instructions", side, 500) for name, side in sides.items()}, guest=True, rounds=1),
    ]


def sweep_count(transport: str, test: str, size: int) -> int:
    """Both contenders get this count, which takes very roughly 50 ms."""
    microseconds, bytes_per_microsecond = (0.15, 8000) if transport == "shm" else (5, 4000)
    each = (microseconds + size / bytes_per_microsecond) * (3 if test == "latency" else 1)
    return max(round(50_000 / each), 40)


def sweep_rows(transport: str, test: str) -> list[Row]:
    return [Row(f"{transport}-sweep-{test}", f"{TRANSPORTS[transport]}, send {test}", UNITS[test],
                sends(transport, test, size, sweep_count(transport, test, size)),
                1.1 if test == "latency" else 0.9, size=size) for size in SWEEP_SIZES]


def all_rows() -> list[Row]:
    rows = shm_rows() + tcp_rows()
    for transport, label in TRANSPORTS.items():
        rows += scale_rows(transport) + sweep_rows(transport, "latency") + sweep_rows(transport, "bandwidth")
        rows.append(Row(f"{transport}-instructions", label, "instructions",
                        {OURS: run("instructions", transport, 5000)}, rounds=1))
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
