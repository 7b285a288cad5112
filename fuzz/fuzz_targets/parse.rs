//! No text crashes the parser, the verifier or the printer, and what is read prints as text that reads back.
#![no_main]

use kenaz::ir::text::{PrintOptions, parse, parse_verified, print};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let Ok(program) = parse(&text) else { return };
    let options = PrintOptions::default().with_spans(true);
    let printed = print(&program, &options);
    match program.verify() {
        Ok(_) => {
            let again =
                parse_verified("printed", &printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
            assert_eq!(print(&again, &options), printed);
        }
        Err(error) => assert!(parse_verified("text", &text).is_err(), "{error}"),
    }
});

fuzz_mutator!(|bytes: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let changed =
        seed.is_multiple_of(4).then(|| kenaz_fuzz::mutate(&bytes[..size], seed, |_| true)).flatten();
    changed
        .and_then(|text| kenaz_fuzz::store(&text, &mut bytes[..max_size]))
        .unwrap_or_else(|| fuzzer_mutate(bytes, size, max_size))
});
