//! The checks of a row under `jvp` and `vmap`.

use super::meta::READ_VALUES;
use super::{Derivatives, Outcome, Row, compare, during, each, is_inexact, require};
use wengert::autograd::{jvp, vjp};
use wengert::prelude::*;
use wengert::{ErrorKind, vmap, vmap_with};

type Call<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

const SAMPLES: usize = 3;

/// A direction or a cotangent for `x`, which differs with `seed`.
fn weights(x: &Tensor, seed: usize) -> Result<Tensor> {
    let steps = Tensor::arange(seed..seed + x.numel(), DType::F64)?.reshape(x.shape())?;
    let (real, imaginary) = (steps.mul(1.7)?.sin()?, steps.mul(2.3)?.cos()?);
    if x.dtype().is_complex() { real.complex(&imaginary)? } else { real }.to(x.dtype())
}

fn all_weights(tensors: &[Tensor], seed: usize) -> Result<Vec<Tensor>> {
    tensors.iter().enumerate().map(|(position, x)| weights(x, seed + 5 * position)).collect()
}

/// The real inner product of the float tensors of two lists.
fn inner(a: &[Tensor], b: &[Tensor]) -> Result<Tensor> {
    let mut pairs = a.iter().zip(b).filter(|(a, _)| is_inexact(a));
    pairs.try_fold(Tensor::new(0.0), |sum, (a, b)| sum.add(a.conj()?.mul(b)?.sum(..)?.real()?))
}

impl Row {
    /// The op, and its in-place form on a copy.
    pub(super) fn forms(&self, check: impl Fn(Call) -> Result<()>) -> Result<()> {
        check(&self.call)?;
        let Some(in_place) = &self.in_place else { return Ok(()) };
        during("in place", || check(&|inputs| in_place(&[&[inputs[0].copy()?], &inputs[1..]].concat())))
    }

    /// Whether each of `inputs` gets a gradient.
    fn variables(&self, inputs: &[Tensor]) -> Vec<bool> {
        self.track(inputs.iter().map(Tensor::detach).collect()).iter().map(Tensor::requires_grad).collect()
    }

    fn draws(&self, inputs: &[Tensor]) -> Result<bool> {
        (self.call)(inputs)?;
        Ok(wengert::rng_state().to_vec::<u64>()?[2] > 0)
    }
}

/// The `chosen` ones of `inputs`, and the float outputs of `call` as a function of those.
fn restricted<'a>(
    call: Call<'a>,
    inputs: &'a [Tensor],
    chosen: &'a [bool],
) -> (Vec<Tensor>, impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Copy) {
    let function = move |given: &Vec<Tensor>| {
        let mut given = given.iter();
        let all = inputs.iter().zip(chosen).map(|(x, &chosen)| if chosen { given.next().unwrap() } else { x }.clone());
        Ok(call(&Vec::from_iter(all))?.into_iter().filter(is_inexact).collect())
    };
    (inputs.iter().zip(chosen).filter(|&(_, &chosen)| chosen).map(|(x, _)| x.clone()).collect(), function)
}

/// All of `eligible` together, and then each alone.
fn choices(eligible: &[bool]) -> Vec<Vec<bool>> {
    let positions = Vec::from_iter((0..eligible.len()).filter(|&position| eligible[position]));
    let alone = positions.iter().map(|&one| Vec::from_iter((0..eligible.len()).map(|position| position == one)));
    (!positions.is_empty())
        .then(|| eligible.to_vec())
        .into_iter()
        .chain(alone.filter(|_| positions.len() > 1))
        .collect()
}

/// Forward mode is the transpose of backward, and so is forward over backward of backward over backward.
pub fn push_tangents(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| {
        let inputs = row.constants(dtype)?;
        row.forms(|call| {
            choices(&row.variables(&inputs)).iter().try_for_each(|chosen| {
                let (point, function) = restricted(call, &inputs, chosen);
                let agree = |function: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>| {
                    let direction = all_weights(&point, 0)?;
                    let (outputs, tangents) = jvp(function, &point, &direction)?;
                    compare("output", &outputs, &function(&point)?, row.rounding())?;
                    require!(!tangents.iter().any(Tensor::requires_grad), "a tangent is tracked");
                    let cotangents = all_weights(&outputs, 3)?;
                    let gradients = vjp(function, &point, &cotangents)?.1;
                    compare(
                        "product",
                        &[inner(&tangents, &cotangents)?],
                        &[inner(&direction, &gradients)?],
                        10.0 * row.rounding(),
                    )
                };
                during(format!("tangents for {chosen:?}"), || agree(&function))?;
                if row.derivatives < Derivatives::Second {
                    return Ok(());
                }
                let (direction, cotangents) = (all_weights(&point, 1)?, all_weights(&function(&point)?, 2)?);
                during(format!("over vjp for {chosen:?}"), || agree(&|x| Ok(vjp(function, x, &cotangents)?.1)))?;
                during(format!("over jvp for {chosen:?}"), || agree(&|x| Ok(jvp(function, x, &direction)?.1)))
            })
        })
    })
}

