//! A compiled function means what the function means.

use super::normal;
use crate::support::{assert_close, assert_refused, normal_leaf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wengert::autograd::{checkpoint, jvp, value_and_grad};
use wengert::prelude::*;
use wengert::{ErrorKind, compile, vmap};

#[track_caller]
fn assert_is_compiled(function: &impl std::fmt::Display) {
    assert!(function.to_string().contains("forward:") && !function.to_string().contains("eagerly"), "{function}");
}

#[test]
fn it_traces_once_for_each_signature_and_keeps_a_bounded_number() -> Result<()> {
    let runs = AtomicUsize::new(0);
    let scaled = compile(|(x, factor): &(Tensor, f64)| {
        runs.fetch_add(1, Relaxed);
        x.matmul(&x.t()?)?.mul(*factor)
    });
    let x = Tensor::ones([1, 2], DType::F32)?;
    for _ in 0..2 {
        assert_eq!(scaled.call(&(x.clone(), 2.0))?, Tensor::new([[4f32]]));
        assert_eq!(scaled.call(&(x.clone(), 3.0))?, Tensor::new([[6f32]]));
        assert_eq!(scaled.call(&(x.to(DType::F64)?, 2.0))?.dtype(), DType::F64);
        assert!(scaled.call(&(x.detach().with_grad(), 2.0))?.requires_grad());
        assert!(!no_grad(|| scaled.call(&(x.detach().with_grad(), 2.0)))?.requires_grad());
        assert_eq!(autocast(DType::BF16, || scaled.call(&(x.clone(), 2.0)))?.dtype(), DType::BF16);
    }
    assert_eq!(runs.load(Relaxed), 6);
    (1..40).try_for_each(|rows| scaled.call(&(Tensor::ones([rows, 3], DType::F32)?, 1.0)).map(drop))?;
    assert_eq!(scaled.to_string().matches("forward:").count(), 16);
    Ok(())
}

#[test]
fn a_captured_model_trains_as_it_does_eagerly() -> Result<()> {
    let trained = |is_compiled: bool| {
        manual_seed(0);
        let model = nn::Sequential::new()
            .then(nn::Conv2d::new(2, 4, 3)?)
            .then(nn::BatchNorm2d::new(4)?)
            .then(nn::Dropout::new(0.3)?);
        let loss = |x: &Tensor| checkpoint(|y| y[0].gelu(), &[&model.forward(x)?])?.square()?.mean(..);
        let (compiled, mut optimizer) = (compile(loss), optim::Sgd::new(model.parameters(), 0.1)?);
        let mut seen = Vec::new();
        for step in 0..6 {
            if step % 3 == 2 {
                model.eval()
            } else {
                model.train()
            }
            let x = Tensor::randn([3, 2, 5, 5], DType::F32)?;
            seen.push(if is_compiled { compiled.call(&x)? } else { loss(&x)? });
            optimizer.zero_grad();
            seen[step].backward()?;
            optimizer.step()?;
        }
        if is_compiled {
            assert_is_compiled(&compiled);
        }
        Ok::<_, Error>(seen.into_iter().chain(model.state_dict().into_iter().map(|(_, tensor)| tensor)))
    };
    trained(true)?.zip(trained(false)?).for_each(|(compiled, eager)| assert_close(&compiled, &eager, 1e-5));
    Ok(())
}

#[test]
fn a_module_is_an_argument_like_any_other() -> Result<()> {
    let x = Tensor::randn([5, 3], DType::F32)?;
    let step = |model: &nn::Linear| value_and_grad(|model: &nn::Linear| model.forward(&x)?.tanh()?.sum(..), model);
    let compiled = compile(step);
    for _ in 0..2 {
        let model = nn::Linear::new(3, 2)?;
        assert_close(compiled.call(&model)?.1.weight(), step(&model)?.1.weight(), 1e-6);
    }
    assert_is_compiled(&compiled);
    Ok(())
}

#[test]
fn a_capture_is_read_afresh_and_traced_again_once_it_is_dropped() -> Result<()> {
    let weight = Mutex::new(Tensor::new(2.0));
    let scaled = compile(|x: &Tensor| x.mul(&*weight.lock().unwrap()));
    assert_eq!(scaled.call(&Tensor::new(1.0))?, Tensor::new(2.0));
    weight.lock().unwrap().fill_(3)?;
    assert_eq!(scaled.call(&Tensor::new(1.0))?, Tensor::new(3.0));
    *weight.lock().unwrap() = Tensor::new(4.0);
    assert_eq!(scaled.call(&Tensor::new(1.0))?, Tensor::new(4.0));
    Ok(())
}

#[test]
fn writes_reach_arguments_even_if_they_share_memory() -> Result<()> {
    let compiled = compile(|(a, b): &(Tensor, Tensor)| a.add_(1)?.mul(b));
    let (a, b) = (Tensor::new([1, 2]), Tensor::new([5, 5]));
    assert_eq!((compiled.call(&(a.clone(), b))?, &a), (Tensor::new([10, 15]), &Tensor::new([2, 3])));
    assert_is_compiled(&compiled);
    assert_eq!(compiled.call(&(a.clone(), a.clone()))?, Tensor::new([9, 16]));
    let leaf = Tensor::new([1.0]).with_grad();
    assert_refused(compiled.call(&(leaf.clone(), leaf.detach().copy()?)), ErrorKind::Autograd, &["add_", "leaf"]);
    Ok(())
}

#[test]
fn results_alias_what_they_alias_eagerly_and_nothing_else() -> Result<()> {
    let x = Tensor::new([1.0, 2.0]);
    compile(|x: &Tensor| x.narrow(0, 0, 1)).call(&x)?.zero_()?;
    assert_eq!(x, Tensor::new([0.0, 2.0]));
    let copies = compile(|x: &Tensor| Ok([x.mul(1)?, x.mul(1)?, x.ones_like()?, Tensor::new([5.0, 6.0])]));
    for _ in 0..2 {
        let results = copies.call(&x)?;
        for (result, expected) in results.iter().zip([[0.0, 2.0], [0.0, 2.0], [1.0, 1.0], [5.0, 6.0]]) {
            assert_eq!(*result, Tensor::new(expected));
            result.fill_(9)?;
        }
    }
    Ok(())
}

#[test]
fn a_value_that_is_read_into_rust_is_never_baked_in() -> Result<()> {
    let by_sign = compile(|x: &Tensor| if x.item::<f64>().unwrap() > 0.0 { x.neg() } else { x.mul(2) });
    assert_eq!([by_sign.call(&Tensor::new(1.0))?, by_sign.call(&Tensor::new(-3.0))?], [-1.0, -6.0].map(Tensor::new));
    assert!(by_sign.to_string().contains("runs eagerly: item"), "{by_sign}");
    Ok(())
}

#[test]
fn a_function_that_clears_a_gradient_does_so_in_each_call() -> Result<()> {
    let weight = Tensor::new(1.0).with_grad();
    let scaled = compile(|x: &Tensor| {
        weight.zero_grad();
        x.mul(&weight)
    });
    for _ in 0..3 {
        scaled.call(&Tensor::new(2.0))?.backward()?;
        assert_eq!(weight.grad(), Some(Tensor::new(2.0)));
    }
    Ok(())
}

#[test]
fn a_function_that_seeds_the_generator_does_so_in_each_call() -> Result<()> {
    let seeded = compile(|x: &Tensor| {
        manual_seed(0);
        x.rand_like()
    });
    manual_seed(0);
    assert_eq!(seeded.call(&Tensor::new(1.0))?, seeded.call(&Tensor::new(1.0))?);
    Ok(())
}

#[test]
fn the_settings_of_a_module_among_the_arguments_are_followed() -> Result<()> {
    #[derive(Clone, Module)]
    enum Scale {
        By(f64),
        Against(f64),
        Hidden(#[module(skip)] f64),
    }
    let scaled = compile(|(scale, x): &(Scale, Tensor)| match *scale {
        Scale::By(factor) | Scale::Hidden(factor) => x.mul(factor),
        Scale::Against(factor) => x.div(factor),
    });
    let cases = [
        (Scale::By(2.0), 2.0),
        (Scale::By(4.0), 4.0),
        (Scale::Against(4.0), 0.25),
        (Scale::Hidden(5.0), 5.0),
        (Scale::Hidden(6.0), 6.0),
    ];
    for (scale, expected) in cases {
        assert_eq!(scaled.call(&(scale, Tensor::new(1.0)))?, Tensor::new(expected));
    }

    let (forward, x) =
        (compile(|(model, x): &(nn::Sequential, Tensor)| model.forward(x)), Tensor::ones([1, 1, 6], DType::F32)?);
    for stride in 1..4 {
        let convolution = nn::Conv1d::new_with(1, 1, 1, nn::ConvOptions::new().stride(stride))?;
        for shift in 0..3 {
            let model = nn::Sequential::new().then(convolution.clone()).then_fn(move |x| x.add(shift));
            assert_close(&forward.call(&(model.clone(), x.clone()))?, &model.forward(&x)?, 1e-6);
        }
    }
    assert_is_compiled(&forward);
    Ok(())
}

#[test]
fn a_tensor_that_the_first_call_makes_and_keeps_is_captured() -> Result<()> {
    let (weight, x) = (std::sync::OnceLock::new(), Tensor::new(3.0).with_grad());
    let scaled = compile(|x: &Tensor| x.mul(weight.get_or_init(|| Tensor::new(2.0).with_grad())));
    scaled.call(&x)?.backward()?;
    assert_eq!(weight.get().unwrap().grad(), Some(Tensor::new(3.0)));
    assert_is_compiled(&scaled);
    Ok(())
}

#[test]
fn a_detached_argument_cuts_the_history() -> Result<()> {
    let (weight, mut state) = (Tensor::new(2.0).with_grad(), Tensor::new(1.0));
    let step = compile(|state: &Tensor| state.detach().mul(&weight));
    for _ in 0..3 {
        state = step.call(&state)?;
        state.backward()?;
    }
    assert_eq!(weight.grad(), Some(Tensor::new(7.0)));
    Ok(())
}

#[test]
fn a_hook_sees_a_gradient_that_is_taken_inside() -> Result<()> {
    let (x, slope) = (Tensor::new(3.0).with_grad(), compile(|x: &Tensor| grad(&x.square()?, [x])));
    assert_eq!(slope.call(&x)?, [Tensor::new(6.0)]);
    let _hook = x.register_hook(|g| g.clamp(-1, 1).map(Some))?;
    assert_eq!(slope.call(&x)?, [Tensor::new(1.0)]);
    Ok(())
}

#[test]
fn keeping_a_tensor_is_refused() {
    let kept = Mutex::new(Vec::new());
    let logging = compile(|x: &Tensor| x.exp().inspect(|y| kept.lock().unwrap().push(y.clone())));
    assert_refused(logging.call(&Tensor::new(1.0)), ErrorKind::Value, &["compile", "kept a tensor"]);
}

#[test]
fn an_error_names_the_op_and_its_line_and_leaves_no_write() -> Result<()> {
    let (table, calls) = (normal([3, 2], 0), Tensor::new(0));
    let (lookup, line) = (compile(|ids: &Tensor| calls.add_(1).and_then(|_| table.index_select(0, ids))), line!());
    lookup.call(&Tensor::new([2i64]))?;
    assert_refused(
        lookup.call(&Tensor::new([3i64])),
        ErrorKind::Index,
        &["index_select", &format!("compile.rs:{line}")],
    );
    assert_eq!(calls, Tensor::new(1));
    Ok(())
}

#[test]
fn an_unused_result_sends_back_no_gradient() -> Result<()> {
    let (x, y) = (Tensor::new([0.0]).with_grad(), Tensor::new([1.0]).with_grad());
    let (sum, _) = compile(|(x, y): &(Tensor, Tensor)| Ok((x.exp()?.sum(..)?, x.sqrt()?.mul(y)?)))
        .call(&(x.clone(), y.clone()))?;
    sum.backward()?;
    assert_eq!((x.grad(), y.grad()), (Some(Tensor::new([1.0])), None));
    Ok(())
}

#[test]
fn an_unused_result_whose_gradient_is_always_zero_stores_none() -> Result<()> {
    let (x, ignored) = (normal_leaf([2, 2], 0), normal_leaf([2, 2], 1));
    let compiled = compile(|(x, ignored): &(Tensor, Tensor)| {
        Ok((x.exp()?.sum(..)?, ignored.addmm_with(x, x, AddmmOptions::new().beta(0.0))?.sum(..)?))
    });
    compiled.call(&(x.clone(), ignored.clone()))?.0.backward()?;
    assert_eq!(ignored.grad(), None);
    compiled.call(&(x, ignored.clone()))?.1.backward()?;
    assert_eq!(ignored.grad(), Some(ignored.zeros_like()?));
    Ok(())
}

#[test]
fn backward_can_run_twice_and_sees_the_values_of_forward() -> Result<()> {
    let x = normal([4], 0);
    let (leaf, expected) = (x.copy()?.with_grad(), x.sin()?.exp()?.mul(x.cos()?)?);
    let y = compile(|x: &Tensor| x.sin()?.exp()).call(&leaf)?;
    no_grad(|| leaf.zero_())?;
    let total = y.sum(..)?;
    y.zero_()?;
    for retains in [true, false] {
        assert_close(&grad_with([&total], [&leaf], GradOptions::new().retain_graph(retains))?[0], &expected, 1e-12);
    }
    assert!(grad(&total, [&leaf]).is_err());
    Ok(())
}

#[test]
fn it_nests_with_the_other_transforms() -> Result<()> {
    let (x, function) = (normal_leaf([3, 4], 0), |x: &Tensor| x.tanh()?.mul(x)?.sum(-1));
    let compiled = compile(function);
    assert_close(&vmap(|x| compiled.call(x), &x)?, &function(&x)?, 1e-12);
    assert_close(&jvp(|x| compiled.call(x), &x, &x.ones_like()?)?.1, &jvp(function, &x, &x.ones_like()?)?.1, 1e-12);
    let outer = compile(|x: &Tensor| vmap(|x| Ok(jvp(|x| compiled.call(x), x, &x.ones_like()?)?.1), x));
    gradgradcheck(|x| outer.call(&x[0]), std::slice::from_ref(&x))?;
    assert_is_compiled(&outer);
    Ok(())
}

#[test]
fn threads_share_it() -> Result<()> {
    let (weight, calls) = (normal_leaf([50], 0), Tensor::new(0));
    let loss = compile(|x: &Tensor| calls.add_(1).and_then(|_| x.mul(&weight)?.sum(..)));
    loss.call(&Tensor::ones([50], DType::F64)?)?;
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..25).for_each(|_| loss.call(&Tensor::ones([50], DType::F64).unwrap()).unwrap().backward().unwrap())
            });
        }
    });
    assert_eq!(weight.grad(), Some(Tensor::ones([50], DType::F64)?.mul(100)?));
    assert_eq!(calls, Tensor::new(101));
    Ok(())
}

