//! Arrays that stay on a target between calls.

use std::fmt;
use std::marker::PhantomData;

use kenaz_ir::Failure;
use kenaz_runtime::{Arg, Buffer, Resident, Returned};

use super::frame::{Args, Places, Results};
use super::{Dest, Error, Input, Output, Target};
use crate::{Arr, Leaf};

/// An array of type `A`, such as `Arr2<f32>`, in the memory of a [`Target`].
///
/// It is an [`Input`] and a [`Dest`] that no call copies to or from the host. Only functions that
/// were compiled for the same device take it. For the CPU and the interpreter it lies in the host's
/// memory, so the same code serves every target.
///
/// ```
/// use kenaz::prelude::*;
///
/// let target = Target::sim();
/// let double = compile_for(&target, |xs: Arr1<i32>| xs * 2)?;
/// let mut state = DeviceArray::upload(&target, &[1, 2, 3])?;
/// for _ in 0..4 {
///     double.call_in_place(&mut state)?;
/// }
/// assert_eq!(state.download()?, [16, 32, 48]);
/// # Ok::<(), kenaz::Error>(())
/// ```
pub struct DeviceArray<A> {
    columns: Columns,
    array: PhantomData<fn() -> A>,
}

/// One array for each scalar of an element, all of one shape. There is at least one.
enum Columns {
    Host(Vec<Buffer>),
    Device(Vec<Resident>),
}

impl<Row> DeviceArray<Arr<Row>>
where
    Arr<Row>: Output,
{
    /// Copies host data to a target.
    ///
    /// # Errors
    /// If the target has no room for it, or its device fails.
    pub fn upload(target: &Target, data: impl Input<Arr<Row>>) -> Result<Self, Error> {
        let mut args = Args::default();
        data.pass(&mut args)?;
        let fetched =
            args.resident.iter().map(|(_, column)| column.download()).collect::<Result<Vec<_>, _>>()?;
        let lent = args.host.iter().filter_map(Arg::view);
        let views = lent.chain(fetched.iter().map(Buffer::view));
        Ok(Self::of(match target.device() {
            Some(device) => {
                Columns::Device(views.map(|view| Resident::upload(device, &view)).collect::<Result<_, _>>()?)
            }
            None => Columns::Host(views.map(|view| view.to_buffer()).collect::<Result<_, _>>()?),
        }))
    }

    /// An array without elements, as a destination that is yet to be filled.
    ///
    /// # Errors
    /// As [`upload`](Self::upload).
    pub fn empty(target: &Target) -> Result<Self, Error> {
        let columns =
            Leaf::all_of::<Arr<Row>>().into_iter().map(|leaf| Buffer::new(leaf.prim, &vec![0; leaf.rank]));
        Self::upload(target, &Self::of(Columns::Host(columns.collect::<Result<_, _>>()?)))
    }

    /// Copies the array to the host, as an [`Array`](crate::Array).
    ///
    /// # Errors
    /// If the host has no room for it, or its device fails.
    pub fn download(&self) -> Result<<Arr<Row> as Output>::Host, Error> {
        let mut results = Results::default();
        let columns: Vec<_> = match &self.columns {
            Columns::Host(columns) => {
                columns.iter().map(|column| column.view().to_buffer()).collect::<Result<_, _>>()?
            }
            Columns::Device(columns) => columns.iter().map(Resident::download).collect::<Result<_, _>>()?,
        };
        columns.into_iter().for_each(|column| results.push(Returned::Array(column)));
        Ok(Arr::<Row>::take(&mut results)?)
    }
}

impl<A> DeviceArray<A> {
    /// The extent of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        match &self.columns {
            Columns::Host(columns) => columns[0].shape(),
            Columns::Device(columns) => columns[0].shape(),
        }
    }

    fn of(columns: Columns) -> Self {
        Self { columns, array: PhantomData }
    }

    #[cfg(feature = "gpu")]
    pub(super) fn of_residents(columns: Vec<Resident>) -> Self {
        Self::of(Columns::Device(columns))
    }

    #[cfg(feature = "gpu")]
    pub(super) fn residents(&self) -> Option<&[Resident]> {
        match &self.columns {
            Columns::Device(columns) => Some(columns),
            Columns::Host(_) => None,
        }
    }

    fn lend<'a>(&'a self, args: &mut Args<'a>) {
        match &self.columns {
            Columns::Host(columns) => args.host.extend(columns.iter().map(|column| Arg::Lent(column.view()))),
            Columns::Device(columns) => columns.iter().for_each(|column| args.push_resident(column)),
        }
    }
}

impl<Row> Input<Arr<Row>> for &DeviceArray<Arr<Row>> {
    fn pass<'a>(&'a self, args: &mut Args<'a>) -> Result<(), Failure> {
        self.lend(args);
        Ok(())
    }
}

impl<Row> Dest<Arr<Row>> for &mut DeviceArray<Arr<Row>> {
    fn offer<'a>(&'a mut self, places: &mut Places<'a>) {
        match &self.columns {
            Columns::Host(columns) => places.skip(columns.len()),
            Columns::Device(columns) => columns.iter().for_each(|column| places.keep(column)),
        }
    }

    fn donate<'a>(&'a mut self, args: &mut Args<'a>) -> Result<(), Failure> {
        match &mut self.columns {
            Columns::Host(columns) => {
                args.host.extend(columns.iter_mut().map(|column| Arg::Donated(column.view_mut())))
            }
            Columns::Device(columns) => columns.iter().for_each(|column| args.push_resident(column)),
        }
        Ok(())
    }

    fn receive(&mut self, results: &mut Results) -> Result<(), Error> {
        match &mut self.columns {
            Columns::Host(columns) => columns.iter_mut().for_each(|column| results.replace(column)),
            Columns::Device(columns) => columns.fill_with(|| results.resident()),
        }
        Ok(())
    }
}

impl<A> fmt::Debug for DeviceArray<A> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("DeviceArray").field("shape", &self.shape()).finish_non_exhaustive()
    }
}
