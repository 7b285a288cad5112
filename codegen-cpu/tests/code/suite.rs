//! Many cases in one C file, each a kernel with arrays whose final contents are known.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::process::Command;

use kenaz_codegen_cpu::cranelift::emit_clif;
use kenaz_codegen_cpu::{CpuTarget, Isa, abi, c_flags, emit_c, vectorise};
use kenaz_imp::{Builder, Bump, Expr, ForeignFunction, Function, Instr, Program, Slot, Type, Var};
use kenaz_ir::{ArrayValue, Prim, Scalar};

/// A compiler, a machine and a number of lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    /// A C compiler, or `cranelift`.
    pub(crate) compiler: &'static str,
    pub(crate) isa: Isa,
    pub(crate) vector_bits: u32,
    pub(crate) count: u16,
}

/// Makes a test of `$cases` for each setting. Between them they have values of less than a
/// register, of one, and of many. Code that this machine cannot run is only checked by the compiler.
macro_rules! in_each_setting {
    ($cases:ident) => {
        $crate::suite::in_each_setting! { $cases:
            gcc_scalar "gcc" Portable 128 1,
            gcc_portable "gcc" Portable 128 4,
            gcc_avx2 "gcc" Avx2 256 32,
            clang_avx2 "clang" Avx2 256 8,
            clang_avx2_512 "clang" Avx2 512 16,
            gcc_avx512 "gcc" Avx512 512 64,
            clang_avx512 "clang" Avx512 512 16,
            cranelift_scalar "cranelift" Portable 128 1,
            cranelift_portable "cranelift" Portable 128 2,
            cranelift_avx2 "cranelift" Avx2 128 16,
            #[ignore = "slow"] cranelift_neon "cranelift" Neon 128 16,
            #[ignore = "slow"] cranelift_neon_short "cranelift" Neon 128 2,
            #[ignore = "slow"] cranelift_neon_scalar "cranelift" Neon 128 1,
            #[ignore = "slow"] cranelift_avx2_scalar "cranelift" Avx2 128 1,
            #[ignore = "slow"] cranelift_avx2_short "cranelift" Avx2 128 4,
            #[ignore = "slow"] cranelift_portable_wide "cranelift" Portable 128 32,
            #[ignore = "slow"] gcc_portable_wide "gcc" Portable 128 16,
            #[ignore = "slow"] gcc_avx2_128 "gcc" Avx2 128 4,
            #[ignore = "slow"] gcc_avx2_512 "gcc" Avx2 512 16,
            #[ignore = "slow"] aarch64_gcc "aarch64-linux-gnu-gcc" Neon 128 8,
            #[ignore = "slow"] clang_neon "clang" Neon 128 2,
        }
    };
    ($cases:ident: $($(#[$note:meta])? $name:ident $compiler:literal $isa:ident $bits:literal $count:literal,)+) => {$(
        $(#[$note])?
        #[test]
        fn $name() {
            let isa = kenaz_codegen_cpu::Isa::$isa;
            $crate::suite::Setting { compiler: $compiler, isa, vector_bits: $bits, count: $count }.check($cases);
        }
    )+};
}
pub(crate) use in_each_setting;

enum Expectation {
    Values(Vec<Scalar>),
    SameAs(usize),
    Within(Vec<f64>, f64),
}

pub(crate) struct Suite<'a> {
    pub(crate) b: Builder<'a>,
    pub(crate) compiler: &'static str,
    pub(crate) count: u16,
    pub(crate) callees: RefCell<Vec<Function<'a>>>,
    arrays: RefCell<Vec<(Var, ArrayValue)>>,
    expectations: RefCell<Vec<(String, usize, Expectation)>>,
    log: RefCell<String>,
}

impl<'a> Suite<'a> {
    /// An array that exists before the program starts.
    pub(crate) fn array(&self, prim: Prim, values: impl IntoIterator<Item = Scalar>) -> Var {
        let (var, values) = (self.b.var(Type::Memory(prim)), Vec::from_iter(values));
        self.arrays.borrow_mut().push((var, ArrayValue::new(prim, vec![values.len()], values)));
        var
    }

    pub(crate) fn ints(&self, prim: Prim, values: impl IntoIterator<Item = i64>) -> Var {
        self.array(prim, values.into_iter().map(|value| int(prim, value)))
    }

    /// A value that no compiler can see.
    pub(crate) fn hidden(&self, value: impl Into<Scalar>) -> Expr<'a> {
        let value = value.into();
        self.b.bind(self.b.load(self.array(value.prim(), [value]), 0))
    }

    /// An array of zeros that must end with these values.
    pub(crate) fn output(&self, name: &str, prim: Prim, values: impl IntoIterator<Item = Scalar>) -> Var {
        let values = Vec::from_iter(values);
        self.zeros(name, prim, values.len(), Expectation::Values(values))
    }

    pub(crate) fn int_output(&self, name: &str, prim: Prim, values: impl IntoIterator<Item = i64>) -> Var {
        self.output(name, prim, values.into_iter().map(|value| int(prim, value)))
    }

    /// An `f32` output that may have a relative error.
    pub(crate) fn rough_output(&self, name: &str, values: Vec<f64>, error: f64) -> Var {
        self.zeros(name, Prim::F32, values.len(), Expectation::Within(values, error))
    }

    /// Two arrays of zeros that must end equal.
    pub(crate) fn twins(&self, name: &str, prim: Prim, length: usize) -> [Var; 2] {
        let position = self.arrays.borrow().len();
        [self.ints(prim, vec![0; length]), self.zeros(name, prim, length, Expectation::SameAs(position))]
    }

    fn zeros(&self, name: &str, prim: Prim, length: usize, expectation: Expectation) -> Var {
        self.expectations.borrow_mut().push((name.into(), self.arrays.borrow().len(), expectation));
        self.ints(prim, vec![0; length])
    }

    /// The next line that the driver must print.
    pub(crate) fn expect_line(&self, line: &str) {
        self.log.borrow_mut().extend([line, "\n"]);
    }

    /// A kernel of one thread.
    pub(crate) fn case(&self, fill: impl FnOnce()) {
        self.launch(1, |_| fill());
    }

    pub(crate) fn launch(&self, threads: i64, fill: impl FnOnce(Expr<'a>)) {
        let (b, thread) = (&self.b, self.b.var(Type::Scalar(Prim::I64)));
        let kernel = b.kernel("case", thread, b.block(|| fill(thread.into())));
        b.emit(Instr::Launch { kernel, threads: threads.into(), parallel: Scalar::from(false).into() });
    }

    /// A case that runs `body` for each index below `length`, with a masked tail if there is one.
    pub(crate) fn map(&self, length: i64, body: impl Fn(Expr<'a>)) {
        self.map_in(self.count, length, body);
    }

    pub(crate) fn map_in(&self, count: u16, length: i64, body: impl Fn(Expr<'a>)) {
        let (b, whole) = (&self.b, length / i64::from(count) * i64::from(count));
        self.case(|| {
            let (split, end) = (self.hidden(whole), self.hidden(length));
            b.lanes(count, |lane| b.repeat(0, split, count.into(), |first| body(b.bind(b.add(first, lane)))));
            if whole < length {
                b.lanes(count, |lane| {
                    let index = b.bind(b.add(split, lane));
                    b.when(b.lt(index, end), || body(index));
                });
            }
        });
    }
}

pub(crate) fn int(prim: Prim, value: i64) -> Scalar {
    Scalar::from_int(prim, value.into())
}

impl Setting {
    pub(crate) const AVX2: Self = Self { compiler: "gcc", isa: Isa::Avx2, vector_bits: 256, count: 32 };

    fn target(self) -> CpuTarget {
        let mut target = CpuTarget::new(self.isa);
        target.vector_bits = self.vector_bits;
        target
    }

    /// The text of the vectorised cases.
    pub(crate) fn text(self, cases: impl FnOnce(&Suite)) -> String {
        self.build(&Bump::new(), cases).0.to_string()
    }

    /// Their C.
    pub(crate) fn c(self, cases: impl FnOnce(&Suite)) -> String {
        emit_c(&self.build(&Bump::new(), cases).0, &self.target())
    }

    fn build<'a>(self, arena: &'a Bump, cases: impl FnOnce(&Suite)) -> (Program<'a>, Suite<'a>) {
        let mut suite = Suite {
            b: Builder::new(arena),
            compiler: self.compiler,
            count: self.count,
            callees: RefCell::default(),
            arrays: RefCell::default(),
            expectations: RefCell::default(),
            log: RefCell::default(),
        };
        let body = suite.b.block(|| cases(&suite));
        let params = suite.b.slice(&suite.arrays.borrow().iter().map(|&(var, _)| var).collect::<Vec<_>>());
        let mut functions = suite.callees.take();
        functions.push(Function {
            name: "cases",
            param_slots: &[],
            result_slots: &[],
            params,
            body,
            results: &[],
        });
        let slots = vec![Slot { prim: Prim::I64, rank: 0 }];
        let double =
            ForeignFunction { name: "double".into(), param_slots: slots.clone(), result_slots: slots };
        let program = std::mem::replace(&mut suite.b, Builder::new(arena)).finish(functions, vec![double]);
        (vectorise(arena, &program, &self.target()), suite)
    }

    /// What compiles the driver.
    fn c_compiler(self) -> &'static str {
        match (self.compiler, self.isa) {
            ("cranelift", Isa::Neon) if !cfg!(target_arch = "aarch64") => "aarch64-linux-gnu-gcc",
            ("cranelift", _) => "cc",
            (compiler, _) => compiler,
        }
    }

    /// What runs a program that the C compiler has made.
    fn runner(self, program: &Path) -> Command {
        if !self.c_compiler().starts_with("aarch64") || cfg!(target_arch = "aarch64") {
            return Command::new(program);
        }
        let mut emulator = Command::new("qemu-aarch64");
        emulator.args(["-L", "/usr/aarch64-linux-gnu"]).arg(program);
        emulator
    }

    /// C that defines the entry point, perhaps from files that this writes.
    fn source(self, program: &Program, directory: &Path) -> String {
        if self.compiler != "cranelift" {
            return emit_c(program, &self.target());
        }
        let image = emit_clif(program, &self.target()).compile(2).unwrap();
        fs::write(directory.join("code"), &image.code).unwrap();
        fs::write(directory.join("data"), &image.data).unwrap();
        let relocate = |(at, symbol): &(_, _)| format!("relocate(code + {at}, {symbol:?}); ").to_lowercase();
        let relocations: String = image.relocations.iter().map(relocate).collect();
        let definitions = format!("#define ENTRY {}\n#define RELOCATIONS {relocations}\n", image.entry);
        [abi::DECLARATIONS, &definitions, include_str!("loader.c")].concat()
    }

    /// Compiles the cases, and runs them if this machine can. With `KENAZ_KEEP_C` set, the files stay.
    pub(crate) fn check(self, cases: impl FnOnce(&Suite)) {
        let is_x86_code = matches!(self.isa, Isa::Avx2 | Isa::Avx512);
        if (is_x86_code && !cfg!(target_arch = "x86_64")) || Command::new(self.c_compiler()).output().is_err()
        {
            let is_required =
                std::env::var_os("CI").is_some() && cfg!(all(target_os = "linux", target_arch = "x86_64"));
            assert!(!is_required, "CI is set, and nothing here compiles {self:?}");
            return eprintln!("skipped: nothing here compiles {self:?}");
        }
        let arena = Bump::new();
        if self.compiler == "cranelift"
            && let Err(error) = emit_clif(&self.build(&arena, |_| ()).0, &self.target()).compile(1)
        {
            return eprintln!("skipped: {error}; add `--features cranelift-codegen/arm64`");
        }
        let (program, suite) = self.build(&arena, cases);
        let keep = std::env::var_os("KENAZ_KEEP_C").is_some();
        let directory = tempfile::Builder::new().prefix("kenaz-c-").disable_cleanup(keep).tempdir().unwrap();
        let path = |name| directory.path().join(name);
        let run = |command: &mut Command| {
            let output = command.current_dir(&directory).output().unwrap();
            let errors: String = String::from_utf8_lossy(&output.stderr).chars().take(3000).collect();
            assert!(output.status.success() && errors.is_empty(), "{command:?}: {}\n{errors}", output.status);
            String::from_utf8(output.stdout).unwrap()
        };
        fs::write(path("cases.c"), self.source(&program, directory.path()) + include_str!("driver.c"))
            .unwrap();
        let mut compile = Command::new(self.c_compiler());
        compile.args(c_flags(&self.target())).arg("cases.c");
        if !runs_here(self.isa) {
            run(compile.arg("-fsyntax-only"));
            return;
        }
        run(compile.args(["-o", "cases", "-lm"]));

        let arrays = suite.arrays.take();
        let framed = arrays
            .iter()
            .map(|(_, array)| [&(array.bytes().len() as u64).to_le_bytes(), array.bytes()].concat());
        fs::write(path("in"), framed.collect::<Vec<_>>().concat()).unwrap();
        for guarded in ["end", "start"] {
            assert_eq!(run(self.runner(&path("cases")).args(["in", "out", guarded])), *suite.log.borrow());
            let bytes = fs::read(path("out")).unwrap();
            let mut rest = &bytes[..];
            let results = arrays.iter().map(|(_, array)| {
                let bytes = rest.split_off(..array.bytes().len()).unwrap().to_vec();
                ArrayValue::from_bytes(array.prim(), array.shape().into(), bytes).elements().collect()
            });
            suite.judge(&results.collect::<Vec<_>>());
        }
    }
}

impl Suite<'_> {
    fn judge(&self, results: &[Vec<Scalar>]) {
        let agree = |got: Scalar, wanted: Scalar| match (got.as_float(), wanted.as_float()) {
            (Some(got), Some(wanted)) if got.is_nan() => wanted.is_nan(),
            _ => got == wanted,
        };
        let mut faults = Vec::new();
        for (name, position, expectation) in self.expectations.borrow().iter() {
            let mut got = results[*position].iter().enumerate();
            let mut differs = |wanted: &[Scalar]| {
                got.find(|&(k, &got)| !agree(got, wanted[k])).map(|(k, got)| (k, *got, wanted[k]))
            };
            let fault = match expectation {
                Expectation::Values(wanted) => differs(wanted),
                Expectation::SameAs(twin) => differs(&results[*twin]),
                Expectation::Within(wanted, error) => got
                    .map(|(k, &got)| (k, got, Scalar::from(wanted[k] as f32)))
                    .filter(|&(_, got, wanted)| !agree(got, wanted))
                    .find(|&(k, got, _)| {
                        !(0.0..=*error).contains(&(got.as_float().unwrap() / wanted[k] - 1.0).abs())
                    }),
            };
            faults.extend(
                fault.map(|(k, got, wanted)| format!("{name}: element {k} is {got:?}, not {wanted:?}")),
            );
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

#[cfg(target_arch = "x86_64")]
fn runs_here(isa: Isa) -> bool {
    match isa {
        Isa::Avx2 => is_x86_feature_detected!("avx2"),
        Isa::Avx512 => is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512bw"),
        _ => true,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn runs_here(_: Isa) -> bool {
    true
}
