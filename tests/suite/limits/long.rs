//! Long programs reach the machine's compiler as functions of bounded size.

use kenaz::codegen_cpu::{CpuTarget, Isa, emit_c, lower, split_functions, vectorise};
use kenaz::imp::{self, Block, Bump, Instr, Machine, Part};
use kenaz::ir::{MAX_RANK, MAX_STATEMENTS, Op, Prim, Program, text};
use kenaz::passes::{Options, Pass, optimise};
use kenaz::prelude::*;
use kenaz::runtime::Executable;
use kenaz_testing::huge::{DEEP, LONG, Shape};
use kenaz_testing::random::Case;

use super::{agrees, cranelift, quick_cpu};
use crate::support::{Outcome, cpu};

/// The vectorised code of a program, before and after it is split.
fn code<'a>(arena: &'a Bump, program: Program, cpu: &CpuTarget) -> [imp::Program<'a>; 2] {
    let program = optimise(program, &Options::default());
    let whole = vectorise(arena, &lower(arena, program.verify().unwrap(), cpu), cpu);
    let split = split_functions(arena, whole.clone(), cpu);
    imp::verify(&split, Machine::Cpu).unwrap();
    [whole, split]
}

/// The statements of the largest function or kernel. A launch counts once for each use.
fn largest(program: &imp::Program) -> usize {
    fn length(block: Block) -> usize {
        let mut count = block.len();
        for stmt in block {
            match stmt.instr {
                Instr::Launch { kernel, .. } => count += kernel.uses.len(),
                instr => instr.for_each_part(|part| {
                    count += if let Part::Block(inner) = part { length(inner) } else { 0 }
                }),
            }
        }
        count
    }
    let kernels = program.kernels().into_iter().map(|kernel| kernel.body);
    program.functions.iter().map(|function| function.body).chain(kernels).map(length).max().unwrap()
}

/// With a small limit, short programs show what long ones do with the usual one.
#[test]
fn every_shape_is_split_into_small_functions_that_give_the_same_results() -> Outcome {
    for (position, shape) in LONG.iter().enumerate() {
        let mut config = if position % 2 == 0 { quick_cpu() } else { cranelift() }.config()?;
        config.cpu.function_nodes = 500;
        // Kernels are dear, and launching one takes many statements.
        let (arena, case) = (Bump::new(), shape.case(if shape.name == "kernels" { 50 } else { 300 }));
        let [whole, split] = code(&arena, case.program.clone(), &config.cpu).map(|code| largest(&code));
        assert!(
            split <= 400 && (split < whole || shape.name == "functions"),
            "{}: {whole} to {split}",
            shape.name
        );
        let executable = Executable::compile(case.program.verify()?, &Options::default(), &[], &config)?;
        assert_eq!(executable.call_with_values(&case.inputs)?.0, case.expected()?, "{}", shape.name);
    }
    Ok(())
}

#[test]
fn a_long_closure_is_split_and_fails_where_it_should() -> Outcome {
    const STEPS: u32 = 4_800;
    let line = line!() + 3;
    let program = |xs: Arr1<u32>, table: Arr1<u32>| {
        let stirred = (0..STEPS).fold(table.at(0), |x, k| (x ^ (x >> 7)) * (2 * k + 1));
        xs.map(|x| table.at(x) ^ stirred)
    };
    let arena = Bump::new();
    let [whole, split] =
        code(&arena, kenaz::trace(program)?, &CpuTarget::new(Isa::Avx2)).map(|code| largest(&code));
    assert!(whole > 14_400 && split < 500, "{whole} to {split}");

    let stirred = (0..STEPS).fold(5, |x: u32, k| (x ^ (x >> 7)).wrapping_mul(2 * k + 1));
    let f = compile_for(&quick_cpu(), program)?;
    assert_eq!(f.call(&[2], &[5, 6]).unwrap_err().location().unwrap().line, line);
    assert_eq!(f.call(&[1, 0], &[5, 6])?, [6 ^ stirred, 5 ^ stirred]);
    Ok(())
}

