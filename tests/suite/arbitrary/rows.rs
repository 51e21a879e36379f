//! The rows of the op table, with arbitrary tensors in place of their inputs.

use super::{ArgSampler, Call, call, survive};
use crate::table::{self, Row};
use std::rc::Rc;
use wengert::prelude::*;

/// Tensors near the inputs of `row`, which start from its values so that indices are mostly in range.
fn inputs(row: &Row) -> impl Fn(&ArgSampler) -> Vec<Tensor> + use<> {
    let model = |x: Tensor| {
        let dtype = (x.dtype() != DType::F64).then(|| x.dtype());
        (x.shape().to_vec(), dtype, x.real().unwrap_or(x).to_vec::<f64>().unwrap())
    };
    let models: Vec<_> = row.constants(DType::F64).unwrap().into_iter().map(model).collect();
    move |sampler| models.iter().map(|(shape, dtype, values)| sampler.tensor(shape, *dtype, values)).collect()
}

fn calls(row: Row) -> impl Iterator<Item = Call> {
    let inputs = Rc::new(inputs(&row));
    let forms = [(row.name.clone(), Some(row.call)), (row.name + " in place", row.in_place)];
    forms.into_iter().filter_map(move |(name, form)| {
        let (form, inputs) = (form?, inputs.clone());
        Some(call(&name, move |sampler| form(&inputs(sampler))))
    })
}

macro_rules! tests {
    ($($family:ident),*) => {$(
        #[test]
        fn $family() {
            survive(table::$family::rows().into_iter().flat_map(calls).collect(), 50);
        }
    )*};
}

tests!(elementwise, linalg, neural, reduce, shape, spatial);
