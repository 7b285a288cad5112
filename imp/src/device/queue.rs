//! When the host waits for a device, and what it does with the reports.
//!
//! Kernels fail and print lazily. So whatever a program does that can be seen, which is to print,
//! call out, fail or return, first [settles](Queue::settle) the kernels before it. Every read
//! brings a report too, so host code never sees a value that a failed kernel left behind.

use kenaz_ir::{Allowance, Failure, Prim, Scalar, Span, Value, fill_template};

use super::journal::Journal;
use super::pace::Pace;
use super::{Arg, Device, Error, Grid, Host, Launch, LoadedKernel, Report, Stop};
use crate::{Instr, Program, Site, SiteId, for_each_stmt};

const FIRST_ARENA_BYTES: u64 = 1 << 16;

pub(super) struct Queue<'r, D: Device> {
    device: &'r mut D,
    pub(super) host: &'r mut dyn Host,
    program: &'r Program<'r>,
    allowance: Allowance,
    /// The bytes of the call's blocks, which the interpreter keeps up to date.
    pub(super) block_bytes: u64,
    pace: Option<Pace>,
    /// Whether anything was asked of the device since the last wait.
    busy: bool,
    /// Whether that includes a kernel that may fail, print or find the arena full.
    unsettled: bool,
    journal: Journal<'r, D>,
    arena_bytes: u64,
    /// The most of the arena that the call has asked for. Earlier calls may have left it larger.
    arena_claim: u64,
}

impl<'r, D: Device> Queue<'r, D> {
    pub(super) fn new(device: &'r mut D, host: &'r mut dyn Host, program: &'r Program<'r>) -> Self {
        let allowance = host.allowance();
        device.obey(allowance.token.as_ref());
        let (pace, journal) = (allowance.token.as_ref().map(|_| Pace::new()), Journal::new());
        Self {
            device,
            host,
            program,
            allowance,
            block_bytes: 0,
            pace,
            busy: false,
            unsettled: false,
            journal,
            arena_bytes: 0,
            arena_claim: 0,
        }
    }

