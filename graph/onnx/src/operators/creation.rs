//! Constants, ranges, random draws, and what is known of a shape.

use super::prelude::*;
use wengert_core::{Array, Element};

pub(super) const OPERATORS: &[Definition] = &[
    op("Constant", "", |_| unreachable!("the importer reads constants ahead of the other nodes")),
    op("ConstantOfShape", "#shape", constant_of_shape),
    op("EyeLike", "x", eye_like),
    op("OneHot", "#indices #depth #values", one_hot),
    op("RandomNormalLike", "x", |node| random(node, [("mean", 0.0), ("scale", 1.0)], Tensor::normal_)),
    op("RandomUniformLike", "x", |node| {
        random(node, [("low", 0.0), ("high", 1.0)], |x, low, high| x.uniform_(low..high))
    }),
    op("Range", "#start #limit #delta", range),
    op("Shape", "x", shape),
    op("Size", "x", |_| one(|x| Ok(Tensor::new(x[0].numel() as i64)))),
];

/// The value of a `Constant` node.
pub(crate) fn constant(node: &mut Attributes) -> Result<Array> {
    fn vector<T: Element>(values: Vec<T>) -> Result<Array> {
        Array::from_slice(&values, &[values.len()])
    }
    let forms = [
        node.tensor("value")?,
        node.get::<f64>("value_float")?.map(|value| Array::scalar(value.into(), DType::F32)),
        node.get::<i64>("value_int")?.map(|value| Array::scalar(value.into(), DType::I64)),
        node.get::<Vec<f32>>("value_floats")?.map(vector).transpose()?,
        node.get::<Vec<i64>>("value_ints")?.map(vector).transpose()?,
    ];
    ensure!(node.outputs() == 1, Value, "it must have one output");
    forms.into_iter().flatten().next().ok_or_else(|| error!(Value, "it holds no number and no dense tensor"))
}

fn constant_of_shape(node: &mut Attributes) -> Result<Run> {
    let value = node.tensor("value")?.unwrap_or_else(|| Array::scalar(0.into(), DType::F32));
    ensure!(value.numel() == 1, Shape, "its value must have one element, not shape {:?}", value.shape());
    one(move |x| Tensor::full(x[0].to_vec::<i64>()?, value.first(), value.dtype()))
}

fn eye_like(node: &mut Attributes) -> Result<Run> {
    let (dtype, above) = (node.dtype("dtype")?, node.or("k", 0i64)?);
    one(move |x| {
        let eye = Tensor::zeros(x[0].dims::<2>()?, (dtype.unwrap_or(x[0].dtype()), x[0].device()))?;
        eye.diagonal_with(DiagonalOptions::new().offset(above))?.fill_(1).map(|_| eye)
    })
}

/// An index that is out of range gives only off values. From opset 11 on, a negative index counts from the end.
fn one_hot(node: &mut Attributes) -> Result<Run> {
    let (place, wraps) = (node.or("axis", -1i64)?, node.version >= 11);
    one(move |x| {
        let (mut indices, depth, values) = (x[0].to(DType::I64)?.unsqueeze(-1)?, x[1].item::<i64>()?, x[2].reshape(2)?);
        if wraps {
            indices = indices.lt(0)?.where_cond(indices.add(depth)?, &indices)?;
        }
        let hot = indices.eq(Tensor::arange(0..depth, (DType::I64, indices.device()))?)?;
        hot.where_cond(values.select(0, 1)?, values.select(0, 0)?)?.movedim(-1, place)
    })
}

/// The draws come from the thread's generator, whatever seed the node has.
fn random(
    node: &mut Attributes,
    parameters: [(&str, f64); 2],
    fill: fn(&Tensor, f64, f64) -> Result<Tensor>,
) -> Result<Run> {
    node.ignore(&["seed"]);
    let (dtype, [first, second]) = (node.dtype("dtype")?, parameters.map(|(name, default)| node.or(name, default)));
    let (first, second) = (first?, second?);
    one(move |x| fill(&Tensor::zeros(x[0].shape(), (dtype.unwrap_or(x[0].dtype()), x[0].device()))?, first, second))
}

fn range(node: &mut Attributes) -> Result<Run> {
    fn steps<T: Element + PartialOrd + Default + Into<Scalar>>(x: &Inputs) -> Result<Tensor> {
        let (start, limit, delta) = (x[0].item::<T>()?, x[1].item::<T>()?, x[2].item::<T>()?);
        let limit = if (limit > start) == (delta > T::default()) { limit } else { start };
        Tensor::arange_with(start..limit, (x[0].dtype(), x[0].device()), ArangeOptions::new().step(delta))
    }
    node.ignore(&["stash_type"]);
    one(|x| if x[0].dtype().is_integer() { steps::<i64>(x) } else { steps::<f64>(x) })
}

fn shape(node: &mut Attributes) -> Result<Run> {
    let bounds = [node.or("start", 0)?, node.or("end", i64::MAX)?];
    one(move |x| {
        let rank = x[0].ndim() as i64;
        let [start, end] = bounds.map(|bound| (if bound < 0 { bound + rank } else { bound }).clamp(0, rank) as usize);
        Ok(Tensor::new(x[0].shape()[start..end.max(start)].iter().map(|&size| size as i64).collect::<Vec<_>>()))
    })
}
