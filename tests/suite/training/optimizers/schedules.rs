//! Schedules of the learning rate.

use super::{OPTIMIZERS, boxed, descend};
use crate::support::{assert_close, assert_refused, leaf};
use wengert::ErrorKind;
use wengert::optim::{Anneal, Cosine, Linear, OneCycle, OneCycleOptions, Plateau, PlateauOptions, StepDecay, Warmup};
use wengert::optim::{RmsPropOptions, SgdOptions};
use wengert::prelude::*;

#[track_caller]
fn assert_rates<const N: usize>(schedule: impl Schedule, expected: [f64; N]) {
    assert_close(&Tensor::new(std::array::from_fn::<_, N, _>(|step| schedule.lr(step))), &Tensor::new(expected), 1e-12);
}

#[test]
fn simple_schedules_follow_pytorch() -> Result<()> {
    assert_rates(Linear::new(0.1, 0.02, 3), [0.1, 0.07333333333333, 0.04666666666667, 0.02, 0.02]);
    assert_rates(
        Cosine::new(0.1, 4).min_lr(0.01),
        [0.1, 0.08681980515339, 0.055, 0.02318019484661, 0.01, 0.02318019484661, 0.055],
    );
    assert_rates(StepDecay::new(0.1, 2, 0.3)?, [0.1, 0.1, 0.03, 0.03, 0.009]);
    let chosen: Box<dyn Schedule> = Box::new(Cosine::new(0.1, 3));
    assert_rates(Warmup::new(2, chosen).start_factor(0.1), [0.01, 0.055, 0.1, 0.075, 0.025, 0.0]);
    Ok(())
}

#[test]
fn a_span_of_no_steps_is_over_at_once() -> Result<()> {
    assert_rates(Linear::new(0.1, 0.02, 0), [0.02, 0.02]);
    assert_rates(Cosine::new(0.1, 0), [0.0, 0.0]);
    assert_rates(Warmup::new(0, |step| step as f64 + 1.0), [1.0, 2.0]);
    let options = OneCycleOptions::new().pct_start(0.5).div_factor(2.0).final_div_factor(2.0);
    assert_rates(OneCycle::new_with(1.0, 2, options)?, [1.0, 0.25, 0.25]);
    Ok(())
}

#[test]
fn one_cycle_follows_pytorch_and_then_stays() -> Result<()> {
    let cycle = OneCycle::new(0.1, 8)?;
    assert_rates(|step| cycle.momentum(step), [0.95, 0.8688255099071, 0.8528058334846, 0.8688255099071]);
    assert_rates(
        cycle,
        [0.004, 0.08192751048922, 0.09719417773875, 0.08117456539498, 0.05559840141227, 0.02830609982087],
    );

    let options = OneCycleOptions::new().pct_start(0.35).anneal_strategy(Anneal::Linear).three_phase(true);
    let options = options.div_factor(10.0).final_div_factor(5.0).base_momentum(0.5).max_momentum(0.7);
    let cycle = OneCycle::new_with(0.1, 8, options)?;
    assert_rates(|step| cycle.momentum(step), [0.7, 0.5888888888889, 0.5222222222222, 0.6333333333333, 0.7, 0.7]);
    assert_rates(
        cycle,
        [0.01, 0.06, 0.09, 0.04, 0.009058823529412, 0.006705882352941, 0.004352941176471, 0.002, 0.002],
    );
    Ok(())
}

#[test]
fn a_run_that_cycles_its_momentum_follows_pytorch() -> Result<()> {
    let [x, y, z] = [[1.0, -2.0]; 3].map(leaf);
    let cycle = OneCycle::new(0.1, 8)?;
    for (x, mut optimizer, expected) in [
        (&x, boxed(&[&x], SgdOptions::new(1.0).momentum(0.9))?, [-0.1849892013388, -1.869892771891]),
        (&y, OPTIMIZERS[2](&[&y])?, [0.6796538962919, -1.677418548809]),
        (&z, boxed(&[&z], RmsPropOptions::new(1.0).momentum(0.9))?, [-1.433597311173, 5.787347807417]),
    ] {
        for step in 0..8 {
            optimizer.set_lr(cycle.lr(step));
            optimizer.set_momentum(cycle.momentum(step))?;
            descend(&mut *optimizer, 1, || x.sin()?.mul(x))?;
        }
        assert_close(x, &Tensor::new(expected), 1e-11);
    }
    Ok(())
}