/// In the first, the statistics of the norm are shared by the samples. The second is a composite that runs again.
#[test]
fn per_sample_gradients_of_fused_and_composite_ops_are_the_eager_ones() -> Result<()> {
    let (shared, samples) = (normal([3, 3], 0), normal([4, 3, 3], 1));
    let losses: [fn(&Tensor, &Tensor) -> _; 2] =
        [|w, x| w.layer_norm([3])?.mul(x)?.sin(), |w, x| w.mul(x)?.matrix_exp()];
    for loss in losses {
        let of_sample = |x: &Tensor| Ok(value_and_grad(|w: &Tensor| loss(w, x)?.sum(..), &shared)?.1);
        let compiled = compile(|samples: &Tensor| vmap(of_sample, samples));
        assert_close(&compiled.call(&samples)?, &super::looped(of_sample, &samples)?, 1e-10);
        assert_close(&vmap(of_sample, &samples)?, &super::looped(of_sample, &samples)?, 1e-10);
        assert_is_compiled(&compiled);
    }
    Ok(())
}

#[test]
fn a_copy_that_aligns_complex_pairs_and_a_sum_that_clears_a_sign_both_stay() -> Result<()> {
    let moduli = compile(|x: &Tensor| x.narrow(0, 1, 4)?.copy()?.reshape([2, 2])?.view_as_complex()?.abs());
    assert_eq!(moduli.call(&Tensor::new([9.0, 3.0, 4.0, 0.0, 2.0]))?, Tensor::new([5.0, 2.0]));
    let inverse = compile(|x: &Tensor| x.zeros_like()?.add(x)?.reciprocal());
    assert_eq!(inverse.call(&Tensor::new([-0.0]))?, Tensor::new([f64::INFINITY]));
    Ok(())
}
