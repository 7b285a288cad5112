//! The flow around an obstacle, by the lattice Boltzmann method with nine directions (D2Q9).

use std::array;

use kenaz::prelude::*;

/// The steps that a particle may take, as `[down, right]`. Each is opposite to its mirror image in the list.
const STEPS: [[i32; 2]; 9] = [[-1, -1], [-1, 0], [-1, 1], [0, -1], [0, 0], [0, 1], [1, -1], [1, 0], [1, 1]];

/// How much of the fluid in a cell takes each step.
type Cell = [Val<f32>; 9];

/// The velocities down and to the right, after `wind` has blown from the left for some steps.
pub(crate) fn flow(
    is_solid: Arr2<bool>,
    wind: Val<f32>,
    viscosity: Val<f32>,
    steps: Val<i64>,
) -> (Arr2<f32>, Arr2<f32>) {
    let undisturbed = equilibrium(val(1.0), (val(0.0), wind));
    let relaxation = 1.0 / (3.0 * viscosity + 0.5);
    let cells = for_loop(steps, is_solid.map_cells(|_| undisturbed), |_, cells| {
        cells.zip_stencil_2d(Boundary::Constant(undisturbed), is_solid, Boundary::Clamp, |cells, is_solid| {
            let arrived: Cell = array::from_fn(|k| cells.at(STEPS[k].map(|step| -step))[k]);
            let settled = equilibrium(density(arrived), velocity(arrived));
            let collided: Cell = array::from_fn(|k| arrived[k] + relaxation * (settled[k] - arrived[k]));
            let bounced: Cell = array::from_fn(|k| arrived[8 - k]);
            select(is_solid.centre(), bounced, collided)
        })
    });
    cells.map_cells(velocity).unzip_cells()
}

fn density(cell: Cell) -> Val<f32> {
    cell.into_iter().sum()
}

fn velocity(cell: Cell) -> (Val<f32>, Val<f32>) {
    let down = (cell[6] + cell[7] + cell[8]) - (cell[0] + cell[1] + cell[2]);
    let right = (cell[2] + cell[5] + cell[8]) - (cell[0] + cell[3] + cell[6]);
    let volume = density(cell).recip();
    (down * volume, right * volume)
}

/// The cell that collisions leave as it is.
fn equilibrium(density: Val<f32>, (down, right): (Val<f32>, Val<f32>)) -> Cell {
    let at_rest = 1.0 - 1.5 * (down * down + right * right);
    let opposites = |weight: f32, along: Val<f32>| {
        let (even, odd) =
            (weight * density * (at_rest + 4.5 * along * along), 3.0 * weight * density * along);
        (even - odd, even + odd)
    };
    let ((north, south), (west, east)) = (opposites(1.0 / 9.0, down), opposites(1.0 / 9.0, right));
    let (north_west, south_east) = opposites(1.0 / 36.0, down + right);
    let (north_east, south_west) = opposites(1.0 / 36.0, down - right);
    [north_west, north, north_east, west, 4.0 / 9.0 * density * at_rest, east, south_west, south, south_east]
}
