//! Expressions and addresses.

use std::fmt;

use kenaz_imp::{DeviceQuery, Expr, Query, Type, Use, Var};
use kenaz_ir::{Prim, ScalarOp};

use super::{Printer, name, scalar};
use crate::wgsl::access::{Access, switch};
use crate::wgsl::points_to::Root;
use crate::wgsl::repr::is_wide;

/// Parts of an expression that nest deeper are named first, because parsers limit their recursion.
const MAX_DEPTH: usize = 8;

/// The text of an expression. It displays without outer parentheses.
#[derive(Clone)]
pub(super) struct Code {
    text: String,
    is_atom: bool,
    depth: usize,
}

impl Code {
    pub(super) fn call(function: &str, args: &[Self]) -> Self {
        let texts: Vec<_> = args.iter().map(|arg| &*arg.text).collect();
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        Self { text: format!("{function}({})", texts.join(", ")), is_atom: true, depth }
    }

    /// A call with this as the only argument.
    pub(super) fn through(&self, function: &str) -> Self {
        Self::call(function, std::slice::from_ref(self))
    }

    /// What `convert` makes of the text, which is a call or the same text.
    pub(super) fn converted(&self, convert: impl FnOnce(&str) -> String) -> Self {
        let text = convert(&self.text);
        if text == self.text { self.clone() } else { Self { text, is_atom: true, depth: self.depth + 1 } }
    }

    pub(super) fn prefix(&self, operator: &str) -> Self {
        Self { text: format!("{operator}{}", self.operand()), is_atom: false, depth: self.depth + 1 }
    }

    /// WGSL has few rules of precedence, so every operand that is not an atom is in parentheses.
    pub(super) fn infix(&self, operator: &str, other: &Self) -> Self {
        let text = format!("{} {operator} {}", self.operand(), other.operand());
        Self { text, is_atom: false, depth: self.depth.max(other.depth) + 1 }
    }

    /// The value in the range of a type, if that is a narrow integer.
    pub(super) fn wrapped(self, prim: Prim) -> Self {
        if prim.is_int() && prim.bytes() < 4 { self.through(&format!("wrap_{prim}")) } else { self }
    }

    pub(super) fn operand(&self) -> String {
        if self.is_atom { self.text.clone() } else { format!("({})", self.text) }
    }

    fn plus(self, other: Self) -> Self {
        if other.text == "0u" { self } else { self.infix("+", &other) }
    }
}

/// A name, a literal or a call.
impl From<String> for Code {
    fn from(text: String) -> Self {
        Self { is_atom: !text.starts_with('-'), text, depth: 0 }
    }
}

impl From<&str> for Code {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Printer<'_, '_> {
    /// A scalar.
    pub(super) fn expr(&mut self, expr: Expr) -> Code {
        let code = match expr {
            Expr::Const(value) => scalar::constant(value),
            Expr::Var(var) => name(var).into(),
            Expr::Op(ScalarOp::Cast(Prim::I32), _, &[query @ Expr::Query(_)]) => {
                self.index(query).through("i32")
            }
            Expr::Op(op, _, operands) => {
                let codes: Vec<_> = operands.iter().map(|&operand| self.expr(operand)).collect();
                scalar::operation(op, operands[operands.len() - 1].ty().prim(), &codes)
            }
            Expr::Load(memory, &index) => {
                let index = self.index(index);
                self.access(Access::Load, memory.into(), index, &[])
            }
            Expr::Query(Query::Address(memory)) => self.identity(memory),
            Expr::Query(Query::Device(query)) => self.query(query).0,
            _ => panic!("{expr} is not a scalar of a device"),
        };
        self.shallow(code)
    }

    /// The low word of an `i64`, which for sums and products depends only on low words.
    pub(super) fn index(&mut self, index: Expr) -> Code {
        let code = match index {
            Expr::Const(value) => format!("{}u", value.bits() as u32).into(),
            Expr::Op(op @ (ScalarOp::Add | ScalarOp::Sub | ScalarOp::Mul), _, &[a, b]) => {
                scalar::operation(op, Prim::U32, &[self.index(a), self.index(b)])
            }
            Expr::Op(ScalarOp::Cast(_), _, &[a]) if a.ty().prim().is_int() && !is_wide(a.ty().prim()) => {
                self.expr(a).through("u32")
            }
            Expr::Query(Query::Device(query)) => self.query(query).1,
            _ => self.expr(index).through("low"),
        };
        self.shallow(code)
    }

    /// A scalar or an address, in the form that a variable holds.
    pub(super) fn value_for(&mut self, var: Var, value: Expr) -> Code {
        if let Type::Scalar(_) = var.ty {
            return self.expr(value);
        }
        let (offset, tag) = self.address(value);
        if !self.points_to.is_tagged(var) {
            return offset;
        }
        let only_root = || format!("{}u", self.points_to.number(self.points_to.roots(value)[0])).into();
        Code::call("vec2", &[offset, tag.unwrap_or_else(only_root)])
    }

