//! What the back end knows of a machine.

/// A description of a CPU. The generated code is a function of the program and of this alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CpuTarget {
    /// The instructions that the code may name.
    pub isa: Isa,
    /// The width of a vector: 128, 256 or 512. It need not be that of `isa`. Where it is wider,
    /// the code is portable and slow.
    pub vector_bits: u32,
    /// Whether the code [polls](crate::add_polls), so that a call can be cancelled inside a loop. It
    /// changes no result.
    pub polls: bool,
    /// Outputs of at least this many bytes are written past the cache.
    pub streaming_bytes: u64,
    /// The second-level cache of one core, which blocks of tiles are sized for. It changes no result.
    pub cache_bytes: u32,
    /// The size from which a function or a kernel is [split](crate::split_functions), in nodes of
    /// expressions. A statement has about four. It changes no result.
    pub function_nodes: usize,
    /// The work of a chunk, where nothing else bounds it, in the units of the lowering's estimates. The
    /// default takes a few microseconds. A small value makes small arrays run as large ones do, in many
    /// chunks and on many threads. It changes only how folds are grouped.
    pub chunk_work: u32,
    /// Cranelift spills sooner than a C compiler does.
    is_for_cranelift: bool,
}

/// A set of instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Only what GCC's and Clang's vector extensions offer on every machine.
    Portable,
    /// x86-64 level 3: AVX2, FMA and BMI2.
    Avx2,
    /// x86-64 level 4: AVX-512 F, BW, CD, DQ and VL.
    Avx512,
    /// AArch64 with its vector instructions.
    Neon,
}

impl CpuTarget {
    /// A machine with these instructions, at their widest vectors.
    pub fn new(isa: Isa) -> Self {
        let vector_bits = match isa {
            Isa::Portable | Isa::Neon => 128,
            Isa::Avx2 => 256,
            Isa::Avx512 => 512,
        };
        let cache_bytes = match isa {
            Isa::Portable => 256 << 10,
            Isa::Avx2 | Isa::Neon => 512 << 10,
            Isa::Avx512 => 1 << 20,
        };
        Self {
            isa,
            vector_bits,
            polls: false,
            streaming_bytes: 8 << 20,
            cache_bytes,
            function_nodes: 48_000,
            chunk_work: 1 << 18,
            is_for_cranelift: false,
        }
    }

    /// The same machine as Cranelift can use it: with 16 registers of 128 bits on x86, and with no
    /// stores past the cache.
    #[must_use]
    pub fn for_cranelift(self) -> Self {
        let isa = if self.isa == Isa::Avx512 { Isa::Avx2 } else { self.isa };
        Self { isa, vector_bits: 128, streaming_bytes: u64::MAX, is_for_cranelift: true, ..self }
    }

    /// Whether one instruction does a fused multiply-add.
    pub fn has_fma(&self) -> bool {
        self.isa != Isa::Portable
    }

    /// The number of vector registers.
    pub fn vector_registers(&self) -> u32 {
        if matches!(self.isa, Isa::Avx512 | Isa::Neon) { 32 } else { 16 }
    }

    /// How many of them a tile may fill. Cranelift copies an operand of each multiply-add, and loads a
    /// scalar before it broadcasts it.
    pub(crate) fn tile_registers(&self) -> u32 {
        self.vector_registers() - if self.is_for_cranelift { 2 } else { 0 }
    }

    /// See Note [The C compiler unrolls].
    pub(crate) fn unrolls_loops(&self) -> bool {
        !self.is_for_cranelift
    }

    /// Whether memory keeps its speed for 32 streams of reads at once.
    pub(crate) fn follows_many_streams(&self) -> bool {
        self.isa == Isa::Avx512
    }

    /// The most vectors that a loop runs at once to hide latency.
    pub(crate) fn most_vectors(&self) -> u32 {
        if self.is_for_cranelift { self.vector_registers() / 8 } else { 4 }
    }
}
