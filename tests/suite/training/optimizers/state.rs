//! Saving, loading and resuming.

use super::{LR, Maker, OPTIMIZERS, backward, boxed, descend};
use crate::support::{Layout, assert_refused, leaf, normal_leaf};
use wengert::ErrorKind;
use wengert::optim::{Adam, AdamOptions, AdamW, AdamWOptions, Lbfgs, LbfgsOptions, LineSearch, MovingAverage, Plateau};
use wengert::optim::{PlateauOptions, Rule, Update};
use wengert::prelude::*;

/// A user's optimizer, whose one moment is a number for each parameter.
struct Normalized;

impl Rule for Normalized {
    const NAME: &str = "Normalized";

    fn lr(&self) -> f64 {
        LR
    }

    fn moments(&self) -> &[&str] {
        &["size"]
    }

    fn start(&self, _: &str, _: &Tensor) -> Result<Tensor> {
        Ok(Tensor::new(1.0))
    }

    fn update(&self, update: &Update) -> Result<()> {
        let size = update.moments()[0].add_(update.gradient()?.vector_norm(..)?)?;
        update.parameter().sub_(update.gradient()? / size * update.lr()).map(drop)
    }
}

const OTHERS: [Maker; 4] = [
    |parameters| boxed(parameters, Normalized),
    |parameters| Ok(Box::new(Lbfgs::new_with(parameters, LbfgsOptions::new(LR).max_iter(2).history_size(3))?)),
    |parameters| {
        let options = LbfgsOptions::new(LR).max_iter(2).max_eval(5).line_search(LineSearch::StrongWolfe);
        Ok(Box::new(Lbfgs::new_with(parameters, options)?))
    },
    |parameters| {
        let mut optimizer = AdamW::new(&parameters[..1], LR)?;
        optimizer.add_group(&parameters[1..], AdamWOptions::new(LR / 3.0).amsgrad(true))?;
        Ok(Box::new(optimizer))
    },
];

/// A run with all that has a state. The second parameter is strided, and the last gets a gradient only from step 3.
struct Run {
    parameters: [Tensor; 3],
    optimizer: Box<dyn Optimizer>,
    plateau: Plateau,
    average: MovingAverage,
}

impl Run {
    fn new(make: Maker, dtype: DType, seed: u64) -> Result<Self> {
        let draw = |shape: &[usize]| normal_leaf(shape, seed).detach().to(dtype);
        let parameters = [draw(&[9])?, Layout::Transposed.of(&draw(&[4, 3])?)?, draw(&[])?].map(Tensor::with_grad);
        let plateau = Plateau::new_with(LR, PlateauOptions::new().patience(1).factor(0.7))?;
        let (optimizer, average) = (make(&parameters.each_ref())?, MovingAverage::new(&parameters, 0.9)?);
        Ok(Self { parameters, optimizer, plateau, average })
    }

    fn train(&mut self, steps: std::ops::Range<usize>) -> Result<()> {
        for step in steps {
            let used = &self.parameters[..if step < 3 { 2 } else { 3 }];
            let add = |total: Tensor, x: &Tensor| total.add(x.sub(1)?.abs()?.pow(3)?.mean(..)?);
            self.optimizer.step_with_closure(&mut || backward(used.iter().try_fold(Tensor::new(0.0), add)?))?;
            self.optimizer.set_lr(self.plateau.step(1.0));
            if step == 1 && self.optimizer.state_dict().get("state.0.exp_avg").is_some() {
                self.optimizer.set_momentum(0.5)?;
            }
            self.average.update()?;
        }
        Ok(())
    }

    fn save(&self) -> Result<StateDict> {
        let mut state = StateDict::new();
        for (index, parameter) in self.parameters.iter().enumerate() {
            state.insert(index.to_string(), parameter.detach().copy()?);
        }
        state.insert_section("optimizer", self.optimizer.state_dict());
        state.insert_section("plateau", self.plateau.state_dict());
        state.insert_section("average", self.average.state_dict());
        Ok(state)
    }

    fn load(&mut self, state: &StateDict) -> Result<()> {
        for (parameter, (_, saved)) in self.parameters.iter().zip(state.iter()) {
            parameter.detach().copy_(saved)?;
        }
        self.optimizer.load_state_dict(&state.section("optimizer"))?;
        self.plateau.load_state_dict(&state.section("plateau"))?;
        self.average.load_state_dict(&state.section("average"))
    }
}

#[test]
fn a_resumed_run_equals_an_unbroken_one() -> Result<()> {
    for make in OPTIMIZERS.into_iter().chain(OTHERS) {
        for (dtype, stop) in [(DType::F32, 0), (DType::F32, 2), (DType::BF16, 4), (DType::ComplexF64, 3)] {
            let mut whole = Run::new(make, dtype, 0)?;
            whole.train(0..stop)?;
            // It is taken before the run goes on, and loaded after, so neither run may write to it.
            let saved = whole.save()?;
            whole.train(stop..6)?;
            for earlier_steps in [0, 4] {
                let mut resumed = Run::new(make, dtype, 1)?;
                resumed.train(0..earlier_steps)?;
                resumed.load(&saved)?;
                resumed.train(stop..6)?;
                assert_eq!(resumed.save()?, whole.save()?);
            }
            assert!(saved.iter().all(|(_, tensor)| !tensor.requires_grad()));
        }
    }
    Ok(())
}