    /// The offset in a root, and the number of the root if several are possible.
    pub(super) fn address(&mut self, address: Expr) -> (Code, Option<Code>) {
        match address {
            Expr::Var(var) if self.points_to.is_tagged(var) => {
                (format!("{}.x", name(var)).into(), Some(format!("{}.y", name(var)).into()))
            }
            Expr::Var(var) => (name(var).into(), None),
            Expr::Offset(var, &index) => {
                let (offset, tag) = self.address(var.into());
                (offset.plus(self.index(index)), tag)
            }
            Expr::Data(..) => (format!("uses.{}", self.points_to.roots(address)[0]).into(), None),
            Expr::Null(_) => ("0u".into(), None),
            _ => panic!("{address} is not an address"),
        }
    }

    /// The call of an accessor for the element at an index from an address.
    pub(super) fn access(&mut self, access: Access, address: Expr, index: Code, operands: &[Code]) -> Code {
        let roots = self.points_to.roots(address);
        let (offset, tag) = self.address(address);
        let memory = roots.iter().map(Root::to_string).collect::<Vec<_>>().join("_or_");
        let function = format!("{}_{memory}", access.name());
        if tag.is_some() && !self.switches.contains_key(&function) {
            let keyword = if access.has_result() { "return " } else { "" };
            let args = [&["at"], access.operands()].concat().join(", ");
            let case =
                |&root| (self.points_to.number(root), format!("{keyword}{}_{root}({args});", access.name()));
            let body = switch("root", roots.iter().map(case).collect());
            let text = access.function(&memory, address.ty().prim(), "root: u32, at: u32", &body);
            self.switches.insert(function.clone(), text);
        }
        let args: Vec<_> =
            tag.into_iter().chain([offset.plus(index)]).chain(operands.iter().cloned()).collect();
        Code::call(&function, &args)
    }

    /// An `i64` that is equal for equal addresses, and 0 for null.
    fn identity(&mut self, memory: Var) -> Code {
        let (offset, tag) = self.address(memory.into());
        let mut block: Option<Code> = None;
        for root in self.points_to.roots(memory.into()) {
            let number = self.points_to.number(root);
            let own = Code::from(match root {
                Root::Use(..) => format!("uses.{root}_buffer"),
                Root::Null(_) => "0u".to_owned(),
                Root::Local(..) | Root::Scratch(..) | Root::Arena(_) => {
                    format!("{}u", self.uses.len() + 1 + number)
                }
            });
            block = Some(match (block, &tag) {
                (Some(others), Some(tag)) => self.shallow(Code::call(
                    "select",
                    &[others, own, tag.infix("==", &format!("{number}u").into())],
                )),
                _ => own,
            });
        }
        Code::call("long", &[offset, block.expect("an address has a root")])
    }

    /// The value as a `Long`, and its low word.
    fn query(&self, query: DeviceQuery) -> (Code, Code) {
        let axis = |dimension: u8| ["x", "y", "z"][usize::from(dimension)];
        // Threads and groups are each numbered in a row.
        let coordinate = |number: &str, extents: &str, dimension| {
            let extent = |dimension| Code::from(format!("{extents}_{}", axis(dimension)));
            let outer =
                (0..dimension).fold(Code::from(number), |rest, inner| rest.infix("/", &extent(inner)));
            if dimension < 2 { outer.infix("%", &extent(dimension)) } else { outer }
        };
        let group = |dimension| coordinate("group", "uses.groups", dimension);
        let lane = |dimension| coordinate("lane", "size", dimension);
        let size = |dimension| Code::from(format!("size_{}", axis(dimension)));
        let word = |low: Code| (low.through("widen_u32"), low);
        let position = |group: Code, size: Code, lane: Code| {
            let low = group.infix("*", &size).plus(lane.clone());
            (Code::call("position", &[group, size, lane]), low)
        };
        match query {
            DeviceQuery::GetSize(size) => {
                let used = self.uses.iter().position(|&used| used == Use::Size(size));
                let pair = Code::from(format!("uses.arg{}", used.expect("each size is a use")));
                (pair.through("from_pair"), format!("{pair}.x").into())
            }
            DeviceQuery::GroupId(d) => word(group(d)),
            DeviceQuery::LocalId(d) => word(lane(d)),
            DeviceQuery::GlobalId(d) => position(group(d), size(d), lane(d)),
            DeviceQuery::LocalSize(d) => word(size(d)),
            DeviceQuery::GlobalSize(d) => {
                position(format!("uses.groups_{}", axis(d)).into(), size(d), "0u".into())
            }
            DeviceQuery::LockstepWidth => word("1u".into()),
            DeviceQuery::GetSizeMax(_) => panic!("{query} is not in a kernel"),
        }
    }

    fn shallow(&mut self, code: Code) -> Code {
        if code.depth < MAX_DEPTH { code } else { self.bind("t", code).into() }
    }
}
