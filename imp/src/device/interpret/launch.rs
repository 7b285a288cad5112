//! Host code's launches.

use super::{Interpreter, Outcome, Word, undefined};
use crate::device::{Arg, Device, Error, Grid};
use crate::{Expr, Kernel, SizeClass, Use};

impl<D: Device> Interpreter<'_, D> {
    pub(super) fn launch_map(&mut self, kernel: &Kernel, threads: Expr) -> Outcome<(), D> {
        match self.int(threads)? {
            ..=0 => Ok(()),
            threads => self.launch(kernel, Grid::Map { threads: threads as u64 }, &[]),
        }
    }

    pub(super) fn dispatch(&mut self, kernel: &Kernel, groups: [Expr; 3]) -> Outcome<(), D> {
        let group = kernel.group.expect("a general kernel has groups");
        let count = self.three_ints(groups)?;
        if count.iter().any(|&count| count <= 0) {
            return Ok(());
        }
        let (size, most) =
            (self.three_ints(group.size)?, self.queue.idle_device().max_size(SizeClass::GroupSize));
        let threads = size.iter().fold(1_i64, |threads, &extent| threads.saturating_mul(extent.max(0)));
        if !(1..=most).contains(&threads) {
            let name = kernel.name;
            return Err(Error::Size(format!(
                "kernel `{name}` has groups of {size:?} threads, but this device takes 1 to {most}"
            )));
        }
        let local = group.local.iter().map(|block| {
            self.int(block.count)?
                .try_into()
                .map_err(|_| undefined(self.span, "asks for negative local memory"))
        });
        let local: Vec<_> = local.collect::<Result<_, _>>()?;
        let grid =
            Grid::Groups { count: count.map(|count| count as u64), size: size.map(|size| size as u32) };
        self.launch(kernel, grid, &local)
    }

    fn three_ints(&mut self, [x, y, z]: [Expr; 3]) -> Outcome<[i64; 3], D> {
        Ok([self.int(x)?, self.int(y)?, self.int(z)?])
    }

    fn launch(&mut self, kernel: &Kernel, grid: Grid, local: &[u64]) -> Outcome<(), D> {
        let kernel = &self.loaded.kernels[kernel.name];
        let word = |&used| match used {
            Use::Scalar(var) | Use::Memory(var) => self.vars[var.id as usize],
            Use::Data(position, _) => Word::Address(self.constants[position]),
            Use::Size(size) => self.loaded.sizes[size.0].value.into(),
        };
        let args = kernel.uses.iter().map(word).map(|word| match word {
            Word::Scalar(value) => Arg::Scalar(value),
            Word::Address(address) => match self.blocks.get(address) {
                Some(block) => Arg::Memory { buffer: &block.buffer, offset: address.offset },
                None => Arg::Null,
            },
        });
        let args: Vec<_> = args.collect();
        self.queue.launch(kernel, grid, &args, local)
    }
}
