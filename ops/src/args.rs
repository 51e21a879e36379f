//! How arguments convert. The traits are sealed, so that more types can be accepted later.

mod dims;
mod operand;
mod optional;
mod options;
pub(crate) mod outputs;
mod placement;
mod shapes;

pub use dims::{Dim, Dims, Keep, keep};
pub use operand::{Arg, Operand};
pub use optional::OptionalTensor;
pub use outputs::IntoOutputs;
pub use placement::Placement;
pub use shapes::IntoShape;

/// The sealed traits, imported unnamed so that their methods are in scope.
pub(crate) mod methods {
    pub(crate) use super::dims::sealed::Dim as _;
    pub(crate) use super::operand::sealed::Operand as _;
    pub(crate) use super::shapes::sealed::IntoShape as _;
}

/// Calls a macro with every primitive integer type that converts to a dim or a size.
macro_rules! for_integers {
    ($each:ident) => {
        $each!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
    };
}

pub(crate) use for_integers;
