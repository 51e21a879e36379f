//! Rotary positions.

use crate::internal::*;
use wengert_core::{DType, Device};

wengert_ops::options! {
    /// Options of [`RotaryEmbedding::new_with`].
    RotaryEmbeddingOptions {
        /// The rotation angle of feature pair `i` is `position * base^(-2i / features)`; 10,000 by default.
        #[doc(alias = "rope_theta")]
        base: f64 = 10_000.0, from |base: impl Into<f64>| base.into();
        /// Pairs each even feature with the next, as GPT-J does. By default the two halves are paired, as in the Llama
        /// of `transformers`.
        interleaved: bool = false;
    }
}

/// Rotary position embedding (Su and others, 2021): rotates pairs of query and key features by angles proportional to
/// the position.
///
/// The input is `[…, positions, features]`, and `forward` counts the positions from 0. If the input has more features
/// than the layer, the extra ones pass through unchanged. The layer has no parameters or buffers, and no maximum
/// sequence length.
///
/// ```
/// # use wengert::prelude::*;
/// let (rotary, keys) = (nn::RotaryEmbedding::new(8)?, Tensor::randn([2, 4, 10, 8], DType::F32)?);
/// let last = keys.narrow(2, 9, 1)?;
/// assert_close!(rotary.at(9..10, keys.device())?.apply(&last)?, rotary.forward(&keys)?.narrow(2, 9, 1)?);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "RoPE")]
#[derive(Clone, Debug, Module)]
pub struct RotaryEmbedding {
    frequencies: crate::visit::Setting<Vec<f64>>,
    interleaved: bool,
}

/// The angles of a [`RotaryEmbedding`] at given positions. One rotation can be reused for the queries and keys of all
/// layers.
#[derive(Clone, Debug)]
pub struct Rotation {
    /// The cosines, and the sines with the sign that each feature's partner takes: `[positions, features]`, in `f32`
    /// and in `f64`.
    tables: [[Tensor; 2]; 2],
    interleaved: bool,
}

impl RotaryEmbedding {
    /// A layer that rotates the first `features` features, which must be an even number.
    pub fn new(features: usize) -> Result<Self> {
        Self::new_with(features, RotaryEmbeddingOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(features: usize, options: RotaryEmbeddingOptions) -> Result<Self> {
        named("RotaryEmbedding", || {
            let RotaryEmbeddingOptions { base, interleaved } = options;
            ensure!(
                features > 0 && features.is_multiple_of(2),
                Shape,
                "the features must be even and at least 2, not {features}"
            );
            ensure!(base > 0.0 && base.is_finite(), Value, "the base must be finite and above 0, but is {base}");
            let frequencies = (0..features / 2).map(|pair| base.powf(-2.0 * pair as f64 / features as f64));
            Ok(Self { frequencies: crate::visit::Setting(wengert_core::workspace::collect(frequencies)?), interleaved })
        })
    }

    /// Applies `change` to each frequency, in radians per position. Use it for the RoPE scaling of long-context models.
    #[doc(alias = "rope_scaling")]
    #[must_use]
    pub fn map_frequencies(mut self, change: impl Fn(f64) -> f64) -> Self {
        self.frequencies.0.iter_mut().for_each(|frequency| *frequency = change(*frequency));
        self
    }

    /// The rotation for a range of positions, such as those after the ones in a key-value cache.
    #[track_caller]
    pub fn at(&self, positions: std::ops::Range<usize>, device: Device) -> Result<Rotation> {
        running("RotaryEmbedding", || self.rotation(&Tensor::arange(positions, (DType::F64, device))?))
    }

    /// The rotation for a tensor of positions. Its shape must broadcast to the input's shape without the last dim.
    #[doc(alias = "position_ids")]
    #[track_caller]
    pub fn rotation(&self, positions: &Tensor) -> Result<Rotation> {
        running("RotaryEmbedding", || {
            let own = self.frequencies.0.iter();
            // The first of a pair takes the negated sine.
            let signed = match self.interleaved {
                true => Vec::from_iter(own.flat_map(|&frequency| [-frequency, frequency])),
                false => Vec::from_iter(own.clone().map(|frequency| -frequency).chain(own.copied())),
            };
            // In `f32`, the angles of late positions would be off by thousandths.
            let angles = positions.to(DType::F64)?.unsqueeze(-1)?.mul(Tensor::new(signed).to(positions.device())?)?;
            let [cos, sin] = [angles.cos()?, angles.sin()?];
            Ok(Rotation {
                tables: [[cos.to(DType::F32)?, sin.to(DType::F32)?], [cos, sin]],
                interleaved: self.interleaved,
            })
        })
    }
}

impl Rotation {
    /// Rotates `x`, which is `[…, positions, features]`. 16-bit floats are computed in `f32`.
    #[track_caller]
    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        running("RotaryEmbedding", || {
            let [cos, sin] = &self.tables[usize::from(x.dtype() == DType::F64)];
            let (&turned, positions) = cos.shape().split_last().expect("a table has features");
            let fits = |(&features, leading): (&usize, &[usize])| {
                features >= turned
                    && wengert_core::shape::broadcasts_to(positions, leading)
                    && leading.last() == positions.last()
            };
            ensure!(
                x.dtype().is_float() && x.shape().split_last().is_some_and(fits),
                Shape,
                "the input must be floats with positions of shape {positions:?} and then {turned} features or more, not {} {:?}",
                x.dtype(),
                x.shape()
            );
            if x.size(-1)? > turned {
                return Tensor::cat(
                    [self.apply(&x.narrow(-1, 0, turned)?)?, x.narrow(-1, turned, x.size(-1)? - turned)?],
                    -1,
                );
            }
            let wide = x.to(cos.dtype())?;
            let partners = match self.interleaved {
                true => wide.unflatten(-1, [turned / 2, 2])?.flip(-1)?.flatten(-2..)?,
                false => wide.roll(turned / 2, -1)?,
            };
            wide.mul(cos)?.addcmul(&partners, sin)?.to(x.dtype())
        })
    }
}

impl Layer for RotaryEmbedding {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        observed(self, running("RotaryEmbedding", || self.at(0..x.size(-2)?, x.device())?.apply(x)))
    }
}
