//! How each kind of call carries tangents.

use super::{Forward, jvp};
use crate::backward::gradient::Node;
use crate::backward::node::{self, SavedAs, SavedValue};
use crate::dispatch::{Alias, Call, Casts, Next, Op, Opaque, Write};
use crate::gradients::transpose::jvp_by_backward;
use crate::internal::*;
use crate::primitive::Tangents;

/// The inputs on which the linear `op` gives its tangents: tangents or zeros, and its indices as they are.
fn linear_inputs(op: &Op, inputs: &[Tensor], tangents: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
    let input = |(position, (x, tangent)): (usize, (&Tensor, &Option<Tensor>))| match tangent {
        _ if op.primitive().flow(position) == Flow::Stops => Ok(x.clone()),
        Some(tangent) => Ok(tangent.clone()),
        None => Tensor::zeros((), x.placement())?.expand(x.shape()),
    };
    inputs.iter().zip(tangents).enumerate().map(input).collect()
}

/// The tangents of the results of a primitive, by the first method that applies.
fn push_through(op: &Op, call: &Call, duals: &Duals) -> Result<Tangents> {
    let primitive = op.primitive();
    if primitive.is_linear() {
        let pushed = dispatch::dispatch(call, &linear_inputs(op, duals.inputs, duals.tangents)?)?;
        return Ok(pushed.into_iter().map(Some).collect());
    }
    match (primitive.jvp(duals)?, primitive.decomposition()) {
        (Some(tangents), _) => Ok(tangents),
        (None, Some(decomposition)) => Ok(jvp(decomposition, duals.inputs, duals.tangents)?.1),
        (None, None) => jvp_by_backward(primitive, duals),
    }
}

impl Forward {
    /// Makes a call of which some input has a tangent.
    pub(super) fn push(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        match call {
            Call::Op(op) => self.primitive(op, call, inputs, next),
            Call::View(view) if view.copies(&inputs[0]) => {
                next.inline(|| dispatch::dispatch(call, &[inputs[0].copy_contiguous()?]))
            }
            Call::View(_) => self.view(call, &inputs[0]),
            Call::Write(Write::InPlace(op, _)) if !op.primitive().is_linear() => {
                next.inline(|| call.write_in_two_steps(inputs))
            }
            Call::Write(write) => self.write(write, call, inputs, next),
            Call::Alias(Alias::WithGrad) => {
                let (tangent, leaf) = (self.tangent(&inputs[0])?, next.call(call, inputs)?);
                tangent.into_iter().for_each(|tangent| self.set_tangent(&leaf[0], tangent));
                Ok(leaf)
            }
            _ => self.composite(call, inputs, next),
        }
    }

    fn composite(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let kind = call.kind();
        match kind {
            // Its tangent is made from that of its base when it is first used.
            OpKind::AsStrided { .. } => return next.call(call, inputs),
            _ if kind.is_opaque_view() => return self.view(call, &inputs[0]),
            _ if kind.is_snapshot() => return self.snapshot(call, &inputs[0]),
            _ => {}
        }
        let tangents = self.tangents(inputs)?;
        let reads_tangent = kind.may_run_user_code() && tangents.iter().flatten().any(dispatch::is_abstract);
        let is_hidden = dispatch::hides_values() && (reads_tangent || call.reads_abstract(inputs));
        match (call, kind) {
            (_, OpKind::MaskedPut { .. } | OpKind::MaskedScatter) if is_hidden => {
                next.inline(|| call.write_in_two_steps(inputs))
            }
            _ if is_hidden => self.jointly(call, inputs, &tangents, next),
            (Call::Custom(custom), _) => {
                let (custom, casts) = (custom.expecting(&tangents), Casts::among(next.stack));
                let (outputs, nodes) = node::recorded_by(inputs, || next.call(&Call::Custom(custom.clone()), inputs))?;
                let duals = Duals { inputs, tangents: &tangents, outputs: &outputs };
                self.finish(&duals, casts.scope(|| custom.push(&duals))?, &nodes)
            }
            _ => next.inline(|| call.execute(inputs)),
        }
    }

    fn primitive(&self, op: &Op, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let mut tangents = self.tangents(inputs)?;
        let (outputs, nodes) = node::recorded_by(inputs, || next.call(call, inputs))?;
        if !outputs.iter().any(|output| dtype::is_inexact(output.dtype())) {
            return Ok(outputs);
        }
        for (input, tangent) in tangents.iter_mut().enumerate().filter(|(_, tangent)| tangent.is_some()) {
            match op.primitive().flow(input) {
                Flow::Passes => {}
                Flow::Stops => *tangent = None,
                Flow::Refused => {
                    bail!(Autograd, "input {input} has a tangent, and this op has no derivative; `detach` it first")
                }
            }
        }
        let duals = Duals { inputs, tangents: &tangents, outputs: &outputs };
        let pushed = if tangents.iter().any(Option::is_some) { push_through(op, call, &duals)? } else { Vec::new() };
        self.finish(&duals, pushed, &nodes)
    }

