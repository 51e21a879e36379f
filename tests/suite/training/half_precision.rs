//! Small changes to 16-bit parameters, gradients and running statistics add up.

use crate::support::{assert_close, assert_values};
use optim::*;
use wengert::prelude::*;

const HALVES: [DType; 2] = [DType::BF16, DType::F16];

struct Plain(f64);

impl Rule for Plain {
    const NAME: &str = "Plain";

    fn lr(&self) -> f64 {
        self.0
    }

    fn update(&self, update: &Update) -> Result<()> {
        update.parameter().sub_(update.gradient()?.mul(update.lr())?).map(drop)
    }
}

type Maker = fn(&Tensor) -> Result<Box<dyn Optimizer>>;

/// Each of their steps is far below the last place of a 16-bit 1.
const OPTIMIZERS: [Maker; 7] = [
    |x| Ok(Box::new(Sgd::new_with([x], SgdOptions::new(5e-5).momentum(0.5))?)),
    |x| Ok(Box::new(Adam::new([x], 1e-4)?)),
    |x| Ok(Box::new(AdamW::new_with([x], AdamWOptions::new(5e-5).weight_decay(1.0))?)),
    |x| Ok(Box::new(RmsProp::new_with([x], RmsPropOptions::new(1e-4).alpha(0.0))?)),
    |x| Ok(Box::new(Adagrad::new_with([x], AdagradOptions::new(1e-2).initial_accumulator_value(1e4))?)),
    |x| Ok(Box::new(Lbfgs::new_with([x], LbfgsOptions::new(1e-4).max_iter(1))?)),
    |x| Ok(Box::new(Stepper::new_with([x], Plain(1e-4))?)),
];

fn ones(dtype: DType) -> Result<Tensor> {
    Ok(Tensor::ones([3], dtype)?.with_grad())
}

/// Steps with a gradient of one in each element.
fn descend(optimizer: &mut dyn Optimizer, x: &Tensor, steps: usize) -> Result<()> {
    let mut closure = || x.to(DType::F32)?.sum(..).and_then(|loss| loss.backward().map(|()| loss));
    (0..steps).try_for_each(|_| optimizer.step_with_closure(&mut closure).map(drop))
}

#[test]
fn a_parameter_goes_where_it_would_in_f32() -> Result<()> {
    for (make, dtype) in OPTIMIZERS.into_iter().flat_map(|make| HALVES.map(|dtype| (make, dtype))) {
        let (half, single) = (ones(dtype)?, ones(DType::F32)?);
        descend(&mut *make(&half)?, &half, 500)?;
        descend(&mut *make(&single)?, &single, 500)?;
        assert!(single.max(..)?.item::<f32>()? < 0.96);
        assert_eq!(half, single.to(dtype)?);
    }
    Ok(())
}

#[test]
fn a_run_that_is_resumed_equals_an_unbroken_one() -> Result<()> {
    for make in OPTIMIZERS {
        let unbroken = ones(DType::BF16)?;
        descend(&mut *make(&unbroken)?, &unbroken, 100)?;

        let mut x = ones(DType::BF16)?;
        let mut state = make(&x)?.state_dict();
        for _ in 0..10 {
            x = x.detach().copy()?.with_grad();
            let mut optimizer = make(&x)?;
            optimizer.load_state_dict(&state)?;
            descend(&mut *optimizer, &x, 10)?;
            state = optimizer.state_dict();
        }
        assert_eq!(x, unbroken);
    }
    Ok(())
}

#[test]
fn a_write_to_the_parameter_overrides_its_master_copy() -> Result<()> {
    let x = ones(DType::BF16)?;
    let mut optimizer = Sgd::new([&x], 1e-3)?;
    descend(&mut optimizer, &x, 1)?;
    no_grad(|| x.index_put_(s![0], 0.25))?;
    descend(&mut optimizer, &x, 1)?;
    assert_close(optimizer.state_dict().get("master.0").unwrap(), &Tensor::new([0.249, 0.998, 0.998]), 1e-6);
    assert_eq!(x, Tensor::new([0.249, 0.998, 0.998]).to(DType::BF16)?);
    Ok(())
}

#[test]
fn a_state_loads_into_a_run_in_another_dtype() -> Result<()> {
    let (half, single) = (ones(DType::BF16)?, ones(DType::F32)?);
    let (mut of_half, mut of_single) = (Adam::new([&half], 1e-4)?, Adam::new([&single], 1e-4)?);
    descend(&mut of_half, &half, 2)?;
    of_single.load_state_dict(&of_half.state_dict())?;
    assert_values(of_single.state_dict().get("format.Adam").unwrap(), 1);
    of_half.load_state_dict(&of_single.state_dict())?;
    descend(&mut of_half, &half, 1)?;
    assert_values(of_half.state_dict().get("state.0.step").unwrap(), 3);
    Ok(())
}

#[test]
fn gradients_add_up_within_a_pass_and_between_passes() -> Result<()> {
    for dtype in HALVES {
        let x = ones(dtype)?;
        (0..4096).try_for_each(|_| x.mul(1)?.sum(..)?.backward())?;
        assert_eq!(x.grad(), Some(x.full_like(4096)?));

        let (recorded, options) = (ones(dtype)?, BackwardOptions::new().create_graph(true));
        (0..4096).try_for_each(|_| recorded.square()?.sum(..)?.backward_with(options.clone()))?;
        assert_eq!(recorded.grad(), Some(x.full_like(8192)?));

        // What a write to the gradient leaves is what later passes add to.
        x.grad().unwrap().zero_()?;
        let uses = (0..4096).map(|_| x.mul(1)).collect::<Result<Vec<_>>>()?;
        Tensor::stack(uses, 0)?.sum(..)?.backward()?;
        assert_eq!(x.grad(), Some(x.full_like(4096)?));
    }
    Ok(())
}

#[test]
fn running_statistics_reach_those_of_the_data_also_when_resumed() -> Result<()> {
    let new = |dtype| {
        let mut norm = nn::BatchNorm1d::new_with(1, nn::BatchNormOptions::new().momentum(0.002))?;
        norm.to(dtype).map(|()| norm)
    };
    for dtype in HALVES {
        let (batch, mut norm) = (Tensor::new([[99.0], [101.0]]).to(dtype)?, new(dtype)?);
        for _ in 0..1000 {
            let state = norm.state_dict();
            norm = new(dtype)?;
            norm.load_state_dict(&state)?;
            (0..5).try_for_each(|_| norm.forward(&batch).map(drop))?;
        }
        assert_eq!(norm.running_mean(), Some(&Tensor::new([100]).to(dtype)?));
        assert_eq!(norm.running_var(), Some(&Tensor::new([2]).to(dtype)?));
    }
    Ok(())
}

#[test]
fn threads_lose_no_update_of_running_statistics() -> Result<()> {
    let mut norm = nn::BatchNorm1d::new_with(1, nn::BatchNormOptions::new().momentum(1e-3))?;
    norm.to(DType::BF16)?;
    let (serial, batch) = (norm.deep_copy()?, Tensor::new([[9.0], [11.0]]).to(DType::BF16)?);
    (0..1000).try_for_each(|_| serial.forward(&batch).map(drop))?;
    wengert::par_map(0..1000, |_| norm.forward(&batch))?;
    assert_eq!(norm.state_dict(), serial.state_dict());
    Ok(())
}
