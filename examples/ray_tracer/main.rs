//! Draws a field of shiny spheres to `ray_tracer.png`.

mod program;

use anyhow::{Context, Result};
use fastrand::Rng;
use program::{Sphere, Vector};

const WIDTH: u32 = 1600;
const HEIGHT: u32 = 900;
const DEPTH: i32 = 6;
/// The ground is a large sphere, whose top is this far below the eye.
const EYE_HEIGHT: f32 = 3.0;
const GROUND_RADIUS: f32 = 200.0;

fn main() -> Result<()> {
    let pixels =
        kenaz::compile(program::render)?.call(scene(), i64::from(HEIGHT), i64::from(WIDTH), DEPTH)?;
    image::save_buffer("ray_tracer.png", &pixels, WIDTH, HEIGHT, image::ColorType::Rgb8)
        .context("cannot write ray_tracer.png")?;
    println!("wrote ray_tracer.png");
    Ok(())
}

/// The ground, and spheres that lie on it in a loose grid.
fn scene() -> Vec<Sphere> {
    let centre = Vector(0.0, -EYE_HEIGHT - GROUND_RADIUS, 12.0);
    let mut spheres =
        vec![Sphere { centre, radius: GROUND_RADIUS, colour: Vector(0.6, 0.58, 0.52), shine: 0.15 }];
    let mut rng = Rng::with_seed(4);
    for place in 0..63 {
        let mut between = |low: f32, high: f32| low + (high - low) * rng.f32();
        let radius = between(0.3, 0.9);
        let x = 2.4 * (place % 9 - 4) as f32 + between(-0.3, 0.3);
        let z = 2.4 * (place / 9) as f32 + between(7.7, 8.3);
        let drop = (x * x + (z - centre.2).powi(2)) / (2.0 * GROUND_RADIUS);
        let colour = Vector(between(0.1, 1.0).powi(2), between(0.1, 0.9).powi(2), between(0.1, 1.0).powi(2));
        let shine = between(0.3, 0.95).powi(3);
        spheres.push(Sphere { centre: Vector(x, radius - EYE_HEIGHT - drop, z), radius, colour, shine });
    }
    spheres
}
