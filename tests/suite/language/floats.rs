use kenaz::prelude::*;

use crate::support::{may_flush, on_every_target};

/// One test for each type, which runs each element-wise expression on all pairs of awkward values.
/// Results have the bits of their Rust counterparts, but for the sign and payload of NaN.
macro_rules! float_tests {
    ($($rust:ident)+; $cases:tt) => { $(float_tests!(@one $rust $cases);)+ };
    (@one $rust:ident { |$x:ident, $y:ident| $($traced:expr => $plain:expr,)+ }) => {
        #[test]
        #[allow(clippy::unnecessary_cast, reason = "one text serves both types")]
        fn $rust() {
            type T = $rust;
            let magnitudes = [
                0.0, T::MIN_POSITIVE / 4.0, T::MIN_POSITIVE, T::next_down(0.5), 0.5, 1.0, 2.5, 3.5, 7.25, 300.0,
                1.0 / T::EPSILON + 1.0, 3e9, 1e19, T::MAX, T::INFINITY, T::NAN,
            ];
            let values: Vec<T> = magnitudes.into_iter().flat_map(|x| [x, -x]).collect();
            let (xs, ys): (Vec<T>, Vec<T>) = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).unzip();
            on_every_target(|target| {
                let f = compile_for(target, |$x: Arr1<T>, $y: Arr1<T>| [$($traced.cast::<f64>()),+])?;
                let got = f.call(&xs, &ys)?;
                let (flushes, mut wrong) = (may_flush(target), Vec::new());
                for (i, (&$x, &$y)) in xs.iter().zip(&ys).enumerate() {
                    for (got, (want, case)) in got.iter().zip([$(($plain as f64, stringify!($traced))),+]) {
                        let same = got[i].to_bits() == want.to_bits() || (got[i].is_nan() && want.is_nan());
                        let is_free = flushes && [$x, $y, want as T].iter().any(|value| value.is_subnormal());
                        if !same && !is_free {
                            wrong.push(format!("{case} for {:e} and {:e} is {:e}, not {want:e}", $x, $y, got[i]));
                        }
                    }
                }
                assert!(wrong.is_empty(), "{}", wrong.join("\n"));
                Ok(())
            });
        }
    };
}

float_tests!(f32 f64; { |x, y|
    x + y => x + y,
    x - y => x - y,
    x * y => x * y,
    x / y => x / y,
    x % y => x % y,
    1.0 - x => 1.0 - x,
    -x => -x,
    x.abs() => x.abs(),
    x.sqrt() => x.sqrt(),
    x.recip() => x.recip(),
    x.mul_add(y, 1.0) => x.mul_add(y, 1.0),
    // Adding zero hides which zero won a tie.
    x.min(y) + 0.0 => x.min(y) + 0.0,
    x.max(y) + 0.0 => x.max(y) + 0.0,
    x.clamp(-1.0, 3.0) => x.clamp(-1.0, 3.0),
    x.signum() => x.signum(),
    x.copysign(y) => x.copysign(y),
    x.floor() => x.floor(),
    x.ceil() => x.ceil(),
    x.trunc() => x.trunc(),
    x.round() => x.round(),
    x.round_ties_even() => x.round_ties_even(),
    x.fract() => x.fract(),
    x.div_euclid(y) => x.div_euclid(y),
    x.rem_euclid(y) => x.rem_euclid(y),
    x.powi(0) => 1.0,
    x.powi(-3) => 1.0 / (x * (x * x)),
    x.lt(y) => u8::from(x < y),
    x.le(y) => u8::from(x <= y),
    x.gt(y) => u8::from(x > y),
    x.ge(y) => u8::from(x >= y),
    x.eq(y) => u8::from(x == y),
    x.ne(y) => u8::from(x != y),
    x.is_nan() => u8::from(x.is_nan()),
    x.is_infinite() => u8::from(x.is_infinite()),
    x.is_finite() => u8::from(x.is_finite()),
    x.is_normal() => u8::from(x.is_normal()),
    x.is_subnormal() => u8::from(x.is_subnormal()),
    x.is_sign_negative() => u8::from(x.is_sign_negative()),
    x.is_sign_positive() => u8::from(x.is_sign_positive()),
    x.map(|x| x.to_bits() >> 20) => x.to_bits() >> 20,
    x.map(|x| Val::<T>::from_bits(x.to_bits() ^ 1)) => T::from_bits(x.to_bits() ^ 1),
    x.cast::<bool>() => u8::from(x != 0.0),
    x.cast::<i8>() => x as i8,
    x.cast::<u8>() => x as u8,
    x.cast::<i32>() => x as i32,
    x.cast::<u32>() => x as u32,
    x.cast::<i64>() => x as i64,
    x.cast::<u64>() => x as u64,
    x.cast::<f32>() => x as f32,
});

