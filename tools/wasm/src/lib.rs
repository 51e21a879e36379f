//! Checks that Wengert trains in WebAssembly, with no thread, clock, file or entropy. `run.mjs` calls [`check`].
#![cfg(target_family = "wasm")]

use wengert::data::{DataLoader, TensorDataset};
use wengert::prelude::*;
use wengert::{ErrorKind, Profile};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn print(start: *const u8, len: usize);
}

fn say(line: &str) {
    print(line.as_ptr(), line.len());
}

/// Runs every check, and traps at the first that fails.
#[unsafe(no_mangle)]
pub extern "C" fn check() {
    std::panic::set_hook(Box::new(|panic| say(&panic.to_string())));
    networks().and_then(|()| transforms()).and_then(|()| limits()).unwrap();
    say("wasm: ok");
}

/// Teaches `logits` to tell which of four rows of noise has been raised.
fn train(name: &str, parameters: Vec<Tensor>, logits: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let labels = Tensor::randint(0..4, [64], DType::I64)?;
    let images = Tensor::randn([64, 4, 4], DType::F32)?.mul(0.3)?.add(labels.one_hot(4)?.unsqueeze(-1)?)?;
    let loader = DataLoader::new(TensorDataset::new(images.clone(), labels.clone())?, 16)?.shuffle(true);
    let mut optimizer = optim::AdamW::new(parameters, 0.02)?;
    let loss = || logits(&images)?.cross_entropy(&labels)?.item::<f32>();
    let before = loss()?;
    for batch in (0..25).flat_map(|_| &loader) {
        let (x, y) = batch?;
        optimizer.zero_grad();
        logits(&x)?.cross_entropy(y)?.backward()?;
        optimizer.step()?;
    }
    let after = loss()?;
    say(&format!("{name}: the loss goes from {before:.3} to {after:.3}"));
    assert!(after < before / 5.0);
    Ok(())
}

fn networks() -> Result<()> {
    let head = nn::Linear::new(16, 4)?;
    train("linear", head.parameters(), |x| head.forward(&x.flatten(1..)?))?;

    let (conv, head) = (nn::Conv2d::new(1, 4, 3)?, nn::Linear::new(16, 4)?);
    let convolve = |x: &Tensor| head.forward(&conv.forward(&x.unsqueeze(1)?)?.gelu()?.flatten(1..)?);
    train("convolution", [conv.parameters(), head.parameters()].concat(), convolve)?;

    let (mix, head) = (nn::Linear::new(4, 4)?, nn::Linear::new(16, 4)?);
    train("attention in bf16", [mix.parameters(), head.parameters()].concat(), |x| {
        autocast(DType::BF16, || {
            let y = mix.forward(x)?;
            head.forward(&y.scaled_dot_product_attention(&y, &y)?.add(x)?.layer_norm([4, 4])?.flatten(1..)?)
        })
    })?;

    let x = Tensor::randn([2, 16], DType::F32)?;
    let graph = Graph::trace(|x| head.forward(&x[0]), [("x", x.clone())])?;
    let imported = wengert::onnx::from_bytes(&wengert::onnx::to_bytes(&graph)?)?;
    assert_close!(imported.call([&x])?[0], head.forward(&x)?);
    Ok(())
}

fn transforms() -> Result<()> {
    let a = Tensor::randn([40, 40], DType::F64)?;
    let function = |x: &Tensor| x.mul(2)?.tanh()?.square()?.sum(-1);
    assert_close!(wengert::compile(function).call(&a)?, function(&a)?);
    assert_close!(wengert::vmap(function, &a)?, function(&a)?);
    assert_close!(wengert::par_map([&a], function)?[0], function(&a)?);
    assert_close!(a.rfft()?.irfft()?, a);
    assert_close!(a.inv()?.inv()?, a);
    Ok(())
}

fn limits() -> Result<()> {
    for len in [1usize << 29, 1 << 31] {
        assert_eq!(Tensor::zeros([len], DType::F64).map_err(|error| error.kind()).err(), Some(ErrorKind::Memory));
    }
    assert!(Tensor::zeros([(1i64 << 32) + 1], DType::U8).is_err());
    assert!(Tensor::new([1, 2]).select(0, 1i64 << 32).is_err());
    assert!(Tensor::new([1, 2]).index_select(0, Tensor::new([1i64 << 32])).is_err());
    assert!(Profile::of(|| Tensor::new(1.0).exp()).0.is_err());
    assert!(wengert::io::load_tensor("x.npy").is_err());
    Ok(())
}
