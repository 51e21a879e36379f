//! The macros in which elementwise ops are written.

/// Defines elementwise ops, each as
///
/// ```text
/// /// Its documentation.
/// pub name(other operands), name_, name_into: Kernel in DOMAIN, [a rule for each operand]
/// where receiver, other operands => result;
/// ```
///
/// The in-place and `_into` forms are optional, and so is the `where` line, which becomes the method's example. A rule
/// is a closure of the cotangent and of the values that it reads, which are thereby saved. Each value is labelled
/// `In0`, `In1` or `In2` for an operand, or `Out` for the result, as in `|g, x: In0, y: Out|`. A `move` closure owns
/// the cotangent, and so may compute into its memory. Operands after the last rule have no gradient. With `(..)` for
/// its operands, an op gets a definition and no method.
macro_rules! pointwise {
    ($(
        $(#[$doc:meta])*
        $vis:vis $name:ident $operands:tt $(, $form:ident)*: $kernel:ident in $domain:ident,
        [$($($owns:ident)? |$g:ident $(, $value:ident: $role:ident)*| $rule:expr),* $(,)?]
        $(where $receiver:expr $(, $argument:expr)* => $result:expr)?;
    )*) => {$(
        impl $crate::families::pointwise::Elementwise {
            #[allow(non_upper_case_globals)]
            pub(crate) const $name: &'static $crate::families::pointwise::Definition = {
                use $crate::families::pointwise::{Definition, Domain};
                &Definition {
                    name: stringify!($name),
                    in_place_name: concat!(stringify!($name), "_"),
                    kernel: wengert_core::kernel::Pointwise::$kernel,
                    domain: Domain::$domain,
                    rules: &[$($crate::families::pointwise::Rule {
                        saves: Saves::NOTHING$(.and(Saves::only(pointwise!(@role $role))))*,
                        gradient: |_saved, g| {
                            let $g = pointwise!(@pass g $($owns)?);
                            $(let $value = _saved.get(pointwise!(@role $role))?;)*
                            $rule
                        },
                    }),*],
                }
            };
        }

        pointwise! {
            @methods $vis $name $operands [$($form)*]
            $(#[$doc])*
            $(#[doc = $crate::families::pointwise::macros::example!($name: $receiver $(, $argument)* => $result)])?
        }
    )*};
    (@methods $vis:vis $name:ident (..) [] $(#[$doc:meta])*) => {};
    (@methods $vis:vis $name:ident ($($operand:ident),*) [] $(#[$doc:meta])*) => {
        impl Tensor {
            $(#[$doc])*
            #[track_caller]
            $vis fn $name(&self $(, $operand: impl Operand)*) -> Result<Self> {
                $crate::families::pointwise::Elementwise::$name.apply(&[Arg::Tensor(self) $(, $operand.arg())*])
            }
        }
    };
    (@methods $vis:vis $name:ident ($($operand:ident),*) [$in_place:ident] $(#[$doc:meta])*) => {
        pointwise!(@methods $vis $name ($($operand),*) [] $(#[$doc])*);

        impl Tensor {
            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            #[track_caller]
            $vis fn $in_place(&self $(, $operand: impl Operand)*) -> Result<Self> {
                let definition = $crate::families::pointwise::Elementwise::$name;
                definition.apply_in_place(self, &[Arg::Tensor(self) $(, $operand.arg())*])
            }
        }
    };
    (@methods $vis:vis $name:ident ($($operand:ident),*) [$in_place:ident $into:ident] $(#[$doc:meta])*) => {
        pointwise!(@methods $vis $name ($($operand),*) [$in_place] $(#[$doc])*);

        impl Tensor {
            #[doc = concat!("Writes [`", stringify!($name), "`](Self::", stringify!($name), ") into `out`")]
            /// if that has the result's shape, and otherwise replaces that handle.
            #[track_caller]
            $vis fn $into(&self $(, $operand: impl Operand)*, out: &mut Self) -> Result<()> {
                call(stringify!($into), || self.$name($($operand),*)?.deliver(out))
            }
        }
    };
    (@pass $g:ident) => { &$g };
    (@pass $g:ident move) => { $g };
    (@role In0) => { $crate::backward::node::SavedAs::Input(0) };
    (@role In1) => { $crate::backward::node::SavedAs::Input(1) };
    (@role In2) => { $crate::backward::node::SavedAs::Input(2) };
    (@role Out) => { $crate::backward::node::SavedAs::Output(0) };
}

/// Defines ops of one tensor that are made of other ops, each as
///
/// ```text
/// /// Its documentation.
/// pub name(typed parameters), name_ in DOMAIN: |x| result
/// where receiver, arguments => result;
/// ```
///
/// The in-place form and the `where` line are optional, as in [`pointwise!`].
macro_rules! composite {
    ($(
        $(#[$doc:meta])*
        pub $name:ident $parameters:tt $(, $in_place:ident)? in $domain:ident: |$x:ident| $body:block
        $(where $receiver:expr $(, $argument:expr)* => $result:expr)?;
    )*) => {
        impl Tensor {$(
            composite! {
                @method $name $parameters $domain $x $body
                $(#[$doc])*
                $(#[doc = $crate::families::pointwise::macros::example!($name: $receiver $(, $argument)* => $result)])?
            }
            $(composite!(@in_place $name $parameters $in_place);)?
        )*}
    };
    (@method $name:ident ($($parameter:ident: $type:ty),*) $domain:ident $x:ident $body:block $(#[$doc:meta])*) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self $(, $parameter: $type)*) -> Result<Self> {
            call(stringify!($name), || {
                $crate::families::pointwise::Domain::$domain.check(self.dtype())?;
                let $x = self;
                $body
            })
        }
    };
    (@in_place $name:ident ($($parameter:ident: $type:ty),*) $in_place:ident) => {
        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
        #[track_caller]
        pub fn $in_place(&self $(, $parameter: $type)*) -> Result<Self> {
            call(stringify!($in_place), || self.update([], |x, []| x.$name($($parameter),*)))
        }
    };
}

/// The text of a documentation example.
macro_rules! example {
    ($name:ident: $receiver:expr $(, $argument:expr)* => $result:expr) => {
        concat!(
            "\n```\n# use wengert::{approx::assert_abs_diff_eq, prelude::*};\n",
            "let x = Tensor::new(", stringify!($receiver), ");\n",
            "assert_abs_diff_eq!(x.", stringify!($name), "(", stringify!($($argument),*), ")?, ",
            "Tensor::new(", stringify!($result), "), epsilon = 1e-4);\n",
            "# Ok::<(), Error>(())\n```",
        )
    };
}

pub(crate) use {composite, example, pointwise};
