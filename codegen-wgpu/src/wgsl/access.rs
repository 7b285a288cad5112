//! The functions through which a kernel reads and writes memory.
//!
//! Note [Cells]
//!
//! Whatever its elements, a binding is an array of *cells* of 32 or 64 bits, so that arrays of any
//! types can share one. Narrow elements are packed into the cells of a buffer, and each has a cell
//! to itself in local memory and in a `Scratch`. WGSL allows no plain access to an atomic, so if one
//! access to some memory must be atomic, all its cells are. A narrow store must be, because another
//! thread may be writing the neighbouring element.

use indexmap::IndexMap;
use kenaz_imp::{AtomicOp, Block, DeviceOp, Expr, Instr, StoreHint, Type, for_each_stmt};
use kenaz_ir::Prim;

use super::points_to::{PointsTo, Root};
use super::repr::{bits_of, from_bits, is_wide, value_type};

/// What the accesses to some memory demand of its cells.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Needs {
    pub(super) writes: bool,
    atomic: bool,
    /// Cells of 32 bits.
    words: bool,
    /// Cells of 64 bits, because an access of that width must not tear.
    longs: bool,
    signed_order: bool,
    unsigned_order: bool,
}

/// See Note [Cells].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cell {
    is_wide: bool,
    is_atomic: bool,
    /// Decides what `atomicMin` and `atomicMax` do.
    is_signed: bool,
}

/// The memory that a kernel accesses, in order of first mention.
pub(super) fn needs(body: Block, points_to: &PointsTo) -> Vec<(Root, Needs)> {
    let mut all = IndexMap::new();
    let mut note = |roots: Vec<Root>, of_root: &dyn Fn(Root) -> Needs| {
        for root in roots {
            let words = !is_wide(root.prim()) || matches!(root, Root::Arena(_));
            let known = all.entry(root).or_insert(Needs { words, ..Needs::default() });
            let needs = of_root(root);
            *known =
                known.and(if root.is_shared() { needs } else { Needs { writes: needs.writes, ..*known } });
        }
    };
    let (read, write) = (Needs::default(), Needs { writes: true, ..Needs::default() });
    for_each_stmt(body, &mut |stmt| {
        match stmt.instr {
            Instr::Store { memory, hint, .. } => note(points_to.roots(memory.into()), &|root| {
                let (prim, collides) = (root.prim(), hint == StoreHint::Colliding);
                let is_packed = prim.bytes() < 4 && matches!(root, Root::Use(..));
                Needs { atomic: is_packed || collides, longs: collides && is_wide(prim), ..write }
            }),
            Instr::Device(&DeviceOp::Atomic { op, memory, .. }) => {
                note(points_to.roots(memory.into()), &|root| Needs {
                    atomic: true,
                    longs: is_wide(root.prim()),
                    signed_order: matches!(op, AtomicOp::SignedMin | AtomicOp::SignedMax),
                    unsigned_order: matches!(op, AtomicOp::UnsignedMin | AtomicOp::UnsignedMax),
                    ..write
                })
            }
            // The allocator keeps its lists in the arena.
            Instr::Allocate { .. } => note(vec![Root::Arena(Prim::U32)], &|_| write),
            Instr::Print(_, values) => {
                let addresses = values.iter().filter(|value| matches!(value.ty(), Type::Memory(_)));
                addresses.for_each(|&address| note(points_to.roots(address), &|_| read));
            }
            _ => {}
        }
        stmt.instr.for_each_node(|node| {
            if let Expr::Load(memory, _) = node {
                note(points_to.roots(memory.into()), &|_| read);
            }
        });
    });
    all.into_iter().collect()
}

impl Needs {
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            writes: self.writes || other.writes,
            atomic: self.atomic || other.atomic,
            words: self.words || other.words,
            longs: self.longs || other.longs,
            signed_order: self.signed_order || other.signed_order,
            unsigned_order: self.unsigned_order || other.unsigned_order,
        }
    }

    pub(super) fn can_share(self, other: Self) -> bool {
        let both = self.and(other);
        !(both.words && both.longs)
    }

    pub(super) fn cell(self) -> Cell {
        Cell {
            is_wide: !self.words,
            is_atomic: self.atomic,
            is_signed: self.signed_order && !self.unsigned_order,
        }
    }
}

impl Cell {
    pub(super) fn bytes(self) -> u64 {
        if self.is_wide { 8 } else { 4 }
    }

