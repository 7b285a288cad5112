//! A GPU, through wgpu, as a [`Device`] that runs ImpCode.
//!
//! Work is gathered into batches, and only a read or a wait makes a round trip. Every call into wgpu
//! that can fail runs inside error scopes, because wgpu's own answer to an error is to panic.

mod batch;
mod context;
mod error;
mod open;
mod pipeline;
mod pool;
mod probe;
mod timestamps;
mod transfer;

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use kenaz_codegen_wgpu::wgsl::{Binding, BufferInfo, Origin, Resource, WgslFunction, status};
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl};
use kenaz_imp::device::{Arg, Device, Launch, Report};
use kenaz_imp::{Contents, Kernel, Program, SizeClass};
use kenaz_ir::Prim;

use self::batch::{Batch, Command};
use self::context::Context;
pub use self::error::GpuError;
pub use self::open::GpuOptions;
pub use self::pipeline::GpuKernel;
pub use self::pool::GpuBuffer;
use self::pool::Pool;
use self::timestamps::Timestamps;
use self::transfer::{ByteCopier, Readback};

/// One wgpu device and its queue.
#[derive(Debug)]
pub struct GpuDevice {
    context: Context,
    target: GpuTarget,
    /// How many groups keep the whole device busy.
    group_count: i64,
    pool: Arc<Pool>,
    batch: Batch,
    readback: Readback,
    status: wgpu::Buffer,
    /// How many bytes of `status` kernels may have written since the last wait.
    status_in_use: u64,
    arena: Option<GpuBuffer>,
    byte_copier: Option<Arc<ByteCopier>>,
    foreign: Vec<WgslFunction>,
    shader_observer: Option<ShaderObserver>,
    counters: GpuCounters,
    timestamps: Option<Timestamps>,
}

/// Takes the WGSL of a pipeline and the values of its overrides.
pub type ShaderObserver = fn(&str, &[(String, u32)]);

/// What a [`GpuDevice`] has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuCounters {
    /// Kernels queued.
    pub launches: u64,
    /// Those of them whose sizes or `i64` arguments were too large for indices of 32 bits.
    pub wide_launches: u64,
    /// Batches of work handed to the driver.
    pub submissions: u64,
    /// Times that the host waited for the device to finish its work.
    pub waits: u64,
    /// Pipelines that the driver compiled.
    pub pipelines: u64,
    /// Blocks that the pool could not serve from those it had.
    pub new_buffers: u64,
    /// Bytes of arrays sent to the device.
    pub bytes_uploaded: u64,
    /// Bytes of arrays fetched from it.
    pub bytes_downloaded: u64,
}

impl GpuDevice {
    fn new(context: Context, options: &GpuOptions) -> Result<Self, GpuError> {
        let findings = probe::run(&context)?;
        if findings.cuts_loops {
            return Err(GpuError::CutsLoops(open::describe(&context.device.adapter_info())));
        }
        let mut target = open::target_of(&context.device);
        target.has_fma = findings.has_fma && !options.webgpu_defaults;
        let is_software = context.device.adapter_info().device_type == wgpu::DeviceType::Cpu;
        Ok(Self {
            target,
            group_count: if is_software { 64 } else { 1024 },
            pool: Pool::new(context.device.limits().max_buffer_size, options.max_memory_bytes),
            batch: Batch::new(&context)?,
            readback: Readback::default(),
            status: context.buffer("status", status::BYTES, pool::USAGE)?,
            status_in_use: 0,
            arena: None,
            byte_copier: None,
            foreign: Vec::new(),
            shader_observer: None,
            counters: GpuCounters::default(),
            timestamps: None,
            context,
        })
    }

    /// Its features and limits, which programs for it must be lowered with.
    pub fn target(&self) -> GpuTarget {
        self.target
    }

    /// The adapter, its driver and the interface to it, in words.
    pub fn description(&self) -> String {
        open::describe(&self.context.device.adapter_info())
    }

    /// Whether it is known to be lost. That of an application never is.
    pub fn is_lost(&self) -> bool {
        self.context.is_lost()
    }

    /// What it has done so far.
    pub fn counters(&self) -> GpuCounters {
        GpuCounters { submissions: self.batch.submissions(), ..self.counters }
    }

