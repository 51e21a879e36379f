//! Rows of solvers, decompositions and functions of matrices.

use super::*;

fn eye_like(a: &Tensor) -> Result<Tensor> {
    Tensor::eye(a.size(-1)?, (a.dtype(), a.device()))?.expand(a.shape())
}

/// `a` with a diagonal that outweighs the rest, so that it is far from singular.
fn regular(a: &Tensor) -> Result<Tensor> {
    a.add(eye_like(a)?.mul(9)?)
}

fn hermitian(a: &Tensor) -> Result<Tensor> {
    a.add(a.mh()?)?.div(2)
}

fn positive_definite(a: &Tensor) -> Result<Tensor> {
    regular(&hermitian(a)?)
}

/// The determinants of 3 by 3 matrices, as triple products.
fn volume(a: &Tensor) -> Result<Tensor> {
    a.select(-2, 0)?.cross(&a.select(-2, 1)?, -1)?.mul(a.select(-2, 2)?)?.sum(-1)
}

/// `column @ row` for each pair of vectors. These do not depend on the signs or phases that were chosen.
fn dyads(columns: &Tensor, rows: &Tensor) -> Result<Tensor> {
    columns.mt()?.unsqueeze(-1)?.mul(rows.unsqueeze(-2)?)
}

fn weighted_sum(dyads: &Tensor, weights: &Tensor) -> Result<Tensor> {
    dyads.mul(weights.unsqueeze(-1)?.unsqueeze(-1)?)?.sum(-3)
}

pub fn rows() -> Vec<Row> {
    let rows = determinants().into_iter().chain(solvers()).chain(decompositions()).chain(functions());
    let rows = rows.chain(triangular_factors()).chain(spectra());
    rows.map(|row| row.complex().without_half()).collect()
}

