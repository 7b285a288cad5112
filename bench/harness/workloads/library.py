"""Routines of the standard library, beside the best-known Rust crates."""

import numpy as np

from ..workload import Arrays, Output, Workload, uniform


def sort_inputs(rng: np.random.Generator, n: int) -> Arrays:
    return {"keys": rng.integers(0, 2**32, n, np.uint32)}


def sort(keys: np.ndarray) -> Arrays:
    return {"sorted": np.sort(keys)}


def fft_inputs(rng: np.random.Generator, rows: int, length: int) -> Arrays:
    return {part: uniform(rng, -1, 1, rows, length) for part in ("re", "im")}


def fft(re: np.ndarray, im: np.ndarray) -> Arrays:
    spectrum = np.fft.fft(re + 1j * im)
    return {"spectrum_re": spectrum.real.copy(), "spectrum_im": spectrum.imag.copy()}


WORKLOADS = (
    Workload(
        "sort",
        {"full": (2**24,), "small": (100_003,)},
        sort_inputs,
        sort,
        {"sorted": Output(np.uint32)},
    ),
    Workload(
        "fft",
        {"full": (1024, 1024), "small": (37, 360)},
        fft_inputs,
        fft,
        {f"spectrum_{part}": Output(np.float32, atol=5e-5) for part in ("re", "im")},
        lambda v: int(5 * v["re"].size * np.log2(v["re"].shape[1])),
    ),
)
