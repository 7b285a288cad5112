//! The struct that the macro is on, and the code that both kinds of struct need.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, Generics, Ident, Member, Type, Visibility, WherePredicate};

pub(crate) struct Record {
    pub(crate) name: Ident,
    pub(crate) generics: Generics,
    /// Whether the fields are traced values, and not host data.
    pub(crate) is_traced: bool,
    visibility: Visibility,
    fields: Fields,
}

impl Record {
    pub(crate) fn parse(input: DeriveInput) -> syn::Result<Self> {
        let fields = match input.data {
            Data::Struct(data) => data.fields,
            Data::Enum(data) => {
                let message =
                    "an enum cannot be a `Value`; use a struct with an integer field for the variant";
                return Err(Error::new(data.enum_token.span, message));
            }
            Data::Union(data) => {
                let message = "a union cannot be a `Value`; use a struct, or an integer and bit casts";
                return Err(Error::new(data.union_token.span, message));
            }
        };
        if let Some(lifetime) = input.generics.lifetimes().next() {
            return Err(Error::new_spanned(
                lifetime,
                "a `Value` cannot borrow; give the struct its own fields",
            ));
        }
        let mut is_traced = looks_traced(&fields, &input.generics);
        for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("value")) {
            let kind: Ident = attribute.parse_args()?;
            if kind != "traced" && kind != "host" {
                return Err(Error::new(kind.span(), "expected `traced` or `host`"));
            }
            is_traced = kind == "traced";
        }
        Ok(Self { name: input.ident, generics: input.generics, is_traced, visibility: input.vis, fields })
    }

    /// The names or positions of the fields. `Name { 0: a }` builds a tuple struct too.
    pub(crate) fn members(&self) -> Vec<Member> {
        self.fields.members().collect()
    }

    pub(crate) fn types(&self) -> Vec<&Type> {
        self.fields.iter().map(|field| &field.ty).collect()
    }

    /// The struct's generics, with more predicates.
    pub(crate) fn generics_where(&self, predicates: impl IntoIterator<Item = WherePredicate>) -> Generics {
        let mut generics = self.generics.clone();
        generics.make_where_clause().predicates.extend(predicates);
        generics
    }

    pub(crate) fn twin_name(&self, suffix: &str) -> Ident {
        format_ident!("{}{suffix}", self.name)
    }

    /// Declares a struct whose fields have the same names and visibility, and other types.
    pub(crate) fn declare_twin(
        &self,
        name: &Ident,
        generics: &Generics,
        types: &[impl ToTokens],
    ) -> TokenStream {
        let fields = self.fields.iter().zip(self.members()).zip(types).map(|((field, member), ty)| {
            let doc = format!("See [`{}::{}`].", self.name, member.to_token_stream());
            let (visibility, name, colon) = (&field.vis, &field.ident, &field.colon_token);
            quote!(#[doc = #doc] #visibility #name #colon #ty)
        });
        let (visibility, where_clause) = (&self.visibility, &generics.where_clause);
        let body = match self.fields {
            Fields::Named(_) => quote!(#where_clause { #(#fields),* }),
            Fields::Unnamed(_) => quote!((#(#fields),*) #where_clause;),
            Fields::Unit => quote!(#where_clause;),
        };
        quote!(#[allow(dead_code)] #visibility struct #name #generics #body)
    }

    /// Makes the struct `name`, whose fields have these traced types, a `Value`.
    pub(crate) fn implement_value(
        &self,
        name: &Ident,
        generics: &Generics,
        types: &[impl ToTokens],
    ) -> TokenStream {
        let (params, arguments, where_clause) = generics.split_for_impl();
        let members = self.members();
        quote! {
            impl #params ::kenaz::Value for #name #arguments #where_clause {
                type Cell = Self;
                type WithCell<__Cell: ::kenaz::Value> = __Cell;

                fn layout(leaves: &mut ::std::vec::Vec<::kenaz::Leaf>) {
                    #(<#types as ::kenaz::Value>::layout(leaves);)*
                }

                fn write_leaves(self, leaves: &mut ::kenaz::Leaves) {
                    #(<#types as ::kenaz::Value>::write_leaves(self.#members, leaves);)*
                }

                fn read_leaves(leaves: &mut ::kenaz::Leaves) -> Self {
                    Self { #(#members: <#types as ::kenaz::Value>::read_leaves(leaves),)* }
                }
            }

            impl #params ::kenaz::Lift<Self> for #name #arguments #where_clause {
                fn lift(self) -> Self {
                    self
                }
            }

            impl #params ::kenaz::IntoValue for #name #arguments #where_clause {
                type Value = Self;

                fn into_value(self) -> Self {
                    self
                }
            }
        }
    }

    /// The items of `Plain` but its `Host`, which is the struct `host`, for fields of these traced types.
    pub(crate) fn plain_items(&self, host: &Ident, types: &[impl ToTokens]) -> TokenStream {
        let members = self.members();
        quote! {
            const SCALARS: usize = 0 #(+ <#types as ::kenaz::Plain>::SCALARS)*;

            fn write_scalars(host: <Self as ::kenaz::Plain>::Host, sink: &mut impl ::kenaz::__private::Sink) {
                #(<#types as ::kenaz::Plain>::write_scalars(host.#members, sink);)*
            }

            fn read_scalars(source: &mut impl ::kenaz::__private::Source) -> <Self as ::kenaz::Plain>::Host {
                #host { #(#members: <#types as ::kenaz::Plain>::read_scalars(source),)* }
            }
        }
    }
}

/// Hides the implementations' helpers, and the lints that a struct without fields would raise.
pub(crate) fn in_private_scope(implementations: TokenStream) -> TokenStream {
    quote! {
        #[allow(unused_variables, clippy::init_numbered_fields)]
        const _: () = {
            type __Outcome<T> = ::core::result::Result<T, ::kenaz::__private::Failure>;
            #implementations
        };
    }
}

/// A macro sees no types, so it goes by their names.
fn looks_traced(fields: &Fields, generics: &Generics) -> bool {
    const ARRAYS: [&str; 7] = ["Arr", "Arr1", "Arr2", "Arr3", "Arr4", "Arr5", "Arr6"];
    let is_handle = |name: &str| name.ends_with("Val") || ARRAYS.contains(&name);
    let is_traced_bound = |name: &str| matches!(name, "Value" | "Tensor");
    fields.iter().any(|field| mentions(field.ty.to_token_stream(), &is_handle))
        || mentions(generics.to_token_stream(), &is_traced_bound)
        || mentions(generics.where_clause.to_token_stream(), &is_traced_bound)
}

fn mentions(tokens: TokenStream, test: &impl Fn(&str) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => test(&name.to_string()),
        TokenTree::Group(group) => mentions(group.stream(), test),
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}

#[cfg(test)]
mod tests {
    use syn::parse_quote;

    use super::*;

    fn is_traced(input: DeriveInput) -> Result<bool, String> {
        Record::parse(input).map(|record| record.is_traced).map_err(|error| error.to_string())
    }

    #[test]
    fn the_kind_of_a_struct_is_guessed_unless_it_is_stated() {
        for host in
            ["struct S(f32, [Point; 2]);", "struct S<T: Float>(T);", "#[value(host)] struct S(MaxVal);"]
        {
            assert_eq!(is_traced(syn::parse_str(host).unwrap()), Ok(false), "{host}");
        }
        for traced in [
            "struct S([kenaz::Val<f32>; 2]);",
            "struct S { a: (Arr2<u8>,) }",
            "struct S(PointVal);",
            "struct S<V>(V) where V: Value;",
            "#[value(traced)] struct S(State);",
        ] {
            assert_eq!(is_traced(syn::parse_str(traced).unwrap()), Ok(true), "{traced}");
        }
    }

    #[test]
    fn what_cannot_be_a_value_is_refused_with_advice() {
        let refusal = |input| is_traced(input).unwrap_err();
        assert!(
            refusal(parse_quote!(
                enum E {
                    A,
                }
            ))
            .starts_with("an enum cannot be a `Value`; use a struct")
        );
        assert!(refusal(parse_quote!(union U { a: f32 })).starts_with("a union cannot be a `Value`; use"));
        assert!(
            refusal(parse_quote!(
                struct S<'a>(&'a f32);
            ))
            .starts_with("a `Value` cannot borrow")
        );
        assert_eq!(
            refusal(parse_quote!(
                #[value(plain)]
                struct S;
            )),
            "expected `traced` or `host`"
        );
    }
}
