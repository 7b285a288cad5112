"""Routines of the standard library, beside the best-known Rust crates."""

import numpy as np

from ..workload import Arrays, Output, Workload


def sort_inputs(rng: np.random.Generator, n: int) -> Arrays:
    return {"keys": rng.integers(0, 2**32, n, np.uint32)}


def sort(keys: np.ndarray) -> Arrays:
    return {"sorted": np.sort(keys)}


WORKLOADS = (
    Workload(
        "sort",
        {"full": (2**24,), "small": (100_003,)},
        sort_inputs,
        sort,
        {"sorted": Output(np.uint32)},
    ),
)
