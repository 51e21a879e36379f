//! Random numbers.

use crate::Cuda;
use crate::arguments::immediate;
use crate::stream::kernel;
use wengert_core::kernel::{Distribution, RandomKey};
use wengert_core::{Array, DType, Result, dtype, ensure};

impl Cuda {
    pub(super) fn draw(&self, from: Distribution, key: RandomKey, shape: &[usize], dtype: DType) -> Result<Array> {
        let (floats, part) = (|fields: [f64; 2]| fields.map(f64::to_bits).to_vec(), dtype::real(dtype));
        let (name, fields, drawn) = match from {
            Distribution::Uniform { low, high } => {
                ensure!(part.is_float(), DType, "uniform numbers need a float dtype, not {dtype}");
                ("Uniform", floats([low, high]), part)
            }
            Distribution::Normal { mean, std } => {
                ensure!(part.is_float(), DType, "normal numbers need a float dtype, not {dtype}");
                // The two parts of a complex number share its variance.
                let std = if dtype.is_complex() { std * std::f64::consts::FRAC_1_SQRT_2 } else { std };
                ("Normal", floats([mean, std]), part)
            }
            Distribution::Exponential { rate } => {
                ensure!(dtype.is_float(), DType, "exponential numbers need a real float dtype, not {dtype}");
                ("Exponential", floats([rate.recip(), dtype::FloatFormat::of(dtype).least()]), dtype)
            }
            Distribution::Bernoulli { p, value } => {
                let [low, high] = immediate(value.into(), dtype);
                ("Bernoulli", vec![(p * 2f64.powi(63)) as u64, low, high], dtype)
            }
            Distribution::Integers { low, high } => {
                (if low < 0 { "Integers<i64>" } else { "Integers<u64>" }, vec![low as u64, (high - low) as u64], dtype)
            }
        };
        let out = self.empty(shape, dtype)?;
        let count = out.numel() * (dtype.size() / drawn.size());
        self.launch(
            kernel!(RANDOM, "Draw<{name}, {drawn}>"),
            count,
            &[&out, &count, &key.seed, &key.draw, &fields.as_slice()],
        )?;
        Ok(out)
    }
}
