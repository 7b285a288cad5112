//! The accuracy of the maths functions, against the C library's `long double` ones.
//!
//! `KENAZ_MATHS_POINTS` sets the number of random points. `--nocapture` shows the worst errors.

mod points;
mod reference;

use std::env;

use kenaz::prelude::*;
use kenaz::{Isa, Tier};

use self::reference::Exact;
use crate::support::{self, Outcome, on_native_targets};

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// A float type, whose values the tests hold as `f64`.
trait Format: Float {
    const DIGITS: i32;
    const LEAST_NORMAL: f64;
    const GREATEST: f64;

    fn narrow(x: f64) -> Self;

    fn widen(self) -> f64;

    fn round(x: f64) -> f64 {
        Self::narrow(x).widen()
    }

    /// The distance between neighbouring values of the magnitude of `x`.
    fn ulp(x: f64) -> f64 {
        let binade = f64::from_bits(x.to_bits() & INFINITY.to_bits());
        binade.max(Self::LEAST_NORMAL) / (1u64 << (Self::DIGITS - 1)) as f64
    }
}

macro_rules! formats {
    ($($float:ident)+) => {$(
        impl Format for $float {
            const DIGITS: i32 = $float::MANTISSA_DIGITS as i32;
            const LEAST_NORMAL: f64 = $float::MIN_POSITIVE as f64;
            const GREATEST: f64 = $float::MAX as f64;

            fn narrow(x: f64) -> Self {
                x as Self
            }

            fn widen(self) -> f64 {
                self.into()
            }
        }
    )+};
}

formats!(f32 f64);

type Function<T> = fn(Val<T>, Val<T>) -> Val<T>;

/// What a function promises.
#[derive(Clone, Copy)]
enum Bound {
    Exact,
    /// 3.5 ULP.
    Close,
    /// 3.5 ULP, and a magnitude of at most 1.
    CloseInUnit,
    /// A relative error, for the operands in a domain.
    Relative(f64, fn(f64) -> bool),
}

/// One test for each function, on both types.
macro_rules! accuracy {
    ($($name:ident $(($y:ident))?: $bound:expr,)+) => {$(
        #[test]
        fn $name() -> Outcome {
            fn on<T: Format>() -> Outcome {
                check::<T>(stringify!($name), accuracy!(@function $name $($y)?), $bound)
            }
            on::<f32>()?;
            on::<f64>()
        }
    )+};
    (@function $name:ident) => { |x, _| x.$name() };
    (@function $name:ident $y:ident) => { |x, $y| x.$name($y) };
}

mod is_accurate {
    use std::ops::Rem;

    use super::Bound::*;
    use super::*;

    accuracy! {
        exp: Close,
        exp2: Close,
        exp_m1: Close,
        ln: Close,
        ln_1p: Close,
        log2: Close,
        log10: Close,
        powf(y): Close,
        sin: CloseInUnit,
        cos: CloseInUnit,
        tan: Close,
        asin: Close,
        acos: Close,
        atan: Close,
        atan2(y): Close,
        sinh: Close,
        cosh: Close,
        tanh: CloseInUnit,
        cbrt: Close,
        hypot(y): Close,
        erf: CloseInUnit,
        rem(y): Exact,
        exp_fast: Relative(4e-6, |x| if T::DIGITS == 24 { -87.3..=88.3 } else { -708.3..=709.4 }.contains(&x)),
        ln_fast: Relative(2e-6, |x| (T::LEAST_NORMAL..INFINITY).contains(&x)),
        recip_fast: Relative(5e-7, |x| (T::LEAST_NORMAL..0.5 / T::LEAST_NORMAL).contains(&x.abs())),
        rsqrt_fast: Relative(6e-7, |x| (T::LEAST_NORMAL..INFINITY).contains(&x)),
    }
}

