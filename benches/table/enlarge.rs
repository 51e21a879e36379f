//! Large inputs for a row of the table, whose own are a few elements.

use crate::table::Row;
use std::fmt;
use std::time::{Duration, Instant};
use wengert::prelude::*;

/// A row stops growing at this time for a call, whatever its size.
const SLOW: Duration = Duration::from_millis(30);

/// Which dims grow. The attributes of a row fix some of its sizes, so each way is tried in turn.
#[derive(Clone, Copy, PartialEq)]
enum Growth {
    /// Every dim of more than one item.
    All,
    /// The dims of this size.
    Sized(usize),
    /// None: the row is mapped over a batch of copies.
    Batch,
}

/// A row with large inputs.
pub struct Large<'a> {
    row: &'a Row,
    pub inputs: Vec<Tensor>,
    growth: Growth,
}

impl<'a> Large<'a> {
    /// The row in `f32`, with about `size` elements in its inputs and results together, if it runs so.
    pub fn of(row: &'a Row, size: usize) -> Result<Option<Self>> {
        let small = row.leaves(DType::F32)?;
        let sizes = small.first().map_or(&[][..], Tensor::shape).iter().filter(|&&size| size > 1);
        let mut growths =
            [Growth::All].into_iter().chain(sizes.map(|&size| Growth::Sized(size))).chain([Growth::Batch]);
        Ok(growths.find_map(|growth| Self::grown(row, &small, growth, size).ok().flatten()))
    }

    fn grown(row: &'a Row, small: &[Tensor], growth: Growth, size: usize) -> Result<Option<Self>> {
        let mut factor = 2;
        while factor <= size {
            let inputs = small.iter().map(|x| enlarged(x, growth, factor)).collect::<Result<_>>()?;
            let (large, start) = (Self { row, inputs, growth }, Instant::now());
            let elements: usize = large.call()?.iter().chain(&large.inputs).map(Tensor::numel).sum();
            if elements >= size || start.elapsed() > SLOW {
                return Ok(Some(large));
            }
            factor += if growth == Growth::All { factor.div_ceil(4) } else { factor };
        }
        Ok(None)
    }

    pub fn name(&self) -> &str {
        &self.row.name
    }

    pub fn call(&self) -> Result<Vec<Tensor>> {
        match self.growth {
            Growth::Batch => wengert::vmap(|inputs| (self.row.call)(inputs), &self.inputs),
            _ => (self.row.call)(&self.inputs),
        }
    }
}

impl fmt::Display for Large<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inputs.iter().try_for_each(|input| write!(f, "{:?} ", input.shape()))?;
        f.write_str(if self.growth == Growth::Batch { "under vmap" } else { "" })
    }
}

/// A larger tensor like `small`: copies of it for a batch, and otherwise random values in its range.
fn enlarged(small: &Tensor, growth: Growth, factor: usize) -> Result<Tensor> {
    let grows = |size| if growth == Growth::All { size > 1 } else { growth == Growth::Sized(size) };
    let shape = Vec::from_iter(small.shape().iter().map(|&size| if grows(size) { size * factor } else { size }));
    let (x, dtype) = (small.detach(), small.dtype());
    let large = match growth {
        Growth::Batch => x.expand([&[factor], x.shape()].concat())?.contiguous()?,
        _ if shape == x.shape() => x,
        _ if dtype.is_complex() => Tensor::randn(shape, dtype)?,
        _ if dtype.is_float() => x.min(..)?.lerp(x.max(..)?, Tensor::rand(shape, dtype)?)?,
        _ => Tensor::randint(x.min(..)?.item::<i64>()?..x.max(..)?.item::<i64>()? + 1, shape, DType::I64)?.to(dtype)?,
    };
    Ok(if small.requires_grad() { large.with_grad() } else { large })
}
