//! Solvers, decompositions and functions of matrices.

use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::prelude::*;

fn random(shape: [usize; 2], dtype: DType) -> Result<Tensor> {
    let parts = Tensor::randn([shape[0], shape[1], 2], DType::F64)?;
    if dtype.is_complex() { parts.view_as_complex() } else { parts.select(2, 0) }
}

#[track_caller]
fn assert_orthonormal(columns: &Tensor) -> Result<()> {
    assert_close(&columns.mh()?.matmul(columns)?, &Tensor::eye(columns.size(1)?, DType::F64)?, 1e-11);
    Ok(())
}

#[test]
fn bad_matrices_are_refused() -> Result<()> {
    let batch = Tensor::new([[[1.0, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 4.0]]]);
    assert_refused(batch.inv(), ErrorKind::Value, &["inv", "matrix 1", "singular", "lstsq"]);
    assert_refused(batch.cholesky(), ErrorKind::Value, &["cholesky", "matrix 1", "positive definite"]);
    assert_refused(batch.narrow(2, 0, 1)?.det(), ErrorKind::Shape, &["det", "[2, 2, 1]", "square"]);
    assert_refused(batch.to(DType::I32)?.qr(), ErrorKind::DType, &["qr", "i32"]);
    assert_refused(batch.solve(Tensor::new([1.0, 2.0, 3.0])), ErrorKind::Shape, &["solve", "[2, 2, 2]"]);
    assert_refused(Tensor::new([1.0]).svd(), ErrorKind::Shape, &["svd", "two dims"]);
    assert_refused(batch.matrix_norm(..), ErrorKind::Shape, &["two dims"]);
    Ok(())
}

/// The sizes reach the blocked and the divide-and-conquer algorithms.
#[test]
fn decompositions_hold_at_any_size_rank_and_scale() -> Result<()> {
    wengert::manual_seed(0);
    let cases = [(5, 5, 0), (6, 4, 2), (4, 7, 1), (70, 50, 50), (50, 70, 20), (150, 40, 13), (135, 135, 135)];
    for ((rows, columns, rank), scale) in cases.into_iter().zip([1.0, 1e300, 1e-300].into_iter().cycle()) {
        for dtype in [DType::F64, DType::ComplexF64] {
            let a = random([rows, rank], dtype)?.matmul(&random([rank, columns], dtype)?)?;
            let (scaled, k) = (a.mul(scale)?, rows.min(columns));

            let (q, r) = scaled.qr_with(QrOptions::new().mode(QrMode::Complete))?;
            assert_orthonormal(&q)?;
            assert_close(&q.matmul(&r.triu()?.mul(1.0 / scale)?)?, &a, 1e-11);

            let (u, s, vh) = scaled.svd()?;
            assert_orthonormal(&u)?;
            assert_orthonormal(&vh)?;
            assert_close(&u.narrow(1, 0, k)?.mul(s.div(scale)?)?.matmul(&vh.narrow(0, 0, k)?)?, &a, 1e-11);
            assert_close(&scaled.svdvals()?.div(scale)?, &s.div(scale)?, 1e-11);

            let gram = a.matmul(&a.mh()?)?;
            let (values, vectors) = gram.mul(scale)?.eigh()?;
            assert_orthonormal(&vectors)?;
            assert_close(&vectors.mul(values.div(scale)?)?.matmul(&vectors.mh()?)?, &gram, 1e-11);

            let definite = gram.add(Tensor::eye(rows, dtype)?)?;
            assert_close(&definite.matmul(&definite.solve(&a)?)?, &a, 1e-9);
            assert_close(&definite.matmul(&a.cholesky_solve(&definite.cholesky()?)?)?, &a, 1e-9);
        }
    }
    Ok(())
}

#[test]
fn an_element_that_is_not_finite_spoils_only_its_own_matrix() -> Result<()> {
    type Function = fn(&Tensor) -> Result<Tensor>;
    let functions: [Function; 9] = [
        Tensor::det,
        Tensor::inv,
        Tensor::pinv,
        Tensor::svdvals,
        Tensor::matrix_exp,
        |a| Ok(a.slogdet()?.1),
        |a| Ok(a.qr()?.0),
        |a| Ok(a.svd()?.0),
        |a| Ok(a.eigh()?.1),
    ];
    for bad in [f64::NAN, f64::INFINITY] {
        let batch = Tensor::new([[[2.0, 1.0], [bad, 3.0]], [[2.0, 1.0], [1.0, 3.0]]]);
        for function in functions {
            let result = function(&batch)?;
            assert!(result.select(0, 0)?.isnan()?.any(..)?.item::<bool>()?, "{result}");
            assert_close(&result.select(0, 1)?, &function(&batch.select(0, 1)?)?, 1e-14);
        }
        assert_refused(batch.cholesky(), ErrorKind::Value, &["matrix 0"]);
    }
    Ok(())
}

