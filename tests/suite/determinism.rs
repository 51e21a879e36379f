//! One seed gives the same bits, on any thread and at any thread count.

use crate::support::*;
use wengert::prelude::*;
use wengert::{Generator, manual_seed, num_threads, rng_state, set_num_threads, set_rng_state};

fn draw() -> Tensor {
    Tensor::randn([8], DType::F64).unwrap()
}

fn seeded(seed: u64) -> [Tensor; 2] {
    manual_seed(seed);
    [draw(), draw()]
}

#[test]
fn a_seed_repeats_its_draws_and_no_others() {
    let [first, second] = seeded(0);
    assert_eq!(seeded(0), [first.clone(), second.clone()]);
    assert!(first != second && !seeded(1).contains(&first) && !seeded(1).contains(&second));
}

#[test]
fn each_thread_has_its_own_generator() {
    let expected = seeded(3);
    manual_seed(3);
    let unseeded = [(); 2].map(|()| std::thread::spawn(draw).join().unwrap());
    assert!(unseeded[0] != unseeded[1] && !expected.contains(&unseeded[0]));
    assert_eq!(std::thread::spawn(|| seeded(3)).join().unwrap(), expected);
    assert_eq!(draw(), expected[0]);
}

#[test]
fn an_explicit_generator_and_a_refused_draw_leave_the_stream_alone() -> Result<()> {
    let (expected, generator) = (seeded(5), Generator::new(5));
    manual_seed(5);
    let state = rng_state();
    assert_eq!([generator.scope(draw), generator.scope(draw)], expected);
    assert!(Tensor::randn([2], DType::I32).is_err() && set_rng_state(&draw().zeros_like()?).is_err());
    assert_eq!(draw(), expected[1]);
    set_rng_state(&state)?;
    assert_eq!(draw(), expected[0]);
    Ok(())
}

/// Draws, reductions, products and gradients that are all large enough to be split among threads.
fn workload() -> Result<Vec<Tensor>> {
    manual_seed(0);
    let [x, weight] = [[701, 300], [130, 300]].map(|shape| Tensor::randn(shape, DType::F32).unwrap().with_grad());
    let (rows, classes) = (Tensor::randint(0..701, [900], DType::I64)?, Tensor::randint(0..130, [900], DType::I64)?);
    let loss = rows.embedding(&x)?.tanh()?.dropout(0.2)?.linear(&weight)?.cross_entropy(&classes)?;
    let (flat, vector) = (x.flatten(..)?, weight.select(0, 0)?);
    let totals = [x.sum(..)?, x.sum(0)?, x.mean(1)?, x.reshape([-1, 3])?.sum(0)?, x.to(DType::BF16)?.sum(0)?];
    let scans = [flat.cumsum(0)?, flat.softmax(0)?, x.log_softmax(0)?];
    let products = [flat.matmul(&flat)?, x.matmul(&vector)?, x.select(1, 0)?.matmul(&x)?, x.t()?.matmul(&x)?];
    let images = x.reshape([701, 10, 30])?;
    let norms = [x.layer_norm(300)?, x.batch_norm()?, images.batch_norm()?, images.transpose(1, 2)?.group_norm(3)?];
    let normalized = Tensor::cat(norms.map(|y| y.flatten(..).unwrap()), 0)?;
    let scans = [&scans[..], &grad(&normalized.sin()?.sum(..)?, [&x])?, &[normalized]].concat();
    let thin = x.reshape([4, -1])?;
    Ok([&totals[..], &scans, &products, &[thin.matmul(&thin.t()?)?], &grad(&loss, [&x, &weight])?, &[loss]].concat())
}

/// Decompositions, Fourier transforms, scatters and thin products that are split among threads.
fn algebra() -> Result<Vec<Tensor>> {
    manual_seed(0);
    let (a, wide) = (Tensor::randn([200, 200], DType::F32)?, Tensor::randn([3, 70_000], DType::F32)?);
    let (batch, (q, r), half) = (a.reshape([-1, 4, 4])?, a.qr()?, a.to(DType::BF16)?);
    let factors =
        [a.inv()?, a.matmul(&a.t()?)?.add(Tensor::eye(200, DType::F32)?)?.cholesky()?, q, r, batch.svdvals()?];
    let spectra = [a.fft2()?, a.reshape([-1, 8])?.fft()?, a.rfft()?, wide.rfft()?];
    let index = Tensor::randint(0..200, [200, 200], DType::I64)?;
    let scatters = [a.scatter_add(1, &index, &a)?, a.index_add(0, &index.select(0, 0)?, &a)?];
    let weight = wide.reshape([-1, 100])?;
    let few = weight.narrow(0, 0, 3)?;
    let products =
        [few.linear(&weight)?, few.matmul(&wide.reshape([100, -1])?)?, wide.linear(&wide)?, half.matmul(&half)?];
    Ok([&factors[..], &spectra, &scatters, &products].concat())
}

/// Convolutions by each method, and attention, with their gradients.
fn layers() -> Result<Vec<Tensor>> {
    manual_seed(0);
    let leaf = |shape: &[usize]| Tensor::randn(shape, DType::F32).unwrap().with_grad();
    let inputs = [leaf(&[2, 17, 26, 23]), leaf(&[70, 17, 3, 3]), leaf(&[9, 70, 3, 3])];
    let x = inputs[0].conv2d(&inputs[1])?.conv2d_with(&inputs[2], ConvOptions::new().padding(1))?;
    let x = x.mul(0.01)?.flatten(2..)?.mt()?;
    let y = x.scaled_dot_product_attention_with(&x, &x, AttentionOptions::new().is_causal(true).dropout_p(0.1))?;
    Ok([&grad(&y.sin()?.sum(..)?, &inputs)?[..], &[y]].concat())
}

#[test]
fn the_thread_count_changes_no_bit() -> Result<()> {
    alone(|| {
        let at = |threads| {
            set_num_threads(threads);
            assert_eq!(num_threads(), threads);
            Ok::<_, Error>([workload()?, algebra()?, layers()?].concat())
        };
        let expected = at(1)?;
        for threads in [2, 3, 8] {
            for (result, (actual, expected)) in at(threads)?.iter().zip(&expected).enumerate() {
                assert!(actual == expected, "result {result} differs with {threads} threads");
            }
        }
        Ok(())
    })
}
