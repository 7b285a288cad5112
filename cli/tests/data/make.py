"""Writes the .npy files here with NumPy: `python make.py`."""

import os

import numpy as np

os.chdir(os.path.dirname(os.path.abspath(__file__)))

grid = np.arange(24, dtype="<f4").reshape(2, 3, 4) / 2
for major in (1, 2, 3):
    with open(f"grid_v{major}.npy", "wb") as file:
        np.lib.format.write_array(file, grid, version=(major, 0))
np.save("grid_big_endian.npy", grid.astype(">f4"))
np.save("grid_fortran.npy", np.asfortranarray(grid))
np.save("grid_fortran_big_endian.npy", np.asfortranarray(grid.astype(">f4")))
np.save("grid_empty.npy", np.zeros((2, 0, 4), "<f4"))
np.save("grid_f64.npy", grid.astype("<f8"))
np.save("grid_f16.npy", grid.astype("<f2"))
np.save("grid_records.npy", np.zeros((1, 1, 1), [("é漢", "<f4")]))
np.savez("grid.npz", grid=grid)

np.save("rows.npy", np.array([[1, 2, 3], [4, 5, 6]], "<f4"))
np.save("half.npy", np.array(0.5, "<f4"))
np.save("half_big_endian.npy", np.array(0.5, ">f4"))
# What scale.kir makes of rows.npy and half.npy.
np.save("scaled.npy", np.array([3, 7.5], "<f4"))
np.save("total.npy", np.array(10.5, "<f4"))

np.save("type_bool.npy", np.array([True, False]))
for name in "i8 i16 i32 i64 u8 u16 u32 u64 f32 f64".split():
    dtype = np.dtype(f">{name[0]}{int(name[1:]) // 8}")
    limits = np.finfo(dtype) if name[0] == "f" else np.iinfo(dtype)
    np.save(f"type_{name}.npy", np.array([1, limits.max], dtype))
