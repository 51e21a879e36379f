//! Layers in a row.

use super::function::{Function, WithModule};
use crate::AnyLayer;
use crate::internal::*;
use crate::layer::boxed;
use crate::visit::Visit;
use wengert_core::in_layer;

/// Layers and functions that are applied in order. As in PyTorch, each step is named by its index, and functions take
/// up an index too.
///
/// A layer of your own must be `Clone + Send + Sync` to be added.
///
/// ```
/// # use wengert::prelude::*;
/// let model = nn::Sequential::new()
///     .then(nn::Conv2d::new(1, 4, 3)?)
///     .then_fn(|x| x.relu()?.flatten(1..))
///     .then(nn::Linear::new(144, 10)?);
/// assert_eq!(model.forward(&Tensor::ones([5, 1, 8, 8], DType::F32)?)?.shape(), [5, 10]);
/// assert!(model.state_dict().keys().eq(["0.weight", "0.bias", "2.weight", "2.bias"]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default, Module)]
pub struct Sequential(Vec<Box<dyn AnyLayer>>);

impl Sequential {
    /// An empty sequence, which returns its input unchanged.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer at the end.
    #[doc(alias = "append", alias = "add")]
    #[must_use]
    pub fn then(mut self, layer: impl Layer + Clone + Send + Sync + 'static) -> Self {
        self.0.push(boxed(layer));
        self
    }

    /// Adds a function at the end, in the place of a layer without parameters.
    ///
    /// Use [`then_with_module`](Self::then_with_module) for a closure that needs a module. `forward` returns an error
    /// if the closure captures a parameter that would be left out of training, or a layer that `eval` did not switch to
    /// evaluation.
    #[doc(alias = "ReLU", alias = "Flatten", alias = "MaxPool2d", alias = "Identity")]
    #[must_use]
    pub fn then_fn(self, function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.then(Function::new(function))
    }

    /// Adds a step that holds `module`, and calls `function` with it. The module is trained, saved and moved with the
    /// other steps, and is named by the step's index. It may be anything that can be a field of a module, such as a
    /// tuple of layers.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let model = nn::Sequential::new()
    ///     .then_with_module(nn::Linear::new(4, 4)?, |linear, x| linear.forward(x)?.relu()?.add(x))
    ///     .then_with_module(nn::Gru::new(4, 2)?, |gru, x| Ok(gru.forward(x, None)?.0));
    /// assert_eq!(model.forward(&Tensor::ones([5, 4], DType::F32)?)?.shape(), [5, 2]);
    /// assert!(model.state_dict().keys().take(3).eq(["0.weight", "0.bias", "1.weight_ih_l0"]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "Residual", alias = "Lambda")]
    #[must_use]
    pub fn then_with_module<M: Visit + Clone + Send + Sync + 'static>(
        self,
        module: M,
        function: impl Fn(&M, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        self.then(WithModule::new(module, function))
    }

    /// The layers and functions, in order.
    pub fn layers(&self) -> &[Box<dyn AnyLayer>] {
        &self.0
    }

    /// The layers and functions, to change or replace some.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mut model = nn::Sequential::new().then(nn::Linear::new(8, 4)?).then(nn::Linear::new(4, 1000)?);
    /// model.layers()[0].requires_grad_(false)?;
    /// model.layers_mut()[1] = Box::new(nn::Linear::new(4, 2)?);
    /// assert_eq!(model.forward(&Tensor::ones([8], DType::F32)?)?.shape(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn layers_mut(&mut self) -> &mut [Box<dyn AnyLayer>] {
        &mut self.0
    }

    /// Inserts `layer` at `position`. The later layers shift up by one index, which changes their parameter names.
    pub fn insert(&mut self, position: usize, layer: impl Layer + Clone + Send + Sync + 'static) -> Result<()> {
        let len = self.0.len();
        ensure!(position <= len, Index, "Sequential::insert: position {position} is past the end of {len} layers");
        self.0.insert(position, boxed(layer));
        Ok(())
    }

    /// Removes and returns the layer at `position`, if there is one. The later layers shift down by one index.
    #[doc(alias = "pop")]
    pub fn remove(&mut self, position: usize) -> Option<Box<dyn AnyLayer>> {
        (position < self.0.len()).then(|| self.0.remove(position))
    }
}

impl Layer for Sequential {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let mut x = x.clone();
        for (position, layer) in self.0.iter().enumerate() {
            let y = match layer.downcast_ref::<Function>() {
                Some(function) => function.forward_inside(self, &x),
                None => layer.forward_for_caller(&x),
            };
            x = y.map_err(|error| in_layer(error, position))?;
        }
        observed(self, Ok(x))
    }
}

impl<L: Layer + Clone + Send + Sync + 'static> FromIterator<L> for Sequential {
    fn from_iter<I: IntoIterator<Item = L>>(layers: I) -> Self {
        layers.into_iter().fold(Self::new(), Self::then)
    }
}

/// Shows the [`summary`](Module::summary).
impl std::fmt::Debug for Sequential {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.summary())
    }
}
