//! Diagonals and triangles.

use crate::eager::view::View;
use crate::families::index::picks::Picks;
use crate::internal::*;

options! {
    /// Options of [`Tensor::diagonal_with`] and [`Tensor::diag_embed_with`].
    DiagonalOptions {
        /// How far above the main diagonal it lies, or below if negative; 0 by default.
        offset: i64 = 0, from |offset: impl Dim| offset.get();
        /// The dim that counts rows; by default 0 for `diagonal` and -2 for `diag_embed`.
        dim1: Option<i64> = None, from |dim: impl Dim| Some(dim.get());
        /// The dim that counts columns; by default 1 for `diagonal` and -1 for `diag_embed`.
        dim2: Option<i64> = None, from |dim: impl Dim| Some(dim.get());
    }
}

impl DiagonalOptions {
    /// The dims of the rows and the columns among `ndim`.
    fn dims(&self, (dim1, dim2): (i64, i64), ndim: usize) -> Result<(usize, usize)> {
        ensure!(ndim >= 2, Shape, "a diagonal needs two dims, but the tensor has {ndim}");
        let dims = (self.dim1.unwrap_or(dim1).resolve(ndim)?, self.dim2.unwrap_or(dim2).resolve(ndim)?);
        ensure!(dims.0 != dims.1, Shape, "the rows and the columns are both dim {}", dims.0);
        Ok(dims)
    }
}

options! {
    /// Options of [`Tensor::diag_with`].
    DiagOptions {
        /// How far above the main diagonal it lies, or below if negative; 0 by default.
        diagonal: i64 = 0, from |diagonal: impl Dim| diagonal.get();
    }
}

options! {
    /// Options of [`Tensor::eye_with`].
    EyeOptions {
        /// The number of columns; by default that of the rows.
        columns: Option<usize> = None, from |columns: usize| Some(columns);
    }
}

options! {
    /// Options of [`Tensor::fill_diagonal_with_`].
    FillDiagonalOptions {
        /// Shifts each filled element along the last dim, and drops those that leave it; 0 by default.
        offset: i64 = 0, from |offset: impl Dim| offset.get();
        /// Whether the diagonal of a tall matrix starts again, one row after it ends. Off by default.
        wrap: bool = false;
    }
}

options! {
    /// Options of [`Tensor::triu_with`] and [`Tensor::tril_with`].
    TrilOptions {
        /// The last diagonal that is kept: how far above the main one it lies, or below if negative; 0 by default.
        diagonal: i64 = 0, from |diagonal: impl Dim| diagonal.get();
    }
}

/// Defines a triangle in its four forms.
macro_rules! triangle {
    ($(#[$doc:meta])* $name:ident, $in_place:ident, $with:ident, $with_in_place:ident: $outside:expr) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Result<Self> {
            call(stringify!($name), || self.$with(TrilOptions::new()))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
        #[track_caller]
        pub fn $in_place(&self) -> Result<Self> {
            call(stringify!($in_place), || self.$with_in_place(TrilOptions::new()))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") up to another diagonal.")]
        #[track_caller]
        pub fn $with(&self, options: TrilOptions) -> Result<Self> {
            call(stringify!($with), || self.masked_fill(&self.triangle_mask(options.diagonal, $outside)?, false))
        }

        #[doc = concat!("[`", stringify!($with), "`](Self::", stringify!($with), ") in place.")]
        #[track_caller]
        pub fn $with_in_place(&self, options: TrilOptions) -> Result<Self> {
            call(stringify!($with_in_place), || {
                self.masked_fill_(&self.triangle_mask(options.diagonal, $outside)?, false)
            })
        }
    };
}

