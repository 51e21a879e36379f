//! Corners of the tape where views, writes, hooks and precision meet.

use crate::support::alone;
use wengert::autograd::{self, Context, Function};
use wengert::prelude::*;

#[test]
fn retain_grad_on_a_view_shows_a_later_write_as_a_mask() -> Result<()> {
    let y = Tensor::ones([4], DType::F64)?.with_grad().mul(1)?.reshape([2, 2])?;
    y.retain_grad()?;
    y.select(0, 0)?.mul_(3)?;
    y.index_put_(s![1, 0], 0)?;
    y.sum(..)?.backward()?;
    assert_eq!(y.grad(), Some(Tensor::new([[3.0, 3.0], [0.0, 1.0]])));
    Ok(())
}

#[test]
fn a_hook_on_a_view_outlasts_a_write_beside_it() -> Result<()> {
    let x = Tensor::new([1.0, 1.0]).with_grad();
    let y = x.copy()?;
    let first = y.select(0, 0)?;
    first.register_hook(|gradient| gradient.mul(100).map(Some))?;
    let before = first.mul(3)?;
    y.select(0, 1)?.zero_()?;
    before.add(first.mul(5)?)?.backward()?;
    assert_eq!(x.grad(), Some(Tensor::new([800.0, 0.0])));
    Ok(())
}

#[test]
fn a_write_into_an_untracked_buffer_has_a_second_derivative() -> Result<()> {
    let hessian = autograd::hessian(|x| x.diag_embed()?.sum(..)?.square(), &Tensor::new([1.0, 2.0]))?;
    assert_eq!(hessian, Tensor::full([2, 2], 2, DType::F64)?);
    Ok(())
}

#[test]
fn a_leaf_keeps_its_node_and_hooks_through_freezing() -> Result<()> {
    let w = Tensor::new(1.0).with_grad();
    w.register_hook(|gradient| gradient.mul(100).map(Some))?;
    let before = w.mul(3)?;
    w.requires_grad_(false)?.requires_grad_(true)?;
    before.add(w.mul(5)?)?.backward()?;
    assert_eq!(w.grad(), Some(Tensor::new(800.0)));

    let loss = w.mul(2)?;
    w.requires_grad_(false)?;
    loss.backward()?;
    assert_eq!(w.grad(), Some(Tensor::new(800.0)));
    Ok(())
}

#[test]
fn a_function_that_writes_to_its_input_saves_its_output_even_at_a_fixed_point() -> Result<()> {
    struct Root;

    impl Function for Root {
        fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
            context.save(&inputs[0].sqrt_()?);
            Ok(vec![inputs[0].clone()])
        }

        fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
            Ok(vec![Some(gradients[0].div(context.saved(0)?.mul(2)?)?)])
        }
    }

    assert_eq!(autograd::hessian(|x| Ok(Root.apply(&[x])?.remove(0)), &Tensor::new(1.0))?, Tensor::new(-0.25));
    Ok(())
}

#[test]
fn half_gradients_stay_wide_through_a_loop_of_writes() -> Result<()> {
    let writes: [fn(&Tensor) -> Result<Tensor>; 2] =
        [|buffer| buffer.select(0, 1)?.zero_(), |buffer| buffer.index_put_(s![Tensor::new([1])], 0)];
    for write in writes {
        let w = Tensor::ones([100], DType::BF16)?.with_grad();
        let (buffer, mut loss) = (w.copy()?, Tensor::new(0.0f32));
        for _ in 0..1000 {
            loss = loss.add(buffer.select(0, 0)?.to(DType::F32)?)?;
            write(&buffer)?;
        }
        assert_eq!(grad(&loss, [&w])?[0].select(0, 0)?.item::<f32>()?, 1000.0);
    }
    Ok(())
}

#[test]
fn gathers_and_windows_pass_through_views_unexpanded() -> Result<()> {
    let x = Tensor::arange(0..12, DType::F64)?.reshape([3, 4])?.with_grad();
    let index = Tensor::new([2, 0, 2]);
    let mixed = |t: &[Tensor]| {
        let picked = t[0].t()?.narrow(0, 1, 3)?.index_select(0, &index)?.sum(..)?;
        picked.mul(t[0].select(0, 1)?.unfold(0, 3, 1)?.square()?.sum(..)?)?.add(t[0].take(&index)?.sin()?)
    };
    gradcheck(mixed, std::slice::from_ref(&x))?;
    gradgradcheck(mixed, &[x])
}

