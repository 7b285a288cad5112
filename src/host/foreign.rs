//! Rust functions that a compiled program calls.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Deref;
use std::slice;

use kenaz_codegen_wgpu::wgsl::WgslFunction;
use kenaz_ir::{Failure, Linkage, Span};
use kenaz_runtime::{Arg, Foreign, View};

use super::frame::Args;
use super::{Error, ErrorKind, Input, Plain, output, plain};
use crate::lang::{Operation, define_function};
use crate::{Arr, Function, IntoValue, Prim, Val, Value};

/// A function that is `native` Rust on the CPU, and its `fallback` in the language on every other
/// target, unless it has [WGSL](Function::with_wgsl) for GPUs. Several arguments go in a tuple.
///
/// `native` gets its argument as described by [`ForeignArg`], and returns any [`Input`] of the
/// result's type, in any shape. It may run on any thread, and on several at once. It should be pure,
/// since a call may be dropped, shared or repeated. If it panics, the panic resumes in the caller
/// of the compiled function, which stays usable.
///
/// ```
/// use kenaz::prelude::*;
///
/// let f = compile(|xs: Arr1<u32>| {
///     let root = foreign("root", |x: Val<u32>| x.cast::<f64>().sqrt().cast::<u32>(), u32::isqrt);
///     let evens = foreign(
///         "evens",
///         |xs: Arr1<u32>| xs.filter(|x| (x % 2).eq(0)),
///         |xs| xs.iter().copied().filter(|x| x % 2 == 0).collect::<Vec<_>>(),
///     );
///     evens.call(xs.map(|x| root.call(x)))
/// })?;
/// assert_eq!(f.call(&[4, 9, 17])?, [2, 4]);
/// # Ok::<(), kenaz::Error>(())
/// ```
#[track_caller]
pub fn foreign<A: ForeignArg, R: IntoValue, O: Input<R::Value>>(
    name: &str,
    fallback: impl Fn(A) -> R,
    native: impl for<'a> Fn(A::Host<'a>) -> O + Send + Sync + 'static,
) -> Function<A, R::Value> {
    let _op = Operation::begin();
    let function = define_function(name, Linkage::Foreign, |argument| fallback(argument).into_value());
    let name_it: Unnamed = Box::new(move |name| {
        Foreign::new(name, move |args, give| {
            let result = native(A::borrow(&mut LentArgs(args.iter()))?);
            let mut leaves = Args::default();
            result.pass(&mut leaves)?;
            leaves.host.drain(..).for_each(give);
            Ok(())
        })
    });
    function.attach(Box::new(name_it));
    function
}

/// An implementation that waits for the trace to give its function a name.
type Unnamed = Box<dyn FnOnce(String) -> Foreign>;

impl<A: Value, R: Value> Function<A, R> {
    /// Gives a [`foreign`] function WGSL, which kernels on a GPU run instead of its fallback.
    ///
    /// `source` holds declarations, with no directive and no binding, and `entry` is the function
    /// among them to call. It takes and returns scalars, as [`WgslFunction`] describes.
    ///
    /// ```
    /// use kenaz::prelude::*;
    ///
    /// let f = compile(|xs: Arr1<u32>| {
    ///     let low_byte = foreign("low_byte", |x: Val<u32>| x & 255, |x| x & 255)
    ///         .with_wgsl("low_byte", "fn low_byte(x: u32) -> u32 { return extractBits(x, 0u, 8u); }");
    ///     xs.map(|x| low_byte.call(x))
    /// })?;
    /// assert_eq!(f.call(&[7, 258])?, [7, 2]);
    /// # Ok::<(), kenaz::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn with_wgsl(self, entry: &str, source: &str) -> Self {
        self.attach(Box::new(Wgsl { entry: entry.into(), source: source.into(), span: Span::caller() }));
        self
    }
}

/// WGSL that waits for the trace to give its function a name.
struct Wgsl {
    entry: String,
    source: String,
    span: Span,
}

/// What stands in for the fallbacks of a program's foreign functions.
#[derive(Debug, Default)]
pub struct Implementations {
    pub(crate) native: Vec<Foreign>,
    pub(crate) wgsl: Vec<WgslFunction>,
}

