//! Running generated code: its arguments and results, and what it calls back for.

mod arg;
mod call;
mod context;
mod cores;
mod foreign;
mod launch;
mod place;
mod watch;
mod workers;

pub(crate) use arg::word_count;
pub use arg::{Arg, Returned};
pub(crate) use context::EntryFn;
pub use foreign::Foreign;
pub use place::Place;
pub(crate) use watch::Probes;
pub(crate) use workers::Workers;
