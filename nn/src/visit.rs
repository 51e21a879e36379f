//! The walk over a module's tensors, on which every method of `Module` is built.
//!
//! Only the derive and this crate implement [`Visit`], so it can gain other walks without breaking a user's code. It is
//! separate from `Module` so that tensors and numbers can be fields without gaining a module's methods.

use crate::Mode;
use crate::capture::Identity;
use crate::weight::Weight;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::{Debug, Display, Write};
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
    /// Passes each field to `visitor`, in the order of declaration.
    fn visit_fields(&self, visitor: &mut Visitor<'_>);

    /// Pushes a mutable reference to each tensor inside, in the same order, so that the tensor can be replaced.
    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>);
}

/// Mutable references to a module's tensors.
#[derive(Default)]
pub struct Lent<'a> {
    pub(crate) tensors: Vec<&'a mut Tensor>,
    /// If this is `Some`, each weight of a built-in layer comes here whole, and its tensors are left out.
    pub(crate) weights: Option<Vec<&'a mut Weight>>,
}

impl<'a> Extend<&'a mut Tensor> for Lent<'a> {
    fn extend<I: IntoIterator<Item = &'a mut Tensor>>(&mut self, tensors: I) {
        self.tensors.extend(tensors);
    }
}

/// The tensors of `module`, in the order of its `places`.
pub fn lend_tensors(module: &mut (impl Visit + ?Sized)) -> Vec<&mut Tensor> {
    let mut lent = Lent::default();
    module.lend(&mut lent);
    lent.tensors
}

/// What a tensor is to its module. If the enclosing fields give it several roles, the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A tensor that is trained.
    Parameter,
    /// A tensor that is not trained.
    Buffer,
    /// A running mean or variance. If it is a 16-bit float, a state dict holds its `f32` master copy.
    Statistic,
    /// A buffer that is left out of the state dict.
    UnsavedBuffer,
}

/// What loading does if a state dict has no entry for a tensor, as when the state was saved before the tensor was added
/// to its module.
#[derive(Clone, Debug, Default)]
pub enum Fallback {
    /// Report the entry as missing.
    #[default]
    None,
    /// Keep the tensor's present value.
    Keep,
    /// Load the entry of another tensor of the same module.
    Entry(String),
}

/// An item that a walk reports.
pub(crate) enum Found<'a> {
    /// The start of a module, with the name of its type.
    Module(&'static str),
    /// The start of something that may report its output.
    Layer(Identity),
    /// The start of a weight, whose tensors follow.
    Weight(&'a Weight),
    Tensor(Role, &'a Tensor, Fallback),
    Mode(&'a Mode),
    /// Plain data, or `None` for a field that is skipped.
    Setting(Option<&'a dyn Debug>),
}

/// Calls `found` for each module, tensor, mode and setting in `root`, with its dotted name.
pub(crate) fn walk(root: &(impl Visit + ?Sized), mut found: impl FnMut(&str, Found)) {
    root.visit_fields(&mut Visitor { name: String::new(), role: Role::Parameter, found: &mut found });
}

/// A place that holds a tensor. A tied tensor has several.
pub(crate) struct Place {
    pub name: String,
    pub role: Role,
    pub tensor: Tensor,
    /// A [`Fallback::Entry`] here holds the full dotted name.
    pub fallback: Fallback,
}

/// The places in `root`, in the order of [`Visit::lend`].
pub(crate) fn places(root: &(impl Visit + ?Sized)) -> Vec<Place> {
    let mut places = Vec::new();
    walk(root, |name, found| {
        if let Found::Tensor(role, tensor, fallback) = found {
            places.push(Place { name: name.to_owned(), role, tensor: tensor.clone(), fallback });
        }
    });
    places
}

/// Keeps the name and the role of the place that a walk has reached.
pub struct Visitor<'a> {
    name: String,
    role: Role,
    found: &'a mut dyn FnMut(&str, Found),
}

impl Visitor<'_> {
    /// Says that the fields that follow are those of `module`, whose type has this name.
    pub fn module<M>(&mut self, title: &'static str, module: &M) {
        self.report(Found::Module(title));
        self.report(Found::Layer(Identity::of(module)));
    }

    pub(crate) fn report(&mut self, found: Found) {
        (self.found)(&self.name, found);
    }

    /// Visits `entry` as a neighbour of the present field. `name` makes its name from the field's.
    pub(crate) fn beside(&mut self, name: impl FnOnce(&str) -> String, entry: &(impl Visit + ?Sized)) {
        let own = self.name.split_off(self.name.rfind('.').map_or(0, |dot| dot + 1));
        let outer = self.name.len();
        self.name += &name(&own);
        entry.visit_fields(self);
        self.name.replace_range(outer.., &own);
    }

    /// Reports plain data that the module's behaviour may depend on, or `None` for data that cannot be shown.
    pub fn setting(&mut self, setting: Option<&dyn Debug>) {
        (self.found)(&self.name, Found::Setting(setting));
    }

    /// Visits a field. An empty `name` adds nothing to the names of its tensors.
    pub fn field<T: Visit + ?Sized>(&mut self, name: &str, field: &T) {
        if name.is_empty() { field.visit_fields(self) } else { self.entry(name, field) }
    }

    /// Visits a field whose tensors are all buffers.
    pub fn buffer<T: Visit + ?Sized>(&mut self, name: &str, field: &T) {
        self.in_role(Role::Buffer, name, field);
    }

    /// Visits a field whose tensors are all buffers that are not saved.
    pub fn unsaved_buffer<T: Visit + ?Sized>(&mut self, name: &str, field: &T) {
        self.in_role(Role::UnsavedBuffer, name, field);
    }

    /// Visits a tensor that has at least this role.
    pub fn tensor(&mut self, role: Role, name: &str, tensor: &Tensor, fallback: &Fallback) {
        let full = |name: &str| if self.name.is_empty() { name.to_owned() } else { format!("{}.{name}", self.name) };
        let fallback =
            if let Fallback::Entry(other) = fallback { Fallback::Entry(full(other)) } else { fallback.clone() };
        (self.found)(&full(name), Found::Tensor(self.role.max(role), tensor, fallback));
    }

    /// Visits a field whose tensors have at least this role.
    fn in_role(&mut self, role: Role, name: &str, field: &(impl Visit + ?Sized)) {
        let outer = self.role;
        self.role = outer.max(role);
        self.field(name, field);
        self.role = outer;
    }

    pub(crate) fn entry(&mut self, key: impl Display, entry: &(impl Visit + ?Sized)) {
        let outer = self.name.len();
        let dot = if outer == 0 { "" } else { "." };
        write!(self.name, "{dot}{key}").expect("a string takes any text");
        entry.visit_fields(self);
        self.name.truncate(outer);
    }
}

impl Visit for Tensor {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        (visitor.found)(&visitor.name, Found::Tensor(visitor.role, self, Fallback::None));
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        lent.tensors.push(self);
    }
}

/// A buffer that keeps its value when a state dict lacks it.
#[derive(Clone, Debug)]
pub(crate) struct OptionalBuffer(pub Tensor);

/// A buffer that holds a running mean or variance.
#[derive(Clone, Debug)]
pub(crate) struct Statistic(pub Tensor);

macro_rules! buffers {
    ($($buffer:ident: $role:ident, $fallback:ident;)*) => {$(
        impl Visit for $buffer {
            fn visit_fields(&self, visitor: &mut Visitor<'_>) {
                let role = visitor.role.max(Role::$role);
                (visitor.found)(&visitor.name, Found::Tensor(role, &self.0, Fallback::$fallback));
            }

            fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
                self.0.lend(lent);
            }
        }
    )*};
}

