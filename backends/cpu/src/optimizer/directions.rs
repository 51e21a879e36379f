//! The arithmetic of each optimizer, on adjacent elements.

use crate::math::Real;
use crate::simd::vectorized;
use wengert_core::backend::optimizer::{Direction, MOST_MOMENTS, OptimizerStep};

/// One slice per moment. Moments that the direction does not use are empty.
pub(super) type Moments<'a, T> = [&'a mut [T]; MOST_MOMENTS];

/// Runs the step with `$body` as the update direction of one element, whose gradient and moments are bound to `$g` and
/// `$moments`.
macro_rules! step {
    ($operands:ident, |$g:ident, $moments:pat_param| $body:expr) => {
        vectorized!($operands.step(
            #[inline(always)]
            |$g: T, $moments: &mut [T; _]| $body
        ))
    };
}

#[inline(never)]
pub(super) fn update<T: Real>(step: &OptimizerStep, gradient: &[T], parameter: &mut [T], moments: Moments<T>) {
    let operands = Operands { step, gradient, parameter, moments };
    match step.direction {
        Direction::Gradient => step!(operands, |g, []| g),
        Direction::Velocity { momentum, share, nesterov } => {
            let [momentum, share] = [momentum, share].map(T::of);
            step!(operands, |g, [velocity]| {
                *velocity = share.mul_add(g, momentum * *velocity);
                if nesterov { momentum.mul_add(*velocity, g) } else { *velocity }
            })
        }
        Direction::Adam { betas: (beta1, beta2), scale, eps, amsgrad } => {
            let (first, second) = (Decay::new(beta1, 1.0 - beta1), Decay::new(beta2, 1.0 - beta2));
            let [scale, eps] = [scale, eps].map(T::of);
            if amsgrad {
                step!(operands, |g, [mean, squares, peak]| {
                    *peak = peak.greater(second.add_square(squares, g));
                    first.add(mean, g) / peak.sqrt().mul_add(scale, eps)
                })
            } else {
                step!(operands, |g, [mean, squares]| {
                    first.add(mean, g) / second.add_square(squares, g).sqrt().mul_add(scale, eps)
                })
            }
        }
        Direction::Normalized { keep, share, eps, centered, momentum } => {
            let (decay, eps) = (Decay::new(keep, share), T::of(eps));
            match (centered, momentum.map(|momentum| Decay::new(momentum, 1.0))) {
                (false, None) => step!(operands, |g, [squares]| g / (decay.add_square(squares, g).sqrt() + eps)),
                (false, Some(momentum)) => step!(operands, |g, [squares, velocity]| {
                    momentum.add(velocity, g / (decay.add_square(squares, g).sqrt() + eps))
                }),
                (true, None) => step!(operands, |g, [squares, mean]| g / (decay.deviation(squares, mean, g) + eps)),
                (true, Some(momentum)) => step!(operands, |g, [squares, mean, velocity]| {
                    momentum.add(velocity, g / (decay.deviation(squares, mean, g) + eps))
                }),
            }
        }
    }
}

/// The weights of a running sum. Each method adds to a sum and gives its new value.
#[derive(Clone, Copy)]
struct Decay<T> {
    keep: T,
    share: T,
}

impl<T: Real> Decay<T> {
    fn new(keep: f64, share: f64) -> Self {
        Self { keep: T::of(keep), share: T::of(share) }
    }

    #[inline(always)]
    fn add(self, sum: &mut T, value: T) -> T {
        *sum = self.share.mul_add(value, self.keep * *sum);
        *sum
    }

    #[inline(always)]
    fn add_square(self, sum: &mut T, value: T) -> T {
        *sum = (self.share * value).mul_add(value, self.keep * *sum);
        *sum
    }

    /// Updates `squares` and `mean`, and returns the standard deviation. The mean is updated by `lerp`: with two
    /// rounded weights, its square could stay above `squares` forever.
    #[inline(always)]
    fn deviation(self, squares: &mut T, mean: &mut T, value: T) -> T {
        *mean = self.share.mul_add(value - *mean, *mean);
        (-*mean).mul_add(*mean, self.add_square(squares, value)).sqrt()
    }
}

struct Operands<'a, 'b, T> {
    step: &'a OptimizerStep,
    gradient: &'a [T],
    parameter: &'a mut [T],
    moments: Moments<'b, T>,
}

impl<T: Real> Operands<'_, '_, T> {
    #[inline(always)]
    fn step<const N: usize>(self, direction: impl Fn(T, &mut [T; N]) -> T) {
        let Self { step, gradient, parameter, mut moments } = self;
        let sign = T::of(if step.maximize { -1.0 } else { 1.0 });
        let (weight_decay, shrink, lr) = (T::of(step.weight_decay), T::of(step.shrink), T::of(-step.lr));
        let (len, negligible) = (gradient.len(), negligible(step.direction));
        let parameter = &mut parameter[..len];
        for moment in &mut moments[..N] {
            *moment = &mut std::mem::take(moment)[..len];
        }
        for index in 0..len {
            let (value, g) = (parameter[index], sign * gradient[index]);
            // With no decay, an infinite parameter, such as a mask, must not make its gradient NaN.
            let g = if weight_decay.is_zero() { g } else { weight_decay.mul_add(value, g) };
            let mut own = [T::zero(); N];
            for slot in 0..N {
                own[slot] = moments[slot][index];
            }
            parameter[index] = lr.mul_add(direction(g, &mut own), shrink * value);
            for slot in 0..N {
                moments[slot][index] = if own[slot].abs() < negligible { T::zero() } else { own[slot] };
            }
        }
    }
}

/// The threshold below which moments are flushed to zero. Under a gradient that stays zero they would otherwise decay
/// into the subnormal range, which is slow on many CPUs, and rounding would hold them there. Subnormal moments are kept
/// only if `eps` is so small that their root could matter beside it.
#[inline(always)]
fn negligible<T: Real>(direction: Direction) -> T {
    match direction {
        Direction::Gradient | Direction::Velocity { .. } => T::min_positive_value(),
        Direction::Adam { eps, .. } | Direction::Normalized { eps, .. } => {
            T::of(1e-8 * eps * eps).lesser(T::min_positive_value())
        }
    }
}
