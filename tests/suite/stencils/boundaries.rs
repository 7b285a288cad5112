//! What lies beyond the ends of an array.

use kenaz::ir::{self, ArrayValue, Scalar, ScalarOp, StencilOp};
use kenaz::prelude::*;
use ndarray::{Array2, Array3};

use super::{EDGES_ON_HOST, clamp, edges, mirror, noise, wrap};
use crate::language::fails;
use crate::support::{on_every_target, on_every_width};

const RULES: [&str; 4] = ["clamp", "mirror", "wrap", "constant"];

/// `f` of each of the [`RULES`].
fn with_each_rule<R>(f: impl Fn(Boundary<Val<i32>>) -> R) -> [R; 4] {
    [Boundary::Clamp, Boundary::Mirror, Boundary::Wrap, Boundary::Constant(val(7))].map(f)
}

/// A line of the file that `tables.py` prints.
fn scipy(key: &str) -> Vec<i32> {
    let line = include_str!("tables.txt").lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    line.expect("the table has the line").split_whitespace().map(|word| word.parse().unwrap()).collect()
}

#[test]
fn each_rule_is_that_of_scipy_at_any_offset() {
    const CONSTANT_OFFSETS: [i64; 8] = [-11, -6, -2, -1, 0, 1, 4, 9];
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, offset: Val<i64>| {
            let as_digits =
                |w: Window<Val<i32>, 1>| CONSTANT_OFFSETS.iter().fold(val(0), |n, &d| n * 10 + w.at([d]));
            (
                with_each_rule(|edge| xs.stencil_1d(edge, |w| w.at([offset]))),
                with_each_rule(|edge| xs.stencil_1d(edge, as_digits)),
            )
        })?;
        for (len, offset) in (1..=5).flat_map(|len| (-11..=11).map(move |offset| (len, offset))) {
            let (shifted, digits) = f.call(Vec::from_iter(1..=len as i32), offset)?;
            for (rule, (shifted, digits)) in RULES.iter().zip(shifted.iter().zip(&digits)) {
                let table = scipy(&format!("{rule} {len}"));
                let row = |offset: i64| &table[(offset + 11) as usize * len..][..len];
                assert_eq!(&shifted[..], row(offset), "{rule} {len} {offset}");
                let wanted = (0..len).map(|i| CONSTANT_OFFSETS.iter().fold(0, |n, &d| n * 10 + row(d)[i]));
                assert_eq!(digits[..], Vec::from_iter(wanted), "{rule} {len}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_correlation_with_weights_from_an_argument_is_that_of_scipy() {
    let counting =
        |shape: (usize, usize)| Array2::from_shape_fn(shape, |(y, x)| (y * shape.1 + x + 1) as i32);
    on_every_target(|target| {
        let f = compile_for(target, |image: Arr2<i32>, weights: Arr2<i32>| {
            let [down, across] = weights.shape().map(|extent| extent / 2);
            with_each_rule(|edge| {
                image.stencil_2d(edge, |w| {
                    let w = w.within([down, across]);
                    let row = |(y, row): (Val<i64>, Arr1<i32>)| {
                        row.enumerate().map(|(x, weight)| weight * w.at([y - down, x - across])).sum()
                    };
                    weights.enumerate().map(row).sum()
                })
            })
        })?;
        for (shape, window) in [((4, 6), (3, 5)), ((2, 3), (7, 1))] {
            for (rule, got) in RULES.iter().zip(f.call(counting(shape), counting(window))?) {
                assert_eq!(got[..], scipy(&format!("{rule} {shape:?} {window:?}")), "{rule} {shape:?}");
            }
        }
        // Rows with an interior.
        let (image, weights) = (noise([5, 83]), noise([3, 7]));
        for (edge, got) in EDGES_ON_HOST.iter().zip(f.call(&image, &weights)?) {
            let wanted = Array2::from_shape_fn(image.dim(), |(y, x)| {
                let at = |dy, dx| image[[edge((y + dy) as i128 - 1, 5), edge((x + dx) as i128 - 3, 83)]];
                weights.indexed_iter().map(|((dy, dx), weight)| weight * at(dy, dx)).sum::<i32>()
            });
            assert_eq!(got, wanted);
        }
        Ok(())
    });
}

#[test]
fn no_distance_overflows() {
    let xs = noise(45).to_vec();
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, offset: Val<i64>| {
            with_each_rule(|edge| {
                xs.stencil_1d(edge, |w| w.at([offset]) + 100 * w.at([i64::MIN]) + 10_000 * w.at([i64::MAX]))
            })
        })?;
        for offset in [i64::MIN, i64::MIN + 1, -1 << 41, -45, -3, 44, 1 << 40, i64::MAX] {
            let taps = [(offset, 1), (i64::MIN, 100), (i64::MAX, 10_000)];
            let wanted = |at: &dyn Fn(i128) -> i32| -> Vec<i32> {
                (0..45)
                    .map(|i| taps.iter().map(|&(d, weight)| weight * at(i + i128::from(d))).sum())
                    .collect()
            };
            let got = f.call(&xs, offset)?;
            for (edge, got) in EDGES_ON_HOST.iter().zip(&got) {
                assert_eq!(got[..], wanted(&|i| xs[edge(i, 45)]), "{offset}");
            }
            assert_eq!(
                got[3][..],
                wanted(&|i| if (0..45).contains(&i) { xs[i as usize] } else { 7 }),
                "{offset}"
            );
        }
        Ok(())
    });
}