/// `vmap` gives what a loop gives, whichever inputs are mapped: outputs, gradients from outside, and each sample's
/// gradients and tangents.
pub fn map_over_samples(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| {
        let shared = row.constants(dtype)?;
        let (variables, draws) = (row.variables(&shared), row.draws(&shared)?);
        let stacked = |position: usize| {
            let samples = (0..SAMPLES).map(|sample| row.inputs[position].make(dtype, position + 100 * sample));
            Tensor::stack(samples.collect::<Result<Vec<_>>>()?, 0)
        };
        for mapped in choices(&vec![true; shared.len()]) {
            let input =
                |position: usize| if mapped[position] { stacked(position) } else { Ok(shared[position].clone()) };
            let inputs = (0..shared.len()).map(input).collect::<Result<Vec<_>>>()?;
            let options = VmapOptions::new().in_dims(mapped.iter().map(|&mapped| mapped.then_some(0)));
            let agree = |function: Call| {
                let batched =
                    |inputs: &[Tensor]| vmap_with(|x: &Vec<_>| function(x), &inputs.to_vec(), options.clone());
                let batched = match Outcome::of(batched, &row.track(inputs.clone())) {
                    Err(error) if row.is_among(READ_VALUES) && error.to_string().contains("under `vmap`") => {
                        return Ok(());
                    }
                    outcome => outcome?,
                };
                let looped = Outcome::of(|inputs| by_loop(function, inputs, &mapped), &row.track(inputs.clone()))?;
                let finite = |outcome: &Outcome| each(&outcome.outputs, Tensor::isfinite);
                match draws {
                    true => compare("finite output", &finite(&batched)?, &finite(&looped)?, 0.0),
                    false => batched.matches(&looped, row.rounding()),
                }
            };
            during(format!("mapping {mapped:?}"), || row.forms(agree))?;
            if row.derivatives < Derivatives::Second || !variables.contains(&true) {
                continue;
            }
            let pulled = |inputs: &[Tensor]| {
                let (point, function) = restricted(&row.call, inputs, &variables);
                Ok(vjp(function, &point, &all_weights(&function(&point)?, 0)?)?.1)
            };
            let pushed = |inputs: &[Tensor]| {
                let (point, function) = restricted(&row.call, inputs, &variables);
                Ok(jvp(function, &point, &all_weights(&point, 0)?)?.1)
            };
            during(format!("vjp, mapping {mapped:?}"), || agree(&pulled))?;
            during(format!("jvp, mapping {mapped:?}"), || agree(&pushed))?;
        }
        Ok(())
    })
}

/// `jvp` of `vmap`, and `vmap` of `vmap`, give what they give of a loop.
pub fn nest_transforms(row: &Row) -> Result<()> {
    let shared = row.constants(DType::F64)?;
    if shared.is_empty() || row.draws(&shared)? || row.is_among(READ_VALUES) {
        return Ok(());
    }
    let sample = |seed: usize| {
        let inputs = row.inputs.iter().enumerate().map(|(position, it)| it.make(DType::F64, position + 100 * seed));
        inputs.collect::<Result<Vec<_>>>()
    };
    let pair =
        |[a, b]: [Vec<Tensor>; 2]| a.iter().zip(&b).map(|(a, b)| Tensor::stack([a, b], 0)).collect::<Result<Vec<_>>>();
    let (inner, all) = (pair([sample(0)?, sample(1)?])?, vec![true; shared.len()]);
    let batched = |inputs: &[Tensor]| vmap(|x: &Vec<_>| (row.call)(x), &inputs.to_vec());
    let looped = |inputs: &[Tensor]| by_loop(&row.call, inputs, &all);

    let outer = pair([inner.clone(), pair([sample(2)?, sample(3)?])?])?;
    compare(
        "nested output",
        &vmap(|x: &Vec<_>| batched(x), &outer)?,
        &by_loop(&looped, &outer, &all)?,
        row.rounding(),
    )?;
    let variables = row.variables(&shared);
    let tangents = |call: Call| {
        let (point, function) = restricted(call, &inner, &variables);
        Ok::<_, Error>(jvp(function, &point, &all_weights(&point, 0)?)?.1)
    };
    compare("tangent", &tangents(&batched)?, &tangents(&looped)?, row.rounding())
}

/// What `vmap` means.
fn by_loop(function: Call, inputs: &[Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
    let size = inputs[mapped.iter().position(|&mapped| mapped).unwrap()].size(0)?;
    let of_sample = |sample| {
        let input = |(x, &mapped): (&Tensor, &bool)| if mapped { x.select(0, sample)?.copy() } else { Ok(x.clone()) };
        function(&inputs.iter().zip(mapped).map(input).collect::<Result<Vec<_>>>()?)
    };
    let results = (0..size).map(of_sample).collect::<Result<Vec<_>>>()?;
    (0..results[0].len()).map(|output| Tensor::stack(results.iter().map(|it| &it[output]), 0)).collect()
}
