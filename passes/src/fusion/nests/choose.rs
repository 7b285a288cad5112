//! Picks the versions of a nest, and the comparisons of sizes that choose among them.
//!
//! Sizes are mostly unknown when compiling, so each version is priced in three scenarios: many
//! short rows, a few long ones, and many of some length. A version costs compile time, so the
//! fewest are kept that come within a margin of the best in each.

use kenaz_ir::{Atom, Vars};

use super::price::{Pricer, Sizes};
use super::{Candidate, Nest};
use crate::fusion::cost::{self, Machine, Scenario};
use crate::fusion::{Fusion, Version};

/// Versions in the order in which they are tried. The last runs if no other does.
pub(super) struct Choice {
    /// What the names of its thresholds start with.
    pub(super) name: String,
    pub(super) arms: Vec<Arm>,
}

pub(super) struct Arm {
    /// All must hold for it to run.
    pub(super) tests: Vec<Test>,
    /// A position among the candidates, or `None` for the results of a nest with no row.
    pub(super) candidate: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    /// The nest has a row.
    HasRow,
    /// The size is at least the threshold.
    Reaches(Limit),
    /// It is less.
    Below(Limit),
}

/// A threshold of a nest, and the size that it is compared with.
#[derive(Clone, Debug)]
pub(super) struct Limit {
    pub(super) name: &'static str,
    pub(super) default: i64,
    /// What the size is, for people.
    pub(super) meaning: &'static str,
    /// The size is the most points that any of these has.
    pub(super) spaces: Vec<Vec<Atom>>,
}

impl Fusion<'_> {
    /// The candidates after the first `contenders` serve only where distribution needs too much memory.
    pub(super) fn choose(
        &mut self,
        vars: &Vars,
        nest: &Nest,
        candidates: &[Candidate],
        contenders: usize,
    ) -> Choice {
        let mut arms = if self.options.all_versions {
            each_on_request(nest, &candidates[..contenders])
        } else {
            self.by_scenario(vars, nest, &candidates[..contenders])
        };
        protect_distribution(nest, candidates, &|size| self.unclamped(size), &mut arms);
        let numbers: Vec<_> = self.path.iter().map(usize::to_string).collect();
        Choice { name: format!("nest{}", numbers.join(".")), arms }
    }

    pub(super) fn unclamped(&self, size: Atom) -> Atom {
        self.unclamped.get(&size).copied().unwrap_or(size)
    }

    fn by_scenario(&mut self, vars: &Vars, nest: &Nest, candidates: &[Candidate]) -> Vec<Arm> {
        let machine = self.options.target.machine();
        let [short, few, many] = match &mut self.random {
            _ if candidates.len() == 1 => [0; 3],
            Some(random) => [(); 3].map(|()| random.usize(..candidates.len())),
            None => self.cheapest(vars, nest, candidates),
        };

        let width = |name, default| Limit {
            name,
            default,
            meaning: "the length of a row",
            spaces: nest.inner.clone(),
        };
        let by_group = candidates[many].version == Version::Group;
        let wide = width("wide_row", machine.wide_row);
        let long = width("long_row", if by_group { machine.long_row } else { machine.wide_row });
        let rows = Limit {
            name: "many_rows",
            default: match candidates[many].version {
                Version::Group => cost::as_size(machine.groups),
                Version::Tiled => machine.tiled_rows,
                Version::Thread | Version::Flat => cost::as_size(machine.threads),
            },
            meaning: "the number of rows",
            spaces: vec![nest.space.clone()],
        };
        let arms = if few == short && few != many {
            vec![(vec![Test::Reaches(wide), Test::Reaches(rows)], many), (Vec::new(), short)]
        } else {
            let first = (few != many).then(|| (vec![Test::Below(rows), Test::Reaches(long)], few));
            let second = (short != many).then(|| (vec![Test::Reaches(wide)], many));
            first.into_iter().chain(second).chain([(Vec::new(), short)]).collect()
        };
        let mut arms: Vec<_> =
            arms.into_iter().map(|(tests, chosen)| Arm { tests, candidate: Some(chosen) }).collect();
        protect_tiles(candidates, &mut arms);
        arms
    }

    /// The candidate for each [`Scenario`].
    fn cheapest(&self, vars: &Vars, nest: &Nest, candidates: &[Candidate]) -> [usize; 3] {
        let machine = self.options.target.machine();
        let prices = [cost::SHORT_ROWS, cost::FEW_ROWS, cost::MANY_ROWS].map(|scenario| {
            let sizes = sizes(nest, scenario, machine);
            let mut pricer = Pricer { vars, machine, sizes: &sizes, guards: &self.guards, is_wide: false };
            pricer.is_wide =
                nest.inner.iter().any(|space| cost::as_size(pricer.points(space)) >= machine.wide_row);
            candidates.iter().map(|candidate| pricer.host(&candidate.body)).collect::<Vec<_>>()
        });
        // A scenario that the constants rule out is served by whatever serves the last.
        let is_unknown = |extent: &Atom| extent.as_var().is_some();
        let may_be_short =
            nest.inner.iter().flatten().any(|extent| is_unknown(extent) && !nest.space.contains(extent));
        let may_be_few = nest.space.iter().any(is_unknown);
        let [short, few, many] = &prices;
        let prices = [if may_be_short { short } else { many }, if may_be_few { few } else { many }, many];

        let members = |set: u32| (0..candidates.len()).filter(move |&candidate| set & (1 << candidate) != 0);
        let best = |set| {
            prices.map(|prices| members(set).min_by_key(|&candidate| prices[candidate]).expect("one is kept"))
        };
        let all = (1 << candidates.len()) - 1;
        let losses = |set| [0, 1, 2].map(|k| (prices[k][best(set)[k]], prices[k][best(all)[k]]));
        let suffices =
            |&set: &u32| losses(set).iter().all(|&(price, least)| price <= machine.tolerated(least));
        let loss = |set| {
            losses(set).iter().map(|&(price, least)| price.0 as f64 / least.0.max(1) as f64).sum::<f64>()
        };
        let better =
            |&a: &u32, &b: &u32| a.count_ones().cmp(&b.count_ones()).then(loss(a).total_cmp(&loss(b)));
        best((1..=all).filter(suffices).min_by(better).expect("all the candidates together suffice"))
    }
}

