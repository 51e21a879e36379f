//! Opaque composites and custom functions under `vmap`. Most are batched by the calls in their bodies.

use super::mode::Vmap;
use crate::dispatch::{Call, Casts, Next};
use crate::generator;
use crate::gradients::rerun::{Rerun, seeded};
use crate::internal::*;

/// The results of `call` for each sample in turn, stacked.
pub(super) fn sample_by_sample(call: &Call, batch: &Batch) -> Result<Vec<Tensor>> {
    // An empty batch takes its shapes from a sample of zeros.
    let input = |input: usize, sample: usize| match &batch.inputs[input] {
        x if !batch.is_batched[input] => Ok(x.clone()),
        x if batch.size == 0 => x.sum(0)?.to(x.dtype()),
        x => x.select(0, sample),
    };
    let of_sample = |sample| dispatch::dispatch(call, &batch.each(|position| input(position, sample))?);
    let results = (0..batch.size.max(1)).map(of_sample).collect::<Result<Vec<_>>>()?;
    let alike = |other: &Vec<Tensor>| other.iter().map(Tensor::spec).eq(results[0].iter().map(Tensor::spec));
    ensure!(results.iter().all(alike), Shape, "under `vmap` the results must have the same shapes for all samples");
    let stacked =
        |output: usize| Tensor::stack(results.iter().map(|of_sample| &of_sample[output]), 0)?.narrow(0, 0, batch.size);
    (0..results[0].len()).map(stacked).collect()
}

/// Whether a composite takes a batch as one more leading dim of all its inputs.
fn takes_batches(kind: &OpKind) -> bool {
    match kind {
        OpKind::Vjp { of, .. } | OpKind::Jvp { of, .. } => takes_batches(of),
        kind => matches!(kind, OpKind::Check | OpKind::MatrixExp | OpKind::DetBackward { .. }),
    }
}

/// The results of a `call` that takes the batch as one more leading dim.
fn all_at_once(call: &Call, batch: &Batch) -> Result<Vec<Tensor>> {
    let results = dispatch::dispatch(call, &batch.each(|input| batch.expanded(input))?)?;
    results.iter().map(|result| result.laid_out(&result.layout().to_contiguous())).collect()
}

/// Refuses `results` of a custom function that differ from those of its `first` run.
fn check_repeats(results: &[Tensor], first: &[Tensor]) -> Result<()> {
    const MESSAGE: &str = "a gradient under `vmap` runs a custom function's `forward` again, and it gave another result; \
                           draw from the thread's generator, or pass what varies as an input";
    results.iter().zip(first).try_for_each(|(result, first)| {
        let same = result.detach().isclose_with(first, crate::options::IscloseOptions::new().equal_nan(true))?;
        dispatch::check(&same, wengert_core::ErrorKind::Autograd, MESSAGE)
    })
}

impl Vmap {
    pub(super) fn composite(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let (kind, inline) = (call.kind(), || next.inline(|| call.execute(inputs)));
        match (call, &kind) {
            (Call::Opaque(draw), OpKind::Draw(_)) => {
                let draw = draw.clone();
                let physical = self.run(&[], move |batch| dispatch::dispatch(&draw.with_leading(batch.size), &[]))?;
                physical.into_iter().map(|physical| self.proxy(physical)).collect()
            }
            (_, OpKind::Attention { dropout, .. }) if *dropout > 0.0 => inline(),
            (_, OpKind::OptimizerStep(_)) if !self.is_proxy(&inputs[0]) && inputs[0].storage().epoch < self.epoch => {
                bail!(Value, "under `vmap` an optimizer cannot step a parameter from outside; call `step` after `vmap`")
            }
            _ if !inputs.iter().any(|input| self.is_proxy(input)) => match kind.may_run_user_code() {
                true => self.shared_unless_it_draws(call, inputs, next),
                false => next.call(call, inputs),
            },
            (_, OpKind::AsStrided { .. }) => {
                let physical = self.physical(&inputs[0])?.expect("it is a proxy");
                let results = dispatch::without_modes(|| call.execute(inputs))?;
                self.bind(&results[0], self.view_of(&physical, &results[0])?);
                Ok(results)
            }
            _ if kind.is_opaque_view() => {
                let view = call.clone();
                self.alias(call, &inputs[0], move |batch| view.dispatch_one(batch.inputs))
            }
            _ if kind.is_snapshot() => self.snapshot(call, &inputs[0]),
            (_, OpKind::OptimizerStep(_) | OpKind::RunningAverage { .. }) => self.update(call, inputs),
            _ if !call.reads_abstract(inputs) => inline(),
            (_, OpKind::MaskedPut { .. } | OpKind::MaskedScatter) => next.inline(|| call.write_in_two_steps(inputs)),
            _ => self.on_physical(call, inputs, next),
        }
    }

