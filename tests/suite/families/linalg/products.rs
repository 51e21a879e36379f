//! Products.

use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::prelude::*;

fn ones(shape: &[usize]) -> Tensor {
    Tensor::ones(shape, DType::F32).unwrap()
}

#[test]
fn products_refuse_operands_that_do_not_fit() -> Result<()> {
    let (matrix, vector) = (ones(&[2, 3]), ones(&[3]));
    assert_refused(matrix.mm(&vector), ErrorKind::Shape, &["mm", "2-d", "[3]"]);
    assert_refused(vector.dot(ones(&[4])), ErrorKind::Shape, &["dot", "[3]", "[4]"]);
    assert_refused(vector.addmv(&matrix, &vector), ErrorKind::Shape, &["addmv", "[3]", "[2]"]);
    assert_refused(matrix.mv(&vector.to(DType::F64)?), ErrorKind::DType, &["f32", "f64"]);
    assert_refused(matrix.cross(&vector, -1), ErrorKind::Shape, &["cross", "equally many dims"]);
    assert_refused(matrix.tensordot(&matrix, 0, 1), ErrorKind::Shape, &["dim 0", "dim 1"]);
    assert_refused(matrix.tensordot(&matrix, [0, 0], [0, 1]), ErrorKind::Shape, &["twice"]);
    assert_refused(matrix.bilinear(&vector, ones(&[1, 3, 3])), ErrorKind::Shape, &["bilinear", "[1, 3, 3]"]);
    assert_refused(matrix.cdist_with(&matrix, CdistOptions::new().p(f64::NAN)), ErrorKind::Value, &["NaN"]);
    Ok(())
}

#[test]
fn a_product_in_place_never_grows_its_target() {
    let (target, batch) = (ones(&[1]), ones(&[2, 2, 2]));
    assert_refused(target.addbmm_(&batch, &batch), ErrorKind::Shape, &["addbmm_", "[2, 2]"]);
    assert_eq!(target, ones(&[1]));
}

#[test]
fn into_forms_fill_a_tensor_that_fits_and_replace_one_that_does_not() -> Result<()> {
    let (a, kept) = (ones(&[2, 2]), ones(&[2, 2]));
    let mut out = kept.clone();
    a.addmm_into(&a, &a, &mut out)?;
    a.mv_into(ones(&[2]), &mut out)?;
    assert_eq!((kept, out), (a.full_like(3)?, Tensor::new([2f32, 2.0])));
    Ok(())
}

#[test]
fn einsum_names_what_is_wrong_with_an_equation() {
    let refused = |equation, kind, word| assert_refused(Tensor::einsum(equation, [ones(&[2, 3])]), kind, &[word]);
    refused("ij,jk", ErrorKind::Value, "2 operands");
    refused("i1", ErrorKind::Value, "letters");
    refused("...i...", ErrorKind::Value, "at most one");
    refused("ij->k", ErrorKind::Value, "`k`");
    refused("ij->ii", ErrorKind::Value, "twice");
    refused("ijk", ErrorKind::Shape, "[2, 3]");
    refused("ii", ErrorKind::Shape, "[2, 3]");
    assert_refused(Tensor::einsum("i,i", [ones(&[2]), ones(&[3])]), ErrorKind::Shape, &["`i`", "2", "3"]);
    assert_refused(Tensor::einsum("", Vec::<Tensor>::new()), ErrorKind::Value, &["there are 0"]);
}

#[test]
fn einsum_widens_integers_only_where_it_sums_one_operand() -> Result<()> {
    let x = Tensor::new([100i8, 100]);
    assert_eq!(Tensor::einsum("i,j->j", [&x, &x])?, Tensor::new([20_000i64, 20_000]));
    assert_eq!(Tensor::einsum("i,i", [&x, &x])?.dtype(), DType::I8);
    Ok(())
}

#[test]
fn einsum_picks_an_order_that_needs_no_huge_product() -> Result<()> {
    let long = ones(&[1 << 20]);
    assert_eq!(Tensor::einsum("i,j,i,j", [&long; 4])?, Tensor::new(2f32.powi(40)));
    Ok(())
}

#[test]
fn cdist_between_equal_points_is_zero_with_no_gradient() -> Result<()> {
    wengert::manual_seed(0);
    let points = Tensor::randn([30, 7], DType::F32)?.add(100)?.with_grad();
    for matmul in [false, true] {
        let own = points.cdist_with(&points, CdistOptions::new().matmul(matmul))?.diagonal()?;
        assert_eq!(own, own.zeros_like()?);
        assert_eq!(grad(&own.sum(..)?, [&points])?[0], points.zeros_like()?);
    }
    Ok(())
}

#[test]
fn cdist_in_several_blocks_agrees_with_the_product() -> Result<()> {
    wengert::manual_seed(0);
    let (a, b) = (Tensor::randn([70, 64], DType::F64)?.with_grad(), Tensor::randn([300, 64], DType::F64)?.with_grad());
    let outcome = |matmul| {
        let distances = a.cdist_with(&b, CdistOptions::new().matmul(matmul))?;
        grad(&distances.sum(..)?, [&a, &b]).map(|gradients| [vec![distances], gradients].concat())
    };
    outcome(false)?.iter().zip(outcome(true)?).for_each(|(blocked, product)| assert_close(blocked, &product, 1e-10));
    Ok(())
}

#[test]
fn pdist_of_many_points_is_the_upper_triangle_of_cdist() -> Result<()> {
    wengert::manual_seed(0);
    for points in [0, 1, 128, 129, 300] {
        let x = Tensor::randn([points, 3], DType::F64)?.with_grad();
        let is_above = Tensor::ones([points, points], DType::Bool)?.triu_with(TrilOptions::new().diagonal(1))?;
        let expected = x.cdist_with(&x, CdistOptions::new().matmul(false))?.masked_select(is_above)?;
        let (found, weights) = (x.pdist()?, expected.detach().randn_like()?);
        assert_close(&found, &expected, 1e-12);
        let gradient = |distances: &Tensor| Ok::<_, Error>(grad(&distances.dot(&weights)?, [&x])?.remove(0));
        assert_close(&gradient(&found)?, &gradient(&expected)?, 1e-9);
    }
    Ok(())
}

#[test]
fn inner_does_not_broadcast_the_vectors() {
    assert_refused(Tensor::new([1, 2, 3]).inner(Tensor::new([10])), ErrorKind::Shape, &["[3]", "[1]"]);
}
