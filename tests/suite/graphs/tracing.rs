//! What a trace keeps, and what it refuses.

use crate::support::{assert_close, assert_grad, assert_refused, assert_values, leaf};
use wengert::autograd::{Context, Function};
use wengert::prelude::*;
use wengert::{ErrorKind, Generator};

fn of_a_pair(function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Graph> {
    Graph::trace(|x| function(&x[0]), [("x", Tensor::new([0.5, 2.0]))])
}

#[test]
fn a_graph_prints_its_ports_tensors_and_ops() -> Result<()> {
    let layer = nn::Linear::new(4, 2)?;
    let options = TraceOptions::new().module(&layer).batch_dim("x", 0).outputs(["y"]);
    let function = |x: &[Tensor]| layer.forward(&x[0])?.relu_()?.select(1, 1)?.mul(0.5);
    let graph = Graph::trace_with(function, [("x", Tensor::zeros([3, 4], DType::F32)?)], options)?;
    let listing = "\
graph(x: f32[batch, 4]) -> (y: f32[batch]) {
    parameter weight: f32[2, 4]
    parameter bias: f32[2]
    %2: f32[4, 2] = Permute([1, 0])(weight)
    %4: f32[batch, 2] = MatMul(x, %2, bias)
    relu_(%4)
    %5: f32[batch] = Select { dim: 1, index: 1 }(%4)
    %6: f32[] = 0.5
    %7: f32[batch] = mul(%5, %6)
    return %7
}";
    assert_eq!(graph.to_string(), listing);
    Ok(())
}

#[test]
fn feeds_that_do_not_fit_are_refused_by_name() -> Result<()> {
    let (a, b) = (Tensor::new([1.0, 2.0]), Tensor::new(3.0));
    let graph = Graph::trace(|x| x[0].add_(&x[1]), [("a", &a), ("b", &b)])?;
    assert_refused(graph.run([("a", &a)]), ErrorKind::Value, &["no feed", "`b`"]);
    assert_refused(graph.run([("a", &a), ("c", &b)]), ErrorKind::Value, &["no input `c`", "`a`, `b`"]);
    assert_refused(graph.run([("a", &a), ("a", &a)]), ErrorKind::Value, &["`a`", "twice"]);
    assert_refused(graph.call([&a, &b, &b]), ErrorKind::Value, &["3 feeds"]);
    assert_refused(graph.call([&a, &a]), ErrorKind::Shape, &["`b`", "[]", "[2]"]);
    assert_refused(graph.call([&a, &Tensor::new(3)]), ErrorKind::DType, &["`b`", "f64", "i32"]);
    assert_values(&a, [1.0, 2.0]);
    assert_refused(graph.run([("b", &b), ("a", &a)])?.named("sum"), ErrorKind::Value, &["`sum`", "`output`"]);
    Ok(())
}

#[test]
fn names_must_be_distinct_and_one_for_each_output() {
    let x = Tensor::new([1.0]);
    let named =
        |names: &[&str]| Graph::trace_with(|x| x[0].neg(), [("x", &x)], TraceOptions::new().outputs(names.to_vec()));
    assert_refused(named(&["x"]), ErrorKind::Value, &["`x` names two"]);
    assert_refused(named(&["y", "z"]), ErrorKind::Value, &["2 names for 1"]);
    assert_refused(named(&["%1"]), ErrorKind::Value, &["`%1`"]);
    assert_refused(Graph::trace(|_| Ok(Vec::new()), [("x", &x)]), ErrorKind::Value, &["no tensor"]);
}

#[test]
fn reading_a_value_is_refused_even_if_the_error_is_ignored() -> Result<()> {
    let weight = leaf(2.0);
    let why = "reads values into Rust while tracing";
    assert_refused(of_a_pair(|x| x.mul(x.sum(..)?.item::<f64>()?)), ErrorKind::Value, &["item", why]);
    assert_refused(of_a_pair(|x| x.mul(x.to_vec::<f64>().map_or(0, |it| it.len()))), ErrorKind::Value, &[why]);
    assert_refused(of_a_pair(|x| if *x == x.abs()? { x.neg() } else { x.exp() }), ErrorKind::Value, &[why]);
    assert_refused(of_a_pair(|x| x.mul(weight.item::<f64>()?)), ErrorKind::Value, &[why]);
    assert_refused(of_a_pair(|x| x.mul(Tensor::rand((), DType::F64)?.item::<f64>()?)), ErrorKind::Value, &[why]);
    let written = |x: &Tensor| x.mul(x.zeros_like()?.copy_(x)?.to_vec::<f64>()?[0]);
    assert_refused(of_a_pair(written), ErrorKind::Value, &[why]);
    assert_refused(
        of_a_pair(|x| x.masked_select(&x.gt(1)?)),
        ErrorKind::Value,
        &["masked_select", "depends on values"],
    );

    let graph = of_a_pair(|x| {
        assert_eq!(x.to_string(), "tensor(traced, shape=[2], dtype=f64)");
        x.mul(Tensor::arange(0..4, DType::F64)?.sum(..)?.item::<f64>()?)
    })?;
    assert_values(&graph.forward(&Tensor::new([1.0, 2.0]))?, [6.0, 12.0]);
    Ok(())
}