/// Every candidate but the first, each behind a threshold that no size reaches, and then the first.
fn each_on_request(nest: &Nest, candidates: &[Candidate]) -> Vec<Arm> {
    let arm = |(position, candidate): (usize, &Candidate)| {
        let (name, spaces) = (candidate.version.name(), vec![nest.space.clone()]);
        let limit = Limit { name, default: i64::MAX, meaning: "the number of rows", spaces };
        Arm {
            tests: (position > 0).then_some(Test::Reaches(limit)).into_iter().collect(),
            candidate: Some(position),
        }
    };
    candidates.iter().enumerate().rev().map(arm).collect()
}

/// Adds the test that keeps a batch of small problems out of tiles.
fn protect_tiles(candidates: &[Candidate], arms: &mut Vec<Arm>) {
    let find = |version| candidates.iter().position(|candidate| candidate.version == version);
    let (Some(tiled), Some(fallback)) = (find(Version::Tiled), find(Version::Thread).or(find(Version::Flat)))
    else {
        return;
    };
    let Some(extents) = candidates[tiled].needs.full_tiles.clone() else { return };
    let Some(arm) = arms.iter_mut().find(|arm| arm.candidate == Some(tiled)) else { return };
    let meaning = "the number of points along its tiled axes";
    arm.tests.push(Test::Reaches(Limit {
        name: "full_tile",
        default: cost::FULL_TILE,
        meaning,
        spaces: vec![extents],
    }));
    if arms.last().is_some_and(|last| !last.tests.is_empty()) {
        arms.push(Arm { tests: Vec::new(), candidate: Some(fallback) });
    }
}

/// Adds the tests that keep a distributed version from failing where the nest would not. `original` gives one
/// name to the sizes that are equal wherever the nest has a row.
fn protect_distribution(
    nest: &Nest,
    candidates: &[Candidate],
    original: &dyn Fn(Atom) -> Atom,
    arms: &mut Vec<Arm>,
) {
    let find = |version| candidates.iter().position(|candidate| candidate.version == version);
    let Some(flat) = find(Version::Flat) else { return };
    let needs = &candidates[flat].needs;
    let may_be_empty = nest.space.iter().any(|extent| extent.as_int().is_none_or(|extent| extent <= 0));
    let mut tests: Vec<_> = (needs.a_row && may_be_empty).then_some(Test::HasRow).into_iter().collect();

    let originals = |shape: &[Atom]| shape.iter().map(|&size| original(size)).collect::<Vec<_>>();
    let is_small = |shape: &Vec<Atom>| {
        nest.arrays.iter().any(|array| is_within(&originals(shape), &originals(array)))
            || (shape.iter().all(|size| size.as_int().is_some())
                && cost::as_size(cost::points(shape)) < cost::MEMORY_LIMIT)
    };
    let spaces: Vec<_> = needs.temporaries.iter().filter(|shape| !is_small(shape)).cloned().collect();
    let mut fallback = None;
    if !spaces.is_empty() {
        fallback = [Version::Tiled, Version::Group, Version::Thread].into_iter().find_map(find);
        let meaning = "the size of the largest array between its passes";
        let limit = Limit { name: "memory_limit", default: cost::MEMORY_LIMIT, meaning, spaces };
        tests.extend(fallback.map(|_| Test::Below(limit)));
    }
    arms.iter_mut().filter(|arm| arm.candidate == Some(flat)).for_each(|arm| arm.tests.extend(tests.clone()));
    if arms.last().is_some_and(|last| !last.tests.is_empty()) {
        arms.push(Arm { tests: Vec::new(), candidate: fallback });
    }
}

/// Whether each extent of `shape` is another one of `array`.
fn is_within(shape: &[Atom], array: &[Atom]) -> bool {
    let count = |extents: &[Atom], extent| extents.iter().filter(|&&other| other == extent).count();
    shape.iter().all(|&extent| count(shape, extent) <= count(array, extent))
}

/// Shares the rows of a scenario among the unknown axes of the nest, and their length among those of
/// the operations inside.
fn sizes(nest: &Nest, scenario: Scenario, machine: &Machine) -> Sizes {
    let is_unknown = |extent: &&Atom| extent.as_var().is_some();
    let inner = nest.inner.iter().flatten().filter(is_unknown);
    let mut sizes: Sizes =
        inner.map(|&extent| (extent, cost::root(scenario.width, nest.unknown_depth))).collect();
    let outer: Vec<_> = nest.space.iter().filter(is_unknown).collect();
    // Where the rows are as long as they are many, a few of them are little work.
    let is_square = outer.iter().any(|extent| sizes.contains_key(extent));
    let rows =
        if is_square { scenario.rows.max(machine.threads / cost::FEW_SQUARE_ROWS) } else { scenario.rows };
    sizes.extend(outer.iter().map(|&&extent| (extent, cost::root(rows, outer.len() as u32))));
    sizes
}
