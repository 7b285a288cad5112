//! Each kind of CPU kernel at sizes that take many chunks, on several threads, with stores that go
//! past the cache, and against plain Rust.

use kenaz::prelude::*;
use ndarray::{Array2, Array3};

use crate::support::{Outcome, cpu, on_every_width};

const LEN: usize = 400_003;

fn target() -> Target {
    cpu().threads(3).streaming_bytes(0)
}

fn noise(len: usize) -> Vec<i32> {
    (0..len as i32).map(|i| i.wrapping_mul(i).wrapping_mul(0x2545_f491) >> 24).collect()
}

#[test]
fn maps_stream_to_any_alignment() -> Outcome {
    let f = compile_for(&target(), |xs: Arr1<i32>| (xs + 1, xs.map(|x| x.cast::<u8>())))?;
    let xs = noise(LEN);
    let (mut wide, mut narrow) = (vec![0; LEN + 16], vec![0; LEN + 16]);
    for skip in 0..16 {
        let (wide, narrow) = (&mut wide[skip..][..LEN], &mut narrow[skip..][..LEN]);
        f.call_into(&xs, (&mut *wide, &mut *narrow))?;
        assert!(
            xs.iter().zip(wide).zip(narrow).all(|((&x, wide), narrow)| (*wide, *narrow) == (x + 1, x as u8))
        );
    }
    Ok(())
}

