//! Random pipelines of the language's operations, each against a model in plain Rust.
//!
//! `KENAZ_TEST_SEEDS` sets the seeds, as a count or as `FIRST..END`.

use std::env;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;
use kenaz::prelude::*;
use ndarray::{Array2, Axis, Slice, concatenate, s};

use crate::language::{IDENTITY, compose, composed, scans_on_host};
use crate::support::cpu;

#[test]
fn pipelines_agree_with_their_models_on_the_optimised_interpreter() {
    seeds(0..60).for_each(|seed| check(&Target::interp().optimise(true), seed));
}

#[test]
fn pipelines_agree_with_their_models_on_the_cpu() {
    seeds(60..68).for_each(|seed| check(&cpu(), seed));
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("KENAZ_TEST_SEEDS") else { return default };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("KENAZ_TEST_SEEDS is a count or FIRST..END");
    number(first)..number(end)
}

fn check(target: &Target, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let steps: Vec<_> = (0..rng.usize(3..=6)).map(|_| matrix_step(rng, 2)).collect();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let f = compile_for(target, |m: Arr2<i32>| steps.iter().fold(m, |m, step| (step.traced)(m))).unwrap();
        for shape in [(0, 0), (0, 3), (2, 0), (1, 1), (1, 19), (rng.usize(2..8), rng.usize(2..10))] {
            let input = Array2::from_shape_simple_fn(shape, || rng.i32(..));
            let want = steps.iter().fold(input.clone(), |m, step| (step.model)(m));
            assert_eq!(f.call(&input).unwrap(), want, "for {input:?}");
        }
    }));
    let names: Vec<_> = steps.iter().map(|step| &step.name).collect();
    assert!(outcome.is_ok(), "seed {seed} fails: {names:#?}");
}

/// An operation of the language, and its model.
struct Step<Traced, Host> {
    name: String,
    traced: Box<dyn Fn(Traced) -> Traced>,
    model: Box<dyn Fn(Host) -> Host>,
}

type MatrixStep = Step<Arr2<i32>, Array2<i32>>;
type VectorStep = Step<Arr1<i32>, Vec<i32>>;

impl<Traced: Value + 'static, Host: 'static> Step<Traced, Host> {
    fn new(
        name: String,
        traced: impl Fn(Traced) -> Traced + 'static,
        model: impl Fn(Host) -> Host + 'static,
    ) -> Self {
        Self { name, traced: Box::new(traced), model: Box::new(model) }
    }

    fn in_for_loop(self, count: usize) -> Self {
        let Self { name, traced, model } = self;
        Self::new(
            format!("for_loop({count}, {name})"),
            move |x| for_loop(count, x, |_, x| traced(x)),
            move |x| (0..count).fold(x, |x, _| model(x)),
        )
    }

    fn in_while_loop(self, count: i32) -> Self {
        let Self { name, traced, model } = self;
        Self::new(
            format!("while_loop({count}, {name})"),
            move |x| while_loop((val(count), x), |(n, _)| n.gt(0), |(n, x)| (n - 1, traced(x))).1,
            move |x| (0..count).fold(x, |x, _| model(x)),
        )
    }

    /// Takes the first step for the key 0, the second for 1, and none for another.
    fn switch([a, b]: [Self; 2], key: fn(Traced) -> Val<i64>, host_key: fn(&Host) -> usize) -> Self {
        Self::new(
            format!("switch({}, {})", a.name, b.name),
            move |x| switch(key(x), &[&|| (a.traced)(x), &|| (b.traced)(x)], || x),
            move |x| match host_key(&x) {
                0 => (a.model)(x),
                1 => (b.model)(x),
                _ => x,
            },
        )
    }
}

/// A step that never fails, with others nested in it up to `depth` levels down.
fn matrix_step(rng: &mut Rng, depth: u32) -> MatrixStep {
    let inner = |rng: &mut Rng| matrix_step(rng, depth - 1);
    match rng.u8(if depth == 0 { 3 } else { 0 }..16) {
        0 => inner(rng).in_for_loop(rng.usize(0..3)),
        1 => inner(rng).in_while_loop(rng.i32(1..3)),
        2 => Step::switch([inner(rng), inner(rng)], |m| m.element_count() % 3, |m| m.len() % 3),
        3..=4 => on_all_cells(vector_step(rng, depth.min(1))),
        5..=6 => on_lanes(regular_vector_step(rng), rng.usize(0..2)),
        7..=8 => on_fitted_rows(vector_step(rng, depth.min(1))),
        9..=12 => matrix_view(rng),
        _ => matrix_fold(rng),
    }
}

