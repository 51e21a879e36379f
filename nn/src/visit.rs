//! The walk over a module's tensors, on which every method of `Module` is built.
//!
//! Only the derive and this file implement [`Visit`], so it can gain other walks without breaking a user's code. It is
//! apart from `Module` so that tensors and numbers can be fields without gaining a module's methods.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{Display, Write};
use std::marker::PhantomData;
use std::path::PathBuf;
use wengert_core::{DType, Device, Scalar, bf16, f16};
use wengert_ops::Tensor;

/// A type that can be a field of a module.
///
/// There is no fallback for unknown types: one of them might hold parameters, which would then never be trained.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a module",
    label = "neither a module, a tensor nor plain data",
    note = "put `#[derive(Module)]` on the type, or `#[module(skip)]` on the field if it holds no parameters",
    note = "a field may hold modules in a `Vec`, `VecDeque`, array, tuple, `BTreeMap`, `Option` or `Box`"
)]
pub trait Visit {
    /// Shows `visitor` each tensor inside, in the order of the fields.
    fn visit(&self, visitor: &mut Visitor<'_>);
}

/// What a tensor is to its module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Parameter,
    Buffer,
}

/// Keeps the name and the role of the place that a walk has reached.
pub struct Visitor<'a> {
    name: String,
    role: Role,
    found: &'a mut dyn FnMut(&str, Role, &Tensor),
}

impl Visitor<'_> {
    /// Calls `found` for each place in `root` that holds a tensor.
    pub(crate) fn walk(root: &(impl Visit + ?Sized), mut found: impl FnMut(&str, Role, &Tensor)) {
        root.visit(&mut Visitor { name: String::new(), role: Role::Parameter, found: &mut found });
    }

    /// Visits a field. An empty `name` adds nothing to the names of its tensors.
    pub fn field<T: Visit + ?Sized>(&mut self, name: &str, field: &T) {
        if name.is_empty() { field.visit(self) } else { self.entry(name, field) }
    }

    /// Visits a field whose tensors are all buffers.
    pub fn buffer<T: Visit + ?Sized>(&mut self, name: &str, field: &T) {
        let outer = std::mem::replace(&mut self.role, Role::Buffer);
        self.field(name, field);
        self.role = outer;
    }

    fn entry(&mut self, key: impl Display, entry: &(impl Visit + ?Sized)) {
        let outer = self.name.len();
        let dot = if outer == 0 { "" } else { "." };
        write!(self.name, "{dot}{key}").expect("a string takes any text");
        entry.visit(self);
        self.name.truncate(outer);
    }
}

impl Visit for Tensor {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        (visitor.found)(&visitor.name, visitor.role, self);
    }
}

impl<T: Visit + ?Sized> Visit for Box<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        T::visit(self, visitor);
    }
}

impl<T: Visit> Visit for Option<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|inner| inner.visit(visitor));
    }
}

impl<K: Display, T: Visit> Visit for BTreeMap<K, T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|(key, entry)| visitor.entry(key, entry));
    }
}

macro_rules! lists {
    ($($list:ty $(where $len:ident)?),*) => {$(
        impl<T: Visit $(, const $len: usize)?> Visit for $list {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                self.iter().enumerate().for_each(|(position, entry)| visitor.entry(position, entry));
            }
        }
    )*};
}

lists!([T], [T; N] where N, Vec<T>, VecDeque<T>);

macro_rules! tuples {
    ($(($($position:tt $type:ident),+))*) => {$(
        impl<$($type: Visit),+> Visit for ($($type,)+) {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                $(visitor.entry($position, &self.$position);)+
            }
        }
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));

macro_rules! plain_data {
    ($($type:ty),*) => {$(
        impl Visit for $type {
            fn visit(&self, _: &mut Visitor<'_>) {}
        }
    )*};
}

plain_data!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f16, bf16, f32, f64);
plain_data!((), bool, char, &str, String, PathBuf, DType, Device, Scalar);

impl<T: ?Sized> Visit for PhantomData<T> {
    fn visit(&self, _: &mut Visitor<'_>) {}
}
