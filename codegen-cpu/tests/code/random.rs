//! Random blocks, which must give the same in many lanes as in one. `KENAZ_SEED` picks others.

use fastrand::Rng;
use kenaz_imp::{Builder, Expr, Var};
use kenaz_ir::{Prim, Scalar, ScalarOp};

use crate::operations::edge_values;
use crate::suite::{Suite, in_each_setting, int};

in_each_setting! { cases:
    cranelift_portable "cranelift" Portable 128 4,
    cranelift_avx2 "cranelift" Avx2 128 16,
    gcc_portable "gcc" Portable 128 4,
    gcc_avx2 "gcc" Avx2 256 16,
    clang_avx2 "clang" Avx2 256 8,
    #[ignore = "slow"] cranelift_neon "cranelift" Neon 128 8,
    #[ignore = "slow"] gcc_avx2_wide "gcc" Avx2 256 64,
    #[ignore = "slow"] gcc_avx512 "gcc" Avx512 512 32,
    #[ignore = "slow"] clang_avx2_128 "clang" Avx2 128 2,
}

const LENGTH: i64 = 100;
const TABLE: i64 = 512;
const OUTPUTS: i64 = 4;

fn cases(suite: &Suite) {
    let first = std::env::var("KENAZ_SEED").map_or(0, |seed| seed.parse().unwrap()) * 1000
        + u64::from(suite.count) * 10;
    let mut rng = Rng::with_seed(first);
    let tables: Vec<_> = (Prim::ALL.iter())
        .map(|&prim| suite.array(prim, (0..TABLE).map(|_| constant(&mut rng, prim))))
        .collect();
    for seed in first..first + 10 {
        let outputs = suite.twins(&format!("seed {seed}"), Prim::I64, (LENGTH * OUTPUTS) as usize);
        for (count, output) in [1, suite.count].into_iter().zip(outputs) {
            suite.map_in(count, LENGTH, |index| {
                let (b, rng) = (&suite.b, Rng::with_seed(seed));
                let mut generator = Generator {
                    b,
                    rng,
                    tables: &tables,
                    index,
                    output,
                    values: vec![index],
                    mutable: vec![],
                };
                generator.statements(14, 3);
                let all = generator.values.iter().fold(0.into(), |hash, &value| b.bind(mix(b, hash, value)));
                generator.record(all);
            });
        }
    }
}

fn constant(rng: &mut Rng, prim: Prim) -> Scalar {
    if rng.u8(..4) == 0 { rng.choice(edge_values(prim)).unwrap() } else { int(prim, rng.i64(-3..40)) }
}

fn mix<'a>(b: &Builder<'a>, hash: Expr<'a>, value: Expr<'a>) -> Expr<'a> {
    b.add(b.add(b.op(ScalarOp::Shl, &[hash, 1.into()]), hash), b.cast(value, Prim::I64))
}

struct Generator<'a, 'g> {
    b: &'g Builder<'a>,
    rng: Rng,
    tables: &'g [Var],
    index: Expr<'a>,
    output: Var,
    /// What is in scope.
    values: Vec<Expr<'a>>,
    mutable: Vec<Var>,
}

