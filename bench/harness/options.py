"""The command line."""

import argparse
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

from .peers import CRANELIFT, PEERS
from .workloads import SUITES, WORKLOADS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="compare", description="Times kenaz against tuned peers and checks every result."
    )
    add = parser.add_argument
    add("--subject", type=shlex.split, metavar="CMD", help="run this, not a fresh kenaz-bench")
    add("--suite", choices=SUITES, default="core", help="the workloads (default core)")
    add(
        "--only",
        type=_names_from(WORKLOADS),
        metavar="A,B",
        help=f"workloads, in place of a suite: {', '.join(WORKLOADS)}",
    )
    add(
        "--peers",
        type=_names_from([*PEERS, CRANELIFT]),
        default=list(PEERS),
        metavar="P,Q",
        help=f"peers (default all, '' for none): {', '.join(PEERS)}; "
        f"or {CRANELIFT}, which is the subject with no C compiler",
    )
    add("--seed", type=int, default=0, metavar="N", help="seed of the inputs (default 0)")
    add(
        "--rounds", type=int, default=1, metavar="N", help="turns for each program; its best counts"
    )
    add("--scale", choices=("small", "full"), default="full", help="small: for correctness only")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to FILE")
    add("--summarise", type=Path, nargs="+", metavar="FILE", help="tabulate saved runs instead")
    add("--chart", type=Path, metavar="FILE", help="with --summarise, also draw them as SVG")
    options = parser.parse_args()
    if options.chart and not options.summarise:
        parser.error("--chart needs --summarise")
    if options.seed < 0:
        parser.error("--seed must not be negative")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.only is None:
        options.only = SUITES[options.suite]
    if not options.only:
        parser.error("nothing to run")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: no directory {options.json.parent}")
    return options


def _names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        names = list(dict.fromkeys(filter(None, text.split(","))))
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(
                f"unknown: {', '.join(unknown)} (choose from {', '.join(known)})"
            )
        return names

    return split
