//! Variables, operands and their types.

use std::{fmt, ops};

use crate::{Prim, Scalar};

/// The name of a value. Each is bound once in a program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(u32);

impl VarId {
    /// A dense number, below [`Vars::len`], for side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for VarId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// A scalar or an array, by name.
    Var(VarId),
    /// A scalar constant.
    Const(Scalar),
}

impl Atom {
    /// A constant of type `i64`, which is that of sizes and indices.
    pub fn size(value: i64) -> Self {
        Self::Const(value.into())
    }

    /// The variable, if this is one.
    pub fn as_var(self) -> Option<VarId> {
        if let Self::Var(var) = self { Some(var) } else { None }
    }

    /// The constant, if this is one.
    pub fn as_const(self) -> Option<Scalar> {
        if let Self::Const(value) = self { Some(value) } else { None }
    }

    /// The value, if this is an integer or `bool` constant.
    pub fn as_int(self) -> Option<i128> {
        self.as_const()?.as_int()
    }
}

impl From<VarId> for Atom {
    fn from(var: VarId) -> Self {
        Self::Var(var)
    }
}

impl From<Scalar> for Atom {
    fn from(value: Scalar) -> Self {
        Self::Const(value)
    }
}

/// A scalar, or a regular array of scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The type of the scalars.
    pub prim: Prim,
    /// The size of each dimension as an `i64`, outermost first. A scalar has none.
    pub shape: Vec<Atom>,
}

impl Type {
    /// The type of a scalar.
    pub const fn scalar(prim: Prim) -> Self {
        Self { prim, shape: Vec::new() }
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Whether there is at least one dimension.
    pub fn is_array(&self) -> bool {
        !self.shape.is_empty()
    }

    /// What is left after indexing the outer `depth` dimensions.
    pub fn element(&self, depth: usize) -> Self {
        Self { prim: self.prim, shape: self.shape[depth..].to_vec() }
    }

    /// An array of this type, with the given outer dimensions.
    pub fn array(&self, outer: &[Atom]) -> Self {
        Self { prim: self.prim, shape: [outer, &self.shape].concat() }
    }
}

/// The type of every variable of a program. Index it with a [`VarId`].
///
/// Note [Sizes bound by arrays]
///
/// Some sizes are first known from the array that has them: those of a function's parameter, of a
/// loop's state, and of the result of a branch, a loop or a call. Such an array *binds* the size
/// variables in its type: they come into scope with it and hold its actual extents.
#[derive(Clone, Debug, Default)]
pub struct Vars {
    types: Vec<Type>,
    binders: Vec<Option<VarId>>,
}

impl Vars {
    /// A new variable, whose sizes are all bound elsewhere.
    pub fn declare(&mut self, ty: Type) -> VarId {
        let var = VarId(u32::try_from(self.types.len()).expect("fewer than 2^32 variables"));
        self.types.push(ty);
        self.binders.push(None);
        var
    }

    /// A new variable that binds a new size for each `None` in `shape`.
    pub fn declare_binding(&mut self, prim: Prim, shape: impl IntoIterator<Item = Option<Atom>>) -> VarId {
        let array = self.declare(Type::scalar(prim));
        for known in shape {
            let size = known.unwrap_or_else(|| {
                let size = self.declare(Type::scalar(Prim::I64));
                self.binders[size.index()] = Some(array);
                size.into()
            });
            self.types[array.index()].shape.push(size);
        }
        array
    }

    /// The sizes that `array` binds, each with its axis.
    pub fn bound_sizes(&self, array: VarId) -> impl Iterator<Item = (usize, VarId)> {
        let sizes = self[array].shape.iter().enumerate();
        sizes
            .filter_map(move |(axis, &size)| Some((axis, size.as_var().filter(|_| self.binds(array, size))?)))
    }

    /// The shape of `array`, with `None` for each size that it binds.
    pub fn given_shape(&self, array: VarId) -> Vec<Option<Atom>> {
        self[array].shape.iter().map(|&size| (!self.binds(array, size)).then_some(size)).collect()
    }

    /// `var` and the sizes that it binds: all that comes into scope with it.
    pub fn with_sizes(&self, var: VarId) -> impl Iterator<Item = VarId> {
        self.bound_sizes(var).map(|(_, size)| size).chain([var])
    }

    /// The array that binds `size`, if one does.
    pub fn binder(&self, size: VarId) -> Option<VarId> {
        self.binders[size.index()]
    }

    fn binds(&self, array: VarId, size: Atom) -> bool {
        size.as_var().is_some_and(|size| self.binder(size) == Some(array))
    }

    /// The type of an operand.
    pub fn type_of(&self, atom: Atom) -> Type {
        Type { prim: self.prim(atom), shape: self.shape(atom).to_vec() }
    }

    /// The scalar type of an operand.
    pub fn prim(&self, atom: impl Into<Atom>) -> Prim {
        match atom.into() {
            Atom::Var(var) => self[var].prim,
            Atom::Const(value) => value.prim(),
        }
    }

    /// The shape of an operand, which is empty for a scalar.
    pub fn shape(&self, atom: impl Into<Atom>) -> &[Atom] {
        atom.into().as_var().map_or(&[], |var| &self[var].shape)
    }

    /// The number of variables ever declared, used or not.
    pub fn len(&self) -> usize {
        self.types.len()
    }

    /// Whether no variable has been declared.
    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }
}

impl ops::Index<VarId> for Vars {
    type Output = Type;

    fn index(&self, var: VarId) -> &Type {
        &self.types[var.index()]
    }
}

impl ops::IndexMut<VarId> for Vars {
    fn index_mut(&mut self, var: VarId) -> &mut Type {
        &mut self.types[var.index()]
    }
}
