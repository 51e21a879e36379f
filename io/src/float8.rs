//! The 8-bit floats of files. No tensor has such a dtype, and `bf16` holds each of their values exactly.

use wengert_core::{Result, bf16};
use wengert_ops::Tensor;

/// A format, named by its bits of exponent and mantissa.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Float8 {
    E4M3,
    E5M2,
    /// As `E4M3`, with no negative zero and half the scale.
    E4M3Fnuz,
    /// As `E5M2`, with no negative zero, no infinities and half the scale.
    E5M2Fnuz,
    /// A power of two, as a scale of other values.
    E8M0,
}

/// Each format with its names in safetensors and in PyTorch.
const NAMES: [(Float8, [&str; 2]); 5] = [
    (Float8::E4M3, ["F8_E4M3", "float8_e4m3fn"]),
    (Float8::E5M2, ["F8_E5M2", "float8_e5m2"]),
    (Float8::E4M3Fnuz, ["F8_E4M3FNUZ", "float8_e4m3fnuz"]),
    (Float8::E5M2Fnuz, ["F8_E5M2FNUZ", "float8_e5m2fnuz"]),
    (Float8::E8M0, ["F8_E8M0", "float8_e8m0fnu"]),
];

impl Float8 {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, names)| names.contains(&name)).map(|&(format, _)| format)
    }

    fn value(self, byte: u8) -> f64 {
        let (sign, magnitude) = (if byte < 0x80 { 1.0 } else { -1.0 }, i32::from(byte & 0x7f));
        let finite = |mantissa_bits: i32, bias: i32| {
            let (exponent, mantissa) = (magnitude >> mantissa_bits, magnitude & ((1 << mantissa_bits) - 1));
            let significand = if exponent == 0 { mantissa } else { mantissa + (1 << mantissa_bits) };
            sign * f64::from(significand) * 2f64.powi(exponent.max(1) - bias - mantissa_bits)
        };
        match (self, byte, magnitude) {
            (Self::E4M3, _, 0x7f) | (Self::E5M2, _, 0x7d..) => f64::NAN,
            (Self::E4M3Fnuz | Self::E5M2Fnuz, 0x80, _) | (Self::E8M0, 0xff, _) => f64::NAN,
            (Self::E5M2, _, 0x7c) => sign * f64::INFINITY,
            (Self::E4M3, ..) => finite(3, 7),
            (Self::E5M2, ..) => finite(2, 15),
            (Self::E4M3Fnuz, ..) => finite(3, 8),
            (Self::E5M2Fnuz, ..) => finite(2, 16),
            (Self::E8M0, ..) => 2f64.powi(i32::from(byte) - 127),
        }
    }

    /// The values of a `u8` tensor of these floats, in `bf16`.
    pub fn widen(self, bytes: &Tensor) -> Result<Tensor> {
        let table: [bf16; 256] = std::array::from_fn(|byte| bf16::from_f64(self.value(byte as u8)));
        Tensor::from_vec(
            bytes.to_vec::<u8>()?.into_iter().map(|byte| table[usize::from(byte)]).collect(),
            bytes.shape(),
        )
    }
}
