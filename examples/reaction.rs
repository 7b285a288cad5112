//! Grows a coral by the Gray-Scott model of two reacting chemicals. It writes the animation to
//! `reaction.gif`, and its last frame to `reaction.png`.

use std::fs::File;
use std::io::BufWriter;

use anyhow::{Context, Result};
use image::codecs::gif::{GifEncoder, Repeat};
use image::{Delay, Frame, Rgba, RgbaImage};
use kenaz::prelude::*;
use ndarray::Array2;

const WIDTH: usize = 384;
const HEIGHT: usize = 256;
const FRAMES: usize = 80;
const STEPS_PER_FRAME: i64 = 120;
/// The rates at which food is added, and at which the catalyst is taken away on top of that.
const FEED: f32 = 0.0545;
const KILL: f32 = 0.062;
/// The least catalyst. Less would make subnormal numbers, which many processors are slow on.
const TRACE: f32 = 1e-12;

/// The amounts of food and of catalyst after some steps, on a torus.
fn react(food: Arr2<f32>, catalyst: Arr2<f32>, steps: Val<i64>) -> (Arr2<f32>, Arr2<f32>) {
    let cells = for_loop(steps, food.zip_cells(catalyst), |_, cells| {
        cells.stencil_2d(Boundary::Wrap, |w| {
            let (food, catalyst) = w.centre();
            let eaten = food * catalyst * catalyst;
            (
                food + laplacian(|at| w.at(at).0) - eaten + FEED * (1.0 - food),
                (catalyst + 0.5 * laplacian(|at| w.at(at).1) + eaten - (FEED + KILL) * catalyst).max(TRACE),
            )
        })
    });
    cells.unzip_cells()
}

fn laplacian(at: impl Fn([i32; 2]) -> Val<f32>) -> Val<f32> {
    let sides = at([-1, 0]) + at([1, 0]) + at([0, -1]) + at([0, 1]);
    let corners = at([-1, -1]) + at([-1, 1]) + at([1, -1]) + at([1, 1]);
    0.2 * sides + 0.05 * corners - at([0, 0])
}

fn main() -> Result<()> {
    let react = compile(react)?;
    let (mut food, mut catalyst) = react.call(Array2::ones((HEIGHT, WIDTH)), seeds(), 0)?;
    let mut frames = Vec::new();
    for _ in 0..FRAMES {
        (food, catalyst) = react.call(&food, &catalyst, STEPS_PER_FRAME)?;
        let pixel = |x, y| colour(catalyst[y as usize * WIDTH + x as usize]);
        frames.push(RgbaImage::from_fn(WIDTH as u32, HEIGHT as u32, pixel));
    }
    frames[FRAMES - 1].save("reaction.png").context("cannot write reaction.png")?;
    animate(frames).context("cannot write reaction.gif")?;
    println!("wrote reaction.gif and reaction.png");
    Ok(())
}

/// A few drops of catalyst.
fn seeds() -> Array2<f32> {
    let drops = [(70, 90), (180, 150), (110, 280), (215, 330)];
    let is_wet =
        |y: usize, x: usize| drops.iter().any(|&(dy, dx)| y.abs_diff(dy).pow(2) + x.abs_diff(dx).pow(2) < 30);
    Array2::from_shape_fn((HEIGHT, WIDTH), |(y, x)| if is_wet(y, x) { 0.5 } else { 0.0 })
}

/// One of 32 shades, so that a GIF's palette holds them all.
fn colour(catalyst: f32) -> Rgba<u8> {
    let shade = (catalyst / 0.38 * 31.0).round().clamp(0.0, 31.0) / 31.0;
    let [red, green, blue] = [0.04 + 1.3 * shade, 0.09 + 0.8 * shade * shade, 0.22 + 0.35 * shade.powi(3)];
    Rgba([red, green, blue, 1.0].map(|level| (level * 255.0) as u8))
}

fn animate(pictures: Vec<RgbaImage>) -> Result<()> {
    let mut file = BufWriter::new(File::create("reaction.gif")?);
    let mut gif = GifEncoder::new(&mut file);
    gif.set_repeat(Repeat::Infinite)?;
    let delay = Delay::from_numer_denom_ms(60, 1);
    gif.encode_frames(pictures.into_iter().map(|picture| Frame::from_parts(picture, 0, 0, delay)))?;
    drop(gif);
    file.into_inner()?;
    Ok(())
}
