"""What a workload is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Output:
    """An output's element type and how far it may be from the reference.

    An element is right if |got - want| <= atol + rtol * |want|; the output is right if no more
    than the share `outliers` of its elements is wrong.
    """

    dtype: type[np.generic]
    rtol: float = 0.0
    atol: float = 0.0
    outliers: float = 0.0


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: Mapping[str, tuple[int, ...]]
    """For each scale, the arguments that `generate` takes after the random generator."""
    generate: Callable[..., Arrays]
    reference: Callable[..., Arrays]
    """Takes the inputs by name, floats widened to float64."""
    outputs: dict[str, Output]
    flops: Callable[[Arrays], int] = lambda _: 0
    """Floating-point operations, given the inputs and the reference outputs by name."""


def uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> np.ndarray:
    return rng.random(shape, np.float32) * np.float32(high - low) + np.float32(low)


def f32(value: float) -> np.ndarray:
    return np.array(value, np.float32)


def i32(value: int) -> np.ndarray:
    return np.array(value, np.int32)
