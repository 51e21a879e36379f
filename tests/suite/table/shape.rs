//! Rows of creation, views and copies.

mod blocks;
mod index;

use super::*;
use std::ops::Range;
use wengert::args::IntoOutputs;
use wengert::ndarray::{ArrayD, Axis, IxDyn, concatenate, s as slice, stack};

/// An op that only moves elements, and so takes every dtype.
fn moving<O: IntoOutputs>(
    name: &str,
    inputs: impl Into<Vec<Input>>,
    call: impl Fn(&[Tensor]) -> Result<O> + 'static,
) -> Row {
    row(name, inputs, call).complex().integers()
}

/// An op that takes only a dtype and a device.
fn creating(name: &str, call: impl Fn((DType, Device)) -> Result<Tensor> + 'static) -> Row {
    moving(name, [any([1])], move |t| call((t[0].dtype(), t[0].device()))).not_differentiable()
}

/// The array of `shape` whose element at each index is the one of `source` at `origin(index)`.
fn moved<const N: usize, const M: usize>(
    source: &ArrayD<f64>,
    shape: [usize; N],
    origin: impl Fn([usize; N]) -> [usize; M],
) -> ArrayD<f64> {
    ArrayD::from_shape_fn(IxDyn(&shape), |at| source[&origin(std::array::from_fn(|dim| at[dim]))[..]])
}

fn reshaped(shape: &'static [usize]) -> impl Fn(&[ArrayD<f64>]) -> ArrayD<f64> {
    move |a| a[0].to_shape(shape).unwrap().into_owned()
}

fn permuted(order: &'static [usize]) -> impl Fn(&[ArrayD<f64>]) -> ArrayD<f64> {
    move |a| a[0].clone().permuted_axes(order)
}

fn stretched(shape: &'static [usize]) -> impl Fn(&[ArrayD<f64>]) -> ArrayD<f64> {
    move |a| a[0].broadcast(shape).unwrap().into_owned()
}

