"""Times the loops of loops.h in rounds of about a millisecond, each contender by turns.

A hypervisor moves the two CPUs about, which changes a small message's time severalfold. So a round is classed by a
bare cache line's time before and after it, and counts only if both say that the cores were near, or both far.
"""

import random
import select
from collections import defaultdict
from contextlib import ExitStack, suppress
from statistics import median

from contenders import MIB, Absent, Bench, Program, Sample
from programs import DEADLINE_SECONDS, Failure, finish, started
from rows import Loop, Row

FAR_NANOSECONDS = 150
ROUND_NANOSECONDS = 1e6
# Where a process's memory happens to lie moves its figures by a twentieth.
PROCESSES = 3


class Driver:
    def __init__(self, stack: ExitStack, program: Program) -> None:
        self.command, settings = program
        self.process = stack.enter_context(started(self.command, settings, with_input=True))

    def run(self, loop: Loop, count: int) -> list[float]:
        """The nanoseconds for a message, and for the two probes."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            print(loop.name, loop.size, count, "used" if loop.used else "untouched", file=self.process.stdin, flush=True)
        ready = select.select([self.process.stdout], [], [], DEADLINE_SECONDS)[0]
        answer = self.process.stdout.readline() if ready else ""
        try:
            each, before, after = map(float, answer.split())
        except ValueError:
            finish(self.process, self.command, 1)
            raise Failure(f"{self.command[0]} answered {answer!r}") from None
        return [each, before, after]


def in_unit(row: Row, nanoseconds: float) -> float:
    assert row.loop
    return {"µs": nanoseconds / 1e3, "/s": 1e9 / nanoseconds, "MiB/s": row.loop.size / MIB * 1e9 / nanoseconds}[row.unit]


def measure_loops(bench: Bench, rows: list[Row], passes: int) -> dict[str, dict[str, list[Sample]]]:
    """For each row and contender, one sample for each distance: the median of its rounds."""
    times: dict[tuple[str, str, bool], list[float]] = defaultdict(list)
    counts: dict[tuple[str, str], int] = {}
    chance = random.Random(1)
    with ExitStack() as stack:
        drivers: dict[str, list[Driver]] = {}
        turns = []
        for row in rows:
            assert row.loop
            for name, describe in row.loop.programs.items():
                with suppress(Absent):
                    program = describe(bench)
                    if repr(program) not in drivers:
                        drivers[repr(program)] = [Driver(stack, program) for _ in range(PROCESSES)]
                    turns.append((row.key, row.loop, name, drivers[repr(program)]))
        for index in range(passes + 1):  # The first only finds the counts.
            for key, loop, name, choices in sorted(turns, key=lambda turn: (turn[0], chance.random())):
                each, *probes = choices[index % PROCESSES].run(loop, counts.get((key, name), 4))
                counts[key, name] = max(3, int(ROUND_NANOSECONDS / each))
                if index > 0 and len(far := {probe >= FAR_NANOSECONDS for probe in probes}) == 1:
                    times[key, name, far.pop()].append(each)
    samples: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    by_key = {row.key: row for row in rows}
    for (key, name, is_far), found in sorted(times.items()):
        value = float(f"{in_unit(by_key[key], median(found)):.5g}")
        samples[key][name].append({"value": value, "far": int(is_far), "rounds": len(found)})
    return {key: dict(found) for key, found in samples.items()}
