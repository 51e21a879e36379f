//! The weight of a built-in layer, which can be reparametrised.

use crate::internal::*;
use crate::parametrize::Parametrization;
use crate::visit::{Found, Lent, Visit, Visitor, walk};
use std::borrow::Cow;
use std::sync::OnceLock;
use wengert_ops::modes::shape_only::dataless;
use wengert_ops::raw;

/// What a layer does with a weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Usage {
    /// It calls [`Weight::linear`].
    Linear,
    /// It convolves, with the outputs in dim 1 and not in dim 0.
    Transposed,
    /// It looks up rows, whose gradient is sparse.
    SparseTable,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Weight {
    /// The weight itself, or the original that the parametrization starts from. Both have one shape.
    pub stored: Tensor,
    pub usage: Usage,
    pub parametrization: Option<Box<Parametrization>>,
    /// What a layer shows as its weight while that is computed.
    stand_in: OnceLock<Tensor>,
}

impl Weight {
    pub(crate) fn new(stored: Tensor, usage: Usage) -> Self {
        Self { stored, usage, parametrization: None, stand_in: OnceLock::new() }
    }

    /// The weight for one forward pass.
    #[inline]
    pub(crate) fn get(&self) -> Result<Cow<'_, Tensor>> {
        match &self.parametrization {
            None => Ok(Cow::Borrowed(&self.stored)),
            Some(parametrization) => parametrization.compute(&self.stored).map(Cow::Owned),
        }
    }

    /// `x · weightᵀ + bias`
    #[track_caller]
    pub(crate) fn linear(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let options = op::LinearOptions::new().bias(bias);
        match self.parametrization.as_deref() {
            Some(Parametrization::Lora(lora)) => x.linear_with(&self.stored, options)?.add(lora.apply(x)?),
            _ => x.linear_with(&*self.get()?, options),
        }
    }

    /// The weight as its layer shows it. A computed one has only a shape, so that code which reads it fails, and does
    /// not go on with the original.
    pub(crate) fn shown(&self) -> &Tensor {
        let stand_in = || dataless(&raw::spec(&self.stored)).expect("the shape is that of a tensor");
        if self.parametrization.is_none() { &self.stored } else { self.stand_in.get_or_init(stand_in) }
    }
}

impl From<Tensor> for Weight {
    fn from(stored: Tensor) -> Self {
        Self::new(stored, Usage::Other)
    }
}

impl Visit for Weight {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        visitor.report(Found::Weight(self));
        match &self.parametrization {
            None => self.stored.visit_fields(visitor),
            Some(parametrization) => parametrization.visit_with(&self.stored, visitor),
        }
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        // The borrower may change the dtype or the device.
        self.stand_in.take();
        if let Some(weights) = &mut lent.weights {
            return weights.push(self);
        }
        match &mut self.parametrization {
            None => self.stored.lend(lent),
            Some(parametrization) => parametrization.lend_with(&mut self.stored, lent),
        }
    }
}

/// The weights of the built-in layers in `module`, with their names. Those inside a parametrization are left out.
pub(crate) fn lend_weights(module: &mut (impl Visit + ?Sized)) -> Vec<(String, &mut Weight)> {
    let mut names = std::collections::HashMap::new();
    walk(module, |name, found| {
        if let Found::Weight(weight) = found {
            names.insert(std::ptr::from_ref(weight), name.to_owned());
        }
    });
    let mut lent = Lent { weights: Some(Vec::new()), ..Lent::default() };
    module.lend(&mut lent);
    lent.weights.into_iter().flatten().map(|weight| (names[&(&raw const *weight)].clone(), weight)).collect()
}

/// The tables of the sparse embeddings in `module`.
pub fn sparse_tables(module: &impl Visit) -> Vec<Tensor> {
    let mut tables = Vec::new();
    walk(module, |_, found| {
        if let Found::Weight(Weight { stored, usage: Usage::SparseTable, parametrization: None, .. }) = found {
            tables.push(stored.clone());
        }
    });
    tables
}
