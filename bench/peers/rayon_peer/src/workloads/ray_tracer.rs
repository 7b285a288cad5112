use std::array::from_fn;

use rayon::prelude::*;

use crate::array::Array;
use crate::job::{Job, Result};

/// Spheres that a ray is tested against at once.
const LANES: usize = 8;
const SUN: Vector = [-0.6, 0.64, -0.48];

type Vector = [f32; 3];

/// The shapes of some spheres. Those that fill up the last block cannot be hit.
struct Block {
    centres: [[f32; LANES]; 3],
    square_radii: [f32; LANES],
}

pub fn run(job: &Job) -> Result {
    let spheres = job.array::<f32>("spheres")?;
    let (height, width, depth) = (job.count("height")?, job.count("width")?, job.count("depth")?);
    let (spheres, mut image) = (spheres.as_chunks().0, Array::zeros(&[height, width, 3]));
    job.time(|| {
        let blocks: Vec<_> = spheres.chunks(LANES).map(Block::new).collect();
        image.par_chunks_mut(3 * width).enumerate().for_each(|(row, pixels)| {
            let from_middle =
                |at: usize, of: usize| ((2 * at + 1) as f32 - of as f32) / width as f32;
            for (column, pixel) in pixels.as_chunks_mut::<3>().0.iter_mut().enumerate() {
                let direction =
                    unit([from_middle(column, width), -from_middle(row, height) - 0.3, 1.8]);
                let light = trace(spheres, &blocks, direction, depth);
                *pixel = light.map(|light| light.sqrt().mul_add(255.0, 0.5) as u8);
            }
        });
    });
    job.write_array("image", &image)
}

fn trace(spheres: &[[f32; 8]], blocks: &[Block], mut direction: Vector, depth: usize) -> Vector {
    let (mut light, mut origin, mut share) = ([0.0; 3], [0.0; 3], 1.0);
    for _ in 0..depth {
        let (mut nearest, mut distance) = (0, f32::INFINITY);
        for (number, block) in blocks.iter().enumerate() {
            for (lane, entry) in block.entries(origin, direction) {
                if entry < distance {
                    (nearest, distance) = (number * LANES + lane, entry);
                }
            }
        }
        if distance == f32::INFINITY {
            let elevation = direction[1].mul_add(2.0, 0.4).clamp(0.0, 1.0);
            return add_scaled(light, add_scaled([0.95; 3], [0.75, 0.5, 0.05], -elevation), share);
        }
        let [x, y, z, _, red, green, blue, shine] = spheres[nearest];
        origin = add_scaled(origin, direction, distance);
        let normal = unit(add_scaled(origin, [x, y, z], -1.0));
        let facing = dot(normal, SUN);
        let is_sunny =
            facing > 0.0 && blocks.iter().all(|block| block.entries(origin, SUN).next().is_none());
        let lit = if is_sunny { facing.mul_add(0.75, 0.25) } else { 0.25 };
        light = add_scaled(light, [red, green, blue], share * lit * (1.0 - shine));
        direction = add_scaled(direction, normal, -2.0 * dot(direction, normal));
        share *= shine;
        if share <= 0.02 {
            break;
        }
    }
    light
}

impl Block {
    fn new(spheres: &[[f32; 8]]) -> Self {
        Self {
            centres: from_fn(|axis| {
                from_fn(|lane| spheres.get(lane).map_or(0.0, |sphere| sphere[axis]))
            }),
            square_radii: from_fn(|lane| {
                spheres.get(lane).map_or(f32::MIN, |sphere| sphere[3] * sphere[3])
            }),
        }
    }

    /// The spheres that a ray enters, and how far ahead. Only those that its line meets cost a root.
    #[inline(always)]
    fn entries(&self, origin: Vector, direction: Vector) -> impl Iterator<Item = (usize, f32)> {
        let (mut along, mut square, mut met) = ([0.0; LANES], [0.0; LANES], 0u32);
        for lane in 0..LANES {
            let to_centre = from_fn(|axis| self.centres[axis][lane] - origin[axis]);
            along[lane] = dot(to_centre, direction);
            square[lane] = along[lane]
                .mul_add(along[lane], self.square_radii[lane] - dot(to_centre, to_centre));
            met |= u32::from(square[lane] > 0.0) << lane;
        }
        let lanes = std::iter::from_fn(move || {
            let lane = (met != 0).then(|| met.trailing_zeros() as usize % LANES)?;
            met &= met - 1;
            Some((lane, along[lane] - square[lane].sqrt()))
        });
        lanes.filter(|&(_, entry)| entry > 0.0)
    }
}

fn dot(a: Vector, b: Vector) -> f32 {
    a[0].mul_add(b[0], a[1].mul_add(b[1], a[2] * b[2]))
}

fn add_scaled(a: Vector, b: Vector, factor: f32) -> Vector {
    from_fn(|axis| b[axis].mul_add(factor, a[axis]))
}

fn unit(a: Vector) -> Vector {
    let factor = dot(a, a).sqrt().recip();
    a.map(|part| part * factor)
}
