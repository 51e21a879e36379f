//! Convolutions, and what they share with their transposes.

use crate::construct::check_bias;
use crate::internal::*;
use crate::visit::Setting;
use wengert_core::shape;
use wengert_ops::options::{PadMode, Padding};

layer_options! {
    /// Options of [`Conv2d::new_with`] and the other convolutions. A size is one number, or one for each spatial dim.
    ConvOptions {
        /// The distance between the places where the kernel is applied; 1 by default.
        stride: Vec<i64> = vec![1], from |stride: impl IntoShape| stride.signed().to_vec();
        /// The padding around the input: sizes, or [`Padding::Same`]. There is none by default.
        padding: Padding = Padding::Valid, from |padding: impl Into<Padding>| padding.into();
        /// What the padding holds; zeros by default.
        padding_mode: PadMode = PadMode::Constant;
        /// The distance between the taps of the kernel; 1 by default.
        dilation: Vec<i64> = vec![1], from |dilation: impl IntoShape| dilation.signed().to_vec();
        /// Into how many groups the channels are split, each convolved by itself; 1 by default.
        groups: usize = 1;
        /// Whether the layer adds a bias; it does by default.
        bias: bool = true;
    }
}

/// One of `sizes` for each of `rank` dims, refusing any below `least`.
pub(super) fn per_dim(name: &str, sizes: &[i64], rank: usize, least: i64) -> Result<Vec<i64>> {
    ensure!([1, rank].contains(&sizes.len()), Shape, "the {name} must be one number or {rank}, not {sizes:?}");
    ensure!(sizes.iter().all(|&size| size >= least), Value, "the {name} must be at least {least}, not {sizes:?}");
    Ok(sizes.iter().copied().cycle().take(rank).collect())
}

/// The shape of a new weight: `[leading, trailing / groups, kernel…]`, where `channels` is `[leading, trailing]`.
pub(super) struct Filter {
    pub channels: [usize; 2],
    pub groups: usize,
    pub kernel: Vec<i64>,
}

impl Filter {
    /// Draws a weight, and a bias if `bias_size` is given.
    pub(super) fn draw(self, maker: Maker, bias_size: Option<usize>) -> Result<(Tensor, Option<Tensor>)> {
        let Self { channels: [leading, trailing], groups, kernel } = self;
        ensure!(
            groups > 0 && leading.is_multiple_of(groups) && trailing.is_multiple_of(groups),
            Shape,
            "{leading} and {trailing} channels do not both split into {groups} groups"
        );
        let shape: Vec<_> =
            [leading, trailing / groups].into_iter().chain(kernel.iter().map(|&k| k as usize)).collect();
        let fan = shape::checked_numel(&shape[1..])?;
        Ok((maker.uniform(&shape, fan)?, bias_size.map(|size| maker.uniform(&[size], fan)).transpose()?))
    }
}

/// Checks a weight for `rank` spatial dims.
pub(super) fn check_weight(weight: &Tensor, rank: usize, groups: usize) -> Result<()> {
    let shape = weight.shape();
    ensure!(shape.len() == rank + 2, Shape, "the weight must have {} dims, not shape {shape:?}", rank + 2);
    ensure!(
        groups > 0 && shape[0].is_multiple_of(groups),
        Shape,
        "a weight of shape {shape:?} does not split into {groups} groups"
    );
    Ok(())
}

/// A convolution of any rank.
#[derive(Clone, Debug, Module)]
struct Convolution {
    weight: Weight,
    bias: Option<Tensor>,
    op_options: Setting<op::ConvOptions>,
    /// The amounts and the mode of any padding other than zeros, which is applied before the convolution.
    margins: Setting<Option<(Vec<i64>, PadMode)>>,
}

impl Convolution {
    fn new(rank: usize, inputs: usize, outputs: usize, kernel: Vec<i64>, options: ConvOptions) -> Result<Self> {
        let filter = Filter { channels: [outputs, inputs], groups: options.groups, kernel };
        let (weight, bias) = filter.draw(options.maker()?, options.bias.then_some(outputs))?;
        Self::from_tensors(rank, weight, bias, options)
    }

    fn from_tensors(rank: usize, weight: Tensor, bias: Option<Tensor>, options: ConvOptions) -> Result<Self> {
        let ConvOptions { stride, padding, padding_mode, dilation, groups, .. } = options;
        check_weight(&weight, rank, groups)?;
        check_bias(bias.as_ref(), weight.shape()[0])?;
        let (stride, dilation) = (per_dim("stride", &stride, rank, 1)?, per_dim("dilation", &dilation, rank, 1)?);
        let totals: Vec<i64> = match &padding {
            Padding::Same => {
                ensure!(
                    stride.iter().all(|&step| step == 1),
                    Value,
                    "`Padding::Same` needs a stride of 1, not {stride:?}"
                );
                let reach = |(&size, gap): (&usize, &i64)| gap.saturating_mul(size as i64 - 1);
                weight.shape()[2..].iter().zip(&dilation).map(reach).collect()
            }
            Padding::Sizes(sizes) => per_dim("padding", sizes, rank, 0)?.iter().map(|n| n.saturating_mul(2)).collect(),
            _ => Vec::new(),
        };
        let weight = Weight::from(weight);
        let op_options = op::ConvOptions::new().stride(stride).dilation(dilation).groups(groups);
        if padding_mode == PadMode::Constant {
            return Ok(Self { weight, bias, op_options: Setting(op_options.padding(padding)), margins: Setting(None) });
        }
        let amounts = totals.iter().rev().flat_map(|total| [total / 2, total - total / 2]).collect();
        Ok(Self { weight, bias, op_options: Setting(op_options), margins: Setting(Some((amounts, padding_mode))) })
    }

