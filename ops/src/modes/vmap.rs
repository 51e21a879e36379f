//! Vectorizing a function that is written for one sample.

mod calls;
mod chunks;
mod composites;
mod mode;
mod storages;

use crate::Tree;
use crate::internal::*;
use crate::tree::Flat;
use mode::Vmap;

options! {
    /// Options of [`vmap_with`].
    VmapOptions {
        /// The dim of the input to map over; 0 by default. Give one dim for the whole input, or one for each item of a
        /// tuple, array or `Vec`. An item whose dim is `None` is shared by all samples.
        #[doc(alias = "in_axes")]
        in_dims: Vec<Option<i64>> = vec![Some(0)],
            from |dims: impl IntoIterator<Item: Into<Option<i64>>>| dims.into_iter().map(Into::into).collect();
        /// Where the mapped dim goes in the result; 0 by default. Give one dim for the whole result, or one for each
        /// item.
        #[doc(alias = "out_axes")]
        out_dims: Vec<i64> = vec![0],
            from |dims: impl IntoIterator<Item: Dim>| dims.into_iter().map(|dim| dim.get()).collect();
        /// The maximum number of samples computed at once, which bounds memory use; all by default. The function still
        /// runs only once: its ops are replayed for each later chunk.
        chunk_size: Option<usize> = None, from |size: usize| Some(size);
    }
}

/// Applies `function`, which is written for one sample, to each item of dim 0 of `input`, and stacks the results.
///
/// The argument and the result are [`Tree`]s. The function runs once, and each of its ops works on all samples at once.
/// Tensors that it captures are shared by the samples, and each sample draws random numbers of its own.
///
/// ```
/// # use wengert::prelude::*;
/// let (a, b) = (Tensor::new([[1.0, 2.0], [3.0, 4.0]]), Tensor::new([[10.0, 1.0], [0.0, 1.0]]));
/// assert_eq!(wengert::vmap(|(a, b)| a.dot(b), &(a, b))?, Tensor::new([12.0, 4.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// `function` may compute gradients, and write in place to its argument and to tensors that it creates. Writes to the
/// argument are applied to `input` when `function` returns.
///
/// # Errors
///
/// Returns an error if `function` reads a per-sample value into Rust, makes a shape depend on such a value, or writes
/// such a value to a captured tensor. The function's in-place writes are then undone.
#[doc(alias = "vectorize")]
#[track_caller]
pub fn vmap<I: Tree, O: Tree>(function: impl FnOnce(&I) -> Result<O>, input: &I) -> Result<O> {
    vmap_with(function, input, VmapOptions::new())
}

/// [`vmap`] over other dims, with shared items, or in chunks.
///
/// ```
/// # use wengert::prelude::*;
/// let (columns, weights) = (Tensor::new([[1.0, 2.0], [3.0, 4.0]]), Tensor::new([10.0, 1.0]));
/// let options = VmapOptions::new().in_dims([Some(1), None]).chunk_size(1);
/// assert_eq!(wengert::vmap_with(|(a, b)| a.dot(b), &(columns, weights), options)?, Tensor::new([13.0, 24.0]));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vmap_with<I: Tree, O: Tree>(
    function: impl FnOnce(&I) -> Result<O>,
    input: &I,
    options: VmapOptions,
) -> Result<O> {
    let (arguments, mut result) = (Flat::of(input), None);
    let (dims, size) = call("vmap", || mapped_dims(&arguments, &options))?;
    let flat_function = |tensors: &[Tensor]| {
        let flat = Flat::of(&function(&arguments.rebuild(tensors))?);
        let dims = call("vmap", || result_dims(&flat, &options))?;
        Ok(result.insert((flat, dims)).0.tensors.clone())
    };
    let stacked = Vmap::map(flat_function, &arguments.tensors, &dims, size, options.chunk_size.unwrap_or(size))?;
    let (flat, dims) = result.expect("the function has run");
    let moved = |(x, dim): (Tensor, usize)| if dim == 0 { Ok(x) } else { x.movedim(0, dim) };
    Ok(flat.rebuild(&stacked.into_iter().zip(dims).map(moved).collect::<Result<Vec<_>>>()?))
}

/// The dim of the samples in each tensor of the argument, and how many samples there are.
fn mapped_dims<I: Tree>(arguments: &Flat<I>, options: &VmapOptions) -> Result<(Vec<Option<usize>>, usize)> {
    ensure!(options.chunk_size != Some(0), Value, "the chunk size must be at least 1");
    let (mut dims, mut first) = (Vec::new(), None);
    for (x, dim) in arguments.tensors.iter().zip(arguments.spread(&options.in_dims, "in_dims")?) {
        let Some(dim) = dim else {
            dims.push(None);
            continue;
        };
        let Some(dim) = shape::wrap(dim, x.ndim()) else {
            bail!(Shape, "shape {:?} has no dim {dim} to map over; capture a tensor that all samples share", x.shape())
        };
        let (size, shape) = *first.get_or_insert((x.shape()[dim], x.shape()));
        ensure!(
            x.shape()[dim] == size,
            Shape,
            "shape {shape:?} has {size} samples, but shape {:?} has {}; capture a tensor that all samples share",
            x.shape(),
            x.shape()[dim]
        );
        dims.push(Some(dim));
    }
    let Some((size, _)) = first else { bail!(Value, "the argument has no tensor to map over") };
    Ok((dims, size))
}

/// Where the dim of the samples goes in each tensor of the result, which is given for one sample.
fn result_dims<O: Tree>(result: &Flat<O>, options: &VmapOptions) -> Result<Vec<usize>> {
    let dims = result.spread(&options.out_dims, "out_dims")?;
    result.tensors.iter().zip(dims).map(|(x, dim)| shape::resolve_dim(dim, x.ndim() + 1)).collect()
}