fn determinants() -> Vec<Row> {
    let rank_two = values([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    let lower_ranks = values([[[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 2.0, 3.0]], [[0.0; 3]; 3]]);
    vec![
        row("det", [any([2, 3, 3])], |t| t[0].det()).twin(|t| volume(&t[0])).empty_batch(),
        row("det of rank two", [rank_two.real()], |t| t[0].det()).twin(|t| volume(&t[0])),
        row("det of ranks one and zero", [lower_ranks.real()], |t| t[0].det()).twin(|t| volume(&t[0])),
        row("slogdet", [any([2, 3, 3])], |t| regular(&t[0])?.flip(-1)?.slogdet())
            .twin(|t| volume(&regular(&t[0])?)?.neg().and_then(|det| Ok((det.div(det.abs()?)?, det.abs()?.log()?))))
            .empty_batch(),
    ]
}

fn solvers() -> Vec<Row> {
    let upper = || CholeskyOptions::new().triangle(Triangle::Upper);
    vec![
        row("inv", [any([2, 3, 3])], |t| regular(&t[0])?.flip(-2)?.inv())
            .identity(|t, y| Ok((regular(&t[0])?.flip(-2)?.matmul(&y[0])?, eye_like(&t[0])?)))
            .empty_batch(),
        row("solve with batches that broadcast", [any([2, 1, 3, 3]), any([2, 2, 2, 3, 1])], |t| {
            regular(&t[0])?.solve(&t[1])
        })
        .identity(|t, x| Ok((regular(&t[0])?.matmul(&x[0])?, t[1].clone()))),
        row("solve for vectors", [any([2, 3, 3]), any([2, 3])], |t| regular(&t[0])?.solve(&t[1]))
            .identity(|t, x| Ok((regular(&t[0])?.mul(x[0].unsqueeze(1)?)?.sum(2)?, t[1].clone())))
            .empty_batch(),
        row("solve from the right", [any([3, 3]), any([4, 2, 3])], |t| {
            regular(&t[0])?.solve_with(&t[1], SolveOptions::new().left(false))
        })
        .identity(|t, x| Ok((x[0].matmul(&regular(&t[0])?)?, t[1].clone()))),
        row("solve_triangular", [any([3, 3]), any([3, 2])], |t| {
            regular(&t[0])?.solve_triangular(&t[1], Triangle::Upper)
        })
        .twin(|t| regular(&t[0])?.triu()?.solve(&t[1])),
        row("solve_triangular with a unit diagonal", [any([3, 3]), any([2, 3])], |t| {
            let options = SolveTriangularOptions::new().left(false).unitriangular(true);
            t[0].solve_triangular_with(&t[1], Triangle::Lower, options)
        })
        .twin(|t| t[1].matmul(&t[0].tril()?.fill_diagonal_(1)?.inv()?)),
        row("cholesky", [any([2, 3, 3])], |t| positive_definite(&t[0])?.cholesky())
            .identity(|t, l| Ok((l[0].tril()?.matmul(&l[0].mh()?)?, positive_definite(&t[0])?)))
            .empty_batch(),
        row("cholesky upper", [any([3, 3])], move |t| positive_definite(&t[0])?.cholesky_with(upper()))
            .twin(|t| positive_definite(&t[0])?.cholesky()?.mh()),
        row("cholesky_solve", [any([3, 2]), any([3, 3])], move |t| t[0].cholesky_solve_with(&regular(&t[1])?, upper()))
            .twin(|t| regular(&t[1])?.triu().and_then(|u| u.mh()?.matmul(&u)?.solve(&t[0]))),
    ]
}

fn decompositions() -> Vec<Row> {
    let mut rows = vec![
        row("svdvals", [any([2, 2, 3])], |t| t[0].svdvals())
            .twin(|t| t[0].matmul(&t[0].mh()?)?.eigvalsh()?.flip(-1)?.sqrt())
            .empty_batch(),
        row("eigh", [any([2, 3, 3])], |t| {
            let (values, vectors) = hermitian(&t[0])?.eigh()?;
            Ok((values, dyads(&vectors, &vectors.mh()?)?))
        })
        .identity(|t, y| Ok((weighted_sum(&y[1], &y[0])?, hermitian(&t[0])?)))
        .empty_batch(),
        row("eigvalsh", [any([3, 3])], |t| {
            hermitian(&t[0])?.eigvalsh_with(EighOptions::new().triangle(Triangle::Upper))
        })
        .twin(|t| Ok(hermitian(&t[0])?.eigh()?.0)),
    ];
    for (form, shape) in [("tall", [2, 4, 3]), ("square", [2, 3, 3]), ("wide", [2, 3, 4])] {
        rows.extend([
            row(format!("qr {form}"), [any(shape)], |t| t[0].qr())
                .identity(|t, y| Ok((y[0].matmul(&y[1].triu()?)?, t[0].clone())))
                .identity(|t, y| Ok((y[0].mh()?.matmul(&t[0])?, y[1].clone())))
                .empty_batch(),
            row(format!("svd {form}"), [any(shape)], |t| {
                let (u, s, vh) = t[0].svd()?;
                let rank = s.size(-1)?;
                Ok((s, dyads(&u.narrow(-1, 0, rank)?, &vh.narrow(-2, 0, rank)?)?))
            })
            .identity(|t, y| Ok((weighted_sum(&y[1], &y[0])?, t[0].clone())))
            .empty_batch(),
        ]);
    }
    rows
}

fn functions() -> Vec<Row> {
    let mut rows = vec![
        row("pinv", [any([2, 4, 3])], |t| t[0].pinv())
            .twin(|t| t[0].mh()?.matmul(&t[0])?.solve(&t[0].mh()?))
            .empty_batch(),
        row("pinv of rank one", [any([2, 1]), any([1, 3])], |t| {
            t[0].mul(&t[1])?.pinv_with(PinvOptions::new().rtol(1e-4))
        })
        .twin(|t| t[0].matmul(&t[1]).and_then(|a| a.mh()?.div(a.abs()?.square()?.sum(..)?))),
        row("matrix_power", [any([2, 3, 3])], |t| t[0].matrix_power(5))
            .twin(|t| (1..5).try_fold(t[0].clone(), |power, _| power.matmul(&t[0])))
            .integers()
            .empty_batch(),
        row("matrix_power zero", [any([2, 2])], |t| t[0].matrix_power(0)).expect([[1.0, 0.0], [0.0, 1.0]]),
        row("matrix_power negative", [any([3, 3])], |t| regular(&t[0])?.matrix_power(-2))
            .twin(|t| regular(&t[0])?.matmul(&regular(&t[0])?)?.inv()),
        row("matrix_exp", [any([2, 3, 3])], |t| t[0].matrix_exp())
            .twin(|t| {
                (1..60).rev().try_fold(eye_like(&t[0])?, |sum, k| t[0].matmul(&sum)?.div(k)?.add(eye_like(&t[0])?))
            })
            .empty_batch(),
    ];
    let norms = [
        (MatrixNorm::Frobenius, 5.4772),
        (MatrixNorm::Nuclear, std::f64::consts::SQRT_2 * 5.0),
        (MatrixNorm::MaxSingularValue, 5.1167),
        (MatrixNorm::MinSingularValue, 1.9544),
        (MatrixNorm::MaxColumnSum, 6.0),
        (MatrixNorm::MinColumnSum, 4.0),
        (MatrixNorm::MaxRowSum, 7.0),
        (MatrixNorm::MinRowSum, 3.0),
    ];
    rows.extend(norms.map(|(ord, expected)| {
        let norm = move |t: &[Tensor]| t[0].matrix_norm_with([0, 2], MatrixNormOptions::new().ord(ord));
        row(format!("matrix_norm {ord:?}"), [values([[[1.0, -2.0]], [[3.0, 4.0]]])], norm).expect([expected])
    }));
    rows
}

fn triangular_factors() -> Vec<Row> {
    let lu = |name: &str, input| {
        row(name, [input], |t| t[0].lu())
            .identity(|t, y| Ok((y[0].matmul(y[1].tril()?)?.matmul(y[2].triu()?)?, t[0].clone())))
            .tolerance(10.0)
    };
    let lu_solve = |left, adjoint| {
        let system = move |a: &Tensor| regular(a)?.roll(1, -2);
        row(format!("lu_solve, left {left} and adjoint {adjoint}"), [any([3, 3]), any([2, 3, 3])], move |t| {
            let (packed, pivots) = system(&t[0])?.lu_factor()?;
            packed.lu_solve_with(pivots, &t[1], LuSolveOptions::new().left(left).adjoint(adjoint))
        })
        .twin(move |t| {
            let a = if adjoint { system(&t[0])?.mh()? } else { system(&t[0])? };
            a.unsqueeze(0)?.solve_with(&t[1], SolveOptions::new().left(left))
        })
    };
    vec![
        lu("lu", any([2, 3, 3])).empty_batch(),
        lu("lu of tall matrices", any([2, 4, 2])),
        lu("lu of wide matrices", any([2, 2, 4])),
        row("lu_factor", [values([[[1.0, 3.0], [2.0, 4.0]]]).real()], |t| t[0].lu_factor())
            .expect([[[2.0, 4.0], [0.5, 1.0]]])
            .expect([[2, 2]])
            .empty_batch(),
        lu_solve(true, false),
        lu_solve(true, true),
        lu_solve(false, false),
        row("cholesky_inverse", [any([2, 3, 3])], |t| regular(&t[0])?.cholesky_inverse())
            .twin(|t| regular(&t[0])?.tril().and_then(|factor| factor.matmul(factor.mh()?)?.inv()))
            .empty_batch(),
        row("logdet", [any([2, 3, 3])], |t| regular(&t[0])?.logdet())
            .twin(|t| volume(&regular(&t[0])?)?.log())
            .empty_batch(),
    ]
}

fn spectra() -> Vec<Row> {
    // The eigenvalues come in no order and the vectors in no phase, so these rows give functions of the matrix.
    let cube = |a: &Tensor| a.matmul(a)?.matmul(a)?.to(DType::ComplexF64);
    vec![
        row("eig", [any([2, 3, 3])], |t| {
            let (values, vectors) = t[0].eig()?;
            vectors.mul(values.pow(3)?.unsqueeze(-2)?)?.matmul(vectors.inv()?)
        })
        .twin(move |t| cube(&t[0]))
        .tolerance(100.0)
        .empty_batch(),
        row("eig has vectors of length one", [any([2, 3, 3])], |t| t[0].eig()?.1.abs()?.pow(4)?.sum([1, 2]))
            .identity(|t, _| Ok((t[0].eig()?.1.vector_norm(1)?, Tensor::ones([2, 3], DType::F64)?)))
            .tolerance(100.0),
        row("eigvals", [any([2, 3, 3])], |t| t[0].eigvals()?.prod(-1))
            .twin(|t| volume(&t[0]))
            .tolerance(100.0)
            .empty_batch(),
        row("cond", [any([2, 3, 3])], |t| regular(&t[0])?.cond())
            .twin(|t| {
                let squares = regular(&t[0]).and_then(|a| a.matmul(a.mh()?)?.eigvalsh())?;
                squares.max(-1)?.div(squares.min(-1)?)?.sqrt()
            })
            .empty_batch(),
        row("cond by row sums", [values([[[2.0, 1.0], [-1.0, 4.0]]]).real()], |t| {
            t[0].cond_with(CondOptions::new().ord(MatrixNorm::MaxRowSum))
        })
        .expect([25.0 / 9.0]),
        row("matrix_rank", [values([[[1.0, 2.0], [2.0, 4.0]], [[1.0, 0.0], [0.0, 3.0]]])], |t| t[0].matrix_rank())
            .expect([1, 2])
            .not_differentiable()
            .empty_batch(),
        row("lstsq", [any([2, 4, 2]), any([2, 4, 3])], |t| t[0].lstsq(&t[1]))
            .twin(|t| t[0].mh()?.matmul(&t[0])?.solve(t[0].mh()?.matmul(&t[1])?))
            .tolerance(10.0)
            .empty_batch(),
        row("lstsq of fewer equations than unknowns", [any([2, 2, 4]), any([2, 2])], |t| t[0].lstsq(&t[1]))
            .twin(|t| t[0].matmul(t[0].mh()?)?.solve(&t[1])?.unsqueeze(1)?.matmul(t[0].conj()?)?.squeeze(1))
            .tolerance(10.0),
    ]
}
