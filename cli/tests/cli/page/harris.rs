use kenaz::prelude::*;

/// The Harris corner response.
pub(super) fn harris(image: Arr2<f32>, k: Val<f32>) -> Arr2<f32> {
    let gx = image.stencil_2d(Boundary::Clamp, |w| {
        let slope = |y| w.at([y, 1]) - w.at([y, -1]);
        slope(-1) + 2.0 * slope(0) + slope(1)
    });
    let gy = image.stencil_2d(Boundary::Clamp, |w| {
        let slope = |x| w.at([1, x]) - w.at([-1, x]);
        slope(-1) + 2.0 * slope(0) + slope(1)
    });
    let xx = (gx * gx).stencil_2d(Boundary::Clamp, box_sum);
    let yy = (gy * gy).stencil_2d(Boundary::Clamp, box_sum);
    let xy = (gx * gy).stencil_2d(Boundary::Clamp, box_sum);
    let trace = xx + yy;
    xx * yy - xy * xy - k * trace * trace
}

fn box_sum(w: Window<Val<f32>, 2>) -> Val<f32> {
    let row = |y| w.at([y, -1]) + w.at([y, 0]) + w.at([y, 1]);
    row(-1) + row(0) + row(1)
}
