"""The samples of a run, and the file that keeps them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from contenders import Sample
from programs import Failure
from rows import OURS, Row

FORMAT_VERSION = 1
# A sample's times for a cache line between the two CPUs, taken just before it and just after.
PROBES = ("line_before", "line_after")
SAME_DISTANCE = 1.5
FEWEST_ROUNDS = 5

# By row key, then by contender: one sample a round.
Samples = dict[str, dict[str, list[Sample]]]


@dataclass
class Results:
    setup: dict[str, str]  # The machine and the peers' versions.
    samples: Samples = field(default_factory=dict)
    measured: dict[str, str] = field(default_factory=dict)  # By row key: the date and the commit.

    def counted(self, row: Row, contender: str) -> list[Sample]:
        """The rounds in which the CPUs were at their usual near distance, or all if there are none."""
        samples = self.samples[row.key][contender]
        if row.plain:
            return samples
        probes = sorted(sample[probe] for rounds in self.samples[row.key].values() for sample in rounds
                        for probe in PROBES if probe in sample)
        if not probes:
            return samples
        near = probes[len(probes) // 4]  # Not the least, which may be from two threads of one core.
        return [sample for sample in samples
                if all(1 / SAME_DISTANCE <= sample[probe] / near <= SAME_DISTANCE for probe in PROBES)] or samples

    def figure(self, row: Row, contender: str = OURS, name: str = "value") -> float:
        """A neighbour can only slow a round, so this takes one of the best. Without probes, those may be luck."""
        samples = self.counted(row, contender)
        values = sorted((sample[name] for sample in samples), reverse=not row.lower_is_better)
        return values[len(values) // 8] if PROBES[0] in samples[0] and not row.plain else median(values)

    def at_distance(self, row: Row, contender: str, far: bool) -> float | None:
        """Of a loop. A few rounds may be luck."""
        found = [sample["value"] for sample in self.samples[row.key].get(contender, [])
                 if sample["far"] == far and sample["rounds"] >= FEWEST_ROUNDS]
        return found[0] if found else None

    def spread(self, row: Row) -> tuple[float, float]:
        values = [sample["value"] for sample in self.counted(row, OURS)]
        return min(values), max(values)

    def present(self, row: Row, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.samples.get(row.key, {}).get(name)]

    def to_beat(self, row: Row) -> float:
        return row.better(self.figure(row, name) for name in self.present(row, row.rivals))

    def score(self, row: Row) -> float:
        """The row's ratio."""
        if row.plain:
            return median(sample["value"] / sample["reference"] for sample in self.samples[row.key][OURS])
        return self.figure(row) / self.to_beat(row)

    def has(self, row: Row) -> bool:
        return bool(self.present(row, [OURS]) and (self.present(row, row.rivals) or not row.rivals))

    def encode(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self), separators=(",", ":")) + "\n"


def load(path: Path) -> Results:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["format_version"] != FORMAT_VERSION:
            raise Failure(f"{path} has format {document['format_version']!r}; this script reads {FORMAT_VERSION}")
        return Results(document["setup"], document["samples"], document["measured"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failure(f"cannot read {path}: {error!r}") from error