buffers! {
    OptionalBuffer: Buffer, Keep;
    Statistic: Statistic, None;
}

impl Visit for Mode {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        (visitor.found)(&visitor.name, Found::Mode(self));
    }

    fn lend<'a>(&'a mut self, _: &mut Lent<'a>) {}
}

impl<T: Visit + ?Sized> Visit for Box<T> {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        T::visit_fields(self, visitor);
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        T::lend(self, lent);
    }
}

impl<T: Visit> Visit for Option<T> {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|inner| inner.visit_fields(visitor));
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        self.iter_mut().for_each(|inner| inner.lend(lent));
    }
}

impl<K: Display, T: Visit> Visit for BTreeMap<K, T> {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|(key, entry)| visitor.entry(key, entry));
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        self.values_mut().for_each(|entry| entry.lend(lent));
    }
}

macro_rules! lists {
    ($($list:ty $(where $len:ident)?),*) => {$(
        impl<T: Visit $(, const $len: usize)?> Visit for $list {
            fn visit_fields(&self, visitor: &mut Visitor<'_>) {
                self.iter().enumerate().for_each(|(position, entry)| visitor.entry(position, entry));
            }

            fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
                self.iter_mut().for_each(|entry| entry.lend(lent));
            }
        }
    )*};
}

lists!([T], [T; N] where N, Vec<T>, VecDeque<T>);

macro_rules! tuples {
    ($(($($position:tt $type:ident),+))*) => {$(
        impl<$($type: Visit),+> Visit for ($($type,)+) {
            fn visit_fields(&self, visitor: &mut Visitor<'_>) {
                $(visitor.entry($position, &self.$position);)+
            }

            fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
                $(self.$position.lend(lent);)+
            }
        }
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));

/// Plain data of any type, as a field of a built-in layer.
#[derive(Clone, Debug)]
pub(crate) struct Setting<T>(pub T);

impl<T: Debug> Visit for Setting<T> {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        visitor.setting(Some(&self.0));
    }

    fn lend<'a>(&'a mut self, _: &mut Lent<'a>) {}
}

macro_rules! plain_data {
    ($($type:ty $(where $parameter:ident)?),*) => {$(
        impl$(<$parameter: ?Sized>)? Visit for $type {
            fn visit_fields(&self, visitor: &mut Visitor<'_>) {
                visitor.setting(Some(self));
            }

            fn lend<'a>(&'a mut self, _: &mut Lent<'a>) {}
        }
    )*};
}

plain_data!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f16, bf16, f32, f64);
plain_data!((), bool, char, &str, String, PathBuf, DType, Device, Scalar, PhantomData<T> where T);
