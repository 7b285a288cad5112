//! The whole programs of `examples`, at tiny sizes.

#[path = "../../examples/alignment/program.rs"]
mod alignment;
#[path = "../../examples/asian_option/program.rs"]
mod asian_option;
#[path = "../../examples/attention/program.rs"]
mod attention;
#[path = "../../examples/pagerank/program.rs"]
mod pagerank;
#[path = "../../examples/ray_tracer/program.rs"]
mod ray_tracer;
#[path = "../../examples/wind_tunnel/program.rs"]
mod wind_tunnel;

use std::array;

use fastrand::Rng;
use kenaz::prelude::*;
use ndarray::{Array1, Array2, Axis, s};

use self::asian_option::Contract;
use self::ray_tracer::{Sphere, Vector};
use crate::support::{Outcome, on_targets};

/// These programs are too slow to compile for every variant of each.
const TARGETS: &[&str] = &["cpu", "cpu-cranelift", "sim", "gpu"];

#[track_caller]
fn assert_close<'a>(got: &[f32], want: impl IntoIterator<Item = &'a f32>, tolerance: f32) {
    let want: Vec<_> = want.into_iter().collect();
    assert_eq!(got.len(), want.len());
    for (position, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= tolerance, "{got} is not {want}, at {position}");
    }
}

#[test]
fn ray_tracer() -> Outcome {
    let spheres = [
        Sphere { centre: Vector(0.0, -22.0, 8.0), radius: 20.0, colour: Vector(0.5, 0.5, 0.5), shine: 0.2 },
        Sphere { centre: Vector(0.0, -1.0, 6.0), radius: 1.0, colour: Vector(1.0, 0.0, 0.0), shine: 0.0 },
        Sphere { centre: Vector(2.2, -1.0, 7.0), radius: 1.0, colour: Vector(0.0, 0.0, 1.0), shine: 0.9 },
    ];
    let want = compile_for(&Target::interp(), ray_tracer::render)?.call(&spheres, 17, 37, 4)?;
    let pixel = |row: usize, column: usize| array::from_fn(|channel| want.view()[[row, column, channel]]);
    assert!(matches!(pixel(8, 18), [128..=255, 0, 0]), "the middle is the red sphere, in the sun");
    assert!(matches!(pixel(0, 0), [0..210, _, 240..=255]), "the top is sky");
    on_targets(TARGETS, |target| {
        let got = compile_for(target, ray_tracer::render)?.call(&spheres, 17, 37, 4)?;
        assert_eq!(got.shape(), [17, 37, 3]);
        // Rounding may move a ray across an outline.
        assert!(got.iter().zip(&*want).filter(|&(got, &want)| got.abs_diff(want) > 1).count() <= 3);
        Ok(())
    });
    Ok(())
}

#[test]
fn wind_tunnel() -> Outcome {
    let is_solid = Array2::from_shape_fn((9, 37), |(y, x)| (3..6).contains(&y) && x == 10);
    let (down, right) = compile_for(&Target::interp(), wind_tunnel::flow)?.call(&is_solid, 0.1, 0.05, 7)?;
    assert!(down.view()[[2, 9]] < -0.005 && down.view()[[6, 9]] > 0.005, "the flow parts at the plate");
    assert_close(&right[30..37], &[0.1; 7], 1e-6);
    on_targets(TARGETS, |target| {
        let got = compile_for(target, wind_tunnel::flow)?.call(&is_solid, 0.1, 0.05, 7)?;
        assert_close(&got.0, &*down, 1e-5);
        assert_close(&got.1, &*right, 1e-5);
        Ok(())
    });
    Ok(())
}

