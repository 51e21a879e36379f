//! Diagonals and triangles.

use crate::families::index::picks::Picks;
use crate::internal::*;
use crate::tape::view::View;

options! {
    /// Options of [`Tensor::diagonal_with`].
    DiagonalOptions {
        /// How far above the main diagonal it lies, or below if negative; 0 by default.
        offset: i64 = 0, from |offset: impl Dim| offset.get();
        /// The dim that counts rows; 0 by default.
        dim1: i64 = 0, from |dim: impl Dim| dim.get();
        /// The dim that counts columns; 1 by default.
        dim2: i64 = 1, from |dim: impl Dim| dim.get();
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
    TriangleOptions {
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
            call(stringify!($name), || self.$with(TriangleOptions::new()))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
        #[track_caller]
        pub fn $in_place(&self) -> Result<Self> {
            call(stringify!($in_place), || self.$with_in_place(TriangleOptions::new()))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") up to another diagonal.")]
        #[track_caller]
        pub fn $with(&self, options: TriangleOptions) -> Result<Self> {
            call(stringify!($with), || self.masked_fill(&self.beyond(options.diagonal, $outside)?, false))
        }

        #[doc = concat!("[`", stringify!($with), "`](Self::", stringify!($with), ") in place.")]
        #[track_caller]
        pub fn $with_in_place(&self, options: TriangleOptions) -> Result<Self> {
            call(stringify!($with_in_place), || self.masked_fill_(&self.beyond(options.diagonal, $outside)?, false))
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
            let dims = (self.existing_dim(options.dim1)?, self.existing_dim(options.dim2)?);
            ensure!(dims.0 != dims.1, Shape, "the rows and the columns are both dim {}", dims.0);
            self.view(View::Diagonal { dims, above: options.offset })
        })
    }

    /// Sets the elements whose indices are all equal to `value`: a number, or a 0-d tensor. The tensor is a matrix, or
    /// has more dims that are all of one size. No other element is touched, and those that are pass no gradient back.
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
            let mut indices = vec![Self::from_vec(rows, -1)?; shape.len() - 1];
            indices.push(Self::from_vec(columns, -1)?);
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

    /// A mask of the places in a matrix whose diagonal is `outside` the given one. It is a view of one flag for each
    /// diagonal.
    fn beyond(&self, diagonal: i64, outside: fn(&Self, i64) -> Result<Self>) -> Result<Self> {
        let &[.., rows, columns] = self.shape() else { bail!(Shape, "shape {:?} holds no matrix", self.shape()) };
        if self.numel() == 0 {
            return Ok(Self::new(false));
        }
        let diagonals = Self::arange(1 - rows as i64..columns as i64, (DType::I64, self.device()))?;
        outside(&diagonals, diagonal)?.unfold(0, columns, 1)?.reversed(0)
    }
}