    /// wgpu's handles to it.
    pub fn wgpu(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.context.device, &self.context.queue)
    }

    /// Gives the WGSL of the foreign functions to the kernels that are compiled from now on.
    pub fn set_foreign(&mut self, functions: &[WgslFunction]) {
        self.foreign = functions.to_vec();
    }

    /// Shows `observer` each pipeline that is compiled from now on.
    pub fn observe_shaders(&mut self, observer: ShaderObserver) {
        self.shader_observer = Some(observer);
    }

    /// Gives the arena and the pool's idle blocks back to the driver.
    pub fn release_memory(&mut self) {
        self.arena = None;
        self.pool.release();
    }

    /// A block of any contents, or `None` if memory is exhausted.
    fn block(&mut self, prim: Prim, count: u64) -> Result<Option<GpuBuffer>, GpuError> {
        let bytes = count.saturating_mul(prim.bytes() as u64);
        let Some(size) = self.pool.size_for(bytes) else { return Ok(None) };
        let raw = match self.pool.take(size) {
            Some(raw) => raw,
            None if !self.pool.make_room(size) => return Ok(None),
            None => match self.new_buffer(size) {
                Err(GpuError::OutOfMemory(_)) => return Ok(None),
                made => made?,
            },
        };
        Ok(Some(self.pool.lend(raw, prim, bytes)))
    }

    fn new_buffer(&mut self, size: u64) -> Result<wgpu::Buffer, GpuError> {
        self.counters.new_buffers += 1;
        match self.context.buffer("array", size, pool::USAGE) {
            Err(GpuError::OutOfMemory(_)) => {
                // The driver frees a buffer only after the work that uses it.
                self.pool.release();
                self.batch.submit(&self.context)?;
                self.context.finish(None)?;
                self.context.buffer("array", size, pool::USAGE)
            }
            made => made,
        }
    }

    /// A block for the device's own use.
    fn temporary(&mut self, bytes: u64) -> Result<GpuBuffer, GpuError> {
        let block = self.block(Prim::U8, bytes)?;
        block.ok_or_else(|| GpuError::OutOfMemory(format!("there is no room for a copy of {bytes} bytes")))
    }
}

/// The buffers of one dispatch, and the copies around it.
#[derive(Default)]
struct Bound {
    ranges: Vec<(wgpu::Buffer, Range<u64>)>,
    before: Vec<Command>,
    after: Vec<Command>,
    /// Held so that no two of them share a block.
    temporaries: Vec<GpuBuffer>,
}

impl GpuDevice {
    fn bind(&mut self, bindings: &[Binding], args: &[Arg<GpuBuffer>]) -> Result<Bound, GpuError> {
        let arena = self.arena.clone();
        let buffer_of = |origin| match origin {
            Origin::Arena => arena.as_ref().expect("the host reserves an arena").raw(),
            Origin::Arg(position) => buffer_in(&args[position]).expect("a plan binds only memory").raw(),
        };
        let mut bound = Bound::default();
        for binding in bindings {
            bound.ranges.push(match &binding.resource {
                Resource::Status => (self.status.clone(), 0..status::BYTES),
                Resource::Window(origin, range) => (buffer_of(*origin).clone(), range.clone()),
                Resource::Gathered { bytes, pieces } => {
                    let gathered = self.temporary(*bytes)?;
                    let raw = gathered.raw().clone();
                    for piece in pieces {
                        let (home, away) = ((buffer_of(piece.origin), 0), (&raw, piece.at));
                        bound.before.push(Command::copy(away, home, piece.bytes));
                        bound.after.extend(piece.is_written.then(|| Command::copy(home, away, piece.bytes)));
                    }
                    bound.temporaries.push(gathered);
                    (raw, 0..*bytes)
                }
            });
        }
        Ok(bound)
    }
}

fn buffer_in<'l>(arg: &Arg<'l, GpuBuffer>) -> Option<&'l GpuBuffer> {
    match *arg {
        Arg::Memory { buffer, .. } => Some(buffer),
        Arg::Scalar(_) | Arg::Null => None,
    }
}

impl Device for GpuDevice {
    type Buffer = GpuBuffer;
    type Kernel = GpuKernel;
    type Error = GpuError;

    fn default_size(&self, class: SizeClass) -> i64 {
        match class {
            SizeClass::Threshold => 1 << 15,
            SizeClass::GroupSize => 256,
            SizeClass::GroupCount => self.group_count,
            SizeClass::Tile => 16,
            SizeClass::LocalBytes => self.max_size(class),
            _ => panic!("a GPU has no size of the class {class}"),
        }
    }

    fn max_size(&self, class: SizeClass) -> i64 {
        match class {
            SizeClass::Threshold => i64::MAX,
            SizeClass::GroupSize => self.target.max_group_size.into(),
            SizeClass::GroupCount => self.target.max_groups_per_dimension.into(),
            SizeClass::Tile => self.target.max_group_size.isqrt().into(),
            SizeClass::LocalBytes => self.target.max_local_bytes.into(),
            _ => panic!("a GPU has no size of the class {class}"),
        }
    }

    fn compile(&mut self, program: &Program, kernel: &Kernel) -> Result<GpuKernel, GpuError> {
        let kernel = GpuKernel::new(emit_wgsl(program, kernel, &self.target, &self.foreign)?);
        // A module is otherwise made by the first launch, but a user's mistake should show now.
        if !self.foreign.is_empty() {
            kernel.check(&self.context)?;
        }
        Ok(kernel)
    }

