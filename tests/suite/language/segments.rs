use kenaz::prelude::*;
use ndarray::array;

use super::{IDENTITY, affine_maps, compose, composed, fails, scans_on_host};
use crate::support::on_every_target;

const DIVISIONS: [&[u32]; 6] = [&[], &[0, 0], &[1], &[0, 2, 0, 0, 1, 0], &[3, 70, 1, 1, 0, 33], &[1; 37]];

fn offsets_of(lengths: &[u32]) -> Vec<u32> {
    (0..=lengths.len()).map(|s| lengths[..s].iter().sum()).collect()
}

fn split<'a>(xs: &'a [i32], offsets: &[u32]) -> Vec<&'a [i32]> {
    offsets.windows(2).map(|ends| &xs[ends[0] as usize..ends[1] as usize]).collect()
}

#[test]
fn each_form_treats_each_segment_as_an_array() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, offsets: Arr1<u32>, lengths: Arr1<u32>| {
            let (a, b) = (xs.segments(offsets), xs.segments_of_lengths(lengths));
            let (before, left_totals) = b.scan_with_total(IDENTITY, compose);
            let (after, right_totals) = b.scan_right_with_total(IDENTITY, compose);
            let inclusive = [a.scan(IDENTITY, compose), a.scan_right(IDENTITY, compose)];
            let exclusive = [a.scan_exclusive(IDENTITY, compose), a.scan_right_exclusive(IDENTITY, compose)];
            (
                [xs.reduce_segments(offsets, IDENTITY, compose), left_totals, right_totals],
                [inclusive[0], exclusive[0], inclusive[1], exclusive[1]],
                [b.scan1(compose), before, b.scan1_right(compose), after],
                (xs & 0xff).segments(offsets).sum(),
            )
        })?;
        for lengths in DIVISIONS {
            let offsets = offsets_of(lengths);
            let xs = affine_maps(offsets[lengths.len()] as usize);
            let segments = split(&xs, &offsets);
            let (totals, scans, others, sums) = f.call(&xs, &offsets, lengths)?;
            for totals in totals {
                assert_eq!(*totals, Vec::from_iter(segments.iter().map(|segment| composed(segment))));
            }
            let want = [0, 1, 2, 3]
                .map(|form| Vec::from_iter(segments.iter().flat_map(|xs| scans_on_host(xs)[form].clone())));
            assert_eq!(scans.map(|scan| scan.to_vec()), want);
            assert_eq!(others.map(|scan| scan.to_vec()), want);
            assert_eq!(
                *sums,
                Vec::from_iter(segments.iter().map(|xs| xs.iter().map(|x| x & 0xff).sum::<i32>()))
            );
        }
        Ok(())
    });
}

#[test]
fn a_fold_without_a_neutral_element_needs_one_in_each_segment() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, offsets: Arr1<i64>| {
            [xs.segments(offsets).reduce1(|_, last| last), xs.segments(offsets).reduce1_commutative(Val::max)]
        })?;
        let [last, greatest] = f.call(&[5, 3, 8], &[0, 2, 3])?;
        assert_eq!((&*last, &*greatest), (&[3, 8][..], &[5, 8][..]));
        fails(f.call(&[5, 3, 8], &[0, 2, 2, 3]), "there is no element to fold");
        Ok(())
    });
}

#[test]
fn an_operator_never_sees_two_segments() {
    on_every_target(|target| {
        let same = |a: Val<i32>, b: Val<i32>| {
            assert(a.eq(b), "{} meets {}", (a, b));
            a
        };
        let f = compile_for(target, |xs: Arr1<i32>, offsets: Arr1<u8>| xs.segments(offsets).scan1(same))?;
        assert_eq!(*f.call(&[4, 4, 4, 7, 9, 9], &[0, 3, 4, 6])?, [4, 4, 4, 7, 9, 9]);
        Ok(())
    });
}

#[test]
fn offsets_are_checked_by_folds_and_scans() {
    on_every_target(|target| {
        let f = compile_for(target, |k: Val<i64>, xs: Arr1<i32>, offsets: Arr1<i16>| {
            let (segments, add) = (xs.segments(offsets), |a, b| a + b);
            switch(k, &[&|| segments.scan(0, add), &|| segments.scan_right(0, add)], || segments.sum())
        })?;
        let xs = [1, 2, 3, 4, 5, 6];
        for (k, inner) in (0..).zip([&[1, 3, 3, 7, 5, 11][..], &[3, 2, 7, 4, 11, 6], &[7]]) {
            assert_eq!(&*f.call(k, &xs, &[2, 4])?, inner);
            fails(f.call(k, &xs, &[0, 4, 2, 6]), "offsets fall from 4 to 2");
            fails(f.call(k, &xs, &[0, 7]), "offset 7 is out of range for length 6");
            fails(f.call(k, &xs, &[-1, 6]), "offset -1 is out of range for length 6");
            fails(f.call(k, &xs, &[9]), "offset 9 is out of range for length 6");
            fails(f.call(k, &xs, &[]), "size -1 is negative");
        }
        Ok(())
    });
}

#[test]
fn lengths_are_checked() {
    on_every_target(|target| {
        let f =
            compile_for(target, |xs: Arr1<i32>, lengths: Arr1<i64>| xs.segments_of_lengths(lengths).sum())?;
        fails(f.call(&[1, 2, 3], &[1, 1]), "sizes differ: 2 and 3");
        fails(f.call(&[1, 2, 3], &[4, -1]), "size -1 is negative");
        // The sum wraps to 3.
        fails(f.call(&[1, 2, 3], &[i64::MAX, i64::MAX, 5]), "overflows");
        assert_eq!(*f.call(&[1, 2, 3], &[2, 1])?, [3, 3]);
        Ok(())
    });
}

