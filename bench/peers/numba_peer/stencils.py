"""Stencils, fused by sliding down parallel strips with rings of rows."""

import numpy as np
from numba import prange

from ..protocol import CORES, Run, empty
from .jit import Array, f32, filling, inline, parallel, scratch, serial, stream

DEPTH = 10
"""Time steps taken in one pass over memory."""


@inline
def clamp(i: int, n: int) -> int:
    return min(max(i, 0), n - 1)


@inline
def strip(core: int, height: int) -> tuple[np.int64, np.int64]:
    return np.int64(core) * height // CORES, (np.int64(core) + 1) * height // CORES


@inline
def gaussian(a: f32, b: f32, c: f32, d: f32, e: f32) -> f32:
    return (a + e) * f32(0.0625) + (b + d) * f32(0.25) + c * f32(0.375)


@serial
def blur_row(image: Array, y: int, line: Array, out: Array) -> None:
    height, width = image.shape
    a, b, c = image[clamp(y - 2, height)], image[clamp(y - 1, height)], image[y]
    d, e = image[clamp(y + 1, height)], image[clamp(y + 2, height)]
    for x in range(width):
        line[x + 16] = gaussian(a[x], b[x], c[x], d[x], e[x])
    line[14] = line[15] = line[16]
    line[width + 16] = line[width + 17] = line[width + 15]
    for x in range(width):
        out[x] = gaussian(line[x + 14], line[x + 15], line[x + 16], line[x + 17], line[x + 18])


@parallel
def blur_image(image: Array, blurred: Array) -> None:
    height, width = image.shape
    for core in prange(CORES):
        line, out = scratch(1, width + 18)[0], scratch(1, width)[0]
        top, bottom = strip(core, height)
        for y in range(top, bottom):
            blur_row(image, y, line, out)
            stream(out, blurred[y], image[clamp(y + 3, height)])


def blur(image: Array) -> Run:
    return filling(blur_image, image, blurred=empty(image.shape))


@inline
def heat(t: f32, across: f32, down: f32, power: f32, c: tuple[f32, ...]) -> f32:
    return power + c[0] + c[1] * t + c[2] * across + c[3] * down


@serial
def heat_row(n: Array, t: Array, s: Array, power: Array, c: tuple[f32, ...], out: Array) -> None:
    """Rows hold their element x at 16 + x, with a copy of each end next to it."""
    width = power.size
    for x in range(width):
        out[x + 16] = heat(t[x + 16], t[x + 15] + t[x + 17], n[x + 16] + s[x + 16], power[x], c)
    out[15], out[width + 16] = out[16], out[width + 15]


@serial
def copy(source: Array, target: Array) -> None:
    for x in range(source.size):
        target[x] = source[x]