impl Tensor {
    /// A view of the diagonal of the first two dims, which becomes the last dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).diagonal()?, Tensor::new([1, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diagonal(&self) -> Result<Self> {
        call("diagonal", || self.diagonal_with(DiagonalOptions::new()))
    }

    /// [`diagonal`](Self::diagonal) with options.
    #[track_caller]
    pub fn diagonal_with(&self, options: DiagonalOptions) -> Result<Self> {
        call("diagonal_with", || {
            let dims = options.dims((0, 1), self.ndim())?;
            // The diagonal is as long as the shorter side.
            self.apply_view(View::Diagonal { dims, above: options.offset })
        })
    }

    /// Turns each vector along the last dim into the diagonal of a square matrix that is zero elsewhere.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2]]).diag_embed()?, Tensor::new([[[1, 0], [0, 2]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diag_embed(&self) -> Result<Self> {
        call("diag_embed", || self.diag_embed_with(DiagonalOptions::new()))
    }

    /// [`diag_embed`](Self::diag_embed) with options, whose dims are those of the result.
    #[track_caller]
    pub fn diag_embed_with(&self, options: DiagonalOptions) -> Result<Self> {
        call("diag_embed_with", || {
            let Some((&len, batch)) = self.shape().split_last() else { bail!(Shape, "a 0-d tensor holds no vector") };
            let (dims, above) = (options.dims((-2, -1), self.ndim() + 1)?, options.offset);
            let mut shape = Shape::from(batch);
            for dim in [dims.0.min(dims.1), dims.0.max(dims.1)] {
                shape.insert(dim, len.saturating_add(above.unsigned_abs() as usize));
            }
            let matrices = Self::zeros(&shape, (self.dtype(), self.device()))?;
            matrices.apply_view(View::Diagonal { dims, above })?.copy_(self)?;
            Ok(matrices)
        })
    }

    /// The matrix with this vector on its diagonal, or a copy of the diagonal of this matrix.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let matrix = Tensor::new([1, 2]).diag()?;
    /// assert_eq!(matrix, Tensor::new([[1, 0], [0, 2]]));
    /// assert_eq!(matrix.diag()?, Tensor::new([1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diag(&self) -> Result<Self> {
        call("diag", || self.diag_with(DiagOptions::new()))
    }

    /// [`diag`](Self::diag) for another diagonal.
    #[track_caller]
    pub fn diag_with(&self, options: DiagOptions) -> Result<Self> {
        let options = DiagonalOptions::new().offset(options.diagonal);
        call("diag_with", || match self.ndim() {
            1 => self.diag_embed_with(options),
            2 => self.diagonal_with(options)?.copy(),
            _ => bail!(Shape, "shape {:?} is no vector or matrix; use `diag_embed` or `diagonal`", self.shape()),
        })
    }

    /// The identity matrix with `rows` rows.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::eye(2, DType::I32)?, Tensor::new([[1, 0], [0, 1]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "identity")]
    #[track_caller]
    pub fn eye(rows: usize, placement: impl Placement) -> Result<Self> {
        call("eye", || Self::eye_with(rows, placement, EyeOptions::new()))
    }

    /// [`eye`](Self::eye) that need not be square.
    #[track_caller]
    pub fn eye_with(rows: usize, placement: impl Placement, options: EyeOptions) -> Result<Self> {
        call("eye_with", || {
            let matrix = Self::zeros([rows, options.columns.unwrap_or(rows)], placement)?;
            matrix.diagonal()?.fill_(1)?;
            Ok(matrix)
        })
    }

    /// Writes `value`, a number or a 0-d tensor, to the elements whose indices are all equal. The tensor is a matrix,
    /// or has more dims that are all of one size. No other element is touched, and the old values pass no gradient
    /// back.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).fill_diagonal_(0)?, Tensor::new([[0, 2], [3, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fill_diagonal_(&self, value: impl Operand) -> Result<Self> {
        call("fill_diagonal_", || self.fill_diagonal_with_(value, FillDiagonalOptions::new()))
    }

    /// [`fill_diagonal_`](Self::fill_diagonal_) with options.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::zeros([4, 2], DType::I32)?.fill_diagonal_with_(1, FillDiagonalOptions::new().wrap(true))?;
    /// assert_eq!(x, Tensor::new([[1, 0], [0, 1], [0, 0], [1, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fill_diagonal_with_(&self, value: impl Operand, options: FillDiagonalOptions) -> Result<Self> {
        call("fill_diagonal_with_", || {
            let shape = self.shape();
            ensure!(
                shape.len() == 2 || (shape.len() > 2 && shape.iter().all(|&size| size == shape[0])),
                Shape,
                "the tensor needs two dims, or more that are all of one size, but its shape is {shape:?}"
            );
            ensure!(
                !matches!(value.arg(), Arg::Tensor(value) if value.ndim() > 0),
                Shape,
                "the value must be a number or 0-d"
            );
            let width = shape[1] as i64;
            let height = if options.wrap && width > 0 { shape[0] as i64 } else { width.min(shape[0] as i64) };
            let filled = |row: i64| {
                let column = row % (width + 1);
                Some((row, column.saturating_add(options.offset)))
                    .filter(|(_, shifted)| column < width && (0..width).contains(shifted))
            };
            let (rows, columns): (Vec<_>, Vec<_>) =
                (0..if self.layout().is_expanded() { 0 } else { height }).filter_map(filled).unzip();
            let picks = Picks::replacing(shape, (0..shape.len()).collect(), &[rows.len()], 0, false);
            let mut indices = vec![Self::from_vec(rows, -1)?.to(self.device())?; shape.len() - 1];
            indices.push(Self::from_vec(columns, -1)?.to(self.device())?);
            picks.scatter_(self, &indices, self.as_values(value.arg())?, false)
        })
    }

    triangle! {
        /// The upper triangle of each matrix in the last two dims, with zeros below it.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).triu()?, Tensor::new([[1, 2], [0, 4]]));
        /// # Ok::<(), Error>(())
        /// ```
        triu, triu_, triu_with, triu_with_: Self::lt
    }

    triangle! {
        /// The lower triangle of each matrix in the last two dims, with zeros above it.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).tril()?, Tensor::new([[1, 0], [3, 4]]));
        /// # Ok::<(), Error>(())
        /// ```
        tril, tril_, tril_with, tril_with_: Self::gt
    }

    /// A mask of the matrix elements for which `outside(their diagonal, diagonal)` holds. It is a view of a vector with
    /// one flag for each diagonal.
    fn triangle_mask(&self, diagonal: i64, outside: fn(&Self, i64) -> Result<Self>) -> Result<Self> {
        let &[.., rows, columns] = self.shape() else { bail!(Shape, "shape {:?} holds no matrix", self.shape()) };
        if self.numel() == 0 {
            return Ok(Self::new(false));
        }
        let diagonals = Self::arange(1 - rows as i64..columns as i64, (DType::I64, self.device()))?;
        outside(&diagonals, diagonal)?.unfold(0, columns, 1)?.reversed(0)
    }
}
