//! Ops that could hold a large intermediate result, and do not.

use crate::support::{alone, peak_of};
use wengert::prelude::*;

#[test]
fn ops_on_bytes_take_little_memory_beside_their_result() -> Result<()> {
    type Op = (&'static str, fn(&Tensor) -> Result<Tensor>);
    let ops: [Op; 14] = [
        ("argmax", |x| x.argmax(..)),
        ("argmin along a dim", |x| x.argmin(-1)),
        ("max_dim across rows", |x| Ok(x.max_dim(2)?.1)),
        ("bincount", |x| x.flatten(..)?.bincount()),
        ("max_pool2d", |x| x.max_pool2d(8)),
        ("adaptive_max_pool2d", |x| x.adaptive_max_pool2d(7)),
        ("searchsorted in them", |x| x.flatten(..)?.searchsorted(Tensor::new([1u8, 5]))),
        ("searchsorted of them", |x| Tensor::new([1u8, 5]).searchsorted(x)),
        ("nearest", |x| x.interpolate(100)),
        ("linear", |x| x.interpolate_with(100, InterpolateOptions::new().mode(Interpolation::Linear))),
        ("cubic", |x| x.interpolate_with(100, InterpolateOptions::new().mode(Interpolation::Cubic).antialias(true))),
        ("sum", |x| x.sum(..)),
        ("count_nonzero", |x| x.count_nonzero(..)),
        ("topk", |x| Ok(x.topk(2, -1)?.1)),
    ];
    alone(|| {
        let x = Tensor::ones([2, 2, 2048, 2048], DType::U8)?;
        for (name, op) in ops {
            let mut of_result = 0;
            let peak = peak_of(|| op(&x).map(|y| of_result = y.numel() * y.dtype().size()))?;
            assert!(peak <= of_result + x.numel() * 5 / 4, "{name} took {peak} bytes");
        }
        Ok(())
    })
}

#[test]
fn a_linear_cross_entropy_never_holds_all_the_logits() -> Result<()> {
    alone(|| {
        let (rows, classes) = (4096, 1 << 15);
        let [x, weight] = [rows, classes].map(|rows| Tensor::randn([rows, 2], DType::F32).map(Tensor::with_grad));
        let (x, weight, target) = (x?, weight?, Tensor::randint(0..classes, rows, DType::I64)?);
        let peak = peak_of(|| x.linear_cross_entropy(&weight, &target)?.backward())?;
        assert!(peak < rows * classes * 4 / 2, "{peak} bytes");
        let last = x.narrow(0, rows - 3, 3)?.detach().with_grad();
        last.linear(&weight)?.cross_entropy(target.narrow(0, rows - 3, 3)?)?.mul(3)?.backward()?;
        assert_close!(x.grad().unwrap().narrow(0, rows - 3, 3)?.mul(rows)?, last.grad().unwrap(), atol = 1e-4);
        Ok(())
    })
}
