//! Blows past a disc until it sheds a street of vortices, and draws their spin to `wind_tunnel.png`.

mod program;

use anyhow::{Context, Result};
use image::{Rgb, RgbImage};
use kenaz::prelude::*;
use ndarray::Array2;

const WIDTH: usize = 640;
const HEIGHT: usize = 240;
const RADIUS: usize = 14;
const WIND: f32 = 0.1;
const REYNOLDS_NUMBER: f32 = 140.0;
const STEPS: i64 = 12_000;

fn main() -> Result<()> {
    // A disc in the very middle would take far longer to start shedding.
    let is_solid = Array2::from_shape_fn((HEIGHT, WIDTH), |(y, x)| {
        y.abs_diff(HEIGHT / 2 + 6).pow(2) + x.abs_diff(WIDTH / 7).pow(2) < RADIUS.pow(2)
    });
    let viscosity = WIND * 2.0 * RADIUS as f32 / REYNOLDS_NUMBER;
    let (down, right) = compile(program::flow)?.call(&is_solid, WIND, viscosity, STEPS)?;
    let spin = compile(spin)?.call(&down, &right)?;
    let pixel = |x, y| {
        let at = [y as usize, x as usize];
        if is_solid[at] { Rgb([40; 3]) } else { colour(spin.view()[at]) }
    };
    let picture = RgbImage::from_fn(WIDTH as u32, HEIGHT as u32, pixel);
    picture.save("wind_tunnel.png").context("cannot write wind_tunnel.png")?;
    println!("wrote wind_tunnel.png");
    Ok(())
}

fn spin(down: Arr2<f32>, right: Arr2<f32>) -> Arr2<f32> {
    down.zip_stencil_2d(Boundary::Clamp, right, Boundary::Clamp, |down, right| {
        (down.at([0, 1]) - down.at([0, -1])) - (right.at([1, 0]) - right.at([-1, 0]))
    })
}

/// Red for clockwise, and blue for the other way.
fn colour(spin: f32) -> Rgb<u8> {
    let (strength, ink) =
        ((60.0 * spin.abs()).tanh(), if spin > 0.0 { [200, 40, 30] } else { [20, 80, 190] });
    Rgb(ink.map(|level| (250.0 + strength * (level as f32 - 250.0)) as u8))
}
