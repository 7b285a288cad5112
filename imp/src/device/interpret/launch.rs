//! Host code's launches.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Interpreter, Outcome, Word, undefined};
use crate::device::{Arg, Device, Error, Grid, Launched, LoadedKernel};
use crate::{Expr, Kernel, SizeClass, Use};

impl<'r, D: Device> Interpreter<'r, D> {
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
        let loaded = &self.loaded.kernels[kernel.name];
        let Some(waits) = self.queue.host.watcher().map(|watcher| watcher.waits_for_launches()) else {
            return self.enqueue(loaded, grid, local);
        };
        let wait = |this: &mut Self| if waits { this.queue.finish() } else { Ok(()) };
        wait(self)?;
        let (bytes, start) = (self.bytes_given(&loaded.uses), Instant::now());
        let outcome = self.enqueue(loaded, grid, local).and_then(|()| wait(self));
        let launched = Launched { span: self.span, start, bytes };
        self.queue.host.watcher().expect("the host has a watcher").launched(kernel.name, launched);
        outcome
    }

    fn enqueue(&mut self, kernel: &'r LoadedKernel<D::Kernel>, grid: Grid, local: &[u64]) -> Outcome<(), D> {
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

    /// The sizes of the distinct blocks among some uses, apart from constants.
    fn bytes_given(&self, uses: &[Use]) -> u64 {
        let blocks = uses.iter().filter_map(|&used| {
            let Use::Memory(var) = used else { return None };
            let address = self.get(var).address();
            Some((address.base, self.blocks.get(address)?.bytes()))
        });
        blocks.collect::<BTreeMap<_, _>>().values().sum()
    }
}
