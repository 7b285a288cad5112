//! Building the parts of ImpCode that only a device has.

use kenaz_ir::{Prim, Scalar};

use crate::{
    AtomicOp, Builder, DeviceOp, DeviceQuery, Expr, Group, Instr, Kernel, LocalMemory, NamedSize, SizeClass,
    SizeId, Space, StoreHint, Type, Var,
};

impl<'a> Builder<'a> {
    /// Appends a [`DeviceOp`].
    pub fn device(&self, op: DeviceOp<'a>) {
        self.emit(Instr::Device(self.arena.alloc(op)));
    }

    /// The size of this name, which is declared if it is new.
    ///
    /// # Panics
    /// If the name already has another class or default.
    pub fn named_size(&self, name: &str, class: SizeClass, default: Option<i64>) -> SizeId {
        let (mut sizes, size) = (self.sizes.borrow_mut(), NamedSize { name: name.into(), class, default });
        let position = sizes.iter().position(|known| known.name == name).unwrap_or_else(|| {
            sizes.push(size.clone());
            sizes.len() - 1
        });
        assert_eq!(sizes[position], size, "a name stands for one size");
        SizeId(position)
    }

    /// The value of a named size.
    pub fn get_size(&self, size: SizeId) -> Expr<'a> {
        DeviceQuery::GetSize(size).into()
    }

    /// The device's maximum for a class of sizes.
    pub fn get_size_max(&self, class: SizeClass) -> Expr<'a> {
        DeviceQuery::GetSizeMax(class).into()
    }

    /// Appends a test of `size <= value`, and gives its result.
    pub fn cmp_size_le(&self, size: SizeId, value: impl Into<Expr<'a>>) -> Expr<'a> {
        let result = self.var(Type::Scalar(Prim::Bool));
        self.device(DeviceOp::CmpSizeLe { result, size, value: value.into() });
        result.into()
    }

    /// Appends the launch of a map kernel, whose body `fill` builds from the thread's number.
    pub fn launch_map(&self, name: &str, threads: impl Into<Expr<'a>>, fill: impl FnOnce(Expr<'a>)) {
        let thread = self.var(Type::Scalar(Prim::I64));
        let kernel = self.kernel(name, thread, self.block(|| fill(thread.into())));
        self.emit(Instr::Launch { kernel, threads: threads.into(), parallel: Scalar::from(true).into() });
    }

    /// A general kernel with groups of `size`, in up to three dimensions, and a block of local
    /// memory for each type and count in `local`. `fill` builds the body from their addresses.
    pub fn general_kernel(
        &self,
        name: &str,
        size: &[Expr<'a>],
        local: &[(Prim, Expr<'a>)],
        fill: impl FnOnce(&[Var]),
    ) -> &'a Kernel<'a> {
        let block = |&(prim, count)| LocalMemory { memory: self.var(Type::Memory(prim)), count };
        let local: &[_] = self.arena.alloc_slice_fill_iter(local.iter().map(block));
        let addresses: Vec<_> = local.iter().map(|block| block.memory).collect();
        let thread = self.var(Type::Scalar(Prim::I64));
        let body = self.block(|| fill(&addresses));
        self.grouped_kernel(name, thread, Some(Group { size: three_dimensions(size), local }), body)
    }

    /// Appends the launch of a general kernel, with `groups` in up to three dimensions.
    pub fn dispatch(&self, kernel: &'a Kernel<'a>, groups: &[Expr<'a>]) {
        self.device(DeviceOp::Dispatch { kernel, groups: three_dimensions(groups) });
    }

    /// Appends a [`DeviceOp::Transpose`] of a `[count, rows, columns]` array.
    pub fn transpose(&self, to: impl Into<Expr<'a>>, from: impl Into<Expr<'a>>, shape: [Expr<'a>; 3]) {
        let [count, rows, columns] = shape;
        self.device(DeviceOp::Transpose { to: to.into(), from: from.into(), count, rows, columns });
    }

    /// Appends a [`DeviceOp::Barrier`].
    pub fn barrier(&self, space: Space) {
        self.device(DeviceOp::Barrier(space));
    }

    /// Appends a [`DeviceOp::Fence`].
    pub fn fence(&self, space: Space) {
        self.device(DeviceOp::Fence(space));
    }

    /// Appends a [`DeviceOp::Atomic`], and gives the old value.
    pub fn atomic(
        &self,
        op: AtomicOp<'a>,
        memory: Var,
        index: impl Into<Expr<'a>>,
        value: impl Into<Expr<'a>>,
    ) -> Expr<'a> {
        let old = self.var(Type::Scalar(memory.ty.prim()));
        self.device(DeviceOp::Atomic { old, op, memory, index: index.into(), value: value.into() });
        old.into()
    }

    /// Writes a scalar to a place that other threads may write too. One of them wins.
    pub fn store_colliding(&self, memory: Var, index: impl Into<Expr<'a>>, value: impl Into<Expr<'a>>) {
        let (index, value) = (index.into(), value.into());
        self.emit(Instr::Store { memory, index, value, hint: StoreHint::Colliding });
    }

    /// Appends a [`DeviceOp::AllowReads`].
    pub fn allow_reads(&self, memory: impl Into<Expr<'a>>, count: impl Into<Expr<'a>>) {
        self.device(DeviceOp::AllowReads { memory: memory.into(), count: count.into() });
    }
}

fn three_dimensions<'a>(extents: &[Expr<'a>]) -> [Expr<'a>; 3] {
    assert!(extents.len() <= 3, "a grid has at most three dimensions");
    std::array::from_fn(|dimension| extents.get(dimension).copied().unwrap_or(1.into()))
}
