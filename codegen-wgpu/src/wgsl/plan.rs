//! Fitting a launch to the limits of a device.
//!
//! Note [Bindings]
//!
//! Each distinct buffer that a kernel touches is a *region*, however many of its uses point there,
//! because a dispatch may not bind one buffer both for reading and for writing. A region is normally
//! one binding. One that is too large is bound as several *windows*, and its accessors choose among
//! them by the index. When there are too few bindings, the regions that are cheapest to copy are
//! *gathered* into one, which the runtime fills before the dispatch and empties after it.

use std::ops::Range;

use indexmap::IndexMap;
use kenaz_imp::Use;
use kenaz_imp::device::{Arg, Grid, Launch};

use super::access::{Cell, Needs};
use super::narrow::{Inputs, TYPICAL_USE};
use super::points_to::Root;
use super::uniform::{self, Header};
use super::{Limit, Shader, ShaderError};

/// The most that a device may demand of the offset of a binding.
const BINDING_ALIGNMENT: u64 = 256;
const MAP_GROUP_SIZE: u32 = 256;

/// What a plan needs to know of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferInfo {
    /// Equal for two handles exactly if they name the same buffer.
    pub id: u64,
    /// The size of its elements together. The buffer is padded to a multiple of 4.
    pub bytes: u64,
}

/// How to run one launch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Decides the module and the layout of its bind group.
    pub layout: Layout,
    /// The constants of the pipeline.
    pub overrides: Vec<(String, u32)>,
    /// The contents of the uniform buffer, which is binding 0 of group 0. Their length depends only
    /// on the shader.
    pub uniform: Vec<u8>,
    /// The storage buffers, which are the bindings from 1 up. The module may not mention them all.
    pub storage: Vec<Binding>,
    /// The size of the dispatch.
    pub groups: [u32; 3],
}

/// A binding of a storage buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// What is bound.
    pub resource: Resource,
    /// Whether the module declares it as `read`.
    pub read_only: bool,
}

/// What is bound. Sizes and offsets are in bytes and are multiples of 4, and no size is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    /// All of the [status buffer](super::status).
    Status,
    /// A range of a buffer, which starts at a multiple of 256.
    Window(Origin, Range<u64>),
    /// A temporary buffer that holds copies of others.
    Gathered {
        /// Its size.
        bytes: u64,
        /// What to copy into it before the dispatch.
        pieces: Vec<Piece>,
    },
}

/// A buffer that the runtime has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// That of the argument at this position.
    Arg(usize),
    /// The arena.
    Arena,
}

/// A buffer that is part of a [`Resource::Gathered`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// What is copied, from its start.
    pub origin: Origin,
    /// Where it goes.
    pub at: u64,
    /// How much of it.
    pub bytes: u64,
    /// Whether to copy it back after the dispatch.
    pub is_written: bool,
}

/// Which form of a [`Shader`] runs, and which of its memory lies in which bindings. Most shaders only
/// ever have one layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Whether sizes and indices are computed in 32 bits. A plan sets it where the arguments and the
    /// grid of the launch prove that safe, and clearing it never changes a result.
    pub is_narrow: bool,
    /// The cell and the number of windows of each region.
    pub(super) regions: Vec<(Cell, usize)>,
    /// The region of each of the shader's memories, if it is in a buffer that is not empty.
    pub(super) region_of: Vec<Option<usize>>,
}

/// See Note [Bindings].
struct Region {
    needs: Needs,
    bytes: u64,
    pieces: Vec<Piece>,
    /// Positions among the shader's memories, each with the place where its buffer starts.
    members: Vec<(usize, u64)>,
}

