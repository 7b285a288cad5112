//! The derive macro of kenaz. Use it through the `kenaz` crate.

mod host_struct;
mod record;
mod traced_struct;

use syn::{DeriveInput, parse_macro_input};

use crate::record::Record;

// The manual is with the re-export. To test its examples here, Cargo would build all of kenaz a second time.
/// The prelude of `kenaz` has this macro.
#[proc_macro_derive(Value, attributes(value))]
pub fn derive_value(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let expansion = Record::parse(parse_macro_input!(input as DeriveInput)).map(|record| {
        if record.is_traced { traced_struct::expand(&record) } else { host_struct::expand(&record) }
    });
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
