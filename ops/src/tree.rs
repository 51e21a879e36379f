//! Trees: the collections of tensors that transforms take and give.

use crate::internal::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt::{Debug, Write};

/// A nested collection of tensors, like a JAX pytree, which transforms such as [`vmap`](crate::vmap()) and
/// [`value_and_grad`](crate::gradients::value_and_grad) take and return. A tree is a tensor; a tuple, array, `Vec`,
/// `Option`, `Box` or `BTreeMap` of trees; or a module that is `Clone`.
///
/// Numbers, `bool`, `String` and `()` are trees without tensors, and pass through. For a struct of your own, derive
/// `Clone` and `Module`.
///
/// A tensor that modules hold in several places counts once, so tied weights stay tied. A module's buffers are mapped
/// over, but not differentiated.
#[doc(alias = "pytree")]
#[diagnostic::on_unimplemented(
    message = "a transform cannot take or give `{Self}`",
    label = "not a tree of tensors",
    note = "a tree is a tensor, a tuple, array, `Vec` or `Option` of trees, or a struct with `#[derive(Clone, Module)]`"
)]
pub trait Tree: Clone {
    /// Pushes each place that holds a tensor, in order.
    #[doc(hidden)]
    fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>);

    /// Appends all that can be seen of the tree apart from its tensors: its structure and its plain values.
    #[doc(hidden)]
    fn describe(&self, text: &mut String);

    /// How many places each item has. A tree that is no list is its own only item.
    #[doc(hidden)]
    fn item_sizes(&mut self) -> Vec<usize> {
        vec![places_of(self).len()]
    }
}

/// A place in a tree that holds a tensor.
pub struct Place<'a> {
    /// The tensor, to read or to replace.
    pub tensor: &'a mut Tensor,
    /// What the tensor is to the tree.
    pub kind: LeafKind,
}

/// What a tensor is to its tree.
#[derive(Clone, Copy, PartialEq)]
pub enum LeafKind {
    /// A tensor outside any module. It counts by itself, even if another place holds it too.
    Plain,
    /// A parameter of a module.
    Parameter,
    /// A buffer of a module.
    Buffer,
}

fn places_of(tree: &mut impl Tree) -> Vec<Place<'_>> {
    let mut places = Vec::new();
    tree.places(&mut places);
    places
}

impl Tree for Tensor {
    fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>) {
        places.push(Place { tensor: self, kind: LeafKind::Plain });
    }

    fn describe(&self, text: &mut String) {
        text.push('.');
    }
}

impl<T: Tree> Tree for Box<T> {
    fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>) {
        T::places(self, places);
    }

    fn describe(&self, text: &mut String) {
        T::describe(self, text);
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty: $items:ident, |$own:ident| $entries:expr;)*) => {$(
        impl<T: Tree, $($generics)*> Tree for $list {
            fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>) {
                self.$items().for_each(|item| item.places(places));
            }

            fn describe(&self, text: &mut String) {
                let $own = self;
                for (key, item) in $entries {
                    _ = write!(text, "{key:?}:");
                    item.describe(text);
                }
                text.push(';');
            }

            fn item_sizes(&mut self) -> Vec<usize> {
                self.$items().map(|item| places_of(item).len()).collect()
            }
        }
    )*};
}

lists! {
    [] Vec<T>: iter_mut, |list| list.iter().enumerate();
    [] Option<T>: iter_mut, |option| option.iter().enumerate();
    [const N: usize] [T; N]: iter_mut, |array| array.iter().enumerate();
    [K: Clone + Debug] BTreeMap<K, T>: values_mut, |map| map;
}

macro_rules! tuples {
    ($(($($position:tt $type:ident),+))*) => {$(
        impl<$($type: Tree),+> Tree for ($($type,)+) {
            fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>) {
                $(self.$position.places(places);)+
            }

            fn describe(&self, text: &mut String) {
                $(self.$position.describe(text);)+
            }

            fn item_sizes(&mut self) -> Vec<usize> {
                vec![$(places_of(&mut self.$position).len()),+]
            }
        }
    )*};
}

tuples!((0 A) (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) (0 A, 1 B, 2 C, 3 D, 4 E) (0 A, 1 B, 2 C, 3 D, 4 E, 5 F));

macro_rules! plain_data {
    ($($type:ty),*) => {$(
        impl Tree for $type {
            fn places<'a>(&'a mut self, _: &mut Vec<Place<'a>>) {}

            fn describe(&self, text: &mut String) {
                _ = write!(text, "{self:?},");
            }
        }
    )*};
}

plain_data!((), bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, String);

/// A tree as a list of its distinct tensors.
pub struct Flat<T> {
    tree: T,
    /// In the order of their first places.
    pub tensors: Vec<Tensor>,
    /// Whether each tensor has derivatives: it is a float or complex, and no buffer.
    pub is_variable: Vec<bool>,
    /// For each place, the number of its tensor.
    numbers: Vec<usize>,
}

