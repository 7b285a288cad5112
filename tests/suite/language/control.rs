use kenaz::prelude::*;
use ndarray::{Array2, Axis, array};

use super::{LENGTHS, SHAPES, fails, matrix, numbers};
use crate::support::on_every_target;

#[test]
fn branches_give_arrays_of_different_sizes() {
    on_every_target(|target| {
        let f = compile_for(target, |test: Val<bool>, xs: Arr1<i64>| {
            [cond(test, || (xs + 1, 1), || (iota(1), 2)), select(test, (xs + 1, 1), (iota(1), 2))]
        })?;
        for (test, want) in [(true, (vec![5, 6], 1)), (false, (vec![0], 2))] {
            for (array, scalar) in f.call(test, &[4, 5])? {
                assert_eq!((array.to_vec(), scalar), want);
            }
        }
        Ok(())
    });
}

#[test]
fn a_switch_runs_one_case() {
    on_every_target(|target| {
        let f = compile_for(target, |keys: Arr1<i32>| {
            // Each case divides by zero for the key of the next.
            let case = |k: Val<i32>, n: i32| move || 100 * n + 1 / (n + 1 - k);
            let listed = keys.map(|k| {
                switch(k, &[&case(k, 0), &case(k, 1), &case(k, 2), &case(k, 3), &case(k, 4)], || -k)
            });
            (listed, switch::<Val<i32>, _>(keys.len(), &[], || 7))
        })?;
        let (listed, unlisted) = f.call(&[-1, 0, 1, 2, 3, 4, 5])?;
        assert_eq!((&*listed, unlisted), (&[1, 1, 101, 201, 301, 401, -5][..], 7));
        Ok(())
    });
}

#[test]
fn loops_differ_by_element() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            let collatz =
                |(n, steps): (Val<i32>, Val<u8>)| (cond((n % 2).eq(0), || n / 2, || 3 * n + 1), steps + 1);
            let steps = xs.map(|x| while_loop((x, 0u8), |(n, _)| n.gt(1), collatz).1);
            (steps, xs.map(|x| for_loop(x, (0i64, 1i64), |i, (a, b)| (b, a + i)).0))
        })?;
        for len in LENGTHS {
            let xs = numbers(len);
            let (steps, swapped) = f.call(&xs)?;
            let next = |&n: &i32| Some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
            let count = |&x| std::iter::successors(Some(x), next).take_while(|&n| n > 1).count() as u8;
            assert_eq!(*steps, Vec::from_iter(xs.iter().map(count)));
            assert_eq!(
                *swapped,
                Vec::from_iter(xs.iter().map(|&x| (0..x.into()).fold((0, 1), |(a, b), i| (b, a + i)).0))
            );
        }
        Ok(())
    });
}

fn primes_below(n: Val<i64>) -> Arr1<i64> {
    let start = (iota(0), generate((n - 2).max(0), |i| i + 2));
    let sift = |(primes, rest): (Arr1<i64>, Arr1<i64>)| {
        let prime = rest.at(0);
        (primes.pad(0, 1, prime), rest.filter(|x| (x % prime).ne(0)))
    };
    while_loop(start, |(_, rest)| !rest.is_empty(), sift).0
}

#[test]
fn arrays_change_size_between_iterations() {
    on_every_target(|target| {
        let f = compile_for(target, |n: Val<i64>| {
            let doubled = for_loop(n / 10, iota(1), |_, xs| xs.concat(xs + xs.len()));
            (primes_below(n), doubled, generate(n, |i| primes_below(i).len()))
        })?;
        for n in [0, 3, 45] {
            let (primes, doubled, counts) = f.call(n)?;
            let below = |n| Vec::from_iter((2..n).filter(|p| (2..*p).all(|d| p % d != 0)));
            assert_eq!(*primes, below(n));
            assert_eq!(*doubled, Vec::from_iter(0..1 << (n / 10)));
            assert_eq!(*counts, Vec::from_iter((0..n).map(|i| below(i).len() as i64)));
        }
        Ok(())
    });
}

#[test]
fn a_loop_updates_its_own_copy() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            let running =
                |xs: Arr1<i32>| for_loop(xs.len() - 1, xs, |i, xs| xs.update(i + 1, xs.at(i) + xs.at(i + 1)));
            let (a, b) = for_loop(3, (m.at(0), m.at(0)), |i, (a, b)| (b.update(i, 0), a));
            (m.map(running), a, b)
        })?;
        let m = array![[1, 2, 3], [4, 5, 6]];
        let (running, a, b) = f.call(&m)?;
        assert_eq!(running, array![[1, 3, 6], [4, 9, 15]]);
        assert_eq!((&*a, &*b), (&[0, 2, 0][..], &[1, 0, 3][..]));
        assert_eq!(m, array![[1, 2, 3], [4, 5, 6]]);
        Ok(())
    });
}