#[test]
fn segments_hold_rows_and_nest_in_maps() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, offsets: Arr1<i64>| {
            let (rows, zeros) = (m.segments(offsets), replicate(m.dim().1, 0));
            let by_column = |f: &dyn Fn(Segments<Val<i32>>) -> Arr1<i32>| {
                m.map_axis(0, |column| f(column.segments(offsets)))
            };
            (
                [rows.reduce(zeros, |a, b| a + b), by_column(&|column| column.sum())],
                [
                    rows.scan_exclusive(zeros, |a, b| a + b),
                    by_column(&|column| column.scan_exclusive(0, |a, b| a + b)),
                ],
            )
        })?;
        let (sums, scans) = f.call(&array![[1, 2], [3, 4], [5, 6], [7, 8]], &[0, 3, 3, 4])?;
        sums.into_iter().for_each(|got| assert_eq!(got, array![[9, 12], [0, 0], [7, 8]]));
        scans.into_iter().for_each(|got| assert_eq!(got, array![[0, 0], [1, 2], [4, 6], [0, 0]]));
        Ok(())
    });
}

#[test]
fn expansion_gives_each_element_its_outputs() {
    on_every_target(|target| {
        let f = compile_for(target, |counts: Arr1<i64>| {
            let flat = counts.enumerate().expand(|(_, count)| count, |(i, _), k| 1000 * i + k);
            (flat, generate(3, |n| iota(n + 1).expand(|i| i, |_, k| k + 1).sum()))
        })?;
        for counts in DIVISIONS {
            let counts = Vec::from_iter(counts.iter().map(|&count| i64::from(count)));
            let (flat, nested) = f.call(&counts)?;
            assert_eq!(
                *flat,
                Vec::from_iter((0..).zip(&counts).flat_map(|(i, &n)| (0..n).map(move |k| 1000 * i + k)))
            );
            assert_eq!(*nested, [0, 1, 4]);
        }
        fails(f.call(&[3, -1]), "size -1 is negative");
        fails(f.call(&[i64::MAX, i64::MAX, 5]), "overflows");
        Ok(())
    });
}

#[test]
fn named_folds_give_their_neutral_element_for_an_empty_segment() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, offsets: Arr1<u32>| {
            let positive = xs.gt(0).segments(offsets);
            (xs.segments(offsets).product(), positive.all(), positive.any())
        })?;
        let (products, all, any) = f.call(&[2, 3, -4, 5, -6], &[0, 2, 2, 4, 5])?;
        assert_eq!(*products, [6, 1, -20, -6]);
        assert_eq!(*all, [true, true, false, false]);
        assert_eq!(*any, [true, false, true, false]);
        Ok(())
    });
}

#[test]
fn extremes_skip_nan_and_need_an_element_in_each_segment() {
    const NAN: f32 = f32::NAN;
    const INF: f32 = f32::INFINITY;
    on_every_target(|target| {
        let f = compile_for(target, |k: Val<i64>, xs: Arr1<f32>, offsets: Arr1<u8>| {
            let s = xs.segments(offsets);
            let (first, last) = (|| s.argmin().cast::<f32>(), || s.argmax().cast::<f32>());
            switch(k, &[&|| s.minimum(), &|| s.maximum(), &first], last)
        })?;
        let xs = [9.0, 3.0, 1.0, 1.0, 3.0, NAN, 2.0, 5.0, NAN, NAN, NAN, INF, -9.0];
        let wanted = [[1.0, 2.0, NAN, INF], [3.0, 5.0, NAN, INF], [1.0, 1.0, 0.0, 1.0], [0.0, 2.0, 0.0, 1.0]];
        for (k, want) in (0..).zip(wanted) {
            assert_eq!(format!("{:?}", &*f.call(k, &xs, &[1, 5, 8, 10, 12])?), format!("{want:?}"));
            assert!(f.call(k, &xs, &[4])?.is_empty());
            fails(f.call(k, &xs, &[0, 2, 2, 3]), "there is no element to fold");
            fails(f.call(k, &xs, &[0, 4, 2]), "offsets fall from 4 to 2");
        }
        Ok(())
    });
}

#[test]
fn a_huge_unsigned_offset_is_reported_as_it_is() {
    on_every_target(|target| {
        let f = compile_for(target, |scans: Val<bool>, xs: Arr1<i32>, offsets: Arr1<u64>| {
            cond(scans, || xs.segments(offsets).scan(0, |a, b| a + b), || xs.segments(offsets).sum())
        })?;
        for (scans, want) in [(true, &[1, 3, 3][..]), (false, &[3, 3])] {
            assert_eq!(&*f.call(scans, &[1, 2, 3], &[0, 2, 3])?, want);
            fails(
                f.call(scans, &[1, 2, 3], &[0, u64::MAX, 3]),
                "offset 18446744073709551615 is out of range",
            );
            fails(f.call(scans, &[1, 2, 3], &[1 << 63]), "offset 9223372036854775808 is out of range");
            fails(f.call(scans, &[1, 2, 3], &[0, 4]), "offset 4 is out of range for length 3");
        }
        Ok(())
    });
}
