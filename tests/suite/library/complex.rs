//! Complex numbers, against those of `num-complex` in `f64`.

use kenaz::prelude::*;
use kenaz::{Complex, ComplexVal};
use rustfft::num_complex::Complex64;

use super::{assert_close, noise};
use crate::support::on_each_backend;

fn operations(z: ComplexVal<f32>, w: ComplexVal<f32>) -> [ComplexVal<f32>; 16] {
    let (x, mut total) = (w.re, z);
    total *= w;
    total -= x;
    let measures = [ComplexVal::new(z.abs(), z.arg()), ComplexVal::new(z.norm_sqr(), 0.0)];
    let mixed = [(x - z) * 2.0 + x, x / z + z / x, (x + z) * x - Complex::new(1.0, 2.0)];
    let [a, b, c, d, e] = [z + w, z - w, z * w, z / w, -z.conj()];
    let [f, g, h, i] = [z.exp(), z.ln(), z.sqrt(), ComplexVal::cis(x)];
    [a, b, c, d, e, f, g, h, i, measures[0], measures[1], mixed[0], mixed[1], mixed[2], total, x * z]
}

fn operations_on_host(z: Complex64, w: Complex64) -> [Complex64; 16] {
    let x = w.re;
    let measures = [Complex64::new(z.norm(), z.arg()), Complex64::new(z.norm_sqr(), 0.0)];
    let mixed = [(x - z) * 2.0 + x, x / z + z / x, (x + z) * x - Complex64::new(1.0, 2.0)];
    let [a, b, c, d, e] = [z + w, z - w, z * w, z / w, -z.conj()];
    let [f, g, h, i] = [z.exp(), z.ln(), z.sqrt(), Complex64::cis(x)];
    [a, b, c, d, e, f, g, h, i, measures[0], measures[1], mixed[0], mixed[1], mixed[2], z * w - x, x * z]
}

#[test]
fn complex_arithmetic_is_right_up_to_the_ends_of_the_range() {
    on_each_backend(|target| {
        let f = compile_for(target, |zs: Arr<ComplexVal<f32>>, ws: Arr<ComplexVal<f32>>| {
            (
                zs.zip(ws).map(|(z, w)| operations(z, w)),
                [(zs * ws).reduce(Complex::default(), |a, b| a + b), zs.dot(ws)],
            )
        })?;
        let wide = |seed| Vec::from_iter(noise(80, seed).chunks(2).map(|z| 3.0 * Complex64::new(z[0], z[1])));
        let narrow =
            |zs: &[Complex64]| Vec::from_iter(zs.iter().map(|z| Complex::new(z.re as f32, z.im as f32)));
        let (zs, ws) = (wide(1), wide(2));
        let (results, sums) = f.call(narrow(&zs), narrow(&ws))?;
        let want = zs.iter().zip(&ws).flat_map(|(&z, &w)| operations_on_host(z, w));
        let dot: Complex64 = zs.iter().zip(&ws).map(|(z, w)| z * w).sum();
        let got = Vec::from_iter(results.iter().flatten().chain(&sums).flat_map(|z| [z.re, z.im]));
        assert_close(&got, &Vec::from_iter(want.chain([dot; 2]).flat_map(|z| [z.re, z.im])), 2e-5);

        // The quotient, the square root and the exponential, where the textbook's formulas fail.
        let zs = [(3e30, 4e30), (3e-30, 4e-30), (3e38, 0.0), (0.0, 0.0), (-4.0, -0.0), (1.0, f32::INFINITY)];
        let zs = zs.map(|(re, im)| Complex::new(re, im));
        let (results, _) = f.call(&zs, &zs)?;
        let parts = |row: usize, operation: usize| [results[row][operation].re, results[row][operation].im];
        (0..3).for_each(|row| assert_close(&parts(row, 3), &[1.0, 0.0], 1e-6));
        assert_close(&parts(0, 7), &[2e15, 1e15], 1e-6);
        assert_close(&parts(1, 7).map(|x| x * 1e15), &[2.0, 1.0], 1e-6);
        assert_close(&parts(2, 7), &[3e38f64.sqrt(), 0.0], 1e-6);
        assert_close(&[parts(3, 7), parts(4, 7)].concat(), &[0.0, 0.0, 0.0, -2.0], 1e-6);
        assert_eq!([parts(5, 7), parts(2, 5)], [[f32::INFINITY; 2], [f32::INFINITY, 0.0]]);
        assert_eq!(f.call(&zs[..0], &zs[..0])?.1, [Complex::new(0.0, 0.0); 2]);
        Ok(())
    });
}
