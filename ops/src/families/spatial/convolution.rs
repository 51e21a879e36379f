//! Convolution and its transpose.

mod batch;

use super::geometry::{KernelOptions, Places, Sizes};
use crate::internal::*;
use wengert_core::backend::spatial::Convolution;

/// The zeros around the input of a convolution. A number, or a list with one for each spatial dim, converts to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// No padding.
    Valid,
    /// Enough zeros to give the output the size of the input; an odd extra one goes at the end. The stride must be 1.
    Same,
    /// This many at both ends: one number for all the spatial dims, or one for each.
    Sizes(Vec<i64>),
}

impl<S: IntoShape> From<S> for Padding {
    fn from(sizes: S) -> Self {
        Self::Sizes(sizes.signed().to_vec())
    }
}

options! {
    /// Options of [`Tensor::conv2d_with`] and its kin. A size is one number, or one for each spatial dim.
    ConvOptions {
        /// Added to each output channel; none by default.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
        /// The distance between the places where the kernel is applied; 1 by default.
        stride: Sizes = Sizes::of(1), from |stride: impl IntoShape| Sizes::of(stride);
        /// The zeros around the input; none by default.
        padding: Padding = Padding::Valid, from |padding: impl Into<Padding>| padding.into();
        /// The distance between the taps of the kernel; 1 by default.
        dilation: Sizes = Sizes::of(1), from |dilation: impl IntoShape| Sizes::of(dilation);
        /// Into how many groups the channels are split, each convolved by itself; 1 by default.
        groups: usize = 1;
    }
}

options! {
    /// Options of [`Tensor::conv_transpose2d_with`] and its kin. A size is one number, or one for each spatial dim.
    ConvTransposeOptions {
        /// Added to each output channel; none by default.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
        /// The distance in the output between neighbours of the input; 1 by default.
        stride: Sizes = Sizes::of(1), from |stride: impl IntoShape| Sizes::of(stride);
        /// How much is cut from both ends of the output; 0 by default.
        padding: Sizes = Sizes::of(0), from |padding: impl IntoShape| Sizes::of(padding);
        /// How much longer the output is at its end, less than the stride or the dilation; 0 by default.
        output_padding: Sizes = Sizes::of(0), from |padding: impl IntoShape| Sizes::of(padding);
        /// The distance between the taps of the kernel; 1 by default.
        dilation: Sizes = Sizes::of(1), from |dilation: impl IntoShape| Sizes::of(dilation);
        /// Into how many groups the channels are split, each convolved by itself; 1 by default.
        groups: usize = 1;
    }
}

/// One of the three tensors that a convolution relates.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    Output,
    Weight,
}

impl Role {
    /// The other two, in the order in which [`Convolve`] takes them.
    fn others(self) -> [Self; 2] {
        match self {
            Self::Input => [Self::Output, Self::Weight],
            Self::Output => [Self::Input, Self::Weight],
            Self::Weight => [Self::Input, Self::Output],
        }
    }
}

/// Computes one of a convolution's three tensors from the other two, plus a bias if there is a third input.
///
/// The sum of `output * convolution(input, weight)` is linear in each of the three, and this primitive is its
/// derivative by `result`. So its gradients are the same primitive with the other two roles, to every order.
#[derive(Clone)]
struct Convolve {
    result: Role,
    geometry: Convolution,
}