/// The position of an element is one expression, and Clang allows 256 brackets.
#[test]
fn deep_expressions_are_split() -> Outcome {
    let (axes, indices) = ("[?]".repeat(MAX_RANK), "%i, ".repeat(MAX_RANK - 1));
    let text =
        format!("kenaz 1 source fn main(%a: {axes}i64, %i: i64) {{ %x = index %a[{indices}1] yield %x }}");
    let values = format!("{}5, 6{}, 0", "[".repeat(MAX_RANK), "]".repeat(MAX_RANK));
    let inputs = text::parse_values(&values, &[(Prim::I64, MAX_RANK), (Prim::I64, 0)]).unwrap();
    let case = Case { program: text::parse(&text).unwrap(), inputs };
    let deepest = |code: imp::Program| {
        let opened = |open: &mut i32, byte| {
            *open += i32::from(byte == b'(') - i32::from(byte == b')');
            Some(*open)
        };
        emit_c(&code, &CpuTarget::new(Isa::Avx2)).bytes().scan(0, opened).max().unwrap()
    };
    let arena = Bump::new();
    let [whole, split] = code(&arena, case.program.clone(), &CpuTarget::new(Isa::Avx2)).map(deepest);
    assert!(whole > 95 && split < 60, "{whole} to {split}");
    agrees(&cranelift(), &case)
}

#[test]
fn an_ordinary_kernel_is_left_whole() -> Outcome {
    let program = kenaz::trace(|xs: Arr1<f32>| xs.map(|x| x.ln() * x.exp() + x.erf() * (-x).erf()))?;
    let (arena, cpu) = (Bump::new(), CpuTarget::new(Isa::Avx2));
    let [whole, split] = code(&arena, program, &cpu);
    assert_eq!(emit_c(&whole, &cpu), emit_c(&split, &cpu));
    Ok(())
}

fn thresholds(program: Program) -> usize {
    let fused = [Pass::Checks, Pass::Fuse]
        .into_iter()
        .fold(program, |program, pass| pass.run(program, &Options::default()));
    let mut count = 0;
    fused
        .entry()
        .body
        .for_each_stmt(&mut |stmt| count += usize::from(matches!(stmt.op, Op::CmpSizeLe { .. })));
    count
}

#[test]
fn a_nest_with_very_many_levels_has_one_version() {
    let of_depth = |depth| thresholds(Shape::named(DEEP, "folds of maps").case(depth).program);
    assert!(of_depth(3) > 0);
    assert_eq!(of_depth(13), 0);
}

#[test]
#[ignore = "takes minutes"]
fn versions_stop_before_they_add_more_statements_than_the_limit() {
    // Its two versions hold each statement twice.
    let nest = |k: usize| {
        let chain: String = (0..1000).map(|j| format!("%x{} = mul(%x{j}, %x0)\n", j + 1)).collect();
        format!(
            "%sums{k} = map [%r] |%i| {{ %row = map [%n] |%j| {{ %x0 = index %m[%i, %j] {chain} yield %x1000 }}
                %sum = reduce(%row) from ({k}) |%a, %b| {{ %c = max(%a, %b) yield %c }} yield %sum }}
            print \"{{}}\" (%sums{k})\n"
        )
    };
    let of_nests = |count| {
        let nests: String = (0..count).map(nest).collect();
        thresholds(text::parse(&format!("kenaz 1 source fn main(%m: [?%r][?%n]i64) {{ {nests} }}")).unwrap())
    };
    let (each, count) = (of_nests(1), MAX_STATEMENTS / 3000);
    assert!((each..each * count * 7 / 8).contains(&of_nests(count)));
}

#[test]
#[ignore = "takes minutes"]
fn every_shape_runs_at_twelve_thousand_statements() -> Outcome {
    let agree_on =
        |case| [cpu(), cranelift(), Target::sim()].iter().try_for_each(|target| agrees(target, &case));
    LONG.iter().map(|shape| shape.case(12_000)).try_for_each(agree_on)
}
