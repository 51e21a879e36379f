//! The rectifier with a trained slope.

use crate::internal::*;

layer_options! {
    /// Options of [`Prelu::new_with`].
    PreluOptions {
        /// The slope at the start; 0.25 by default.
        init: f64 = 0.25;
    }
}

/// Multiplies negative elements by a trained slope: one for all, or one for each channel in dim 1.
///
/// ```
/// # use wengert::prelude::*;
/// assert_eq!(nn::Prelu::new(1)?.forward(&Tensor::new([-4.0f32, 4.0]))?, Tensor::new([-1.0f32, 4.0]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Prelu {
    weight: Tensor,
}

impl Prelu {
    /// A layer with this many slopes: 1, or the number of channels.
    pub fn new(slopes: usize) -> Result<Self> {
        Self::new_with(slopes, PreluOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(slopes: usize, options: PreluOptions) -> Result<Self> {
        named("Prelu", || Ok(Self { weight: options.maker()?.full(&[slopes], options.init)? }))
    }

    /// The slopes.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }
}

impl Layer for Prelu {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        observed(self, x.prelu(&self.weight).map_err(in_call("Prelu")))
    }
}
