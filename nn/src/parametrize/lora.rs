//! Low-rank adaptation.

use super::{Parametrization, Starts, install};
use crate::Dropout;
use crate::internal::*;
use crate::visit::{Found, Lent, Visit, Visitor, walk};
use std::collections::HashSet;
use wengert_core::dtype;
use wengert_io::StateDict;

wengert_ops::options! {
    /// Options of [`add_lora`]. `new` takes the rank.
    #[doc(alias = "LoraConfig")]
    LoraOptions(rank: usize) {
        /// The adapter is multiplied by `alpha / rank`; 8 by default.
        #[doc(alias = "lora_alpha")]
        alpha: f64 = 8.0, from |alpha: impl Into<f64>| alpha.into();
        /// In training, the probability of dropping each input of the adapter; 0 by default. Any other value is an
        /// error unless all targets are `Linear` layers.
        #[doc(alias = "lora_dropout")]
        dropout: f64 = 0.0;
    }
}

/// Adds `scale * up · down` to a weight, whose dims after the first count as one.
#[derive(Clone, Debug)]
pub(crate) struct Lora {
    down: Tensor,
    up: Tensor,
    scale: f64,
    dropout: Dropout,
}

impl Lora {
    fn new(weight: &Weight, &LoraOptions { rank, alpha, dropout }: &LoraOptions) -> Result<Self> {
        ensure!(
            rank > 0 && alpha.is_finite(),
            Value,
            "the rank must be at least 1 and alpha finite, not {rank} and {alpha}"
        );
        ensure!(dropout == 0.0 || weight.usage == Usage::Linear, Value, "only the adapter of a `Linear` takes dropout");
        let (maker, shape) = (Maker::new(weight.stored.dtype(), weight.stored.device())?, weight.stored.shape());
        Ok(Self {
            down: maker.uniform(&[&[rank], &shape[1..]].concat(), shape[1..].iter().product())?,
            up: maker.full(&[&[shape[0], rank], &vec![1; shape.len() - 2][..]].concat(), 0.0)?,
            scale: alpha / rank as f64,
            dropout: Dropout::new(dropout)?,
        })
    }

    /// What the adapter adds to a linear layer's output.
    #[track_caller]
    pub(crate) fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.dropout.forward(x)?.linear(&self.down)?.mul(self.scale)?.linear(&self.up)
    }

    pub(super) fn merged(&self, original: &Tensor) -> Result<Tensor> {
        let [up, down] = [&self.up, &self.down].map(|it| it.to(dtype::widened(it.dtype()))?.flatten(1..));
        up?.mul(self.scale)?.matmul(&down?)?.reshape(original.shape())?.add(original)?.to(original.dtype())
    }
}

/// The adapter lies beside the weight: `lora_A.weight`, or for a weight with another name
/// `in_proj_weight_lora_A.weight`.
impl Visit for Lora {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        let parts: [(_, &dyn Visit); _] =
            [("A.weight", &self.down), ("B.weight", &self.up), ("scale", &self.scale), ("dropout", &self.dropout)];
        for (name, part) in parts {
            visitor.beside(
                |own| if own == "weight" { format!("lora_{name}") } else { format!("{own}_lora_{name}") },
                part,
            );
        }
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        lent.extend([&mut self.down, &mut self.up]);
    }
}

/// The ids of the tensors of all adapters.
fn adapters(module: &(impl Visit + ?Sized)) -> HashSet<usize> {
    let mut ids = HashSet::new();
    walk(module, |_, found| {
        if let Found::Weight(weight) = found
            && let Some(Parametrization::Lora(lora)) = weight.parametrization.as_deref()
        {
            ids.extend([lora.down.id(), lora.up.id()]);
        }
    });
    ids
}

/// Adds a low-rank adapter (Hu and others, 2021) to each weight that `targets` names, and freezes all parameters except
/// those of adapters. See [`parametrize`](crate::parametrize()) for how targets are matched.
///
/// An adapter starts at zero, so the model's output is unchanged at first. A `Linear` applies the adapter to the
/// layer's input; other layers add the adapter to their weight in each forward pass.
///
/// ```
/// # use wengert::prelude::*;
/// let mut block = nn::TransformerEncoderLayer::new(16, 4)?;
/// nn::add_lora(&mut block, ["linear1"], nn::LoraOptions::new(4).alpha(8))?;
/// assert!(nn::lora_state_dict(&block).keys().eq(["linear1.lora_A.weight", "linear1.lora_B.weight"]));
/// assert_eq!(block.parameters().iter().filter(|it| it.requires_grad()).count(), 2);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "get_peft_model", alias = "lora")]
pub fn add_lora(
    module: &mut (impl Module + ?Sized),
    targets: impl IntoIterator<Item: AsRef<str>>,
    options: LoraOptions,
) -> Result<()> {
    if let Some((name, _)) = module.named_parameters().iter().find(|(_, parameter)| !parameter.is_leaf()) {
        return named("add_lora", || bail!(Autograd, "`{name}` is the result of an op, so it cannot be frozen"));
    }
    install("add_lora", Starts::AsTheModule, module, targets, |weight| {
        Lora::new(weight, &options).map(Parametrization::Lora)
    })?;
    let adapters = adapters(module);
    let mut others = module.parameters().into_iter().filter(|it| it.requires_grad() && !adapters.contains(&it.id()));
    named("add_lora", || others.try_for_each(|parameter| parameter.requires_grad_(false).map(drop)))
}

/// The entries of the [state dict](Module::state_dict) of `module` that belong to its adapters. To load them, call
/// [`add_lora`] with the same arguments as before, and then
/// [`load_state_dict_lenient`](Module::load_state_dict_lenient).
#[doc(alias = "get_peft_model_state_dict")]
pub fn lora_state_dict(module: &(impl Module + ?Sized)) -> StateDict {
    let (adapters, mut places) = (adapters(module), crate::visit::places(module));
    places.retain(|place| adapters.contains(&place.tensor.id()));
    crate::state::take(places)
}
