//! Modules as the arguments of transforms.

use crate::Module;
use crate::replace;
use crate::visit::{Found, Place, Role, Visit, lend_tensors, places};
use std::fmt::Write;
use wengert_core::{Result, bail, ensure, named};
use wengert_ops::Tensor;
use wengert_ops::raw::{self, LeafKind};

/// Pushes each place of `module` that holds a tensor. It is the body of a module's `Tree`.
pub fn tree_places<'a>(module: &'a mut impl Visit, found: &mut Vec<raw::Place<'a>>) {
    let roles = Vec::from_iter(places(module).into_iter().map(|place| place.role));
    let kind = |role| if role == Role::Parameter { LeafKind::Parameter } else { LeafKind::Buffer };
    found.extend(
        lend_tensors(module).into_iter().zip(roles).map(|(tensor, role)| raw::Place { tensor, kind: kind(role) }),
    );
}

/// Appends the names, kinds, settings and modes of the parts of `module`.
pub fn describe_tree(module: &impl Visit, text: &mut String) {
    crate::visit::walk(module, |name, found| {
        _ = match found {
            Found::Module(title) => write!(text, "{name}:{title},"),
            Found::Tensor(role, ..) => write!(text, "{name}:{role:?},"),
            Found::Mode(mode) => write!(text, "{name}:{:?},", crate::mode::chosen_mode(mode)),
            Found::Setting(Some(setting)) => write!(text, "{name}={setting:?},"),
            Found::Setting(None) => write!(text, "{}", raw::UNDESCRIBED),
            Found::Layer(_) | Found::Weight(_) => Ok(()),
        };
    });
    text.push(';');
}

/// A clone of `module` that holds `tensors` in the places of its parameters.
pub(crate) fn with_parameters<M: Module + Clone>(module: &M, tensors: Vec<Tensor>) -> Result<M> {
    let (own, mut clone) = (module.named_parameters(), module.clone());
    ensure!(own.len() == tensors.len(), Value, "there are {} tensors for {} parameters", tensors.len(), own.len());
    for ((name, old), new) in own.iter().zip(&tensors) {
        ensure!(old.shape() == new.shape(), Shape, "`{name}` must have shape {:?}, not {:?}", old.shape(), new.shape());
        let (from, to) = (old.dtype(), new.dtype());
        ensure!(from.is_float() == to.is_float(), DType, "`{name}` is {from}, so its new tensor cannot be {to}");
    }
    let new: std::collections::HashMap<_, _> = own.iter().map(|(_, old)| old.id()).zip(tensors).collect();
    replace::all(&mut clone, |_, Place { tensor, .. }| Ok(new.get(&tensor.id()).unwrap_or(tensor).clone()))?;
    Ok(clone)
}

/// One module whose parameters and buffers are those of all `modules`, stacked along a new first dim.
///
/// Run the result under `vmap`, where the function sees a single member and the whole ensemble runs in one pass. The
/// stacked parameters are new leaves, which require grad if those of the first module do, so one optimizer can train
/// all members.
///
/// ```
/// # use wengert::prelude::*;
/// let members = [nn::Linear::new(3, 2)?, nn::Linear::new(3, 2)?];
/// let (ensemble, x) = (nn::stack(&members)?, Tensor::randn([5, 3], DType::F32)?);
/// let outputs = wengert::vmap(|member| member.forward(&x), &ensemble)?;
/// assert_close!(outputs.select(0, 1)?, members[1].forward(&x)?);
/// # Ok::<(), Error>(())
/// ```
///
/// The modules' tensors must agree in name, shape, dtype, device and ties. Everything else, such as the training mode,
/// is taken from the first module.
#[doc(alias = "stack_module_state")]
pub fn stack<M: Module + Clone>(modules: &[M]) -> Result<M> {
    named("nn::stack", || {
        let Some(mut stacked) = modules.first().cloned() else { bail!(Value, "there is no module to stack") };
        let all = Vec::from_iter(modules.iter().map(places));
        let outline = |places: &[Place]| {
            let first_holder = |tensor: &Tensor| places.iter().position(|place| place.tensor.is(tensor));
            Vec::from_iter(places.iter().map(|it| (it.name.clone(), raw::spec(&it.tensor), first_holder(&it.tensor))))
        };
        let first = outline(&all[0]);
        if let Some(member) = all.iter().position(|places| outline(places) != first) {
            bail!(Value, "module {member} differs from the first in the names, shapes, dtypes or ties of its tensors");
        }
        replace::all(&mut stacked, |position, Place { tensor, .. }| {
            let values = Tensor::stack(all.iter().map(|places| places[position].tensor.detach()), 0)?;
            Ok(replace::tracked_as(tensor, values))
        })?;
        Ok(stacked)
    })
}

/// Splits a module from [`stack`] into its members. Each member gets a copy of its tensors.
///
/// ```
/// # use wengert::prelude::*;
/// let members = [nn::Linear::new(3, 2)?, nn::Linear::new(3, 2)?];
/// assert_eq!(nn::unstack(&nn::stack(&members)?)?[1].weight(), members[1].weight());
/// # Ok::<(), Error>(())
/// ```
pub fn unstack<M: Module + Clone>(stacked: &M) -> Result<Vec<M>> {
    named("nn::unstack", || {
        let lens = Vec::from_iter(places(stacked).iter().map(|place| place.tensor.shape().first().copied()));
        let Some(count) = lens.first().copied().flatten().filter(|&count| lens.iter().all(|&len| len == Some(count)))
        else {
            bail!(Shape, "the module's tensors do not share a first dim, as those from `nn::stack` do")
        };
        let member = |member: usize| {
            let mut module = stacked.clone();
            replace::all(&mut module, |_, Place { tensor, .. }| {
                let values = tensor.detach().select(0, member)?.copy()?;
                Ok(replace::tracked_as(tensor, values))
            })?;
            Ok(module)
        };
        (0..count).map(member).collect()
    })
}
