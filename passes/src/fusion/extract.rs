//! Chooses a form for each array.
//!
//! An inlined body is paid for once in each *context* that evaluates it, and passes those contexts
//! on to what it reads. Equal contexts merge, so a diamond costs nothing extra. A *sweep* visits
//! consumers before producers, so that it knows all the contexts of a statement when it decides it.
//! Then, within a budget of steps, each close choice is reversed in turn, and the reversal is kept
//! if a new sweep finds a cheaper plan.

use std::mem;
use std::ops::Index;

use fastrand::Rng;

use super::cost::{self, Cost, Place};
use super::forms::Form;
use super::summary::{Role, Summaries};
use super::{Decision, Refusal, Rule};

/// A choice for each statement.
pub(super) struct Plan {
    choices: Vec<Choice>,
    cost: Cost,
    /// The effort of the sweep that made it.
    steps: usize,
}

#[derive(Clone, Default)]
pub(super) struct Choice {
    /// Why readers do not compute the elements, or `None` if they do.
    pub(super) refusal: Option<Refusal>,
    /// Whether the statement stays. An inlined view does if it is also used whole.
    pub(super) stays: bool,
    /// Whether it stays as a stage, of which only a part is in memory at a time.
    pub(super) is_local: bool,
    /// Wherever its body is evaluated, which includes itself if it stays.
    pub(super) contexts: Vec<Context>,
    /// Whether the other form is legal and might be better.
    is_close: bool,
}

/// A place where a body is evaluated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Context {
    /// The statement that stays, and holds the place.
    pub(super) root: usize,
    /// Tells the scattered reads in a kernel apart. It is `None` at the root's own indices.
    site: Option<usize>,
    /// Whether the root is a stage, and the place is near its index.
    near: bool,
    evaluations: Cost,
    nesting: u32,
}

impl Context {
    pub(super) fn is_aligned(&self) -> bool {
        self.site.is_none()
    }
}

impl Choice {
    pub(super) fn is_inlined(&self) -> bool {
        self.refusal.is_none()
    }
}

impl Index<usize> for Plan {
    type Output = Choice;

    fn index(&self, stmt: usize) -> &Choice {
        &self.choices[stmt]
    }
}

impl Plan {
    pub(super) fn decisions(&self, summaries: &Summaries) -> impl Iterator<Item = Decision> {
        let maps = summaries.iter().zip(&self.choices).filter(|(summary, _)| summary.role == Role::Map);
        maps.map(|(summary, choice)| Decision {
            span: summary.span,
            rule: if choice.is_local { Rule::Local } else { Rule::Inline },
            refusal: choice
                .refusal
                .or(choice.stays.then_some(Refusal::UsedWhole))
                .filter(|_| !choice.is_local),
        })
    }
}

pub(super) struct Extractor<'a> {
    summaries: &'a Summaries,
    offers: &'a [Vec<Form>],
    place: Place,
    /// The number of places that read each statement.
    readers: Vec<usize>,
    /// The work of an evaluation, with its share of the work of the maps that it would inline.
    /// Without that share, a long chain would be duplicated one cheap link at a time.
    upstream: Vec<Cost>,
}

/// What the readers of a statement ask of it.
#[derive(Clone, Default)]
struct Demand {
    contexts: Vec<Context>,
    /// What its readers pay on top of the evaluations if it is inlined.
    toll: Cost,
    whole: bool,
}

/// The prices of a statement's forms, in the work of its body and in all else.
struct Price {
    evaluations: Cost,
    rest: Cost,
}

impl Price {
    fn at(&self, work: Cost) -> Cost {
        self.evaluations * work + self.rest
    }
}

impl<'a> Extractor<'a> {
    pub(super) fn new(summaries: &'a Summaries, offers: &'a [Vec<Form>], place: Place) -> Self {
        let mut readers = vec![0; summaries.len()];
        summaries.iter().flat_map(|summary| &summary.reads).for_each(|read| readers[read.producer] += 1);
        let mut upstream: Vec<Cost> = Vec::with_capacity(summaries.len());
        for summary in summaries.iter() {
            let shares = summary.reads.iter().map(|read| {
                let producer = read.producer;
                if read.aligned && offers[producer].contains(&Form::Inline) && !summaries[producer].used_whole
                {
                    // A producer with many readers may well be stored, and then each pays a load.
                    (upstream[producer] / cost::count(readers[producer]))
                        .max(upstream[producer].min(cost::LOAD))
                } else {
                    read.frequency.of(cost::LOAD)
                }
            });
            upstream.push(summary.work + shares.sum::<Cost>());
        }
        Self { summaries, offers, place, readers, upstream }
    }

