//! Arguments, places for results, and donation.

use kenaz_runtime::{Arg, Place, Returned, View, ViewMut};

use super::*;

/// Allocates `args[0]` elements for the result, numbers the first `args[1]`, and returns those.
fn prefix() -> Executable {
    let source = "ENTRY {
      NEW(out, args[0], 0, 0);
      for (i64 i = 0; i < args[1]; i++) out[i] = i;
      RETURN_VECTOR(out, args[1]);
    }";
    Program { params: &[SCALAR; 2], results: &[VECTOR], source, ..Program::default() }.on_threads(1)
}

/// The elements of each result that has a block of its own, or else its length.
fn call(executable: &Executable, args: &mut [Arg], places: &mut [Place]) -> Vec<Result<Vec<i64>, usize>> {
    let mut results = Vec::new();
    let mut receive = |result| match result {
        Returned::Array(buffer) => results.push(Ok(buffer.view().elements().to_vec())),
        Returned::Placed(shape) => results.push(Err(shape[0])),
        Returned::Scalar(scalar) => panic!("got {scalar:?}"),
    };
    executable.call(args, places, &mut receive).unwrap();
    results
}

fn scalars<const N: usize>(values: [i64; N]) -> [Arg<'static>; N] {
    values.map(|value| Arg::Scalar(value.into()))
}

#[test]
fn a_slice_serves_only_a_block_of_its_exact_size() {
    let (executable, mut slice) = (prefix(), [9i64; 3]);
    for room in [2, 4] {
        assert_eq!(
            call(&executable, &mut scalars([room, 2]), &mut [Place::slice(&mut slice)]),
            [Ok(vec![0, 1])]
        );
        assert_eq!(slice, [9; 3]);
    }
    assert_eq!(call(&executable, &mut scalars([3, 2]), &mut [Place::slice(&mut slice)]), [Err(2)]);
    assert_eq!(slice, [0, 1, 9]);
}

#[test]
fn a_vec_takes_the_length_of_the_result() {
    let (executable, mut vec) = (prefix(), Vec::<i64>::new());
    for (room, len) in [(5, 3), (100, 100), (100, 2), (2, 1)] {
        let results = call(&executable, &mut scalars([room, len]), &mut [Place::vec(&mut vec)]);
        assert_eq!((results, &vec), (vec![Err(len as usize)], &(0..len).collect()));
    }
}

#[test]
fn a_small_result_in_a_large_block_is_intact() {
    assert_eq!(run(&prefix(), &[1_000_000, 3]), Ok(vec![vector(0..3)]));
}

#[test]
fn arguments_and_places_that_do_not_fit_are_refused() {
    let source = "ENTRY { results[0] = args[1]; return 0; }";
    let executable =
        Program { params: &[VECTOR], results: &[SCALAR], source, ..Program::default() }.on_threads(1);
    let refusal = |args: &mut [Arg], places: &mut [Place]| match executable.call(args, places, &mut |_| {}) {
        Err(CallError::Arguments(message)) => message,
        other => panic!("got {other:?}"),
    };
    let lent = |elements, shape| [Arg::Lent(View::new::<i64>(elements, shape))];

    assert_eq!(refusal(&mut [], &mut []), "the program takes 1 arguments, and got 0");
    assert_eq!(refusal(&mut scalars([4]), &mut []), "argument 0 must be []i64, and is the scalar 4i64");
    assert!(refusal(&mut [Arg::Lent(View::new(&[1u64], &[1]))], &mut []).contains("1 elements of u64"));
    for shape in [&[3][..], &[1], &[2, 1], &[], &[usize::MAX]] {
        assert!(refusal(&mut lent(&[1, 2], shape), &mut []).ends_with(&format!("with the shape {shape:?}")));
    }
    assert!(refusal(&mut lent(&[], &[0]), &mut [Place::slice(&mut [0i64])]).contains("do not fit"));
    assert!(refusal(&mut lent(&[], &[0]), &mut [Place::NONE, Place::NONE]).contains("do not fit"));
}

/// Negates the first element of both arguments, and returns them in order or swapped.
fn negate_both(swap: bool) -> Executable {
    let source = &format!(
        "ENTRY {{
          *(i64 *)args[0] *= -1; *(i64 *)args[2] *= -1;
          for (int i = 0; i < 4; i++) results[i] = args[i ^ {}];
          return 0;
        }}",
        2 * u8::from(swap)
    );
    Program { params: &[VECTOR; 2], results: &[VECTOR; 2], donated: 2, source, foreign: &[] }.on_threads(1)
}

#[test]
fn a_donated_argument_keeps_its_result_and_a_lent_one_is_not_changed() {
    let (mut donated, lent) = ([1i64, 2], [3i64]);
    let args = &mut [Arg::Donated(ViewMut::new(&mut donated, &[2])), Arg::Lent(View::new(&lent, &[1]))];
    assert_eq!(call(&negate_both(false), args, &mut []), [Err(2), Ok(vec![-3])]);
    assert_eq!((donated, lent), ([-1, 2], [3]));
}

#[test]
fn a_result_in_another_results_argument_is_copied() {
    let (mut first, mut second) = ([1i64, 2], [3i64]);
    let args =
        &mut [Arg::Donated(ViewMut::new(&mut first, &[2])), Arg::Donated(ViewMut::new(&mut second, &[1]))];
    assert_eq!(call(&negate_both(true), args, &mut []), [Ok(vec![-3]), Ok(vec![-1, 2])]);
}
