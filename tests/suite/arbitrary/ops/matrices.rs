use super::*;

fn triangle(a: &ArgSampler) -> Triangle {
    a.one_of([Triangle::Lower, Triangle::Upper])
}

fn lu_solve(a: &ArgSampler) -> LuSolveOptions {
    LuSolveOptions::new().left(a.flag()).adjoint(a.flag())
}

fn matrix_norm(a: &ArgSampler) -> MatrixNormOptions {
    MatrixNormOptions::new().ord(norm(a))
}

fn norm(a: &ArgSampler) -> MatrixNorm {
    use MatrixNorm::*;
    let sums = [MaxColumnSum, MinColumnSum, MaxRowSum, MinRowSum];
    let others = [Frobenius, Nuclear, MaxSingularValue, MinSingularValue];
    a.one_of(if a.flag() { sums } else { others })
}

/// Usually a batch of positive definite matrices.
fn square(a: &ArgSampler) -> Tensor {
    a.tensor(&[2, 3, 3], None, &[4.0, 1.0, 0.0, 1.0, 5.0, 1.0, 0.0, 1.0, 6.0])
}

pub fn calls() -> Vec<Call> {
    const WIDE: &[usize] = &[2, 3, 4];
    calls! { a =>
        lstsq_with(&a.of(WIDE), &a.of(&[2, 3, 2]), PinvOptions::new().rtol(a.scalar()));
        cond_with(&square(a), CondOptions::new().ord(norm(a)));
        lu_solve_with(&square(a), &a.exactly(&[2.0, 3.0, 3.0]).expand([2, 3])?, &a.of(&[3, 3]), lu_solve(a));
        pinv_with | matrix_rank_with (&a.of(WIDE), PinvOptions::new().atol(a.scalar()).rtol(a.fractions(&[2])));
        matrix_norm_with(&a.of(WIDE), a.dims_of(2), matrix_norm(a));
        matrix_norm_with(&a.any(), keep(a.dims_of(2)), matrix_norm(a));
        matrix_power(&square(a), a.int(-3..=5));
        qr_with(&a.any(), QrOptions::new().mode(a.one_of([QrMode::Reduced, QrMode::Complete])));
        svd_with(&a.any(), SvdOptions::new().full_matrices(a.flag()));
        eigh_with | eigvalsh_with (&square(a), EighOptions::new().triangle(triangle(a)));
        cholesky_with | cholesky_inverse_with (&square(a), CholeskyOptions::new().triangle(triangle(a)));
        cholesky_solve_with(&a.of(WIDE), &square(a), CholeskyOptions::new().triangle(triangle(a)));
        solve_with(&square(a), &a.of(&[3, 3]), SolveOptions::new().left(a.flag()));
        solve_triangular_with
            (&square(a), &square(a), triangle(a), SolveTriangularOptions::new().left(a.flag()).unitriangular(a.flag()));
    }
}