    /// An elementwise update, which records nothing. Its inputs are a target, the values that drive the update (a
    /// gradient, or a batch's statistic), and further state that it writes to.
    fn update(&self, call: &Call, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        for target in inputs[..1].iter().chain(&inputs[2..]) {
            self.promote(target)?;
            self.note_write(target);
        }
        let call = call.clone();
        self.run(inputs, move |batch| all_at_once(&call, batch))
    }

    /// A user's function of shared inputs. It runs once, unless it turns out to draw: each sample then draws for
    /// itself.
    fn shared_unless_it_draws(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let before = (generator::state(), generator::draws());
        let results = Casts::among(next.stack).scope(|| dispatch::dispatch(call, inputs))?;
        if (generator::state(), generator::draws()) == before {
            return Ok(results);
        }
        ensure!(
            !matches!(call, Call::Custom(custom) if custom.is_expected()),
            Autograd,
            "under `vmap` and `jvp`, a custom function that draws needs an input or a tangent that is mapped over"
        );
        self.on_physical(call, inputs, next)
    }

    /// A composite that reads values, and so runs on the physical tensors. Its proxies get one node, which runs it
    /// again.
    fn on_physical(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let (kind, casts, before) = (call.kind(), Casts::among(next.stack), generator::state());
        let run = if takes_batches(&kind) { all_at_once } else { sample_by_sample };
        let physical = self.run(inputs, {
            let (call, casts) = (call.clone(), casts.clone());
            move |batch| casts.scope(|| run(&call, batch))
        })?;
        let has_floats = physical.iter().any(|result| dtype::is_inexact(result.dtype()));
        if !(has_floats && inputs.iter().any(Tensor::is_recorded)) {
            return physical.into_iter().map(|physical| self.proxy(physical)).collect();
        }
        if generator::state() != before {
            // Backward must draw the same again, so each sample gets a generator whose state is an input.
            let key = next.inline(|| Tensor::randint(0..i64::MAX, [2], DType::U64))?;
            return self.on_physical(&seeded(call.clone()), &[inputs, &[key]].concat(), next);
        }
        let (call, arrays) = (call.clone(), physical.iter().map(Self::sample_of).collect::<Result<_>>()?);
        // The results of a user's function are further inputs of the node, which checks its second run against them.
        let (count, mut inputs) = (inputs.len(), inputs.to_vec());
        for result in physical.iter().filter(|_| kind.may_run_user_code()) {
            let keep = |batch: &Batch| Ok(vec![batch.inputs[0].detach().copy()?]);
            inputs.push(self.proxy(self.run_physical(std::slice::from_ref(result), &[true], keep)?.remove(0))?);
        }
        let rerun = Rerun::new(kind, move |inputs| {
            let results = casts.scope(|| dispatch::dispatch(&call, &inputs[..count]))?;
            check_repeats(&results, &inputs[count..]).map(|()| results)
        });
        let (results, node) = rerun.record(&inputs, None, arrays)?;
        results.iter().zip(physical).for_each(|(result, physical)| self.bind(result, physical));
        self.save(&[node], &inputs, &results).map(|()| results)
    }
}
