//! Moving between devices, and what is refused.

use crate::support::{assert_grad, assert_refused, assert_values, leaf};
use crate::{assert_agrees, gpu, normal};
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn gradients_cross_devices_to_any_order() -> Result<()> {
    let (device, x) = (gpu(), leaf([1.0, 2.0]));
    x.to((DType::F32, device))?.square()?.to(Device::Cpu)?.sum(..)?.backward()?;
    assert_grad(&x, [2, 4]);
    assert_eq!(x.grad().unwrap().device(), Device::Cpu);
    gradgradcheck(|x| x[0].to(device)?.sin(), &[x])?;
    gradcheck(|x| x[0].cumsum(0)?.sin(), &[normal([3]).to(device)?.with_grad()])
}

#[test]
fn any_layout_moves_and_lands_in_memory_of_its_own() -> Result<()> {
    let (device, x) = (gpu(), normal([6, 5]));
    let views = |x: &Tensor| -> Result<_> {
        Ok([
            x.t()?,
            x.index(s![.., 3])?,
            x.flip(0)?,
            x.index(s![2])?.expand([4, 5])?,
            x.index(s![..0])?,
            x.index(s![4, 4])?,
        ])
    };
    for (here, there) in views(&x)?.into_iter().zip(views(&x.to(device)?)?) {
        assert_eq!(there.to(Device::Cpu)?, here);
        assert_eq!(here.to(device)?.add_(0)?, there);
    }
    Ok(())
}

#[test]
fn a_number_on_the_cpu_joins_an_op_and_gets_its_gradient_there() -> Result<()> {
    let (x, factor) = (Tensor::new([1.0, 2.0]).to(gpu())?, leaf(3.0));
    factor.mul(&x)?.sum(..)?.backward()?;
    assert_grad(&factor, 3);
    assert_eq!(factor.grad().unwrap().device(), Device::Cpu);
    assert_values(&x.index_put(s![&Tensor::new([1])], Tensor::new(7.0))?, [1, 7]);
    let total = x.sum(..)?;
    assert_eq!(total.copy_(Tensor::new(5.0))?.add(&x)?, x.add(5)?);
    Ok(())
}

#[test]
fn copies_and_subscripts_take_tensors_from_the_cpu() -> Result<()> {
    let (x, source) = (Tensor::zeros([2, 2], (DType::F64, gpu()))?, leaf([1.0, 2.0]));
    x.copy_(&source)?.index(s![&Tensor::new([1, 1])])?.sum(..)?.backward()?;
    assert_grad(&source, [2, 2]);
    assert_values(&Tensor::zeros([2, 2], DType::F32)?.copy_(x.detach())?, [[1, 2], [1, 2]]);
    Ok(())
}

#[test]
fn mixing_devices_is_refused() -> Result<()> {
    let (device, here) = (gpu(), Tensor::ones([2, 2], DType::F32)?);
    let (there, name) = (here.to(device)?, device.to_string());
    let words = ["cpu", &name, "`to`"];
    for (a, b) in [(&here, &there), (&there, &here)] {
        assert_refused(a.add(b), ErrorKind::Device, &words);
        assert_refused(a.add_(b), ErrorKind::Device, &words);
        assert_refused(a.matmul(b), ErrorKind::Device, &words);
        assert_refused(Tensor::cat([a, b], 0), ErrorKind::Device, &words);
        assert_refused(a.add_into(a, &mut b.clone()), ErrorKind::Device, &words);
        assert_refused(nn::Linear::from_tensors(a, None)?.forward(b), ErrorKind::Device, &words);
        assert_refused(a.copy()?.with_grad().set_grad(b), ErrorKind::Device, &words);
    }
    assert_refused(Tensor::new(1f32).add_(there.sum(..)?), ErrorKind::Device, &words);
    assert_refused(here.to(Device::Cuda(1000)), ErrorKind::Device, &["there is no cuda:1000"]);
    assert_ne!(here, there);
    Ok(())
}

#[test]
fn bad_data_is_reported_once_at_the_next_read_and_writes_nothing() -> Result<()> {
    let device = gpu();
    let x = Tensor::new([4i64, 5, 6]).to(device)?;
    let [places, divisors] = [[0i64, 3, 1], [2, 0, 2]].map(|values| Tensor::new(values).to(device).unwrap());
    let logits = Tensor::zeros([3, 2], device)?;
    let (frames, lengths) = (logits.log_softmax(1)?, [3, 3].map(Tensor::new));
    let cases: [(&dyn Fn() -> Result<Tensor>, _, _); _] = [
        (&|| x.index_select(0, &places), ErrorKind::Index, "index 3 is out of range for a dim of size 3"),
        (&|| x.index(s![..0])?.index_select(0, &places.index(s![..1])?), ErrorKind::Index, "a dim of size 0"),
        (&|| x.index_fill_(0, &places, 9), ErrorKind::Index, "index 3 is out of range"),
        (&|| x.index_add_(0, &places, &x), ErrorKind::Index, "index 3 is out of range"),
        (&|| x.remainder_(&divisors), ErrorKind::Value, "integer division by zero"),
        (&|| frames.binary_cross_entropy(&logits), ErrorKind::Value, "the input must be in 0..=1"),
        (&|| logits.cross_entropy(&places), ErrorKind::Index, "the target 3 is out of range for 2 classes"),
        (&|| frames.ctc_loss(&x, &lengths[0], &lengths[1]), ErrorKind::Index, "the target 4 must be one of the 2"),
    ];
    for (call, kind, words) in cases {
        call()?;
        assert_refused(x.to_vec::<i64>(), kind, &["an earlier op on the GPU", words]);
        assert_values(&x, [4, 5, 6]);
    }
    let table = Tensor::ones([3, 2], device)?;
    let rows = places.embedding_with(&table, EmbeddingOptions::new().max_norm(0.5))?;
    // Printing and comparing cannot return the error, so it stays pending.
    assert!(rows.to_string().contains("NaN") && table == table.ones_like()?);
    assert_refused(device.synchronize(), ErrorKind::Index, &["index 3"]);
    assert_refused(x.remainder(0), ErrorKind::Value, &["integer division by zero"]);
    device.synchronize()
}

#[test]
fn a_write_leaves_what_backward_saved_alone() {
    assert_agrees(gpu(), &[&normal([4, 3])], 1e-12, |x| {
        let y = x[0].exp()?;
        let z = y.square()?;
        y.index(s![1..])?.mul_(y.index(s![..-1])?)?;
        z.add(y)
    });
}

#[test]
fn threads_share_a_gpu() -> Result<()> {
    let total = Tensor::zeros([300], gpu())?;
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| drop(total.add_(total.ones_like().unwrap()).unwrap())));
        }
    });
    assert_eq!(total, total.full_like(200)?);
    Ok(())
}

#[test]
fn a_tensor_prints_its_device() -> Result<()> {
    let device = gpu();
    assert_eq!(Tensor::new([1i64, 2]).to(device)?.to_string(), format!("tensor([1, 2], device={device})"));
    Ok(())
}
