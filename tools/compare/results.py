"""The samples of a run, and the file that keeps them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from contenders import Failure, Sample
from rows import OURS, Row

FORMAT_VERSION = 1

# By row key, then by contender: one sample a round.
Samples = dict[str, dict[str, list[Sample]]]


@dataclass
class Results:
    setup: dict[str, str]  # The machine and the peers' versions.
    samples: Samples = field(default_factory=dict)
    measured: dict[str, str] = field(default_factory=dict)  # By row key: the date and the commit.

    def median(self, row: Row, contender: str = OURS, figure: str = "value") -> float:
        return statistics.median(sample[figure] for sample in self.samples[row.key][contender])

    def spread(self, row: Row) -> tuple[float, float]:
        values = [sample["value"] for sample in self.samples[row.key][OURS]]
        return min(values), max(values)

    def score(self, row: Row) -> float:
        """What the row's limit applies to."""
        references = list(row.contenders)[1:]
        return self.median(row) / (self.median(row, references[0]) if references else 1)

    def met(self, row: Row) -> bool:
        if row.limit is None:
            return True
        return self.score(row) <= row.limit if row.lower_is_better else self.score(row) >= row.limit

    def has(self, row: Row) -> bool:
        return set(row.contenders) <= set(self.samples.get(row.key, {}))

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