#[test]
fn pagerank() {
    const PAGES: usize = 43;
    let (mut rng, mut starts, mut sources) = (Rng::with_seed(1), vec![0], Vec::new());
    let mut follows = Array2::<f32>::zeros((PAGES, PAGES));
    for page in 0..PAGES {
        // The last pages have no links.
        for _ in 0..rng.usize(..7).pow(2) {
            sources.push(rng.u32(..PAGES as u32 - 3));
            follows[[page, sources[sources.len() - 1] as usize]] += 1.0;
        }
        starts.push(sources.len() as u32);
    }
    for mut column in follows.columns_mut() {
        let links = column.sum();
        column.mapv_inplace(|count| if links == 0.0 { 1.0 / PAGES as f32 } else { count / links });
    }
    let even = Array1::from_elem(PAGES, 1.0 / PAGES as f32);
    let want = (0..5).fold(even.clone(), |ranks, _| 0.85 * follows.dot(&ranks) + 0.15 * &even);
    on_targets(TARGETS, |target| {
        let f = compile_for(target, pagerank::pagerank)?;
        assert_close(&f.call(&starts, &sources, 5)?, &want, 1e-6);
        assert!(
            f.call(&[0, 1], &[7], 1)
                .unwrap_err()
                .to_string()
                .ends_with("index 7 is out of range for length 1")
        );
        Ok(())
    });
}

#[test]
fn asian_option() -> Outcome {
    let contract = Contract { spot: 100.0, strike: 90.0, rate: 0.06, volatility: 0.2, months: 3 };
    let want = compile_for(&Target::interp(), asian_option::price)?.call(contract, 101, 5)?;
    // With no strike the option is worth the mean of the expected prices, whatever the volatility.
    let expected = (1..=12).map(|week| 100.0 * (0.06 * (week - 12) as f32 / 48.0).exp()).sum::<f32>() / 12.0;
    on_targets(TARGETS, |target| {
        let f = compile_for(target, asian_option::price)?;
        let (price, error) = f.call(contract, 101, 5)?;
        assert_close(&[price, error], &[want.0, want.1], 1e-3);
        let (price, error) = f.call(Contract { strike: 0.0, ..contract }, 400, 6)?;
        assert!((0.25..0.4).contains(&error) && (price - expected).abs() < 3.0 * error, "{price} ± {error}");
        Ok(())
    });
    Ok(())
}

#[test]
fn attention() {
    let mut rng = Rng::with_seed(1);
    let mut random = |rows| Array2::from_shape_simple_fn((rows, 10), || 2.0 * rng.f32() - 1.0);
    let (tokens, weights): (_, [_; 4]) = (random(19), array::from_fn(|_| random(10)));
    let mut mixed = Array2::zeros((19, 10));
    for head in [s![.., 0..5], s![.., 5..10]] {
        let [queries, keys, values] = [0, 1, 2].map(|k| tokens.dot(&weights[k].slice(head)));
        let shares = (queries.dot(&keys.t()) / 5f32.sqrt()).exp();
        mixed.slice_mut(head).assign(&(shares.dot(&values) / shares.sum_axis(Axis(1)).insert_axis(Axis(1))));
    }
    let want = mixed.dot(&weights[3]);
    on_targets(TARGETS, |target| {
        let f = compile_for(target, attention::attention)?;
        assert_close(&f.call(&tokens, weights.each_ref(), 2)?, &want, 1e-4);
        assert!(f.call(&tokens, weights.each_ref(), 3).unwrap_err().to_string().contains("cannot reshape"));
        Ok(())
    });
}

#[test]
fn alignment() {
    let gene = b"GATTACAGGCTTCAACGT";
    let cases: [(&[u8; 12], i16); 5] = [
        (b"TTACAGGCTTCA", 24),
        (b"TTACAGXCTTCA", 22 - 3),
        (b"GATTACCTTCAA", 24 - 5 - 2 * 2),
        (b"GATTAXXCAGGC", 20 - 5 - 2),
        (b"XXXXXXXXXXXX", 0),
    ];
    let reads = Array2::from_shape_fn((71, 12), |(read, letter)| cases[read % 5].0[letter]);
    let want: Vec<_> = (0..71).map(|read| cases[read % 5].1).collect();
    on_targets(TARGETS, |target| {
        let f = compile_for(target, alignment::align)?;
        assert_eq!(*f.call(&reads, gene)?, *want);
        assert_eq!(*f.call(reads.slice(s![..3, ..]), &[])?, [0; 3]);
        assert!(f.call(&reads, vec![0; 20_000]).unwrap_err().to_string().contains("may overflow"));
        Ok(())
    });
}