    /// Computes the results of a composite and their tangents in one call. A mode below, whose values the composite
    /// cannot read, then runs that call where it can.
    fn jointly(&self, call: &Call, inputs: &[Tensor], tangents: &Tangents, next: Next) -> Result<Vec<Tensor>> {
        let given = Vec::from_iter(tangents.iter().map(Option::is_some));
        let kind = OpKind::Jvp { of: Box::new(call.kind()), given: given.clone() };
        let (call, casts) = (call.clone(), Casts::among(next.stack));
        let joint = Opaque::call(kind, &[], move |_, all| {
            let (inputs, mut rest) = (&all[..given.len()], all[given.len()..].iter().cloned());
            let tangents = Vec::from_iter(given.iter().map(|&given| if given { rest.next() } else { None }));
            let (outputs, pushed) = jvp(|inputs| casts.scope(|| dispatch::dispatch(&call, inputs)), inputs, &tangents)?;
            let dense = |(tangent, output): (Option<Tensor>, &Tensor)| tangent.map_or_else(|| output.zeros_like(), Ok);
            outputs.iter().cloned().map(Ok).chain(pushed.into_iter().zip(&outputs).map(dense)).collect()
        });
        let all = Vec::from_iter(inputs.iter().chain(tangents.iter().flatten()).cloned());
        let (results, nodes) = node::recorded_by(&all, || dispatch::dispatch(&joint, &all))?;
        let (outputs, pushed) = results.split_at(results.len() / 2);
        self.finish(&Duals { inputs, tangents, outputs }, pushed.iter().cloned().map(Some).collect(), &nodes)
    }

    /// Gives the outputs of a call the tangents that were `pushed`, and saves tangents beside what its `nodes` saved.
    fn finish(
        &self,
        Duals { inputs, tangents, outputs }: &Duals,
        pushed: Tangents,
        nodes: &[Node],
    ) -> Result<Vec<Tensor>> {
        let mut results = outputs.to_vec();
        for (position, (result, tangent)) in results.iter_mut().zip(&pushed).enumerate() {
            if let Some(tangent) = tangent.clone().filter(|_| dtype::is_inexact(result.dtype())) {
                let others = tangents.iter().chain(&pushed[..position]).flatten().chain(*inputs).chain(*outputs);
                *result = self.pair(result.clone(), tangent, others)?;
            }
        }
        node::try_edit_saved(nodes, |saved| {
            let tangent = match saved.role {
                SavedAs::Input(input) => tangents.get(input).cloned().flatten(),
                SavedAs::Output(output) => results.get(output).map_or(Ok(None), |result| self.tangent(result))?,
                SavedAs::Intermediate => None,
            };
            let is_float = !matches!(&saved.value, SavedValue::Array(array) if !dtype::is_inexact(array.dtype()));
            if tangent.is_some() || (saved.role == SavedAs::Intermediate && is_float) {
                self.key.save(&mut saved.companions, tangent.as_ref().map(Tensor::snapshot));
            }
            Ok(())
        })?;
        Ok(results)
    }

    fn view(&self, call: &Call, x: &Tensor) -> Result<Vec<Tensor>> {
        let (tangent, view) = (self.tangent(x)?, call.dispatch_one(std::slice::from_ref(x))?);
        if let Some(tangent) = tangent {
            self.set_tangent(&view, call.dispatch_one(&[tangent])?);
        }
        Ok(vec![view])
    }

    fn snapshot(&self, call: &Call, x: &Tensor) -> Result<Vec<Tensor>> {
        let result = call.dispatch_one(std::slice::from_ref(x))?;
        // A tangent that is unknown is an error only once an op uses it.
        if self.key.is_unknown(x) {
            self.key.set(&result, None);
            return Ok(vec![result]);
        }
        let tangent = self.tangent(x)?.expect("the input is dual");
        if result.shares_storage(x) {
            self.set_tangent(&result, tangent);
            return Ok(vec![result]);
        }
        Ok(vec![self.pair(result, tangent.clone(), [&tangent])?])
    }

    /// An assignment, or a linear op in place.
    fn write(&self, write: &Write, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let (target, mut tangents) = (&inputs[0], self.tangents(inputs)?);
        let results = next.call(call, inputs)?;
        if dtype::is_inexact(target.dtype()) {
            let tangent = self.tangent_or_zeros(target)?;
            match (write, &tangents[1]) {
                (Write::InPlace(op, _), _) => {
                    tangents[0] = Some(tangent);
                    dispatch::dispatch(call, &linear_inputs(op, inputs, &tangents)?)?;
                }
                (_, Some(source)) => drop(tangent.assign(source.into())?),
                (_, None) => drop(tangent.zero_()?),
            }
        }
        Ok(results)
    }
}
