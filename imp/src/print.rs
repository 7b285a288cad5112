//! ImpCode as text, for people to read. The alternate form, `{:#}`, adds source positions.

use std::fmt::{self, Display, Formatter};

use kenaz_ir::text::Listing;
use kenaz_ir::{ScalarOp, Span, stack};

use crate::{
    AtomicOp, Block, Callee, Contents, DeviceOp, DeviceQuery, Expr, Instr, LaneOp, Program, Query, Site,
    SiteId, Space, Stmt, StoreHint, Type, Var, VectorOp,
};

impl Program<'_> {
    /// The text that [`Display`] gives, with the source position of each line.
    pub fn listing(&self) -> Listing {
        stack::with_room(|| Printer::list(self, false))
    }
}

impl Display for Program<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        stack::with_room(|| Printer::list(self, f.alternate())).fmt(f)
    }
}

struct Printer<'p> {
    program: &'p Program<'p>,
    shows_spans: bool,
    out: Listing,
    depth: usize,
}

impl<'p> Printer<'p> {
    fn list(program: &'p Program<'p>, shows_spans: bool) -> Listing {
        let mut printer = Self { program, shows_spans, out: Listing::default(), depth: 0 };
        for (position, array) in program.constants.iter().enumerate() {
            printer.line(Span::UNKNOWN, format_args!("data{position}: {:?}{}", array.shape(), array.prim()));
        }
        for (position, size) in program.sizes.iter().enumerate() {
            let default = size.default.map(|value| format!(" = {value}")).unwrap_or_default();
            printer
                .line(Span::UNKNOWN, format_args!("size{position}: {} {:?}{default}", size.class, size.name));
        }
        for (position, function) in program.functions.iter().enumerate() {
            let gap = if position == 0 { "" } else { "\n" };
            printer.line(
                Span::UNKNOWN,
                format_args!("{gap}fn {}({}) {{", function.name, declared(function.params)),
            );
            printer.block(function.body);
            printer.line(Span::UNKNOWN, format_args!("  return ({})\n}}", list(function.results)));
        }
        printer.out
    }

    fn block(&mut self, block: Block) {
        self.depth += 1;
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.depth -= 1;
    }

    fn stmt(&mut self, &Stmt { instr, span }: &Stmt) {
        let (heading, first_line) = (self.heading(instr), self.out.line_count());
        if self.shows_spans && span != Span::UNKNOWN {
            self.line(span, format_args!("{heading}  // {span}"));
        } else {
            self.line(span, heading);
        }
        match instr {
            Instr::If { yes: body, no: [], .. }
            | Instr::For { body, .. }
            | Instr::Lanes { body, .. }
            | Instr::EachLane(body)
            | Instr::InTurn(body) => self.block(body),
            Instr::Launch { kernel, .. } | Instr::Device(&DeviceOp::Dispatch { kernel, .. }) => {
                self.block(kernel.body)
            }
            Instr::If { yes, no, .. } => {
                self.block(yes);
                self.line(span, "} else {");
                self.block(no);
            }
            Instr::While { head, test, body, .. } => {
                self.block(head);
                self.line(span, format_args!("}} while {test} {{"));
                self.block(body);
            }
            _ => return,
        }
        self.line(span, "}");
        if let Some(kernel) = instr.kernel() {
            self.out.end_kernel(kernel.name, first_line);
        }
    }

    /// The first line of an instruction.
    fn heading(&self, instr: Instr) -> String {
        match instr {
            Instr::Let(var, value) => format!("let {var}: {} = {value}", var.ty),
            Instr::Declare(var, value) => format!("var {var}: {} = {value}", var.ty),
            Instr::Assign(var, value) => format!("{var} = {value}"),
            Instr::Store { memory, index, value, hint } => {
                let hint = match hint {
                    StoreHint::Cached => "",
                    StoreHint::Streaming => "stream ",
                    StoreHint::Colliding => "collide ",
                };
                format!("{hint}{memory}[{index}] = {value}")
            }
            Instr::StoreMasked { memory, index, value, mask } => {
                format!("{memory}[{index}] = {value} where {mask}")
            }
            Instr::Compress { memory, index, value, keep } => {
                format!("compress {memory}[{index}..] = {value} where {keep}")
            }
            Instr::Prefetch(memory, index) => format!("prefetch {memory}[{index}]"),
            Instr::StoreFence => "store_fence".into(),
            Instr::Poll => "poll".into(),
            Instr::Copy { to, from, count } => format!("copy {count} from {from} to {to}"),
            Instr::If { test, .. } => format!("if {test} {{"),
            Instr::For { index, start, end, step: 1, .. } => format!("for {index} in {start}..{end} {{"),
            Instr::For { index, start, end, step, .. } => {
                format!("for {index} in {start}..{end} step {step} {{")
            }
            Instr::While { state, .. } => {
                format!(
                    "loop ({}) {{",
                    list(state.iter().map(|(var, first)| format!("{var}: {} = {first}", var.ty)))
                )
            }
            Instr::Lanes { lane, count, .. } => format!("lanes {lane} in 0..{count} {{"),
            Instr::EachLane(_) => "each_lane {".into(),
            Instr::Scratch(memory, count) => format!("let {memory}: {} = scratch[{count}]", memory.ty),
            Instr::Allocate { memory, shape, contents, result, site: _ } => {
                let verb = if contents == Contents::Zeros { "allocate_zeros" } else { "allocate" };
                let result = result.map(|result| format!(" as result {result}")).unwrap_or_default();
                format!("let {memory}: {} = {verb}[{}]{result}", memory.ty, list(shape))
            }
            Instr::Free(memory) => format!("free {memory}"),
            Instr::Fail(site, values) => format!("fail {:?} ({})", self.template(site), list(values)),
            Instr::Print(site, values) => format!("print {:?} ({})", self.template(site), list(values)),
            Instr::Call { callee, args, results } => {
                let (verb, name) = match callee {
                    Callee::Defined(position) => ("call", self.program.functions[position].name),
                    Callee::Foreign(position) => ("call foreign", &*self.program.foreign[position].name),
                };
                format!("let ({}) = {verb} {name}({})", declared(results), list(args))
            }
            Instr::Launch { kernel, threads, parallel } => {
                let (name, uses, thread) = (kernel.name, list(kernel.uses), kernel.thread);
                format!("launch {name}({uses}) for {thread} in 0..{threads} parallel if {parallel} {{")
            }
            Instr::InTurn(_) => "in_turn {".into(),
            Instr::Device(&op) => device_heading(op),
        }
    }