    fn allocate(
        &mut self,
        prim: Prim,
        count: u64,
        contents: Contents,
    ) -> Result<Option<GpuBuffer>, GpuError> {
        let Some(block) = self.block(prim, count)? else { return Ok(None) };
        if contents == Contents::Zeros && count > 0 {
            self.batch.push(Command::Clear(block.raw().clone(), 0..block.bytes().next_multiple_of(4)));
            self.batch.submit_if_full(&self.context)?;
        }
        Ok(Some(block))
    }

    fn free(&mut self, buffer: GpuBuffer) {
        drop(buffer);
    }

    fn write(&mut self, to: &GpuBuffer, offset: u64, bytes: &[u8]) -> Result<(), GpuError> {
        self.counters.bytes_uploaded += bytes.len() as u64;
        self.write_bytes((to, to.in_bytes(offset)), bytes)?;
        self.batch.submit_if_full(&self.context)
    }

    fn copy(&mut self, to: (&GpuBuffer, u64), from: (&GpuBuffer, u64), count: u64) -> Result<(), GpuError> {
        self.copy_bytes(
            (to.0, to.0.in_bytes(to.1)),
            (from.0, from.0.in_bytes(from.1)),
            to.0.in_bytes(count),
        )?;
        self.batch.submit_if_full(&self.context)
    }

    fn reserve_arena(&mut self, bytes: u64) -> Result<Option<u64>, GpuError> {
        if self.arena.as_ref().is_none_or(|arena| arena.bytes() < bytes) {
            // A larger one would be split among bindings that the kernel's arrays may need.
            let most = self.target.max_binding_bytes.saturating_mul(u64::from(self.target.max_bindings / 4));
            if bytes > most.min(u32::MAX.into()) {
                return Ok(None);
            }
            let Some(arena) = self.block(Prim::U8, bytes)? else { return Ok(None) };
            self.arena = Some(arena);
        }
        Ok(self.arena.as_ref().map(GpuBuffer::bytes))
    }

    fn launch(&mut self, kernel: &GpuKernel, launch: Launch<'_, GpuBuffer>) -> Result<(), GpuError> {
        let describe = |buffer: &GpuBuffer| {
            let first = launch.args.iter().position(|arg| buffer_in(arg) == Some(buffer));
            BufferInfo { id: first.expect("a plan asks only about arguments") as u64, bytes: buffer.bytes() }
        };
        let shader = kernel.shader();
        let plan = shader.plan(&launch, self.arena.as_ref().map_or(0, GpuBuffer::bytes), describe)?;
        let (pipeline, layout) = kernel.pipeline(&self.context, &plan, || {
            self.counters.pipelines += 1;
            self.shader_observer.inspect(|observe| observe(&shader.source(&plan.layout), &plan.overrides));
        })?;
        let stamps = self.next_stamps(shader.name())?;
        let bound = self.bind(&plan.storage, launch.args)?;
        let uniform = self.batch.stage(&self.context, &plan.uniform)?;

        let ranges = [&uniform].into_iter().chain(&bound.ranges);
        let entries = ranges.zip(0..).map(|((buffer, range), binding)| {
            let (offset, size) = (range.start, NonZeroU64::new(range.end - range.start));
            let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
            wgpu::BindGroupEntry { binding, resource }
        });
        let entries: Vec<_> = entries.collect();
        let wanted =
            wgpu::BindGroupDescriptor { label: Some(shader.name()), layout: &layout, entries: &entries };
        let bindings = self.context.checked(|device| device.create_bind_group(&wanted))?;

        if shader.allocates() {
            self.batch.push(Command::Clear(self.status.clone(), status::ARENA_COUNTER));
        }
        let dispatch = Command::Dispatch { pipeline, bindings, groups: plan.groups, stamps };
        bound
            .before
            .into_iter()
            .chain([dispatch])
            .chain(bound.after)
            .for_each(|command| self.batch.push(command));
        self.counters.launches += 1;
        self.counters.wide_launches += u64::from(!plan.layout.is_narrow);
        if shader.reports() {
            let written = if shader.prints() { status::BYTES } else { status::HEAD_BYTES };
            self.status_in_use = self.status_in_use.max(written);
        }
        self.batch.submit_if_full(&self.context)
    }

    fn wait(&mut self) -> Result<Report, GpuError> {
        self.round_trip(None)
    }

    fn read(&mut self, from: &GpuBuffer, offset: u64, bytes: &mut [u8]) -> Result<Report, GpuError> {
        self.counters.bytes_downloaded += bytes.len() as u64;
        self.read_bytes((from, from.in_bytes(offset)), bytes)
    }
}
