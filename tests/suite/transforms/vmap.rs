//! `vmap`: its options, its writes, its draws and what it refuses.

use super::{looped, normal};
use crate::support::*;
use std::cell::Cell;
use wengert::autograd::value_and_grad;
use wengert::prelude::*;
use wengert::{ErrorKind, par_map, vmap, vmap_with};

#[test]
fn samples_lie_along_any_dim_and_items_can_be_shared() -> Result<()> {
    let (a, b, c) = (normal([2, 5], 0), normal([5, 2], 1), normal([2], 2));
    let options = VmapOptions::new().in_dims([Some(-1), Some(0), None]).out_dims([1, 0]);
    let (sums, constant) =
        vmap_with(|(a, b, c)| Ok((a + b + c, c.neg()?)), &(a.clone(), b.clone(), c.clone()), options)?;
    assert_eq!((sums, constant), (a + b.t()? + c.unsqueeze(1)?, c.neg()?.expand([5, 2])?));
    Ok(())
}

#[test]
fn bad_dims_and_sizes_are_refused() {
    let (x, options) = (normal([4, 2], 0), VmapOptions::new);
    let map = |options| vmap_with(|(a, b)| a.add(b), &(x.clone(), x.clone()), options);
    assert_refused(map(options().in_dims([0, 1])), ErrorKind::Shape, &["vmap", "4 samples", "has 2"]);
    assert_refused(map(options().in_dims([2])), ErrorKind::Shape, &["no dim 2"]);
    assert_refused(map(options().in_dims([0, 0, 0])), ErrorKind::Value, &["3 entries for 2 items"]);
    assert_refused(map(options().in_dims([None, None])), ErrorKind::Value, &["no tensor to map over"]);
    assert_refused(map(options().out_dims([2])), ErrorKind::Shape, &["vmap", "2"]);
    assert_refused(map(options().chunk_size(0)), ErrorKind::Value, &["chunk size"]);
}

#[test]
fn a_batch_may_be_empty_or_one_sample() -> Result<()> {
    let weight = normal_leaf([3, 2], 1);
    let function = |x: &Tensor| Ok(value_and_grad(|w| x.matmul(w)?.softmax(0)?.quantile(0.3, ..), &weight)?.1);
    assert_eq!(vmap(function, &normal([0, 3], 0))?.shape(), [0, 3, 2]);
    assert_close(&vmap(function, &normal([1, 3], 0))?, &looped(function, &normal([1, 3], 0))?, 1e-14);
    Ok(())
}

#[test]
fn chunks_give_the_same_from_one_run() -> Result<()> {
    let (x, weight, runs) = (normal_leaf([7, 3], 0), normal_leaf([3], 1), Tensor::new(0));
    let function = |x: &Tensor| {
        runs.add_(1)?;
        let (state, scale) = (Tensor::zeros([2, 3], x)?, weight.exp()?);
        state.select(0, 1)?.addcmul_(x, &scale)?;
        scale.mul_(2)?;
        value_and_grad(|state| state.mul(&scale)?.sin()?.sum(..), &state).map(|(_, gradient)| gradient)
    };
    let chunked = |x: &Tensor| vmap_with(function, x, VmapOptions::new().chunk_size(3));
    let result = chunked(&x)?;
    assert_values(&runs, 1);
    assert_close(&result, &looped(function, &x)?, 1e-14);
    gradcheck_with(|t| chunked(&t[0]), [&x, &weight], GradcheckOptions::new().check_forward(true))
}

#[test]
fn chunks_bound_the_memory() -> Result<()> {
    alone(|| {
        let (x, wide) = (normal([64], 0), normal([1 << 14], 1));
        let function = |x: &Tensor| wide.mul(x)?.sin()?.exp()?.sum(..);
        let peak = peak_of(|| vmap_with(function, &x, VmapOptions::new().chunk_size(4)).map(drop))?;
        assert!(peak < 4 * 4 * (1 << 14) * 8, "{peak}");
        Ok(())
    })
}

