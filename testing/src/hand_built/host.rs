//! Cases for what host code does.

use kenaz_imp::device::OwnedProgram;
use kenaz_imp::{
    Builder, Callee, Contents, DeviceQuery, Expr, ForeignFunction, Instr, Site, SizeClass, Slot, Type,
};
use kenaz_ir::Prim::{self, I32, I64};
use kenaz_ir::{Failure, Fault, Scalar, Span, Value};

use super::{Case, block, function, gives, int, vector};

pub(super) fn cases() -> Vec<Case> {
    let mut cases =
        vec![stores_and_copies(), constants(), calls(), while_on_a_device_value(), prints(), too_large()];
    cases.extend([0, 1, 1000].map(map_kernel));
    cases.extend([None, Some(16)].map(named_sizes));
    cases.extend(Prim::ALL.iter().map(|&prim| transposes(prim, &[[2, 35, 33], [3, 5, 7]])));
    let unusual =
        [[1, 64, 96], [1, 700, 3], [2, 2, 700], [300, 4, 3], [2, 40, 20], [3, 1, 9], [0, 4, 4], [2, 5, 0]];
    cases.push(transposes(I32, &unusual));
    cases.extend(
        [AfterFailure::Return, AfterFailure::Check, AfterFailure::Print, AfterFailure::Loop]
            .map(lazy_failure),
    );
    cases
}

fn map_kernel(threads: i64) -> Case {
    let expected = vector(I64, (0..threads).map(|thread| 3 * thread).chain([0; 40]));
    Case::new(
        format!("a map kernel runs {threads} threads and no more"),
        vec![int(threads)],
        vec![expected],
        |b, params| {
            let count = b.bind(b.add(params[0], 40));
            let out = b.allocate(I64, &[count], Contents::Zeros, None);
            b.launch_map("triple", params[0], |thread| b.store(out, thread, b.mul(thread, 3)));
            gives(out, count)
        },
    )
}

fn stores_and_copies() -> Case {
    let expected = vec![vector(Prim::U8, [0, 2, 3, 4, 9, 4, 9]), Value::Scalar(9_u8.into())];
    Case::new(
        "the host stores, copies and loads bytes",
        vec![vector(Prim::U8, 1..6)],
        expected,
        |b, params| {
            let out = b.allocate(Prim::U8, &[7.into()], Contents::Zeros, None);
            b.emit(Instr::Copy { to: b.offset(out, 1), from: b.offset(params[0], 1), count: 3.into() });
            b.store(out, 4, Scalar::from(9_u8));
            b.emit(Instr::Copy { to: b.offset(out, 5), from: b.offset(out, 3), count: 2.into() });
            [gives(out, 7), vec![vec![b.load(out, 6)]]].concat()
        },
    )
}

fn constants() -> Case {
    let Value::Array(table) = vector(I32, [5, 7, 11]) else { unreachable!() };
    let expected = vec![vector(I32, [18, 16, 12]), vector(I32, [7, 11])];
    Case::new("kernels, the host and results use a constant", vec![], expected, |b, _| {
        let (out, on_host) = (block(b, I32, 3), b.name(b.data(&table)));
        let second = b.bind(b.load(on_host, 1));
        b.launch_map("look_up", 3, |thread| {
            let found = b.load(b.name(b.data(&table)), b.sub(2, thread));
            b.store(out, thread, b.add(b.select(b.eq(thread, 1), Scalar::from(9), found), second));
        });
        [gives(out, 3), vec![vec![b.offset(on_host, 1), 2.into()]]].concat()
    })
}

