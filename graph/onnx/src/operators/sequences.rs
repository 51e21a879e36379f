//! Sequences. A sequence is held as its tensors stacked along a new first dim, so they must have one shape.
//!
//! The parts of a `SplitToSequence` may differ in shape. That node is assembled together with each `SequenceAt` that reads it.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("ConcatFromSequence", "sequence", concat),
    op("SequenceAt", "sequence #position", |_| one(|x| x[0].select(0, x[1].item::<i64>()?))),
    op("SequenceConstruct", "x*", |_| one(|x| Tensor::stack(x.all(), 0))),
    op("SequenceEmpty", "", empty),
    op("SequenceInsert", "sequence x #position?", |_| one(insert)),
    op("SequenceLength", "#sequence", |_| one(|x| Ok(Tensor::new(x[0].size(0)?)))),
    op("SplitToSequence", "x #split?", split),
];

fn empty(node: &mut Attributes) -> Result<Run> {
    let dtype = node.dtype("dtype")?.unwrap_or(DType::F32);
    one(move |_| Tensor::zeros(0, dtype))
}

fn insert(x: &Inputs) -> Result<Tensor> {
    let (len, item) = (x[0].size(0)? as i64, x[1].unsqueeze(0)?);
    let position = x.item::<i64>(2)?.map_or(len, |position| if position < 0 { position + len } else { position });
    ensure!((0..=len).contains(&position), Index, "the position is out of range for a sequence of {len}");
    if len == 0 {
        return Ok(item);
    }
    let (own, new) = (&x[0].shape()[1..], x[1].shape());
    ensure!(own == new, Shape, "the tensors of a sequence must have one shape, not {own:?} and {new:?}");
    Tensor::cat([x[0].narrow(0, 0, position as usize)?, item, x[0].narrow(0, position, (len - position) as usize)?], 0)
}

fn concat(node: &mut Attributes) -> Result<Run> {
    let (dim, is_new): (i64, _) = (node.required("axis")?, node.or("new_axis", false)?);
    one(move |x| if is_new { x[0].movedim(0, dim) } else { Tensor::cat(x[0].unbind(0)?, dim) })
}

/// Gives the tensors of the sequence.
fn split(node: &mut Attributes) -> Result<Run> {
    let (dim, keeps_dim): (i64, _) = (node.or("axis", 0)?, node.or("keepdims", true)?);
    many(move |x| match x.get(1) {
        Some(size) if size.ndim() == 0 => x[0].split(size.item::<usize>()?, dim),
        Some(sizes) => x[0].split_with_sizes(sizes.to_vec::<i64>()?, dim),
        None if keeps_dim => x[0].split(1, dim),
        None => x[0].unbind(dim),
    })
}
