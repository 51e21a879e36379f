//! Sums of products over labelled dims, computed as batched matrix products.

use super::check_same_dtype;
use super::equation::{Equation, Label};
use crate::internal::*;
use crate::options::DiagonalOptions;
use std::collections::BTreeMap;
use wengert_core::kernel::Product;

options! {
    /// Options of [`Tensor::bilinear_with`].
    BilinearOptions {
        /// Added to each result; none by default.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
    }
}

/// The size of the dims with each label.
type Sizes = BTreeMap<Label, usize>;

/// A tensor with a different label for each dim.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Term {
    /// Takes the diagonal wherever a label repeats.
    fn new(mut tensor: Tensor, mut labels: Vec<Label>) -> Result<Self> {
        while let Some((first, second)) = pairs(labels.len()).find(|&(first, second)| labels[first] == labels[second]) {
            let (label, sizes) = (labels.remove(second), [first, second].map(|dim| tensor.shape()[dim]));
            ensure!(sizes[0] == sizes[1], Shape, "{label} repeats in one operand, with the different sizes {sizes:?}");
            tensor = tensor.diagonal_with(DiagonalOptions::new().dim1(first).dim2(second))?;
            labels[first..].rotate_left(1);
        }
        Ok(Self { tensor, labels })
    }

    fn has(&self, label: &Label) -> bool {
        self.labels.contains(label)
    }

    fn labels_where(&self, wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(wanted).collect()
    }

    /// Drops the dims whose labels are not `kept`. `remove` gets those dims, and is not called if there are none.
    fn keeping(self, kept: impl Fn(&Label) -> bool, remove: fn(&Tensor, DimSet) -> Result<Tensor>) -> Result<Self> {
        let dims: DimSet = (0..self.labels.len()).filter(|&dim| !kept(&self.labels[dim])).collect();
        if dims.is_empty() {
            return Ok(self);
        }
        Ok(Self { tensor: remove(&self.tensor, dims)?, labels: self.labels_where(kept) })
    }

    /// The tensor with its dims in the order of `labels`.
    fn ordered(&self, labels: &[Label]) -> Result<Tensor> {
        let dim = |label| self.labels.iter().position(|own| own == label);
        self.tensor.permute(labels.iter().filter_map(dim).collect::<Vec<_>>())
    }

    /// Whether `output` has labels that only this term has and labels that only `other` has, with all the former first.
    fn leads(&self, other: &Self, output: &[Label]) -> bool {
        let own = output.iter().rposition(|label| self.has(label) && !other.has(label));
        let others = output.iter().position(|label| other.has(label) && !self.has(label));
        own.is_some() && own < others
    }

    /// The product of two terms, summed over the labels that are not `needed` later.
    fn contract_with(self, other: Self, needed: impl Fn(&Label) -> bool, sizes: &Sizes) -> Result<Self> {
        let sum = |x: &Tensor, dims| x.sum(dims);
        let a = self.keeping(|label| needed(label) || other.has(label), sum)?;
        let b = other.keeping(|label| needed(label) || a.has(label), sum)?;
        let batch = a.labels_where(|label| b.has(label) && needed(label));
        let inner = a.labels_where(|label| b.has(label) && !needed(label));
        let (rows, columns) = (a.labels_where(|label| !b.has(label)), b.labels_where(|label| !a.has(label)));

        let shape = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Vec<_>>();
        let dtype = dtype::promote(a.tensor.dtype(), b.tensor.dtype())?;
        let matrices = |term: &Self, rows: &[Label], columns: &[Label]| {
            let merged = [rows, columns].map(|labels| shape(labels).iter().product());
            term.ordered(&[&batch, rows, columns].concat())?.to(dtype)?.reshape([&shape(&batch)[..], &merged].concat())
        };
        let (a, b) = (matrices(&a, &rows, &inner)?, matrices(&b, &inner, &columns)?);
        let product = if inner.is_empty() { a.mul(&b)? } else { a.product(&b, None, Product::PLAIN)? };
        let labels = [&batch[..], &rows, &columns].concat();
        Ok(Self { tensor: product.reshape(shape(&labels))?, labels })
    }
}

/// Each pair of positions below `len`, the lesser first.
fn pairs(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).flat_map(|second| (0..second).map(move |first| (first, second)))
}