impl<'a> Generator<'a, '_> {
    fn statements(&mut self, count: usize, depth: u32) {
        let b = self.b;
        for _ in 0..count {
            let prim = self.prim();
            match self.rng.u8(..if depth == 0 { 7 } else { 10 }) {
                0 | 1 => {
                    let value = b.bind(self.expr(prim, 3));
                    self.values.push(value);
                }
                2 | 3 => {
                    let var = b.declare(self.expr(prim, 1));
                    self.enter(var);
                }
                4 | 5 if let Some(var) = self.rng.choice(self.mutable.clone()) => {
                    b.assign(var, self.expr(var.ty.prim(), 2))
                }
                4..=6 => {
                    let value = self.expr(prim, 2);
                    self.record(value);
                }
                7 => {
                    let (test, shared) = (self.expr(Prim::Bool, 3), self.rng.choice(self.mutable.clone()));
                    let [yes, no] = [(); 2].map(|()| b.block(|| self.nested(depth, shared)));
                    b.emit(kenaz_imp::Instr::If { test, yes, no });
                }
                8 => {
                    let [start, end] = [3, 7].map(|bits| b.and(self.expr(Prim::I64, 1), bits));
                    b.repeat(start, end, self.rng.i64(1..3), |index| {
                        self.values.push(index);
                        self.nested(depth, None);
                        self.values.pop();
                    });
                }
                _ => self.while_loop(prim, depth),
            }
        }
    }

    fn while_loop(&mut self, prim: Prim, depth: u32) {
        let (b, first) = (self.b, self.expr(prim, 1));
        let (result, trips, state) = (b.declare(first), b.var(self.index.ty()), b.var(first.ty()));
        let counted = b.declare(-1);
        self.values.push(trips.into());
        self.enter(state);
        let (head, test) = b.block_with(|| {
            b.assign(result, state);
            b.assign(counted, trips);
            b.and(b.lt(trips, 5), b.or(self.expr(Prim::Bool, 2), self.expr(Prim::Bool, 2)))
        });
        let body = b.block(|| {
            self.nested(depth, Some(state));
            b.assign(trips, b.add(trips, 1));
        });
        b.emit(kenaz_imp::Instr::While {
            state: b.slice(&[(trips, 0.into()), (state, first)]),
            head,
            test,
            body,
        });
        self.values.truncate(self.values.len() - 2);
        self.mutable.pop();
        self.enter(result);
        self.enter(counted);
    }

    /// A few statements in a scope of their own, and perhaps an assignment.
    fn nested(&mut self, depth: u32, assigned: Option<Var>) {
        let (values, mutable, count) = (self.values.len(), self.mutable.len(), self.rng.usize(..4));
        self.statements(count, depth - 1);
        if let Some(var) = assigned {
            self.b.assign(var, self.expr(var.ty.prim(), 2));
        }
        self.values.truncate(values);
        self.mutable.truncate(mutable);
    }

    fn enter(&mut self, var: Var) {
        self.values.push(var.into());
        self.mutable.push(var);
    }

    /// Mixes a value into an element that belongs to this lane.
    fn record(&mut self, value: Expr<'a>) {
        let (b, at) = (self.b, self.b.add(self.index, self.rng.i64(0..OUTPUTS) * LENGTH));
        b.store(self.output, at, mix(b, b.load(self.output, at), value));
    }

    /// Indices and truth values have the most forms, so they are the likeliest.
    fn prim(&mut self) -> Prim {
        match self.rng.u8(..8) {
            0..=2 => Prim::I64,
            3 => Prim::Bool,
            4 => Prim::I32,
            _ => *self.rng.choice(Prim::ALL).unwrap(),
        }
    }

    fn expr(&mut self, prim: Prim, depth: u32) -> Expr<'a> {
        let b = self.b;
        if depth == 0 || self.rng.u8(..5) == 0 {
            return self.leaf(prim);
        }
        let (op, prims) = loop {
            let common = [
                ScalarOp::Add,
                ScalarOp::Sub,
                ScalarOp::And,
                ScalarOp::Or,
                ScalarOp::Lt,
                ScalarOp::Cast(prim),
            ];
            let ops = if self.rng.u8(..3) == 0 { common.into() } else { Vec::from_iter(ScalarOp::all()) };
            let op = self.rng.choice(ops).unwrap();
            let mut prims = vec![if self.rng.bool() { prim } else { self.prim() }; op.arity()];
            if op == ScalarOp::Select {
                prims[0] = Prim::Bool;
            }
            // The bits of a NaN are not defined.
            let is_excluded = prims[0].is_float() && matches!(op, ScalarOp::Rem | ScalarOp::Bitcast(_));
            if op.result(&prims) == Some(prim) && !is_excluded && !op.is_written_out(prims[0]) {
                break (op, prims);
            }
        };
        let mut operands: Vec<_> = prims.iter().map(|&prim| self.expr(prim, depth - 1)).collect();
        if op.divides(prim) {
            operands[1] = b.or(operands[1], int(prim, 1));
        }
        let result = b.op(op, &operands);
        // Either zero may win a tie.
        if prim.is_float() && matches!(op, ScalarOp::Min | ScalarOp::Max) {
            b.add(result, Scalar::zero(prim))
        } else {
            result
        }
    }

    fn leaf(&mut self, prim: Prim) -> Expr<'a> {
        let (b, table) = (self.b, self.tables[prim as usize]);
        match self.rng.u8(..12) {
            0 | 1 => constant(&mut self.rng, prim).into(),
            2 => b.load(table, self.rng.i64(0..TABLE)),
            3 => b.load(table, b.add(b.mul(self.index, self.rng.i64(-1..4)), LENGTH)),
            4 if prim == Prim::I64 => {
                let narrow = self.rng.choice([Prim::I8, Prim::U16, Prim::I32, Prim::U32]).unwrap();
                b.cast(self.leaf(narrow), prim)
            }
            4 => b.load(table, b.and(self.leaf(Prim::I64), TABLE - 1)),
            5 => b.cast(self.index, prim),
            6 => b.load(table, b.min(b.max(self.expr(Prim::I64, 1), 0), TABLE - 1)),
            _ => {
                let alike = self.values.iter().filter(|value| value.ty().prim() == prim);
                let value = self.rng.choice(alike.collect::<Vec<_>>()).or(self.rng.choice(&self.values));
                b.cast(*value.unwrap(), prim)
            }
        }
    }
}