@parallel
def heat_pass(temp: Array, power: Array, c: tuple[f32, ...], depth: int, result: Array) -> None:
    """A wavefront: each step trails the one before it by a row."""
    height, width = temp.shape
    for core in prange(CORES):
        top, bottom = strip(core, height)
        rings = scratch(3 * depth + 3, (width + 47) // 16 * 16)
        for front in range(max(top - depth, 0), bottom + depth):
            if front < height:
                row = rings[front % 3]
                copy(temp[front], row[16:])
                row[15], row[width + 16] = row[16], row[width + 15]
            for step in range(1, depth + 1):
                y, ring = front - step, 3 * step - 3
                if max(top - depth + step, 0) <= y < height:
                    n, s = (
                        rings[ring + clamp(y - 1, height) % 3],
                        rings[ring + clamp(y + 1, height) % 3],
                    )
                    heat_row(n, rings[ring + y % 3], s, power[y], c, rings[ring + 3 + y % 3])
            y = front - depth
            if y >= top:
                upcoming = temp[clamp(front + 1, height)]
                stream(rings[3 * depth + y % 3, 16 : 16 + width], result[y], upcoming)


def hotspot(
    temp: Array, power: Array, cx: f32, cy: f32, cz: f32, ambient: f32, steps: np.int32
) -> Run:
    c = (cz * ambient, 1 - 2 * (cx + cy) - cz, cx, cy)
    grids = empty(temp.shape), empty(temp.shape)

    def run() -> dict[str, Array]:
        current = temp
        for i, done in enumerate(range(0, steps, DEPTH)):
            heat_pass(current, power, c, min(DEPTH, int(steps) - done), grids[i % 2])
            current = grids[i % 2]
        return {"result": current}

    return run


@inline
def sobel(a: f32, b: f32, c: f32) -> f32:
    return a + f32(2) * b + c


@serial
def gradient_row(image: Array, y: int, sums: Array, diffs: Array, gx: Array, gy: Array) -> None:
    height, width = image.shape
    n, c, s = image[clamp(y - 1, height)], image[y], image[clamp(y + 1, height)]
    for x in range(width):
        sums[x + 16], diffs[x + 16] = sobel(n[x], c[x], s[x]), s[x] - n[x]
    for row in (sums, diffs):
        row[15], row[width + 16] = row[16], row[width + 15]
    for x in range(width):
        gx[x] = sums[x + 17] - sums[x + 15]
        gy[x] = sobel(diffs[x + 15], diffs[x + 16], diffs[x + 17])


@serial
def response_row(rows: Array, n: int, c: int, s: int, k: f32, out: Array) -> None:
    """Rows 0-2 are the ring of gx, 3-5 that of gy, and 6-8 are free."""
    width = out.size
    a0, a1, a2, b0, b1, b2 = rows[n], rows[c], rows[s], rows[3 + n], rows[3 + c], rows[3 + s]
    xx, yy, xy = rows[6], rows[7], rows[8]
    for x in range(width):
        u0, u1, u2, v0, v1, v2 = a0[x], a1[x], a2[x], b0[x], b1[x], b2[x]
        xx[x + 16] = u0 * u0 + u1 * u1 + u2 * u2
        yy[x + 16] = v0 * v0 + v1 * v1 + v2 * v2
        xy[x + 16] = u0 * v0 + u1 * v1 + u2 * v2
    for row in (xx, yy, xy):
        row[15], row[width + 16] = row[16], row[width + 15]
    for x in range(width):
        a = xx[x + 15] + xx[x + 16] + xx[x + 17]
        b = yy[x + 15] + yy[x + 16] + yy[x + 17]
        m = xy[x + 15] + xy[x + 16] + xy[x + 17]
        out[x] = a * b - m * m - k * (a + b) * (a + b)


@parallel
def harris_image(image: Array, k: f32, response: Array) -> None:
    height, width = image.shape
    for core in prange(CORES):
        top, bottom = strip(core, height)
        rows, out = scratch(9, (width + 47) // 16 * 16), scratch(1, width)[0]
        ahead = max(top - 1, 0)
        for y in range(top, bottom):
            north, south = clamp(y - 1, height), clamp(y + 1, height)
            while ahead <= south:
                gradient_row(image, ahead, rows[6], rows[7], rows[ahead % 3], rows[3 + ahead % 3])
                ahead += 1
            response_row(rows, north % 3, y % 3, south % 3, k, out)
            stream(out, response[y], image[clamp(y + 3, height)])


def harris(image: Array, k: f32) -> Run:
    return filling(harris_image, image, k, response=empty(image.shape))


@serial
def life_row(n: Array, c: Array, s: Array, sums: Array, out: Array) -> None:
    width = out.size
    for x in range(width):
        sums[x + 64] = n[x] + c[x] + s[x]
    sums[63], sums[width + 64] = sums[width + 63], sums[64]
    for x in range(width):
        neighbours = np.uint8(sums[x + 63] + sums[x + 64] + sums[x + 65] - c[x])
        out[x] = np.uint8(neighbours | c[x]) == 3


@parallel
def life_step(cells: Array, result: Array) -> None:
    height, width = cells.shape
    for core in prange(CORES):
        sums = scratch(1, width // 4 + 18)[0].view(np.uint8)
        top, bottom = strip(core, height)
        for y in range(top, bottom):
            life_row(cells[y - 1], cells[y], cells[y + 1 - height], sums, result[y])


def life(cells: Array, steps: np.int32) -> Run:
    grids = empty(cells.shape, np.uint8), empty(cells.shape, np.uint8)

    def run() -> dict[str, Array]:
        current = cells
        for step in range(steps):
            life_step(current, grids[step % 2])
            current = grids[step % 2]
        return {"result": current}

    return run
