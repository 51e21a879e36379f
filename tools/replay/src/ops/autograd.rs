//! Tracking and gradients.

use super::family;
use wengert::prelude::*;

family! { |call|
    "with_grad" => call.tensor("input").map(Tensor::with_grad),
    "detach" => call.tensor("input").map(|x| x.detach()),
    "get_grad" => call.tensor("input").map(|x| x.grad()),
    "retain_grad" => call.tensor("input")?.retain_grad(),
    "backward" => {
        let x = call.tensor("input")?;
        let options = call.set(BackwardOptions::new(), "gradient", |options, gradient: Tensor| options.gradient(gradient))?;
        x.backward_with(call.set(options, "retain_graph", BackwardOptions::retain_graph)?)
    },
    "grad" => {
        let (outputs, inputs): (Vec<Tensor>, Vec<Tensor>) = (call.get("outputs")?, call.get("inputs")?);
        let options = GradOptions::new().retain_graph(true).allow_unused(true);
        let options = call.set(options, "gradients", |options, gradients: Vec<Tensor>| options.gradients(gradients))?;
        grad_with(outputs, inputs, call.set(options, "create_graph", GradOptions::create_graph)?)
    },
}