/// Gives a single row.
fn on_all_cells(VectorStep { name, traced, model }: VectorStep) -> MatrixStep {
    Step::new(
        format!("flat({name})"),
        move |m: Arr2<i32>| replicate(1, traced(m.flatten())),
        move |m: Array2<i32>| ndarray::arr1(&model(m.iter().copied().collect())).insert_axis(Axis(0)),
    )
}

/// `step` must give one length for all lanes.
fn on_lanes(VectorStep { name, traced, model }: VectorStep, axis: usize) -> MatrixStep {
    Step::new(
        format!("map_axis({axis}, {name})"),
        move |m: Arr2<i32>| m.map_axis(axis, &traced),
        move |m| map_lanes(&m, axis, &model),
    )
}

/// Cuts or fills what `step` makes of each row to one more than the row's length.
fn on_fitted_rows(VectorStep { name, traced, model }: VectorStep) -> MatrixStep {
    MatrixStep::new(
        format!("map({name})"),
        move |m| {
            m.map(|row| {
                let result = traced(row);
                generate(m.dim().1 + 1, |j| result.get_or(j, -1))
            })
        },
        move |m| {
            map_lanes(&m, 1, |row| {
                let mut result = model(row);
                result.resize(m.ncols() + 1, -1);
                result
            })
        },
    )
}

fn map_lanes(m: &Array2<i32>, axis: usize, f: impl Fn(Vec<i32>) -> Vec<i32>) -> Array2<i32> {
    let lanes: Vec<_> = m.axis_iter(Axis(1 - axis)).map(|lane| f(lane.to_vec())).collect();
    let len = f(vec![0; m.len_of(Axis(axis))]).len();
    let rows = Array2::from_shape_fn((lanes.len(), len), |(lane, i)| lanes[lane][i]);
    if axis == 1 { rows } else { rows.reversed_axes() }
}

/// Picks one of `name => traced, model;`.
macro_rules! one_of {
    ($rng:ident, $step:ident; $($name:literal => $traced:expr, $model:expr;)+) => {{
        let mut steps = vec![$($step::new(format!($name), $traced, $model)),+];
        steps.swap_remove($rng.usize(..steps.len()))
    }};
}

fn matrix_view(rng: &mut Rng) -> MatrixStep {
    let (axis, a, b, by) = (rng.usize(0..2), rng.usize(0..3), rng.usize(0..3), rng.i32(-9..9));
    let step = [-3, -2, -1, 2][rng.usize(0..4)];
    one_of! { rng, MatrixStep;
        "t" => |m| m.t(), |m| m.reversed_axes();
        "slice_axis({axis}, {a}..).step_by_axis({step})" =>
            move |m| {
                let len = m.shape::<2>()[axis];
                m.slice_axis(axis, len.min(a as i64), len).step_by_axis(axis, step)
            },
            move |m| m.slice_axis(Axis(axis), Slice::from(a.min(m.shape()[axis])..).step_by(step)).to_owned();
        "rev_axis({axis})" => move |m| m.rev_axis(axis), move |m| map_lanes(&m, axis, reversed);
        "rotate_axis({axis}, {by})" =>
            move |m| m.rotate_axis(axis, by), move |m| map_lanes(&m, axis, |xs| rotated(xs, by));
        "concat_axis({axis})" =>
            move |m| m.concat_axis(axis, !m), move |m| concatenate![Axis(axis), m, !&m];
        "pad_nd([{a}, {b}], [{b}, 1], {by})" =>
            move |m| m.pad_nd([a, b], [b, 1], by),
            move |m| {
                let mut padded = Array2::from_elem((a + m.nrows() + b, b + m.ncols() + 1), by);
                padded.slice_mut(s![a..a + m.nrows(), b..b + m.ncols()]).assign(&m);
                padded
            };
        "gather of rows" =>
            |m| m.gather(iota(m.len()).map(|i| i * i % m.len())),
            |m| Array2::from_shape_fn(m.dim(), |(i, j)| m[[i * i % m.nrows(), j]]);
        "gather by a matrix" =>
            |m| m.flatten().gather(m.cast::<i64>().rem_euclid(m.element_count())),
            |m| m.mapv(|x| x.rem_euclid(m.len() as i32) as usize).mapv(|k| m[[k / m.ncols(), k % m.ncols()]]);
        "gather_nd" =>
            |m| m.gather_nd(m.map_cells(|x| m.shape::<2>().map(|len| x.cast::<i64>().rem_euclid(len)))),
            |m| m.mapv(|x| m[[m.nrows(), m.ncols()].map(|len| x.rem_euclid(len as i32) as usize)]);
    }
}

