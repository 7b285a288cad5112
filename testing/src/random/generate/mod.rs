//! The generator of random programs.
//!
//! A program grows by *productions*, each of which appends a few statements that use values in
//! scope and offers their results to later ones. Three things hold throughout.
//!
//! - **Results are determined.** Operators are associative, floats are exact (see [`floats`]),
//!   duplicate writes are equal, and unspecified values are overwritten.
//! - **Work is bounded.** Each size has a known limit, and no body runs more often than the
//!   program's capacity allows, give or take a small constant.
//! - **Little is dead.** Unused values are picked first, and those that remain at the end of a body
//!   are mixed into its results.
//!
//! A program that *lies* gives up the first of these, and keeps the others. See [`lies`].

mod arrays;
mod control;
mod floats;
mod folds;
mod hazards;
mod idioms;
mod lies;
mod monoids;
mod nests;
mod scalars;
mod scope;
mod sharing;
mod stencils;
mod updates;

use fastrand::Rng;
use kenaz_ir::{ArrayValue, Atom, Builder, FunctionId, Linkage, Prim, Span, Stage, Value, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Case, Family};
use floats::Grid;
use scope::Scope;

struct Generator {
    builder: Builder,
    rng: Rng,
    scope: Scope,
    used: FxHashSet<VarId>,
    /// The greatest value of each variable that serves as a size.
    limits: FxHashMap<VarId, i64>,
    /// For a size that equals an earlier one at run time, that one.
    twins: FxHashMap<VarId, Atom>,
    /// The floats that may lie outside [`Grid::TAME`].
    grids: FxHashMap<VarId, Grid>,
    /// Each function that may be called again, and how often a call of it may run.
    callees: Vec<(FunctionId, i64)>,
    /// The scalar types that this program favours, so that its values meet without casts.
    prims: [Prim; 2],
    /// How many more productions there may be.
    fuel: usize,
    depth: usize,
    /// How often the current body may run.
    runs: i64,
    /// How often any body may run.
    capacity: i64,
    /// The chance in a hundred of leaving out a guard. It is zero in most programs.
    risk: u32,
    /// Whether the program may make false promises.
    is_lying: bool,
}

type Production = fn(&mut Generator) -> Option<()>;

/// Each with its weight. One that finds no operands gives `None`, and another is drawn.
const PRODUCTIONS: &[(u32, Production)] = &[
    (22, Generator::map),
    (6, Generator::zip),
    (10, Generator::view),
    (3, Generator::fresh_array),
    (3, Generator::reshape),
    (3, Generator::row),
    (10, Generator::reduce),
    (2, Generator::shared_inputs),
    (6, Generator::scan),
    (3, Generator::reduce_segments),
    (4, Generator::filter),
    (5, Generator::scatter),
    (4, Generator::update),
    (2, Generator::update_slice),
    (2, Generator::overwrite_unspecified),
    (5, Generator::branch),
    (5, Generator::for_loop),
    (3, Generator::while_loop),
    (3, Generator::call),
    (2, Generator::observe),
    (3, Generator::unreached),
    (4, Generator::windows),
    (4, Generator::stencils),
    (3, Generator::nest),
    (2, Generator::product),
    (6, Generator::passes),
    (3, Generator::recurrence),
    (8, Generator::arithmetic),
];

const DEEPEST: usize = 4;

pub(super) fn generate(family: Family, seed: u64, size: usize, is_lying: bool) -> Case {
    // It declares the parameters and gives their values. Productions use up the fuel that it leaves.
    let start: fn(&mut Generator) -> Vec<Value> = match family {
        Family::General => Generator::inputs,
        Family::Nests => Generator::nested_program,
        Family::Stencils => Generator::stencil_program,
    };
    let mut rng = Rng::with_seed(seed);
    let common = [Prim::I32, Prim::I64, Prim::F32, Prim::F64];
    let prims = [common[rng.usize(..common.len())], Prim::ALL[rng.usize(..Prim::ALL.len())]];
    let mut generator = Generator {
        builder: Builder::new(),
        risk: if rng.u32(..100) < 25 { 12 } else { 0 },
        is_lying,
        rng,
        scope: Scope::default(),
        used: FxHashSet::default(),
        limits: FxHashMap::default(),
        twins: FxHashMap::default(),
        grids: FxHashMap::default(),
        callees: Vec::new(),
        prims,
        fuel: size,
        depth: 0,
        runs: 1,
        capacity: 400,
    };
    generator.builder.enter();
    let inputs = start(&mut generator);
    while generator.fuel > 0 {
        generator.produce();
    }
    let results = generator.entry_results();
    let mut builder = generator.builder;
    let body = builder.exit(results);
    builder.define("main", Linkage::Inline, body);
    Case { program: builder.finish(Stage::Source), inputs }
}

