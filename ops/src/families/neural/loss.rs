//! Loss functions.

mod classes;
mod ctc;
mod labels;
mod linear;
mod margin;
mod probabilities;
mod regression;

use crate::internal::*;

pub(crate) mod options {
    pub use super::Reduction;
    pub use super::classes::{CrossEntropyOptions, NllLossOptions};
    pub use super::ctc::CtcLossOptions;
    pub use super::labels::{HingeEmbeddingLossOptions, MultiMarginLossOptions, MultilabelSoftMarginLossOptions};
    pub use super::linear::LinearCrossEntropyOptions;
    pub use super::margin::{MarginLossOptions, TripletMarginLossOptions};
    pub use super::probabilities::{BceOptions, BceWithLogitsOptions, KlDivOptions};
    pub use super::regression::{
        GaussianNllLossOptions, HuberLossOptions, LossOptions, PoissonNllLossOptions, SmoothL1LossOptions,
    };
}

/// How the losses of single elements or samples are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The losses are returned as they are.
    None,
    /// The mean of the losses. Some functions weight it, and say so.
    #[default]
    Mean,
    /// The sum of the losses.
    Sum,
    /// The sum of the losses, divided by the size of their first dim.
    BatchMean,
}

/// Refuses shapes that broadcast only if every one of them grows. A column of predictions against a row of targets
/// would compare each prediction with every target.
fn check_no_outer_product<const N: usize>(inputs: [&Tensor; N]) -> Result<()> {
    let shapes = inputs.map(Tensor::shape);
    let common = shape::broadcast_all(shapes)?;
    let numel = shape::checked_numel(&common)?;
    ensure!(
        inputs.iter().any(|input| input.numel() >= numel),
        Shape,
        "shapes {shapes:?} would broadcast to {common:?}, which compares each element with many others; give them one \
         shape with `squeeze` or `reshape`, or `expand` one of them if that is meant"
    );
    Ok(())
}

impl Reduction {
    fn of(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Self::None => Ok(losses),
            Self::Mean => losses.mean(..),
            Self::Sum => losses.sum(..),
            Self::BatchMean => losses.sum(..)?.div(losses.shape().first().copied().unwrap_or(1)),
        }
    }
}
