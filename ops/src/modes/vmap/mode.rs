//! The mode behind `vmap`.
//!
//! The function sees *proxies*: dataless tensors with the shape of one sample. Each has a *physical* tensor as its
//! [companion](crate::dispatch::companion), which holds all samples along a first dim, each with the proxy's strides.
//!
//! A call on proxies is made twice. Below all modes it runs on the proxies, for their shapes, its checks, and a tape on
//! which the function can take each sample's gradient. Then its batching rule runs on the physical tensors, through the
//! modes below, which records the tape of a gradient from outside.

use super::chunks::Recording;
use crate::backward::node::{Pullback, link};
use crate::dispatch::companion::{Key, Relation};
use crate::dispatch::escape::{self, Level};
use crate::dispatch::origin::Origin;
use crate::dispatch::{Call, Mode, Next};
use crate::eager::undo;
use crate::generator;
use crate::internal::*;
use crate::tensor::{Value, overlap};
use parking_lot::Mutex;
use smallvec::smallvec;
use std::sync::Arc;
use wengert_autograd::{GradMode, grad_mode, no_grad};
use wengert_core::{Error, error};

/// Physical work, for any number of samples. It captures no tensor.
pub(super) trait Action: Fn(&Batch) -> Result<Vec<Tensor>> + Send + Sync + 'static {}

impl<F: Fn(&Batch) -> Result<Vec<Tensor>> + Send + Sync + 'static> Action for F {}

pub(super) struct Vmap {
    pub key: Key,
    pub level: Level,
    /// The number of samples in the first chunk.
    pub size: usize,
    /// Storages of this [`undo::epoch`] or a later one were made by the function.
    pub epoch: u64,
    /// The actions, if there are more chunks.
    recording: Option<Mutex<Recording>>,
    /// The proxy of each mapped input, and the mode that differentiates most among those of the writes to it.
    arguments: Mutex<Vec<(Tensor, Option<GradMode>)>>,
    /// The first refusal, in case the function passes over it or cannot hear of it.
    failure: Mutex<Option<Error>>,
}

impl Mode for Vmap {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        self.batched_call(call, inputs, next).inspect_err(|error| {
            if matches!(call, Call::Alias(_)) {
                self.failure.lock().get_or_insert_with(|| Error::new(error.kind(), error.to_string()));
            }
        })
    }

    fn hides_values(&self) -> bool {
        true
    }

    fn on_event(&self, event: &Event) -> Result<()> {
        let refusal = match *event {
            Event::Read(tensor) if self.is_proxy(tensor) => {
                "this reads values into Rust under `vmap`, where they differ from sample to sample; compute with tensors \
                 (`where_cond` chooses between two), or return the tensor and read it outside"
            }
            Event::ShapeFrom(tensor) if self.is_proxy(tensor) => {
                "the shape of the result depends on values, but under `vmap` all samples have one shape; keep every \
                 element, and use `masked_fill` or `where_cond`"
            }
            Event::Store { epoch } if epoch < self.epoch => {
                "under `vmap` each sample has its own gradient, which a tensor from outside cannot store; return the \
                 results of `value_and_grad` or `grad`, or call `backward` outside, on the result of `vmap`"
            }
            Event::Watch(tensor) if self.is_proxy(tensor) => {
                "a tensor that differs from sample to sample under `vmap` can have no hook and retain no gradient; do \
                 that outside, on the argument or the result of `vmap`"
            }
            _ => return Ok(()),
        };
        self.failure.lock().get_or_insert_with(|| error!(Value, "{refusal}").in_op(Origin::current("vmap").op));
        bail!(Value, "{refusal}")
    }
}

/// The node of a mapped argument. A sample's gradient of the whole input is zero outside that sample.
struct Sample {
    dim: usize,
    /// The proxy of each sample's position.
    position: Tensor,
}

impl Pullback for Sample {
    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let (whole, g) = (context.input_spec(0), g.only()?.unsqueeze(self.dim)?);
        context.first(Tensor::zeros(whole.shape(), whole.placement())?.index_add_(
            self.dim,
            &self.position.unsqueeze(0)?,
            &g,
        )?)
    }
}

/// A mapped input whose proxy the function has written to.
struct Written {
    proxy: Tensor,
    /// The mode that differentiates most among those of the writes.
    mode: GradMode,
    input: Tensor,
    dim: usize,
}

impl Written {
    /// Copies the proxy's physical `values` to the input.
    fn write_back(&self, values: &Tensor) -> Result<()> {
        let write = || self.input.copy_(&values.movedim(0, self.dim)?).map(drop).map_err(in_call("vmap"));
        if self.mode == GradMode::Off { no_grad(write) } else { write() }
    }
}

