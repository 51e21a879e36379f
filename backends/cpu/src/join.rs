//! Concatenation along an inner dim, a block of rows at a time. Copying one whole input after another would bring
//! each row of the result into the cache once for every input.

use crate::Cpu;
use crate::pool::{self, GRAIN};
use crate::tile::{self, Extent, Tile};
use wengert_core::backend::copy_parts;
use wengert_core::{Array, Result};

/// The bytes of the result in one block.
const BLOCK: usize = 16 << 10;

pub(crate) fn concatenate(inputs: &[Array], dim: usize, out: &mut Array) -> Result<()> {
    let (rows, dtype) = (out.shape()[..dim].iter().product::<usize>(), out.dtype());
    let width = out.numel() / rows.max(1);
    let has_short_rows = out.numel() >= GRAIN && width * dtype.size() <= BLOCK && out.layout().is_contiguous();
    let as_matrix = |x: &Array| {
        let layout = x.layout().reshape(&[rows, x.numel() / rows]).filter(|_| x.dtype() == dtype)?;
        Some(x.view(layout))
    };
    let filled = inputs.iter().filter(|x| x.numel() > 0);
    let matrices = has_short_rows.then(|| filled.map(as_matrix).collect::<Option<Vec<_>>>()).flatten();
    let Some(matrices) = matrices.filter(|all| all.iter().map(Array::numel).sum::<usize>() == out.numel()) else {
        return copy_parts(&Cpu, inputs, dim, out);
    };
    let (size, bytes) = (dtype.size(), out.numel() * dtype.size());
    let (per_block, start) = (BLOCK / (width * size), out.layout().offset() * size);
    pool::for_rows(rows, width, &mut out.target().into_bytes()[start..][..bytes], |rows, out| {
        for (first, block) in rows.step_by(per_block).zip(out.chunks_mut(per_block * width * size)) {
            let (rows, mut start) = (block.len() / (width * size), block.as_mut_ptr());
            for x in &matrices {
                let (cols, strides) = (x.shape()[1], x.layout().strides());
                let origin = x.buffer().bytes()[x.layout().offset() * size..].as_ptr().cast_mut();
                let from = Tile { start: origin, dtype, row_stride: strides[0], col_stride: strides[1] };
                let to = Tile { start, dtype, row_stride: width as isize, col_stride: 1 };
                // SAFETY: these rows lie in `x`, and the widths of all the matrices add up to that of the block.
                unsafe { tile::copy(to, Tile { start: from.row(first), ..from }, Extent { rows, cols }) };
                start = start.wrapping_add(cols * size);
            }
        }
    });
    Ok(())
}
