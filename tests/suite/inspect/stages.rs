//! The code at each stage.

use std::sync::{Arc, Mutex};

use kenaz::ir::text::{parse, parse_named};
use kenaz::passes::{Options, Pass};
use kenaz::prelude::*;
use kenaz::runtime::{Config, DeviceExecutable, Executable, Interface};
use kenaz::{ErrorKind, GpuTarget, Isa, Language, Origin, inspect, inspect_program, trace};
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

use super::{avx2, line_with, machines};
use crate::support::{Outcome, on_devices};

fn roots(xs: Arr1<f32>) -> Arr1<f32> {
    xs.map(|x| {
        let shifted = x + 1.5;
        shifted.sqrt()
    })
}

#[test]
#[expect(unsafe_code, reason = "loads the C, to see whether the cache has it")]
fn the_c_is_what_compiling_builds() -> Outcome {
    let cache = tempfile::tempdir().unwrap();
    let target = Target::cpu().cache_folder(cache.path()).vector_bits(128);
    let function = compile_for(&target, roots)?;
    function.call_in_place(&mut vec![1.0])?;

    let mut config = Config::default();
    (config.cache, config.cpu.vector_bits) = (Some(cache.path().into()), 128);
    config.compiler = std::env::var_os("KENAZ_CC").filter(|name| !name.is_empty()).map(Into::into);
    let inspection = inspect(&target, roots)?;
    for variant in [inspection.in_place()?, inspection] {
        // SAFETY: it is kenaz's own code, and it is never called.
        let loaded = unsafe {
            Executable::from_c(variant.stage("c")?.listing.text(), Interface::default(), &[], &config)
        }?;
        assert_eq!(loaded.origin(), Origin::Cached);
    }
    Ok(())
}

#[test]
fn the_kernels_are_those_that_a_device_gets() {
    on_devices(|target| {
        let (target, source) = (target.clone().optimise(true), trace(roots)?);
        let loaded =
            DeviceExecutable::compile(source.verify()?, &Options::default(), &[], target.device().unwrap())?;
        assert_eq!(inspect(&target, roots)?.stage("imp")?.to_string(), loaded.code().program().to_string());
        Ok(())
    });
}

#[test]
fn every_line_of_every_stage_knows_its_source() -> Outcome {
    let line = line_with(include_str!("stages.rs"), "shifted.sqrt()");
    for target in machines() {
        for stage in inspect(&target, roots)?.stages() {
            let lines: Vec<_> = stage.listing.lines().filter(|(_, span)| span.line == line).collect();
            assert!(lines.iter().any(|(text, _)| text.contains("sqrt")), "{stage}");
            assert!(
                lines.iter().all(|(text, span)| span.file == file!() && !text.contains("1.5")),
                "{stage}"
            );
            assert_eq!(stage.listing.lines().count(), stage.listing.line_count());
            if let Language::Ir(level) = stage.language {
                assert_eq!(parse(stage.listing.text()).unwrap().stage, level);
                continue;
            }
            let at =
                stage.listing.lines().position(|(text, span)| span.line == line && text.contains("sqrt"));
            assert!(stage.listing.kernels().iter().any(|(_, lines)| lines.contains(&at.unwrap())), "{stage}");
        }
    }
    Ok(())
}

#[test]
fn a_wrapped_statement_and_its_closing_brace_keep_their_line() -> Outcome {
    let operands = ["%x"; 40].join(", ");
    let text = format!(
        "kenaz 1 source\nfn f(%n: i64, %x: f32) {{\n%ys = map [%n] |%i| {{\nprint \"{}\" ({operands})\nyield %x }}\nyield %ys }}",
        "{}".repeat(40)
    );
    let inspection = inspect_program(&Target::interp(), parse_named("f.kir", &text).unwrap())?;
    let mut lines: Vec<_> = inspection.stage("source")?.listing.lines().map(|(_, span)| span.line).collect();
    assert!(lines.iter().filter(|&&line| line == 4).count() > 1);
    lines.dedup();
    assert_eq!(lines, [0, 3, 4, 3, 0]);
    Ok(())
}