#[test]
fn writes_to_the_argument_reach_the_input() -> Result<()> {
    for chunk_size in [1, 2] {
        let options = || VmapOptions::new().in_dims([1]).chunk_size(chunk_size);
        let x = leaf([[1.0, 2.0], [3.0, 4.0]]);
        let y = x.copy()?;
        vmap_with(|column| column.select(0, 0)?.mul_(column.select(0, 1)?).map(drop), &y, options())?;
        assert_values(&y, [[3, 8], [3, 4]]);
        assert_values(&grad(&y.sum(..)?, [&x])?[0], [[3, 4], [2, 3]]);

        assert_refused(vmap_with(|column| column.neg_(), &x, options()), ErrorKind::Autograd, &["leaf"]);
        vmap_with(|column| no_grad(|| column.neg_()).map(drop), &x, options())?;
        assert_values(&x, [[-1, -2], [-3, -4]]);
    }
    Ok(())
}

#[test]
fn a_tensor_made_inside_takes_each_samples_values_through_any_alias() -> Result<()> {
    let weight = normal_leaf([4], 1);
    let functions: [super::Function; 5] = [
        &|x| weight.exp().and_then(|y| y.detach().narrow(0, 0, 2)?.mul_(x).and(y.square())),
        &|x| weight.exp().and_then(|y| no_grad(|| y.narrow(0, 1, 2)?.add_(x)).and(y.square())),
        &|x| weight.exp().and_then(|y| y.index(s![..;2])?.detach().copy_(x).and(y.mul(&weight))),
        &|x| {
            Tensor::zeros([3, 2], x)?
                .t()
                .and_then(|y| y.index_put_(s![.., 1], x).and(y.flatten(..)?.mul(weight.sum(..)?)))
        },
        &|x| weight.mul(1)?.index_put_(s![weight.gt(x.select(0, 0)?)?], x.sum(..)?),
    ];
    let x = normal_leaf([3, 2], 0);
    for function in functions {
        let with_gradients = |y: Tensor| {
            let gradients = grad_with([y.sin()?.sum(..)?], [&x, &weight], GradOptions::new().allow_unused(true))?;
            Ok::<_, Error>([vec![y], gradients].concat())
        };
        let (batched, expected) = (with_gradients(vmap(function, &x)?)?, with_gradients(looped(function, &x)?)?);
        batched.iter().zip(&expected).for_each(|(batched, expected)| assert_close(batched, expected, 1e-14));
    }
    Ok(())
}

#[test]
fn a_write_to_a_tensor_from_outside_is_refused_and_undone() -> Result<()> {
    let (norm, x) = (nn::BatchNorm1d::new(2)?, Tensor::randn([3, 4, 2], DType::F32)?);
    assert_refused(vmap(|x| norm.forward(x), &x), ErrorKind::Value, &["from outside", "eval", "nn::stack"]);
    assert_eq!(norm.state_dict(), nn::BatchNorm1d::new(2)?.state_dict());
    Ok(())
}