/// A driver that takes floats for real numbers would find that the error is zero.
#[test]
fn the_rounding_error_of_a_sum_survives() {
    on_every_target(|target| {
        let error = compile_for(target, |a: Arr1<f32>, b: Arr1<f32>| (a - (a + b)) + b)?;
        assert_eq!(error.call(&[1e8], &[1.0])?, [1.0]);
        Ok(())
    });
}

/// The accuracy has its own tests. This one shows that each name reaches its function.
#[test]
fn maths_functions_have_their_names() {
    macro_rules! same_names {
        ($($name:ident($($arg:literal)?))+) => {
            on_every_target(|target| {
                let f = compile_for(target, |m: Arr2<f64>| {
                    ([$(m.$name($($arg)?)),+], [m.erf(), m.exp_fast(), m.ln_fast(), m.recip_fast(), m.rsqrt_fast()])
                })?;
                let x = 0.3f64;
                let (accurate, others) = f.call(&ndarray::array![[x]])?;
                for (got, (want, name)) in accurate.iter().zip([$((x.$name($($arg)?), stringify!($name))),+]) {
                    assert!((got[0] - want).abs() < 1e-14, "{name} gives {}", got[0]);
                }
                for (got, want) in others.iter().zip([0.328_626_759, x.exp(), x.ln(), x.recip(), x.powf(-0.5)]) {
                    assert!((got[0] - want).abs() < 1e-3, "{} is not {want}", got[0]);
                }
                Ok(())
            })
        };
    }
    same_names!(exp() exp2() exp_m1() ln() ln_1p() log2() log10() powf(1.7) sin() cos() tan() asin() acos()
        atan() atan2(-2.0) sinh() cosh() tanh() cbrt() hypot(2.0));
}

#[test]
fn a_whole_power_may_be_traced() {
    on_every_target(|target| {
        let f = compile_for(target, |x: Val<f64>, powers: Arr1<i32>| powers.map(|n| x.powi(n)))?;
        assert_eq!(*f.call(-2.0, &[0, 1, 10, -3, i32::MIN])?, [1.0, -2.0, 1024.0, -0.125, 0.0]);
        Ok(())
    });
}

#[test]
fn generic_code_has_constants() {
    fn constants<T: Float>(x: Val<T>) -> [Val<T>; 6] {
        [x * T::ZERO, x + T::ONE, x.min(T::MIN), x.max(T::MAX), x * T::PI, x * lit::<T>(0.1)]
    }
    on_every_target(|target| {
        let f = compile_for(target, |x: Val<f32>, y: Val<f64>| (constants(x), constants(y)))?;
        let (single, double) = f.call(2.0, 2.0)?;
        assert_eq!(single, [0.0, 3.0, f32::MIN, f32::MAX, std::f32::consts::TAU, 0.2]);
        assert_eq!(double, [0.0, 3.0, f64::MIN, f64::MAX, std::f64::consts::TAU, 0.2]);
        Ok(())
    });
}