#[test]
fn cholesky_and_eigh_read_one_triangle_and_give_a_symmetric_gradient() -> Result<()> {
    let (full, lower) = (Tensor::new([[4.0, 2.0], [2.0, 5.0]]), Tensor::new([[4.0, f64::NAN], [2.0, 5.0]]).with_grad());
    for function in [Tensor::cholesky, Tensor::eigvalsh] {
        let result = function(&lower)?;
        assert_close(&result, &function(&full)?, 1e-14);
        let gradient = grad(&result.exp()?.sum(..)?, [&lower])?.remove(0);
        assert_close(&gradient, &gradient.t()?, 1e-14);
    }
    let upper = lower.t()?;
    assert_close(&upper.cholesky_with(CholeskyOptions::new().triangle(Triangle::Upper))?, &full.cholesky()?.t()?, 0.0);
    assert_close(&upper.eigvalsh_with(EighOptions::new().triangle(Triangle::Upper))?, &full.eigvalsh()?, 1e-14);
    Ok(())
}

#[test]
fn a_loss_that_depends_on_an_arbitrary_choice_has_no_gradient() -> Result<()> {
    wengert::manual_seed(0);
    let tall = random([3, 2], DType::F64)?.with_grad();
    assert_refused(tall.svd()?.0.sum(..)?.backward(), ErrorKind::Autograd, &["only complete a full basis", "reduced"]);
    let complex = random([3, 3], DType::ComplexF64)?.with_grad();
    assert_refused(complex.eigh()?.1.imag()?.sum(..)?.backward(), ErrorKind::Autograd, &["phases"]);
    assert_refused(complex.svd()?.0.imag()?.sum(..)?.backward(), ErrorKind::Autograd, &["phases"]);
    Ok(())
}

#[test]
fn det_has_a_third_derivative_at_zero() -> Result<()> {
    let t = Tensor::new(0.0).with_grad();
    let cube = Tensor::eye(3, DType::F64)?.mul(&t)?.det()?;
    let derive = |y: Tensor, _| Ok::<_, Error>(grad_with([y], [&t], GradOptions::new().create_graph(true))?.remove(0));
    assert_close(&(0..3).try_fold(cube, derive)?, &Tensor::new(6.0), 1e-10);
    Ok(())
}

#[test]
fn a_singular_matrix_has_a_determinant_of_zero() -> Result<()> {
    let a = Tensor::new([[0.0, 1.0, 2.0], [0.0, 3.0, 4.0], [0.0, 5.0, 7.0]]);
    assert_eq!((a.det()?, a.slogdet()?), (Tensor::new(0.0), (Tensor::new(0.0), Tensor::new(f64::NEG_INFINITY))));
    Ok(())
}

#[test]
fn pinv_drops_singular_values_by_the_tolerance_of_each_matrix() -> Result<()> {
    let a = Tensor::new([[4.0, 1.0], [4.0, 1.0]]).diag_embed()?;
    let expected = Tensor::new([[0.25, 1.0], [0.25, 0.0]]).diag_embed()?;
    assert_close(&a.pinv_with(PinvOptions::new().rtol(Tensor::new([0.1, 0.5])))?, &expected, 1e-14);
    assert_close(&a.pinv_with(PinvOptions::new().atol(Tensor::new([0.5, 2.0])))?, &expected, 1e-14);
    Ok(())
}

#[test]
fn matrix_exp_scales_each_matrix_by_its_own_norm() -> Result<()> {
    let angles = Tensor::new([1e-3, 1.0, 500.0]);
    let rotations = angles.reshape([3, 1, 1])?.mul(Tensor::new([[0.0, -1.0], [1.0, 0.0]]))?.matrix_exp()?;
    assert_close(&rotations.select(2, 0)?, &Tensor::stack([angles.cos()?, angles.sin()?], 1)?, 1e-12);
    Ok(())
}

#[test]
fn lu_factors_large_matrices_of_any_shape_and_rank() -> Result<()> {
    wengert::manual_seed(0);
    for shape in [[70, 150], [150, 70], [130, 130], [64, 200]] {
        let regular = Tensor::randn(shape, DType::F64)?;
        for a in [regular.index_fill(1, Tensor::new([0, 40]), 0)?, regular] {
            let (p, l, u) = a.lu()?;
            assert_close(&p.matmul(&l)?.matmul(u)?, &a, 1e-10);
            assert!(l.abs()?.max(..)?.item::<f64>()? <= 1.0);
        }
    }
    let ((packed, pivots), b) = (Tensor::ones([2, 2], DType::F64)?.lu_factor()?, Tensor::new([[1.0], [2.0]]));
    assert_refused(packed.lu_solve(pivots, &b), ErrorKind::Value, &["singular"]);
    assert_refused(Tensor::eye(2, DType::F64)?.lu_solve(Tensor::new([0, 1]), b), ErrorKind::Index, &["pivot 0"]);
    Ok(())
}