/// The size of each label. A size of one broadcasts.
fn sizes(terms: &[Term]) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for (&label, &size) in terms.iter().flat_map(|term| term.labels.iter().zip(term.tensor.shape())) {
        let known = sizes.entry(label).or_insert(size);
        ensure!(size == *known || size == 1 || *known == 1, Shape, "{label} has both size {known} and size {size}");
        *known = if size == 1 { *known } else { size };
    }
    Ok(sizes)
}

/// The two terms to multiply next: those whose product frees the most memory, or takes the least.
fn cheapest_pair(terms: &[Term], output: &[Label], sizes: &Sizes) -> Option<(usize, usize)> {
    let growth = |(first, second): (usize, usize)| {
        let (a, b) = (&terms[first], &terms[second]);
        let stays = |label: &Label| {
            let here = usize::from(a.has(label)) + usize::from(b.has(label));
            here > 0 && (output.contains(label) || terms.iter().filter(|term| term.has(label)).count() > here)
        };
        let numel: f64 = sizes.iter().filter(|(label, _)| stays(label)).map(|(_, &size)| size as f64).product();
        numel - a.tensor.numel() as f64 - b.tensor.numel() as f64
    };
    let (cheapest, _) = pairs(terms.len()).map(growth).enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?;
    pairs(terms.len()).nth(dispatch::heuristic(cheapest, pairs(terms.len()).count()))
}

/// Multiplies `operands`, of which there is at least one, and sums over the labels that the result lacks.
fn contract(operands: &[Tensor], Equation { inputs, output }: Equation) -> Result<Tensor> {
    let dtype = operands.iter().map(Tensor::dtype).try_fold(operands[0].dtype(), dtype::promote)?;
    let alone = operands.len() == 1;
    let dtype = if alone { dtype } else { Precision::Low.of(dtype) };
    let term = |(x, labels): (&Tensor, _)| Term::new(x.to(if alone { dtype } else { dtype::widened(dtype) })?, labels);
    let terms = operands.iter().zip(inputs).map(term).collect::<Result<Vec<_>>>()?;
    let sizes = sizes(&terms)?;
    // A dim of size one is dropped if it is broadcast, or is summed over in a product.
    let without_idle_dims = |term: Term| {
        let own: Sizes = term.labels.iter().copied().zip(term.tensor.shape().iter().copied()).collect();
        let kept = |label: &Label| own[label] != 1 || (sizes[label] == 1 && (alone || output.contains(label)));
        term.keeping(kept, |x, dims| x.squeeze(dims))
    };
    let mut terms = terms.into_iter().map(without_idle_dims).collect::<Result<Vec<_>>>()?;
    while let Some((first, second)) = cheapest_pair(&terms, &output, &sizes) {
        let (b, a) = (terms.remove(second), terms.remove(first));
        let needed = |label: &Label| output.contains(label) || terms.iter().any(|term| term.has(label));
        // As in PyTorch, the factors are swapped if that makes the result contiguous.
        let product =
            if b.leads(&a, &output) { b.contract_with(a, needed, &sizes) } else { a.contract_with(b, needed, &sizes) }?;
        terms.insert(first, product);
    }
    let result = terms.remove(0).keeping(|label| output.contains(label), |x, dims| x.sum(dims))?.ordered(&output)?;
    if dtype.is_float() { result.to(dtype) } else { Ok(result) }
}

/// Refuses operands whose dtypes differ after `autocast`.
fn check_operands(a: &Tensor, b: &Tensor) -> Result<()> {
    check_same_dtype(Precision::Low.of(a.dtype()), Precision::Low.of(b.dtype()))
}

