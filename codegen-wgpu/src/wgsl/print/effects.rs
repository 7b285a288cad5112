//! Failing, printing, allocating and calling out.

use kenaz_imp::{Expr, Site, SiteId, Var};
use kenaz_ir::Prim;

use super::expr::Code;
use super::{Printer, name};
use crate::wgsl::access::Access;
use crate::wgsl::points_to::Root;
use crate::wgsl::repr::{long, long_bits_of};
use crate::wgsl::status::{line_header, slot_header};

impl Printer<'_, '_> {
    pub(super) fn fail(&mut self, site: SiteId, values: &[Expr]) {
        self.braces(format_args!("if stop({}u)", site.0), |this| {
            for (k, &value) in values.iter().enumerate() {
                let bits = this.long_bits(value);
                this.line(format_args!("write_stop_value({k}u, {bits});"));
            }
        });
        self.line(self.ending());
    }

    pub(super) fn allocate(&mut self, definition: &str, memory: Var, shape: &[Expr], site: SiteId) {
        let (count, shift) = (self.count_elements(shape), memory.ty.prim().bytes().ilog2());
        self.line(format_args!("{definition} allocate({count}, {shift}u, {}u);", site.0));
        self.line(format_args!("if {} == 0u {{ {} }}", name(memory), self.ending()));
    }

    pub(super) fn free(&mut self, address: Expr) {
        let prim = address.ty().prim();
        if self.points_to.roots(address).contains(&Root::Arena(prim)) {
            let (offset, tag) = self.address(address);
            let call = format!("free({offset}, {}u);", prim.bytes().ilog2());
            let arena = self.points_to.number(Root::Arena(prim));
            self.line(tag.map_or_else(|| call.clone(), |tag| format!("if {tag} == {arena}u {{ {call} }}")));
        }
    }

    /// Writes the line that [`status::decode`](crate::wgsl::status::decode) reads.
    pub(super) fn print(&mut self, site: SiteId, mut values: &[Expr]) {
        let Site::Print { values: slots, .. } = &self.program.sites[site.0] else {
            panic!("{site:?} is not a print")
        };
        let fixed: usize = 1 + slots.iter().map(|slot| 1 + slot.rank.max(1)).sum::<usize>();
        let mut size = long(fixed as u64);
        let mut parts = Vec::new();
        for slot in slots {
            let (&first, shape) = values
                .split_off(..1 + slot.rank)
                .and_then(<[_]>::split_first)
                .expect("values fit their slots");
            let count = (slot.rank > 0).then(|| {
                let count = self.count_elements(shape);
                let count = self.bind("count", count);
                size = self.bind("length", format_args!("add64({size}, {count})"));
                count
            });
            parts.push((slot, first, shape, count));
        }
        self.braces(format_args!("if begin_line({size})"), |this| {
            this.write_log(long(line_header(site, slots.len())));
            for (slot, first, shape, count) in parts {
                this.write_log(long(slot_header(slot.prim, slot.rank)));
                for &scalar in if count.is_some() { shape } else { std::slice::from_ref(&first) } {
                    let bits = this.long_bits(scalar);
                    this.write_log(bits);
                }
                if let Some(count) = count {
                    this.braces(format_args!("for (var k = 0u; k < low({count}); k++)"), |this| {
                        let element = this.access(Access::Load, first, "k".into(), &[]);
                        this.write_log(long_bits_of(slot.prim, &element.to_string()));
                    });
                }
            }
        });
    }

    /// Gives the value of each result. See [`WgslFunction`](crate::wgsl::WgslFunction).
    pub(super) fn call_foreign(&mut self, position: usize, args: &[Expr], results: &[Var]) -> Vec<Code> {
        let args = args.iter().map(|&arg| match (self.expr(arg), arg.ty().prim()) {
            (value, Prim::I64 | Prim::U64) => value.through("to_pair"),
            (value, _) => value,
        });
        let args: Vec<_> = args.collect();
        let call = Code::call(self.foreign.entry(position), &args);
        if results.is_empty() {
            self.line(format_args!("{call};"));
            return Vec::new();
        }
        let all = self.bind("returned", call);
        let value = |(k, result): (usize, &Var)| {
            let value = Code::from(if results.len() == 1 { all.clone() } else { format!("{all}.r{k}") });
            match result.ty.prim() {
                Prim::I64 | Prim::U64 => value.through("from_pair"),
                prim => value.wrapped(prim),
            }
        };
        results.iter().enumerate().map(value).collect()
    }

    /// What ends a thread that has stopped.
    fn ending(&self) -> &'static str {
        if self.effects.has_barrier { "alive = false; break;" } else { "return;" }
    }

    fn count_elements(&mut self, shape: &[Expr]) -> Code {
        let extents = shape.iter().map(|&extent| self.expr(extent));
        extents
            .reduce(|count, extent| Code::call("count_elements", &[count, extent]))
            .unwrap_or_else(|| long(1).into())
    }

    fn long_bits(&mut self, value: Expr) -> String {
        long_bits_of(value.ty().prim(), &self.expr(value).to_string())
    }

    fn write_log(&mut self, value: String) {
        self.line(format_args!("write_log({value});"));
    }
}
