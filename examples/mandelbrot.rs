//! Draws the Mandelbrot set to `mandelbrot.png`, and times kenaz beside a plain Rust loop.

use std::error::Error;
use std::time::Instant;

use kenaz::prelude::*;

const WIDTH: usize = 1600;
const HEIGHT: usize = 1200;
const LIMIT: i32 = 500;
const PIXEL: f32 = 3.2 / WIDTH as f32;
const CORNER: (f32, f32) = (-2.3, -1.2);

fn with_kenaz(height: Val<i64>, width: Val<i64>) -> Arr2<i32> {
    generate_2d(height, width, |row, column| {
        let (re, im) = (CORNER.0 + PIXEL * column.cast::<f32>(), CORNER.1 + PIXEL * row.cast::<f32>());
        let (.., steps) = while_loop(
            (0.0f32, 0.0f32, 0),
            |(x, y, steps)| (x * x + y * y).le(4.0) & steps.lt(LIMIT),
            |(x, y, steps)| (x * x - y * y + re, 2.0 * x * y + im, steps + 1),
        );
        steps
    })
}

fn with_plain_rust(height: usize, width: usize) -> Vec<i32> {
    let escape_time = |position| {
        let (row, column) = (position / width, position % width);
        let (re, im) = (CORNER.0 + PIXEL * column as f32, CORNER.1 + PIXEL * row as f32);
        let (mut x, mut y, mut steps) = (0.0f32, 0.0f32, 0);
        while x * x + y * y <= 4.0 && steps < LIMIT {
            (x, y, steps) = (x * x - y * y + re, 2.0 * x * y + im, steps + 1);
        }
        steps
    };
    (0..height * width).map(escape_time).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mandelbrot, compile_ms) = timed(|| compile(with_kenaz));
    let mandelbrot = mandelbrot?;
    let (steps, kenaz_ms) = timed(|| mandelbrot.call(HEIGHT as i64, WIDTH as i64));
    let steps = steps?;
    let (plain, plain_ms) = timed(|| with_plain_rust(HEIGHT, WIDTH));

    // Fused multiply-adds round less often, which moves a few points on the edge of the set.
    let equal = steps.iter().zip(&plain).filter(|(a, b)| a == b).count();
    println!("kenaz       {kenaz_ms:7.1} ms  (compiled in {compile_ms:.0} ms)");
    println!("plain Rust  {plain_ms:7.1} ms  ({:.1} times as long)", plain_ms / kenaz_ms);
    println!("{:.2}% of the pixels are equal", 100.0 * equal as f64 / plain.len() as f64);

    let pixels: Vec<_> = steps.iter().flat_map(|&steps| colour(steps)).collect();
    image::save_buffer("mandelbrot.png", &pixels, WIDTH as u32, HEIGHT as u32, image::ColorType::Rgb8)?;
    println!("wrote mandelbrot.png");
    Ok(())
}

fn colour(steps: i32) -> [u8; 3] {
    let heat = if steps == LIMIT { 0.0 } else { (steps as f32).ln() / (LIMIT as f32).ln() };
    [heat * heat * 2.2, heat.powi(3) * 1.8, heat * (1.0 - heat) * 2.0].map(|level| (level * 255.0) as u8)
}

fn timed<R>(work: impl FnOnce() -> R) -> (R, f64) {
    let start = Instant::now();
    let result = work();
    (result, start.elapsed().as_secs_f64() * 1e3)
}
