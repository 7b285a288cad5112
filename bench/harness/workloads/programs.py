"""Whole programs, from the examples."""

from ..workload import Workload

WORKLOADS: tuple[Workload, ...] = ()
