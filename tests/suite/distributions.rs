//! Probability distributions. Seeded samples are held to the formulas, within five standard errors.

use crate::support::assert_refused;
use wengert::ErrorKind;
use wengert::distributions::*;
use wengert::prelude::*;

const DRAWS: usize = 20_000;

/// Makes a distribution from a parameter near `[0.6, 2.5]`.
type Maker = fn(&Tensor) -> Result<Box<dyn Distribution>>;

fn boxed(distribution: impl Distribution) -> Result<Box<dyn Distribution>> {
    Ok(Box::new(distribution))
}

fn continuous() -> Vec<Maker> {
    vec![
        |p| boxed(Normal::new(p.neg()?, p)?),
        |p| boxed(LogNormal::new(p, p.div(8)?)?),
        |p| boxed(Laplace::new(p, p)?),
        |p| boxed(Gumbel::new(1, p)?),
        |p| boxed(Exponential::new(p)?),
        |p| boxed(Uniform::new(p.neg()?, p.square()?)?),
        |p| boxed(Gamma::new(p, p.add(1)?)?),
        |p| boxed(Gamma::new(p.mul(300)?, 100)?),
        |p| boxed(Beta::new(p, 1.5)?),
        |p| boxed(Dirichlet::new(Tensor::cat([p, &p.sum(keep(0))?], 0)?)?),
        |p| boxed(StudentT::new(p.add(9)?, p, p)?),
        |p| boxed(Independent::new(Normal::new(p, p)?, 1)?),
        #[cfg(feature = "linalg")]
        |p| boxed(MultivariateNormal::new(p, p.outer(p)?.add(p.diag()?)?)?),
    ]
}

const DISCRETE: [Maker; 6] = [
    |p| boxed(Bernoulli::from_logits(p)?),
    |p| boxed(Binomial::from_probs(Tensor::new([7, 40]), p.div(4)?)?),
    |p| boxed(Poisson::new(p.square()?)?),
    |p| boxed(NegativeBinomial::from_logits(p, p.sub(2)?)?),
    |p| boxed(Categorical::from_logits(p.outer(Tensor::new([1.0, 0.0, 0.5]))?)?),
    |p| boxed(MixtureSameFamily::new(Categorical::from_probs(p)?, Normal::new(p.outer(p)?, p)?)?),
];

fn parameter() -> Tensor {
    manual_seed(0);
    Tensor::new([0.6, 2.5]).with_grad()
}

/// Asserts that the mean of `samples` along the first dim is `expected`.
#[track_caller]
fn assert_mean(samples: Tensor, expected: Tensor, about: &dyn Distribution) -> Result<()> {
    let (std, mean) = samples.detach().std_mean(0)?;
    assert_eq!(mean.shape(), expected.shape(), "{about:?}");
    let allowed = std.mul(5.0 / (samples.size(0)? as f64).sqrt())?.add(1e-9)?;
    assert!(
        mean.sub(&expected)?.abs()?.le(allowed)?.all(..)?.item::<bool>()?,
        "{mean} is not {expected} for {about:?}"
    );
    Ok(())
}

/// `None` if the distribution says that it has no such formula.
fn if_known(result: Result<Tensor>) -> Option<Tensor> {
    let is_lacking = |error: &Error| ["has no `", "no formula"].iter().any(|words| error.to_string().contains(words));
    result.inspect_err(|error| assert!(is_lacking(error), "{error}")).ok()
}

#[test]
fn samples_have_the_moments_the_entropy_and_the_divergence_of_the_formulas() -> Result<()> {
    let cauchy: Maker = |p| boxed(Cauchy::new(p, p)?);
    for make in continuous().into_iter().chain(DISCRETE).chain([cauchy]) {
        let (p, q) = (make(&parameter())?, make(&parameter().mul(1.1)?)?);
        let x = p.sample_n(&[DRAWS])?;
        assert!(!x.requires_grad());
        assert_eq!(x.shape(), [&[DRAWS], p.batch_shape(), p.event_shape()].concat());
        assert_eq!(p.sample_n(&[0, 3])?.shape()[..2], [0, 3]);
        if let Some(mean) = if_known(p.mean()).filter(|mean| mean == mean) {
            assert_mean(x.sub(&mean)?.square()?, p.variance()?, &*p)?;
            assert_mean(x.clone(), mean, &*p)?;
        }
        if let Some(entropy) = if_known(p.entropy()) {
            assert_mean(p.log_prob(&x)?.neg()?, entropy, &*p)?;
        }
        if let Some(divergence) = if_known(kl_divergence(&*p, &*q)) {
            assert_mean(p.log_prob(&x)?.sub(q.log_prob(&x)?)?, divergence, &*p)?;
        }
        if let Some(cdf) = if_known(p.cdf(&x)) {
            assert_mean(cdf.lt(0.2)?.to(DType::F64)?, Tensor::full(p.batch_shape(), 0.2, DType::F64)?, &*p)?;
        }
    }
    Ok(())
}