    /// `kernels` has equal numbers for the statements that are expected to share a kernel.
    pub(super) fn extract(&self, kernels: &[usize], random: Option<&mut Rng>) -> Plan {
        let mut pins = vec![None; self.summaries.len()];
        let mut plan = if let Some(random) = random {
            // Each body gets its own bias, so that long inlined chains come up too.
            let inlining = random.u8(..);
            pins.fill_with(|| {
                let kept = if random.u8(..4) == 0 { Form::Store } else { Form::Local };
                Some(if random.u8(..) <= inlining { Form::Inline } else { kept })
            });
            self.sweep(kernels, &pins, Refusal::Chance)
        } else {
            self.search(kernels, &mut pins)
        };
        self.keep_free_reshapes(&mut plan);
        plan
    }

    fn search(&self, kernels: &[usize], pins: &mut [Option<Form>]) -> Plan {
        let mut best = self.sweep(kernels, pins, Refusal::Costlier);
        let mut budget = cost::IMPROVEMENT_STEPS + cost::STEPS_PER_STATEMENT * pins.len();
        for _ in 0..cost::IMPROVEMENT_ROUNDS {
            let before = best.cost;
            for stmt in 0..pins.len() {
                // Stages share a kernel, which the first plan cannot know, and so it would undo them.
                if !best[stmt].is_close || best[stmt].is_local {
                    continue;
                }
                let other = if best[stmt].is_inlined() { Form::Local } else { Form::Inline };
                let old = pins[stmt].replace(other);
                let trial = self.sweep(kernels, pins, Refusal::Costlier);
                budget = budget.saturating_sub(trial.steps);
                if trial.cost < best.cost {
                    best = trial;
                } else {
                    pins[stmt] = old;
                }
                if budget == 0 {
                    return best;
                }
            }
            if best.cost == before {
                break;
            }
        }
        best
    }

    /// Decides every statement, as `pins` says where that is legal, and `Local` falls back to `Store`. `pinned` is the reason to give
    /// for storing a pinned one.
    fn sweep(&self, kernels: &[usize], pins: &[Option<Form>], pinned: Refusal) -> Plan {
        let count = self.summaries.len();
        let mut plan = Plan { choices: vec![Choice::default(); count], cost: cost::ZERO, steps: count };
        let mut demands = vec![Demand::default(); count];
        let mut sites = 0;
        for (stmt, summary) in self.summaries.iter().enumerate().rev() {
            let mut demand = mem::take(&mut demands[stmt]);
            demand.whole |= summary.used_whole;
            demand.contexts.sort_by_key(|context| (kernels[context.root], context.site, context.root));
            demand.contexts.dedup_by_key(|context| (context.root, context.site));

            let (mut choice, price) = self.choose(stmt, &demand, kernels, pins[stmt], pinned);
            plan.cost += price.at(summary.work);
            if choice.is_inlined() {
                choice.contexts = demand.contexts;
            }
            // A reshape that stays evaluates nothing: it takes over the memory of its operand.
            let shares_memory = choice.stays && summary.role == Role::Reshape;
            let own = Context {
                root: stmt,
                site: None,
                near: summary.is_stage,
                evaluations: cost::points(&summary.space),
                nesting: 0,
            };
            if choice.stays && !shares_memory {
                choice.contexts.push(own);
            }
            for read in &summary.reads {
                let operand = &mut demands[read.producer];
                operand.whole |= shares_memory;
                for shared in shared(&choice.contexts, kernels) {
                    let mut context = shared[0];
                    operand.toll += context.evaluations * read.toll;
                    if !read.aligned {
                        sites += 1;
                        context.site = Some(sites);
                        context.evaluations =
                            read.frequency.of(context.evaluations * read.parts).max(cost::ONE);
                        context.nesting += read.nesting;
                    }
                    operand.contexts.extend(shared.iter().map(|each| Context {
                        root: each.root,
                        near: each.near && read.near,
                        ..context
                    }));
                    plan.steps += shared.len();
                }
            }
            choice.contexts.extend(shares_memory.then_some(own));
            plan.choices[stmt] = choice;
        }
        plan
    }

