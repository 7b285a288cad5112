"""Prints tables.txt: what scipy.ndimage sees beyond the ends of an array."""

import numpy as np
import scipy
from scipy import ndimage

MODES = {"clamp": "nearest", "mirror": "mirror", "wrap": "wrap", "constant": "constant"}
CONSTANT, RADIUS = 7, 11


def show(key, values):
    print(f"{key}:", *np.ravel(values))


print(f"# Made by tables.py with SciPy {scipy.__version__}.")
for rule, mode in MODES.items():
    # For each offset from -RADIUS to RADIUS, the array 1..=length seen at that offset.
    for length in range(1, 6):
        taps = np.eye(2 * RADIUS + 1)
        xs = np.arange(1, length + 1)
        show(f"{rule} {length}", [ndimage.correlate1d(xs, tap, mode=mode, cval=CONSTANT) for tap in taps])
    # A correlation of two matrices that count up from 1.
    for shape, window in [((4, 6), (3, 5)), ((2, 3), (7, 1))]:
        image, weights = (np.arange(1, rows * cols + 1).reshape(rows, cols) for rows, cols in (shape, window))
        show(f"{rule} {shape} {window}", ndimage.correlate(image, weights, mode=mode, cval=CONSTANT))
