//! Walks the windows of a batch in memory order, as if it always had three spatial dims.

use std::ops::Range;
use wengert_core::backend::spatial::Window;

pub(super) struct Sweep<'a> {
    windows: [&'a [Window]; 3],
    input: [usize; 3],
    kernel: [usize; 3],
    /// The pixels of one input image.
    pub pixels: usize,
    /// The output places of one image.
    pub places: usize,
    /// The taps of the kernel.
    pub taps: usize,
}

/// One output position, with its window along each spatial dim.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The index of its image's first pixel within the batch.
    pub origin: usize,
    windows: [Window; 3],
}

impl Place {
    /// How many taps fall inside the image.
    #[inline(always)]
    pub(super) fn taps(&self) -> usize {
        self.windows[0].len * self.windows[1].len * self.windows[2].len
    }
}

/// `items`, padded in front with `filler` to length three.
fn three<T: Copy>(items: impl ExactSizeIterator<Item = T>, filler: T) -> [T; 3] {
    let mut all = [filler; 3];
    all[3 - items.len()..].iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
    all
}

impl<'a> Sweep<'a> {
    /// Each argument has one item per spatial dim. With an empty `kernel`, tap indices are meaningless.
    pub(super) fn new(windows: &'a [Vec<Window>], input: &[usize], kernel: &[usize]) -> Self {
        let windows = three(windows.iter().map(Vec::as_slice), &[Window { tap: 0, start: 0, len: 1, step: 1 }]);
        Self {
            windows,
            input: three(input.iter().copied(), 1),
            kernel: three(kernel.iter().copied(), 1),
            pixels: input.iter().product(),
            places: windows.iter().map(|windows| windows.len()).product(),
            taps: kernel.iter().product(),
        }
    }

    /// The places with these indices, which run across the whole batch.
    #[inline(always)]
    pub(super) fn over(&self, places: Range<usize>) -> impl Iterator<Item = Place> {
        let [planes, rows, cols] = self.windows;
        let (mut origin, first) = (places.start / self.places * self.pixels, places.start % self.places);
        let mut at = [first / cols.len() / rows.len(), first / cols.len() % rows.len(), first % cols.len()];
        places.map(move |_| {
            let place = Place { origin, windows: [planes[at[0]], rows[at[1]], cols[at[2]]] };
            for axis in (0..3).rev() {
                at[axis] += 1;
                if at[axis] < self.windows[axis].len() {
                    return place;
                }
                at[axis] = 0;
            }
            origin += self.pixels;
            place
        })
    }

    /// The rows of the window at `place`. Their taps and pixels are row-major positions in the kernel and the image.
    #[inline(always)]
    pub(super) fn lines(&self, place: Place) -> impl Iterator<Item = Window> {
        let [planes, rows, cols] = place.windows;
        let (mut plane, mut row) = (0, 0);
        (0..planes.len * rows.len).map(move |_| {
            let (depth, height) = (planes.start + plane * planes.step, rows.start + row * rows.step);
            let start = (depth * self.input[1] + height) * self.input[2] + cols.start;
            let tap = ((planes.tap + plane) * self.kernel[1] + rows.tap + row) * self.kernel[2] + cols.tap;
            (plane, row) = if row + 1 == rows.len { (plane + 1, 0) } else { (plane, row + 1) };
            Window { tap, start, ..cols }
        })
    }
}
