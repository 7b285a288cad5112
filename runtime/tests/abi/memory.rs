//! Blocks: their alignment, their reuse, and running out of them.

use super::*;

#[test]
fn blocks_are_aligned_and_zeroed_on_request_even_when_reused() {
    let source = "ENTRY {
      i64 n = args[0];
      NEW(dirty, n, 0, -1);
      for (i64 i = 0; i < n; i++) dirty[i] = -1;
      RT->free(cx, dirty);
      RT->free(cx, 0);
      NEW(clean, n, 1, -1);
      results[0] = ((kz_word)dirty | (kz_word)clean) % 64;
      for (i64 i = 0; i < n; i++) results[0] |= clean[i];
      return 0;
    }";
    let executable =
        Program { params: &[SCALAR], results: &[SCALAR], source, ..Program::default() }.on_threads(1);
    for count in [0, 1, 9, 1000, 100_000, 1_000_000] {
        assert_eq!(run(&executable, &[count]), Ok(vec![scalar(0)]), "{count}");
    }
}

#[test]
fn a_size_that_overflows_or_exhausts_memory_fails_at_its_site_unless_an_extent_is_zero() {
    let source = "ENTRY { return !RT->allocate(cx, 0, (const i64 *)args, 3, 8, 0, -1); }";
    let executable = Program { params: &[SCALAR; 3], source, ..Program::default() }.on_threads(1);
    for (shape, count) in
        [([1 << 20, 1 << 20, 1 << 15], 1 << 55), ([1 << 61, 1, 1], 1 << 61), ([1 << 32; 3], i64::MAX)]
    {
        let failure =
            Failure { fault: Fault::OutOfMemory, values: vec![count.into()], span: ALLOCATION_SPAN };
        assert_eq!(run(&executable, &shape), Err(failure.into()));
    }
    for shape in [[i64::MAX, i64::MAX, 0], [0, i64::MAX, i64::MAX]] {
        assert_eq!(run(&executable, &shape), Ok(vec![]));
    }
}

#[test]
fn a_loop_reuses_its_blocks_and_a_failed_call_gives_all_of_them_back() {
    let source = "ENTRY {
      NEW(state, 1000, 0, -1);
      for (int step = 0; step < 50; step++) {
        NEW(next, 1000, 0, -1);
        if (args[0] && step == 20) FAIL(step);
        RT->free(cx, state);
        state = next;
      }
      return 0;
    }";
    let executable = Program { params: &[SCALAR], source, ..Program::default() }.on_threads(1);
    let stats = || executable.call_with_values(&[scalar(0)]).unwrap().1;
    let first = stats();
    assert_eq!((first.allocations, first.peak_bytes), (51, 16_000));
    assert!(first.fresh_allocations <= 2);
    assert_eq!(run(&executable, &[1]), Err(failed_on(20)));
    assert_eq!(stats().fresh_allocations, 0);
}

#[test]
fn a_large_block_is_reused_by_the_next_call() {
    let source = "ENTRY { NEW(block, 5000000, 0, -1); return 0; }";
    let executable = Program { source, ..Program::default() }.on_threads(1);
    let fresh = || executable.call_with_values(&[]).unwrap().1.fresh_allocations;
    assert_eq!([fresh(), fresh()], [1, 0]);
}

#[test]
fn workers_allocate_and_free_their_own_blocks_and_those_of_others() {
    let source = "
    KERNEL(fill) {
      NEW(scratch, thread + 1, 1, -1);
      NEW(kept, 1, 0, -1);
      *kept = thread + scratch[thread];
      RT->free(cx, scratch);
      ((i64 **)uses)[thread] = kept;
      return 0;
    }
    KERNEL(drain) {
      i64 **slot = (i64 **)uses + (1999 - thread), value = **slot;
      RT->free(cx, *slot);
      *slot = (i64 *)value;
      return 0;
    }
    ENTRY {
      NEW(slots, 2000, 0, 0);
      TRY(RT->launch(cx, fill, slots, 2000, 1, 0));
      TRY(RT->launch(cx, drain, slots, 2000, 1, 0));
      RETURN_VECTOR(slots, 2000);
    }";
    let executable = Program { results: &[VECTOR], source, ..Program::default() }.on_threads(4);
    let (results, stats) = executable.call_with_values(&[]).unwrap();
    assert_eq!((results, stats.allocations), (vec![vector(0..2000)], 4001));
}
