//! A struct of traced values, and its twin for the host.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{GenericParam, Generics, Ident, parse_quote};

use crate::record::{Record, in_private_scope};

pub(crate) fn expand(record: &Record) -> TokenStream {
    let (traced, host) = (&record.name, record.twin_name("Host"));
    let held: Vec<_> = (0..record.members().len()).map(|position| format_ident!("Field{position}")).collect();

    let doc = format!("[`{traced}`] on the host, with an input, a result or a destination in each field.");
    let twin = record.declare_twin(&host, &parse_quote!(<#(#held),*>), &held);
    let value = record.implement_value(traced, &record.generics, &record.types());
    let (arriving, leaving) = (from_program(record, &host), to_program(record, &host, &held));
    let implementations = in_private_scope(quote!(#value #arriving #leaving));
    quote! {
        #[doc = #doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #twin
        #implementations
    }
}

/// The traits that name a host type, each where all fields have it.
fn from_program(record: &Record, host: &Ident) -> TokenStream {
    let (traced, members, types) = (&record.name, record.members(), record.types());
    let header = |name: TokenStream| {
        // Without the binder, a bound that does not hold would be an error and not a condition.
        let generics =
            record.generics_where(types.iter().map(|ty| parse_quote!(for<'any> #ty: ::kenaz::#name)));
        let (params, arguments, where_clause) = generics.split_for_impl();
        quote!(impl #params ::kenaz::#name for #traced #arguments #where_clause)
    };
    let (plain, output, foreign_arg) =
        (header(quote!(Plain)), header(quote!(Output)), header(quote!(ForeignArg)));
    let plain_items = record.plain_items(host, &types);
    quote! {
        #plain {
            type Host = #host<#(<#types as ::kenaz::Plain>::Host),*>;
            #plain_items
        }

        #output {
            type Host = #host<#(<#types as ::kenaz::Output>::Host),*>;

            fn take(results: &mut ::kenaz::__private::Results) -> __Outcome<<Self as ::kenaz::Output>::Host> {
                ::core::result::Result::Ok(#host { #(#members: <#types as ::kenaz::Output>::take(results)?,)* })
            }
        }

        #foreign_arg {
            type Host<'a> = #host<#(<#types as ::kenaz::ForeignArg>::Host<'a>),*>;

            fn borrow<'a>(
                args: &mut ::kenaz::__private::LentArgs<'a>,
            ) -> __Outcome<<Self as ::kenaz::ForeignArg>::Host<'a>> {
                ::core::result::Result::Ok(#host { #(#members: <#types as ::kenaz::ForeignArg>::borrow(args)?,)* })
            }
        }
    }
}

/// The twin as an input and as a destination, where each field is one.
fn to_program(record: &Record, host: &Ident, held: &[Ident]) -> TokenStream {
    let (traced, members, types) = (&record.name, record.members(), record.types());
    let (_, arguments, _) = record.generics.split_for_impl();
    let header = |name: TokenStream| {
        let mut generics: Generics = record.generics.clone();
        let bounded = held.iter().zip(&types).map(|(held, ty)| parse_quote!(#held: ::kenaz::#name<#ty>));
        generics.params.extend::<Vec<GenericParam>>(bounded.collect());
        let (params, _, where_clause) = generics.split_for_impl();
        quote!(impl #params ::kenaz::#name<#traced #arguments> for #host<#(#held),*> #where_clause)
    };
    let (input, dest) = (header(quote!(Input)), header(quote!(Dest)));
    quote! {
        #input {
            fn pass<'a>(&'a self, args: &mut ::kenaz::__private::Args<'a>) -> __Outcome<()> {
                #(#held::pass(&self.#members, args)?;)*
                ::core::result::Result::Ok(())
            }
        }

        #dest {
            fn offer<'a>(&'a mut self, places: &mut ::kenaz::__private::Places<'a>) {
                #(#held::offer(&mut self.#members, places);)*
            }

            fn donate<'a>(&'a mut self, args: &mut ::kenaz::__private::Args<'a>) -> __Outcome<()> {
                #(#held::donate(&mut self.#members, args)?;)*
                ::core::result::Result::Ok(())
            }

            fn receive(
                &mut self,
                results: &mut ::kenaz::__private::Results,
            ) -> ::core::result::Result<(), ::kenaz::Error> {
                #(#held::receive(&mut self.#members, results)?;)*
                ::core::result::Result::Ok(())
            }
        }
    }
}