#[test]
fn plateau_follows_pytorch_also_when_resumed_at_every_step() -> Result<()> {
    let metrics = [5.0, 4.0, 4.0, 3.9, 4.5, 3.0, 3.0, 3.0, f64::NAN, 3.0, 2.9, 3.0, 3.0, 3.0, 3.0, 3.0];
    let halving = || PlateauOptions::new().factor(0.5);
    for (options, changes) in [
        (halving().patience(1), &[(7, 0.5), (9, 0.25), (12, 0.125), (14, 0.0625)][..]),
        (halving().patience(1).threshold(0.05).cooldown(2), &[(3, 0.5), (7, 0.25), (11, 0.125), (15, 0.0625)]),
        (
            halving().patience(0).threshold(0.5).relative(false).min_lr(0.1),
            &[(2, 0.5), (3, 0.25), (4, 0.125), (6, 0.1)],
        ),
        (halving().patience(2).maximize(true).eps(0.2), &[(3, 0.5), (6, 0.25)]),
    ] {
        let mut whole = Plateau::new_with(1.0, options.clone())?;
        for (step, metric) in metrics.into_iter().enumerate() {
            let mut resumed = Plateau::new_with(1.0, options.clone())?;
            resumed.load_state_dict(&whole.state_dict())?;
            let expected = changes.iter().rfind(|(since, _)| *since <= step).map_or(1.0, |(_, lr)| *lr);
            assert_eq!([whole.step(metric), resumed.step(metric), whole.lr()], [expected; 3], "{options:?} {step}");
            assert_eq!(resumed.state_dict(), whole.state_dict());
        }
    }
    Ok(())
}

#[test]
fn bad_schedules_are_refused_by_name() {
    let mut unbeatable = Plateau::new(1.0).unwrap().state_dict();
    unbeatable.insert("best", Tensor::new(f64::NAN));
    let cycle = |options| OneCycle::new_with(0.1, 10, options).map(drop);
    for (result, name) in [
        (StepDecay::new(0.1, 0, 0.5).map(drop), "step_size"),
        (StepDecay::new(0.1, 1, -0.5).map(drop), "gamma"),
        (OneCycle::new(0.1, 0).map(drop), "steps"),
        (cycle(OneCycleOptions::new().pct_start(30.0)), "pct_start"),
        (cycle(OneCycleOptions::new().div_factor(0.0)), "div_factor"),
        (cycle(OneCycleOptions::new().max_momentum(1.0)), "max_momentum"),
        (Plateau::new(1.0).unwrap().load_state_dict(&unbeatable), "NaN"),
        (Plateau::new(f64::NAN).map(drop), "learning rate"),
        (Plateau::new_with(0.1, PlateauOptions::new().factor(1.0)).map(drop), "factor"),
    ] {
        assert_refused(result, ErrorKind::Value, &[name]);
    }
}

#[test]
fn milestones_polynomials_and_restarts_follow_pytorch() -> Result<()> {
    assert_rates(optim::MultiStep::new(1.0, [4, 2, 4], 0.5)?, [1.0, 1.0, 0.5, 0.5, 0.125, 0.125]);
    assert_rates(optim::Polynomial::new(1.0, 4, 2.0)?, [1.0, 0.5625, 0.25, 0.0625, 0.0, 0.0]);
    let (restarts, swing) = (optim::CosineRestarts::new(1.0, 2, 2)?.min_lr(0.1), 0.45 * 0.5f64.sqrt());
    assert_rates(|step| restarts.lr(step), [1.0, 0.55, 1.0, 0.55 + swing, 0.55, 0.55 - swing, 1.0]);
    assert!((0.1..=1.0).contains(&restarts.lr(usize::MAX)));
    Ok(())
}