fn named_sizes(tile: Option<i64>) -> Case {
    let side = tile.unwrap_or(8);
    let expected = vector(I64, [side, side, side * 2, 1, 0, 1, 1]);
    let case = Case::new(format!("a tile of {side} is a named size"), vec![], vec![expected], |b, _| {
        let side = b.get_size(b.named_size("tile", SizeClass::Tile, Some(8)));
        let threshold = b.named_size("enough", SizeClass::Threshold, Some(100));
        let out = block(b, I64, 7);
        b.store(out, 0, side);
        let kernel = b.general_kernel("sized", &[side, 2.into()], &[], |_| {
            b.when(b.eq(b.add(DeviceQuery::LocalId(0), DeviceQuery::LocalId(1)), 0), || {
                b.store(out, 1, side);
                b.store(out, 2, b.mul(DeviceQuery::LocalSize(0), DeviceQuery::LocalSize(1)));
            });
        });
        b.dispatch(kernel, &[]);
        let fits = |name, class| {
            let chosen = b.get_size(b.named_size(name, class, None));
            b.and(b.le(1, chosen), b.le(chosen, b.get_size_max(class)))
        };
        let tests = [
            b.cmp_size_le(threshold, 100),
            b.cmp_size_le(threshold, 99),
            fits("threads", SizeClass::GroupSize),
            fits("groups", SizeClass::GroupCount),
        ];
        (3..).zip(tests).for_each(|(position, test): (i64, _)| b.store(out, position, b.cast(test, I64)));
        gives(out, 7)
    });
    Case { sizes: tile.map(|side| ("tile", side)).into_iter().collect(), ..case }
}

/// Each reads from an offset of 1, and writes at an offset of 3 among zeros.
fn transposes(prim: Prim, shapes: &[[i64; 3]]) -> Case {
    let element = |position: i64| if prim == Prim::Bool { position * position % 7 % 2 } else { position };
    let expected = shapes.iter().map(|&[count, rows, columns]| {
        let matrix = rows * columns;
        let source = |k: i64| k / matrix * matrix + k % rows * columns + k % matrix / rows;
        vector(prim, [0; 3].into_iter().chain((0..count * matrix).map(|k| element(1 + source(k)))).chain([0]))
    });
    let args = vec![vector(prim, (0..6200).map(element))];
    let case = Case::new(
        format!("transposes of {prim} in the shapes {shapes:?}"),
        args,
        expected.collect(),
        |b, params| {
            let transposed = shapes.iter().flat_map(|shape| {
                let count = shape.iter().product::<i64>() + 4;
                let out = b.allocate(prim, &[count.into()], Contents::Zeros, None);
                b.transpose(b.offset(out, 3), b.offset(params[0], 1), shape.map(Expr::from));
                gives(out, count)
            });
            transposed.collect()
        },
    );
    Case { needs: (prim == Prim::F64).then_some(prim), ..case }
}

fn calls() -> Case {
    let args = vec![vector(I32, [1, 2, 3, 4])];
    let program = OwnedProgram::new(|arena| {
        let b = Builder::new(arena);
        let square = function(&b, &args, |params| {
            let out = block(&b, I32, 4);
            b.transpose(out, params[0], [1, 2, 2].map(Expr::from));
            b.launch_map("square", 4, |thread| {
                b.store(out, thread, b.mul(b.load(out, thread), b.load(out, thread)))
            });
            gives(out, 4)
        });
        let slots = [Slot { prim: I64, rank: 0 }, Slot { prim: I32, rank: 1 }];
        let call = |callee, args: &[_], slots: &[Slot]| {
            let results: Vec<_> = Slot::flatten(slots).map(|ty| b.var(ty)).collect();
            b.emit(Instr::Call { callee, args: b.slice(args), results: b.slice(&results) });
            results.into_iter().map(Expr::from).collect::<Vec<_>>()
        };
        let entry = function(&b, &args, |params| {
            let squares = call(Callee::Defined(0), &[params[0].into(), params[1].into()], &slots[1..]);
            let swapped = call(Callee::Foreign(0), &[squares[0], squares[1], 7.into()], &slots);
            vec![vec![swapped[0]], call(Callee::Defined(0), &swapped[1..], &slots[1..]), squares]
        });
        let swap = ForeignFunction {
            name: "swap".into(),
            param_slots: vec![slots[1], slots[0]],
            result_slots: slots.into(),
        };
        b.finish(vec![square, entry], vec![swap])
    });
    let expected = Ok(vec![int(7), vector(I32, [1, 16, 81, 256]), vector(I32, [1, 9, 4, 16])]);
    let name = "the host calls defined and foreign functions".into();
    Case { name, program, needs: None, sizes: vec![], args, expected, prints: vec![] }
}