#[test]
fn anomalies_include_infinities_that_cancel() -> Result<()> {
    let x = Tensor::new([0.0]).with_grad();
    let input = x.copy()?;
    let error = autograd::detect_anomaly(|| input.sqrt()?.sub(input.sqrt()?)?.sum(..)?.backward()).unwrap_err();
    assert!(error.to_string().contains("the gradients that reach `copy`"), "{error}");
    Ok(())
}

#[test]
fn a_write_that_cannot_reach_its_base_is_refused_only_if_it_has_history() -> Result<()> {
    let gaps = Tensor::zeros([4], DType::F64)?.index(s![..;2])?.detach();
    let beyond = gaps.as_strided([2], [1])?;
    assert_eq!(beyond.copy_(Tensor::new([1.0, 2.0]).with_grad()).unwrap_err().kind(), wengert::ErrorKind::Autograd);
    beyond.fill_(3)?;
    assert_eq!(gaps, Tensor::new([3.0, 0.0]));

    let w = Tensor::new([1.0, 2.0]).with_grad();
    let view = no_grad(|| w.select(0, 0))?;
    assert!(view.add_(1).is_err());
    w.requires_grad_(false)?;
    assert_eq!(view.add_(1)?, Tensor::new(2.0));
    Ok(())
}

#[test]
fn a_sum_over_dims_of_size_one_can_be_written() -> Result<()> {
    assert_eq!(Tensor::new(1.0).expand([1, 2])?.sum(0)?.add_(1)?, Tensor::new([2.0, 2.0]));
    Ok(())
}

#[test]
fn an_empty_view_stays_inside_its_buffer() -> Result<()> {
    assert_eq!(Tensor::zeros([3, 2, 0], DType::F32)?.select(0, 2)?.softmax(1)?.shape(), [2, 0]);
    Ok(())
}

#[test]
fn many_indices_that_name_one_element_do_not_drift() -> Result<()> {
    let count = 1_000_000;
    let index = Tensor::zeros((), DType::I64)?.expand([count])?.contiguous()?;
    let total = Tensor::zeros([1], DType::F32)?.index_add(0, &index, &Tensor::full([count], 0.1, DType::F32)?)?;
    assert_eq!(total.item::<f32>()?, 100_000.0);
    Ok(())
}

#[test]
fn gradients_cut_from_one_tensor_do_not_each_hold_a_copy_of_it() -> Result<()> {
    alone(|| {
        let rows = Tensor::ones([100, 256], DType::F32)?.unbind(0)?;
        let leaves: Vec<_> = rows.into_iter().map(Tensor::with_grad).collect();
        let before = Device::Cpu.memory().live;
        for _ in 0..2 {
            Tensor::stack(&leaves, 0)?.square()?.sum(..)?.backward()?;
        }
        assert_eq!(Device::Cpu.memory().live - before, 100 * 256 * 4);
        Ok(())
    })
}

#[test]
fn a_checkpoint_stays_lean_around_writes() -> Result<()> {
    const BYTES: usize = 100 * 256 * 4;
    let layers = |t: &[Tensor]| (0..20).try_fold(t[0].clone(), |h, _| h.mul(0.5)?.add_(&h)?.tanh());
    let rows = |t: &[Tensor]| {
        let buffer = t[0].copy()?;
        for row in 1..100 {
            buffer.narrow(0, row, 1)?.copy_(&buffer.index_select(0, Tensor::new([row - 1]))?.tanh()?)?;
        }
        Ok(buffer)
    };
    alone(|| {
        for function in [layers as fn(&[Tensor]) -> Result<Tensor>, rows] {
            let x = Tensor::ones([100, 256], DType::F32)?.with_grad();
            let before = Device::Cpu.memory().live;
            let y = autograd::checkpoint(function, &[&x])?;
            assert!(Device::Cpu.memory().live - before <= 3 * BYTES);
            assert_eq!(grad(&y.sum(..)?, [&x])?, grad(&function(std::slice::from_ref(&x))?.sum(..)?, [&x])?);
        }
        Ok(())
    })
}