    pub(super) fn wgsl_type(self) -> &'static str {
        match (self.is_atomic, self.is_wide, self.is_signed) {
            (false, false, _) => "u32",
            (false, true, _) => "Long",
            (true, false, false) => "atomic<u32>",
            (true, false, true) => "atomic<i32>",
            (true, true, false) => "atomic<u64>",
            (true, true, true) => "atomic<i64>",
        }
    }

    fn encode(self, bits: &str) -> String {
        if self.is_signed { format!("bitcast<i{}>({bits})", 8 * self.bytes()) } else { bits.to_owned() }
    }

    fn decode(self, cell: &str) -> String {
        if self.is_signed { format!("bitcast<u{}>({cell})", 8 * self.bytes()) } else { cell.to_owned() }
    }

    fn read(self, place: &str) -> String {
        if self.is_atomic { self.decode(&format!("atomicLoad(&{place})")) } else { place.to_owned() }
    }

    fn write(self, place: &str, bits: &str) -> String {
        if self.is_atomic {
            format!("atomicStore(&{place}, {});", self.encode(bits))
        } else {
            format!("{place} = {bits};")
        }
    }

    /// Replaces `old`, which it declares, by `new`. If `only_if` is given, `old` must equal that.
    fn update(self, place: &str, new: &str, only_if: Option<&str>) -> String {
        let first = only_if.map_or_else(|| self.read(place), str::to_owned);
        let is_done = only_if.map(|expected| format!(" || old != {expected}")).unwrap_or_default();
        let (old, new, seen) = (self.encode("old"), self.encode(new), self.decode("seen.old_value"));
        format!(
            "var old = {first};\nloop {{\n    let seen = atomicCompareExchangeWeak(&{place}, {old}, {new});\n    \
             old = {seen};\n    if seen.exchanged{is_done} {{ break; }}\n}}"
        )
    }
}

/// A kind of access, which is a function for each root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Access {
    Load,
    Store,
    StoreColliding,
    /// Its operand, if it has one, is ignored.
    Atomic(AtomicOp<'static>),
}

impl Access {
    pub(super) fn atomic(op: AtomicOp) -> Self {
        let is_same = |access: &Self| matches!(access, Self::Atomic(known) if known.name() == op.name());
        Self::all().find(is_same).expect("every atomic is listed")
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        use AtomicOp::*;
        let compare = CompareExchange(0.into());
        let atomics = [Add, SignedMin, SignedMax, UnsignedMin, UnsignedMax, And, Or, Xor, Exchange, compare];
        [Self::Load, Self::Store, Self::StoreColliding].into_iter().chain(atomics.map(Self::Atomic))
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Load => "load".into(),
            Self::Store => "store".into(),
            Self::StoreColliding => "store_colliding".into(),
            Self::Atomic(op) => format!("atomic_{}", op.name()),
        }
    }

    /// The parameters that follow the address, which are elements.
    pub(super) fn operands(self) -> &'static [&'static str] {
        match self {
            Self::Load => &[],
            Self::Atomic(AtomicOp::CompareExchange(_)) => &["value", "expected"],
            _ => &["value"],
        }
    }

    pub(super) fn has_result(self) -> bool {
        matches!(self, Self::Load | Self::Atomic(_))
    }

    /// The function for some memory. `address` declares its first parameters.
    pub(super) fn function(self, memory: &str, prim: Prim, address: &str, body: &str) -> String {
        let ty = value_type(prim);
        let operands: String = self.operands().iter().map(|name| format!(", {name}: {ty}")).collect();
        let result = if self.has_result() { format!(" -> {ty}") } else { String::new() };
        format!("fn {}_{memory}({address}{operands}){result} {{\n{}}}\n\n", self.name(), indent(body))
    }
}

/// Where the cells of a root are.
pub(super) struct Storage {
    /// The names of its windows. A buffer that is null or empty has none.
    pub(super) arrays: Vec<String>,
    /// The length of each but the last.
    pub(super) window_cells: u64,
    pub(super) cell: Cell,
}

impl Storage {
    /// The function for one kind of access.
    pub(super) fn accessor(&self, root: Root, access: Access) -> String {
        let prim = root.prim();
        let is_packed = prim.bytes() < 4 && matches!(root, Root::Use(..) | Root::Arena(_));
        let per_cell = 4 / prim.bytes().min(4);
        let mut lines = Vec::new();
        let index = if is_packed {
            lines.push(format!("let shift = at % {per_cell}u * {}u;", prim.bits()));
            format!("at / {per_cell}u")
        } else if is_wide(prim) && !self.cell.is_wide {
            "at * 2u".to_owned()
        } else {
            "at".to_owned()
        };
        let element = |array: &str, index: &str| {
            let places = [format!("{array}[{index}]"), format!("{array}[{index} + 1u]")];
            Element { cell: self.cell, prim, is_packed, places }.access(access)
        };
        lines.push(match &self.arrays[..] {
            [] if access.has_result() => format!("return {}();", value_type(prim)),
            [] => String::new(),
            [array] => element(array, &index),
            arrays => {
                let cases = arrays.iter().enumerate().map(|(k, array)| (k, element(array, "cell")));
                let cells = self.window_cells;
                format!(
                    "let cell = {index} % {cells}u;\n{}",
                    switch(&format!("{index} / {cells}u"), cases.collect())
                )
            }
        });
        access.function(&root.to_string(), prim, "at: u32", &lines.join("\n"))
    }
}

