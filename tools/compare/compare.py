#!/usr/bin/python3
"""Measures redat beside UCX, libfabric, the bare machine and the stock provider, and writes docs/performance.md.

Ends with 0 if every measurement gave a figure.
"""

import argparse
import datetime
import json
import os
import platform
import re
import sys
import time
from contextlib import redirect_stderr, suppress
from pathlib import Path

import page
from contenders import Absent, Bench, Sample
from peers import find_libfabric, find_ucx
from programs import Failure, output_of, unwind_on_signals
from results import PROBES, Results, Samples, load
from rounds import measure_loops
from rows import LOOP_PASSES, Row, all_rows, select

ROOT = Path(__file__).resolve().parents[2]
PLACE_SECONDS = 1200
SAMPLES_MARK = "samples: "
LAUNCHERS = {"veth": [str(ROOT / "scripts/netns-pair")], "guest": [str(ROOT / "scripts/rxe-guest"), "--guest"]}


def say(text: str) -> None:
    print(f"compare: {text}", file=sys.stderr, flush=True)


def take_sample(bench: Bench, row: Row, name: str) -> Sample:
    if row.place == "guest" or row.plain or row.unit in ("KiB", "instructions"):
        return row.contenders[name](bench)
    before = bench.distance()
    return row.contenders[name](bench) | dict(zip(PROBES, (before, bench.distance())))


def measure(bench: Bench, rows: list[Row], rounds: int | None) -> Samples:
    """Every round visits every row, so that a slow spell of the machine costs each row one sample at most."""
    samples: Samples = {row.key: {} for row in rows}
    turns = {row.key: 1 if row.rounds == 1 else rounds or row.rounds for row in rows}
    total = max(turns.values(), default=0)
    for turn in range(total):
        start = time.monotonic()
        # A row with fewer rounds has them spread over the whole run.
        for row in (row for row in rows if row.key in samples and turn * turns[row.key] % total < turns[row.key]):
            try:
                # Nobody always goes first.
                for name in list(row.contenders)[::-1 if turn % 2 else 1]:
                    with suppress(Absent):
                        sample = {key: float(f"{value:.5g}") for key, value in take_sample(bench, row, name).items()}
                        samples[row.key].setdefault(name, []).append(sample)
            except Failure as failure:
                say(f"{row.key} failed: {failure}")
                del samples[row.key]
        say(f"round {turn + 1} of {total} took {time.monotonic() - start:.0f} s")
    return samples


def measure_in(place: str, arguments: argparse.Namespace, bench: Bench, rows: list[Row]) -> Samples:
    """Runs this script again there."""
    rows = [row for row in rows if row.place == place]
    if not rows or place == "host":
        return measure(bench, rows, arguments.rounds)
    if place == "loops":
        say("timing the loops")
        try:
            return measure_loops(bench, rows, arguments.rounds or LOOP_PASSES)
        except Failure as failure:
            say(f"the loops failed: {failure}")
            return {}
    say(f"moving to the {place}")
    command = [*LAUNCHERS[place], sys.executable, __file__, "--inside", "--programs", str(bench.programs),
               *([f"--rounds={arguments.rounds}"] if arguments.rounds else []), "--only", *(row.key for row in rows)]
    if place == "veth":
        command += ["--cpus", str(bench.client_cpu), str(bench.server_cpu),
                    *(f"--peers={prefix}" for prefix in arguments.peers)]
    try:
        output = output_of(command, {"GUEST_S": str(PLACE_SECONDS)}, PLACE_SECONDS + 300)
    except Failure as failure:
        say(f"the {place} failed: {failure}")
        return {}
    log, _, samples = output.partition(SAMPLES_MARK)
    sys.stderr.write(log)
    return dict(json.loads(samples))


