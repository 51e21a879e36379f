//! Defines options structs.

/// Defines an options struct with private fields, `new`, `Default` and one builder method for each field.
///
/// A field is `name: Type = default;`, or `name: Type = default, from |argument: Type| conversion;` when its method
/// takes another type. Fields listed in parentheses after the name have no default: `new` takes them.
#[doc(hidden)]
#[macro_export]
macro_rules! options {
    ($(#[$doc:meta])* $name:ident $(($($required:ident: $required_type:ty),+))? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr $(, from |$argument:ident: $from:ty| $convert:expr)?;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            $($(pub(crate) $required: $required_type,)+)?
            $(pub(crate) $field: $type,)*
        }

        impl $name {
            /// The defaults.
            pub fn new($($($required: $required_type),+)?) -> Self {
                Self { $($($required,)+)? $($field: $default,)* }
            }

            $($crate::options!(@method $(#[$field_doc])* $field: $type $(, |$argument: $from| $convert)?);)*
        }

        $crate::options!(@default $name $($($required)+)?);
    };
    (@method $(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::options!(@method $(#[$doc])* $field: $type, |$field: $type| $field);
    };
    (@method $(#[$doc:meta])* $field:ident: $type:ty, |$argument:ident: $from:ty| $convert:expr) => {
        $(#[$doc])*
        pub fn $field(mut self, $argument: $from) -> Self {
            self.$field = $convert;
            self
        }
    };
    (@default $name:ident) => {
        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
    (@default $name:ident $($required:ident)+) => {};
}
