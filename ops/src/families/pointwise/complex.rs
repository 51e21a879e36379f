//! The parts of complex numbers.

use super::{Elementwise, composite, pointwise};
use crate::internal::*;

pointwise! {
    /// `conj` of a complex tensor.
    pub(crate) conj_complex(): Conj in ANY, [|g| g.conj()];
}

composite! {
    /// The angle of each element in the complex plane, in `-π..=π`. The gradient at zero is zero.
    #[doc(alias = "arg")]
    pub angle() in ANY: |x| {
        if x.dtype().is_complex() { x.imag()?.atan2(x.real()?) } else { Elementwise::atan2.apply(&[0.arg(), x.arg()]) }
    }
    where [2.0, -2.0] => [0.0, std::f64::consts::PI];
}

fn check_parts(first: &Tensor, second: &Tensor) -> Result<()> {
    let (first, second) = (first.dtype(), second.dtype());
    ensure!(
        first == second && matches!(first, DType::F32 | DType::F64),
        DType,
        "the tensors must both be f32 or both be f64, not {first} and {second}"
    );
    Ok(())
}

impl Tensor {
    /// The complex numbers with these real parts and the imaginary parts `imag`, both `f32` or both `f64`.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new(1.0).complex(&Tensor::new(2.0))?, Tensor::new(Complex::new(1.0, 2.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn complex(&self, imag: impl AsRef<Self>) -> Result<Self> {
        let imag = imag.as_ref();
        call("complex", || {
            check_parts(self, imag)?;
            let shape = shape::broadcast_all([self.shape(), imag.shape()])?;
            Self::stack([self.expand(&shape)?, imag.expand(&shape)?], -1)?.view_as_complex()
        })
    }

    /// The complex numbers with these magnitudes and the angles `angle`, both `f32` or both `f64`.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new(2.0).polar(&Tensor::new(0.0))?, Tensor::new(Complex::new(2.0, 0.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn polar(&self, angle: impl AsRef<Self>) -> Result<Self> {
        let angle = angle.as_ref();
        call("polar", || {
            check_parts(self, angle)?;
            self.mul(angle.cos()?)?.complex(&self.mul(angle.sin()?)?)
        })
    }

    /// The complex conjugate of each element. A real tensor comes back as it is; a complex one is copied.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new(Complex::new(1.0, 2.0)).conj()?, Tensor::new(Complex::new(1.0, -2.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn conj(&self) -> Result<Self> {
        if self.dtype().is_complex() { call("conj", || self.conj_complex()) } else { Ok(self.clone()) }
    }

    /// A view of the real parts. A real tensor comes back as it is.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new(Complex::new(1.0, 2.0)).real()?, Tensor::new(1.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn real(&self) -> Result<Self> {
        if self.dtype().is_complex() { call("real", || self.view_as_real()?.select(-1, 0)) } else { Ok(self.clone()) }
    }

    /// A view of the imaginary parts of a complex tensor.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new(Complex::new(1.0, 2.0)).imag()?, Tensor::new(2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn imag(&self) -> Result<Self> {
        call("imag", || self.view_as_real()?.select(-1, 1))
    }

    /// A view of a complex tensor with a new last dim that holds the real and the imaginary part.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new(Complex::new(1.0, 2.0)).view_as_real()?, Tensor::new([1.0, 2.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn view_as_real(&self) -> Result<Self> {
        call("view_as_real", || {
            ensure!(self.dtype().is_complex(), DType, "the tensor must be complex, not {}", self.dtype());
            opaque(
                || OpKind::ViewAsReal,
                &[self],
                |z| {
                    let layout = z[0].layout().split_complex();
                    shape::checked_numel(layout.shape())?;
                    z[0].reinterpret(layout, dtype::real(z[0].dtype()))
                },
            )
        })
    }

    /// The inverse of [`view_as_real`](Self::view_as_real), for `f32` or `f64` pairs that lie side by side in memory.
    ///
    /// ```
    /// # use wengert::{Complex, prelude::*};
    /// assert_eq!(Tensor::new([1.0, 2.0]).view_as_complex()?, Tensor::new(Complex::new(1.0, 2.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn view_as_complex(&self) -> Result<Self> {
        call("view_as_complex", || {
            ensure!(
                matches!(self.dtype(), DType::F32 | DType::F64),
                DType,
                "the tensor must be f32 or f64, not {}",
                self.dtype()
            );
            ensure!(
                self.shape().last() == Some(&2),
                Shape,
                "the last dim of shape {:?} must have size 2",
                self.shape()
            );
            opaque(
                || OpKind::ViewAsComplex,
                &[self],
                |x| {
                    let Some(layout) = x[0].layout().join_complex() else {
                        bail!(
                            Value,
                            "with strides {:?} the pairs are not aligned in memory; `copy` the tensor first",
                            x[0].strides()
                        )
                    };
                    x[0].reinterpret(layout, dtype::complex(x[0].dtype()))
                },
            )
        })
    }
}
