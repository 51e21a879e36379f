//! Optimizers and clipping.

use super::family;
use crate::call::{Call, Result};
use crate::value::{SharedOptimizer, Value};
use std::cell::RefCell;
use std::rc::Rc;
use wengert::optim::*;
use wengert::prelude::*;

/// Makes an optimizer from the parameters, the learning rate or its default, and the named options in that order.
macro_rules! optimizer {
    ($call:ident, $options:ident($lr:literal), $($name:ident),+) => {{
        let parameters = $call.get("params")?;
        let options = $options::new($call.or("lr", $lr)?);
        $(let options = $call.set(options, stringify!($name), $options::$name)?;)+
        make(parameters, options)
    }};
}

fn make(parameters: Vec<Tensor>, options: impl Rule + 'static) -> Result {
    Ok(Value::Optimizer(Rc::new(RefCell::new(Stepper::new_with(parameters, options)?))))
}

fn clip_grad_norm(call: &mut Call) -> Result<Tensor> {
    let (parameters, max_norm): (Vec<Tensor>, _) = (call.get("parameters")?, call.get("max_norm")?);
    let options = call.set(ClipOptions::new(), "norm_type", |options, p: f64| options.norm_type(p))?;
    let options = call.set(options, "error_if_nonfinite", ClipOptions::error_if_nonfinite)?;
    Ok(optim::clip_grad_norm_with_(parameters, max_norm, options)?)
}

family! { |call|
    "optim.SGD" => optimizer!(call, SgdOptions(1e-3), momentum, dampening, weight_decay, nesterov, maximize),
    "optim.Adam" => optimizer!(call, AdamOptions(1e-3), betas, eps, weight_decay, amsgrad, maximize),
    "optim.AdamW" => optimizer!(call, AdamWOptions(1e-3), betas, eps, weight_decay, amsgrad, maximize),
    "optim.RMSprop" => optimizer!(call, RmsPropOptions(1e-2), alpha, eps, weight_decay, momentum, centered, maximize),
    "optim.Adagrad" => {
        optimizer!(call, AdagradOptions(1e-2), lr_decay, weight_decay, initial_accumulator_value, eps, maximize)
    },
    "optim.Adadelta" => optimizer!(call, AdadeltaOptions(1.0), rho, eps, weight_decay, maximize),
    "optim.Adafactor" => optimizer!(call, AdafactorOptions(1e-2), beta2_decay, d, weight_decay, maximize),
    "optim.NAdam" => {
        optimizer!(call, NAdamOptions(2e-3), betas, eps, weight_decay, momentum_decay, decoupled_weight_decay, maximize)
    },
    "optim.RAdam" => optimizer!(call, RAdamOptions(1e-3), betas, eps, weight_decay, decoupled_weight_decay, maximize),
    "optim.SparseAdam" => optimizer!(call, SparseAdamOptions(1e-3), betas, eps, maximize),
    "optim.Muon" => optimizer!(call, MuonOptions(1e-3), weight_decay, momentum, nesterov, eps, ns_steps),
    "optim.step" => call.get::<SharedOptimizer>("optimizer")?.borrow_mut().step(),
    "optim.zero_grad" => call.get("optimizer").map(|optimizer: SharedOptimizer| optimizer.borrow_mut().zero_grad()),
    "nn.utils.clip_grad_norm_" => clip_grad_norm(call),
    "nn.utils.clip_grad_value_" => {
        optim::clip_grad_value_(call.get::<Vec<Tensor>>("parameters")?, call.get("clip_value")?)
    },
}