/// `layout` for each of `size` samples that lie `stride` elements apart.
pub(super) fn with_batch_dim(layout: &Layout, size: usize, stride: usize) -> Result<Layout> {
    let (shape, strides) = ([&[size], layout.shape()].concat(), [&[stride as isize], layout.strides()].concat());
    Layout::strided(&shape, &strides, layout.offset())
}

/// The physical tensors of `len` samples from `start` on: those of each of `mapped`, and then their positions if they
/// are `numbered`.
fn samples(mapped: &[(Tensor, usize)], numbered: bool, start: usize, len: usize) -> Result<Vec<Tensor>> {
    let physical = |&(ref x, dim): &(Tensor, usize)| {
        let x = if len == x.shape()[dim] { x.clone() } else { x.narrow(dim, start, len)? };
        let x = if dim == 0 { x } else { x.movedim(dim, 0)? };
        x.laid_out(&x.layout().to_contiguous())
    };
    let positions = numbered.then(|| Tensor::arange(start..start + len, (DType::I64, mapped[0].0.device())));
    mapped.iter().map(physical).chain(positions).collect()
}

impl Vmap {
    /// The results of `function` for each of `size` samples, stacked. `dims` tells where the samples lie in each of
    /// `inputs`.
    pub(super) fn map(
        function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
        inputs: &[Tensor],
        dims: &[Option<usize>],
        size: usize,
        chunk_size: usize,
    ) -> Result<Vec<Tensor>> {
        undo::transaction(|| {
            let mode = Arc::new(Self {
                key: Key::new(Relation::Batch),
                level: Level::new(),
                size: size.min(chunk_size),
                epoch: undo::epoch(),
                recording: (chunk_size < size).then(Mutex::default),
                arguments: Mutex::default(),
                failure: Mutex::default(),
            });
            escape::within(Some(mode.level.id()), || mode.map_in_scope(function, inputs, dims, size))
        })
    }

    fn map_in_scope(
        self: &Arc<Self>,
        function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
        inputs: &[Tensor],
        dims: &[Option<usize>],
        size: usize,
    ) -> Result<Vec<Tensor>> {
        let mapped = Vec::from_iter(inputs.iter().zip(dims).filter_map(|(x, &dim)| Some((x, dim?))));
        let numbered = mapped.iter().any(|(x, _)| x.is_recorded());
        let writes_before = Vec::from_iter(mapped.iter().map(|(x, _)| x.writes()));
        // The function may write to an input that it has captured too, which later chunks must not see.
        let on_entry = Vec::from_iter(
            mapped.iter().map(|&(x, dim)| (if self.size < size { x.snapshot() } else { x.clone() }, dim)),
        );
        let first = samples(&on_entry, numbered, 0, self.size)?;
        self.recording.iter().for_each(|recording| recording.lock().begin(&first));
        let mut proxies = self.enter(&mapped, first)?.into_iter();
        let argument =
            |(x, dim): (&Tensor, &Option<usize>)| dim.and_then(|_| proxies.next()).unwrap_or_else(|| x.clone());
        let arguments = Vec::from_iter(inputs.iter().zip(dims).map(argument));

        let outputs = dispatch::with_mode(self.clone(), || function(&arguments))?;
        self.check_success()?;
        let written = self.written(&mapped, &writes_before)?;
        let wanted = outputs.iter().chain(written.iter().map(|written| &written.proxy));
        let mut physical = wanted.map(|x| self.physical(x)).collect::<Result<Vec<_>>>()?;
        if let Some(recording) = &self.recording {
            let later = |start, len| samples(&on_entry, numbered, start, len);
            std::mem::take(&mut *recording.lock()).complete(&mut physical, self.size, size, later)?;
        }

        let new_values = physical.split_off(outputs.len()).into_iter().flatten();
        written.iter().zip(new_values).try_for_each(|(written, values)| written.write_back(&values))?;
        let stacked = |(physical, output): (Option<Tensor>, &Tensor)| match physical {
            Some(physical) => Ok(physical),
            None => output.expand([&[size], output.shape()].concat())?.copy_contiguous(),
        };
        physical.into_iter().zip(&outputs).map(stacked).collect()
    }

    /// The `mapped` inputs whose proxies the function has written to. Each is about to be overwritten as a whole, so
    /// any other write to it is refused.
    fn written(&self, mapped: &[(&Tensor, usize)], writes_before: &[u32]) -> Result<Vec<Written>> {
        let (mut written, mut conflicts) = (Vec::new(), false);
        let arguments = std::mem::take(&mut *self.arguments.lock());
        for (((proxy, mode), &(input, dim)), &before) in arguments.into_iter().zip(mapped).zip(writes_before) {
            if let Some(mode) = mode {
                conflicts |= input.writes() != before;
                written.push(Written { proxy, mode, input: input.clone(), dim });
            }
        }
        let inputs = Vec::from_iter(written.iter().map(|written| written.input.clone()));
        ensure!(
            !conflicts && overlap::find(&inputs)?.is_none(),
            Value,
            "vmap: the function writes to an argument, and to the same tensor as another argument or a capture; make all \
             those writes through one argument"
        );
        Ok(written)
    }