impl Shader {
    /// Plans a launch of the kernel. `arena_bytes` matters only if it allocates.
    ///
    /// # Errors
    /// If the launch exceeds a limit of the device.
    ///
    /// # Panics
    /// If the arguments are not those that the kernel uses.
    pub fn plan<B>(
        &self,
        launch: &Launch<'_, B>,
        arena_bytes: u64,
        describe: impl Fn(&B) -> BufferInfo,
    ) -> Result<Plan, ShaderError> {
        let buffer_of = |arg: &Arg<B>| match *arg {
            Arg::Memory { buffer, .. } => Some(describe(buffer)),
            Arg::Scalar(_) | Arg::Null => None,
        };
        let buffers: Vec<_> = launch.args.iter().map(buffer_of).collect();
        // Addresses of bytes in the arena must fit a word too.
        let arena_bytes = arena_bytes.min(u32::MAX.into()) & !7;
        let mut regions = self.regions(&buffers, arena_bytes)?;
        self.gather(&mut regions)?;

        let mut region_of = vec![None; self.memories.len()];
        let mut starts = vec![0; self.uses.len()];
        let mut storage = vec![Binding { resource: Resource::Status, read_only: !self.reports }];
        for (position, region) in regions.iter().enumerate() {
            for &(member, start) in &region.members {
                region_of[member] = Some(position);
                if let Root::Use(used, _) = self.memories[member].0 {
                    starts[used] = start;
                }
            }
            let read_only = !region.needs.writes;
            let bindings = region.resources(self.window_bytes());
            storage.extend(bindings.into_iter().map(|resource| Binding { resource, read_only }));
        }
        let regions = regions.iter().map(|region| (region.needs.cell(), self.windows(region))).collect();

        let (counts, size, threads_in_last) = self.grid(launch.grid);
        let (total, groups) = self.fold_groups(counts)?;
        let header = Header {
            groups: total,
            counts: counts.map(|count| count as u32),
            threads_in_last,
            arena_words: (arena_bytes / 4) as u32,
            tag: launch.tag,
        };
        let uses = &|position: usize| match launch.args[position] {
            Arg::Scalar(value) => value.bits() as i64,
            Arg::Memory { .. } | Arg::Null => panic!("{:?} is not a scalar", self.uses[position]),
        };
        let is_narrow = self.guard.admits(&Inputs { uses, groups: counts, size });
        Ok(Plan {
            layout: Layout { is_narrow, regions, region_of },
            overrides: self.overrides(total, size, launch.local)?,
            uniform: uniform::encode(&self.uses, &header, launch.args, &buffers, &starts),
            storage,
            groups,
        })
    }

    /// The plan for one thread, with a small buffer of its own for each use. Its layout is the usual
    /// one, for showing or checking a shader without a device.
    ///
    /// # Errors
    /// If even that exceeds a limit of the device.
    pub fn sample_plan(&self) -> Result<Plan, ShaderError> {
        let ids: Vec<_> = (0..self.uses.len() as u64).collect();
        let arg = |(used, buffer): (&Use, _)| match *used {
            Use::Scalar(_) | Use::Size(_) => Arg::Scalar(TYPICAL_USE.into()),
            Use::Memory(_) | Use::Data(..) => Arg::Memory { buffer, offset: 0 },
        };
        let args: Vec<_> = self.uses.iter().zip(&ids).map(arg).collect();
        let grid = Grid::Groups { count: [1; 3], size: [1; 3] };
        let launch = Launch { grid, args: &args, local: &vec![1; self.local.len()], tag: 0 };
        self.plan(&launch, 64, |&id| BufferInfo { id, bytes: 8 })
    }

    pub(super) fn window_bytes(&self) -> u64 {
        (self.target.max_binding_bytes.min(1 << 31) / BINDING_ALIGNMENT).max(1) * BINDING_ALIGNMENT
    }

    fn windows(&self, region: &Region) -> usize {
        region.bytes.div_ceil(self.window_bytes()) as usize
    }

    fn regions(&self, buffers: &[Option<BufferInfo>], arena_bytes: u64) -> Result<Vec<Region>, ShaderError> {
        let mut regions = IndexMap::new();
        for (member, &(root, needs)) in self.memories.iter().enumerate() {
            let (key, origin, bytes) = match root {
                Root::Use(used, prim) => {
                    let Some(BufferInfo { id, bytes }) = buffers[used] else { continue };
                    let elements = bytes / prim.bytes() as u64;
                    if elements > u32::MAX.into() {
                        return Err(self.error(Limit::Elements(elements)));
                    }
                    (Some(id), Origin::Arg(used), bytes.next_multiple_of(4))
                }
                Root::Arena(_) => (None, Origin::Arena, arena_bytes),
                Root::Local(..) | Root::Scratch(..) | Root::Null(_) => continue,
            };
            if bytes == 0 {
                continue;
            }
            let region = regions.entry(key).or_insert_with(|| {
                let pieces = vec![Piece { origin, at: 0, bytes, is_written: false }];
                Region { needs, bytes, pieces, members: Vec::new() }
            });
            // Two handles to an application's buffer may cover different amounts of it.
            region.bytes = region.bytes.max(bytes);
            region.needs = region.needs.and(needs);
            region.pieces[0].bytes = region.bytes;
            region.pieces[0].is_written |= needs.writes;
            region.members.push((member, 0));
        }
        Ok(regions.into_values().collect())
    }

