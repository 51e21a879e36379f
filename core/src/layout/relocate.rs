//! Translates a view's layout when its base array gets a new layout.

use super::Layout;
use crate::Strides;

/// One dim of an array under its old and its new layout.
#[derive(Clone, Copy, Default)]
struct Axis {
    size: isize,
    from: isize,
    to: isize,
}

impl Layout {
    /// `self` is a view of an array with layout `from`. Returns the view of the same elements when that array has
    /// layout `to`, if strides can express it.
    pub fn relocate(&self, from: &Layout, to: &Layout) -> Option<Layout> {
        if self.numel() == 0 {
            return Some(self.to_contiguous());
        }
        if from.numel() == 0 || !from.is_nested() {
            return None;
        }
        let (axes, start, new_start) = joint_axes(from, to);
        let index_of = |offset: isize| {
            let mut rest = offset - start;
            let mut index: Strides = axes.iter().map(|_| 0).collect();
            for (position, axis) in index.iter_mut().zip(&axes).rev() {
                (*position, rest) = (rest / axis.from, rest % axis.from);
            }
            (offset >= start && rest == 0).then_some(index)
        };
        let new_offset =
            |index: &Strides| index.iter().zip(&axes).map(|(position, axis)| position * axis.to).sum::<isize>();

        // Each dim of the view takes a fixed step through the array's indices, provided that no step carries over into
        // another index. That holds if the least and greatest indices reached are in range.
        let first = index_of(self.offset as isize)?;
        let (mut least, mut greatest, mut strides) = (first.clone(), first.clone(), Strides::from(self.strides()));
        for (dim, (size, stride)) in self.axes().enumerate().filter(|(_, (size, _))| *size > 1) {
            let second = index_of(self.offset as isize + stride)?;
            for axis in 0..axes.len() {
                let reach = (second[axis] - first[axis]).checked_mul(size as isize - 1)?;
                let bound = if reach < 0 { &mut least[axis] } else { &mut greatest[axis] };
                *bound = bound.checked_add(reach)?;
            }
            strides[dim] = new_offset(&second) - new_offset(&first);
        }
        let in_range = axes.iter().enumerate().all(|(index, axis)| least[index] >= 0 && greatest[index] < axis.size);
        in_range.then(|| Layout::new(self.shape(), &strides, (new_start + new_offset(&first)) as usize))
    }
}

/// Returns the axes by increasing old stride, flipped to make that stride positive and merged where both layouts allow
/// it; the lowest offset of the old layout; and the offset of that same element in the new layout.
fn joint_axes(from: &Layout, to: &Layout) -> (tinyvec::TinyVec<[Axis; 4]>, isize, isize) {
    let mut axes = tinyvec::TinyVec::<[Axis; 4]>::new();
    let (mut start, mut new_start) = (from.offset as isize, to.offset as isize);
    for dim in from.inner_to_outer().into_iter().filter(|&dim| from.shape()[dim] > 1) {
        let mut axis = Axis { size: from.shape()[dim] as isize, from: from.strides()[dim], to: to.strides()[dim] };
        if axis.from < 0 {
            start += (axis.size - 1) * axis.from;
            new_start += (axis.size - 1) * axis.to;
            (axis.from, axis.to) = (-axis.from, -axis.to);
        }
        match axes.last_mut() {
            Some(inner) if (inner.from * inner.size, inner.to * inner.size) == (axis.from, axis.to) => {
                inner.size *= axis.size
            }
            _ => axes.push(axis),
        }
    }
    (axes, start, new_start)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn a_relocated_view_picks_the_same_elements() {
        let plain = Layout::contiguous(&[4, 4, 3]).unwrap();
        let gaps = Layout::contiguous(&[4, 9, 3]).unwrap().slice(1, 8, 4, -2);
        let layouts = [plain.clone(), gaps, Layout::contiguous(&[3, 4, 4]).unwrap().transpose(0, 2)];
        let views: [fn(&Layout) -> Layout; 5] = [
            |layout| layout.select(1, 2),
            |layout| layout.diagonal(0, 1, -1),
            |layout| layout.slice(0, 3, 2, -2).unfold(1, 2, 1),
            |layout| layout.select(0, 1).expand(&[2, 4, 3]),
            |layout| layout.move_dim(0, 2),
        ];
        for (from, to) in layouts.iter().flat_map(|from| layouts.iter().map(move |to| (from, to))) {
            let moved: HashMap<_, _> = from.offsets().zip(to.offsets()).collect();
            for view in views.map(|view| view(from)) {
                let relocated = view.relocate(from, to).unwrap();
                assert!(relocated.offsets().eq(view.offsets().map(|offset| moved[&offset])));
            }
        }
    }

    #[test]
    fn a_flat_view_cannot_follow_a_transpose() {
        let from = Layout::contiguous(&[3, 3]).unwrap();
        let flat = from.reshape(&[9]).unwrap();
        assert_eq!(flat.relocate(&from, &from), Some(flat.clone()));
        assert_eq!(flat.relocate(&from, &from.transpose(0, 1)), None);
        assert_eq!(flat.relocate(&from.slice(1, 0, 2, 1), &Layout::contiguous(&[3, 2]).unwrap()), None);
    }
}