#[test]
fn each_target_has_its_own_stages() -> Outcome {
    let last = |target: Target| inspect(&target, roots).map(|all| all.stages().last().unwrap().clone());
    assert_eq!(last(Target::interp())?.name, "source");
    assert_eq!(last(Target::interp().optimise(true))?.name, "memory");
    assert_eq!(last(Target::sim())?.name, "wgsl");
    for (isa, vector) in [(Isa::Neon, "f32x4"), (Isa::Avx2, "f32x8"), (Isa::Avx512, "f32x16")] {
        assert!(last(avx2().isa(isa))?.to_string().contains(vector));
    }

    let all = inspect(&avx2(), roots)?;
    assert!(
        all.stage("imp")?.to_string().contains("lanes")
            && !all.stage("vectorised")?.to_string().contains("lanes")
    );
    assert!(all.stage("checked")?.to_string().starts_with("kenaz 1 checked"));
    assert!(all.stage("simplify.2")?.to_string().starts_with("kenaz 1 segmented"));
    let error = all.stage("wgsl").unwrap_err().to_string();
    assert!(error.contains("no stage `wgsl`") && error.ends_with("memory, imp, vectorised, c"), "{error}");
    Ok(())
}

#[test]
fn foreign_wgsl_is_shown_where_it_runs() -> Outcome {
    let program = |xs: Arr1<u32>| {
        let low = foreign("low", |x: Val<u32>| x & 255, |x| x & 255)
            .with_wgsl("low", "fn low(x: u32) -> u32 { return extractBits(x, 0u, 8u); }");
        xs.map(|x| low.call(x))
    };
    for (target, is_shown) in [(Target::described_gpu(GpuTarget::FULL), true), (Target::sim(), false)] {
        assert_eq!(
            inspect(&target, program)?.stage("wgsl")?.to_string().contains("extractBits(x, 0u, 8u)"),
            is_shown
        );
    }
    Ok(())
}

#[test]
fn what_compiling_refuses_is_refused() -> Outcome {
    let webgpu = Target::described_gpu(GpuTarget::WEBGPU);
    let error = inspect(&webgpu, |xs: Arr1<f64>| xs.sum()).unwrap_err();
    assert_eq!((error.kind(), error.location().unwrap().line), (ErrorKind::Unsupported, line!() - 1));
    assert_eq!(inspect(&avx2().vector_bits(100), roots).unwrap_err().kind(), ErrorKind::Settings);
    let late = parse(inspect(&avx2(), roots)?.stage("memory")?.listing.text()).unwrap();
    assert_eq!(inspect_program(&avx2(), late).unwrap_err().kind(), ErrorKind::Program);
    assert_eq!(
        inspect(&avx2(), |xs: Arr1<f32>| xs.sum())?.in_place().unwrap_err().kind(),
        ErrorKind::Mismatch
    );
    assert!(compile_for(&webgpu, roots).unwrap_err().to_string().contains("only described"));
    Ok(())
}

/// Writes down each span and each event.
#[derive(Default)]
struct Log(Arc<Mutex<String>>);

impl Subscriber for Log {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }
    fn new_span(&self, span: &Attributes) -> Id {
        *self.0.lock().unwrap() += &format!("{} {}\n", span.metadata().name(), span.values());
        Id::from_u64(1)
    }
    fn event(&self, event: &Event) {
        *self.0.lock().unwrap() += &format!("{event:?}\n");
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn passes_report_through_tracing() -> Outcome {
    let log = Arc::<Mutex<String>>::default();
    // With only one subscriber alive, another test's thread could switch a call site off for all.
    let _second = Dispatch::new(Log::default());
    tracing::subscriber::with_default(Log(Arc::clone(&log)), || compile_for(&crate::support::cpu(), roots))?;
    let log = log.lock().unwrap();
    let passes = [Pass::Checks, Pass::Fuse, Pass::Memory].map(|pass| format!("name: \"{}\"", pass.name()));
    let steps = ["\nlower", "\nvectorise", "\nemit_c", "\nbuild"].map(String::from);
    let order: Option<Vec<_>> = passes.iter().chain(&steps).map(|step| log.find(step)).collect();
    assert!(order.is_some_and(|order| order.is_sorted()), "{log}");
    assert!(log.contains("statements: ") && log.contains("stored: this array is written to memory"), "{log}");
    Ok(())
}
