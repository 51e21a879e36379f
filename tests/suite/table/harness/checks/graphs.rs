//! The checks of a row as a graph.

use super::meta::READ_VALUES;
use super::{Derivatives, Outcome, Row, compare, during, each, require};
use wengert::ErrorKind;
use wengert::prelude::*;

/// The rows whose dim 0 is fixed though the op takes other sizes there, because it chooses what to do by that size.
const FIXED: &str = "chunk combinations diagonal* fft* ifft* rfft* irfft* fill_diagonal_ pdist pinv trace unfold";

/// The ops that have no ONNX form for some arguments or dtypes. A name that ends in `*` is the start of several.
const FORMLESS: &str = "det slogdet inv solve* cholesky* svd* eig* qr pinv matrix_* fft* ifft* rfft* irfft* ctc_loss \
    binary_cross_entropy randint random_ randperm multinomial cumprod logcumsumexp cummax cummin median quantile \
    searchsorted copysign signbit imag angle complex polar view_as_* atan2 erfinv lgamma digamma polygamma \
    bitwise_left_shift bitwise_right_shift max_pool* adaptive_max_pool* im2col col2im to as_strided isin \
    masked_scatter scatter_reduce embedding_bag erfcx log_ndtr ndtri i0* i1* igamma* zeta mvlgamma frexp nextafter \
    gcd lcm exponential_ standard_gamma poisson binomial gumbel_softmax* kaiser_window lu* lstsq logdet cond hfft ihfft \
    stft istft vander mode nanmedian combinations pdist tril_indices triu_indices";

impl Row {
    pub fn is_among(&self, ops: &str) -> bool {
        let own = self.name.split(' ').next().unwrap();
        ops.split_whitespace().any(|op| op.strip_suffix('*').map_or(own == op, |start| own.starts_with(start)))
    }

    /// Untracked inputs with other values than the usual ones.
    fn examples(&self, dtype: DType) -> Result<Vec<Tensor>> {
        self.inputs.iter().enumerate().map(|(position, input)| input.make(dtype, position + 100)).collect()
    }

    /// The graph of `function`, in which dim 0 of the inputs that match the first is the batch.
    fn graph(&self, function: impl FnMut(&[Tensor]) -> Result<Vec<Tensor>>, dtype: DType) -> Result<Option<Graph>> {
        let examples: Vec<_> =
            self.examples(dtype)?.into_iter().enumerate().map(|(n, x)| (format!("x{n}"), x)).collect();
        let batch = examples.first().and_then(|(_, x)| x.shape().first().filter(|&&size| size > 0));
        let batched = examples.iter().filter(|(_, x)| batch.is_some() && x.shape().first() == batch);
        let options = batched.fold(TraceOptions::new(), |options, (name, _)| options.batch_dim(name, 0));
        wengert::manual_seed(0);
        match Graph::trace_with(function, examples.clone(), options) {
            Err(error) if self.is_among(READ_VALUES) => {
                require!(error.to_string().contains("while tracing"), "{error}");
                Ok(None)
            }
            graph => graph.map(Some),
        }
    }

    /// The usual inputs, with a batch of `size` where `graph` takes one.
    fn feeds(&self, graph: &Graph, dtype: DType, size: usize) -> Result<Vec<Tensor>> {
        let resize = |(x, port): (Tensor, &wengert::graph::Port)| match port.shape() {
            Some([wengert::graph::Size::Named(_), ..]) => {
                x.index_select(0, &Tensor::arange(0..size, DType::I64)?.remainder(x.size(0)?)?)
            }
            _ => Ok(x),
        };
        self.constants(dtype)?.into_iter().zip(graph.inputs()).map(resize).collect()
    }
}

fn seeded(graph: &Graph, feeds: &[Tensor]) -> Result<Vec<Tensor>> {
    wengert::manual_seed(0);
    Ok(graph.call(feeds)?.to_vec())
}

