use std::array::from_fn;
use std::mem::swap;

use rayon::prelude::*;

use crate::array::Array;
use crate::job::{Job, Result};

/// The cells before each line, which keep it aligned. The last of them is the border.
const MARGIN: usize = 16;
const WEIGHTS: [f32; 3] = [4.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0];

type Cell = [f32; 9];

/// A grid is rows of nine lines, one for each direction, inside a border of undisturbed cells.
pub fn run(job: &Job) -> Result {
    let (solid, steps) = (job.array::<u8>("solid")?, job.count("steps")?);
    let (wind, viscosity): (f32, f32) = (job.scalar("wind")?, job.scalar("viscosity")?);
    let (height, width) = (solid.height(), solid.width());
    let pitch = MARGIN + (width + 1).next_multiple_of(MARGIN);
    let [mut grid, mut next] = from_fn(|_| Array::zeros(&[height + 2, 9 * pitch]));
    let [mut down, mut right] = from_fn(|_| Array::zeros(solid.shape()));
    job.time(|| {
        let (undisturbed, relaxation) =
            (equilibrium(1.0, (0.0, wind)), 1.0 / (3.0 * viscosity + 0.5));
        for grid in [&mut grid, &mut next] {
            grid.par_chunks_mut(pitch)
                .enumerate()
                .for_each(|(line, cells)| cells.fill(undisturbed[line % 9]));
        }
        for _ in 0..steps {
            let rows = next[9 * pitch..].par_chunks_mut(9 * pitch).zip(solid.par_chunks(width));
            rows.enumerate().for_each(|(y, (row, solid))| {
                let from = from_fn(|k| &grid.row(y + 2 - k / 3)[k * pitch + MARGIN + 1 - k % 3..]);
                let mut lines = row.chunks_mut(pitch).map(|line| &mut line[MARGIN..]);
                let [a, b, c, d, e, f, g, h, i] = from_fn(|_| lines.next().expect("nine lines"));
                step_row(from, solid, relaxation, a, b, c, d, e, f, g, h, i);
            });
            swap(&mut grid, &mut next);
        }
        let rows = down.par_chunks_mut(width).zip(right.par_chunks_mut(width));
        rows.enumerate().for_each(|(y, (down, right))| {
            let lines: [_; 9] = from_fn(|k| &grid.row(y + 1)[k * pitch + MARGIN..][..width]);
            for x in 0..width {
                (down[x], right[x]) = velocity(from_fn(|k| lines[k][x]));
            }
        });
    });
    job.write_array("down", &down)?;
    job.write_array("right", &right)
}

#[inline(never)]
#[expect(clippy::too_many_arguments, reason = "only parameters are known not to overlap")]
fn step_row(
    from: [&[f32]; 9],
    solid: &[u8],
    relaxation: f32,
    a: &mut [f32],
    b: &mut [f32],
    c: &mut [f32],
    d: &mut [f32],
    e: &mut [f32],
    f: &mut [f32],
    g: &mut [f32],
    h: &mut [f32],
    i: &mut [f32],
) {
    let width = solid.len();
    let from: [_; 9] = from_fn(|k| &from[k][..width]);
    let (a, b, c) = (&mut a[..width], &mut b[..width], &mut c[..width]);
    let (d, e, f) = (&mut d[..width], &mut e[..width], &mut f[..width]);
    let (g, h, i) = (&mut g[..width], &mut h[..width], &mut i[..width]);
    for x in 0..width {
        let arrived: Cell = from_fn(|k| from[k][x]);
        let settled = equilibrium(density(arrived), velocity(arrived));
        [a[x], b[x], c[x], d[x], e[x], f[x], g[x], h[x], i[x]] = from_fn(|k| {
            let collided = relaxation.mul_add(settled[k] - arrived[k], arrived[k]);
            if solid[x] != 0 { arrived[8 - k] } else { collided }
        });
    }
}

#[inline(always)]
fn density([a, b, c, d, e, f, g, h, i]: Cell) -> f32 {
    (a + b + c) + (d + e + f) + (g + h + i)
}

#[inline(always)]
fn velocity(cell @ [a, b, c, d, _, f, g, h, i]: Cell) -> (f32, f32) {
    let volume = density(cell).recip();
    (((g + h + i) - (a + b + c)) * volume, ((c + f + i) - (a + d + g)) * volume)
}

#[inline(always)]
fn equilibrium(density: f32, (down, right): (f32, f32)) -> Cell {
    let at_rest = down.mul_add(down, right * right).mul_add(-1.5, 1.0);
    let pair = |weight: f32, along: f32| {
        let (even, odd) =
            ((4.5 * along).mul_add(along, at_rest) * (weight * density), 3.0 * weight * density);
        (odd.mul_add(-along, even), odd.mul_add(along, even))
    };
    let ((a, i), (c, g)) = (pair(WEIGHTS[2], down + right), pair(WEIGHTS[2], down - right));
    let ((b, h), (d, f)) = (pair(WEIGHTS[1], down), pair(WEIGHTS[1], right));
    [a, b, c, d, WEIGHTS[0] * density * at_rest, f, g, h, i]
}
