//! Plain loops for tiny column-major matrices, on which a call of `faer` costs more than its arithmetic.

use super::Number;

/// The largest side of a tiny matrix.
pub(super) const TINY: usize = 8;

/// Evaluates `$body` with `$size` as a constant for the commonest sides, which unrolls its loops.
macro_rules! unrolled {
    ($size:ident => $body:expr) => {
        unrolled!(@ $size => $body, 2, 3, 4)
    };
    (@ $size:ident => $body:expr, $($side:literal),*) => {
        match $size {
            $($side => {
                let $size = $side;
                $body
            })*
            _ => $body,
        }
    };
}

/// Gaussian elimination with partial pivoting, which fills `swaps`. After a pivot of zero the rest is meaningless.
#[inline]
pub(super) fn lu<T: Number>(a: &mut [T], swaps: &mut [usize]) {
    let size = swaps.len();
    unrolled!(size => {
        let a = &mut a[..size * size];
        for step in 0..size {
            let (mut other, mut largest) = (step, a[step * size + step].magnitude());
            for row in step + 1..size {
                let magnitude = a[step * size + row].magnitude();
                (other, largest) = std::hint::select_unpredictable(magnitude > largest, (row, magnitude), (other, largest));
            }
            swaps[step] = other;
            (0..size).for_each(|col| a.swap(col * size + step, col * size + other));
            let inverse = T::recip_impl(&a[step * size + step]);
            for row in step + 1..size {
                let multiple = a[step * size + row] * inverse;
                a[step * size + row] = multiple;
                for col in step + 1..size {
                    a[col * size + row] -= multiple * a[col * size + step];
                }
            }
        }
    });
}

/// Solves for each column of `b` in place, with one triangle of `a`, whose diagonal is taken for ones if `unit`.
#[inline(always)]
pub(super) fn substitute<T: Number>(a: &[T], size: usize, b: &mut [T], upper: bool, unit: bool) {
    unrolled!(size => {
        let (a, mut inverses) = (&a[..size * size], [T::of(1.0); TINY]);
        if !unit {
            (0..size).for_each(|step| inverses[step] = T::recip_impl(&a[step * size + step]));
        }
        for x in b.chunks_exact_mut(size) {
            for turn in 0..size {
                let step = if upper { size - 1 - turn } else { turn };
                let known = if unit { x[step] } else { x[step] * inverses[step] };
                x[step] = known;
                for row in if upper { 0..step } else { step + 1..size } {
                    x[row] -= a[step * size + row] * known;
                }
            }
        }
    });
}

/// The lower Cholesky factor in place, or the position of a pivot that is not positive.
pub(super) fn cholesky<T: Number>(a: &mut [T], size: usize) -> Result<(), usize> {
    unrolled!(size => {
        let a = &mut a[..size * size];
        for step in 0..size {
            let root = a[step * size + step].complex().re.sqrt();
            if !(root > 0.0 && root.is_finite()) {
                return Err(step);
            }
            a[step * size + step] = T::of(root);
            (step + 1..size).for_each(|row| a[step * size + row] = a[step * size + row].scaled(root.recip()));
            for col in step + 1..size {
                let factor = T::conj_impl(&a[step * size + col]);
                (col..size).for_each(|row| a[col * size + row] -= a[step * size + row] * factor);
            }
        }
    });
    Ok(())
}
