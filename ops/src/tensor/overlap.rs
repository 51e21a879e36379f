//! Whether distinct tensors share elements.

use crate::internal::*;
use wengert_core::Counted;

/// The positions of two of `tensors` that have an element in the same place, in ascending order. No tensor may overlap
/// itself. The answer is exact, so the columns of one matrix do not overlap.
pub(crate) fn find(tensors: &[Tensor]) -> Result<Option<[usize; 2]>> {
    // A storage may have real and complex views, so places are counted in real numbers.
    let places = |x: &Tensor| if x.dtype().is_complex() { x.layout().split_complex() } else { x.layout().clone() };
    let with_elements = tensors.iter().enumerate().filter(|(_, tensor)| tensor.numel() > 0);
    let mut sorted: Vec<_> =
        with_elements.map(|(position, x)| (Counted::id(&x.0.storage), places(x), position)).collect();
    sorted.sort_by_key(|(storage, layout, _)| (*storage, layout.span().start));
    for shared in sorted.chunk_by(|a, b| a.0 == b.0) {
        if shared.windows(2).all(|pair| pair[0].1.span().end <= pair[1].1.span().start) {
            continue;
        }
        let end = shared.iter().map(|(_, layout, _)| layout.span().end).max().unwrap_or(0);
        let mut taken = Array::empty(&[end], DType::U8)?;
        let taken = taken.as_mut_slice::<u8>();
        taken.fill(0);
        for (index, (_, layout, position)) in shared.iter().enumerate() {
            if let Some(place) = layout.offsets().find(|&place| std::mem::replace(&mut taken[place], 1) == 1) {
                let owner = shared[..index].iter().find(|(_, layout, _)| layout.offsets().any(|other| other == place));
                return Ok(owner.map(|&(_, _, other)| [other.min(*position), other.max(*position)]));
            }
        }
    }
    Ok(None)
}