#[test]
fn whole_results_of_everyday_operands_are_exact() -> Outcome {
    fn on<T: Format>() -> Outcome {
        let twos = || (T::ulp(0.0).log2() as i32..128).map(f64::from).map(|n| (n, n.exp2()));
        gives::<T>(|x, _| x.exp2(), twos().map(|(n, power)| ([n, 0.0], power)))?;
        gives::<T>(|x, _| x.log2(), twos().map(|(n, power)| ([power, 0.0], n)))?;
        gives::<T>(|x, _| x.log10(), (0..=10).map(|n| ([10u64.pow(n) as f64, 0.0], n.into())))?;
        gives::<T>(|x, _| x.cbrt(), (-255..=255).map(f64::from).map(|x| ([x * x * x, 0.0], x)))?;
        let powers =
            (-50..=50i32).flat_map(|x| (0..=4).map(move |n| ([x.into(), n.into()], x.pow(n).into())));
        gives::<T>(|x, y| x.powf(y), powers)
    }
    on::<f32>()?;
    on::<f64>()
}

#[test]
fn fast_functions_do_as_documented_outside_their_domains() -> Outcome {
    fn on<T: Format>(underflows: f64, overflows: f64) -> Outcome {
        let unary = |cases: &[(f64, f64)]| cases.iter().map(|&(x, y)| ([x, 0.0], y)).collect::<Vec<_>>();
        let low = [underflows, -1e30, -INFINITY].map(|x| (x, 0.0));
        let high = [overflows, 1e30, INFINITY].map(|x| (x, INFINITY));
        gives::<T>(|x, _| x.exp_fast(), unary(&[&low[..], &high, &[(NAN, NAN), (0.0, 1.0)]].concat()))?;

        let both = [(0.0, INFINITY), (-0.0, -INFINITY), (INFINITY, 0.0), (NAN, NAN)];
        let recip = [(-INFINITY, -0.0), (T::ulp(0.0), INFINITY)];
        gives::<T>(|x, _| x.recip_fast(), unary(&[&both[..], &recip].concat()))?;
        gives::<T>(|x, _| x.rsqrt_fast(), unary(&[&both[..], &[(-1.0, NAN), (-INFINITY, NAN)]].concat()))?;

        for (_, target) in native_targets() {
            let points = [0.0, T::ulp(0.0), -1.0, INFINITY, NAN].map(|x| [x, 0.0]);
            assert!(evaluate::<T>(&target, |x, _| x.ln_fast(), &points)?.iter().all(|y| y.is_finite()));
        }
        Ok(())
    }
    on::<f32>(-87.8, 88.8)?;
    on::<f64>(-708.8, 709.9)
}

/// The rare paths are branches and a loop, which differ between scalars, whole vectors and tails.
#[test]
fn a_result_does_not_depend_on_its_neighbours() {
    let f = |x: Val<f32>| x.sin() + x.abs().ln() + x % 0.7 + (-x).powf(-3.0).atan();
    let xs: Vec<f32> = (0..77).map(|i| [1.5, 1e-40, -3e30, 0.3, 2e5, -8.0, 4.0][i * i % 11 % 7]).collect();
    on_native_targets(|target| {
        let (one, all) = (compile_for(target, f)?, compile_for(target, |xs: Arr1<f32>| xs.map(f))?);
        for (&x, &y) in xs.iter().zip(all.call(&xs)?.iter()) {
            assert_eq!(one.call(x)?, y, "at {x}");
        }
        Ok(())
    });
}

