//! The two primitives behind all indexing by tensors: a gather, and its inverse.

use crate::backward::gradient::Gradient;
use crate::backward::sparse::{Picked, SparseGrad};
use crate::backward::window::Window;
use crate::internal::*;
use crate::primitive::{BackwardInPlace, InPlace};
use smallvec::SmallVec;
use wengert_core::kernel::{IndexedDim, Reduction};
use wengert_core::{Strides, Target};

/// Which elements of a tensor are picked, given one index tensor for each of `indexed`.
#[derive(Clone)]
pub(crate) struct Picks {
    /// The shape of what is picked. The indices broadcast to it.
    pub shape: Shape,
    /// For each dim of `shape`, the dim of the source that it runs along from position 0, if any.
    pub walked: SmallVec<[Option<usize>; 4]>,
    /// The dims of the source that the index tensors select in.
    pub indexed: Shape,
    /// Whether a negative index counts from the end. If not, it is refused.
    pub wraps: bool,
}

impl Picks {
    /// The picks of advanced indexing: indices of `index_shape` select in the dims `indexed`, and their dims are
    /// inserted at position `at` among the remaining dims. Each index then needs a trailing dim of size one for each
    /// remaining dim after `at`: see [`aligned`](Self::aligned).
    pub(crate) fn replacing(source: &[usize], indexed: Shape, index_shape: &[usize], at: usize, wraps: bool) -> Self {
        let mut walked: SmallVec<[_; 4]> = (0..source.len()).filter(|dim| !indexed.contains(dim)).map(Some).collect();
        walked.insert_many(at, index_shape.iter().map(|_| None));
        let shape = walked
            .iter()
            .enumerate()
            .map(|(place, dim)| dim.map_or_else(|| index_shape[place - at], |dim| source[dim]));
        Self { shape: shape.collect(), walked, indexed, wraps }
    }

    /// The picks of one index, which selects in `dim` and must not be negative.
    pub(super) fn along(dim: usize, shape: Shape, walked: SmallVec<[Option<usize>; 4]>) -> Self {
        Self { shape, walked, indexed: [dim].as_slice().into(), wraps: false }
    }

    /// An uninitialised tensor, for a caller that uses only picked elements and writes each before reading it. In a
    /// trace it is zeroed, because the trace would keep whatever the memory held.
    pub(super) fn scratch(shape: &[usize], dtype: DType, device: Device) -> Result<Tensor> {
        if dispatch::is_staging() {
            return Tensor::zeros(shape, (dtype, device));
        }
        Spec::new(shape, dtype).on(device).empty().map(Tensor::from_array)
    }

    /// `index` with `trailing` more dims of size one.
    pub(crate) fn aligned(index: &Tensor, trailing: usize) -> Result<Tensor> {
        let shape: Shape = index.shape().iter().copied().chain(std::iter::repeat_n(1, trailing)).collect();
        index.detach().reshape(&shape)
    }

    pub(super) fn indexing(&self) -> dispatch::Indexing {
        dispatch::Indexing { walked: self.walked.to_vec(), indexed: self.indexed.to_vec() }
    }

    pub(super) fn check(&self, source: &Spec, indices: &[Spec]) -> Result<()> {
        let (own, picked) = (source.shape(), &self.shape);
        ensure!(
            self.walked.iter().zip(picked).all(|(dim, &len)| dim.is_none_or(|dim| len <= own[dim])),
            Shape,
            "what is picked has shape {picked:?}, which does not fit in shape {own:?}"
        );
        if let Some(index) = indices.iter().find(|index| !index.dtype.is_integer()) {
            bail!(DType, "indices must be integers, not {}", index.dtype);
        }
        shape::checked_numel(&self.shape).map(drop)
    }

    /// The layout of the picked elements when every index is zero, and the offsets that the indices add to it.
    pub(super) fn locate(&self, source: &Layout, indices: &[Array]) -> Result<(Layout, Array)> {
        let along = |(indices, &dim): (_, &usize)| IndexedDim {
            indices,
            size: source.shape()[dim],
            stride: source.strides()[dim],
            wraps: self.wraps,
        };
        let dims: SmallVec<[_; 2]> = indices.iter().zip(&self.indexed).map(along).collect();
        let offsets = backend(indices[0].device()).offsets(&dims)?;
        let strides: Strides = self.walked.iter().map(|dim| dim.map_or(0, |dim| source.strides()[dim])).collect();
        Ok((Layout::strided(&self.shape, &strides, source.offset())?, offsets))
    }

