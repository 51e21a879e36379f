//! Transposed convolutions.

use super::convolution::{Filter, check_weight, convolutions, per_dim};
use crate::construct::check_bias;
use crate::internal::*;

layer_options! {
    /// Options of [`ConvTranspose2d::new_with`] and the other transposed convolutions. A size is one number, or one for
    /// each spatial dim.
    ConvTransposeOptions {
        /// The distance in the output between neighbours of the input; 1 by default.
        stride: Vec<i64> = vec![1], from |stride: impl IntoShape| stride.signed().to_vec();
        /// How much is cut from both ends of the output; 0 by default.
        padding: Vec<i64> = vec![0], from |padding: impl IntoShape| padding.signed().to_vec();
        /// The size added to the end of each spatial dim of the output; 0 by default. It must be less than the stride
        /// or the dilation.
        output_padding: Vec<i64> = vec![0], from |padding: impl IntoShape| padding.signed().to_vec();
        /// The distance between the taps of the kernel; 1 by default.
        dilation: Vec<i64> = vec![1], from |dilation: impl IntoShape| dilation.signed().to_vec();
        /// Into how many groups the channels are split, each convolved by itself; 1 by default.
        groups: usize = 1;
        /// Whether the layer adds a bias; it does by default.
        bias: bool = true;
    }
}

/// A transposed convolution of any rank. Its lists have one size for each spatial dim.
#[derive(Clone, Debug, Module)]
struct Transposed {
    weight: Weight,
    bias: Option<Tensor>,
    stride: Vec<i64>,
    padding: Vec<i64>,
    output_padding: Vec<i64>,
    dilation: Vec<i64>,
    groups: usize,
}

impl Transposed {
    fn new(
        rank: usize,
        inputs: usize,
        outputs: usize,
        kernel: Vec<i64>,
        options: ConvTransposeOptions,
    ) -> Result<Self> {
        let filter = Filter { channels: [inputs, outputs], groups: options.groups, kernel };
        let (weight, bias) = filter.draw(options.maker()?, options.bias.then_some(outputs))?;
        Self::from_tensors(rank, weight, bias, options)
    }

    fn from_tensors(rank: usize, weight: Tensor, bias: Option<Tensor>, options: ConvTransposeOptions) -> Result<Self> {
        check_weight(&weight, rank, options.groups)?;
        check_bias(bias.as_ref(), weight.shape()[1].saturating_mul(options.groups))?;
        Ok(Self {
            weight: Weight::new(weight, Usage::Transposed),
            bias,
            stride: per_dim("stride", &options.stride, rank, 1)?,
            padding: per_dim("padding", &options.padding, rank, 0)?,
            output_padding: per_dim("output padding", &options.output_padding, rank, 0)?,
            dilation: per_dim("dilation", &options.dilation, rank, 1)?,
            groups: options.groups,
        })
    }

    /// The input and the options of the op.
    fn operands(&self, x: &Tensor) -> Result<(Tensor, op::ConvTransposeOptions)> {
        let options = op::ConvTransposeOptions::new().stride(&self.stride).dilation(&self.dilation).groups(self.groups);
        let options = options.padding(&self.padding).output_padding(&self.output_padding);
        Ok((x.clone(), options.bias(&self.bias)))
    }

    /// A copy of this layer whose output padding makes the output for `x` have the spatial dims at the end of `size`.
    fn with_output_size(&self, x: &Tensor, size: &[i64]) -> Result<Self> {
        let rank = self.stride.len();
        ensure!(
            x.ndim() > rank && [rank, x.ndim()].contains(&size.len()),
            Shape,
            "the output size {size:?} must be {rank} spatial dims, or a whole shape like the input's {:?}",
            x.shape()
        );
        let extra = |dim: usize| {
            let [stride, padding, dilation] = [&self.stride, &self.padding, &self.dilation].map(|s| i128::from(s[dim]));
            let (len, kernel) = (x.shape()[x.ndim() - rank + dim] as i128, self.weight.stored.shape()[2 + dim] as i128);
            let (least, asked) =
                ((len - 1) * stride + (kernel - 1) * dilation + 1 - 2 * padding, size[size.len() - rank + dim]);
            ensure!(
                (least..least + stride).contains(&asked.into()),
                Shape,
                "a spatial dim of {len} can become {least} to {}, not {asked}",
                least + stride - 1
            );
            Ok((i128::from(asked) - least) as i64)
        };
        Ok(Self { output_padding: (0..rank).map(extra).collect::<Result<_>>()?, ..self.clone() })
    }
}

convolutions! {
    Transposed, ConvTransposeOptions, "`[inputs, outputs / groups, kernel…]`";

    /// The transpose of [`Conv1d`](crate::Conv1d), over `[batch, channels, length]`. The batch may be left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let up = nn::ConvTranspose1d::new_with(4, 2, 3, nn::ConvTranspose1dOptions::new().stride(2))?;
    /// let x = Tensor::ones([4, 5], DType::F32)?;
    /// assert_eq!((up.forward(&x)?.size(-1)?, up.forward_to_size(&x, 12)?.size(-1)?), (11, 12));
    /// # Ok::<(), Error>(())
    /// ```
    ConvTranspose1d(1), ConvTranspose1dOptions => conv_transpose1d_with;

    /// The transpose of [`Conv2d`](crate::Conv2d), over `[batch, channels, height, width]`. The batch may be left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let up = nn::ConvTranspose2d::new_with(16, 3, 2, nn::ConvTranspose2dOptions::new().stride(2))?;
    /// assert_eq!(up.forward(&Tensor::ones([5, 16, 7, 7], DType::F32)?)?.shape(), [5, 3, 14, 14]);
    /// # Ok::<(), Error>(())
    /// ```
    ConvTranspose2d(2), ConvTranspose2dOptions => conv_transpose2d_with;

    /// The transpose of [`Conv3d`](crate::Conv3d), over `[batch, channels, depth, height, width]`. The batch may be
    /// left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let up = nn::ConvTranspose3d::new(2, 1, 3)?;
    /// assert_eq!(up.forward(&Tensor::ones([2, 1, 2, 3], DType::F32)?)?.shape(), [1, 3, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    ConvTranspose3d(3), ConvTranspose3dOptions => conv_transpose3d_with;
}

macro_rules! forward_to_size {
    ($($name:ident),*) => {$(
        impl $name {
            /// As `forward`, but chooses the output padding so that the output has this `size`: either the spatial
            /// sizes, or a full shape that ends in them. With a stride above 1, several output sizes are possible.
            #[doc(alias = "output_size")]
            #[track_caller]
            pub fn forward_to_size(&self, x: &Tensor, size: impl IntoShape) -> Result<Tensor> {
                Self(running(stringify!($name), || self.0.with_output_size(x, &size.signed()))?).forward(x)
            }
        }
    )*};
}

forward_to_size!(ConvTranspose1d, ConvTranspose2d, ConvTranspose3d);