impl<T: Tree> Flat<T> {
    /// The list of `tree`.
    pub fn of(tree: &T) -> Self {
        let (mut tree, mut tensors, mut is_variable) = (tree.clone(), Vec::new(), Vec::new());
        let mut tied = FxHashMap::default();
        let number = |Place { tensor, kind }: Place| {
            let number =
                if kind == LeafKind::Plain { tensors.len() } else { *tied.entry(tensor.id()).or_insert(tensors.len()) };
            if number == tensors.len() {
                tensors.push(tensor.clone());
                is_variable.push(false);
            }
            is_variable[number] |= kind != LeafKind::Buffer && dtype::is_inexact(tensor.dtype());
            number
        };
        let numbers = places_of(&mut tree).into_iter().map(number).collect();
        Self { tree, tensors, is_variable, numbers }
    }

    /// A text that is equal for trees which differ in nothing that can be seen, apart from their tensors.
    pub fn structure(&self) -> String {
        let mut text =
            if self.numbers.len() > self.tensors.len() { format!("{:?}", self.numbers) } else { String::new() };
        self.tree.describe(&mut text);
        text
    }

    /// This list without its tensors, to [`rebuild`](Self::rebuild) from.
    pub fn emptied(&self) -> Self {
        let blank = crate::raw::without_modes(|| Tensor::new(false));
        let tree = self.rebuild(&vec![blank; self.tensors.len()]);
        Self { tree, tensors: Vec::new(), is_variable: Vec::new(), numbers: self.numbers.clone() }
    }

    /// The tree with other `tensors`.
    pub fn rebuild(&self, tensors: &[Tensor]) -> T {
        let mut tree = self.tree.clone();
        places_of(&mut tree)
            .into_iter()
            .zip(&self.numbers)
            .for_each(|(place, &number)| *place.tensor = tensors[number].clone());
        tree
    }

    /// The tree of these `derivatives`, where `None` is zero. Buffers stay as they are.
    pub(crate) fn of_derivatives(&self, derivatives: &[Option<Tensor>]) -> Result<T> {
        let (mut tree, mut zeros) = (self.tree.clone(), vec![None; derivatives.len()]);
        for (Place { tensor, kind }, &number) in places_of(&mut tree).into_iter().zip(&self.numbers) {
            *tensor = match derivatives[number].as_ref().or(zeros[number].as_ref()) {
                _ if kind == LeafKind::Buffer => continue,
                Some(derivative) => derivative.clone(),
                None => zeros[number].insert(tensor.zeros_like()?).clone(),
            };
        }
        Ok(tree)
    }

    /// What `other`, which errors call `name`, holds in the place of each variable.
    pub(crate) fn counterparts(&self, other: &T, name: &str) -> Result<Vec<Option<Tensor>>> {
        let (mut other, mut found) = (other.clone(), vec![None::<Tensor>; self.tensors.len()]);
        let (sizes, own_sizes) = (other.item_sizes(), self.tree.clone().item_sizes());
        ensure!(sizes == own_sizes, Value, "the items of the {name} have {sizes:?} tensors, not {own_sizes:?}");
        let places = places_of(&mut other).into_iter().zip(&self.numbers);
        for (Place { tensor, .. }, &number) in places.filter(|&(_, &number)| self.is_variable[number]) {
            let (given, own) = (tensor.spec(), self.tensors[number].spec());
            ensure!(given.shape == own.shape, Shape, "the {name} has shape {:?}, not {:?}", given.shape, own.shape);
            let fits = dtype::Kind::of(given.dtype) <= dtype::Kind::of(own.dtype);
            ensure!(fits, DType, "the {name} of a {} tensor cannot be {}", own.dtype, given.dtype);
            let first = found[number].get_or_insert_with(|| tensor.clone());
            ensure!(first.is(tensor), Value, "two weights are tied, so the {name} must hold one tensor for both");
        }
        Ok(found)
    }

    /// The setting of each tensor, given one of the option `name` for the whole tree or one for each item.
    pub(crate) fn spread<S: Copy + PartialEq>(&self, settings: &[S], name: &str) -> Result<Vec<S>> {
        if let &[setting] = settings {
            return Ok(vec![setting; self.tensors.len()]);
        }
        let sizes = self.tree.clone().item_sizes();
        let (given, items) = (settings.len(), sizes.len());
        ensure!(
            given == items,
            Value,
            "`{name}` has {given} entries for {items} items; give one, or one for each item"
        );
        let (mut spread, of_places) =
            (Vec::new(), settings.iter().zip(sizes).flat_map(|(it, size)| std::iter::repeat_n(it, size)));
        for (&setting, &number) in of_places.zip(&self.numbers) {
            if number == spread.len() {
                spread.push(setting);
            }
            ensure!(spread[number] == setting, Value, "`{name}` differs between two items that have a tied weight");
        }
        Ok(spread)
    }
}

/// What the description of a tree has in the place of a value that cannot be seen. `Debug` escapes it everywhere else.
pub const UNDESCRIBED: char = '\0';
