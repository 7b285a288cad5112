//! Image pipelines and simulations, with each stage written as its own stencil.

use kenaz::prelude::*;

/// A binomial blur of five taps, along rows and then along columns.
pub fn blur(image: Arr2<f32>) -> Arr2<f32> {
    let binomial =
        |at: &dyn Fn(i32) -> Val<f32>| (at(-2) + at(2) + 4.0 * (at(-1) + at(1)) + 6.0 * at(0)) * 0.0625;
    image
        .stencil_2d(Boundary::Clamp, |w| binomial(&|d| w.at([0, d])))
        .stencil_2d(Boundary::Clamp, |w| binomial(&|d| w.at([d, 0])))
}

/// The Harris corner response.
pub fn harris(image: Arr2<f32>, k: Val<f32>) -> Arr2<f32> {
    let sobel = |difference: &dyn Fn(i32) -> Val<f32>| difference(-1) + 2.0 * difference(0) + difference(1);
    let gx = image.stencil_2d(Boundary::Clamp, |w| sobel(&|d| w.at([d, 1]) - w.at([d, -1])));
    let gy = image.stencil_2d(Boundary::Clamp, |w| sobel(&|d| w.at([1, d]) - w.at([-1, d])));
    let [xx, yy, xy] =
        [gx * gx, gy * gy, gx * gy].map(|product| product.stencil_2d(Boundary::Clamp, box_sum));
    let trace = xx + yy;
    xx * yy - xy * xy - k * trace * trace
}

/// The temperature of a chip after some steps.
pub fn hotspot(
    temp: Arr2<f32>,
    power: Arr2<f32>,
    cx: Val<f32>,
    cy: Val<f32>,
    cz: Val<f32>,
    ambient: Val<f32>,
    steps: Val<i32>,
) -> Arr2<f32> {
    let (retained, gained) = (1.0 - 2.0 * (cx + cy) - cz, cz * ambient);
    for_loop(steps, temp, |_, temp| {
        temp.zip_stencil_2d(Boundary::Clamp, power, Boundary::Clamp, |w, power| {
            let (beside, above_and_below) = (w.at([0, -1]) + w.at([0, 1]), w.at([-1, 0]) + w.at([1, 0]));
            power.centre() + gained + retained * w.centre() + cx * beside + cy * above_and_below
        })
    })
}

/// Conway's Game of Life on a torus.
pub fn life(cells: Arr2<u8>, steps: Val<i32>) -> Arr2<u8> {
    for_loop(steps, cells, |_, cells| {
        cells.stencil_2d(Boundary::Wrap, |w| {
            // Three neighbours, or two and a live centre.
            ((box_sum(w) - w.centre()) | w.centre()).eq(3).cast()
        })
    })
}

/// The sum of the 3×3 box.
fn box_sum<T: Num>(w: Window<Val<T>, 2>) -> Val<T> {
    let row = |y| w.at([y, -1]) + w.at([y, 0]) + w.at([y, 1]);
    row(-1) + row(0) + row(1)
}