    /// Stops a call that has been cancelled.
    pub(super) fn poll(&self) -> Result<(), Error<D::Error>> {
        if self.allowance.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Fails unless the budget has room for another array.
    pub(super) fn afford(&self, prim: Prim, count: i64, span: Span) -> Result<(), Error<D::Error>> {
        self.allowance
            .afford(self.block_bytes + self.arena_claim, prim, count, span)
            .map(drop)
            .map_err(Error::Failed)
    }

    /// The device, for asking what does not need waiting for.
    pub(super) fn idle_device(&mut self) -> &mut D {
        self.device
    }

    /// The device, for making and filling new blocks.
    pub(super) fn device(&mut self) -> &mut D {
        self.busy = true;
        self.device
    }

    /// The device, for overwriting part of a block. See Note [Replaying launches].
    pub(super) fn overwriting_device(&mut self) -> Result<&mut D, Error<D::Error>> {
        self.close_journal()?;
        Ok(self.device())
    }

    pub(super) fn free(&mut self, buffer: D::Buffer, bytes: u64) {
        self.journal.free(self.device, buffer, bytes);
    }

    /// Waits if a launch may have to be repeated, and tells whether it did. Every freed block is then
    /// the device's again.
    pub(super) fn close_journal(&mut self) -> Result<bool, Error<D::Error>> {
        if self.journal.is_empty() { Ok(false) } else { self.finish().map(|()| true) }
    }

    /// Waits, if a queued kernel may have something to report.
    pub(super) fn settle(&mut self) -> Result<(), Error<D::Error>> {
        if self.unsettled { self.finish() } else { Ok(()) }
    }

    /// Waits, if anything is queued.
    pub(super) fn finish(&mut self) -> Result<(), Error<D::Error>> {
        if self.busy { self.round_trip(D::wait) } else { Ok(()) }
    }

    pub(super) fn read(
        &mut self,
        from: &D::Buffer,
        offset: i64,
        bytes: &mut [u8],
    ) -> Result<(), Error<D::Error>> {
        self.round_trip(|device| device.read(from, offset as u64, bytes))
    }

    pub(super) fn launch(
        &mut self,
        kernel: &'r LoadedKernel<D::Kernel>,
        grid: Grid,
        args: &[Arg<D::Buffer>],
        local: &[u64],
    ) -> Result<(), Error<D::Error>> {
        if self.pace.as_mut().is_some_and(Pace::ends_a_run) {
            self.finish()?;
            self.pace.iter_mut().for_each(Pace::next_run);
        }
        self.poll()?;
        let effects = kernel.effects;
        // The lines of a launch that is repeated are dropped, so no other's may be among them.
        let runs_alone = effects.allocates && effects.prints;
        if runs_alone || self.journal.is_full() {
            self.settle()?;
        }
        if effects.allocates && self.arena_bytes == 0 {
            self.arena_bytes =
                self.device.reserve_arena(FIRST_ARENA_BYTES).map_err(Error::Device)?.unwrap_or(0);
        }
        let mut launch = Launch { grid, args, local, tag: 0 };
        if effects.allocates || !self.journal.is_empty() {
            launch.tag = self.journal.record(kernel, &launch);
        }
        self.unsettled |= effects.allocates || effects.fails || effects.prints;
        self.device().launch(&kernel.compiled, launch).map_err(Error::Device)?;
        if runs_alone { self.settle() } else { Ok(()) }
    }

    pub(super) fn print(&mut self, site: SiteId, values: &[Value]) {
        let Site::Print { template, .. } = &self.program.sites[site.0] else {
            panic!("{site:?} is not a print")
        };
        self.host.print(&fill_template(template, values));
    }

    pub(super) fn failure(&self, site: SiteId, bits: &[u64]) -> Error<D::Error> {
        let Site::Fail { fault, values, span } = &self.program.sites[site.0] else {
            panic!("{site:?} is not a failure")
        };
        let values = values.iter().zip(bits).map(|(&prim, &bits)| Scalar::from_bits(prim, bits)).collect();
        Error::Failed(Failure { fault: fault.clone(), values, span: *span })
    }

    fn round_trip(
        &mut self,
        wait: impl FnMut(&mut D) -> Result<Report, D::Error>,
    ) -> Result<(), Error<D::Error>> {
        let report = self.wait_with_room(wait);
        (self.busy, self.unsettled) = (false, false);
        self.journal.clear(self.device);
        self.accept(report.map_err(Error::Device)?)
    }

    /// The first report that does not ask for a larger arena, or asks in vain.
    fn wait_with_room(
        &mut self,
        mut wait: impl FnMut(&mut D) -> Result<Report, D::Error>,
    ) -> Result<Report, D::Error> {
        loop {
            let report = wait(self.device)?;
            let Some(Stop::ArenaFull { wanted, tag, .. }) = report.stop else { return Ok(report) };
            if self.allowance.is_cancelled() {
                return Ok(Report { stop: Some(Stop::Cancelled), ..report });
            }
            if !self.grow_arena(wanted)? {
                return Ok(report);
            }
            if !self.journal.kernel(tag).effects.prints {
                self.show_lines(&report);
            }
            self.journal.replay(self.device, tag)?;
        }
    }

    /// `wanted` is only an estimate, so less is tried before giving up.
    fn grow_arena(&mut self, wanted: u64) -> Result<bool, D::Error> {
        let present = self.arena_bytes;
        let mut extra = wanted.saturating_sub(present).max(present).max(FIRST_ARENA_BYTES);
        extra = extra.min(self.room_for_arena().saturating_sub(present));
        while extra > present / 8 {
            if let Some(bytes) = self.device.reserve_arena(present.saturating_add(extra))? {
                (self.arena_bytes, self.arena_claim) = (bytes, present + extra);
                return Ok(true);
            }
            extra /= 2;
        }
        Ok(false)
    }

    /// What the budget leaves beside the blocks.
    fn room_for_arena(&self) -> u64 {
        self.allowance.memory_budget.map_or(u64::MAX, |budget| budget.saturating_sub(self.block_bytes))
    }

    /// The failure of an allocation in a kernel, after the arena has grown as far as it can.
    fn arena_failure(&self, site: SiteId, count: i64) -> Failure {
        let Site::Allocate(span) = self.program.sites[site.0] else {
            panic!("{site:?} is not an allocation")
        };
        let mut bytes = count.cast_unsigned();
        for function in &self.program.functions {
            for_each_stmt(function.body, &mut |stmt| match stmt.instr {
                Instr::Allocate { memory, site: found, .. } if found == site => {
                    bytes = count.cast_unsigned().saturating_mul(memory.ty.prim().bytes() as u64);
                }
                _ => {}
            });
        }
        // The arena grows by no less than an eighth.
        let needed =
            (self.arena_bytes + bytes.min(i64::MAX as u64)).max(self.arena_bytes + self.arena_bytes / 8 + 1);
        match self.allowance.memory_budget {
            Some(budget) if needed > self.room_for_arena() => {
                Failure::over_budget(count, bytes, self.block_bytes + self.arena_bytes, budget, span)
            }
            _ => Failure::out_of_memory(count, span),
        }
    }

    fn show_lines(&mut self, Report { prints, lost_prints, .. }: &Report) {
        prints.iter().for_each(|line| self.print(line.site, &line.values));
        if *lost_prints > 0 {
            self.host.print(&format!("({lost_prints} more lines did not fit in the device's log)"));
        }
    }

    fn accept(&mut self, report: Report) -> Result<(), Error<D::Error>> {
        self.show_lines(&report);
        match report.stop {
            None => Ok(()),
            Some(Stop::Failed { site, values }) => Err(self.failure(site, &values)),
            Some(Stop::ArenaFull { site, count, .. }) => Err(Error::Failed(self.arena_failure(site, count))),
            Some(Stop::Cancelled) => Err(Error::Cancelled),
        }
    }
}
