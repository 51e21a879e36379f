//! Computing the weights of built-in layers from other tensors, in a model whose types stay as they are.

mod lora;
mod norms;

pub use lora::{LoraOptions, add_lora, lora_state_dict};
pub use norms::{
    SpectralNormOptions, WeightNormOptions, spectral_norm, spectral_norm_with, weight_norm, weight_norm_with,
};

use crate::AnyLayer;
use crate::internal::*;
use crate::layer::boxed;
use crate::mode::{chosen_mode, set_all};
use crate::replace;
use crate::visit::{Found, Lent, Visit, Visitor, walk};
use crate::weight::lend_weights;
use lora::Lora;
use norms::WeightNorm;
use wengert_core::DType;
use wengert_io::raw::about;
use wengert_ops::autocast;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::note_replacements;

/// How a weight follows from its original. The tensors have PyTorch's names, or those of `peft` for LoRA.
#[derive(Clone, Debug)]
pub(crate) enum Parametrization {
    Lora(Lora),
    WeightNorm(WeightNorm),
    Layer(Box<dyn AnyLayer>),
}

impl Parametrization {
    pub(crate) fn compute(&self, original: &Tensor) -> Result<Tensor> {
        let weight = autocast(DType::F32, || match self {
            Self::Lora(lora) => lora.merged(original),
            Self::WeightNorm(norm) => norm.apply(original),
            Self::Layer(layer) => layer.forward(original),
        })?;
        let [own, wanted] = [&weight, original].map(|it| (it.dtype(), it.shape()));
        ensure!(own == wanted, Shape, "the parametrization must give a weight of {wanted:?}, not {own:?}");
        Ok(weight)
    }

    pub(crate) fn visit_with(&self, original: &Tensor, visitor: &mut Visitor<'_>) {
        let mut show =
            |part: &str, entry: &dyn Visit| visitor.beside(|own| format!("parametrizations.{own}.{part}"), entry);
        match self {
            Self::Lora(lora) => {
                original.visit_fields(visitor);
                lora.visit_fields(visitor);
            }
            Self::WeightNorm(norm) => {
                show("original0", norm);
                show("original1", original);
            }
            Self::Layer(layer) => {
                show("original", original);
                show("0", layer);
            }
        }
    }

    pub(crate) fn lend_with<'a>(&'a mut self, original: &'a mut Tensor, lent: &mut Lent<'a>) {
        let parts: [&mut dyn Visit; 2] = match self {
            Self::Lora(lora) => [original, lora],
            Self::WeightNorm(norm) => [norm, original],
            Self::Layer(layer) => [original, layer],
        };
        parts.into_iter().for_each(|part| part.lend(lent));
    }
}

/// Whether `target` is the end of the dotted `name` of a weight, or of the name of the layer that has it as `weight`.
fn is_named(name: &str, target: &str) -> bool {
    let ends = |name: &str| name.strip_suffix(target).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    target == "weight" || ends(name) || name.strip_suffix(".weight").is_some_and(ends)
}

/// Whether `module` has modes, and `eval` has set them all.
fn is_evaluating(module: &(impl Module + ?Sized)) -> bool {
    let mut modes = Vec::new();
    walk(module, |_, found| {
        if let Found::Mode(mode) = found {
            modes.push(chosen_mode(mode));
        }
    });
    !modes.is_empty() && modes.iter().all(|&training| training == Some(false))
}

/// The mode, training or evaluation, in which a new parametrization starts.
#[derive(PartialEq)]
enum Starts {
    AsTheModule,
    Training,
}