#[test]
fn values_of_the_samples_stay_out_of_rust() -> Result<()> {
    let (x, weight, kept) = (normal([3, 2], 0), leaf([1.0, 2.0]), Cell::new(None));
    assert_refused(vmap(|x| x.mul(x.sum(..)?.item::<f64>()?), &x), ErrorKind::Value, &["item", "where_cond"]);
    assert_refused(vmap(|x| Ok(if *x == weight { x + 1 } else { x - 1 }), &x), ErrorKind::Value, &["into Rust"]);
    assert_refused(vmap(|x| x.index(s![x.gt(0)?]), &x), ErrorKind::Value, &["depends on values", "masked_fill"]);
    assert_refused(vmap(|x| x.dot(&weight)?.backward(), &x), ErrorKind::Value, &["backward", "value_and_grad"]);
    assert_refused(vmap(|x| x.mul(&weight)?.retain_grad(), &x), ErrorKind::Value, &["retain_grad", "outside"]);
    let elsewhere = |x: &Tensor| std::thread::scope(|scope| scope.spawn(|| x.neg()).join().unwrap());
    assert_refused(vmap(elsewhere, &x), ErrorKind::Value, &["another thread"]);
    assert!(weight.grad().is_none());

    let shared = |x: &Tensor| {
        kept.set(Some(x.exp()?));
        Tensor::stack(par_map(x.unbind(0)?, |x| x.mul(weight.sum(..)?.item::<f64>()?))?, 0)
    };
    assert_eq!(vmap(shared, &x)?, x * 3);
    assert_refused(kept.take().unwrap().to_vec::<f64>(), ErrorKind::Device, &["inside a `vmap`"]);
    Ok(())
}

#[test]
fn each_sample_draws_for_itself_and_backward_sees_its_draws() -> Result<()> {
    let ones = Tensor::ones([4, 50], DType::F64)?;
    let draws: [fn(&Tensor) -> Result<Tensor>; 4] = [
        |x| x.dropout(0.5),
        |x| x.mul(Tensor::randperm(50, DType::F64)?),
        |x| x.mul(x.zeros_like()?.uniform_(0.0..1.0)?),
        |x| {
            let (same, options) = (Tensor::ones([50, 1], x)?, AttentionOptions::new().dropout_p(0.5));
            x.mul(same.scaled_dot_product_attention_with(&same, &same, options)?.squeeze(1)?)
        },
    ];
    for (draw, chunk_size) in draws.into_iter().flat_map(|draw| [(draw, 4), (draw, 2)]) {
        let function = |x: &Tensor| value_and_grad(|x| draw(x).and_then(|y| Ok((y.sum(..)?, y))), x);
        let ((_, values), gradients) = vmap_with(function, &ones, VmapOptions::new().chunk_size(chunk_size))?;
        assert_close(&gradients, &values, 1e-14);
        assert_eq!(values.unique_with(UniqueOptions::new().dim(0))?.size(0)?, 4);
    }
    Ok(())
}

#[test]
fn each_sample_has_its_own_gradient_of_any_tracked_tensor() -> Result<()> {
    let weight = normal_leaf([2], 1);
    let x = normal([3, 2], 0).mul(&weight)?;
    let retaining = || GradOptions::new().retain_graph(true);
    let function = |x: &Tensor| Ok(grad_with([x.dot(&weight)?.sin()?], [&weight], retaining())?.remove(0));
    assert_close(&vmap(function, &x)?, &looped(function, &x)?, 1e-14);
    Ok(())
}

#[test]
fn each_sample_can_train_a_model_of_its_own() -> Result<()> {
    let fit = |target: &Tensor| {
        let weight = Tensor::zeros([2], DType::F64)?.with_grad();
        let mut optimizer = optim::Adam::new([&weight], 0.1)?;
        for _ in 0..3 {
            optimizer.zero_grad();
            weight.mse_loss(target)?.backward()?;
            optimizer.step()?;
        }
        Ok(weight.detach())
    };
    assert_close(&vmap(fit, &normal([3, 2], 0))?, &looped(fit, &normal([3, 2], 0))?, 1e-14);
    Ok(())
}

#[test]
fn a_samples_number_is_not_rounded_to_sixteen_bits() -> Result<()> {
    let (half, numbers) = (Tensor::new([0.001, 1000.0]).to(DType::F16)?, Tensor::new([1e6f32, 1000.2]));
    let functions: [super::Function; 5] =
        [&|s| half.mul(s), &|s| half.copy()?.mul_(s), &|s| half.sub(s), &|s| half.div(s), &|s| half.lt(s)];
    for function in functions {
        assert_eq!(vmap(function, &numbers)?, looped(function, &numbers)?);
    }
    Ok(())
}

