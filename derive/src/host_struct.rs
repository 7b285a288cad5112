//! A struct of host data, and its traced twin.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use crate::record::{Record, in_private_scope};

pub(crate) fn expand(record: &Record) -> TokenStream {
    let (host, traced) = (&record.name, record.twin_name("Val"));
    let members = record.members();
    let types: Vec<_> = record
        .types()
        .iter()
        .map(|ty| quote_spanned!(ty.span()=> <#ty as ::kenaz::IntoValue>::Value))
        .collect();
    let (params, arguments, where_clause) = record.generics.split_for_impl();

    let doc = format!("[`{host}`] inside a kenaz program.");
    let twin = record.declare_twin(&traced, &record.generics, &types);
    let value = record.implement_value(&traced, &record.generics, &types);
    let plain_items = record.plain_items(host, &types);
    let inputs = [quote!(#host), quote!(&#host)].map(|input| {
        quote! {
            impl #params ::kenaz::Input<#traced #arguments> for #input #arguments #where_clause {
                fn pass<'a>(&'a self, args: &mut ::kenaz::__private::Args<'a>) -> __Outcome<()> {
                    #(<#types as ::kenaz::Plain>::write_scalars(self.#members, args);)*
                    ::core::result::Result::Ok(())
                }
            }
        }
    });
    let implementations = in_private_scope(quote! {
        #value
        #(#inputs)*

        impl #params ::kenaz::IntoValue for #host #arguments #where_clause {
            type Value = #traced #arguments;

            fn into_value(self) -> Self::Value {
                #traced { #(#members: ::kenaz::IntoValue::into_value(self.#members),)* }
            }
        }

        impl #params ::kenaz::Lift<#traced #arguments> for #host #arguments #where_clause {
            fn lift(self) -> #traced #arguments {
                ::kenaz::IntoValue::into_value(self)
            }
        }

        impl #params ::kenaz::Plain for #traced #arguments #where_clause {
            type Host = #host #arguments;
            #plain_items
        }

        impl #params ::kenaz::Output for #traced #arguments #where_clause {
            type Host = #host #arguments;

            fn take(results: &mut ::kenaz::__private::Results) -> __Outcome<#host #arguments> {
                ::core::result::Result::Ok(<Self as ::kenaz::Plain>::read_scalars(results))
            }
        }

        impl #params ::kenaz::ForeignArg for #traced #arguments #where_clause {
            type Host<'a> = #host #arguments;

            fn borrow(args: &mut ::kenaz::__private::LentArgs<'_>) -> __Outcome<#host #arguments> {
                ::core::result::Result::Ok(<Self as ::kenaz::Plain>::read_scalars(args))
            }
        }
    });
    quote! {
        #[doc = #doc]
        #[derive(::core::clone::Clone, ::core::marker::Copy)]
        #twin
        #implementations
    }
}
