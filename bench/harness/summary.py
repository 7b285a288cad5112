"""Turns saved runs into the manual's table and chart."""

import json
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from .row import SUBJECT

PEER_NAMES = {"halide": "Halide", "jax": "JAX", "numba": "Numba", "numpy": "NumPy"}
ROW_HEIGHT, LABEL_WIDTH, PLOT_WIDTH, MARGIN = 22, 130, 520, 28
AHEAD, BEHIND, INK = "#2a7ab0", "#d1762b", "#24292f"


@dataclass(frozen=True)
class Line:
    """One workload, with the times of the first run and the speed-up of each."""

    workload: str
    peer: str
    peer_ms: float
    own_ms: float
    speedups: list[float]


def load(files: list[Path]) -> list[Line]:
    """The workloads that every run compared."""
    runs = [json.loads(file.read_text())["workloads"] for file in files]
    lines = []
    for name, first in runs[0].items():
        speedups = [run.get(name, {}).get("speedup") for run in runs]
        if all(speedups):
            peer = first["fastest_peer"]
            peer_ms, own_ms = (first["results"][who]["median_s"] * 1e3 for who in (peer, SUBJECT))
            lines.append(Line(name, PEER_NAMES.get(peer, peer), peer_ms, own_ms, speedups))
    if not lines:
        raise ValueError("no workload has a speed-up in every run")
    return lines


def table(lines: list[Line]) -> str:
    """In Markdown."""
    by_run = list(zip(*(line.speedups for line in lines), strict=True))
    later = [f"Run {number}" for number in range(2, len(by_run) + 1)]
    rows = [
        ["Workload", "Fastest peer", "Its time", "kenaz", "Speed-up", *later],
        ["---", "---", *["---:"] * (2 + len(by_run))],
    ]
    for line in lines:
        figures = [f"{figure:.2f}" for figure in (line.peer_ms, line.own_ms, *line.speedups)]
        rows.append([f"`{line.workload}`", line.peer, *figures])
    means = [f"**{statistics.geometric_mean(run):.2f}**" for run in by_run]
    rows.append(["Geometric mean", "", "", "", *means])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(lines: list[Line]) -> str:
    """In SVG: a bar for each workload's mean speed-up, and a dot for each run's."""
    every = [math.log2(speedup) for line in lines for speedup in line.speedups]
    low, high = math.floor(min(*every, -1)), math.ceil(max(*every, 1))
    width, bottom = LABEL_WIDTH + PLOT_WIDTH + MARGIN, MARGIN + ROW_HEIGHT * len(lines)

    def across(speedup: float) -> int:
        return round(LABEL_WIDTH + PLOT_WIDTH * (math.log2(speedup) - low) / (high - low))

    def text(x: int, y: int, anchor: str, words: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{words}</text>'

    parts = [text(across(1), 18, "middle", "Speed-up over the fastest peer")]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = INK if tick == 1 else "#d0d7de"
        parts.append(f'<path d="M{across(tick)} {MARGIN}V{bottom}" stroke="{colour}"/>')
        parts.append(text(across(tick), bottom + 16, "middle", f"{tick:g}"))
    means = [(statistics.geometric_mean(line.speedups), line) for line in lines]
    for row, (mean, line) in enumerate(sorted(means, key=lambda pair: -pair[0])):
        y, colour = MARGIN + ROW_HEIGHT * row + ROW_HEIGHT // 2, AHEAD if mean >= 1 else BEHIND
        parts.append(text(LABEL_WIDTH - 8, y + 4, "end", line.workload))
        bar = f"M{across(1)} {y}H{across(mean)}"
        parts.append(f'<path d="{bar}" stroke="{colour}" stroke-width="14"/>')
        parts += [f'<circle cx="{across(s)}" cy="{y}" r="2" fill="{INK}"/>' for s in line.speedups]
    size = f'width="{width}" height="{bottom + MARGIN}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    page = [opening, f'<rect {size} fill="white"/>', '<g font-size="13">', *parts, "</g></svg>"]
    return "\n".join(page) + "\n"
