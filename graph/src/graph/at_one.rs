//! Choosing one program of a graph, for a file format that cannot hold those for sizes of 1 as well.

use super::Graph;
use crate::program::{Conditions, Program};
use wengert_core::{Result, dtype};
use wengert_ops::gradients::no_grad;
use wengert_ops::options::IscloseOptions;
use wengert_ops::{Generator, Tensor, raw};

impl Graph {
    /// The program that holds for the examples, and the open dims for which it is wrong at a size of 1.
    ///
    /// The ops for a size of 1 mostly differ in ways that do not matter, such as a reshape that is left out. Running
    /// both programs on random feeds tells.
    pub(crate) fn single_program(&self) -> (&Program, Vec<usize>) {
        let mut program = &*self.program;
        loop {
            let mut dims = vec![0; program.dims.len()];
            program.ranges.iter().for_each(|range| dims[range.dim] = range.least.size.max(2));
            let wrong = Vec::from_iter(program.ranges.iter().filter(|range| {
                range.at_one.as_ref().is_some_and(|special| !self.stands_in(program, special, range.dim, &dims))
            }));
            match wrong.iter().find(|range| range.example == 1).and_then(|range| range.at_one.as_ref()) {
                Some(special) => program = special,
                None => return (program, wrong.iter().map(|range| range.dim).collect()),
            }
        }
    }

    /// Whether `general` gives the same as `special` and its own special cases, where `dim` is 1.
    fn stands_in(&self, general: &Program, special: &Program, dim: usize, dims: &[usize]) -> bool {
        let mut dims = dims.to_vec();
        dims[dim] = 1;
        let agree = |(a, b): (Tensor, Tensor)| {
            let options = IscloseOptions::new().rtol(1e-3).atol(1e-4).equal_nan(true);
            a.shape() == b.shape() && a.allclose_with(&b, options).unwrap_or(false)
        };
        let [Ok(given), Ok(wanted)] = [general, special].map(|program| self.run_at_random(program, &dims)) else {
            return false;
        };
        let mut nested = special.ranges.iter().filter_map(|range| Some((range.at_one.as_ref()?, range.dim)));
        given.into_iter().zip(wanted).all(agree)
            && nested.all(|(special, dim)| self.stands_in(general, special, dim, &dims))
    }

    /// The outputs of `program` for feeds that depend on `dims` alone. It leaves the held tensors as they were.
    fn run_at_random(&self, program: &Program, dims: &[usize]) -> Result<Vec<Tensor>> {
        let feed = |&(value, device): &(usize, _)| {
            let shaped = &program.shapes[value];
            let shape = Vec::from_iter(shaped.shape.iter().filter_map(|size| size.at(dims)));
            let placement = (shaped.dtype, device);
            if dtype::is_inexact(shaped.dtype) {
                Tensor::rand(shape, placement)
            } else {
                Tensor::zeros(shape, placement)
            }
        };
        let run = || {
            let feeds = program.devices[..program.inputs.len()].iter().map(|input| feed(input).map(Some));
            let values = self.first_values(program, feeds.collect::<Result<_>>()?)?;
            program.run(values, Conditions { dims, training: self.training() })
        };
        raw::discarding_writes(|| Generator::new(0).scope(|| no_grad(run)))
    }
}