impl Implementations {
    /// Those that were attached to the functions with these names.
    pub(super) fn of(attachments: Vec<(String, Box<dyn Any>)>) -> Result<Self, Error> {
        let mut all = Self::default();
        for (name, attachment) in attachments {
            let Wgsl { entry, source, span } = match attachment.downcast::<Unnamed>() {
                Ok(name_it) => {
                    all.native.push(name_it(name));
                    continue;
                }
                Err(other) => *other.downcast().expect("only Rust and WGSL are attached to functions"),
            };
            if all.native.iter().all(|native| native.name() != name) {
                let message = format!("`{name}` is not a foreign function, so it cannot be given WGSL");
                return Err(Error::new(ErrorKind::Program, message).or_at(span));
            }
            all.wgsl.retain(|earlier| earlier.name != name);
            all.wgsl.push(WgslFunction { name, entry, source });
        }
        Ok(all)
    }
}

/// The argument of a [`foreign`] function, and the host type that its Rust implementation gets.
///
/// | Argument | Arrives as |
/// |---|---|
/// | `Val<T>` | `T` |
/// | A tuple, `[V; N]` or struct | The same of arguments |
/// | An array of rank 1 to 6 | [`Lent<H, RANK>`](Lent), where `H` is the [`Plain::Host`] of its elements |
pub trait ForeignArg: Value {
    /// What the implementation gets, for the length of its call.
    type Host<'a>;

    /// Takes an argument for each leaf.
    #[doc(hidden)]
    fn borrow<'a>(args: &mut LentArgs<'a>) -> Result<Self::Host<'a>, Failure>;
}

/// A row-major array that a [`foreign`] function is lent. It dereferences to the slice of its
/// elements, which is the program's own memory if they are scalars.
#[derive(Clone, Debug)]
pub struct Lent<'a, T: Clone, const RANK: usize> {
    shape: [usize; RANK],
    elements: Cow<'a, [T]>,
}

impl<T: Clone, const RANK: usize> Lent<'_, T, RANK> {
    /// The extent of each dimension, outermost first.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }
}

impl<T: Clone, const RANK: usize> Deref for Lent<'_, T, RANK> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

/// A queue of the leaves of a foreign function's argument.
#[derive(Debug)]
pub struct LentArgs<'a>(slice::Iter<'a, Arg<'a>>);

impl<'a> LentArgs<'a> {
    fn array<E: Plain, const RANK: usize>(&mut self) -> Result<Lent<'a, E::Host, RANK>, Failure> {
        let shape = |view: &View| view.shape().try_into().expect("an argument has the rank of its type");
        if let Some(direct) = E::DIRECT {
            let view = self.view();
            return Ok(Lent { shape: shape(&view), elements: (direct.elements)(&view).into() });
        }
        let columns: Vec<_> = (0..E::COLUMNS).map(|_| self.view()).collect();
        let mut elements = Vec::new();
        plain::refill(&mut elements, plain::join::<E>(&columns))?;
        Ok(Lent { shape: shape(&columns[0]), elements: elements.into() })
    }

    fn view(&mut self) -> View<'a> {
        self.0.next().and_then(Arg::view).expect("the next argument is an array")
    }
}

impl plain::Source for LentArgs<'_> {
    fn get<T: Prim>(&mut self) -> T {
        let Some(&Arg::Scalar(scalar)) = self.0.next() else { panic!("the next argument is a scalar") };
        T::from_scalar(scalar)
    }
}

impl<T: Prim> ForeignArg for Val<T> {
    type Host<'a> = T;

    fn borrow(args: &mut LentArgs) -> Result<T, Failure> {
        Ok(Self::read_scalars(args))
    }
}

impl<A: ForeignArg, const N: usize> ForeignArg for [A; N] {
    type Host<'a> = [A::Host<'a>; N];

    fn borrow<'a>(args: &mut LentArgs<'a>) -> Result<Self::Host<'a>, Failure> {
        output::try_array(|| A::borrow(args))
    }
}

macro_rules! tuple {
    ($(($field:tt $arg:ident $_:ident))*) => {
        impl<$($arg: ForeignArg),*> ForeignArg for ($($arg,)*) {
            type Host<'a> = ($($arg::Host<'a>,)*);

            fn borrow<'a>(args: &mut LentArgs<'a>) -> Result<Self::Host<'a>, Failure> {
                Ok(($($arg::borrow(args)?,)*))
            }
        }
    };
}
for_each_tuple!(tuple);

macro_rules! array {
    ($rank:literal, $array:ty) => {
        impl<E: Plain> ForeignArg for $array {
            type Host<'a> = Lent<'a, E::Host, $rank>;

            fn borrow<'a>(args: &mut LentArgs<'a>) -> Result<Self::Host<'a>, Failure> {
                args.array::<E, $rank>()
            }
        }
    };
}
for_each_rank!(array);
