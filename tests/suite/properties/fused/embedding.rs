//! The gradient of a table of embeddings.

use super::*;

#[test]
fn the_gradient_of_a_table_sums_each_row_once_however_threads_cut_it() -> Result<()> {
    for [rows, size, count] in [[7, 45, 3000], [5, 33, 17_000], [40, 3, 200]] {
        let indices = Generator::new(0).scope(|| Tensor::randint(0..rows, [count], DType::I64))?;
        let twin = |t: &[Tensor]| indices.one_hot(rows)?.to(DType::F64)?.matmul(&t[0]);
        assert_twins(&|t| indices.embedding(&t[0]), &twin, &[normal(&[rows, size], 1)], &normal(&[count, size], 2))?;
    }
    Ok(())
}
