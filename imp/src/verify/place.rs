//! Which machine, and which kind of code, may use each operation.

use super::{Machine, Rule, Verdict, Verifier};
use crate::{DeviceOp, DeviceQuery, Instr, Query, StoreHint};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Place {
    /// A function, which a kernel may call unless it has something that only the host has.
    #[default]
    Function,
    MapKernel,
    GeneralKernel,
}

impl Verifier<'_, '_> {
    pub(super) fn instr_place(&mut self, instr: Instr) -> Verdict {
        match instr {
            Instr::Let(..) | Instr::Declare(..) | Instr::Assign(..) | Instr::Fail(..) => Ok(()),
            Instr::If { .. } | Instr::For { .. } | Instr::While { .. } => Ok(()),
            Instr::Store { hint: StoreHint::Cached | StoreHint::Colliding, .. } => Ok(()),
            Instr::Store { hint: StoreHint::Streaming, .. } | Instr::StoreFence | Instr::Prefetch(..) => {
                self.on(Machine::Cpu, "control of the cache")
            }
            Instr::Poll => self.on(Machine::Cpu, "a poll").and(self.outside_lanes("a poll")),
            Instr::StoreMasked { .. } => self.on(Machine::Cpu, "a masked store"),
            Instr::Compress { .. } => self.in_lanes("`Compress`"),
            Instr::EachLane(_) => self.in_lanes("`EachLane`"),
            Instr::Lanes { .. } => self.on(Machine::Cpu, "`Lanes`").and(self.outside_lanes("`Lanes`")),
            Instr::Allocate { .. } | Instr::Free(_) => Ok(()),
            Instr::Scratch(..) | Instr::Copy { .. } => self.outside_lanes("an operation on a whole block"),
            Instr::Call { .. } | Instr::Print(..) => self.outside_lanes("a call or a print"),
            Instr::Launch { .. } => self.outside_lanes("a launch").and(self.in_host("a launch")),
            Instr::InTurn(_) => self
                .on(Machine::Cpu, "`InTurn`")
                .and(self.outside_lanes("`InTurn`"))
                .and(self.in_kernel("`InTurn`")),
            Instr::Device(op) => {
                if !matches!(op, DeviceOp::CmpSizeLe { .. }) {
                    self.on(Machine::Device, "a device operation")?;
                }
                match op {
                    DeviceOp::Dispatch { .. } => self.in_host("a dispatch"),
                    DeviceOp::Transpose { .. } => self.in_host("a transpose"),
                    DeviceOp::CmpSizeLe { .. } => {
                        self.outside_lanes("`CmpSizeLe`").and(self.in_host("`CmpSizeLe`"))
                    }
                    DeviceOp::Barrier(_) => self.in_general_kernel("a barrier"),
                    DeviceOp::Fence(_) => self.in_kernel("a fence"),
                    DeviceOp::Atomic { .. } => self.in_kernel("an atomic"),
                    DeviceOp::AllowReads { .. } => Ok(()),
                }
            }
        }
    }

    pub(super) fn query_place(&mut self, query: Query) -> Verdict {
        use DeviceQuery::*;
        match query {
            Query::Address(_) => Ok(()),
            Query::Workers | Query::Worker => self.on(Machine::Cpu, "a query about workers"),
            Query::Device(query) => {
                if !matches!(query, GetSize(_)) {
                    self.on(Machine::Device, "a device's query")?;
                }
                match query {
                    GetSize(_) => Ok(()),
                    GetSizeMax(_) => self.in_host("`GetSizeMax`"),
                    LockstepWidth => self.in_kernel("the lockstep width"),
                    GroupId(dimension)
                    | LocalId(dimension)
                    | GlobalId(dimension)
                    | LocalSize(dimension)
                    | GlobalSize(dimension) => {
                        self.require(
                            dimension < 3,
                            Rule::Type,
                            format_args!("there is no dimension {dimension}"),
                        )?;
                        self.in_general_kernel("a query about groups")
                    }
                }
            }
        }
    }

    pub(super) fn on(&self, machine: Machine, what: &str) -> Verdict {
        self.require(
            self.machine == machine,
            Rule::Place,
            format_args!("{what} is only for {machine:?} code"),
        )
    }

    pub(super) fn in_host(&mut self, what: &str) -> Verdict {
        *self.host_only.last_mut().expect("a function is open") = true;
        self.require(
            self.context.place == Place::Function,
            Rule::Place,
            format_args!("{what} is in a kernel"),
        )
    }

    pub(super) fn in_lanes(&self, what: &str) -> Verdict {
        self.require(self.context.in_lanes, Rule::Place, format_args!("{what} is outside `Lanes`"))
    }

    fn outside_lanes(&self, what: &str) -> Verdict {
        self.require(!self.context.in_lanes, Rule::Place, format_args!("{what} is inside `Lanes`"))
    }

    fn in_kernel(&self, what: &str) -> Verdict {
        self.require(
            self.context.place != Place::Function,
            Rule::Place,
            format_args!("{what} is outside a kernel"),
        )
    }

    fn in_general_kernel(&self, what: &str) -> Verdict {
        let holds = self.context.place == Place::GeneralKernel;
        self.require(holds, Rule::Place, format_args!("{what} is outside a general kernel"))
    }
}
