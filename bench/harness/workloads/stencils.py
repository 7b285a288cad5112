"""Workloads that read a neighbourhood of each element of a grid."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..workload import Arrays, Output, Workload, f32, i32, uniform

Mode = Literal["clip", "wrap"]


def correlate(
    grid: np.ndarray, axis: int, weights: Sequence[float], mode: Mode = "clip"
) -> np.ndarray:
    """A centred stencil along one axis; `mode` is "clip" (clamp) or "wrap"."""
    first = np.arange(grid.shape[axis]) - len(weights) // 2
    terms = (w * grid.take(first + i, axis, mode=mode) for i, w in enumerate(weights))
    return np.asarray(sum(terms))


def separable(
    grid: np.ndarray, down: Sequence[float], across: Sequence[float], mode: Mode = "clip"
) -> np.ndarray:
    return correlate(correlate(grid, 1, across, mode), 0, down, mode)


def blur_inputs(rng: np.random.Generator, height: int, width: int) -> Arrays:
    return {"image": uniform(rng, 0, 1, height, width)}


def blur(image: np.ndarray) -> Arrays:
    weights = [w / 16 for w in (1, 4, 6, 4, 1)]
    return {"blurred": separable(image, weights, weights)}


def harris_inputs(rng: np.random.Generator, height: int, width: int) -> Arrays:
    return {"image": uniform(rng, 0, 1, height, width), "k": f32(rng.uniform(0.04, 0.06))}


def harris(image: np.ndarray, k: np.ndarray) -> Arrays:
    gx = separable(image, (1, 2, 1), (-1, 0, 1))
    gy = separable(image, (-1, 0, 1), (1, 2, 1))
    xx, yy, xy = (separable(p, (1, 1, 1), (1, 1, 1)) for p in (gx * gx, gy * gy, gx * gy))
    return {"response": xx * yy - xy * xy - k * (xx + yy) ** 2}


def hotspot_inputs(rng: np.random.Generator, height: int, width: int, steps: int) -> Arrays:
    return {
        "temp": uniform(rng, 20, 100, height, width),
        "power": uniform(rng, 0, 1, height, width),
        "cx": f32(rng.uniform(0.10, 0.12)),
        "cy": f32(rng.uniform(0.06, 0.08)),
        "cz": f32(rng.uniform(0.01, 0.02)),
        "ambient": f32(rng.uniform(20, 30)),
        "steps": i32(steps),
    }


def hotspot(
    temp: np.ndarray,
    power: np.ndarray,
    cx: np.ndarray,
    cy: np.ndarray,
    cz: np.ndarray,
    ambient: np.ndarray,
    steps: np.ndarray,
) -> Arrays:
    for _ in range(steps):
        padded = np.pad(temp, 1, mode="edge")
        across = padded[1:-1, :-2] + padded[1:-1, 2:] - 2 * temp
        down = padded[:-2, 1:-1] + padded[2:, 1:-1] - 2 * temp
        temp = temp + power + cx * across + cy * down + cz * (ambient - temp)
    return {"result": temp}


def life_inputs(rng: np.random.Generator, height: int, width: int, steps: int) -> Arrays:
    return {"cells": (rng.random((height, width)) < 0.35).astype(np.uint8), "steps": i32(steps)}


def life(cells: np.ndarray, steps: np.ndarray) -> Arrays:
    for _ in range(steps):
        neighbours = separable(cells, (1, 1, 1), (1, 1, 1), "wrap") - cells
        cells = ((neighbours == 3) | ((neighbours == 2) & (cells == 1))).astype(np.uint8)
    return {"result": cells}


WORKLOADS = (
    Workload(
        "blur",
        {"full": (4096, 4096), "small": (131, 203)},
        blur_inputs,
        blur,
        {"blurred": Output(np.float32, atol=1e-5)},
        lambda v: 12 * v["image"].size,
    ),
    Workload(
        "harris",
        {"full": (3072, 5120), "small": (131, 203)},
        harris_inputs,
        harris,
        {"response": Output(np.float32, rtol=1e-4, atol=1e-3)},
        lambda v: 30 * v["image"].size,
    ),
    Workload(
        "hotspot",
        {"full": (2048, 2048, 50), "small": (131, 203, 13)},
        hotspot_inputs,
        hotspot,
        {"result": Output(np.float32, rtol=2e-5)},
        lambda v: 8 * v["temp"].size * int(v["steps"]),
    ),
    Workload(
        "life",
        {"full": (2048, 2048, 50), "small": (131, 203, 13)},
        life_inputs,
        life,
        {"result": Output(np.uint8)},
    ),
)