fn matrix_fold(rng: &mut Rng) -> MatrixStep {
    let (axis, h, w) = (rng.usize(0..2), rng.usize(1..3), rng.usize(1..4));
    one_of! { rng, MatrixStep;
        "scan_axis({axis})" =>
            move |m| m.scan_axis(axis, IDENTITY, compose), move |m| map_lanes(&m, axis, |xs| scanned(&xs, 0));
        "scan1_right of rows" =>
            |m| m.scan1_right(|a, b| a.zip(b).map(|(f, g)| compose(f, g))),
            |m| map_lanes(&m, 0, |xs| scanned(&xs, 2));
        "xor with a broadcast reduce_axis(0)" =>
            |m| m ^ m.reduce_axis(0, IDENTITY, compose).broadcast(m.shape::<2>()),
            |m| map_lanes(&m, 0, |xs| xs.iter().map(|x| x ^ composed(&xs)).collect());
        "xor with a broadcast argmax of each row" =>
            |m| {
                let best = m.pad_nd([0, 1], [0, 0], 0).fold_axis(1, |row| row.argmax().cast::<i32>());
                m ^ best.unflatten([m.len(), val(1)]).broadcast(m.shape::<2>())
            },
            |m| map_lanes(&m, 1, |xs| xs.iter().map(|x| x ^ argmax(&[&[0], &xs[..]].concat())).collect());
        "windows_axis({axis}, {w}), each folded" =>
            move |m| m.windows_axis(axis, w).fold_axis(axis + 1, |run| run.reduce1(compose)),
            move |m| map_lanes(&m, axis, |xs| xs.windows(w).map(composed).collect());
        "windows_nd([{h}, {w}]), each folded" =>
            move |m| m.windows_nd([h, w]).map(|row| row.map(|block| block.flatten().reduce1(compose))),
            move |m| {
                let shape = ((m.nrows() + 1).saturating_sub(h), (m.ncols() + 1).saturating_sub(w));
                let block = |i, j| Vec::from_iter(m.slice(s![i..i + h, j..j + w]).iter().copied());
                Array2::from_shape_fn(shape, |(i, j)| composed(&block(i, j)))
            };
    }
}

/// The length of its result may depend on the elements.
fn vector_step(rng: &mut Rng, depth: u32) -> VectorStep {
    let inner = |rng: &mut Rng| vector_step(rng, depth - 1);
    match rng.u8(if depth == 0 { 2 } else { 0 }..8) {
        0 => inner(rng).in_for_loop(2),
        1 => Step::switch(
            [inner(rng), inner(rng)],
            |xs| xs.get_or(0, 0).rem_euclid(3).cast(),
            |xs| xs.first().map_or(0, |x| x.rem_euclid(3) as usize),
        ),
        2..=4 => regular_vector_step(rng),
        _ => one_of! { rng, VectorStep;
            "expand" =>
                |xs| xs.expand(|x| x.rem_euclid(3), |x, k| x ^ k.cast::<i32>()),
                |xs| xs.iter().flat_map(|&x| (0..x.rem_euclid(3)).map(move |k| x ^ k)).collect();
            "partition" =>
                |xs| {
                    let (negative, others) = xs.partition(|x| x.lt(0));
                    others.concat(negative)
                },
                |xs| {
                    let (negative, others): (Vec<_>, Vec<_>) = xs.iter().partition(|&&x| x < 0);
                    [others, negative].concat()
                };
            "a foreign function of an array" =>
                |xs| foreign("most", |xs: Arr1<i32>| xs.filter(|x| (x & 6).ne(0)), |xs| most(&xs)).call(xs),
                |xs| most(&xs);
        },
    }
}