#[test]
fn the_gradients_of_samples_average_to_those_of_the_moments() -> Result<()> {
    for make in continuous() {
        let p = parameter();
        let weighted = |x: Tensor| x.mul(Tensor::arange(1..x.size(-1)? + 1, DType::F64)?)?.sum(..);
        let estimate = |_| grad(&weighted(make(&p)?.rsample_n(&[500])?.square()?.mean(0)?)?, [&p]);
        let estimates = (0..30).map(estimate).collect::<Result<Vec<_>>>()?.concat();
        let exact = make(&p)?;
        let expected = grad(&weighted(exact.variance()?.add(exact.mean()?.square()?)?)?, [&p])?.remove(0);
        assert_mean(Tensor::stack(estimates, 0)?, expected, &*exact)?;
    }
    Ok(())
}

#[test]
fn a_gamma_sample_has_a_tangent_and_refuses_a_second_derivative() -> Result<()> {
    let (p, draw) = (parameter(), |p: &Tensor| wengert::Generator::new(3).scope(|| Gamma::new(p, 1)?.rsample()));
    let slope = grad_with([draw(&p)?.sum(..)?], [&p], GradOptions::new().create_graph(true))?.remove(0);
    assert_close!(wengert::autograd::jvp(draw, &p, &p.ones_like()?)?.1, slope);
    assert_refused(grad(&slope.sum(..)?, [&p]), ErrorKind::Autograd, &["second derivative"]);
    Ok(())
}

#[test]
fn the_score_of_a_discrete_sample_averages_to_zero() -> Result<()> {
    for make in DISCRETE {
        let p = parameter();
        let score = |_| make(&p).and_then(|it| grad(&it.log_prob(&it.sample_n(&[500])?)?.mean(..)?, [&p]));
        let scores = (0..30).map(score).collect::<Result<Vec<_>>>()?.concat();
        assert_mean(Tensor::stack(scores, 0)?, p.zeros_like()?, &*make(&p)?)?;
        assert!(make(&p)?.rsample().is_err());
    }
    Ok(())
}

#[test]
fn extreme_parameters_give_finite_values_and_gradients() -> Result<()> {
    let cases: [(Maker, [f32; 3]); 9] = [
        (|p| boxed(Bernoulli::from_logits(p)?), [-1e4, 200.0, f32::INFINITY]),
        (|p| boxed(Bernoulli::from_probs(p)?), [0.0, 1e-30, 1.0]),
        (|p| boxed(Binomial::from_logits(9, p)?), [-1e4, 0.0, 1e4]),
        (|p| boxed(Categorical::from_logits(p)?), [f32::NEG_INFINITY, -1e4, 1e4]),
        (|p| boxed(Categorical::from_probs(p)?), [0.0, 0.0, 2.0]),
        (|p| boxed(Poisson::new(p)?), [0.0, 1e-20, 1e7]),
        (|p| boxed(Gamma::new(p, 1)?), [1e-4, 1.0, 1e7]),
        (|p| boxed(Beta::new(p, p)?), [1e-4, 1.0, 1e7]),
        (|p| boxed(Dirichlet::new(p)?), [1e-4; 3]),
    ];
    manual_seed(0);
    for (make, values) in cases {
        let p = Tensor::new(values).with_grad();
        let it = make(&p)?;
        let results =
            [it.log_prob(&it.sample_n(&[50])?).map(Some)?, if_known(it.entropy()), if_known(kl_divergence(&*it, &*it))];
        let total = results.iter().flatten().map(|result| result.sum(..)).sum::<Result<Tensor>>()?;
        assert_eq!(total.dtype(), DType::F32);
        assert!(grad(&total, [&p])?[0].add(&total)?.isfinite()?.all(..)?.item::<bool>()?, "{it:?}");
    }
    Ok(())
}

