use super::*;

fn triangle(a: &ArgSampler) -> Triangle {
    a.one_of([Triangle::Lower, Triangle::Upper])
}

fn matrix_norm(a: &ArgSampler) -> MatrixNormOptions {
    use MatrixNorm::*;
    let sums = [MaxColumnSum, MinColumnSum, MaxRowSum, MinRowSum];
    let others = [Frobenius, Nuclear, MaxSingularValue, MinSingularValue];
    MatrixNormOptions::new().ord(a.one_of(if a.flag() { sums } else { others }))
}

/// Usually a batch of positive definite matrices.
fn square(a: &ArgSampler) -> Tensor {
    a.tensor(&[2, 3, 3], None, &[4.0, 1.0, 0.0, 1.0, 5.0, 1.0, 0.0, 1.0, 6.0])
}

pub fn calls() -> Vec<Call> {
    const WIDE: &[usize] = &[2, 3, 4];
    calls! { a =>
        pinv_with(&a.of(WIDE), PinvOptions::new().atol(a.scalar()).rtol(a.fractions(&[2])));
        matrix_norm_with(&a.of(WIDE), a.dims_of(2), matrix_norm(a));
        matrix_norm_with(&a.any(), keep(a.dims_of(2)), matrix_norm(a));
        matrix_power(&square(a), a.int(-3..=5));
        qr_with(&a.any(), QrOptions::new().mode(a.one_of([QrMode::Reduced, QrMode::Complete])));
        svd_with(&a.any(), SvdOptions::new().full_matrices(a.flag()));
        eigh_with | eigvalsh_with (&square(a), EighOptions::new().triangle(triangle(a)));
        cholesky_with(&square(a), CholeskyOptions::new().triangle(triangle(a)));
        cholesky_solve_with(&a.of(WIDE), &square(a), CholeskyOptions::new().triangle(triangle(a)));
        solve_with(&square(a), &a.of(&[3, 3]), SolveOptions::new().left(a.flag()));
        solve_triangular_with
            (&square(a), &square(a), triangle(a), SolveTriangularOptions::new().left(a.flag()).unitriangular(a.flag()));
    }
}
