use kenaz::prelude::*;

use super::fails;
use crate::support::on_every_target;

/// One test for each type, which runs each traced expression on all pairs of awkward values and
/// compares with its Rust counterpart.
macro_rules! integer_tests {
    ($($rust:ident)+; $cases:tt) => { $(integer_tests!(@one $rust $cases);)+ };
    (@one $rust:ident { |$x:ident, $y:ident, $d:ident| $($traced:expr => $plain:expr,)+ }) => {
        #[test]
        #[allow(unused_comparisons, clippy::unnecessary_cast, reason = "one text serves every type")]
        fn $rust() {
            type T = $rust;
            const CASES: &[&str] = &[$(stringify!($traced)),+];
            let values = [0, 1, 2, 7, 8, 33, 64, 100, -1i8 as T, -2i8 as T, -7i8 as T, T::MIN, T::MAX, T::MAX / 3];
            let (xs, ys): (Vec<T>, Vec<T>) = values.iter().flat_map(|&x| values.map(|y| (x, y))).unzip();
            on_every_target(|target| {
                let f = compile_for(target, |xs: Arr1<T>, ys: Arr1<T>| {
                    let all = xs.zip(ys).map(|($x, $y)| {
                        let $d = select($y.eq(0), 1 as T, $y);
                        [$($traced.cast::<i64>()),+]
                    });
                    std::array::from_fn::<_, { CASES.len() }, _>(|case| all.map(|results| results[case]))
                })?;
                let got = f.call(&xs, &ys)?;
                for (i, (&$x, &$y)) in xs.iter().zip(&ys).enumerate() {
                    let $d = if $y == 0 { 1 } else { $y };
                    for (case, want) in [$($plain as i64),+].into_iter().enumerate() {
                        assert_eq!(got[case][i], want, "{} for {} and {}", CASES[case], $x, $y);
                    }
                }
                Ok(())
            });
        }
    };
}

fn floor_div(x: i128, y: i128) -> i128 {
    if y < 0 { (-x).div_euclid(-y) } else { x.div_euclid(y) }
}

integer_tests!(i8 i16 i32 i64 u8 u16 u32 u64; { |x, y, d|
    x + y => x.wrapping_add(y),
    x - y => x.wrapping_sub(y),
    x * y => x.wrapping_mul(y),
    x / d => x.wrapping_div(d),
    x % d => x.wrapping_rem(d),
    x / 7 => x / 7,
    x % 8 => x % 8,
    100 - x => T::wrapping_sub(100, x),
    100 / d => 100 / d,
    -x => x.wrapping_neg(),
    !x => !x,
    x & y => x & y,
    x | y => x | y,
    5 ^ y => 5 ^ y,
    x << y => x.wrapping_shl(y as u32),
    x >> y => x.wrapping_shr(y as u32),
    1 << y => T::wrapping_shl(1, y as u32),
    x.lt(y) => x < y,
    x.le(y) => x <= y,
    x.gt(y) => x > y,
    x.ge(y) => x >= y,
    x.eq(y) => x == y,
    x.ne(y) => x != y,
    x.min(y) => x.min(y),
    x.max(y) => x.max(y),
    x.abs() => i128::from(x).unsigned_abs() as T,
    x.signum() => i128::from(x).signum(),
    x.clamp(2, y) => x.max(2).min(y),
    x.mul_high(y) => (i128::from(x).wrapping_mul(y.into()) >> T::BITS) as T,
    x.div_euclid(d) => x.wrapping_div_euclid(d),
    x.rem_euclid(d) => x.wrapping_rem_euclid(d),
    x.div_floor(d) => floor_div(x.into(), d.into()) as T,
    x.rem_floor(d) => i128::from(x) - floor_div(x.into(), d.into()) * i128::from(d),
    x.div_ceil(d) => (-floor_div(-i128::from(x), d.into())) as T,
    x.count_ones() => x.count_ones(),
    x.count_zeros() => x.count_zeros(),
    x.leading_zeros() => x.leading_zeros(),
    x.leading_ones() => x.leading_ones(),
    x.trailing_zeros() => x.trailing_zeros(),
    x.trailing_ones() => x.trailing_ones(),
    x.rotate_left(y.cast::<u32>()) => x.rotate_left(y as u32),
    x.rotate_right(y.cast::<u32>()) => x.rotate_right(y as u32),
    x.pow(y.cast::<u32>()) => x.wrapping_pow(y as u32),
    x.pow(0) + x.pow(5) => x.wrapping_pow(5).wrapping_add(1),
    x.cast::<bool>() => x != 0,
    x.cast::<i8>() => x as i8,
    x.cast::<u16>() => x as u16,
    x.cast::<u32>() => x as u32,
    x.cast::<f32>().to_bits() => (x as f32).to_bits(),
    x.cast::<f64>().to_bits() => (x as f64).to_bits(),
});

#[test]
fn booleans() {
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr1<bool>, b: Arr1<bool>| {
            let lazy = a.zip(b).map(|(a, b)| (a.and(|| b), a.or(|| b))).unzip();
            ([a & b, a | b, a ^ b, !a, true ^ b, a.lt(b), a.eq(b), lazy.0, lazy.1], a.cast::<f32>())
        })?;
        let (tables, floats) = f.call(&[false, false, true, true], &[false, true, false, true])?;
        let as_bits = tables.map(|table| table.iter().fold(0, |bits, &bit| 2 * bits + u8::from(bit)));
        assert_eq!(as_bits, [0b0001, 0b0111, 0b0110, 0b1100, 0b1010, 0b0100, 0b1001, 0b0001, 0b0111]);
        assert_eq!(*floats, [0.0, 0.0, 1.0, 1.0]);
        Ok(())
    });
}

#[test]
fn assigning_operators_rebind_the_handle() {
    macro_rules! steps {
        ($x:ident, $y:expr) => {{
            let mut x = $x;
            x += $y;
            x *= 9;
            x -= 2;
            x <<= 3;
            x /= $y;
            x ^= 0x55;
            x |= 0x300;
            x >>= 1;
            x &= 0x1fb;
            x %= 97;
            x
        }};
    }
    on_every_target(|target| {
        let f = compile_for(target, |x: Val<i32>, xs: Arr1<i32>| (steps!(x, x), steps!(xs, x)))?;
        let (scalar, array) = f.call(5, &[1, -40])?;
        assert_eq!([scalar, array[0], array[1]], [5, 1, -40].map(|x: i32| steps!(x, 5)));
        Ok(())
    });
}

#[test]
fn division_by_zero_fails_and_the_function_can_be_called_again() {
    on_every_target(|target| {
        let f = compile_for(target, |k: Val<i64>, xs: Arr1<i32>, d: Val<i32>| {
            switch(k, &[&|| xs / d, &|| xs % d, &|| xs.div_floor(d), &|| xs.rem_euclid(d)], || xs)
        })?;
        for (k, want) in (0..).zip([-2, -2, -3, 3]) {
            fails(f.call(k, &[-12], 0), "division of -12 by zero");
            assert_eq!(*f.call(k, &[-12], 5)?, [want]);
            assert!(f.call(k, &[], 0)?.is_empty());
        }
        Ok(())
    });
}
