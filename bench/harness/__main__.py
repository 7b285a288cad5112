"""Runs every contender on every workload."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from . import peers, report, summary
from .case import Case, prepare
from .contender import measure, measure_again, run_once
from .floor import best_of, floor_of, measure_machine
from .options import parse
from .row import SUBJECT, Row
from .subject import build_subject
from .workloads import WORKLOADS

Commands = dict[str, list[str]]


def check_all(cases: list[Case], commands: Commands) -> Iterator[Row]:
    for case in cases:
        yield Row(case.workload.name, {k: run_once(v, case) for k, v in commands.items()}, None)


def time_all(cases: list[Case], commands: Commands, rounds: int) -> Iterator[Row]:
    """A shared machine's speed drifts, so each floor uses the rates just before and after."""
    before = measure_machine()
    for case in cases:
        results = {name: measure(command, case) for name, command in commands.items()}
        for _ in range(rounds - 1):
            results = {name: measure_again(commands[name], case, r) for name, r in results.items()}
        after = measure_machine()
        yield Row(case.workload.name, results, floor_of(case, best_of(before, after)))
        before = after


def summarise(files: list[Path], chart: Path | None) -> int:
    try:
        lines = summary.load(files)
        if chart:
            chart.write_text(summary.chart(lines))
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"compare: cannot summarise these runs: {error}")
    print(summary.table(lines))
    return 0


def main() -> int:
    options = parse()
    if options.summarise:
        return summarise(options.summarise, options.chart)
    subject = options.subject or [build_subject()]
    commands = {peer: peers.command(peer, subject) for peer in options.peers} | {SUBJECT: subject}
    versions = {peer: peers.version(peer) for peer in options.peers}
    cases = [prepare(WORKLOADS[name], options.scale, options.seed) for name in options.only]

    print(", ".join(f"{peer} {version}" for peer, version in versions.items()) or "no peers")
    if options.scale == "small":
        print("small scale: only the checks mean anything")
    print(report.header(options.peers), flush=True)
    rows = []
    is_full = options.scale == "full"
    for row in time_all(cases, commands, options.rounds) if is_full else check_all(cases, commands):
        rows.append(row)
        print(report.row_line(row, options.peers), flush=True)
        for name, result in row.results.items():
            if result.is_fault:
                print(f"  {name} on {row.workload}: {result.detail}", file=sys.stderr)
    print("\n".join(report.footer(rows, options.peers)))

    if options.json:
        setup = {name: getattr(options, name) for name in ("seed", "scale", "rounds")}
        saved = setup | {"versions": versions} | report.as_json(rows)
        options.json.write_text(json.dumps(saved, indent=1) + "\n")
    return int(any(result.is_fault for row in rows for result in row.results.values()))


if __name__ == "__main__":
    sys.exit(main())
