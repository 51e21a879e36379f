//! Checks of the operands of the kernels that work on raw pointers.
//!
//! Ops refuse bad input first, in the user's terms. These checks are a second line of defence: a back end's methods are
//! safe to call, so no kernel may read or write out of bounds whatever it is given.

use wengert_core::backend::recurrent::Cell;
use wengert_core::{Array, DType, Error, Result, Target, dtype, error};

#[cold]
fn mismatch_error<'a>(kernel: &str, operands: impl IntoIterator<Item = &'a Array>) -> Error {
    error!(Shape, "the operands of {kernel} do not fit together: {:?}", Vec::from_iter(operands))
}

/// The batch dims, the rows and the columns.
#[inline]
fn as_matrices(shape: &[usize]) -> Option<(&[usize], usize, usize)> {
    if let &[ref batch @ .., rows, columns] = shape { Some((batch, rows, columns)) } else { None }
}

/// Whether `x` holds matrices of these sizes.
#[inline]
fn is(x: &Array, (batch, rows, columns): (&[usize], usize, usize)) -> bool {
    as_matrices(x.shape()).is_some_and(|own| (own.1, own.2) == (rows, columns) && own.0.iter().eq(batch))
}

#[inline]
pub(crate) fn check_product(a: &Array, b: &Array, added: Option<&Array>, out: &Target) -> Result<()> {
    let fits =
        as_matrices(out.layout().shape()).zip(a.shape().last()).is_some_and(|((batch, rows, columns), &inner)| {
            is(a, (batch, rows, inner))
                && is(b, (batch, inner, columns))
                && added.is_none_or(|it| is(it, (batch, rows, columns)))
        });
    let mut all = [a, b].into_iter().chain(added);
    if fits && all.all(|x| x.dtype() == out.dtype()) {
        Ok(())
    } else {
        Err(mismatch_error("a product", [a, b].into_iter().chain(added)))
    }
}

/// The arrays in `like_result` must have the shape of the result, and `statistics` the size of the second result.
pub(crate) fn check_attention(inputs: &[Array], like_result: &[&Array], statistics: Option<&Array>) -> Result<()> {
    let fits = || {
        let ([query, key, value], mask) = inputs.split_first_chunk()?;
        let ((batch, queries, features), (_, keys, outputs)) =
            (as_matrices(query.shape())?, as_matrices(value.shape())?);
        let dtype = query.dtype();
        let mut floats = [query, key, value].into_iter().chain(like_result.iter().copied()).chain(statistics);
        let fits = is(key, (batch, keys, features))
            && is(value, (batch, keys, outputs))
            && mask.iter().all(|mask| is(mask, (batch, queries, keys)) && [DType::Bool, dtype].contains(&mask.dtype()))
            && like_result.iter().all(|it| is(it, (batch, queries, outputs)))
            && statistics.is_none_or(|it| it.numel() == 2 * (query.numel() / features.max(1)))
            && matches!(dtype, DType::F32 | DType::F64)
            && floats.all(|it| it.dtype() == dtype && it.numel() > 0);
        fits.then_some(())
    };
    fits().ok_or_else(|| mismatch_error("attention", inputs.iter().chain(like_result.iter().copied())))
}

/// Refuses unless each of `arrays` is a float of the shape that `shapes` gives for the sizes of `sequence` and `state`.
fn check_sequence<const N: usize>(
    [sequence, state]: [&Array; 2],
    arrays: [&Array; N],
    shapes: impl FnOnce([usize; 4]) -> [Vec<usize>; N],
) -> Result<()> {
    let fits = match (sequence.shape(), state.shape()) {
        (&[times, batch, features], &[_, _, size]) => (arrays.iter().zip(shapes([times, batch, features, size])))
            .all(|(array, shape)| array.shape() == shape && array.numel() > 0 && array.dtype().is_float()),
        _ => false,
    };
    if fits { Ok(()) } else { Err(mismatch_error("a recurrent layer", arrays)) }
}

pub(crate) fn check_recurrence(cell: Cell, inputs: &[Array; 6]) -> Result<()> {
    check_sequence([&inputs[0], &inputs[1]], inputs.each_ref(), |[times, batch, features, size]| {
        let (rows, state) = (cell.gates().saturating_mul(size), vec![batch, cell.states(), size]);
        [vec![times, batch, features], state, vec![rows, features], vec![rows], vec![rows, size], vec![rows]]
    })
}

