//! The derive macro of kenaz. Use it through the `kenaz` crate.

mod host_struct;
mod record;
mod traced_struct;

use syn::{DeriveInput, parse_macro_input};

use crate::record::Record;

/// Lets a struct be a value, an element, a parameter and a result of a compiled program.
///
/// A struct has a traced form and a host form, as `Val<f32>` and `f32` do. You write one of them,
/// with named or numbered fields, and the macro declares the other beside it.
///
/// **A struct of host data,** whose fields are scalars, or tuples, `[T; N]` or such structs of them,
/// gets a traced twin with the suffix `Val`. It must be `Copy`. The struct itself is what calls take
/// and give, and it serves as a constant inside a program.
///
/// ```
/// use kenaz::prelude::*;
///
/// #[derive(Clone, Copy, Debug, PartialEq, Value)]
/// struct Particle {
///     position: [f32; 2],
///     mass: f32,
/// }
///
/// let heavier = compile(|ps: Arr<ParticleVal>| ps.map(|p| ParticleVal { mass: 2.0 * p.mass, ..p }))?;
/// let got = heavier.call(&[Particle { position: [1.0, 2.0], mass: 3.0 }])?;
/// assert_eq!(got, [Particle { position: [1.0, 2.0], mass: 6.0 }]);
/// # Ok::<(), kenaz::Error>(())
/// ```
///
/// **A struct of traced values** may hold arrays too. It must be `Copy`. Its twin has the suffix
/// `Host`, and a type parameter for each field, so that it can hold inputs, results or destinations.
///
/// ```
/// use kenaz::prelude::*;
///
/// #[derive(Clone, Copy, Value)]
/// struct Scaled {
///     values: Arr1<f32>,
///     scale: Val<f32>,
/// }
///
/// let apply = compile(|s: Scaled| Scaled { values: s.values * s.scale, scale: val(1.0) })?;
/// let got = apply.call(ScaledHost { values: &[1.0, 2.0], scale: 3.0 })?;
/// assert_eq!((got.values.to_vec(), got.scale), (vec![3.0, 6.0], 1.0));
/// # Ok::<(), kenaz::Error>(())
/// ```
///
/// A struct counts as traced if the type of a field mentions `Val`, `Arr`, `Arr1` to `Arr6`, a name
/// that ends in `Val`, or a type parameter bound by `Value` or `Tensor`. Where that guess is wrong,
/// put `#[value(traced)]` or `#[value(host)]` on the struct.
///
/// Enums, unions and structs that borrow are refused:
///
/// ```compile_fail
/// #[derive(Clone, Copy, kenaz::Value)]
/// enum Shape { Circle(f32), Square(f32) }
/// ```
#[proc_macro_derive(Value, attributes(value))]
pub fn derive_value(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let expansion = Record::parse(parse_macro_input!(input as DeriveInput)).map(|record| {
        if record.is_traced { traced_struct::expand(&record) } else { host_struct::expand(&record) }
    });
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