    /// The proxies of the `mapped` inputs, given the results of [`samples`].
    fn enter(&self, mapped: &[(&Tensor, usize)], physical: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut proxies = physical.into_iter().map(|physical| self.proxy(physical)).collect::<Result<Vec<_>>>()?;
        if let Some(position) = proxies.split_off(mapped.len()).pop() {
            for (proxy, &(x, dim)) in proxies.iter().zip(mapped) {
                let (edge, sample) = (x.value().edge, Sample { dim, position: position.clone() });
                proxy.set_edge(edge.map(|edge| link("vmap", sample, smallvec![Some(edge)], proxy.spec())));
            }
        }
        *self.arguments.lock() = proxies.iter().map(|proxy| (proxy.clone(), None)).collect();
        Ok(proxies)
    }

    fn check_success(&self) -> Result<()> {
        ensure!(
            !self.level.has_escaped(),
            Value,
            "vmap: a tensor that differs from sample to sample was used on another thread, or by a custom function that \
             holds it; keep to one thread, and pass a function its tensors as inputs"
        );
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    /// Notes a write to the proxy `target`, which may be an argument's.
    pub(super) fn note_write(&self, target: &Tensor) {
        for (proxy, mode) in self.arguments.lock().iter_mut().filter(|(proxy, _)| proxy.shares_storage(target)) {
            let changes_history = grad_mode() != GradMode::Off && target.base().is(proxy);
            *mode = Some(if changes_history { GradMode::On } else { mode.unwrap_or(GradMode::Off) });
        }
    }

    pub(super) fn is_proxy(&self, x: &Tensor) -> bool {
        self.key.has(x) || self.key.of_storage(x).is_some()
    }

    pub(super) fn bind(&self, proxy: &Tensor, physical: Tensor) {
        self.level.claim(proxy);
        self.key.set(proxy, physical);
    }

    /// A dataless array like one sample of the contiguous `physical`.
    pub(super) fn sample_of(physical: &Tensor) -> Result<Array> {
        Array::dataless(physical.device(), Layout::contiguous(&physical.shape()[1..])?, physical.dtype())
    }

    /// An untracked proxy of the contiguous `physical`.
    pub(super) fn proxy(&self, physical: Tensor) -> Result<Tensor> {
        let proxy = Tensor::execute_constant(Self::sample_of(&physical)?);
        self.bind(&proxy, physical);
        Ok(proxy)
    }

    /// A dense proxy with the values and the history of `x`, and with `layout`.
    pub(super) fn copy_of(&self, x: &Tensor, layout: Layout) -> Result<Tensor> {
        let proxy =
            Value { array: Array::dataless(x.device(), layout.clone(), x.dtype())?, edge: x.value().edge }.into();
        let action = move |batch: &Batch| {
            Ok(vec![batch.inputs[0].laid_out(&with_batch_dim(&layout, batch.size, layout.numel())?)?])
        };
        self.bind(&proxy, self.run(std::slice::from_ref(x), action)?.remove(0));
        Ok(proxy)
    }

    /// Runs `action` on the physical tensor of each proxy among `inputs`, and on the others as they are.
    pub(super) fn run(&self, inputs: &[Tensor], action: impl Action) -> Result<Vec<Tensor>> {
        let physical = inputs.iter().map(|x| self.physical(x)).collect::<Result<Vec<_>>>()?;
        let is_batched = Vec::from_iter(physical.iter().map(Option::is_some));
        let inputs = Vec::from_iter(physical.into_iter().zip(inputs).map(|(it, x)| it.unwrap_or_else(|| x.clone())));
        self.run_physical(&inputs, &is_batched, action)
    }

    /// Runs `action` now, and again for each later chunk. All physical tensors come from here.
    pub(super) fn run_physical(
        &self,
        inputs: &[Tensor],
        is_batched: &[bool],
        action: impl Action,
    ) -> Result<Vec<Tensor>> {
        let batch = Batch { size: self.size, inputs, is_batched, writes: false };
        let Some(recording) = &self.recording else { return action(&batch) };
        let (key, results) = (generator::state(), action(&batch)?);
        recording.lock().push(Box::new(action), key, &batch, &results);
        Ok(results)
    }
}
