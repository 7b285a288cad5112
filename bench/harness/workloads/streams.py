"""Workloads over one long vector whose elements depend on each other."""

import numpy as np

from ..workload import Arrays, Output, Workload, i32, uniform

SIZES = {"full": (2**25,), "small": (100_003,)}


def scan_inputs(rng: np.random.Generator, n: int) -> Arrays:
    return {"x": rng.integers(-(2**31), 2**31, n, np.int32)}


def scan(x: np.ndarray) -> Arrays:
    return {"sums": np.cumsum(x, dtype=np.int64).astype(np.int32)}


def filter_inputs(rng: np.random.Generator, n: int) -> Arrays:
    x = uniform(rng, 0, 1, n)
    x[[0, -1]] = 0.5, 0.75  # the threshold itself goes, the last element stays
    return {"x": x}


def keep_large(x: np.ndarray) -> Arrays:
    return {"kept": x[x > 0.5]}


def mss_inputs(rng: np.random.Generator, n: int) -> Arrays:
    return {"x": rng.integers(-50, 51, n, np.int32)}


def mss(x: np.ndarray) -> Arrays:
    prefix = np.cumulative_sum(x, dtype=np.int64, include_initial=True)
    return {"best": np.asarray(np.max(prefix - np.minimum.accumulate(prefix)))}


def histogram_inputs(rng: np.random.Generator, n: int, bins: int) -> Arrays:
    return {"keys": rng.integers(0, bins, n, np.int32), "bins": i32(bins)}


def histogram(keys: np.ndarray, bins: np.ndarray) -> Arrays:
    return {"counts": np.bincount(keys, minlength=int(bins))}


WORKLOADS = (
    Workload("scan", SIZES, scan_inputs, scan, {"sums": Output(np.int32)}),
    Workload("filter", SIZES, filter_inputs, keep_large, {"kept": Output(np.float32)}),
    Workload("mss", SIZES, mss_inputs, mss, {"best": Output(np.int32)}),
    Workload(
        "histogram",
        {"full": (2**25, 1024), "small": (100_003, 251)},
        histogram_inputs,
        histogram,
        {"counts": Output(np.uint32)},
    ),
)