fn native_targets() -> [(&'static str, Target); 3] {
    let (portable, cranelift) = (support::cpu().isa(Isa::Portable), support::cpu().tier(Tier::Cranelift));
    [("cpu", support::cpu()), ("cpu-portable", portable), ("cpu-cranelift", cranelift)]
}

/// Those that the machine has, and that have the type.
fn gpu_targets<T: Format>() -> impl Iterator<Item = (&'static str, Target)> {
    let has_type = |target: &Target| T::DIGITS == 24 || target.device().unwrap().target().has_f64;
    let targets = [("gpu", support::gpu()), ("gpu-webgpu", support::webgpu())].into_iter();
    targets.filter_map(move |(name, target)| Some((name, target.filter(has_type)?)))
}

fn evaluate<T: Format>(
    target: &Target,
    f: Function<T>,
    points: &[[f64; 2]],
) -> Result<Vec<f64>, kenaz::Error> {
    let compiled = compile_for(target, |xs: Arr1<T>, ys: Arr1<T>| xs.zip(ys).map(|(x, y)| f(x, y)))?;
    let [xs, ys] = [0, 1].map(|k| points.iter().map(|point| T::narrow(point[k])).collect::<Vec<_>>());
    Ok(compiled.call(&xs, &ys)?.iter().map(|y| y.widen()).collect())
}

/// Asserts that native code gives exactly these results.
fn gives<T: Format>(f: Function<T>, cases: impl IntoIterator<Item = ([f64; 2], f64)>) -> Outcome {
    let (points, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (name, target) in native_targets() {
        for ((point, &expected), got) in points.iter().zip(&expected).zip(evaluate(&target, f, &points)?) {
            assert!(is_same(got, expected), "{} on {name}: {point:?} gives {got}, not {expected}", T::PRIM);
        }
    }
    Ok(())
}

fn check<T: Format>(name: &str, f: Function<T>, bound: Bound) -> Outcome {
    if !reference::is_built() {
        support::skips(&format!("`{name}` on {}: its reference takes a C compiler", T::PRIM));
        return Ok(());
    }
    if reference::precision() < T::DIGITS + 10 {
        assert!(env::var_os("CI").is_none(), "`long double` is too narrow here to check {}", T::PRIM);
        eprintln!("skipping `{name}` on {}: `long double` is too narrow here", T::PRIM);
        return Ok(());
    }
    let count = env::var("KENAZ_MATHS_POINTS").map_or(4000, |text| text.parse().expect("a number of points"));
    let mut points = points::sample::<T>(name, count);
    let limit = match bound {
        Bound::Exact => 0.0,
        Bound::Close | Bound::CloseInUnit => 3.5,
        Bound::Relative(limit, is_in_domain) => {
            points.retain(|&[x, _]| is_in_domain(x));
            limit
        }
    };
    let exact = reference::evaluate(name, &points);
    let targets =
        native_targets().into_iter().chain([("interp", Target::interp())]).chain(gpu_targets::<T>());
    for (target_name, target) in
        targets.filter(|(name, _)| support::is_wanted(name.trim_end_matches("-portable")))
    {
        // The interpreter is too slow for a long run.
        let points = if target_name == "interp" { &points[..points.len().min(20_000)] } else { &points };
        let results = evaluate(&target, f, points)?;
        let flushes = support::may_flush(&target);
        // These two go through numbers that are smaller than their operands.
        let least = T::LEAST_NORMAL * if matches!(name, "rem" | "erf") { 2f64.powi(T::DIGITS) } else { 1.0 };
        let is_tiny = |x: f64| x != 0.0 && x.abs() < least;
        let is_free =
            |i: usize| flushes && points[i].into_iter().chain([T::round(exact[i].nearest)]).any(is_tiny);
        let errors = (0..points.len())
            .filter(|&i| !is_free(i))
            .map(|i| (error::<T>(points[i], results[i], exact[i], bound), i));
        let (worst, i) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let report = format!("{name} {} {target_name}: error {worst:.3e} at {:?}", T::PRIM, points[i]);
        assert!(worst <= limit, "{report}, which gives {:?} for {:?}", results[i], exact[i].nearest);
        println!("{report}");
    }
    Ok(())
}

/// In the unit of the bound. It is infinite for a wrong sign or a wrong special value.
fn error<T: Format>([x, _]: [f64; 2], got: f64, Exact { nearest, rest }: Exact, bound: Bound) -> f64 {
    let expected = T::round(nearest);
    let is_limit = (x == 0.0 || x.is_infinite() || x.abs() == 1.0) && nearest.fract() == 0.0 && rest == 0.0;
    let is_fast = matches!(bound, Bound::Relative(..));
    if !expected.is_finite() || (is_limit && (!is_fast || nearest == 0.0)) {
        return if is_same(got, expected) { 0.0 } else { INFINITY };
    }
    let is_out_of_range = matches!(bound, Bound::CloseInUnit) && got.abs() > 1.0;
    if !got.is_finite() || got.is_sign_negative() != expected.is_sign_negative() || is_out_of_range {
        return INFINITY;
    }
    let unit = if is_fast { nearest.abs() } else { T::ulp(nearest) };
    ((got - nearest) / unit - rest * (nearest / unit)).abs()
}

fn is_same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}
