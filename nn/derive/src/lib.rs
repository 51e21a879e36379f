//! The derive macro for Wengert's modules.

mod fields;

use fields::{Field, Role};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Generics, Result, parse_macro_input, parse_quote};

/// Implements `Module` for a struct or an enum, from its fields. The `Module` trait lists what a field may be. A
/// module that is `Clone` is also a `Tree`, which transforms take.
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// One constructor of the type: the struct itself, or a variant of the enum.
struct Variant<'a> {
    path: TokenStream,
    fields: Vec<Field<'a>>,
    has_skipped_fields: bool,
}

impl<'a> Variant<'a> {
    fn new(path: TokenStream, all: &'a syn::Fields) -> Result<Self> {
        let fields = fields::visited(all)?;
        Ok(Self { path, has_skipped_fields: fields.len() < all.len(), fields })
    }
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let variants = variants(input)?;
    let generics = bounded_generics(input, &variants);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let mut of_tree = generics.clone();
    // Under `for`, a bound that does not hold leaves the impl out instead of being an error.
    of_tree.make_where_clause().predicates.push(parse_quote!(for<'__any> Self: ::core::clone::Clone));
    let tree_bounds = &of_tree.where_clause;
    let (name, title) = (&input.ident, input.ident.unraw().to_string());
    let visits = variants.iter().map(|variant| arm(variant, quote!(ref), visit));
    let settings = variants.iter().map(|Variant { path, has_skipped_fields, .. }| {
        let name = path.to_string();
        let setting = if *has_skipped_fields { quote!(None) } else { quote!(Some(&#name)) };
        quote!(#path { .. } => __visitor.setting(::core::option::Option::#setting),)
    });
    let lends = variants.iter().map(|variant| arm(variant, quote!(ref mut), lend));
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::wengert::__derive::Visit for #name #arguments #bounds {
            fn visit_fields(&self, __visitor: &mut ::wengert::__derive::Visitor<'_>) {
                __visitor.module(#title, self);
                match *self { #(#settings)* }
                match *self { #(#visits)* }
            }

            fn lend<'__all>(&'__all mut self, __lent: &mut ::wengert::__derive::Lent<'__all>) {
                match *self { #(#lends)* }
            }
        }

        #[automatically_derived]
        impl #parameters ::wengert::__derive::Module for #name #arguments #bounds {}

        #[automatically_derived]
        impl #parameters ::wengert::__derive::Tree for #name #arguments #tree_bounds {
            fn places<'__all>(&'__all mut self, __places: &mut ::std::vec::Vec<::wengert::__derive::Place<'__all>>) {
                ::wengert::__derive::tree_places(self, __places);
            }

            fn describe(&self, __text: &mut ::std::string::String) {
                ::wengert::__derive::describe_tree(self, __text);
            }
        }
    })
}

fn variants(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    fields::refuse_attribute(&input.attrs)?;
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant::new(quote!(Self), &data.fields)?]),
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|variant| {
                fields::refuse_attribute(&variant.attrs)?;
                let name = &variant.ident;
                Variant::new(quote!(Self::#name), &variant.fields)
            })
            .collect(),
        Data::Union(data) => Err(Error::new(data.union_token.span, "a module is a struct or an enum, not a union")),
    }
}

/// The match arm that binds the fields of one variant by `reference`, and runs a `statement` for each.
fn arm(
    Variant { path, fields, .. }: &Variant,
    reference: TokenStream,
    statement: fn(&Field) -> TokenStream,
) -> TokenStream {
    let patterns = fields.iter().map(|Field { member, binding, .. }| quote!(#member: #reference #binding));
    let statements = fields.iter().map(statement);
    quote!(#path { #(#patterns,)* .. } => { #(#statements;)* })
}

// `visit` and `lend` both name the field's type, so that a type which cannot be visited gives one error, at the field.

fn visit(Field { name, binding, ty, role, .. }: &Field) -> TokenStream {
    let method = match role {
        Role::Buffer => quote!(buffer),
        Role::UnsavedBuffer => quote!(unsaved_buffer),
        Role::Plain | Role::Skipped => quote!(field),
    };
    quote!(__visitor.#method::<#ty>(#name, #binding))
}

fn lend(Field { binding, ty, .. }: &Field) -> TokenStream {
    quote!(<#ty as ::wengert::__derive::Visit>::lend(#binding, __lent))
}

/// Requires the type of each generic field to be visitable. A recursive field is left out, because its bound would
/// depend on itself.
fn bounded_generics(input: &DeriveInput, variants: &[Variant]) -> Generics {
    let is_parameter = |word: &Ident| input.generics.type_params().any(|parameter| parameter.ident == *word);
    let is_own = |word: &Ident| *word == input.ident || word == "Self";
    let mut generics = input.generics.clone();
    for Field { ty, .. } in variants.iter().flat_map(|variant| &variant.fields) {
        if mentions(ty.to_token_stream(), &is_parameter) && !mentions(ty.to_token_stream(), &is_own) {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: ::wengert::__derive::Visit));
        }
    }
    generics
}

fn mentions(tokens: TokenStream, wanted: &dyn Fn(&Ident) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => wanted(&word),
        TokenTree::Group(group) => mentions(group.stream(), wanted),
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_is_refused_with_the_remedy() {
        for (item, message) in [
            ("struct A { #[module(bufer)] x: Tensor }", "expected `#[module(buffer)]`"),
            ("struct A { #[module()] x: Tensor }", "expected `#[module(buffer)]`"),
            ("struct A { #[module(persistent = false)] x: Tensor }", "expected `#[module(buffer)]`"),
            ("struct A { #[module(buffer, skip)] x: Tensor }", "expected `#[module(buffer)]`"),
            ("struct A { #[module(buffer)] #[module(skip)] x: Tensor }", "only one"),
            ("#[module(skip)] struct A { x: Tensor }", "belongs on a field"),
            ("enum A { #[module(skip)] B(Tensor) }", "belongs on a field"),
            (r#"struct A { x: Tensor, #[module(rename = "x")] y: Tensor }"#, "two fields are named `x`"),
            (r#"struct A { #[module(rename = "")] x: Tensor }"#, "cannot be empty"),
            ("union A { x: u8 }", "not a union"),
        ] {
            let error = expand(&syn::parse_str(item).unwrap()).unwrap_err().to_string();
            assert!(error.contains(message), "{item}: {error}");
        }
    }
}