    /// These picks for each sample of `batch`, whose first input is their source, and its other inputs aligned with
    /// them.
    pub(super) fn batched(&self, batch: &Batch, source_is_batched: bool) -> Result<(Self, Vec<Tensor>)> {
        let shift = usize::from(source_is_batched);
        let walked = self.walked.iter().map(|dim| dim.map(|dim| dim + shift));
        let picks = Self {
            shape: batch.with_batch(&self.shape),
            walked: std::iter::once(source_is_batched.then_some(0)).chain(walked).collect(),
            indexed: self.indexed.iter().map(|dim| dim + shift).collect(),
            wraps: self.wraps,
        };
        let input = |input| match input {
            0 if source_is_batched => batch.expanded(0),
            0 => Ok(batch.inputs[0].clone()),
            _ => batch.aligned(input, self.shape.len()),
        };
        Ok((picks, batch.each(input)?))
    }

    /// The picked elements of `source`.
    pub(crate) fn gather(&self, source: &Tensor, indices: &[Tensor]) -> Result<Tensor> {
        apply(Gather(self.clone()), [source].into_iter().chain(indices))
    }

    /// The sparse gradient of a source of `spec`, given the gradient `g` of its picked elements.
    pub(crate) fn spread(&self, g: Tensor, indices: Vec<Tensor>, spec: &Spec) -> Result<Gradient> {
        patch(PickedBy(self.clone(), indices), g, spec)
    }

    /// As [`spread`](Self::spread) for the gradient `g` of some `rows` of a matrix, which a leaf then stores sparse.
    pub(crate) fn spread_rows(g: Tensor, rows: Tensor, spec: &Spec) -> Result<Gradient> {
        let picks = Self::replacing(&spec.shape, [0].as_slice().into(), rows.shape(), 0, false);
        patch(Rows(PickedBy(picks, vec![Self::aligned(&rows, 1)?]), rows), g, spec)
    }

    /// Writes `values`, which broadcast, to the picked elements of `target`, or adds them if `accumulate`.
    pub(crate) fn scatter_(
        &self,
        target: &Tensor,
        indices: &[Tensor],
        values: Input,
        accumulate: bool,
    ) -> Result<Tensor> {
        let operands: SmallVec<[_; 3]> = [values].into_iter().chain(indices.iter().map(Input::from)).collect();
        target.apply_in_place(Scatter { picks: self.clone(), accumulate }, &operands)
    }

    /// For each pick, whether it is the last one that writes to its element.
    fn is_last_write(&self, target: &Spec, indices: &[Tensor]) -> Result<Tensor> {
        let turns = Tensor::arange(0..self.shape.iter().product::<usize>(), (DType::I64, target.device))?;
        let turns = turns.reshape(&self.shape)?;
        let last_turns = Self::scratch(&target.shape, DType::I64, target.device)?;
        self.gather(&self.scatter_(&last_turns, indices, (&turns).into(), false)?, indices)?.eq(turns)
    }
}

/// Runs the in-place `op` on a copy of its first input, and returns the copy.
pub(super) fn out_of_place(op: &impl InPlace, inputs: &[Array]) -> Result<Array> {
    let target = &inputs[0];
    let mut copy = backend(target.device()).copy_as(target, target.layout().to_dense(), target.dtype())?;
    op.overwrite(copy.target(), &inputs[1..])?;
    Ok(copy)
}

/// Inputs: the source, then the indices.
#[derive(Clone)]
pub(crate) struct Gather(pub Picks);

impl Primitive for Gather {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        self.0.check(&inputs[0], &inputs[1..])?;
        one(Spec::new(self.0.shape.clone(), inputs[0].dtype))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        let (layout, offsets) = self.0.locate(inputs[0].layout(), &inputs[1..])?;
        one(backend(inputs[0].device()).gather(&inputs[0], &layout, &offsets)?)
    }

    fn flow(&self, input: usize) -> Flow {
        if input == 0 { Flow::Passes } else { Flow::Stops }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::inputs_from(1)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(self.0.spread(g.only()?, context.inputs_from(1)?, context.input_spec(0))?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Gather(self.0.indexing())
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.0.shape.iter_mut().collect()
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        let (picks, inputs) = self.0.batched(batch, batch.is_batched[0])?;
        Ok(Some(vec![apply(Self(picks), &inputs)?]))
    }
}

