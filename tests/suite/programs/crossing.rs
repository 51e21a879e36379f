//! Random nestings of the transforms and of the other features around random programs. Each has a plain eager twin,
//! whose values and gradients it must have.

use super::machine::Machine;
use crate::support::{difference, normal_leaf};
use rand::prelude::*;
use wengert::ErrorKind;
use wengert::autograd::{Context, Function, checkpoint, jvp, value_and_grad, vjp};
use wengert::prelude::*;

/// A `[3, 4]` and a `[2, 3, 2]` tensor. Every expression maps a pair to a pair, so that any two compose.
type Pair = Vec<Tensor>;

#[derive(Clone, Debug)]
enum Expression {
    /// Views and writes, by their seed.
    Program(u64),
    /// A matrix product in `bf16`.
    Autocast,
    /// Rows of a table with sparse gradients.
    Lookup,
    /// A hook that replaces a gradient with a copy.
    Hook,
    Then(Box<Self>, Box<Self>),
    Under(Feature, Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    Grad,
    Jvp,
    Vmap,
    Compile,
    Checkpoint,
    Custom,
    Threads,
}

impl Expression {
    /// A random expression that the manual allows inside the `outer` features.
    fn draw(rng: &mut SmallRng, outer: &[Feature]) -> Self {
        use Feature::*;
        let is_inside = |feature| outer.contains(&feature);
        match rng.random_range(0..if outer.len() < 4 { 20 } else { 6 }) {
            0 => Self::Autocast,
            // A custom function may not capture a tracked tensor, and a sample has no hooks.
            1 if !is_inside(Custom) => Self::Lookup,
            2 if !is_inside(Vmap) => Self::Hook,
            1..6 => Self::Program(rng.random()),
            6..9 => Self::Then(Self::draw(rng, outer).into(), Self::draw(rng, outer).into()),
            _ => {
                let feature = *[Grad, Jvp, Vmap, Compile, Checkpoint, Custom, Threads].choose(rng).unwrap();
                Self::Under(feature, Self::draw(rng, &[outer, &[feature]].concat()).into())
            }
        }
    }

    /// The result with every feature at work.
    fn featured(&self, x: &Pair, table: &nn::Embedding) -> Result<Pair> {
        let (feature, inner) = match self {
            Self::Autocast => return with_product(x, |a| autocast(DType::BF16, || a.t()?.matmul(a))),
            Self::Hook => {
                let x = each(x, Tensor::sin)?;
                if x[0].requires_grad() {
                    x[0].register_hook(|gradient| gradient.copy().map(Some))?;
                }
                return Ok(x);
            }
            Self::Then(first, second) => return second.featured(&first.featured(x, table)?, table),
            Self::Under(feature, inner) => (feature, inner),
            _ => return self.plain(x, table),
        };
        let function = |x: &Pair| inner.featured(x, table);
        match feature {
            Feature::Grad => nudged(x, &value_and_grad(|x| loss(&function(x)?), x)?.1),
            Feature::Jvp => nudged(x, &jvp(function, x, &each(x, Tensor::cos)?)?.1),
            Feature::Vmap => {
                let batch = each(x, |x| Tensor::stack([x.clone(), x.sin()?], 0))?;
                each(&wengert::vmap(function, &batch)?, |results| results.mean(0))
            }
            Feature::Compile => {
                let compiled = wengert::compile(function);
                compiled.call(&each(x, Tensor::cos)?).and_then(|_| compiled.call(x))
            }
            Feature::Checkpoint => checkpoint(|x| function(&x.to_vec()), x),
            Feature::Custom => Opaque((**inner).clone(), table.clone()).apply(x),
            Feature::Threads => mean(wengert::par_map([x.clone(), each(x, Tensor::sin)?], |x| function(&x))?),
        }
    }