#[test]
fn chunks_draw_from_the_generator_that_the_function_chose() -> Result<()> {
    let (ones, options) = (Tensor::ones([6], DType::F64)?, || VmapOptions::new().chunk_size(2));
    let draw =
        || vmap_with(|x| wengert::Generator::new(5).scope(|| x.randn_like()?.sub(x.randn_like()?)), &ones, options());
    assert_eq!(draw()?, draw()?);
    assert_eq!(draw()?.unique()?.numel(), 6);
    Ok(())
}

#[test]
fn the_argument_holds_the_values_on_entry_in_every_chunk() -> Result<()> {
    let x = Tensor::ones([6], DType::F64)?;
    let y = vmap_with(|sample| x.mul_(2).and(sample.add(0)), &x, VmapOptions::new().chunk_size(2))?;
    assert_eq!(y * 2, x);
    Ok(())
}

#[test]
fn two_ways_of_writing_to_one_argument_are_refused() -> Result<()> {
    let x = Tensor::zeros([2, 3], DType::F64)?;
    let twice = vmap(|(p, q)| p.select(0, 0)?.fill_(1).and(q.select(0, 1)?.fill_(2)), &(x.clone(), x.clone()));
    assert_refused(twice, ErrorKind::Value, &["through one argument"]);
    let captured = vmap(|p| p.select(0, 0)?.fill_(1).and(x.select(1, 2)?.fill_(2)), &x);
    assert_refused(captured, ErrorKind::Value, &["through one argument"]);
    assert_eq!(x, x.zeros_like()?);
    vmap(|(p, q)| p.fill_(1).and(q.fill_(2)), &(x.select(1, 0)?, x.select(1, 1)?))?;
    assert_values(&x, [[1, 2, 0], [1, 2, 0]]);
    Ok(())
}

#[test]
fn training_a_parameter_from_outside_is_refused() -> Result<()> {
    let (x, weight, twin) = (normal([3], 0), leaf([1.0, 2.0]), leaf([1.0, 2.0]));
    assert_refused(vmap(|_| weight.sum(..)?.backward(), &x), ErrorKind::Value, &["value_and_grad"]);
    assert!(weight.grad().is_none());

    let (mut optimizer, mut undisturbed) = (optim::Adam::new([&weight], 0.1)?, optim::Adam::new([&twin], 0.1)?);
    weight.dot(&twin)?.backward()?;
    assert_refused(vmap(|_| optimizer.step(), &x), ErrorKind::Value, &["after `vmap`"]);
    optimizer.step().and(undisturbed.step())?;
    assert_eq!(weight, twin);
    Ok(())
}

#[test]
fn anomalies_are_found_in_batched_passes() {
    let (x, function) = (Tensor::new([0.0, 1.0]), |x: &Tensor| x.sqrt()?.mul(0));
    wengert::autograd::detect_anomaly(|| {
        assert_refused(wengert::autograd::jacobian(function, &x), ErrorKind::Autograd, &["`sqrt`"]);
        assert_refused(vmap(|x| value_and_grad(function, x), &x), ErrorKind::Autograd, &["NaN"]);
    });
}

#[test]
fn an_empty_batch_has_no_singular_matrix() -> Result<()> {
    assert_eq!(vmap(Tensor::inv, &normal([0, 2, 2], 0))?.shape(), [0, 2, 2]);
    Ok(())
}

#[test]
fn each_sample_clips_its_own_gradient() -> Result<()> {
    let clipped = |x: &Tensor| {
        let weight = x.ones_like()?.with_grad();
        weight.dot(x)?.backward()?;
        optim::clip_grad_norm_([&weight], 1.0)?;
        Ok(weight.grad().unwrap())
    };
    let x = Tensor::new([[3.0, 4.0], [0.3, 0.4]]);
    assert_close(&vmap(clipped, &x)?, &looped(clipped, &x)?, 1e-14);
    Ok(())
}