#[test]
fn eig_takes_large_defective_and_badly_scaled_matrices() -> Result<()> {
    wengert::manual_seed(0);
    let jordan = Tensor::new([[2.0, 1.0, 0.0], [0.0, 2.0, 1.0], [0.0, 0.0, 2.0]]);
    let cycle = Tensor::eye(5, DType::F64)?.roll(1, 0)?;
    let (large, complex) = (Tensor::randn([90, 90], DType::F64)?, Tensor::randn([90, 90], DType::ComplexF64)?);
    for a in [jordan.sub(jordan.tril()?)?, jordan.zeros_like()?, jordan.tril()?, jordan, cycle, large, complex] {
        let (values, vectors) = a.eig()?;
        assert_close(&a.to(vectors.dtype())?.matmul(&vectors)?, &vectors.mul(values)?, 1e-9);
        assert_close(&vectors.vector_norm(0)?, &Tensor::ones([a.size(0)?], DType::F64)?, 1e-12);
    }
    let (a, scales) =
        (Tensor::new([[2.0, 1.0, 1.0], [1.0, 3.0, 1.0], [1.0, 1.0, 5.0]]), Tensor::new([1.0, 1e12, 1e-12]));
    let similar = a.mul(&scales)?.div(scales.unsqueeze(1)?)?;
    assert_close(&similar.eigvals()?.real()?.sort(0)?.0, &a.eigvalsh()?, 1e-10);
    let defective = Tensor::ones([40, 40], DType::F64)?.triu()?;
    assert_refused(defective.eig(), ErrorKind::Value, &["defective"]);
    assert_eq!(defective.eigvals()?.real()?, defective.diagonal()?);
    assert!(Tensor::new([[f64::NAN, 1.0], [0.0, 1.0]]).eigvals()?.isnan()?.all(..)?.item::<bool>()?);
    Ok(())
}

#[test]
fn a_singular_matrix_has_a_shortest_solution_and_an_infinite_condition_number() -> Result<()> {
    let a = Tensor::ones([2, 2], DType::F64)?;
    assert_close(&a.lstsq(Tensor::new([1.0, 3.0]))?, &Tensor::new([1.0, 1.0]), 1e-12);
    assert_eq!(a.cond_with(CondOptions::new().ord(MatrixNorm::Frobenius))?, Tensor::new(f64::INFINITY));
    assert_eq!(a.zeros_like()?.cond()?, Tensor::new(f64::INFINITY));
    Ok(())
}

#[test]
fn least_squares_over_many_rows_keeps_a_small_feature_and_still_sees_a_repeated_one() -> Result<()> {
    wengert::manual_seed(0);
    let a = Tensor::randn([100_000, 2], DType::F32)?.mul(Tensor::new([1f32, 0.002]))?;
    let b = a.mv(Tensor::new([1f32, 3.0]))?;
    assert_close(&a.lstsq(&b)?, &Tensor::new([1f32, 3.0]), 1e-2);
    assert_close(&a.index_select(1, Tensor::new([0, 0, 1]))?.lstsq(&b)?, &Tensor::new([0.5f32, 0.5, 3.0]), 1e-2);
    Ok(())
}

#[test]
fn pinv_keeps_just_the_singular_values_above_the_tolerance_at_any_scale() -> Result<()> {
    wengert::manual_seed(0);
    for dtype in [DType::F64, DType::ComplexF64] {
        let (u, v) = (random([70, 40], dtype)?.qr()?.0, random([40, 40], dtype)?.qr()?.0);
        for (least, kept) in [(0.5, true), (1.1e-6, true), (0.9e-6, false), (0.0, false)] {
            for scale in [1e-200, 1.0, 1e200] {
                let values = Tensor::linspace(1.0, 0.5, 39, DType::F64)?;
                let inverted = values.reciprocal()?.pad([0, 1])?;
                inverted.select(0, -1)?.fill_(if kept { 1.0 / least } else { 0.0 })?;
                let a = u.mul(Tensor::cat([values, Tensor::new([least])], 0)?)?.matmul(v.mh()?)?;
                let expected = v.mul(&inverted)?.matmul(u.mh()?)?;
                let found = a.mul(scale)?.pinv_with(PinvOptions::new().rtol(1e-6))?.mul(scale)?;
                assert_close(&found.div(inverted.max(..)?)?, &expected.div(inverted.max(..)?)?, 1e-8);
            }
        }
    }
    Ok(())
}
