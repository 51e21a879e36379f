//! Files that Wengert itself wrote, in each version of its formats. Every later release must load them, so those in
//! `tests/fixtures/released` are never written again. A new version of a format adds a file beside them.

use super::*;
use optim::*;

fn released(name: &str) -> PathBuf {
    fixture("released").join(name)
}

/// Everything that has a state of its own. Each optimizer has its own copy of a model.
struct Run {
    trainees: Vec<(&'static str, nn::Sequential, Box<dyn Optimizer>)>,
    average: MovingAverage,
    plateau: Plateau,
    scaler: GradScaler,
}

fn model() -> Result<nn::Sequential> {
    let weight = Tensor::new([[0.5f32, -1.0, 0.25], [2.0, 0.125, -0.75]]).with_grad();
    Ok(nn::Sequential::new().then(nn::BatchNorm1d::new(3)?).then(nn::Linear::from_tensors(&weight, None)?))
}

fn inputs() -> Tensor {
    Tensor::new([[1f32, 2.0, -1.0], [0.5, -3.0, 4.0], [2.0, 0.0, 1.5]])
}

type Make = fn(Vec<Tensor>) -> Result<Box<dyn Optimizer>>;

/// Those of `run.safetensors`.
const FIRST_OPTIMIZERS: &[(&str, Make)] = &[
    ("sgd", |x| Ok(Box::new(Sgd::new_with(x, SgdOptions::new(0.01).momentum(0.9))?))),
    ("adam", |x| Ok(Box::new(Adam::new_with(x, AdamOptions::new(0.1).amsgrad(true))?))),
    ("adamw", |x| Ok(Box::new(AdamW::new(x, 0.1)?))),
    ("adagrad", |x| Ok(Box::new(Adagrad::new(x, 0.1)?))),
    ("rmsprop", |x| Ok(Box::new(RmsProp::new_with(x, RmsPropOptions::new(0.01).centered(true).momentum(0.5))?))),
    ("lbfgs", |x| Ok(Box::new(Lbfgs::new_with(x, LbfgsOptions::new(0.1).max_iter(2))?))),
];

/// Those of `run-2.safetensors`. `Muon` takes only matrices, and the last one has two groups and a momentum that was set.
const SECOND_OPTIMIZERS: &[(&str, Make)] = &[
    ("adadelta", |x| Ok(Box::new(Adadelta::new(x, 1.0)?))),
    ("adafactor", |x| Ok(Box::new(Adafactor::new(x, 0.1)?))),
    ("muon", |x| Ok(Box::new(Muon::new(&x[2..], 0.1)?))),
    ("nadam", |x| Ok(Box::new(NAdam::new(x, 0.1)?))),
    ("radam", |x| Ok(Box::new(RAdam::new(x, 0.1)?))),
    ("sparse_adam", |x| Ok(Box::new(SparseAdam::new(x, 0.1)?))),
    ("groups", |x| {
        let mut optimizer = AdamW::new(&x[..2], 0.1)?;
        optimizer.add_group(&x[2..], AdamWOptions::new(0.01))?;
        optimizer.set_momentum(0.8)?;
        Ok(Box::new(optimizer))
    }),
];

impl Run {
    fn new(optimizers: &[(&'static str, Make)]) -> Result<Self> {
        let trainee =
            |&(name, make): &(_, Make)| model().and_then(|model| Ok((name, model.clone(), make(model.parameters())?)));
        let trainees: Vec<_> = optimizers.iter().map(trainee).collect::<Result<_>>()?;
        let average = MovingAverage::new(trainees[0].1.parameters(), 0.5)?;
        Ok(Self { trainees, average, plateau: Plateau::new(1.0)?, scaler: GradScaler::new() })
    }

    fn step(&mut self) -> Result<()> {
        let loss = |model: &nn::Sequential| model.forward(&inputs())?.sub(1)?.square()?.mean(..);
        let (_, model, optimizer) = &mut self.trainees[0];
        optimizer.zero_grad();
        self.scaler.scale(&loss(model)?)?.backward()?;
        self.scaler.step(optimizer).and_then(|_| self.scaler.update())?;
        assert_eq!(self.plateau.step(1.0), 1.0);
        for (_, model, optimizer) in &mut self.trainees[1..] {
            optimizer.step_with_closure(&mut || loss(model).and_then(|loss| loss.backward().map(|()| loss)))?;
        }
        self.average.update()
    }

    fn state(&self) -> StateDict {
        let mut state = StateDict::new();
        for (name, model, optimizer) in &self.trainees {
            state.insert_section(&format!("{name}.model"), model.state_dict());
            state.insert_section(&format!("{name}.optimizer"), optimizer.state_dict());
        }
        state.insert_section("average", self.average.state_dict());
        state.insert_section("plateau", self.plateau.state_dict());
        state.insert_section("scaler", self.scaler.state_dict());
        state
    }

    fn load(&mut self, state: &StateDict) -> Result<()> {
        for (name, model, optimizer) in &mut self.trainees {
            model.load_state_dict(&state.section(&format!("{name}.model")))?;
            optimizer.load_state_dict(&state.section(&format!("{name}.optimizer")))?;
        }
        self.average.load_state_dict(&state.section("average"))?;
        self.plateau.load_state_dict(&state.section("plateau"))?;
        self.scaler.load_state_dict(&state.section("scaler"))
    }
}

/// Each file has the state after two steps.
#[test]
fn a_checkpoint_resumes_as_if_unbroken() -> Result<()> {
    for (file, optimizers) in [("run.safetensors", FIRST_OPTIMIZERS), ("run-2.safetensors", SECOND_OPTIMIZERS)] {
        let (mut resumed, mut unbroken) = (Run::new(optimizers)?, Run::new(optimizers)?);
        resumed.load(&StateDict::load(released(file))?)?;
        resumed.step()?;
        (0..3).try_for_each(|_| unbroken.step())?;
        let state = resumed.state();
        unbroken.state().iter().for_each(|(name, tensor)| assert_close(state.get(name).unwrap(), tensor, 1e-4));
    }
    Ok(())
}

/// The file has the state of a generator with the seed 7 after one draw.
#[test]
fn a_generator_draws_on() -> Result<()> {
    let saved = StateDict::load(released("run.safetensors"))?;
    wengert::set_rng_state(saved.get("rng").unwrap())?;
    let draw = || Tensor::rand([4], DType::F64);
    assert_eq!(draw()?, wengert::Generator::new(7).scope(|| draw().and_then(|_| draw()))?);
    Ok(())
}

/// Each file has a `bf16` model and its optimizer after two steps. Version 2 has the master copies.
#[test]
fn a_checkpoint_in_16_bits_loads_whole_and_trains_on() -> Result<()> {
    for version in [1, 2] {
        let (mut model, saved) = (model()?, StateDict::load(released(&format!("bf16-{version}.safetensors")))?);
        model.to(DType::BF16)?;
        let mut optimizer = Adam::new(model.parameters(), 1.0)?;
        model.load_state_dict(&saved.section("model"))?;
        optimizer.load_state_dict(&saved.section("optimizer"))?;
        assert_eq!((model.state_dict(), optimizer.state_dict()), (saved.section("model"), saved.section("optimizer")));
        assert_eq!(saved.get("optimizer.format.Adam"), Some(&Tensor::new(version as i64)));

        for _ in 0..20 {
            optimizer.zero_grad();
            model.forward(&inputs().to(DType::BF16)?)?.sub(1)?.square()?.mean(..)?.backward()?;
            optimizer.step()?;
        }
        assert!(model.parameters()[0].ne(saved.get("model.0.weight").unwrap())?.all(..)?.item::<bool>()?);
    }
    Ok(())
}

/// The file has the state after one step on a `bf16` model.
#[test]
fn the_history_of_lbfgs_loads_whole_with_its_master_copies() -> Result<()> {
    let (mut model, saved) = (model()?, StateDict::load(released("bf16-lbfgs-2.safetensors"))?);
    model.to(DType::BF16)?;
    let mut optimizer = Lbfgs::new(model.parameters(), 1.0)?;
    model.load_state_dict(&saved.section("model"))?;
    optimizer.load_state_dict(&saved.section("optimizer"))?;
    assert_eq!(optimizer.state_dict(), saved.section("optimizer"));
    assert_eq!(saved.get("optimizer.format.Lbfgs"), Some(&Tensor::new(2i64)));
    Ok(())
}

fn parametrized() -> Result<nn::Sequential> {
    let mut model =
        (0..3).try_fold(nn::Sequential::new(), |model, _| nn::Linear::new(3, 3).map(|it| model.then(it)))?;
    nn::weight_norm(&mut model, ["0"])?;
    nn::spectral_norm(&mut model, ["1"])?;
    nn::add_lora(&mut model, ["2"], nn::LoraOptions::new(2))?;
    model.eval();
    Ok(model)
}

#[test]
fn a_model_with_parametrized_weights_gives_the_output_that_was_saved_with_it() -> Result<()> {
    let (model, saved) = (parametrized()?, StateDict::load(released("parametrized.safetensors"))?);
    model.load_state_dict(&saved.section("model"))?;
    assert_close(&model.forward(&inputs())?, saved.get("output").unwrap(), 1e-5);
    Ok(())
}

#[test]
fn tensors_of_every_dtype_load() -> Result<()> {
    assert_eq!(StateDict::load(released("dtypes.safetensors"))?, samples(Some(DType::ComplexF64))?);
    for name in ["dtypes.npz", "compressed.npz"] {
        assert_eq!(StateDict::load(released(name))?, samples(Some(DType::BF16))?);
    }
    assert_eq!(io::load_tensor(released("matrix.npy"))?, sample(DType::F32)?);
    Ok(())
}

#[test]
fn an_exported_model_runs() -> Result<()> {
    let model = model()?;
    model.eval();
    assert_close(&wengert::onnx::load(released("model.onnx"))?.forward(&inputs())?, &model.forward(&inputs())?, 1e-6);
    Ok(())
}

/// A weight that is large enough for a file of its own, and a buffer that nothing but its label tells from a bias.
#[derive(Clone, Module)]
struct Shifted {
    weight: Tensor,
    #[module(buffer)]
    shift: Tensor,
}

impl Shifted {
    fn new() -> Result<Self> {
        let shift = Tensor::arange(0..100, DType::F32)?.cos()?;
        Ok(Self { weight: Tensor::arange(0..300, DType::F32)?.sin()?.reshape([100, 3])?.with_grad(), shift })
    }
}

impl Layer for Shifted {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.linear(&self.weight)?.add(&self.shift)
    }
}

#[test]
fn an_exported_model_keeps_its_external_data_and_the_roles_of_its_tensors() -> Result<()> {
    let graph = wengert::onnx::load(released("model-2.onnx"))?;
    assert_close(&graph.forward(&inputs())?, &Shifted::new()?.forward(&inputs())?, 1e-5);
    assert_eq!((graph.parameters().len(), graph.named_buffers().len()), (1, 1));
    Ok(())
}