impl Primitive for Convolve {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let dtype = inputs[0].dtype;
        ensure!(dtype != DType::Bool, DType, "the input must hold numbers, not {dtype}; cast it with `to`");
        if let Some((other, name)) = inputs[1..].iter().zip(["weight", "bias"]).find(|(it, _)| it.dtype != dtype) {
            bail!(DType, "the input is {dtype} and the {name} {}; cast one of them with `to`", other.dtype);
        }
        let (a, b) = (Some(inputs[0].shape()), Some(inputs[1].shape()));
        let (shape, operands) = match self.result {
            Role::Input => (self.geometry.input_shape(), [None, b, a]),
            Role::Output => (self.geometry.output_shape(), [a, b, None]),
            Role::Weight => (self.geometry.weight_shape(), [a, None, b]),
        };
        self.geometry.check_operands(operands)?;
        if let Some(bias) = inputs.get(2).map(Spec::shape) {
            ensure!(bias == [shape[1]], Shape, "the bias must have shape [{}], not {bias:?}", shape[1]);
        }
        one(Spec::new(shape, dtype))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        let (backend, a, b) = (backend(inputs[0].device()), &inputs[0], &inputs[1]);
        one(match self.result {
            Role::Input => backend.convolve_to_input(&self.geometry, a, b, inputs.get(2)),
            Role::Output => backend.convolve(&self.geometry, a, b, inputs.get(2)),
            Role::Weight => backend.convolve_to_weight(&self.geometry, a, b),
        }?)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        Saves::input(1).when(needs[0]).and(Saves::input(0).when(needs[1]))
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        context.each(|input| {
            let Some(&result) = self.result.others().get(input) else {
                return g.sum((0..g.ndim()).filter(|&dim| dim != 1).collect::<Vec<_>>());
            };
            let other = context.input(1 - input)?.conj()?;
            let operands = result.others().map(|role| if role == self.result { &g } else { &other });
            apply(Self { result, geometry: self.geometry.clone() }, operands)
        })
    }

    fn kind(&self) -> OpKind {
        let Convolution { groups, slides, .. } = self.geometry.clone();
        match self.result {
            Role::Weight => OpKind::ConvolveToWeight { groups, slides },
            result => OpKind::Convolve { transposed: result == Role::Input, groups, slides },
        }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        let Convolution { batch, inputs, outputs, .. } = &mut self.geometry;
        vec![batch, inputs, outputs]
    }

    fn precision(&self) -> Precision {
        Precision::Low
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsImages
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        duals.sum(|input, tangent| match input {
            0 => apply(self.clone(), [tangent, &duals.inputs[1]]),
            1 => apply(self.clone(), [&duals.inputs[0], tangent]),
            _ => self.along_channels(tangent),
        })
    }

    fn batch(&self, batch: &Batch) -> Batched {
        self.batched(batch).map(|result| Some(vec![result]))
    }
}

impl Convolve {
    /// A bias, or one for each sample, in a shape that broadcasts along the channels of the result.
    fn along_channels(&self, bias: &Tensor) -> Result<Tensor> {
        bias.reshape([bias.shape(), &vec![1; self.geometry.slides.len()]].concat())
    }
}

/// Splits the shape of `weight` into dim 0 divided by `groups`, dim 1, and the size of the kernel.
fn split_weight(weight: &Tensor, rank: usize, groups: usize) -> Result<(usize, usize, &[usize])> {
    let shape = weight.shape();
    ensure!(shape.len() == rank + 2, Shape, "the weight must have {} dims, not shape {shape:?}", rank + 2);
    ensure!(
        groups > 0 && shape[0] >= groups && shape[0].is_multiple_of(groups),
        Shape,
        "the first dim of a weight of shape {shape:?} does not split into {groups} groups"
    );
    Ok((shape[0] / groups, shape[1], &shape[2..]))
}

impl Tensor {
    fn conv(&self, rank: usize, weight: &Self, options: ConvOptions) -> Result<Self> {
        let ConvOptions { bias, stride, padding, dilation, groups } = &options;
        let (padding, places) = match padding {
            Padding::Valid => (Sizes::of(0), Places::Fitting),
            Padding::Same => (Sizes::of(0), Places::Same),
            Padding::Sizes(sizes) => (Sizes::of(sizes), Places::Fitting),
        };
        self.batched(rank, |x| {
            let (outputs, inputs, kernel) = split_weight(weight, rank, *groups)?;
            let slides = KernelOptions { stride, padding: &padding, dilation }.over(&x.shape()[2..], kernel, places)?;
            ensure!(
                places != Places::Same || slides.iter().all(|slide| slide.stride == 1),
                Value,
                "`Padding::Same` needs a stride of 1; give the padding as numbers"
            );
            let geometry = Convolution { batch: x.shape()[0], groups: *groups, inputs, outputs, slides };
            x.convolve(Convolve { result: Role::Output, geometry }, groups * inputs, weight, bias.as_ref())
        })
    }

    fn conv_transpose(&self, rank: usize, weight: &Self, options: ConvTransposeOptions) -> Result<Self> {
        let ConvTransposeOptions { bias, stride, padding, output_padding, dilation, groups } = &options;
        self.batched(rank, |x| {
            let (outputs, inputs, kernel) = split_weight(weight, rank, *groups)?;
            let slides = KernelOptions { stride, padding, dilation }.transposed_slides(
                &x.shape()[2..],
                kernel,
                output_padding,
            )?;
            let geometry = Convolution { batch: x.shape()[0], groups: *groups, inputs, outputs, slides };
            x.convolve(Convolve { result: Role::Input, geometry }, groups * outputs, weight, bias.as_ref())
        })
    }

