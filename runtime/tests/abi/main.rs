//! The runtime against small programs in C, which use the ABI in ways that are hard to reach through
//! the compiler.
#![expect(unsafe_code, reason = "runs C that the tests vouch for")]

mod calls;
mod launches;
mod memory;
mod sizes;

use std::path::Path;

use kenaz_codegen_cpu::abi::DECLARATIONS;
use kenaz_imp::{ForeignFunction, Site, Slot};
use kenaz_ir::{ArrayValue, Failure, Fault, Prim, Span, Value};
use kenaz_runtime::{CallError, Config, Executable, Foreign, Interface};

const SCALAR: Slot = Slot { prim: Prim::I64, rank: 0 };
const VECTOR: Slot = Slot { prim: Prim::I64, rank: 1 };

const ALLOCATION_SPAN: Span = Span { file: "allocation.rs", line: 1, column: 2 };
const FAILURE_SPAN: Span = Span { file: "failure.rs", line: 3, column: 4 };

/// Site 0 allocates, and site 1 fails with one value.
const HELPERS: &str = "
typedef long long i64;
#define RT (cx->runtime)
#define ENTRY int kenaz_entry(kz_context *cx, const kz_word *args, kz_word *results)
#define KERNEL(name) static int name(kz_context *cx, const void *uses, i64 thread)
#define TRY(call) do { int status = (call); if (status) return status; } while (0)
#define NEW(name, count, zeroed, result) \\
  i64 *name = RT->allocate(cx, 0, (i64[]){count}, 1, 8, zeroed, result); if (!name) return 1
#define FAIL(value) return RT->fail(cx, 1, (kz_word[]){value})
#define RETURN_VECTOR(start, count) results[0] = (kz_word)(start); results[1] = (count); return 0
";

/// A program in C over `i64`.
#[derive(Default)]
struct Program<'a> {
    params: &'a [Slot],
    results: &'a [Slot],
    donated: usize,
    /// Functions from a scalar to a scalar.
    foreign: &'a [Foreign],
    source: &'a str,
}

impl Program<'_> {
    fn on_threads(&self, threads: usize) -> Executable {
        let mut interface = Interface::default();
        (interface.params, interface.results) = (self.params.into(), self.results.into());
        interface.donated = self.donated;
        let fail = Site::Fail { fault: Fault::NegativeSize, values: vec![Prim::I64], span: FAILURE_SPAN };
        interface.sites = vec![Site::Allocate(ALLOCATION_SPAN), fail];
        let declare = |foreign: &Foreign| ForeignFunction {
            name: foreign.name().into(),
            param_slots: vec![SCALAR],
            result_slots: vec![SCALAR],
        };
        interface.foreign = self.foreign.iter().map(declare).collect();

        let source = [DECLARATIONS, HELPERS, self.source].concat();
        // SAFETY: each test's C keeps to the ABI on the arguments that the test gives it.
        unsafe { Executable::from_c(&source, interface, self.foreign, &config(threads)) }.unwrap()
    }
}

fn config(threads: usize) -> Config {
    let mut config = Config::default();
    config.threads = threads;
    config.cache = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("kenaz-cache"));
    config
}

fn scalar(value: i64) -> Value {
    Value::Scalar(value.into())
}

fn vector(values: impl IntoIterator<Item = i64>) -> Value {
    let elements: Vec<_> = values.into_iter().map(Into::into).collect();
    Value::Array(ArrayValue::new(Prim::I64, vec![elements.len()], elements))
}

/// The results on some scalars.
fn run(executable: &Executable, args: &[i64]) -> Result<Vec<Value>, CallError> {
    Ok(executable.call_with_values(&args.iter().copied().map(scalar).collect::<Vec<_>>())?.0)
}

/// What `FAIL(value)` gives.
fn failed_on(value: i64) -> CallError {
    Failure { fault: Fault::NegativeSize, values: vec![value.into()], span: FAILURE_SPAN }.into()
}