/// A graph gives what eager code gives, on other values and for other batches, or refuses where that does.
pub fn trace_to_graphs(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| {
        for (function, writes) in [(Some(&row.call), false), (row.in_place.as_ref(), true)] {
            let Some(function) = function else { continue };
            let Some(graph) = row.graph(function, dtype)? else { continue };
            let listing = graph.to_string();
            let is_fixed = listing.contains("has a fixed size") && !listing.contains("is refused");
            require!(!is_fixed || row.is_among(FIXED), "the batch should be open in {listing}");
            let outcome = |call: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>, size| {
                let on_a_copy = |inputs: &[Tensor]| {
                    let target = inputs[0].copy()?;
                    call(&[std::slice::from_ref(&target), &inputs[1..]].concat()).map(|_| vec![target])
                };
                let feeds = row.track(row.feeds(&graph, dtype, size)?);
                if writes { Outcome::of(on_a_copy, &feeds) } else { Outcome::of(call, &feeds) }
            };
            for size in [1, 4, 7] {
                during(format!("a batch of {size} in {graph}"), || {
                    match (outcome(&|feeds| seeded(&graph, feeds), size), outcome(function, size)) {
                        (Err(_), Err(_)) => Ok(()),
                        // Running statistics have a gradient only if they had one in the trace.
                        (Err(error), _)
                            if row.name.starts_with("batch_norm") && error.kind() == ErrorKind::Autograd =>
                        {
                            Ok(())
                        }
                        (traced, eager) => traced?.matches(&eager?, row.rounding()),
                    }
                })?;
            }
        }
        Ok(())
    })
}

/// A graph of the op's gradients, and of theirs, gives what eager code gives, on other values and for other batches.
pub fn trace_their_gradients(row: &Row) -> Result<()> {
    // The cotangents are the results, so that they follow the batch.
    let gradients = |outputs: Vec<Tensor>, inputs: &[Tensor], create_graph| {
        let roots: Vec<_> = outputs.into_iter().filter(Tensor::requires_grad).collect();
        let options = GradOptions::new().gradients(each(&roots, |root| root.detach().mul(0.5)?.add(0.25))?);
        let tracked = inputs.iter().filter(|input| input.requires_grad());
        grad_with(roots, tracked, options.allow_unused(true).create_graph(create_graph))
    };
    let orders = [Derivatives::First, Derivatives::Second].into_iter().filter(|&order| order <= row.derivatives);
    orders.into_iter().try_for_each(|order| {
        let function = |inputs: &[Tensor]| {
            let (inputs, twice) = (row.track(inputs.to_vec()), order == Derivatives::Second);
            let first = gradients((row.call)(&inputs)?, &inputs, twice)?;
            if twice { gradients(first, &inputs, false) } else { Ok(first) }
        };
        row.in_double_precision(|dtype| {
            if function(&row.examples(dtype)?).map_or(true, |gradients| gradients.is_empty()) {
                return Ok(());
            }
            let graph = match row.graph(function, dtype) {
                Err(error)
                    if row.is_among("masked_scatter index_put") && error.to_string().contains("through a mask") =>
                {
                    None
                }
                graph => graph?,
            };
            let Some(graph) = graph else { return Ok(()) };
            [1, 7].into_iter().try_for_each(|size| {
                let feeds = row.feeds(&graph, dtype, size)?;
                wengert::manual_seed(0);
                during(format!("a batch of {size} in {graph}"), || match (function(&feeds), seeded(&graph, &feeds)) {
                    // The graph may have pruned the op that refuses.
                    (Err(_), _) => Ok(()),
                    (Ok(eager), traced) => compare("gradient", &traced?, &eager, row.rounding()),
                })
            })
        })
    })
}

/// A graph that is exported and imported again gives what eager code gives, unless the export names its op.
pub fn export_to_onnx(row: &Row) -> Result<()> {
    let dtypes = row.dtypes.iter().filter(|dtype| matches!(dtype, DType::F32 | DType::I16));
    for (&dtype, function) in
        dtypes.flat_map(|dtype| [&row.call].into_iter().chain(&row.in_place).map(move |it| (dtype, it)))
    {
        if function(&row.examples(dtype)?).is_err() {
            continue;
        }
        let Some(graph) = row.graph(function, dtype)? else { continue };
        let bytes = match wengert::onnx::to_bytes(&graph) {
            Err(error) if row.is_among(FORMLESS) => {
                require!(error.to_string().contains("no ONNX form: `"), "{error}");
                continue;
            }
            bytes => bytes?,
        };
        let imported = wengert::onnx::from_bytes(&bytes)?;
        let feeds = || row.feeds(&imported, dtype, 7);
        let Ok(expected) = function(&feeds()?) else { continue };
        let outputs = during(&imported, || imported.call(feeds()?))?;
        // Its draws are not ours.
        let tolerance = if imported.to_string().contains("Random") || row.name.contains("dropout") {
            f64::INFINITY
        } else {
            1e-5 * row.tolerance
        };
        during(format!("{dtype} in {imported}"), || compare("output", &outputs, &expected, tolerance))?;
    }
    Ok(())
}
