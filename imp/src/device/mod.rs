//! Running ImpCode on a device: the host code is interpreted, and a [`Device`] does the rest.

mod interface;

pub use interface::{Arg, Device, Grid, Launch, Printed, Report, Stop};
