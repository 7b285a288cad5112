//! When the host waits for a device, and what it does with the reports.
//!
//! Kernels fail and print lazily. So whatever a program does that can be seen, which is to print,
//! call out, fail or return, first [settles](Queue::settle) the kernels before it. Every read
//! brings a report too, so host code never sees a value that a failed kernel left behind.

use kenaz_ir::{Failure, Scalar, Value, fill_template};

use super::{Arg, Device, Error, Grid, Host, Launch, LoadedKernel, Report, Stop};
use crate::{Site, SiteId};

const FIRST_ARENA_BYTES: u64 = 1 << 16;

pub(super) struct Queue<'r, D> {
    device: &'r mut D,
    pub(super) host: &'r mut dyn Host,
    sites: &'r [Site],
    /// Whether anything was asked of the device since the last wait.
    busy: bool,
    /// Whether that includes a kernel that may fail or print.
    unsettled: bool,
}

impl<'r, D: Device> Queue<'r, D> {
    pub(super) fn new(device: &'r mut D, host: &'r mut dyn Host, sites: &'r [Site]) -> Self {
        Self { device, host, sites, busy: false, unsettled: false }
    }

    /// The device, for asking what does not need waiting for.
    pub(super) fn idle_device(&mut self) -> &mut D {
        self.device
    }

    /// The device, for queueing work.
    pub(super) fn device(&mut self) -> &mut D {
        self.busy = true;
        self.device
    }

    /// Waits, if a queued kernel may have something to report.
    pub(super) fn settle(&mut self) -> Result<(), Error<D::Error>> {
        if self.unsettled { self.finish() } else { Ok(()) }
    }

    /// Waits, if anything is queued.
    pub(super) fn finish(&mut self) -> Result<(), Error<D::Error>> {
        if !self.busy {
            return Ok(());
        }
        let report = self.device.wait();
        self.accept(report)
    }

    pub(super) fn read(
        &mut self,
        from: &D::Buffer,
        offset: i64,
        bytes: &mut [u8],
    ) -> Result<(), Error<D::Error>> {
        let report = self.device.read(from, offset as u64, bytes);
        self.accept(report)
    }

    pub(super) fn launch(
        &mut self,
        kernel: &LoadedKernel<D::Kernel>,
        grid: Grid,
        args: &[Arg<D::Buffer>],
        local: &[u64],
    ) -> Result<(), Error<D::Error>> {
        let LoadedKernel { compiled, effects, .. } = kernel;
        let launch = |queue: &mut Self| {
            queue.unsettled |= effects.fails || effects.prints;
            queue.device().launch(compiled, Launch { grid, args, local }).map_err(Error::Device)
        };
        if !effects.allocates {
            return launch(self);
        }
        // The report of a launch that is repeated is dropped, so it must hold no other's lines.
        self.settle()?;
        let mut arena = self.device.reserve_arena(FIRST_ARENA_BYTES).map_err(Error::Device)?.unwrap_or(0);
        loop {
            launch(self)?;
            let report = self.device.wait();
            let Ok(Report { stop: Some(Stop::ArenaFull { wanted, .. }), .. }) = report else {
                return self.accept(report);
            };
            match self.grow_arena(arena, wanted)? {
                Some(larger) => arena = larger,
                None => return self.accept(report),
            }
        }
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

    /// `wanted` is only an estimate, so less is tried before giving up.
    fn grow_arena(&mut self, present: u64, wanted: u64) -> Result<Option<u64>, Error<D::Error>> {
        let mut extra = wanted.saturating_sub(present).max(present).max(FIRST_ARENA_BYTES);
        while extra > present / 8 {
            match self.device.reserve_arena(present.saturating_add(extra)).map_err(Error::Device)? {
                Some(larger) if larger > present => return Ok(Some(larger)),
                _ => extra /= 2,
            }
        }
        Ok(None)
    }

    fn accept(&mut self, report: Result<Report, D::Error>) -> Result<(), Error<D::Error>> {
        (self.busy, self.unsettled) = (false, false);
        let Report { stop, prints, lost_prints } = report.map_err(Error::Device)?;
        prints.iter().for_each(|line| self.print(line.site, &line.values));
        if lost_prints > 0 {
            self.host.print(&format!("({lost_prints} more lines did not fit in the device's log)"));
        }
        match stop {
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