    /// Merges regions until they and the status buffer fit the bindings.
    fn gather(&self, regions: &mut Vec<Region>) -> Result<(), ShaderError> {
        let mut needed = 1 + regions.iter().map(|region| self.windows(region)).sum::<usize>();
        while needed > self.target.max_bindings as usize {
            let mut order: Vec<_> = (0..regions.len()).filter(|&k| !regions[k].is_arena()).collect();
            order.sort_by_key(|&k| regions[k].cost_of_gathering());
            let fit = |&(a, b): &(usize, usize)| {
                let (a, b) = (&regions[a], &regions[b]);
                a.bytes.next_multiple_of(8) + b.bytes <= self.window_bytes() && a.needs.can_share(b.needs)
            };
            let mut pairs = (0..order.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let Some((kept, merged)) = pairs.find_map(|(a, b)| Some((order[a], order[b])).filter(fit)) else {
                let (most, bytes) = (self.target.max_bindings, self.target.max_binding_bytes);
                return Err(self.error(Limit::Bindings { needed, most, bytes }));
            };
            let other = regions.remove(merged);
            regions[kept - usize::from(merged < kept)].append(other);
            needed -= 1;
        }
        Ok(())
    }

    /// The numbers of groups, their size, and how many threads of the last group run.
    fn grid(&self, grid: Grid) -> ([u64; 3], [u32; 3], u32) {
        match grid {
            Grid::Groups { count, size } => (count, size, size.iter().product()),
            Grid::Map { threads } => {
                let size = MAP_GROUP_SIZE.min(self.target.max_group_size);
                let threads_in_last = ((threads - 1) % u64::from(size)) as u32 + 1;
                ([threads.div_ceil(size.into()), 1, 1], [size, 1, 1], threads_in_last)
            }
        }
    }

    /// Groups are numbered in a row, which is folded into as many dimensions as it takes. Those
    /// past the last do nothing.
    fn fold_groups(&self, counts: [u64; 3]) -> Result<(u32, [u32; 3]), ShaderError> {
        let total = counts.iter().fold(1_u128, |total, &count| total.saturating_mul(count.into()));
        let most = u128::from(self.target.max_groups_per_dimension);
        let z = total.div_ceil(most * most);
        let y = total.div_ceil(z * most);
        let x = total.div_ceil(z * y);
        if z > most || x * y * z > u32::MAX.into() {
            return Err(self.error(Limit::Groups(total)));
        }
        Ok((total as u32, [x, y, z].map(|count| count as u32)))
    }

    fn overrides(
        &self,
        groups: u32,
        size: [u32; 3],
        local: &[u64],
    ) -> Result<Vec<(String, u32)>, ShaderError> {
        let block_bytes = self
            .local
            .iter()
            .zip(local)
            .map(|(block, &count)| count.max(1).saturating_mul(block.ty.prim().bytes().max(4) as u64));
        let bytes = block_bytes.fold(4 * u64::from(self.votes), u64::saturating_add);
        if bytes > self.target.max_local_bytes.into() {
            return Err(self.error(Limit::LocalMemory { bytes, most: self.target.max_local_bytes }));
        }
        let is_huge = groups.checked_mul(size.iter().product()).is_none();
        let fixed =
            [("size_x", size[0]), ("size_y", size[1]), ("size_z", size[2]), ("is_huge", is_huge.into())];
        let counts =
            local.iter().enumerate().map(|(k, &count)| (format!("local{k}_count"), count.max(1) as u32));
        Ok(fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(counts).collect())
    }
}

impl Region {
    /// Addresses in the arena count from the start of a binding, so it is never gathered.
    fn is_arena(&self) -> bool {
        self.pieces[0].origin == Origin::Arena
    }

    /// The bytes that are copied if it is gathered, and would not be otherwise.
    fn cost_of_gathering(&self) -> u64 {
        if self.pieces.len() > 1 { 0 } else { self.bytes << u8::from(self.needs.writes) }
    }

    fn append(&mut self, other: Self) {
        let at = self.bytes.next_multiple_of(8);
        self.pieces.extend(other.pieces.into_iter().map(|piece| Piece { at: at + piece.at, ..piece }));
        self.members.extend(other.members.into_iter().map(|(member, start)| (member, at + start)));
        self.needs = self.needs.and(other.needs);
        self.bytes = at + other.bytes;
    }

    fn resources(&self, window: u64) -> Vec<Resource> {
        let [Piece { origin, .. }] = self.pieces[..] else {
            return vec![Resource::Gathered { bytes: self.bytes, pieces: self.pieces.clone() }];
        };
        let starts = (0..self.bytes).step_by(window as usize);
        starts.map(|start| Resource::Window(origin, start..self.bytes.min(start + window))).collect()
    }
}