impl Generator {
    /// Declares the entry point's parameters, and gives their values.
    fn inputs(&mut self) -> Vec<Value> {
        let (extents, axes) = self.input_extents();
        let is_large = extents[0] * extents[1] > 2_000;
        if is_large {
            self.fuel = self.fuel.min(4);
        }
        let mut first_sizes = [None; 3];
        let mut inputs = Vec::new();
        for _ in 0..self.rng.usize(1..=3) {
            let (prim, axes) = (self.prim(), self.one_of(axes));
            let param = self.builder.binding_param(prim, axes.len());
            let mut shape = Vec::new();
            for (&axis, size) in axes.iter().zip(self.shape(param)) {
                let extent = extents[axis] + usize::from(self.takes_risk());
                self.set_limit(size, extent as i64);
                self.twins.extend(size.as_var().zip(Some(*first_sizes[axis].get_or_insert(size))));
                shape.push(extent);
            }
            self.capacity = self.capacity.max(self.volume(param) * if is_large { 2 } else { 3 });
            self.offer([param]);
            inputs.push(Value::Array(self.array_literal(prim, shape)));
        }
        for _ in 0..self.rng.usize(0..=2) {
            let (is_size, prim) = (self.chance(40), self.prim());
            let value = if is_size { self.rng.i64(0..12).into() } else { self.literal(prim) };
            let param = self.builder.binding_param(value.prim(), 0);
            if is_size {
                self.offer_size(param.into(), value.bits() as i64);
            }
            self.offer([param]);
            inputs.push(Value::Scalar(value));
        }
        inputs
    }

    /// Three extents, and the shapes that an input may make of them. No shape has more than 60,000
    /// elements, which keeps sums of floats exact.
    fn input_extents(&mut self) -> ([usize; 3], &'static [&'static [usize]]) {
        let rng = &mut self.rng;
        let long = match rng.u32(..100) {
            0..5 => 0,
            5..10 => 1,
            10..48 => rng.usize(2..10),
            48..68 => rng.usize(10..40),
            68..94 => rng.usize(70..=300),
            94..97 => return ([rng.usize(20_000..50_000), 1, 1], &[&[0]]),
            97 | 98 => {
                return ([rng.usize(60..200), rng.usize(60..200), 1], &[&[0, 1], &[0, 1], &[1, 0], &[1]]);
            }
            _ => return ([rng.usize(5_000..14_000), rng.usize(2..4), 1], &[&[0, 1], &[1, 0], &[0]]),
        };
        let short = if rng.u32(..100) < 8 { 0 } else { rng.usize(1..if long < 40 { 20 } else { 5 }) };
        let axes: &[&[_]] =
            &[&[0], &[0], &[0], &[0], &[1], &[0, 1], &[0, 1], &[1, 0], &[1, 1], &[2, 1, 2], &[2, 2, 1, 2]];
        ([long, short, rng.usize(1..4)], axes)
    }

    fn array_literal(&mut self, prim: Prim, shape: Vec<usize>) -> ArrayValue {
        let count = shape.iter().product();
        ArrayValue::new(prim, shape, (0..count).map(|_| self.literal(prim)))
    }

    /// Nearly all that is unused, and sometimes a value that is used or returned already.
    fn entry_results(&mut self) -> Vec<Atom> {
        let mut results: Vec<Atom> = self.unused(0).into_iter().map(Atom::from).collect();
        results.retain(|_| self.chance(92));
        while results.is_empty() || self.chance(20) {
            results.extend(self.rng.choice(&self.scope.values).map(|&value| Atom::from(value)));
        }
        results
    }

    /// Fills a nested body with a few productions. Most inner work is scalar, as in real programs.
    fn produce_some(&mut self) {
        for _ in 0..self.rng.usize(0..=3) {
            if self.fuel > 0 && self.depth < DEEPEST && self.chance(35) {
                self.produce();
            } else {
                self.arithmetic();
            }
        }
    }

    fn produce(&mut self) {
        self.fuel -= 1;
        // A line of its own lets a test see which production a failure is blamed on.
        self.builder.span = Span { file: "random", line: self.builder.span.line + 1, column: 1 };
        let total = PRODUCTIONS.iter().map(|(weight, _)| weight).sum::<u32>();
        loop {
            let mut draw = self.rng.u32(..total);
            let drawn = PRODUCTIONS.iter().find(|(weight, _)| {
                let is_drawn = draw < *weight;
                draw = draw.saturating_sub(*weight);
                is_drawn
            });
            if drawn.and_then(|(_, production)| production(self)).is_some() {
                return;
            }
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Whether to leave out a guard here, so that the program may fail.
    fn takes_risk(&mut self) -> bool {
        self.chance(self.risk)
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn prim(&mut self) -> Prim {
        let favoured = self.prims;
        if self.chance(75) { self.one_of(&favoured) } else { self.one_of(Prim::ALL) }
    }

    /// A constant size or index from a range.
    fn small(&mut self, range: std::ops::RangeInclusive<i64>) -> Atom {
        Atom::size(self.rng.i64(range))
    }
}
