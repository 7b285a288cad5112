//! A ray tracer for shiny spheres under the sun, with shadows and reflections.

use std::ops::{Add, Mul, Sub};

use kenaz::prelude::*;

/// A point, a direction or a colour. The y axis points up, and the z axis away from the eye.
#[derive(Clone, Copy, Debug, Value)]
pub(crate) struct Vector(pub(crate) f32, pub(crate) f32, pub(crate) f32);

#[derive(Clone, Copy, Debug, Value)]
pub(crate) struct Sphere {
    pub(crate) centre: Vector,
    pub(crate) radius: f32,
    pub(crate) colour: Vector,
    /// The share of the light that it reflects as a mirror does.
    pub(crate) shine: f32,
}

#[derive(Clone, Copy, Value)]
struct Ray {
    origin: VectorVal,
    /// Of length 1.
    direction: VectorVal,
}

/// A ray that counts for less than this share of its pixel is not followed.
const FAINT: f32 = 0.02;
/// The light that falls on a surface in the shade.
const AMBIENT: f32 = 0.25;

/// What an eye at the origin sees, as red, green and blue. A ray meets at most `depth` spheres.
pub(crate) fn render(
    spheres: Arr<SphereVal>,
    height: Val<i64>,
    width: Val<i64>,
    depth: Val<i32>,
) -> Arr3<u8> {
    generate_2d(height, width, |row, column| {
        let from_middle = |at: Val<i64>, of: Val<i64>| (2 * at + 1 - of).cast::<f32>() / width.cast::<f32>();
        let direction =
            VectorVal(from_middle(column, width), -from_middle(row, height) - 0.3, val(1.8)).unit();
        let VectorVal(red, green, blue) = trace(spheres, Ray { origin: grey(0.0), direction }, depth);
        stack([red, green, blue].map(|light| (255.0 * light.sqrt()).round().cast::<u8>()))
    })
}

/// The light that arrives along a ray.
fn trace(spheres: Arr<SphereVal>, ray: Ray, depth: Val<i32>) -> VectorVal {
    let sun = VectorVal(val(-0.6), val(0.64), val(-0.48));
    let (light, ..) = while_loop(
        (grey(0.0), ray, 1.0f32, 0),
        |(_, _, share, bounces)| share.gt(FAINT) & bounces.lt(depth),
        |(light, ray, share, bounces)| {
            let sphere = spheres.at(spheres.map(|sphere| ray.distance_to(sphere)).argmin());
            let distance = ray.distance_to(sphere);
            let hit = || {
                let point = ray.origin + ray.direction * distance;
                let normal = (point - sphere.centre).unit();
                let to_sun = Ray { origin: point, direction: sun };
                let is_shaded = spheres.map(|sphere| to_sun.distance_to(sphere).is_finite()).any();
                let lit = AMBIENT + select(is_shaded, 0.0, (1.0 - AMBIENT) * normal.dot(sun).max(0.0));
                let direction = ray.direction - normal * (2.0 * ray.direction.dot(normal));
                (sphere.colour * (lit * (1.0 - sphere.shine)), Ray { origin: point, direction }, sphere.shine)
            };
            let (own, next, shine) = cond(distance.is_finite(), hit, || (sky(ray.direction), ray, 0.0));
            (light + own * share, next, share * shine, bounces + 1)
        },
    );
    light
}

fn sky(direction: VectorVal) -> VectorVal {
    grey(0.95) - VectorVal(val(0.75), val(0.5), val(0.05)) * (2.0 * direction.1 + 0.4).clamp(0.0, 1.0)
}

fn grey(level: f32) -> VectorVal {
    VectorVal(val(level), val(level), val(level))
}

impl Ray {
    /// How far ahead the ray enters a sphere, or infinity.
    fn distance_to(self, sphere: SphereVal) -> Val<f32> {
        let to_centre = sphere.centre - self.origin;
        let along = to_centre.dot(self.direction);
        let square = along * along - to_centre.dot(to_centre) + sphere.radius * sphere.radius;
        let entry = cond(square.gt(0.0), || along - square.sqrt(), || 0.0);
        select(entry.gt(0.0), entry, f32::INFINITY)
    }
}

impl VectorVal {
    fn dot(self, other: Self) -> Val<f32> {
        self.0 * other.0 + self.1 * other.1 + self.2 * other.2
    }

    fn unit(self) -> Self {
        self * self.dot(self).sqrt().recip()
    }
}

impl Add for VectorVal {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

impl Sub for VectorVal {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1, self.2 - other.2)
    }
}

impl Mul<Val<f32>> for VectorVal {
    type Output = Self;

    fn mul(self, factor: Val<f32>) -> Self {
        Self(self.0 * factor, self.1 * factor, self.2 * factor)
    }
}