    /// The same result by eager ops and reverse mode alone.
    fn plain(&self, x: &Pair, table: &nn::Embedding) -> Result<Pair> {
        let recorded = || GradOptions::new().create_graph(true).allow_unused(true);
        let (feature, inner) = match self {
            Self::Program(seed) => {
                let shift = loss(&Machine::outputs(*seed, x)?)?.mul(0.2)?;
                return each(x, |x| x.add(&shift)?.sin());
            }
            Self::Autocast => return with_product(x, |a| a.t()?.to(DType::BF16)?.matmul(a.to(DType::BF16)?)),
            Self::Lookup => {
                let rows = table.forward(&Tensor::new([4, 1, 4]))?;
                return Ok(vec![x[0].mul(rows)?.sin()?, x[1].copy()?]);
            }
            Self::Hook => return each(x, Tensor::sin),
            Self::Then(first, second) => return second.plain(&first.plain(x, table)?, table),
            Self::Under(feature, inner) => (feature, inner),
        };
        let own = each(x, Tensor::copy)?;
        match feature {
            Feature::Grad => nudged(x, &grad_with([loss(&inner.plain(&own, table)?)?], &own, recorded())?),
            Feature::Jvp => {
                // The product with the Jacobian is the gradient of the product with its transpose.
                let results = inner.plain(&own, table)?;
                let seeds = each(&results, |result| Ok(result.detach().zeros_like()?.with_grad()))?;
                let pulled = grad_with(&results, &own, recorded().gradients(&seeds))?;
                nudged(x, &grad_with(pulled, &seeds, recorded().gradients(each(x, Tensor::cos)?))?)
            }
            Feature::Vmap | Feature::Threads => {
                mean(vec![inner.plain(x, table)?, inner.plain(&each(x, Tensor::sin)?, table)?])
            }
            Feature::Compile | Feature::Checkpoint | Feature::Custom => inner.plain(x, table),
        }
    }
}

/// An expression as a custom function, whose backward runs it again.
struct Opaque(Expression, nn::Embedding);

impl Function for Opaque {
    fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Pair> {
        inputs.iter().for_each(|input| context.save(input));
        self.0.featured(&inputs.to_vec(), &self.1)
    }

    fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        let inputs = vec![context.saved(0)?, context.saved(1)?];
        let (_, pulled) = vjp(|x| self.0.featured(x, &self.1), &inputs, &gradients.to_vec())?;
        Ok(pulled.into_iter().map(Some).collect())
    }
}

fn each(tensors: &[Tensor], function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Pair> {
    tensors.iter().map(function).collect()
}

fn loss(tensors: &[Tensor]) -> Result<Tensor> {
    Tensor::sum_of(each(tensors, |x| x.sin()?.sum(..))?)
}

fn nudged(x: &Pair, direction: &Pair) -> Result<Pair> {
    x.iter().zip(direction).map(|(x, direction)| x.add(direction.mul(0.1)?.tanh()?)).collect()
}

fn mean(pairs: Vec<Pair>) -> Result<Pair> {
    (0..2).map(|item| Tensor::mean_of(pairs.iter().map(|pair| &pair[item]))).collect()
}

fn with_product(x: &Pair, square: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Pair> {
    let product = square(&x[0].to(DType::F32)?)?.to(DType::F64)?;
    Ok(vec![x[0].add(product.narrow(0, 0, 3)?.mul(0.01)?)?, x[1].copy()?])
}

/// The results of `expression`, and the gradients that `backward` stores for the inputs and the table.
fn outcome(expression: &Expression, is_plain: bool) -> Result<Vec<Tensor>> {
    let inputs = vec![normal_leaf([3, 4], 0), normal_leaf([2, 3, 2], 1)];
    let table = nn::Embedding::new_with(5, 4, nn::EmbeddingOptions::new().sparse(!is_plain))?;
    let table = table.with_parameters([normal_leaf([5, 4], 2)])?;
    let results = if is_plain { expression.plain(&inputs, &table) } else { expression.featured(&inputs, &table) }?;
    loss(&results)?.backward()?;
    let leaves = [inputs, table.parameters()].concat();
    Ok([results, each(&leaves, |leaf| leaf.grad().map_or_else(|| leaf.zeros_like(), Ok))?].concat())
}

fn check(expression: &Expression) -> Result<()> {
    // A sum in another order can round to another `bf16`.
    let tolerance = if format!("{expression:?}").contains("Autocast") { 1e-2 } else { 1e-9 };
    let (featured, plain) = (outcome(expression, false)?, outcome(expression, true)?);
    let differences = featured.iter().zip(&plain).map(|(featured, plain)| difference(featured, plain, tolerance));
    match differences.enumerate().find_map(|(item, difference)| Some((item, difference?))) {
        Some((item, difference)) => Err(Error::new(ErrorKind::Other, format!("item {item}: {difference}"))),
        None => Ok(()),
    }
}

/// `CROSSINGS=from..to` in the environment runs other seeds.
#[test]
fn features_in_any_nesting_give_what_eager_code_gives() {
    let range = std::env::var("CROSSINGS").unwrap_or("0..150".into());
    let (from, to) = range.split_once("..").unwrap();
    let mut failures = Vec::new();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let expression = Expression::draw(&mut SmallRng::seed_from_u64(seed), &[]);
        let outcome = std::panic::catch_unwind(|| check(&expression).map_err(|error| error.to_string()));
        if let Err(why) = outcome.unwrap_or_else(|panic| Err(crate::support::panic_message(panic))) {
            failures.push((format!("{expression:?}"), seed, why));
        }
    }
    failures.sort_by_key(|(expression, ..)| expression.len());
    let lines = failures.iter().take(40).map(|(expression, seed, why)| format!("{seed}: {expression}: {why}"));
    assert!(failures.is_empty(), "{} failed. The shortest:\n{}", failures.len(), Vec::from_iter(lines).join("\n"));
}
