//! What `#[derive(Module)]` finds, and what it calls it.

mod changes;
mod parametrizations;
mod pretrained;
mod state;

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use wengert::autograd::gradcheck_parameters;
use wengert::prelude::*;

/// The smallest module.
#[derive(Clone, Module)]
struct Gain {
    w: Tensor,
}

fn scalar() -> Tensor {
    Tensor::new(1.0).with_grad()
}

fn gain() -> Gain {
    Gain { w: scalar() }
}

fn names(named: Vec<(String, Tensor)>) -> Vec<String> {
    named.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn containers_are_walked_in_order() {
    #[derive(Module)]
    struct Net {
        r#type: Gain,
        list: Vec<Vec<Gain>>,
        array: [Tensor; 2],
        holes: Vec<Option<Gain>>,
        boxed: Box<dyn Module>,
        pair: (usize, Gain),
        queue: VecDeque<Gain>,
        map: BTreeMap<&'static str, Gain>,
    }
    let net = Net {
        r#type: gain(),
        list: vec![vec![], vec![gain()]],
        array: [scalar(), scalar()],
        holes: vec![None, Some(gain())],
        boxed: Box::new(gain()),
        pair: (3, gain()),
        queue: [gain()].into(),
        map: [("b", gain()), ("a", gain())].into(),
    };
    assert_eq!(
        names(net.named_parameters()).join(" "),
        "type.w list.1.0.w array.0 array.1 holes.1.w boxed.w pair.1.w queue.0.w map.a.w map.b.w"
    );
    assert!(net.parameters()[2].is(&net.array[0]));
    assert_eq!(names(net.list.named_parameters()), ["1.0.w"]);
}

#[test]
fn plain_data_needs_no_attribute() {
    #[derive(Module)]
    enum Activation {
        Relu,
    }
    #[derive(Module)]
    struct Unit;
    #[derive(Module)]
    struct Settings(usize, f32, bool, String, DType, Device, Vec<usize>, Option<(i64, i64)>, Activation, Unit);

    let settings =
        Settings(1, 2.0, true, "a".into(), DType::F32, Device::Cpu, vec![1], Some((1, 2)), Activation::Relu, Unit);
    assert!(settings.parameters().is_empty() && settings.named_buffers().is_empty());
}

#[test]
fn unnamed_fields_go_by_position_unless_alone() {
    #[derive(Module)]
    struct Wrapper(Gain);
    #[derive(Module)]
    struct Triple(Wrapper, #[module(skip)] Gain, Tensor);

    let triple = Triple(Wrapper(gain()), gain(), scalar());
    assert_eq!(names(triple.named_parameters()), ["0.w", "2"]);
    assert!(!triple.parameters().iter().any(|parameter| parameter.is(&triple.1.w)));
}

#[test]
fn an_enum_gives_its_present_variant() {
    #[derive(Module)]
    enum Head {
        Identity,
        One(Gain),
        Two(Gain, Gain),
        Named {
            inner: Gain,
            #[module(buffer)]
            shift: Tensor,
        },
    }
    let heads = [Head::Identity, Head::One(gain()), Head::Two(gain(), gain())];
    assert_eq!(names(heads.named_parameters()), ["1.w", "2.0.w", "2.1.w"]);
    let named = Head::Named { inner: gain(), shift: Tensor::new(0.0) };
    assert_eq!(names(named.named_parameters()), ["inner.w"]);
    assert_eq!(names(named.named_buffers()), ["shift"]);
}

#[test]
fn generic_and_recursive_types_derive() {
    #[derive(Module)]
    struct Tree<'a, L: Clone, F, Marker, const N: usize>
    where
        F: Fn() -> usize,
    {
        leaves: [L; N],
        children: Vec<Self>,
        title: &'a str,
        marker: PhantomData<Marker>,
        #[module(skip)]
        depth: F,
    }
    let tree = |children| Tree { leaves: [gain()], children, title: "", marker: PhantomData::<fn()>, depth: || 2 };
    let root = tree(vec![tree(vec![])]);
    assert_eq!(names(root.named_parameters()), ["leaves.0.w", "children.0.leaves.0.w"]);
    assert_eq!(root.parameters().len(), (root.depth)());
}

#[test]
fn a_macro_can_write_the_fields() {
    macro_rules! module {
        ($name:ident, $field:ident: $type:ty) => {
            #[derive(Module)]
            struct $name {
                $field: $type,
            }
        };
    }
    module!(Net, inner: Gain);
    assert_eq!(names(Net { inner: gain() }.named_parameters()), ["inner.w"]);
}

#[test]
fn buffers_are_apart_from_parameters() {
    #[derive(Module)]
    struct Norm {
        #[module(buffer)]
        statistics: Vec<Tensor>,
        frozen: Tensor,
    }
    let norms = [Norm { statistics: vec![Tensor::new(0.0), Tensor::new(0i64)], frozen: Tensor::new(1.0) }];
    assert_eq!(names(norms.named_buffers()), ["0.statistics.0", "0.statistics.1"]);
    assert_eq!(names(norms.named_parameters()), ["0.frozen"]);
}

#[test]
fn tied_weights_are_listed_once() {
    let shared = gain();
    let modules = vec![shared.clone(), gain(), shared];
    assert_eq!(names(modules.named_parameters()), ["0.w", "1.w"]);
    assert_eq!(modules.parameters().len(), 2);
}

#[test]
fn zero_grad_reaches_every_parameter() -> Result<()> {
    let modules = [gain(), gain()];
    modules[0].w.mul(&modules[1].w)?.backward()?;
    assert!(modules.iter().all(|module| module.w.grad().is_some()));
    modules.zero_grad();
    assert!(modules.iter().all(|module| module.w.grad().is_none()));
    Ok(())
}

#[test]
fn the_parameters_of_a_module_can_be_gradchecked() -> Result<()> {
    wengert::manual_seed(0);
    let linear = |inputs, outputs| nn::Linear::new_with(inputs, outputs, nn::LinearOptions::new().dtype(DType::F64));
    let tied = linear(3, 3)?;
    let layers = [tied.clone(), tied, linear(3, 2)?];
    let x = Tensor::randn([4, 3], DType::F64)?;
    let forward = || layers.iter().try_fold(x.clone(), |x, layer| layer.forward(&x)?.tanh());
    gradcheck_parameters(forward, layers.named_parameters())?;

    let cut = || forward()?.add(layers[2].bias().unwrap().detach());
    assert!(gradcheck_parameters(cut, layers.named_parameters()).unwrap_err().to_string().contains("`2.bias`"));
    Ok(())
}

#[test]
fn a_field_can_be_renamed() {
    #[derive(Module)]
    struct Net {
        #[module(rename = "self")]
        own: Gain,
        #[module(buffer, rename = "runningMean")]
        mean: Tensor,
    }
    let net = Net { own: gain(), mean: Tensor::new(0.0) };
    assert_eq!([names(net.named_parameters()), names(net.named_buffers())], [["self.w"], ["runningMean"]]);
}