/// The length of its result depends only on that of its argument.
fn regular_vector_step(rng: &mut Rng) -> VectorStep {
    let (a, b, by, count) = (rng.usize(0..3), rng.usize(0..3), rng.i32(-9..9), rng.usize(1..6));
    // Uneven segments, of which the first are empty in a short vector.
    let offsets = move |xs: Arr1<i32>| generate(count + 1, |s| xs.len() * s * s / (count * count) as i64);
    let by_segment = move |xs: Vec<i32>, f: fn(&[i32]) -> Vec<i32>| {
        let offset = |s: usize| xs.len() * s * s / (count * count);
        (0..count).flat_map(|s| f(&xs[offset(s)..offset(s + 1)])).collect()
    };
    one_of! { rng, VectorStep;
        "slice({a}..).step_by(-1 - {b})" =>
            move |xs| xs.slice(xs.len().min(a as i64), xs.len()).step_by(-1 - b as i64),
            move |xs| xs.into_iter().skip(a).rev().step_by(1 + b).collect();
        "rotate({by})" => move |xs| xs.rotate(by), move |xs| rotated(xs, by);
        "pad({a}, {b}, {by})" => move |xs| xs.pad(a, b, by), move |xs| [vec![by; a], xs, vec![by; b]].concat();
        "concat(rev)" => |xs| xs.concat(xs.rev()), |xs| [xs.clone(), reversed(xs)].concat();
        "windows(1 + {a}), each folded" =>
            move |xs| xs.windows(1 + a).map(|run| run.reduce1(compose)),
            move |xs| xs.windows(1 + a).map(composed).collect();
        "gather" =>
            |xs| xs.gather(xs.cast::<i64>().rem_euclid(xs.len())),
            |xs| xs.iter().map(|x| xs[x.rem_euclid(xs.len() as i32) as usize]).collect();
        "scan1" => |xs| xs.scan1(compose), |xs| scanned(&xs, 0);
        "scan_right_with_total" =>
            |xs| {
                let (rests, total) = xs.scan_right_with_total(IDENTITY, compose);
                rests.pad(1, 0, total)
            },
            |xs| [vec![composed(&xs)], scanned(&xs, 3)].concat();
        "scan_exclusive of {count} segments" =>
            move |xs| xs.segments(offsets(xs)).scan_exclusive(IDENTITY, compose),
            move |xs| by_segment(xs, |xs| scanned(xs, 1));
        "scan1_right of {count} segments" =>
            move |xs| xs.segments(offsets(xs)).scan1_right(compose), move |xs| by_segment(xs, |xs| scanned(xs, 2));
        "reduce of {count} segments_of_lengths" =>
            move |xs| {
                let lengths = offsets(xs).windows(2).map(|ends| ends.at(1) - ends.at(0));
                xs.segments_of_lengths(lengths).reduce(IDENTITY, compose)
            },
            move |xs| by_segment(xs, |xs| vec![composed(xs)]);
        "xor with the argmax of segments of 3" =>
            |xs| {
                let offsets = generate(xs.len().div_ceil(3) + 1, |s| (3 * s).min(xs.len()));
                xs ^ xs.segments(offsets).argmax().gather(iota(xs.len()) / 3).cast::<i32>()
            },
            |xs| xs.chunks(3).flat_map(|run| run.iter().map(|x| x ^ argmax(run))).collect();
        "a foreign function of scalars" =>
            |xs| {
                let turn = foreign("turn", |x: Val<i32>| x.rotate_left(5), |x| x.rotate_left(5));
                xs.map(|x| turn.call(x))
            },
            |xs| xs.iter().map(|x| x.rotate_left(5)).collect();
    }
}

/// One of the four [`scans_on_host`].
fn scanned(xs: &[i32], form: usize) -> Vec<i32> {
    scans_on_host(xs)[form].clone()
}

fn reversed(xs: Vec<i32>) -> Vec<i32> {
    xs.into_iter().rev().collect()
}

fn rotated(mut xs: Vec<i32>, by: i32) -> Vec<i32> {
    let head = by.rem_euclid(xs.len().max(1) as i32);
    xs.rotate_left(head as usize);
    xs
}

fn argmax(xs: &[i32]) -> i32 {
    xs.iter().position(|x| Some(x) == xs.iter().max()).unwrap() as i32
}

fn most(xs: &[i32]) -> Vec<i32> {
    xs.iter().copied().filter(|x| x & 6 != 0).collect()
}
