//! Modules that map one tensor to another, and boxes of them.

use crate::Module;
use std::any::Any;
use wengert_core::Result;
use wengert_ops::raw::Place;
use wengert_ops::{Tensor, Tree};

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

/// Any layer that is `Clone + Send + Sync`. This trait is implemented automatically.
///
/// Unlike a `Box<dyn Layer>`, a `Box<dyn AnyLayer>` can be cloned, shared among threads and downcast. So a model that
/// holds one still has [`deep_copy`](Module::deep_copy).
///
/// ```
/// # use wengert::prelude::*;
/// let layers: Vec<Box<dyn nn::AnyLayer>> = vec![Box::new(nn::Linear::new(4, 2)?), Box::new(nn::Dropout::new(0.1)?)];
/// let copy = layers.deep_copy()?;
/// assert_eq!(copy[0].downcast_ref::<nn::Linear>().unwrap().weight().shape(), [2, 4]);
/// # Ok::<(), Error>(())
/// ```
pub trait AnyLayer: Layer + Any + Send + Sync + sealed::Boxed {}

impl<L: Layer + Clone + Any + Send + Sync> AnyLayer for L {}

mod sealed {
    use super::*;

    pub trait Boxed {
        fn clone_box(&self) -> Box<dyn AnyLayer>;

        /// `forward` with `#[track_caller]`, which `forward` itself loses when it is called through `dyn`.
        #[track_caller]
        fn forward_for_caller(&self, x: &Tensor) -> Result<Tensor>;
    }
}

impl<L: Layer + Clone + Any + Send + Sync> sealed::Boxed for L {
    fn clone_box(&self) -> Box<dyn AnyLayer> {
        Box::new(self.clone())
    }

    fn forward_for_caller(&self, x: &Tensor) -> Result<Tensor> {
        crate::capture::observed(self, self.forward(x))
    }
}

/// Boxes `layer`. A layer that is already boxed is not boxed again, since that would hide it from a downcast.
pub(crate) fn boxed(layer: impl AnyLayer) -> Box<dyn AnyLayer> {
    let outer: Box<dyn AnyLayer> = Box::new(layer);
    if outer.downcast_ref::<Box<dyn AnyLayer>>().is_none() {
        return outer;
    }
    *(outer as Box<dyn Any>).downcast().expect("its type has been checked")
}

impl Clone for Box<dyn AnyLayer> {
    fn clone(&self) -> Self {
        (**self).clone_box()
    }
}

impl Tree for Box<dyn AnyLayer> {
    fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>) {
        crate::tree::tree_places(self, places);
    }

    fn describe(&self, text: &mut String) {
        crate::tree::describe_tree(self, text);
    }
}

/// Shows the [`summary`](Module::summary).
impl std::fmt::Debug for dyn AnyLayer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.summary())
    }
}

impl dyn AnyLayer {
    /// The layer, if it is an `L`.
    pub fn downcast_ref<L: AnyLayer>(&self) -> Option<&L> {
        (self as &dyn Any).downcast_ref()
    }

    /// The layer, to change, if it is an `L`.
    pub fn downcast_mut<L: AnyLayer>(&mut self) -> Option<&mut L> {
        (self as &mut dyn Any).downcast_mut()
    }
}
