//! The two traits of models.

use crate::visit::{Role, Visit, Visitor};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fmt::Display;
use wengert_core::Result;
use wengert_ops::Tensor;

/// Something that owns parameters. Implement it with `#[derive(Module)]`, on a struct or an enum.
///
/// ```
/// # use wengert::prelude::*;
/// #[derive(Module)]
/// struct Net {
///     layers: Vec<nn::Linear>,
///     gain: Tensor,
///     #[module(buffer)]
///     mean: Tensor,
///     #[module(skip)]
///     activation: fn(&Tensor) -> Result<Tensor>,
///     classes: usize,
/// }
///
/// let net = Net {
///     layers: vec![nn::Linear::new(4, 3)?],
///     gain: Tensor::new(1.0f32).with_grad(),
///     mean: Tensor::zeros([4], DType::F32)?,
///     activation: Tensor::relu,
///     classes: 3,
/// };
/// let names: Vec<String> = net.named_parameters().into_iter().map(|(name, _)| name).collect();
/// assert_eq!(names, ["layers.0.weight", "layers.0.bias", "gain"]);
/// assert_eq!(net.named_buffers()[0].0, "mean");
/// # Ok::<(), Error>(())
/// ```
///
/// | A field that is | Gives |
/// |---|---|
/// | a `Tensor` | a parameter, which is trained if it was made [`with_grad`](Tensor::with_grad) |
/// | a module, also a `Box<dyn Layer>` | its parameters and buffers, as `field.name` |
/// | a `Vec`, `VecDeque`, array, tuple or `BTreeMap` | those of each entry, as `field.0` or `field.key` |
/// | an `Option` or a `Box` | those of what it holds |
/// | a number, `bool`, string, `DType` or `Device` | nothing |
/// | marked `#[module(buffer)]` | buffers: tensors that belong to the module's state but are not trained |
/// | marked `#[module(skip)]` | nothing, whatever its type |
///
/// An enum gives the fields of its present variant, without the variant's name. Unnamed fields are named by position,
/// except that a lone one, as in `struct Head(nn::Linear)`, adds nothing to the names.
///
/// A field of any other type is a compile error, so a parameter is never left out by accident:
///
/// ```compile_fail,E0277
/// # use wengert::prelude::*;
/// struct Block(nn::Linear); // It lacks the derive.
///
/// #[derive(Module)]
/// struct Net {
///     blocks: Vec<Block>,
/// }
/// ```
pub trait Module: Visit {
    /// Handles on the parameters, frozen ones included, in the order of the fields. A tensor that is held in several
    /// places is listed once.
    fn parameters(&self) -> Vec<Tensor> {
        distinct(self, Role::Parameter, |_, tensor| tensor.clone())
    }

    /// The [`parameters`](Self::parameters) with their dotted names. A tied one has the name of its first place.
    fn named_parameters(&self) -> Vec<(String, Tensor)> {
        distinct(self, Role::Parameter, |name, tensor| (name.to_owned(), tensor.clone()))
    }

    /// Handles on the tensors that are marked `#[module(buffer)]`, with their dotted names.
    fn named_buffers(&self) -> Vec<(String, Tensor)> {
        distinct(self, Role::Buffer, |name, tensor| (name.to_owned(), tensor.clone()))
    }

    /// Forgets the gradient of each parameter.
    fn zero_grad(&self) {
        self.parameters().iter().for_each(Tensor::zero_grad);
    }
}

/// One `item` for each distinct tensor of `module` in the `wanted` role.
fn distinct<T>(module: &(impl Visit + ?Sized), wanted: Role, item: impl Fn(&str, &Tensor) -> T) -> Vec<T> {
    let (mut seen, mut items) = (HashSet::new(), Vec::new());
    Visitor::walk(module, |name, role, tensor| {
        if role == wanted && seen.insert(tensor.id()) {
            items.push(item(name, tensor));
        }
    });
    items
}

impl<M: Module + ?Sized> Module for Box<M> {}
impl<M: Module> Module for Option<M> {}
impl<M: Module> Module for [M] {}
impl<M: Module, const N: usize> Module for [M; N] {}
impl<M: Module> Module for Vec<M> {}
impl<M: Module> Module for VecDeque<M> {}
impl<K: Display, M: Module> Module for BTreeMap<K, M> {}

/// A module that maps one tensor to another. A module with other inputs or outputs has a `forward` method of its own.
///
/// ```
/// # use wengert::prelude::*;
/// #[derive(Module)]
/// struct Residual<L>(L);
///
/// impl<L: Layer> Layer for Residual<L> {
///     fn forward(&self, x: &Tensor) -> Result<Tensor> {
///         self.0.forward(x)?.relu()?.add(x)
///     }
/// }
///
/// let layers: [Box<dyn Layer>; 2] = [Box::new(Residual(nn::Linear::new(4, 4)?)), Box::new(nn::Linear::new(4, 2)?)];
/// let y = layers.iter().try_fold(Tensor::ones([5, 4], DType::F32)?, |x, layer| layer.forward(&x))?;
/// assert_eq!((y.shape(), layers.parameters().len()), (&[5, 2][..], 4));
/// # Ok::<(), Error>(())
/// ```
pub trait Layer: Module {
    /// Applies the layer to `x`.
    fn forward(&self, x: &Tensor) -> Result<Tensor>;
}

impl<L: Layer + ?Sized> Layer for Box<L> {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        L::forward(self, x)
    }
}