fn stepped_adam(parameters: &[Tensor]) -> Result<Adam> {
    let mut optimizer = Adam::new(parameters, LR)?;
    descend(&mut optimizer, 1, || parameters[0].sum(..)?.add(&parameters[1]))?;
    Ok(optimizer)
}

#[test]
fn the_entries_keep_their_names_and_dtypes() -> Result<()> {
    let half = Tensor::ones([2], DType::F16)?.with_grad();
    assert_eq!(
        format!("{:?}", stepped_adam(&[half, leaf(0.0), leaf(0.0)])?.state_dict()).replace('"', ""),
        "{format.Adam: i64 [], master.0: f32 [2], lr: f64 [], groups: i64 [3], state.0.step: i64 [], \
         state.0.exp_avg: f32 [2], state.0.exp_avg_sq: f32 [2], state.1.step: i64 [], state.1.exp_avg: f64 [], \
         state.1.exp_avg_sq: f64 [], state.2.step: i64 []}"
    );
    Ok(())
}

#[test]
fn every_entry_that_does_not_fit_is_listed_and_nothing_is_loaded() -> Result<()> {
    let parameters = [leaf([1.0, 2.0]), leaf(3.0)];
    let mut optimizer = stepped_adam(&parameters)?;
    let good = optimizer.state_dict();
    optimizer.set_lr(LR / 2.0);
    optimizer.step()?;
    let before = optimizer.state_dict();

    let mut state = good.clone();
    state.remove("state.0.exp_avg_sq");
    state.remove("state.1.step");
    state.insert("state.2.step", Tensor::new(1i64));
    state.insert("state.1.exp_avg", Tensor::new([0.0]));
    let all = "missing: state.0.exp_avg_sq, state.1.step; unknown: state.2.step; misshapen: state.1.exp_avg is [1]";
    assert_refused(optimizer.load_state_dict(&state), ErrorKind::Value, &[all]);
    assert_refused(optimizer.load_state_dict(&StateDict::new()), ErrorKind::Value, &["missing: format.Adam, lr"]);

    for (name, value, kind, words) in [
        ("format.Adam", Tensor::new(3i64), ErrorKind::Value, "format version 3"),
        ("state.1.step", Tensor::new(-1i64), ErrorKind::Value, "state.1.step is -1"),
        ("state.1.step", Tensor::new(0.5), ErrorKind::DType, "state.1.step is f64"),
        ("state.1.exp_avg", Tensor::new(1), ErrorKind::DType, "state.1.exp_avg is i32"),
        ("momentum", Tensor::new(1.5), ErrorKind::Value, "momentum"),
    ] {
        let mut state = good.clone();
        state.insert(name, value);
        assert_refused(optimizer.load_state_dict(&state), kind, &[words]);
    }
    assert_eq!(optimizer.state_dict(), before);

    let mut amsgrad = Adam::new_with(&parameters, AdamOptions::new(LR).amsgrad(true))?;
    assert_refused(amsgrad.load_state_dict(&good), ErrorKind::Value, &["missing: state.0.max_exp_avg_sq"]);
    Ok(())
}

#[test]
fn the_state_of_another_kind_is_refused_by_name() -> Result<()> {
    let parameters = [leaf([1.0, 2.0]), leaf(3.0)];
    let state = stepped_adam(&parameters)?.state_dict();
    for (result, name) in [
        (AdamW::new(&parameters, LR)?.load_state_dict(&state), "AdamW"),
        (Lbfgs::new(&parameters, LR)?.load_state_dict(&state), "Lbfgs"),
        (Plateau::new(LR)?.load_state_dict(&state), "Plateau"),
        (MovingAverage::new(&parameters, 0.5)?.load_state_dict(&state), "MovingAverage"),
    ] {
        assert_refused(result, ErrorKind::Value, &[&format!("saved by Adam, not by {name}")]);
    }
    Ok(())
}

#[test]
fn moments_are_cast_to_the_precision_of_the_parameters() -> Result<()> {
    let state = stepped_adam(&[leaf([1.0, 2.0]), leaf(3.0)])?.state_dict();
    let mut optimizer = Adam::new([Tensor::zeros([2], DType::BF16)?, Tensor::new(0.0f32)], LR)?;
    optimizer.load_state_dict(&state)?;
    assert_eq!(optimizer.state_dict().get("state.0.exp_avg"), Some(&Tensor::new([0.1f32; 2])));
    Ok(())
}