    fn template(&self, site: SiteId) -> &str {
        match &self.program.sites[site.0] {
            Site::Fail { fault, .. } => fault.template(),
            Site::Print { template, .. } => template,
            Site::Allocate(_) => "",
        }
    }

    fn line(&mut self, span: Span, text: impl Display) {
        self.out.line(span, 2 * self.depth, text);
    }
}

fn device_heading(op: DeviceOp) -> String {
    let covered = |space| if space == Space::Local { "local" } else { "global" };
    match op {
        DeviceOp::Dispatch { kernel, groups } => {
            let (name, uses, thread, groups) = (kernel.name, list(kernel.uses), kernel.thread, list(groups));
            let size = list(kernel.group.iter().flat_map(|group| group.size));
            let local = kernel
                .local()
                .iter()
                .map(|block| format!("{}: {}[{}]", block.memory, block.memory.ty, block.count));
            format!(
                "dispatch {name}({uses}) for {thread} in [{groups}] groups of [{size}] local ({}) {{",
                list(local)
            )
        }
        DeviceOp::Transpose { to, from, count, rows, columns } => {
            format!("transpose [{count}, {rows}, {columns}] from {from} to {to}")
        }
        DeviceOp::CmpSizeLe { result, size, value } => {
            format!("let {result}: {} = cmp_size_le(size{}, {value})", result.ty, size.0)
        }
        DeviceOp::Barrier(space) => format!("barrier {}", covered(space)),
        DeviceOp::Fence(space) => format!("fence {}", covered(space)),
        DeviceOp::Atomic { old, op, memory, index, value } => {
            let operands = match op {
                AtomicOp::CompareExchange(expected) => list([expected, value]),
                _ => value.to_string(),
            };
            format!("let {old}: {} = atomic_{}({memory}[{index}], {operands})", old.ty, op.name())
        }
        DeviceOp::AllowReads { memory, count } => format!("allow_reads {count} from {memory}"),
    }
}

impl Display for DeviceQuery {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::GetSize(size) => write!(f, "get_size(size{})", size.0),
            Self::GetSizeMax(class) => write!(f, "get_size_max({class})"),
            Self::GroupId(dimension) => write!(f, "group_id({dimension})"),
            Self::LocalId(dimension) => write!(f, "local_id({dimension})"),
            Self::GlobalId(dimension) => write!(f, "global_id({dimension})"),
            Self::LocalSize(dimension) => write!(f, "local_size({dimension})"),
            Self::GlobalSize(dimension) => write!(f, "global_size({dimension})"),
            Self::LockstepWidth => f.write_str("lockstep_width()"),
        }
    }
}

impl Display for Expr<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Const(value) if value.prim() == kenaz_ir::Prim::I64 => write!(f, "{value}"),
            Self::Const(value) => write!(f, "{value:?}"),
            Self::Var(var) => write!(f, "{var}"),
            Self::Load(memory, index) => write!(f, "{memory}[{index}]"),
            Self::Offset(memory, index) => write!(f, "&{memory}[{index}]"),
            Self::Data(position, _) => write!(f, "data{position}"),
            Self::Null(_) => f.write_str("null"),
            Self::Query(Query::Workers) => f.write_str("workers()"),
            Self::Query(Query::Worker) => f.write_str("worker()"),
            Self::Query(Query::Device(query)) => query.fmt(f),
            Self::Query(Query::Address(memory)) => write!(f, "address({memory})"),
            Self::Op(op @ (ScalarOp::Cast(_) | ScalarOp::Bitcast(_)), ty, operands) => {
                write!(f, "{}<{ty}>({})", op.name(), list(operands))
            }
            Self::Op(op, _, operands) => write!(f, "{}({})", op.name(), list(operands)),
            Self::Lane(LaneOp::Shuffle(pattern), _, operands)
            | Self::Vector(VectorOp::Shuffle(pattern), _, operands) => {
                write!(f, "shuffle({}, {pattern:?})", list(operands))
            }
            Self::Lane(LaneOp::Extract(lane), _, operands)
            | Self::Vector(VectorOp::Extract(lane), _, operands) => {
                write!(f, "extract({}, {lane})", list(operands))
            }
            Self::Lane(LaneOp::Any, _, operands) => write!(f, "any({})", list(operands)),
            Self::Lane(LaneOp::Count, _, operands) => write!(f, "count({})", list(operands)),
            Self::Vector(op, _, operands) => write!(f, "{}({})", op.name(), list(operands)),
        }
    }
}

impl Display for Var {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "v{}", self.id)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Scalar(prim) => write!(f, "{prim}"),
            Self::Memory(prim) => write!(f, "*{prim}"),
            Self::Vector { prim, lanes } => write!(f, "{prim}x{lanes}"),
            Self::Mask { bits, lanes } => write!(f, "m{bits}x{lanes}"),
        }
    }
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn declared(vars: &[Var]) -> String {
    list(vars.iter().map(|var| format!("{var}: {}", var.ty)))
}
