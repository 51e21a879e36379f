//! Reading and writing a module's state.

use crate::replace;
use crate::visit::{Fallback, Place, Role, Visit, places};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use wengert_core::dtype::Kind;
use wengert_core::{DType, Device, Layout, Result, ensure};
use wengert_io::{Mismatch, StateDict, raw};
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::{MasterCopy, has_data, note_replacements, snapshot, store_unrounded, transaction, unrounded};

fn saved(mut places: Vec<Place>) -> Vec<Place> {
    places.retain(|place| place.role != Role::UnsavedBuffer);
    places
}

pub(crate) fn take(places: Vec<Place>) -> StateDict {
    let mut taken = HashMap::new();
    let mut entry = |Place { name, role, tensor, .. }| {
        let values =
            || if role == Role::Statistic { unrounded(&tensor) } else { None }.unwrap_or_else(|| tensor.detach());
        (name, taken.entry(tensor.id()).or_insert_with(|| snapshot(&values())).clone())
    };
    saved(places).into_iter().map(&mut entry).collect()
}

/// Loads the entries that fit, and reports the others. If `strict`, any mismatch is an error instead.
pub(crate) fn load(places: Vec<Place>, state: &StateDict, strict: bool) -> Result<Mismatch> {
    let places = saved(places);
    let mismatch = compare(&places, state);
    if strict {
        raw::refuse(&mismatch)?;
    }
    // All values are read before the first write, since the state may hold the module's own tensors.
    let (mut writes, mut firsts) = (Vec::new(), HashMap::new());
    for place @ Place { name, tensor: target, .. } in &places {
        let Some(source) = entry_for(place, state).filter(|source| source.shape() == target.shape()) else { continue };
        let values = values_for(place, source)?;
        match firsts.entry(target.id()) {
            Entry::Vacant(first) => {
                first.insert((name, source, writes.len()));
                writes.push((place, values));
            }
            Entry::Occupied(first) => {
                let (first_name, first_source, write) = *first.get();
                if !source.is(first_source) {
                    check_tied([first_name, name], &values, &writes[write].1)?;
                }
            }
        }
    }
    let write = |(Place { tensor: target, .. }, values): (&Place, Tensor)| match values.dtype() == target.dtype() {
        true => target.copy_(&values).map(drop),
        false => store_unrounded(target, &values),
    };
    no_grad(|| transaction(|| writes.into_iter().try_for_each(write)))?;
    Ok(mismatch)
}

/// Puts the tensors of `state` in the places of the module's own.
pub(crate) fn assign(module: &mut dyn Visit, state: &StateDict) -> Result<()> {
    let (places, mut sources) = (saved(places(module)), HashMap::new());
    raw::refuse(&compare(&places, state))?;
    for place in &places {
        let Some(source) = entry_for(place, state) else { continue };
        let &mut (first_name, first) = sources.entry(place.tensor.id()).or_insert((&place.name, source));
        if !source.is(first) {
            check_tied([first_name, &place.name], source, first)?;
        }
    }
    let device = state.iter().next().map_or(Device::Cpu, |(_, tensor)| tensor.device());
    let pairs = replace::all(module, |_, place @ Place { name, tensor, fallback, .. }| {
        let own = tensor.dtype();
        let Some((_, source)) = sources.get(&tensor.id()) else {
            if !has_data(tensor) && own.is_integer() && matches!(fallback, Fallback::Keep) {
                return Tensor::zeros(tensor.shape(), (own, device));
            }
            ensure!(
                has_data(tensor),
                Value,
                "`{name}` has no data and is in no state, so nothing was loaded; make it outside `shape_only`, or give it \
                 values with `set_tensor`"
            );
            return Ok(tensor.clone());
        };
        let given = source.dtype();
        ensure!(
            Kind::of(given) == Kind::of(own),
            DType,
            "`{name}` is {given} in the state and {own} in the module, so nothing was loaded"
        );
        replace::successor(
            place,
            snapshot(&source.detach()).to(if own.is_integer() { own } else { given })?.contiguous()?,
        )
    })?;
    note_replacements("assign_state_dict", pairs.iter().map(|(old, new)| (old, new)));
    Ok(())
}

/// The entry of `state` that `place` is loaded from.
fn entry_for<'a>(place: &Place, state: &'a StateDict) -> Option<&'a Tensor> {
    state
        .get(&place.name)
        .or_else(|| if let Fallback::Entry(other) = &place.fallback { state.get(other) } else { None })
}

fn compare(places: &[Place], state: &StateDict) -> Mismatch {
    let is_given = |place: &Place| state.get(&place.name).is_some();
    let given: HashSet<_> = places.iter().filter(|place| is_given(place)).map(|place| place.tensor.id()).collect();
    let may_lack = |place: &Place| {
        matches!(place.fallback, Fallback::Keep)
            || entry_for(place, state).is_some()
            || given.contains(&place.tensor.id())
    };
    let expected = places.iter().filter(|place| is_given(place) || !may_lack(place));
    raw::compare(state, expected.map(|place| (place.name.as_str(), place.tensor.shape())))
}

/// `source` in the dtype and on the device in which it will be written, or an error if it cannot be loaded.
fn values_for(Place { name, role, tensor: target, .. }: &Place, source: &Tensor) -> Result<Tensor> {
    ensure!(
        has_data(target) || !has_data(source),
        Device,
        "`{name}` has no memory to load into, so nothing was loaded; fill a module from `shape_only` with `assign_state_dict`"
    );
    ensure!(
        target.dtype().is_complex() || !source.dtype().is_complex(),
        DType,
        "`{name}` is {} in the state and {} in the module, so nothing was loaded; cast one of them with `to`",
        source.dtype(),
        target.dtype()
    );
    ensure!(
        !Layout::strided(target.shape(), target.strides(), target.storage_offset())?.overlaps_itself(),
        Value,
        "several elements of `{name}` share one place in memory, so nothing was loaded; give the module a `copy` of it"
    );
    let keeps_digits = *role == Role::Statistic && MasterCopy::suits(target.dtype()) && source.dtype() == DType::F32;
    snapshot(&source.detach()).to((if keeps_digits { DType::F32 } else { target.dtype() }, target.device()))
}

/// Refuses the values `a` and `b` for two names of one tensor, unless they are equal. NaN equals NaN here.
fn check_tied([first, second]: [&String; 2], a: &Tensor, b: &Tensor) -> Result<()> {
    ensure!(
        a.equal(b)? || a.eq(b)?.logical_or(&a.isnan()?.logical_and(&b.isnan()?)?)?.all(..)?.item()?,
        Value,
        "`{first}` and `{second}` are tied in the module but differ in the state, so nothing was loaded; `remove` one of \
         them from the state, or untie them"
    );
    Ok(())
}
