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
    /// How the gradient becomes the update direction.
    pub direction: Direction,
    /// The learning rate.
    pub lr: f64,
    /// The factor that decoupled weight decay applies to the parameter.
    pub shrink: f64,
}

/// How a gradient `g` updates the moments, and the update direction that they give.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// The gradient itself.
    Gradient,
    /// One moment: `velocity = momentum * velocity + share * g`.
    Velocity {
        /// The decay factor of the velocity.
        momentum: f64,
        /// The weight of the gradient.
        share: f64,
        /// Whether to use Nesterov momentum.
        nesterov: bool,
    },
    /// The running mean of `g` over the root of the running mean of `g²`. The moments are those two means and, with
    /// `amsgrad`, the maximum of the second.
    Adam {
        /// The decay factor of each mean.
        betas: (f64, f64),
        /// Multiplies the root, to correct its bias.
        scale: f64,
        /// Added to the scaled root.
        eps: f64,
        /// Whether the running maximum of the second mean is used in its place.
        amsgrad: bool,
    },
    /// RMSprop and Adagrad: `g / sqrt(squares)`, where `squares = keep * squares + share * g²`. The moments are
    /// `squares`, then the mean of `g` if `centered`, then the velocity if there is a `momentum`.
    Normalized {
        /// The decay factor of `squares`.
        keep: f64,
        /// The weight of `g²`.
        share: f64,
        /// Added to the root.
        eps: f64,
        /// Whether the square of the mean is subtracted before taking the root.
        centered: bool,
        /// The decay factor of the velocity, which accumulates the normalized gradients.
        momentum: Option<f64>,
    },
}

impl Direction {
    /// How many moments this direction keeps.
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
