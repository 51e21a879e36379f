//! Random numbers.
//!
//! Every block of an array has a stream of its own, derived from the key and the block's number, so the numbers are
//! the same however the blocks are shared among threads.

use crate::pool::{self, Shared};
use rand::distr::{Bernoulli, Distribution as _, Uniform};
use rand::rngs::{StdRng, Xoshiro256PlusPlus};
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use wengert_core::kernel::{Distribution, RandomKey};
use wengert_core::{Array, DType, Element, Error, ErrorKind, Result, Scalar, Stored, bail, dtype, with_element};

const BLOCK: usize = 4096;

pub(crate) fn random(distribution: Distribution, key: RandomKey, shape: &[usize], dtype: DType) -> Result<Array> {
    let mut out = Array::empty(shape, dtype)?;
    let bytes = out.target().into_bytes();
    match distribution {
        Distribution::Uniform { low, high } => with_element!(dtype::real(dtype), [F16, BF16, F32, F64], T => {
            fill(bytes, key, |rng| uniform::<T>(rng, low, high));
        }, else bail!(DType, "uniform numbers need a float dtype, not {dtype}")),
        Distribution::Normal { mean, std } => with_element!(dtype::real(dtype), [F16, BF16, F32, F64], T => {
            // The two parts of a complex number share its variance.
            let std = if dtype.is_complex() { std * std::f64::consts::FRAC_1_SQRT_2 } else { std };
            fill(bytes, key, |rng| Scalar::Float(mean + std * rng.sample::<f64, _>(StandardNormal)).to::<T>());
        }, else bail!(DType, "normal numbers need a float dtype, not {dtype}")),
        Distribution::Exponential { rate } => with_element!(dtype, [F16, BF16, F32, F64], T => {
            let least = dtype::FloatFormat::of(dtype).least();
            fill(bytes, key, |rng| Scalar::Float((rng.sample::<f64, _>(Exp1) / rate).max(least)).to::<T>());
        }, else bail!(DType, "exponential numbers need a real float dtype, not {dtype}")),
        Distribution::Bernoulli { p, value } => {
            let sampler = BernoulliSampler::new(p)?;
            with_element!(dtype, T => {
                let [failure, success] = [T::default(), Scalar::Float(value).to()].map(bytemuck::cast);
                fill_blocks::<<T as Element>::Stored>(bytes, key, 1, |rng, out| {
                    let outcomes = &mut [0; BLOCK][..out.len()];
                    sampler.fill(rng, outcomes);
                    for (out, &mut outcome) in out.iter_mut().zip(outcomes) {
                        *out = if outcome == 0 { failure } else { success };
                    }
                });
            });
        }
        Distribution::Integers { low, high } => {
            let steps =
                Uniform::new_inclusive(0, (high - low) as u64).map_err(|cause| Error::new(ErrorKind::Value, cause))?;
            with_element!(dtype, T => fill(bytes, key, |rng| Scalar::Int(low + i128::from(steps.sample(rng))).to::<T>()));
        }
    }
    Ok(out)
}

/// A number in `low..high`, never `high`. A 16-bit float is rounded from 24 random bits, so that it also takes its
/// finely spaced values near zero.
#[inline(always)]
fn uniform<T: Element>(rng: &mut Xoshiro256PlusPlus, low: f64, high: f64) -> T {
    let bits = if T::DTYPE == DType::F64 { 53 } else { 24 };
    let unit = (rng.next_u64() >> (64 - bits)) as i64 as f64 / (1u64 << bits) as f64;
    let value: T = Scalar::Float(low + (high - low) * unit).to();
    if value.to_scalar().to::<f64>() < high { value } else { Scalar::Float(low).to() }
}

/// Samples Bernoulli trials from one random byte each. Only a byte that equals the leading 8 bits of the probability
/// needs more random bits.
struct BernoulliSampler {
    leading: u8,
    rest: Bernoulli,
}

impl BernoulliSampler {
    fn new(p: f64) -> Result<Self> {
        let leading = (p * 256.0) as u8;
        let rest =
            Bernoulli::new(p * 256.0 - f64::from(leading)).map_err(|cause| Error::new(ErrorKind::Value, cause))?;
        Ok(Self { leading, rest })
    }

    /// Sets each of `outcomes` to zero or one.
    fn fill(&self, rng: &mut Xoshiro256PlusPlus, outcomes: &mut [u8]) {
        const TIE: u8 = 2;
        rng.fill_bytes(outcomes);
        for byte in outcomes.iter_mut() {
            *byte = if *byte == self.leading { TIE } else { u8::from(*byte < self.leading) };
        }
        let (words, rest) = outcomes.as_chunks_mut::<8>();
        let tied = words.iter_mut().filter(|word| u64::from_ne_bytes(**word) & u64::from_ne_bytes([TIE; 8]) != 0);
        tied.flatten().chain(rest).filter(|byte| **byte == TIE).for_each(|byte| *byte = self.rest.sample(rng).into());
    }
}

fn fill<T: Element>(bytes: &mut [u8], key: RandomKey, draw: impl Fn(&mut Xoshiro256PlusPlus) -> T + Sync) {
    fill_blocks::<T::Stored>(bytes, key, 8, |rng, out| out.fill_with(|| bytemuck::cast(draw(rng))));
}

/// Calls `draw` on each block with its stream. An element costs `work`.
fn fill_blocks<T: Stored>(
    bytes: &mut [u8],
    key: RandomKey,
    work: usize,
    draw: impl Fn(&mut Xoshiro256PlusPlus, &mut [T]) + Sync,
) {
    let out: &mut [T] = if bytes.is_empty() { return } else { bytemuck::cast_slice_mut(bytes) };
    let (len, start) = (out.len(), Shared::new(out.as_mut_ptr()));
    pool::for_ranges(len.div_ceil(BLOCK), work * BLOCK.min(len), |blocks| {
        for block in blocks {
            let seed = [key.seed, key.draw, block as u64, 0].map(u64::to_le_bytes);
            let mut rng = Xoshiro256PlusPlus::from_rng(&mut StdRng::from_seed(bytemuck::cast(seed)));
            // SAFETY: the block lies in `out`, and no other task has it.
            let out = unsafe {
                std::slice::from_raw_parts_mut(start.get().add(block * BLOCK), BLOCK.min(len - block * BLOCK))
            };
            draw(&mut rng, out);
        }
    });
}