#[test]
fn transforms_give_the_densities_of_the_families_that_they_make() -> Result<()> {
    let p = parameter();
    let (standard, x) = (|| Normal::new(p.zeros_like()?, 1), Tensor::new([[0.3, 4.0], [1.0, 0.01]]));
    let shifted = TransformedDistribution::new(standard()?, AffineTransform::new(0.1, p.neg()?)?)?;
    assert_close!(
        TransformedDistribution::new(shifted, ExpTransform)?.log_prob(&x)?,
        LogNormal::new(0.1, &p)?.log_prob(&x)?
    );

    let squashed = TransformedDistribution::new(Independent::new(standard()?, 1)?, TanhTransform)?;
    let (action, log_prob) = squashed.rsample_with_log_prob()?;
    let by_hand = standard()?.log_prob(&action.atanh()?)?.sub(action.square()?.neg()?.log1p()?)?.sum(-1)?;
    assert_close!(log_prob, by_hand);
    assert_close!(squashed.log_prob(&action)?, by_hand);
    assert!(squashed.log_prob(&Tensor::new([1.0, -1.0]))?.isfinite()?.item::<bool>()?);
    Ok(())
}

#[test]
fn densities_work_under_the_transforms_and_numbers_keep_their_precision() -> Result<()> {
    let (p, x) = (parameter(), Tensor::new([0.25, 1.5]));
    let density = |p: &Tensor| Gamma::new(p, 0.1)?.log_prob(&x)?.add(Normal::new(0.1, p)?.log_prob(&x)?);
    let expected = density(&p.unsqueeze(1)?)?;
    assert_close!(wengert::vmap(density, &p)?, expected);
    assert_close!(wengert::compile(density).call(&p.unsqueeze(1)?)?, expected);
    assert_eq!(Normal::new(0.1, &p)?.mean()?, Tensor::new([0.1, 0.1]));
    let far = TransformedDistribution::new(Normal::new(0, 1)?, AffineTransform::new(Tensor::new(1e9), 1)?)?;
    assert_close!(far.sample_n(&[1000])?.std(0)?, Tensor::new(1.0), atol = 0.2);
    Ok(())
}

#[test]
fn bad_parameters_and_values_are_refused() -> Result<()> {
    let (value, three) = (ErrorKind::Value, Tensor::ones(3, DType::F32)?);
    assert_refused(Normal::new(0, Tensor::new([1.0, 0.0])), value, &["Normal", "`scale`"]);
    assert_refused(Laplace::new(f64::NAN, 1), value, &["`loc`"]);
    assert_refused(Uniform::new(1, 1), value, &["`low`"]);
    assert_refused(Beta::new(1, -1), value, &["Beta", "concentration"]);
    assert_refused(Binomial::from_probs(2.5, 0.5), value, &["`total_count`"]);
    assert_refused(Categorical::from_logits(three.mul(f64::NEG_INFINITY)?), value, &["`logits`"]);
    assert_refused(Categorical::from_logits(Tensor::new([0.0, f64::NAN])), value, &["`logits`"]);
    assert_refused(Categorical::from_probs(Tensor::new(1.0)), ErrorKind::Shape, &["last dim"]);
    assert_refused(Categorical::from_probs(&three)?.log_prob(&Tensor::new(3)), value, &["classes"]);
    assert_refused(Poisson::new(1)?.log_prob(&Tensor::new(0.5)), value, &["whole number"]);
    assert_refused(Dirichlet::new(&three)?.log_prob(&three), value, &["sum to 1"]);
    assert_refused(Normal::new(&three, 1)?.log_prob(&Tensor::new([1, 2])), ErrorKind::Shape, &["[2]", "[3]"]);
    assert_refused(kl_divergence(&Normal::new(0, 1)?, &Laplace::new(0, 1)?), value, &["estimate"]);
    let wider = TransformedDistribution::new(Normal::new(0, 1)?, AffineTransform::new(&three, 1)?);
    assert_refused(wider, ErrorKind::Shape, &["expand"]);
    Ok(())
}

#[test]
fn a_bad_parameter_names_the_family_and_the_callers_line_in_a_compiled_function_too() -> Result<()> {
    let entropy = |loc: &Tensor| Normal::new(loc, 1)?.entropy();
    let (compiled, bad) = (wengert::compile(entropy), Tensor::new([f32::NAN]));
    compiled.call(&Tensor::new([0f32]))?;
    assert_refused(compiled.call(&bad), ErrorKind::Value, &["Normal", "`loc`", "distributions.rs"]);
    assert_eq!(entropy(&bad).unwrap_err().location().map(|location| location.file()), Some(file!()));
    Ok(())
}