/// The record of a step has `kept` vectors.
pub(crate) fn check_rnn_backward(
    cell: Cell,
    g: [&Array; 2],
    record: &Array,
    weight: &Array,
    kept: usize,
) -> Result<()> {
    check_sequence(g, [g[0], g[1], record, weight], |[times, batch, _, size]| {
        let (record, weight) =
            (vec![times, batch, kept.saturating_mul(size)], vec![cell.gates().saturating_mul(size), size]);
        [vec![times, batch, size], vec![batch, cell.states(), size], record, weight]
    })
}

pub(crate) fn check_optimizer_step(
    wanted: usize,
    gradient: &Array,
    parameter: &Target,
    moments: &[Target],
) -> Result<()> {
    let (layout, wide) = (parameter.layout(), dtype::widened(parameter.dtype()));
    let fits = |moment: &Target| {
        let order = moment.layout();
        moment.dtype() == wide
            && order.same_shape(layout)
            && order.is_dense()
            && order
                .axes()
                .zip(moments[0].layout().strides())
                .all(|((len, own), &first)| len <= 1 || (own > 0 && own == first))
    };
    let fits =
        wide.is_float() && gradient.layout().same_shape(layout) && moments.len() == wanted && moments.iter().all(fits);
    if fits { Ok(()) } else { Err(mismatch_error("an optimizer's step", [gradient])) }
}

#[cfg(test)]
mod tests {
    use crate::Cpu;
    use wengert_core::backend::attention::{Attention, AttentionKernels};
    use wengert_core::backend::optimizer::{Direction, OptimizerStep};
    use wengert_core::backend::recurrent::{Cell, Recurrence, RecurrentKernels};
    use wengert_core::backend::spatial::{Convolution, Slide, SpatialKernels};
    use wengert_core::kernel::Product;
    use wengert_core::{Array, Backend, DType, ErrorKind, Result};

    fn array(shape: &[usize]) -> Array {
        Array::empty(shape, DType::F32).unwrap()
    }

    #[test]
    fn kernels_refuse_operands_that_do_not_fit() {
        let slides = vec![Slide { input: 50, output: 48, size: 3, stride: 1, dilation: 1, padding: 0 }];
        let geometry = Convolution { batch: 2, groups: 1, inputs: 4, outputs: 4, slides };
        let attention = Attention { scale: 1.0, causal: false, dropout: None };
        let recurrence = Recurrence { cell: Cell::Gru, reverse: false, recorded: false };
        let step =
            OptimizerStep { maximize: false, weight_decay: 0.0, direction: Direction::Gradient, lr: 1.0, shrink: 1.0 };
        let sequence = [&[5, 2, 3][..], &[2, 1, 40], &[120, 3], &[120], &[120, 4], &[120]].map(array);
        let results: [Result<()>; 8] = [
            Cpu.matmul(&array(&[8, 900]), &array(&[9, 8]), Product::PLAIN, array(&[8, 8]).target()),
            Cpu.matmul(&array(&[1, 8, 9]), &array(&[4, 9, 8]), Product::PLAIN, array(&[4, 8, 8]).target()),
            Cpu.convolve(&geometry, &array(&[2, 4, 5]), &array(&[4, 4, 3]), None).map(drop),
            Cpu.convolve(&geometry, &array(&[2, 4, 50]), &array(&[4, 4, 3]), Some(&array(&[1]))).map(drop),
            Cpu.convolve_to_weight(&geometry, &array(&[2, 4, 50]), &array(&[1, 4, 48])).map(drop),
            Cpu.attention(attention, &[array(&[4, 8]), array(&[2, 8]), array(&[60, 8])]).map(drop),
            Cpu.rnn_forward(recurrence, &sequence).map(drop),
            Cpu.optimizer_step(&step, &array(&[3]), array(&[300]).target(), &mut []),
        ];
        assert_eq!(results.map(|result| result.map_err(|error| error.kind())), [Err(ErrorKind::Shape); 8]);
    }
}
