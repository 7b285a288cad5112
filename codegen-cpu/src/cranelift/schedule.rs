//! Orders the instructions of each block so that few values are live, once Cranelift has optimised it.
//!
//! Its optimiser leaves each load and store in place, and computes everything else just before it is
//! stored. So a tile or a stencil would load all of its inputs first, and spill them. Two orders do better:
//!
//! - **As written**, with each load at its first use. This suits a tile, whose steps each update all of
//!   its accumulators.
//! - **Result by result**, again with each load at its first use. This suits a long computation on
//!   several vectors, which the vectoriser interleaves.
//!
//! A block gets the one that needs fewer registers. Nothing leaves its block, and loads pass only each
//! other and pure instructions, so every access sees what it did before.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The first `written` instructions are the emitter's, and the rest are the optimiser's.
pub(super) fn schedule(function: &mut Function, written: usize, registers: usize) {
    for block in function.layout.blocks().collect::<Vec<_>>() {
        let nodes = nodes(function, block, written);
        let orders = [as_written(&nodes), by_result(&nodes)];
        let best = orders.into_iter().min_by_key(|order| excess(&function.dfg, order, registers));
        for inst in best.expect("there are orders") {
            function.layout.remove_inst(inst);
            function.layout.append_inst(inst, block);
        }
    }
}

/// An instruction of a block.
struct Node {
    inst: Inst,
    kind: Kind,
    /// The positions of the nodes whose results it uses.
    operands: Vec<usize>,
    /// Its place in the emitter's order, unless the optimiser made it.
    written: Option<usize>,
    /// Whether its result takes a vector register.
    is_wide: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A pure instruction that makes a value and frees no register, such as a constant or a broadcast.
    Source,
    Pure,
    Load,
    Store,
    /// Anything else with an effect, including the jump that ends the block.
    Barrier,
}

fn nodes(function: &Function, block: Block, written: usize) -> Vec<Node> {
    let (dfg, mut positions) = (&function.dfg, FxHashMap::default());
    let node = |inst: Inst| {
        let opcode = dfg.insts[inst].opcode();
        let has_effect = opcode.can_load()
            || opcode.can_store()
            || opcode.can_trap()
            || opcode.is_call()
            || opcode.is_terminator()
            || opcode.other_side_effects();
        let kind = match opcode {
            Opcode::Load => Kind::Load,
            Opcode::Store => Kind::Store,
            _ if has_effect => Kind::Barrier,
            Opcode::Splat | Opcode::Bitcast => Kind::Source,
            _ if dfg.inst_args(inst).is_empty() => Kind::Source,
            _ => Kind::Pure,
        };
        let definitions = dfg.inst_values(inst).filter_map(|value| dfg.value_def(value).inst());
        let operands = definitions.filter_map(|definition| positions.get(&definition).copied()).collect();
        positions.insert(inst, positions.len());
        let is_wide = dfg.inst_results(inst).iter().any(|&result| is_wide(dfg, result));
        Node { inst, kind, operands, written: Some(inst.index()).filter(|&index| index < written), is_wide }
    };
    function.layout.block_insts(block).map(node).collect()
}

fn as_written(nodes: &[Node]) -> Vec<Inst> {
    // No node comes ahead of an operand, and no effect ahead of an earlier one.
    let (mut times, mut last_effect) = (Vec::<usize>::new(), 0);
    for node in nodes {
        let ready = node.operands.iter().map(|&operand| times[operand]).max();
        let mut time = ready.max(node.written).unwrap_or(0);
        if !matches!(node.kind, Kind::Source | Kind::Pure) {
            time = time.max(last_effect);
            last_effect = time;
        }
        times.push(time);
    }
    *times.last_mut().expect("a block ends with a jump") = usize::MAX;
    delayed(nodes, times, |node| node.kind == Kind::Source || node.written.is_none() || !node.is_wide)
}

fn by_result(nodes: &[Node]) -> Vec<Inst> {
    // A store would hold up the loads ahead of it, so it waits for the last of them to be used.
    let mut first_uses = vec![usize::MAX; nodes.len()];
    for (position, node) in nodes.iter().enumerate().rev() {
        node.operands.iter().for_each(|&operand| first_uses[operand] = position);
    }
    let (mut times, mut loads_used, mut next_effect) = (Vec::new(), 0, usize::MAX);
    for (position, node) in nodes.iter().enumerate() {
        if node.kind == Kind::Load && first_uses[position] != usize::MAX {
            loads_used = first_uses[position].max(loads_used);
        }
        times.push(if node.kind == Kind::Store { position.max(loads_used) } else { position });
    }
    for (position, node) in nodes.iter().enumerate().rev() {
        if !matches!(node.kind, Kind::Source | Kind::Pure) {
            next_effect = next_effect.min(times[position]);
            times[position] = next_effect;
        }
    }
    delayed(nodes, times, |_| false)
}

/// The nodes in order of time, where loads and the pure nodes that are `lazy` wait for their first use.
fn delayed(nodes: &[Node], mut times: Vec<usize>, lazy: impl Fn(&Node) -> bool) -> Vec<Inst> {
    let (mut needed, mut next_barrier) = (vec![usize::MAX; nodes.len()], usize::MAX);
    for (position, node) in nodes.iter().enumerate().rev() {
        match node.kind {
            Kind::Store | Kind::Barrier => next_barrier = times[position],
            Kind::Load => times[position] = needed[position].min(next_barrier),
            Kind::Source | Kind::Pure if lazy(node) => times[position] = needed[position],
            Kind::Source | Kind::Pure => {}
        }
        node.operands.iter().for_each(|&operand| needed[operand] = needed[operand].min(times[position]));
    }
    let mut order: Vec<_> = (0..nodes.len()).collect();
    // Nodes with one time keep their order, in which each follows what it depends on.
    order.sort_by_key(|&position| times[position]);
    order.into_iter().map(|position| nodes[position].inst).collect()
}

/// How many of the vectors and floats that a block uses find no register, summed over its instructions.
fn excess(dfg: &DataFlowGraph, order: &[Inst], registers: usize) -> usize {
    let (mut live, mut excess) = (FxHashSet::default(), 0);
    for &inst in order.iter().rev() {
        dfg.inst_results(inst).iter().for_each(|result| _ = live.remove(result));
        live.extend(dfg.inst_values(inst).filter(|&value| is_wide(dfg, value)));
        excess += live.len().saturating_sub(registers);
    }
    excess
}

fn is_wide(dfg: &DataFlowGraph, value: Value) -> bool {
    !dfg.value_type(value).is_int()
}