#[test]
fn what_a_graph_could_not_do_again_is_refused() {
    let stored = &["no stored gradients"];
    let weight = leaf([1.0, 2.0]);
    assert_refused(of_a_pair(|x| x.mul(&weight)?.sum(..)?.backward().map(|()| x.clone())), ErrorKind::Value, stored);
    let hooked = |x: &Tensor| x.mul(&weight).inspect(|y| drop(y.register_hook(|_| Ok(None))));
    assert_refused(of_a_pair(hooked), ErrorKind::Value, &["register_hook"]);
    assert_eq!(weight.grad(), None);

    assert_refused(of_a_pair(|x| Generator::new(1).scope(|| x.dropout(0.5))), ErrorKind::Value, &["generator"]);
    let elsewhere = |x: &Tensor| std::thread::scope(|scope| scope.spawn(|| x.exp()).join().unwrap())?.add(x);
    assert_refused(of_a_pair(elsewhere), ErrorKind::Value, &["another thread"]);
    let written_elsewhere = |x: &Tensor| std::thread::scope(|scope| scope.spawn(|| x.mul_(2)).join().unwrap());
    assert_refused(of_a_pair(written_elsewhere), ErrorKind::Value, &["another thread"]);
    let read_elsewhere =
        |x: &Tensor| x.div(std::thread::scope(|scope| scope.spawn(|| x.to_vec::<f64>()).join().unwrap())?[0]);
    assert_refused(of_a_pair(read_elsewhere), ErrorKind::Value, &["another thread"]);
    assert_refused(of_a_pair(|x| x.mul(weight.grad().unwrap_or(x.clone()))), ErrorKind::Value, stored);
    assert_refused(of_a_pair(|x| of_a_pair(Tensor::exp)?.forward(x)), ErrorKind::Value, &["inside another"]);
}

#[test]
fn a_custom_function_may_not_hold_a_traced_tensor() {
    struct Scale(Tensor);

    impl Function for Scale {
        fn forward(&self, _: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
            Ok(vec![inputs[0].mul(&self.0)?])
        }

        fn backward(&self, _: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
            Ok(vec![Some(gradients[0].mul(&self.0)?)])
        }
    }

    assert_refused(of_a_pair(|x| Ok(Scale(x.abs()?).apply(&[x])?.remove(0))), ErrorKind::Value, &["as inputs"]);
}

#[test]
fn a_panic_ends_the_trace() -> Result<()> {
    let count = Tensor::new(0);
    crate::support::panic_of(|| of_a_pair(|_| count.add_(1).map(|_| panic!("in the function"))));
    assert_eq!(count.item::<i32>()?, 0);
    assert_values(&of_a_pair(Tensor::neg)?.forward(&Tensor::new([1.0, 2.0]))?, [-1.0, -2.0]);
    Ok(())
}

#[test]
fn data_from_rust_is_fresh_in_each_run_and_captured_state_lasts() -> Result<()> {
    let total = Tensor::new([0.0, 0.0]);
    let graph = of_a_pair(|x| Tensor::new([10.0, 20.0]).add_(total.add_(x)?))?;
    assert_values(&total, [0.0, 0.0]);
    assert_values(&graph.forward(&Tensor::new([1.0, 2.0]))?, [11.0, 22.0]);
    assert_values(&graph.forward(&Tensor::new([1.0, 2.0]))?, [12.0, 24.0]);
    assert_values(&total, [2.0, 4.0]);
    Ok(())
}

#[test]
fn no_grad_and_detach_cut_the_gradient_as_in_eager_code() -> Result<()> {
    let graph = no_grad(|| of_a_pair(|x| x.mul(no_grad(|| x.exp())?)?.add(x.detach().square()?)))?;
    let x = leaf([0.0, 1.0]);
    graph.forward(&x)?.sum(..)?.backward()?;
    assert_grad(&x, [1.0, 1f64.exp()]);
    Ok(())
}

