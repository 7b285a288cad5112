"""Routines of the standard library, beside the best-known Rust crates."""

from ..workload import Workload

WORKLOADS: tuple[Workload, ...] = ()