/// An element in a cell, or in two.
struct Element {
    cell: Cell,
    prim: Prim,
    /// Whether it lies at bit `shift` of its cell.
    is_packed: bool,
    places: [String; 2],
}

impl Element {
    fn access(&self, access: Access) -> String {
        let value = bits_of(self.prim, "value");
        match access {
            Access::Load => format!("return {};", from_bits(self.prim, &self.read())),
            Access::Store => self.write(&value, false),
            Access::StoreColliding => self.write(&value, true),
            Access::Atomic(op) => {
                format!("{}\nreturn {};", self.atomic(op, &value), from_bits(self.prim, "old"))
            }
        }
    }

    fn is_split(&self) -> bool {
        is_wide(self.prim) && !self.cell.is_wide
    }

    fn read(&self) -> String {
        let [first, second] = self.places.each_ref().map(|place| self.cell.read(place));
        if self.is_split() {
            format!("long({first}, {second})")
        } else if self.is_packed {
            format!("{first} >> shift")
        } else {
            first
        }
    }

    fn write(&self, bits: &str, collides: bool) -> String {
        let (cell, [place, second]) = (self.cell, &self.places);
        if self.is_split() {
            return format!(
                "let bits = {bits};\n{}\n{}",
                cell.write(place, "low(bits)"),
                cell.write(second, "high(bits)")
            );
        }
        if !self.is_packed {
            return cell.write(place, bits);
        }
        let inserted = format!("insertBits(old, {bits}, shift, {}u)", self.prim.bits());
        let read = format!("let old = {};", cell.read(place));
        match (cell.is_atomic, collides) {
            (false, _) => format!("{read}\n{}", cell.write(place, &inserted)),
            // Only this thread changes these bits, so it knows which to flip.
            (true, false) => {
                format!("{read}\natomicXor(&{place}, {});", cell.encode(&format!("old ^ {inserted}")))
            }
            (true, true) => cell.update(place, &inserted, None),
        }
    }

    /// Declares `old`.
    fn atomic(&self, op: AtomicOp, value: &str) -> String {
        use AtomicOp::*;
        let (cell, place, expected) = (self.cell, &self.places[0], bits_of(self.prim, "expected"));
        let wide = is_wide(self.prim);
        let (builtin, new) = match op {
            Add => ("Add", if wide { format!("add64(old, {value})") } else { format!("old + {value}") }),
            And => ("And", format!("old & {value}")),
            Or => ("Or", format!("old | {value}")),
            Xor => ("Xor", format!("old ^ {value}")),
            Exchange => ("Exchange", value.to_owned()),
            SignedMin => ("Min", format!("{}(old, {value})", if wide { "min_i64" } else { "signed_min32" })),
            SignedMax => ("Max", format!("{}(old, {value})", if wide { "max_i64" } else { "signed_max32" })),
            UnsignedMin => ("Min", format!("min(old, {value})")),
            UnsignedMax => ("Max", format!("max(old, {value})")),
            CompareExchange(_) if cell.is_atomic => return cell.update(place, value, Some(&expected)),
            CompareExchange(_) => ("", format!("select(old, {value}, old == {expected})")),
        };
        let has_other_order = match op {
            SignedMin | SignedMax => !cell.is_signed,
            UnsignedMin | UnsignedMax => cell.is_signed,
            _ => false,
        };
        if !cell.is_atomic {
            // No other thread can reach the memory.
            format!("let old = {};\n{}", self.read(), self.write(&new, false))
        } else if has_other_order {
            cell.update(place, &new, None)
        } else {
            format!(
                "let old = {};",
                cell.decode(&format!("atomic{builtin}(&{place}, {})", cell.encode(value)))
            )
        }
    }
}

/// A `switch` whose last case is also the default.
pub(super) fn switch(selector: &str, cases: Vec<(usize, String)>) -> String {
    let last = cases.len() - 1;
    let cases = cases.into_iter().enumerate().map(|(k, (number, body))| {
        let label = if k == last { "default".to_owned() } else { format!("case {number}u") };
        if body.contains('\n') {
            format!("{label}: {{\n{}}}\n", indent(&body))
        } else {
            format!("{label}: {{ {body} }}\n")
        }
    });
    format!("switch {selector} {{\n{}}}", indent(&cases.collect::<String>()))
}

fn indent(text: &str) -> String {
    text.lines().filter(|line| !line.is_empty()).flat_map(|line| ["    ", line, "\n"]).collect()
}
