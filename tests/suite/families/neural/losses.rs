//! Edge behaviour and refusals of losses.

use super::*;

#[test]
fn fused_cross_entropy_matches_its_composite_at_sizes_that_reach_threads() -> Result<()> {
    manual_seed(0);
    for (batch, classes) in [(3001, 10), (70, 2500)] {
        let logits = Tensor::randn([batch, classes], DType::F32)?.mul(5)?.with_grad();
        let target = Tensor::randint(-1..classes, batch, DType::I64)?;
        let fused = logits.cross_entropy_with(&target, CrossEntropyOptions::new().ignore_index(-1))?;
        let composite = logits.log_softmax(1)?.nll_loss_with(&target, NllLossOptions::new().ignore_index(-1))?;
        assert_close(&fused, &composite, 1e-6);
        assert_close(&slope(&fused.mul(batch)?, &logits)?, &slope(&composite.mul(batch)?, &logits)?, 1e-5);
    }
    Ok(())
}

#[test]
fn ignored_samples_reach_neither_the_loss_nor_the_gradient() -> Result<()> {
    let logits = Tensor::new([[f64::NAN, 1.0], [0.0, f64::NEG_INFINITY]]).with_grad();
    let loss = logits.cross_entropy(Tensor::new([-100, 0]))?;
    assert_eq!((slope(&loss, &logits)?, loss), (logits.zeros_like()?, Tensor::new(0.0)));

    let of_nothing = logits.cross_entropy(Tensor::new([-100, -100]))?;
    assert!(of_nothing.item::<f64>()?.is_nan());
    assert_eq!(slope(&of_nothing, &logits)?, logits.zeros_like()?);
    Ok(())
}

#[test]
fn bad_classes_are_refused() {
    let (logits, plain) = (ones(&[2, 3]), CrossEntropyOptions::new);
    for options in [plain(), plain().reduction(Reduction::None)] {
        let loss = |target: Tensor| logits.cross_entropy_with(&target, options.clone());
        assert_refused(loss(Tensor::new([0, 3])), ErrorKind::Index, &["cross_entropy", "3"]);
        assert_refused(loss(Tensor::new([0, -1])), ErrorKind::Index, &["-1"]);
        assert_refused(loss(Tensor::new([0, 1, 2])), ErrorKind::Shape, &["[2]", "[3]"]);
        assert_refused(loss(Tensor::new([true, false])), ErrorKind::DType, &["bool"]);
        assert_refused(loss(Tensor::new([0.0, 1.0])), ErrorKind::Shape, &["probabilities"]);
    }
    let loss = |options| logits.cross_entropy_with(Tensor::new([0, 1]), options);
    assert_refused(loss(plain().weight(ones(&[2]))), ErrorKind::Shape, &["weight", "[3]"]);
    assert_refused(loss(plain().label_smoothing(1.5)), ErrorKind::Value, &["1.5"]);
    assert_refused(logits.cross_entropy_with(&logits, plain().ignore_index(0)), ErrorKind::Value, &["ignore_index"]);
}

#[test]
fn binary_cross_entropy_is_finite_at_certainty() -> Result<()> {
    let p = Tensor::new([0.0, 0.0, 1.0, 1.0]).with_grad();
    let each = BceOptions::new().reduction(Reduction::None);
    let losses = p.binary_cross_entropy_with(Tensor::new([0.0, 1.0, 0.0, 1.0]), each)?;
    assert_eq!(losses, Tensor::new([0.0, 100.0, 100.0, 0.0]));
    assert_eq!(slope(&losses, &p)?, Tensor::new([0.0, -1e12, 1e12, 0.0]));
    Ok(())
}

#[test]
fn values_outside_the_domain_of_a_loss_are_refused() {
    let (x, bad) = (ones(&[2]), Tensor::new([0.5, -0.5]));
    assert_refused(bad.binary_cross_entropy(&x), ErrorKind::Value, &["input", "sigmoid"]);
    assert_refused(x.binary_cross_entropy(&bad), ErrorKind::Value, &["target"]);
    assert_refused(x.binary_cross_entropy_with_logits(ones(&[2, 1])), ErrorKind::Shape, &["[2, 1]"]);
    assert_refused(
        x.binary_cross_entropy_with(&x, BceOptions::new().weight(ones(&[2, 2]))),
        ErrorKind::Shape,
        &["weight"],
    );
    assert_refused(x.gaussian_nll_loss(&x, &bad), ErrorKind::Value, &["negative"]);
    assert_refused(x.huber_loss_with(&x, HuberLossOptions::new().delta(0.0)), ErrorKind::Value, &["delta"]);
    assert_refused(x.smooth_l1_loss_with(&x, SmoothL1LossOptions::new().beta(-1.0)), ErrorKind::Value, &["beta"]);
    assert_refused(Tensor::new(1).mse_loss(Tensor::new(1)), ErrorKind::DType, &["mse_loss", "i32"]);
}

