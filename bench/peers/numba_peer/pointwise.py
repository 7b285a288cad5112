"""Workloads that treat every element alone."""

import numpy as np
from numba import njit, prange

from ..protocol import CORES, Run, empty
from .jit import Array, exp, f32, filling, inline, log, parallel, pieces, scratch, serial

CHUNK = 2**16
BATCH = 64
BURST = 8


@serial
def partial_dot(a: f32, x: Array, y: Array) -> f32:
    total = f32(0)
    for i in range(x.size):
        total += (a * x[i] + y[i]) * (x[i] - y[i])
    return total


@parallel
def whole_dot(a: f32, x: Array, y: Array) -> float:
    total = 0.0
    for c in prange(pieces(x.size, CHUNK)):
        total += partial_dot(a, x[c * CHUNK : (c + 1) * CHUNK], y[c * CHUNK : (c + 1) * CHUNK])
    return total


def dot_chain(a: f32, x: Array, y: Array) -> Run:
    return lambda: {"total": f32(whole_dot(a, x, y))}


@inline
def cnd(d: f32) -> f32:
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(d))
    high = (f32(1.330274429) * k - f32(1.821255978)) * k + f32(1.781477937)
    series = (high * k - f32(0.356563782)) * k + f32(0.31938153)
    tail = f32(0.3989422804) * k * series * exp(f32(-0.5) * d * d)
    return f32(1) - tail if d > 0 else tail


@parallel
def price(
    spot: Array, strike: Array, years: Array, rate: f32, volatility: f32, call: Array, put: Array
) -> None:
    drift = rate + f32(0.5) * volatility * volatility
    for i in prange(spot.size):
        s, k, t = spot[i], strike[i], years[i]
        spread = volatility * np.sqrt(t)
        d1 = (log(s / k) + drift * t) / spread
        discounted = k * exp(-rate * t)
        value = s * cnd(d1) - discounted * cnd(d1 - spread)
        call[i] = value
        put[i] = value + discounted - s


def black_scholes(spot: Array, strike: Array, years: Array, rate: f32, volatility: f32) -> Run:
    call, put = empty(spot.shape), empty(spot.shape)
    return filling(price, spot, strike, years, rate, volatility, call=call, put=put)


@njit(fastmath={"contract"})  # escaped points grow to infinity and NaN
def burst(re: Array, im: f32, x: Array, y: Array, counts: Array) -> np.int32:
    """Iterates a batch BURST times and returns its highest count."""
    highest = np.int32(0)
    for i in range(re.size):
        a, b, count = x[i], y[i], counts[i]
        for _ in range(BURST):
            count = np.int32(count + (a * a + b * b <= f32(4)))
            a, b = (re[i] - b * b) + a * a, (a + a) * b + im
        x[i], y[i], counts[i] = a, b, count
        highest = max(highest, count)
    return highest


@parallel
def escape(re: Array, im: Array, limit: int, counts: Array) -> None:
    for core in prange(CORES):
        x, y = scratch(1, BATCH)[0], scratch(1, BATCH)[0]
        for row in range(core, im.size, CORES):
            for left in range(0, re.size, BATCH):
                batch, c = counts[row, left : left + BATCH], re[left : left + BATCH]
                for i in range(c.size):
                    x[i], y[i], batch[i] = 0, 0, 0
                for done in range(BURST, limit + BURST, BURST):
                    if burst(c, im[row], x, y, batch) < done:
                        break
                for i in range(c.size):
                    batch[i] = min(batch[i], limit)


def mandelbrot(re: Array, im: Array, limit: np.int32) -> Run:
    return filling(escape, re, im, limit, counts=empty((im.size, re.size), np.int32))
