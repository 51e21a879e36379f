//! Reads fields and their `#[module(…)]` attributes.

use proc_macro2::Ident;
use quote::format_ident;
use syn::ext::IdentExt;
use syn::{Attribute, Error, Fields, LitBool, LitStr, Member, Result, Type};

/// What a field's attribute makes of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    Buffer,
    UnsavedBuffer,
    Skipped,
}

/// A field that is visited.
pub(crate) struct Field<'a> {
    pub member: Member,
    /// The variable that binds the field in a match arm.
    pub binding: Ident,
    /// The field's part of the dotted names of its tensors.
    pub name: String,
    pub ty: &'a Type,
    pub role: Role,
}

/// The fields that are not skipped, in order.
pub(crate) fn visited(fields: &Fields) -> Result<Vec<Field<'_>>> {
    let mut visited = Vec::new();
    for (position, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let name = match &field.ident {
            Some(name) => name.unraw().to_string(),
            None if fields.len() == 1 => String::new(),
            None => position.to_string(),
        };
        let (role, renamed) = read_attribute(&field.attrs)?;
        let name = renamed.unwrap_or(name);
        if role != Role::Skipped {
            if visited.iter().any(|earlier: &Field| earlier.name == name) {
                return Err(Error::new_spanned(field, format!("two fields are named `{name}` in the module's state")));
            }
            visited.push(Field { member, binding: format_ident!("__field{position}"), name, ty: &field.ty, role });
        }
    }
    Ok(visited)
}

/// An attribute on a type or a variant would do nothing, so it is an error.
pub(crate) fn refuse_attribute(attributes: &[Attribute]) -> Result<()> {
    match ours(attributes).next() {
        Some(attribute) => Err(Error::new_spanned(attribute, "`#[module(…)]` belongs on a field")),
        None => Ok(()),
    }
}

/// A field's role, and its new name if it has a `rename`.
fn read_attribute(attributes: &[Attribute]) -> Result<(Role, Option<String>)> {
    let mut attributes = ours(attributes);
    let Some(attribute) = attributes.next() else { return Ok((Role::Plain, None)) };
    if let Some(second) = attributes.next() {
        return Err(Error::new_spanned(second, "a field takes only one `#[module(…)]`"));
    }
    let (mut role, mut name) = (Role::Plain, None);
    let parsed = attribute.parse_nested_meta(|word| {
        role = match role {
            _ if word.path.is_ident("rename") && name.is_none() => {
                name = Some(word.value()?.parse::<LitStr>()?.value());
                role
            }
            Role::Plain if word.path.is_ident("skip") => Role::Skipped,
            Role::Plain if word.path.is_ident("buffer") => Role::Buffer,
            Role::Buffer if word.path.is_ident("persistent") => {
                if word.value()?.parse::<LitBool>()?.value {
                    Role::Buffer
                } else {
                    Role::UnsavedBuffer
                }
            }
            _ => return Err(word.error("unknown")),
        };
        Ok(())
    });
    if parsed.is_err() || (role == Role::Plain && name.is_none()) {
        let message = "expected `#[module(buffer)]`, `#[module(buffer, persistent = false)]`, \
            `#[module(rename = \"name\")]` or `#[module(skip)]`";
        return Err(Error::new_spanned(attribute, message));
    }
    if name.as_deref() == Some("") {
        return Err(Error::new_spanned(attribute, "a field's name cannot be empty"));
    }
    Ok((role, name))
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("module"))
}