#[test]
fn a_variance_below_eps_keeps_its_gradient() -> Result<()> {
    let (x, var) = (ones(&[]), Tensor::new(0.0).with_grad());
    let loss = x.gaussian_nll_loss_with(&x, &var, GaussianNllLossOptions::new().eps(0.25))?;
    assert_close(&loss, &Tensor::new(0.5f64.ln()), 1e-12);
    assert_eq!(slope(&loss, &var)?, Tensor::new(2.0));
    Ok(())
}

#[test]
fn sixteen_bit_losses_do_not_overflow_on_the_way() -> Result<()> {
    let x = Tensor::new([400.0, 0.0, 0.0, 0.0]).to(DType::F16)?;
    assert_eq!(x.mse_loss(&x.zeros_like()?)?.item::<f32>()?, 40_000.0);
    Ok(())
}

#[test]
fn ctc_of_a_target_that_cannot_be_aligned_is_infinite_or_zero() -> Result<()> {
    let x = ones(&[2, 2, 2]).mul(0.5)?.log()?.with_grad();
    let (targets, lengths) = (Tensor::new([[1, 1], [1, 0]]), Tensor::new([2, 1]));
    let each = CtcLossOptions::new().reduction(Reduction::None);
    let losses = |options| x.ctc_loss_with(&targets, Tensor::new([2, 2]), &lengths, options);
    assert_close(&losses(each.clone())?, &Tensor::new([f64::INFINITY, -0.75f64.ln()]), 1e-12);

    let zeroed = losses(each.zero_infinity(true))?;
    assert_close(&zeroed, &Tensor::new([0.0, -0.75f64.ln()]), 1e-12);
    assert_close(&slope(&zeroed, &x)?, &Tensor::new([[[0.0, 0.0], [-1.0, -2.0]]; 2]).div(3)?, 1e-12);
    Ok(())
}

#[test]
fn ctc_takes_impossible_classes_and_long_inputs() -> Result<()> {
    let x = Tensor::new([[f32::NEG_INFINITY, -1.0]]).expand([5000, 2])?.copy()?.with_grad();
    let loss = x.ctc_loss(Tensor::new([1]), Tensor::new(5000), Tensor::new(1))?;
    assert_eq!(loss.item::<f32>()?, 5000.0);
    assert_eq!(slope(&loss, &x)?, Tensor::new([[0.0f32, -1.0]]).expand([5000, 2])?);
    Ok(())
}

#[test]
fn ctc_refuses_bad_lengths_and_labels() {
    let loss = |targets: Tensor, steps: i64, len: i64| {
        ones(&[4, 1, 3]).ctc_loss(&targets, Tensor::new([steps]), Tensor::new([len]))
    };
    assert_refused(loss(Tensor::new([[1, 2]]), 5, 2), ErrorKind::Value, &["input length 5"]);
    assert_refused(loss(Tensor::new([[1, 2]]), 4, 3), ErrorKind::Value, &["target length 3"]);
    assert_refused(loss(Tensor::new([[1, 2]]), 4, -1), ErrorKind::Value, &["target length -1"]);
    assert_refused(loss(Tensor::new([1, 2]), 4, 1), ErrorKind::Value, &["add up to 1"]);
    assert_refused(loss(Tensor::new([[1, 3]]), 4, 2), ErrorKind::Index, &["target 3"]);
    assert_refused(loss(Tensor::new([[1, 0]]), 4, 2), ErrorKind::Index, &["blank"]);
    assert_refused(loss(Tensor::new([[1], [2]]), 4, 1), ErrorKind::Shape, &["[2, 1]"]);
}

#[test]
fn ctc_refuses_a_second_derivative() -> Result<()> {
    let x = ones(&[2, 2]).with_grad();
    let loss = x.ctc_loss(Tensor::new([1]), Tensor::new(2), Tensor::new(1))?;
    let first = grad_with([loss], [&x], GradOptions::new().create_graph(true))?;
    assert_refused(slope(&first[0], &x), ErrorKind::Autograd, &["ctc_loss", "second derivative"]);
    Ok(())
}

#[test]
fn the_l1_loss_of_complex_numbers_is_real() -> Result<()> {
    let z = Tensor::new([wengert::Complex::new(4.0, 4.0), wengert::Complex::new(1.0, -1.0)]);
    assert_eq!(z.l1_loss(Tensor::new(1.0))?, Tensor::new(3.0));
    Ok(())
}
