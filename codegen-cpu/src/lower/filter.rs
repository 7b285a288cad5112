//! `SegFilter`, as a [chain](super::chain). A chunk packs what it keeps, and folds to the number of those.

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Contents, Expr, Instr, LaneOp};
use kenaz_ir::{Prim, Type};

use super::chain::{Chain, Filled, Link, Vacate};
use super::nest::{Nest, Range, scalars};

struct Packer<'s, 'n, 'a, 'p>(&'s Nest<'n, 'a, 'p>);

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn filter(&self) -> Vec<Operand<'a>> {
        let (b, buffered) = (self.b, &self.op.elements[1..]);
        // The count is known only at the end. What is not written is never touched, and so costs little.
        let with_room_for_all = |(&result, element): (_, &Type)| {
            let shape = [vec![self.total], self.cx.scalars(&element.shape)].concat();
            self.cx.allocate_for(result, &shape, Contents::Unspecified)
        };
        let outputs: &Vec<_> = &self.results[1..].iter().zip(buffered).map(with_room_for_all).collect();
        let streaming = self.should_stream(outputs, b.div(self.total, 2));
        let chain = Chain {
            nest: self,
            link: &Packer(self),
            folded: &[Type::scalar(Prim::I64)],
            buffered,
            outputs,
            streaming,
        };
        let count = chain.emit()[0].scalar();
        let kept =
            outputs.iter().map(|output| output.reshaped(b, &[&[count], &output.shape[1..]].concat()).into());
        [count.into()].into_iter().chain(kept).collect()
    }
}

impl<'a> Link<'a> for Packer<'_, '_, 'a, '_> {
    fn neutral(&self) -> Vec<Operand<'a>> {
        scalars(&[0.into()])
    }

    fn then(&self, first: &[Operand<'a>], second: &[Operand<'a>]) -> Vec<Operand<'a>> {
        let b = self.0.b;
        scalars(&[b.bind(b.add(first[0].scalar(), second[0].scalar()))])
    }

    fn vacates(&self) -> bool {
        self.0.lanes.is_some()
    }

    fn fill(&self, steps: Range<'a>, buffers: &[Array<'a>], vacate: Vacate<'_, 'a>) -> Vec<Operand<'a>> {
        let (nest, b) = (self.0, self.0.b);
        let kept = b.declare(0);
        let aside = |first, lane| {
            nest.read_ahead(first, nest.group());
            vacate(b.sub(first, steps.start), lane);
        };
        nest.sweep_with(steps, &aside, &|index| {
            let values = nest.element(&[index]);
            let (keep, values) = (values[0].scalar(), &values[1..]);
            if nest.lanes.is_some() {
                for (buffer, value) in buffers.iter().zip(values) {
                    let (memory, value) = (buffer.memory, value.scalar());
                    b.emit(Instr::Compress { memory, index: kept.into(), value, keep });
                }
                b.assign(kept, b.add(kept, b.across_lanes(LaneOp::Count, &[keep])));
            } else {
                // The next element overwrites one that is dropped, so there is no branch to mispredict.
                nest.write(buffers, b.bind(kept), values);
                b.assign(kept, b.add(kept, b.cast(keep, Prim::I64)));
            }
        });
        scalars(&[b.bind(kept)])
    }

    fn place(&self, _: Range<'a>, before: &[Operand<'a>], own: &[Operand<'a>]) -> Range<'a> {
        Range::new(self.0.b, before[0].scalar(), self.then(before, own)[0].scalar())
    }

    fn values(&self, filled: Filled<'_, 'a>, index: Expr<'a>, _: Vec<Option<Array<'a>>>) -> Vec<Operand<'a>> {
        self.0.read(filled.buffers, self.0.b.bind(self.0.b.sub(index, filled.origin)))
    }
}
