//! A tensor that may be missing.

use crate::Tensor;

/// A tensor, an `Option<&Tensor>` or an `&Option<Tensor>`, for an option such as a bias. `None` leaves it out.
pub trait OptionalTensor: sealed::OptionalTensor {}

impl<T: sealed::OptionalTensor> OptionalTensor for T {}

pub(crate) mod sealed {
    pub trait OptionalTensor {
        fn handle(self) -> Option<crate::Tensor>;
    }
}

macro_rules! optional {
    ($($type:ty => $handle:expr;)*) => {$(
        impl sealed::OptionalTensor for $type {
            fn handle(self) -> Option<Tensor> {
                $handle(self)
            }
        }
    )*};
}

optional! {
    Tensor => Some;
    &Tensor => |tensor| Some(Tensor::clone(tensor));
    Option<&Tensor> => Option::<&Tensor>::cloned;
    &Option<Tensor> => Option::clone;
}