#[test]
fn an_assertion_that_runs_is_never_dropped() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<f32>, steps: Val<i64>| {
            let _unused = xs.enumerate().map(|(i, x)| assert(x.ge(0.0), "element {} is {}", (i, x)));
            for_loop(steps, (), |i, ()| cond(i.gt(2), || assert(val(false), "too many steps", ()), || ()));
            steps
        })?;
        fails(f.call(&[1.0, -2.5], 0), "assertion failed: element 1 is -2.5");
        fails(f.call(&[], 4), "assertion failed: too many steps");
        assert_eq!(f.call(&[1.0], 3)?, 3);
        Ok(())
    });
}

#[test]
fn named_functions_are_called_anywhere() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, limit: Val<i32>| {
            let above = function("main", |(xs, limit): (Arr1<i32>, Val<i32>)| xs.filter(|x| x.gt(limit)));
            let first = function("1st (or so)", |xs: Arr1<i32>| above.call((xs, 0)).at(0));
            let seven = function("main", |(): ()| 7);
            let sums = m.map(|row| above.call((row, limit)).sum());
            (sums, for_loop(m.len(), seven.call(()), |i, total| total + first.call(m.at(i))))
        })?;
        let (sums, total) = f.call(&array![[-1, 2, 3], [40, 1, 6]], 2)?;
        assert_eq!((&*sums, total), (&[3, 46][..], 49));
        fails(f.call(&array![[-1]], 2), "index 0 is out of range for length 0");
        Ok(())
    });
}

/// Standard error belongs to the process, so the test runs itself again as a child and reads it.
#[test]
fn a_debug_print_writes_a_line_each_time_it_runs() {
    const IN_CHILD: &str = "KENAZ_TEST_PRINTS";
    if std::env::var_os(IN_CHILD).is_some() {
        return on_every_target(|target| {
            let f = compile_for(target, |xs: Arr1<i32>| {
                for_loop(2, (), |i, ()| debug_print("step {} has {}", (i, xs + i.cast::<i32>())));
                xs.len()
            })?;
            eprintln!("call");
            f.call(&[4, 5]).map(drop)
        });
    }
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let text = String::from_utf8(child.stderr).unwrap();
    let calls = Vec::from_iter(text.split("call\n").skip(1));
    assert!(child.status.success() && !calls.is_empty(), "{text}");
    for printed in calls {
        assert!(
            printed.starts_with("step 0 has [4, 5]\nstep 1 has [5, 6]\n")
                && printed.matches("step").count() == 2,
            "{text}"
        );
    }
}

/// In each case the body only passes on a value from outside, once a check has let it through.
#[test]
fn checks_in_used_values_survive() {
    on_every_target(|target| {
        let f = compile_for(target, |k: Val<i64>, xs: Arr1<i64>, end: Val<i64>| {
            let position = |i| flat_index([end], [i]);
            let cases: [&dyn Fn() -> Val<i64>; _] = [
                &|| xs.map(position).sum(),
                &|| xs.map(|_| position(k)).sum(),
                &|| cond(xs.is_empty(), || 0i64, || position(k)),
                &|| for_loop(xs.len(), k, |_, i| position(i)),
                &|| while_loop((k, 0), |(_, n)| n.lt(2), |(i, n)| (position(i), n + 1)).0,
            ];
            switch(k, &cases, || 0)
        })?;
        for (k, want) in (0..).zip([3, 2, 2, 3, 4]) {
            fails(f.call(k, &[1, 2], 0), "out of range for length 0");
            assert_eq!(f.call(k, &[1, 2], 9)?, want);
        }
        Ok(())
    });
}

#[test]
fn walks_in_order_carry_any_state() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            let step = |state: Val<i32>, x: Val<i32>| ((3 * state - x).max(-70), (state, x.lt(state)));
            let (lasts, walks) = m.map(|row| row.scan_in_order(1, step)).unzip();
            let (before, is_below) = walks.unzip_cells();
            let rows = m.fold_in_order(replicate(m.dim().1, 1), |state, row| (state * 3 - row).max(-70));
            ((lasts, before, is_below), rows, m.flatten().fold_in_order(1, |state, x| step(state, x).0))
        })?;
        let step = |state: i32, &x: &i32| state.wrapping_mul(3).wrapping_sub(x).max(-70);
        for shape in SHAPES.into_iter().chain([(70, 9)]) {
            let m = matrix(shape);
            let ((lasts, before, is_below), rows, all) = f.call(&m)?;
            let want = Array2::from_shape_fn(shape, |(i, j)| m.row(i).iter().take(j).fold(1, step));
            assert_eq!(before, want);
            assert!(is_below.iter().copied().eq(m.iter().zip(&want).map(|(x, state)| x < state)));
            assert_eq!(lasts, m.map_axis(Axis(1), |row| row.iter().fold(1, step)));
            assert_eq!(rows, m.map_axis(Axis(0), |column| column.iter().fold(1, step)));
            assert_eq!(all, m.iter().fold(1, step));
        }
        Ok(())
    });
}