/// Gives each weight that `targets` name the parametrization that `make` makes for it, or on an error changes none.
fn install(
    op: &'static str,
    starts: Starts,
    module: &mut (impl Module + ?Sized),
    targets: impl IntoIterator<Item: AsRef<str>>,
    make: impl Fn(&Weight) -> Result<Parametrization>,
) -> Result<()> {
    let (targets, is_evaluating) = (Vec::from_iter(targets), is_evaluating(module));
    let mut weights = lend_weights(module);
    let made = named(op, || {
        ensure!(!targets.is_empty(), Value, "no weight is named");
        for target in targets.iter().map(AsRef::as_ref) {
            ensure!(
                weights.iter().any(|(name, _)| is_named(name, target)),
                Value,
                "`{target}` names no weight of a built-in linear, convolution, embedding, attention or recurrent layer; \
                 `summary` shows the names, and `with_parameters` replaces any other tensor"
            );
        }
        weights.retain(|(name, _)| targets.iter().any(|target| is_named(name, target.as_ref())));
        let make = |(name, weight): &(String, &mut Weight)| {
            ensure!(
                weight.parametrization.is_none(),
                Value,
                "`{name}` is computed already; call `merge_parametrizations` first"
            );
            autocast(DType::F32, || no_grad(|| make(weight))).map_err(about(format_args!("`{name}`")))
        };
        weights.iter().map(make).collect::<Result<Vec<_>>>()
    })?;
    for ((_, weight), parametrization) in weights.into_iter().zip(made) {
        weight.parametrization = Some(Box::new(parametrization));
        if is_evaluating && starts == Starts::AsTheModule {
            set_all(weight, false);
        }
        // An earlier optimizer lacks the new parameters, and must not go on without them.
        let added = crate::visit::places(weight).into_iter().map(|place| place.tensor).filter(Tensor::requires_grad);
        note_replacements(op, Vec::from_iter(added).iter().map(|added| (&weight.stored, added)));
    }
    Ok(())
}

/// Parametrizes each weight that `targets` names: every forward pass computes the weight by applying `layer` to the
/// original weight. Each weight gets its own copy of `layer`, which must preserve shape and dtype.
///
/// A target is the dotted name of a weight or of its layer, or a suffix of that name: `"q_proj"` matches the weight of
/// every layer `….q_proj`, and `"weight"` matches all weights. Only the weights of the built-in linear, convolution,
/// embedding, attention and recurrent layers can be targets. Create the optimizer afterwards.
///
/// The `weight()` of a parametrized layer has a shape but no data, until [`merge_parametrizations`] is called.
///
/// ```
/// # use wengert::prelude::*;
/// let mut layer = nn::Linear::new(3, 3)?;
/// nn::parametrize(&mut layer, ["weight"], nn::Sequential::new().then_fn(|weight| weight.tril()))?;
/// assert!(layer.state_dict().keys().eq(["parametrizations.weight.original", "bias"]));
/// nn::merge_parametrizations(&mut layer)?;
/// assert_eq!(layer.weight().triu_with(TrilOptions::new().diagonal(1))?, Tensor::zeros([3, 3], DType::F32)?);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "register_parametrization")]
pub fn parametrize(
    module: &mut (impl Module + ?Sized),
    targets: impl IntoIterator<Item: AsRef<str>>,
    layer: impl Layer + Clone + Send + Sync + 'static,
) -> Result<()> {
    install("parametrize", Starts::AsTheModule, module, targets, |weight| {
        // The trial runs on a copy of its own, whose buffers it may change.
        Parametrization::Layer(boxed(layer.deep_copy()?)).compute(&weight.stored)?;
        Ok(Parametrization::Layer(boxed(layer.deep_copy()?)))
    })
}

/// Replaces every parametrized weight in `module` with its current value, as a plain parameter under its original name.
///
/// The module's output in evaluation mode is unchanged. A merged weight requires grad if the original weight did, and
/// is no longer tied to any other weight.
#[doc(alias = "remove_parametrizations", alias = "merge_and_unload", alias = "remove_weight_norm")]
pub fn merge_parametrizations(module: &mut (impl Module + ?Sized)) -> Result<()> {
    let mut weights = lend_weights(module);
    weights.retain(|(_, weight)| weight.parametrization.is_some());
    let merge = |(_, weight): &(String, &mut Weight)| {
        let evaluated = Weight::clone(weight);
        set_all(&evaluated, false);
        let merged = no_grad(|| evaluated.get()?.detach().copy())?;
        Ok(replace::tracked_as(&weight.stored, merged))
    };
    let merged = named("merge_parametrizations", || weights.iter().map(merge).collect::<Result<Vec<_>>>())?;
    for ((_, weight), merged) in weights.into_iter().zip(merged) {
        note_replacements("merge_parametrizations", [(&weight.stored, &merged)]);
        *weight = Weight::new(merged, weight.usage);
    }
    Ok(())
}
