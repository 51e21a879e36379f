//! The phrase book of `docs/from-pytorch.md`. Each phrase is used here, word for word, to do what its row says.

use wengert::distributions::{Categorical, Distribution};
use wengert::prelude::*;
use wengert::{Generator, onnx};

use crate::support::{assert_close, assert_grad, assert_values};

#[test]
fn every_phrase_is_in_this_file() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>().replace("\\|", "|");
    let source = squeezed(include_str!("phrases.rs"));
    let page = include_str!("../../docs/from-pytorch.md");
    let book = page.split("\n## ").find(|section| section.starts_with("Phrase book")).unwrap();
    let ours = book.lines().filter_map(|row| Some(row.split_once(" | ")?.1));
    let phrases: Vec<_> = ours.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let is_missing = |phrase: &&&str| squeezed(phrase).split('…').any(|part| !source.contains(part));
    assert!(!phrases.is_empty());
    assert_eq!(phrases.iter().filter(is_missing).collect::<Vec<_>>(), [] as [&&str; 0]);
}

#[test]
fn making_and_reading_tensors() -> Result<()> {
    assert_eq!([Tensor::new(1.0), Tensor::new(1)], [Tensor::new(1f64), Tensor::new(1i32)]);
    assert_eq!(Tensor::zeros([2, 3], DType::F32)?, Tensor::new([[0f32; 3]; 2]));
    assert_eq!(Tensor::arange(0..5, DType::I64)?, Tensor::new([0i64, 1, 2, 3, 4]));
    assert!(Tensor::randint(0..9, [3], DType::I64)?.to_vec::<i64>()?.iter().all(|drawn| (0..9).contains(drawn)));
    let d = 5;
    let y = Tensor::arange_with(0..d, DType::I64, ArangeOptions::new().step(2))?;
    let g = Generator::new(1);
    manual_seed(1);
    assert_eq!(g.scope(|| Tensor::randn([3], DType::F32))?, Tensor::randn([3], DType::F32)?);

    let x = Tensor::new([[1.0f32, 2.0]]);
    assert_eq!(Tensor::zeros([2, 3], &x)?.dtype(), DType::F32);
    assert_eq!(y.to(&x)?, Tensor::new([0f32, 2.0, 4.0]));
    let [b, n] = x.dims()?;
    assert_eq!((b, n), (1, 2));
    assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0]);
    assert_eq!(x.to_ndarray::<f32>()?[[0, 1]], 2.0);
    let x = x.to(DType::F64)?.sum(..)?;
    assert_eq!(x.to(DType::F32)?, Tensor::new(x.item::<f32>()?));
    Ok(())
}

#[test]
fn arithmetic() -> Result<()> {
    let (mut x, y) = (Tensor::new([-1.0, 2.0]), Tensor::new([3.0, 2.0]));
    assert_eq!(x.add(&y)?, &x + &y);
    assert_values(&(1.0 - &x), [2.0, -1.0]);
    assert_values(&x.matmul(&y)?, 1.0);
    assert_close(&Tensor::new(10_000f32).pow(&x)?, &Tensor::new([1e-4, 1e8]), 1e-12);
    assert_eq!(x.eq(&y)?, Tensor::new([false, true]));
    assert_eq!(x.equal(&y)?, x == y);
    assert_values(&x.add_with(&y, AddOptions::new().alpha(2))?, [5.0, 6.0]);
    assert_eq!((x.sum(..)?, x.sum(keep(-1))?), (Tensor::new(1.0), Tensor::new([1.0])));

    let mut z = x.copy()?;
    x.add_into(&y, &mut z)?;
    assert_values(&z, [2.0, 4.0]);
    x.relu_()?;
    x.add_(&y)?;
    x = x + y;
    assert_values(&x, [6.0, 6.0]);
    Ok(())
}

#[test]
fn shapes_and_subscripts() -> Result<()> {
    let x = Tensor::arange(0..8, DType::I32)?.reshape([2, 2, 2])?;
    let [a, b] = x.chunks(-1)?;
    assert_values(&Tensor::cat([&a, &b], 0)?.flatten(..)?, [0, 2, 4, 6, 1, 3, 5, 7]);
    let b: usize = 2;
    assert_eq!(x.reshape((b, -1))?, x.flatten(1..)?);
    assert_values(&x.index(s![1, ..;2, NewAxis, ...])?, [[[4, 5]]]);

    let y = x.clone();
    let (mask, i, v) = (x.gt(5)?, 1, Tensor::new(9));
    assert_values(&x.index(s![&mask])?, [6, 7]);
    x.index_put_(s![i], &v)?;
    assert_values(&y.flatten(1..)?, [[0, 1, 2, 3], [9; 4]]);
    Ok(())
}

#[test]
fn gradients() -> Result<()> {
    let x = Tensor::new(3.0);
    let x = x.with_grad();
    let y = x.square()?;
    no_grad(|| {
        x.add_(1)?;
        Ok::<_, Error>(())
    })?;
    assert_eq!(grad(&y, [&x])?, [Tensor::new(6.0)]);
    Ok(())
}

#[test]
fn sampling_through_a_cache() -> Result<()> {
    let z = Tensor::new([[f64::NEG_INFINITY, 5.0]]);
    let a = Categorical::from_logits(&z)?.sample()?;
    assert_values(&Categorical::from_logits(&z)?.log_prob(&a)?, [0.0]);

    let (tokens, cached) = (Tensor::new([[1.0, 0.5], [0.0, 2.0], [-1.0, 1.0]]), 1);
    let attend = |queries: &Tensor, options| queries.scaled_dot_product_attention_with(&tokens, &tokens, options);
    let whole = attend(&tokens, AttentionOptions::new().is_causal(true))?;
    let last = attend(&tokens.index(s![cached..])?, AttentionOptions::new().is_causal(true).causal_offset(cached))?;
    assert_close(&last, &whole.index(s![cached..])?, 1e-12);
    Ok(())
}

