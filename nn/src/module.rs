//! The trait of everything that owns parameters.

use crate::visit::{Place, Role, Visit, places};
use crate::{mode, replace, state, summary, tree};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fmt::Display;
use wengert_core::{Result, dtype};
use wengert_io::{Mismatch, StateDict};
use wengert_ops::{Placement, Tensor};

/// Something that owns parameters. Implement it with `#[derive(Module)]`, on a struct or an enum.
///
/// ```
/// # use wengert::prelude::*;
/// #[derive(Module)]
/// struct Net {
///     layers: Vec<nn::Linear>,
///     gain: Tensor,
///     #[module(buffer)]
///     mean: Tensor,
///     #[module(skip)]
///     activation: fn(&Tensor) -> Result<Tensor>,
///     classes: usize,
/// }
///
/// let net = Net {
///     layers: vec![nn::Linear::new(4, 3)?],
///     gain: Tensor::new(1.0f32).with_grad(),
///     mean: Tensor::zeros([4], DType::F32)?,
///     activation: Tensor::relu,
///     classes: 3,
/// };
/// let names: Vec<String> = net.named_parameters().into_iter().map(|(name, _)| name).collect();
/// assert_eq!(names, ["layers.0.weight", "layers.0.bias", "gain"]);
/// assert_eq!(net.named_buffers()[0].0, "mean");
/// # Ok::<(), Error>(())
/// ```
///
/// | A field that is | Gives |
/// |---|---|
/// | a `Tensor` | a parameter, which is trained if it was made [`with_grad`](Tensor::with_grad) |
/// | a module, also a `Box<dyn Layer>` | its parameters and buffers, as `field.name` |
/// | a `Vec`, `VecDeque`, array, tuple or `BTreeMap` | the tensors of each entry, as `field.0` or `field.key` |
/// | an `Option` or a `Box` | the tensors of its contents |
/// | a [`Mode`](crate::Mode) | nothing; [`train`](Self::train) and [`eval`](Self::eval) set it |
/// | a number, `bool`, string, `DType` or `Device` | nothing |
/// | marked `#[module(buffer)]` | buffers: tensors that belong to the module's state but are not trained |
/// | marked `#[module(buffer, persistent = false)]` | buffers that are left out of the [state dict](Self::state_dict) |
/// | marked `#[module(rename = "self")]` | the same, under that name |
/// | marked `#[module(skip)]` | nothing, whatever its type |
///
/// An enum contributes the fields of its current variant, without the variant's name. Unnamed fields are named by
/// position, but a single unnamed field, as in `struct Head(nn::Linear)`, adds no prefix to the names.
///
/// A field of any other type is a compile error, so a parameter is never left out by accident:
///
/// ```compile_fail,E0277
/// # use wengert::prelude::*;
/// struct Block(nn::Linear); // It lacks the derive.
///
/// #[derive(Module)]
/// struct Net {
///     blocks: Vec<Block>,
/// }
/// ```
pub trait Module: Visit {
    /// Handles on the parameters, frozen ones included, in the order of the fields. A tensor that is held in several
    /// places is listed once.
    fn parameters(&self) -> Vec<Tensor> {
        self.named_parameters().into_iter().map(|(_, tensor)| tensor).collect()
    }

    /// The [`parameters`](Self::parameters) with their dotted names. A tied parameter has the name of its first field.
    fn named_parameters(&self) -> Vec<(String, Tensor)> {
        distinct(places(self), |role| role == Role::Parameter)
    }

    /// Handles on the tensors that are marked `#[module(buffer)]`, with their dotted names.
    fn named_buffers(&self) -> Vec<(String, Tensor)> {
        distinct(places(self), |role| role != Role::Parameter)
    }

    /// Clears the gradient of each parameter.
    fn zero_grad(&self) {
        self.parameters().iter().for_each(Tensor::zero_grad);
    }

