//! The profiler. No test here looks at how long anything takes.

use wengert::Profile;
use wengert::prelude::*;

fn cost(profile: &Profile, op: &str, backward: bool) -> Option<(usize, usize)> {
    profile.rows().iter().find(|row| (row.op, row.backward) == (op, backward)).map(|row| (row.calls, row.bytes))
}

#[test]
fn each_op_has_a_row_for_forward_and_one_for_backward() -> Result<()> {
    let (x, w) = (Tensor::ones([8, 4], DType::F32)?, Tensor::ones([4, 2], DType::F32)?.with_grad());
    let (loss, profile) = Profile::of(|| {
        let loss = x.t()?.t()?.matmul(&w)?.softmax(1)?.mul_(2)?.sum(..)?;
        loss.backward().map(|()| loss)
    });
    assert_eq!(loss?, Tensor::new(16f32));
    assert_eq!(cost(&profile, "t", false), Some((2, 0)));
    assert_eq!(cost(&profile, "matmul", false), Some((1, 64)));
    assert_eq!(cost(&profile, "mul_", false), Some((1, 64)));
    assert_eq!(cost(&profile, "softmax", true), Some((1, 64)));
    assert_eq!(cost(&profile, "matmul", true).map(|(_, bytes)| bytes), Some(32));
    assert_eq!(cost(&profile, "t", true), None);
    assert!(profile.rows().is_sorted_by_key(|row| std::cmp::Reverse(row.time)));

    let table = profile.to_string();
    assert_eq!(
        table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>(),
        ["op", "pass", "time", "share", "calls", "bytes"]
    );
    assert_eq!(table.lines().count(), 1 + profile.rows().len());
    Ok(())
}

#[test]
fn optimizers_casts_and_parallel_jobs_are_counted() -> Result<()> {
    let (layer, x) = (nn::Linear::new(4, 2)?, Tensor::ones([3, 4], DType::F32)?);
    let mut optimizer = optim::Sgd::new(layer.parameters(), 0.1)?;
    let (result, profile) = Profile::of(|| {
        wengert::par_map(0..5, |_| x.exp())?;
        autocast(DType::BF16, || x.matmul(&layer.weight().t()?))?.sum(..)?.backward()?;
        optimizer.step()
    });
    assert_eq!(cost(&profile, "exp", false), Some((5, 5 * 48)));
    assert_eq!(cost(&profile, "matmul", false), Some((3, 24 + 16 + 12)));
    assert_eq!(cost(&profile, "optimizer_step", false), Some((1, 32)));
    result
}

#[test]
fn the_result_comes_back_and_a_panic_ends_the_mode() -> Result<()> {
    assert_eq!(wengert::profile(|| Tensor::new(2).neg())?, Tensor::new(-2));
    let ((), outer) = Profile::of(|| drop(crate::support::panic_of(|| Profile::of(|| panic!("inside")))));
    assert!(outer.rows().is_empty());
    Ok(())
}