/// Inputs: the target, the values, then the indices. Without `accumulate`, if an element is picked twice, the last
/// value wins, and it alone gets a gradient.
#[derive(Clone)]
struct Scatter {
    picks: Picks,
    accumulate: bool,
}

impl Primitive for Scatter {
    fn only_moves(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        self.picks.check(&inputs[0], &inputs[2..])?;
        let (values, picked) = (inputs[1].shape(), &self.picks.shape);
        ensure!(
            shape::broadcasts_to(values, picked),
            Shape,
            "values of shape {values:?} do not broadcast to the indexed shape {picked:?}"
        );
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(out_of_place(self, inputs)?)
    }

    fn flow(&self, input: usize) -> Flow {
        if input < 2 { Flow::Passes } else { Flow::Stops }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::inputs_from(2)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.lazy().finish_wide()?;
        let g = if context.needs[0] && !self.accumulate { g.into_owned()? } else { g };
        let mut gradients = self.backward_in_place(context, &g)?;
        gradients[0] = Some(g.into());
        Ok(gradients)
    }

    fn kind(&self) -> OpKind {
        OpKind::Scatter(self.picks.indexing(), self.accumulate.then_some(Reduction::Sum))
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.picks.shape.iter_mut().collect()
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        let (picks, inputs) = self.picks.batched(batch, true)?;
        batch.apply(Self { picks, ..*self }, &inputs)
    }
}

impl Scatter {
    /// Gives the gradient of the values, and zeroes the elements of `g` whose old values were replaced.
    fn backward_in_place(&self, context: &Context, g: &Tensor) -> Result<Gradients> {
        let (picks, indices) = (&self.picks, context.inputs_from(2)?);
        let mut of_values = context.needs[1].then(|| picks.gather(g, &indices)).transpose()?;
        if !self.accumulate {
            if let Some(picked) = of_values.as_ref().filter(|_| indices.iter().any(|index| index.numel() > 1)) {
                of_values =
                    Some(crate::families::pointwise::only_where(picked, &picks.is_last_write(&g.spec(), &indices)?)?);
            }
            if context.needs[0] {
                picks.scatter_(g, &indices, Input::Scalar(0.into(), g.dtype()), false)?;
            }
        }
        Ok(smallvec::smallvec![None, of_values.map(Into::into)])
    }
}

impl InPlace for Scatter {
    const BACKWARD_IN_PLACE: Option<BackwardInPlace<Self>> = Some(Self::backward_in_place);

    fn overwrite(&self, target: Target, others: &[Array]) -> Result<()> {
        let (layout, offsets) = self.picks.locate(target.layout(), &others[1..])?;
        let backend = backend(target.device());
        let values = backend.cast(&others[0].view(others[0].layout().unexpanded()), target.dtype())?;
        backend.scatter(target, &layout, &offsets, &values, self.accumulate.then_some(Reduction::Sum))
    }
}

fn patch(picked: impl Picked + 'static, values: Tensor, spec: &Spec) -> Result<Gradient> {
    Ok(Gradient::sparse(spec, SparseGrad::one(Window::whole(&spec.shape)?, Some(Box::new(picked)), values)))
}

/// Whole rows of a matrix, and a vector of their numbers.
struct Rows(PickedBy, Tensor);

impl Picked for Rows {
    fn add(&self, target: &Tensor, values: &Tensor) -> Result<()> {
        self.0.add(target, values)
    }

    fn split_complex(&self, ndim: usize) -> Result<Box<dyn Picked>> {
        self.0.split_complex(ndim)
    }

    fn rows(&self) -> Option<&Tensor> {
        Some(&self.1)
    }
}

/// The elements that a gather picked, as the place of its sparse gradient.
struct PickedBy(Picks, Vec<Tensor>);

impl Picked for PickedBy {
    fn add(&self, target: &Tensor, values: &Tensor) -> Result<()> {
        self.0.scatter_(target, &self.1, values.into(), true).map(drop)
    }

    fn split_complex(&self, ndim: usize) -> Result<Box<dyn Picked>> {
        let mut picks = self.0.clone();
        picks.shape.push(2);
        picks.walked.push(Some(ndim));
        Ok(Box::new(Self(picks, self.1.iter().map(|index| Picks::aligned(index, 1)).collect::<Result<_>>()?)))
    }
}
