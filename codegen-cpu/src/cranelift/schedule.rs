//! Moves loads down to their uses, once Cranelift has optimised a function.
//!
//! Its optimiser leaves each load and store in place, and computes everything else as late as it can.
//! So a tile or a stencil would load all of its inputs first, and spill them.
//!
//! ```text
//! a = load; b = load; c = load             a = load; x = f(a)
//! x = f(a); store x                  =>    b = load; c = load; y = g(b, c)
//! y = g(b, c); store y                     store x; store y
//! ```
//!
//! Nothing leaves its block. Loads pass only each other and pure instructions, and stores only pure
//! instructions, so every access sees what it did before.

use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub(super) fn sink_loads(function: &mut Function) {
    for block in function.layout.blocks().collect::<Vec<_>>() {
        let order = new_order(function, block);
        order.iter().for_each(|&inst| function.layout.remove_inst(inst));
        order.iter().for_each(|&inst| function.layout.append_inst(inst, block));
    }
}

fn new_order(function: &Function, block: Block) -> Vec<Inst> {
    let (dfg, mut schedule) = (&function.dfg, Schedule::default());
    for inst in function.layout.block_insts(block) {
        let opcode = dfg.insts[inst].opcode();
        let is_load = opcode == Opcode::Load;
        let is_store = opcode == Opcode::Store;
        let is_barrier = opcode.can_load()
            || opcode.can_store()
            || opcode.is_call()
            || opcode.is_terminator()
            || opcode.other_side_effects();
        for used in dfg.inst_values(inst) {
            schedule.placed.extend(schedule.loads.swap_remove(&dfg.resolve_aliases(used)));
        }
        if is_store {
            schedule.stores.push(inst);
            if schedule.loads.is_empty() {
                schedule.flush();
            }
        } else if is_load {
            if !schedule.stores.is_empty() {
                schedule.flush();
            }
            schedule.loads.insert(dfg.first_result(inst), inst);
        } else {
            if is_barrier {
                schedule.flush();
            }
            schedule.placed.push(inst);
        }
    }
    schedule.placed
}

#[derive(Default)]
struct Schedule {
    placed: Vec<Inst>,
    /// Those that nothing has used yet, by their results.
    loads: IndexMap<Value, Inst, FxBuildHasher>,
    /// Those that wait for `loads`, all of which came before them.
    stores: Vec<Inst>,
}

impl Schedule {
    fn flush(&mut self) {
        self.placed.extend(self.loads.drain(..).map(|(_, load)| load));
        self.placed.append(&mut self.stores);
    }
}