    /// The input and the options of the op.
    #[track_caller]
    fn operands(&self, x: &Tensor) -> Result<(Tensor, op::ConvOptions)> {
        let x = match &self.margins.0 {
            Some((amounts, mode)) => x.pad_with(amounts, op::PadOptions::new().mode(*mode))?,
            None => x.clone(),
        };
        Ok((x, self.op_options.0.clone().bias(&self.bias)))
    }
}

/// Defines a layer of each rank around `$general`, which has `new`, `from_tensors` and `operands`.
macro_rules! convolutions {
    ($general:ident, $general_options:ident, $weight:literal;
     $($(#[$doc:meta])* $name:ident($rank:literal), $options:ident => $op:ident;)*) => {$(
        #[doc = concat!("Options of [`", stringify!($name), "::new_with`].")]
        pub type $options = $general_options;

        $(#[$doc])*
        #[derive(Clone, Debug, Module)]
        pub struct $name($general);

        impl $name {
            /// A layer from `inputs` to `outputs` channels. The kernel's size is one number, or one for each spatial
            /// dim. The parameters are drawn uniformly from `±1 / √n`, where `n` counts the elements of `weight[0]`.
            pub fn new(inputs: usize, outputs: usize, kernel_size: impl IntoShape) -> Result<Self> {
                Self::new_with(inputs, outputs, kernel_size, $options::new())
            }

            /// [`new`](Self::new) with options.
            pub fn new_with(
                inputs: usize,
                outputs: usize,
                kernel_size: impl IntoShape,
                options: $options,
            ) -> Result<Self> {
                named(stringify!($name), || {
                    let kernel = per_dim("kernel's size", &kernel_size.signed(), $rank, 1)?;
                    $general::new($rank, inputs, outputs, kernel, options).map(Self)
                })
            }

            /// A layer that shares these tensors. They are trained if they were made [`with_grad`](Tensor::with_grad).
            pub fn from_tensors(weight: &Tensor, bias: Option<&Tensor>) -> Result<Self> {
                Self::from_tensors_with(weight, bias, $options::new())
            }

            /// [`from_tensors`](Self::from_tensors) with options. The bias, dtype and device come from the tensors, not
            /// from the options.
            pub fn from_tensors_with(weight: &Tensor, bias: Option<&Tensor>, options: $options) -> Result<Self> {
                named(stringify!($name), || {
                    $general::from_tensors($rank, weight.clone(), bias.cloned(), options).map(Self)
                })
            }

            weight_and_bias!(.0 &Tensor, $weight, "`[outputs]`");
        }

        impl Layer for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                let in_layer = in_call(stringify!($name));
                let (x, options) = self.0.operands(x).map_err(in_layer)?;
                observed(self, x.$op(&*self.0.weight.get().map_err(in_layer)?, options).map_err(in_layer))
            }
        }
    )*};
}

pub(super) use convolutions;

convolutions! {
    Convolution, ConvOptions, "`[outputs, inputs / groups, kernel…]`";

    /// A convolution over `[batch, channels, length]`. The batch may be left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let conv = nn::Conv1d::new_with(2, 4, 3, nn::Conv1dOptions::new().padding(1).padding_mode(PadMode::Circular))?;
    /// assert_eq!(conv.forward(&Tensor::ones([5, 2, 10], DType::F32)?)?.shape(), [5, 4, 10]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv1d(1), Conv1dOptions => conv1d_with;

    /// A convolution over `[batch, channels, height, width]`. The batch may be left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let conv = nn::Conv2d::new_with(3, 16, 3, nn::Conv2dOptions::new().stride(2).padding(1))?;
    /// assert_eq!(conv.forward(&Tensor::ones([5, 3, 8, 8], DType::F32)?)?.shape(), [5, 16, 4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv2d(2), Conv2dOptions => conv2d_with;

    /// A convolution over `[batch, channels, depth, height, width]`. The batch may be left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let conv = nn::Conv3d::new(1, 2, [1, 3, 3])?;
    /// assert_eq!(conv.forward(&Tensor::ones([1, 4, 4, 4], DType::F32)?)?.shape(), [2, 4, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv3d(3), Conv3dOptions => conv3d_with;
}