    /// Freezes the float and complex parameters with `false`, so that they get no gradient, or unfreezes them with
    /// `true`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let layer = nn::Linear::new(3, 2)?;
    /// layer.requires_grad_(false)?;
    /// assert!(!layer.weight().requires_grad());
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "freeze", alias = "unfreeze")]
    fn requires_grad_(&self, tracked: bool) -> Result<()> {
        let mut due = self.named_parameters();
        due.retain(|(_, tensor)| dtype::is_inexact(tensor.dtype()) && tensor.requires_grad() != tracked);
        for (position, (name, tensor)) in due.iter().enumerate() {
            if let Err(cause) = tensor.requires_grad_(tracked) {
                due[..position].iter().try_for_each(|(_, done)| done.requires_grad_(!tracked).map(drop))?;
                return Err(wengert_core::Error::new(cause.kind(), format!("{cause} (the parameter `{name}`)")));
            }
        }
        Ok(())
    }

    /// Switches dropout, batch norms and every other [`Mode`](crate::Mode) in the module to training, which is the mode
    /// that they start in.
    fn train(&self) {
        mode::set_all(self, true);
    }

    /// Switches the module to evaluation: dropout returns its input, and batch norms use their running statistics.
    /// Autograd still records ops, except inside `no_grad`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (dropout, x) = (nn::Dropout::new(0.5)?, Tensor::ones([100], DType::F32)?);
    /// dropout.eval();
    /// assert_eq!(dropout.forward(&x)?, x);
    /// # Ok::<(), Error>(())
    /// ```
    fn eval(&self) {
        mode::set_all(self, false);
    }

    /// A detached snapshot of the parameters and persistent buffers. A tied tensor appears under each of its names.
    ///
    /// Later training does not change the state dict, and writes to the state dict do not change the module. The two
    /// share memory copy-on-write.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (trained, fresh) = (nn::Linear::new(3, 2)?, nn::Linear::new(3, 2)?);
    /// fresh.load_state_dict(&trained.state_dict())?;
    /// assert_eq!(fresh.weight(), trained.weight());
    /// # Ok::<(), Error>(())
    /// ```
    fn state_dict(&self) -> StateDict {
        state::take(places(self))
    }

    /// Copies `state` into the parameters and persistent buffers, cast to their dtypes. Existing optimizers keep
    /// working.
    ///
    /// One of a tied tensor's names is enough, and a batch norm's `num_batches_tracked` may be left out.
    ///
    /// # Errors
    ///
    /// Nothing is written if any entry is missing, unexpected or of the wrong shape; the error lists them all. It is
    /// also an error to load complex values into a real tensor, different values under the names of a tied tensor, or
    /// anything into a tensor whose elements overlap in memory.
    fn load_state_dict(&self, state: &StateDict) -> Result<()> {
        state::load(places(self), state, true).map(drop).map_err(|error| error.in_op("load_state_dict"))
    }

    /// As [`load_state_dict`](Self::load_state_dict), but loads the entries that fit, and reports those that are
    /// missing, unknown or misshapen.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let unbiased = nn::Linear::new_with(3, 2, nn::LinearOptions::new().bias(false))?;
    /// assert_eq!(nn::Linear::new(3, 2)?.load_state_dict_lenient(&unbiased.state_dict())?.missing, ["bias"]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "strict")]
    fn load_state_dict_lenient(&self, state: &StateDict) -> Result<Mismatch> {
        state::load(places(self), state, false).map_err(|error| error.in_op("load_state_dict_lenient"))
    }

    /// As [`load_state_dict`](Self::load_state_dict), but the module adopts the tensors of `state`, with their float
    /// dtype and their device. Nothing is copied, so a module built under `shape_only` and the state dict together take
    /// the memory of one model.
    ///
    /// Tied and frozen parameters stay tied and frozen. As with [`to`](Self::to), create optimizers afterwards. Returns
    /// an error if a tensor without data, such as a non-persistent buffer on the meta device, is not filled by `state`.
    ///
    /// ```
    /// # use wengert::{io::LoadOptions, prelude::*};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # nn::Linear::new(3, 2)?.state_dict().save(&path)?;
    /// let mut model = wengert::shape_only(|| nn::Linear::new(3, 2))?;
    /// model.assign_state_dict(&StateDict::load_with(&path, LoadOptions::new().dtype(DType::BF16))?)?;
    /// assert_eq!((model.weight().dtype(), model.weight().device()), (DType::BF16, Device::Cpu));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "assign", alias = "from_pretrained", alias = "to_empty")]
    fn assign_state_dict(&mut self, state: &StateDict) -> Result<()>
    where
        Self: Sized,
    {
        state::assign(self, state).map_err(|error| error.in_op("assign_state_dict"))
    }

    /// Replaces the parameter or buffer `name` with `tensor` itself, which must have the same shape. It is trained if
    /// it was made [`with_grad`](Tensor::with_grad). Passing another layer's weight ties the two. As with
    /// [`to`](Self::to), create optimizers and moving averages afterwards.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (tokens, mut head) = (nn::Embedding::new(100, 8)?, nn::Linear::new(8, 100)?);
    /// head.set_tensor("weight", tokens.weight())?;
    /// assert!(head.weight().is(tokens.weight()));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "tie", alias = "tie_weights", alias = "register_parameter")]
    fn set_tensor(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        replace::one(self, name, tensor).map_err(|error| error.in_op("set_tensor"))
    }

    /// Moves the parameters, their gradients and the buffers to a dtype, a device or both. Integer and `bool` tensors
    /// keep their dtype, and complex ones stay complex. Tied and frozen parameters stay tied and frozen.
    ///
    /// The module then holds new tensors, with no hooks; other handles on the old tensors are unaffected. So create
    /// optimizers and moving averages after this call: those created earlier hold the old tensors, and return an error.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mut layer = nn::Linear::new(3, 2)?;
    /// layer.to(DType::BF16)?;
    /// assert_eq!(layer.weight().dtype(), DType::BF16);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "half", alias = "double", alias = "cuda")]
    fn to(&mut self, placement: impl Placement) -> Result<()>
    where
        Self: Sized,
    {
        replace::by_moved(self, &|dtype, device| placement.or(dtype, device)).map_err(|error| error.in_op("Module::to"))
    }

    /// A module with the same values that shares no parameter or buffer with this one, whereas `clone` shares them all.
    /// Tied and frozen parameters are also tied and frozen in the copy. Gradients are not copied.
    ///
    /// For layers in a box, see [`AnyLayer`](crate::AnyLayer).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let layer = nn::Linear::new(3, 2)?;
    /// let target = layer.deep_copy()?;
    /// nn::init::zeros_(layer.weight())?;
    /// assert_ne!(target.weight(), layer.weight());
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "deepcopy")]
    fn deep_copy(&self) -> Result<Self>
    where
        Self: Clone,
    {
        let mut copy = self.clone();
        replace::by_copies(&mut copy).map_err(|error| error.in_op("deep_copy"))?;
        Ok(copy)
    }

    /// A clone whose [`parameters`](Self::parameters) are replaced with `tensors`, in the same order.
    ///
    /// Gradients flow to whatever the tensors were computed from. Tied weights stay tied, and buffers are shared.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (layer, x) = (nn::Linear::new(3, 2)?, Tensor::randn([3], DType::F32)?);
    /// let doubled = layer.with_parameters(layer.parameters().iter().map(|parameter| parameter * 2))?;
    /// assert_close!(doubled.forward(&x)?, layer.forward(&x)? * 2);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "functional_call")]
    fn with_parameters(&self, tensors: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Self>
    where
        Self: Clone,
    {
        let tensors = tensors.into_iter().map(|tensor| tensor.as_ref().clone()).collect();
        tree::with_parameters(self, tensors).map_err(|error| error.in_op("with_parameters"))
    }

    /// A table of the modules inside, with the shapes and numbers of their parameters. It is for people to read, and
    /// its layout may change.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(nn::Linear::new(100, 10)?.summary().contains("1,010 parameters"));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "num_parameters")]
    fn summary(&self) -> String {
        summary::of(self)
    }
}

/// The first name of each distinct tensor in a `wanted` role.
fn distinct(places: Vec<Place>, wanted: fn(Role) -> bool) -> Vec<(String, Tensor)> {
    let mut seen = HashSet::new();
    let firsts = places.into_iter().filter(|place| wanted(place.role) && seen.insert(place.tensor.id()));
    firsts.map(|place| (place.name, place.tensor)).collect()
}

impl<M: Module + ?Sized> Module for Box<M> {}
impl<M: Module> Module for Option<M> {}
impl<M: Module> Module for [M] {}
impl<M: Module, const N: usize> Module for [M; N] {}
impl<M: Module> Module for Vec<M> {}
impl<M: Module> Module for VecDeque<M> {}
impl<K: Display, M: Module> Module for BTreeMap<K, M> {}