def choose_cpus() -> list[int]:
    """The first two CPUs that are not threads of one core."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    cpus = list(cores.values()) if len(cores) > 1 else sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Failure("the two sides need a CPU each, and there is only one")
    return cpus[:2]


def answer_of(*command: str) -> str:
    try:
        return output_of(list(command)).strip()
    except Failure:
        return "unknown"


def describe_setup(bench: Bench) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    kind = "virtual machine" if re.search(r"\bhypervisor\b", cpuinfo) else "machine"
    machine = (f"{kind} with {os.cpu_count()} CPUs ({model[1] if model else platform.machine()}), Linux "
               f"{platform.release().split('-')[0]}; client on CPU {bench.client_cpu}, server on {bench.server_cpu}")
    stock = answer_of("dpkg-query", "-W", "-f", "${source:Upstream-Version}", "libdapl2")
    peers = [*(f"{name} {peer.version}" for name, peer in zip(("UCX", "older UCX"), bench.ucx_peers)),
             *(f"libfabric {peer.version}" for peer in bench.fabric_peers[:1]), f"stock uDAPL {stock}"]
    return {"Hardware": machine, "Peers": ", ".join(peers)}


def refuse_unfit_run(arguments: argparse.Namespace, rows: list[Row]) -> None:
    """The page promises default settings and enough rounds. Better to say so before the run than after."""
    page.split_page(arguments.page)
    needed = max(row.rounds for row in rows)
    if arguments.rounds and arguments.rounds < needed:
        raise Failure(f"the page needs at least {needed} rounds of these rows: raise --rounds, or add --no-write")
    settings = sorted({name for name in os.environ if name.startswith(("REDAT_", "DAPL_", "DAT_"))}
                      - {"REDAT_JOBS", "REDAT_WERROR"})
    if settings:
        raise Failure(f"the page shows default settings: unset {', '.join(settings)}, or add --no-write")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    parser.add_argument("--only", nargs="+", action="extend", metavar="ROW",
                        help="such as shm-stream, 'tcp-*' or shm-ping-pong/4096; the page keeps its other rows")
    parser.add_argument("--rounds", type=positive, metavar="N", help="default 5 to 15, by row, and 150 for the loops")
    parser.add_argument("--no-write", action="store_true", help="print the tables and leave the page alone")
    parser.add_argument("--list", action="store_true", help="name the rows")
    parser.add_argument("--render", action="store_true", help="measure nothing; write the page from its results")
    parser.add_argument("--cpus", nargs=2, type=int, metavar=("CLIENT", "SERVER"), help="default: two cores")
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin", metavar="DIR", help="default build/bin")
    parser.add_argument("--peers", type=lambda text: Path(text).resolve(), action="append", default=[], metavar="PREFIX",
                        help="where a UCX or libfabric is installed, beside the system's; may be repeated")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md", metavar="FILE",
                        help="results and plots go in a folder of the same name")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def compare(arguments: argparse.Namespace, rows: list[Row], stored: Path) -> None:
    for prefix in arguments.peers:
        if not any((prefix / part).exists() for part in ("bin/ucx_perftest", "lib/libfabric.so.1")):
            raise Failure(f"{prefix} holds neither bin/ucx_perftest nor lib/libfabric.so.1")
    client_cpu, server_cpu = arguments.cpus or choose_cpus()
    in_guest = arguments.inside and rows[0].place == "guest"
    peers = () if in_guest else (find_ucx(arguments.peers), find_libfabric(arguments.peers))
    bench = Bench(arguments.programs.resolve(), client_cpu, server_cpu, *peers)
    if arguments.inside:
        with redirect_stderr(sys.stdout):  # The caller reads only that, unless this script fails.
            samples = measure(bench, rows, arguments.rounds)
        print(SAMPLES_MARK + json.dumps(samples))
        return
    results = Results(describe_setup(bench))
    if not arguments.no_write:
        refuse_unfit_run(arguments, rows)
        if arguments.only and stored.exists():
            setup, results = results.setup, load(stored)
            if results.setup != setup:
                raise Failure("the page's other rows are from another set-up: run them all, or add --no-write")

    commit = answer_of("git", "-C", str(ROOT), "rev-parse", "--short", "HEAD")
    fresh: Samples = {}
    for place in ("loops", "host", *LAUNCHERS):
        fresh |= measure_in(place, arguments, bench, rows)
    results.samples |= fresh
    results.measured |= dict.fromkeys(fresh, f"{datetime.date.today()}, commit {commit}")
    print(page.tables(results, [row for row in rows if row.key in fresh]))
    if fresh and not arguments.no_write:
        page.replace_file(stored, results.encode())
        page.write_page(arguments.page, results, all_rows())
        say(f"wrote {arguments.page}")
    if failed := [row.key for row in rows if row.key not in fresh or not results.has(row)]:
        raise Failure(f"no figure for {' '.join(failed)}, or no peer to hold it against; measure them again with --only")


def main() -> int:
    unwind_on_signals()
    arguments = parse_arguments()
    stored = arguments.page.with_suffix("") / "results.json"
    try:
        rows = select(arguments.only or ["*"])
        if arguments.list:
            print("\n".join({row.name: f"{row.name:22} {row.work} ({row.unit})" for row in rows}.values()))
        elif arguments.render:
            page.write_page(arguments.page, load(stored), all_rows())
        else:
            compare(arguments, rows, stored)
    except (Failure, OSError) as failure:
        say(str(failure))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
