//! Comparisons, logic and bits.

use super::pointwise;
use crate::internal::*;

pointwise! {
    /// Whether each pair of elements is equal. `==` compares whole tensors.
    pub eq(other), eq_: Eq in ANY, []
    where [1, 2], 2 => [false, true];

    /// Whether each pair of elements differs.
    pub ne(other), ne_: Ne in ANY, []
    where [1, 2], 2 => [true, false];

    /// Whether each element is less than the other.
    pub lt(other), lt_: Lt in ORDERED, []
    where [1, 2, 3], 2 => [true, false, false];

    /// Whether each element is less than or equal to the other.
    pub le(other), le_: Le in ORDERED, []
    where [1, 2, 3], 2 => [true, true, false];

    /// Whether each element is greater than the other.
    pub gt(other), gt_: Gt in ORDERED, []
    where [1, 2, 3], 2 => [false, false, true];

    /// Whether each element is greater than or equal to the other.
    pub ge(other), ge_: Ge in ORDERED, []
    where [1, 2, 3], 2 => [false, true, true];

    /// Whether each element is zero.
    pub logical_not(), logical_not_: BitwiseNot in AS_BOOL, []
    where [0, 5] => [true, false];

    /// Whether both of each pair of elements are not zero.
    pub logical_and(other), logical_and_: BitwiseAnd in AS_BOOL, []
    where [0, 5], true => [false, true];

    /// Whether either of each pair of elements is not zero.
    pub logical_or(other), logical_or_: BitwiseOr in AS_BOOL, []
    where [0, 5], false => [false, true];

    /// Whether exactly one of each pair of elements is not zero.
    pub logical_xor(other), logical_xor_: BitwiseXor in AS_BOOL, []
    where [0, 5], true => [true, false];

    /// Each integer or `bool` with its bits flipped.
    pub bitwise_not(), bitwise_not_: BitwiseNot in BITS, []
    where [0u8, 5] => [255u8, 250];

    /// The bits that are set in both of each pair of elements.
    pub bitwise_and(other), bitwise_and_: BitwiseAnd in BITS, []
    where [5, 6], 3 => [1, 2];

    /// The bits that are set in either of each pair of elements.
    pub bitwise_or(other), bitwise_or_: BitwiseOr in BITS, []
    where [5, 8], 3 => [7, 11];

    /// The bits that are set in exactly one of each pair of elements.
    pub bitwise_xor(other), bitwise_xor_: BitwiseXor in BITS, []
    where [5, 6], 3 => [6, 5];

    /// Each integer shifted left. A count that is negative, or no less than the dtype's width, shifts out every bit.
    #[doc(alias = "shl")]
    pub bitwise_left_shift(count), bitwise_left_shift_: ShiftLeft in INTEGERS, []
    where [1, -3], 2 => [4, -12];

    /// Each integer shifted right, keeping its sign. Counts are as in [`bitwise_left_shift`](Self::bitwise_left_shift).
    #[doc(alias = "shr")]
    pub bitwise_right_shift(count), bitwise_right_shift_: ShiftRight in INTEGERS, []
    where [9, -9], 2 => [2, -3];

    /// The greatest common divisor of each pair of integers.
    pub gcd(other), gcd_: Gcd in INTEGERS, []
    where [12, -9, 0], 6 => [6, 3, 6];

    /// The least common multiple of each pair of integers. It is unspecified if the dtype cannot hold it.
    pub lcm(other), lcm_: Lcm in INTEGERS, []
    where [4, -9, 0], 6 => [12, 18, 0];
}
