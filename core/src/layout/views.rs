//! The layouts of views. Callers check the arguments; these methods only do the arithmetic.

use super::{Layout, Strides};
use crate::{Shape, shape};

impl Layout {
    fn from_axes(axes: impl Iterator<Item = (usize, isize)>, offset: usize) -> Self {
        let (mut shape, mut strides) = (Shape::new(), Strides::new());
        for (size, stride) in axes {
            shape.push(size);
            strides.push(stride);
        }
        Self::new(&shape, &strides, offset)
    }

    #[inline]
    fn edited(&self, offset: usize, edit: impl FnOnce(&mut Shape, &mut Strides)) -> Self {
        let (mut shape, mut strides) = (shape::list(self.shape()), shape::list(self.strides()));
        edit(&mut shape, &mut strides);
        Self::new(&shape, &strides, offset)
    }

    /// The offset after `steps` along `dim`. An empty layout keeps its offset, since it may have no memory.
    fn advanced(&self, dim: usize, steps: usize) -> usize {
        let steps = if self.numel() == 0 { 0 } else { steps };
        self.offset.wrapping_add_signed((steps as isize).wrapping_mul(self.strides()[dim]))
    }

    /// Dim `i` of the result is dim `order[i]` of this layout.
    pub fn permute(&self, order: &[usize]) -> Self {
        Self::from_axes(order.iter().map(|&dim| (self.shape()[dim], self.strides()[dim])), self.offset)
    }

    /// Swaps two dims.
    pub fn transpose(&self, a: usize, b: usize) -> Self {
        self.edited(self.offset, |shape, strides| {
            shape.swap(a, b);
            strides.swap(a, b);
        })
    }

    /// Moves dim `from` so that it becomes dim `to`.
    pub fn move_dim(&self, from: usize, to: usize) -> Self {
        self.edited(self.offset, |shape, strides| {
            let (size, stride) = (shape.remove(from), strides.remove(from));
            shape.insert(to, size);
            strides.insert(to, stride);
        })
    }

    /// Keeps `len` items of `dim`, from `start` on, `step` apart.
    pub fn slice(&self, dim: usize, start: usize, len: usize, step: isize) -> Self {
        self.edited(if len > 0 { self.advanced(dim, start) } else { self.offset }, |shape, strides| {
            shape[dim] = len;
            if len > 1 {
                strides[dim] = strides[dim].wrapping_mul(step);
            }
        })
    }

    /// Keeps one item of `dim` and drops the dim.
    pub fn select(&self, dim: usize, index: usize) -> Self {
        let others = self.axes().enumerate().filter(|&(other, _)| other != dim);
        Self::from_axes(others.map(|(_, axis)| axis), self.advanced(dim, index))
    }

    /// Inserts a dim of size one.
    pub fn unsqueeze(&self, dim: usize) -> Self {
        let stride = self.axes().nth(dim).map_or(1, |(size, stride)| stride.wrapping_mul(size.max(1) as isize));
        self.edited(self.offset, |shape, strides| {
            shape.insert(dim, 1);
            strides.insert(dim, stride);
        })
    }

    /// Broadcasts to `shape` with strides of zero.
    pub fn expand(&self, shape: &[usize]) -> Self {
        Self::new(shape, &self.strides_for(shape), self.offset)
    }

    /// The strides of [`expand`](Self::expand).
    #[inline]
    pub fn strides_for(&self, shape: &[usize]) -> Strides {
        let added = shape.len() - self.ndim();
        let stride = |(dim, &size): (usize, &usize)| match dim.checked_sub(added) {
            Some(own) if self.shape()[own] == size => self.strides()[own],
            _ => 0,
        };
        shape.iter().enumerate().map(stride).collect()
    }

    /// Undoes [`expand`](Self::expand): each dim of stride zero shrinks to at most one item.
    pub fn unexpanded(&self) -> Self {
        Self::from_axes(
            self.axes().map(|(size, stride)| (if stride == 0 { size.min(1) } else { size }, stride)),
            self.offset,
        )
    }