#[test]
fn scans_and_filters_pass_their_totals_on() -> Outcome {
    let f = compile_for(&target(), |xs: Arr1<i32>| {
        let last_odd = xs.scan(0, |a, b| select((b & 1).eq(1), b, a));
        (xs.scan(0, |a, b| a + b), last_odd, xs.filter(|x| x.gt(9)))
    })?;
    let xs = noise(LEN);
    let scan = |op: fn(i32, i32) -> i32| {
        let running = xs.iter().scan(0, |total, &x| {
            *total = op(*total, x);
            Some(*total)
        });
        running.collect::<Vec<_>>()
    };
    let (sums, last_odd, kept) = f.call(&xs)?;
    assert!(sums == scan(|a, b| a + b) && last_odd == scan(|a, b| if b & 1 == 1 { b } else { a }));
    assert!(kept == xs.iter().copied().filter(|&x| x > 9).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_chunk_is_written_during_the_next_at_any_alignment() -> Outcome {
    // A scan's chunk has 2^15 elements.
    const LENS: [usize; 5] = [0, 1 << 15, 7 << 15, (2 << 15) + 1, LEN];
    let program = |xs: Arr1<i32>, least: Val<i32>| {
        let kept = xs.map(|x| (x, x.cast::<u8>())).filter(|(x, _)| x.ge(least));
        (xs.scan_exclusive(0, |a, b| a + b), kept.unzip())
    };
    let sums = |xs: Arr1<i32>| xs.scan(0, |a, b| a + b);
    for target in [target(), target().threads(1)] {
        let (f, sums) = (compile_for(&target, program)?, compile_for(&target, sums)?);
        for (len, least) in LENS.into_iter().zip([0, -128, 127, 0, -120]) {
            let xs = noise(len);
            let running = xs.iter().scan(0, |total, x| Some(std::mem::replace(total, *total + x)));
            let (before, (wide, narrow)) = f.call(&xs, least)?;
            assert!(before == running.collect::<Vec<_>>(), "{len}");
            assert!(wide.iter().eq(xs.iter().filter(|&&x| x >= least)), "{len}");
            assert!(narrow.iter().copied().eq(wide.iter().map(|&x| x as u8)), "{len}");

            for skip in [1, 6] {
                let mut room = vec![0; skip + len];
                sums.call_into(&xs, &mut room[skip..])?;
                assert!((0..len).all(|i| room[skip + i] == before[i] + xs[i]), "{len} from {skip}");
            }
        }
    }
    Ok(())
}

#[test]
fn histograms_merge_their_tables() -> Outcome {
    let f = compile_for(&target(), |xs: Arr1<i32>| {
        let ones = xs.map(|_| 1);
        let plain = replicate(100, 5).scatter_reduce(xs, ones, 0, |a, b| a + b);
        (plain, replicate(100, 0).scatter_reduce(xs.map(|x| (x * x + x / 3) % 128), xs, 0, |a, b| a + b))
    })?;
    let xs = noise(LEN);
    let (mut counts, mut sums) = (vec![5; 100], vec![0; 100]);
    for &x in &xs {
        counts.get_mut(x as usize).into_iter().for_each(|count| *count += 1);
        sums.get_mut(((x * x + x / 3) % 128) as usize).into_iter().for_each(|sum| *sum += x);
    }
    let found = f.call(&xs)?;
    assert_eq!((found.0.to_vec(), found.1.to_vec()), (counts, sums));
    Ok(())
}

#[test]
fn scatters_to_places_from_data_cover_every_share() -> Outcome {
    let f = compile_for(&target(), |at: Arr1<i64>, xs: Arr1<i32>| {
        let blank = replicate(at.len(), 0);
        [blank.scatter(at, xs), blank.scatter(at.map(|i| (i * 3 + i * 5) / 8), xs * xs + xs)]
    })?;
    let (at, xs) = (Vec::from_iter((0..LEN as i64).map(|i| i * 7919 % LEN as i64 - 2)), noise(LEN));
    let (mut plain, mut staged) = (vec![0; LEN], vec![0; LEN]);
    for (&i, &x) in at.iter().zip(&xs).filter(|&(&i, _)| i >= 0) {
        (plain[i as usize], staged[i as usize]) = (x, x * x + x);
    }
    let found = f.call(&at, &xs)?;
    assert!(found[0] == plain && found[1] == staged);
    Ok(())
}

#[test]
fn a_segment_may_span_many_chunks() -> Outcome {
    let f = compile_for(&target(), |xs: Arr1<i32>, offsets: Arr1<u32>| {
        let last_odd = xs.reduce_segments(offsets, 0, |a, b| select((b & 1).eq(1), b, a));
        (xs.reduce_segments(offsets, 0, |a, b| a + b), last_odd)
    })?;
    let xs = noise(LEN);
    let short = (0..300).map(|i| 5 + i * i);
    let offsets: Vec<u32> = short.chain([1 << 17, 1 << 17, 390_000, LEN as u32, LEN as u32]).collect();
    let segments = || offsets.windows(2).map(|ends| xs[ends[0] as usize..ends[1] as usize].iter().copied());
    let (sums, last_odd) = f.call(&xs, &offsets)?;
    assert_eq!(sums, segments().map(Iterator::sum).collect::<Vec<i32>>());
    assert_eq!(last_odd, segments().map(|mut xs| xs.rfind(|x| x & 1 == 1).unwrap_or(0)).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn transposes_cover_every_tile() -> Outcome {
    let f = compile_for(&target(), |xs: Arr3<i32>| {
        let turned = xs.map(|plane| plane.t());
        (turned, turned.map(|plane| plane.map(|row| row.map(|x| x.cast::<u8>()))))
    })?;
    for shape in [(2, 64, 4100), (3, 4099, 21), (1, 517, 259), (300, 3, 5), (1, 1, 1), (2, 0, 3)] {
        let xs = Array3::from_shape_vec(shape, noise(shape.0 * shape.1 * shape.2)).unwrap();
        let expected = xs.view().permuted_axes([0, 2, 1]).to_owned();
        let (wide, narrow) = f.call(&xs)?;
        assert!(wide == expected && narrow == expected.mapv(|x| x as u8), "{shape:?}");
    }
    Ok(())
}

#[test]
fn a_map_may_read_both_along_and_across() -> Outcome {
    let f = compile_for(&target(), |xs: Arr2<i32>| xs + xs.t() * 3)?;
    for side in [0, 5, 64, 203] {
        let xs = Array2::from_shape_vec((side, side), noise(side * side)).unwrap();
        assert!(f.call(&xs)? == &xs + &xs.t() * 3, "{side}");
    }
    Ok(())
}

#[test]
fn lanes_diverge_gather_and_end_at_every_width() {
    on_every_width(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            xs.map(|x| {
                let halvings = while_loop((x, 0), |(x, _)| x.gt(1), |(x, steps)| (x / 2, steps + 1)).1;
                cond(x.ge(0) & x.cast::<i64>().lt(xs.len()), || xs.at(x) + halvings, || -x)
            })
        })?;
        for len in [0, 1, 7, 64, 201] {
            let xs = noise(len);
            let expected = xs.iter().map(|&x| xs.get(x as usize).map_or(-x, |y| y + x.max(1).ilog2() as i32));
            assert_eq!(f.call(&xs)?, expected.collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn a_light_fold_reads_several_parts_at_once() -> Outcome {
    let f = compile_for(&target(), |xs: Arr1<i32>, ys: Arr1<i32>| (xs.sum(), (ys * ys.rev()).sum()))?;
    // Parts that take turns, and parts that lie far apart.
    for len in [0, 31, 32, 1000, 8191, 8192 + 33, LEN] {
        let (xs, ys) = (noise(len), noise(len + 1));
        let products = ys.iter().zip(ys.iter().rev()).map(|(a, b)| a * b);
        assert_eq!(f.call(&xs, &ys)?, (xs.iter().sum(), products.fold(0, i32::wrapping_add)), "{len}");
    }
    Ok(())
}