#[test]
fn aliasing_follows_the_strides_of_each_feed() -> Result<()> {
    let function = |x: &Tensor| x.contiguous()?.mul_(2).and_then(|_| x.reshape(4)?.add_(1)).map(|_| x.clone());
    let square = || Tensor::new([[1.0, 2.0], [3.0, 4.0]]);
    let graph = Graph::trace(|x| function(&x[0]), [("x", square())])?;
    assert_eq!(graph.forward(&square())?, function(&square())?);
    assert_eq!(graph.forward(&square().t()?)?, function(&square().t()?)?);

    let through_a_reshape = |x: &Tensor| x.neg().and_then(|y| y.t()?.flatten(..)?.zero_().map(|_| y));
    let graph = Graph::trace(|x| through_a_reshape(&x[0]), [("x", square())])?;
    assert_values(&graph.forward(&square().t()?)?, [[0.0; 2]; 2]);
    Ok(())
}

#[test]
fn a_custom_function_keeps_its_rule() -> Result<()> {
    struct StraightThrough;

    impl Function for StraightThrough {
        fn forward(&self, _: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
            Ok(vec![Tensor::new(inputs[0].to_vec::<f64>()?.into_iter().map(f64::floor).collect::<Vec<_>>())])
        }

        fn backward(&self, _: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
            Ok(vec![Some(gradients[0].clone())])
        }
    }

    let (graph, x) = (of_a_pair(|x| StraightThrough.apply(&[x])?[0].square())?, leaf([3.5, -0.5]));
    graph.forward(&x)?.sum(..)?.backward()?;
    assert_grad(&x, [6.0, -2.0]);
    assert!(graph.to_string().contains("StraightThrough(x)"));
    Ok(())
}

#[test]
fn a_traced_layer_trains_as_the_layer_does() -> Result<()> {
    wengert::manual_seed(0);
    let model =
        nn::Sequential::new().then(nn::Linear::new(3, 4)?).then(nn::BatchNorm1d::new(4)?).then(nn::Dropout::new(0.3)?);
    let (twin, x) = (model.deep_copy()?, Tensor::randn([6, 3], DType::F32)?);
    let generator = wengert::rng_state();
    let graph = Graph::trace_layer(&model, &x.narrow(0, 0, 4)?)?;
    assert_refused(graph.forward(&x.narrow(0, 0, 1)?), ErrorKind::Shape, &["only one value"]);
    assert_eq!((model.state_dict(), wengert::rng_state()), (twin.state_dict(), generator));

    for layer in [&graph as &dyn Layer, &twin] {
        wengert::manual_seed(1);
        let mut optimizer = optim::Sgd::new(layer.parameters(), 0.1)?;
        for _ in 0..3 {
            optimizer.zero_grad();
            layer.forward(&x)?.sin()?.sum(..)?.backward()?;
            optimizer.step()?;
        }
    }
    assert_eq!(graph.state_dict(), twin.state_dict());
    assert_eq!(model.state_dict(), twin.state_dict());
    Ok(())
}

#[test]
fn a_graph_can_be_copied_traced_again_and_sent_to_a_thread() -> Result<()> {
    let weight = leaf([2.0, 3.0]);
    let inner = of_a_pair(|x| x.mul(&weight)?.sin_())?.deep_copy()?;
    no_grad(|| weight.zero_())?;
    let mut outer = Graph::trace_layer(&inner, &Tensor::new([0.0, 0.0]))?;
    let y = std::thread::scope(|scope| scope.spawn(|| outer.forward(&Tensor::new([1.0, 2.0]))).join().unwrap())?;
    assert_close(&y, &Tensor::new([2f64.sin(), 6f64.sin()]), 1e-12);
    outer.to(DType::F32)?;
    assert_refused(outer.forward(&y), ErrorKind::DType, &["`captured_0` has become f32"]);
    Ok(())
}

#[test]
fn values_are_freed_after_their_last_use() -> Result<()> {
    crate::support::alone(|| {
        let x = Tensor::zeros(1 << 18, DType::F32)?;
        let graph = Graph::trace(|x| (0..50).try_fold(x[0].clone(), |x, _| x.cos()), [("x", &x)])?;
        Device::Cpu.reset_peak_memory();
        let before = Device::Cpu.memory().live;
        graph.forward(&x)?;
        assert!(Device::Cpu.memory().peak - before <= 2 << 20);
        Ok(())
    })
}

#[test]
fn a_graph_saves_what_its_module_does() -> Result<()> {
    #[derive(Module)]
    struct Shifted {
        gain: Tensor,
        #[module(buffer, persistent = false)]
        shift: Tensor,
    }

    let module = Shifted { gain: leaf(2), shift: Tensor::new(1.0) };
    let function = |x: &[Tensor]| x[0].mul(&module.gain)?.add(&module.shift);
    let graph = Graph::trace_with(function, [("x", Tensor::new(0.0))], TraceOptions::new().module(&module))?;
    assert_eq!((graph.state_dict(), graph.named_buffers()), (module.state_dict(), module.named_buffers()));
    Ok(())
}
