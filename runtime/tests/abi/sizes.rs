//! Named sizes, which one build reads anew at each call.

use kenaz_imp::{Builder, Bump, Contents, Function, SizeClass};
use kenaz_ir::Prim;
use kenaz_runtime::Executable;

use super::{SCALAR, config, run, scalar};

/// Gives whether its argument reaches `wide`, and the value of `tile` that a kernel saw.
fn reporting() -> Executable {
    let arena = Bump::new();
    let b = Builder::new(&arena);
    let param = b.var(kenaz_imp::Type::Scalar(Prim::I64));
    let mut results = Vec::new();
    let body = b.block(|| {
        let seen = b.allocate(Prim::I64, &[4.into()], Contents::Zeros, None);
        let tile = b.named_size("tile", SizeClass::Tile, Some(8));
        b.launch_map("report", 4, |thread| b.store(seen, thread, b.get_size(tile)));
        let reached = b.cmp_size_le(b.named_size("wide", SizeClass::Threshold, Some(100)), param);
        results.extend([b.cast(reached, Prim::I64), b.load(seen, 3)]);
    });
    let (params, results) = (b.slice(&[param]), b.slice(&results));
    let entry =
        Function { name: "main", param_slots: &[SCALAR], result_slots: &[SCALAR; 2], params, body, results };
    // SAFETY: the code stays within its one block.
    unsafe { Executable::from_imp(&arena, &b.finish(vec![entry], vec![]), 0, &[], &config(3)) }.unwrap()
}

#[test]
fn host_code_and_kernels_see_the_values_that_are_set() {
    let usual = reporting();
    let changed = usual.with_sizes(&[("wide", 7), ("tile", 1), ("tile", 32)]).unwrap();
    assert_eq!(run(&usual, &[99]).unwrap(), [0, 8].map(scalar));
    assert_eq!(run(&usual, &[100]).unwrap(), [1, 8].map(scalar));
    drop(usual);
    assert_eq!(run(&changed, &[7]).unwrap(), [1, 32].map(scalar));
    let listed: Vec<_> = changed.sizes().iter().map(|size| (&*size.name, size.default, size.value)).collect();
    assert_eq!(listed, [("tile", 8, 32), ("wide", 100, 7)]);

    let refusal = |name, value| changed.with_sizes(&[(name, value)]).unwrap_err().to_string();
    assert_eq!(refusal("tyle", 1), "the program has no size named `tyle`; it has `tile`, `wide`");
    assert_eq!(refusal("tile", 0), "the size `tile` cannot be 0; choose from 1 to 65536");
    assert!(refusal("wide", -1).starts_with("the size `wide` cannot be -1; choose from 0 to"));
}
