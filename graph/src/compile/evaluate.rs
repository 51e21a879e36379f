//! Computing one node that is not fused, and viewing the contiguous arrays that hold values.

use super::ir::{Node, Op, Program, row_major, same_strides};
use std::borrow::Cow;
use wengert_core::kernel::{Pointwise, Reduction};
use wengert_core::{Array, Backend, Layout, Result, ensure};
use wengert_ops::dispatch::OpKind;
use wengert_ops::raw::backend;

/// What `layout` shows of the contiguous `array`.
#[inline]
pub fn view_of<'a>(array: &'a Array, layout: &Layout) -> Cow<'a, Array> {
    let shifted = |start| Layout::strided(layout.shape(), layout.strides(), start + layout.offset());
    match array.layout().offset() {
        0 if array.layout() == layout => Cow::Borrowed(array),
        0 => Cow::Owned(array.view(layout.clone())),
        start => Cow::Owned(array.view(shifted(start).expect("it lies inside the array"))),
    }
}

/// The elements of `array` as a contiguous array, in the order of the dense `layout`.
pub fn flat(mut array: Array, layout: &Layout) -> Result<Array> {
    if !same_strides(array.layout(), layout) {
        array = backend(array.device()).copy_as(&array, layout.clone(), array.dtype())?;
    }
    if array.layout().is_contiguous() {
        return Ok(array);
    }
    let layout = Layout::strided(&[array.numel()], &[1], array.layout().offset())?;
    Ok(array.into_view(layout))
}

/// Computes `node` from the `operand` at each position, and passes each result to `emit` with its position. If the
/// result overwrites an input, that input is the `target`.
#[inline(always)]
pub fn evaluate<'a>(
    backend: &dyn Backend,
    program: &Program,
    node: &Node,
    operand: impl Fn(usize) -> Cow<'a, Array>,
    target: Option<Array>,
    mut emit: impl FnMut(usize, Array),
) -> Result<()> {
    let result = || &program.values[node.outputs[0]];
    let blank = || Array::empty_on(backend.device(), result().layout.clone(), result().dtype);
    let is_in_place = target.is_some();
    match &node.op {
        Op::Input(_) | Op::Constant(_) | Op::Zero | Op::Fused(_) => unreachable!("the executable has these"),
        &Op::Map(kernel, dtype) => {
            // Only a 0-d operand keeps a precision that is higher than the kernel's dtype.
            let operand = |position: usize| match operand(position) {
                array if array.dtype() != dtype && array.layout().span().len() == 1 => {
                    array.view((0..array.ndim()).fold(array.layout().clone(), |layout, _| layout.select(0, 0)))
                }
                array => array.into_owned(),
            };
            let (mut out, first) = (target.map_or_else(blank, Ok)?, usize::from(is_in_place));
            let mut apply = |operands: &[Array]| match kernel {
                _ if is_in_place => backend.map_in_place(kernel, dtype, out.target(), operands),
                Pointwise::Copy => backend.copy(&operands[0], out.target()),
                _ => backend.map(kernel, dtype, operands, out.target()),
            };
            match node.inputs.len() - first {
                0 => apply(&[]),
                1 => apply(&[operand(first)]),
                2 => apply(&[operand(first), operand(first + 1)]),
                _ => apply(&[operand(0), operand(1), operand(2)]),
            }?;
            emit(0, out);
        }
        Op::Sum(dims) => {
            let total = backend.reduce(Reduction::Sum, &operand(0), dims.iter().copied().collect(), result().dtype)?;
            emit(0, flat(total, &result().layout)?);
        }
        &(Op::MatMul(product) | Op::Activated(product, _)) => {
            let (mut out, a, b) = (target.map_or_else(blank, Ok)?, operand(0), operand(1));
            let added = (node.inputs.len() == 3 && !is_in_place).then(|| operand(2));
            let added = added.map(|added| added.view(added.layout().unexpanded()));
            match (&node.op, &added) {
                (&Op::Activated(_, kernel), _) => {
                    backend.matmul_activated((&a, &b, added.as_ref()), product, kernel, out.target())
                }
                (_, Some(added)) => backend.matmul_added(&a, &b, added, product, out.target()),
                (_, None) => backend.matmul(&a, &b, product, out.target()),
            }?;
            emit(0, out);
        }
        Op::Update(window) => {
            let mut out = target.map_or_else(|| copy_around(backend, &operand(0), window), Ok)?;
            backend.copy(&operand(1), out.target().part(window))?;
            emit(0, out);
        }
        Op::Call(call) => {
            let as_traced = |(position, layout): (usize, &Option<Layout>)| match (operand(position), layout) {
                (array, Some(layout)) if !same_strides(array.layout(), layout) => {
                    self::backend(array.device()).copy_as(&array, layout.clone(), array.dtype())
                }
                (array, _)
                    if matches!(call.step.kind, OpKind::ViewAsComplex) && array.layout().join_complex().is_none() =>
                {
                    backend.copy_as(&array, array.layout().to_contiguous(), array.dtype())
                }
                (array, _) => Ok(array.into_owned()),
            };
            let results =
                call.step.compute(&call.operands.iter().enumerate().map(as_traced).collect::<Result<Vec<_>>>()?)?;
            let fits =
                node.outputs.is_empty() || results.iter().map(Array::shape).eq(call.layouts.iter().map(Layout::shape));
            ensure!(fits, Shape, "{}: it gives other shapes than it did in the trace", call.step.op());
            for (position, (array, &output)) in results.into_iter().zip(&node.outputs).enumerate() {
                let value = &program.values[output];
                emit(position, flat(self::backend(value.device).cast(&array, value.dtype)?, &call.layouts[position])?);
            }
        }
    }
    Ok(())
}