fn while_on_a_device_value() -> Case {
    Case::new("a host loop reads its condition from the device", vec![], vec![int(729)], |b, _| {
        let power = b.scratch(I64, 1);
        b.store(power, 0, 1);
        let step = |_: &[_]| b.launch_map("triple", 1, |_| b.store(power, 0, b.mul(b.load(power, 0), 3)));
        b.repeat_while(&[], |_| b.lt(b.load(power, 0), 500), step);
        vec![vec![b.load(power, 0)]]
    })
}

fn print<'a>(b: &Builder<'a>, template: &str, words: &[Expr<'a>]) {
    let rank = usize::from(matches!(words[0].ty(), Type::Memory(_)));
    let site = b.site(Site::Print {
        template: template.into(),
        values: vec![Slot { prim: words[0].ty().prim(), rank }],
    });
    b.emit(Instr::Print(site, b.slice(words)));
}

fn prints() -> Case {
    let case =
        Case::new("the host and kernels print in order", vec![vector(I32, [4, 5])], vec![], |b, params| {
            print(b, "host {}", &[1.into()]);
            b.launch_map("talk", 100, |thread| {
                b.when(b.eq(thread, 70), || {
                    print(b, "thread {}", &[thread]);
                    print(b, "sees {}", &[params[0].into(), params[1].into()]);
                });
            });
            print(b, "host {}", &[params[0].into(), params[1].into()]);
            vec![]
        });
    Case { prints: vec!["host 1", "thread 70", "sees [4, 5]", "host [4, 5]"], ..case }
}

fn too_large() -> Case {
    let span = Span::caller();
    let case = Case::new("an allocation is too large", vec![int(1 << 25)], vec![], |b, params| {
        b.set_span(span);
        b.allocate(I32, &[params[0].into(); 2], Contents::Unspecified, None);
        vec![]
    });
    Case {
        expected: Err(Failure { fault: Fault::OutOfMemory, values: vec![(1_i64 << 50).into()], span }),
        ..case
    }
}

#[derive(Clone, Copy, Debug)]
enum AfterFailure {
    Return,
    Check,
    Print,
    Loop,
}

fn lazy_failure(next: AfterFailure) -> Case {
    let span = Span::caller();
    let case = Case::new(
        format!("a kernel's failure is reported before a {next:?}"),
        vec![int(-5)],
        vec![],
        |b, params| {
            b.set_span(span);
            let out = block(b, I64, 500);
            b.launch_map("fail", 500, |thread| {
                b.check(b.not(b.eq(thread, 321)), Fault::IndexOutOfRange, &[thread, params[0].into()]);
                b.store(out, thread, thread);
            });
            b.launch_map("later", 1, |thread| b.check(b.lt(thread, 0), Fault::ZeroStep, &[]));
            match next {
                AfterFailure::Return => {}
                AfterFailure::Check => b.check(b.le(0, params[0]), Fault::NegativeSize, &[params[0].into()]),
                AfterFailure::Print => print(b, "unreachable {}", &[0.into()]),
                AfterFailure::Loop => b.repeat_while(&[], |_| b.lt(params[0], 0), |_| ()),
            }
            gives(out, 500)
        },
    );
    let values = vec![321_i64.into(), (-5_i64).into()];
    Case { expected: Err(Failure { fault: Fault::IndexOutOfRange, values, span }), ..case }
}