    fn choose(
        &self,
        stmt: usize,
        demand: &Demand,
        kernels: &[usize],
        pin: Option<Form>,
        pinned: Refusal,
    ) -> (Choice, Price) {
        let summary = &self.summaries[stmt];
        let reads: Cost = shared(&demand.contexts, kernels).map(|shared| shared[0].evaluations).sum();
        let in_memory = match summary.role {
            Role::Reshape => Price { evaluations: cost::ZERO, rest: cost::ZERO },
            _ => Price {
                evaluations: cost::points(&summary.space),
                rest: cost::store(summary.scalars, self.place),
            },
        };
        let is_local = pin != Some(Form::Store) && self.may_be_local(stmt, demand);
        let keeping = if is_local { summary.scalars * cost::STORE_LOCAL } else { in_memory.rest };
        let stored = Price { rest: keeping + reads * cost::LOAD, ..in_memory };
        let store = |refusal, is_close| Choice {
            refusal: Some(refusal),
            stays: true,
            is_local,
            contexts: Vec::new(),
            is_close,
        };
        if let Err(refusal) = self.may_inline(stmt, demand) {
            return (store(refusal, false), stored);
        }

        let copies = shared(&demand.contexts, kernels).count();
        let last_root = demand.contexts.iter().map(|context| context.root).max();
        let missed = summary.deadlines.iter().filter(|&&(update, _)| Some(update) <= last_root);
        let forced_copies: Cost = missed.map(|&(_, price)| price).sum();
        let toll = demand.toll + forced_copies + reads * summary.row_toll;
        let mut inlined = Price {
            evaluations: reads + cost::EXTRA_COPY * cost::count(copies.saturating_sub(1)),
            rest: toll,
        };
        if demand.whole {
            inlined.evaluations += in_memory.evaluations;
            inlined.rest += in_memory.rest;
        }

        // The producer beneath a view is better placed to decide what is stored.
        let is_free = toll == cost::ZERO && (summary.is_view || inlined.evaluations <= stored.evaluations);
        let is_cheaper = is_free || inlined.at(self.upstream[stmt]) <= stored.at(self.upstream[stmt]);
        if pin.map_or(is_cheaper, |form| form == Form::Inline) {
            (Choice { refusal: None, stays: demand.whole, is_close: !is_free, ..Choice::default() }, inlined)
        } else if forced_copies > cost::ZERO {
            (store(Refusal::CrossesUpdate, true), stored)
        } else {
            (store(if pin.is_some() { pinned } else { Refusal::Costlier }, true), stored)
        }
    }

    fn may_inline(&self, stmt: usize, demand: &Demand) -> Result<(), Refusal> {
        let summary = &self.summaries[stmt];
        let contexts = &demand.contexts;
        let covers =
            |context: &Context| context.is_aligned() && self.summaries[context.root].epoch == summary.epoch;
        Err(if !self.offers[stmt].contains(&Form::Inline) {
            if summary.effects.prints { Refusal::Prints } else { Refusal::Disabled }
        } else if demand.whole && (!summary.is_view || contexts.is_empty()) {
            Refusal::UsedWhole
        } else if summary.effects.calls && !matches!(&contexts[..], [only] if covers(only)) {
            Refusal::CallsForeign
        } else if summary.effects.asserts && !contexts.iter().any(covers) {
            Refusal::Asserts
        } else if contexts.len() > self.readers[stmt] + cost::MAX_EXTRA_COPIES
            || contexts.iter().any(|context| context.nesting > cost::MAX_NESTING)
        {
            Refusal::TooLarge
        } else {
            return Ok(());
        })
    }

    /// Whether only stages read it, and one of them as a stencil.
    fn may_be_local(&self, stmt: usize, Demand { contexts, whole, .. }: &Demand) -> bool {
        self.offers[stmt].contains(&Form::Local)
            && !whole
            && contexts.iter().all(|context| context.near)
            && !contexts.iter().all(Context::is_aligned)
    }

    /// A reshape of an array that is read from memory anyway needs no arithmetic on indices.
    fn keep_free_reshapes(&self, plan: &mut Plan) {
        for (stmt, summary) in self.summaries.iter().enumerate() {
            if summary.role == Role::Reshape && !plan[summary.reads[0].producer].is_inlined() {
                let contexts =
                    vec![Context { root: stmt, site: None, near: false, evaluations: cost::ONE, nesting: 0 }];
                plan.choices[stmt] =
                    Choice { refusal: Some(Refusal::Costlier), stays: true, contexts, ..Choice::default() };
            }
        }
    }
}

/// The runs of `contexts` that one evaluation serves, because their roots share a kernel.
fn shared<'a>(contexts: &'a [Context], kernels: &[usize]) -> impl Iterator<Item = &'a [Context]> {
    contexts.chunk_by(|a, b| (kernels[a.root], a.site) == (kernels[b.root], b.site))
}
