//! When the host waits for a device, and what it does with the reports.
//!
//! Kernels fail and print lazily. So whatever a program does that can be seen, which is to print,
//! call out, fail or return, first [settles](Queue::settle) the kernels before it. Every read
//! brings a report too, so host code never sees a value that a failed kernel left behind.

use kenaz_ir::{Failure, Scalar, Value, fill_template};

use super::journal::Journal;
use super::{Arg, Device, Error, Grid, Host, Launch, LoadedKernel, Report, Stop};
use crate::{Site, SiteId};

const FIRST_ARENA_BYTES: u64 = 1 << 16;

pub(super) struct Queue<'r, D: Device> {
    device: &'r mut D,
    pub(super) host: &'r mut dyn Host,
    sites: &'r [Site],
    /// Whether anything was asked of the device since the last wait.
    busy: bool,
    /// Whether that includes a kernel that may fail, print or find the arena full.
    unsettled: bool,
    journal: Journal<'r, D>,
    arena_bytes: u64,
}

impl<'r, D: Device> Queue<'r, D> {
    pub(super) fn new(device: &'r mut D, host: &'r mut dyn Host, sites: &'r [Site]) -> Self {
        Self { device, host, sites, busy: false, unsettled: false, journal: Journal::new(), arena_bytes: 0 }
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
        let Site::Print { template, .. } = &self.sites[site.0] else { panic!("{site:?} is not a print") };
        self.host.print(&fill_template(template, values));
    }

    pub(super) fn failure(&self, site: SiteId, bits: &[u64]) -> Error<D::Error> {
        let Site::Fail { fault, values, span } = &self.sites[site.0] else {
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
        while extra > present / 8 && self.arena_bytes == present {
            self.arena_bytes =
                self.device.reserve_arena(present.saturating_add(extra))?.unwrap_or(0).max(present);
            extra /= 2;
        }
        Ok(self.arena_bytes > present)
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
            Some(Stop::ArenaFull { site, count, .. }) => {
                let Site::Allocate(span) = self.sites[site.0] else {
                    panic!("{site:?} is not an allocation")
                };
                Err(Error::out_of_memory(count, span))
            }
        }
    }
}
