//! The layer that is linear in each of two inputs.

use crate::internal::*;

layer_options! {
    /// Options of [`Bilinear::new_with`].
    BilinearOptions {
        /// Whether the layer adds a bias; it does by default.
        bias: bool = true;
    }
}

/// `xᵀ · weight[k] · y + bias[k]` for each output `k`, over the last dims of two inputs.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, y) = (Tensor::ones([5, 3], DType::F32)?, Tensor::ones([5, 4], DType::F32)?);
/// assert_eq!(nn::Bilinear::new(3, 4, 2)?.forward(&x, &y)?.shape(), [5, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Bilinear {
    weight: Weight,
    bias: Option<Tensor>,
}

impl Bilinear {
    /// A layer for inputs with `first` and `second` features, whose parameters are drawn uniformly from `±1 / √first`.
    pub fn new(first: usize, second: usize, outputs: usize) -> Result<Self> {
        Self::new_with(first, second, outputs, BilinearOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(first: usize, second: usize, outputs: usize, options: BilinearOptions) -> Result<Self> {
        named("Bilinear", || {
            let maker = options.maker()?;
            let weight = maker.uniform(&[outputs, first, second], first)?.into();
            Ok(Self { weight, bias: when(options.bias, || maker.uniform(&[outputs], first))? })
        })
    }

    weight_and_bias!(&Tensor, "`[outputs, first, second]`", "`[outputs]`");

    /// Applies the layer to two inputs with the same leading dims.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        let options = op::BilinearOptions::new().bias(&self.bias);
        observed(self, running("Bilinear", || x.bilinear_with(y, &*self.weight.get()?, options)))
    }
}