impl Tensor {
    /// Multiplies `operands` and sums over dims, as an equation in Einstein's notation says.
    ///
    /// The equation has a letter for each dim of each operand, commas between operands, and the letters of the result
    /// after `->`. Dims with one letter run together, or broadcast; within one operand they give its diagonal. A letter
    /// that the result lacks is summed over. `...` stands for any dims, which broadcast. Without `->` the result has
    /// those, and then the letters that appear once, in alphabetical order with capitals first.
    ///
    /// Operands are multiplied two at a time, in an order that keeps the products small. Their dtypes are promoted,
    /// and small integers become `i64`, as in [`sum`](Self::sum), if a dim of one operand alone is summed over.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, v) = (Tensor::new([[1, 2], [3, 4]]), Tensor::new([10, 1]));
    /// assert_eq!(Tensor::einsum("ij,j->i", [&a, &v])?, Tensor::new([12, 34]));
    /// assert_eq!(Tensor::einsum("ii->i", [&a])?, Tensor::new([1, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn einsum(equation: &str, operands: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        let operands = Self::handles(operands);
        call("einsum", || contract(&operands, Equation::parse(equation, &operands)?))
    }

    /// Multiplies two tensors of one dtype, and sums over each of `dims` together with its partner in `other_dims`.
    /// The result has the remaining dims of `self`, and then those of `other`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::ones([2, 3, 4], DType::F32)?, Tensor::ones([4, 3, 5], DType::F32)?);
    /// assert_eq!(a.tensordot(&b, [1, 2], [1, 0])?, Tensor::full([2, 5], 12, DType::F32)?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tensordot(&self, other: impl AsRef<Self>, dims: impl Dims, other_dims: impl Dims) -> Result<Self> {
        let other = other.as_ref();
        call("tensordot", || {
            check_operands(self, other)?;
            ensure!(!dims.keeps() && !other_dims.keeps(), Value, "the dims that are summed over cannot be kept");
            let (dims, other_dims) = (self.dims_in_order(&dims)?, other.dims_in_order(&other_dims)?);
            ensure!(dims.len() == other_dims.len(), Shape, "dims {dims:?} and {other_dims:?} must be equally many");
            let left: Vec<_> = (0..self.ndim()).map(Label::Unnamed).collect();
            let mut right: Vec<_> = (self.ndim()..).take(other.ndim()).map(Label::Unnamed).collect();
            for (&dim, &partner) in dims.iter().zip(&other_dims) {
                let sizes = [self.shape()[dim], other.shape()[partner]];
                ensure!(
                    sizes[0] == sizes[1] || sizes.contains(&1),
                    Shape,
                    "dim {dim} of shape {:?} does not match dim {partner} of shape {:?}",
                    self.shape(),
                    other.shape()
                );
                right[partner] = left[dim];
            }
            let unpaired = |label: &Label| left.contains(label) != right.contains(label);
            let output = left.iter().chain(&right).copied().filter(unpaired).collect();
            contract(&[self.clone(), other.clone()], Equation { inputs: vec![left, right], output })?
                .to(Precision::Low.of(self.dtype()))
        })
    }

    /// The dims as they were listed, refusing repeats and dims that this tensor lacks.
    pub(crate) fn dims_in_order(&self, dims: &impl Dims) -> Result<Vec<usize>> {
        let set = dims.set(self.ndim())?;
        match dims.list() {
            Some(list) => list.into_iter().map(|dim| self.existing_dim(dim)).collect(),
            None => Ok(set.iter().collect()),
        }
    }

    /// `selfᵀ @ weight[k] @ other` for each output `k`. The inputs are `[…, inputs]` and `[…, other_inputs]`, and the
    /// weight is `[outputs, inputs, other_inputs]`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let weight = Tensor::new([[[10.0], [1.0]]]);
    /// assert_eq!(Tensor::new([1.0, 2.0]).bilinear(&Tensor::new([3.0]), &weight)?, Tensor::new([36.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bilinear(&self, other: impl AsRef<Self>, weight: impl AsRef<Self>) -> Result<Self> {
        call("bilinear", || self.bilinear_with(other, weight, BilinearOptions::new()))
    }

    /// [`bilinear`](Self::bilinear) with a bias.
    #[track_caller]
    pub fn bilinear_with(
        &self,
        other: impl AsRef<Self>,
        weight: impl AsRef<Self>,
        options: BilinearOptions,
    ) -> Result<Self> {
        let (other, weight) = (other.as_ref(), weight.as_ref());
        call("bilinear_with", || {
            let (left, right, weights) = (self.shape(), other.shape(), weight.shape());
            ensure!(
                matches!((left, right, weights), ([a @ .., i], [b @ .., j], [_, k, l]) if (a, i, j) == (b, k, l)),
                Shape,
                "inputs of shapes {left:?} and {right:?} do not fit each other and a weight of shape {weights:?}"
            );
            let bias = options.bias.as_ref();
            [other, weight].into_iter().chain(bias).try_for_each(|x| check_operands(self, x))?;
            let product = Self::einsum("...i,kij,...j->...k", [self.widened()?, weight.clone(), other.clone()])?;
            let dtype = Precision::Low.of(self.dtype());
            let Some(bias) = bias else { return product.to(dtype) };
            ensure!(bias.shape() == &weights[..1], Shape, "the bias must be [{}], not {:?}", weights[0], bias.shape());
            product.add(bias)?.to(dtype)
        })
    }
}
