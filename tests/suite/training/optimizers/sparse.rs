//! Gradients that hold only the rows of a table that were looked up.

use super::*;
use crate::support::{alone, peak_of};

fn table(sparse: bool, dtype: DType) -> Result<nn::Embedding> {
    let weight = Tensor::arange(0..8, dtype)?.reshape([4, 2])?.with_grad();
    nn::Embedding::from_tensors_with(&weight, nn::EmbeddingOptions::new().sparse(sparse))
}

/// The weight after three clipped steps, in each of which two backward passes add up.
fn trained(table: &nn::Embedding, make: Maker) -> Result<Tensor> {
    let mut optimizer = make(&[table.weight()])?;
    for ids in [[1, 3, 1], [3, 3, 3], [1, 2, 0]] {
        optimizer.zero_grad();
        table.forward(&Tensor::new(ids))?.square()?.sum(..)?.backward()?;
        table.forward(&Tensor::new([2]))?.sum(..)?.backward()?;
        optim::clip_grad_value_(table.parameters(), 9.0)?;
        optim::clip_grad_norm_(table.parameters(), 5.0)?;
        optimizer.step()?;
    }
    Ok(table.weight().detach())
}

#[test]
fn every_optimizer_steps_a_sparse_gradient_as_it_steps_the_dense_one() -> Result<()> {
    let by_rows: [Maker; 2] =
        [|tables| boxed(tables, SgdOptions::new(LR)), |tables| boxed(tables, optim::SparseAdamOptions::new(LR))];
    for make in OPTIMIZERS.into_iter().chain(by_rows) {
        for dtype in [DType::F64, DType::BF16] {
            let (sparse, dense) = (table(true, dtype)?, table(false, dtype)?);
            assert_close!(trained(&sparse, make)?, trained(&dense, make)?);
            assert!(sparse.weight().sparse_grad().is_some() && dense.weight().sparse_grad().is_none());
        }
    }
    Ok(())
}

#[test]
fn sparse_adam_follows_pytorch() -> Result<()> {
    let table = table(true, DType::F64)?;
    let mut optimizer = optim::SparseAdam::new(table.parameters(), 0.1)?;
    for ids in [&[1, 3, 1][..], &[3], &[1, 2]] {
        descend(&mut optimizer, 1, || table.forward(&Tensor::new(ids))?.square())?;
    }
    let expected = [[0.0, 1.0], [1.820626551, 2.820404607], [3.936118643, 4.936118642], [5.800047342, 6.800040095]];
    assert_abs_diff_eq!(table.weight(), &Tensor::new(expected), epsilon = 1e-8);
    Ok(())
}

#[test]
fn a_dense_use_of_the_table_makes_its_gradient_dense() -> Result<()> {
    let table = table(true, DType::F64)?;
    table.forward(&Tensor::new([1]))?.sum(..)?.backward()?;
    table.weight().sum(..)?.backward()?;
    assert_eq!(table.weight().sparse_grad(), None);
    assert_eq!(table.weight().grad(), Some(Tensor::new([[1.0; 2], [2.0; 2], [1.0; 2], [1.0; 2]])));
    Ok(())
}

#[test]
fn a_step_takes_no_memory_for_the_rows_that_were_not_looked_up() -> Result<()> {
    alone(|| {
        let table = nn::EmbeddingBag::new_with(100_000, 16, nn::EmbeddingBagOptions::new().sparse(true))?;
        let tables = [table.weight()];
        let rules = [boxed(&tables, SgdOptions::new(LR)), boxed(&tables, AdagradOptions::new(LR))];
        for optimizer in rules.into_iter().chain([boxed(&tables, optim::SparseAdamOptions::new(LR))]) {
            let mut optimizer = optimizer?;
            let mut step = || {
                optimizer.zero_grad();
                table.forward(&Tensor::new([[5, 70_000], [5, 9]]))?.sum(..)?.backward()?;
                optim::clip_grad_norm_(tables, 1.0)?;
                optimizer.step()
            };
            step()?;
            let peak = peak_of(step)?;
            assert!(peak < 100_000, "{peak} bytes");
        }
        Ok(())
    })
}
