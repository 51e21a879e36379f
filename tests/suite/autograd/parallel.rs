//! `par_map`, and results that must not depend on which threads did the work.

use crate::support::*;
use rayon::prelude::*;
use std::collections::HashSet;
use wengert::autograd::is_grad_enabled;
use wengert::prelude::*;
use wengert::{ErrorKind, Generator, autocast_dtype, par_map};

fn on_threads<T: Send>(threads: usize, body: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body)
}

fn modes() -> (bool, Option<DType>) {
    (is_grad_enabled(), autocast_dtype())
}

/// The modes of a job that takes long enough for its caller to steal others meanwhile.
fn slow_modes(_: usize) -> Result<(bool, Option<DType>)> {
    Tensor::ones([64, 64], DType::F32)?.sin().map(|_| modes())
}

#[test]
fn each_job_has_the_modes_of_its_caller() -> Result<()> {
    let job = |_| {
        let outer = modes();
        let inner = no_grad(|| autocast(DType::BF16, || par_map(0..16, slow_modes)))?;
        assert_eq!(inner, [(false, Some(DType::BF16)); 16]);
        Ok([outer, modes()])
    };
    let expected = vec![[(true, None); 2]; 500];
    assert_eq!(on_threads(4, || par_map(0..500, job))?, expected);
    // Nor do the modes around a `par_map` reach rayon's own jobs.
    assert_eq!(on_threads(4, || (0..500).into_par_iter().map(job).collect::<Result<Vec<_>>>())?, expected);
    Ok(())
}

#[test]
fn jobs_are_shielded_from_a_scope_around_a_plain_par_iter() -> Result<()> {
    let job = |_| {
        let own = modes();
        no_grad(|| (0..16).into_par_iter().map(slow_modes).collect::<Result<Vec<_>>>()).map(|_| own)
    };
    assert_eq!(on_threads(4, || par_map(0..500, job))?, [(true, None); 500]);
    Ok(())
}

#[test]
fn plain_no_grad_works_on_a_worker() {
    let x = leaf(1);
    let tracked = |_| [no_grad(|| x.sin()), x.sin()].map(|y| y.unwrap().requires_grad());
    assert_eq!(on_threads(4, || (0..100).into_par_iter().map(tracked).collect::<Vec<_>>()), [[false, true]; 100]);
}

#[test]
fn one_seed_gives_the_same_draws_on_any_number_of_threads() -> Result<()> {
    let draws = |threads| {
        let draw = || par_map(0..40, |_| Tensor::rand((), DType::F64)?.item::<f64>().map(f64::to_bits));
        on_threads(threads, || Generator::new(3).scope(|| Ok::<_, Error>([draw()?, draw()?].concat())))
    };
    assert_eq!(draws(1)?, draws(4)?);
    assert_eq!(HashSet::<u64>::from_iter(draws(2)?).len(), 80);
    Ok(())
}

#[test]
fn the_error_is_that_of_the_first_item_that_fails() {
    let x = Tensor::new([1, 2, 3]);
    assert_refused(on_threads(4, || par_map(0..50, |row| x.select(0, row))), ErrorKind::Index, &["index 3 "]);
}

#[test]
fn jobs_can_be_traced_and_gradchecked() -> Result<()> {
    let (x, calls) = (normal_leaf([3, 2], 0), Tensor::new(0));
    let function = |t: &[Tensor]| Tensor::stack(par_map(t[0].unbind(0)?, |row| calls.add_(1).and(row.sin()))?, 0);
    gradcheck(function, [&x])?;
    let graph = Graph::trace(function, [("x", &x)])?;
    assert_values(&calls, 0);
    assert_eq!(graph.forward(&x.neg()?)?, x.neg()?.sin()?);
    Ok(())
}

#[test]
fn the_bits_of_a_gradient_do_not_depend_on_the_threads_of_the_forward_pass() -> Result<()> {
    let (model, shards) = (nn::Linear::new(16, 16)?, Tensor::randn([12, 8, 16], DType::F32)?.unbind(0)?);
    let loss = |x: &Tensor| model.forward(&model.forward(x)?.tanh()?)?.mul(model.weight().select(0, 0)?)?.sum(..);
    let gradients = |losses: Vec<Tensor>| grad(&Tensor::stack(losses, 0)?.sum(..)?, model.parameters());
    let expected = gradients(shards.iter().map(loss).collect::<Result<_>>()?)?;

    let mut backwards: Vec<_> = shards.iter().rev().map(loss).collect::<Result<_>>()?;
    backwards.reverse();
    assert_eq!(gradients(backwards)?, expected);
    for threads in 2..30 {
        let losses = on_threads(threads % 4 + 1, || shards.par_iter().map(loss).collect::<Result<_>>())?;
        assert_eq!(gradients(losses)?, expected);
    }
    Ok(())
}

#[test]
fn scopes_of_one_generator_never_repeat_a_draw() -> Result<()> {
    let draw = || Tensor::rand((), DType::F64)?.item::<f64>().map(f64::to_bits);
    let in_a_row: Vec<_> = Generator::new(7).scope(|| (0..200).map(|_| draw()).collect::<Result<_>>())?;

    let generator = Generator::new(7);
    let nested = generator.scope(|| Ok::<_, Error>([draw()?, generator.scope(draw)?, draw()?]))?;
    assert_eq!(nested, in_a_row[..3]);
    let at_once: HashSet<_> =
        on_threads(4, || (3..200).into_par_iter().map(|_| generator.scope(draw)).collect::<Result<_>>())?;
    assert_eq!(at_once, in_a_row[3..].iter().copied().collect());
    Ok(())
}
