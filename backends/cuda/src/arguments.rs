//! The fields of a kernel, as 64-bit words.

use crate::walk::VECTOR;
use smallvec::SmallVec;
use wengert_core::{Array, DType, Layout, Scalar, Target};

pub(crate) type Words = SmallVec<[u64; 128]>;

/// One field, or several in a row.
pub(crate) trait Argument {
    fn push_to(&self, words: &mut Words);
}

macro_rules! words {
    ($($type:ty: |$value:ident| $word:expr;)*) => {$(
        impl Argument for $type {
            fn push_to(&self, words: &mut Words) {
                let $value = self;
                words.push($word);
            }
        }
    )*};
}

words! {
    bool: |value| u64::from(*value);
    u64: |value| *value;
    usize: |value| *value as u64;
    i64: |value| value.cast_unsigned();
    isize: |value| *value as u64;
    f64: |value| value.to_bits();
    Place<'_>: |place| place.first();
    Array: |array| Place::from(array).first();
}

impl<T: Argument + ?Sized> Argument for &T {
    fn push_to(&self, words: &mut Words) {
        (**self).push_to(words);
    }
}

impl<T: Argument> Argument for [T] {
    fn push_to(&self, words: &mut Words) {
        self.iter().for_each(|argument| argument.push_to(words));
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    fn push_to(&self, words: &mut Words) {
        self.as_slice().push_to(words);
    }
}

/// `None` is a null pointer.
impl Argument for Option<&Array> {
    fn push_to(&self, words: &mut Words) {
        self.map_or(0, |array| Place::from(array).first()).push_to(words);
    }
}

/// The kernels' `Immediate`: the bits of `value` in `dtype`.
pub(crate) fn immediate(value: Scalar, dtype: DType) -> [u64; 2] {
    let mut words = [0; 2];
    bytemuck::bytes_of_mut(&mut words)[..dtype.size()].copy_from_slice(Array::scalar(value, dtype).buffer().bytes());
    words
}

/// An array's elements on the GPU. As a kernel argument, it is a pointer to the first element.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The address of the buffer.
    pub address: u64,
    pub layout: &'a Layout,
    pub dtype: DType,
}

impl Place<'_> {
    pub(crate) fn first(&self) -> u64 {
        self.address.wrapping_add(self.layout.offset().wrapping_mul(self.dtype.size()) as u64)
    }

    /// Whether the first element is aligned for the widest load.
    pub(crate) fn is_aligned(&self) -> bool {
        self.first().is_multiple_of(VECTOR as u64)
    }

    /// Whether the elements lie in the same order as those of the dense `order`.
    pub(crate) fn has_order(&self, order: &Layout) -> bool {
        self.layout.axes().zip(order.strides()).all(|((len, own), &wanted)| len == 1 || own == wanted)
    }

    /// Other elements of the same buffer.
    pub(crate) fn view<'b>(&self, layout: &'b Layout) -> Place<'b> {
        Place { address: self.address, layout, dtype: self.dtype }
    }
}

impl<'a> From<&'a Array> for Place<'a> {
    fn from(array: &'a Array) -> Self {
        Self { address: array.buffer().address(), layout: array.layout(), dtype: array.dtype() }
    }
}

impl<'a> From<&Target<'a>> for Place<'a> {
    fn from(target: &Target<'a>) -> Self {
        Self { address: target.address(), layout: target.layout(), dtype: target.dtype() }
    }
}
