//! The fused step of the optimizers.

/// The most moments that a [`Direction`] keeps.
pub const MOST_MOMENTS: usize = 3;

/// The coefficients of one step: `parameter = shrink * parameter - lr * direction(gradient)`.
#[derive(Clone, Copy, Debug)]
pub struct OptimizerStep {
    /// Whether the gradient is negated first.
    pub maximize: bool,
    /// This multiple of the parameter is then added to the gradient.
    pub weight_decay: f64,
    /// What becomes of that gradient.
    pub direction: Direction,
    /// The length of the step.
    pub lr: f64,
    /// Decoupled weight decay.
    pub shrink: f64,
}

/// How a gradient `g` changes the moments, and which way they then point.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// The gradient itself.
    Gradient,
    /// One moment: `velocity = momentum * velocity + share * g`.
    Velocity {
        /// The share of the velocity that is kept.
        momentum: f64,
        /// The share of the gradient that joins it.
        share: f64,
        /// Whether the direction looks one step ahead.
        nesterov: bool,
    },
    /// The mean of `g` over the root of the mean of `g²`. Those two are the moments, and then the peak of the second.
    Adam {
        /// The share of each mean that is kept.
        betas: (f64, f64),
        /// Multiplies the root, to correct its bias.
        scale: f64,
        /// Added to the scaled root.
        eps: f64,
        /// Whether the peak of the second mean is kept, and used in its place.
        amsgrad: bool,
    },
    /// `g` over the root of `squares = keep * squares + share * g²`. The moments are `squares`, then the mean of `g`
    /// if it is centered, then the velocity if it has a momentum.
    Normalized {
        /// The share of the squares that is kept.
        keep: f64,
        /// The share of `g²` that joins them.
        share: f64,
        /// Added to the root.
        eps: f64,
        /// Whether the square of the mean is taken off before the root.
        centered: bool,
        /// The share that is kept of a velocity, which sums the quotients.
        momentum: Option<f64>,
    },
}

impl Direction {
    /// How many moments it keeps.
    #[inline]
    pub fn moments(&self) -> usize {
        match *self {
            Self::Gradient => 0,
            Self::Velocity { .. } => 1,
            Self::Adam { amsgrad, .. } => 2 + usize::from(amsgrad),
            Self::Normalized { centered, momentum, .. } => 1 + usize::from(centered) + usize::from(momentum.is_some()),
        }
    }
}