/// A contiguous copy of `whole`, which has one dim. The elements in `window` may be left out.
pub fn copy_around(backend: &dyn Backend, whole: &Array, window: &Layout) -> Result<Array> {
    let frame = row_major(whole.shape());
    let mut copy = Array::empty_on(backend.device(), frame.clone(), whole.dtype())?;
    let is_worthwhile = window.numel() >= 4096 && 2 * window.numel() > whole.numel();
    for gap in is_worthwhile.then(|| gaps(window, whole.numel())).flatten().unwrap_or_else(|| vec![frame.clone()]) {
        let source = gap.relocate(&frame, whole.layout()).expect("an array with one dim has every view");
        backend.copy(&whole.view(source), copy.target().part(&gap))?;
    }
    Ok(copy)
}

/// The layouts of all that lies outside `window` among `len` elements, unless its dims interleave.
fn gaps(window: &Layout, len: usize) -> Option<Vec<Layout>> {
    let span = window.span();
    let mut gaps = vec![Layout::strided(&[span.start], &[1], 0), Layout::strided(&[len - span.end], &[1], span.end)];
    let mut axes =
        Vec::from_iter(window.axes().filter(|&(size, _)| size > 1).map(|(size, stride)| (size, stride.abs())));
    axes.sort_by_key(|&(_, stride)| stride);
    // Along each axis, a gap follows every block of the inner axes but the last.
    let mut block = 1;
    for (position, &(size, stride)) in axes.iter().enumerate() {
        let inner = [(size - 1, stride), (stride.unsigned_abs().checked_sub(block)?, 1)];
        let (shape, strides): (Vec<_>, Vec<_>) = axes[position + 1..].iter().rev().copied().chain(inner).unzip();
        gaps.push(Layout::strided(&shape, &strides, span.start + block));
        block += (size - 1) * stride.unsigned_abs();
    }
    gaps.into_iter().filter(|gap| !gap.as_ref().is_ok_and(|gap| gap.numel() == 0)).map(Result::ok).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_and_its_gaps_cover_each_element_once() {
        let whole = row_major(&[4, 5, 6]);
        let inside = whole.slice(0, 1, 2, 1).slice(1, 3, 3, -1).slice(2, 0, 3, 2);
        for window in [inside.transpose(0, 2), inside, whole.select(1, 4), whole.diagonal(0, 2, 1), whole] {
            let mut offsets = Vec::from_iter(window.offsets());
            gaps(&window, 120).unwrap().iter().for_each(|gap| offsets.extend(gap.offsets()));
            offsets.sort_unstable();
            assert_eq!(offsets, Vec::from_iter(0..120));
        }
    }
}
