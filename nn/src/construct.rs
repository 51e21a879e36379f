//! What layers share.

use wengert_core::{DType, Device, Result, dtype, ensure, in_call};
use wengert_ops::Tensor;

/// As `options!`, and adds the dtype and the device of the layer's parameters.
macro_rules! layer_options {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        wengert_ops::options! {
            $(#[$doc])*
            $name {
                $($fields)*
                /// The dtype of the parameters; `F32` by default.
                dtype: wengert_core::DType = wengert_core::DType::F32;
                /// Where the parameters live; on the CPU by default.
                device: wengert_core::Device = wengert_core::Device::Cpu;
            }
        }

        impl $name {
            fn maker(&self) -> wengert_core::Result<$crate::construct::Maker> {
                $crate::construct::Maker::new(self.dtype, self.device)
            }
        }
    };
}

pub(crate) use layer_options;

/// Makes parameters in one dtype, on one device.
#[derive(Clone, Copy)]
pub(crate) struct Maker {
    pub placement: (DType, Device),
}

impl Maker {
    pub(crate) fn new(dtype: DType, device: Device) -> Result<Self> {
        ensure!(dtype::is_inexact(dtype), DType, "parameters must be floats or complex, not {dtype}");
        Ok(Self { placement: (dtype, device) })
    }

    pub(crate) fn full(self, shape: &[usize], value: f64) -> Result<Tensor> {
        Ok(Tensor::full(shape, value, self.placement)?.with_grad())
    }

    /// A parameter that is drawn uniformly from `±1 / √fan`, as most of PyTorch's are.
    pub(crate) fn uniform(self, shape: &[usize], fan: usize) -> Result<Tensor> {
        let bound = if fan == 0 { 0.0 } else { (fan as f64).sqrt().recip() };
        Ok(Tensor::zeros(shape, self.placement)?.uniform_(-bound..bound)?.with_grad())
    }
}

/// What `make` gives, if it is `wanted`.
pub(crate) fn when<T>(wanted: bool, make: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    wanted.then(make).transpose()
}

/// Runs the `body` of a layer's `forward`, whose errors then carry `name` and the line of the call.
#[track_caller]
pub(crate) fn running<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(in_call(name))
}

/// Validates a norm's `eps`, refusing values that could cause NaN.
pub(crate) fn checked_eps(eps: f64) -> Result<f64> {
    ensure!(eps >= 0.0 && eps.is_finite(), Value, "eps must be finite and not negative, but is {eps}");
    Ok(eps)
}

/// Checks a bias that the user gave a layer of `outputs` channels.
pub(crate) fn check_bias(bias: Option<&Tensor>, outputs: usize) -> Result<()> {
    let Some(shape) = bias.map(Tensor::shape) else { return Ok(()) };
    ensure!(shape == [outputs], Shape, "the bias must have shape [{outputs}], not {shape:?}");
    Ok(())
}

/// Defines the methods that show a layer's weight and bias, which lie in the fields at `$path`.
macro_rules! weight_and_bias {
    ($(.$path:tt)? &Tensor, $shape:literal, $bias_shape:literal) => {
        #[doc = concat!("The weight, of shape ", $shape, ". If [parametrized](crate::parametrize()), it has no data.")]
        pub fn weight(&self) -> &Tensor {
            self$(.$path)?.weight.shown()
        }

        weight_and_bias!(@bias $(.$path)? $bias_shape);
    };
    ($(.$path:tt)? Option<&Tensor>, $shape:literal, $bias_shape:literal) => {
        #[doc = concat!("The weight, of shape ", $shape, ".")]
        pub fn weight(&self) -> Option<&Tensor> {
            self$(.$path)?.weight.as_ref()
        }

        weight_and_bias!(@bias $(.$path)? $bias_shape);
    };
    (@bias $(.$path:tt)? $bias_shape:literal) => {
        #[doc = concat!("The bias, of shape ", $bias_shape, ", if there is one.")]
        pub fn bias(&self) -> Option<&Tensor> {
            self$(.$path)?.bias.as_ref()
        }
    };
}

pub(crate) use weight_and_bias;