#[derive(Module)]
struct Net {
    scale: Tensor,
    #[module(buffer)]
    count: Tensor,
    mode: nn::Mode,
}

impl Net {
    fn new() -> Self {
        Self { scale: Tensor::new(1.0).with_grad(), count: Tensor::new(0), mode: nn::Mode::default() }
    }

    fn is_training(&self) -> bool {
        self.mode.is_training()
    }
}

#[test]
fn modules() -> Result<()> {
    let net = Net::new();
    net.eval();
    assert_eq!((net.parameters().len(), net.is_training()), (1, false));

    let (tokens, mut head) = (nn::Embedding::new(5, 2)?, nn::Linear::new(2, 5)?);
    head.set_tensor("weight", tokens.weight())?;
    assert_eq!(head.weight(), tokens.weight());

    let m = nn::Conv2d::new_with(3, 8, 3, nn::Conv2dOptions::new().padding(1))?;
    println!("{}", m.summary());
    let s = head.state_dict();
    assert_eq!(m.load_state_dict_lenient(&s)?.misshapen.len(), 2);

    let (a, x) = (m.deep_copy()?, Tensor::randn([2, 3, 4, 4], DType::F32)?);
    assert_eq!(nn::Sequential::new().then(a).then_fn(Tensor::relu).forward(&x)?, m.forward(&x)?.relu()?);
    let layer = nn::Linear::new(4, 4)?;
    let y = layer.forward(&x)?.add(&x)?;
    let residual = nn::Sequential::new().then_with_module(layer, |layer, x| layer.forward(x)?.add(x));
    assert_eq!(residual.forward(&x)?, y);
    let y = x.add(1e-4)?;
    assert_close!(x, y, atol = 1e-3);
    let dtype = DType::BF16;
    assert_eq!(autocast(dtype, || m.forward(&x))?.dtype(), dtype);

    let (graph, folder) = (Graph::trace_layer(&m, &x)?, tempfile::tempdir().unwrap());
    let path = &folder.path().join("conv.onnx");
    onnx::save(&graph, path)?;
    assert_close(&onnx::load(path)?.forward(&x)?, &m.forward(&x)?, 1e-5);
    Ok(())
}

#[test]
fn optimizers() -> Result<()> {
    let (a, b) = (Net::new(), Net::new());
    let p = &[a.parameters(), b.parameters()].concat();
    let mut optimizer = optim::Sgd::new(p, 0.1)?;
    let (schedule, step) = (optim::StepDecay::new(0.5, 1, 0.5)?, 1);
    optimizer.set_lr(schedule.lr(step));
    let mut closure = || {
        let loss = a.scale.add(&b.scale)?;
        loss.backward()?;
        Ok(loss)
    };
    optimizer.step_with_closure(&mut closure)?;
    assert_values(&a.scale, 0.75);
    assert_grad(&b.scale, 1.0);
    assert_close(&optim::clip_grad_norm_(p, 1.0)?, &Tensor::new(2f64.sqrt()), 1e-12);

    let mut average = optim::MovingAverage::new(p, 0.5)?;
    average.update()?;
    assert_eq!(average.scope(|| a.scale.item::<f64>())?, 0.75);

    let (a, b) = (a.parameters(), b.parameters());
    let mut optimizer = optim::AdamW::new(a, 1e-3)?;
    optimizer.add_group(b, optim::AdamWOptions::new(1e-4))?;
    optimizer.zero_grad();
    assert!(p.iter().all(|parameter| parameter.grad().is_none()));
    Ok(())
}

#[test]
fn a_soft_update() -> Result<()> {
    let (t, p, tau) = (Tensor::new(1.0).with_grad(), Tensor::new(5.0).with_grad(), 0.25);
    no_grad(|| t.lerp_(&p, tau))?;
    assert_eq!(t, Tensor::new(2.0));
    Ok(())
}

#[test]
fn scopes_for_shapes_and_for_time() -> Result<()> {
    assert_eq!(wengert::shape_only(|| nn::Linear::new(2, 3))?.weight().device(), Device::Meta);
    assert_eq!(wengert::profile(|| Tensor::new(1).add(1))?, Tensor::new(2));
    Ok(())
}

#[test]
fn transforms() -> Result<()> {
    let (x, w) = (Tensor::new([[1f32, 2.0], [3.0, 4.0]]), Tensor::new([10f32, 1.0]));
    let f = |x: &Tensor| x.square()?.sum(..);
    assert_eq!(wengert::autograd::value_and_grad(f, &x)?, (Tensor::new(30f32), &x * 2));
    assert_eq!(wengert::compile(f).call(&x)?, Tensor::new(30f32));
    let f = |x: &Tensor, w: &Tensor| x.dot(w);
    assert_values(&wengert::vmap(|x| f(x, &w), &x)?, [12.0, 34.0]);

    let (m, tensors) = (nn::Linear::new(2, 1)?, [w.unsqueeze(0)?, Tensor::new([1f32])]);
    assert_values(&m.with_parameters(tensors)?.forward(&x)?, [[13.0], [35.0]]);
    let ms = [m, nn::Linear::new(2, 1)?];
    assert_eq!(nn::stack(&ms)?.weight().shape(), [2, 1, 2]);
    Ok(())
}
