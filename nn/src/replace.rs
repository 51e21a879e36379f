//! Giving a module other tensors.

use crate::visit::{Place, Visit, lend_tensors, places};
use std::collections::hash_map::{Entry, HashMap};
use wengert_core::{DType, Device, Result, bail, dtype, ensure};
use wengert_ops::{Tensor, raw};

pub(crate) fn one(module: &mut (impl Visit + ?Sized), name: &str, tensor: &Tensor) -> Result<()> {
    let places = places(module);
    let Some(position) = places.iter().position(|place| place.name == name) else {
        bail!(Value, "the module has no parameter or buffer `{name}`; `state_dict` and `summary` show the names")
    };
    let shape = places[position].tensor.shape();
    ensure!(tensor.shape() == shape, Shape, "`{name}` must have shape {shape:?}, not {:?}", tensor.shape());
    *lend_tensors(module)[position] = tensor.clone();
    raw::note_replacements("set_tensor", [(&places[position].tensor, tensor)]);
    Ok(())
}

/// Replaces each tensor with the result of `make` for its first place and that place's position, or replaces none if
/// any call fails. Tied tensors stay tied. Returns the `(old, new)` pairs.
pub(crate) fn all(
    module: &mut dyn Visit,
    make: impl Fn(usize, &Place) -> Result<Tensor>,
) -> Result<Vec<(Tensor, Tensor)>> {
    let (places, mut made) = (places(module), HashMap::new());
    for (position, place) in places.iter().enumerate() {
        if let Entry::Vacant(entry) = made.entry(place.tensor.id()) {
            entry.insert((place.tensor.clone(), make(position, place)?));
        }
    }
    lend_tensors(module).into_iter().for_each(|tensor| *tensor = made[&tensor.id()].1.clone());
    Ok(made.into_values().collect())
}

/// A leaf with these `values`, which is tracked if the tensor that it replaces is.
pub(crate) fn successor(Place { name, tensor, .. }: &Place, values: Tensor) -> Result<Tensor> {
    ensure!(
        tensor.is_leaf(),
        Autograd,
        "`{name}` is the result of an op, and would be cut off from what it was computed from; compute it in \
         `forward`, or make a leaf of it with `detach`"
    );
    Ok(tracked_as(tensor, values))
}

/// `values` as a leaf that is tracked if `like` is.
pub(crate) fn tracked_as(like: &Tensor, values: Tensor) -> Tensor {
    if like.requires_grad() { values.with_grad() } else { values }
}

pub(crate) fn by_copies(module: &mut dyn Visit) -> Result<()> {
    all(module, |_, place| successor(place, place.tensor.detach().copy()?)).map(drop)
}

/// `placement` gives a new dtype and device from the present ones.
pub(crate) fn by_moved(module: &mut dyn Visit, placement: &dyn Fn(DType, Device) -> (DType, Device)) -> Result<()> {
    let (asked, _) = placement(DType::F32, Device::Cpu);
    ensure!(dtype::is_inexact(asked), DType, "a module can be cast to floats or complex numbers, not to {asked}");
    let pairs = all(module, |_, place @ Place { tensor, .. }| {
        let (dtype, device) = placement(tensor.dtype(), tensor.device());
        let dtype = match tensor.dtype() {
            own if own.is_complex() => dtype::promote(dtype, DType::ComplexF32)?,
            own if own.is_float() => dtype,
            own => own,
        };
        if (dtype, device) == (tensor.dtype(), tensor.device()) {
            return Ok(tensor.clone());
        }
        let moved = successor(place, tensor.detach().to((dtype, device))?)?;
        raw::inherit_grad(&moved, tensor).map(|()| moved)
    })?;
    raw::note_replacements("to", pairs.iter().map(|(old, new)| (old, new)));
    Ok(())
}
