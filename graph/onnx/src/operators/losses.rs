//! Losses over classes.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("NegativeLogLikelihoodLoss", "x #target #weight?", |node| loss(node, |x| Ok(x.clone()))),
    op("SoftmaxCrossEntropyLoss", "x #target #weight?", |node| loss(node, |x| x.log_softmax(1))),
];

/// Gives the loss and the logarithms of the probabilities, which `to_logs` makes of the first input.
fn loss(node: &mut Attributes, to_logs: fn(&Tensor) -> Result<Tensor>) -> Result<Run> {
    let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let (reduction, ignored) = (node.choice("reduction", &reductions)?, node.or("ignore_index", i64::MIN)?);
    many(move |x| {
        let (logs, device) = (to_logs(&x[0])?, x[0].device());
        let weight = x.get(2).map(|weight| weight.to(device)).transpose()?;
        let options = NllLossOptions::new().weight(&weight).ignore_index(ignored).reduction(reduction);
        Ok(vec![logs.nll_loss_with(x[1].to(device)?, options)?, logs])
    })
}
