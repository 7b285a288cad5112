//! Small calls leave the heap alone.
#![expect(unsafe_code, reason = "wraps the allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use kenaz::prelude::*;

use crate::support::{Outcome, cpu};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every method hands its arguments, and its caller's promises, to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: see above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: see above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { System.dealloc(start, layout) }
    }
}

/// How often a call allocates once it has run before.
fn allocations(mut call: impl FnMut() -> Outcome) -> usize {
    call().unwrap();
    let before = ALLOCATIONS.get();
    call().unwrap();
    ALLOCATIONS.get() - before
}

#[test]
fn a_warm_call_on_sixteen_elements_allocates_nothing() -> Outcome {
    let xs = [1.0; 16];
    let (mut vec, mut slice, mut matrix, mut total) =
        (vec![], [0.0; 16], ndarray::Array2::zeros((4, 4)), 0.0);
    let shift = compile_for(&cpu(), |xs: Arr1<f32>, by: Val<f32>| xs + by)?;
    let many =
        compile_for(&cpu(), |xs: Arr1<f32>| (xs.scan(0.0, |a, b| a + b).rev().reshape([4, 4]), xs.sum()))?;

    assert_eq!(allocations(|| shift.call_into(&xs, 1.0, &mut vec)), 0);
    assert_eq!(allocations(|| shift.call_into(&xs, 1.0, &mut slice)), 0);
    assert_eq!(allocations(|| shift.call_in_place(&mut vec, 1.0)), 0);
    let bounded =
        compile_for(&cpu().memory_budget(64), |xs: Arr1<f32>| xs + 1.0)?.cancelled_by(&Default::default());
    assert_eq!(allocations(|| bounded.call_into(&xs, &mut slice)), 0);
    assert_eq!(allocations(|| shift.call(&xs, 1.0).map(drop)), 0);
    assert_eq!(allocations(|| many.call_into(&xs, (&mut matrix, &mut total))), 0);
    assert_eq!((vec, slice, matrix[[0, 1]], total), (vec![4.0; 16], [2.0; 16], 15.0, 16.0));
    assert!(allocations(|| shift.call_into(&xs, 1.0, &mut vec![])) > 0, "the count sees a new vector");
    Ok(())
}
