//! Singular values and eigenvalues, with their vectors.

use super::qr::{Vectors, normalize, qr};
use super::tiny::TINY;
use super::{Batch, Number, dispatch, keep_lower, layout, next_matrix, scratch};
use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, Par};
use wengert_core::kernel::{Pointwise, Product};
use wengert_core::{Array, Backend, DType, Result, ensure};
use wengert_cpu::{Cpu, try_for_rows};

/// Undoes [`normalize`] on the values that were `found` and on their `vectors`.
fn restore<T: Number, const N: usize>(power: f64, found: &Diag<T>, values: &mut [f64], vectors: [MatMut<T>; N]) {
    values.iter_mut().zip(found.column_vector().iter()).for_each(|(value, found)| *value = found.complex().re * power);
    if power.is_nan() {
        vectors.into_iter().for_each(|mut vectors| vectors.fill(T::of(power)));
    }
}

/// `[u, s, v]` with `a = u @ diag(s) @ vᴴ`. The singular values `s` are `f64`, and descend.
pub fn svd(a: Array, vectors: Vectors) -> Result<[Array; 3]> {
    let Batch { rows, columns, .. } = Batch::of(&a);
    match a.numel() > 0 && rows.min(columns) > TINY {
        true if 2 * rows > 3 * columns => svd_of_tall(a, vectors),
        true if 2 * columns > 3 * rows => svd_of_tall(adjoint(&a)?, vectors).map(|[v, s, u]| [u, s, v]),
        _ => dispatch!(svd_directly(a, vectors)),
    }
}

fn adjoint(a: &Array) -> Result<Array> {
    let a = a.view(a.layout().transpose(a.ndim() - 2, a.ndim() - 1));
    let mut out = Array::empty_as(layout(a.shape())?, a.dtype())?;
    let kernel = if a.dtype().is_complex() { Pointwise::Conj } else { Pointwise::Copy };
    Cpu.map(kernel, a.dtype(), std::slice::from_ref(&a), out.target())?;
    Ok(out)
}

/// Decomposes the square `r` of `a = q @ r`, and turns the columns of `q` by its left vectors.
fn svd_of_tall(a: Array, vectors: Vectors) -> Result<[Array; 3]> {
    let (last, rank) = (a.ndim() - 1, a.shape()[a.ndim() - 1]);
    let [mut q, r] = qr(a, vectors)?;
    let square = r.view(r.layout().slice(last - 1, 0, rank, 1));
    let [u, s, v] = svd(Cpu.copy_as(&square, layout(square.shape())?, r.dtype())?, vectors)?;
    if vectors != Vectors::None {
        let first = q.layout().slice(last, 0, rank, 1);
        let spanning = Cpu.copy_as(&q.view(first.clone()), layout(first.shape())?, q.dtype())?;
        Cpu.matmul(&spanning, &u, Product::PLAIN, q.target().part(&first))?;
    }
    Ok([q, s, v])
}

fn svd_directly<T: Number>(mut a: Array, vectors: Vectors) -> Result<[Array; 3]> {
    let batch @ Batch { rows, columns, .. } = Batch::of(&a);
    let (rank, [of_u, of_v]) =
        (rows.min(columns), [rows, columns].map(|len| [len, vectors.count(len, [rows, columns])]));
    let (mut u, mut v) = (batch.identities::<T>(rows, of_u[1])?, batch.identities::<T>(columns, of_v[1])?);
    let mut s = batch.values(&[rank], DType::F64)?;
    let wanted = match vectors {
        Vectors::None => ComputeSvdVectors::No,
        Vectors::Thin => ComputeSvdVectors::Thin,
        Vectors::Full => ComputeSvdVectors::Full,
    };
    let len = if rank == 0 { 0 } else { batch.len() };
    let parts = ((a.as_mut_slice::<T>(), s.as_mut_slice::<f64>()), (u.as_mut_slice(), v.as_mut_slice()));
    try_for_rows(len, batch.work().saturating_mul(32), parts, |indices, ((mut a, s), (mut u, mut v))| {
        let mut scratch = scratch(svd::svd_scratch::<T>(rows, columns, wanted, wanted, Par::Seq, Default::default()))?;
        let mut found = Diag::<T>::zeros(rank);
        for (index, s) in indices.zip(s.chunks_exact_mut(rank)) {
            let (mut a, stack) = (next_matrix(&mut a, [rows, columns]), MemStack::new(&mut scratch));
            let (power, mut bases) = (normalize(a.rb_mut()), [next_matrix(&mut u, of_u), next_matrix(&mut v, of_v)]);
            let [left, right] = bases.each_mut().map(|basis| (vectors != Vectors::None).then(|| basis.rb_mut()));
            let outcome = svd::svd(a.rb(), found.as_mut(), left, right, Par::Seq, stack, Default::default());
            ensure!(outcome.is_ok(), Value, "the iteration does not converge on matrix {index} of the batch");
            restore(power, &found, s, bases);
        }
        Ok(())
    })?;
    Ok([u, s, v])
}

/// The ascending `f64` eigenvalues and the eigenvectors of each Hermitian matrix, of which the lower triangle is read.
pub fn eigh(a: Array, vectors: Vectors) -> Result<[Array; 2]> {
    fn run<T: Number>(mut a: Array, vectors: Vectors) -> Result<[Array; 2]> {
        let batch @ Batch { rows: size, .. } = Batch::of(&a);
        let count = vectors.count(size, [size, size]);
        let (mut values, mut bases) = (batch.values(&[size], DType::F64)?, batch.identities::<T>(size, count)?);
        let wanted = if vectors == Vectors::None { ComputeEigenvectors::No } else { ComputeEigenvectors::Yes };
        let len = if size == 0 { 0 } else { batch.len() };
        let parts = (a.as_mut_slice::<T>(), (values.as_mut_slice::<f64>(), bases.as_mut_slice()));
        try_for_rows(len, batch.work().saturating_mul(16), parts, |indices, (mut a, (values, mut bases))| {
            let mut scratch = scratch(self_adjoint_evd_scratch::<T>(size, wanted, Par::Seq, Default::default()))?;
            let mut found = Diag::<T>::zeros(size);
            for (index, values) in indices.zip(values.chunks_exact_mut(size)) {
                let (mut a, stack) = (next_matrix(&mut a, [size; 2]), MemStack::new(&mut scratch));
                keep_lower(a.rb_mut());
                (0..size).for_each(|i| a[(i, i)] = T::of(a[(i, i)].complex().re));
                let (power, mut basis) = (normalize(a.rb_mut()), next_matrix(&mut bases, [size, count]));
                let columns = (vectors != Vectors::None).then(|| basis.rb_mut());
                let outcome = self_adjoint_evd(a.rb(), found.as_mut(), columns, Par::Seq, stack, Default::default());
                ensure!(outcome.is_ok(), Value, "the iteration does not converge on matrix {index} of the batch");
                restore(power, &found, values, [basis]);
            }
            Ok(())
        })?;
        Ok([values, bases])
    }
    dispatch!(run(a, vectors))
}