    /// Drops dims `a` and `b`, and appends their diagonal that lies `above` steps along `b` from the main one.
    pub fn diagonal(&self, a: usize, b: usize, above: i64) -> Self {
        let (along, skipped) = (if above < 0 { a } else { b }, above.unsigned_abs() as usize);
        let len = self.shape()[along].saturating_sub(skipped).min(self.shape()[a + b - along]);
        let others = self.axes().enumerate().filter(|&(dim, _)| dim != a && dim != b).map(|(_, axis)| axis);
        let offset = if len == 0 { self.offset } else { self.advanced(along, skipped) };
        Self::from_axes(others.chain([(len, self.strides()[a].wrapping_add(self.strides()[b]))]), offset)
    }

    /// Turns `dim` into its windows of `size` items, `step` apart, and appends a dim that runs within each.
    pub fn unfold(&self, dim: usize, size: usize, step: usize) -> Self {
        let windows = self.slice(dim, 0, (self.shape()[dim] - size) / step + 1, step as isize);
        Self::from_axes(windows.axes().chain([(size, self.strides()[dim])]), windows.offset)
    }

    /// The same elements in the same order under another shape, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        if self.is_contiguous() {
            return Some(Self::row_major(shape).at(self.offset));
        }
        // Walk both shapes from the innermost dim. `run` counts the evenly spaced elements not yet assigned to a new
        // dim.
        let mut axes = self.axes().rev().filter(|&(size, _)| size > 1);
        let (mut run, mut stride, mut strides) = (1, 1, shape::zeros(shape.len()));
        for (dim, &size) in shape.iter().enumerate().rev() {
            while run % size != 0 {
                let (next_size, next_stride) = axes.next()?;
                if run == 1 {
                    stride = next_stride;
                } else if next_stride != stride * run as isize {
                    return None;
                }
                run *= next_size;
            }
            strides[dim] = stride;
            (run, stride) = (run / size, stride * size as isize);
        }
        Some(Self::new(shape, &strides, self.offset))
    }

    /// The layout of the real and imaginary parts of complex elements, along a new last dim.
    pub fn split_complex(&self) -> Self {
        let axes = self.axes().map(|(size, stride)| (size, stride.wrapping_mul(2)));
        Self::from_axes(axes.chain([(2, 1)]), self.offset.wrapping_mul(2))
    }

    /// The inverse of [`split_complex`](Self::split_complex), if the last dim holds aligned pairs.
    pub fn join_complex(&self) -> Option<Self> {
        let mut axes = self.axes();
        let (pair, step) = axes.next_back()?;
        let aligned = step == 1
            && self.offset.is_multiple_of(2)
            && axes.clone().all(|(size, stride)| size == 1 || stride % 2 == 0);
        (pair == 2 && (aligned || self.numel() == 0))
            .then(|| Self::from_axes(axes.map(|(size, stride)| (size, stride / 2)), self.offset / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reshape_keeps_the_order_of_elements_or_declines() {
        let base = Layout::contiguous(&[4, 6, 2]).unwrap();
        let layouts = [base.transpose(0, 1), base.slice(2, 0, 2, 1), base.slice(1, 5, 6, -1), base.move_dim(2, 0)];
        let shapes: [&[usize]; 6] = [&[48], &[2, 24], &[6, 2, 2, 2], &[1, 4, 3, 2, 2], &[2, 3, 8], &[4, 12]];
        let mut found = 0;
        for (layout, shape) in layouts.iter().flat_map(|layout| shapes.map(|shape| (layout, shape))) {
            if let Some(reshaped) = layout.reshape(shape) {
                assert!(reshaped.offsets().eq(layout.offsets()), "{layout:?} as {shape:?}");
                found += 1;
            }
        }
        assert_eq!(found, 10);
    }
}
