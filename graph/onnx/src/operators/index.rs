//! Reading and writing by tensors of indices. A negative index counts from the end.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("Gather", "x #indices", gather),
    op("GatherElements", "x #indices", gather_elements),
    op("GatherND", "x #indices", gather_tuples),
    op("NonZero", "x", |_| one(|x| x[0].nonzero()?.t())),
    op("ScatterElements", "x #indices updates", scatter_elements),
    op("ScatterND", "x #indices updates", scatter_tuples),
    op("TorchEmbedding", "weight #indices #padding_idx? #scale_grad_by_freq?", |_| one(embedding)),
];

/// `x` as `i64` indices. A `bool` tensor is refused, since indexing would take it for a mask.
fn indices(x: &Tensor) -> Result<Tensor> {
    ensure!(x.dtype().is_integer(), DType, "the indices must be integers, not {}", x.dtype());
    x.to(DType::I64)
}

/// `index` with negative positions wrapped to count from the start of a dim of `len`.
fn from_start(index: &Tensor, len: usize) -> Result<Tensor> {
    let index = indices(index)?;
    index.lt(0)?.logical_and(index.ge(-(len as i64))?)?.where_cond(index.add(len)?, &index)
}

fn gather(node: &mut Attributes) -> Result<Run> {
    let dim = node.or("axis", 0)?;
    one(move |x| {
        let mut subscripts = vec![Subscript::from(..); axis(dim, x[0].ndim())?];
        subscripts.push(indices(&x[1])?.into());
        x[0].index(subscripts)
    })
}

fn gather_elements(node: &mut Attributes) -> Result<Run> {
    let dim: i64 = node.or("axis", 0)?;
    one(move |x| x[0].gather(dim, &from_start(&x[1], x[0].size(dim)?)?))
}

/// The elements of `x` at the index tuples along the last dim of `tuples`. The first `shared` dims of both are batch
/// dims.
fn at_tuples(x: &Tensor, tuples: &Tensor, shared: usize) -> Result<Tensor> {
    let (own, given) = (x.shape(), tuples.shape());
    let Some((&len, outer)) = given.split_last().filter(|(len, outer)| {
        outer.get(..shared).is_some_and(|shared| own.starts_with(shared)) && shared + **len <= own.len()
    }) else {
        bail!(Shape, "indices of shape {given:?} with {shared} batch dims do not fit shape {own:?}")
    };
    if shared + len == 0 {
        return x.expand([outer, own].concat());
    }
    let counting = |dim: usize| {
        let places = Tensor::arange(0..own[dim], (DType::I64, x.device()))?;
        (dim + 1..outer.len()).try_fold(places, |places, _| places.unsqueeze(-1))?.expand(outer)
    };
    let coordinates = [(0..shared).map(counting).collect::<Result<_>>()?, indices(tuples)?.unbind(-1)?].concat();
    x.index(coordinates.into_iter().map(Subscript::from).collect::<Vec<_>>())
}

fn gather_tuples(node: &mut Attributes) -> Result<Run> {
    let shared: i64 = node.or("batch_dims", 0)?;
    ensure!(shared >= 0, Value, "`batch_dims` is {shared}");
    one(move |x| at_tuples(&x[0], &x[1], shared as usize))
}

/// Writes or reduces into a copy of a tensor, along one dim, with indices that are not negative.
fn scatterer(node: &mut Attributes) -> Result<impl Fn(&Tensor, i64, &Tensor, &Tensor) -> Result<Tensor> + use<>> {
    use ScatterReduction::*;
    let reductions = [("add", Sum), ("mul", Prod), ("max", Max), ("min", Min), ("mean", Mean)];
    let choices: Vec<_> = [("none", None)].into_iter().chain(reductions.map(|(name, it)| (name, Some(it)))).collect();
    let reduction = node.choice("reduction", &choices)?;
    Ok(move |x: &Tensor, dim, index: &Tensor, updates: &Tensor| match reduction {
        Some(reduction) => x.scatter_reduce(dim, index, updates, reduction),
        None => x.scatter(dim, index, updates),
    })
}

fn scatter_elements(node: &mut Attributes) -> Result<Run> {
    let (dim, scatter) = (node.or("axis", 0)?, scatterer(node)?);
    one(move |x| scatter(&x[0], dim, &from_start(&x[1], x[0].size(dim)?)?, &x[2]))
}

/// Views the target as a matrix in which each index tuple selects one row.
fn scatter_tuples(node: &mut Attributes) -> Result<Run> {
    let scatter = scatterer(node)?;
    one(move |x| {
        let (target, updates) = (&x[0], &x[2]);
        let (outer, inner) = target.shape().split_at(x[1].size(-1)?.min(target.ndim()));
        let [height, width] = [outer, inner].map(|sizes| sizes.iter().product::<usize>());
        let rows = at_tuples(&Tensor::arange(0..height, (DType::I64, target.device()))?.reshape(outer)?, &x[1], 0)?;
        let (wanted, flat) = ([rows.shape(), inner].concat(), [rows.numel(), width]);
        ensure!(updates.shape() == wanted, Shape, "the updates must have shape {wanted:?}, not {:?}", updates.shape());
        let rows = rows.reshape((rows.numel(), 1))?.expand(flat)?;
        scatter(&target.reshape([height, width])?, 0, &rows, &updates.reshape(flat)?)?.reshape(target.shape())
    })
}

/// PyTorch's exporter writes a padding index of -1 for none.
fn embedding(x: &Inputs) -> Result<Tensor> {
    let options = EmbeddingOptions::new().scale_grad_by_freq(x.item(3)?.unwrap_or(false));
    x[1].embedding_with(
        &x[0],
        x.item::<i64>(2)?.into_iter().filter(|&row| row >= 0).fold(options, EmbeddingOptions::padding_idx),
    )
}
