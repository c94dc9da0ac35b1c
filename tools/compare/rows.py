"""What is compared with what, and the target of each comparison."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from operator import methodcaller as run

from contenders import MIB, Bench, Sample
from programs import Failure

Contender = Callable[[Bench], Sample]

OURS = "redat"
TRANSPORTS = {"shm": "shm", "tcp": "TCP"}
SWEEP_SIZES = [8 << step for step in range(20)]
UNITS = {"latency": "µs", "rate": "/s", "bandwidth": "MiB/s"}
# A small message on shm takes as long as the cores are apart, so it needs many chances to find them close.
MANY_ROUNDS = 21
SHM_INSTRUCTIONS = {"post_send": 220, "post_receive": 110, "receive_completion": 350, "empty_dequeue": 100}


@dataclass(frozen=True)
class Row:
    """The limit is on our ratio to the best of the rivals, or on our figure if there are none."""

    name: str
    work: str
    unit: str
    ours: Contender
    rivals: dict[str, Contender] = field(default_factory=dict)
    limit: float | None = None
    shown: dict[str, Contender] = field(default_factory=dict)  # Beside them, and not judged against.
    place: str = "host"  # Or "veth" or "guest".
    rounds: int = 7
    size: int | None = None  # Set in a sweep, whose rows share a name.
    budget: dict[str, int] = field(default_factory=dict)  # Of instructions, by call.

    @property
    def contenders(self) -> dict[str, Contender]:
        return {OURS: self.ours} | self.rivals | self.shown

    @property
    def key(self) -> str:
        return self.name if self.size is None else f"{self.name}/{self.size}"

    @property
    def lower_is_better(self) -> bool:
        return self.unit in ("µs", "KiB", "instructions")

    def better(self, values: Iterable[float]) -> float:
        return min(values) if self.lower_is_better else max(values)


def ucx_test_for(test: str) -> str:
    return "tag_lat" if test == "latency" else "tag_bw"


def ucx(transport: str, test: str, size: int, count: int, ucx_test: str) -> dict[str, Contender]:
    return {f"{name} {ucx_test}": run("ucx", age, transport, test, size, count, "-t", ucx_test)
            for age, name in enumerate(("UCX", "older UCX"))}


def thread_safe_ucx(transport: str, test: str, count: int) -> dict[str, Contender]:
    return {"thread-safe UCX": run("ucx", 0, transport, test, 8, count, "-t", ucx_test_for(test), "-M", "multi")}


def sends(transport: str, test: str, size: int, count: int, *options: str) -> tuple[Contender, dict[str, Contender]]:
    rivals = ucx(transport, test, size, count, ucx_test_for(test))
    if test == "latency" and transport in TRANSPORTS:
        rivals["libfabric"] = run("libfabric", transport, size, count)
    return run("transfer", transport, test, size, count, *options), rivals


def writes(transport: str, count: int, wait: str, *options: str) -> Contender:
    return run("transfer", transport, "latency", 8, count, "-o", "write", "--wait", wait, *options)


def shm_rows() -> list[Row]:
    trips, messages = 200_000, 1_500_000
    cache_line = {"bare cache line": run("floor", "cache-line", trips)}
    return [
        Row("shm-latency", "shm, 8 B send, one way", "µs", *sends("shm", "latency", 8, trips), 1.15,
            thread_safe_ucx("shm", "latency", trips) | cache_line, rounds=MANY_ROUNDS),
        Row("shm-latency-4k", "shm, 4 KiB send, one way", "µs", *sends("shm", "latency", 4096, 50_000), 1.0,
            rounds=MANY_ROUNDS),
        Row("shm-rate", "shm, 8 B send rate", "/s", *sends("shm", "rate", 8, messages), 1.2,
            thread_safe_ucx("shm", "rate", messages), rounds=MANY_ROUNDS),
        Row("shm-rate-drained", "shm, 8 B send rate, each signalled, each window of 64 drained", "/s",
            *sends("shm", "rate", 8, messages, "--window", "64", "--signal-every", "1", "--drain"), 0.8,
            rounds=MANY_ROUNDS),
        Row("shm-bandwidth", "shm, 1 MiB send", "MiB/s", *sends("shm", "bandwidth", MIB, 1500), 1.5),
        Row("shm-write-polled", "shm, 8 B write, target polls memory and an EVD", "µs", writes("shm", trips, "poll"),
            {"redat's send": run("transfer", "shm", "latency", 8, trips)}, 1.15, rounds=MANY_ROUNDS),
        Row("shm-write", "shm, 8 B write to heap memory, target makes no calls", "µs", writes("shm", 30_000, "memory"),
            {"bare process_vm_writev": run("floor", "process-vm", 30_000)}, 1.25),
        Row("shm-write-shared", "shm, 8 B write to SHARED_VIRTUAL memory", "µs",
            writes("shm", trips, "memory", "--shared-memory"), ucx("shm", "latency", 8, trips, "ucp_put_lat"), 1.25,
            cache_line, rounds=MANY_ROUNDS),
    ]


def tcp_rows() -> list[Row]:
    return [
        Row("tcp-latency", "TCP, 8 B send, one way", "µs", *sends("tcp", "latency", 8, 10_000), 1.0,
            thread_safe_ucx("tcp", "latency", 10_000) | {"bare socket": run("floor", "tcp-latency", 10_000)}),
        Row("tcp-latency-1m", "TCP, 1 MiB send, one way", "µs", *sends("tcp", "latency", MIB, 200), 0.75),
        Row("tcp-rate", "TCP, 8 B send rate", "/s", *sends("tcp", "rate", 8, 50_000), 8.0),
        Row("tcp-bandwidth", "TCP, 1 MiB send", "MiB/s", *sends("tcp", "bandwidth", MIB, 600), 1.25),
        Row("tcp-write", "TCP, 8 B write, target makes no calls (UCX's polls)", "µs", writes("tcp", 5000, "memory"),
            ucx("tcp", "latency", 8, 5000, "ucp_put_lat"), 2.5),
        Row("tcp-overlap", "TCP, the second of 2 writes, when the sender then computes", "µs",
            run("overlap", "tcp", 2), {"a lone write": run("overlap", "tcp", 1)}, 3.0),
        Row("tcp-overlap-32", "TCP, the last of 32 such writes", "µs", run("overlap", "tcp", 32), limit=200),
        Row("tls-latency", "TCP with a key, 8 B send, one way", "µs", run("encrypted", "latency", 8, 10_000),
            {"redat without": run("transfer", "tcp", "latency", 8, 10_000)}, 1.3, rounds=MANY_ROUNDS),
        Row("tls-bandwidth", "TCP with a key, 1 MiB send", "MiB/s", run("encrypted", "bandwidth", MIB, 600),
            {"openssl speed": run("cipher")}, 0.6, {"bare cipher and socket": run("floor", "tcp-sealed", 600)},
            rounds=MANY_ROUNDS),
        Row("veth-latency", "TCP across veth, unprivileged, 8 B send, one way", "µs",
            *sends("veth", "latency", 8, 10_000), 1.0, place="veth"),
        Row("veth-bandwidth", "TCP across veth, unprivileged, 1 MiB send", "MiB/s",
            *sends("veth", "bandwidth", MIB, 600), 1.0, place="veth"),
    ]


def scale_rows(transport: str) -> list[Row]:
    label = TRANSPORTS[transport]
    latency = (transport, "latency", 8, 200_000 if transport == "shm" else 10_000)
    rate = (transport, "rate", 8, 2_000_000 if transport == "shm" else 1_000_000, "--one-process", "--threads")
    return [
        Row(f"{transport}-threads", f"{label}, 8 B send rate of 2 threads on one adapter", "/s",
            run("transfer", *rate, "2"), {"redat with 1 thread": run("transfer", *rate, "1")}, 1.7),
        Row(f"{transport}-connect", f"{label}, connections a second, 64 in flight", "/s",
            run("connect", transport, 2000), {"bare TCP connect": run("floor", "tcp-connect", 2000)}, 0.6),
        Row(f"{transport}-idle", f"{label}, 8 B send with 1,000 idle connections on the EVD", "µs",
            run("transfer", *latency, "--idle", "1000"), {"redat with none": run("transfer", *latency)}, 1.25,
            rounds=MANY_ROUNDS if transport == "shm" else 7),
        Row(f"{transport}-memory", f"{label}, resident memory per idle connection at 10,000, depth 16", "KiB",
            run("memory", transport, 10_000), limit=24, rounds=1),
    ]


def guest_rows() -> list[Row]:
    def beside_stock(method: str, count: int) -> tuple[Contender, dict[str, Contender]]:
        return run(method, "verbs", count), {"stock provider": run(method, "stock", count)}

    return [
        Row("verbs-latency", "verbs in the emulated guest, 8 B send, one way", "µs",
            *beside_stock("median_latency", 1500), 1.05, place="guest"),
        Row("verbs-connect", "verbs in the emulated guest, connections a second, 64 in flight", "/s",
            *beside_stock("connect", 128), 1.25, place="guest"),
        Row("verbs-instructions", "verbs", "instructions", *beside_stock("instructions", 500), place="guest", rounds=1),
    ]


def sweep_count(transport: str, test: str, size: int) -> int:
    """Every contender gets this count, which takes very roughly 30 ms."""
    microseconds, bytes_per_microsecond = (0.15, 8000) if transport == "shm" else (5, 4000)
    each = (microseconds + size / bytes_per_microsecond) * (3 if test == "latency" else 1)
    return max(round(30_000 / each), 30)


def sweep_rows(transport: str, test: str) -> list[Row]:
    return [Row(f"{transport}-sweep-{test}", f"{TRANSPORTS[transport]}, send {test}", UNITS[test],
                *sends(transport, test, size, sweep_count(transport, test, size)),
                1.1 if test == "latency" else 0.9, rounds=5, size=size) for size in SWEEP_SIZES]


def all_rows() -> list[Row]:
    rows = shm_rows() + tcp_rows()
    for transport, label in TRANSPORTS.items():
        rows += scale_rows(transport) + sweep_rows(transport, "latency") + sweep_rows(transport, "bandwidth")
        rows.append(Row(f"{transport}-instructions", label, "instructions", run("instructions", transport, 5000),
                        rounds=3, budget=SHM_INSTRUCTIONS if transport == "shm" else {}))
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
