//! The line search of Nocedal and Wright's *Numerical Optimization* (algorithms 3.5 and 3.6), with PyTorch's constants
//! and safeguards.

use super::objective::Point;
use crate::flat;
use wengert_core::Result;
use wengert_ops::Tensor;

/// The sufficient-decrease constant `c1`: the loss must fall by this fraction of what the initial slope predicts.
const DECREASE: f64 = 1e-4;
/// The curvature constant `c2`: the slope's magnitude must fall to this fraction of the initial one.
const CURVATURE: f64 = 0.9;
/// The search ends when no parameter differs by this much between the ends of its bracket.
const NARROWEST: f64 = 1e-9;

/// A point on the line.
#[derive(Clone)]
pub(super) struct Probe {
    pub length: f64,
    pub point: Point,
    pub slope: f64,
    /// The loss, or infinity where something is not finite, so that the search takes it as too far.
    height: f64,
}

impl Probe {
    pub(super) fn new(length: f64, point: Point, direction: &Tensor) -> Result<Self> {
        let (height, slope) = if point.is_finite() {
            (point.loss, flat::dot(&point.gradient, direction)?)
        } else {
            (f64::INFINITY, f64::NAN)
        };
        Ok(Self { length, point, slope, height })
    }

    fn falls_enough(&self, start: &Self) -> bool {
        self.height <= start.height + DECREASE * self.length * start.slope
    }

    fn is_flat_enough(&self, start: &Self) -> bool {
        self.slope.abs() <= -CURVATURE * start.slope
    }
}

/// Probes at `length`, and then at most `retries` more times. `reach` is the greatest magnitude in the direction.
pub(super) fn search(
    mut probe: impl FnMut(f64) -> Result<Probe>,
    start: &Probe,
    length: f64,
    reach: f64,
    retries: usize,
) -> Result<Probe> {
    let (mut before, mut latest) = (start.clone(), probe(length)?);
    for retry in 0..retries {
        let too_far = !latest.falls_enough(start) || (retry > 1 && latest.height >= before.height);
        if !too_far && latest.is_flat_enough(start) {
            return Ok(latest);
        }
        if too_far || latest.slope >= 0.0 {
            return zoom(probe, start, [before, latest], reach, retries - retry);
        }
        let bounds = (latest.length + 0.01 * (latest.length - before.length), 10.0 * latest.length);
        let further = probe(cubic_minimum(&before, &latest, bounds))?;
        before = std::mem::replace(&mut latest, further);
    }
    Ok(if start.height <= latest.height { start.clone() } else { latest })
}

/// The zoom phase: narrows a bracket that holds an acceptable length, and returns the end with the lower loss.
fn zoom(
    mut probe: impl FnMut(f64) -> Result<Probe>,
    start: &Probe,
    bracket: [Probe; 2],
    reach: f64,
    retries: usize,
) -> Result<Probe> {
    let lower_first = |[a, b]: [Probe; 2]| if a.height <= b.height { [a, b] } else { [b, a] };
    let ([mut low, mut high], mut crawling) = (lower_first(bracket), false);
    for _ in 0..retries {
        let (near, far) = (low.length.min(high.length), low.length.max(high.length));
        if (far - near) * reach < NARROWEST {
            break;
        }
        // A length close to an end barely narrows the bracket. It is never allowed twice in a row, nor exactly at the
        // end.
        let (guess, margin) = (cubic_minimum(&low, &high, (near, far)), 0.1 * (far - near));
        let room = (far - guess).min(guess - near);
        crawling = room < margin && room > 0.0 && !crawling;
        let latest = probe(if crawling { guess } else { guess.max(near + margin).min(far - margin) })?;
        if !latest.falls_enough(start) || latest.height >= low.height {
            [low, high] = lower_first([low, latest]);
        } else if latest.is_flat_enough(start) {
            return Ok(latest);
        } else if latest.slope * (high.length - low.length) >= 0.0 {
            high = std::mem::replace(&mut low, latest);
        } else {
            low = latest;
        }
    }
    Ok(low)
}

/// The minimum of the cubic through two probes, clamped to the bounds; the middle of the bounds if it has no minimum.
fn cubic_minimum(a: &Probe, b: &Probe, (least, most): (f64, f64)) -> f64 {
    let (a, b) = if a.length <= b.length { (a, b) } else { (b, a) };
    let width = b.length - a.length;
    let bend = a.slope + b.slope - 3.0 * (b.height - a.height) / width;
    let root = (bend * bend - a.slope * b.slope).sqrt();
    let minimum = b.length - width * ((b.slope + root - bend) / (b.slope - a.slope + 2.0 * root));
    if minimum.is_nan() { least.midpoint(most) } else { minimum.max(least).min(most) }
}