    fn convolve(&self, op: Convolve, channels: usize, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        ensure!(
            self.shape()[1] == channels,
            Shape,
            "a weight of shape {:?} in {} groups takes {channels} channels, but the input has {}",
            weight.shape(),
            op.geometry.groups,
            self.shape()[1]
        );
        apply(op, [self, weight].into_iter().chain(bias))
    }
}

macro_rules! convolutions {
    ($($(#[$doc:meta])* $name:ident, $with:ident($options:ty) => $general:ident($rank:literal);)*) => {
        impl Tensor {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, weight: impl AsRef<Self>) -> Result<Self> {
                let weight = weight.as_ref();
                call(stringify!($name), || self.$general($rank, weight, <$options>::new()))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") with options.")]
            #[track_caller]
            pub fn $with(&self, weight: impl AsRef<Self>, options: $options) -> Result<Self> {
                let weight = weight.as_ref();
                call(stringify!($with), || self.$general($rank, weight, options))
            }
        )*}
    };
}

convolutions! {
    /// [`conv2d`](Self::conv2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let differences = Tensor::new([[1.0, 2.0, 4.0]]).conv1d(&Tensor::new([[[-1.0, 1.0]]]))?;
    /// assert_eq!(differences, Tensor::new([[1.0, 2.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    conv1d, conv1d_with(ConvOptions) => conv(1);

    /// Slides `weight` over images of shape `[batch, channels, height, width]`, or over one image with no batch dim.
    ///
    /// The weight has shape `[output channels, channels / groups, height, width]`, and is not flipped.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (images, weight) = (Tensor::ones([8, 3, 32, 32], DType::F32)?, Tensor::ones([16, 3, 3, 3], DType::F32)?);
    /// assert_eq!(images.conv2d(&weight)?, Tensor::full([8, 16, 30, 30], 27, DType::F32)?);
    /// let halved = images.conv2d_with(&weight, ConvOptions::new().stride(2).padding(1))?;
    /// assert_eq!(halved.shape(), [8, 16, 16, 16]);
    /// # Ok::<(), Error>(())
    /// ```
    conv2d, conv2d_with(ConvOptions) => conv(2);

    /// [`conv2d`](Self::conv2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (volume, weight) = (Tensor::ones([1, 4, 5, 6], DType::F32)?, Tensor::ones([2, 1, 3, 3, 3], DType::F32)?);
    /// assert_eq!(volume.conv3d_with(&weight, ConvOptions::new().padding(Padding::Same))?.shape(), [2, 4, 5, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    conv3d, conv3d_with(ConvOptions) => conv(3);

    /// [`conv_transpose2d`](Self::conv_transpose2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let spread = Tensor::new([[1.0, 2.0]]).conv_transpose1d(&Tensor::new([[[1.0, 10.0]]]))?;
    /// assert_eq!(spread, Tensor::new([[1.0, 12.0, 20.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    conv_transpose1d, conv_transpose1d_with(ConvTransposeOptions) => conv_transpose(1);

    /// The transpose of [`conv2d`](Self::conv2d): each pixel adds the kernel, times its value, to a larger image.
    ///
    /// The weight has shape `[channels, output channels / groups, height, width]`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (images, weight) = (Tensor::ones([8, 16, 7, 7], DType::F32)?, Tensor::ones([16, 3, 2, 2], DType::F32)?);
    /// let doubled = images.conv_transpose2d_with(&weight, ConvTransposeOptions::new().stride(2))?;
    /// assert_eq!(doubled, Tensor::full([8, 3, 14, 14], 16, DType::F32)?);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "deconvolution")]
    conv_transpose2d, conv_transpose2d_with(ConvTransposeOptions) => conv_transpose(2);

    /// [`conv_transpose2d`](Self::conv_transpose2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (volume, weight) = (Tensor::ones([2, 1, 2, 3], DType::F32)?, Tensor::ones([2, 1, 3, 3, 3], DType::F32)?);
    /// assert_eq!(volume.conv_transpose3d(&weight)?.shape(), [1, 3, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    conv_transpose3d, conv_transpose3d_with(ConvTransposeOptions) => conv_transpose(3);
}
