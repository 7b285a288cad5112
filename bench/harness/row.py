"""Everything measured for one workload, and the figures derived from it."""

import statistics
from dataclasses import dataclass

from .contender import Result
from .floor import Floor

SUBJECT = "kenaz"


@dataclass(frozen=True)
class Row:
    workload: str
    results: dict[str, Result]
    """By peer name, and under SUBJECT."""
    floor: Floor | None

    @property
    def fastest_peer(self) -> str | None:
        times = {name: r.median_s for name, r in self.results.items() if r.median_s}
        times.pop(SUBJECT, None)
        return min(times, key=times.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        ours = self.results[SUBJECT].median_s
        theirs = self.results[self.fastest_peer].median_s if self.fastest_peer else None
        return theirs / ours if ours and theirs else None


@dataclass(frozen=True)
class Summary:
    geomean: float
    worst: float
    worst_workload: str
    compared: int


def summarise(rows: list[Row]) -> Summary | None:
    speedups = {row.workload: row.speedup for row in rows if row.speedup}
    if not speedups:
        return None
    worst = min(speedups, key=speedups.__getitem__)
    geomean = statistics.geometric_mean(speedups.values())
    return Summary(geomean, speedups[worst], worst, len(speedups))
