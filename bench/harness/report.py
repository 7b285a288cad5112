"""Formats the measurements as a table and as JSON."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict

from .contender import Result, Status
from .floor import Machine
from .row import SUBJECT, Row, summarise

MARKS = {Status.ABSENT: "-", Status.WRONG: "WRONG", Status.FAILED: "FAILED"}


def machine_line(machines: list[Machine]) -> str:
    """The range of each rate over the run, which shows how steady the machine was."""

    def span(field: str) -> str:
        rates = [getattr(machine, field) / 1e9 for machine in machines]
        return f"{min(rates):.0f}-{max(rates):.0f}"

    return (
        f"{machines[0].threads} threads: read {span('read_bytes_per_s')} GB/s, "
        f"copy {span('copy_bytes_per_s')} GB/s, f32 FMA {span('flops_per_s')} GFLOP/s"
    )


def header(peers: list[str]) -> str:
    return _line("median ms", [*peers, "fastest", "floor", SUBJECT, "speed-up"])


def row_line(row: Row, peers: list[str]) -> str:
    cells = [_time(row.results[peer]) for peer in peers]
    cells.append(row.fastest_peer or "-")
    cells.append(_number(row.floor.seconds * 1e3 if row.floor else None))
    cells.append(_time(row.results.get(SUBJECT)))
    cells.append(_number(row.speedup))
    return _line(row.workload, cells)


def footer(rows: list[Row], peers: list[str]) -> Iterator[str]:
    for label, pick in (("first call, median", statistics.median), ("first call, worst", max)):
        cells = []
        for name in [*peers, None, None, SUBJECT]:
            results = [row.results[name] for row in rows if name in row.results]
            latencies = [r.compile_s * 1e3 for r in results if r.compile_s is not None]
            cells.append(f"{pick(latencies):.0f}" if latencies else "")
        yield _line(label, cells)
    if machines := [row.floor.machine for row in rows if row.floor]:
        yield machine_line(machines)
    faults = sum(result.is_fault for row in rows for result in row.results.values())
    suffix = f"; {faults} WRONG or FAILED" if faults else ""
    if summary := summarise(rows):
        yield (
            f"speed-up on {summary.compared} of {len(rows)} workloads: "
            f"geometric mean {summary.geomean:.2f}, "
            f"worst {summary.worst:.2f} ({summary.worst_workload}){suffix}"
        )
    else:
        yield f"speed-up: nothing to compare{suffix}"


def as_json(rows: list[Row]) -> dict[str, object]:
    summary = summarise(rows)
    workloads = {
        row.workload: {
            "results": {k: asdict(r) | {"median_s": r.median_s} for k, r in row.results.items()},
            "fastest_peer": row.fastest_peer,
            "floor": row.floor and asdict(row.floor),
            "speedup": row.speedup,
        }
        for row in rows
    }
    return {"workloads": workloads, "summary": summary and asdict(summary)}


def _line(label: str, cells: list[str]) -> str:
    return (f"{label:<18}" + "".join(f"{cell:>10}" for cell in cells)).rstrip()


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _time(result: Result | None) -> str:
    if result is None:
        return "-"
    return MARKS[result.status] if result.median_s is None else _number(result.median_s * 1e3)