#[test]
fn the_operations_of_the_ir_are_total() {
    const TEXT: &str = "kenaz 1 source
        fn main(%operands: [?%n][?]i64) {
          %clamped, %mirrored, %wrapped, %inside, %limited = map [%n] |%k| {
            %a = index %operands[%k, 0]  %b = index %operands[%k, 1]  %c = index %operands[%k, 2]
            %0 = step_clamp(%a, %b, %c)  %1 = step_mirror(%a, %b, %c)  %2 = step_wrap(%a, %b, %c)
            %test = stays_inside(%a, %b, %c)  %3 = cast<i64>(%test)  %4 = limit_offset(%a, %b)
            yield %0, %1, %2, %3, %4
          }
          yield %clamped, %mirrored, %wrapped, %inside, %limited
        }";
    const VALUES: [i64; 10] = [i64::MIN, -i64::MAX, -5, -1, 0, 1, 2, 7, i64::MAX - 1, i64::MAX];
    let row = |row: usize| [1, 10, 100].map(|place| Scalar::from(VALUES[row / place % 10]));
    let operands = ArrayValue::new(ir::Prim::I64, vec![1000, 3], (0..1000).flat_map(row));
    on_every_target(|target| {
        let f = kenaz::compile_program(target, ir::text::parse(TEXT).unwrap())?;
        for (&op, got) in StencilOp::ALL.iter().zip(f.call(&[ir::Value::Array(operands.clone())])?) {
            let ir::Value::Array(got) = got else { panic!("a map gives arrays") };
            for (position, operands) in (0..1000).map(row).enumerate() {
                let wanted = ScalarOp::Stencil(op).eval(&operands[..op.arity()]).unwrap();
                assert_eq!(got.get(position).as_int(), wanted.as_int(), "{op:?} {operands:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_function_does_not_run_where_an_outer_axis_gives_the_value() {
    on_every_target(|target| {
        let f = compile_for(target, |grid: Arr2<i32>, left: Arr1<i32>| {
            let rules = [Boundary::Constant(val(0)), Boundary::function(|[y, _]| left.at(y))];
            grid.stencil_2d(rules, |w| w.at([-1, -1]))
        })?;
        assert_eq!(f.call(ndarray::array![[1, 2], [3, 4]], &[10, 20])?[..], [0, 0, 10, 1]);
        Ok(())
    });
}

#[test]
fn each_axis_has_its_own_rule() {
    const TAPS: [[i32; 3]; 5] = [[0, 0, 0], [1, 0, 2], [-1, -1, 0], [0, 2, -3], [-2, 1, 1]];
    let outside = |[z, y, x]: [i128; 3]| (z * 10_000 + y * 100 + x) as i32;
    on_every_target(|target| {
        let f = compile_for(target, |volume: Arr3<i32>, fill: Val<i32>| {
            let function = Boundary::function(|[z, y, x]| (z * 10_000 + y * 100 + x).cast::<i32>());
            [edges(), [Boundary::Constant(fill), Boundary::Wrap, function]].map(|rules| {
                volume.stencil_3d(rules, |w| TAPS.iter().fold(val(0), |sum, &tap| 3 * sum + w.at(tap)))
            })
        })?;
        for shape @ [depth, height, width] in [[0, 2, 3], [2, 3, 0], [1, 1, 1], [2, 2, 2], [4, 5, 77]] {
            let volume = noise(shape);
            let wanted = |at: &dyn Fn([i128; 3]) -> i32| {
                Array3::from_shape_fn(shape, |centre| {
                    let centre: [usize; 3] = centre.into();
                    let place =
                        |tap: &[i32; 3]| [0, 1, 2].map(|axis| centre[axis] as i128 + i128::from(tap[axis]));
                    TAPS.iter().fold(0, |sum, tap| 3 * sum + at(place(tap)))
                })
            };
            let [inside, mixed] = f.call(&volume, -9)?;
            assert_eq!(
                inside,
                wanted(&|[z, y, x]| volume[[clamp(z, depth), mirror(y, height), wrap(x, width)]])
            );
            let at = |[z, y, x]: [i128; 3]| match wrap(y, height) {
                _ if !(0..depth as i128).contains(&z) => -9,
                y if !(0..width as i128).contains(&x) => outside([z, y as i128, x]),
                y => volume[[z as usize, y, x as usize]],
            };
            assert_eq!(mixed, wanted(&at));
        }
        Ok(())
    });
}

#[test]
fn a_function_runs_only_outside() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, ghosts: Arr1<i32>| {
            xs.stencil_1d(Boundary::function(|[i]| ghosts.at(i - xs.len())), |w| w.at([2]))
        })?;
        assert_eq!(f.call(Vec::from_iter(0..50), &[-1, -2])?[..], Vec::from_iter((2..50).chain([-1, -2])));
        fails(f.call(&[1, 2, 3], &[-1]), "index 1 is out of range for length 1");
        Ok(())
    });
}

#[test]
fn a_misused_function_is_a_located_error() {
    let wrong_rank = |m: Arr2<i64>| m.stencil_2d(Boundary::function(|[i]| i), |w| w.at([0, 1]));
    fails(kenaz::trace(wrong_rank), "a boundary function of 1 indices does not fit a stencil of rank 2");
    let escapes = |xs: Arr1<i64>| {
        let made_inside = std::cell::Cell::new(Boundary::Clamp);
        let ys = xs.map(|x| {
            made_inside.set(Boundary::function(|[i]| i + x));
            x
        });
        ys.stencil_1d(made_inside.get(), |w| w.at([1]))
    };
    fails(kenaz::trace(escapes), "is used outside the closure");
}

#[test]
fn borders_give_the_bits_of_the_interior() {
    let xs = noise(203).mapv(|n| n as f32 / 37.0 + 0.1).to_vec();
    let rotated = [&xs[100..], &xs[..100]].concat();
    on_every_width(|target| {
        let f = compile_for(target, |xs: Arr1<f32>, radius: Val<i64>| {
            xs.stencil_1d(Boundary::Wrap, |w| {
                let near =
                    generate(2 * radius + 1, |k| w.within([radius]).at([k - radius]).rsqrt_fast()).sum();
                (w.at([-3]) * w.at([2]) + w.centre()).sin() * near + w.at([1])
            })
        })?;
        let (straight, turned) = (f.call(&xs, 9)?, f.call(&rotated, 9)?);
        assert_eq!(turned[..], [&straight[100..], &straight[..100]].concat());
        Ok(())
    });
}