fn one_to_six() -> Input {
    values([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
}

pub fn rows() -> Vec<Row> {
    [creation(), copies(), views(), parts(), rearrangements(), diagonals(), blocks::rows(), index::rows()]
        .into_iter()
        .flatten()
        .collect()
}

fn creation() -> Vec<Row> {
    let like = |name, call: fn(&Tensor) -> Result<Tensor>, value| {
        moving(name, [any([2, 3])], move |t| call(&t[0])).unary(move |_| value).any_shape().not_differentiable()
    };
    vec![
        creating("full", |placement| Tensor::full([1, 2], 7, placement)).expect([[7, 7]]),
        creating("zeros", |placement| Tensor::zeros(2, placement)).expect([0, 0]),
        creating("ones", |placement| Tensor::ones((), placement)).expect(1),
        like("full_like", |x| x.full_like(7), 7.0),
        like("zeros_like", Tensor::zeros_like, 0.0),
        like("ones_like", Tensor::ones_like, 1.0),
        creating("arange", |placement| Tensor::arange(-1..2, placement)).expect([-1, 0, 1]),
        creating("arange downward", |placement| {
            Tensor::arange_with(Range { start: -1, end: -6 }, placement, ArangeOptions::new().step(-2))
        })
        .expect([-1, -3, -5]),
        creating("linspace", |placement| Tensor::linspace(6, -2, 5, placement)).expect([6, 4, 2, 0, -2]),
        creating("logspace", |placement| Tensor::logspace(0, 3, 4, placement)).expect([1, 10, 100, 1000]),
        creating("logspace of two", |placement| {
            Tensor::logspace_with(5, 1, 3, placement, LogspaceOptions::new().base(2.0))
        })
        .expect([32, 8, 2]),
        creating("eye", |placement| Tensor::eye(2, placement)).expect([[1, 0], [0, 1]]),
        creating("eye, wide", |placement| Tensor::eye_with(2, placement, EyeOptions::new().columns(3)))
            .expect([[1, 0, 0], [0, 1, 0]]),
    ]
}

fn copies() -> Vec<Row> {
    vec![
        moving("copy", [any([2, 3])], |t| t[0].copy()).unary(|x| x).any_shape(),
        moving("contiguous", [any([2, 3])], |t| t[0].t()?.contiguous()).ndarray(permuted(&[1, 0])).any_shape(),
        row("to", [any([2, 3])], |t| t[0].to(DType::ComplexF64)).unary(|x| x).complex().any_shape(),
        moving("copy_", [any([2, 3]), any([3])], |t| t[0].copy()?.copy_(&t[1]))
            .binary(|_, new| new)
            .in_place(|t| t[0].copy_(&t[1])),
        moving("fill_", [any([2, 3]), any([])], |t| t[0].copy()?.fill_(&t[1]))
            .binary(|_, new| new)
            .in_place(|t| t[0].fill_(&t[1])),
        moving("zero_", [any([2, 3])], |t| t[0].copy()?.zero_()).unary(|_| 0.0).in_place(|t| t[0].zero_()).any_shape(),
        moving("cat", [any([2, 1]), any([2, 3])], |t| Tensor::cat(t, -1))
            .ndarray(|a| concatenate(Axis(1), &[a[0].view(), a[1].view()]).unwrap())
            .empty_batch(),
        moving("stack", [any([2, 3]), any([2, 3])], |t| Tensor::stack(t, -1))
            .ndarray(|a| stack(Axis(2), &[a[0].view(), a[1].view()]).unwrap())
            .any_shape(),
    ]
}

fn views() -> Vec<Row> {
    let xy = || MeshgridOptions::new().indexing(GridIndexing::Xy);
    vec![
        moving("reshape", [any([2, 3])], |t| t[0].reshape((-1, 2))).ndarray(reshaped(&[3, 2])),
        moving("flatten", [any([2, 3, 2])], |t| t[0].flatten(-2..)).ndarray(reshaped(&[2, 6])).empty_batch(),
        moving("unflatten", [any([2, 6])], |t| t[0].unflatten(-1, [-1, 2])).ndarray(reshaped(&[2, 3, 2])).empty_batch(),
        moving("unsqueeze", [any([2, 3])], |t| t[0].unsqueeze(-1)).ndarray(reshaped(&[2, 3, 1])).any_shape(),
        moving("squeeze", [any([1, 3, 1])], |t| t[0].squeeze(..)).ndarray(reshaped(&[3])).any_shape(),
        moving("permute", [any([2, 3, 4])], |t| t[0].permute([-1, 0, 1])).ndarray(permuted(&[2, 0, 1])).empty_batch(),
        moving("movedim", [any([2, 3, 4])], |t| t[0].movedim(0, -1)).ndarray(permuted(&[1, 2, 0])).any_shape(),
        moving("movedim of two", [any([2, 3, 1, 4])], |t| t[0].movedim([3, 0], [1, 2]))
            .ndarray(permuted(&[1, 3, 0, 2])),
        moving("transpose", [any([2, 3, 4])], |t| t[0].transpose(0, -1)).ndarray(permuted(&[2, 1, 0])).any_shape(),
        moving("t", [any([2, 3])], |t| t[0].t()).ndarray(permuted(&[1, 0])).any_shape(),
        moving("mt", [any([2, 3, 4])], |t| t[0].mt()).ndarray(permuted(&[0, 2, 1])).empty_batch(),
        moving("mh", [any([2, 3])], |t| t[0].mh()).ndarray(permuted(&[1, 0])).twin(|t| t[0].conj()?.t()),
        moving("expand_as", [any([3, 1])], |t| t[0].expand_as(Tensor::zeros([2, 3, 2], DType::U8)?))
            .ndarray(stretched(&[2, 3, 2])),
        moving("expand", [any([3, 1])], |t| t[0].expand([2, -1, 2])).ndarray(stretched(&[2, 3, 2])).empty_batch(),
        moving("broadcast_against", [any([3, 1])], |t| t[0].broadcast_against([1, 2])).ndarray(stretched(&[3, 2])),
        moving("broadcast_tensors", [values([[1.0], [2.0]]), values([3.0, 4.0])], |t| Tensor::broadcast_tensors(t))
            .expect([[1, 1], [2, 2]])
            .expect([[3, 4], [3, 4]])
            .any_shape(),
        moving("meshgrid", [values([1.0, 2.0]), values([3.0])], |t| Tensor::meshgrid(t))
            .expect([[1], [2]])
            .expect([[3], [3]])
            .any_shape(),
        moving("meshgrid as x and y", [values([1.0, 2.0]), values([3.0])], move |t| Tensor::meshgrid_with(t, xy()))
            .expect([[1, 2]])
            .expect([[3, 3]]),
    ]
}

fn parts() -> Vec<Row> {
    vec![
        moving("select", [any([2, 3])], |t| t[0].select(1, -1))
            .ndarray(|a| a[0].slice(slice![.., -1]).to_owned())
            .empty_batch(),
        moving("narrow", [any([2, 4])], |t| t[0].narrow(1, -3, 2))
            .ndarray(|a| a[0].slice(slice![.., 1..3]).to_owned())
            .empty_batch(),
        moving("unfold", [any([6, 2])], |t| t[0].unfold(0, 3, 2))
            .ndarray(|a| moved(&a[0], [2, 2, 3], |[window, column, at]| [2 * window + at, column])),
        moving("as_strided", [any([6])], |t| {
            t[0].copy()?.as_strided_with([2, 3], [2, 1], AsStridedOptions::new().storage_offset(1))
        })
        .ndarray(|a| moved(&a[0], [2, 3], |[i, j]| [1 + 2 * i + j])),
        moving("split", [one_to_six()], |t| t[0].split(2, -1))
            .expect([[1, 2], [4, 5]])
            .expect([[3], [6]])
            .empty_batch(),
        moving("split_with_sizes", [one_to_six()], |t| t[0].split_with_sizes([1, 2], 1))
            .expect([[1], [4]])
            .expect([[2, 3], [5, 6]])
            .empty_batch(),
        moving("chunk", [one_to_six()], |t| t[0].chunk(5, 0)).expect([[1, 2, 3]]).expect([[4, 5, 6]]).empty_batch(),
        moving("chunks", [one_to_six()], |t| t[0].chunks::<3>(1)).expect([[1], [4]]).expect([[2], [5]]).empty_batch(),
        moving("unbind", [one_to_six()], |t| t[0].unbind(1)).expect([1, 4]).expect([2, 5]).expect([3, 6]).empty_batch(),
    ]
}

fn rearrangements() -> Vec<Row> {
    let turned = |turns: i32| {
        moving(&format!("rot90 by {turns}"), [one_to_six()], move |t| t[0].rot90(turns, [0, 1])).empty_batch()
    };
    vec![
        moving("flip", [any([2, 3, 2])], |t| t[0].flip([0, -1]))
            .ndarray(|a| a[0].slice(slice![..;-1, .., ..;-1]).to_owned())
            .empty_batch(),
        moving("roll", [any([3, 4])], |t| t[0].roll([1, -5], [0, 1]))
            .ndarray(|a| moved(&a[0], [3, 4], |[i, j]| [(i + 2) % 3, (j + 1) % 4]))
            .empty_batch(),
        moving("roll of all", [one_to_six()], |t| t[0].roll(2, ..)).expect([[5, 6, 1], [2, 3, 4]]).any_shape(),
        turned(4).expect([[1, 2, 3], [4, 5, 6]]),
        turned(1).expect([[3, 6], [2, 5], [1, 4]]),
        turned(2).expect([[6, 5, 4], [3, 2, 1]]),
        turned(-1).expect([[4, 1], [5, 2], [6, 3]]),
        moving("repeat", [any([2, 3])], |t| t[0].repeat([2, 1, 2]))
            .ndarray(|a| moved(&a[0], [2, 2, 6], |[_, i, j]| [i, j % 3]))
            .any_shape(),
        moving("tile", [any([2, 3])], |t| t[0].tile(2))
            .ndarray(|a| moved(&a[0], [2, 6], |[i, j]| [i, j % 3]))
            .any_shape(),
        moving("repeat_interleave", [any([2, 3])], |t| t[0].repeat_interleave(2, 0))
            .ndarray(|a| moved(&a[0], [4, 3], |[i, j]| [i / 2, j]))
            .empty_batch(),
        moving("repeat_interleave by a tensor", [any([2, 5]), constant([0, 2, 0, 1, 0])], |t| {
            t[0].repeat_interleave(&t[1], 1)
        })
        .ndarray(|a| a[0].select(Axis(1), &[1, 1, 3]))
        .empty_batch(),
    ]
}

fn diagonals() -> Vec<Row> {
    let from = |diagonal: i32| TrilOptions::new().diagonal(diagonal);
    let below_in_other_dims = || DiagonalOptions::new().offset(-1).dim1(2).dim2(0);
    vec![
        moving("diagonal", [one_to_six()], |t| t[0].diagonal()).expect([1, 5]).empty_batch(),
        moving("diagonal of other dims", [any([2, 2, 4])], move |t| t[0].diagonal_with(below_in_other_dims()))
            .ndarray(|a| moved(&a[0], [2, 2], |[batch, at]| [at, batch, at + 1])),
        moving("diag_embed", [values([[1.0, 2.0]])], |t| t[0].diag_embed()).expect([[[1, 0], [0, 2]]]).empty_batch(),
        moving("diag_embed in other dims", [values([[1.0], [2.0]])], move |t| {
            t[0].diag_embed_with(below_in_other_dims())
        })
        .expect([[[0, 1], [0, 2]], [[0, 0], [0, 0]]]),
        moving("diag of a vector", [values([1.0, 2.0])], |t| t[0].diag()).expect([[1, 0], [0, 2]]).empty_batch(),
        moving("diag of a matrix", [one_to_six()], |t| t[0].diag_with(DiagOptions::new().diagonal(1))).expect([2, 6]),
        moving("fill_diagonal_", [one_to_six(), values(9.0)], |t| t[0].copy()?.fill_diagonal_(&t[1]))
            .expect([[9, 2, 3], [4, 9, 6]])
            .in_place(|t| t[0].fill_diagonal_(&t[1])),
        moving("triu", [one_to_six()], move |t| t[0].triu_with(from(1)))
            .expect([[0, 2, 3], [0, 0, 6]])
            .in_place(move |t| t[0].triu_with_(from(1)))
            .empty_batch(),
        moving("tril", [one_to_six()], |t| t[0].tril())
            .expect([[1, 0, 0], [4, 5, 0]])
            .in_place(|t| t[0].tril_())
            .empty_batch(),
    ]
}
